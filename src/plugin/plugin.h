/* An optional event plugin that shortens a takeover's sweep in an unmodified OpenSM, and keeps
 * routes in place; see docs/internals/state.md. Once loaded, it runs on OpenSM's sweeping thread.
 */
#pragma once

/* First, since the other headers lay out their structures by it and do not all include it. */
#include <opensm/osm_config.h>

#include <opensm/osm_opensm.h>

#include <stdbool.h>
#include <stdio.h>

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

static inline bool switch_has_hosts(const osm_switch_t *sw)
{
    for (uint8_t number = 1; number < sw->num_ports; number++) {
        const osm_physp_t *port = osm_node_get_physp_ptr(sw->p_node, number);
        if (port && port->p_remote_physp && !port->p_remote_physp->p_node->sw)
            return true;
    }
    return false;
}

#define HASH_FACTOR UINT64_C(1099511628211)

/* Goes on from `hash`, and closes the file, which may be NULL. */
static inline uint64_t hash_file(uint64_t hash, FILE *file)
{
    for (int byte; file && (byte = getc(file)) != EOF;)
        hash = hash * HASH_FACTOR + byte;
    if (file)
        fclose(file);
    return hash;
}

/* An engine's count of hops, or its making of the tables. Negative if it gives up. */
typedef int engine_step_fn(void *context);

/* engines.c. Called at the start of each heavy sweep. */
void engines_wrap(osm_opensm_t *osm);

/* avoid.c. Called once a heavy sweep has found the fabric. */
void avoid_after_discovery(osm_opensm_t *osm);
/* Whether anything was listed then. */
bool avoid_has_list(void);
/* The rest are called within one routing, with the subnet locked. */
/* Takes what the supervisor lists out of the subnet, until avoid_reveal. False if that is nothing.
 */
bool avoid_hide(osm_subn_t *subnet);
/* Hides that, and new links that are not yet active, and then calls `count_hops`. It reveals again
 * if the engine does better that way. */
int avoid_count_hops(osm_opensm_t *osm, engine_step_fn *count_hops, void *context);
/* Adds the routes to and from the hidden switches. */
void avoid_finish_tables(osm_subn_t *subnet);
void avoid_reveal(osm_subn_t *subnet);

/* hops.c. Fills in the hop counts that OpenSM's minhop would, by one breadth-first search from
 * each switch. False for a fabric that it leaves to OpenSM. The subnet must be locked. */
bool hops_count(osm_subn_t *subnet);

/* defer.c. Called at every routing, with the subnet locked, once the file engine has had its turn.
 * `replayed` says that it loaded the tables, in a new master's first sweep. */
void defer_at_routing(osm_opensm_t *osm, bool replayed);
/* Called once that routing's tables are written. */
void defer_after_writes(osm_subn_t *subnet);

/* keep.c. Each stands in for an engine's `build_tables`: minhop's, and ftree's. */
int keep_build_tables(osm_opensm_t *osm, engine_step_fn *build_tables);
int keep_build_tree(osm_opensm_t *osm, engine_step_fn *build_tables, void *context);
/* Calls `visit` at each end of each new link that is not yet active. False if there is none. */
bool keep_visit_waiting(osm_subn_t *subnet, void (*visit)(osm_switch_t *sw, uint8_t number));
/* Called once a heavy sweep has found the fabric. */
void keep_after_discovery(osm_opensm_t *osm);
/* Called with the subnet locked, once a new master has loaded the saved tables. */
void keep_after_replay(osm_subn_t *subnet);
/* Called once any routing's tables are written. */
void keep_after_writes(osm_subn_t *subnet, bool replayed);

/* place.c. Spreads the entries that an engine has added or changed, and leaves those of absent
 * hosts in the tables. Returns how many it placed. The subnet must be locked. */
size_t place_routes(osm_subn_t *subnet);

/* How many LIDs leave a switch by each port, OSM_NO_PATH included. */
struct tally {
    uint32_t by_exit[UINT8_MAX + 1];
};

struct destination {
    const osm_port_t *port;
    const osm_switch_t *leaf; /* NULL unless the port is a host's, and cabled to a switch */
};

struct destination destination_of(osm_subn_t *subnet, uint16_t lid);

struct lid_range {
    size_t first, end;
};

/* Those that `sw` routes; none unless a host is on that port. */
struct lid_range lids_of_host_at(const osm_switch_t *leaf, uint8_t number, const osm_switch_t *sw);
void count_hosts_on(const osm_switch_t *leaf, const osm_switch_t *sw, struct tally *tally);
/* Whether the engine allows that exit for the leaf's hosts. */
bool exit_leads_to(const osm_switch_t *sw, uint8_t exit, const osm_switch_t *leaf);

/* tree.c. Puts the old entries that still serve back into ftree's new tables. Close it whatever the
 * result. */
bool tree_open(osm_subn_t *subnet);
void tree_close(void);
bool tree_is_open(void);
/* While it is open: whether that hop is on a shortest way up and then down; the exit that ftree
 * itself chose. */
bool tree_allows(const osm_switch_t *sw, const osm_switch_t *next, const osm_switch_t *leaf);
uint8_t tree_choice(const osm_switch_t *sw, size_t lid);

/* share.c. Moves their share of the routes onto new links, and returns how many that was. */
struct new_exits {
    bool by_lid[UINT16_MAX + 1][UINT8_MAX + 1]; /* of a switch, and then by port */
};
size_t share_routes(osm_subn_t *subnet, const struct new_exits *fresh);

/* supervisor.c. Tells the supervisor that the plugin is loaded. */
void supervisor_greet(const osm_subn_t *subnet);
bool supervisor_wants_routes_kept(const osm_subn_t *subnet);
/* NULL if nothing is to be avoided. */
FILE *supervisor_open_avoided(const osm_subn_t *subnet);
/* True once for each request. */
bool supervisor_take_rebalance(const osm_subn_t *subnet);
