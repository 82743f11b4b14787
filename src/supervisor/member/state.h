/* Inside the control loop. */
#pragma once

#include "smwarden/supervisor/member.h"

struct member {
    const struct member_io *io;
    void *context;
    int self, count;
    struct core *core;
    struct ledger *ledger;
    struct evidence evidence;
    struct site_status sites[MAX_MEMBERS]; /* from each peer's latest heartbeat */

    struct actions queue;
    int next;
    bool performing;
    enum phase decided_in;
    int64_t finished_at, killed_at;
};

/* evidence.c */
void evidence_build(struct member *member, const struct readings *readings);

/* executor.c */
void executor_take(struct member *member, const struct actions *actions);
/* Drops what is queued, as after a stall. */
void executor_drop(struct member *member);
