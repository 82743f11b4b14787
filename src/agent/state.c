#include "smwarden/agent/state.h"

#include "smwarden/agent/commands.h"
#include "smwarden/base/file.h"
#include "smwarden/qos/routing.h"

#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>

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

void agent_state_load(const char *dir, struct agent_state *state)
{
    agent_state_free(state);
    agent_state_each(dir, load_rail, state);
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

static void take_class(struct job_verdict *verdict, const struct qos_document *rail, size_t index)
{
    const struct qos_class *class = &rail->classes.items[index];
    verdict->class = class->name;
    verdict->color = (struct color){class->sl, rail->sl_mask,
                                    class->dscp == QOS_UNSET ? -1 : qos_class_tos(class)};
}

struct job_verdict agent_state_verdict(const struct agent_state *state, const char *job)
{
    struct job_verdict verdict = {.recolor = true,
                                  .informed = state->count > 0,
                                  .class = "default",
                                  .reason = "",
                                  .color = {0, WHOLE_SL, -1}};
    if (verdict.informed)
        take_class(&verdict, &state->rails[0], state->rails[0].classes.fallback);
    for (const struct qos_document *rail = state->rails; rail < state->rails + state->count;
         rail++) {
        const json_t *entry = json_object_get(rail->jobs, job)
                                  ?: json_object_get(rail->jobs, qos_job_digest(job).text);
        size_t index = json_integer_value(entry);
        if (!verdict.listed && entry && index < rail->classes.count) {
            verdict.listed = true;
            take_class(&verdict, rail, index);
        }
        if (!rail->recolor || rail->sl_mask != state->rails[0].sl_mask) {
            verdict.recolor = false;
            verdict.reason = rail->recolor ? "the rails' routing engines use SLs differently"
                                           : rail->reason.text;
        }
    }
    return verdict;
}
