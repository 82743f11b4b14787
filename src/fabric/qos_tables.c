#include "smwarden/fabric/qos_tables.h"

#include "smwarden/base/text.h"

#include <stdio.h>

enum {
    BLOCK_ENTRIES = 32,
    FIRST_LOW_BLOCK = 1,
    FIRST_HIGH_BLOCK = 3,
    PORTS_PER_BATCH = 64 * SWITCHES_PER_BATCH
};

struct target {
    struct qos_port port;
    struct route route;
    const struct map_switch *node; /* NULL for an adapter or router */
    size_t peer, port0;            /* indexes of targets; `peer` is its own if there is none */
    uint8_t high_capacity;
    bool idle; /* it carries no data, and OpenSM gives it no tables */
};

struct reader {
    struct mad_port *mad;
    bool all_pairs;
    const atomic_bool *abort;
    LIST(struct target) targets;
    LIST(struct smp) smps;
    LIST(struct target *) askers; /* beside `smps` */
};

/* A switch's port n is the target n places after its port 0. */
static void list_switches(struct reader *reader, const struct fabric_map *map, size_t *port0)
{
    for (size_t i = 0; i < map->switches.count; i++) {
        const struct map_switch *node = &map->switches.items[i];
        port0[i] = reader->targets.count;
        for (int number = 0; number <= node->port_count; number++) {
            struct target *target = LIST_ADD(&reader->targets);
            *target = (struct target){.port = {.node_guid = node->guid,
                                               .number = number,
                                               .type = number ? QOS_SWITCH : QOS_SWITCH_PORT0},
                                      .route = node->route,
                                      .node = node,
                                      .peer = port0[i] + number,
                                      .port0 = port0[i],
                                      .idle = number && node->links[number].state <= PORT_DOWN};
            snprintf(target->port.name, sizeof target->port.name, "%.70s/%d",
                     *node->description ? node->description : text_guid(node->guid).text, number);
        }
    }
}

static void list_targets(struct reader *reader, const struct fabric_map *map)
{
    AUTO_FREE size_t *port0 = xcalloc(map->switches.count + 1, sizeof *port0);
    list_switches(reader, map, port0);
    LIST_EACH(target, &reader->targets) {
        const struct map_link *link = &target->node->links[target->port.number];
        target->port.faces_switch = target->port.number && link->to_switch >= 0;
        if (target->port.faces_switch)
            target->peer = port0[link->to_switch] + link->far_port;
    }
    LIST_EACH(end, &map->ports) {
        if (end->node_type == IB_NODE_SWITCH)
            continue;
        size_t index = reader->targets.count;
        size_t peer = end->at_switch < 0 ? index : port0[end->at_switch] + end->switch_port;
        *LIST_ADD(&reader->targets) = (struct target){
            .port = {.node_guid = end->guid,
                     .number = end->number,
                     .type = end->node_type == IB_NODE_ROUTER ? QOS_ROUTER : QOS_ADAPTER},
            .route = map_route_to(map, end),
            .peer = peer};
        reader->targets.items[peer].peer = index;
        TEXT_COPY(reader->targets.items[index].port.name, text_guid(end->guid).text);
    }
}

static void ask(struct reader *reader, struct target *target, uint16_t attribute, uint32_t modifier)
{
    *LIST_ADD(&reader->smps) = smp_get(target->route, attribute, modifier);
    *LIST_ADD(&reader->askers) = target;
}

static void ask_about_port(struct reader *reader, struct target *target)
{
    ask(reader, target, IB_ATTR_PORT_INFO, target->port.number);
    if (!target->node)
        ask(reader, target, IB_ATTR_NODE_DESC, 0);
    else if (!target->port.number)
        ask(reader, target, IB_ATTR_SWITCH_INFO, 0);
}

static void ask_for_sl2vl(struct reader *reader, struct target *target)
{
    int out = target->port.number;
    if (target->port.type != QOS_SWITCH) {
        ask(reader, target, IB_ATTR_SLVL_TABLE, 0);
        return;
    }
    int count = target->node->port_count;
    for (int step = 1; step <= count; step++) {
        int in = (out - 1 + step) % count + 1;
        /* A port is its own input only on a switch with no other. */
        if (in == out
                ? reader->askers.count && reader->askers.items[reader->askers.count - 1] == target
                : reader->targets.items[target->port0 + in].idle)
            continue;
        ask(reader, target, IB_ATTR_SLVL_TABLE, in << 8 | out);
        if (!reader->all_pairs)
            break;
    }
}

static void ask_for_blocks(struct reader *reader, struct target *target, int first, int capacity)
{
    for (int block = 0; block < 2 && block * BLOCK_ENTRIES < capacity; block++)
        ask(reader, target, IB_ATTR_VL_ARBITRATION,
            (first + block) << 16 | (target->node ? target->port.number : 0));
}

static void ask_for_tables(struct reader *reader, struct target *target)
{
    struct qos_port *port = &target->port;
    if (port->unread)
        return;
    if (port->type == QOS_SWITCH)
        port->has_sl2vl = reader->targets.items[target->port0].port.has_sl2vl;
    if (port->has_sl2vl)
        ask_for_sl2vl(reader, target);
    if (port->lanes > 1) {
        ask_for_blocks(reader, target, FIRST_LOW_BLOCK, port->low_capacity);
        ask_for_blocks(reader, target, FIRST_HIGH_BLOCK, target->high_capacity);
    }
}

static void take_port_info(struct target *target, const struct smp *smp)
{
    struct qos_port *port = &target->port;
    port->lanes = lanes_of_code((int)smp_field(smp, IB_PORT_OPER_VLS_F));
    port->own_lanes = lanes_of_code((int)smp_field(smp, IB_PORT_VL_CAP_F));
    port->low_capacity = smp_field(smp, IB_PORT_VL_ARBITRATION_LOW_CAP_F);
    port->has_sl2vl = smp_field(smp, IB_PORT_CAPMASK_F) & CAPABILITY_SL_MAPPING;
    target->high_capacity = smp_field(smp, IB_PORT_VL_ARBITRATION_HIGH_CAP_F);
    target->idle |= port->type != QOS_SWITCH_PORT0 && smp_field(smp, IB_PORT_STATE_F) < PORT_ARMED;
}

static void take_block(struct target *target, const struct smp *smp)
{
    int block = (int)(smp->modifier >> 16);
    bool high = block >= FIRST_HIGH_BLOCK;
    struct vlarb *table = high ? &target->port.high : &target->port.low;
    int left = (high ? target->high_capacity : target->port.low_capacity) -
               (block - 1) % 2 * BLOCK_ENTRIES;
    for (int i = 0; i < MIN(left, BLOCK_ENTRIES); i++)
        if (smp->data[2 * i + 1])
            table->entries[table->count++] =
                (struct vlarb_entry){smp->data[2 * i] & 15, smp->data[2 * i + 1]};
}

static void take(struct target *target, const struct smp *smp)
{
    struct qos_port *port = &target->port;
    if (smp->outcome != MAD_ANSWERED) {
        port->unread |= smp->attribute != IB_ATTR_NODE_DESC;
    } else if (smp->attribute == IB_ATTR_PORT_INFO) {
        take_port_info(target, smp);
    } else if (smp->attribute == IB_ATTR_SWITCH_INFO) {
        target->idle |= !smp_field(smp, IB_SW_ENHANCED_PORT0_F);
    } else if (smp->attribute == IB_ATTR_VL_ARBITRATION) {
        take_block(target, smp);
    } else if (smp->attribute == IB_ATTR_SLVL_TABLE) {
        for (int sl = 0; sl < SL_COUNT; sl++)
            port->sl_lanes[sl] |= 1 << smp_lane(smp, sl);
    } else if (smp->data[0]) {
        snprintf(port->name, sizeof port->name, "%.64s/%d", (const char *)smp->data, port->number);
        text_make_printable(port->name);
    }
}

static void query_all(struct reader *reader, void (*prepare)(struct reader *, struct target *))
{
    for (size_t next = 0; next < reader->targets.count && !*reader->abort;) {
        reader->smps.count = reader->askers.count = 0;
        for (size_t end = MIN(next + PORTS_PER_BATCH, reader->targets.count); next < end; next++)
            if (!reader->targets.items[next].idle)
                prepare(reader, &reader->targets.items[next]);
        smp_batch(reader->mad, reader->smps.items, reader->smps.count);
        for (size_t i = 0; i < reader->smps.count; i++)
            take(reader->askers.items[i], &reader->smps.items[i]);
    }
}

void qos_tables_read(struct mad_port *port, const struct fabric_map *map, bool all_pairs,
                     const atomic_bool *abort, struct qos_survey *survey)
{
    struct reader reader = {.mad = port, .all_pairs = all_pairs, .abort = abort};
    list_targets(&reader, map);
    query_all(&reader, ask_about_port);
    query_all(&reader, ask_for_tables);
    LIST_EACH(target, &reader.targets) {
        const struct target *peer = &reader.targets.items[target->peer];
        target->port.link_lanes = MIN(target->port.own_lanes, peer->port.own_lanes);
        target->port.counts_link = peer > target;
        if (!target->idle)
            *LIST_ADD(survey) = target->port;
    }
    free(reader.targets.items);
    free(reader.smps.items);
    free(reader.askers.items);
}
