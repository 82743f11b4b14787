/* Versions: which copy is the newest, and which members have it. */
#include "replica_parts.h"

#include "smwarden/base/clock.h"

enum {
    OFFER_LASTS_MS = 1000
};

struct waiter {
    struct replica *replica;
    struct version version;
    struct timer *timer;
    replica_safety_fn *done;
    void *context;
};

static int compare_versions(struct version a, struct version b)
{
    if (a.epoch != b.epoch)
        return a.epoch > b.epoch ? 1 : -1;
    return (a.generation > b.generation) - (a.generation < b.generation);
}

/* Two members can write the same version; the digest then picks one for all. */
bool replica_yields_to(const struct replica *replica, struct version version, int64_t tag)
{
    int order = compare_versions(version, replica->version);
    return order > 0 || (order == 0 && tag > blob_tag(replica->blob));
}

void replica_install(struct replica *replica, struct blob *blob, struct version version)
{
    blob_unref(replica->base);
    replica->base = replica->blob;
    replica->blob = blob;
    replica->version = version;
    replica_store(replica);
    replica->all->changed(replica->all->context);
}

void replica_publish(struct replica *replica, uint64_t epoch, struct blob *blob)
{
    if (replica->blob && memcmp(&blob->digest, &replica->blob->digest, sizeof blob->digest) == 0)
        blob_unref(blob);
    else
        replica_install(
            replica, blob,
            (struct version){MAX(epoch, replica->version.epoch), replica->version.generation + 1});
}

void replica_publish_json(struct replica *replica, uint64_t epoch, json_t *value)
{
    struct buf text = {0};
    json_write(&text, value);
    json_decref(value);
    replica_publish(replica, epoch, blob_new(&text));
}

static bool covers(struct version version, const struct waiter *waiter)
{
    return compare_versions(version, waiter->version) >= 0;
}

static void end_wait(void *context)
{
    AUTO_FREE struct waiter *waiter = context;
    struct replica *replica = waiter->replica;
    for (size_t i = 0; i < replica->waiters.count; i++)
        if (replica->waiters.items[i] == waiter)
            replica->waiters.items[i] = replica->waiters.items[--replica->waiters.count];
    timer_free(waiter->timer);
    waiter->done((struct replica_safety){covers(replica->held_by_peer, waiter),
                                         covers(replica->saved, waiter)},
                 waiter->context);
}

void replica_check_waiters(struct replica *replica)
{
    LIST_EACH(waiter, &replica->waiters)
        if (covers(replica->held_by_peer, *waiter) && covers(replica->attempted, *waiter))
            timer_start((*waiter)->timer, 0);
}

void replica_await(struct replica *replica, int64_t timeout_ms, replica_safety_fn *done,
                   void *context)
{
    struct waiter *waiter = *LIST_ADD(&replica->waiters) = xcalloc(1, sizeof *waiter);
    *waiter = (struct waiter){replica, replica->version,
                              timer_new(replica->all->loop, end_wait, waiter), done, context};
    timer_start(waiter->timer, timeout_ms);
    replica_check_waiters(replica);
}

static void note_held(struct replica *replica, struct version version, int64_t tag)
{
    bool rival = compare_versions(version, replica->version) == 0 && tag != blob_tag(replica->blob);
    if (rival || compare_versions(version, replica->held_by_peer) <= 0)
        return;
    replica->held_by_peer = version;
    replica_check_waiters(replica);
}

static void note_offer(struct replica *replica, int member)
{
    int64_t now = clock_ms();
    if (!replica_is_behind(replica))
        replica->behind_since = now;
    replica->offered_at = now;
    if (!replica->fetching && now >= replica->retry_at)
        replica_fetch(replica, member);
}

void replicas_heard(struct replicas *replicas, int member, json_t *manifest)
{
    LIST_EACH(entry, &replicas->list) {
        json_t *theirs = json_object_get(manifest, (*entry)->spec.name);
        struct version version = {json_integer_value(json_array_get(theirs, 0)),
                                  json_integer_value(json_array_get(theirs, 1))};
        int64_t tag = json_integer_value(json_array_get(theirs, 2));
        if (replica_yields_to(*entry, version, tag))
            note_offer(*entry, member);
        else
            note_held(*entry, version, tag);
    }
}

json_t *replicas_manifest(const struct replicas *replicas)
{
    json_t *manifest = json_object();
    LIST_EACH(entry, &replicas->list) {
        const struct replica *replica = *entry;
        if (replica->blob)
            json_object_set_new(manifest, replica->spec.name,
                                json_pack("[III]", (json_int_t)replica->version.epoch,
                                          (json_int_t)replica->version.generation,
                                          (json_int_t)blob_tag(replica->blob)));
    }
    return manifest;
}

struct replica *replicas_add(struct replicas *replicas, const struct replica_spec *spec)
{
    struct replica *replica = *LIST_ADD(&replicas->list) = xcalloc(1, sizeof *replica);
    *replica =
        (struct replica){.all = replicas,
                         .spec = *spec,
                         .path = xasprintf("%s/replicas/%s", replicas->directory, spec->name)};
    replica_load(replica);
    return replica;
}

struct replicas *replicas_new(sd_event *loop, struct peers *peers, const char *directory,
                              callback_fn *changed, void *context)
{
    struct replicas *replicas = xcalloc(1, sizeof *replicas);
    *replicas = (struct replicas){.loop = loop,
                                  .peers = peers,
                                  .directory = xstrdup(directory),
                                  .changed = changed,
                                  .context = context};
    replicas_serve(replicas);
    return replicas;
}

struct blob *replica_blob(const struct replica *replica)
{
    return replica->blob;
}

struct version replica_version(const struct replica *replica)
{
    return replica->version;
}

json_t *replica_json(const struct replica *replica)
{
    return replica->blob ? json_read(replica->blob->data, replica->blob->size, NULL) : NULL;
}

bool replica_is_behind(const struct replica *replica)
{
    return replica->behind_since && clock_ms() - replica->offered_at <= OFFER_LASTS_MS;
}

int64_t replicas_behind_since(const struct replicas *replicas)
{
    int64_t since = 0;
    LIST_EACH(entry, &replicas->list) {
        const struct replica *replica = *entry;
        if (replica_is_behind(replica))
            since = since ? MIN(since, replica->behind_since) : replica->behind_since;
    }
    return since;
}
