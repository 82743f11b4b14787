/* Finishes a routing that kept the old entries. OpenSM gives a new entry the port that is least
 * used by the LIDs that it has dealt with so far, and overlooks the kept ones that follow, so the
 * uplinks would drift apart. It also forgets the entries of a host that is down. */
#include "plugin.h"

#include <stdlib.h>

struct destination destination_of(osm_subn_t *subnet, uint16_t lid)
{
    const osm_port_t *port = osm_get_port_by_lid_ho(subnet, lid);
    const osm_physp_t *far = port && !port->p_node->sw ? port->p_physp->p_remote_physp : NULL;
    return (struct destination){port, far ? far->p_node->sw : NULL};
}

struct lid_range lids_of_host_at(const osm_switch_t *leaf, uint8_t number, const osm_switch_t *sw)
{
    const osm_physp_t *port = osm_node_get_physp_ptr(leaf->p_node, number),
                      *host = port ? port->p_remote_physp : NULL;
    if (!host || host->p_node->sw)
        return (struct lid_range){0};
    size_t first = cl_ntoh16(osm_physp_get_base_lid(host));
    size_t end = first + ((size_t)1 << osm_physp_get_lmc(host));
    return (struct lid_range){first, end > sw->max_lid_ho ? sw->max_lid_ho + 1u : end};
}

static void count_lids(struct lid_range lids, const osm_switch_t *sw, struct tally *tally)
{
    for (size_t lid = lids.first; lid < lids.end; lid++)
        tally->by_exit[sw->new_lft[lid]]++;
}

void count_hosts_on(const osm_switch_t *leaf, const osm_switch_t *sw, struct tally *tally)
{
    for (uint8_t number = 1; number < leaf->num_ports; number++)
        count_lids(lids_of_host_at(leaf, number, sw), sw, tally);
}

bool exit_leads_to(const osm_switch_t *sw, uint8_t exit, const osm_switch_t *leaf)
{
    const osm_switch_t *next = switch_beyond(sw, exit);
    if (!next || !osm_physp_is_healthy(osm_node_get_physp_ptr(sw->p_node, exit)))
        return false;
    if (tree_is_open())
        return tree_allows(sw, next, leaf);
    uint8_t hops = osm_switch_get_hop_count(sw, switch_lid(leaf), exit);
    return hops != OSM_NO_PATH && hops == osm_switch_get_least_hops(sw, switch_lid(leaf));
}

/* Of the exits that the engine allows: the one that carries the fewest of that port's other LIDs,
 * then of the hosts on its leaf, which share the links down to it, and then of all hosts. */
static uint8_t best_exit(const osm_switch_t *sw, struct destination to, const struct tally *all,
                         uint8_t engines_choice)
{
    struct tally own = {0}, leaf = {0};
    count_lids(lids_of_host_at(to.leaf, to.port->p_physp->p_remote_physp->port_num, sw), sw, &own);
    count_hosts_on(to.leaf, sw, &leaf);
    uint8_t best = engines_choice;
    uint64_t least = UINT64_MAX;
    for (uint8_t exit = 1; exit < sw->num_ports; exit++) {
        if (!exit_leads_to(sw, exit, to.leaf))
            continue;
        uint64_t cost = (uint64_t)own.by_exit[exit] << 32 | (uint64_t)leaf.by_exit[exit] << 16 |
                        all->by_exit[exit];
        best = cost < least ? exit : best;
        least = cost < least ? cost : least;
    }
    return best;
}

struct placing {
    struct destination *destinations; /* by LID */
    uint8_t *engines_choices; /* by LID, on the switch in hand; OSM_NO_PATH if it was kept */
    size_t placed;
    bool any_moved; /* an old entry would no longer do */
};

static void place_on(osm_switch_t *sw, struct placing *placing)
{
    struct tally all = {0};
    for (size_t lid = 1; lid <= sw->max_lid_ho; lid++) {
        const osm_switch_t *leaf = placing->destinations[lid].leaf;
        bool changed = sw->new_lft[lid] != sw->lft[lid] && sw->new_lft[lid] != OSM_NO_PATH;
        bool has_choice = changed && leaf && leaf != sw;
        placing->any_moved |= changed && sw->lft[lid] != OSM_NO_PATH;
        placing->engines_choices[lid] = has_choice ? sw->new_lft[lid] : OSM_NO_PATH;
        if (has_choice)
            sw->new_lft[lid] = OSM_NO_PATH;
        all.by_exit[sw->new_lft[lid]] += leaf != NULL;
    }
    for (size_t lid = 1; lid <= sw->max_lid_ho; lid++) {
        if (placing->engines_choices[lid] == OSM_NO_PATH)
            continue;
        sw->new_lft[lid] =
            best_exit(sw, placing->destinations[lid], &all, placing->engines_choices[lid]);
        all.by_exit[sw->new_lft[lid]]++;
        placing->placed++;
    }
}

/* Its leaf drops the packets, since another host may be plugged into that port. The engine checks
 * each entry when the host is back. */
static void keep_absent_hosts(osm_switch_t *sw, const struct destination *destinations)
{
    for (size_t lid = 1; lid < sw->lft_size; lid++)
        if (!destinations[lid].port && switch_beyond(sw, sw->lft[lid]))
            sw->new_lft[lid] = sw->lft[lid];
}

size_t place_routes(osm_subn_t *subnet)
{
    struct placing placing = {calloc(UINT16_MAX + 1, sizeof *placing.destinations),
                              malloc(UINT16_MAX + 1), 0, false};
    if (placing.destinations && placing.engines_choices) {
        for (uint16_t lid = 1; lid <= IB_LID_UCAST_END_HO; lid++)
            placing.destinations[lid] = destination_of(subnet, lid);
        EACH_IN(osm_switch_t, sw, &subnet->sw_guid_tbl) {
            place_on(sw, &placing);
        }
        /* Old routes beside changed ones could close a credit loop. */
        EACH_IN(osm_switch_t, sw, &subnet->sw_guid_tbl) {
            if (!placing.any_moved)
                keep_absent_hosts(sw, placing.destinations);
        }
    }
    free(placing.destinations);
    free(placing.engines_choices);
    return placing.placed;
}
