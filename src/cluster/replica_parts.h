/* Inside replicas: what versions, copies on disk and transfers share. */
#pragma once

#include "smwarden/cluster/replicas.h"

struct replica {
    struct replicas *all;
    struct replica_spec spec;
    struct blob *blob, *base; /* the base is what a peer one step behind has */
    struct version version, held_by_peer;
    LIST(struct waiter *) waiters;

    int64_t behind_since, offered_at, retry_at;
    bool fetching, fetch_failed;

    char *path;
    struct version saved, attempted; /* by the last write that worked, and that ended */
    int64_t storing_since;           /* zero unless a write is under way */
    bool store_again;
    struct error disk_failure;
    struct timer *store_timer;
};

struct replicas {
    sd_event *loop;
    struct peers *peers;
    char *directory;
    LIST(struct replica *) list;
    callback_fn *changed;
    void *context;
    uint64_t bytes_fetched;
};

/* replicas.c */
/* Whether a copy with that version and blob_tag is newer than ours. */
bool replica_yields_to(const struct replica *replica, struct version version, int64_t tag);
/* Takes over the reference. */
void replica_install(struct replica *replica, struct blob *blob, struct version version);
void replica_check_waiters(struct replica *replica);

/* replica_disk.c */
void replica_load(struct replica *replica);
/* Writes the present copy in the background, again and again until that works. */
void replica_store(struct replica *replica);

/* replica_transfer.c */
void replica_fetch(struct replica *replica, int member);
void replicas_serve(struct replicas *replicas);
