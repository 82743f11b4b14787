#include "state.h"

/* Making the files that are to be in force next. */
struct making {
    struct site_keeper *keeper;
    struct config *config;
    struct blob *applied;   /* to take them from; or else ... */
    struct site_files *old; /* ... these, if OpenSM's build has changed */
    struct site_files *made;
    json_t *history;
    callback_fn *done;
    void *context;
};

struct last_good {
    char *path;
    struct site_files *files;
};

/* `blob` may be NULL. */
static bool site_from_blob(const struct blob *blob, struct site *site, struct error *error)
{
    json_auto_t *json = blob_json(blob);
    return site_from_json(json_object_get(json, "current"), site, error);
}

static bool validate(const struct blob *blob, struct error *error)
{
    AUTO_SITE struct site site = {0};
    return site_from_blob(blob, &site, error);
}

struct site_files *site_make_files(const struct config *config, struct site *site)
{
    struct opensm_build build = {0};
    opensm_build_read(config, &build);
    return site_files_new(site, &build);
}

struct site_files *site_load_own(const struct config *config, struct error *error)
{
    AUTO_BUILD struct opensm_build build = {0};
    AUTO_SITE struct site site = {0};
    opensm_build_read(config, &build);
    return site_read_own(config, &build, &site, error) ? site_files_new(&site, &build) : NULL;
}

static void put_in_force(struct site_keeper *keeper, struct site_files *files)
{
    struct node *node = keeper->node;
    site_files_unref(node->site);
    node->site = files;
    own_look(keeper, true);
    node_announce(node, NODE_SITE);
    node_nudge(node);
}

void site_take_applied(struct site_keeper *keeper, struct site_files *files, json_t *history)
{
    json_decref(keeper->history);
    keeper->history = history;
    files->applied = true;
    journal_add(keeper->node->journal, LOG_INFO, "config", NULL,
                "taking OpenSM's files of generation %" PRId64,
                json_get_int(json_array_get(history, 0), "generation"));
    put_in_force(keeper, files);
}

json_t *site_history(const struct site_keeper *keeper)
{
    return json_deep_copy(keeper->history) ?: json_array();
}

static void make(void *context)
{
    struct making *making = context;
    AUTO_BUILD struct opensm_build build = {0};
    AUTO_SITE struct site site = {0};
    opensm_build_read(making->config, &build);
    if (making->applied)
        site_from_blob(making->applied, &site, NULL);
    else if (!opensm_build_equal(&build, &making->old->build))
        site_copy(&site, &making->old->site);
    else
        return;
    making->made = site_files_new(&site, &build);
    making->history =
        making->applied ? history_summary(making->applied, &making->made->build) : NULL;
    making->made->applied = making->old->applied;
    making->made->unusable = !making->applied && making->old->unusable;
}

static void made(void *context)
{
    AUTO_FREE struct making *making = context;
    struct site_keeper *keeper = making->keeper;
    struct site_files *files = making->made;
    json_auto_t *history = making->history;
    keeper->taking -= making->applied != NULL;
    if (making->applied && blob_equal(making->applied, replica_blob(keeper->applied))) {
        site_take_applied(keeper, files, json_incref(history));
    } else if (!making->applied && files && making->old == keeper->node->site) {
        journal_add(keeper->node->journal, LOG_INFO, "config", NULL,
                    "%s has changed; its version is now %s", making->config->opensm.binary,
                    *files->build.version.text ? files->build.version.text : "unknown");
        put_in_force(keeper, files);
    } else {
        site_files_unref(files);
    }
    config_free(making->config);
    blob_unref(making->applied);
    site_files_unref(making->old);
    if (making->done)
        making->done(making->context);
}

static void begin_making(struct making making)
{
    struct node *node = making.keeper->node;
    making.config = config_ref(node->config);
    making.old = site_files_ref(node->site);
    work_queue_add(making.keeper->queue, make, made, xmemdup(&making, sizeof making));
}

void site_review_build(struct site_keeper *keeper, callback_fn *done, void *context)
{
    begin_making((struct making){keeper, .done = done, .context = context});
}

static void applied_arrived(void *context)
{
    struct site_keeper *keeper = context;
    keeper->taking++;
    begin_making((struct making){keeper, .applied = blob_ref(replica_blob(keeper->applied))});
}

static char *last_good_path(const struct config *config)
{
    return xasprintf("%s/site.last-good", config->state_dir);
}

static void write_last_good(void *context)
{
    const struct last_good *good = context;
    struct version version = {0};
    struct blob *old = blob_load(good->path, &version, NULL),
                *new =
                    blob_from_json(json_pack("{so}", "current", site_to_json(&good->files->site)));
    if (!blob_equal(new, old))
        blob_store(good->path, new, version, NULL);
    blob_unref(old);
    blob_unref(new);
}

static void last_good_written(void *context)
{
    AUTO_FREE struct last_good *good = context;
    site_files_unref(good->files);
    free(good->path);
}

bool site_follows_own(const struct site_keeper *keeper)
{
    return !replica_blob(keeper->applied);
}

void site_take_own(struct site_keeper *keeper, struct site_files *files)
{
    struct last_good good = {last_good_path(keeper->node->config), site_files_ref(files)};
    work_queue_add(keeper->saving, write_last_good, last_good_written, xmemdup(&good, sizeof good));
    put_in_force(keeper, files);
}

/* An edit takes effect only by a reload or an apply, so a restart takes up what was in force. An
 * observer's OpenSM reads the site's files itself. */
static void open_own(struct site_keeper *keeper)
{
    struct node *node = keeper->node;
    struct own_files *own = &keeper->own;
    AUTO_FREE char *path = last_good_path(node->config);
    AUTO_SITE struct site site = {0};
    struct blob *blob = blob_load(path, &(struct version){0}, NULL);
    bool has_last = site_from_blob(blob, &site, NULL);
    blob_unref(blob);
    own->files = site_load_own(node->config, &own->failure);
    /* Release 0.1.0 kept no named files, so if nothing else differs, the own ones say more. */
    bool same = own->files && !site.named.count &&
                site_hashes(&site, &own->files->build).all == own->files->hashes.all;
    if (own->files && (!has_last || same || node->config->mode == CONFIG_OBSERVE)) {
        site_take_own(keeper, site_files_ref(own->files));
        return;
    }
    if (!own->files)
        journal_add(node->journal, LOG_ERR, "config", NULL, "%s; %s", own->failure.text,
                    has_last ? "using the last sound files"
                             : "OpenSM is not started until that is mended");
    /* What can be read of them still gives the keys with which to watch the fabric. */
    if (!has_last)
        site_read_offline(node->config, &site, NULL, NULL);
    node->site = site_make_files(node->config, &site);
    node->site->unusable = !has_last;
}

void site_sense(const struct site_keeper *keeper, struct site_reading *reading)
{
    const struct site_files *files = keeper->node->site;
    *reading = (struct site_reading){files->hashes, !files->unusable, !site_follows_own(keeper)};
}

static void add_heartbeat(void *state, struct heartbeat *heartbeat)
{
    const struct site_keeper *keeper = state;
    const struct site_files *files = keeper->node->site;
    heartbeat->opensm_version = files->build.version;
    heartbeat->site.told = heartbeat->site.has_built_hashes = true;
    heartbeat->site.hashes = files->hashes;
    heartbeat->site.own = own_state(keeper);
    heartbeat->site.applying = keeper->applying.stage != APPLY_IDLE;
    heartbeat->site.writing = replica_is_saving(keeper->applied);
    TEXT_COPY(heartbeat->site.unwritten, replica_disk_failure(keeper->applied) ?: "");
}

static void add_status(void *state, json_t *status)
{
    const struct site_keeper *keeper = state;
    const struct node *node = keeper->node;
    own_status(keeper, status);
    EACH_PEER(i, node) {
        const struct heartbeat *theirs = node_heartbeat(node, i);
        if (theirs && !site_word_matches(&theirs->site, &node->site->hashes))
            status_problem(status, SEVERITY_NOTICE,
                           "where the files are right, run: smwarden config apply",
                           "%s and %s run different OpenSM files", node_name(node, node->self),
                           node_name(node, i));
    }
    if (*node->site->build.failure.text && node->config->mode != CONFIG_OBSERVE)
        status_problem(status, SEVERITY_WARNING, "check opensm.binary", "%s",
                       node->site->build.failure.text);
}

static void on_event(void *keeper, enum node_event event)
{
    if (event == NODE_STEPPED)
        apply_watch(keeper);
    if (event == NODE_SECOND || event == NODE_RELOADED)
        own_look(keeper, event == NODE_RELOADED);
}

struct site_keeper *site_open(struct node *node, const struct core *core)
{
    static const struct node_hooks hooks = {
        .event = on_event, .heartbeat = add_heartbeat, .status = add_status};
    struct site_keeper *keeper = xcalloc(1, sizeof *keeper);
    *keeper = (struct site_keeper){.node = node,
                                   .core = core,
                                   .queue = work_queue_new(node->loop),
                                   .saving = work_queue_new(node->loop)};
    keeper->applied = replicas_add(
        node->replicas, &(struct replica_spec){"config", validate, applied_arrived, keeper, NULL});
    AUTO_SITE struct site site = {0};
    if (site_from_blob(replica_blob(keeper->applied), &site, NULL)) {
        node->site = site_make_files(node->config, &site);
        node->site->applied = true;
        keeper->history = history_summary(replica_blob(keeper->applied), &node->site->build);
    } else {
        open_own(keeper);
    }
    trial_open(keeper);
    diff_serve_peers(keeper);
    node_attach(node, &hooks, keeper);
    return keeper;
}
