#include "smwarden/links/orders.h"
#include "smwarden/base/fields.h"

static const struct field fields[] = {
    FIELD("guid", GUID, struct link_order, at.switch_guid),
    FIELD("port", INT, struct link_order, at.port),
    FIELD("far_guid", GUID, struct link_order, far_guid),
    FIELD("name", TEXT, struct link_order, port.text),
    FIELD("by", TEXT, struct link_order, by),
    FIELD("reason", TEXT, struct link_order, reason),
    FIELD("time_ms", INT, struct link_order, time_ms),
    FIELD("until_ms", INT, struct link_order, until_ms),
    FIELD("automatic", BOOL, struct link_order, automatic),
    {0},
};

struct link_orders link_orders_from_json(const json_t *stored)
{
    struct link_orders orders = {0};
    JSON_EACH(item, json_object_get(stored, "disabled")) {
        struct link_order *order = LIST_ADD(&orders);
        fields_from_json(fields, item, order);
        order->at.port &= UINT8_MAX;
    }
    return orders;
}

json_t *link_orders_to_json(const struct link_orders *orders)
{
    json_t *items = json_array();
    LIST_EACH(order, orders)
        json_array_append_new(items, fields_to_json(fields, order));
    return json_pack("{si so}", "format", 1, "disabled", items);
}

void link_orders_free(struct link_orders *orders)
{
    free(orders->items);
    *orders = (struct link_orders){0};
}

struct link_order *link_order_of(const struct link_orders *orders, const struct link *link)
{
    LIST_EACH(order, orders)
        for (int end = 0; end < 2; end++)
            if (order->at.switch_guid == link->ends[end].guid &&
                order->at.port == link->ends[end].port && order->far_guid == link->ends[!end].guid)
                return order;
    return NULL;
}

void link_orders_remove(struct link_orders *orders, struct link_order *order)
{
    *order = orders->items[--orders->count];
}

void link_table_apply_orders(struct link_table *table, const struct link_orders *orders,
                             int64_t now_ms)
{
    LIST_EACH(link, table) {
        link->ordered_down = link_order_of(orders, link);
        if (!link_is_up(link) && link->ordered_down != (link->state == LINK_IS_DISABLED))
            link_set_state(table, link, LINK_IS_DOWN, now_ms);
    }
}
