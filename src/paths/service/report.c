#include "state.h"

enum {
    /* Making and checking a table takes a few seconds. */
    ARMING_GRACE_MS = 10000
};

static void add_problem(const struct paths *paths, json_t *status)
{
    const struct arming *bridge = &paths->bridge;
    if (bridge->needs_operator)
        status_problem(status, SEVERITY_WARNING,
                       "see paths.md; to do without it, set opensm.path_bridge: false",
                       "the path bridge is not armed: %s", bridge->obstacle.text);
    else if (bridge->unarmed_since && clock_ms() - bridge->unarmed_since > ARMING_GRACE_MS)
        status_problem(status, SEVERITY_WARNING, "until it is, a failover makes hosts wait",
                       "the path bridge is not armed: %s", bridge->obstacle.text);
    if (bridge->waits_for_start && !*bridge->missing_library.text)
        status_problem(status, SEVERITY_NOTICE, START_ADVICE,
                       "%s for the next start of this member's OpenSM",
                       bridge->preloaded ? "the path bridge's answers to joins wait"
                                         : "the path bridge waits");
}

static void name_members_without(const struct node *node, json_t *status)
{
    EACH_NODE(i, node)
        if (node_heartbeat(node, i) && node_heartbeat(node, i)->lacks_bridge)
            status_problem(status, SEVERITY_WARNING, "give opensm.path_bridge one value everywhere",
                           "%s runs without the path bridge, so a failover to it makes hosts wait",
                           node_name(node, i));
}

void paths_status(void *state, json_t *status)
{
    const struct paths *paths = state;
    const struct arming *bridge = &paths->bridge;
    const struct blob *held = paths->held;
    bool enabled = paths_enabled(paths->node);
    size_t ports = held ? table_of(held)->header->port_count : 0,
           sure = held ? path_table_sure_ports(table_of(held)) : 0;
    const char *why = enabled                                   ? bridge->obstacle.text
                      : paths->node->config->opensm.path_bridge ? "this member only observes"
                                                                : "opensm.path_bridge is off";
    json_object_set_new(status, "bridge",
                        json_pack("{sb sb so sI sI sI sI sI sI}", "enabled", enabled, "armed",
                                  bridge->armed, "reason", json_text(bridge->armed ? NULL : why),
                                  "ports", (json_int_t)sure, "ports_left_out",
                                  (json_int_t)(ports - sure), "table_bytes",
                                  (json_int_t)(held ? held->size : 0), "answered",
                                  (json_int_t)bridge->report.answered, "unanswered",
                                  (json_int_t)bridge->report.unanswered, "joins_answered",
                                  (json_int_t)bridge->report.joins));
    if (bridge->armed && sure < ports)
        status_line(status, "Bridge", "armed for %zu of %zu ports", sure, ports);
    else if (bridge->armed)
        status_line(status, "Bridge", "armed for %s", text_count(ports, "port").text);
    else if (enabled)
        status_line(status, "Bridge", "not armed: %s", why);
    sm_lid_status(paths, status);
    add_problem(paths, status);
    if (enabled)
        name_members_without(paths->node, status);
}

void paths_metrics(void *state, struct metrics *metrics)
{
    const struct paths *paths = state;
    const struct bridge_report *report = &paths->bridge.report;
    if (!paths_enabled(paths->node))
        return;
    metrics_gauge(metrics, "smwarden_bridge_armed",
                  "Whether the path bridge in this member's OpenSM would answer.",
                  paths->bridge.armed);
    metrics_family(
        metrics, "smwarden_bridge_queries_total", "counter",
        "Path queries and joins that this member's OpenSM kept waiting, by what the bridge did.");
    metrics_sample(metrics, (double)report->answered, "result", "answered", NULL);
    metrics_sample(metrics, (double)report->unanswered, "result", "left", NULL);
    metrics_family(metrics, "smwarden_bridge_checks_total", "counter",
                   "Paths that this member, as leader, compared between the table and the SA.");
    metrics_sample(metrics, (double)paths->leader.agreed, "result", "agreed", NULL);
    metrics_sample(metrics, (double)paths->leader.differed, "result", "differed", NULL);
}
