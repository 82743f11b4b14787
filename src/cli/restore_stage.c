/* Fits a backup's state to the fabric as it is now, and says what starting with it would do. */
#include "backup.h"

#include "init.h"
#include "smwarden/base/clock.h"
#include "smwarden/base/file.h"
#include "smwarden/cluster/standing.h"
#include "smwarden/cluster/stored.h"
#include "smwarden/fabric/tables.h"
#include "smwarden/links/orders.h"
#include "smwarden/opensm/isolation.h"

#include <ftw.h>
#include <stdio.h>

#define CONFIG_FILE "replicas/" APPLIED_REPLICA
#define TABLES_FILE "replicas/" TABLES_REPLICA

static char *path_of(const struct staged *staged, const char *name)
{
    return xasprintf("%s/%s", staged->directory, name);
}

static struct blob *load(const struct staged *staged, const char *name, struct version *version)
{
    AUTO_FREE char *path = path_of(staged, name);
    return blob_load(path, version, NULL);
}

static json_t *load_json(const struct staged *staged, const char *name, struct version *version)
{
    AUTO_BLOB struct blob *blob = load(staged, name, version);
    return blob_json(blob);
}

static bool store(const struct staged *staged, const char *name, struct blob *taken,
                  struct version version, struct error *error)
{
    AUTO_BLOB struct blob *blob = taken;
    AUTO_FREE char *path = path_of(staged, name);
    return dir_create_for(path, 0700, error) && blob_store(path, blob, version, error);
}

/* It is written anew for today's members, whose ports may be others. */
static bool adopt_ledger(struct staged *staged, struct error *error)
{
    struct config moved = *staged->config;
    moved.state_dir = staged->directory;
    AUTO_FREE char *path = ledger_path(&moved);
    AUTO_BUF struct buf text = {0};
    if (!ledger_load(&moved, &staged->ledger, NULL))
        return FAIL(error, "the backup's state.json is damaged");
    staged->ledger.term = 0;
    staged->ledger.restored = true;
    staged->ledger.missed = (struct testimony){false};
    staged->ledger.unsure = false;
    ledger_render(&moved, &staged->ledger, &text);
    return file_write(path, text.data, text.size, 0600, error);
}

bool staged_open(struct staged *staged, const struct archive *backup, struct error *error)
{
    staged->directory = xasprintf("%s/smwarden-restore-XXXXXX", getenv("TMPDIR") ?: P_tmpdir);
    if (!mkdtemp(staged->directory))
        return FAIL(error, "%s: %m", staged->directory);
    if (!state_unpack(backup, staged->directory, error) || !adopt_ledger(staged, error))
        return false;
    if (staged->config->fabric == FABRIC_ROCE)
        return true;
    struct version version;
    json_auto_t *stored = load_json(staged, CONFIG_FILE, &version)
                              ?: load_json(staged, SITE_LAST_GOOD_FILE, &version);
    AUTO_SITE struct site site = {0};
    if (!site_from_json(json_object_get(stored, "current"), &site, NULL))
        return FAIL(error, "the backup holds none of OpenSM's files");
    staged->files = site_make_files(staged->config, &site);
    return true;
}

/* The replica goes, since on another member it would replace the file that is made here. */
static bool take_lids(struct staged *staged, const struct fabric_map *map, struct error *error)
{
    json_auto_t *report = json_object();
    AUTO_FREE char *replica = path_of(staged, "replicas/lids");
    remove(replica);
    if (!import_cache(map, (struct cache_source){0}, staged->directory, report, NULL))
        return FAIL(error, "the backup is another subnet's: it knows none of this one's switches");
    const json_t *lids = json_object_get(report, "lids");
    preview_change(&staged->preview,
                   "LIDs stay: %s as the fabric has them, and %s as the backup does",
                   text_count(json_get_int(lids, "live"), "port").text,
                   text_count(json_get_int(lids, "absent"), "port").text);
    return true;
}

static bool take_routes(struct staged *staged, const struct live_fabric *fabric,
                        struct error *error)
{
    struct version version = {0};
    AUTO_BLOB struct blob *saved = load(staged, TABLES_FILE, &version);
    CLEANUP(tables_free) struct fabric_tables live = {0}, checked = {0};
    AUTO_BUF struct buf encoded = {0};
    if (tables_read(fabric->port, fabric->map, NULL, &live, NULL))
        tables_encode(&live, &encoded);
    if (!encoded.size || !tables_decode(encoded.data, encoded.size, &checked, NULL)) {
        preview_change(&staged->preview, "the switches do not hold whole routes, so %s",
                       saved ? "the backup's are replayed" : "OpenSM routes afresh");
        return true;
    }
    preview_change(&staged->preview, "routes stay as the switches have them");
    version.generation++;
    return store(staged, TABLES_FILE, blob_new(&encoded), version, error);
}

/* Returns whether the fabric is open. */
static bool compare_keys(const struct staged *staged, const struct live_fabric *fabric,
                         struct preview *difference)
{
    bool is_open;
    AUTO_SITE_FILES struct site_files *found =
        isolation_as_found(staged->config, staged->files, fabric, false, &is_open);
    isolation_preview(found, staged->files, fabric, difference);
    return is_open;
}

/* Makes the backup's files the latest apply. */
static bool overrule(const struct staged *staged, const struct witnesses *witnesses,
                     struct testimony said, struct error *error)
{
    struct version version = {0};
    json_t *applied =
        load_json(staged, CONFIG_FILE, &version)
            ?: json_pack("{so s[{si}]}", "current", site_to_json(&staged->files->site),
                         "generations", "generation", 1);
    json_object_update_new(
        json_array_get(json_object_get(applied, "generations"), 0),
        json_pack("{ss so ss ss}", "node", staged->config->members.items[staged->config->self].name,
                  "user", json_text(cli_user()), "time", clock_format(clock_wall_ms()).text, "note",
                  "restored from a backup"));
    return store(staged, CONFIG_FILE, blob_from_json(applied),
                 standing_next_version(said, witness_read(witnesses, WITNESS_ATTEMPTS), version,
                                       staged->ledger.agreement.epoch),
                 error);
}

static void keep_fabrics_keys(struct preview *preview, const struct preview *difference)
{
    preview_warn(preview,
                 "OpenSM's files were changed after this backup. Each port keeps the P_Keys that "
                 "it holds, and status shows a problem until a member with the later files is "
                 "heard, or you apply some. --force puts the backup's in force");
    JSON_EACH(change, difference->changes)
        preview_warn(preview, "with --force, %s", json_string_value(change));
}

static bool meet_partitions(struct staged *staged, const struct live_fabric *fabric,
                            struct error *error)
{
    struct preview *preview = &staged->preview;
    struct witnesses witnesses = {fabric->port, fabric->map, staged->config->cluster,
                                  .asks_all = true};
    struct version version = {0};
    blob_unref(load(staged, CONFIG_FILE, &version));
    struct testimony said = witness_read(&witnesses, WITNESS_FILES),
                     ours = testimony_of(version, &staged->files->hashes);
    bool is_behind = standing_withholds(said, ours, false) || standing_is_behind(said, ours);
    AUTO_PREVIEW struct preview difference = preview_new();
    bool is_open = compare_keys(staged, fabric, &difference);
    if (is_behind && !staged->forced) {
        keep_fabrics_keys(preview, &difference);
        return true;
    }
    json_array_extend(preview->changes, difference.changes);
    preview->takes_away = difference.takes_away;
    if (!json_array_size(difference.changes))
        preview_change(preview, "every port keeps its P_Keys");
    else if (!said.is_known && !is_open)
        preview_refuse(preview, "the ports hold other P_Keys than the backup gives them, and the "
                                "switches cannot tell which are the later");
    return !is_behind || overrule(staged, &witnesses, said, error);
}

static void tell_orders(struct staged *staged)
{
    struct preview *preview = &staged->preview;
    const struct agreement *agreement = &staged->ledger.agreement;
    struct version version;
    json_auto_t *links = load_json(staged, "replicas/" ORDERS_REPLICA, &version),
                *jobs = load_json(staged, "replicas/" JOBS_REPLICA, &version);
    AUTO_LINK_ORDERS struct link_orders orders = link_orders_from_json(links);
    if (agreement->paused.value)
        preview_warn(preview, "the cluster is paused, as it was");
    for (size_t i = 0; i < staged->config->members.count; i++)
        if (agreement->drained[i].value || agreement->fences[i].active)
            preview_warn(preview, "%s is %s, as it was", staged->config->members.items[i].name,
                         agreement->fences[i].active ? "fenced" : "drained");
    LIST_EACH(order, &orders)
        preview_change(preview,
                       link_order_is_drain(order)
                           ? "%s stays drained"
                           : "%s stays disabled, unless it has been enabled since",
                       order->port.text);
    size_t count = json_array_size(json_object_get(jobs, "jobs"));
    if (count)
        preview_change(preview, "the job table has %s, until each ends or expires",
                       text_count((int64_t)count, "job").text);
}

bool staged_meet_fabric(struct staged *staged, struct error *error)
{
    if (staged->config->fabric == FABRIC_ROCE) {
        tell_orders(staged);
        return true;
    }
    uint64_t guid = staged->config->members.items[staged->config->self].port_guid;
    AUTO_KEY_FILES struct key_files keys =
        key_files_in(staged->directory, guid, &staged->files->options);
    struct mad_port *port = key_files_open_port(&keys, error);
    if (!port)
        return false;
    struct fabric_map *map = map_walk(port, NULL);
    struct live_fabric fabric = {port, map, guid};
    bool met = true;
    if (map_is_of_fabric(map) && map->whole)
        met = take_lids(staged, map, error) && take_routes(staged, &fabric, error) &&
              meet_partitions(staged, &fabric, error);
    else
        preview_refuse(&staged->preview,
                       "the fabric does not answer on port " GUID_FORMAT ", so what would change "
                       "there is not known; check the link, and whether m_key has changed since",
                       guid);
    tell_orders(staged);
    map_unref(map);
    mad_port_close(port);
    return met;
}

static int remove_one(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    return remove(path);
}

void staged_free(struct staged *staged)
{
    if (staged->directory)
        nftw(staged->directory, remove_one, 4, FTW_DEPTH | FTW_PHYS);
    free(staged->directory);
    site_files_unref(staged->files);
    preview_free(&staged->preview);
}
