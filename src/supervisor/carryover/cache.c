/* OpenSM's cache files and SA database: the leader publishes them, and the others install them. A
 * thread does that for all the files at once. */
#include "state.h"

#include "smwarden/base/file.h"

#include <unistd.h>

enum {
    POLL_MS = 400
};

struct file_job {
    struct cached file;
    char *path;
    struct blob *copy;  /* the replica; may be NULL */
    struct blob *found; /* to publish */
    size_t damaged_lines;
    bool rekeyed;
};

struct cache_job {
    struct run run;
    bool polls, prepares;
    bool forgets_sa; /* no SA database is on offer */
    size_t count;
    struct blob *trade; /* that guid2lid must show; may be NULL */
    struct file_job *files;
};

static bool validate(enum cache_file file, const struct blob *blob, struct error *error)
{
    AUTO_BUF struct buf clean = {0};
    return !cache_clean(file, blob->data, blob->size, &clean) ||
           FAIL(error, "it has lines that OpenSM cannot read");
}

#define VALIDATOR(file)                                                 \
    static bool validate_##file(struct blob *blob, struct error *error) \
    {                                                                   \
        return validate(file, blob, error);                             \
    }
VALIDATOR(CACHE_LIDS)
VALIDATOR(CACHE_M_KEYS)
VALIDATOR(CACHE_NEIGHBORS)
VALIDATOR(CACHE_SA)

/* The SA database is written in place, and a vendor's file may be, so those are read once they have
 * stopped changing. */
static void poll_file(struct file_job *item)
{
    struct cached *file = &item->file;
    struct stat now = {0};
    stat(item->path, &now);
    bool same = now.st_ino == file->seen.st_ino && now.st_size == file->seen.st_size &&
                now.st_mtim.tv_sec == file->seen.st_mtim.tv_sec &&
                now.st_mtim.tv_nsec == file->seen.st_mtim.tv_nsec;
    file->seen = now;
    file->changed = (file->changed || !same) && now.st_ino;
    if (!file->changed || (!same && file->kind >= CACHE_SA))
        return;
    file->changed = false;
    AUTO_BUF struct buf text = {0}, clean = {0};
    bool as_it_is = file->kind == CACHE_FILES;
    bool sound = file_read(item->path, CACHE_SIZE_LIMIT, as_it_is ? &clean : &text, NULL) &&
                 (as_it_is || !cache_clean(file->kind, text.data, text.size, &clean));
    item->found = sound && clean.size ? blob_new(&clean) : NULL;
}

static void install(struct file_job *item, uint64_t guid)
{
    AUTO_BUF struct buf old = {0};
    bool rekeys = item->file.kind == CACHE_M_KEYS &&
                  file_read(item->path, CACHE_SIZE_LIMIT, &old, NULL) &&
                  cache_key_differs(buf_text(&old), item->copy->data, guid);
    item->file.uninstalled =
        !file_write(item->path, item->copy->data, item->copy->size, 0600, NULL);
    item->rekeyed = rekeys && !item->file.uninstalled;
}

/* OpenSM exits over a damaged guid2lid, so any sound part of it, or none, is better. */
static void repair(struct file_job *item)
{
    const struct blob *copy = item->copy;
    AUTO_BUF struct buf text = {0}, clean = {0};
    bool readable = file_read(item->path, CACHE_SIZE_LIMIT, &text, NULL), sound = readable;
    if (item->file.kind != CACHE_FILES) {
        item->damaged_lines = cache_clean(item->file.kind, buf_text(&text), text.size, &clean);
        sound &= !item->damaged_lines && (clean.size || !copy) && cache_is_spaced(buf_text(&text));
    }
    if (sound || (!copy && (item->file.kind == CACHE_FILES || !file_exists(item->path))))
        return;
    if (!file_write_volatile(item->path, copy ? copy->data : buf_text(&clean),
                             copy ? copy->size : clean.size, 0600, NULL) &&
        item->damaged_lines)
        unlink(item->path);
}

/* A dump from an earlier reign must not be published as the present one. */
static void clear_sa_dump(const char *path, bool publish_as_empty)
{
    static const char nothing[] = "# no records\n";
    unlink(path);
    if (publish_as_empty)
        file_write_volatile(path, nothing, strlen(nothing), 0600, NULL);
}

static void trade_lids(const char *path, const struct lid_trade *trade, int self)
{
    AUTO_BUF struct buf text = {0}, traded = {0};
    file_read(path, CACHE_SIZE_LIMIT, &text, NULL);
    cache_assign_lids(buf_text(&text), trade->guids, lid_trade_lids(trade, self).of, MAX_MEMBERS,
                      trade->lids_per_port, &traded);
    file_write_volatile(path, traded.data, traded.size, 0600, NULL);
}

static void sync_files(void *context)
{
    struct cache_job *job = context;
    for (struct file_job *item = job->files; item < job->files + job->count; item++) {
        if (!item->path)
            continue;
        if (item->file.uninstalled)
            install(item, mad_port_guid(job->run.in.port));
        if (job->polls)
            poll_file(item);
        else if (job->prepares && item->file.kind == CACHE_SA)
            clear_sa_dump(item->path, job->forgets_sa);
        else if (job->prepares)
            repair(item);
        if (item->file.kind == CACHE_LIDS && job->trade)
            trade_lids(item->path, (const void *)job->trade->data, job->run.in.config->self);
    }
}

static void take_result(struct cached *file, const struct file_job *item)
{
    struct node *node = file->carryover->node;
    file->seen = item->file.seen;
    file->changed |= item->file.changed;
    file->uninstalled |= item->file.uninstalled;
    if (item->found && node_is_leader(node)) {
        struct timespec written = file->seen.st_mtim;
        replica_publish(file->replica, node->state->epoch, blob_ref(item->found));
        if (file->kind == CACHE_SA)
            groups_dumped(file->carryover, written.tv_sec * 1000 + written.tv_nsec / 1000000);
    }
    if (item->damaged_lines)
        journal_add(node->journal, LOG_WARNING, "state", NULL, "%s has %s; %s", item->path,
                    text_count(item->damaged_lines, "damaged line").text,
                    item->copy ? "restoring the replicated copy" : "keeping the rest");
    /* A standby keeps the keys that it started with, and ignores orders that carry the new one. */
    if (item->rekeyed && sm_pid(file->carryover->sm) && !node->state->reigning)
        sm_need_restart(file->carryover->sm, "m_key");
}

static void sync_if_due(struct carryover *carryover);

static void files_synced(void *context)
{
    struct cache_job *job = context;
    struct carryover *carryover = job->run.owner;
    struct cache *cache = &carryover->cache;
    for (size_t i = 0; i < job->count; i++) {
        take_result(&cache->files.items[i], &job->files[i]);
        blob_unref(job->files[i].copy);
        blob_unref(job->files[i].found);
        free(job->files[i].path);
    }
    free(job->files);
    blob_unref(job->trade);
    if (cache->catching_up)
        node_nudge(carryover->node);
    cache->catching_up = false;
    if (job->prepares && !cache->must_prepare)
        restore_prepared(carryover);
    if (cache->must_prepare || cache->must_sync)
        sync_if_due(carryover);
}

static struct file_job plan_file(struct cached *file)
{
    const struct node *node = file->carryover->node;
    const char *sa_dump = sm_sa_dump(file->carryover->sm);
    struct file_job item = {*file, .copy = blob_ref(replica_blob(file->replica))};
    item.file.uninstalled &= !node->state->reigning;
    if (file->kind != CACHE_SA)
        item.path = xasprintf("%s/%s", node->config->state_dir, file->name);
    else if (sa_dump)
        item.path = xstrdup(sa_dump);
    else
        item.file.changed = false;
    file->changed = file->uninstalled = false;
    return item;
}

static void sync_if_due(struct carryover *carryover)
{
    const struct node *node = carryover->node;
    struct cache *cache = &carryover->cache;
    bool polls = node_is_leader(node) && !cache->must_prepare;
    bool known_work = cache->must_sync || cache->must_prepare;
    if (runner_is_busy(&cache->runner) || node->stopping ||
        !(known_work || (polls && clock_ms() - cache->polled_at >= POLL_MS)))
        return;
    size_t count = cache->files.count;
    struct cache_job job = {.polls = polls,
                            .prepares = cache->must_prepare,
                            .forgets_sa = !carryover->restore.sa_offered,
                            .count = count,
                            .trade = node->state->reigning ? NULL : blob_ref(node->carried.trade),
                            .files = xcalloc(count, sizeof *job.files)};
    for (size_t i = 0; i < count; i++) {
        known_work |= cache->files.items[i].changed;
        job.files[i] = plan_file(&cache->files.items[i]);
    }
    cache->polled_at = clock_ms();
    cache->catching_up = known_work;
    cache->must_sync = cache->must_prepare = false;
    RUN(carryover, cache.runner, sync_files, files_synced, job);
}

void cache_prepare(struct carryover *carryover)
{
    carryover->cache.must_prepare = true;
    sync_if_due(carryover);
}

void cache_reinstall_lids(struct carryover *carryover)
{
    struct cached *lids = &carryover->cache.files.items[CACHE_LIDS];
    lids->uninstalled = replica_blob(lids->replica);
    carryover->cache.must_sync |= lids->uninstalled;
}

const struct replica *cache_sa_replica(const struct carryover *carryover)
{
    return carryover->cache.files.items[CACHE_SA].replica;
}

bool cache_current(const struct carryover *carryover)
{
    const struct cache *cache = &carryover->cache;
    LIST_EACH(file, &cache->files)
        if (file->uninstalled ||
            (node_is_leader(carryover->node) ? file->changed : replica_is_behind(file->replica)))
            return false;
    return !cache->must_sync && !cache->catching_up;
}

void cache_event(struct carryover *carryover, enum node_event event)
{
    struct cache *cache = &carryover->cache;
    LIST_EACH(file, &cache->files) {
        file->changed |= event == NODE_LEADS;
        cache->must_sync |= event == NODE_SECOND && file->uninstalled;
    }
    cache->must_sync |= event == NODE_MAPPED && node_is_leader(carryover->node);
    sync_if_due(carryover);
}

static void arrived(void *context)
{
    struct cached *file = context;
    file->uninstalled = file->kind != CACHE_SA;
    file->carryover->cache.must_sync |= file->uninstalled;
    sync_if_due(file->carryover);
}

void cache_open(struct carryover *carryover)
{
    static const struct replica_spec specs[CACHE_FILES] = {
        {.name = "lids", .decode = validate_CACHE_LIDS},
        {.name = "mkeys", .decode = validate_CACHE_M_KEYS},
        {.name = "neighbors", .decode = validate_CACHE_NEIGHBORS},
        {.name = "sa", .decode = validate_CACHE_SA}};
    struct cache *cache = &carryover->cache;
    for (int kind = 0; kind < CACHE_FILES; kind++)
        *LIST_ADD(&cache->files) = (struct cached){carryover, kind, .name = cache_file_name(kind)};
    for (const char *const *name = vendor_cache_files; *name; name++)
        *LIST_ADD(&cache->files) = (struct cached){carryover, CACHE_FILES, .name = *name};
    LIST_EACH(file, &cache->files) {
        struct replica_spec spec = file->kind < CACHE_FILES
                                       ? specs[file->kind]
                                       : (struct replica_spec){.name = file->name};
        spec.arrived = arrived;
        spec.context = file;
        file->replica = replicas_add(carryover->node->replicas, &spec);
    }
}
