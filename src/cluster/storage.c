#include "smwarden/cluster/storage.h"

#include "smwarden/base/clock.h"
#include "smwarden/base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/statvfs.h>

#define FORMAT_NOTE                                                                               \
    "smwarden state, format 1\n"                                                                  \
    "guid2lid, guid2mkey, neighbors and dumps/ are in OpenSM's own formats, which have no room\n" \
    "for a version. Every other file states its format in its first line.\n"
#define OWNER_HEADER "# The smwarden cluster that this state belongs to, format 1\n"

enum {
    SAVE_RETRY_MS = 2000,
    SPACE_CHECK_MS = 1000
};

struct storage {
    sd_event *loop;
    struct config *config; /* for what a reload cannot change */
    const struct ledger *ledger;
    struct journal *journal;
    callback_fn *written;
    void *context;

    struct ledger saved;
    struct error failure;
    int64_t busy_since, visited_at, retry_at, free_mb;
    bool saving;
};

/* One job on the disk. */
struct job {
    struct storage *storage;
    struct config *config;
    struct buf ledger; /* empty if it need not be written */
    struct error error;
    int64_t free_mb;
};

/* The descriptor stays open, and so locked, until the process ends. */
static bool lock_directory(const char *path, mode_t mode, struct error *error)
{
    if (!dir_create(path, mode, error))
        return false;
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return FAIL(error, "%s: %m", path);
    if (flock(fd, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK)
        return true;
    fd_close(&fd);
    return FAIL(error, "another smwardend is already running with %s", path);
}

bool storage_is_claimed(const struct config *config)
{
    AUTO_CLOSE int fd = open(config->state_dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fd >= 0 && flock(fd, LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK;
}

static void write_if_missing(const char *path, const char *text)
{
    if (!file_exists(path))
        file_write(path, text, strlen(text), 0600, NULL);
}

/* Two clusters may have one name, so the members' ports count too. */
static bool check_owner(const struct config *config, const char *path, struct error *error)
{
    AUTO_BUF struct buf text = {0};
    const char *owner = file_read(path, 1024, &text, NULL) && text_after(text.data, OWNER_HEADER)
                            ? text_trim(text.data + strlen(OWNER_HEADER))
                            : config->cluster;
    if (!text_equal(owner, config->cluster))
        return FAIL(error,
                    "%s holds the state of another cluster, %.64s, not of %s. Move it away, or "
                    "set state_dir. If this cluster was only renamed, remove %s",
                    config->state_dir, owner, config->cluster, path);
    return !ledger_is_foreign(config) ||
           FAIL(error,
                "%s holds the state of another cluster: none of the members in its state.json has "
                "the port_guid of one of ours. Move it away, or set state_dir. If every adapter "
                "was replaced, remove that file",
                config->state_dir);
}

bool storage_claim(const struct config *config, struct error *error)
{
    AUTO_FREE char *format_path = xasprintf("%s/FORMAT", config->state_dir),
                   *owner_path = xasprintf("%s/CLUSTER", config->state_dir),
                   *owner = xasprintf(OWNER_HEADER "%s\n", config->cluster);
    if (!lock_directory(config->run_dir, 0755, error) ||
        (!text_equal(config->run_dir, config->state_dir) &&
         !lock_directory(config->state_dir, 0700, error)))
        return false;
    if (!check_owner(config, owner_path, error))
        return errno = EINVAL, false;
    write_if_missing(format_path, FORMAT_NOTE);
    write_if_missing(owner_path, owner);
    return true;
}

static int64_t free_mb(const char *directory)
{
    struct statvfs space;
    bool known = statvfs(directory, &space) == 0 && !(space.f_flag & ST_RDONLY);
    return known ? (int64_t)(space.f_bavail * space.f_frsize >> 20) : -1;
}

static void visit_disk(void *context)
{
    struct job *job = context;
    AUTO_FREE char *path = ledger_path(job->config);
    if (job->ledger.size && dir_create_for(path, 0700, &job->error))
        file_write(path, job->ledger.data, job->ledger.size, 0600, &job->error);
    job->free_mb = free_mb(job->config->state_dir);
}

static void visited(void *context)
{
    AUTO_FREE struct job *job = context;
    struct storage *storage = job->storage;
    storage->busy_since = 0;
    storage->free_mb = job->free_mb;
    if (!storage->saving) {
        storage_tend(storage);
        return;
    }
    if (*job->error.text && !*storage->failure.text)
        journal_add(storage->journal, LOG_WARNING, "disk", NULL, "%s; going on from memory",
                    job->error.text);
    storage->saving = false;
    storage->failure = job->error;
    storage->retry_at = *job->error.text ? clock_ms() + SAVE_RETRY_MS : 0;
    buf_free(&job->ledger);
    storage->written(storage->context);
}

/* Padding that differs costs one needless write, and no more. */
static bool has_changed(const struct storage *storage)
{
    const void *saved = &storage->saved, *present = storage->ledger;
    return memcmp(saved, present, sizeof storage->saved) != 0;
}

void storage_tend(struct storage *storage)
{
    int64_t now = clock_ms();
    bool save = has_changed(storage) || (storage->retry_at && now >= storage->retry_at);
    if (storage->busy_since || (!save && now - storage->visited_at < SPACE_CHECK_MS))
        return;
    struct job *job = xcalloc(1, sizeof *job);
    *job = (struct job){.storage = storage, .config = storage->config};
    if (save) {
        ledger_render(storage->config, storage->ledger, &job->ledger);
        memcpy(&storage->saved, storage->ledger, sizeof storage->saved);
    }
    storage->saving = save;
    storage->busy_since = storage->visited_at = now;
    loop_offload(storage->loop, visit_disk, visited, job);
}

struct storage *storage_new(sd_event *loop, struct config *config, const struct ledger *ledger,
                            struct journal *journal, callback_fn *written, void *context)
{
    struct storage *storage = xcalloc(1, sizeof *storage);
    *storage = (struct storage){loop,
                                config_ref(config),
                                ledger,
                                journal,
                                written,
                                context,
                                .free_mb = free_mb(config->state_dir)};
    return storage;
}

static bool is_hung(const struct storage *storage)
{
    return storage->busy_since && clock_ms() - storage->busy_since > DISK_HUNG_MS;
}

bool storage_is_saving(const struct storage *storage)
{
    return (storage->saving || has_changed(storage)) && !is_hung(storage);
}

const char *storage_failure(const struct storage *storage)
{
    if (is_hung(storage))
        return DISK_HUNG_TEXT;
    return *storage->failure.text ? storage->failure.text : NULL;
}

const char *storage_trouble(const struct storage *storage, int min_free_mb)
{
    if (storage_failure(storage) || storage->free_mb >= min_free_mb)
        return storage_failure(storage);
    return storage->free_mb < 0 ? "state_dir is missing or read-only"
                                : "state_dir has less space than health.min_free_mb";
}
