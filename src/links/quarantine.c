/* What may be disabled, and what is disabled or enabled without being asked. */
#include "smwarden/links/orders.h"

#include "smwarden/links/verdict.h"

enum {
    LAST_STRIKE = 3,
    /* Disabling mends no other fault. */
    CABLE_FAULTS = 1 << FAULT_ERRORS | 1 << FAULT_DROPS | 1 << FAULT_DEGRADED | 1 << FAULT_SLOW,
};

bool link_may_disable(const struct link_graph *graph, const struct link *link,
                      const struct link_rules *rules, struct error *error)
{
    int member = config_member_by_guid(rules->config, link->ends[1].guid);
    if (link_joins_switches(link))
        return link_is_redundant(graph, link, rules->up_then_down, error);
    if (member >= 0) {
        const char *name = rules->config->members.items[member].name;
        return FAIL(error,
                    "it is the link of the member %s; to cut that off, run: smwarden fence %s",
                    name, name);
    }
    return rules->cut_off ||
           FAIL(error, "it is the last path to %s; if that is to be cut off, add --cut-off",
                link->ends[1].name);
}

static bool is_at(const struct link *link, const struct location *location)
{
    return location && link->ends[0].guid == location->switch_guid &&
           link->ends[0].port == location->port;
}

static struct link_action action_for_order(const struct link_graph *graph, struct link *link,
                                           const struct link_order *order, struct link_rules rules,
                                           int64_t now_ms)
{
    bool reachable = !link->ends[order->at.switch_guid != link->ends[0].guid].lost_ms;
    rules.cut_off = true;
    if (order->automatic && reachable && order->until_ms && now_ms >= order->until_ms)
        return (struct link_action){LINK_DO_RELEASE, link, "it is tried again"};
    if (order->automatic && reachable && !link_leaves_half(graph, link))
        return (struct link_action){LINK_DO_RELEASE, link, "too few other links are left"};
    if (link_is_up(link) && !order->doubted_by && link_may_disable(graph, link, &rules, NULL))
        return (struct link_action){LINK_DO_REPEAT, link};
    return (struct link_action){LINK_DO_NONE};
}

static bool has_room(const struct link_orders *orders, const struct links_config *config)
{
    int held = 0;
    LIST_EACH(order, orders)
        held += order->automatic;
    return held < config->quarantine_limit && orders->count < LINK_MOST_ORDERS;
}

static bool deserves_quarantine(const struct link *link, int64_t now_ms)
{
    return link_joins_switches(link) && link->state == LINK_IS_UP && !link->ordered_down &&
           link->faults & CABLE_FAULTS && now_ms >= link->spared_ms;
}

struct link_action link_next_action(const struct link_table *table,
                                    const struct link_orders *orders, struct link_rules rules,
                                    const struct location *skipped, int64_t now_ms)
{
    const struct links_config *config = &rules.config->links;
    bool may_add = config->quarantine == QUARANTINE_AUTO && has_room(orders, config);
    struct link_action action = {LINK_DO_NONE};
    if (!may_add && !orders->count)
        return action;
    AUTO_LINK_GRAPH struct link_graph graph = link_graph_of(table);
    LIST_EACH(link, table) {
        const struct link_order *order = link_order_of(orders, link);
        if (order && !action.kind && !is_at(link, skipped))
            action = action_for_order(&graph, link, order, rules, now_ms);
    }
    size_t count;
    AUTO_FREE const struct link **bad = link_table_rank(table, LINK_BAD, &count);
    for (size_t i = 0; i < count && may_add && !action.kind; i++)
        if (deserves_quarantine(bad[i], now_ms) && !is_at(bad[i], skipped) &&
            link_leaves_half(&graph, bad[i]) && link_may_disable(&graph, bad[i], &rules, NULL))
            action = (struct link_action){LINK_DO_QUARANTINE, &table->items[bad[i] - table->items]};
    return action;
}

int64_t link_probation_end(const struct link *link, const struct links_config *config,
                           int64_t now_ms)
{
    if (link->strikes + 1 >= LAST_STRIKE || config->probation > (INT64_MAX - now_ms) / LAST_STRIKE)
        return 0;
    return now_ms + (config->probation << link->strikes);
}
