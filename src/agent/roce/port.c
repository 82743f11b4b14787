/* Checks and changes one RoCE port. */
#include "smwarden/agent/roce.h"
#include "smwarden/base/child.h"
#include "smwarden/base/file.h"
#include "smwarden/base/text.h"

#include <fcntl.h>
#include <glob.h>
#include <net/if.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    ATTRIBUTE_LIMIT = 4096,
    TOOL_TIMEOUT_MS = 20000,
    NESTING_LIMIT = 8 /* the kernel's, for interfaces stacked on each other */
};

struct visit {
    const struct roce_task *task;
    struct roce_findings *findings;
    const char *device, *port;
    const char *bond_port; /* the interface in question, if the port's own is a bond */
};

static void say(const struct visit *visit, const char *setting, const char *verdict,
                const char *detail)
{
    AUTO_FREE char *place = xasprintf("%s/%s%s%s", visit->device, visit->port,
                                      visit->bond_port ? " " : "", visit->bond_port ?: "");
    if (visit->task->out)
        fprintf(visit->task->out, "%s  %-11s  %s%s%s\n", place, setting, verdict,
                *detail ? ": " : "", detail);
    if (!*visit->findings->fault.text &&
        (text_equal(verdict, "differs") || text_equal(verdict, "unknown")))
        error_set(&visit->findings->fault, "%s %s: %s", place, setting, detail);
}

static char *read_value(const char *path, struct error *error)
{
    AUTO_BUF struct buf text = {0};
    if (!file_read_text(path, ATTRIBUTE_LIMIT, &text, error))
        return NULL;
    char *value = text_trim(text.data);
    text_make_printable(value);
    return xstrdup(value);
}

char *roce_port_attribute(const char *sysfs, const char *device, const char *port, const char *name)
{
    AUTO_FREE char *path =
        xasprintf("%s/class/infiniband/%s/ports/%s/%s", sysfs, device, port, name);
    return read_value(path, NULL) ?: xstrdup("");
}

static bool write_value(const char *path, const char *value, struct error *error)
{
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_TRUNC | O_CLOEXEC);
    if (fd < 0 || !fd_write_all(fd, value, strlen(value)))
        return FAIL(error, "%s: %m", path);
    AUTO_FREE char *kept = read_value(path, error);
    return kept && (text_equal(kept, value) || FAIL(error, "%s reads back as %s", path, kept));
}

static bool visit_default(const struct visit *visit, const char *setting, const char *path,
                          const char *wanted)
{
    struct error error;
    AUTO_FREE char *found = read_value(path, &error);
    if (!found) {
        error_set(&error, "%s (this needs root, configfs and the rdma_cm module)", error.text);
        say(visit, setting, "unknown", error.text);
        return false;
    }
    if (text_equal(found, wanted)) {
        say(visit, setting, "ok", wanted);
        return true;
    }
    error_set(&error, "%s, not %s", found, wanted);
    say(visit, setting, "differs", error.text);
    if (visit->task->action == ROCE_CHECK)
        return false;
    fprintf(visit->task->out, "  echo '%s' > %s\n", wanted, path);
    if (visit->task->action == ROCE_DRY_RUN)
        return true;
    bool done = write_value(path, wanted, &error);
    say(visit, setting, done ? "set" : "FAILED", done ? wanted : error.text);
    return done;
}

/* What connections made through RDMA-CM get unless they ask otherwise. */
static bool visit_defaults(const struct visit *visit)
{
    const struct qos_classes *classes = &visit->task->classes;
    AUTO_FREE char *dir =
        xasprintf("%s/kernel/config/rdma_cm/%s", visit->task->sysfs, visit->device);
    AUTO_FREE char *mode_path = xasprintf("%s/ports/%s/default_roce_mode", dir, visit->port);
    AUTO_FREE char *tos_path = xasprintf("%s/ports/%s/default_roce_tos", dir, visit->port);
    AUTO_FREE char *tos = xasprintf("%d", qos_class_tos(&classes->items[classes->fallback]));
    /* The directory is only a view: the kernel keeps the values without it. */
    bool opened = mkdir(dir, 0755) == 0;
    bool good = visit_default(visit, "RoCE mode", mode_path, "RoCE v2");
    good &= visit_default(visit, "default ToS", tos_path, tos);
    if (opened)
        rmdir(dir);
    return good;
}

/* NVIDIA's driver can force one traffic class on a whole port, which defeats every class. */
static bool visit_forced_class(const struct visit *visit)
{
    AUTO_FREE char *path = xasprintf("%s/class/infiniband/%s/tc/%s/traffic_class",
                                     visit->task->sysfs, visit->device, visit->port);
    AUTO_FREE char *forced = read_value(path, NULL);
    if (!forced || !strstr(forced, "Global tclass="))
        return true;
    AUTO_FREE char *detail = xasprintf("%s overrides every job; write -1 to %s", forced, path);
    say(visit, "forced ToS", "differs", detail);
    return false;
}

static bool run(const char *command, struct buf *output, struct error *error)
{
    AUTO_FREE char *copy = xstrdup(command);
    const char *argv[ROCE_COMMAND_WORDS + 1] = {0};
    char *rest = copy;
    for (size_t count = 0; rest && count < ROCE_COMMAND_WORDS; count++)
        argv[count] = strsep(&rest, " ");
    CLEANUP(child_result_free) struct child_result result = {0};
    if (!child_run(&(struct child_command){.argv = argv, .timeout_ms = TOOL_TIMEOUT_MS}, &result,
                   error))
        return false;
    buf_printf(output, "%s\n", buf_text(&result.output));
    AUTO_FREE char *said = buf_take(result.errors.size ? &result.errors : &result.output);
    return result.status == 0 || FAIL(error, "`%s` failed: %s", command, text_trim(said));
}

static bool read_settings(const struct visit *visit, const char *netdev,
                          struct roce_settings *found, struct error *error)
{
    CLEANUP(roce_commands_free) struct roce_commands commands = {0};
    AUTO_BUF struct buf output = {0};
    roce_settings_clear(found);
    visit->task->tool->show(netdev, &commands);
    LIST_EACH(command, &commands)
        if (!run(*command, &output, error))
            return false;
    visit->task->tool->parse(output.data, found);
    return true;
}

static char *read_attribute(const struct visit *visit, const char *netdev, const char *name)
{
    AUTO_FREE char *path = xasprintf("%s/class/net/%s/%s", visit->task->sysfs, netdev, name);
    return read_value(path, NULL) ?: xstrdup("unknown");
}

/* mlx5 takes the link down and up to change PFC. */
static void note_bounce(const struct visit *visit, const char *netdev)
{
    AUTO_FREE char *state = read_attribute(visit, netdev, "operstate");
    if (!text_equal(state, "down"))
        hostlist_add(&visit->findings->bouncing, netdev);
}

/* `found` is NULL if DCB is not ours to read. */
static void note_setup(const struct visit *visit, const char *netdev,
                       const struct roce_settings *found)
{
    AUTO_FREE char *mtu = read_attribute(visit, netdev, "mtu");
    AUTO_BUF struct buf text = {0};
    buf_printf(&text, "MTU %s and %s", mtu, found ? "PFC on" : "no DCB");
    for (int priority = 0; found && priority < ROCE_PRIORITIES; priority++)
        if (found->pfc[priority] == 1)
            buf_printf(&text, " %d", priority);
    hostlist_add(&visit->findings->setups, text.data);
}

static bool visit_aspect(const struct visit *visit, const char *netdev, enum roce_aspect aspect,
                         struct roce_settings *found)
{
    static const char *const names[] = {"DSCP trust", "PFC", "ETS"};
    const struct roce_task *task = visit->task;
    struct roce_settings wanted;
    struct error why;
    roce_wanted(&task->classes, found, &wanted);
    bool good = roce_matches(&wanted, found, aspect, &why);
    say(visit, names[aspect], good ? "ok" : "differs", good ? "" : why.text);
    if (!good && aspect == ROCE_PFC)
        note_bounce(visit, netdev);
    if (good || task->action == ROCE_CHECK)
        return good;
    CLEANUP(roce_commands_free) struct roce_commands commands = {0};
    AUTO_BUF struct buf output = {0};
    task->tool->set(netdev, aspect, &wanted, found, &commands);
    good = true;
    for (size_t i = 0; good && i < commands.count; i++) {
        fprintf(task->out, "  %s\n", commands.items[i]);
        good = task->action == ROCE_DRY_RUN || run(commands.items[i], &output, &why);
    }
    if (task->action == ROCE_DRY_RUN)
        return true;
    struct roce_settings after;
    good = good && read_settings(visit, netdev, &after, &why) &&
           roce_matches(&wanted, &after, aspect, &why);
    say(visit, names[aspect], good ? "set" : "FAILED", good ? "" : why.text);
    return good;
}

static bool visit_dcb(const struct visit *visit, const char *netdev)
{
    const struct roce_task *task = visit->task;
    struct roce_settings found;
    struct error error;
    if (!task->tool) {
        say(visit, "DCB", "not checked", "--tool none says that it is set elsewhere");
        note_setup(visit, netdev, NULL);
        return true;
    }
    bool readable = read_settings(visit, netdev, &found, &error), good = readable;
    if (readable)
        note_setup(visit, netdev, &found);
    else
        say(visit, "DCB", "unknown", error.text);
    /* A dry run still shows the commands; nothing is changed that could not be read. */
    for (int aspect = 0; (readable || task->action == ROCE_DRY_RUN) && aspect < ROCE_ASPECTS;
         aspect++)
        good &= visit_aspect(visit, netdev, aspect, &found);
    return good;
}

/* A bond, a team or a VLAN has no DCB: the interfaces beneath it do. */
static bool visit_interface(const struct visit *visit, const char *netdev, int depth)
{
    if (!text_is_name(netdev, IFNAMSIZ)) {
        say(visit, "DCB", "unknown",
            *netdev ? "an interface's name must be letters, digits, '.', '_' and '-'"
                    : "the port has no Ethernet interface that is up");
        return false;
    }
    AUTO_FREE char *pattern = xasprintf("%s/class/net/%s/lower_*", visit->task->sysfs, netdev);
    CLEANUP(globfree) glob_t lower = {0};
    if (depth == NESTING_LIMIT || glob(pattern, 0, NULL, &lower) != 0)
        return visit_dcb(visit, netdev);
    bool good = true;
    for (size_t i = 0; i < lower.gl_pathc; i++) {
        struct visit beneath = *visit;
        text_make_printable(lower.gl_pathv[i]);
        beneath.bond_port = strrchr(lower.gl_pathv[i], '/') + strlen("/lower_");
        good &= visit_interface(&beneath, beneath.bond_port, depth + 1);
    }
    return good;
}

bool roce_visit_port(const struct roce_task *task, const char *device, const char *port,
                     struct roce_findings *findings)
{
    const struct visit visit = {.task = task, .findings = findings, .device = device, .port = port};
    AUTO_FREE char *netdev = roce_port_attribute(task->sysfs, device, port, "gid_attrs/ndevs/0");
    bool good = task->skips_defaults || visit_defaults(&visit);
    good &= visit_forced_class(&visit);
    return visit_interface(&visit, netdev, 0) && good;
}
