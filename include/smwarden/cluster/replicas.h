/* Named blobs that every member keeps a copy of, in memory and on disk. Heartbeats carry each
 * member's versions, and a member fetches whatever is newer from whoever has it. This is the logic
 * alone; replica_io.h has the disk and the network. */
#pragma once

#include "smwarden/base/loop.h"
#include "smwarden/cluster/blob.h"

enum {
    REPLICA_LIMIT = 32
};

struct replicas;
struct replica;

struct replica_spec {
    const char *name; /* short, and safe as a file name */
    /* Optional. Runs on any thread, before a copy from a peer or the disk is accepted. It checks
     * the bytes, and may give the blob its value. Whoever publishes or merges does that too. */
    bool (*decode)(struct blob *blob, struct error *error);
    /* Optional. Another copy has come from a peer. */
    callback_fn *arrived;
    void *context;
    /* Optional. Runs on any thread, and returns a copy with all that either has, or NULL if the
     * newer must replace ours. Where ours adds nothing, that must equal `newer` byte for byte. */
    struct blob *(*merge)(const struct blob *ours, const struct blob *newer);
    bool sent_whole; /* and never as a difference, so the copy before need not be kept */
};

/* The present copy of each replica. */
struct copies {
    size_t count;
    const char *names[REPLICA_LIMIT];
    struct blob *blobs[REPLICA_LIMIT];
};

/* NULL if there is none. */
struct blob *copies_find(const struct copies *copies, const char *name);
/* It stays current. */
const struct copies *replicas_copies(const struct replicas *replicas);

/* NULL if there is none yet. Take a reference to keep it past this turn of the loop. */
struct blob *replica_blob(const struct replica *replica);
struct version replica_version(const struct replica *replica);
/* Whether a member that was heard has a newer version. */
bool replica_is_behind(const struct replica *replica);
/* Whether every other member is heard, and has our copy. */
bool replica_is_everywhere(const struct replica *replica);
/* Makes `blob` the newest version, unless it is so already in this epoch. Takes over the
 * reference. */
void replica_publish(struct replica *replica, uint64_t epoch, struct blob *blob);

/* The same for a replica that blob_decode_json decodes. */
void replica_publish_json(struct replica *replica, uint64_t epoch, json_t *value);

enum write_end {
    /* Every member that is heard has it, and at least one is; for a replica that merges, one
     * is enough. A cluster's only member needs none. */
    WRITE_COMMITTED,
    WRITE_SUPERSEDED, /* another member's copy has replaced it */
    WRITE_TIMED_OUT,  /* it stands for now, and may still spread or be replaced */
};

struct write_outcome {
    enum write_end end;
    bool replicated; /* to another member */
    bool saved;      /* on this member's disk */
};

/* Follows the version that is present at the call, until it has ended and our disk has taken or
 * refused it. `done` runs exactly once, and never before this returns. */
typedef void write_done_fn(struct write_outcome outcome, void *context);
void replica_await(struct replica *replica, int64_t timeout_ms, write_done_fn *done, void *context);
/* Whether a write to disk is under way, and has not hung. */
bool replica_is_saving(const struct replica *replica);
/* Why the latest one failed, or that it hangs; otherwise NULL. */
const char *replica_disk_failure(const struct replica *replica);

struct manifest {
    size_t count;
    struct manifest_entry {
        char name[24];
        struct version version;
        int64_t tag;
    } entries[REPLICA_LIMIT];
};

/* One copy on its way to the disk or from a peer. */
struct replica_job {
    struct replica *replica;
    struct replica_spec spec;
    struct blob *ours;      /* when the job began */
    struct blob *theirs;    /* NULL if the fetch failed */
    struct blob *merged;    /* what holds both, or NULL if `theirs` replaces ours */
    struct version version; /* of what is stored, or of theirs */
    struct error error;
};

/* How the logic reaches the world. */
struct replica_io {
    int64_t (*now)(void *context);
    /* Blocks. The stored copy, or NULL. `damage` is set if that is not the last that was stored. */
    struct blob *(*load)(void *context, const struct replica_spec *spec, struct version *version,
                         struct error *damage);
    /* Each ends later, in replica_stored or in replica_judge and replica_fetched. */
    void (*store)(void *context, struct replica_job *job);
    void (*fetch)(void *context, struct replica_job *job, int member);
    callback_fn *changed; /* our versions have, so that peers can be told */
};

/* `members` counts this one too. */
struct replicas *replicas_new(const struct replica_io *io, void *context, int members);
/* No job may be under way. Waiting writes are dropped. */
void replicas_free(struct replicas *replicas);
/* Loads the stored copy, if there is a sound one. */
struct replica *replicas_add(struct replicas *replicas, const struct replica_spec *spec);
/* NULL if there is none of that name. */
struct replica *replicas_find(const struct replicas *replicas, const char *name);
/* The copy before the present one, which is what a peer one step behind has; or NULL. */
struct blob *replica_base(const struct replica *replica);
/* Call at least ten times a second. */
void replicas_tick(struct replicas *replicas);
void replicas_describe(const struct replicas *replicas, struct manifest *manifest);
void replicas_heard(struct replicas *replicas, int member, const struct manifest *manifest);
/* Decodes and merges `theirs`; `descends` if it was made from ours. Slow; for any thread. */
void replica_judge(struct replica_job *job, bool descends);
/* Each frees the job. */
void replica_stored(struct replica_job *job);
void replica_fetched(struct replica_job *job);

/* Since when a member that was heard has had something newer than ours; zero if none has. */
int64_t replicas_behind_since(const struct replicas *replicas);
/* What was wrong with a stored copy that has been neither replaced nor confirmed since; or NULL. */
const char *replicas_damage(const struct replicas *replicas);
/* The first replica_disk_failure, or NULL. */
const char *replicas_disk_failure(const struct replicas *replicas);
