/* spank_smwarden.so: gives each Slurm task its job's variables, also in a container.
 *
 * Container plugins such as pyxis enter the container in their task hook, and replace variables
 * with the image's. So the agent is asked earlier, once for each step, while the host's files are
 * in sight; the answer is applied in the task hook, to whatever environment the task has by then.
 * Every hook succeeds, because QoS never stops a job. */
#include "spank.h"

#include "smwarden/preload/color.h"

#include <dlfcn.h>
#include <libgen.h>
#include <limits.h>
#include <slurm/slurm.h>
#include <slurm/spank.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

SPANK_PLUGIN(smwarden, 1)

/* slurmstepd's own. A step's SLURM_CLUSTER_NAME is its user's to set or to leave out. */
extern slurm_conf_t slurm_conf __attribute__((weak));

enum {
    AGENT_TIMEOUT_MS = 3000
};

struct settings {
    const char *agent, *state_dir, *library;
    bool no_preload;
};

/* What the agent said. Tasks inherit it when slurmstepd forks them. */
static struct answer {
    bool known, recolor;
    struct color color;
    char class[128], library[PATH_MAX];
} answer;
static bool preload_allowed;

/* The value if `text` is NAME=VALUE, or else NULL. */
static const char *value_of(const char *text, const char *name)
{
    size_t length = strlen(name);
    return strncmp(text, name, length) == 0 && text[length] == '=' ? text + length + 1 : NULL;
}

static bool take_path(const char *argument, const char *name, const char **path)
{
    const char *value = value_of(argument, name);
    if (value && *value == '/')
        *path = value;
    return value && *value == '/';
}

static struct settings read_settings(int count, char **arguments)
{
    struct settings settings = {0};
    for (int i = 0; i < count; i++) {
        if (strcmp(arguments[i], "no-preload") == 0)
            settings.no_preload = true;
        else if (!take_path(arguments[i], "agent", &settings.agent) &&
                 !take_path(arguments[i], "state-dir", &settings.state_dir) &&
                 !take_path(arguments[i], "library", &settings.library))
            slurm_info("smwarden: ignoring \"%s\" in plugstack.conf: the arguments are "
                       "agent=/PATH, state-dir=/PATH, library=/PATH and no-preload",
                       arguments[i]);
    }
    return settings;
}

/* This plugin is PREFIX/lib/smwarden/spank_smwarden.so, perhaps through a link. */
static const char *installed_agent(char path[PATH_MAX])
{
    Dl_info self;
    char *plugin = dladdr(&answer, &self) ? realpath(self.dli_fname, NULL) : NULL;
    snprintf(path, PATH_MAX, "%s/bin/smwarden-agent",
             plugin ? dirname(dirname(dirname(plugin))) : "/usr");
    free(plugin);
    return path;
}

static bool read_number(const char *text, long limit, int *number)
{
    char *end;
    long value = strtol(text, &end, 10);
    *number = (int)value;
    return end != text && !*end && value >= 0 && value <= limit;
}

static bool read_text(const char *text, char *into, size_t size)
{
    return *text && !strpbrk(text, " :") && (size_t)snprintf(into, size, "%s", text) < size;
}

/* Of the variables, only the color counts: the others follow from it and the task's own. */
static bool read_line(const char *line, struct answer *read)
{
    const char *value;
    if ((value = value_of(line, "SMWARDEN_CLASS")))
        return read->recolor = read_text(value, read->class, sizeof read->class);
    if ((value = value_of(line, "SMWARDEN_SL")))
        return read_number(value, 15, &read->color.sl);
    if ((value = value_of(line, "SMWARDEN_SL_MASK")))
        return read_number(value, 15, &read->color.sl_mask);
    if ((value = value_of(line, "SMWARDEN_TOS")))
        return read_number(value, 255, &read->color.tos);
    if ((value = value_of(line, "SMWARDEN_PRIORITY")))
        return read_number(value, 7, &read->color.priority);
    if ((value = value_of(line, "LD_PRELOAD")))
        return read_text(value, read->library, sizeof read->library);
    if (strncmp(line, "smwarden-agent: ", strlen("smwarden-agent: ")) != 0)
        return !*line || strchr(line, '=');
    slurm_info("%s", line);
    return true;
}

/* An agent that prints nothing says that jobs are not to be recolored. */
static bool read_answer(char *output)
{
    struct answer read = {.known = true, .color = {-1, -1, -1, -1}};
    for (char *line; (line = strsep(&output, "\n"));)
        if (!read_line(line, &read))
            return false;
    if (read.recolor && (read.color.sl < 0 || read.color.sl_mask < 0))
        return false;
    answer = read;
    return true;
}

static void ask_agent(const struct settings *settings, uint32_t job)
{
    char path[PATH_MAX], id[16], output[OUTPUT_LIMIT];
    snprintf(id, sizeof id, "%u", job);
    const char *argv[12] = {settings->agent ?: installed_agent(path), "env", id, "--format=plain"};
    const char **next = argv + 4;
    if (settings->state_dir) {
        *next++ = "--state-dir";
        *next++ = settings->state_dir;
    }
    if (settings->library) {
        *next++ = "--library";
        *next++ = settings->library;
    }
    if (&slurm_conf && slurm_conf.cluster_name) {
        *next++ = "--scheduler";
        *next++ = slurm_conf.cluster_name;
    }
    const char *trouble = run_program(argv, (const char *[]){NULL}, AGENT_TIMEOUT_MS, output);
    if (trouble || !read_answer(output))
        slurm_info("smwarden: job %u keeps its own settings, because %s %s", job, argv[0],
                   trouble ?: "gave an answer that cannot be read");
}

/* Runs once for each step on each node, with the job's user as the effective one. */
int slurm_spank_user_init(spank_t spank, int count, char **arguments)
{
    uint32_t job;
    if (spank_get_item(spank, S_JOB_ID, &job) != ESPANK_SUCCESS)
        return 0;
    struct settings settings = read_settings(count, arguments);
    ask_agent(&settings, job);
    bool offered = *answer.library && !settings.no_preload;
    const char *later = offered ? later_task_plugin() : NULL;
    if (later)
        slurm_info("smwarden: job %u gets no preload library, because %s may yet move it into a "
                   "container; list spank_smwarden.so after that in plugstack.conf",
                   job, later);
    preload_allowed = offered && !later;
    return 0;
}

static void change(const char *name, const char *value, void *spank)
{
    if (value)
        spank_setenv(spank, name, value, 1);
    else
        spank_unsetenv(spank, name);
}

/* A step inherits LD_PRELOAD from its batch script, so the library may have to be taken out. */
static void change_preload(spank_t spank)
{
    /* Slurm enters its own --container after every hook. */
    bool wanted =
        preload_allowed && !getenv("SLURM_CONTAINER") && library_loads_here(answer.library);
    char *list = color_preload_list(answer.library, wanted);
    if (list)
        change("LD_PRELOAD", *list ? list : NULL, spank);
    free(list);
}

/* A copy, because Slurm frees entries as they change. It lasts until the task's exec. */
static char **copy_task_environment(spank_t spank)
{
    char **original;
    size_t count = 0;
    if (spank_get_item(spank, S_JOB_ENV, &original) != ESPANK_SUCCESS || !original)
        return NULL;
    while (original[count])
        count++;
    char **copy = calloc(count + 1, sizeof *copy);
    for (size_t i = 0; copy && i < count; i++)
        copy[i] = strdup(original[i]) ?: "";
    return copy;
}

/* Runs in each task's own process, as the user and with one thread. */
int slurm_spank_task_init(spank_t spank, int count, char **arguments)
{
    char **own = environ, **task = copy_task_environment(spank);
    if (!task)
        return 0;
    environ = task;
    if (answer.known) {
        change("SMWARDEN_CLASS", answer.recolor ? answer.class : NULL, spank);
        color_variables(answer.recolor ? &answer.color : NULL, change, spank);
    }
    change_preload(spank);
    environ = own;
    return 0;
}
