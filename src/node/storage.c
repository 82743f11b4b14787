/* The state and run directories. No decision waits for a write here. */
#include "parts.h"

#include "smwarden/base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/statvfs.h>

#define FORMAT_NOTE                                                                               \
    "smwarden state, format 1\n"                                                                  \
    "guid2lid, guid2mkey, neighbors and dumps/ are in OpenSM's own formats, which have no room\n" \
    "for a version. Every other file states its format in its first line.\n"

enum {
    SAVE_RETRY_MS = 2000
};

struct save {
    struct node *node;
    char *path;
    struct buf text;
    struct error error;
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

bool storage_prepare(struct node *node, struct error *error)
{
    const struct config *config = node->config;
    if (!lock_directory(config->run_dir, 0755, error) ||
        (!text_equal(config->run_dir, config->state_dir) &&
         !lock_directory(config->state_dir, 0700, error)))
        return false;
    AUTO_FREE char *note = xasprintf("%s/FORMAT", config->state_dir);
    if (!file_exists(note))
        file_write(note, FORMAT_NOTE, strlen(FORMAT_NOTE), 0600, NULL);
    storage_check(node);
    return true;
}

static void write_ledger(void *context)
{
    struct save *save = context;
    if (dir_create_for(save->path, 0700, &save->error))
        file_write(save->path, save->text.data, save->text.size, 0600, &save->error);
}

static void ledger_written(void *context)
{
    AUTO_FREE struct save *save = context;
    struct node_parts *parts = save->node->parts;
    if (*save->error.text && !*parts->save_failure.text)
        journal_add(save->node->journal, LOG_WARNING, "disk", NULL, "%s; going on from memory",
                    save->error.text);
    parts->saving = false;
    parts->save_failure = save->error;
    parts->save_again_at = *save->error.text ? clock_ms() + SAVE_RETRY_MS : 0;
    buf_free(&save->text);
    free(save->path);
    if (!parts->stopping)
        timer_start(parts->tick, 0);
}

void storage_save(struct node *node)
{
    struct node_parts *parts = node->parts;
    memcpy(&node->ledger.agreement, &node->core.report.agreement, sizeof node->ledger.agreement);
    node->ledger.term = node->core.report.term;
    bool retry = parts->save_again_at && clock_ms() >= parts->save_again_at;
    if (parts->saving || (!retry && storage_settled(node)))
        return;
    struct save *save = xcalloc(1, sizeof *save);
    *save = (struct save){.node = node, .path = ledger_path(node->config)};
    ledger_render(node->config, &node->ledger, &save->text);
    memcpy(&parts->saved, &node->ledger, sizeof parts->saved);
    parts->saving = true;
    work_queue_add(node->disk, write_ledger, ledger_written, save);
}

/* Padding that differs costs one needless write, and no more. */
static bool same_bytes(const void *a, const void *b, size_t size)
{
    return memcmp(a, b, size) == 0;
}

bool storage_settled(const struct node *node)
{
    const struct ledger *saved = &node->parts->saved;
    return !node->parts->saving && same_bytes(saved, &node->ledger, sizeof *saved) &&
           same_bytes(&saved->agreement, &node->core.report.agreement, sizeof saved->agreement);
}

static const char *ledger_trouble(const struct node *node)
{
    if (work_queue_running_ms(node->disk) > DISK_HUNG_MS)
        return DISK_HUNG_TEXT;
    return *node->parts->save_failure.text ? node->parts->save_failure.text : NULL;
}

bool storage_conclude(struct node *node, const struct replica *replica, struct task *task, bool ok,
                      const char *text)
{
    bool saving = replica
                      ? replica_is_saving(replica)
                      : !storage_settled(node) && work_queue_running_ms(node->disk) <= DISK_HUNG_MS;
    if (saving)
        return false;
    const char *trouble = replica ? replica_disk_failure(replica) : ledger_trouble(node);
    task_finish(task, ok, json_pack("{sb}", "saved", !trouble), "%s%s%s", text,
                trouble ? ". Warning: this member will forget it at a restart: " : "",
                trouble ?: "");
    return true;
}

void storage_check(struct node *node)
{
    struct statvfs space;
    bool known = statvfs(node->config->state_dir, &space) == 0 && !(space.f_flag & ST_RDONLY);
    node->parts->free_mb = known ? (int64_t)(space.f_bavail * space.f_frsize >> 20) : -1;
}

const char *storage_trouble(const struct node *node)
{
    const struct node_parts *parts = node->parts;
    if (ledger_trouble(node))
        return ledger_trouble(node);
    if (parts->free_mb < node->config->health.min_free_mb)
        return parts->free_mb < 0 ? "state_dir is missing or read-only"
                                  : "state_dir has less space than health.min_free_mb";
    return replicas_disk_failure(node->replicas);
}
