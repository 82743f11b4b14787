#include "smwarden/fabric/map.h"

#include "smwarden/base/clock.h"

enum {
    /* No subnet has more ports than unicast LIDs; past that, something is inventing GUIDs. */
    PORT_LIMIT = 0xbfff,
    MASK_2_HAS_XDR = 1 << 11,
    /* LinkSpeedExtActive2, which older libibmad has no name for. */
    XDR_BYTE = 56,
    XDR_BITS = 0x60,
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

static uint16_t capabilities_2_of(const struct smp *info)
{
    return smp_field(info, IB_PORT_CAPMASK_F) & CAPABILITY_MASK_2
               ? smp_field(info, IB_PORT_CAPMASK2_F)
               : 0;
}

/* On a switch, only port 0 says which speeds the switch knows of: `capabilities` is its PortInfo.
 */
static struct topo_rate rate_of(const struct smp *info, const struct smp *capabilities)
{
    static const uint8_t lanes[UINT8_MAX + 1] = {[1] = 1, [2] = 4, [4] = 8, [8] = 12, [16] = 2};
    static const uint8_t basic[16] = {[1] = TOPO_SDR, [2] = TOPO_DDR, [4] = TOPO_QDR};
    static const uint8_t extended[16] = {
        [1] = TOPO_FDR, [2] = TOPO_EDR, [4] = TOPO_HDR, [8] = TOPO_NDR};
    uint32_t mask = smp_field(capabilities, IB_PORT_CAPMASK_F);
    uint32_t code = smp_field(info, IB_PORT_LINK_SPEED_EXT_ACTIVE_F);
    struct topo_rate rate = {lanes[smp_field(info, IB_PORT_LINK_WIDTH_ACTIVE_F)],
                             basic[smp_field(info, IB_PORT_LINK_SPEED_ACTIVE_F)]};
    if ((capabilities_2_of(capabilities) & MASK_2_HAS_XDR) && (info->data[XDR_BYTE] & XDR_BITS))
        rate.speed = TOPO_XDR;
    else if ((mask & CAPABILITY_EXTENDED_SPEEDS) && code)
        rate.speed = extended[code];
    return rate;
}

static void take_port_info(struct map_port *port, const struct smp *info)
{
    port->lid = smp_field(info, IB_PORT_LID_F);
    port->lmc = smp_field(info, IB_PORT_LMC_F);
    port->state = smp_field(info, IB_PORT_STATE_F);
    port->rate = rate_of(info, info);
    port->mtu = smp_field(info, IB_PORT_MTU_CAP_F);
    port->capabilities = smp_field(info, IB_PORT_CAPMASK_F);
    port->capabilities_2 = capabilities_2_of(info);
    port->is_sm = port->capabilities & CAPABILITY_IS_SM;
}

static int add_port(struct fabric_map *map, const struct smp *node_info, int at_switch,
                    int switch_port)
{
    uint8_t type = smp_field(node_info, IB_NODE_TYPE_F);
    *LIST_ADD(&map->ports) = (struct map_port){
        .guid = smp_field64(node_info, IB_NODE_PORT_GUID_F),
        .node_guid = smp_field64(node_info, IB_NODE_GUID_F),
        .vendor_id = smp_field(node_info, IB_NODE_VENDORID_F),
        .device_id = smp_field(node_info, IB_NODE_DEVID_F),
        .node_ports = smp_field(node_info, IB_NODE_NPORTS_F),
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

/* Takes the answers to what read_switches asked. Returns those of the next switch. */
static const struct smp *take_switch(struct fabric_map *map, struct map_switch *node,
                                     const struct smp *smps)
{
    const struct smp *info = &smps[0], *description = &smps[1], *ports = &smps[2];
    map->whole &= info->outcome == MAD_ANSWERED;
    node->top_lid = smp_field(info, IB_SW_LINEAR_FDB_TOP_F);
    node->lid_capacity = smp_field(info, IB_SW_LINEAR_FDB_CAP_F);
    take_description(description, node->description);
    take_port_info(&map->ports.items[node->links[0].to_port], &ports[0]);
    for (int i = 0; i <= node->port_count; i++) {
        node->links[i].state = smp_field(&ports[i], IB_PORT_STATE_F);
        node->links[i].is_disabled = smp_field(&ports[i], IB_PORT_PHYS_STATE_F) == PHYS_DISABLED;
        node->links[i].mtu = smp_field(&ports[i], IB_PORT_MTU_CAP_F);
        node->links[i].rate = rate_of(&ports[i], &ports[0]);
        map->whole &= ports[i].outcome != MAD_LOST;
    }
    return ports + node->port_count + 1;
}

/* Reads the switches' own attributes and the state of their ports. */
static void read_switches(struct walk *walk, size_t first, size_t end)
{
    struct map_switch *nodes = walk->map->switches.items;
    LIST(struct smp) smps = {0};
    for (size_t index = first; index < end; index++) {
        *LIST_ADD(&smps) = smp_get(nodes[index].route, IB_ATTR_SWITCH_INFO, 0);
        *LIST_ADD(&smps) = smp_get(nodes[index].route, IB_ATTR_NODE_DESC, 0);
        for (int i = 0; i <= nodes[index].port_count; i++)
            *LIST_ADD(&smps) = smp_get(nodes[index].route, IB_ATTR_PORT_INFO, i);
    }
    smp_batch(walk->port, smps.items, smps.count);
    const struct smp *answers = smps.items;
    for (size_t index = first; index < end; index++)
        answers = take_switch(walk->map, &nodes[index], answers);
    free(smps.items);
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

/* Adds what is cabled to the switches. */
static void follow_links(struct walk *walk, size_t first, size_t end)
{
    struct fabric_map *map = walk->map;
    LIST(struct smp) smps = {0};
    LIST(int) origins = {0}; /* beside `smps` */
    for (size_t index = first; index < end; index++) {
        const struct map_switch *node = &map->switches.items[index];
        for (int i = 1; i <= node->port_count && node->route.hops < ROUTE_MAX_HOPS; i++) {
            const struct map_link *link = &node->links[i];
            if (link->state < PORT_INIT || link->to_switch >= 0 || link->to_port >= 0)
                continue;
            *LIST_ADD(&smps) = smp_get(route_extend(&node->route, i), IB_ATTR_NODE_INFO, 0);
            *LIST_ADD(&origins) = (int)index;
        }
    }
    map->mute_links += (int)(smps.count - smp_batch(walk->port, smps.items, smps.count));
    LIST_EACH(smp, &smps) {
        int index = origins.items[smp - smps.items], number = smp->route.ports[smp->route.hops - 1];
        if (smp->outcome != MAD_ANSWERED)
            continue;
        if (smp_field(smp, IB_NODE_TYPE_F) == IB_NODE_SWITCH)
            join_switches(map, index, number, smp);
        else
            map->switches.items[index].links[number].to_port = add_port(map, smp, index, number);
    }
    free(smps.items);
    free(origins.items);
}

static void explore(struct walk *walk, size_t first, size_t end)
{
    size_t first_port = walk->map->ports.count;
    read_switches(walk, first, end);
    follow_links(walk, first, end);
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
    for (size_t first = 0, end; first < map->switches.count; first = end) {
        if ((abort && *abort) || map->ports.count > PORT_LIMIT) {
            map->whole = false;
            break;
        }
        end = MIN(first + SWITCHES_PER_BATCH, map->switches.count);
        explore(&walk, first, end);
    }
    map->finished = clock_ms();
    return map;
}
