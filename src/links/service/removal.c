/* Takes an order from its record to its effect: has the routes moved, reads that back, and only
 * then disables the port. A new leader goes on from wherever it finds the fabric. */
#include "state.h"

enum {
    MOST_SWEEPS = 3, /* the first may have begun before the plugin heard */
};

void removal_open(struct update *update, struct link_order *order)
{
    order->is_pending = true;
    order->is_given_back = order->stays_back = false;
    *order->trouble = '\0';
    order->trial =
        (struct link_trial){true, update->routes.has_loop, (int64_t)update->routes.dead_ends};
    TEXT_COPY(order->trial.engine, update->engine.name);
    update->has_changed_orders = true;
    update->progress.sweeps = 0;
    link_table_apply_orders(&update->table, &update->orders, clock_wall_ms());
}

struct link_table removal_look_afresh(struct update *update)
{
    struct link_table table = link_table_copy(&update->table);
    if (run_walk(&update->run))
        link_table_observe(&table, update->run.in.map, clock_wall_ms());
    return table;
}

bool removal_may_spare(struct update *update, struct link_order order, struct error *error)
{
    AUTO_LINK_TABLE struct link_table fresh = removal_look_afresh(update);
    AUTO_LINK_GRAPH struct link_graph graph = link_graph_of(&fresh);
    return forecast_allows(&graph, &update->engine, &update->orders, order, error);
}

void removal_set_trouble(struct update *update, struct link_order *order, const char *trouble)
{
    update->has_changed_orders |= strncmp(order->trouble, trouble, LINK_LONGEST_REASON) != 0;
    TEXT_COPY(order->trouble, trouble);
}

void removal_give_back(struct update *update, struct link_order *order, const char *why)
{
    struct error error;
    if (!ports_put_back(update, order, &error)) {
        update_fail(update, order->at, "cannot give back %s: %s", order->port.text, error.text);
        return;
    }
    removal_set_trouble(update, order, why);
    link_add_order_event(&update->graph, order, (struct link_act){"given_back", "smwarden", why},
                         update->events);
}

/* By LID. Management packets still reach the drained switches, perhaps through each other. */
static bool *lids_of_drained(const struct update *update)
{
    bool *lids = xcalloc(UINT16_MAX + 1, sizeof *lids);
    LIST_EACH(port, &update->run.in.map->ports)
        lids[port->lid] |=
            !port->switch_port && link_orders_drain(&update->orders, port->node_guid);
    return lids;
}

static bool is_used_at(const struct update *update, const struct link_end *end, const bool *spared)
{
    const struct inputs *in = &update->run.in;
    int index = map_find_switch(in->map, end->guid);
    return index >= 0 && !(spared && link_orders_drain(&update->orders, end->guid)) &&
           (tables_leave_by(in->port, &in->map->switches.items[index], end->port, spared) ||
            tables_groups_cross(in->port, in->map, index, end->port));
}

static bool is_live(const struct link_order *order, const struct link *link)
{
    return link_order_covers(order, link) && link_joins_switches(link) && link_is_up(link);
}

bool removal_has_live_link(const struct update *update, const struct link_order *order)
{
    LIST_EACH(link, &update->table)
        if (is_live(order, link))
            return true;
    return false;
}

/* Asks the switches. */
static bool is_crossed(const struct update *update, const struct link_order *order)
{
    AUTO_FREE bool *spared = link_order_is_drain(order) ? lids_of_drained(update) : NULL;
    LIST_EACH(link, &update->table)
        if (is_live(order, link) && (is_used_at(update, &link->ends[0], spared) ||
                                     is_used_at(update, &link->ends[1], spared)))
            return true;
    return false;
}

static const char *harm_since(const struct update *update, const struct link_trial *trial)
{
    if (!trial->is_open)
        return NULL;
    if (update->routes.is_unrouted && (int64_t)update->routes.dead_ends > trial->dead_ends)
        return "without it no engine could route the fabric";
    if ((int64_t)update->routes.dead_ends > trial->dead_ends)
        return "without it some hosts had no route to others";
    if (update->routes.has_loop && !trial->had_loop)
        return "without it the routes formed a credit loop";
    return engine_is_fallback_of(&update->engine, trial->engine)
               ? "without it the routing engine gave up"
               : NULL;
}

/* Call once the tables that were read back lack it. False if it was given back. */
static bool passes_trial(struct update *update, struct link_order *order, bool is_final)
{
    const char *harm = harm_since(update, &order->trial);
    if (harm) {
        order->stays_back = true;
        removal_give_back(update, order, harm);
    } else if (is_final && order->trial.is_open) {
        order->trial.is_open = false;
        update->has_changed_orders = true;
    }
    return !harm;
}

static void note_done(struct update *update, struct link_order *order)
{
    AUTO_FREE char *reason = xasprintf(
        "%s%s", order->reason, order->is_pending ? "" : "; its port had been enabled again");
    struct link_act act = {link_order_is_drain(order) ? "drained" : "disabled", order->by, reason};
    if (order->is_pending || !link_order_is_drain(order))
        link_add_order_event(&update->graph, order, act, update->events);
    update->has_changed_orders |= order->is_pending;
    order->is_pending = false;
    removal_set_trouble(update, order, "");
}

static void cut(struct update *update, struct link_order *order)
{
    struct error error;
    LIST_EACH(link, &update->table) {
        if (!link_order_covers(order, link) || link->marks & MARK_SWITCHED_OFF)
            continue;
        int end = link_order_end(order, link);
        end = link_order_is_drain(order) ? end : ports_end_in_reach(update, link, end);
        if (link->ends[end].lost_ms && link_order_is_drain(order))
            continue;
        if (!ports_disable(update, link, end, &error)) {
            update_fail(update, order->at, "cannot disable %s: %s", link_name(link).text,
                        error.text);
            removal_set_trouble(update, order, error.text);
            return;
        }
        if (!link_order_is_drain(order))
            ports_aim(order, link, end);
    }
    note_done(update, order);
}

/* After a failover, or a change of cables, the other end may be the one that stays in reach. */
static void mind_the_end(struct update *update, struct link_order *order, struct link *link)
{
    int old = link_order_end(order, link), end = ports_end_in_reach(update, link, old);
    struct error error;
    if (end == old || link->ends[old].lost_ms)
        return;
    if (ports_disable(update, link, end, &error) && ports_enable_at(update, order->at, &error))
        ports_aim(order, link, end);
    else
        update_fail(update, order->at, "cannot disable %s at its other end: %s",
                    link_name(link).text, error.text);
}

/* For a host's link, and where no link is up. */
static void advance_unrouted(struct update *update, struct link_order *order, struct link *link)
{
    if (link_order_is_drain(order) || link->marks & MARK_SWITCHED_OFF) {
        if (order->is_pending) {
            order->trial.is_open = false;
            note_done(update, order);
        } else if (!update->is_settled || passes_trial(update, order, true)) {
            removal_set_trouble(update, order, "");
            if (!link_order_is_drain(order))
                mind_the_end(update, order, link);
        }
    } else if (order->is_pending || !link->ends[link_order_end(order, link)].lost_ms) {
        order->trial.is_open = false;
        cut(update, order);
    }
}

enum readiness {
    MUST_WAIT,
    IS_CROSSED,
    MAY_CUT,
};

/* NULL while there is hope. */
static const char *why_routes_stay(const struct update *update)
{
    const struct progress *progress = &update->progress;
    if (*update->obstacle.text)
        return update->obstacle.text;
    return progress->sweeps >= MOST_SWEEPS && update->routes.is_current &&
                   update->routes.routed_at >= progress->asked_at
               ? "OpenSM goes on routing over it; its plugin may be of an earlier release"
               : NULL;
}

static bool is_read_back(const struct update *update)
{
    return update->routes.is_current && update->routes.is_settled;
}

/* Some route still uses it, or may. */
static enum readiness persist(struct update *update, struct link_order *order)
{
    const char *why = why_routes_stay(update);
    if (why && !order->is_lossless)
        return MAY_CUT;
    if (why)
        removal_set_trouble(update, order, why);
    return is_read_back(update) ? IS_CROSSED : MUST_WAIT;
}

/* It waits until all tables have been checked. */
static enum readiness advance_link(struct update *update, struct link_order *order)
{
    if (*update->obstacle.text || !is_read_back(update) || is_crossed(update, order))
        return persist(update, order);
    return passes_trial(update, order, false) ? MAY_CUT : MUST_WAIT;
}

/* It is done as soon as the switches around it say so, since nothing is cut. */
static enum readiness advance_drain(struct update *update, struct link_order *order)
{
    bool is_told = is_read_back(update) || (order->is_pending && update->has_swept);
    if (*update->obstacle.text || !is_told ||
        (order->is_pending ? is_crossed(update, order) : *order->trouble))
        return persist(update, order);
    if (!is_read_back(update) || passes_trial(update, order, true))
        note_done(update, order);
    return MUST_WAIT;
}

void removal_watch_drains(struct update *update)
{
    if (!update->routes.is_current || update->routes.routed_at < update->progress.checked_at)
        return;
    update->progress.checked_at = update->began_at;
    LIST_EACH(order, &update->orders)
        if (link_order_is_drain(order) && link_order_is_in_force(order) && !order->is_pending)
            removal_set_trouble(update, order,
                                is_crossed(update, order) ? "routes cross it again" : "");
}

/* A link may have failed since the last walk. */
static void cut_if_still_spare(struct update *update)
{
    AUTO_LINK_TABLE struct link_table fresh = removal_look_afresh(update);
    AUTO_LINK_GRAPH struct link_graph graph = link_graph_of(&fresh);
    struct error why;
    bool is_spare = forecast_spares(&graph, &update->engine, &update->orders, &why);
    LIST_EACH(order, &update->orders)
        if (is_spare && order->is_assumed_back && link_order_is_drain(order))
            is_spare = link_drain_strands_none(&graph, order, false, &why);
    LIST_EACH(order, &update->orders) {
        if (order->is_assumed_back && is_spare)
            cut(update, order);
        else if (order->is_assumed_back)
            removal_set_trouble(update, order, why.text);
        order->is_assumed_back = false;
    }
}

static void ask_for_sweep(struct update *update)
{
    struct progress *progress = &update->progress;
    if (*update->obstacle.text || progress->sweeps >= MOST_SWEEPS ||
        update->routes.routed_at < progress->asked_at)
        return;
    progress->sweeps++;
    progress->asked_at = clock_ms();
    update->wants_sweep = true;
}

void removal_advance(struct update *update, bool only_awaited)
{
    bool any_crossed = false, any_ready = false;
    LIST_EACH(order, &update->orders) {
        struct link *link = link_order_link(order, &update->table);
        bool is_due = link_order_is_at(order, update->awaited.at) ||
                      (!only_awaited && !link_order_is_at(order, update->skipped));
        enum readiness readiness = MUST_WAIT;
        if (is_due && link && link_order_is_in_force(order) && removal_has_live_link(update, order))
            readiness = (link_order_is_drain(order) ? advance_drain : advance_link)(update, order);
        else if (is_due && link && link_order_is_in_force(order))
            advance_unrouted(update, order, link);
        any_crossed |= readiness == IS_CROSSED;
        any_ready |= order->is_assumed_back = readiness == MAY_CUT;
    }
    if (any_ready)
        cut_if_still_spare(update);
    if (any_crossed)
        ask_for_sweep(update);
    else if (!only_awaited && is_read_back(update))
        update->progress.sweeps = 0;
}
