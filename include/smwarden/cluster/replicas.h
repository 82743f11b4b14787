/* Named blobs that every member keeps a copy of, in memory and on disk. Heartbeats carry each
 * member's versions, and a member fetches whatever is newer from whoever has it. */
#pragma once

#include "smwarden/cluster/blob.h"
#include "smwarden/cluster/peers.h"

struct replicas;
struct replica;

struct replica_spec {
    const char *name; /* short, and safe as a file name */
    /* Optional. Runs on any thread, before a copy from a peer or the disk is accepted. */
    bool (*validate)(const struct blob *blob, struct error *error);
    /* Optional. A newer copy has come from a peer. */
    callback_fn *arrived;
    void *context;
};

/* `changed` runs when this member's versions have changed, so that peers can be told. */
struct replicas *replicas_new(sd_event *loop, struct peers *peers, const char *directory,
                              callback_fn *changed, void *context);
/* Loads the copy from disk, if there is a sound one. */
struct replica *replicas_add(struct replicas *replicas, const struct replica_spec *spec);

/* NULL if there is none yet. Take a reference to keep it past this turn of the loop. */
struct blob *replica_blob(const struct replica *replica);
struct version replica_version(const struct replica *replica);
/* Whether a member that was heard has a newer version. */
bool replica_is_behind(const struct replica *replica);
/* Makes `blob` the newest version, unless it equals the present one. Takes over the reference. */
void replica_publish(struct replica *replica, uint64_t epoch, struct blob *blob);
/* As replica_publish, for a JSON value. Takes over the reference. */
void replica_publish_json(struct replica *replica, uint64_t epoch, json_t *value);
/* The copy parsed, or NULL. The caller owns the reference. */
json_t *replica_json(const struct replica *replica);

/* Where the version that was present at the call, or a later one, has got to. */
struct replica_safety {
    bool replicated; /* to another member */
    bool saved;      /* on this member's disk */
};

/* Waits for another member, and for the write to work or fail. `done` runs exactly once, and
 * never before this returns. */
typedef void replica_safety_fn(struct replica_safety safety, void *context);
void replica_await(struct replica *replica, int64_t timeout_ms, replica_safety_fn *done,
                   void *context);
/* Whether a write is under way, and has not hung. */
bool replica_is_saving(const struct replica *replica);
/* Why the latest write failed, or that it hangs; otherwise NULL. */
const char *replica_disk_failure(const struct replica *replica);

/* For heartbeats. The caller owns the reference. */
json_t *replicas_manifest(const struct replicas *replicas);
void replicas_heard(struct replicas *replicas, int member, json_t *manifest);
/* Since when a member that was heard has had something newer than ours; zero if none has. */
int64_t replicas_behind_since(const struct replicas *replicas);
/* The first replica_disk_failure, or NULL. */
const char *replicas_disk_failure(const struct replicas *replicas);
uint64_t replicas_bytes_fetched(const struct replicas *replicas);
