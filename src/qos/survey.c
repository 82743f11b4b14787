#include "smwarden/qos/survey.h"

#include "smwarden/base/text.h"

int lanes_of_code(int code)
{
    return code >= 5 ? LANE_LIMIT : 1 << MAX(code - 1, 0);
}

int code_of_lanes(int lanes)
{
    int code = 1;
    while (code < 5 && lanes_of_code(code) < lanes)
        code++;
    return code;
}

static bool is_trunk(const struct qos_port *port)
{
    return port->type == QOS_SWITCH && port->faces_switch;
}

static void learn_lanes(struct qos_fit *fit, const struct qos_survey *survey)
{
    bool has_trunks = false;
    LIST_EACH(port, survey)
        has_trunks |= is_trunk(port);
    LIST_EACH(port, survey) {
        if (port->unread || !port->has_sl2vl)
            continue;
        /* Switch ports share one table, and it is between switches that jobs compete. */
        bool decides = port->type != QOS_SWITCH || is_trunk(port) || !has_trunks;
        for (int sl = 0; sl < SL_COUNT; sl++) {
            fit->used[port->type] |= port->sl_lanes[sl];
            fit->sl_lanes[port->type][sl] |= decides ? port->sl_lanes[sl] : 0;
        }
    }
}

void qos_fit_learn(struct qos_fit *fit, const struct qos_survey *survey, bool with_lanes)
{
    memset(fit->capacity, 0, sizeof fit->capacity);
    memset(fit->sl_lanes, 0, sizeof fit->sl_lanes);
    memset(fit->used, 0, sizeof fit->used);
    LIST_EACH(port, survey) {
        uint8_t *capacity = &fit->capacity[port->type];
        if (port->lanes > 1 && port->low_capacity && (!*capacity || port->low_capacity < *capacity))
            *capacity = port->low_capacity;
    }
    if (with_lanes)
        learn_lanes(fit, survey);
}

json_t *qos_fit_to_json(const struct qos_fit *fit)
{
    json_t *types = json_array();
    for (int type = 0; type < QOS_PORT_TYPES; type++) {
        json_t *lanes = json_array();
        for (int sl = 0; sl < SL_COUNT; sl++)
            json_array_append_new(lanes, json_integer(fit->sl_lanes[type][sl]));
        json_array_append_new(types, json_pack("{si si so}", "capacity", fit->capacity[type],
                                               "used", fit->used[type], "sl_lanes", lanes));
    }
    return json_pack("{so so sb so}", "engine", json_text(fit->engine), "engines",
                     json_text(fit->engines), "programmed", fit->programmed, "types", types);
}

void qos_fit_from_json(const json_t *object, struct qos_fit *fit)
{
    *fit = (struct qos_fit){.programmed = json_get_bool(object, "programmed")};
    TEXT_COPY(fit->engine, json_get_text(object, "engine"));
    TEXT_COPY(fit->engines, json_get_text(object, "engines"));
    for (int type = 0; type < QOS_PORT_TYPES; type++) {
        const json_t *item = json_array_get(json_object_get(object, "types"), type);
        fit->capacity[type] = json_get_int(item, "capacity");
        fit->used[type] = json_get_int(item, "used");
        for (int sl = 0; sl < SL_COUNT; sl++)
            fit->sl_lanes[type][sl] =
                json_integer_value(json_array_get(json_object_get(item, "sl_lanes"), sl));
    }
}
