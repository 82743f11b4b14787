/* Whether a new master may replay the saved routes. No I/O and no clock, so the model runs it.
 *
 * The leader reads the tables back after each heavy sweep, and publishes them. Its heartbeat says
 * that the switches hold them, until OpenSM next computes routes. They stay worth replaying for
 * longer, until it routes afresh, since the sweep after a replay repairs the rest. Tables go by
 * blob_tag. */
#pragma once

#include "smwarden/cluster/heartbeat.h"

/* Zeroed, it knows of none. */
struct saved_routes {
    /* As the leader. */
    bool current, announced;
    int64_t kept, kept_before; /* see struct snapshot_status */
    /* What the last leader said, which may be this member. */
    struct snapshot_status heard;
    int64_t heard_at;
    int heard_from;
    bool engine_suits;
};

/* Our OpenSM has computed routes or, with `afresh`, is no longer the master. */
void saved_routes_outdate(struct saved_routes *saved, bool afresh);
void saved_routes_read_back(struct saved_routes *saved, int64_t tables, bool engine_suits);
/* Our OpenSM is offered these for its first sweep; zero for none. */
void saved_routes_offered(struct saved_routes *saved, int64_t tables);
/* The tables count only together with the LIDs, which are in the cache files. */
void saved_routes_tell(struct saved_routes *saved, int64_t tables, bool caches_published,
                       struct snapshot_status *status);
void saved_routes_hear(struct saved_routes *saved, int leader, const struct snapshot_status *status,
                       bool engine_suits, int64_t at);

struct takeover_facts {
    int last_master;
    int64_t lost_at;
    int64_t tables;   /* those that this member has, or zero */
    uint32_t routing; /* the hash of its routing options; zero while its OpenSM runs with others */
    bool restored;    /* `smwarden restore` chose the tables, and no leader has saved any since */
};

/* Whether the last master was heard until its end. */
bool saved_routes_are_recent(const struct saved_routes *saved, const struct takeover_facts *facts);
/* Why they may not be replayed, or NULL. */
const char *saved_routes_obstacle(const struct saved_routes *saved,
                                  const struct takeover_facts *facts);
