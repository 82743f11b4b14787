/* A new master answers no SA query until it has written every forwarding block and lane table.
 * After a replay the switches hold them already. So the first sweep writes only to switches that
 * have lost theirs, and the next, during which the SA answers, writes everything. Nothing is
 * skipped for good: a switch that differs from the snapshot unnoticed is put right then. */
#include "plugin.h"

#include <opensm/osm_qos_policy.h>

static struct {
    bool deferring;     /* between the first sweep's routing and the end of its table writes */
    bool qos_suspended; /* for that span */
    bool rewrite_owed;
} state;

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
    state.deferring = state.rewrite_owed = true;
    state.qos_suspended = subnet->opt.qos && every_link_is_active(subnet);
    if (state.qos_suspended)
        suspend_qos(subnet);
    osm_log(&osm->log, OSM_LOG_INFO,
            "smwarden: left to the next sweep: the routes of %u of %u switches%s\n", trusted,
            (unsigned)cl_qmap_count(&subnet->sw_guid_tbl),
            state.qos_suspended ? ", and the lane tables" : "");
}

void defer_at_routing(osm_opensm_t *osm, bool replayed)
{
    if (replayed) {
        begin_deferring(osm);
    } else if (state.rewrite_owed) {
        osm->subn.need_update = 1; /* OpenSM clears it once a sweep has succeeded */
        state.rewrite_owed = false;
    }
}

void defer_after_writes(osm_subn_t *subnet)
{
    if (!state.deferring)
        return;
    if (state.qos_suspended)
        subnet->opt.qos = TRUE;
    subnet->need_update = 1;
    /* The supervisor asks for this sweep too, but it may have died. */
    subnet->force_heavy_sweep = TRUE;
    state.deferring = state.qos_suspended = false;
}
