/* Disables and enables the ports of an order. */
#include "state.h"

#include "smwarden/fabric/witness.h"
#include "smwarden/fence/fence.h"
#include "smwarden/opensm/plugin.h"

#include <limits.h>

void links_tell_plugin(const struct config *config, const struct link_orders *orders)
{
    AUTO_BUF struct buf lines = {0};
    link_orders_list_avoided(orders, &lines);
    if (config->mode != CONFIG_OBSERVE)
        plugin_set_avoided(config->run_dir, buf_text(&lines));
}

static int hops_to(const struct fabric_map *map, const struct link *link, int end)
{
    struct route route;
    return map_route_around(map, link_location(link, end), &route) ? route.hops : INT_MAX;
}

/* In a tree, faults cut off what lies below a link. That leaves the upper end in reach, unless we
 * are down there. */
int ports_end_in_reach(const struct update *update, const struct link *link, int in_a_tie)
{
    if (!link_joins_switches(link))
        return 0;
    int hops[] = {hops_to(update->run.in.map, link, 0), hops_to(update->run.in.map, link, 1)},
        climb = link->ends[1].tier - link->ends[0].tier;
    if (climb && hops[0] != INT_MAX && hops[1] != INT_MAX)
        return (climb > 0) != link_is_above(&update->graph, link, update->engine.home);
    return hops[0] == hops[1] ? in_a_tie : hops[1] < hops[0];
}

void ports_aim(struct link_order *order, const struct link *link, int end)
{
    order->at = link_location(link, end);
    order->far = link_location(link, !end);
    order->port = link_end_name(&link->ends[end]);
}

bool ports_disable(struct update *update, struct link *link, int end, struct error *error)
{
    const struct inputs *in = &update->run.in;
    if (update->run.cancelled)
        return FAIL(error, "the master is changing");
    /* The map's way to that switch may lead over a link that we have just disabled. */
    if (!fence_disable_link(in->port, in->map, link_location(link, end), error) &&
        !(update->acted && run_walk(&update->run) &&
          fence_disable_link(in->port, in->map, link_location(link, end), error)))
        return false;
    update->acted = update->has_changed_orders = true;
    link->marks |= MARK_SWITCHED_OFF;
    link_set_state(&update->table, link, LINK_IS_DISABLED, clock_wall_ms());
    return true;
}

bool ports_enable_at(struct update *update, struct location at, struct error *error)
{
    const struct inputs *in = &update->run.in;
    if (in->map->whole && in->map->switches.count && map_find_switch(in->map, at.switch_guid) < 0)
        return true;
    update->acted = true;
    return fence_enable_port(in->port, in->map, at, error);
}

/* Somebody may have disabled either end by other means. */
bool ports_enable_link(struct update *update, struct link *link, struct error *error)
{
    for (int end = 0; end < 2 && link->ends[end].is_switch; end++)
        if (!ports_enable_at(update, link_location(link, end), error))
            return false;
    link->marks &= ~MARK_SWITCHED_OFF;
    return true;
}

/* The plugin hears first, since a link that comes up starts a sweep. */
bool ports_put_back(struct update *update, struct link_order *order, struct error *error)
{
    bool was_given_back = order->is_given_back, ok = true;
    order->is_given_back = true;
    links_tell_plugin(update->run.in.config, &update->orders);
    if (!link_order_is_drain(order) && !link_order_link(order, &update->table))
        ok = ports_enable_at(update, order->at, error);
    LIST_EACH(link, &update->table) {
        const struct link_order *own = link_order_of(&update->orders, link);
        if (!ok || !link_order_covers(order, link) || (own && !own->is_given_back))
            continue;
        update->wants_sweep |= link_is_up(link) && link_joins_switches(link) && !was_given_back;
        if (!link_order_is_drain(order) || link->marks & MARK_SWITCHED_OFF)
            ok = ports_enable_link(update, link, error);
    }
    order->is_given_back = was_given_back || ok;
    update->has_changed_orders |= ok;
    link_table_apply_orders(&update->table, &update->orders, clock_wall_ms());
    return ok;
}

/* The switches hear of it before the operator does. */
void ports_lift(struct update *update, struct location at)
{
    const struct inputs *in = &update->run.in;
    link_orders_lift(&update->orders, at, clock_wall_ms());
    witness_write(&(struct witnesses){in->port, in->map, in->config->cluster}, WITNESS_LINKS,
                  (struct testimony){true, (uint64_t)update->orders.last_enable});
    update->acted = update->has_changed_orders = true;
}

bool ports_release(struct update *update, struct link_order *order, struct error *error)
{
    if (!ports_put_back(update, order, error))
        return false;
    LIST_EACH(link, &update->table)
        if (link_order_covers(order, link))
            link_reset(link);
    ports_lift(update, order->at);
    return true;
}
