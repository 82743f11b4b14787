#include "smwarden/cluster/heartbeat.h"

#include "smwarden/core/view.h"

static json_t *member_to_json(const struct config *config, int member)
{
    return member == NOBODY ? NULL : json_string(config->members.items[member].name);
}

static int member_from_json(const struct config *config, const json_t *json, const char *key)
{
    return config_member(config, json_get_text(json, key), NULL);
}

static int bounded(int64_t value, int highest)
{
    return (int)MIN(MAX(value, 0), highest);
}

static uint64_t counter(const json_t *json, const char *key)
{
    return MIN(MAX(json_get_int(json, key), 0), INT64_MAX / 2);
}

static json_t *unless_zero(int64_t value)
{
    return value ? json_integer(value) : NULL;
}

static json_t *unless_empty(const char *text)
{
    return *text ? json_text(text) : NULL;
}

static json_t *setting_to_json(struct setting setting)
{
    return setting.version ? json_pack("[Ii]", (json_int_t)setting.version, setting.value) : NULL;
}

static struct setting setting_from_json(const json_t *json)
{
    return (struct setting){json_integer_value(json_array_get(json, 0)),
                            bounded(json_integer_value(json_array_get(json, 1)), INT16_MAX)};
}

json_t *location_to_json(struct location location)
{
    return location.switch_guid ? json_pack("{so si}", "switch", json_guid(location.switch_guid),
                                            "port", location.port)
                                : NULL;
}

struct location location_from_json(const json_t *json)
{
    return (struct location){json_get_guid(json, "switch"),
                             bounded(json_get_int(json, "port"), UINT8_MAX)};
}

static json_t *fence_to_json(const struct fence_record *fence)
{
    if (!fence->active)
        return fence->version ? json_pack("{sI}", "version", (json_int_t)fence->version) : NULL;
    return json_pack("{sI sb sb si so* so* sI}", "version", (json_int_t)fence->version, "active",
                     true, "manual", fence->manual, "method", fence->method, "agent",
                     unless_zero(fence->agent), "at",
                     location_to_json((struct location){fence->switch_guid, fence->switch_port}),
                     "time", (json_int_t)fence->wall_ms);
}

static struct fence_record fence_from_json(const json_t *json)
{
    struct location at = location_from_json(json_object_get(json, "at"));
    return (struct fence_record){json_get_int(json, "version"),
                                 json_get_bool(json, "active"),
                                 json_get_bool(json, "manual"),
                                 bounded(json_get_int(json, "method"), INT16_MAX),
                                 json_get_int(json, "agent"),
                                 at.switch_guid,
                                 at.port,
                                 (int64_t)counter(json, "time")};
}

json_t *agreement_to_json(const struct config *config, const struct agreement *agreement)
{
    json_t *drained = json_object(), *fences = json_object();
    for (size_t i = 0; i < config->members.count; i++) {
        json_object_set_new(drained, config->members.items[i].name,
                            setting_to_json(agreement->drained[i]));
        json_object_set_new(fences, config->members.items[i].name,
                            fence_to_json(&agreement->fences[i]));
    }
    return json_pack("{sI so* so* so* so so}", "epoch", (json_int_t)agreement->epoch, "owner",
                     member_to_json(config, agreement->epoch_owner), "paused",
                     setting_to_json(agreement->paused), "strikes",
                     setting_to_json(agreement->strikes), "drained", drained, "fences", fences);
}

void agreement_from_json(const struct config *config, const json_t *json,
                         struct agreement *agreement)
{
    memset(agreement, 0, sizeof *agreement);
    agreement->epoch = counter(json, "epoch");
    agreement->epoch_owner = member_from_json(config, json, "owner");
    agreement->paused = setting_from_json(json_object_get(json, "paused"));
    agreement->strikes = setting_from_json(json_object_get(json, "strikes"));
    for (size_t i = 0; i < config->members.count; i++) {
        const char *name = config->members.items[i].name;
        agreement->drained[i] =
            setting_from_json(json_object_get(json_object_get(json, "drained"), name));
        agreement->fences[i] =
            fence_from_json(json_object_get(json_object_get(json, "fences"), name));
    }
}

static json_t *members_to_json(const struct config *config, unsigned members)
{
    json_t *names = json_array();
    for (size_t i = 0; i < config->members.count; i++)
        if (members & 1u << i)
            json_array_append_new(names, member_to_json(config, (int)i));
    return names;
}

static unsigned members_from_json(const struct config *config, const json_t *names)
{
    unsigned members = 0;
    JSON_EACH(name, names) {
        int member = config_member(config, json_string_value(name) ?: "", NULL);
        members |= member == NOBODY ? 0 : 1u << member;
    }
    return members;
}

static json_t *report_to_json(const struct config *config, const struct report *report)
{
    json_t *priorities = json_object();
    for (size_t i = 0; i < config->members.count; i++)
        json_object_set_new(priorities, config->members.items[i].name,
                            json_integer(report->ranking.priorities[i]));
    return json_pack("{ss si sI so sI sb sb sb sb so* so* so* sI ss so so* so* si so sb so}",
                     "state", sm_state_name(report->state), "priority", report->priority, "unready",
                     (json_int_t)report->unready, "hears", members_to_json(config, report->hears),
                     "term", (json_int_t)report->term, "leader", report->leader, "serving",
                     report->serving, "claiming", report->claiming, "awaits_master",
                     report->awaits_master, "replaced", member_to_json(config, report->replaced),
                     "offers_to", member_to_json(config, report->offers_to), "asks_for",
                     member_to_json(config, report->asks_for), "asks_in",
                     (json_int_t)report->asks_in, "stopped_by", cause_name(report->stopped_by),
                     "fencing", members_to_json(config, report->fencing), "silent_ms",
                     unless_zero(report->silent_ms), "kill_in_ms", unless_zero(report->kill_in_ms),
                     "master_priority", report->ranking.master_priority, "priorities", priorities,
                     "pacemaker", report->ranking.by_pacemaker, "agreement",
                     agreement_to_json(config, &report->agreement));
}

static void report_from_json(const struct config *config, const json_t *json, struct report *report)
{
    /* A state that this version does not know might be on the way to master. */
    *report = (struct report){
        .state = SM_STARTING,
        .priority = bounded(json_get_int(json, "priority"), 15),
        .unready = json_get_int(json, "unready"),
        .term = counter(json, "term"),
        .leader = json_get_bool(json, "leader"),
        .serving = json_get_bool(json, "serving"),
        .claiming = json_get_bool(json, "claiming"),
        .awaits_master = json_get_bool(json, "awaits_master"),
        .replaced = member_from_json(config, json, "replaced"),
        .offers_to = member_from_json(config, json, "offers_to"),
        .asks_for = member_from_json(config, json, "asks_for"),
        .asks_in = counter(json, "asks_in"),
        .stopped_by = CAUSE_EXITED,
        .hears = members_from_json(config, json_object_get(json, "hears")),
        .fencing = members_from_json(config, json_object_get(json, "fencing")),
        .silent_ms = (int64_t)counter(json, "silent_ms"),
        .kill_in_ms = (int64_t)counter(json, "kill_in_ms"),
        .ranking.master_priority = bounded(json_get_int(json, "master_priority"), 15),
        .ranking.by_pacemaker = json_get_bool(json, "pacemaker"),
    };
    for (int state = 0; state < SM_STATES; state++)
        if (text_equal(json_get_text(json, "state"), sm_state_name(state)))
            report->state = state;
    for (int cause = 0; cause < CAUSES; cause++)
        if (text_equal(json_get_text(json, "stopped_by"), cause_name(cause)))
            report->stopped_by = cause;
    for (size_t i = 0; i < config->members.count; i++) {
        const json_t *priority =
            json_object_get(json_object_get(json, "priorities"), config->members.items[i].name);
        report->ranking.priorities[i] = priority ? bounded(json_integer_value(priority), 15) : -1;
    }
    agreement_from_json(config, json_object_get(json, "agreement"), &report->agreement);
}

static json_t *manifest_to_json(const struct manifest *manifest)
{
    json_t *json = json_object();
    for (size_t i = 0; i < manifest->count; i++) {
        const struct manifest_entry *entry = &manifest->entries[i];
        json_object_set_new(json, entry->name,
                            json_pack("[III]", (json_int_t)entry->version.epoch,
                                      (json_int_t)entry->version.generation,
                                      (json_int_t)entry->tag));
    }
    return json;
}

static void manifest_from_json(json_t *json, struct manifest *manifest)
{
    const char *name;
    json_t *value;
    json_object_foreach(json, name, value) {
        json_int_t epoch, generation, tag;
        if (manifest->count == REPLICA_LIMIT ||
            json_unpack(value, "[III]", &epoch, &generation, &tag) != 0)
            continue;
        struct manifest_entry *entry = &manifest->entries[manifest->count++];
        *entry = (struct manifest_entry){.version = {epoch, generation}, .tag = tag};
        TEXT_COPY(entry->name, name);
    }
}

static const char *const sweep_names[] = {"none", "ok", "failed"};
static const char *const own_names[] = {"same", "behind", "edited"};

static json_t *site_word_to_json(const struct site_word *site)
{
    const struct site_hashes *hashes = &site->hashes;
    return json_pack(
        "{sI sI sI sI sI sI ss sb so* sI so* so* ss sb}", "all", (json_int_t)hashes->all, "keys",
        (json_int_t)hashes->keys, "routing", (json_int_t)hashes->routing, "built_keys",
        (json_int_t)hashes->built_keys, "built_routing", (json_int_t)hashes->built_routing,
        "partitions", (json_int_t)hashes->partitions, "sweep", sweep_names[site->sweep], "writing",
        site->writing, "unwritten", unless_empty(site->unwritten), "named",
        (json_int_t)hashes->named, "complaints", unless_zero(site->complaints), "complaint",
        unless_empty(site->complaint), "own", own_names[site->own], "applying", site->applying);
}

static void site_word_from_json(const json_t *json, struct site_word *site)
{
    site->told = json;
    site->has_built_hashes = json_object_get(json, "built_keys");
    site->hashes =
        (struct site_hashes){json_get_int(json, "all"),           json_get_int(json, "keys"),
                             json_get_int(json, "routing"),       json_get_int(json, "built_keys"),
                             json_get_int(json, "built_routing"), json_get_int(json, "partitions"),
                             json_get_int(json, "named")};
    for (size_t i = 0; i < ARRAY_LEN(sweep_names); i++)
        if (text_equal(json_get_text(json, "sweep"), sweep_names[i]))
            site->sweep = i;
    for (size_t i = 0; i < ARRAY_LEN(own_names); i++)
        if (text_equal(json_get_text(json, "own"), own_names[i]))
            site->own = i;
    site->complaints = json_get_int(json, "complaints");
    TEXT_COPY(site->complaint, json_get_text(json, "complaint"));
    site->applying = json_get_bool(json, "applying");
    site->writing = json_get_bool(json, "writing");
    TEXT_COPY(site->unwritten, json_get_text(json, "unwritten"));
}

static json_t *paths_word_to_json(const struct paths_word *paths)
{
    return json_pack("{sI so* sb}", "table", (json_int_t)paths->table, "objection",
                     unless_empty(paths->objection), "disproved", paths->disproved);
}

static void paths_word_from_json(const json_t *json, struct paths_word *paths)
{
    paths->told = json;
    paths->table = json_get_int(json, "table");
    paths->disproved = json_get_bool(json, "disproved");
    TEXT_COPY(paths->objection, json_get_text(json, "objection"));
}

json_t *heartbeat_to_json(const struct config *config, const struct heartbeat *heartbeat)
{
    const struct snapshot_word *snapshot = &heartbeat->snapshot;
    const struct qos_word *qos = &heartbeat->qos;
    const struct topology_word *topology = &heartbeat->topology;
    json_t *json = json_pack(
        "{so so so so so* so sI so so* so*}", "version", json_text(heartbeat->version.text),
        "opensm", json_text(heartbeat->opensm_version.text), "report",
        report_to_json(config, &heartbeat->report), "guid", json_guid(heartbeat->guid), "at",
        location_to_json(heartbeat->at), "replicas", manifest_to_json(&heartbeat->replicas),
        "outline", (json_int_t)heartbeat->outline, "engine", json_text(heartbeat->engine),
        "failure", unless_empty(heartbeat->failure), "site",
        heartbeat->site.told ? site_word_to_json(&heartbeat->site) : NULL);
    if (snapshot->told) {
        json_object_set_new(json, "tables", json_integer(snapshot->tables));
        json_object_set_new(json, "caches", json_boolean(!snapshot->caches_behind));
        json_object_set_new(json, "routed_with", json_integer(snapshot->routed_with));
        json_object_set_new(json, "built_routed_with", unless_zero(snapshot->built_routed_with));
        json_object_set_new(json, "kept", unless_zero(snapshot->kept));
        json_object_set_new(json, "kept_before", unless_zero(snapshot->kept_before));
        json_object_set_new(json, "spread", unless_zero(snapshot->spread_percent));
        json_object_set_new(json, "uneven", unless_zero(snapshot->uneven_switches));
    }
    if (heartbeat->keeps_routes)
        json_object_set_new(json, "keeps_routes", json_true());
    if (heartbeat->lacks_plugin)
        json_object_set_new(json, "lacks_plugin", json_true());
    if (heartbeat->lacks_bridge)
        json_object_set_new(json, "lacks_bridge", json_true());
    if (heartbeat->owes_hosts)
        json_object_set_new(json, "owes_hosts", json_true());
    if (heartbeat->paths.told)
        json_object_set_new(json, "paths", paths_word_to_json(&heartbeat->paths));
    if (heartbeat->port.told)
        json_object_set_new(json, "keeps_lid", json_text(heartbeat->port.keeps_lid));
    if (qos->told)
        json_object_set_new(json, "qos",
                            json_pack("{sI sI so}", "tables", (json_int_t)qos->tables, "minute",
                                      (json_int_t)qos->minute, "summary", json_text(qos->summary)));
    if (topology->told)
        json_object_set_new(json, "topology",
                            json_pack("{sI sI}", "tag", (json_int_t)topology->tag, "at",
                                      (json_int_t)topology->discovered_wall_ms));
    return json;
}

void heartbeat_from_json(const struct config *config, const json_t *json,
                         struct heartbeat *heartbeat)
{
    const json_t *qos = json_object_get(json, "qos"), *topology = json_object_get(json, "topology");
    *heartbeat = (struct heartbeat){
        .guid = json_get_guid(json, "guid"),
        .at = location_from_json(json_object_get(json, "at")),
        .outline = json_get_int(json, "outline"),
        .snapshot = {json_object_get(json, "tables"), json_get_int(json, "tables"),
                     json_is_false(json_object_get(json, "caches")),
                     json_get_int(json, "routed_with"), json_get_int(json, "kept"),
                     json_get_int(json, "kept_before"), json_get_int(json, "spread"),
                     json_get_int(json, "uneven"), json_get_int(json, "built_routed_with")},
        .keeps_routes = json_get_bool(json, "keeps_routes"),
        .lacks_plugin = json_get_bool(json, "lacks_plugin"),
        .lacks_bridge = json_get_bool(json, "lacks_bridge"),
        .owes_hosts = json_get_bool(json, "owes_hosts"),
        .port.told = json_object_get(json, "keeps_lid"),
        .qos = {qos, json_get_int(qos, "tables"), json_get_int(qos, "minute"), ""},
        .topology = {topology, json_get_int(topology, "tag"), json_get_int(topology, "at")}};
    TEXT_COPY(heartbeat->version.text, json_get_text(json, "version"));
    TEXT_COPY(heartbeat->opensm_version.text, json_get_text(json, "opensm"));
    TEXT_COPY(heartbeat->engine, json_get_text(json, "engine"));
    TEXT_COPY(heartbeat->failure, json_get_text(json, "failure"));
    TEXT_COPY(heartbeat->port.keeps_lid, json_get_text(json, "keeps_lid"));
    TEXT_COPY(heartbeat->qos.summary, json_get_text(qos, "summary"));
    report_from_json(config, json_object_get(json, "report"), &heartbeat->report);
    manifest_from_json(json_object_get(json, "replicas"), &heartbeat->replicas);
    site_word_from_json(json_object_get(json, "site"), &heartbeat->site);
    paths_word_from_json(json_object_get(json, "paths"), &heartbeat->paths);
}
