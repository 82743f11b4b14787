/* Which path table may be answered from. The leader goes by its checks, and the others by its
 * heartbeat. No I/O and no clock, so the model runs it. */
#pragma once

#include "smwarden/cluster/heartbeat.h"

struct table_id {
    int64_t tag;       /* zero for none */
    uint64_t settings; /* the hash of those for which it was made */
};

/* Zeroed, it trusts none. */
struct trust {
    struct table_id table; /* has agreed with OpenSM, here or on the leader */
    struct error doubt;    /* why there is none; empty before the first is made */
    bool disproved;        /* the doubt is that OpenSM answered otherwise */
    int64_t agreed_at;     /* the latest check, or heartbeat of the leader, that says it is right */
    int64_t current_at;    /* or that there has been no SA to ask since */
};

struct trust_facts {
    int64_t now, freeze_timeout;
    uint64_t settings;
    const struct paths_status *leader; /* NULL unless another member leads, and has the hosts */
    struct table_id replicated;
    bool is_cut_off;   /* from most of the fabric */
    bool cannot_check; /* there is no SA to compare with */
};

/* With the freeze timeout: how long a table outlasts the evidence for it, under a master. */
enum {
    TRUST_LAPSES_MS = 5000
};

void trust_agree(struct trust *trust, struct table_id table, int64_t now);
void trust_doubt(struct trust *trust, const char *why, bool disproved);
void trust_step(struct trust *trust, const struct trust_facts *facts);
void trust_tell(const struct trust *trust, struct paths_status *status);
