/* The master's half of a planned handover. It lowers itself by one and names the successor, who
 * rises to master_priority; OpenSM then hands over by itself, with no moment without a master. */
#include "step.h"

enum {
    NUDGE_AFTER_MS = 2000,
    ACCEPT_WITHIN_MS = 5000,
    OFFER_REPEAT_MS = 5000
};

static bool can_receive(const struct step *step, int member)
{
    const struct report *report = &step->evidence->peers[member].report;
    return in_contact(step->core, step->evidence, member) &&
           presence_of(step->evidence, member) == SEEN_SM &&
           step->evidence->peers[member].seen.same_key && !(report->unready & DISQUALIFYING) &&
           (report->state == SM_STANDBY || report->state == SM_NOTACTIVE);
}

static int asked_for(const struct step *step)
{
    const struct core *core = step->core;
    EACH_MEMBER(i, core) {
        const struct report *report =
            i == step->self ? &core->report : &step->evidence->peers[i].report;
        if ((i == step->self || is_heard(step->evidence, i)) &&
            report->asks_in == core->report.term && report->asks_for != NOBODY &&
            report->asks_for != step->self)
            return report->asks_for;
    }
    return NOBODY;
}

/* The ready standby that already runs with the new options, which is all that sets it apart. */
static int restarted_standby(const struct step *step)
{
    EACH_PEER(i, step->core) {
        if (can_receive(step, i) &&
            !(step->evidence->peers[i].report.unready & ~(unsigned)UNREADY_ROUTING))
            return i;
    }
    return NOBODY;
}

void expire_offer(struct step *step)
{
    struct core *core = step->core;
    int target = core->report.offers_to;
    if (target == NOBODY)
        return;
    const struct report *report = &step->evidence->peers[target].report;
    int64_t age = step->now - core->offered_at;
    if (core->master == target || step->local->state == SM_STOPPED) {
        core->report.offers_to = NOBODY;
    } else if (age > HANDOVER_LIMIT_MS ||
               (age > ACCEPT_WITHIN_MS && !(is_heard(step->evidence, target) &&
                                            (report->claiming || report->state == SM_MASTER)))) {
        note(step, "handover", "to %s abandoned: it did not take the role", name_of(core, target))
            ->warning = true;
        core->report.offers_to = NOBODY;
        core->offered_at = step->now;
        core->offer_failed = true;
    }
}

static void offer(struct step *step, int target, const char *why)
{
    struct core *core = step->core;
    if (core->offer_failed && step->now - core->offered_at < OFFER_REPEAT_MS)
        return;
    struct action *action =
        act(step, ACTION_PRIORITY, "handover", "to %s: %s", name_of(core, target), why);
    if (!action)
        return;
    action->priority = step->local->priority < core->config.master_priority
                           ? step->local->priority
                           : core->config.master_priority - 1;
    core->report.offers_to = target;
    core->offered_at = step->now;
    core->offer_nudged = core->offer_failed = false;
}

/* The successor's trap should start the sweep that hands over, but a trap can be lost. */
static void await_handover(struct step *step)
{
    struct core *core = step->core;
    if (step->local->priority >= core->config.master_priority)
        act_priority(step, core->config.master_priority - 1, "for the handover");
    if (!core->offer_nudged &&
        step->now - later(core->offered_at, step->local->busy_at) > NUDGE_AFTER_MS)
        core->offer_nudged = act(step, ACTION_SWEEP, NULL, "to find the successor");
}

bool decide_handover(struct step *step)
{
    struct core *core = step->core;
    unsigned unready = core->report.unready;
    if (core->report.offers_to != NOBODY) {
        await_handover(step);
        return true;
    }
    bool insist = core->leaving || core->report.agreement.drained[step->self].value == DRAIN_FORCED;
    bool managed = core->config.mode == MODE_MANAGE;
    int target = asked_for(step);
    const char *why = "on an operator's order";
    if (target == NOBODY && managed && unready & (UNREADY_DRAINED | UNREADY_LEAVING)) {
        target = core_successor(core, step->evidence, insist);
        why = unready_text(core->leaving ? UNREADY_LEAVING : UNREADY_DRAINED);
    } else if (target == NOBODY && managed && unready & UNREADY_RESTART) {
        target = restarted_standby(step);
        why = "to restart with new options";
    }
    if (target != NOBODY && can_receive(step, target) && !(insist && core->offer_failed))
        offer(step, target, why);
    else if (insist)
        act_kill(step, CAUSE_HANDOVER,
                 "this member is to give up the role, and no standby takes it");
    return core->report.offers_to != NOBODY || insist;
}
