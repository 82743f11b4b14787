#include "smwarden/links/orders.h"
#include "smwarden/base/fields.h"

static const struct field fields[] = {
    FIELD("guid", GUID, struct link_order, at.switch_guid),
    FIELD("port", INT, struct link_order, at.port),
    FIELD("far_guid", GUID, struct link_order, far.switch_guid),
    FIELD("far_port", INT, struct link_order, far.port),
    FIELD("name", TEXT, struct link_order, port.text),
    FIELD("by", TEXT, struct link_order, by),
    FIELD("reason", TEXT, struct link_order, reason),
    FIELD("time_ms", INT, struct link_order, time_ms),
    FIELD("until_ms", INT, struct link_order, until_ms),
    FIELD("automatic", BOOL, struct link_order, automatic),
    FIELD("stamp", INT, struct link_order, stamp),
    FIELD("doubted_by", INT, struct link_order, doubted_by),
    FIELD("cables", INT, struct link_order, cables),
    FIELD("lossless", BOOL, struct link_order, is_lossless),
    FIELD("pending", BOOL, struct link_order, is_pending),
    FIELD("given_back", BOOL, struct link_order, is_given_back),
    FIELD("stays_back", BOOL, struct link_order, stays_back),
    FIELD("trouble", TEXT, struct link_order, trouble),
    FIELD("on_trial", BOOL, struct link_order, trial.is_open),
    FIELD("had_loop", BOOL, struct link_order, trial.had_loop),
    FIELD("had_dead_ends", INT, struct link_order, trial.dead_ends),
    FIELD("had_engine", TEXT, struct link_order, trial.engine),
    {0},
};

static const struct field lifted_fields[] = {
    FIELD("guid", GUID, struct lifted_order, at.switch_guid),
    FIELD("port", INT, struct lifted_order, at.port),
    FIELD("stamp", INT, struct lifted_order, stamp),
    {0},
};

struct link_orders link_orders_from_json(const json_t *stored)
{
    struct link_orders orders = {.last_enable = json_get_int(stored, "last_enable"),
                                 .is_whole_list = !json_object_get(stored, "lifted")};
    JSON_EACH(item, json_object_get(stored, "lifted"))
        fields_from_json(lifted_fields, item, LIST_ADD(&orders.lifted));
    JSON_EACH(item, json_object_get(stored, "disabled")) {
        struct link_order *order = LIST_ADD(&orders);
        fields_from_json(fields, item, order);
        order->at.port &= UINT8_MAX;
    }
    return orders;
}

json_t *link_orders_to_json(const struct link_orders *orders)
{
    json_t *items = json_array(), *lifted = json_array();
    LIST_EACH(order, &orders->lifted)
        json_array_append_new(lifted, fields_to_json(lifted_fields, order));
    LIST_EACH(order, orders)
        json_array_append_new(items, fields_to_json(fields, order));
    return json_pack("{si so so sI}", "format", 1, "disabled", items, "lifted", lifted,
                     "last_enable", (json_int_t)orders->last_enable);
}

void link_orders_free(struct link_orders *orders)
{
    free(orders->items);
    free(orders->lifted.items);
    *orders = (struct link_orders){0};
}

const struct link_orders *link_orders_in(const struct copies *copies)
{
    static const struct link_orders none;
    return blob_value(copies_find(copies, ORDERS_REPLICA)) ?: &none;
}

static bool is_same_port(struct location a, struct location b)
{
    return a.switch_guid == b.switch_guid && a.port == b.port;
}

bool link_order_is_at(const struct link_order *order, struct location at)
{
    return is_same_port(order->at, at) || (order->far.port && is_same_port(order->far, at));
}

bool link_order_covers(const struct link_order *order, const struct link *link)
{
    for (int end = 0; end < 2; end++)
        if (order->at.switch_guid == link->ends[end].guid &&
            (link_order_is_drain(order) ? link_joins_switches(link)
                                        : order->at.port == link->ends[end].port &&
                                              order->far.switch_guid == link->ends[!end].guid))
            return true;
    return false;
}

struct link *link_order_link(const struct link_order *order, const struct link_table *table)
{
    LIST_EACH(link, table)
        if (link_order_covers(order, link))
            return link;
    return NULL;
}

size_t link_order_count_links(const struct link_order *order, const struct link_table *table)
{
    size_t count = 0;
    LIST_EACH(link, table)
        count += link_order_covers(order, link);
    return count;
}

struct link_order *link_order_of(const struct link_orders *orders, const struct link *link)
{
    LIST_EACH(order, orders)
        if (!link_order_is_drain(order) && link_order_covers(order, link))
            return order;
    return NULL;
}

struct link_order *link_orders_at(const struct link_orders *orders, struct location at)
{
    LIST_EACH(order, orders)
        if (link_order_is_at(order, at))
            return order;
    return NULL;
}

const struct link_order *link_orders_drain(const struct link_orders *orders, uint64_t guid)
{
    const struct link_order *order = link_orders_at(orders, (struct location){guid, 0});
    return order && link_order_is_in_force(order) ? order : NULL;
}

void link_orders_list_avoided(const struct link_orders *orders, struct buf *out)
{
    LIST_EACH(order, orders)
        if (link_order_is_in_force(order))
            buf_printf(out, GUID_FORMAT " %d " GUID_FORMAT "\n", order->at.switch_guid,
                       order->at.port, order->far.switch_guid);
}

bool link_orders_follow_clock(struct link_orders *orders, int64_t now_ms)
{
    bool changed = false;
    LIST_EACH(order, orders) {
        if (!order->until_ms || order->time_ms <= now_ms)
            continue;
        order->until_ms -= order->time_ms - now_ms;
        order->time_ms = now_ms;
        changed = true;
    }
    return changed;
}

int64_t link_orders_next_stamp(const struct link_orders *orders, int64_t wall_ms)
{
    int64_t stamp = MAX(wall_ms, orders->last_enable + 1);
    LIST_EACH(order, orders)
        stamp = MAX(stamp, order->stamp + 1);
    return stamp;
}

static int compare_lifted(const void *a, const void *b)
{
    const struct lifted_order *x = a, *y = b;
    return (x->stamp < y->stamp) - (x->stamp > y->stamp);
}

static bool take_lifted(struct link_orders *orders, struct lifted_order lifted)
{
    struct lifted_order *known = NULL;
    LIST_EACH(each, &orders->lifted)
        known = is_same_port(each->at, lifted.at) ? each : known;
    bool is_full = orders->lifted.count == LINK_MOST_ORDERS;
    known = known ?: is_full ? &orders->lifted.items[LINK_MOST_ORDERS - 1] : NULL;
    bool is_news = !known || known->stamp < lifted.stamp;
    if (is_news)
        *(known ?: LIST_ADD(&orders->lifted)) = lifted;
    if (is_news)
        LIST_SORT(&orders->lifted, compare_lifted);
    for (size_t i = orders->count; i-- > 0;)
        if (link_order_is_at(&orders->items[i], lifted.at) &&
            orders->items[i].stamp < lifted.stamp) {
            LIST_TAKE(orders, i);
            is_news = true;
        }
    return is_news;
}

void link_orders_lift(struct link_orders *orders, struct location at, int64_t wall_ms)
{
    orders->last_enable = link_orders_next_stamp(orders, wall_ms);
    take_lifted(orders, (struct lifted_order){at, orders->last_enable});
}

/* A doubt ends where a copy that has seen that enable still has the order. */
static bool outranks(const struct link_order *order, const struct link_orders *its,
                     const struct link_order *other, const struct link_orders *others)
{
    if (order->stamp != other->stamp)
        return order->stamp > other->stamp;
    return order->doubted_by ? !other->doubted_by && others->last_enable < order->doubted_by
                             : other->doubted_by && its->last_enable >= other->doubted_by;
}

static bool take_order(struct link_orders *orders, const struct link_order *order,
                       const struct link_orders *from)
{
    struct link_order *known = NULL;
    LIST_EACH(lifted, &orders->lifted)
        if (link_order_is_at(order, lifted->at) && lifted->stamp > order->stamp)
            return false;
    LIST_EACH(each, orders)
        if (is_same_port(each->at, order->at) ||
            (link_order_is_at(each, order->at) && each->at.switch_guid == order->far.switch_guid))
            known = each;
    if (known && !outranks(order, from, known, orders))
        return false;
    *(known ?: LIST_ADD(orders)) = *order;
    return true;
}

bool link_orders_merge(struct link_orders *orders, const struct link_orders *other)
{
    bool changed = other->last_enable > orders->last_enable;
    LIST_EACH(lifted, &other->lifted)
        changed |= take_lifted(orders, *lifted);
    LIST_EACH(order, other)
        changed |= take_order(orders, order, other);
    orders->last_enable = MAX(orders->last_enable, other->last_enable);
    return changed;
}

bool link_orders_doubt(struct link_orders *orders, const struct link_table *table, int64_t stamp)
{
    if (stamp <= orders->last_enable)
        return false;
    LIST_EACH(link, table) {
        struct link_order *order = link_order_of(orders, link);
        if (order && !(link->marks & MARK_SWITCHED_OFF) &&
            !link->ends[link_order_end(order, link)].lost_ms && !order->is_pending &&
            !order->is_given_back && order->stamp < stamp)
            order->doubted_by = stamp;
    }
    orders->last_enable = stamp;
    return true;
}

void link_table_apply_orders(struct link_table *table, const struct link_orders *orders,
                             int64_t now_ms)
{
    LIST_EACH(link, table) {
        link->ordered_down = false;
        link->marks &= ~MARK_DRAINED;
        LIST_EACH(order, orders) {
            if (order->is_given_back || !link_order_covers(order, link))
                continue;
            link->ordered_down |= !link_order_is_drain(order);
            link->marks |= link_order_is_drain(order) ? MARK_DRAINED : 0;
        }
        if (!link_is_up(link) && link_is_switched_off(link) != (link->state == LINK_IS_DISABLED))
            link_set_state(table, link, LINK_IS_DOWN, now_ms);
    }
}
