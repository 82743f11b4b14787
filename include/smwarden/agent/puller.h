/* Fetches documents: at start, now and then, and when a launch hook asks. Each rail is asked
 * through the member that answered last, and through all the others once that one fails. */
#pragma once

#include "smwarden/agent/store.h"
#include "smwarden/base/loop.h"

enum {
    AGENT_LEADER_LIMIT = 80
};

struct puller_options {
    const char *leaders[AGENT_LEADER_LIMIT];
    size_t leader_count;
    const char *ca_file;
    const char *host; /* this one's name */
    int64_t interval_ms;
};

struct puller;

/* Also listens on the socket in the store's directory. `options` outlives the puller. */
struct puller *puller_new(sd_event *loop, struct store *store, const struct puller_options *options,
                          struct error *error);
void puller_ask_now(struct puller *puller);
void puller_free(struct puller *puller);
