/* Compares the tables that ports hold with a plan. */
#include "smwarden/qos/plan.h"

/* OpenSM drops the bits of a VL that the link lacks. */
static int lane_mask(const struct qos_port *port)
{
    return port->lanes >= LANE_LIMIT ? 15 : MAX(port->lanes, 1) - 1;
}

static bool is_torus_edge(const struct qos_plan *plan, const struct qos_port *port)
{
    return plan->routing == ROUTING_TORUS && port->type == QOS_SWITCH && !port->faces_switch;
}

/* The lanes on which the port may send `sl`. */
static lane_set allowed_lanes(const struct qos_plan *plan, const struct qos_port *port, int sl)
{
    const struct qos_tables *tables = &plan->tables[port->type];
    if (plan->routing == ROUTING_PLAIN)
        return 1 << (tables->sl2vl[sl] & lane_mask(port));
    if (plan->routing == ROUTING_TORUS) {
        int level = sl / TORUS_QOS_BIT;
        return port->type == QOS_SWITCH && port->faces_switch ? 0xf << 4 * level
                                                              : 1 << (level & lane_mask(port));
    }
    lane_set weighted = 0;
    for (size_t i = 0; i < tables->low.count; i++)
        weighted |= 1 << tables->low.entries[i].lane;
    for (size_t i = 0; i < plan->classes.count; i++)
        if (plan->classes.items[i].sl == sl)
            return port->faces_switch && tables->class_lanes[i] ? tables->class_lanes[i] : weighted;
    return UINT16_MAX;
}

static bool sl2vl_matches(const struct qos_plan *plan, const struct qos_port *port,
                          struct error *why)
{
    for (int sl = 0; port->has_sl2vl && sl < SL_COUNT; sl++) {
        lane_set allowed = allowed_lanes(plan, port, sl);
        if (!(port->sl_lanes[sl] & ~allowed))
            continue;
        AUTO_BUF struct buf found = {0}, wanted = {0};
        lane_set_write(&found, port->sl_lanes[sl]);
        lane_set_write(&wanted, allowed);
        return FAIL(why, "SL%d goes to %s, not %s", sl, found.data, wanted.data);
    }
    return true;
}

static void write_expected(struct buf *out, const struct qos_plan *plan,
                           const struct qos_port *port)
{
    const struct vlarb *planned = &plan->tables[port->type].low;
    struct vlarb table = {0};
    for (size_t i = 0; i < planned->count; i++) {
        struct vlarb_entry entry = planned->entries[i];
        /* Towards a host, torus-2QoS keeps VL0 and VL4, as VL0 and VL1. */
        if (is_torus_edge(plan, port)) {
            if (entry.lane % 4)
                continue;
            entry.lane /= 4;
        }
        entry.lane &= lane_mask(port);
        table.entries[table.count++] = entry;
    }
    vlarb_write(out, &table);
}

bool qos_port_matches(const struct qos_plan *plan, const struct qos_port *port, struct error *why)
{
    if (!sl2vl_matches(plan, port, why))
        return false;
    if (port->lanes <= 1 || !port->low_capacity)
        return true;
    AUTO_BUF struct buf low = {0}, high = {0}, expected = {0};
    vlarb_write(&low, &port->low);
    vlarb_write(&high, &port->high);
    write_expected(&expected, plan, port);
    if (strcmp(low.data, expected.data) != 0)
        return FAIL(why, "the low-priority table is %s, not %s", low.data, expected.data);
    return !port->high.count || FAIL(why, "the high-priority table is %s, not empty", high.data);
}

static void note_port(json_t *list, size_t *count, const struct qos_port *port, const char *why)
{
    if ((*count)++ < QOS_REPORT_LIMIT)
        json_array_append_new(list, json_pack("{so so si so}", "name", json_text(port->name),
                                              "node_guid", json_guid(port->node_guid), "port",
                                              port->number, "reason", json_text(why)));
}

json_t *qos_verify_report(const struct qos_plan *plan, const struct qos_survey *survey)
{
    json_t *differing = json_array(), *unread = json_array();
    size_t differing_count = 0, unread_count = 0;
    LIST_EACH(port, survey) {
        struct error why;
        if (port->unread)
            note_port(unread, &unread_count, port, "it did not answer");
        else if (!qos_port_matches(plan, port, &why))
            note_port(differing, &differing_count, port, why.text);
    }
    return json_pack("{sI sI sI sI so so}", "ports", (json_int_t)survey->count, "matching",
                     (json_int_t)(survey->count - differing_count - unread_count),
                     "differing_count", (json_int_t)differing_count, "unread_count",
                     (json_int_t)unread_count, "differing", differing, "unread", unread);
}
