#include "smwarden/cluster/replicas.h"

#include "smwarden/base/clock.h"
#include "smwarden/base/file.h"
#include "smwarden/base/log.h"
#include "smwarden/base/queue.h"

#define FETCH_METHOD "replica"

enum {
    FETCH_TIMEOUT_MS = 30000,
    RETRY_MS = 500,
    STORE_RETRY_MS = 5000,
    OFFER_LASTS_MS = 1000
};

struct waiter {
    struct replica *replica;
    struct version version;
    struct timer *timer;
    bool replicated;
    replicated_fn *done;
    void *context;
};

struct replica {
    struct replicas *all;
    struct replica_spec spec;
    char *path;
    struct blob *blob, *base; /* the base is what a peer one step behind has */
    struct version version;
    int64_t behind_since, offered_at, retry_at;
    bool fetching, storing, unstored;
    struct error disk_failure;
    struct timer *store_timer;
    struct version held_by_peer;
    LIST(struct waiter *) waiters;
};

struct replicas {
    sd_event *loop;
    struct peers *peers;
    char *directory;
    struct work_queue *work;
    LIST(struct replica *) list;
    callback_fn *changed;
    void *context;
    uint64_t bytes_fetched;
};

/* One piece of slow work on a replica: packing, unpacking or storing. */
struct job {
    struct replica *replica;
    struct blob *blob, *base;
    struct version version;
    struct buf packed;
    struct peer_call *call;
    struct error error;
};

static int compare_versions(struct version a, struct version b)
{
    if (a.epoch != b.epoch)
        return a.epoch > b.epoch ? 1 : -1;
    return (a.generation > b.generation) - (a.generation < b.generation);
}

/* Two members can write the same version; the digest then picks one for all. */
static bool is_newer(const struct replica *replica, struct version version, int64_t tag)
{
    int order = compare_versions(version, replica->version);
    return order > 0 || (order == 0 && tag > blob_tag(replica->blob));
}

static struct job *job_new(struct replica *replica, struct blob *blob, struct blob *base)
{
    struct job *job = xcalloc(1, sizeof *job);
    *job = (struct job){.replica = replica,
                        .blob = blob_ref(blob),
                        .base = blob_ref(base),
                        .version = replica->version};
    return job;
}

static void job_free(struct job *job)
{
    blob_unref(job->blob);
    blob_unref(job->base);
    buf_free(&job->packed);
    free(job);
}

static void write_copy(void *context)
{
    struct job *job = context;
    if (dir_create_for(job->replica->path, 0700, &job->error))
        blob_store(job->replica->path, job->blob, job->version, &job->error);
}

static void copy_written(void *context)
{
    struct job *job = context;
    struct replica *replica = job->replica;
    replica->storing = false;
    replica->disk_failure = job->error;
    if (*job->error.text || replica->unstored)
        timer_start(replica->store_timer, *job->error.text ? STORE_RETRY_MS : 0);
    replica->all->changed(replica->all->context);
    job_free(job);
}

static void store(void *context)
{
    struct replica *replica = context;
    replica->unstored = replica->storing;
    if (replica->storing)
        return;
    replica->storing = true;
    work_queue_add(replica->all->work, write_copy, copy_written,
                   job_new(replica, replica->blob, NULL));
}

static void install(struct replica *replica, struct blob *blob, struct version version)
{
    blob_unref(replica->base);
    replica->base = replica->blob;
    replica->blob = blob;
    replica->version = version;
    store(replica);
    replica->all->changed(replica->all->context);
}

void replica_publish(struct replica *replica, uint64_t epoch, struct blob *blob)
{
    if (replica->blob && memcmp(&blob->digest, &replica->blob->digest, sizeof blob->digest) == 0)
        blob_unref(blob);
    else
        install(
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

static void pack(void *context)
{
    struct job *job = context;
    blob_pack(job->blob, job->version, job->base, &job->packed);
}

static void send_packed(void *context)
{
    struct job *job = context;
    peer_answer(job->call, job->packed.data, job->packed.size);
    job_free(job);
}

static void serve_fetch(struct peer_call *call, void *context)
{
    struct replicas *replicas = context;
    json_auto_t *request = json_read(call->data.data, call->data.size, NULL);
    LIST_EACH(entry, &replicas->list) {
        struct replica *replica = *entry;
        if (!replica->blob || !text_equal(replica->spec.name, json_get_text(request, "name")))
            continue;
        struct job *job = job_new(
            replica, replica->blob,
            json_get_int(request, "base") == blob_tag(replica->base) ? replica->base : NULL);
        job->call = call;
        loop_offload(replicas->loop, pack, send_packed, job);
        return;
    }
    peer_fail(call, "no such replica");
}

static void unpack(void *context)
{
    struct job *job = context;
    const struct replica_spec *spec = &job->replica->spec;
    job->blob =
        blob_unpack(job->packed.data, job->packed.size, job->base, &job->version, &job->error);
    if (job->blob && spec->validate && !spec->validate(job->blob, &job->error)) {
        blob_unref(job->blob);
        job->blob = NULL;
    }
}

static void finish_fetch(void *context)
{
    struct job *job = context;
    struct replica *replica = job->replica;
    replica->fetching = false;
    if (!job->blob) {
        log_warning("cannot fetch %s: %s", replica->spec.name, job->error.text);
        replica->retry_at = clock_ms() + (job->packed.size ? STORE_RETRY_MS : RETRY_MS);
    } else if (is_newer(replica, job->version, blob_tag(job->blob))) {
        replica->behind_since = 0;
        install(replica, blob_ref(job->blob), job->version);
        if (replica->spec.arrived)
            replica->spec.arrived(replica->spec.context);
    }
    job_free(job);
}

static void on_fetched(const struct buf *reply, const char *failure, void *context)
{
    struct job *job = context;
    if (!reply) {
        error_set(&job->error, "%s", failure);
        finish_fetch(job);
        return;
    }
    job->replica->all->bytes_fetched += reply->size;
    buf_add(&job->packed, reply->data, reply->size);
    loop_offload(job->replica->all->loop, unpack, finish_fetch, job);
}

static void fetch(struct replica *replica, int member)
{
    json_auto_t *request = json_pack("{ss sI}", "name", replica->spec.name, "base",
                                     (json_int_t)blob_tag(replica->blob));
    AUTO_BUF struct buf text = {0};
    json_write(&text, request);
    replica->fetching = true;
    peers_call(replica->all->peers, member, FETCH_METHOD, text.data, text.size, FETCH_TIMEOUT_MS,
               on_fetched, job_new(replica, NULL, replica->blob));
}

static void end_wait(void *context)
{
    AUTO_FREE struct waiter *waiter = context;
    struct replica *replica = waiter->replica;
    for (size_t i = 0; i < replica->waiters.count; i++)
        if (replica->waiters.items[i] == waiter)
            replica->waiters.items[i] = replica->waiters.items[--replica->waiters.count];
    timer_free(waiter->timer);
    waiter->done(waiter->replicated, waiter->context);
}

static void check_waiter(struct waiter *waiter)
{
    waiter->replicated = compare_versions(waiter->replica->held_by_peer, waiter->version) >= 0;
    if (waiter->replicated)
        timer_start(waiter->timer, 0);
}

void replica_await(struct replica *replica, int64_t timeout_ms, replicated_fn *done, void *context)
{
    struct waiter *waiter = *LIST_ADD(&replica->waiters) = xcalloc(1, sizeof *waiter);
    *waiter = (struct waiter){
        replica, replica->version, timer_new(replica->all->loop, end_wait, waiter), false,
        done,    context};
    timer_start(waiter->timer, timeout_ms);
    check_waiter(waiter);
}

void replicas_heard(struct replicas *replicas, int member, json_t *manifest)
{
    int64_t now = clock_ms();
    LIST_EACH(entry, &replicas->list) {
        struct replica *replica = *entry;
        json_t *theirs = json_object_get(manifest, replica->spec.name);
        struct version version = {json_integer_value(json_array_get(theirs, 0)),
                                  json_integer_value(json_array_get(theirs, 1))};
        if (!is_newer(replica, version, json_integer_value(json_array_get(theirs, 2)))) {
            if (compare_versions(version, replica->held_by_peer) > 0)
                replica->held_by_peer = version;
            LIST_EACH(waiter, &replica->waiters)
                check_waiter(*waiter);
            continue;
        }
        if (!replica->behind_since || now - replica->offered_at > OFFER_LASTS_MS)
            replica->behind_since = now;
        replica->offered_at = now;
        if (!replica->fetching && now >= replica->retry_at)
            fetch(replica, member);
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
    replica->store_timer = timer_new(replicas->loop, store, replica);
    struct error error = {""};
    replica->blob = blob_load(replica->path, &replica->version, &error);
    if (replica->blob && spec->validate && !spec->validate(replica->blob, &error)) {
        blob_unref(replica->blob);
        replica->blob = NULL;
        replica->version = (struct version){0};
    }
    if (*error.text && file_exists(replica->path))
        log_warning("%s is not used: %s", replica->path, error.text);
    return replica;
}

struct replicas *replicas_new(sd_event *loop, struct peers *peers, const char *directory,
                              callback_fn *changed, void *context)
{
    struct replicas *replicas = xcalloc(1, sizeof *replicas);
    *replicas = (struct replicas){.loop = loop,
                                  .peers = peers,
                                  .directory = xstrdup(directory),
                                  .work = work_queue_new(loop),
                                  .changed = changed,
                                  .context = context};
    peers_provide(peers, FETCH_METHOD, serve_fetch, replicas);
    return replicas;
}

void replicas_free(struct replicas *replicas)
{
    if (!replicas)
        return;
    LIST_EACH(entry, &replicas->list) {
        AUTO_FREE struct replica *replica = *entry;
        blob_unref(replica->blob);
        blob_unref(replica->base);
        timer_free(replica->store_timer);
        free(replica->waiters.items);
        free(replica->path);
    }
    work_queue_free(replicas->work);
    free(replicas->list.items);
    free(replicas->directory);
    free(replicas);
}

bool replicas_busy(const struct replicas *replicas)
{
    LIST_EACH(entry, &replicas->list)
        if ((*entry)->storing || (*entry)->unstored)
            return true;
    return false;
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

const char *replicas_disk_failure(const struct replicas *replicas)
{
    LIST_EACH(entry, &replicas->list)
        if (*(*entry)->disk_failure.text)
            return (*entry)->disk_failure.text;
    return NULL;
}

uint64_t replicas_bytes_fetched(const struct replicas *replicas)
{
    return replicas->bytes_fetched;
}
