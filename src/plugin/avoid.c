/* Keeps routes off the links and switches that the supervisor lists. The engine is shown the fabric
 * without them, so it routes as it will once they are gone. OpenSM holds its lock from the count of
 * hops to the end of the tables, so nothing else sees that fabric. */
#include "plugin.h"

#include <stdlib.h>

#define GAVE_UP SIZE_MAX

struct cable {
    osm_physp_t *near, *far;
};

static struct {
    struct cable *cables; /* those that are listed, and then the others */
    size_t cable_count, listed_count;
    osm_switch_t **drained;
    size_t drained_count;
} hidden;
static uint64_t list_hash; /* zero if there is none */

static void hide_cable(osm_switch_t *sw, uint8_t number)
{
    if (!hidden.cables || !switch_beyond(sw, number))
        return;
    osm_physp_t *near = osm_node_get_physp_ptr(sw->p_node, number), *far = near->p_remote_physp;
    hidden.cables[hidden.cable_count++] = (struct cable){near, far};
    near->p_remote_physp = far->p_remote_physp = NULL;
}

/* One with hosts stays, since they would be cut off. */
static void hide_switch(osm_subn_t *subnet, osm_switch_t *sw)
{
    if (switch_has_hosts(sw) || !switch_lid(sw))
        return;
    cl_qmap_remove_item(&subnet->sw_guid_tbl, &sw->map_item);
    cl_qmap_remove_item(&subnet->node_guid_tbl, &sw->p_node->map_item);
    hidden.drained[hidden.drained_count++] = sw;
    for (uint8_t number = 1; number < sw->num_ports; number++)
        hide_cable(sw, number);
}

static void hide_listed(osm_subn_t *subnet, FILE *list, bool whole_switches)
{
    char line[80], *rest;
    rewind(list);
    while (fgets(line, sizeof line, list)) {
        osm_switch_t *sw = osm_get_switch_by_guid(subnet, cl_hton64(strtoull(line, &rest, 0)));
        uint8_t number = strtoul(rest, &rest, 0);
        const osm_switch_t *far = sw ? switch_beyond(sw, number) : NULL;
        if (sw && !number && whole_switches)
            hide_switch(subnet, sw);
        else if (far && osm_node_get_node_guid(far->p_node) == cl_hton64(strtoull(rest, NULL, 0)))
            hide_cable(sw, number);
    }
}

bool avoid_hide(osm_subn_t *subnet)
{
    size_t switches = cl_qmap_count(&subnet->sw_guid_tbl) + 1;
    hidden.cables = calloc(switches * UINT8_MAX, sizeof *hidden.cables);
    hidden.drained = calloc(switches, sizeof *hidden.drained);
    hidden.cable_count = hidden.drained_count = 0;
    FILE *list = hidden.cables && hidden.drained ? supervisor_open_avoided(subnet) : NULL;
    if (!list)
        return false;
    hide_listed(subnet, list, false);
    hidden.listed_count = hidden.cable_count;
    hide_listed(subnet, list, true);
    fclose(list);
    return hidden.cable_count || hidden.drained_count;
}

static void route_like(osm_switch_t *sw, uint16_t lid, const osm_physp_t *last_hop)
{
    const osm_switch_t *neighbour = last_hop->p_node->sw;
    sw->new_lft[lid] = sw == neighbour ? last_hop->port_num : sw->new_lft[switch_lid(neighbour)];
    sw->max_lid_ho = lid > sw->max_lid_ho ? lid : sw->max_lid_ho; /* ftree lowers it */
}

static bool is_routed(const osm_switch_t *sw)
{
    return sw->new_lft[switch_lid(sw)] == 0;
}

/* Management packets reach it by one link, as if it were a host of the switch beyond. */
static bool route_to_drained(osm_subn_t *subnet, const osm_physp_t *own, const osm_physp_t *far)
{
    osm_switch_t *drained = own->p_node->sw;
    const osm_switch_t *neighbour = far->p_node->sw;
    uint16_t lid = switch_lid(drained);
    if (is_routed(drained) || !is_routed(neighbour))
        return false;
    EACH_IN(osm_switch_t, sw, &subnet->sw_guid_tbl) {
        route_like(sw, lid, far);
    }
    for (size_t i = 0; i < hidden.drained_count; i++)
        if (is_routed(hidden.drained[i]))
            route_like(hidden.drained[i], lid, far);
    for (size_t other = 1; other <= neighbour->max_lid_ho && other <= drained->max_lid_ho; other++)
        drained->new_lft[other] =
            neighbour->new_lft[other] == OSM_NO_PATH ? OSM_NO_PATH : own->port_num;
    drained->new_lft[lid] = 0;
    return true;
}

static unsigned hops_from(osm_subn_t *subnet, const osm_switch_t *sw, uint16_t lid)
{
    const osm_switch_t *leaf = destination_of(subnet, lid).leaf;
    bool has_route = leaf && lid <= sw->max_lid_ho && sw->new_lft[lid] != OSM_NO_PATH;
    return has_route ? osm_switch_get_least_hops(sw, switch_lid(leaf)) : OSM_NO_PATH;
}

/* Its table is written along with the others, so packets still cross it as a drain begins, and
 * already as one ends. They go on by the nearest neighbour, and by their old exit if that is one.
 */
static void route_through_drained(osm_subn_t *subnet, osm_switch_t *drained)
{
    const osm_switch_t *beyond[UINT8_MAX + 1] = {0};
    for (const struct cable *cable = hidden.cables + hidden.listed_count;
         cable < hidden.cables + hidden.cable_count; cable++) {
        if (cable->near->p_node->sw == drained)
            beyond[cable->near->port_num] = cable->far->p_node->sw;
        else if (cable->far->p_node->sw == drained)
            beyond[cable->far->port_num] = cable->near->p_node->sw;
    }
    for (uint16_t lid = 1; lid <= drained->max_lid_ho; lid++) {
        unsigned least = OSM_NO_PATH;
        for (uint8_t exit = 1; exit < drained->num_ports; exit++) {
            unsigned hops = beyond[exit] ? hops_from(subnet, beyond[exit], lid) : OSM_NO_PATH;
            if (hops < least || (hops == least && hops != OSM_NO_PATH && exit == drained->lft[lid]))
                drained->new_lft[lid] = exit;
            least = hops < least ? hops : least;
        }
    }
}

/* One that hangs off other drained switches is reached through those. */
void avoid_finish_tables(osm_subn_t *subnet)
{
    for (bool any = true; any;) {
        any = false;
        for (size_t i = hidden.listed_count; i < hidden.cable_count; i++)
            any |= route_to_drained(subnet, hidden.cables[i].near, hidden.cables[i].far) ||
                   route_to_drained(subnet, hidden.cables[i].far, hidden.cables[i].near);
    }
    for (size_t i = 0; i < hidden.drained_count; i++) {
        route_through_drained(subnet, hidden.drained[i]);
        hidden.drained[i]->new_lft[switch_lid(hidden.drained[i])] = 0;
    }
}

void avoid_reveal(osm_subn_t *subnet)
{
    for (size_t i = 0; i < hidden.cable_count; i++) {
        hidden.cables[i].near->p_remote_physp = hidden.cables[i].far;
        hidden.cables[i].far->p_remote_physp = hidden.cables[i].near;
    }
    for (size_t i = 0; i < hidden.drained_count; i++) {
        osm_node_t *node = hidden.drained[i]->p_node;
        cl_qmap_insert(&subnet->sw_guid_tbl, osm_node_get_node_guid(node), &node->sw->map_item);
        cl_qmap_insert(&subnet->node_guid_tbl, osm_node_get_node_guid(node), &node->map_item);
    }
    free(hidden.cables);
    free(hidden.drained);
    hidden = (typeof(hidden)){0};
}

/* No engine expects a fabric in pieces, since discovery never finds one. */
static bool is_in_one_piece(osm_subn_t *subnet)
{
    size_t count = cl_qmap_count(&subnet->sw_guid_tbl), queued = 0;
    const osm_switch_t **queue = calloc(count + 1, sizeof *queue);
    bool *seen = calloc(UINT16_MAX + 1, sizeof *seen);
    if (queue && seen && count) {
        queue[queued++] = (const osm_switch_t *)cl_qmap_head(&subnet->sw_guid_tbl);
        seen[switch_lid(queue[0])] = true;
    }
    for (size_t next = 0; next < queued; next++) {
        for (uint8_t number = 1; number < queue[next]->num_ports; number++) {
            const osm_switch_t *far = switch_beyond(queue[next], number);
            if (far && !seen[switch_lid(far)]) {
                seen[switch_lid(far)] = true;
                queue[queued++] = far;
            }
        }
    }
    free((void *)queue);
    free(seen);
    return count && queued == count;
}

static void clear_hops(osm_subn_t *subnet)
{
    EACH_IN(osm_switch_t, sw, &subnet->sw_guid_tbl) {
        osm_switch_clear_hops(sw);
    }
}

/* Returns how many pairs of switches with hosts have no path, or GAVE_UP. */
static size_t try_engine(osm_opensm_t *osm, engine_step_fn *count_hops, void *context)
{
    cl_qmap_t *switches = &osm->subn.sw_guid_tbl;
    if (!is_in_one_piece(&osm->subn))
        return GAVE_UP;
    clear_hops(&osm->subn);
    int status = count_hops(context);
    if (status < 0 || (status > 0 && osm_ucast_mgr_build_lid_matrices(&osm->sm.ucast_mgr) < 0))
        return GAVE_UP;
    size_t apart = 0;
    EACH_IN(osm_switch_t, to, switches) {
        bool is_leaf = switch_has_hosts(to);
        EACH_IN(osm_switch_t, from, switches) {
            apart += is_leaf && osm_switch_get_least_hops(from, switch_lid(to)) == OSM_NO_PATH &&
                     switch_has_hosts(from);
        }
    }
    return apart;
}

/* A fault can make the listed links needed while no supervisor runs. */
int avoid_count_hops(osm_opensm_t *osm, engine_step_fn *count_hops, void *context)
{
    bool has_listed = avoid_hide(&osm->subn);
    if (keep_visit_waiting(&osm->subn, hide_cable)) {
        if (!try_engine(osm, count_hops, context))
            return 0;
        avoid_reveal(&osm->subn);
        clear_hops(&osm->subn);
        avoid_hide(&osm->subn);
    }
    if (!has_listed)
        return count_hops(context);
    size_t without = try_engine(osm, count_hops, context);
    if (!without)
        return 0;
    avoid_reveal(&osm->subn);
    if (try_engine(osm, count_hops, context) < without) {
        osm_log(&osm->log, OSM_LOG_INFO, "smwarden: the links to avoid are needed, and are used\n");
        return 0;
    }
    if (without == GAVE_UP)
        return -1;
    avoid_hide(&osm->subn);
    try_engine(osm, count_hops, context);
    return 0;
}

/* With use_ucast_cache, OpenSM would not route again for a change of the list. */
void avoid_after_discovery(osm_opensm_t *osm)
{
    uint64_t hash = hash_file(0, supervisor_open_avoided(&osm->subn));
    if (hash != list_hash)
        osm_ucast_cache_invalidate(&osm->sm.ucast_mgr);
    list_hash = hash;
}

bool avoid_has_list(void)
{
    return list_hash;
}
