/* The ports that a task concerns, and the task that was last applied. */
#include "smwarden/agent/commands.h"
#include "smwarden/agent/roce.h"
#include "smwarden/base/file.h"

#include <errno.h>
#include <glob.h>

#define SAVED "%s/roce.json"

enum {
    FORMAT = 1,
    LARGEST_FILE = 64 * 1024
};

/* Visits the Ethernet ports of DEVICE, DEVICE/PORT or a pattern. */
static bool visit_ports(const struct roce_task *task, const char *argument,
                        struct roce_findings *findings)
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
            good &= roce_visit_port(task, device, port, findings);
            any = true;
        }
    }
    if (!any)
        error_set(&findings->fault, "no RoCE port matches %s", pattern);
    if (!any && task->out)
        agent_fail(0, "%s", findings->fault.text);
    return any && good;
}

bool roce_visit(const struct roce_task *task, struct roce_findings *findings)
{
    bool good = task->devices.count || visit_ports(task, "*", findings);
    LIST_EACH(device, &task->devices)
        good &= visit_ports(task, *device, findings);
    return good;
}

void roce_findings_free(struct roce_findings *findings)
{
    hostlist_free(&findings->bouncing);
    hostlist_free(&findings->setups);
}

bool roce_choose_tool(struct roce_task *task, const char *name, struct error *error)
{
    task->tool = text_equal(name, roce_dcb.name)        ? &roce_dcb
                 : text_equal(name, roce_mlnx_qos.name) ? &roce_mlnx_qos
                                                        : NULL;
    return task->tool || text_equal(name, "none") || FAIL(error, "--tool is dcb, mlnx_qos or none");
}

bool roce_task_save(const struct roce_task *task, const char *dir, struct error *error)
{
    AUTO_FREE char *path = xasprintf(SAVED, dir);
    AUTO_BUF struct buf text = {0};
    json_auto_t *saved = json_pack("{si so ss s[]}", "format", FORMAT, "classes",
                                   qos_classes_to_json(&task->classes), "tool",
                                   task->tool ? task->tool->name : "none", "devices");
    LIST_EACH(device, &task->devices)
        json_array_append_new(json_object_get(saved, "devices"), json_text(*device));
    json_write(&text, saved);
    return dir_create(dir, 0755, error) &&
           file_write_shared(path, text.data, text.size, 0644, error);
}

bool roce_task_load(struct roce_task *task, const char *dir, struct error *error)
{
    AUTO_FREE char *path = xasprintf(SAVED, dir);
    AUTO_BUF struct buf text = {0};
    if (!file_read(path, LARGEST_FILE, &text, error))
        return false;
    json_auto_t *saved = json_read(text.data, text.size, NULL);
    JSON_EACH(device, json_object_get(saved, "devices"))
        hostlist_add(&task->devices, json_string_value(device) ?: "");
    bool is_sound =
        json_get_int(saved, "format") == FORMAT &&
        qos_classes_from_json(json_object_get(saved, "classes"), &task->classes, NULL) &&
        task->classes.items[0].dscp != QOS_UNSET && roce_classes_check(&task->classes, NULL) &&
        roce_choose_tool(task, json_get_text(saved, "tool"), NULL);
    errno = 0;
    return is_sound || FAIL(error, "%s is damaged; run: smwarden-agent roce apply", path);
}
