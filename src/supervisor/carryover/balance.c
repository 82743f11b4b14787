/* How evenly the leader's routes are spread, from the tables that it reads back. */
#include "state.h"

#include "smwarden/opensm/replay.h"
#include "smwarden/topology/spread.h"

struct balance balance_measure(const struct topology *topology,
                               const struct topo_switch_tables *rows)
{
    struct topo_spreads spreads = topo_measure_spread(topology, rows);
    struct balance balance = {0};
    LIST_EACH(spread, &spreads) {
        balance.percent = MAX(balance.percent, (int64_t)(100 * topo_spread_ratio(spread) + 0.5));
        balance.drifted += topo_spread_has_drifted(spread);
    }
    free(spreads.items);
    return balance;
}

json_t *balance_ratio_to_json(int64_t percent)
{
    return percent ? json_real((double)percent / 100) : json_null();
}

static void describe(const struct heartbeat *leader, bool kept, struct buf *text)
{
    const struct snapshot_status *status = &leader->snapshot;
    buf_puts(text, kept ? "kept" : "not kept");
    if (leader->keeps_routes && !kept)
        buf_printf(text, ", since %s computes all of them anew", leader->engine);
    if (status->spread_percent)
        buf_printf(text, "; the busiest uplink has %.2f times an even share",
                   (double)status->spread_percent / 100);
    if (status->uneven_switches)
        buf_printf(text, "; uneven on %s, see: smwarden doctor",
                   text_count((size_t)status->uneven_switches, "switch").text);
}

void balance_status(const struct carryover *carryover, json_t *status)
{
    const struct node *node = carryover->node;
    const struct heartbeat *leader = node_heartbeat(node, node->state->leader);
    if (!leader || !*leader->engine)
        return;
    const struct snapshot_status *told = &leader->snapshot;
    bool kept = leader->keeps_routes && engine_keeps_entries(leader->engine);
    json_object_set_new(status, "routes",
                        json_pack("{sb so sI}", "kept", kept, "spread_ratio",
                                  balance_ratio_to_json(told->spread_percent), "uneven_switches",
                                  (json_int_t)told->uneven_switches));
    if (!node->config->opensm.keep_routes && !told->uneven_switches)
        return;
    AUTO_BUF struct buf text = {0};
    describe(leader, kept, &text);
    status_line(status, "Routes", "%s", text.data);
}

void balance_metrics(const struct carryover *carryover, struct metrics *metrics)
{
    const struct node *node = carryover->node;
    const struct heartbeat *leader = node_heartbeat(node, node->state->leader);
    if (!leader || !leader->snapshot.spread_percent)
        return;
    metrics_gauge(
        metrics, "smwarden_route_spread_ratio",
        "The routes on a switch's busiest uplink over an even share, at the worst switch.",
        (double)leader->snapshot.spread_percent / 100);
    metrics_gauge(metrics, "smwarden_route_uneven_switches",
                  "Switches whose routes are spread unevenly over their uplinks.",
                  (double)leader->snapshot.uneven_switches);
}
