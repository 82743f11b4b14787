/* An operator's orders for links and switches. */
#include "state.h"

#include <strings.h>

enum {
    PATIENCE_MS = 5 * 60 * 1000
};

static const char *argument(const struct update *update, const char *name)
{
    return json_get_text(update->order.request->body, name);
}

static bool flag(const struct update *update, const char *name)
{
    return json_get_bool(update->order.request->body, name);
}

/* Takes over `text`. */
static void warn(struct update *update, json_t *text)
{
    if (!json_object_get(update->result, "warnings"))
        json_object_set_new(update->result, "warnings", json_array());
    json_array_append_new(json_object_get(update->result, "warnings"), text);
}

static bool may_cut_off(const struct update *update, const struct link *link, struct error *error)
{
    const struct config *config = update->run.in.config;
    int member = config_member_by_guid(config, link->ends[1].guid);
    if (member >= 0) {
        const char *name = config->members.items[member].name;
        return FAIL(error,
                    "it is the link of the member %s; to cut that off, run: smwarden fence %s",
                    name, name);
    }
    return flag(update, "cut_off") || link_order_of(&update->orders, link) ||
           FAIL(error, "it is the last path to %s; if that is to be cut off, add --cut-off",
                link->ends[1].name);
}

/* Adds `loss` to the result, if there will be any. */
static bool has_consent(struct update *update, const struct link_order *order, struct error *error)
{
    const json_t *routes = json_object_get(update->result, "routes");
    if (!*update->obstacle.text || !removal_has_live_link(update, order))
        return true;
    AUTO_FREE char *loss = xasprintf(
        "its routes cannot be moved first: %s. %s%s will lose packets until OpenSM has swept",
        update->obstacle.text,
        json_is_object(routes) ? text_count(json_get_int(routes, "paths"), "path").text
                               : "Every path over it",
        json_is_object(routes) ? " between adapters" : "");
    json_object_set_new(update->result, "loss", json_text(loss));
    return flag(update, "accept_loss") || flag(update, "dry_run") ||
           FAIL(error, "%s. To go ahead, add --accept-loss", loss);
}

static bool record(struct update *update, struct link_order order, struct error *error)
{
    struct link_order *earlier = link_orders_at(&update->orders, order.at);
    if (!has_consent(update, &order, error))
        return false;
    if (!earlier && update->orders.count >= LINK_MOST_ORDERS)
        return FAIL(error, "%d links are disabled already", LINK_MOST_ORDERS);
    if (flag(update, "dry_run"))
        return true;
    TEXT_COPY(order.by, argument(update, "by"));
    TEXT_COPY(order.reason, argument(update, "reason"));
    order.time_ms = clock_wall_ms();
    order.stamp = link_orders_next_stamp(&update->orders, order.time_ms);
    order.is_lossless = !flag(update, "accept_loss");
    update->awaited = (struct awaited){order.at, clock_ms() + PATIENCE_MS, .is_new = !earlier};
    struct link_order *recorded = earlier ?: LIST_ADD(&update->orders);
    *recorded = order;
    removal_open(update, recorded);
    return true;
}

static bool order_disable(struct update *update, struct link *link, struct error *error)
{
    const struct link_order *earlier = link_order_of(&update->orders, link);
    const struct link_end *lost = &link->ends[!link->ends[0].lost_ms];
    struct link_order order = {0};
    ports_aim(&order, link,
              earlier ? link_order_end(earlier, link) : ports_end_in_reach(update, link, 0));
    if (lost->lost_ms && !earlier)
        return FAIL(error, "it may be the last path to %s, which is lost", lost->name);
    if (link_joins_switches(link) ? link_is_up(link) && !removal_may_spare(update, order, error)
                                  : !may_cut_off(update, link, error))
        return false;
    routing_describe(&update->run, update->tables_are_current, &update->table, link,
                     update->result);
    return record(update, order, error);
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

/* A member that we do not hear may have an order for it. */
static bool enable_unrecorded(struct update *update, struct link *link, struct error *error)
{
    if (link_is_up(link))
        return FAIL(error, "it is up, and not disabled");
    if (!link_joins_switches(link) && !is_found_disabled(update, link_location(link, 0)))
        return FAIL(error, "it is not on record as disabled; a fence ends with: smwarden unfence");
    if ((link->ends[0].lost_ms || link->ends[1].lost_ms) && !(link->marks & MARK_SWITCHED_OFF))
        return FAIL(error, "no port of it that can be reached is disabled, and %s is lost",
                    link->ends[!link->ends[0].lost_ms].name);
    if (!ports_enable_link(update, link, error))
        return false;
    for (int end = 0; end < 2 && link->ends[end].is_switch; end++)
        ports_lift(update, link_location(link, end));
    link_reset(link);
    link_table_apply_orders(&update->table, &update->orders, clock_wall_ms());
    return true;
}

static void warn_if_out_of_reach(struct update *update, struct location at, const char *name)
{
    if (map_find_switch(update->run.in.map, at.switch_guid) < 0)
        warn(update,
             json_textf("%s is out of reach, and stays as it is; only the order has ended", name));
}

static bool order_enable(struct update *update, struct link *link, struct error *error)
{
    struct link_order *order = link_order_of(&update->orders, link);
    if (order)
        warn_if_out_of_reach(update, order->at, order->port.text);
    if (!(order ? ports_release(update, order, error) : enable_unrecorded(update, link, error)))
        return false;
    link->strikes = 0;
    link->spared_ms = clock_wall_ms() + LINK_SPARE_MS;
    return true;
}

static bool order_clear(struct update *update, struct link *link, struct error *error)
{
    const unsigned errors = (1u << (COUNTER_DISCARDS + 1)) - 1;
    struct pma pma = {mad_port_guid(update->run.in.port), &update->run.cancelled};
    for (struct link_end *end = link->ends; end < link->ends + 2; end++) {
        struct port_counters port = {end->lid, end->port, end->widths, end->fec};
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

static void refuse_order(struct update *update, const char *verb, const char *name, const char *why)
{
    update->status = 409;
    error_set(&update->refusal, "cannot %s %s: %s", verb, name, why);
}

/* A port stays disabled when the other end of its cable is plugged in elsewhere, or is forgotten.
 */
static void enable_by_name(struct update *update)
{
    found_ports ports = find_disabled_ports(&update->run.in, &update->orders, &update->fences);
    struct error error;
    LIST_EACH(order, &update->orders)
        if (!link_order_is_drain(order))
            *LIST_ADD(&ports) = (struct found_port){order->at, order->port};
    LIST_EACH(port, &ports) {
        AUTO_FREE char *by_guid = xasprintf(GUID_FORMAT "/%d", port->at.switch_guid, port->at.port);
        if (update->status != 404 || (strcasecmp(port->name.text, argument(update, "link")) != 0 &&
                                      strcasecmp(by_guid, argument(update, "link")) != 0))
            continue;
        update->status = 0;
        json_object_set_new(update->result, "name", json_text(port->name.text));
        warn_if_out_of_reach(update, port->at, port->name.text);
        if (ports_enable_at(update, port->at, &error))
            ports_lift(update, port->at);
        else
            refuse_order(update, "enable", port->name.text, error.text);
    }
    free(ports.items);
}

static void apply_to_link(struct update *update, struct link *link)
{
    static const struct {
        const char *verb, *past; /* a disable is journalled once it is done */
        bool (*apply)(struct update *update, struct link *link, struct error *error);
    } orders[] = {[OP_DISABLE] = {"disable", NULL, order_disable},
                  [OP_ENABLE] = {"enable", "enabled", order_enable},
                  [OP_CLEAR] = {"clear", "cleared", order_clear},
                  [OP_ACCEPT] = {"accept", "accepted"} /* which the inventory has done */};
    enum link_operation operation = update->order.operation;
    struct error error;
    if (orders[operation].apply && !orders[operation].apply(update, link, &error)) {
        refuse_order(update, orders[operation].verb, link_name(link).text, error.text);
        return;
    }
    link_table_judge(&update->table, update->run.in.config, &update->elsewhere);
    if (orders[operation].past)
        link_add_action(&update->graph, link,
                        (struct link_act){orders[operation].past, argument(update, "by"),
                                          argument(update, "reason")},
                        update->events);
    json_object_update_new(update->result,
                           link_json(link, &update->orders, update->run.in.inventory));
}

static bool has_no_hosts(const struct link_graph *graph, uint64_t guid, struct error *error)
{
    AUTO_HOSTLIST struct hostlist hosts = {0};
    int index = link_graph_find(graph, guid);
    if (index < 0)
        return FAIL(error, "another switch has taken its place");
    LIST_EACH(port, &graph->switches.items[index])
        if (port->far_switch < 0 && link_is_up(port->link) && port->link->ends[1].guid)
            hostlist_add(&hosts, *port->link->host ? port->link->host : port->link->ends[1].name);
    json_auto_t *names = link_hosts_json(&hosts);
    return !hosts.count || FAIL(error, "that would cut off %.400s; shut those down first",
                                json_string_value(names));
}

static bool order_drain(struct update *update, const struct link_switch *node, struct error *error)
{
    AUTO_LINK_TABLE struct link_table fresh = removal_look_afresh(update);
    AUTO_LINK_GRAPH struct link_graph graph = link_graph_of(&fresh);
    struct link_order order = {{node->guid, 0}};
    TEXT_COPY(order.port.text, node->any_end->name);
    order.cables = (int64_t)link_order_count_links(&order, &fresh);
    LIST_EACH(link, &fresh)
        link->marks |= link_order_covers(&order, link) ? MARK_DRAINED : 0;
    if (!has_no_hosts(&graph, node->guid, error) ||
        !(order.cables || FAIL(error, "it has no link to another switch")) ||
        !forecast_allows(&graph, &update->engine, &update->orders, order, error))
        return false;
    if (*update->obstacle.text && !link_drain_strands_none(&graph, &order, false, error))
        return FAIL(
            error,
            "its routes cannot be moved first: %s. It would have to be cut off, and then %s; "
            "use link disable instead",
            update->obstacle.text, error->text);
    return record(update, order, error);
}

static bool order_resume(struct update *update, struct link_order *order, struct error *error)
{
    struct link_order ended = *order;
    LIST_EACH(link, &update->table)
        if (link_order_covers(order, link) && !link_is_up(link) && !link_is_switched_off(link) &&
            !link->excused)
            warn(update, json_textf("%s is down", link_name(link).text));
    json_object_set_new(update->result, "moves_others", json_boolean(*update->obstacle.text));
    if (!ports_release(update, order, error))
        return false;
    link_add_order_event(&update->graph, &ended,
                         (struct link_act){"resumed", argument(update, "by"), ""}, update->events);
    return true;
}

/* A switch's successor may have its name. */
static struct link_order *drain_named(const struct update *update, const struct link_switch *node)
{
    LIST_EACH(order, &update->orders)
        if (link_order_is_drain(order) &&
            ((node && order->at.switch_guid == node->guid) ||
             strcasecmp(order->port.text, argument(update, "switch")) == 0))
            return order;
    return NULL;
}

static void apply_to_switch(struct update *update)
{
    const struct link_switch *node =
        link_graph_named(&update->graph, argument(update, "switch"), &update->refusal);
    bool resumes = update->order.operation == OP_RESUME;
    struct link_order *drain = resumes ? drain_named(update, node) : NULL;
    struct error error = {"it is not drained; a switch that has taken over the cables of a drained "
                          "one is in use at once"};
    if (!node && !drain) {
        update->status = 404;
        return;
    }
    json_t *name = json_text(drain ? drain->port.text : node->any_end->name);
    json_object_set_new(update->result, "name", name);
    if (!(resumes ? drain && order_resume(update, drain, &error)
                  : order_drain(update, node, &error)))
        refuse_order(update, resumes ? "resume" : "drain", json_string_value(name), error.text);
}

void update_apply_order(struct update *update)
{
    enum link_operation operation = update->order.operation;
    if (*update->poll_failure.text) {
        update->status = 503;
        error_set(&update->refusal, "cannot read the counters: %s", update->poll_failure.text);
    }
    if (operation == OP_DRAIN || operation == OP_RESUME)
        apply_to_switch(update);
    if (operation == OP_POLL || operation == OP_DRAIN || operation == OP_RESUME)
        return;
    struct link *link = link_table_find(&update->table, argument(update, "link"), &update->refusal);
    update->status = link ? 0 : 404;
    if (link)
        apply_to_link(update, link);
    else if (operation == OP_ENABLE)
        enable_by_name(update);
}

/* An order that fails leaves nothing behind, unless it only repeated an earlier one. */
void update_follow_awaited(struct update *update)
{
    struct awaited *awaited = &update->awaited;
    struct link_order *order = link_orders_at(&update->orders, awaited->at);
    struct error why = {"it has been enabled meanwhile"};
    if (order && order->is_pending && !*order->trouble && clock_ms() < awaited->deadline)
        return;
    awaited->has_ended = true;
    const struct link *link = order ? link_order_link(order, &update->table) : NULL;
    if (order && !order->is_pending && link && !link_order_is_drain(order))
        json_object_update_new(update->result,
                               link_json(link, &update->orders, update->run.in.inventory));
    if (order && !order->is_pending)
        return;
    if (order)
        error_set(&why, "%s",
                  *order->trouble ? order->trouble
                                  : "no routing without it could be read back in time");
    update->status = 409;
    bool is_withdrawn = order && awaited->is_new && ports_put_back(update, order, NULL);
    if (is_withdrawn)
        ports_lift(update, order->at);
    error_set(&update->refusal, "%s; %s", why.text,
              order && !is_withdrawn ? "the order stays on record" : "it stays in use");
}
