#include "smwarden/doctor/doctor.h"

#include "smwarden/doctor/site.h"
#include "smwarden/fabric/tables.h"

struct reading {
    struct discovery *discovery;
    const struct topology *topology;
};

/* The graph's node for a switch of the map, or NULL. */
static const struct topo_node *switch_at(const struct reading *reading, size_t index)
{
    const struct topo_node *node =
        topo_find(reading->topology, reading->discovery->map->switches.items[index].guid);
    return node && node->kind == TOPO_SWITCH ? node : NULL;
}

static void read_forwarding(const struct reading *reading, struct topo_switch_tables *tables)
{
    struct discovery *discovery = reading->discovery;
    const struct fabric_map *map = discovery->map;
    AUTO_FREE uint8_t **rows = xcalloc(map->switches.count, sizeof(*rows));
    AUTO_FREE bool *read = xcalloc(map->switches.count, sizeof(*read));
    for (size_t i = 0; i < map->switches.count; i++)
        rows[i] = xcalloc(tables_lid_count(&map->switches.items[i]), 1);
    tables_read_routes(discovery->port, map, discovery->abort, rows, read);
    for (size_t i = 0; i < map->switches.count; i++) {
        const struct topo_node *node = switch_at(reading, i);
        if (node && read[i]) {
            tables[node->index].lid_count = tables_lid_count(&map->switches.items[i]);
            tables[node->index].ports = rows[i];
        } else {
            free(rows[i]);
        }
    }
}

static uint64_t decode_lanes(const struct smp *smp)
{
    uint64_t lanes = 0;
    for (int sl = 0; sl < 16; sl++)
        lanes |= (uint64_t)smp_lane(smp, sl) << (4 * sl);
    return lanes;
}

static bool read_some_lanes(const struct reading *reading, size_t first, size_t end,
                            struct topo_switch_tables *tables)
{
    LIST(struct smp) smps = {0};
    LIST(uint64_t *) places = {0}; /* beside `smps` */
    for (size_t i = first; i < end; i++) {
        const struct topo_node *node = switch_at(reading, i);
        if (!node)
            continue;
        uint64_t *lanes = tables[node->index].lanes =
            xcalloc(topo_lane_slot(node, node->port_count + 1, 0), sizeof(*lanes));
        EACH_LINK(in, node)
            EACH_LINK(out, node) {
                int from = topo_port_number(node, in), to = topo_port_number(node, out);
                if (out->peer->kind != TOPO_SWITCH)
                    continue;
                *LIST_ADD(&smps) = smp_get(reading->discovery->map->switches.items[i].route,
                                           IB_ATTR_SLVL_TABLE, (uint32_t)(from << 8 | to));
                *LIST_ADD(&places) = &lanes[topo_lane_slot(node, from, to)];
            }
    }
    bool whole = smp_batch(reading->discovery->port, smps.items, smps.count) == smps.count;
    for (size_t i = 0; i < smps.count; i++)
        *places.items[i] = decode_lanes(&smps.items[i]);
    free(smps.items);
    free(places.items);
    return whole;
}

static bool read_lanes(void *context, struct topo_switch_tables *tables)
{
    const struct reading *reading = context;
    size_t count = reading->discovery->map->switches.count;
    for (size_t i = 0; i < count; i += SWITCHES_PER_BATCH)
        if (*reading->discovery->abort ||
            !read_some_lanes(reading, i, MIN(i + SWITCHES_PER_BATCH, count), tables))
            return false;
    return true;
}

static bool is_routed(const struct topology *topology)
{
    LIST_EACH(node, &topology->switches)
        EACH_LINK(port, *node)
            if (port->state == TOPO_ACTIVE)
                return true;
    return false;
}

bool doctor_examine_tables(struct discovery *discovery, const struct topology *topology,
                           const struct link_orders *orders, const json_t *classes,
                           const char *engine, json_t *findings)
{
    if (topology->switches.count == 0)
        return true;
    if (!is_routed(topology)) {
        doctor_add(findings, DOCTOR_NOTE, "credit_loops", "run the doctor again once an SM is up",
                   "no link is Active, so there are no routes to check for credit loops");
        return true;
    }

    struct reading reading = {discovery, topology};
    struct topo_switch_tables *tables = xcalloc(topology->nodes.count, sizeof(*tables));
    read_forwarding(&reading, tables);
    LIST_EACH(node, &topology->switches)
        tables[(*node)->index].is_drained = orders && link_orders_drain(orders, (*node)->guid);
    if (!*discovery->abort) {
        doctor_check_loops(topology, tables, classes, engine, read_lanes, &reading, findings);
        doctor_check_spread(topology, tables, engine, findings);
    }
    topo_tables_free(tables, topology->nodes.count);
    return !*discovery->abort;
}
