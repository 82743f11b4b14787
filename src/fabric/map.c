#include "smwarden/fabric/map.h"

struct fabric_map *map_ref(struct fabric_map *map)
{
    if (map)
        map->references++;
    return map;
}

void map_unref(struct fabric_map *map)
{
    if (!map || --map->references > 0)
        return;
    LIST_EACH(node, &map->switches)
        free(node->links);
    free(map->switches.items);
    free(map->ports.items);
    free(map);
}

const struct map_port *map_find_port(const struct fabric_map *map, uint64_t guid)
{
    LIST_EACH(port, &map->ports)
        if (port->guid == guid)
            return port;
    return NULL;
}

int map_find_switch(const struct fabric_map *map, uint64_t guid)
{
    LIST_EACH(node, &map->switches)
        if (node->guid == guid)
            return (int)(node - map->switches.items);
    return -1;
}

struct route map_route_to(const struct fabric_map *map, const struct map_port *port)
{
    struct route route = {0};
    if (port == map->ports.items)
        return route;
    if (port->at_switch < 0)
        return route_extend(&route, map->ports.items[0].number);
    route = map->switches.items[port->at_switch].route;
    return port->switch_port ? route_extend(&route, port->switch_port) : route;
}

bool map_route_around(const struct fabric_map *map, struct location location, struct route *route)
{
    int target = map_find_switch(map, location.switch_guid);
    if (target < 0)
        return false;
    AUTO_FREE bool *seen = xcalloc(map->switches.count, sizeof *seen);
    AUTO_FREE struct visit {
        int index;
        struct route route;
    } *queue = xcalloc(map->switches.count, sizeof *queue);
    size_t count = 1;
    queue[0].route = map->switches.items[0].route;
    seen[0] = true;
    for (const struct visit *at = queue; at < queue + count; at++) {
        const struct map_switch *node = &map->switches.items[at->index];
        *route = at->route;
        if (at->index == target)
            return true;
        for (int port = 1; port <= node->port_count; port++) {
            const struct map_link *link = &node->links[port];
            if (link->to_switch < 0 || seen[link->to_switch] ||
                (link->to_switch == target && link->far_port == location.port))
                continue;
            seen[link->to_switch] = true;
            queue[count++] = (struct visit){link->to_switch, route_extend(&at->route, port)};
        }
    }
    return false;
}

const struct map_port *map_follow(const struct fabric_map *map, int at, map_exit_fn *exit_of,
                                  void *context)
{
    for (int hops = 0; hops < ROUTE_MAX_HOPS && at >= 0; hops++) {
        const struct map_switch *node = &map->switches.items[at];
        int exit = exit_of(at, context);
        if (exit > node->port_count)
            break;
        if (node->links[exit].to_port >= 0)
            return &map->ports.items[node->links[exit].to_port];
        at = node->links[exit].to_switch;
    }
    return NULL;
}

struct location map_location(const struct fabric_map *map, const struct map_port *port)
{
    if (!port || port->at_switch < 0)
        return (struct location){0};
    return (struct location){map->switches.items[port->at_switch].guid, port->switch_port};
}

static uint64_t mix(uint64_t a, uint64_t b)
{
    uint64_t value = (a ^ a >> 29) * 0x9e3779b97f4a7c15 + b;
    return (value ^ value >> 32) * 0x9e3779b97f4a7c15;
}

uint32_t map_outline(const struct fabric_map *map)
{
    /* A sum, because each member finds things in another order. */
    uint64_t sum = 0;
    LIST_EACH(node, &map->switches)
        for (int i = 1; i <= node->port_count; i++)
            if (node->links[i].to_switch >= 0)
                sum += mix(mix(node->guid, i), map->switches.items[node->links[i].to_switch].guid);
    LIST_EACH(port, &map->ports)
        if (port->is_sm)
            sum += mix(port->guid, port->switch_port);
    return (uint32_t)(sum >> 32) | 1;
}

path_capacity map_capacity(uint8_t mtu, struct topo_rate rate)
{
    static const uint8_t codes[TOPO_XDR + 1][13] = {
        [TOPO_SDR] = {[1] = 2, [2] = 5, [4] = 3, [8] = 6, [12] = 4},
        [TOPO_DDR] = {[1] = 5, [2] = 3, [4] = 6, [8] = 7, [12] = 8},
        [TOPO_QDR] = {[1] = 3, [2] = 6, [4] = 7, [8] = 9, [12] = 10},
        [TOPO_FDR] = {[1] = 11, [2] = 19, [4] = 12, [8] = 13, [12] = 14},
        [TOPO_EDR] = {[1] = 15, [2] = 20, [4] = 16, [8] = 17, [12] = 18},
        [TOPO_HDR] = {[1] = 20, [2] = 16, [4] = 17, [8] = 21, [12] = 22},
        [TOPO_NDR] = {[1] = 16, [2] = 17, [4] = 21, [8] = 23, [12] = 24},
        [TOPO_XDR] = {[1] = 17, [2] = 21, [4] = 23},
    };
    return path_capacity_of(mtu, codes[rate.speed][rate.width]);
}
