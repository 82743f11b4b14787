/* What the leader does to links without being asked. */
#include "state.h"

#define QUARANTINE "the quarantine"

static void quarantine(struct update *update, struct link *link)
{
    AUTO_BUF struct buf reason = {0};
    int64_t now_ms = clock_wall_ms();
    struct link_order order = {.by = QUARANTINE,
                               .time_ms = now_ms,
                               .until_ms =
                                   link_probation_end(link, &update->run.in.config->links, now_ms),
                               .automatic = true,
                               .stamp = link_orders_next_stamp(&update->orders, now_ms),
                               .is_lossless = true};
    ports_aim(&order, link, ports_end_in_reach(update, link, 0));
    if (!removal_may_spare(update, order, NULL)) {
        update->wants_walk = true;
        return;
    }
    link_explain(link, &reason);
    TEXT_COPY(order.reason, buf_text(&reason));
    link->strikes++;
    struct link_order *recorded = LIST_ADD(&update->orders);
    *recorded = order;
    removal_open(update, recorded);
}

static void release(struct update *update, struct link_order *order, const char *reason)
{
    struct link_order ended = *order;
    struct link_act act = {link_order_is_drain(order) ? "resumed" : "enabled",
                           ended.automatic ? ended.by : "smwarden", reason};
    struct error error;
    if (!ports_release(update, order, &error))
        update_fail(update, ended.at, "cannot enable %s: %s", ended.port.text, error.text);
    else
        link_add_order_event(&update->graph, &ended, act, update->events);
}

static bool act(struct update *update)
{
    struct link_facts facts = {update->run.in.config, &update->engine, !*update->obstacle.text,
                               update->is_settled,    update->skipped, clock_wall_ms()};
    struct link_action action = link_next_action(&update->graph, &update->orders, &facts);
    if (action.kind == LINK_DO_QUARANTINE)
        quarantine(update, action.link);
    else if (action.kind == LINK_DO_RELEASE)
        release(update, action.order, action.reason.text);
    else if (action.kind == LINK_DO_RETAKE)
        removal_open(update, action.order);
    else if (action.kind == LINK_DO_EXPLAIN)
        removal_set_trouble(update, action.order, action.reason.text);
    LIST_EACH(order, &update->orders) {
        if (action.kind == LINK_DO_GIVE_BACK && order->is_assumed_back) {
            order->stays_back = link_order_is_drain(order) && !facts.can_move_routes;
            removal_give_back(update, order, action.reason.text);
        }
        order->is_assumed_back = false;
    }
    return action.kind;
}

/* What has just been recorded is carried out by a later update, once the record is safe. */
void update_act(struct update *update)
{
    update->has_changed_orders |= link_orders_follow_clock(&update->orders, clock_wall_ms());
    if (update->may_act && act(update) && update->has_changed_orders)
        return;
    removal_watch_drains(update);
    if (update->may_cut)
        removal_advance(update, !update->may_act || !update->knows_routes);
}
