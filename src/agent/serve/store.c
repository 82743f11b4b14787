#include "smwarden/agent/store.h"

#include "smwarden/base/file.h"
#include "smwarden/base/log.h"
#include "smwarden/base/text.h"

#include <stdio.h>

bool trusted_keys_add(struct trusted_keys *keyring, const char *argument, struct error *error)
{
    if (keyring->count == AGENT_KEY_LIMIT)
        return FAIL(error, "more than %d public keys", AGENT_KEY_LIMIT);
    struct trusted_key *key = &keyring->keys[keyring->count];
    size_t length = strcspn(argument, "=");
    AUTO_FREE char *rail = xmemdup(argument, length);
    bool bound = argument[length] && text_is_name(rail, QOS_CLUSTER_LONGEST);
    TEXT_COPY(key->rail, bound ? rail : "");
    if (!key_load_public(bound ? argument + length + 1 : argument, key->public, error))
        return false;
    keyring->count++;
    return true;
}

/* Any key, before the document is parsed (`rail` is NULL); or one that may sign for `rail`. */
static bool is_trusted(struct trusted_keys *keyring, const char *text, size_t size,
                       const char *rail)
{
    struct digest digest = digest_of(text, size);
    bool seen = keyring->verified_by && memcmp(&digest, &keyring->verified, sizeof digest) == 0;
    for (const struct trusted_key *key = keyring->keys; key < keyring->keys + keyring->count;
         key++) {
        if (rail && *key->rail && !text_equal(key->rail, rail))
            continue;
        if (seen ? memcmp(key->public, keyring->verified_by->public, KEY_SIZE) == 0
                 : qos_document_signed_by(text, size, key->public)) {
            keyring->verified = digest;
            keyring->verified_by = key;
            return true;
        }
    }
    return false;
}

static enum store_outcome examine(struct store *store, const char *text, size_t size,
                                  struct qos_document *document, struct error *error)
{
    uint8_t signature[SIGNATURE_SIZE];
    if (!qos_document_split(&(const char *){text}, &(size_t){size}, signature, error))
        return STORE_MALFORMED;
    if (!is_trusted(store->keyring, text, size, NULL)) {
        error_set(error, "the document is not signed by any of this agent's public keys");
        return STORE_FORGED;
    }
    if (!qos_document_parse(text, size, document, error))
        return STORE_MALFORMED;
    if (is_trusted(store->keyring, text, size, document->cluster))
        return STORE_ACCEPTED;
    error_set(error, "the document's key may not sign for %s", document->cluster);
    return STORE_FORGED;
}

struct rail *store_find(const struct store *store, const char *name)
{
    for (size_t i = 0; i < store->rails.count; i++)
        if (text_equal(store->rails.items[i].name, name))
            return &store->rails.items[i];
    return NULL;
}

static struct rail *hold(struct store *store, const struct qos_document *document, const char *text,
                         size_t size)
{
    struct rail *rail = store_find(store, document->cluster) ?: LIST_ADD(&store->rails);
    TEXT_COPY(rail->name, document->cluster);
    rail->version = document->version;
    buf_free(&rail->text);
    buf_add(&rail->text, text, size);
    json_decref(rail->members);
    rail->members = json_incref(document->members);
    bool has_dscp = document->classes.items[0].dscp != QOS_UNSET;
    rail->roce_tag = has_dscp ? qos_roce_tag(&document->classes) : (struct short_text){""};
    return rail;
}

enum store_outcome store_offer(struct store *store, const char *text, size_t size,
                               const struct rail **rail, struct error *error)
{
    AUTO_DOCUMENT struct qos_document document = {0};
    enum store_outcome outcome = examine(store, text, size, &document, error);
    if (outcome != STORE_ACCEPTED)
        return outcome;
    const struct rail *held = *rail = store_find(store, document.cluster);
    if (held && held->text.size == size && memcmp(held->text.data, text, size) == 0)
        return STORE_UNCHANGED;
    if (held && qos_version_compare(document.version, held->version) <= 0) {
        error_set(error, "the document is not newer than epoch %" PRId64 ", generation %" PRId64,
                  held->version.epoch, held->version.generation);
        return STORE_OLDER;
    }
    if (!held && store->rails.count == AGENT_RAIL_LIMIT) {
        error_set(error, "this agent already serves %d rails", AGENT_RAIL_LIMIT);
        return STORE_FAILED;
    }
    AUTO_FREE char *path = xasprintf("%s/%s" AGENT_DOCUMENT_SUFFIX, store->dir, document.cluster);
    if (!file_write(path, text, size, 0644, error))
        return STORE_FAILED;
    if (!held || held->version.epoch != document.version.epoch)
        log_info("%s: following the leader of epoch %" PRId64, document.cluster,
                 document.version.epoch);
    *rail = hold(store, &document, text, size);
    if (store->changed)
        store->changed(store->context);
    return STORE_ACCEPTED;
}

static void load_rail(const char *path, void *context)
{
    struct store *store = context;
    AUTO_BUF struct buf text = {0};
    AUTO_DOCUMENT struct qos_document document = {0};
    struct error error;
    if (file_read(path, QOS_DOCUMENT_LIMIT, &text, &error) &&
        examine(store, text.data, text.size, &document, &error) == STORE_ACCEPTED) {
        hold(store, &document, text.data, text.size);
        return;
    }
    AUTO_FREE char *aside = xasprintf("%s.rejected", path);
    log_warning("%s: %s; %s", path, error.text,
                rename(path, aside) == 0 ? "set aside" : "and it cannot be set aside");
}

void store_load(struct store *store)
{
    store_free(store);
    agent_state_each(store->dir, load_rail, store);
}

void store_free(struct store *store)
{
    LIST_EACH(rail, &store->rails) {
        buf_free(&rail->text);
        json_decref(rail->members);
    }
    free(store->rails.items);
    memset(&store->rails, 0, sizeof store->rails);
}
