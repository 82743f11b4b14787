/* A subnet in miniature: the real core on each of two to five hosts, and models of all that is
 * around it. One seed decides everything, so a history can be run again with its trace. */
#pragma once

#include "smwarden/core/command.h"
#include "smwarden/core/view.h"

enum {
    TICK_MS = 20,
    PACKETS = 32
};

#define EACH_HOST(each, world) \
    for (struct host *each = (world)->hosts; each < (world)->hosts + (world)->count; each++)

struct opensm {
    enum sm_state state;
    int priority, polling;
    bool hung, serving, resweep;
    int64_t since, boots_at, polled_at, serves_at;
    /* A discovery looks at each other SM once, each at its own moment: hence the election's holes.
     */
    int64_t sweep_ends_at, looks_at[MAX_MEMBERS];
    int yields_to;
    int sweeps;
    bool ordered; /* into the present election, by its supervisor */
};

struct packet {
    int64_t arrives_at, sent_at;
    int from;
    struct report report;
};

struct probe {
    int64_t next_at, doubt_since;
    int lost_in_a_row;
};

struct supervisor {
    bool running, paused, due;
    int64_t up_since, surveyed_at, stepped_at, told_at, acts_at;
    struct core core;
    struct evidence evidence;
    struct actions queued;
    struct report told;
    struct probe probes[MAX_MEMBERS];
    struct packet inbox[PACKETS];
    int packets;
    struct fence_job {
        int64_t ends_at;
        bool lift;
    } fences[MAX_MEMBERS];
    struct order order;
    bool ordering;
};

struct host {
    int index;
    bool powered, frozen, cabled, port_disabled, on_island;
    bool has_disk;
    struct agreement saved;
    uint64_t saved_term;
    struct opensm opensm;
    struct supervisor supervisor;
    int64_t disturbed_at; /* by a fault that may cost it the role */
    int64_t frozen_at, unready_at, unraised_at;
};

struct world {
    uint64_t seed, random;
    bool tracing, failed;
    int64_t now;
    int count;
    struct core_config config;
    int64_t poll_timeout;
    bool fence_by_power;
    struct host hosts[MAX_MEMBERS];

    bool split, fences_fail;
    bool ordered;                       /* an operator has asked for the role to move */
    bool cut[MAX_MEMBERS][MAX_MEMBERS]; /* the management network, from and to */
    int loss_percent, longest_delay;
    int64_t network_troubled_at, recabled_at;

    /* For the invariants. */
    int sole_master;
    int64_t left_raised_at; /* an OpenSM that lost the role with no supervisor to lower it */
    int64_t sole_since, dual_since[MAX_MEMBERS][MAX_MEMBERS];
};

/* world.c */
void world_init(struct world *world, uint64_t seed, bool tracing);
void world_tick(struct world *world);
/* From `low` to `high`, both included. */
int64_t draw(struct world *world, int64_t low, int64_t high);
bool chance(struct world *world, int percent);
void trace(const struct world *world, const struct host *host, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
void violate(struct world *world, const char *format, ...) __attribute__((format(printf, 2, 3)));
bool is_linked(const struct host *host);
bool are_connected(const struct world *world, const struct host *a, const struct host *b);
void power_off(struct world *world, struct host *host);
/* Tells every master that something on its fabric changed, as a trap would. */
void fabric_changed(struct world *world, const struct host *near);

/* opensm.c */
void opensm_start(struct world *world, struct host *host, int priority);
void opensm_kill(struct world *world, struct host *host);
void opensm_tick(struct world *world, struct host *host);
bool opensm_answers(const struct host *host);
bool opensm_order(struct world *world, struct host *host, enum action_kind order, int master);
void opensm_set_priority(struct world *world, struct host *host, int priority);

/* supervisor.c and senses.c */
void supervisor_start(struct world *world, struct host *host);
void supervisor_crash(struct world *world, struct host *host);
void supervisor_tick(struct world *world, struct host *host);
bool supervisor_works(const struct host *host);
void sense(struct world *world, struct host *host);
void hurry_probes(struct host *host);
void send_heartbeats(struct world *world, struct host *host);

/* faults.c */
void inject_fault(struct world *world, bool harmless_only);
void end_faults(struct world *world);
/* What is left to an operator: resume, power on, and unfence where the record was lost. */
void tidy_up(struct world *world);

/* invariants.c */
void check_tick(struct world *world);
void check_takeover(struct world *world, const struct host *host);
void check_new_master(struct world *world, const struct host *host);
void check_loss_of_role(struct world *world, const struct host *host, const char *how);
void trace_hosts(struct world *world);
/* One raised master that serves, standbys everywhere else, and no fence. */
bool is_settled(const struct world *world);
