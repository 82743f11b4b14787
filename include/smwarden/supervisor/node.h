/* All that a service sees of the supervisor, and what the supervisor's own parts share. Everything
 * here belongs to the event loop's thread, except `port`. */
#pragma once

#include "smwarden/base/clock.h"
#include "smwarden/base/journal.h"
#include "smwarden/base/metrics.h"
#include "smwarden/base/status.h"
#include "smwarden/base/task.h"
#include "smwarden/cluster/peers.h"
#include "smwarden/core/view.h"
#include "smwarden/fabric/prober.h"

enum node_event {
    NODE_STARTED,     /* every service has been attached */
    NODE_STEPPED,     /* the core has stepped: at least ten times a second */
    NODE_SECOND,      /* once a second */
    NODE_LEADS,       /* this member has become the leader, or has taken a new epoch as leader */
    NODE_FOLLOWS,     /* it has ceased to be */
    NODE_TAKING_OVER, /* it is about to become master: stop heavy work */
    NODE_SM_STATE,    /* our OpenSM has logged a change of state */
    NODE_ROUTED,      /* it has computed routes, and is programming them */
    NODE_SWEPT,       /* it has ended a heavy sweep */
    NODE_MAPPED,      /* `map` is new; the leader walks after each heavy sweep */
    NODE_READ_BACK,   /* the leader has read the tables, which the replica `tables` now holds */
    NODE_VERIFIED,    /* the tables have been compared with the last master's */
    NODE_RELOADED,    /* `config` is new */
    NODE_SITE,        /* `site` is new */
    NODE_STOPPING,
    /* Requests, which a service may announce. While smwarden is paused, the master's OpenSM hears
     * of neither. */
    NODE_WANTS_OPTIONS, /* ask for opensm_options again; a change is a heavy sweep */
    NODE_WANTS_SWEEP,
    NODE_WANTS_WALK, /* a request too, but of no concern to OpenSM or the pause */
};

/* Every hook is optional, and must not block. They run in the order of attachment. */
struct node_hooks {
    void (*event)(void *state, enum node_event event);
    /* Adds to the options that override the site's in the effective opensm.conf. */
    void (*opensm_options)(void *state, struct opensm_options *owned);
    void (*heartbeat)(void *state, struct heartbeat *heartbeat);
    void (*status)(void *state, json_t *status);
    void (*metrics)(void *state, struct metrics *metrics);
};

/* When a bridge let Linux hosts reach new peers, newest first. One that lasts ends at INT64_MAX. */
struct bridged {
    struct span spans[16];
};

/* What this member's OpenSM is given when it takes over. */
struct carried {
    const char *replay_obstacle; /* why it would route afresh in any takeover, or NULL */
    struct blob *groups;         /* a struct group_table; NULL unless it has or is to have these */
    bool restores_groups;        /* in the takeover under way */
    struct blob *trade;          /* the struct lid_trade of that takeover, or NULL */
};

struct node {
    sd_event *loop;
    int self;
    struct keyring keyring;
    struct mad_port *port;
    struct journal *journal;
    struct tasks tasks;
    struct peers *peers;
    struct replicas *replicas;

    /* Each of these is replaced by its owner, so background work must take a reference. */
    struct config *config;
    struct site_files *site; /* those in force */
    struct fabric_map *map;  /* from the latest walk; NULL before the first */

    const struct outlook *is;
    const struct own_port *own;
    const struct heartbeat *heartbeats[MAX_MEMBERS]; /* ours included; NULL while one is silent */
    int64_t routed_at, swept_at;                     /* the latest of each event */
    bool walking;                                    /* or about to */
    bool stopping;
    struct carried carried;

    /* What a service may tell the supervisor. */
    json_t *switch_names, *aggregators; /* by node GUID */
    uint64_t epoch_seen;                /* elsewhere, such as in a host's document */
    struct bridged bridged;
    bool spared_hosts; /* in our latest takeover, no host's join was left unanswered */
    bool may_move_sm_lid;

    struct timer *tick;
    bool has_news;
    LIST(struct attachment {
        const struct node_hooks *hooks;
        void *state;
    })
    attached;
};

#define START_ADVICE "to have it now, run smwarden stop here and start the service again"

#define EACH_PEER(i, node)                                       \
    for (int i = 0; i < (int)(node)->config->members.count; i++) \
        if (i != (node)->self)

/* Calls that hook of everything attached. */
#define NODE_CALL(node, hook, argument)     \
    LIST_EACH(attached_, &(node)->attached) \
        if (attached_->hooks->hook)         \
    attached_->hooks->hook(attached_->state, argument)

void node_attach(struct node *node, const struct node_hooks *hooks, void *state);
void node_announce(struct node *node, enum node_event event);
/* Has the core step, and peers hear, as soon as the loop is free. */
void node_nudge(struct node *node);

static inline const char *node_name(const struct node *node, int member)
{
    return node->config->members.items[member].name;
}

static inline bool node_is_leader(const struct node *node)
{
    return node->is->leader == node->self;
}

/* NULL if the member is NOBODY or silent. */
static inline const struct heartbeat *node_heartbeat(const struct node *node, int member)
{
    return member == NOBODY ? NULL : node->heartbeats[member];
}

/* The routing engine in force on the master, as its log tells; empty if unknown. */
const char *node_engine(const struct node *node);
/* Such as "leaf01/7". */
struct short_text node_place(const struct node *node, struct location location);
/* Those in `map`, without routers and aggregation nodes, and once however many ports they have. */
size_t node_adapter_count(const struct node *node);
