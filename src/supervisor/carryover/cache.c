/* OpenSM's cache files and SA database: the leader publishes them, and the others install them. A
 * thread does that for all the files in one round. */
#include "state.h"

#include "smwarden/base/file.h"

#include <unistd.h>

enum {
    POLL_MS = 400
};

struct errand {
    struct cached file;
    char *path;
    struct blob *copy;  /* the replica; may be NULL */
    struct blob *found; /* to publish */
    size_t damaged_lines;
    bool rekeyed;
};

struct round {
    struct carryover *carryover;
    bool polls, prepares;
    bool forgets_sa; /* no SA database is on offer */
    uint64_t guid;
    size_t count;
    struct blob *trade; /* that guid2lid must show; may be NULL */
    struct errand errands[];
};

static bool validate(enum cache_file file, const struct blob *blob, struct error *error)
{
    AUTO_BUF struct buf clean = {0};
    return !cache_clean(file, blob->data, blob->size, &clean) ||
           FAIL(error, "it has lines that OpenSM cannot read");
}

#define VALIDATOR(file)                                                       \
    static bool validate_##file(const struct blob *blob, struct error *error) \
    {                                                                         \
        return validate(file, blob, error);                                   \
    }
VALIDATOR(CACHE_LIDS)
VALIDATOR(CACHE_M_KEYS)
VALIDATOR(CACHE_NEIGHBORS)
VALIDATOR(CACHE_SA)

/* The SA database is written in place, and a vendor's file may be, so those are read once they have
 * stopped changing. */
static void poll_file(struct errand *errand)
{
    struct cached *file = &errand->file;
    struct stat now = {0};
    stat(errand->path, &now);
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
    bool sound = file_read(errand->path, CACHE_SIZE_LIMIT, as_it_is ? &clean : &text, NULL) &&
                 (as_it_is || !cache_clean(file->kind, text.data, text.size, &clean));
    errand->found = sound && clean.size ? blob_new(&clean) : NULL;
}

static void install(struct errand *errand, uint64_t guid)
{
    AUTO_BUF struct buf old = {0};
    bool rekeys = errand->file.kind == CACHE_M_KEYS &&
                  file_read(errand->path, CACHE_SIZE_LIMIT, &old, NULL) &&
                  cache_key_differs(buf_text(&old), errand->copy->data, guid);
    errand->file.uninstalled =
        !file_write(errand->path, errand->copy->data, errand->copy->size, 0600, NULL);
    errand->rekeyed = rekeys && !errand->file.uninstalled;
}

/* OpenSM exits over a damaged guid2lid, so any sound part of it, or none, is better. */
static void repair(struct errand *errand)
{
    const struct blob *copy = errand->copy;
    AUTO_BUF struct buf text = {0}, clean = {0};
    bool readable = file_read(errand->path, CACHE_SIZE_LIMIT, &text, NULL), sound = readable;
    if (errand->file.kind != CACHE_FILES) {
        errand->damaged_lines = cache_clean(errand->file.kind, buf_text(&text), text.size, &clean);
        sound &=
            !errand->damaged_lines && (clean.size || !copy) && cache_is_spaced(buf_text(&text));
    }
    if (sound || (!copy && (errand->file.kind == CACHE_FILES || !file_exists(errand->path))))
        return;
    if (!file_write_volatile(errand->path, copy ? copy->data : buf_text(&clean),
                             copy ? copy->size : clean.size, 0600, NULL) &&
        errand->damaged_lines)
        unlink(errand->path);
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

static void make_round(void *context)
{
    struct round *round = context;
    for (struct errand *errand = round->errands; errand < round->errands + round->count; errand++) {
        if (!errand->path)
            continue;
        if (errand->file.uninstalled)
            install(errand, round->guid);
        if (round->polls)
            poll_file(errand);
        else if (round->prepares && errand->file.kind == CACHE_SA)
            clear_sa_dump(errand->path, round->forgets_sa);
        else if (round->prepares)
            repair(errand);
        if (errand->file.kind == CACHE_LIDS && round->trade)
            trade_lids(errand->path, (const void *)round->trade->data,
                       round->carryover->node->self);
    }
}

static void take_result(struct cached *file, const struct errand *errand)
{
    struct node *node = file->carryover->node;
    file->seen = errand->file.seen;
    file->changed |= errand->file.changed;
    file->uninstalled |= errand->file.uninstalled;
    if (errand->found && node_is_leader(node)) {
        struct timespec written = file->seen.st_mtim;
        replica_publish(file->replica, node->is->epoch, blob_ref(errand->found));
        if (file->kind == CACHE_SA)
            groups_dumped(file->carryover, written.tv_sec * 1000 + written.tv_nsec / 1000000);
    }
    if (errand->damaged_lines)
        journal_add(node->journal, LOG_WARNING, "state", NULL, "%s has %s; %s", errand->path,
                    text_count(errand->damaged_lines, "damaged line").text,
                    errand->copy ? "restoring the replicated copy" : "keeping the rest");
    /* A standby keeps the keys that it started with, and ignores orders that carry the new one. */
    if (errand->rekeyed && sm_pid(file->carryover->sm) && !node->is->reigning)
        sm_need_restart(file->carryover->sm, "m_key");
}

static void start_round_if_due(struct carryover *carryover);

static void round_made(void *context)
{
    AUTO_FREE struct round *round = context;
    struct carryover *carryover = round->carryover;
    struct cache *cache = &carryover->cache;
    for (size_t i = 0; i < round->count; i++) {
        take_result(&cache->files.items[i], &round->errands[i]);
        blob_unref(round->errands[i].copy);
        blob_unref(round->errands[i].found);
        free(round->errands[i].path);
    }
    blob_unref(round->trade);
    if (cache->catching_up)
        node_nudge(carryover->node);
    cache->busy = cache->catching_up = false;
    if (round->prepares && !cache->must_prepare)
        restore_prepared(carryover);
    if (cache->must_prepare || cache->must_visit)
        start_round_if_due(carryover);
}

static struct errand errand_for(struct cached *file)
{
    const struct node *node = file->carryover->node;
    const char *sa_dump = sm_sa_dump(file->carryover->sm);
    struct errand errand = {*file, .copy = blob_ref(replica_blob(file->replica))};
    errand.file.uninstalled &= !node->is->reigning;
    if (file->kind != CACHE_SA)
        errand.path = xasprintf("%s/%s", node->config->state_dir, file->name);
    else if (sa_dump)
        errand.path = xstrdup(sa_dump);
    else
        errand.file.changed = false;
    file->changed = file->uninstalled = false;
    return errand;
}

static void start_round_if_due(struct carryover *carryover)
{
    const struct node *node = carryover->node;
    struct cache *cache = &carryover->cache;
    bool polls = node_is_leader(node) && !cache->must_prepare;
    bool known_work = cache->must_visit || cache->must_prepare;
    if (cache->busy || node->stopping ||
        !(known_work || (polls && clock_ms() - cache->polled_at >= POLL_MS)))
        return;
    size_t count = cache->files.count;
    struct round *round = xcalloc(1, sizeof *round + count * sizeof *round->errands);
    *round = (struct round){carryover,
                            polls,
                            cache->must_prepare,
                            !carryover->restore.sa_offered,
                            mad_port_guid(node->port),
                            count,
                            node->is->reigning ? NULL : blob_ref(node->carried.trade)};
    for (size_t i = 0; i < count; i++) {
        known_work |= cache->files.items[i].changed;
        round->errands[i] = errand_for(&cache->files.items[i]);
    }
    cache->polled_at = clock_ms();
    cache->busy = true;
    cache->catching_up = known_work;
    cache->must_visit = cache->must_prepare = false;
    loop_offload(node->loop, make_round, round_made, round);
}

void cache_prepare(struct carryover *carryover)
{
    carryover->cache.must_prepare = true;
    start_round_if_due(carryover);
}

void cache_reinstall_lids(struct carryover *carryover)
{
    struct cached *lids = &carryover->cache.files.items[CACHE_LIDS];
    lids->uninstalled = replica_blob(lids->replica);
    carryover->cache.must_visit |= lids->uninstalled;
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
    return !cache->must_visit && !cache->catching_up;
}

void cache_event(struct carryover *carryover, enum node_event event)
{
    struct cache *cache = &carryover->cache;
    LIST_EACH(file, &cache->files) {
        file->changed |= event == NODE_LEADS;
        cache->must_visit |= event == NODE_SECOND && file->uninstalled;
    }
    cache->must_visit |= event == NODE_MAPPED && node_is_leader(carryover->node);
    start_round_if_due(carryover);
}

static void arrived(void *context)
{
    struct cached *file = context;
    file->uninstalled = file->kind != CACHE_SA;
    file->carryover->cache.must_visit |= file->uninstalled;
    start_round_if_due(file->carryover);
}

void cache_open(struct carryover *carryover)
{
    static const struct replica_spec specs[CACHE_FILES] = {
        {.name = "lids", .validate = validate_CACHE_LIDS},
        {.name = "mkeys", .validate = validate_CACHE_M_KEYS},
        {.name = "neighbors", .validate = validate_CACHE_NEIGHBORS},
        {.name = "sa", .validate = validate_CACHE_SA}};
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
