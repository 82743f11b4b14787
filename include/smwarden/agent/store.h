/* The documents that an agent has accepted, and the keys that it trusts. */
#pragma once

#include "smwarden/agent/state.h"
#include "smwarden/net/domains.h"

enum {
    AGENT_KEY_LIMIT = 64
};

struct trusted_keys {
    struct trusted_key {
        char rail[QOS_CLUSTER_LONGEST + 1]; /* "" for any */
        uint8_t public[KEY_SIZE];
    } keys[AGENT_KEY_LIMIT];
    size_t count;
    /* The last good signature, since a document often comes both by push and by pull. */
    struct digest verified;
    const struct trusted_key *verified_by;
};

/* `argument` is FILE, or RAIL=FILE for a key that may sign for that rail alone. */
bool trusted_keys_add(struct trusted_keys *keyring, const char *argument, struct error *error);

struct rail {
    char name[QOS_CLUSTER_LONGEST + 1];
    struct qos_version version;
    struct buf text;
    json_t *members;
    struct short_text roce_tag; /* empty unless its classes have DSCPs */
};

struct store {
    const char *dir;
    struct trusted_keys *keyring;
    LIST(struct rail) rails;
    char domain[LONGEST_DOMAIN + 1]; /* as last reported, for a member that asks back */
    struct buf report;               /* of the RoCE check, as part of a query */
    /* May be NULL. Runs when a document has come, or a hook asks for fresh ones. */
    void (*changed)(void *context);
    void *context;
};

enum store_outcome {
    STORE_ACCEPTED,
    STORE_UNCHANGED,
    STORE_OLDER, /* or of the same version with other contents */
    STORE_FORGED,
    STORE_MALFORMED,
    STORE_FAILED
};

/* Reads the documents on disk, in place of those held. Any that no trusted key has signed is
 * renamed to NAME.qos.rejected, so that hooks stop using it. */
void store_load(struct store *store);
/* Checks the document, and keeps it on disk if it is news. `*rail` is set, until the next call,
 * if the outcome is STORE_OLDER or better. */
enum store_outcome store_offer(struct store *store, const char *text, size_t size,
                               const struct rail **rail, struct error *error);
struct rail *store_find(const struct store *store, const char *name);
void store_free(struct store *store);
