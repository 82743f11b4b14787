#include "smwarden/links/quarantine.h"

#include "smwarden/links/verdict.h"

enum {
    LAST_STRIKE = 3,
    MOST_FORECASTS = 10, /* for the bad links, each time */
    /* Disabling mends no other fault. */
    CABLE_FAULTS = 1 << FAULT_ERRORS | 1 << FAULT_DROPS | 1 << FAULT_DEGRADED | 1 << FAULT_SLOW,
};

bool link_drain_strands_none(const struct link_graph *graph, const struct link_order *drain,
                             bool is_off, struct error *error)
{
    LIST_EACH(link, graph->table) {
        const struct link_end *ends = link->ends;
        int end = link_order_end(drain, link);
        if (link_order_covers(drain, link) && !link->ordered_down &&
            ends[end].tier < ends[!end].tier &&
            (is_off ? link->marks & MARK_SWITCHED_OFF && !ends[end].lost_ms : link_is_up(link)) &&
            !link_has_two_others(graph, link, end))
            return FAIL(error,
                        "one more fault would leave %s cut off, with its port to %s disabled "
                        "and out of reach",
                        ends[end].name, ends[!end].name);
    }
    return true;
}

/* Assumes the orders from `first` up to `end` back, and tells whether the fabric needs them. */
static bool are_needed(const struct link_graph *graph, struct link_orders *orders, size_t first,
                       size_t end, const struct link_facts *facts, struct error *why)
{
    bool any = false;
    LIST_EACH(order, orders) {
        size_t index = order - orders->items;
        const struct link *link = link_order_link(order, graph->table);
        order->is_assumed_back = index >= first && index < end && link_order_is_in_force(order) &&
                                 link && link_joins_switches(link) &&
                                 !link_order_is_at(order, facts->skipped);
        any |= order->is_assumed_back;
    }
    return any && !forecast_spares(graph, facts->engine, orders, why);
}

/* Halves the orders while one half will do, so that few are given back and few forecasts made. */
static bool find_needed(const struct link_graph *graph, struct link_orders *orders,
                        const struct link_facts *facts, struct error *why)
{
    size_t first = 0, end = orders->count;
    if (!are_needed(graph, orders, first, end, facts, why))
        return false;
    while (end - first > 1) {
        size_t middle = (first + end) / 2;
        if (are_needed(graph, orders, middle, end, facts, why))
            first = middle;
        else if (are_needed(graph, orders, first, middle, facts, why))
            end = middle;
        else
            return are_needed(graph, orders, first, end, facts, why);
    }
    return true;
}

/* An operator's order stays while its port is disabled, since the port may be what is at fault. */
static bool has_lapsed(const struct link_order *order, const struct link_table *table)
{
    const struct link *successor = link_table_at(table, order->at);
    return order->automatic || order->is_given_back || link_order_is_drain(order) ||
           (successor && link_is_up(successor));
}

static const char *reason_to_release(const struct link_graph *graph, const struct link_order *order,
                                     int64_t now_ms)
{
    const struct link *link = link_order_link(order, graph->table);
    if (link && link_order_is_drain(order) && link->ends[!link_order_end(order, link)].lost_ms &&
        (int64_t)link_order_count_links(order, graph->table) < order->cables)
        return "another switch has taken over its cables, and is in use";
    if (!link)
        return has_lapsed(order, graph->table) ? "its cabling has changed" : NULL;
    if (!order->automatic || link->ends[link_order_end(order, link)].lost_ms)
        return NULL;
    if (order->until_ms && now_ms >= order->until_ms)
        return "it is tried again";
    return link_leaves_half(graph, link) ? NULL : "too few other links are left";
}

/* A link that is still training would seem to be of no use. */
static bool awaits_retaking(const struct link_graph *graph, const struct link_order *order,
                            const struct link_facts *facts)
{
    if (!order->is_given_back || order->stays_back || !facts->is_settled ||
        ((order->is_lossless || link_order_is_drain(order)) && !facts->can_move_routes))
        return false;
    const struct link *link = link_order_link(order, graph->table);
    return link && (link_order_is_drain(order) || link->state == LINK_IS_UP);
}

/* One at a time, so that any harm can be laid to it. */
static bool may_add(const struct link_orders *orders, const struct link_facts *facts)
{
    const struct links_config *config = &facts->config->links;
    int held = 0;
    LIST_EACH(order, orders) {
        held += order->automatic;
        if (order->trial.is_open && link_order_is_in_force(order) && !*order->trouble)
            return false;
    }
    return config->quarantine == QUARANTINE_AUTO && facts->can_move_routes && facts->is_settled &&
           held < config->quarantine_limit && orders->count < LINK_MOST_ORDERS;
}

static bool deserves_quarantine(const struct link *link, const struct link_orders *orders,
                                const struct link_facts *facts)
{
    return link_joins_switches(link) && link->state == LINK_IS_UP && link->faults & CABLE_FAULTS &&
           facts->now_ms >= link->spared_ms && !link_order_of(orders, link);
}

static struct link *next_to_quarantine(const struct link_graph *graph,
                                       const struct link_orders *orders,
                                       const struct link_facts *facts)
{
    size_t count;
    AUTO_FREE const struct link **bad = link_table_rank(graph->table, LINK_BAD, &count);
    for (size_t i = 0, forecasts = 0; i < count && forecasts < MOST_FORECASTS; i++) {
        if (!deserves_quarantine(bad[i], orders, facts) || !link_leaves_half(graph, bad[i]))
            continue;
        struct link_order order = {link_location(bad[i], 0), link_location(bad[i], 1)};
        if (forecast_allows(graph, facts->engine, orders, order, NULL))
            return &graph->table->items[bad[i] - graph->table->items];
        forecasts++;
    }
    return NULL;
}

struct link_action link_next_action(const struct link_graph *graph, struct link_orders *orders,
                                    const struct link_facts *facts)
{
    struct link_action action = {LINK_DO_NONE};
    LIST_EACH(order, orders) {
        const char *reason = reason_to_release(graph, order, facts->now_ms);
        if (reason && !link_order_is_at(order, facts->skipped)) {
            action = (struct link_action){LINK_DO_RELEASE, order};
            error_set(&action.reason, "%s", reason);
            return action;
        }
    }
    if (find_needed(graph, orders, facts, &action.reason))
        return action.kind = LINK_DO_GIVE_BACK, action;
    LIST_EACH(order, orders)
        order->is_assumed_back = false;
    LIST_EACH(order, orders)
        if (link_order_is_drain(order) && link_order_is_in_force(order) &&
            !link_order_is_at(order, facts->skipped) &&
            !link_drain_strands_none(graph, order, true, &action.reason)) {
            order->is_assumed_back = true;
            return action.kind = LINK_DO_GIVE_BACK, action;
        }
    LIST_EACH(order, orders) {
        if (!awaits_retaking(graph, order, facts))
            continue;
        if (forecast_allows(graph, facts->engine, orders, *order, &action.reason))
            return (struct link_action){LINK_DO_RETAKE, order};
        if (strncmp(order->trouble, action.reason.text, LINK_LONGEST_REASON) != 0)
            return (struct link_action){LINK_DO_EXPLAIN, order, NULL, action.reason};
    }
    action.link = may_add(orders, facts) ? next_to_quarantine(graph, orders, facts) : NULL;
    action.kind = action.link ? LINK_DO_QUARANTINE : LINK_DO_NONE;
    return action;
}

int64_t link_probation_end(const struct link *link, const struct links_config *config,
                           int64_t now_ms)
{
    if (link->strikes + 1 >= LAST_STRIKE || config->probation > (INT64_MAX - now_ms) / LAST_STRIKE)
        return 0;
    return now_ms + (config->probation << link->strikes);
}
