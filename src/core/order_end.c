/* Follows each running order until it is verified, fails, or runs out of time. */
#include "step.h"

enum {
    AFTER_HANDOVER_MS = 60000
};

#define SAY(order, state, ...) (say(order, __VA_ARGS__), state)

static bool peers_agree(const struct core *core, int member)
{
    const struct agreement *ours = &core->report.agreement;
    EACH_PEER(i, core) {
        const struct agreement *theirs = &core->evidence->peers[i].report.agreement;
        bool behind = member == NOBODY
                          ? theirs->paused.version < ours->paused.version
                          : theirs->drained[member].version < ours->drained[member].version;
        if (is_heard(core->evidence, i) && behind)
            return false;
    }
    return true;
}

static bool master_serves(const struct core *core)
{
    const struct report *report = core_masters_report(core);
    return core->state.master != NOBODY && (!report || report->serving);
}

static enum order_state handover_state(const struct core *core, struct order *order)
{
    const char *target = name_of(core, order->member);
    struct member_view view = core_view(core, order->member);
    if (core->state.master == order->member)
        return master_serves(core)
                   ? SAY(order, ORDER_DONE, "%s is master, and its SA answers", target)
                   : SAY(order, ORDER_RUNNING, "%s is master, and is sweeping", target);
    if (core->report.agreement.paused.value &&
        core->report.agreement.paused.version != order->pause_version)
        return SAY(order, ORDER_FAILED, "smwarden was paused before %s took the role", target);
    if (order->kind == ORDER_TAKEOVER && running_order(core, ORDER_DEMOTE))
        return SAY(order, ORDER_FAILED, "%s was demoted before it took the role", target);
    if (view.unready & DISQUALIFYING & ~(unsigned)(UNREADY_NOT_ANSWERING | UNREADY_BACKING_OFF) ||
        !view.heard)
        return SAY(order, ORDER_FAILED, "%s did not take the role: %s", target,
                   why_not_ready(&view));
    if (core->state.master != NOBODY && core->master_seen_since > order->given_at &&
        core->evidence->now - core->master_seen_since > 2 * RANK_SLOT_MS)
        return SAY(order, ORDER_FAILED, "%s became master instead of %s",
                   name_of(core, core->state.master), target);
    return SAY(order, ORDER_RUNNING, "waiting for %s to become master", target);
}

static enum order_state drain_state(const struct core *core, struct order *order)
{
    const char *name = name_of(core, order->member);
    struct member_view view = core_view(core, order->member);
    if (!core->report.agreement.drained[order->member].value != (order->kind == ORDER_RESUME))
        return SAY(order, ORDER_FAILED, "a later order about %s has overridden this one", name);
    if (!peers_agree(core, order->member))
        return SAY(order, ORDER_RUNNING, "telling the other members");
    if (!view.heard)
        return SAY(order, ORDER_DONE,
                   "recorded; %s is silent, and will learn of it when it returns", name);
    if (order->kind == ORDER_RESUME)
        return view.role == ROLE_HELD && core->evidence->now - order->given_at < SIGHTING_STALE_MS
                   ? SAY(order, ORDER_RUNNING, "releasing %s", name)
                   : SAY(order, ORDER_DONE, "%s is no longer drained; its role is %s", name,
                         view.role == ROLE_UNKNOWN ? "not settled yet" : role_name(view.role));
    if (view.state != SM_STOPPED && view.state != SM_NOTACTIVE)
        return SAY(order, ORDER_RUNNING, "waiting for %s to %s", name,
                   view.state == SM_MASTER ? "hand over" : "be held");
    if (!order->force && !master_serves(core))
        return SAY(order, ORDER_RUNNING, "waiting for the master's SA to answer");
    return SAY(order, ORDER_DONE, "%s is drained; %s is master", name,
               core->state.master == NOBODY ? "no member" : name_of(core, core->state.master));
}

static enum order_state current_state(const struct core *core, struct order *order)
{
    bool ours = !core->state.sm.foreign && core->config.mode != MODE_OBSERVE;
    switch (order->kind) {
    case ORDER_HANDOVER:
    case ORDER_TAKEOVER:
        return handover_state(core, order);
    case ORDER_DRAIN:
    case ORDER_RESUME:
        return drain_state(core, order);
    case ORDER_PAUSE:
    case ORDER_UNPAUSE:
        if (!peers_agree(core, NOBODY))
            return SAY(order, ORDER_RUNNING, "telling the other members");
        return SAY(order, ORDER_DONE, "%s",
                   order->kind == ORDER_PAUSE ? "paused: no member takes any automatic action"
                                              : "no longer paused");
    default:
        if (is_leaving(core) && ours &&
            (core->state.sm.state != SM_STOPPED || core->process.starting))
            return SAY(order, ORDER_RUNNING, "%s",
                       core->state.reigning ? "handing over" : "ending OpenSM");
        return SAY(order, ORDER_DONE, "%s", order->kind == ORDER_STOP ? "stopped" : "not master");
    }
}

static void follow(struct step *step, struct order *order)
{
    /* A fence ends by its methods' own deadlines. */
    if (order->kind == ORDER_FENCE || order->kind == ORDER_UNFENCE) {
        fence_follow_order(step, order);
        return;
    }
    order->state = current_state(step->core, order);
    int64_t limit = handover_limit_ms(step->evidence) + AFTER_HANDOVER_MS;
    if (order->state == ORDER_RUNNING && step->now - order->given_at > limit) {
        struct order waiting = *order;
        order->state =
            SAY(order, ORDER_FAILED, "gave up after %d s of: %.200s%s", (int)(limit / 1000),
                waiting.text,
                order->kind == ORDER_DRAIN ? "; it stays drained until it is resumed" : "");
    }
    step->core->stopped |= order->kind == ORDER_STOP && order->state == ORDER_DONE;
}

/* A handover is asked of one master, which may take a new epoch meanwhile. */
static void ask_for_handover(struct core *core)
{
    const struct order *order = running_order(core, ORDER_HANDOVER);
    const struct report *master = core_masters_report(core);
    core->report.asks_for = order ? order->member : NOBODY;
    if (order && master && core->master_seen_since <= order->given_at)
        core->report.asks_in = master->term;
}

void follow_orders(struct step *step)
{
    struct core *core = step->core;
    int kept = 0;
    for (int i = 0; i < core->order_count; i++)
        if (core->orders[i]->state == ORDER_RUNNING)
            follow(step, core->orders[i]);
    for (int i = 0; i < core->order_count; i++)
        if (core->orders[i]->state == ORDER_RUNNING)
            core->orders[kept++] = core->orders[i];
    core->order_count = kept;
    ask_for_handover(core);
}
