/* The status and the metrics of a cluster that has no subnet. */
#include "upkeep.h"

enum role report_roce_role(const struct node *node, int member)
{
    return member == node->state->leader  ? ROLE_MASTER
           : node_heartbeat(node, member) ? ROLE_STANDBY
                                          : ROLE_UNKNOWN;
}

static struct member_view view_of(const struct node *node, int member)
{
    const struct heartbeat *heartbeat = node_heartbeat(node, member);
    return (struct member_view){.role = report_roce_role(node, member),
                                .priority = heartbeat
                                                ? heartbeat->report.priority
                                                : node->config->members.items[member].priority,
                                .heard = heartbeat,
                                .ready = heartbeat && !heartbeat->report.unready,
                                .unready = heartbeat ? heartbeat->report.unready : 0};
}

static bool can_fail_over(const struct node *node)
{
    EACH_NODE(i, node)
        if (node->state->leader != NOBODY && i != node->state->leader && view_of(node, i).ready)
            return true;
    return false;
}

static void add_member(const struct node *node, int member, json_t *status)
{
    struct member_view view = view_of(node, member);
    const char *name = node_name(node, member);
    const char *reason = !view.heard                       ? "its supervisor is silent"
                         : view.unready & UNREADY_STARTING ? "listening for the others"
                                                           : unready_text(view.unready);
    json_array_append_new(
        json_object_get(status, "members"),
        json_pack("{ss ss sb s[s*] si ss ss* so}", "name", name, "role", role_name(view.role),
                  "ready", view.ready, "reasons", view.ready ? NULL : reason, "priority",
                  view.priority, "peer",
                  member == node->self ? "self"
                  : view.heard         ? "heard"
                                       : "silent",
                  "version", view.heard ? node_heartbeat(node, member)->version.text : NULL, "url",
                  json_textf("http://%s", node->config->members.items[member].address)));
    if (!view.ready)
        status_problem(status, SEVERITY_WARNING,
                       view.heard ? NULL : "start smwardend there, or mend the management network",
                       "%s is not ready: %s", name, reason);
    add_version_problem(node, member, status);
}

json_t *report_roce_status(const struct report_sources *sources)
{
    const struct node *node = sources->node;
    const char *leader =
        node->state->leader == NOBODY ? NULL : node_name(node, node->state->leader);
    json_t *status = json_pack(
        "{ss ss ss ss sb sI ss? ss? sb s[] s[] s[] s[] s[]}", "cluster", node->config->cluster,
        "node", node_name(node, node->self), "version", SMWARDEN_VERSION, "mode",
        config_mode_names[node->config->mode], "roce", true, "epoch",
        (json_int_t)node->state->epoch, "master", leader, "leader", leader, "failover_ready",
        can_fail_over(node), "members", "strangers", "timelines", "lines", "problems");
    if (!leader)
        status_problem(status, SEVERITY_CRITICAL, "see why: smwarden events", "no member leads");
    else if (!can_fail_over(node))
        status_problem(status, SEVERITY_WARNING, NULL, "no standby is ready to take over");
    add_upkeep_problems(sources, status);
    EACH_NODE(i, node)
        add_member(node, i, status);
    node_add_status(node, status);
    json_object_set_new(status, "health", json_string(status_health(status)));
    json_object_set_new(
        status, "summary",
        json_textf("RoCE, %s%s, %s", leader ? "led by " : "no leader", leader ?: "",
                   can_fail_over(node) ? "ready to fail over" : "cannot fail over"));
    return status;
}

void report_roce_metrics(const struct report_sources *sources, struct metrics *metrics)
{
    const struct node *node = sources->node;
    struct member_view views[MAX_MEMBERS];
    EACH_NODE(i, node)
        views[i] = view_of(node, i);
    add_upkeep_metrics(sources, views, can_fail_over(node), metrics);
    node_add_metrics(node, metrics);
}
