/* The member as its services and the supervisor's own parts see it. A service gets it read-only,
 * and acts through the functions here, in runner.h and in request.h. Everything belongs to the
 * event loop's thread, except `port`. */
#pragma once

#include "smwarden/base/clock.h"
#include "smwarden/base/journal.h"
#include "smwarden/base/metrics.h"
#include "smwarden/base/status.h"
#include "smwarden/base/task.h"
#include "smwarden/cluster/peers.h"
#include "smwarden/cluster/stored.h"
#include "smwarden/core/view.h"
#include "smwarden/fabric/prober.h"
#include "smwarden/fabric/tables.h"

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
    NODE_INVENTORY,   /* `inventory` is new */
    NODE_READ_BACK,   /* the leader has read the tables, which the replica `tables` now holds */
    NODE_VERIFIED,    /* the tables have been compared with the last master's */
    NODE_RELOADED,    /* `config` is new */
    NODE_SITE,        /* `site` is new */
    NODE_SITE_JUDGED, /* `site` stays, and `site_is_judged` has become true */
    NODE_STOPPING,
    /* Requests, which a service may announce. While smwarden is paused, the master's OpenSM hears
     * of neither. */
    NODE_WANTS_OPTIONS, /* ask for opensm_options again; a change is a heavy sweep */
    NODE_WANTS_SWEEP,
    NODE_WANTS_WALK, /* a request too, but of no concern to OpenSM or the pause */
};

struct node;

/* A service, or a part of the supervisor. Every hook is optional, and must not block. They run in
 * the order of attachment. */
struct service {
    void *(*start)(const struct node *node); /* returns the `state` */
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

/* What the leader found in the tables that it last read back. */
struct route_check {
    bool is_current;  /* OpenSM has not routed since */
    bool is_settled;  /* OpenSM has dealt with the fabric on which they were read */
    bool is_unrouted; /* it has, and no engine could route it */
    bool has_loop;
    size_t dead_ends;
    int failures;      /* to read them, since */
    int64_t routed_at; /* of the routing that made them */
};

/* What services tell the supervisor. */
struct service_news {
    uint64_t epoch_seen; /* elsewhere, such as in a host's document */
    struct bridged bridged;
    bool spared_hosts; /* in our latest takeover, no host's join was left unanswered */
    bool may_move_sm_lid;
    bool is_urgent; /* peers are to hear at the next step; see node_nudge */
};

struct node {
    sd_event *loop;
    int self;
    struct keyring keyring;
    struct tls_identity *identity;
    struct mad_port *port;
    struct journal *journal, *job_records; /* job_story.h describes the second */
    struct tasks *tasks;
    struct peers *peers;
    struct replicas *replicas;
    const struct copies *copies;

    /* Each of these is replaced by its owner, so threads get them from runner.h. */
    struct config *config;
    struct site_files *site; /* those in force */
    struct fabric_map *map;  /* from the latest walk; NULL before the first */

    struct blob *inventory; /* see inventory.h; NULL before the first */
    const struct cluster_state *state;
    const struct own_port *own;
    const struct heartbeat *heartbeats[MAX_MEMBERS]; /* ours included; NULL while one is silent */
    int64_t routed_at, swept_at;                     /* the latest of each event */
    bool walking;                                    /* or about to */
    bool site_is_judged; /* the fabric has been asked whether `site` is out of date */
    bool stopping;
    struct carried carried;
    struct route_check routes;

    struct service_news *news;
    struct timer *tick;
    struct attachments *attached;
    struct inventory_manager *inventory_manager;
};

#define START_ADVICE "to have it now, run smwarden stop here and start the service again"

#define EACH_NODE(i, node) for (int i = 0; i < (int)(node)->config->members.count; i++)
#define EACH_PEER(i, node) \
    EACH_NODE(i, node)     \
        if (i != (node)->self)

struct attachments *attachments_new(void);
void node_attach(const struct node *node, const struct service *service, void *state);
/* Starts the service, and attaches it. */
void *node_start(const struct node *node, const struct service *service);
void *node_state_of(const struct node *node, const struct service *service);
/* Each calls that hook of everything attached. */
void node_announce(const struct node *node, enum node_event event);
void node_add_options(const struct node *node, struct opensm_options *owned);
void node_add_heartbeat(const struct node *node, struct heartbeat *heartbeat);
void node_add_status(const struct node *node, json_t *status);
void node_add_metrics(const struct node *node, struct metrics *metrics);
/* Has the core step, and peers hear, as soon as the loop is free. */
void node_nudge(const struct node *node);

static inline const char *node_name(const struct node *node, int member)
{
    return node->config->members.items[member].name;
}

static inline bool node_is_leader(const struct node *node)
{
    return node->state->leader == node->self;
}

/* NULL if the member is NOBODY or silent. */
static inline const struct heartbeat *node_heartbeat(const struct node *node, int member)
{
    return member == NOBODY ? NULL : node->heartbeats[member];
}

static inline bool node_hears_all(const struct node *node)
{
    EACH_PEER(i, node)
        if (!node_heartbeat(node, i))
            return false;
    return true;
}

/* The routing engine in force on the master, as its log tells; empty if unknown. */
const char *node_engine(const struct node *node);
/* Such as "leaf01/7". */
struct short_text node_place(const struct node *node, struct location location);
/* The member that keeps what all share, such as the inventory: the leader or, where observers have
 * none, the first of them that is on the fabric. May be NOBODY. */
int node_acting_leader(const struct node *node);

/* As the leader last read them back. */
static inline const struct fabric_tables *tables_in(const struct copies *copies)
{
    return blob_value(copies_find(copies, TABLES_REPLICA));
}

/* Takes over `tables`. The blob's value is a struct fabric_tables; NULL if they are not sound. */
struct blob *tables_blob(struct fabric_tables *tables, struct error *error);
bool tables_blob_decode(struct blob *blob, struct error *error);
