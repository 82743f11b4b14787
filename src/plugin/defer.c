/* An optional OpenSM event plugin that takes rewriting the switches' tables out of the outage.
 *
 * A new master answers no SA query until it has written every forwarding block and lane table.
 * After a replay the switches hold them already. So the first sweep writes only to switches that
 * have lost theirs, and the next, during which the SA answers, writes everything. Nothing is
 * skipped for good: a switch that differs from the snapshot unnoticed is put right then.
 *
 * All of this runs on OpenSM's sweeping thread. */

/* First, since the other headers lay out their structures by it and do not all include it. */
#include <opensm/osm_config.h>

#include <opensm/osm_opensm.h>
#include <opensm/osm_qos_policy.h>
#include <opensm/osm_version.h>

#include <stdbool.h>

#define EACH_IN(type, item, map)                                                      \
    for (type *item = (type *)cl_qmap_head(map); &item->map_item != cl_qmap_end(map); \
         item = (type *)cl_qmap_next(&item->map_item))

/* The file engine's callbacks share a context, so ours cannot have one of its own. */
static struct {
    int (*load_file)(void *osm);
    bool deferring;     /* between the first sweep's routing and the end of its table writes */
    bool qos_suspended; /* for that span */
    bool rewrite_owed;
} plugin;

/* Only an SM activates ports, so a switch that has restarted since the last one has none. */
static bool has_active_port(osm_node_t *node)
{
    for (uint32_t number = 1; number < osm_node_get_num_physp(node); number++) {
        const osm_physp_t *port = osm_node_get_physp_ptr(node, number);
        if (port && osm_physp_get_port_state(port) == IB_LINK_ACTIVE)
            return true;
    }
    return false;
}

/* Has OpenSM believe that the switch holds the replayed table. False if it cannot hold all of it:
 * what lies above its old top is undefined, and becomes live when the top is raised. */
static bool trust_table(osm_switch_t *sw)
{
    if (!has_active_port(sw->p_node))
        return false;
    size_t old_top = cl_ntoh16(sw->switch_info.lin_top);
    size_t held = old_top >= sw->max_lid_ho ? sw->lft_size : old_top + 1;
    for (size_t lid = 0; lid < sw->lft_size; lid++)
        sw->lft[lid] = lid < held ? sw->new_lft[lid] : (uint8_t)~sw->new_lft[lid];
    sw->need_update = 0;
    return held == sw->lft_size;
}

/* A port that is still to be activated must get its lanes first. */
static bool every_link_is_active(osm_subn_t *subnet)
{
    EACH_IN(osm_node_t, node, &subnet->node_guid_tbl) {
        for (uint32_t number = 1; number < osm_node_get_num_physp(node); number++) {
            const osm_physp_t *port = osm_node_get_physp_ptr(node, number);
            if (port && port->p_remote_physp && osm_physp_get_port_state(port) != IB_LINK_ACTIVE)
                return false;
        }
    }
    return true;
}

/* Besides writing tables, OpenSM's QoS step reads the policy, from which the SA takes each path's
 * SL, and chooses each port's VLHighLimit. Both must still happen. */
static void suspend_qos(osm_subn_t *subnet)
{
    osm_qos_parse_policy_file(subnet);
    EACH_IN(osm_node_t, node, &subnet->node_guid_tbl) {
        for (uint32_t number = 0; number < osm_node_get_num_physp(node); number++) {
            osm_physp_t *port = osm_node_get_physp_ptr(node, number);
            if (port)
                port->vl_high_limit = port->port_info.vl_high_limit;
        }
    }
    subnet->opt.qos = FALSE;
}

static void begin_deferring(osm_opensm_t *osm)
{
    osm_subn_t *subnet = &osm->subn;
    unsigned trusted = 0;
    EACH_IN(osm_switch_t, sw, &subnet->sw_guid_tbl) {
        sw->need_update = 1;
        trusted += trust_table(sw);
    }
    subnet->need_update = 0;
    plugin.deferring = plugin.rewrite_owed = true;
    plugin.qos_suspended = subnet->opt.qos && every_link_is_active(subnet);
    if (plugin.qos_suspended)
        suspend_qos(subnet);
    osm_log(&osm->log, OSM_LOG_INFO,
            "smwarden: left to the next sweep: the routes of %u of %u switches%s\n", trusted,
            (unsigned)cl_qmap_count(&subnet->sw_guid_tbl),
            plugin.qos_suspended ? ", and the lane tables" : "");
}

static void end_deferring(osm_subn_t *subnet)
{
    if (plugin.qos_suspended)
        subnet->opt.qos = TRUE;
    subnet->need_update = 1;
    /* The supervisor asks for this sweep too, but it may have died. */
    subnet->force_heavy_sweep = TRUE;
    plugin.deferring = plugin.qos_suspended = false;
}

/* Stands in for the file engine, which comes first at every routing. The subnet is locked. */
static int route(void *context)
{
    osm_opensm_t *osm = context;
    int status = plugin.load_file(osm);
    if (status == 0 && osm->subn.first_time_master_sweep) {
        begin_deferring(osm);
    } else if (plugin.rewrite_owed) {
        osm->subn.need_update = 1; /* OpenSM clears it once a sweep has succeeded */
        plugin.rewrite_owed = false;
    }
    return status;
}

/* Plugins are loaded before the engines are set up, so this cannot be done in create(). */
static void wrap_file_engine(osm_opensm_t *osm)
{
    osm_routing_engine_t *engine = osm->routing_engine_list;
    if (plugin.load_file || !engine || engine->type != OSM_ROUTING_ENGINE_TYPE_FILE ||
        engine->context != osm)
        return;
    plugin.load_file = engine->ucast_build_fwd_tables;
    engine->ucast_build_fwd_tables = route;
}

static void report(void *context, osm_epi_event_id_t event, void *data)
{
    osm_opensm_t *osm = context;
    if (event == OSM_EVENT_ID_HEAVY_SWEEP_START)
        wrap_file_engine(osm);
    else if (event == OSM_EVENT_ID_UCAST_ROUTING_DONE && plugin.deferring)
        end_deferring(&osm->subn);
}

/* One version of OpenSM can be configured in ways that move its fields. Its pointers to its own
 * parts show whether it is laid out as our headers say; if not, it runs without us. */
static void *create(osm_opensm_t *osm)
{
    bool as_expected = osm->subn.p_osm == osm && osm->sm.p_subn == &osm->subn &&
                       osm->sm.p_log == &osm->log && osm->sm.p_lock == &osm->lock;
    return as_expected ? osm : NULL;
}

/* OpenSM refuses a plugin that was built for another version. */
osm_event_plugin_t osm_event_plugin = {
    .osm_version = OSM_VERSION, .create = create, .report = report};
