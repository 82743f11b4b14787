/* minhop, updn and dnup keep each entry that is still a shortest way, unless some port has come up
 * since they last ran. A host's port counts, so each reboot reroutes the fabric. Here they start
 * from scratch only on request, and a new link between switches gets its share of the routes. */
#include "plugin.h"

#include "smwarden/plugin/protocol.h"

#include <stdlib.h>
#include <string.h>

/* One end of a link between switches. It has no padding, so memcmp orders it. */
struct link {
    uint64_t near_guid, port, far_guid;
};

struct links {
    struct link *items; /* sorted */
    size_t count;
};

static struct {
    struct links routed;   /* those that the present routes could use */
    struct links seen;     /* besides, those that were not yet active */
    uint64_t kept_pattern; /* its hash, while ftree's routes are kept; else zero */
    bool sweeping;         /* the console's `reroute` routes outside a sweep */
    bool rebalance, owes_sweep;
} state;

static int compare_links(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct link));
}

static bool is_among(const struct links *links, const struct link *link)
{
    return links->count && bsearch(link, links->items, links->count, sizeof *link, compare_links);
}

static bool is_active(const osm_switch_t *sw, uint8_t number)
{
    return osm_physp_get_port_state(osm_node_get_physp_ptr(sw->p_node, number)) == IB_LINK_ACTIVE;
}

/* With `known`, only those that are active or among them. */
static struct links find_links(osm_subn_t *subnet, const struct links *known)
{
    struct links links = {
        calloc((size_t)cl_qmap_count(&subnet->sw_guid_tbl) * UINT8_MAX, sizeof *links.items), 0};
    if (!links.items)
        return links;
    EACH_IN(osm_switch_t, sw, &subnet->sw_guid_tbl) {
        for (uint8_t number = 1; number < sw->num_ports; number++) {
            const osm_switch_t *far = switch_beyond(sw, number);
            if (!far || !osm_link_is_healthy(osm_node_get_physp_ptr(sw->p_node, number)))
                continue;
            struct link link = {osm_node_get_node_guid(sw->p_node), number,
                                osm_node_get_node_guid(far->p_node)};
            if (!known || is_active(sw, number) || is_among(known, &link))
                links.items[links.count++] = link;
        }
    }
    qsort(links.items, links.count, sizeof *links.items, compare_links);
    return links;
}

static void replace(struct links *old, struct links links)
{
    free(old->items);
    *old = links;
}

/* OpenSM activates a link only after it has written the tables, so routes that moved onto it in the
 * same sweep would lose packets. */
bool keep_visit_waiting(osm_subn_t *subnet, void (*visit)(osm_switch_t *sw, uint8_t number))
{
    if (!state.routed.items || !supervisor_wants_routes_kept(subnet))
        return false;
    struct links all = find_links(subnet, NULL);
    bool any = false;
    for (const struct link *link = all.items; link && link < all.items + all.count; link++) {
        osm_switch_t *sw = osm_get_switch_by_guid(subnet, link->near_guid);
        if (is_active(sw, link->port) || is_among(&state.routed, link))
            continue;
        state.owes_sweep |= !is_among(&state.seen, link);
        visit(sw, link->port);
        any = true;
    }
    replace(&state.seen, all);
    return any;
}

static size_t share_new_links(osm_subn_t *subnet)
{
    struct links usable = find_links(subnet, &state.routed);
    struct new_exits *fresh = NULL;
    for (const struct link *link = usable.items; link && link < usable.items + usable.count; link++)
        if (!is_among(&state.routed, link) && (fresh = fresh ?: calloc(1, sizeof *fresh)))
            fresh->by_lid[switch_lid(osm_get_switch_by_guid(subnet, link->near_guid))][link->port] =
                true;
    size_t moved = fresh ? share_routes(subnet, fresh) : 0;
    free(fresh);
    replace(&state.routed, usable);
    return moved;
}

static const char *reason_to_route_afresh(void)
{
    return state.rebalance || !state.sweeping ? "that was asked for"
           : !state.routed.items              ? "the present routes are not known"
                                              : NULL;
}

static void finish_tables(osm_opensm_t *osm, bool has_kept)
{
    if (!has_kept) {
        replace(&state.routed, find_links(&osm->subn, NULL));
        return;
    }
    size_t placed = place_routes(&osm->subn);
    osm_log(&osm->log, OSM_LOG_INFO, PLUGIN_KEPT_MESSAGE ", and placed %zu\n",
            placed + share_new_links(&osm->subn));
}

int keep_build_tables(osm_opensm_t *osm, engine_step_fn *build_tables)
{
    const char *reason = reason_to_route_afresh();
    bool is_wanted = supervisor_wants_routes_kept(&osm->subn);
    if (is_wanted)
        osm->subn.ignore_existing_lfts = reason != NULL;
    int status = build_tables(&osm->sm.ucast_mgr);
    finish_tables(osm, is_wanted && !reason && status == 0);
    if (is_wanted && reason)
        osm_log(&osm->log, OSM_LOG_INFO, "smwarden: routed afresh, because %s\n", reason);
    return status;
}

/* Of the hosts, and the files that rank and order them. */
static uint64_t hash_pattern(osm_subn_t *subnet)
{
    const char *const files[] = {subnet->opt.root_guid_file, subnet->opt.cn_guid_file,
                                 subnet->opt.io_guid_file, subnet->opt.guid_routing_order_file};
    uint64_t hash = 0;
    for (size_t i = 0; i < sizeof files / sizeof *files; i++)
        hash = hash_file(hash, files[i] ? fopen(files[i], "re") : NULL);
    EACH_IN(osm_port_t, port, &subnet->port_guid_tbl) {
        if (!port->p_node->sw)
            hash = hash * HASH_FACTOR + cl_ntoh64(port->guid);
    }
    return hash;
}

/* ftree's routes are kept after an order or a failover. Its pattern depends on which hosts there
 * are, so it has its own way again at their first change with no order in force. A link that was
 * disabled may take some sweeps to come up. */
int keep_build_tree(osm_opensm_t *osm, engine_step_fn *build_tables, void *context)
{
    uint64_t pattern = hash_pattern(&osm->subn);
    state.kept_pattern = avoid_has_list() || pattern == state.kept_pattern ? pattern : 0;
    int status = build_tables(context);
    if (status == 0)
        finish_tables(osm, state.kept_pattern && supervisor_wants_routes_kept(&osm->subn) &&
                               !reason_to_route_afresh() && tree_open(&osm->subn));
    tree_close();
    return status;
}

void keep_after_discovery(osm_opensm_t *osm)
{
    state.sweeping = true;
    if (osm->subn.sm_state != IB_SMINFO_STATE_MASTER)
        replace(&state.routed, (struct links){0});
    state.rebalance |= supervisor_take_rebalance(&osm->subn);
    if (!state.rebalance)
        return;
    osm->subn.ignore_existing_lfts = TRUE;
    osm_ucast_cache_invalidate(&osm->sm.ucast_mgr);
}

/* Only an SM activates links, so any other came up after the last master's routing. */
void keep_after_replay(osm_subn_t *subnet)
{
    replace(&state.routed, find_links(subnet, &(struct links){0}));
    state.kept_pattern = hash_pattern(subnet);
}

void keep_after_writes(osm_subn_t *subnet, bool replayed)
{
    if (state.owes_sweep)
        subnet->force_heavy_sweep = TRUE;
    state.sweeping = state.owes_sweep = false;
    state.rebalance &= replayed;
}
