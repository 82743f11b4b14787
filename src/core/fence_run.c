/* Setting or lifting one member's fence. The methods run one at a time, and the fence must still be
 * wanted before each, and while each runs. */
#include "step.h"

#include <string.h>

enum {
    FENCE_RETRY_MS = 5000
};

static bool is_lift(const struct fence_run *run)
{
    return run->reason == FENCE_LIFT || (run->order && run->order->kind == ORDER_UNFENCE);
}

static bool uses_recorded_method(const struct fence_run *run)
{
    return is_lift(run) || run->reason == FENCE_LAPSED;
}

static void try_next_method(struct step *step, int member)
{
    struct fence_run *run = &step->core->members[member].run;
    struct action *action = add_action(step, is_lift(run) ? ACTION_UNFENCE : ACTION_FENCE, NULL);
    action->member = member;
    action->method = uses_recorded_method(run) ? AS_RECORDED : run->methods_tried;
    run->methods_tried++;
    run->in_flight = true;
    step->core->report.fencing |= is_lift(run) ? 0 : 1u << member;
}

static void open_run(struct step *step, int member, enum fence_reason reason, struct order *order)
{
    struct core *core = step->core;
    core->members[member].run =
        (struct fence_run){.reason = reason,
                           .order = order,
                           .began_at = step->now,
                           .record_version = core->report.agreement.fences[member].version};
    try_next_method(step, member);
}

void fence_begin(struct step *step, int member, enum fence_reason reason, const char *why)
{
    struct core *core = step->core;
    const struct member_memory *memory = &core->members[member];
    const char *event = reason == FENCE_LIFT ? "unfence" : "fence";
    bool allowed = reason == FENCE_LIFT || reason == FENCE_LAPSED ||
                   (core->config.fence_methods && step->evidence->peers[member].supervised);
    if (!allowed || step->local->link != LINK_UP || memory->run.reason != FENCE_IDLE ||
        step->now < memory->fence_retry_at)
        return;
    struct action *action =
        act(step, ACTION_FENCE, event, "%s: %s", core->config.members[member].name, why);
    if (!action)
        return;
    action->kind = ACTION_NOTE;
    action->warning = reason != FENCE_LIFT;
    open_run(step, member, reason, NULL);
}

void fence_follow_order(struct step *step, struct order *order)
{
    struct fence_run *run = &step->core->members[order->member].run;
    /* A reload may have removed them since the order was accepted. */
    if (run->reason == FENCE_IDLE && order->kind == ORDER_FENCE &&
        !step->core->config.fence_methods) {
        order->state = ORDER_FAILED;
        say(order, "%s could not be fenced: no fence method is configured any more",
            name_of(step->core, order->member));
        return;
    }
    if (run->reason == FENCE_IDLE)
        open_run(step, order->member, FENCE_ORDERED, order);
    say(order, "%s %s", order->kind == ORDER_FENCE ? "fencing" : "unfencing",
        name_of(step->core, order->member));
}

void fence_record(struct core *core, int member, const struct fence_record *record)
{
    struct fence_record *kept = &core->report.agreement.fences[member];
    uint32_t version = kept->version + 1;
    *kept = *record;
    kept->version = version;
}

void core_fence_done(struct core *core, int member, const struct fence_record *record,
                     const char *text)
{
    struct fence_run *run = &core->members[member].run;
    const struct fence_record *kept = &core->report.agreement.fences[member];
    char before[REASON_SIZE];
    memcpy(before, run->text, sizeof before);
    if (record)
        snprintf(run->text, sizeof run->text, "%s%s%s", text, *before ? "; before that: " : "",
                 before);
    else
        snprintf(run->text, sizeof run->text, "%s%s%s", before, *before ? "; " : "", text);
    run->in_flight = false;
    run->worked = record;
    /* An operator's fence stays an operator's, whatever else has run meanwhile. */
    bool manual = kept->active && kept->manual;
    if (!record || (run->reason == FENCE_LIFT && manual))
        return;
    struct fence_record outcome = *record;
    outcome.manual = outcome.active && (manual || run->reason == FENCE_ORDERED);
    fence_record(core, member, &outcome);
    if (run->reason == FENCE_ORDERED && run->order)
        core->report.agreement.fences[member].version =
            (uint32_t)later(kept->version, run->order->wall_seconds);
}

static struct action *note_outcome(struct step *step, int member)
{
    const struct fence_run *run = &step->core->members[member].run;
    const char *name = name_of(step->core, member), *done = is_lift(run) ? "unfenced" : "fenced";
    if (run->worked)
        return note(step, done, "%s: %s", name, run->text);
    if (run->abandoned)
        return note(step, "fence", "%s is not fenced after all, because %s (%s)", name,
                    run->abandoned, run->text);
    return note(step, "fence", "%s could not be %s: %s", name, done, run->text);
}

static void close_run(struct step *step, int member)
{
    struct core *core = step->core;
    struct member_memory *memory = &core->members[member];
    struct fence_run *run = &memory->run;
    bool failed = !run->worked && !run->abandoned, fenced = run->worked && !is_lift(run);
    struct action *outcome = note_outcome(step, member);
    outcome->warning = fenced;
    outcome->error = failed;
    memory->fences_succeeded += fenced;
    memory->fences_failed += failed && !is_lift(run);
    snprintf(memory->fence_failure, sizeof memory->fence_failure, "%s",
             failed && !run->order ? outcome->reason : "");
    /* A switch that forgets a fence at once is not to be asked in a loop. */
    if (failed || run->reason == FENCE_LAPSED)
        memory->fence_retry_at = later(memory->fence_retry_at, step->now + FENCE_RETRY_MS);
    else if (run->worked && !run->order)
        memory->fence_retry_at = 0;
    if (fenced && run->began_at > core->woke_at)
        memory->fenced_at = step->now;
    if (fenced && core->state.vacant)
        core->state.vacancy.fenced_at = step->now;
    if (run->order) {
        run->order->state = run->worked ? ORDER_DONE : ORDER_FAILED;
        say(run->order, "%s", outcome->reason);
    }
    core->report.fencing &= ~(1u << member);
    run->reason = FENCE_IDLE;
    run->order = NULL;
}

static bool is_being_unfenced(const struct core *core, int member)
{
    for (int i = 0; i < core->order_count; i++)
        if (core->orders[i]->kind == ORDER_UNFENCE && core->orders[i]->member == member)
            return true;
    return false;
}

static void reconsider(struct step *step, int member)
{
    struct core *core = step->core;
    struct member_memory *memory = &core->members[member];
    struct fence_run *run = &memory->run;
    const struct fence_record *fence = &core->report.agreement.fences[member];
    bool cancelled = !is_lift(run) && (is_being_unfenced(core, member) ||
                                       (fence->version != run->record_version && !fence->active));
    run->abandoned = cancelled ? "an operator has cancelled that" : fence_objection(step, member);
    if (cancelled && run->reason == FENCE_SUSPECT)
        memory->spared_at = step->now;
    else if (cancelled)
        memory->fence_retry_at = step->now + core->config.hold_timeout;
    if (run->abandoned && run->in_flight)
        add_action(step, ACTION_CANCEL, NULL)->member = member;
}

/* A further method needs the evidence that the first one did. */
static bool is_still_due(const struct step *step, int member)
{
    const struct member_memory *memory = &step->core->members[member];
    if (memory->run.reason == FENCE_ORDERED)
        return true;
    bool silent = memory->standing == STANDING_SUSPECT && overdue_for(step, member) >= 0;
    return step->local->link == LINK_UP &&
           (silent || (memory->run.reason == FENCE_RIVAL && memory->standing == STANDING_MASTER &&
                       !has_just_woken(step)));
}

void fence_advance(struct step *step)
{
    struct core *core = step->core;
    EACH_PEER(i, core) {
        struct fence_run *run = &core->members[i].run;
        if (run->reason == FENCE_IDLE)
            continue;
        if (!run->worked && !run->abandoned && !is_lift(run))
            reconsider(step, i);
        if (run->in_flight)
            continue;
        bool more = !run->worked && !run->abandoned && !uses_recorded_method(run) &&
                    run->methods_tried < core->config.fence_methods;
        if (more && is_still_due(step, i)) {
            try_next_method(step, i);
            continue;
        }
        run->abandoned = more ? "the evidence against it no longer holds" : run->abandoned;
        close_run(step, i);
    }
}

struct fence_view core_fence_view(const struct core *core, int member)
{
    const struct member_memory *memory = &core->members[member];
    bool recent = memory->run.reason != FENCE_IDLE ||
                  core->evidence->now < memory->fence_retry_at + RANK_SLOT_MS;
    struct fence_view view = {
        .fencer = NOBODY,
        .lapsed = member != core->config.self && core->report.agreement.fences[member].active &&
                  !memory->fence_holds,
        .failure = *memory->fence_failure && recent ? memory->fence_failure : NULL,
        .succeeded = memory->fences_succeeded,
        .failed = memory->fences_failed};
    EACH_MEMBER(i, core) {
        if (report_of(core, i) && report_of(core, i)->fencing & 1u << member)
            view.fencer = i;
    }
    return view;
}
