/* Gives operators' orders to the core, and ends their tasks once the result is on disk. */
#include "wiring.h"

struct pending {
    struct order order;
    struct task *task;
};

struct orders {
    struct supervisor *supervisor;
    LIST(struct pending *) pending;
};

static void give(struct supervisor *supervisor, struct request *request, struct order order)
{
    struct node *node = &supervisor->node;
    order.wall_seconds = (uint32_t)(clock_wall_ms() / 1000);
    struct pending *pending = xmemdup(&(struct pending){order, NULL}, sizeof *pending);
    bool accepted = core_order(member_core(supervisor->member), &pending->order);
    int member = pending->order.member;
    journal_add(node->journal, accepted ? LOG_INFO : LOG_WARNING, "order", NULL, "%s%s%s%s%s%s",
                order_name(order.kind), member == NOBODY ? "" : " ",
                member == NOBODY ? "" : node_name(node, member), order.force ? ", forced" : "",
                accepted ? "" : " refused: ", accepted ? "" : pending->order.text);
    if (!accepted) {
        refuse(request, 409, "%s", pending->order.text);
        free(pending);
        return;
    }
    *LIST_ADD(&supervisor->orders->pending) = pending;
    node_nudge(node);
    reply_task(pending->task = task_new(node->tasks), NULL, request);
}

static struct order order_of(const struct request *request, enum order_kind kind)
{
    return (struct order){
        .kind = kind, .member = NOBODY, .force = json_get_bool(request->body, "force")};
}

/* Refuses the request if it fails. */
static bool read_member(struct request *request, const char *key, struct order *order)
{
    struct error error;
    order->member = config_member(request->node->config, json_get_text(request->body, key), &error);
    if (order->member == NOBODY)
        refuse(request, 400, "%s", error.text);
    return order->member != NOBODY;
}

static void post_handover(void *supervisor, struct request *request)
{
    struct order order = order_of(request, ORDER_HANDOVER);
    if (!json_object_get(request->body, "to") || read_member(request, "to", &order))
        give(supervisor, request, order);
}

static void post_drain(void *supervisor, struct request *request)
{
    struct order order =
        order_of(request, text_equal(request->path, "/v1/drain") ? ORDER_DRAIN : ORDER_RESUME);
    if (read_member(request, "member", &order))
        give(supervisor, request, order);
}

static void post_drain_check(void *supervisor, struct request *request)
{
    const struct core *core = supervisor_core(supervisor);
    struct order order = order_of(request, ORDER_DRAIN);
    if (!read_member(request, "member", &order))
        return;
    if (core_would_accept(core, &order))
        reply_json(request, json_pack("{sb}", "drained",
                                      core_report(core)->agreement.drained[order.member].value !=
                                          DRAIN_OFF));
    else
        refuse(request, 409, "%s", order.text);
}

static void post_pause(void *supervisor, struct request *request)
{
    const json_t *on = json_object_get(request->body, "on");
    if (json_is_boolean(on))
        give(supervisor, request,
             order_of(request, json_is_true(on) ? ORDER_PAUSE : ORDER_UNPAUSE));
    else
        refuse(request, 400, "\"on\" must be true or false");
}

static void post_takeover(void *supervisor, struct request *request)
{
    if (json_get_bool(request->body, "force"))
        give(supervisor, request, order_of(request, ORDER_TAKEOVER));
    else
        refuse(request, 400,
               "a takeover skips the checks for a second master, so it needs --force");
}

static void post_demote(void *supervisor, struct request *request)
{
    give(supervisor, request, order_of(request, ORDER_DEMOTE));
}

/* Without an OpenSM there is nothing to hand over or to end. */
void orders_post_stop(void *state, struct request *request)
{
    struct supervisor *supervisor = state;
    if (supervisor->member) {
        give(supervisor, request, order_of(request, ORDER_STOP));
        return;
    }
    struct task *task = task_new(supervisor->node.tasks);
    task_finish(task, true, NULL, "smwardend stops");
    supervisor_exit_soon(supervisor);
    reply_task(task, NULL, request);
}

/* The target is a member's name, or any port GUID. */
static void post_fence(void *state, struct request *request)
{
    struct supervisor *supervisor = state;
    const char *target = json_get_text(request->body, "target");
    struct order order =
        order_of(request, text_equal(request->path, "/v1/fence") ? ORDER_FENCE : ORDER_UNFENCE);
    struct error error;
    uint64_t guid = 0;
    order.member = config_member(supervisor->node.config, target, &error);
    if (order.member == NOBODY && text_to_guid(target, &guid))
        order.member = config_member_by_guid(supervisor->node.config, guid);
    if (order.member != NOBODY)
        give(supervisor, request, order);
    else
        reply_task(guid ? fences_order_stranger(supervisor->fences, guid, order, &error) : NULL,
                   &error, request);
}

static bool has_ended(struct orders *orders, const struct pending *pending)
{
    const struct storage *storage = orders->supervisor->storage;
    const struct order *order = &pending->order;
    task_progress(pending->task, "%s", order->text);
    if (order->state == ORDER_RUNNING || storage_is_saving(storage))
        return false;
    task_finish_stored(pending->task, order->state == ORDER_DONE, order->text,
                       storage_failure(storage));
    if (order->kind == ORDER_STOP && order->state == ORDER_DONE)
        supervisor_exit_soon(orders->supervisor);
    return true;
}

static void on_event(void *state, enum node_event event)
{
    struct orders *orders = state;
    if (event != NODE_STEPPED)
        return;
    size_t kept = 0;
    LIST_EACH(pending, &orders->pending) {
        if (has_ended(orders, *pending))
            free(*pending);
        else
            orders->pending.items[kept++] = *pending;
    }
    orders->pending.count = kept;
}

/* Its state is the supervisor. */
static const struct service ordering_service = {0};

struct orders *orders_start(struct supervisor *supervisor)
{
    node_attach(&supervisor->node, &ordering_service, supervisor);
    static const struct service hooks = {.event = on_event};
    struct orders *orders = xcalloc(1, sizeof *orders);
    orders->supervisor = supervisor;
    node_attach(&supervisor->node, &hooks, orders);
    return orders;
}

ROUTES(&ordering_service,
       {"POST", "/v1/handover", ACCESS_ADMIN, post_handover, "Move the role: {to, force}."},
       {"POST", "/v1/drain", ACCESS_ADMIN, post_drain,
        "Keep a member from being master: {member, force}."},
       {"POST", "/v1/drain/check", ACCESS_ADMIN, post_drain_check,
        "Whether a drain would be accepted; it changes nothing: {member, force}."},
       {"POST", "/v1/resume", ACCESS_ADMIN, post_drain, "End a drain: {member}."},
       {"POST", "/v1/pause", ACCESS_ADMIN, post_pause, "Stop or resume automatic action: {on}."},
       {"POST", "/v1/takeover", ACCESS_ADMIN, post_takeover,
        "Make this member master of a subnet that has none: {force}."},
       {"POST", "/v1/demote", ACCESS_ADMIN, post_demote, "In pacemaker mode, give up the role."},
       {"POST", "/v1/fence", ACCESS_ADMIN, post_fence,
        "Fence a member or stranger: {target, force}."},
       {"POST", "/v1/unfence", ACCESS_ADMIN, post_fence, "Lift a fence: {target, force}."});
