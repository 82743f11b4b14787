/* Disables, enables and clears links, for an operator or for the quarantine. */
#include "state.h"

#include "smwarden/fabric/witness.h"
#include "smwarden/fence/fence.h"

#include <strings.h>

#define QUARANTINE "the quarantine"
#define SPARE_MS (24 * LINK_HOUR_MS)

static bool disable(struct update *update, struct link *link, struct link_order order,
                    struct error *error)
{
    int end = order.at.switch_guid != link->ends[0].guid;
    struct link_order *earlier = link_order_of(&update->orders, link);
    if (!earlier && update->orders.count >= LINK_MOST_ORDERS)
        return FAIL(error, "%d links are disabled already", LINK_MOST_ORDERS);
    if (!fence_disable_link(update->run.in.port, update->run.in.map, order.at, error))
        return false;
    order.far_guid = link->ends[!end].guid;
    order.port = link_end_name(&link->ends[end]);
    order.time_ms = order.time_ms ?: clock_wall_ms();
    order.stamp = order.stamp ?: link_orders_next_stamp(&update->orders, clock_wall_ms());
    *(earlier ?: LIST_ADD(&update->orders)) = order;
    update->acted = link->ordered_down = true;
    link_set_state(&update->table, link, LINK_IS_DISABLED, clock_wall_ms());
    return true;
}

static bool enable_port(struct update *update, struct location location, struct error *error)
{
    return fence_enable_port(update->run.in.port, update->run.in.map, location, error);
}

/* The switches hear of it before the operator does. */
static void lift(struct update *update, struct location at)
{
    const struct inputs *in = &update->run.in;
    link_orders_lift(&update->orders, at, clock_wall_ms());
    witness_write(&(struct witnesses){in->port, in->map, in->config->cluster}, WITNESS_LINKS,
                  (struct testimony){true, (uint64_t)update->orders.last_enable});
    update->acted = true;
}

static bool is_found_disabled(const struct update *update, struct location at)
{
    found_ports found = find_disabled_ports(&update->run.in, &update->orders, &update->fences);
    bool is_found = false;
    LIST_EACH(port, &found)
        is_found |= port->at.switch_guid == at.switch_guid && port->at.port == at.port;
    free(found.items);
    return is_found;
}

/* Somebody may have disabled either end by other means. */
static bool enable(struct update *update, struct link *link, struct error *error)
{
    struct link_order *order = link_order_of(&update->orders, link);
    bool reached = order && enable_port(update, order->at, error);
    if (order && !reached)
        return false;
    for (int end = 0; end < 2 && link->ends[end].is_switch; end++)
        reached |= enable_port(update, link_location(link, end), error);
    if (!reached)
        return false;
    if (order)
        lift(update, order->at);
    else /* a member that we do not hear may have one */
        for (int end = 0; end < 2 && link->ends[end].is_switch; end++)
            lift(update, link_location(link, end));
    link_reset(link);
    link->marks &= ~MARK_SWITCHED_OFF;
    link_table_apply_orders(&update->table, &update->orders, clock_wall_ms());
    return true;
}

/* The upper end stays within reach when the lower switch loses its other links. */
static bool quarantine(struct update *update, struct link *link, struct error *error)
{
    AUTO_BUF struct buf reason = {0};
    link_explain(link, &reason);
    struct link_order order = {
        link_location(link, link->ends[1].tier > link->ends[0].tier), .by = QUARANTINE,
        .until_ms = link_probation_end(link, &update->run.in.config->links, clock_wall_ms()),
        .automatic = true};
    TEXT_COPY(order.reason, buf_text(&reason));
    if (!disable(update, link, order, error))
        return false;
    link->strikes++;
    link_add_action(&update->table, link, "disabled", QUARANTINE, order.reason, update->events);
    return true;
}

static bool carry_out(struct update *update, struct link_action action, struct error *error)
{
    if (action.kind == LINK_DO_QUARANTINE)
        return quarantine(update, action.link, error);
    struct link_order order = *link_order_of(&update->orders, action.link);
    bool release = action.kind == LINK_DO_RELEASE;
    if (!(release ? enable(update, action.link, error)
                  : disable(update, action.link, order, error)))
        return false;
    AUTO_FREE char *again = xasprintf("%s; its port had been enabled again", order.reason);
    link_add_action(&update->table, action.link, release ? "enabled" : "disabled", order.by,
                    release ? action.reason : again, update->events);
    return true;
}

void update_act(struct update *update)
{
    struct link_action action = link_next_action(&update->table, &update->orders, update->rules,
                                                 &update->skipped, clock_wall_ms());
    struct error error;
    if (!action.kind || carry_out(update, action, &error))
        return;
    update->failed_at = link_location(action.link, 0);
    error_set(&update->action_failure, "cannot %s %s: %s",
              action.kind == LINK_DO_RELEASE ? "enable" : "disable", link_name(action.link).text,
              error.text);
}

static const char *argument(const struct update *update, const char *name)
{
    return json_get_text(update->order.request->body, name);
}

static bool order_disable(struct update *update, struct link *link, int end, json_t *result,
                          struct error *error)
{
    struct link_rules rules = update->rules;
    const struct link_order *earlier = link_order_of(&update->orders, link);
    AUTO_LINK_GRAPH struct link_graph graph = link_graph_of(&update->table);
    rules.cut_off = json_get_bool(update->order.request->body, "cut_off") || earlier;
    if (!link_may_disable(&graph, link, &rules, error))
        return false;
    routing_describe(&update->run, update->tables_are_current, &update->table, link, result);
    if (json_get_bool(update->order.request->body, "dry_run"))
        return true;
    struct link_order order = {earlier ? earlier->at : link_location(link, end)};
    TEXT_COPY(order.by, argument(update, "by"));
    TEXT_COPY(order.reason, argument(update, "reason"));
    if (update->run.cancelled)
        return FAIL(error, "the master is changing");
    return disable(update, link, order, error);
}

static bool order_enable(struct update *update, struct link *link, int end, json_t *result,
                         struct error *error)
{
    if (link_is_up(link) && !link->ordered_down)
        return FAIL(error, "it is up, and not disabled");
    if (!link_joins_switches(link) && !link->ordered_down &&
        !is_found_disabled(update, link_location(link, 0)))
        return FAIL(error, "it is not on record as disabled; a fence ends with: smwarden unfence");
    if (!enable(update, link, error))
        return false;
    link->strikes = 0;
    link->spared_ms = clock_wall_ms() + SPARE_MS;
    return true;
}

static bool order_clear(struct update *update, struct link *link, int named, json_t *result,
                        struct error *error)
{
    const unsigned errors = (1u << (COUNTER_DISCARDS + 1)) - 1;
    struct pma pma = {mad_port_guid(update->run.in.port), &update->run.cancelled};
    for (struct link_end *end = link->ends; end < link->ends + 2; end++) {
        struct port_counters port = {end->lid, end->port, end->widths};
        if (!end->lid)
            continue;
        if (!counters_clear(&pma, &port, errors))
            return FAIL(error, "%s", pma.error.text);
        if (!port.answered)
            return FAIL(error, "%s does not answer", end->name);
        link_note_cleared(end, errors);
    }
    link_reset(link);
    return true;
}

static void enable_at(struct update *update, struct found_port port)
{
    struct error error;
    update->status = enable_port(update, port.at, &error) ? 0 : 409;
    if (update->status) {
        error_set(&update->refusal, "cannot enable %s: %s", port.name.text, error.text);
        return;
    }
    update->result = json_pack("{so}", "name", json_text(port.name.text));
    lift(update, port.at);
}

/* A port stays disabled when the other end of its cable is plugged in elsewhere, or is forgotten.
 */
static void enable_by_name(struct update *update)
{
    found_ports ports = find_disabled_ports(&update->run.in, &update->orders, &update->fences);
    LIST_EACH(order, &update->orders)
        *LIST_ADD(&ports) = (struct found_port){order->at, order->port};
    LIST_EACH(port, &ports)
        if (update->status == 404 && strcasecmp(port->name.text, argument(update, "link")) == 0)
            enable_at(update, *port);
    free(ports.items);
}

static void apply_to(struct update *update, struct link *link, int end)
{
    static const struct {
        const char *verb, *past;
        bool (*apply)(struct update *update, struct link *link, int end, json_t *result,
                      struct error *error);
    } orders[] = {[OP_DISABLE] = {"disable", "disabled", order_disable},
                  [OP_ENABLE] = {"enable", "enabled", order_enable},
                  [OP_CLEAR] = {"clear", "cleared", order_clear},
                  [OP_ACCEPT] = {"accept", "accepted"} /* which the inventory has done */};
    enum link_operation operation = update->order.operation;
    struct error error;
    update->result = json_object();
    if (orders[operation].apply &&
        !orders[operation].apply(update, link, end, update->result, &error)) {
        update->status = 409;
        error_set(&update->refusal, "cannot %s %s: %s", orders[operation].verb,
                  link_name(link).text, error.text);
        return;
    }
    link_table_judge(&update->table, update->run.in.config);
    if (operation != OP_DISABLE || !json_get_bool(update->order.request->body, "dry_run"))
        link_add_action(&update->table, link, orders[operation].past, argument(update, "by"),
                        argument(update, "reason"), update->events);
    json_object_update_new(update->result, link_json(link, &update->orders));
}

void update_apply_order(struct update *update)
{
    if (*update->poll_failure.text) {
        update->status = 503;
        error_set(&update->refusal, "cannot read the counters: %s", update->poll_failure.text);
    }
    if (update->order.operation == OP_POLL)
        return;
    int end = 0;
    struct link *link =
        link_table_find(&update->table, argument(update, "link"), &end, &update->refusal);
    update->status = link ? 0 : 404;
    if (link)
        apply_to(update, link, end);
    else if (update->order.operation == OP_ENABLE)
        enable_by_name(update);
}
