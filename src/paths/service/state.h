/* Inside the path service. */
#pragma once

#include "smwarden/opensm/bridge.h"
#include "smwarden/paths/build.h"
#include "smwarden/paths/check.h"
#include "smwarden/paths/point.h"
#include "smwarden/paths/service.h"
#include "smwarden/paths/steering.h"

/* A blob that has been opened. Zeroed, it is none. */
struct held_table {
    struct blob *blob;
    struct path_table table;
};

struct paths {
    struct node *node;
    struct replica *replica;
    struct path_settings settings;
    int64_t settings_changed_at;

    struct leading {
        struct round *round;        /* under way */
        bool read_back;             /* the replica `tables` is what OpenSM has routed */
        bool must_build;            /* from those */
        struct held_table unproven; /* the latest made, until it has agreed in full */
        struct path_question refused;
        int refusals; /* in a row */
        int64_t next_round_at;
        uint64_t agreed, differed;
    } leader;

    struct trust {
        struct held_table held; /* has agreed with OpenSM, here or on the leader */
        struct error doubt;     /* why none is held; empty before the first is made */
        bool disproved;         /* the doubt is that OpenSM answered otherwise */
        int64_t agreed_at;      /* the latest check, or word of the leader, that it is right */
        int64_t current_at;     /* or that there has been no SA to ask since */
    } trust;

    struct arming {
        bool armed;
        struct error obstacle; /* why not */
        bool needs_operator;   /* it will not pass by itself */
        bool waits_for_start;  /* OpenSM runs without it, or with one that answers no join */
        struct error missing_library, journalled;
        struct bridge_lease lease; /* as last written */
        int64_t renewed_at, unarmed_since;
        bool preloaded;
        struct bridge_report report;
    } bridge;

    struct pointing {
        struct steering steering;
        struct job *job; /* under way */
        bool recorded;   /* in run_dir: that steering is unsettled */
        bool owed;
        bool owed_by_peer;    /* by its last word, and no master has settled that since */
        uint16_t hosts_lid;   /* at which Linux hosts ask; zero while they get no answer there */
        int64_t hosts_lid_at; /* since when, if we have just brought them there */
    } pointing;

    struct sm_lid {
        bool looking;
        int64_t looked_at;
        struct short_text user; /* of our port */
        struct port_word words[MAX_MEMBERS];
        int holder; /* the latest master */
        struct error obstacle;
    } sm_lid;

    struct witness *witness; /* NULL unless the option is on */
};

static inline bool paths_enabled(const struct node *node)
{
    return node->config->opensm.path_bridge && node->config->mode != CONFIG_OBSERVE;
}

/* Takes a reference. Fails, and leaves `held` empty, for NULL or a blob that is no table. */
bool held_table_set(struct held_table *held, struct blob *blob);

void leader_event(struct paths *paths, enum node_event event);
/* Whether the leader has had no chance to check its table. */
bool leader_is_kept_waiting(const struct paths *paths);
/* Whether our master's SA has let its latest queries wait. */
bool sa_keeps_waiting(const struct node *node);

/* Takes up the table on which the supervisor before us had armed the bridge, if it was just now. */
void trust_recall(struct paths *paths);
void trust_step(struct paths *paths);
void trust_agree(struct paths *paths, struct blob *table);
void trust_doubt(struct paths *paths, const char *why, bool disproved);
/* Renumbers the members in the table that is held. */
void trust_trade(struct paths *paths, const struct lid_trade *trade);
void trust_heartbeat(const struct paths *paths, struct heartbeat *heartbeat);

void arming_step(struct paths *paths);
/* Whether a host that registers again in this takeover gets its groups back from the bridge. */
bool arming_answers_joins(const struct paths *paths);
void pointing_event(struct paths *paths, enum node_event event);
/* Keeps node->bridged. */
void witness_step(struct paths *paths);

void sm_lid_step(struct paths *paths);
void sm_lid_heartbeat(const struct paths *paths, struct heartbeat *heartbeat);
void sm_lid_status(const struct paths *paths, json_t *status);

void paths_status(void *state, json_t *status);
void paths_metrics(void *state, struct metrics *metrics);
