#include "state.h"

#include "smwarden/base/metrics.h"

/* Making the files that are to be in force next. */
struct making {
    struct run run;
    struct blob
        *applied; /* to take them from; or else those in force, if OpenSM's build has changed */
    struct version version;
    struct inquiry inquiry;
    struct site_files *old, *made;
    struct verdict verdict;
    json_t *history;
    callback_fn *done;
    void *context;
};

/* `blob` may be NULL. */
static bool site_from_blob(const struct blob *blob, struct site *site, struct error *error)
{
    json_auto_t *json = blob_json(blob);
    return site_from_json(json_object_get(json, "current"), site, error);
}

static bool validate(struct blob *blob, struct error *error)
{
    AUTO_SITE struct site site = {0};
    return site_from_blob(blob, &site, error);
}

struct site_files *site_load_own(const struct config *config, struct error *error)
{
    AUTO_SITE_FILES struct site_files *files = site_files_read(config, error);
    return files->unusable ? NULL : site_files_ref(files);
}

void site_put_in_force(struct site_manager *manager, struct site_files *files)
{
    struct node *node = manager->node;
    site_files_unref(node->site);
    node->site = files;
    own_look(manager, true);
    node_announce(node, NODE_SITE);
    node_nudge(node);
}

/* Two members that missed each other can both make a change, and only one of the two can stand. */
static void note_overruled(struct site_manager *manager, const json_t *history)
{
    const json_t *ours = json_array_get(manager->history, 0);
    *manager->overruled.text = '\0';
    if (!history_omits(history, ours))
        return;
    error_set(&manager->overruled,
              "a change made on %s at %s (%.100s) is not in force: another member made one without "
              "having seen it",
              json_get_text(ours, "node"), json_get_text(ours, "time"),
              *json_get_text(ours, "note") ? json_get_text(ours, "note") : "config apply");
    journal_add(manager->node->journal, LOG_WARNING, "config", NULL, "%s", manager->overruled.text);
}

void site_take_applied(struct site_manager *manager, struct site_files *files,
                       struct site_files *stand_in, json_t *history)
{
    note_overruled(manager, history);
    json_decref(manager->history);
    manager->history = history;
    files->applied = true;
    journal_add(manager->node->journal, LOG_INFO, "config", NULL,
                "taking OpenSM's files of generation %" PRId64,
                json_get_int(json_array_get(history, 0), "generation"));
    witness_take(manager, files, stand_in);
}

static void make(void *context)
{
    struct making *making = context;
    AUTO_BUILD struct opensm_build build = {0};
    AUTO_SITE struct site site = {0};
    opensm_build_read(making->run.in.config, &build);
    if (making->applied)
        site_from_blob(making->applied, &site, NULL);
    else if (!opensm_build_equal(&build, &making->old->build))
        site_copy(&site, &making->old->site);
    else
        return;
    making->made = site_files_new(&site, &build);
    making->made->applied = making->applied || making->old->applied;
    making->made->unusable = !making->applied && making->old->unusable;
    making->history =
        making->applied ? history_summary(making->applied, &making->made->build) : NULL;
    /* A copy that is newer than ours need not be the latest. */
    if (making->applied)
        making->verdict =
            witness_judge(&making->run.in, making->made, making->version, making->inquiry);
}

static void take_own(struct site_manager *manager, struct site_files *files)
{
    if (!manager->witness.withheld_from) {
        witness_take(manager, files, NULL);
        return;
    }
    site_files_unref(manager->files);
    manager->files = files;
    manager->witness.is_due = true;
}

static void made(void *context)
{
    const struct making *making = context;
    struct site_manager *manager = making->run.owner;
    struct site_files *files = making->made;
    json_auto_t *history = making->history;
    manager->taking -= making->applied != NULL;
    if (making->applied && blob_equal(making->applied, replica_blob(manager->applied))) {
        witness_note(manager, &making->verdict);
        site_take_applied(manager, files, making->verdict.stand_in, json_incref(history));
    } else if (!making->applied && files && making->old == manager->files) {
        journal_add(manager->node->journal, LOG_INFO, "config", NULL,
                    "%s has changed; its version is now %s", making->run.in.config->opensm.binary,
                    *files->build.version.text ? files->build.version.text : "unknown");
        take_own(manager, files);
    } else {
        site_files_unref(files);
        site_files_unref(making->verdict.stand_in);
    }
    site_files_unref(making->old);
    blob_unref(making->applied);
    if (making->done)
        making->done(making->context);
}

void site_review_build(struct site_manager *manager, callback_fn *done, void *context)
{
    struct making making = {
        .old = site_files_ref(manager->files), .done = done, .context = context};
    RUN(manager, runner, make, made, making);
}

static void applied_arrived(void *context)
{
    struct site_manager *manager = context;
    manager->taking++;
    struct making making = {.applied = blob_ref(replica_blob(manager->applied)),
                            replica_version(manager->applied),
                            witness_inquiry(manager)};
    RUN(manager, runner, make, made, making);
}

struct saving {
    struct run run;
    const char *name;
    struct site_files *files;
};

static void save(void *context)
{
    const struct saving *job = context;
    AUTO_FREE char *path = xasprintf("%s/%s", job->run.in.config->state_dir, job->name);
    struct version version = {0};
    AUTO_BLOB struct blob *old = blob_load(path, &version, NULL),
                          *new = blob_from_json(
                              json_pack("{so}", "current", site_to_json(&job->files->site)));
    if (!blob_equal(new, old))
        blob_store(path, new, version, NULL);
}

static void saved(void *context)
{
    site_files_unref(((struct saving *)context)->files);
}

void site_save(struct site_manager *manager, struct site_files *files, const char *name)
{
    struct saving job = {.name = name, site_files_ref(files)};
    RUN(manager, saver, save, saved, job);
}

bool site_load_saved(const struct config *config, const char *name, struct site *site)
{
    AUTO_FREE char *path = xasprintf("%s/%s", config->state_dir, name);
    AUTO_BLOB struct blob *blob = blob_load(path, &(struct version){0}, NULL);
    return site_from_blob(blob, site, NULL);
}

bool site_follows_own(const struct site_manager *manager)
{
    return !replica_blob(manager->applied);
}

void site_take_own(struct site_manager *manager, struct site_files *files)
{
    take_own(manager, files);
    site_save(manager, files, SITE_LAST_GOOD_FILE);
}

/* An edit takes effect only by a reload or an apply, so a restart takes up what was in force. An
 * observer's OpenSM reads the site's files itself. */
static void open_own(struct site_manager *manager)
{
    struct node *node = manager->node;
    struct own_files *own = &manager->own;
    AUTO_SITE struct site site = {0};
    bool has_last = site_load_saved(node->config, SITE_LAST_GOOD_FILE, &site);
    own->files = site_load_own(node->config, &own->failure);
    struct site_hashes last =
        own->files ? site_hashes(&site, &own->files->build) : (struct site_hashes){0};
    /* The options that are each node's own are in no hash, and follow its files. */
    bool is_same = own->files && site_hashes_equal(&last, &own->files->hashes);
    if (own->files && (!has_last || is_same || node->config->mode == CONFIG_OBSERVE)) {
        site_take_own(manager, site_files_ref(own->files));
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

void site_sense(const struct site_manager *manager, struct site_reading *reading)
{
    const struct site_files *files = manager->node->site;
    *reading = (struct site_reading){files->hashes, !files->unusable, !site_follows_own(manager),
                                     witness_says_behind(manager)};
}

static void add_heartbeat(void *state, struct heartbeat *heartbeat)
{
    const struct site_manager *manager = state;
    const struct site_files *files = manager->node->site;
    heartbeat->opensm_version = files->build.version;
    heartbeat->site.told = true;
    heartbeat->site.hashes = files->hashes;
    heartbeat->site.own = own_state(manager);
    heartbeat->site.applying = manager->applying.stage != APPLY_IDLE;
    heartbeat->site.writing = replica_is_saving(manager->applied);
    TEXT_COPY(heartbeat->site.unwritten, replica_disk_failure(manager->applied) ?: "");
}

static void add_status(void *state, json_t *status)
{
    const struct site_manager *manager = state;
    const struct node *node = manager->node;
    own_status(manager, status);
    witness_status(manager, status);
    tenants_status(manager, status);
    if (*manager->overruled.text) {
        status_problem(status, SEVERITY_WARNING,
                       "compare with smwarden config show, and order again what is missing; or "
                       "restart smwardend here",
                       "%s", manager->overruled.text);
        status_withhold(status, "a change of OpenSM's files has been overruled");
    }
    EACH_PEER(i, node) {
        const struct heartbeat *theirs = node_heartbeat(node, i);
        if (theirs && !manager->ledger->unsure &&
            !site_hashes_equal(&theirs->site.hashes, &node->site->hashes))
            status_problem(status, SEVERITY_NOTICE,
                           "where the files are right, run: smwarden config apply",
                           "%s and %s run different OpenSM files", node_name(node, node->self),
                           node_name(node, i));
    }
    if (*node->site->build.failure.text && node->config->mode != CONFIG_OBSERVE)
        status_problem(status, SEVERITY_WARNING, "check opensm.binary", "%s",
                       node->site->build.failure.text);
}

static void on_event(void *manager, enum node_event event)
{
    witness_event(manager, event);
    if (event == NODE_STEPPED)
        apply_watch(manager);
    tenants_event(manager, event);
    if (event == NODE_SECOND || event == NODE_RELOADED)
        own_look(manager, event == NODE_RELOADED);
}

static void add_metrics(void *state, struct metrics *metrics)
{
    const struct site_manager *manager = state;
    metrics_gauge(metrics, "smwarden_keys_withheld",
                  "Whether this member lacks the partitions that are in force on the fabric.",
                  site_withholds(manager));
    metrics_gauge(metrics, "smwarden_tenant_hosts_lost",
                  "Hosts that have left a tenant because their adapter was replaced.",
                  (double)json_array_size(manager->tenants.problems));
}

const struct service site_service = {
    .event = on_event, .heartbeat = add_heartbeat, .status = add_status, .metrics = add_metrics};

struct site_manager *site_open(struct node *node, const struct core *core, struct ledger *ledger)
{
    struct site_manager *manager = xcalloc(1, sizeof *manager);
    *manager = (struct site_manager){.node = node, .core = core, .ledger = ledger};
    /* A member that has never known a master is being installed, and a restore is an order. */
    manager->witness.was_away = ledger->unsure || (ledger->agreement.epoch && !ledger->restored);
    manager->applied =
        replicas_add(node->replicas, &(struct replica_spec){APPLIED_REPLICA, validate,
                                                            applied_arrived, manager, NULL});
    AUTO_SITE struct site site = {0};
    if (site_from_blob(replica_blob(manager->applied), &site, NULL)) {
        node->site = site_make_files(node->config, &site);
        node->site->applied = true;
        manager->history = history_summary(replica_blob(manager->applied), &node->site->build);
    } else {
        open_own(manager);
    }
    manager->files = manager->files ?: site_files_ref(node->site);
    trial_open(manager);
    own_open(manager);
    node_attach(node, &site_service, manager);
    return manager;
}
