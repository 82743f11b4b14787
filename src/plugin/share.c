/* Puts links that have come into use to work. A route moves only to an exit that those links have
 * opened, and only while that exit has less than its share. */
#include "plugin.h"

#include <string.h>

struct sharing {
    osm_switch_t *sw;
    const struct new_exits *fresh;
    struct tally all; /* of the hosts' LIDs */
    size_t moved;
};

/* Whether every shortest way to the leaf by that exit crosses a new link. */
static bool is_opened(const struct new_exits *fresh, const osm_switch_t *sw, uint8_t exit,
                      const osm_switch_t *leaf, int hops_left)
{
    const osm_switch_t *next = switch_beyond(sw, exit);
    if (fresh->by_lid[switch_lid(sw)][exit])
        return true;
    if (next == leaf || !hops_left)
        return false;
    for (uint8_t onward = 1; onward < next->num_ports; onward++)
        if (exit_leads_to(next, onward, leaf) &&
            !is_opened(fresh, next, onward, leaf, hops_left - 1))
            return false;
    return true;
}

static uint64_t load_of(const struct sharing *sharing, const struct tally *to_leaf, uint8_t exit)
{
    return (uint64_t)to_leaf->by_exit[exit] << 32 | sharing->all.by_exit[exit];
}

/* Of the leaf's hosts that leave by `from`, the one with the fewest LIDs on `to`. */
static void move_one(osm_switch_t *sw, const osm_switch_t *leaf, uint8_t from, uint8_t to)
{
    size_t chosen = 0, fewest = SIZE_MAX;
    for (uint8_t number = 1; number < leaf->num_ports && fewest; number++) {
        struct lid_range lids = lids_of_host_at(leaf, number, sw);
        size_t candidate = 0, there = 0;
        for (size_t lid = lids.first; lid < lids.end; lid++) {
            candidate = sw->new_lft[lid] == from ? lid : candidate;
            there += sw->new_lft[lid] == to;
        }
        chosen = candidate && there < fewest ? candidate : chosen;
        fewest = candidate && there < fewest ? there : fewest;
    }
    sw->new_lft[chosen] = to;
}

/* Whether ftree's own pattern for the leaf differs only by routes that it gives those exits. */
static bool can_follow_tree(const osm_switch_t *sw, const osm_switch_t *leaf, const uint8_t *opened,
                            size_t count)
{
    for (uint8_t number = 1; number < leaf->num_ports; number++) {
        struct lid_range lids = lids_of_host_at(leaf, number, sw);
        for (size_t lid = lids.first; lid < lids.end; lid++)
            if (sw->new_lft[lid] != tree_choice(sw, lid) &&
                !memchr(opened, tree_choice(sw, lid), count))
                return false;
    }
    return true;
}

static void follow_tree(struct sharing *sharing, const osm_switch_t *leaf)
{
    osm_switch_t *sw = sharing->sw;
    for (uint8_t number = 1; number < leaf->num_ports; number++) {
        struct lid_range lids = lids_of_host_at(leaf, number, sw);
        for (size_t lid = lids.first; lid < lids.end; lid++) {
            sharing->moved += sw->new_lft[lid] != tree_choice(sw, lid);
            sharing->all.by_exit[sw->new_lft[lid]]--;
            sharing->all.by_exit[sw->new_lft[lid] = tree_choice(sw, lid)]++;
        }
    }
}

/* The first round evens out the leaf's own hosts, which share the links down to it. The second
 * deals out what does not divide evenly, by the load of all hosts. */
static void share_leaf(struct sharing *sharing, const osm_switch_t *leaf, bool is_second_round)
{
    osm_switch_t *sw = sharing->sw;
    uint8_t opened[UINT8_MAX];
    size_t count = 0;
    for (uint8_t exit = 1; exit < sw->num_ports; exit++)
        if (exit_leads_to(sw, exit, leaf) &&
            is_opened(sharing->fresh, sw, exit, leaf, IB_SUBNET_PATH_HOPS_MAX))
            opened[count++] = exit;
    if (tree_is_open() && can_follow_tree(sw, leaf, opened, count))
        return follow_tree(sharing, leaf);
    struct tally to_leaf = {0};
    if (count)
        count_hosts_on(leaf, sw, &to_leaf);
    while (count) {
        uint8_t from = 1, to = opened[0];
        for (uint8_t exit = 2; exit < sw->num_ports; exit++)
            from =
                load_of(sharing, &to_leaf, exit) > load_of(sharing, &to_leaf, from) ? exit : from;
        for (const uint8_t *exit = opened; exit < opened + count; exit++)
            to = load_of(sharing, &to_leaf, *exit) < load_of(sharing, &to_leaf, to) ? *exit : to;
        uint32_t *hosts = to_leaf.by_exit, *all = sharing->all.by_exit;
        if (hosts[from] < hosts[to] + 2 &&
            !(is_second_round && hosts[from] > hosts[to] && all[from] >= all[to] + 2))
            return;
        move_one(sw, leaf, from, to);
        hosts[from]--, all[from]--, hosts[to]++, all[to]++;
        sharing->moved++;
    }
}

size_t share_routes(osm_subn_t *subnet, const struct new_exits *fresh)
{
    size_t moved = 0;
    EACH_IN(osm_switch_t, sw, &subnet->sw_guid_tbl) {
        struct sharing sharing = {sw, fresh};
        EACH_IN(osm_switch_t, leaf, &subnet->sw_guid_tbl) {
            count_hosts_on(leaf, sw, &sharing.all);
        }
        for (int round = 0; round < 2; round++)
            EACH_IN(osm_switch_t, leaf, &subnet->sw_guid_tbl) {
                if (leaf != sw && switch_has_hosts(leaf))
                    share_leaf(&sharing, leaf, round);
            }
        moved += sharing.moved;
    }
    return moved;
}
