/* Reading the switches' multicast tables. */
#include "smwarden/fabric/tables.h"

enum {
    GROUPS_PER_BLOCK = 32,
    PORTS_PER_MASK = 16,
    POSITION_SHIFT = 28,
};

/* Not every switch has a top. */
static size_t groups_of(const struct smp *info)
{
    size_t top = smp_field(info, IB_SW_MCAST_FDB_TOP_F);
    return top ? MAX(top + 1, UNICAST_LIDS) - UNICAST_LIDS : smp_field(info, IB_SW_MCAST_FDB_CAP_F);
}

static bool has_port(const struct smp *block, size_t group, int number)
{
    const uint8_t *mask = block->data + 2 * (group % GROUPS_PER_BLOCK);
    return (mask[0] << 8 | mask[1]) >> number % PORTS_PER_MASK & 1;
}

/* A switch that a new master has left out of a tree keeps its old entries, so both ends count. */
bool tables_groups_cross(struct mad_port *port, const struct fabric_map *map, int index, int number)
{
    const struct map_link *link = &map->switches.items[index].links[number];
    if (link->to_switch < 0)
        return false;
    const struct route routes[] = {map->switches.items[index].route,
                                   map->switches.items[link->to_switch].route};
    const int numbers[] = {number, link->far_port};
    struct smp infos[] = {smp_get(routes[0], IB_ATTR_SWITCH_INFO, 0),
                          smp_get(routes[1], IB_ATTR_SWITCH_INFO, 0)};
    if (smp_batch(port, infos, 2) < 2)
        return true;
    size_t groups = MIN(groups_of(&infos[0]), groups_of(&infos[1])),
           count = 2 * ((groups + GROUPS_PER_BLOCK - 1) / GROUPS_PER_BLOCK);
    AUTO_FREE struct smp *blocks = xcalloc(count + 1, sizeof *blocks);
    for (size_t i = 0; i < count; i++)
        blocks[i] = smp_get(routes[i % 2], IB_ATTR_MULTICASTFORWTBL,
                            (uint32_t)(numbers[i % 2] / PORTS_PER_MASK) << POSITION_SHIFT | i / 2);
    bool crosses = smp_batch(port, blocks, count) < count;
    for (size_t group = 0; group < groups && !crosses; group++) {
        const struct smp *pair = &blocks[2 * (group / GROUPS_PER_BLOCK)];
        crosses = has_port(&pair[0], group, numbers[0]) && has_port(&pair[1], group, numbers[1]);
    }
    return crosses;
}
