/* Versions: which copy is the newest, and getting it and keeping it. */
#include "replica_state.h"

#include "smwarden/base/file.h"
#include "smwarden/base/log.h"
#include "smwarden/base/text.h"

#include <assert.h>

enum {
    FETCH_RETRY_MS = 500,
    UNSOUND_RETRY_MS = 5000,
    STORE_RETRY_MS = 5000
};

/* Two members can write the same version; the digest then picks one for all. */
static bool yields_to(const struct replica *replica, struct version version, int64_t tag)
{
    int order = compare_versions(version, replica->version);
    return order > 0 || (order == 0 && tag > blob_tag(replica->blob));
}

static struct replica_job *job_new(struct replica *replica)
{
    struct replica_job *job = xcalloc(1, sizeof *job);
    *job = (struct replica_job){replica, replica->spec, blob_ref(replica->blob),
                                .version = replica->version};
    return job;
}

static void job_free(struct replica_job **job)
{
    blob_unref((*job)->ours);
    blob_unref((*job)->theirs);
    blob_unref((*job)->merged);
    free(*job);
}

static void store_if_due(struct replica *replica)
{
    int64_t now = replicas_now(replica->all);
    if (replica->storing_since || !replica->store_at || now < replica->store_at)
        return;
    replica->store_at = 0;
    replica->storing_since = now;
    replica->all->io->store(replica->all->context, job_new(replica));
}

void replica_stored(struct replica_job *finished)
{
    CLEANUP(job_free) struct replica_job *job = finished;
    struct replica *replica = job->replica;
    replica->storing_since = 0;
    replica->disk_failure = job->error;
    replica->attempted = job->version;
    if (!*job->error.text)
        replica->saved = job->version;
    else if (!replica->store_at)
        replica->store_at = replicas_now(replica->all) + STORE_RETRY_MS;
    store_if_due(replica);
    replica->all->io->changed(replica->all->context);
}

static void set_version(struct replica *replica, struct version version)
{
    replica->version = version;
    replica->holders = 0;
    *replica->damage.text = '\0';
    replica->store_at = replicas_now(replica->all);
    store_if_due(replica);
    replica->all->io->changed(replica->all->context);
}

/* Takes over the reference. */
static void install(struct replica *replica, struct blob *blob, struct version version)
{
    blob_unref(replica->base);
    replica->base = replica->blob;
    replica->all->copies.blobs[replica->index] = replica->blob = blob;
    if (replica->spec.sent_whole)
        blob_release(&replica->base);
    set_version(replica, version);
}

/* The same content counts anew in a later epoch, or a copy from the one before could beat it. */
void replica_publish(struct replica *replica, uint64_t epoch, struct blob *blob)
{
    if (blob_equal(blob, replica->blob) && epoch <= replica->version.epoch)
        blob_unref(blob);
    else
        install(
            replica, blob,
            (struct version){MAX(epoch, replica->version.epoch), replica->version.generation + 1});
}

void replica_publish_json(struct replica *replica, uint64_t epoch, json_t *value)
{
    struct blob *blob = blob_from_json(value);
    blob_decode_json(blob, NULL);
    replica_publish(replica, epoch, blob);
}

void replica_judge(struct replica_job *job, bool descends)
{
    if (job->spec.decode && !job->spec.decode(job->theirs, &job->error)) {
        blob_unref(job->theirs);
        job->theirs = NULL;
    } else if (blob_equal(job->theirs, job->ours) || (job->spec.merge && descends)) {
        job->merged = blob_ref(job->theirs);
    } else if (job->spec.merge && job->ours) {
        job->merged = job->spec.merge(job->ours, job->theirs);
    }
}

/* A merge that adds to theirs becomes the next version, which they fetch in turn. */
static void adopt(struct replica *replica, const struct replica_job *job)
{
    struct blob *blob = job->merged ?: job->theirs;
    struct version version = job->version;
    bool news = !blob_equal(blob, replica->blob);
    version.generation += !blob_equal(blob, job->theirs);
    LIST_EACH(waiter, &replica->waiters)
        waiter->superseded |= !job->merged;
    replica->behind_since = 0;
    install(replica, blob_ref(blob), version);
    if (news && replica->spec.arrived)
        replica->spec.arrived(replica->spec.context);
}

void replica_fetched(struct replica_job *finished)
{
    CLEANUP(job_free) struct replica_job *job = finished;
    struct replica *replica = job->replica;
    bool unsound = compare_versions(job->version, replica->version) > 0;
    if (!job->theirs && !replica->fetch_failed)
        log_warning("cannot fetch %s: %s; trying again until it works", replica->spec.name,
                    job->error.text);
    replica->fetching = false;
    replica->fetch_failed = !job->theirs;
    if (!job->theirs)
        replica->fetch_at =
            replicas_now(replica->all) + (unsound ? UNSOUND_RETRY_MS : FETCH_RETRY_MS);
    else if (job->ours == replica->blob && yields_to(replica, job->version, blob_tag(job->theirs)))
        adopt(replica, job);
}

static void note_offer(struct replica *replica, int member)
{
    int64_t now = replicas_now(replica->all);
    if (!replica_is_behind(replica))
        replica->behind_since = now;
    replica->offered_at = now;
    if (replica->fetching || now < replica->fetch_at)
        return;
    replica->fetching = true;
    replica->all->io->fetch(replica->all->context, job_new(replica), member);
}

/* A new leader publishes the same content under its own epoch, and there is nothing to fetch. */
static bool is_ours_renumbered(const struct replica *replica, const struct manifest_entry *theirs)
{
    return replica->blob && theirs->tag == blob_tag(replica->blob) &&
           compare_versions(theirs->version, replica->version) > 0;
}

void replicas_heard(struct replicas *replicas, int member, const struct manifest *manifest)
{
    static const struct manifest_entry none;
    replicas->heard_at[member] = replicas_now(replicas);
    LIST_EACH(replica, &replicas->list) {
        const struct manifest_entry *theirs = &none;
        for (size_t i = 0; i < manifest->count && theirs == &none; i++)
            if (text_equal(manifest->entries[i].name, (*replica)->spec.name))
                theirs = &manifest->entries[i];
        if (is_ours_renumbered(*replica, theirs)) {
            (*replica)->behind_since = 0;
            set_version(*replica, theirs->version);
        }
        replica_note_holder(*replica, member, theirs);
        if (yields_to(*replica, theirs->version, theirs->tag))
            note_offer(*replica, member);
        replica_end_writes(*replica);
    }
}

void replicas_tick(struct replicas *replicas)
{
    LIST_EACH(replica, &replicas->list) {
        if (*(*replica)->damage.text && (*replica)->blob && replicas->members > 1 &&
            replica_is_everywhere(*replica))
            set_version(*replica, (*replica)->version);
        store_if_due(*replica);
        replica_end_writes(*replica);
    }
}

void replicas_describe(const struct replicas *replicas, struct manifest *manifest)
{
    LIST_EACH(replica, &replicas->list) {
        if (!(*replica)->blob)
            continue;
        struct manifest_entry *entry = &manifest->entries[manifest->count++];
        TEXT_COPY(entry->name, (*replica)->spec.name);
        entry->version = (*replica)->version;
        entry->tag = blob_tag((*replica)->blob);
    }
}

struct replica *replicas_add(struct replicas *replicas, const struct replica_spec *spec)
{
    assert(replicas->list.count < REPLICA_LIMIT);
    struct replica *replica = *LIST_ADD(&replicas->list) = xcalloc(1, sizeof *replica);
    struct version version = {0};
    *replica = (struct replica){replicas, *spec, replicas->copies.count++};
    replica->blob = replicas->io->load(replicas->context, spec, &version, &replica->damage);
    if (replica->blob)
        replica->saved = replica->attempted = replica->version = version;
    replicas->copies.names[replica->index] = spec->name;
    replicas->copies.blobs[replica->index] = replica->blob;
    return replica;
}

const struct copies *replicas_copies(const struct replicas *replicas)
{
    return &replicas->copies;
}

struct blob *copies_find(const struct copies *copies, const char *name)
{
    for (size_t i = 0; i < copies->count; i++)
        if (text_equal(copies->names[i], name))
            return copies->blobs[i];
    return NULL;
}

struct replica *replicas_find(const struct replicas *replicas, const char *name)
{
    LIST_EACH(replica, &replicas->list)
        if (text_equal((*replica)->spec.name, name))
            return *replica;
    return NULL;
}

struct replicas *replicas_new(const struct replica_io *io, void *context, int members)
{
    struct replicas replicas = {.io = io, .context = context, .members = members};
    return xmemdup(&replicas, sizeof replicas);
}

void replicas_free(struct replicas *replicas)
{
    LIST_EACH(replica, &replicas->list) {
        blob_unref((*replica)->blob);
        blob_unref((*replica)->base);
        free((*replica)->waiters.items);
        free(*replica);
    }
    free(replicas->list.items);
    free(replicas);
}

struct blob *replica_blob(const struct replica *replica)
{
    return replica->blob;
}

struct blob *replica_base(const struct replica *replica)
{
    return replica->base;
}

struct version replica_version(const struct replica *replica)
{
    return replica->version;
}

bool replica_is_behind(const struct replica *replica)
{
    return replica->behind_since &&
           replicas_now(replica->all) - replica->offered_at <= OFFER_LASTS_MS;
}

int64_t replicas_behind_since(const struct replicas *replicas)
{
    int64_t since = 0;
    LIST_EACH(replica, &replicas->list)
        if (replica_is_behind(*replica))
            since = MIN(since ?: INT64_MAX, (*replica)->behind_since);
    return since;
}

bool replica_is_saving(const struct replica *replica)
{
    return replica->storing_since &&
           replicas_now(replica->all) - replica->storing_since <= DISK_HUNG_MS;
}

const char *replica_disk_failure(const struct replica *replica)
{
    if (replica->storing_since && !replica_is_saving(replica))
        return DISK_HUNG_TEXT;
    return *replica->disk_failure.text ? replica->disk_failure.text : NULL;
}

const char *replicas_damage(const struct replicas *replicas)
{
    LIST_EACH(replica, &replicas->list)
        if (*(*replica)->damage.text)
            return (*replica)->damage.text;
    return NULL;
}

const char *replicas_disk_failure(const struct replicas *replicas)
{
    LIST_EACH(replica, &replicas->list)
        if (replica_disk_failure(*replica))
            return replica_disk_failure(*replica);
    return NULL;
}
