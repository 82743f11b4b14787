/* Follows operators' orders through the core until they are verified and on disk. */
#include "smwarden/node/orders.h"

#include "parts.h"

#include <signal.h>
#include <unistd.h>

enum {
    ORDER_LIMIT = 16,
    LAST_ANSWER_MS = 300
};

struct pending {
    struct order order;
    struct task *task;
    enum order_state state;
};

struct orders {
    struct node *node;
    LIST(struct pending) pending;
    int64_t exit_at;
};

static const struct feature orders_feature;

struct task *node_order(struct node *node, struct order order, struct error *error)
{
    static const char *const names[ORDER_KINDS] = {"handover",  "drain",    "resume", "pause on",
                                                   "pause off", "takeover", "demote", "stop"};
    struct orders *orders = node_feature(node, &orders_feature);
    if (orders->pending.count >= ORDER_LIMIT)
        return FAIL_NULL(error, "%d orders are under way already", ORDER_LIMIT);
    bool accepted = core_order(&node->core, &node->evidence, &order);
    journal_add(node->journal, accepted ? LOG_INFO : LOG_WARNING, "order", NULL, "%s%s%s%s%s%s",
                names[order.kind], order.member == NOBODY ? "" : " ",
                order.member == NOBODY ? "" : node_name(node, order.member),
                order.force ? ", forced" : "",
                accepted ? "" : " refused: ", accepted ? "" : order.text);
    if (!accepted)
        return FAIL_NULL(error, "%s", order.text);
    struct pending *pending = LIST_ADD(&orders->pending);
    *pending = (struct pending){order, task_new(node), ORDER_RUNNING};
    node_nudge(node);
    return pending->task;
}

static bool follow(struct orders *orders, struct pending *pending)
{
    struct node *node = orders->node;
    if (pending->state == ORDER_RUNNING)
        pending->state = core_order_state(&node->core, &node->evidence, &pending->order);
    task_progress(pending->task, "%s", pending->order.text);
    if (pending->state == ORDER_RUNNING ||
        !storage_conclude(node, NULL, pending->task, pending->state == ORDER_DONE,
                          pending->order.text))
        return false;
    if (pending->order.kind == ORDER_STOP && pending->state == ORDER_DONE)
        orders->exit_at = clock_ms() + LAST_ANSWER_MS;
    return true;
}

static void on_event(void *state, enum node_event event)
{
    struct orders *orders = state;
    if (event != NODE_STEPPED)
        return;
    size_t kept = 0;
    LIST_EACH(pending, &orders->pending)
        if (!follow(orders, pending))
            orders->pending.items[kept++] = *pending;
    orders->pending.count = kept;
    if (orders->exit_at && clock_ms() >= orders->exit_at)
        kill(getpid(), SIGTERM);
}

static void *start(struct node *node, struct error *error)
{
    struct orders *orders = xcalloc(1, sizeof *orders);
    orders->node = node;
    return orders;
}

static const struct feature orders_feature = {.start = start, .event = on_event};
REGISTER(features, orders_feature);
