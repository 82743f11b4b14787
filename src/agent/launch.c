/* `env` and `run`: a job's environment. Once the arguments are understood nothing here fails,
 * because QoS never stops a job. */
#include "smwarden/agent/commands.h"
#include "smwarden/agent/state.h"
#include "smwarden/base/file.h"
#include "smwarden/base/text.h"

#include <errno.h>
#include <getopt.h>
#include <stdio.h>
#include <unistd.h>

struct launch {
    const char *job, *scheduler, *state_dir, *library, *format;
    bool no_preload;
};

/* Leaves optind after the job's ID. */
static bool parse(int argc, char **argv, struct launch *launch)
{
    static const struct option options[] = {
        {"state-dir", required_argument, NULL, 'd'}, {"library", required_argument, NULL, 'l'},
        {"no-preload", no_argument, NULL, 'n'},      {"format", required_argument, NULL, 'f'},
        {"scheduler", required_argument, NULL, 's'}, {0}};
    *launch = (struct launch){.scheduler = getenv("SLURM_CLUSTER_NAME") ?: "",
                              .state_dir = AGENT_STATE_DIR,
                              .format = "shell"};
    for (int option; (option = getopt_long(argc, argv, "", options, NULL)) != -1;) {
        if (option == 'd')
            launch->state_dir = optarg;
        else if (option == 'l')
            launch->library = optarg;
        else if (option == 'n')
            launch->no_preload = true;
        else if (option == 'f')
            launch->format = optarg;
        else if (option == 's')
            launch->scheduler = optarg;
        else
            return false;
    }
    launch->job = optind < argc ? argv[optind++] : NULL;
    return launch->job;
}

static void add_preload(const struct launch *launch, color_variable_fn *change)
{
    static const char *const places[] = {"../lib/smwarden/" COLOR_LIBRARY, "../lib/" COLOR_LIBRARY,
                                         "../lib64/" COLOR_LIBRARY, NULL};
    AUTO_FREE char *library =
        launch->library ? xstrdup(launch->library) : file_beside_program(places);
    if (!library || strpbrk(library, " :")) {
        agent_fail(0, "setting variables only: " COLOR_LIBRARY " %s",
                   library ? "has a space or colon in its path" : "is not installed");
        return;
    }
    AUTO_FREE char *list = color_preload_list(library, true);
    if (list)
        change("LD_PRELOAD", list, NULL);
}

static void prepare(const struct launch *launch, color_variable_fn *change)
{
    AUTO_AGENT_STATE struct agent_state state = {0};
    agent_state_load(launch->state_dir, &state);
    struct job_verdict verdict = agent_state_verdict(&state, launch->job, launch->scheduler);
    /* Either it is an ordinary job, or the news of it has not come yet. */
    if ((!verdict.listed || !verdict.recolor) && agent_state_refresh(launch->state_dir)) {
        agent_state_load(launch->state_dir, &state);
        verdict = agent_state_verdict(&state, launch->job, launch->scheduler);
    }
    change("SMWARDEN_CLASS", verdict.recolor ? verdict.class : NULL, NULL);
    color_variables(verdict.recolor ? &verdict.color : NULL, change, NULL);
    if (verdict.recolor && !launch->no_preload)
        add_preload(launch, change);
}

static void print_for_slurm(const char *name, const char *value, void *unused)
{
    if (value)
        printf("export %s=%s\n", name, value);
    else
        printf("unset %s\n", name);
}

static void print_for_shell(const char *name, const char *value, void *unused)
{
    static const char harmless[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._:+-";
    if (!value || !value[strspn(value, harmless)]) {
        print_for_slurm(name, value, NULL);
        return;
    }
    AUTO_FREE char *quoted = text_replace(value, "'", "'\\''");
    printf("export %s='%s'\n", name, quoted);
}

static void print_plain(const char *name, const char *value, void *unused)
{
    if (value)
        printf("%s=%s\n", name, value);
}

int agent_env(int argc, char **argv)
{
    struct launch launch;
    if (!parse(argc, argv, &launch) || optind != argc)
        return agent_fail(AGENT_EXIT_USAGE, "usage: env JOB [--state-dir DIR] [--format FORMAT]");
    color_variable_fn *print = text_equal(launch.format, "shell")   ? print_for_shell
                               : text_equal(launch.format, "slurm") ? print_for_slurm
                               : text_equal(launch.format, "plain") ? print_plain
                                                                    : NULL;
    if (!print)
        return agent_fail(AGENT_EXIT_USAGE, "--format is shell, slurm or plain");
    prepare(&launch, print);
    return 0;
}

int agent_run(int argc, char **argv)
{
    struct launch launch;
    int own = 0;
    while (own < argc && !text_equal(argv[own], "--"))
        own++;
    if (own + 1 >= argc || !parse(own, argv, &launch) || optind != own)
        return agent_fail(AGENT_EXIT_USAGE, "usage: run JOB [--state-dir DIR] -- COMMAND...");
    prepare(&launch, color_set_variable);
    char **command = argv + own + 1;
    execvp(command[0], command);
    return agent_fail(errno == ENOENT ? 127 : 126, "%s: %m", command[0]);
}
