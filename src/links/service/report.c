/* The table in the status and the metrics. */
#include "state.h"

/* They are notices, because `check` says whether a failover would work. */
static void add_problems(const struct link_table *table, json_t *status)
{
    json_auto_t *problems = link_problems(table);
    json_t *all = json_object_get(status, "problems");
    JSON_EACH(problem, problems) {
        status_problem(status, SEVERITY_NOTICE, json_get_text(problem, "advice"), "%s",
                       json_get_text(problem, "text"));
        if (!json_get_bool(problem, "minor"))
            json_object_set_new(json_array_get(all, json_array_size(all) - 1), "fabric",
                                json_true());
    }
}

void links_status(void *state, json_t *status)
{
    const struct link_service *service = state;
    const struct link_table *table = link_table_in(service->node->copies);
    json_t *summary = link_summary_json(table);
    const char *words =
        *json_get_text(summary, "summary") ? json_get_text(summary, "summary") : "no fault";
    bool stale = links_are_stale(service->node);
    json_object_set_new(summary, "stale", json_boolean(stale));
    json_object_set_new(status, "links", summary);
    if (*service->failure.text)
        status_problem(status, SEVERITY_NOTICE, NULL, "the links' counters cannot be read: %s",
                       service->failure.text);
    LIST_EACH(order, link_orders_in(service->node->copies))
        if (order->doubted_by)
            status_problem(
                status, SEVERITY_WARNING,
                "to settle it, run `smwarden link enable` or `smwarden link disable` for it",
                "%s was disabled, but is up; a member that is not heard may have enabled it",
                order->port.text);
    if (!table->count)
        return;
    if (stale)
        status_line(status, "Links", "last polled %s ago: %s",
                    text_duration(clock_ms() - service->polled_at).text, words);
    else
        status_line(status, "Links", "%zu known; %s", table->count, words);
    add_problems(table, status);
}

void links_metrics(void *state, struct metrics *metrics)
{
    const struct node *node = ((const struct link_service *)state)->node;
    link_write_metrics(link_table_in(node->copies), metrics);
    metrics_gauge(metrics, "smwarden_links_stale",
                  "Whether the counters have not been polled for three intervals.",
                  links_are_stale(node));
}
