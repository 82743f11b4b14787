/* Accepts or refuses operators' orders. */
#include "step.h"

bool say(struct order *order, const char *format, ...)
{
    PRINT_INTO(order->text, format);
    return false;
}

const char *order_name(enum order_kind kind)
{
    static const char *const names[ORDER_KINDS] = {"handover",  "drain",    "resume", "pause on",
                                                   "pause off", "takeover", "demote", "stop",
                                                   "fence",     "unfence"};
    return names[kind];
}

const struct order *running_order(const struct core *core, enum order_kind kind)
{
    for (int i = 0; i < core->order_count; i++)
        if (core->orders[i]->kind == kind)
            return core->orders[i];
    return NULL;
}

bool is_leaving(const struct core *core)
{
    return core->stopped || running_order(core, ORDER_STOP) ||
           (running_order(core, ORDER_DEMOTE) && core->demoting);
}

const char *why_not_ready(const struct member_view *view)
{
    if (!view->heard)
        return "its supervisor is silent";
    return view->unready ? unready_text(view->unready)
                         : "it is not a standby that the fabric shows";
}

/* Offers --force only where the member would then take over. */
static bool refuse_as_unready(const struct core *core, struct order *order, const char *problem,
                              int member)
{
    struct member_view view = core_view(core, member);
    struct advice advice = core_advise_on_member(core, member);
    return say(order, "%s (%s: %s); %s%s", problem, name_of(core, member), why_not_ready(&view),
               *advice.text ? advice.text : "wait for it with: smwarden check --wait",
               could_take_over(&view) ? "; or add --force to go ahead" : "");
}

static bool refuse_for_no_standby(const struct core *core, struct order *order)
{
    int nearest = core_successor(core, true);
    EACH_MEMBER(i, core)
        if (nearest == NOBODY && i != core->state.master)
            nearest = i;
    return nearest == NOBODY ? say(order, "the cluster has no other member")
                             : refuse_as_unready(core, order, "no standby is ready", nearest);
}

static bool is_supervised_master(const struct core *core)
{
    struct member_view view = core_view(core, core->state.master);
    return view.heard && !(view.unready & UNREADY_UNSUPERVISED);
}

/* With no supervisor to lower the master, only priority and GUID can move it, and only here. */
static bool order_claim(const struct core *core, struct order *order)
{
    int self = core->config.self, master = core->state.master;
    const struct sighting *seen = &core->evidence->peers[master].seen;
    if (master == self || (order->member != NOBODY && order->member != self))
        return say(
            order,
            "%s is master without a supervisor; give this order on the member that is to take over",
            name_of(core, master));
    if (!seen->same_key || core->report.unready & DISQUALIFYING)
        return say(
            order, "this member cannot take over: %s",
            unready_text(seen->same_key ? core->report.unready & DISQUALIFYING : UNREADY_KEYS));
    if (!sm_outranks(core->config.master_priority, core->config.members[self].guid, seen->priority,
                     core->config.members[master].guid))
        return say(order,
                   "%s is master at priority %d, with no supervisor to lower it. Stop its "
                   "OpenSM, and this member takes over at once",
                   name_of(core, master), seen->priority);
    order->member = self;
    return true;
}

static bool order_handover(const struct core *core, struct order *order)
{
    if (core->state.master == NOBODY)
        return say(order, "no member is master, so there is nothing to hand over");
    if (order->member == core->state.master)
        return true;
    if (!is_supervised_master(core))
        return order_claim(core, order);
    if (order->member == NOBODY)
        order->member = core_successor(core, order->force);
    if (order->member == NOBODY)
        return refuse_for_no_standby(core, order);
    struct member_view view = core_view(core, order->member);
    if (!view.ready && !(could_take_over(&view) && order->force))
        return refuse_as_unready(core, order, "that member is not ready", order->member);
    return true;
}

static bool order_drain(const struct core *core, struct order *order)
{
    if (!order->force && core->state.master == NOBODY)
        return say(
            order,
            "no member is master, and %s may be the last that could be; see why: smwarden status",
            name_of(core, order->member));
    if (!order->force && order->member == core->state.master &&
        core_successor(core, false) == NOBODY)
        return refuse_for_no_standby(core, order);
    if (order->member == core->state.master && !is_supervised_master(core))
        return say(order,
                   "%s is master, and has no supervisor that could hand over; on the member "
                   "that is to take over, run: smwarden handover",
                   name_of(core, order->member));
    return true;
}

static bool order_takeover(const struct core *core, struct order *order)
{
    unsigned obstacle =
        core->report.unready & (BARRING | UNREADY_LINK | UNREADY_FENCED | UNREADY_UNSUPERVISED);
    order->member = core->config.self;
    if (core->state.reigning)
        return true;
    if (!core->state.surveyed)
        return say(order,
                   "the fabric has not been walked yet, so a working master cannot be ruled out");
    if (!core->state.vacant)
        return say(order, "%s is a working master; use handover, or fence it first",
                   name_of(core, core->state.master));
    if (obstacle)
        return say(order, "this member cannot take over: %s", unready_text(obstacle));
    return true;
}

static bool order_fence(const struct core *core, struct order *order)
{
    const char *name = name_of(core, order->member);
    const struct report *report = report_of(core, order->member);
    bool is_master = order->member == core->state.master;
    if (order->member == core->config.self)
        return say(order, "a member cannot %s itself; give the order on another",
                   order_name(order->kind));
    if (order->kind == ORDER_UNFENCE)
        return order->force || !report || report->state != SM_MASTER || is_master ||
               say(order, "%s says that it is still master; stop its OpenSM, or add --force", name);
    if (!core->config.fence_methods)
        return say(order, "%s could not be fenced: no fence method is configured", name);
    return order->force || !is_master || core_successor(core, true) != NOBODY ||
           say(order, "%s is the master, and no standby could take over; add --force to go ahead",
               name);
}

static bool is_in_order(const struct core *core, struct order *order)
{
    bool moves = order->kind == ORDER_HANDOVER || order->kind == ORDER_DRAIN;
    if (core->config.mode == MODE_OBSERVE && order->kind != ORDER_STOP)
        return say(order, "this member is in observe mode, and changes nothing; see moving-in.md");
    if (moves && core->config.mode == MODE_PACEMAKER)
        return say(order, "Pacemaker chooses the master; move the resource there");
    if (order->kind == ORDER_DEMOTE && core->config.mode != MODE_PACEMAKER)
        return say(order, "demote is for pacemaker mode; use handover or drain");
    if (moves && core->report.agreement.paused.value)
        return say(order, "smwarden is paused; run: smwarden pause off");
    const struct order *handover = running_order(core, ORDER_HANDOVER);
    if (order->kind == ORDER_HANDOVER && handover)
        return say(order, "a handover to %s is under way", name_of(core, handover->member));
    return core->order_count < ORDER_LIMIT ||
           say(order, "%d orders are under way already", ORDER_LIMIT);
}

bool core_would_accept(const struct core *core, struct order *order)
{
    static bool (*const checks[ORDER_KINDS])(const struct core *,
                                             struct order *) = {[ORDER_HANDOVER] = order_handover,
                                                                [ORDER_DRAIN] = order_drain,
                                                                [ORDER_TAKEOVER] = order_takeover,
                                                                [ORDER_FENCE] = order_fence,
                                                                [ORDER_UNFENCE] = order_fence};
    return is_in_order(core, order) && (!checks[order->kind] || checks[order->kind](core, order));
}

static void record(struct setting *setting, int value, const struct order *order)
{
    *setting = (struct setting){(uint32_t)later(setting->version + 1, order->wall_seconds), value};
}

bool core_order(struct core *core, struct order *order)
{
    struct agreement *agreement = &core->report.agreement;
    order->state = core_would_accept(core, order) ? ORDER_RUNNING : ORDER_FAILED;
    if (order->state == ORDER_FAILED)
        return false;
    if (order->kind == ORDER_DRAIN)
        record(&agreement->drained[order->member], order->force ? DRAIN_FORCED : DRAIN_ON, order);
    else if (order->kind == ORDER_RESUME)
        record(&agreement->drained[order->member], DRAIN_OFF, order);
    else if (order->kind == ORDER_PAUSE || order->kind == ORDER_UNPAUSE)
        record(&agreement->paused, order->kind == ORDER_PAUSE, order);
    else if (order->kind == ORDER_TAKEOVER)
        core->race.attempts = 0;
    else if (order->kind == ORDER_DEMOTE)
        core->demoting = core->state.reigning || core->state.seeks_role;
    order->given_at = core->evidence->now;
    order->pause_version = agreement->paused.version;
    core->orders[core->order_count++] = order;
    return true;
}
