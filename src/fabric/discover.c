#include "smwarden/fabric/discover.h"

enum {
    PORTS_PER_BATCH = 256,
    VENDOR_NVIDIA = 0x02c9,
    VENDOR_BULL = 0x119f,
    FDR10_ACTIVE = 1,
};

static size_t count_gaps(const struct fabric_map *map)
{
    size_t gaps = (size_t)map->mute_links + !map->whole;
    LIST_EACH(node, &map->switches)
        gaps += !*node->description;
    return gaps;
}

/* A lost MAD must not pass for a lost host, so a map with gaps gets a second opinion. */
static void settle_map(struct discovery *discovery)
{
    if (!discovery->map)
        discovery->map = map_walk(discovery->port, discovery->abort);
    struct fabric_map *first = discovery->map;
    if (!first || !count_gaps(first))
        return;
    struct fabric_map *second = map_walk(discovery->port, discovery->abort);
    bool better = second && (second->ports.count >= first->ports.count ||
                             (second->whole && count_gaps(second) <= count_gaps(first)));
    discovery->map = better ? second : first;
    map_unref(better ? first : second);
}

static uint8_t state_of(int port_state)
{
    static const uint8_t states[16] = {
        [PORT_INIT] = TOPO_INIT, [PORT_ARMED] = TOPO_ARMED, [PORT_ACTIVE] = TOPO_ACTIVE};
    return states[port_state];
}

static void add_node(struct topology *topology, const struct map_port *found)
{
    enum topo_kind kind = found->node_type == IB_NODE_SWITCH   ? TOPO_SWITCH
                          : found->node_type == IB_NODE_ROUTER ? TOPO_ROUTER
                                                               : TOPO_ADAPTER;
    struct topo_node *node = found->node_guid ? topo_add(topology, found->node_guid, kind) : NULL;
    if (!node || node->kind != kind)
        return;
    topo_add_port(node, MIN(found->node_ports, TOPO_LAST_PORT));
    node->described = true;
    node->vendor_id = found->vendor_id;
    node->device_id = found->device_id;
    /* Of two ports with one GUID, the first gets the cable, and so keeps its LID. */
    if (found->number > node->port_count || node->ports[found->number].guid)
        return;
    struct topo_port *port = &node->ports[found->number];
    port->lid = found->lid;
    port->lmc = found->lmc;
    if (kind != TOPO_SWITCH) {
        port->guid = found->guid;
        port->state = state_of(found->state);
    }
}

/* The node, if the graph has it and that port of it. */
static struct topo_node *node_with_port(const struct topology *topology, uint64_t guid, int number)
{
    struct topo_node *node = topo_find(topology, guid);
    return node && number >= 1 && number <= node->port_count ? node : NULL;
}

static void add_cable(struct topology *topology, uint64_t guid, int number, uint64_t far_guid,
                      int far_number, struct topo_rate rate)
{
    struct topo_node *node = node_with_port(topology, guid, number),
                     *peer = node_with_port(topology, far_guid, far_number);
    if (node && peer && !topo_connect(node, number, peer, far_number, rate))
        topo_note(&topology->notes,
                  "two cables claim to lead to " GUID_FORMAT " port %d; is that GUID duplicated?",
                  far_guid, far_number);
}

static void add_switch_links(struct topology *topology, const struct fabric_map *map,
                             const struct map_switch *found)
{
    struct topo_node *node = topo_find(topology, found->guid);
    if (!node || node->kind != TOPO_SWITCH)
        return;
    topo_describe(node, found->description, SMP_DATA_SIZE);
    for (int number = 1; number <= MIN(found->port_count, node->port_count); number++) {
        const struct map_link *link = &found->links[number];
        node->ports[number].state = state_of(link->state);
        if (link->to_switch >= 0) {
            add_cable(topology, found->guid, number, map->switches.items[link->to_switch].guid,
                      link->far_port, link->rate);
        } else if (link->to_port >= 0) {
            const struct map_port *end = &map->ports.items[link->to_port];
            add_cable(topology, found->guid, number, end->node_guid, end->number,
                      topo_rate_lower(link->rate, end->rate));
        }
    }
}

static struct topology *graph_of(const struct fabric_map *map)
{
    struct topology *topology = topo_new();
    const struct map_port *ports = map->ports.items;
    LIST_EACH(port, &map->ports)
        add_node(topology, port);
    LIST_EACH(node, &map->switches)
        add_switch_links(topology, map, node);
    if (!map->switches.count)
        add_cable(topology, ports[0].node_guid, ports[0].number, ports[1].node_guid,
                  ports[1].number, topo_rate_lower(ports[0].rate, ports[1].rate));
    return topology;
}

/* Asks what the graph lacks about the node of that port. FDR10 shows only in a vendor's attribute,
 * which is asked at one end of a link. */
static void list_questions(const struct topo_node *node, struct route route, struct smp *smps,
                           size_t *count)
{
    if (node->kind != TOPO_SWITCH && !*node->description)
        smps[(*count)++] = smp_get(route, IB_ATTR_NODE_DESC, 0);
    if (node->vendor_id != VENDOR_NVIDIA && node->vendor_id != VENDOR_BULL)
        return;
    EACH_LINK(port, node)
        if (port->listed && port->rate.speed == TOPO_QDR)
            smps[(*count)++] =
                smp_get(route, IB_ATTR_MLNX_EXT_PORT_INFO, topo_port_number(node, port));
}

static void take_answer(struct topo_node *node, const struct smp *smp)
{
    if (smp->attribute == IB_ATTR_NODE_DESC) {
        topo_describe(node, (const char *)smp->data, SMP_DATA_SIZE);
    } else if (smp_field(smp, IB_MLNX_EXT_PORT_LINK_SPEED_ACTIVE_F) & FDR10_ACTIVE) {
        struct topo_port *port = &node->ports[smp->modifier];
        port->rate.speed = port->peer->ports[port->peer_port].rate.speed = TOPO_FDR10;
    }
}

/* False if an SMP was lost. */
static bool ask_nodes(struct discovery *discovery, struct topology *topology)
{
    const struct fabric_map *map = discovery->map;
    size_t room = PORTS_PER_BATCH + 1 + TOPO_LAST_PORT;
    AUTO_FREE struct smp *smps = xcalloc(room, sizeof *smps);
    AUTO_FREE struct topo_node **asked = xcalloc(room, sizeof *asked);
    bool whole = true;
    for (size_t next = 0; next < map->ports.count && !*discovery->abort;) {
        size_t count = 0;
        for (; next < map->ports.count && count < PORTS_PER_BATCH; next++) {
            const struct map_port *port = &map->ports.items[next];
            struct topo_node *node = topo_find(topology, port->node_guid);
            size_t first = count;
            if (node)
                list_questions(node, map_route_to(map, port), smps, &count);
            while (first < count)
                asked[first++] = node;
        }
        smp_batch(discovery->port, smps, count);
        for (size_t i = 0; i < count; i++) {
            whole &= smps[i].outcome != MAD_LOST;
            if (smps[i].outcome == MAD_ANSWERED)
                take_answer(asked[i], &smps[i]);
        }
    }
    return whole;
}

static void note_mute_ports(struct topology *topology)
{
    LIST_EACH(node, &topology->switches)
        for (int number = 1; number <= (*node)->port_count; number++)
            if (!(*node)->ports[number].peer && (*node)->ports[number].state)
                topo_note(&topology->notes, "%s/%d has a link, but nothing answers beyond it",
                          (*node)->name, number);
}

/* NULL if nothing answers. */
static struct topology *read_graph(struct discovery *discovery)
{
    if (map_is_of_fabric(discovery->map) && !count_gaps(discovery->map)) {
        struct topology *topology = graph_of(discovery->map);
        if (ask_nodes(discovery, topology))
            return topology;
        /* A host that has left since the walk would stay in the graph, without its name. */
        topo_free(topology);
        map_unref(discovery->map);
        discovery->map = NULL;
    }
    settle_map(discovery);
    if (!map_is_of_fabric(discovery->map))
        return NULL;
    struct topology *topology = graph_of(discovery->map);
    if (!ask_nodes(discovery, topology))
        ask_nodes(discovery, topology);
    return topology;
}

static struct topology *read_graph_quickly(struct discovery *discovery)
{
    if (discovery->map->ports.count < 2)
        return NULL;
    struct topology *topology = graph_of(discovery->map);
    LIST_EACH(node, &topology->nodes) {
        const struct topo_node *known = topo_find(discovery->known, (*node)->guid);
        if (known && !*(*node)->description)
            topo_describe(*node, known->description, SIZE_MAX);
    }
    ask_nodes(discovery, topology);
    return topology;
}

struct topology *discover_fabric(struct discovery *discovery, struct error *error)
{
    AUTO_NAME_MAP struct topo_name_map names = {0};
    /* Going on without the map would rename hosts in the exports. */
    if (discovery->names_path && *discovery->names_path &&
        !topo_name_map_load(discovery->names_path, &names, error)) {
        if (!discovery->known)
            return NULL;
        topo_name_map_borrow(discovery->known, &names);
    }
    struct topology *topology =
        discovery->known ? read_graph_quickly(discovery) : read_graph(discovery);
    if (topology) {
        topo_finish(topology, &names);
        note_mute_ports(topology);
    }
    if (*discovery->abort) {
        topo_free(topology);
        return FAIL_NULL(error, DISCOVERY_ABORTED);
    }
    if (!topology)
        return FAIL_NULL(error, DISCOVERY_FOUND_NOTHING);
    return topology;
}

/* An aggregation node, which must not make its switch a leaf, is on that switch's last port. */
static void describe_last_ports(struct mad_port *port, const struct fabric_map *map,
                                struct topology *topology)
{
    AUTO_FREE struct smp *smps = xcalloc(map->switches.count + 1, sizeof *smps);
    AUTO_FREE struct topo_node **asked = xcalloc(map->switches.count + 1, sizeof *asked);
    size_t count = 0;
    LIST_EACH(node, &map->switches) {
        int last = node->port_count ? node->links[node->port_count].to_port : -1;
        const struct map_port *end = last < 0 ? NULL : &map->ports.items[last];
        if (end && (asked[count] = topo_find(topology, end->node_guid)))
            smps[count++] = smp_get(map_route_to(map, end), IB_ATTR_NODE_DESC, 0);
    }
    smp_batch(port, smps, count);
    for (size_t i = 0; i < count; i++)
        if (smps[i].outcome == MAD_ANSWERED)
            take_answer(asked[i], &smps[i]);
}

struct topology *discover_outline(struct mad_port *port, const struct fabric_map *map)
{
    struct topology *topology = map->switches.count ? graph_of(map) : topo_new();
    describe_last_ports(port, map, topology);
    topo_finish(topology, NULL);
    return topology;
}
