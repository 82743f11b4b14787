/* Each replica's copy on disk. Each has a thread of its own while it writes, so that a job's
 * acknowledgement never waits for the forwarding tables. */
#include "replica_parts.h"

#include "smwarden/base/clock.h"
#include "smwarden/base/file.h"
#include "smwarden/base/log.h"

enum {
    RETRY_MS = 5000
};

struct copy {
    struct replica *replica;
    struct blob *blob;
    struct version version;
    struct error error;
};

static void write_copy(void *context)
{
    struct copy *copy = context;
    if (dir_create_for(copy->replica->path, 0700, &copy->error))
        blob_store(copy->replica->path, copy->blob, copy->version, &copy->error);
}

static void copy_written(void *context)
{
    AUTO_FREE struct copy *copy = context;
    struct replica *replica = copy->replica;
    blob_unref(copy->blob);
    replica->storing_since = 0;
    replica->disk_failure = copy->error;
    replica->attempted = copy->version;
    if (!*copy->error.text)
        replica->saved = copy->version;
    if (replica->store_again)
        replica_store(replica);
    else if (*copy->error.text)
        timer_start(replica->store_timer, RETRY_MS);
    replica_check_waiters(replica);
    replica->all->changed(replica->all->context);
}

void replica_store(struct replica *replica)
{
    replica->store_again = replica->storing_since;
    if (replica->storing_since)
        return;
    struct copy copy = {replica, blob_ref(replica->blob), replica->version, {""}};
    replica->storing_since = clock_ms();
    timer_stop(replica->store_timer);
    loop_offload(replica->all->loop, write_copy, copy_written, xmemdup(&copy, sizeof copy));
}

static void retry(void *replica)
{
    replica_store(replica);
}

void replica_load(struct replica *replica)
{
    const struct replica_spec *spec = &replica->spec;
    struct error error = {""};
    replica->store_timer = timer_new(replica->all->loop, retry, replica);
    replica->blob = blob_load(replica->path, &replica->version, &error);
    if (replica->blob && spec->validate && !spec->validate(replica->blob, &error)) {
        blob_unref(replica->blob);
        replica->blob = NULL;
        replica->version = (struct version){0};
    }
    replica->saved = replica->attempted = replica->version;
    if (*error.text && file_exists(replica->path))
        log_warning("%s is not used: %s", replica->path, error.text);
}

static bool is_hung(const struct replica *replica)
{
    return replica->storing_since && clock_ms() - replica->storing_since > DISK_HUNG_MS;
}

bool replica_is_saving(const struct replica *replica)
{
    return replica->storing_since && !is_hung(replica);
}

const char *replica_disk_failure(const struct replica *replica)
{
    if (is_hung(replica))
        return DISK_HUNG_TEXT;
    return *replica->disk_failure.text ? replica->disk_failure.text : NULL;
}

const char *replicas_disk_failure(const struct replicas *replicas)
{
    LIST_EACH(entry, &replicas->list)
        if (replica_disk_failure(*entry))
            return replica_disk_failure(*entry);
    return NULL;
}
