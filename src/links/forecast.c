#include "prospect.h"

#include "smwarden/links/verdict.h"

enum {
    ON_THE_WAY_UP = 1,
    ON_THE_WAY_DOWN = 2,
};

int *prospect_far_distances(const struct prospect *prospect)
{
    int *distance = xcalloc(prospect->graph->switches.count + 1, sizeof *distance);
    EACH_SWITCH(i, prospect)
        distance[i] = FAR;
    return distance;
}

int prospect_measure(const struct prospect *prospect, int *distance, int *order)
{
    int count = 0;
    EACH_SWITCH(i, prospect)
        if (!distance[i])
            order[count++] = i;
    for (const int *at = order; at < order + count; at++)
        EACH_EXIT(port, prospect, *at)
            if (distance[port->far_switch] == FAR) {
                distance[port->far_switch] = distance[*at] + 1;
                order[count++] = port->far_switch;
            }
    return count;
}

/* What cannot be seen is taken to work, and so is the cable of a disabled port that is in reach. */
static bool is_usable(const struct link *link, const struct link_orders *orders, bool assumes)
{
    bool is_back = false;
    LIST_EACH(order, orders) {
        if (!link_order_is_in_force(order) || !link_order_covers(order, link))
            continue;
        bool holds_port = !link_order_is_drain(order) || !link->ordered_down;
        if (!assumes || !order->is_assumed_back ||
            (holds_port && link->ends[link_order_end(order, link)].lost_ms))
            return false;
        is_back = true;
    }
    if (link->state == LINK_IS_INIT)
        return !link_has(link, FAULT_STUCK) && !(link->marks & MARK_MUTE);
    return link->state == LINK_IS_DISABLED ? is_back : link->state != LINK_IS_DOWN;
}

static void find_reached(struct prospect *prospect)
{
    AUTO_FREE int *distance = prospect_far_distances(prospect),
                  *order = prospect_far_distances(prospect);
    int home = link_graph_find(prospect->graph, prospect->engine->home);
    if (home >= 0)
        distance[home] = 0;
    prospect_measure(prospect, distance, order);
    EACH_SWITCH(i, prospect) {
        struct outlook *node = &prospect->of[i];
        LIST_EACH(port, &prospect->graph->switches.items[i])
            node->hosts +=
                port->far_switch < 0 && link_is_up(port->link) && port->link->ends[1].guid;
        node->is_drained &= !node->hosts;
        node->is_reached = distance[i] != FAR;
        node->hosts *= node->is_reached;
    }
}

static void find_apart(struct prospect *prospect, int start)
{
    size_t switches = prospect->graph->switches.count, count = 0;
    AUTO_FREE uint8_t *reached = xcalloc(switches, sizeof *reached);
    AUTO_FREE struct visit {
        int index, way;
    } *queue = xcalloc(2 * switches, sizeof *queue);
    queue[count++] = (struct visit){start, reached[start] = ON_THE_WAY_UP};
    for (const struct visit *at = queue; at < queue + count; at++)
        EACH_EXIT(port, prospect, at->index) {
            int climb = prospect_climb(prospect, at->index, port->far_switch);
            int way = climb < 0 ? ON_THE_WAY_DOWN : at->way;
            if ((climb > 0 && at->way == ON_THE_WAY_DOWN) || reached[port->far_switch] & way)
                continue;
            reached[port->far_switch] |= way;
            queue[count++] = (struct visit){port->far_switch, way};
        }
    EACH_SWITCH(i, prospect)
        if (prospect->of[i].hosts && !reached[i]) {
            prospect->of[start].apart++;
            prospect->of[start].apart_from = i;
        }
}

static struct prospect look_ahead(const struct link_graph *graph, const struct engine *engine,
                                  const struct link_orders *orders, bool assumes)
{
    struct prospect prospect = {graph, engine, xcalloc(graph->table->count + 1, sizeof(bool)),
                                xcalloc(graph->switches.count + 1, sizeof *prospect.of)};
    LIST_EACH(link, graph->table)
        prospect.uses[link - graph->table->items] =
            link_joins_switches(link) && is_usable(link, orders, assumes);
    EACH_SWITCH(i, &prospect)
        prospect.of[i].is_drained = link_orders_drain(orders, graph->switches.items[i].guid);
    find_reached(&prospect);
    prospect_rank(&prospect);
    EACH_SWITCH(i, &prospect)
        if (prospect.is_ranked && prospect.of[i].hosts)
            find_apart(&prospect, i);
    if (engine->kind == ENGINE_MINHOP)
        prospect_check_turns(&prospect);
    return prospect;
}

static void prospect_free(struct prospect *prospect)
{
    free(prospect->uses);
    free(prospect->of);
}

static const char *name_of(const struct prospect *prospect, int index)
{
    return prospect->graph->switches.items[index].any_end->name;
}

static bool is_as_good(const struct prospect *before, const struct prospect *after,
                       struct error *error)
{
    const struct engine *engine = after->engine;
    EACH_SWITCH(i, after)
        if (before->of[i].is_reached && !after->of[i].is_reached && !after->of[i].is_drained)
            return FAIL(error, "it is the last path to %s%s",
                        before->of[i].hosts ? "the hosts on " : "", name_of(after, i));
    if (after->gives_up && !before->gives_up)
        return FAIL(error, "without it %s gives up on the fabric%s", engine->name,
                    engine->has_root_file ? "" : ", since it has no root_guid_file");
    EACH_SWITCH(i, after)
        if (after->of[i].apart > before->of[i].apart)
            return FAIL(error, "it is the last path up and then down between %s and %s",
                        name_of(after, i), name_of(after, after->of[i].apart_from));
    return !after->may_loop || (before->may_loop && after->length <= before->length) ||
           FAIL(error, "without it minhop's routes go down and up again, and can close a credit "
                       "loop");
}

bool forecast_spares(const struct link_graph *graph, const struct engine *engine,
                     const struct link_orders *orders, struct error *error)
{
    CLEANUP(prospect_free)
    struct prospect with = look_ahead(graph, engine, orders, true),
                    without = look_ahead(graph, engine, orders, false);
    return is_as_good(&with, &without, error);
}

bool forecast_allows(const struct link_graph *graph, const struct engine *engine,
                     const struct link_orders *orders, struct link_order order, struct error *error)
{
    AUTO_LINK_ORDERS struct link_orders all = {0};
    order.is_assumed_back = true;
    order.is_given_back = false;
    *LIST_ADD(&all) = order;
    LIST_EACH(other, orders)
        if (!link_order_is_at(other, order.at))
            *LIST_ADD(&all) = *other;
    return forecast_spares(graph, engine, &all, error);
}
