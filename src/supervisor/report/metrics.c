/* The node's own metrics. Labels come from the configuration and from fixed lists only. */
#include "upkeep.h"

void report_metrics(const struct report_sources *sources, struct metrics *metrics)
{
    const struct node *node = sources->node;
    const struct core *core = member_core(sources->member);
    size_t strangers = 0;
    LIST_EACH(stranger, watch_strangers(sources->watch))
        strangers += stranger->seen.presence == SEEN_SM || stranger->seen.presence == SEEN_SILENT;
    struct member_view views[MAX_MEMBERS];
    EACH_NODE(i, node)
        views[i] = core_shown_view(core, i);
    add_upkeep_metrics(sources, views, core_failover_ready(core), metrics);
    metrics_gauge(metrics, "smwarden_masters_seen",
                  "Master SMs on this member's fabric, strangers included.",
                  report_masters_seen(sources));
    metrics_gauge(metrics, "smwarden_strangers", "SMs on the fabric that are not members.",
                  (double)strangers);
    metrics_gauge(metrics, "smwarden_subnet_up", "Whether a master serves the subnet.",
                  node->state->subnet_up);
    metrics_gauge(metrics, "smwarden_paused", "Whether automatic action is paused.",
                  node->state->paused);
    metrics_gauge(metrics, "smwarden_smaller_side",
                  "Whether this member is on the smaller side of a split fabric.",
                  node->state->smaller_side);
    metrics_gauge(metrics, "smwarden_unhealthy_masters",
                  "Masters recently killed for doing no work.",
                  core_report(member_core(sources->member))->agreement.strikes.value);
    node_add_metrics(node, metrics);
}
