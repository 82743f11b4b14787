/* Inside replicas: what versions and waiting writes share. */
#pragma once

#include "smwarden/cluster/replicas.h"
#include "smwarden/core/evidence.h"

enum {
    OFFER_LASTS_MS = 1000
};

struct waiter {
    struct version version;
    int64_t tag, deadline;
    unsigned holders; /* a bit per member */
    bool superseded;
    write_done_fn *done;
    void *context;
};

struct replica {
    struct replicas *all;
    struct replica_spec spec;
    size_t index;
    struct blob *blob, *base;
    struct version version;
    unsigned holders; /* a bit per member whose latest word was that it has this version */
    LIST(struct waiter) waiters;

    int64_t behind_since, offered_at, fetch_at;
    bool fetching, fetch_failed;

    struct version saved, attempted; /* by the last write that worked, and that ended */
    int64_t storing_since, store_at; /* zero unless a write is under way, or due */
    struct error disk_failure, damage;
};

struct replicas {
    const struct replica_io *io;
    void *context;
    int members;
    int64_t heard_at[MAX_MEMBERS];
    LIST(struct replica *) list;
    struct copies copies; /* beside `list` */
};

static inline int64_t replicas_now(const struct replicas *replicas)
{
    return replicas->io->now(replicas->context);
}

/* replica_writes.c */
void replica_note_holder(struct replica *replica, int member, const struct manifest_entry *theirs);
void replica_end_writes(struct replica *replica);
