/* An operator, who gives orders and waits for each to end. */
#include "world.h"

static bool give(struct world *world, struct host *host, struct order order)
{
    struct supervisor *supervisor = &host->supervisor;
    int slot = supervisor->ordering[0];
    if (!supervisor_works(host) || supervisor->ordering[slot] || !supervisor->stepped_at)
        return false;
    order.wall_seconds = (uint32_t)(world->now / 1000);
    supervisor->orders[slot] = order;
    supervisor->ordering[slot] =
        core_order(member_core(supervisor->member), &supervisor->orders[slot]);
    supervisor->due = true;
    trace(world, host, "ORDER %s sm%d%s %s", order_name(order.kind), order.member + 1,
          order.force ? ", forced" : "", supervisor->orders[slot].text);
    return supervisor->ordering[slot];
}

void give_order(struct world *world, struct host *host, enum order_kind kind)
{
    struct order order = {
        .kind = kind, .member = (int)draw(world, 0, world->count - 1), .force = chance(world, 20)};
    if (!give(world, host, order))
        return;
    struct record *target = &world->hosts[order.member].record;
    target->drained |= order.kind == ORDER_DRAIN;
    host->record.knows_pause |= order.kind == ORDER_PAUSE && !world->was_unpaused;
    world->was_paused |= order.kind == ORDER_PAUSE;
    world->was_unpaused |= order.kind == ORDER_UNPAUSE;
    if (order.kind == ORDER_UNFENCE)
        target->fenced_by = NOBODY;
    EACH_HOST(each, world) {
        each->record.knows_pause &= !world->was_unpaused;
    }
    await_orders(world, host);
}

/* An order is an excuse for as long as the operator is waiting for it. */
static void note_running(struct world *world, struct host *host, const struct order *order)
{
    if (order->kind == ORDER_HANDOVER)
        world->handover_ordered_at = world->now;
    else if (order->kind == ORDER_TAKEOVER)
        host->record.forced_at = world->now;
    else if (order->kind == ORDER_STOP)
        host->record.stopping_at = world->now;
    else if (order->kind == ORDER_FENCE)
        world->hosts[order->member].record.fence_ordered_at = world->now;
}

void await_orders(struct world *world, struct host *host)
{
    struct supervisor *supervisor = &host->supervisor;
    bool exits = false;
    for (int slot = 0; slot < ORDERS; slot++) {
        const struct order *order = &supervisor->orders[slot];
        if (!supervisor->ordering[slot])
            continue;
        note_running(world, host, order);
        supervisor->ordering[slot] = order->state == ORDER_RUNNING;
        exits |= order->kind == ORDER_STOP && order->state == ORDER_DONE;
        if (order->state != ORDER_RUNNING)
            trace(world, host, "[%s: %s]", order_name(order->kind), order->text);
    }
    if (exits)
        supervisor_crash(world, host);
}

/* The operator reads this member's status. */
void clear_settings(struct world *world, struct host *host)
{
    const struct agreement *agreement = &host->supervisor.ledger.agreement;
    int next = (host->index + 1) % world->count;
    if (agreement->paused.value && give(world, host, (struct order){.kind = ORDER_UNPAUSE})) {
        world->was_unpaused = true;
        EACH_HOST(each, world) {
            each->record.knows_pause = false;
        }
    }
    if (agreement->drained[host->index].value)
        give(world, host, (struct order){.kind = ORDER_RESUME, .member = host->index});
    for (int i = 0; i < world->count - 1; i++, next = (next + 1) % world->count)
        if (agreement->fences[next].active && agreement->fences[next].manual)
            give(world, host, (struct order){.kind = ORDER_UNFENCE, .member = next});
}
