/* An optional event plugin that shortens a takeover's sweep in an unmodified OpenSM, and keeps
 * routes in place; see docs/internals/state.md. Once loaded, it runs on OpenSM's sweeping thread.
 */
#pragma once

/* First, since the other headers lay out their structures by it and do not all include it. */
#include <opensm/osm_config.h>

#include <opensm/osm_opensm.h>

#include <stdbool.h>

#define EACH_IN(type, item, map)                                                      \
    for (type *item = (type *)cl_qmap_head(map); &item->map_item != cl_qmap_end(map); \
         item = (type *)cl_qmap_next(&item->map_item))

static inline uint16_t switch_lid(const osm_switch_t *sw)
{
    return cl_ntoh16(osm_node_get_base_lid(sw->p_node, 0));
}

/* The other switch that is cabled to that port, or NULL. Any number may be given. */
static inline const osm_switch_t *switch_beyond(const osm_switch_t *sw, uint8_t number)
{
    const osm_physp_t *port =
        number && number < sw->num_ports ? osm_node_get_physp_ptr(sw->p_node, number) : NULL;
    const osm_switch_t *far =
        port && port->p_remote_physp ? port->p_remote_physp->p_node->sw : NULL;
    return far == sw ? NULL : far;
}

/* hops.c. Fills in the hop counts that OpenSM's minhop would, by one breadth-first search from
 * each switch. False for a fabric that it leaves to OpenSM. The subnet must be locked. */
bool hops_count(osm_subn_t *subnet);

/* defer.c. Called at every routing, with the subnet locked, once the file engine has had its turn.
 * `replayed` says that it loaded the tables, in a new master's first sweep. */
void defer_at_routing(osm_opensm_t *osm, bool replayed);
/* Called once that routing's tables are written. */
void defer_after_writes(osm_subn_t *subnet);

/* keep.c. Called at the start of each heavy sweep. */
void keep_wrap_engines(osm_opensm_t *osm);
/* Called once that sweep has found the fabric. */
void keep_after_discovery(osm_opensm_t *osm);
/* Called with the subnet locked, once a new master has loaded the saved tables. */
void keep_after_replay(osm_subn_t *subnet);
/* Called once any routing's tables are written. */
void keep_after_writes(bool replayed);

/* place.c. Spreads the entries that an engine has added or changed, and leaves those of absent
 * hosts in the tables. Returns how many it placed. The subnet must be locked. */
size_t place_routes(osm_subn_t *subnet);

/* supervisor.c. Tells the supervisor that the plugin is loaded. */
void supervisor_greet(const osm_subn_t *subnet);
bool supervisor_wants_routes_kept(const osm_subn_t *subnet);
/* True once for each request. */
bool supervisor_take_rebalance(const osm_subn_t *subnet);
