#include "smwarden/cluster/wire.h"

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
    return json_pack("{sI sb sb si so* sI}", "version", (json_int_t)fence->version, "active", true,
                     "manual", fence->manual, "method", fence->method, "at",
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

json_t *report_to_json(const struct config *config, const struct report *report)
{
    json_t *hears = json_array();
    for (size_t i = 0; i < config->members.count; i++)
        if (report->hears & 1u << i)
            json_array_append_new(hears, member_to_json(config, (int)i));
    return json_pack("{ss si sI so sI sb sb sb so* so* so* sI ss so}", "state",
                     sm_state_name(report->state), "priority", report->priority, "unready",
                     (json_int_t)report->unready, "hears", hears, "term", (json_int_t)report->term,
                     "leader", report->leader, "serving", report->serving, "claiming",
                     report->claiming, "replaced", member_to_json(config, report->replaced),
                     "offers_to", member_to_json(config, report->offers_to), "asks_for",
                     member_to_json(config, report->asks_for), "asks_in",
                     (json_int_t)report->asks_in, "stopped_by", cause_name(report->stopped_by),
                     "agreement", agreement_to_json(config, &report->agreement));
}

void report_from_json(const struct config *config, const json_t *json, struct report *report)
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
        .replaced = member_from_json(config, json, "replaced"),
        .offers_to = member_from_json(config, json, "offers_to"),
        .asks_for = member_from_json(config, json, "asks_for"),
        .asks_in = counter(json, "asks_in"),
        .stopped_by = CAUSE_EXITED,
    };
    for (int state = 0; state < SM_STATES; state++)
        if (text_equal(json_get_text(json, "state"), sm_state_name(state)))
            report->state = state;
    for (int cause = 0; cause < CAUSES; cause++)
        if (text_equal(json_get_text(json, "stopped_by"), cause_name(cause)))
            report->stopped_by = cause;
    size_t index;
    json_t *name;
    json_array_foreach(json_object_get(json, "hears"), index, name) {
        int member =
            json_is_string(name) ? config_member(config, json_string_value(name), NULL) : NOBODY;
        report->hears |= member == NOBODY ? 0 : 1u << member;
    }
    agreement_from_json(config, json_object_get(json, "agreement"), &report->agreement);
}
