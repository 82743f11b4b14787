/* Inside the path service. */
#pragma once

#include "smwarden/opensm/bridge.h"
#include "smwarden/paths/build.h"
#include "smwarden/paths/check.h"
#include "smwarden/paths/point.h"
#include "smwarden/paths/steering.h"
#include "smwarden/paths/trust.h"
#include "smwarden/supervisor/runner.h"

struct paths {
    const struct node *node;
    struct replica *replica;
    struct path_settings settings;
    int64_t settings_changed_at;
    bool settings_are_judged; /* see site_is_judged */

    struct leading {
        struct runner runner;
        bool read_back;        /* the replica `tables` is what OpenSM has routed */
        bool must_build;       /* from those */
        struct blob *unproven; /* the latest made, until it has agreed in full */
        struct path_question refused;
        int refusals; /* in a row */
        int64_t next_check_at;
        uint64_t agreed, differed;
    } leader;

    struct trust trust;
    struct blob *held; /* the table that it trusts, or NULL */

    struct arming {
        bool armed;
        struct error obstacle; /* why not */
        bool needs_operator;   /* it will not pass by itself */
        bool waits_for_start;  /* OpenSM runs without it, or with one of another format */
        struct error missing_library, journalled;
        struct bridge_lease lease; /* as last written */
        int64_t renewed_at, unarmed_since;
        bool preloaded;
        struct bridge_report report;
    } bridge;

    struct pointing {
        struct steering steering;
        struct runner runner;
        bool recorded; /* in run_dir: that steering is unsettled */
        bool owed;
        bool traded;          /* in this takeover; the offer of it may end before the SA answers */
        bool owed_by_peer;    /* by its last word, and no master has settled that since */
        uint16_t hosts_lid;   /* at which Linux hosts ask; zero while they get no answer there */
        int64_t hosts_lid_at; /* since when, if we have just brought them there */
    } pointing;

    struct sm_lid {
        struct runner runner;
        int64_t looked_at;
        struct short_text user; /* of our port */
        struct port_status words[MAX_MEMBERS];
        int holder; /* the latest master */
        struct error obstacle;
    } sm_lid;

    struct probe *probe; /* NULL unless the option is on */
};

static inline bool paths_enabled(const struct node *node)
{
    return node->config->opensm.path_bridge && node->config->mode != CONFIG_OBSERVE;
}

static inline const struct path_table *table_of(const struct blob *blob)
{
    return blob_value(blob);
}

bool table_decode(struct blob *blob, struct error *error);
/* Takes the contents of `bytes`. NULL if they are no table. */
struct blob *table_new(struct buf *bytes);

void leader_event(struct paths *paths, enum node_event event);
/* Whether the leader has had no chance to check its table. */
bool leader_is_kept_waiting(const struct paths *paths);
/* Whether our master's SA has let its latest queries wait. */
bool sa_keeps_waiting(const struct node *node);

/* Takes up the table on which the supervisor before us had armed the bridge, if it was just now. */
void table_recall(struct paths *paths);
void table_step(struct paths *paths);
void table_agree(struct paths *paths, struct blob *table);
void table_doubt(struct paths *paths, const char *why, bool disproved);
/* Renumbers the members in the table that is held. */
void table_trade(struct paths *paths, const struct lid_trade *trade);

void arming_step(struct paths *paths);
/* Whether a host that registers again in this takeover gets its groups back from the bridge. */
bool arming_answers_joins(const struct paths *paths);
void pointing_event(struct paths *paths, enum node_event event);
/* Keeps node->news->bridged. */
void probe_step(struct paths *paths);

void sm_lid_step(struct paths *paths);
void sm_lid_heartbeat(const struct paths *paths, struct heartbeat *heartbeat);
void sm_lid_status(const struct paths *paths, json_t *status);

void paths_status(void *state, json_t *status);
void paths_metrics(void *state, struct metrics *metrics);
