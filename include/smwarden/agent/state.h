/* The agent's state directory, as launch hooks see it: NAME.qos holds the last document of each
 * rail, checked by the agent when it was written. */
#pragma once

#include "smwarden/preload/color.h"
#include "smwarden/qos/document.h"

#include <sys/un.h>

#define AGENT_STATE_DIR "/var/lib/smwarden-agent"
#define AGENT_DOCUMENT_SUFFIX ".qos"
#define AGENT_ROCE_PASSED "roce.passed"

enum {
    AGENT_RAIL_LIMIT = 16,
    AGENT_REFRESH_MS = 1200 /* the longest that the agent keeps a hook waiting */
};

struct agent_state {
    struct qos_document rails[AGENT_RAIL_LIMIT]; /* by name */
    size_t count;
    /* This host's RDMA ports. Beside Ethernet ones, an InfiniBand port counts only if it is up. */
    bool has_infiniband, has_ethernet;
    bool roce_passed; /* its Ethernet ports are set up for agent_state_roce_classes */
};

#define AUTO_AGENT_STATE CLEANUP(agent_state_free)

/* Calls `visit` with the path of each document, in order. */
void agent_state_each(const char *dir, void (*visit)(const char *path, void *context),
                      void *context);
/* Replaces `state`. A damaged document is left out, with a line on standard error. */
void agent_state_load(const char *dir, struct agent_state *state);
void agent_state_free(struct agent_state *state);

/* Those of the first rail that gives them DSCPs, or NULL. `rail` is NULL for any. */
const struct qos_classes *agent_state_roce_classes(const struct agent_state *state,
                                                   const char *rail);
/* Records until the next boot that the ports have passed for `classes`, or have not if that is
 * NULL. */
bool agent_state_set_roce(const char *dir, const struct qos_classes *classes, struct error *error);

/* The agent's socket in the open directory `dir_fd`, however long that one's path is. To connect
 * is to ask for fresh documents; the agent hangs up when it has them or has given up. */
struct sockaddr_un agent_socket_address(int dir_fd);
/* Asks, and waits. False if no agent listens. */
bool agent_state_refresh(const char *dir);

struct job_verdict {
    bool recolor;      /* false: leave the job alone */
    bool listed;       /* some rail puts the job outside the default class */
    const char *class; /* these two point into the state */
    const char *reason;
    struct color color;
};

/* A process has one color on all rails, so every rail must allow it. `scheduler` may be "". */
struct job_verdict agent_state_verdict(const struct agent_state *state, const char *job,
                                       const char *scheduler);
