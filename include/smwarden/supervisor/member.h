/* One member's control loop: it builds evidence, steps the core, and carries out the core's actions
 * in order. It reaches the world only through struct member_io, so the model runs it too. */
#pragma once

#include "smwarden/cluster/ledger.h"
#include "smwarden/core/order.h"
#include "smwarden/core/view.h"
#include "smwarden/fabric/prober.h"

/* What the supervisor's parts have found, unjudged. Times are as in struct evidence. */
struct readings {
    struct own_port own;
    struct sighting peers[MAX_MEMBERS];
    int64_t ran_at[MAX_MEMBERS];
    struct walk_evidence walk;
    struct stranger_evidence strangers[STRANGER_SLOTS];
    struct sm_reading {
        bool running, has_console, logs_sweeps;
        int priority; /* in its file */
        int64_t changed_at, busy_at, sweeping_at, unrouted_at, ignored_at;
        bool needs_restart;
        bool files_failed; /* its copies of the site's files are not up to date */
        bool start_waits;  /* for a slow disk */
    } sm;
    struct site_reading {
        struct site_hashes hashes;
        bool usable, applied;
        bool is_behind; /* by the fabric's word */
    } site;
    bool disk_trouble, state_behind;
};

struct member_io {
    int64_t (*now)(void *context);
    /* `readings` comes zeroed. */
    void (*sense)(void *context, struct readings *readings);
    /* Have everything probed now. */
    void (*hurry)(void *context);
    /* Send peers our report now. */
    void (*tell)(void *context);
    /* An action's `event` and `reason`, for the journal. */
    void (*record)(void *context, const struct action *action);
    /* ACTION_KILL, ACTION_AUTOPSY and those on fences, which wait for nothing else. */
    void (*launch)(void *context, const struct action *action);
    /* Any other, one at a time. Each ends in member_action_done, perhaps before this returns. */
    void (*perform)(void *context, const struct action *action);
};

struct member;

/* Starts from `ledger`, and keeps it up to date but for its locations. */
struct member *member_new(const struct core_config *config, struct ledger *ledger,
                          const struct member_io *io, void *context);
void member_free(struct member *member);
struct core *member_core(const struct member *member);
const struct evidence *member_evidence(const struct member *member);

/* Call whenever something has changed, and at least every CORE_TICK_MS. */
void member_step(struct member *member);
/* Brings the ledger up to date between steps. */
void member_save(struct member *member);
/* True if the heartbeat calls for a step now. */
bool member_heard(struct member *member, int from, const struct report *report,
                  const struct site_status *site);
/* A failure drops the actions behind it, since the core will decide afresh. */
void member_action_done(struct member *member, bool succeeded);
/* Whether peers should hear of the difference without waiting for the next heartbeat. */
bool reports_differ(const struct report *a, const struct report *b);
