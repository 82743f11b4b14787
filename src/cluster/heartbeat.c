#include "smwarden/cluster/heartbeat.h"
#include "smwarden/base/fields.h"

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

static const char *const sweep_names[] = {"none", "ok", "failed", NULL};
static const char *const own_names[] = {"same", "behind", "edited", NULL};

#define BEAT(name, type, member, ...) FIELD(name, type, struct heartbeat, member, __VA_ARGS__)
#define FIELDS(...)        \
    (const struct field[]) \
    {                      \
        __VA_ARGS__,       \
        {                  \
            0              \
        }                  \
    }
#define ALWAYS SIZE_MAX
#define IF(part) offsetof(struct heartbeat, part.told)

static const struct part {
    /* NULL for fields of the heartbeat itself; its first then shows that it is told. */
    const char *name;
    size_t told;
    const struct field *fields;
} parts[] = {
    {NULL, ALWAYS,
     FIELDS(BEAT("version", TEXT, version.text), BEAT("opensm", TEXT, opensm_version.text),
            BEAT("guid", GUID, guid), BEAT("outline", INT, outline), BEAT("engine", TEXT, engine),
            BEAT("failure", TEXT, failure), BEAT("keeps_routes", BOOL, keeps_routes),
            BEAT("lacks_plugin", BOOL, lacks_plugin), BEAT("lacks_bridge", BOOL, lacks_bridge),
            BEAT("owes_hosts", BOOL, owes_hosts), BEAT("revoked", INT, revoked))},
    {"site", IF(site),
     FIELDS(BEAT("all", INT, site.hashes.all), BEAT("built_keys", INT, site.hashes.keys),
            BEAT("built_routing", INT, site.hashes.routing),
            BEAT("partitions", INT, site.hashes.partitions), BEAT("named", INT, site.hashes.named),
            BEAT("sweep", CHOICE, site.sweep, sweep_names), BEAT("writing", BOOL, site.writing),
            BEAT("unwritten", TEXT, site.unwritten), BEAT("complaints", INT, site.complaints),
            BEAT("complaint", TEXT, site.complaint), BEAT("own", CHOICE, site.own, own_names),
            BEAT("applying", BOOL, site.applying))},
    {NULL, IF(snapshot),
     FIELDS(BEAT("tables", INT, snapshot.tables), BEAT("caches", BOOL, snapshot.has_caches),
            BEAT("routed_with", INT, snapshot.routed_with), BEAT("kept", INT, snapshot.kept),
            BEAT("kept_before", INT, snapshot.kept_before),
            BEAT("spread", INT, snapshot.spread_percent),
            BEAT("uneven", INT, snapshot.uneven_switches),
            BEAT("route_fault", TEXT, snapshot.fault))},
    {"paths", IF(paths),
     FIELDS(BEAT("table", INT, paths.table), BEAT("objection", TEXT, paths.objection),
            BEAT("disproved", BOOL, paths.disproved))},
    {NULL, IF(port), FIELDS(BEAT("keeps_lid", TEXT, port.keeps_lid))},
    {"qos", IF(qos),
     FIELDS(BEAT("tables", INT, qos.tables), BEAT("minute", INT, qos.minute),
            BEAT("summary", TEXT, qos.summary))},
    {"inventory", IF(inventory),
     FIELDS(BEAT("tag", INT, inventory.tag), BEAT("at", INT, inventory.discovered_wall_ms),
            BEAT("current", BOOL, inventory.is_current))},
    {"links", IF(links), FIELDS(BEAT("stale", BOOL, links.stale))},
};

json_t *heartbeat_to_json(const struct config *config, const struct heartbeat *heartbeat)
{
    json_t *json = json_pack("{so so* so}", "report", report_to_json(config, &heartbeat->report),
                             "at", location_to_json(heartbeat->at), "replicas",
                             manifest_to_json(&heartbeat->replicas));
    for (const struct part *part = parts; part < parts + ARRAY_LEN(parts); part++) {
        if (part->told != ALWAYS && !*(const bool *)((const char *)heartbeat + part->told))
            continue;
        if (part->name)
            json_object_set_new(json, part->name, fields_to_json(part->fields, heartbeat));
        else
            json_object_update_new(json, fields_to_json(part->fields, heartbeat));
    }
    return json;
}

void heartbeat_from_json(const struct config *config, const json_t *json,
                         struct heartbeat *heartbeat)
{
    *heartbeat = (struct heartbeat){.at = location_from_json(json_object_get(json, "at"))};
    report_from_json(config, json_object_get(json, "report"), &heartbeat->report);
    manifest_from_json(json_object_get(json, "replicas"), &heartbeat->replicas);
    for (const struct part *part = parts; part < parts + ARRAY_LEN(parts); part++) {
        fields_from_json(part->fields, part->name ? json_object_get(json, part->name) : json,
                         heartbeat);
        if (part->told != ALWAYS)
            *(bool *)((char *)heartbeat + part->told) =
                json_object_get(json, part->name ?: part->fields->name);
    }
}
