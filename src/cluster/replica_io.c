#include "smwarden/cluster/replica_io.h"

#include "smwarden/base/clock.h"
#include "smwarden/base/file.h"
#include "smwarden/base/log.h"

#define METHOD "replica"

enum {
    TIMEOUT_MS = 30000
};

/* Each has a thread of its own, so that a job's acknowledgement never waits for the forwarding
 * tables. */
struct transfer {
    struct replica_ground *ground;
    struct replica_job *job;
    char *path;
    struct buf packed;
};

/* The other end of a fetch. */
struct delivery {
    struct peer_call *call;
    struct blob *blob, *base;
    struct version version;
    struct buf packed;
};

static char *path_of(const struct replica_ground *ground, const struct replica_spec *spec)
{
    return xasprintf("%s/replicas/%s", ground->directory, spec->name);
}

static struct blob *load(void *ground, const struct replica_spec *spec, struct version *version,
                         struct error *damage)
{
    AUTO_FREE char *path = path_of(ground, spec), *previous = xasprintf("%s.previous", path);
    struct error error = {""};
    struct blob *blob = blob_load(path, version, &error);
    if (blob && spec->decode && !spec->decode(blob, &error)) {
        blob_unref(blob);
        blob = NULL;
    }
    if (*error.text && (file_exists(path) || file_exists(previous))) {
        error_set(damage, "%s is not used: %s; %s", path, error.text,
                  blob ? "the copy before it is" : "there is no other copy here");
        log_warning("%s", damage->text);
    }
    return blob;
}

static void write_copy(void *context)
{
    const struct transfer *transfer = context;
    struct replica_job *job = transfer->job;
    if (dir_create_for(transfer->path, 0700, &job->error))
        blob_store(transfer->path, job->ours, job->version, &job->error);
}

static void copy_written(void *context)
{
    AUTO_FREE struct transfer *transfer = context;
    free(transfer->path);
    replica_stored(transfer->job);
}

static void store(void *context, struct replica_job *job)
{
    struct replica_ground *ground = context;
    struct transfer transfer = {.job = job, .path = path_of(ground, &job->spec)};
    loop_offload(ground->loop, write_copy, copy_written, xmemdup(&transfer, sizeof transfer));
}

static void unpack(void *context)
{
    struct transfer *transfer = context;
    struct replica_job *job = transfer->job;
    const struct buf *packed = &transfer->packed;
    job->theirs = blob_unpack(packed->data, packed->size, job->ours, &job->version, &job->error);
    if (job->theirs)
        replica_judge(job, blob_is_difference(packed->data, packed->size));
}

static void unpacked(void *context)
{
    AUTO_FREE struct transfer *transfer = context;
    buf_free(&transfer->packed);
    replica_fetched(transfer->job);
}

static void on_fetched(const struct buf *reply, const char *failure, void *context)
{
    struct transfer *transfer = context;
    if (!reply) {
        error_set(&transfer->job->error, "%s", failure);
        unpacked(transfer);
        return;
    }
    transfer->ground->bytes_fetched += reply->size;
    buf_add(&transfer->packed, reply->data, reply->size);
    loop_offload(transfer->ground->loop, unpack, unpacked, transfer);
}

static void fetch(void *context, struct replica_job *job, int member)
{
    struct transfer transfer = {.ground = context, .job = job};
    json_auto_t *request =
        json_pack("{ss sI}", "name", job->spec.name, "base", (json_int_t)blob_tag(job->ours));
    AUTO_BUF struct buf text = {0};
    json_write(&text, request);
    peers_call(transfer.ground->peers, member, METHOD, text.data, text.size, TIMEOUT_MS, on_fetched,
               xmemdup(&transfer, sizeof transfer));
}

static void pack(void *context)
{
    struct delivery *delivery = context;
    blob_pack(delivery->blob, delivery->version, delivery->base, &delivery->packed);
}

static void deliver(void *context)
{
    AUTO_FREE struct delivery *delivery = context;
    peer_answer(delivery->call, delivery->packed.data, delivery->packed.size);
    blob_unref(delivery->blob);
    blob_unref(delivery->base);
    buf_free(&delivery->packed);
}

static void serve(struct peer_call *call, void *context)
{
    struct replica_ground *ground = context;
    json_auto_t *request = json_read(call->data.data, call->data.size, NULL);
    struct replica *replica = replicas_find(ground->replicas, json_get_text(request, "name"));
    if (!replica || !replica_blob(replica)) {
        peer_fail(call, "no such replica");
        return;
    }
    bool has_base = json_get_int(request, "base") == blob_tag(replica_base(replica));
    struct delivery delivery = {.call = call,
                                .blob = blob_ref(replica_blob(replica)),
                                .base = has_base ? blob_ref(replica_base(replica)) : NULL,
                                .version = replica_version(replica)};
    loop_offload(ground->loop, pack, deliver, xmemdup(&delivery, sizeof delivery));
}

static int64_t now(void *context)
{
    return clock_ms();
}

static void changed(void *context)
{
    const struct replica_ground *ground = context;
    ground->changed(ground->context);
}

struct replicas *replicas_open(struct replica_ground *ground, int members)
{
    static const struct replica_io io = {now, load, store, fetch, changed};
    peers_provide(ground->peers, METHOD, serve, ground);
    return ground->replicas = replicas_new(&io, ground, members);
}
