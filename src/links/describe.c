/* A link in JSON. */
#include "smwarden/base/clock.h"
#include "smwarden/inventory/inventory.h"
#include "smwarden/links/report.h"
#include "smwarden/topology/panel.h"

static json_t *describe_end(const struct link *link, int index, const struct blob *inventory)
{
    const struct link_end *end = &link->ends[index];
    const struct topo_node *node = end->is_switch ? inventory_find(inventory, end->guid) : NULL;
    struct short_text panel = node ? panel_label(node, end->port) : (struct short_text){""};
    return json_pack("{so si ss* so si so sb}", "node", json_text(end->name), "port", end->port,
                     "panel", *panel.text ? panel.text : NULL, "guid", json_guid(end->guid), "lid",
                     end->lid, "host", json_text(index == 1 && *link->host ? link->host : NULL),
                     "switch", end->is_switch);
}

json_t *link_order_json(const struct link_order *order)
{
    if (!order)
        return json_null();
    return json_pack("{so so so ss ss? sb sb so}", link_order_is_drain(order) ? "switch" : "port",
                     json_text(order->port.text), "by", json_text(order->by), "reason",
                     json_text(order->reason), "time", clock_format(order->time_ms).text, "until",
                     order->until_ms ? clock_format(order->until_ms).text : NULL, "automatic",
                     order->automatic, "given_back", order->is_given_back, "trouble",
                     json_text(*order->trouble ? order->trouble : NULL));
}

static json_t *describe_series(const struct link *link)
{
    bool any = false;
    for (int hour = 0; hour < LINK_HOURS; hour++)
        any |= link->hourly_errors[hour] || link->hourly_drops[hour];
    if (!any)
        return json_null();
    json_t *errors = json_array(), *drops = json_array();
    for (int hour = 0; hour < LINK_HOURS; hour++) {
        json_array_append_new(errors, json_integer(link->hourly_errors[hour]));
        json_array_append_new(drops, json_integer(link->hourly_drops[hour]));
    }
    return json_pack("{sI so so}", "step_seconds", (json_int_t)(LINK_HOUR_MS / 1000), "errors",
                     errors, "drops", drops);
}

json_t *link_json(const struct link *link, const struct link_orders *orders,
                  const struct blob *inventory)
{
    AUTO_BUF struct buf reason = {0}, advice = {0};
    json_t *faults = json_array();
    link_explain(link, &reason);
    link_advise(link, &advice);
    for (enum link_fault fault = 0; fault < LINK_FAULTS; fault++)
        if (link_has(link, fault))
            json_array_append_new(faults, json_string(link_fault_name(fault)));
    return json_pack(
        "{so so s[oo] ss ss ss ss so so so so so}", "name", json_text(link_name(link).text), "id",
        json_text(link_end_name(&link->ends[0]).text), "ends", describe_end(link, 0, inventory),
        describe_end(link, 1, inventory), "state", link_state_name(link->state), "since",
        clock_format(link->since_ms).text, "rate", topo_rate_text(link->rate).text, "verdict",
        link_is_unknown(link) || link_is_hidden(link) ? "unknown"
                                                      : link_verdict_name(link->verdict),
        "faults", faults, "reason", json_text(buf_text(&reason)), "advice",
        json_text(buf_text(&advice)), "disabled", link_order_json(link_order_of(orders, link)),
        "series", describe_series(link));
}

void link_add_counters(const struct link *link, json_t *described)
{
    JSON_EACH(item, json_object_get(described, "ends")) {
        const struct link_end *end = &link->ends[item_index];
        json_t *counters = end->widths ? json_object() : json_null(), *saturated = json_array();
        for (enum counter counter = 0; counter < COUNTERS && end->widths; counter++) {
            json_object_set_new(counters, counter_name(counter),
                                json_integer((json_int_t)MIN(end->counters[counter], INT64_MAX)));
            if (link_saturated(end) & 1u << counter)
                json_array_append_new(saturated, json_string(counter_name(counter)));
        }
        json_object_update_new(item, json_pack("{so so sb}", "counters", counters, "saturated",
                                               saturated, "answered", end->fresh));
    }
}

void link_write_list(const struct link_table *table, const struct link_sources *sources,
                     const struct link_filter *filter, struct buf *out)
{
    size_t count, written = 0;
    AUTO_FREE const struct link **ranked = link_table_rank(table, filter->least, &count);
    if (filter->by != LINK_MEASURES)
        link_loads_rank(sources->loads, filter->by, ranked, count);
    buf_puts(out, "[");
    for (size_t i = 0; i < count && written < filter->limit; i++) {
        if (*filter->host && !host_is_same(ranked[i]->host, filter->host))
            continue;
        json_auto_t *described = link_json(ranked[i], sources->orders, sources->inventory);
        const json_t *jobs = json_object_get(sources->jobs, link_name(ranked[i]).text);
        link_add_load(sources->loads, ranked[i], described);
        if (jobs)
            json_object_set_new(described, "jobs", json_deep_copy(jobs));
        buf_puts(out, written++ ? "," : "");
        json_write(out, described);
    }
    buf_puts(out, "]");
}
