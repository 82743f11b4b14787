/* The members' LIDs, the routes to them, and the SM LID that hosts hold. There are three switches
 * with a host on each, and a split cuts the last one off. A route is the number of the member that
 * it leads to. */
#pragma once

#include "smwarden/fabric/lid_trade.h"
#include "smwarden/paths/steering.h"

enum {
    SWITCHES = 3
};

struct world;
struct host;

/* What an SM, or a member that moves the SM's LID, writes to. */
struct subnet {
    bool moves; /* opensm.move_sm_lid */
    uint16_t lids_per_port;
    uint8_t routes[SWITCHES][LFT_BLOCK];
    uint16_t sm_lids[SWITCHES]; /* of the hosts */
};

struct trade {
    struct member_lids saved;
    uint16_t sm_lid; /* zero for no trade */
};

/* One member's part in that. */
struct addresses {
    uint16_t lid, sm_lid;
    struct member_lids replica; /* the leader's guid2lid and tables, as last copied */
    struct member_lids file;    /* our guid2lid */
    struct member_lids in_opensm;
    bool programmed[SWITCHES]; /* as far as our OpenSM knows */
    bool unsettled;            /* in run_dir */
};

/* A supervisor's. */
struct mover {
    struct steering steering;
    struct trade offered;
    int64_t wanted_at, permit_until, looked_at;
    struct trade trade; /* of the job */
    bool revoked;
    int next_write;
    uint16_t sm_lid;
    bool write_passed; /* its check of the permit, just before a stall */
};

void lids_begin(struct world *world);
void lids_supervisor_starts(struct host *host);
void lids_power_off(struct host *host);
/* ACTION_PREPARE */
void lids_prepare(struct world *world, struct host *host, bool may_trade);
/* After each step of the core. */
void lids_step(struct world *world, struct host *host);
/* The job's thread. */
void lids_write(struct world *world, struct host *host);
/* A master's sweep. The first one, and a reassertion, write every route. */
void lids_sweep(struct world *world, struct host *host, bool first);
void lids_forget_routes(struct host *host);
/* Whether every host asks at the master's LID, and every member's own LIDs lead to it. */
bool lids_are_right(const struct world *world, const struct host *master);
