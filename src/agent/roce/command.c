/* smwarden-agent roce check|apply|switch */
#include "smwarden/agent/commands.h"
#include "smwarden/agent/roce.h"
#include "smwarden/agent/state.h"
#include "smwarden/base/text.h"

#include <getopt.h>
#include <glob.h>
#include <stdio.h>

enum {
    DEVICE_LIMIT = 64
};

struct request {
    struct roce_task task;
    const char *state_dir, *rail, *devices[DEVICE_LIMIT];
    size_t device_count;
    bool dry_run;
};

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
        request->task.tool = text_equal(optarg, roce_dcb.name) ? &roce_dcb : &roce_mlnx_qos;
        return text_equal(optarg, request->task.tool->name) ||
               FAIL(error, "--tool is dcb or mlnx_qos");
    case 'D':
        if (request->device_count == DEVICE_LIMIT)
            return FAIL(error, "more than %d devices", DEVICE_LIMIT);
        request->devices[request->device_count++] = optarg;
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
    for (const struct qos_document *rail = state.rails; rail < state.rails + state.count; rail++)
        if (rail->classes.items[0].dscp != QOS_UNSET &&
            (!request->rail || text_equal(request->rail, rail->cluster))) {
            request->task.classes = rail->classes;
            return true;
        }
    return FAIL(error,
                "no document in %s gives the classes a DSCP; set dscp in qos.classes, or "
                "pass --class",
                request->state_dir);
}

/* Visits the Ethernet ports of DEVICE, DEVICE/PORT or a pattern. */
static bool visit_ports(const struct roce_task *task, const char *argument)
{
    AUTO_FREE char *copy = xstrdup(argument);
    char *number = copy;
    const char *name = strsep(&number, "/");
    AUTO_FREE char *parent = xasprintf("%s/class/infiniband/", task->sysfs);
    AUTO_FREE char *pattern = xasprintf("%s%s/ports/%s", parent, name, number ?: "*");
    CLEANUP(globfree) glob_t found = {0};
    bool good = true, any = false;
    glob(pattern, 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        char *rest = found.gl_pathv[i] + strlen(parent);
        const char *port = strrchr(rest, '/') + 1, *device = strsep(&rest, "/");
        AUTO_FREE char *layer = roce_port_attribute(task->sysfs, device, port, "link_layer");
        if (text_equal(layer, "Ethernet")) {
            good &= roce_visit_port(task, device, port);
            any = true;
        }
    }
    return any ? good : agent_fail(false, "no RoCE port matches %s", pattern);
}

int agent_roce(int argc, char **argv)
{
    static const struct option options[] = {
        {"state-dir", required_argument, NULL, 'd'}, {"rail", required_argument, NULL, 'r'},
        {"sysfs", required_argument, NULL, 's'},     {"dry-run", no_argument, NULL, 'n'},
        {"class", required_argument, NULL, 'c'},     {"tool", required_argument, NULL, 't'},
        {"device", required_argument, NULL, 'D'},    {0}};
    struct request request = {.task = {.tool = &roce_dcb, .sysfs = "/sys"},
                              .state_dir = AGENT_STATE_DIR,
                              .devices = {"*"}};
    struct error error;
    for (int option; (option = getopt_long(argc, argv, "", options, NULL)) != -1;)
        if (!take_option(&request, option, &error))
            return agent_fail(AGENT_EXIT_USAGE, "%s", error.text);
    const char *verb = optind + 1 == argc ? argv[optind] : "";
    if (!text_equal(verb, "check") && !text_equal(verb, "apply") && !text_equal(verb, "switch"))
        return agent_fail(AGENT_EXIT_USAGE, "usage: roce check|apply|switch [OPTION]...");
    if (!find_classes(&request, &error))
        return agent_fail(AGENT_EXIT_USAGE, "%s", error.text);
    if (text_equal(verb, "switch")) {
        AUTO_BUF struct buf text = {0};
        roce_write_switch_settings(&request.task.classes, &text);
        return fputs(text.data, stdout) < 0;
    }
    if (text_equal(verb, "apply"))
        request.task.action = request.dry_run ? ROCE_DRY_RUN : ROCE_APPLY;
    bool good = true;
    for (size_t i = 0; i < MAX(request.device_count, 1); i++)
        good &= visit_ports(&request.task, request.devices[i]);
    return !good;
}
