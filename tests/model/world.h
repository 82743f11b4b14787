/* A subnet in miniature. Each of two to five hosts runs the real control loop and core, and all
 * that is around them is modelled. One seed decides everything, so a history can be run again with
 * its trace. */
#pragma once

#include "lids.h"

#include "smwarden/cluster/replicas.h"
#include "smwarden/supervisor/member.h"

enum {
    TICK_MS = 20,
    PACKETS = 32,
    STRANGER = MAX_MEMBERS, /* the index of the host with a plain OpenSM */
    SMS = MAX_MEMBERS + 1,
    METHODS = 3,
    ORDERS = 2,
    /* How far a probe may lag behind the fabric. */
    LAG_MS = 800,
};

#define EACH_HOST(each, world) \
    for (struct host *each = (world)->hosts; each < (world)->hosts + (world)->count; each++)
/* The stranger too. */
#define EACH_SM(each, world)                                              \
    for (struct host *each = (world)->hosts; each < (world)->hosts + SMS; \
         each += each->index == (world)->count - 1 ? STRANGER - each->index : 1)

struct opensm {
    enum sm_state state;
    int priority, polling;
    uint32_t options; /* the generation that it started with */
    bool hung, deaf, serving, resweep;
    int64_t since, boots_at, polled_at, serves_at, changed_at;
    int64_t steps_down_at; /* having handed over, it says MASTER for a moment longer */
    /* A discovery looks at each other SM once, each at its own moment: hence the election's holes.
     */
    int64_t sweep_ends_at, looks_at[SMS];
    int yields_to;
    int sweeps;
    bool stale_key; /* it ignores orders until it next discovers the fabric */
    int64_t ignored_at;
    bool ordered; /* into the present election, by its supervisor */
};

struct packet {
    int64_t arrives_at, sent_at;
    int from;
    uint32_t options;
    struct report report;
    size_t replica_count;
    struct manifest_entry replicas[2];
};

struct probe {
    int64_t next_at, doubt_since;
    int lost_in_a_row;
};

struct fence_job {
    int64_t began_at, ends_at; /* zero unless it runs */
    bool lift, by_power, cancelled;
    int method;
};

struct supervisor {
    struct member *member; /* NULL unless it runs */
    bool stalled, due;
    int64_t up_since, stepped_at, told_at;
    struct ledger ledger;
    struct readings readings;
    struct report told;
    struct probe probes[SMS];
    int64_t walk_began_at, walk_ends_at;
    bool takes_over;
    const struct action *action; /* the one that is being performed, ... */
    int64_t acts_at;             /* ... and when that takes effect */
    int packets;
    struct fence_job fences[MAX_MEMBERS];
    struct mover mover;
    struct order orders[ORDERS];
    bool ordering[ORDERS];
    struct packet inbox[PACKETS];
};

/* What the invariants remember of a host. Each time is the latest at which that was so. */
struct record {
    int64_t disturbed_at; /* by a fault that may cost it the role */
    int64_t frozen_at, silent_at, unraised_at, had_master_at, sees_master_since;
    int64_t dual_since, long_dual_at;
    int64_t in_touch_at, out_of_touch_at; /* with a leader, over the management network */
    int64_t forced_at, stopping_at, fence_ordered_at, lapsed_since;
    bool drained;     /* an operator has said so, and not every member need know of a resume yet */
    bool was_fenced;  /* likewise */
    bool knows_pause; /* the first pause was ordered here */
    int fenced_by;    /* whose supervisor remembers that; or NOBODY */
    int elections;    /* since the last fault */
};

struct host {
    struct world *world;
    int index;
    uint64_t guid;
    struct core_config config;
    bool powered, frozen, cabled, port_disabled, on_island;
    bool elsewhere;   /* its cable is out of our fabric, and in another */
    uint32_t options; /* the generation of OpenSM's options in its files */
    struct ledger disk;
    struct opensm opensm;
    struct addresses addresses;
    struct record record;
    struct supervisor supervisor;
};

struct world {
    uint64_t seed, random;
    bool tracing, failed, has_writes;
    int64_t now;
    int count;
    struct core_config
        config; /* with each member's own priority, and the highest master_priority */
    int64_t poll_timeout;
    struct method {
        bool by_power, fails;
        int64_t takes_ms;
    } methods[METHODS];

    struct subnet subnet;
    bool faulting; /* faults may come */
    bool split, fences_fail;
    bool cut[MAX_MEMBERS][MAX_MEMBERS]; /* the management network, from and to */
    int loss_percent, longest_delay;
    uint32_t options;
    uint64_t theme; /* a bit for each kind of fault that this history has */

    /* For the invariants. */
    int sole_master;
    int64_t network_troubled_at, recabled_at, faulted_at, unwell_at;
    int64_t handover_ordered_at;
    int64_t left_raised_at; /* an OpenSM that lost the role with no supervisor to lower it */
    int64_t sole_since, master_at, served_since, first_served_at, served_at,
        dual_since[MAX_MEMBERS][MAX_MEMBERS];
    bool was_paused, was_unpaused;

    struct host hosts[SMS];
};

/* world.c */
void world_init(struct world *world, uint64_t seed, bool tracing);
void world_end(struct world *world);
void world_tick(struct world *world);
/* From `low` to `high`, both included. */
int64_t draw(struct world *world, int64_t low, int64_t high);
bool chance(struct world *world, int percent);
void trace(const struct world *world, const struct host *host, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
void violate(struct world *world, const char *format, ...) __attribute__((format(printf, 2, 3)));
void power_off(struct world *world, struct host *host);
/* Tells every master that something on its fabric changed, as a trap would. */
void fabric_changed(struct world *world, const struct host *near);

static inline bool is_linked(const struct host *host)
{
    return host->powered && host->cabled && !host->port_disabled;
}

static inline bool are_connected(const struct world *world, const struct host *a,
                                 const struct host *b)
{
    return is_linked(a) && is_linked(b) && (!world->split || a->on_island == b->on_island);
}

static inline bool opensm_answers(const struct host *host)
{
    return host->opensm.state > SM_STARTING && !host->opensm.hung && !host->frozen;
}

static inline bool supervisor_works(const struct host *host)
{
    return host->supervisor.member && !host->supervisor.stalled && !host->frozen;
}

/* decisions.c */
void check_decisions(struct world *world);

/* standing.c */
void check_standing(struct world *world);

/* link_orders.c */
void check_link_orders(struct world *world);

/* opensm.c */
void opensm_start(struct world *world, struct host *host, int priority);
void opensm_kill(struct world *world, struct host *host);
void opensm_tick(struct world *world, struct host *host);
bool opensm_order(struct world *world, struct host *host, enum action_kind order, int master);
void opensm_set_priority(struct world *world, struct host *host, int priority);

/* supervisor.c */
void supervisor_start(struct world *world, struct host *host);
/* As its host's death does. */
void supervisor_end(struct host *host);
/* With the service's stop hook. */
void supervisor_crash(struct world *world, struct host *host);
void supervisor_tick(struct world *world, struct host *host);

/* fences.c */
void fence_launch(struct host *host, const struct action *action);
void fences_tick(struct world *world, struct host *host);

/* senses.c */
void sense(struct world *world, struct host *host);
void hurry_probes(struct host *host);
void send_heartbeats(struct world *world, struct host *host);

/* replicas.c and jobs.c, which do nothing unless the history has writes */
void writes_begin(struct world *world);
void replication_start(struct host *host);
void replication_end(struct host *host);
void replication_lose_disk(struct host *host);
void replication_tick(struct world *world, struct host *host);
void replication_tell(const struct host *host, struct packet *packet);
void replication_hear(struct host *host, const struct packet *packet);
/* Once all has settled. */
void check_writes(struct world *world);

/* operator.c */
void give_order(struct world *world, struct host *host, enum order_kind kind);
void await_orders(struct world *world, struct host *host);
/* What is left to an operator once the faults have ended: resume, unpause and unfence. */
void clear_settings(struct world *world, struct host *host);

/* faults.c */
void choose_faults(struct world *world, bool harmless_only);
void inject_fault(struct world *world);
void inject_fault_at(struct world *world, struct host *host);
void end_faults(struct world *world);
void tidy_up(struct world *world);

/* invariants.c and liveness.c */
bool is_working_master(const struct host *host);
bool is_attended(const struct world *world, const struct host *host);
bool network_is_calm(const struct world *world);
bool is_ready_standby(const struct world *world, const struct host *host);
void check_tick(struct world *world);
void check_takeover(struct world *world, const struct host *host, const char *reason);
void check_start(struct world *world, const struct host *host);
void check_new_master(struct world *world, struct host *host);
/* `how` it loses the role, or is lowered. */
void check_harm(struct world *world, const struct host *host, const char *how);
void check_fence(struct world *world, const struct host *fencer, const struct host *target,
                 bool begins);
void check_progress(struct world *world);
void trace_hosts(struct world *world);
/* One raised master that serves, standbys everywhere else, and no fence. */
bool is_settled(struct world *world);

/* mutations.c: takes a rule or a fix out of the real code. False if there is none of that name. */
bool mutate(const char *name);
