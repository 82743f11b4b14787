/* Bytes that never change, with their digest; how they are stored and how they travel. Any
 * thread may use any of this. */
#pragma once

#include "smwarden/base/json.h"
#include "smwarden/net/key.h"

#include <stdatomic.h>

enum {
    BLOB_LIMIT = 128 << 20
};

struct blob {
    char *data; /* with a NUL after it */
    size_t size;
    struct digest digest;
    atomic_int references;
    /* The bytes as their own type, or NULL. It is set before the blob is shared, never changes, and
     * may refer to the bytes. */
    void *value;
    void (*free_value)(void *value);
};

/* Newer is the higher epoch, then the higher generation. */
struct version {
    uint64_t epoch, generation;
};

static inline int compare_versions(struct version a, struct version b)
{
    if (a.epoch != b.epoch)
        return a.epoch > b.epoch ? 1 : -1;
    return (a.generation > b.generation) - (a.generation < b.generation);
}

/* Takes the contents of `data`. */
struct blob *blob_new(struct buf *data);
/* Takes over the reference. */
struct blob *blob_from_json(json_t *value);
/* The blob parsed; NULL if it is NULL or no JSON. The caller owns the reference. */
json_t *blob_json(const struct blob *blob);
/* Gives the blob its JSON as its value. Fails if it is none. */
bool blob_decode_json(struct blob *blob, struct error *error);
/* NULL for NULL. */
static inline void *blob_value(const struct blob *blob)
{
    return blob ? blob->value : NULL;
}
struct blob *blob_ref(struct blob *blob);
void blob_unref(struct blob *blob);
/* Releases `*held`, and takes over `blob` in its place. */
void blob_replace(struct blob **held, struct blob *blob);
#define AUTO_BLOB CLEANUP(blob_release)
static inline void blob_release(struct blob **held)
{
    blob_replace(held, NULL);
}
/* `b` may be NULL. */
bool blob_equal(const struct blob *a, const struct blob *b);
/* The start of the digest, for telling blobs apart in a heartbeat; zero for NULL. */
int64_t blob_tag(const struct blob *blob);

/* Appends the blob compressed, as its difference from `base` if that is not NULL. */
void blob_pack(const struct blob *blob, struct version version, const struct blob *base,
               struct buf *out);
bool blob_is_difference(const void *packed, size_t size);
/* The inverse. Refuses anything that does not come out with the digest that it went in with. */
struct blob *blob_unpack(const void *data, size_t size, const struct blob *base,
                         struct version *version, struct error *error);

/* Replaces the file, and keeps the one before as PATH.previous. */
bool blob_store(const char *path, const struct blob *blob, struct version version,
                struct error *error);
/* Reads the file, or the one before if that is damaged. NULL if neither is whole. */
struct blob *blob_load(const char *path, struct version *version, struct error *error);
