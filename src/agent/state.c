#include "smwarden/agent/state.h"

#include "smwarden/agent/commands.h"
#include "smwarden/base/file.h"
#include "smwarden/qos/routing.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <glob.h>
#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    FROZEN_AGENT_MS = AGENT_REFRESH_MS + 200
};

static int is_document(const struct dirent *entry)
{
    return fnmatch("*" AGENT_DOCUMENT_SUFFIX, entry->d_name, 0) == 0;
}

void agent_state_each(const char *dir, void (*visit)(const char *path, void *context),
                      void *context)
{
    AUTO_FREE struct dirent **entries = NULL;
    int count = scandir(dir, &entries, is_document, versionsort);
    for (int i = 0; i < count; i++) {
        AUTO_FREE char *path = xasprintf("%s/%s", dir, entries[i]->d_name);
        free(entries[i]);
        visit(path, context);
    }
}

static void load_rail(const char *path, void *context)
{
    struct agent_state *state = context;
    AUTO_BUF struct buf text = {0};
    struct error error;
    if (state->count == AGENT_RAIL_LIMIT)
        agent_fail(0, "ignoring %s: more than %d rails", path, AGENT_RAIL_LIMIT);
    else if (file_read(path, QOS_DOCUMENT_LIMIT, &text, &error) &&
             qos_document_parse(text.data, text.size, &state->rails[state->count], &error))
        state->count++;
    else
        agent_fail(0, "ignoring %s: %s", path, error.text);
}

static bool file_begins(const char *dir, const char *name, const char *text)
{
    AUTO_FREE char *path = xasprintf("%s/%s", dir, name);
    AUTO_BUF struct buf found = {0};
    return file_read(path, 4096, &found, NULL) && text_after(buf_text(&found), text);
}

static void find_ports(struct agent_state *state)
{
    CLEANUP(globfree) glob_t ports = {0};
    glob("/sys/class/infiniband/*/ports/*", GLOB_NOSORT, NULL, &ports);
    state->has_ethernet = state->has_infiniband = false;
    for (size_t i = 0; i < ports.gl_pathc && !state->has_ethernet; i++)
        state->has_ethernet = file_begins(ports.gl_pathv[i], "link_layer", "Ethernet");
    for (size_t i = 0; i < ports.gl_pathc && !state->has_infiniband; i++)
        state->has_infiniband =
            file_begins(ports.gl_pathv[i], "link_layer", "InfiniBand") &&
            (!state->has_ethernet || file_begins(ports.gl_pathv[i], "state", "4:"));
}

/* A reboot undoes the ports' settings. */
static char *roce_proof(const struct qos_classes *classes)
{
    AUTO_BUF struct buf boot = {0};
    file_read("/proc/sys/kernel/random/boot_id", 4096, &boot, NULL);
    return xasprintf("%s %s", qos_roce_tag(classes).text, buf_text(&boot));
}

bool agent_state_set_roce(const char *dir, const struct qos_classes *classes, struct error *error)
{
    AUTO_FREE char *path = xasprintf("%s/" AGENT_ROCE_PASSED, dir);
    if (!classes)
        return unlink(path) == 0 || errno == ENOENT || FAIL(error, "%s: %m", path);
    AUTO_FREE char *proof = roce_proof(classes);
    return file_begins(dir, AGENT_ROCE_PASSED, proof) ||
           file_write_volatile(path, proof, strlen(proof), 0644, error);
}

const struct qos_classes *agent_state_roce_classes(const struct agent_state *state,
                                                   const char *rail)
{
    for (const struct qos_document *each = state->rails; each < state->rails + state->count; each++)
        if (each->classes.items[0].dscp != QOS_UNSET && (!rail || text_equal(rail, each->cluster)))
            return &each->classes;
    return NULL;
}

void agent_state_load(const char *dir, struct agent_state *state)
{
    agent_state_free(state);
    agent_state_each(dir, load_rail, state);
    find_ports(state);
    const struct qos_classes *classes = agent_state_roce_classes(state, NULL);
    AUTO_FREE char *proof = classes && state->has_ethernet ? roce_proof(classes) : NULL;
    state->roce_passed = proof && file_begins(dir, AGENT_ROCE_PASSED, proof);
}

void agent_state_free(struct agent_state *state)
{
    while (state->count)
        qos_document_free(&state->rails[--state->count]);
}

struct sockaddr_un agent_socket_address(int dir_fd)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/agent.sock", dir_fd);
    return address;
}

bool agent_state_refresh(const char *dir)
{
    AUTO_CLOSE int dir_fd = open(dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    struct sockaddr_un address = agent_socket_address(dir_fd);
    return dir_fd >= 0 && fd >= 0 &&
           connect(fd, (struct sockaddr *)&address, sizeof address) == 0 &&
           poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, FROZEN_AGENT_MS) > 0;
}

/* Where two schedulers have used an ID, the later job is listed as SCHEDULER.ID. */
static const struct qos_class *find_listed(const struct qos_document *rail, const char *job,
                                           const char *scheduler)
{
    AUTO_FREE char *renamed = xasprintf("%s.%s", scheduler, job);
    const char *const ids[] = {renamed, job};
    for (size_t i = 0; i < ARRAY_LEN(ids); i++) {
        const json_t *entry = json_object_get(rail->jobs, ids[i])
                                  ?: json_object_get(rail->jobs, qos_job_digest(ids[i]).text);
        if (entry && (size_t)json_integer_value(entry) < rail->classes.count)
            return &rail->classes.items[json_integer_value(entry)];
    }
    return NULL;
}

static const struct qos_class *find_namesake(const struct qos_classes *classes, const char *name)
{
    int index = qos_class_find(classes, name);
    return index < 0 ? NULL : &classes->items[index];
}

static const struct qos_class *find_on_infiniband(const struct agent_state *state, const char *name)
{
    if (state->has_ethernet && !state->has_infiniband)
        return NULL;
    for (const struct qos_document *rail = state->rails; rail < state->rails + state->count; rail++)
        if (!rail->ethernet && find_namesake(&rail->classes, name))
            return find_namesake(&rail->classes, name);
    return NULL;
}

/* A DSCP or a priority that the ports are not set up for would make lossless traffic lossy. */
static void choose_color(const struct agent_state *state, struct job_verdict *verdict)
{
    const struct qos_classes *classes = agent_state_roce_classes(state, NULL);
    const struct qos_class *lanes = find_on_infiniband(state, verdict->class);
    const struct qos_class *roce = classes && (state->roce_passed || !state->has_ethernet)
                                       ? find_namesake(classes, verdict->class)
                                       : NULL;
    verdict->color = (struct color){0, WHOLE_SL, QOS_UNSET, QOS_UNSET};
    if (roce)
        verdict->color =
            (struct color){roce->pfc_priority, WHOLE_SL, qos_class_tos(roce), roce->pfc_priority};
    if (lanes) {
        verdict->color.sl = lanes->sl;
        verdict->color.sl_mask = state->rails[0].sl_mask;
    }
    bool lacks_ethernet = state->has_infiniband && !state->has_ethernet;
    verdict->recolor = lanes || (roce && !lacks_ethernet);
    if (!verdict->recolor)
        verdict->reason =
            lacks_ethernet ? "this host has only InfiniBand ports, and the cluster has fabric: roce"
            : classes      ? "this host has not passed `smwarden-agent roce check`"
                           : "this host has only Ethernet ports, and the classes have no dscp";
}

struct job_verdict agent_state_verdict(const struct agent_state *state, const char *job,
                                       const char *scheduler)
{
    if (!state->count)
        return (struct job_verdict){.reason = "no document has arrived"};
    const struct qos_classes *first = &state->rails[0].classes;
    struct job_verdict verdict = {.class = first->items[first->fallback].name, .reason = ""};
    for (size_t i = 0; i < state->count && !verdict.listed; i++) {
        const struct qos_class *class = find_listed(&state->rails[i], job, scheduler);
        verdict.listed = class;
        verdict.class = class ? class->name : verdict.class;
    }
    choose_color(state, &verdict);
    for (const struct qos_document *rail = state->rails; rail < state->rails + state->count; rail++)
        if (!rail->recolor || rail->sl_mask != state->rails[0].sl_mask) {
            verdict.recolor = false;
            verdict.reason = rail->recolor ? "the rails' routing engines use SLs differently"
                                           : rail->reason.text;
        }
    return verdict;
}
