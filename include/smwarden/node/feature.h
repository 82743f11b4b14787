/* How a part of the daemon plugs into the node: REGISTER(features, some_feature).
 * Every hook is optional, runs on the event loop, and must not block. */
#pragma once

#include "smwarden/base/registry.h"
#include "smwarden/node/node.h"

enum node_event {
    NODE_STEPPED,     /* the core has stepped: at least ten times a second */
    NODE_SECOND,      /* once a second */
    NODE_LEADS,       /* this member has become the leader, or has taken a new epoch as leader */
    NODE_FOLLOWS,     /* it has ceased to be */
    NODE_ROUTED,      /* our OpenSM has computed routes, and is programming them */
    NODE_SWEPT,       /* our OpenSM has ended a heavy sweep; see marks.failed */
    NODE_MAPPED,      /* node->map is new; the leader walks after each heavy sweep */
    NODE_TAKING_OVER, /* this member is about to become master: stop heavy work */
    NODE_RELOADED,    /* node->config is new; the old one is freed afterwards */
    NODE_SITE,        /* node->site is new */
    NODE_STOPPING,
};

enum severity {
    SEVERITY_NOTICE, /* shown, but `check` still passes */
    SEVERITY_WARNING,
    SEVERITY_CRITICAL,
};

struct feature {
    /* Returns the feature's state, which the other hooks get, or NULL to keep the daemon from
     * starting. The place for replicas_add and peers_provide. */
    void *(*start)(struct node *node, struct error *error);
    void (*event)(void *state, enum node_event event);
    /* Adds to the options that override the site's in the effective opensm.conf. */
    void (*opensm_options)(void *state, struct opensm_options *owned);
    /* Adds a few bytes to our heartbeat; peers find them with node_heartbeat. */
    void (*heartbeat)(void *state, json_t *heartbeat);
    /* Bits of enum unready. */
    unsigned (*unready)(void *state);
    /* Adds to /v1/status, by itself and with status_line and status_problem. */
    void (*status)(void *state, json_t *status);
    void (*metrics)(void *state, struct metrics *metrics);
};

/* The state that the feature's `start` returned; NULL until then. */
void *node_feature(const struct node *node, const struct feature *feature);

/* A line on the status screen, such as "QoS     80/20 verified". */
void status_line(json_t *status, const char *label, const char *format, ...) PRINTF_LIKE(3);
/* `advice` is what the operator can do, or NULL. */
void status_problem(json_t *status, enum severity severity, const char *advice, const char *format,
                    ...) PRINTF_LIKE(4);
