/* The table in the status and the metrics. */
#include "state.h"

/* `check` says whether hosts can reach each other and a failover would work, so most are notices.
 */
static void add_problems(const struct link_table *table, json_t *status)
{
    json_auto_t *problems = link_problems(table);
    json_t *all = json_object_get(status, "problems");
    JSON_EACH(problem, problems) {
        status_problem(status,
                       json_get_bool(problem, "critical") ? SEVERITY_CRITICAL : SEVERITY_NOTICE,
                       json_get_text(problem, "advice"), "%s", json_get_text(problem, "text"));
        if (!json_get_bool(problem, "minor"))
            json_object_set_new(json_array_get(all, json_array_size(all) - 1), "fabric",
                                json_true());
    }
}

json_t *links_drains_json(const struct link_orders *orders)
{
    json_t *drains = json_array();
    LIST_EACH(order, orders)
        if (link_order_is_drain(order))
            json_array_append_new(drains, link_order_json(order));
    return drains;
}

/* A drain that does not hold is a warning, since somebody may be about to switch the switch off. */
static void describe_order(const struct node *node, const struct link_order *order, json_t *status)
{
    const struct link *link =
        node->state->paused ? link_order_link(order, link_table_in(node->copies)) : NULL;
    const struct link_end *far = link ? &link->ends[!link_order_end(order, link)] : NULL;
    bool is_drain = link_order_is_drain(order);
    if (order->doubted_by)
        status_problem(status, SEVERITY_WARNING,
                       "to settle it, run `smwarden link enable` or `smwarden link disable` for it",
                       "%s was disabled, but is up; a member that is not heard may have enabled it",
                       order->port.text);
    else if (*order->trouble)
        status_problem(
            status, is_drain ? SEVERITY_WARNING : SEVERITY_NOTICE,
            order->stays_back      ? "repeat the order, or end it"
            : order->is_given_back ? "the order is carried out again once that has changed"
                                   : "mend that, or repeat the order with --accept-loss",
            "%s is to be %s, but %s: %s", order->port.text, is_drain ? "drained" : "disabled",
            order->is_given_back ? "was given back" : "may be in use", order->trouble);
    else if (!is_drain && far && far->lost_ms)
        status_problem(
            status, SEVERITY_NOTICE, "enable it, or run: smwarden pause off",
            "the disabled port %s may be the way to %s, and is not given back in a pause",
            order->port.text, far->name);
    else if (is_drain)
        status_line(status, order->is_pending ? "Draining" : "Drained", "%s (%s: %s)",
                    order->port.text, order->by, order->reason);
}

void links_status(void *state, json_t *status)
{
    const struct link_service *service = state;
    const struct link_table *table = link_table_in(service->node->copies);
    const struct link_orders *orders = link_orders_in(service->node->copies);
    json_t *summary = link_summary_json(table);
    const char *words =
        *json_get_text(summary, "summary") ? json_get_text(summary, "summary") : "no fault";
    bool stale = links_are_stale(service->node);
    json_object_set_new(summary, "stale", json_boolean(stale));
    json_object_set_new(summary, "drained_switches", links_drains_json(orders));
    json_object_set_new(status, "links", summary);
    if (*service->failure.text)
        status_problem(status, SEVERITY_NOTICE, NULL, "the links' counters cannot be read: %s",
                       service->failure.text);
    LIST_EACH(order, orders)
        describe_order(service->node, order, status);
    if (!table->count)
        return;
    if (stale)
        status_line(status, "Links", "last polled %s ago: %s",
                    text_duration(clock_ms() - service->polled_at).text, words);
    else
        status_line(status, "Links", "%zu known; %s", table->count, words);
    add_problems(table, status);
    congestion_status(service->node, status);
}

void links_metrics(void *state, struct metrics *metrics)
{
    const struct node *node = ((const struct link_service *)state)->node;
    link_write_metrics(link_table_in(node->copies), metrics);
    congestion_metrics(node, metrics);
    json_auto_t *drains = links_drains_json(link_orders_in(node->copies));
    metrics_gauge(metrics, "smwarden_drained_switches", "Switches that are on record as drained.",
                  (double)json_array_size(drains));
    metrics_gauge(metrics, "smwarden_links_stale",
                  "Whether the counters have not been polled for three intervals.",
                  links_are_stale(node));
}
