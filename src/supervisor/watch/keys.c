/* Keeps the port supplied with M_Keys. Our OpenSM writes them while it is master, and otherwise
 * they arrive as replicas, so the files are watched whoever writes them. */
#include "state.h"

#include "smwarden/opensm/key_files.h"

enum {
    POLL_MS = 500
};

struct poll {
    struct run run;
    uint64_t stamp;
    bool outdated, has_new_port_keys;
};

static void poll_files(void *context)
{
    struct poll *poll = context;
    const struct inputs *in = &poll->run.in;
    AUTO_KEY_FILES struct key_files files = key_files_of_member(in->config, &in->site->options);
    uint64_t stamp = key_files_stamp(&files);
    if (poll->outdated || stamp != poll->stamp) {
        struct m_keys keys = key_files_read(&files);
        poll->has_new_port_keys = keys.ports.count > 0;
        mad_port_set_keys(in->port, keys);
    }
    poll->stamp = stamp;
}

static void polled(void *context)
{
    const struct poll *poll = context;
    struct watch *watch = poll->run.owner;
    watch->keys.stamp = poll->stamp;
    if (!poll->has_new_port_keys || watch->node->stopping)
        return;
    /* The last walk could not see the ports whose keys were missing. */
    watch_request_walk(watch);
    watch_hurry(watch);
}

void keys_open(struct watch *watch)
{
    const struct node *node = watch->node;
    struct poll poll = {{.owner = watch, .in = {node->port, node->config, node->site}},
                        .outdated = true};
    poll_files(&poll);
    polled(&poll);
}

void keys_event(struct watch *watch, enum node_event event)
{
    struct key_watch *keys = &watch->keys;
    keys->outdated |= event == NODE_SITE || event == NODE_RELOADED;
    if (runner_is_busy(&keys->runner) || watch->node->stopping ||
        (!keys->outdated && clock_ms() - keys->polled_at < POLL_MS))
        return;
    struct poll poll = {.stamp = keys->stamp, keys->outdated};
    keys->outdated = false;
    keys->polled_at = clock_ms();
    RUN(watch, keys.runner, poll_files, polled, poll);
}
