/* Brings the state directory to today's form before anything reads it. This is the only place that
 * knows earlier forms. Each step goes by what it finds, so an interrupted migration is finished by
 * the next start. */
#include "smwarden/base/file.h"
#include "smwarden/fence/fence.h"
#include "smwarden/inventory/inventory.h"
#include "smwarden/qos/job_merge.h"
#include "smwarden/topology/cabled.h"
#include "smwarden/topology/read.h"
#include "wiring.h"

#include <unistd.h>

enum {
    MOST_PADDING = 4096
};

static char *replica_path(const struct config *config, const char *name)
{
    return xasprintf("%s/replicas/%s", config->state_dir, name);
}

static struct blob *load(const struct config *config, const char *name, struct version *version)
{
    AUTO_FREE char *path = replica_path(config, name);
    return blob_load(path, version, NULL);
}

static bool store(const struct config *config, const char *name, const struct blob *blob,
                  struct version version, struct error *error)
{
    AUTO_FREE char *path = replica_path(config, name);
    return blob_store(path, blob, version, error);
}

static void discard(const struct config *config, const char *name)
{
    AUTO_FREE char *path = replica_path(config, name), *previous = xasprintf("%s.previous", path);
    unlink(previous);
    unlink(path);
}

/* A higher version could beat a later write on another member, so the version stays. Between equal
 * versions the higher tag wins, and padding makes that ours rather than a peer's that is not
 * migrated. */
static bool rewrite(const struct config *config, const char *name, const char *new_key,
                    void (*convert)(json_t *json), struct error *error)
{
    struct version version;
    AUTO_BLOB struct blob *old = load(config, name, &version), *new = NULL;
    json_auto_t *json = blob_json(old);
    if (!json || json_object_get(json, new_key))
        return true;
    convert(json);
    for (int padding = 0; padding < MOST_PADDING && blob_tag(new) <= blob_tag(old); padding++) {
        struct buf text = {0};
        json_write(&text, json);
        buf_printf(&text, "%*s", padding, "");
        blob_replace(&new, blob_new(&text));
    }
    return store(config, name, new, version, error);
}

/* Every member stamps a job alike, and below any later change. */
static void stamp_jobs(json_t *copy)
{
    JSON_EACH(job, json_object_get(copy, "jobs"))
        if (!json_object_get(job, "stamp"))
            json_object_set_new(job, "stamp",
                                stamp_to_json((struct stamp){0, json_get_int(job, "added_ms")}));
    json_object_update_new(
        copy, json_pack("{s[] so}", "removals", "horizon", stamp_to_json((struct stamp){0})));
}

static void number_generations(json_t *applied)
{
    json_t *generations = json_array();
    for (int number = 1; number >= !json_object_get(applied, "previous"); number--)
        json_array_append_new(generations, json_pack("{si sn sn sn sn}", "generation", number,
                                                     "node", "user", "time", "note"));
    json_object_set_new(applied, "generations", generations);
}

/* The views were a replica each. */
static bool join_inventory(const struct config *config, struct error *error)
{
    static const char *const names[VIEWS] = {"topology", "accepted", "cabled", "absent"};
    struct topology *graphs[VIEWS];
    struct version versions[VIEWS] = {0};
    for (enum inventory_view view = 0; view < VIEWS; view++) {
        AUTO_BLOB struct blob *blob = load(config, names[view], &versions[view]);
        graphs[view] = blob ? topo_parse(blob->data, NULL, NULL) : NULL;
    }
    graphs[VIEW_PRESENT] = graphs[VIEW_PRESENT] ?: topo_ref(graphs[VIEW_ACCEPTED]);
    if (graphs[VIEW_PRESENT] && !graphs[VIEW_CABLED])
        graphs[VIEW_CABLED] =
            topo_cabled(graphs[VIEW_ACCEPTED] ?: graphs[VIEW_PRESENT], graphs[VIEW_PRESENT]);
    /* Acceptances were counted, not timed, and the first was no operator's. */
    struct inventory_head head = {true, (int64_t)MAX(versions[VIEW_ACCEPTED].generation, 1) - 1};
    AUTO_BLOB struct blob *inventory =
        graphs[VIEW_PRESENT] ? inventory_new(head, graphs, NULL) : NULL;
    bool stored =
        inventory && store(config, INVENTORY_REPLICA, inventory, versions[VIEW_PRESENT], error);
    for (enum inventory_view view = 0; view < VIEWS; view++) {
        topo_free(graphs[view]);
        if (stored)
            discard(config, names[view]);
    }
    return stored || !inventory;
}

/* OpenSM's file of that name was replicated as "links". */
static bool rename_neighbors(const struct config *config, struct error *error)
{
    struct version version;
    AUTO_BLOB struct blob *old = load(config, "links", &version),
                          *new = old ? load(config, "neighbors", &version) : NULL;
    if (old && !new && !store(config, "neighbors", old, version, error))
        return false;
    discard(config, "links");
    return true;
}

/* The files that options name were not kept. If nothing else differs, the node's own say more. */
static bool complete_last_good(const struct config *config, struct error *error)
{
    AUTO_FREE char *path = xasprintf("%s/" SITE_LAST_GOOD_FILE, config->state_dir);
    struct version version;
    AUTO_BLOB struct blob *old = blob_load(path, &version, NULL);
    json_auto_t *json = blob_json(old);
    const json_t *kept = json_object_get(json, "current");
    AUTO_SITE struct site site = {0};
    struct site_files *own =
        kept && !json_object_get(kept, "named") && site_from_json(kept, &site, NULL)
            ? site_load_own(config, NULL)
            : NULL;
    bool is_same = own && site_hashes(&site, &own->build).all == own->hashes.all;
    AUTO_BLOB struct blob *new =
        is_same ? blob_from_json(json_pack("{so}", "current", site_to_json(&own->site))) : NULL;
    site_files_unref(own);
    return !new || blob_store(path, new, version, error);
}

/* A fence agent was known only by its place under `fencing`. The ledger is written soon anyway. */
static void name_fence_agents(const struct config *config, struct ledger *ledger)
{
    for (struct fence_record *fence = ledger->agreement.fences;
         fence < ledger->agreement.fences + MAX_MEMBERS; fence++)
        if (fence->active && !fence->agent && !fence->switch_guid &&
            (size_t)fence->method < config->fencing.count &&
            config->fencing.items[fence->method].agent)
            fence->agent = fence_agent_hash(&config->fencing.items[fence->method]);
}

bool migrate_state(const struct config *config, struct ledger *ledger, struct error *error)
{
    name_fence_agents(config, ledger);
    return rewrite(config, JOBS_REPLICA, "horizon", stamp_jobs, error) &&
           rewrite(config, APPLIED_REPLICA, "generations", number_generations, error) &&
           join_inventory(config, error) && rename_neighbors(config, error) &&
           complete_last_good(config, error);
}
