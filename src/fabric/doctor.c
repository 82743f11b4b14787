#include "smwarden/topology/doctor.h"

#include "smwarden/fabric/discover.h"
#include "smwarden/fabric/tables.h"

/* A switch and the way to it. */
struct target {
    const struct topo_node *node;
    struct route route;
};

struct reading {
    struct mad_port *port;
    LIST(struct target) targets;
};

/* The routes come from the graph that is being judged, so that the tables match it. */
static void find_routes(const struct topology *topology, uint64_t own_guid, struct reading *reading)
{
    AUTO_FREE bool *seen = xcalloc(topology->nodes.count + 1, sizeof(*seen));
    const struct topo_port *own = topo_find_port(topology, own_guid);
    const struct topo_node *first = own ? own->peer : topo_find(topology, own_guid);
    struct route route = {0};
    if (!first || first->kind != TOPO_SWITCH)
        return;
    if (own)
        route = route_extend(&route, mad_port_number(reading->port));
    *LIST_ADD(&reading->targets) = (struct target){first, route};
    seen[first->index] = true;
    for (size_t i = 0; i < reading->targets.count; i++) {
        struct target from = reading->targets.items[i];
        EACH_LINK(port, from.node) {
            if (port->peer->kind != TOPO_SWITCH || seen[port->peer->index] ||
                from.route.hops == ROUTE_MAX_HOPS)
                continue;
            seen[port->peer->index] = true;
            *LIST_ADD(&reading->targets) = (struct target){
                port->peer, route_extend(&from.route, topo_port_number(from.node, port))};
        }
    }
}

static void read_forwarding(struct mad_port *port, const struct target *target,
                            struct topo_switch_tables *table)
{
    struct smp info = smp_get(target->route, IB_ATTR_SWITCH_INFO, 0);
    if (!smp_call(port, &info))
        return;
    size_t lids = MIN(smp_field(&info, IB_SW_LINEAR_FDB_TOP_F), TOPO_LAST_LID) + 1;
    uint8_t *row = xcalloc(lids, 1);
    if (!tables_read_switch(port, target->route, lids, row)) {
        free(row);
        return;
    }
    table->lid_count = lids;
    table->ports = row;
}

static uint64_t decode_lanes(const struct smp *smp)
{
    uint64_t lanes = 0;
    for (int sl = 0; sl < 16; sl++)
        lanes |= (uint64_t)smp_lane(smp, sl) << (4 * sl);
    return lanes;
}

static bool read_switch_lanes(struct mad_port *port, const struct target *target,
                              struct topo_switch_tables *table)
{
    const struct topo_node *node = target->node;
    LIST(struct smp) smps = {0};
    EACH_LINK(in, node)
        EACH_LINK(out, node)
            if (out->peer->kind == TOPO_SWITCH)
                *LIST_ADD(&smps) = smp_get(
                    target->route, IB_ATTR_SLVL_TABLE,
                    (uint32_t)(topo_port_number(node, in) << 8 | topo_port_number(node, out)));
    bool whole = smp_batch(port, smps.items, smps.count) == smps.count;
    table->lanes = xcalloc(topo_lane_slot(node, node->port_count + 1, 0), sizeof(*table->lanes));
    LIST_EACH(smp, &smps)
        table->lanes[topo_lane_slot(node, (int)(smp->modifier >> 8), (int)(smp->modifier & 0xff))] =
            decode_lanes(smp);
    free(smps.items);
    return whole;
}

static bool read_lanes(void *context, struct topo_switch_tables *tables)
{
    struct reading *reading = context;
    LIST_EACH(target, &reading->targets)
        if (!read_switch_lanes(reading->port, target, &tables[target->node->index]))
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

bool doctor_examine_fabric(const struct discover_options *options, const json_t *members,
                           const json_t *classes, const char *engine, json_t *findings,
                           struct error *error)
{
    AUTO_TOPOLOGY struct topology *topology = discover_fabric(options, error);
    if (!topology)
        return false;
    doctor_check_firmware(topology, findings);
    doctor_check_placement(topology, members, findings);
    doctor_check_oversubscription(topology, findings);
    doctor_check_cabling(topology, findings);
    if (topology->switches.count > 0 && !is_routed(topology)) {
        doctor_add(findings, DOCTOR_NOTE, "credit_loops", "run the doctor again once an SM is up",
                   "no link is Active, so there are no routes to check for credit loops");
        return true;
    }

    struct reading reading = {.port = mad_port_open(options->port_guid, error)};
    if (!reading.port)
        return false;
    struct topo_switch_tables *tables = xcalloc(topology->nodes.count, sizeof(*tables));
    mad_port_set_m_key(reading.port, options->m_key);
    find_routes(topology, options->port_guid, &reading);
    LIST_EACH(target, &reading.targets)
        read_forwarding(reading.port, target, &tables[target->node->index]);
    doctor_check_loops(topology, tables, classes, engine, read_lanes, &reading, findings);
    topo_tables_free(tables, topology->nodes.count);
    free(reading.targets.items);
    mad_port_close(reading.port);
    return true;
}
