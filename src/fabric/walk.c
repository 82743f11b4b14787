#include "smwarden/fabric/map.h"

#include "smwarden/base/clock.h"

/* No subnet has more ports than unicast LIDs; past that, something is inventing GUIDs. */
enum {
    PORT_LIMIT = 0xbfff
};

struct walk {
    struct mad_port *port;
    struct fabric_map *map;
};

static void take_description(const struct smp *smp, char description[SMP_DATA_SIZE + 1])
{
    memset(description, 0, SMP_DATA_SIZE + 1);
    if (smp->outcome == MAD_ANSWERED)
        memcpy(description, smp->data, SMP_DATA_SIZE);
    text_make_printable(description);
}

void read_description(struct mad_port *port, struct route route,
                      char description[SMP_DATA_SIZE + 1])
{
    struct smp smp = smp_get(route, IB_ATTR_NODE_DESC, 0);
    smp_call(port, &smp);
    take_description(&smp, description);
}

static void take_port_info(struct map_port *port, const struct smp *info)
{
    port->lid = smp_field(info, IB_PORT_LID_F);
    port->lmc = smp_field(info, IB_PORT_LMC_F);
    port->state = smp_field(info, IB_PORT_STATE_F);
    port->is_sm = smp_field(info, IB_PORT_CAPMASK_F) & CAPABILITY_IS_SM;
}

static int add_port(struct fabric_map *map, const struct smp *node_info, int at_switch,
                    int switch_port)
{
    uint8_t type = smp_field(node_info, IB_NODE_TYPE_F);
    *LIST_ADD(&map->ports) = (struct map_port){
        .guid = smp_field64(node_info, IB_NODE_PORT_GUID_F),
        .at_switch = at_switch,
        .switch_port = switch_port,
        .number = type == IB_NODE_SWITCH ? 0 : smp_field(node_info, IB_NODE_LOCAL_PORT_F),
        .node_type = type,
    };
    return (int)map->ports.count - 1;
}

static int find_or_add_switch(struct fabric_map *map, const struct smp *node_info)
{
    uint64_t guid = smp_field64(node_info, IB_NODE_GUID_F);
    int index = map_find_switch(map, guid);
    if (index >= 0)
        return index;
    struct map_switch *node = LIST_ADD(&map->switches);
    *node = (struct map_switch){.guid = guid,
                                .route = node_info->route,
                                .port_count = (int)smp_field(node_info, IB_NODE_NPORTS_F)};
    node->links = xcalloc(node->port_count + 1, sizeof *node->links);
    for (int i = 0; i <= node->port_count; i++)
        node->links[i] = (struct map_link){.to_switch = -1, .to_port = -1};
    index = (int)map->switches.count - 1;
    node->links[0].to_port = add_port(map, node_info, index, 0);
    return index;
}

static void join_switches(struct fabric_map *map, int index, int number,
                          const struct smp *node_info)
{
    int other = find_or_add_switch(map, node_info);
    int far_port = (int)smp_field(node_info, IB_NODE_LOCAL_PORT_F);
    struct map_switch *switches = map->switches.items;
    if (far_port < 1 || far_port > switches[other].port_count)
        return;
    switches[index].links[number].to_switch = other;
    switches[index].links[number].far_port = far_port;
    switches[other].links[far_port].to_switch = index;
    switches[other].links[far_port].far_port = number;
}

/* Reads the switch's own attributes and the state of its ports. */
static void read_switch(struct walk *walk, struct map_switch *node)
{
    size_t count = node->port_count + 3;
    AUTO_FREE struct smp *smps = xcalloc(count, sizeof *smps);
    for (int i = 0; i <= node->port_count; i++)
        smps[i] = smp_get(node->route, IB_ATTR_PORT_INFO, i);
    struct smp *description = &smps[count - 2], *info = &smps[count - 1];
    *description = smp_get(node->route, IB_ATTR_NODE_DESC, 0);
    *info = smp_get(node->route, IB_ATTR_SWITCH_INFO, 0);
    /* One question first, so that a switch that has gone costs one timeout and not dozens. */
    if (!smp_call(walk->port, info)) {
        walk->map->whole = false;
        return;
    }
    smp_batch(walk->port, smps, count - 1);
    take_description(description, node->description);
    node->top_lid = smp_field(info, IB_SW_LINEAR_FDB_TOP_F);
    take_port_info(&walk->map->ports.items[node->links[0].to_port], &smps[0]);
    for (int i = 0; i <= node->port_count; i++) {
        node->links[i].state = smp_field(&smps[i], IB_PORT_STATE_F);
        walk->map->whole &= smps[i].outcome != MAD_LOST;
    }
}

/* Reads the end ports from `first` on, except those of switches. */
static void read_end_ports(struct walk *walk, size_t first)
{
    struct fabric_map *map = walk->map;
    AUTO_FREE struct smp *smps = xcalloc(map->ports.count - first, sizeof *smps);
    size_t count = 0;
    for (struct map_port *port = map->ports.items + first;
         port < map->ports.items + map->ports.count; port++)
        if (port->node_type != IB_NODE_SWITCH)
            smps[count++] = smp_get(map_route_to(map, port), IB_ATTR_PORT_INFO, port->number);
    map->mute_links += (int)(count - smp_batch(walk->port, smps, count));
    const struct smp *info = smps;
    for (struct map_port *port = map->ports.items + first;
         port < map->ports.items + map->ports.count; port++)
        if (port->node_type != IB_NODE_SWITCH)
            take_port_info(port, info++);
}

static void explore(struct walk *walk, int index)
{
    struct fabric_map *map = walk->map;
    struct map_switch *node = &map->switches.items[index];
    read_switch(walk, node);
    AUTO_FREE struct smp *smps = xcalloc(node->port_count, sizeof *smps);
    size_t count = 0, first_port = map->ports.count;
    for (int i = 1; i <= node->port_count && node->route.hops < ROUTE_MAX_HOPS; i++)
        if (node->links[i].state >= PORT_INIT && node->links[i].to_switch < 0 &&
            node->links[i].to_port < 0)
            smps[count++] = smp_get(route_extend(&node->route, i), IB_ATTR_NODE_INFO, 0);
    map->mute_links += (int)(count - smp_batch(walk->port, smps, count));
    for (const struct smp *smp = smps; smp < smps + count; smp++) {
        int number = smp->route.ports[smp->route.hops - 1];
        if (smp->outcome != MAD_ANSWERED)
            continue;
        if (smp_field(smp, IB_NODE_TYPE_F) == IB_NODE_SWITCH)
            join_switches(map, index, number, smp);
        else
            map->switches.items[index].links[number].to_port = add_port(map, smp, index, number);
    }
    read_end_ports(walk, first_port);
}

static void take_first_hop(struct walk *walk)
{
    struct fabric_map *map = walk->map;
    struct smp hop =
        smp_get(route_extend(&(struct route){0}, map->ports.items[0].number), IB_ATTR_NODE_INFO, 0);
    if (map->ports.items[0].state < PORT_INIT || !smp_call(walk->port, &hop)) {
        map->whole = false;
    } else if (smp_field(&hop, IB_NODE_TYPE_F) != IB_NODE_SWITCH) {
        read_end_ports(walk, add_port(map, &hop, -1, 0));
    } else {
        int index = find_or_add_switch(map, &hop),
            number = (int)smp_field(&hop, IB_NODE_LOCAL_PORT_F);
        if (number < 1 || number > map->switches.items[index].port_count)
            return;
        map->ports.items[0].at_switch = index;
        map->ports.items[0].switch_port = number;
        map->switches.items[index].links[number].to_port = 0;
    }
}

struct fabric_map *map_walk(struct mad_port *port, const atomic_bool *abort)
{
    int64_t started = clock_ms();
    struct smp self = smp_get((struct route){0}, IB_ATTR_NODE_INFO, 0);
    if (!smp_call(port, &self))
        return NULL;
    struct fabric_map *map = xcalloc(1, sizeof *map);
    *map = (struct fabric_map){.whole = true, .started = started, .references = 1};
    struct walk walk = {port, map};
    add_port(map, &self, -1, 0);
    if (map->ports.items[0].node_type == IB_NODE_SWITCH) {
        map->ports.count = 0;
        find_or_add_switch(map, &self);
    } else {
        read_end_ports(&walk, 0);
        take_first_hop(&walk);
    }
    for (size_t i = 0; i < map->switches.count; i++) {
        if ((abort && *abort) || map->ports.count > PORT_LIMIT) {
            map->whole = false;
            break;
        }
        explore(&walk, (int)i);
    }
    map->finished = clock_ms();
    return map;
}
