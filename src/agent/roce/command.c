/* smwarden-agent roce check|apply|restore|switch */
#include "smwarden/agent/commands.h"
#include "smwarden/agent/roce.h"
#include "smwarden/agent/state.h"
#include "smwarden/base/text.h"

#include <getopt.h>
#include <stdio.h>
#include <unistd.h>

struct request {
    struct roce_task task;
    const char *state_dir, *rail, *tool;
    bool dry_run, may_bounce;
};

static void request_free(struct request *request)
{
    hostlist_free(&request->task.devices);
}

static bool add_class(struct qos_classes *classes, const char *argument, struct error *error)
{
    if (classes->count == QOS_CLASS_LIMIT)
        return FAIL(error, "more than %d classes", QOS_CLASS_LIMIT);
    AUTO_FREE char *copy = xstrdup(argument);
    char *rest = copy;
    struct qos_class *class = &classes->items[classes->count];
    int *fields[] = {&class->dscp, &class->pfc_priority, &class->share};
    TEXT_COPY(class->name, strsep(&rest, ":"));
    class->sl = (int)++classes->count; /* unused here, but each must differ */
    for (size_t i = 0; i < ARRAY_LEN(fields); i++) {
        uint64_t number;
        if (!rest || !text_to_u64(strsep(&rest, ":"), &number) || (rest && i == 2))
            return FAIL(error, "--class takes NAME:DSCP:PRIORITY:SHARE, not \"%s\"", argument);
        *fields[i] = (int)MIN(number, INT32_MAX);
    }
    return true;
}

static bool take_option(struct request *request, int option, struct error *error)
{
    switch (option) {
    case 'd':
        request->state_dir = optarg;
        return true;
    case 'r':
        request->rail = optarg;
        return true;
    case 's':
        request->task.sysfs = optarg;
        return true;
    case 'n':
        request->dry_run = true;
        return true;
    case 'c':
        return add_class(&request->task.classes, optarg, error);
    case 't':
        request->tool = optarg;
        return true;
    case 'b':
        request->may_bounce = true;
        return true;
    case 'D':
        hostlist_add(&request->task.devices, optarg);
        return true;
    default:
        return FAIL(error, "try --help");
    }
}

static bool find_classes(struct request *request, struct error *error)
{
    if (request->task.classes.count)
        return qos_classes_complete(&request->task.classes, error);
    AUTO_AGENT_STATE struct agent_state state = {0};
    agent_state_load(request->state_dir, &state);
    const struct qos_classes *classes = agent_state_roce_classes(&state, request->rail);
    if (classes)
        request->task.classes = *classes;
    return classes ||
           FAIL(error,
                "no document in %s gives the classes a DSCP; set dscp in qos.classes, or "
                "pass --class",
                request->state_dir);
}

/* The tool and the devices are those last applied, unless they are given. */
static bool complete_task(struct request *request, bool restores, struct error *error)
{
    struct roce_task *task = &request->task, last = {.tool = &roce_dcb};
    bool is_loaded = roce_task_load(&last, request->state_dir, error);
    task->tool = last.tool;
    if (task->devices.count)
        hostlist_free(&last.devices);
    else
        task->devices = last.devices;
    if (restores)
        task->classes = last.classes;
    if (restores ? !is_loaded : !find_classes(request, error))
        return false;
    return roce_classes_check(&task->classes, error) &&
           (!request->tool || roce_choose_tool(task, request->tool, error));
}

/* Nothing is changed without PFC, since a DSCP that leads to a lossy priority is worse than none.
 */
static bool has_consent(const struct request *request)
{
    struct roce_task looking = request->task;
    AUTO_ROCE_FINDINGS struct roce_findings findings = {0};
    AUTO_BUF struct buf names = {0};
    char answer[8] = "";
    looking.action = ROCE_CHECK;
    looking.out = NULL;
    roce_visit(&looking, &findings);
    hostlist_compress(&findings.bouncing, &names);
    if (!findings.bouncing.count)
        return true;
    if (isatty(STDIN_FILENO)) {
        fprintf(stderr, "Changing PFC takes the link of %s down for some seconds. Go on? [y/N] ",
                names.data);
        if (fgets(answer, sizeof answer, stdin) && (*answer == 'y' || *answer == 'Y'))
            return true;
    }
    return agent_fail(
        false,
        "nothing is changed: changing PFC takes the link of %s down for some seconds. "
        "Drain this host, and give --allow-link-bounce",
        names.data);
}

static int apply(struct request *request)
{
    AUTO_ROCE_FINDINGS struct roce_findings findings = {0};
    const struct roce_task *task = &request->task;
    struct error error;
    if (!request->may_bounce && !has_consent(request))
        return EXIT_FAILURE;
    bool good = roce_visit(task, &findings);
    if ((good && !roce_task_save(task, request->state_dir, &error)) ||
        !agent_state_set_roce(request->state_dir, good ? &task->classes : NULL, &error))
        return agent_fail(EXIT_FAILURE, "the result is not recorded: %s", error.text);
    agent_state_refresh(request->state_dir);
    return !good;
}

static int look(const struct roce_task *task)
{
    AUTO_ROCE_FINDINGS struct roce_findings findings = {0};
    AUTO_BUF struct buf names = {0};
    bool good = roce_visit(task, &findings);
    hostlist_compress(&findings.bouncing, &names);
    if (task->action == ROCE_DRY_RUN && names.size)
        printf("This would take the link of %s down for some seconds.\n", names.data);
    return !good;
}

int agent_roce(int argc, char **argv)
{
    static const struct option options[] = {{"state-dir", required_argument, NULL, 'd'},
                                            {"rail", required_argument, NULL, 'r'},
                                            {"sysfs", required_argument, NULL, 's'},
                                            {"dry-run", no_argument, NULL, 'n'},
                                            {"class", required_argument, NULL, 'c'},
                                            {"tool", required_argument, NULL, 't'},
                                            {"device", required_argument, NULL, 'D'},
                                            {"allow-link-bounce", no_argument, NULL, 'b'},
                                            {0}};
    CLEANUP(request_free)
    struct request request = {.task = {.sysfs = "/sys", .out = stdout},
                              .state_dir = AGENT_STATE_DIR};
    struct error error;
    for (int option; (option = getopt_long(argc, argv, "", options, NULL)) != -1;)
        if (!take_option(&request, option, &error))
            return agent_fail(AGENT_EXIT_USAGE, "%s", error.text);
    const char *verb = optind + 1 == argc ? argv[optind] : "";
    bool restores = text_equal(verb, "restore"), changes = restores || text_equal(verb, "apply");
    if (!changes && !text_equal(verb, "check") && !text_equal(verb, "switch"))
        return agent_fail(AGENT_EXIT_USAGE, "usage: roce check|apply|restore|switch [OPTION]...");
    if (!complete_task(&request, restores, &error))
        return agent_fail(AGENT_EXIT_USAGE, "%s", error.text);
    if (text_equal(verb, "switch")) {
        AUTO_BUF struct buf text = {0};
        roce_write_switch_settings(&request.task.classes, &text);
        return fputs(text.data, stdout) < 0;
    }
    request.task.action = !changes ? ROCE_CHECK : request.dry_run ? ROCE_DRY_RUN : ROCE_APPLY;
    return request.task.action == ROCE_APPLY ? apply(&request) : look(&request.task);
}
