/* Gets a newer copy from the member that has it. Packing and unpacking run on threads. */
#include "replica_parts.h"

#include "smwarden/base/clock.h"
#include "smwarden/base/log.h"

#define METHOD "replica"

enum {
    TIMEOUT_MS = 30000,
    RETRY_MS = 500,
    UNSOUND_RETRY_MS = 5000
};

struct transfer {
    struct replica *replica;
    struct blob *blob, *base;
    struct version version;
    struct buf packed;
    struct peer_call *call;
    struct error error;
};

static struct transfer *transfer_new(struct replica *replica, struct blob *blob, struct blob *base)
{
    struct transfer *transfer = xcalloc(1, sizeof *transfer);
    *transfer = (struct transfer){.replica = replica,
                                  .blob = blob_ref(blob),
                                  .base = blob_ref(base),
                                  .version = replica->version};
    return transfer;
}

static void transfer_free(struct transfer *transfer)
{
    blob_unref(transfer->blob);
    blob_unref(transfer->base);
    buf_free(&transfer->packed);
    free(transfer);
}

static void pack(void *context)
{
    struct transfer *transfer = context;
    blob_pack(transfer->blob, transfer->version, transfer->base, &transfer->packed);
}

static void send_packed(void *context)
{
    struct transfer *transfer = context;
    peer_answer(transfer->call, transfer->packed.data, transfer->packed.size);
    transfer_free(transfer);
}

static void serve(struct peer_call *call, void *context)
{
    struct replicas *replicas = context;
    json_auto_t *request = json_read(call->data.data, call->data.size, NULL);
    LIST_EACH(entry, &replicas->list) {
        struct replica *replica = *entry;
        if (!replica->blob || !text_equal(replica->spec.name, json_get_text(request, "name")))
            continue;
        bool has_base = json_get_int(request, "base") == blob_tag(replica->base);
        struct transfer *transfer =
            transfer_new(replica, replica->blob, has_base ? replica->base : NULL);
        transfer->call = call;
        loop_offload(replicas->loop, pack, send_packed, transfer);
        return;
    }
    peer_fail(call, "no such replica");
}

void replicas_serve(struct replicas *replicas)
{
    peers_provide(replicas->peers, METHOD, serve, replicas);
}

static void unpack(void *context)
{
    struct transfer *transfer = context;
    const struct replica_spec *spec = &transfer->replica->spec;
    transfer->blob = blob_unpack(transfer->packed.data, transfer->packed.size, transfer->base,
                                 &transfer->version, &transfer->error);
    if (transfer->blob && spec->validate && !spec->validate(transfer->blob, &transfer->error)) {
        blob_unref(transfer->blob);
        transfer->blob = NULL;
    }
}

static void finish_fetch(void *context)
{
    struct transfer *transfer = context;
    struct replica *replica = transfer->replica;
    replica->fetching = false;
    if (!transfer->blob && !replica->fetch_failed)
        log_warning("cannot fetch %s: %s; trying again until it works", replica->spec.name,
                    transfer->error.text);
    replica->fetch_failed = !transfer->blob;
    if (!transfer->blob) {
        replica->retry_at = clock_ms() + (transfer->packed.size ? UNSOUND_RETRY_MS : RETRY_MS);
    } else if (replica_yields_to(replica, transfer->version, blob_tag(transfer->blob))) {
        replica->behind_since = 0;
        replica_install(replica, blob_ref(transfer->blob), transfer->version);
        if (replica->spec.arrived)
            replica->spec.arrived(replica->spec.context);
    }
    transfer_free(transfer);
}

static void on_fetched(const struct buf *reply, const char *failure, void *context)
{
    struct transfer *transfer = context;
    if (!reply) {
        error_set(&transfer->error, "%s", failure);
        finish_fetch(transfer);
        return;
    }
    transfer->replica->all->bytes_fetched += reply->size;
    buf_add(&transfer->packed, reply->data, reply->size);
    loop_offload(transfer->replica->all->loop, unpack, finish_fetch, transfer);
}

void replica_fetch(struct replica *replica, int member)
{
    json_auto_t *request = json_pack("{ss sI}", "name", replica->spec.name, "base",
                                     (json_int_t)blob_tag(replica->blob));
    AUTO_BUF struct buf text = {0};
    json_write(&text, request);
    replica->fetching = true;
    peers_call(replica->all->peers, member, METHOD, text.data, text.size, TIMEOUT_MS, on_fetched,
               transfer_new(replica, NULL, replica->blob));
}

uint64_t replicas_bytes_fetched(const struct replicas *replicas)
{
    return replicas->bytes_fetched;
}
