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
    return in_contact(step->core, member) && presence_of(step->evidence, member) == SEEN_SM &&
           step->evidence->peers[member].seen.same_key && !(report->unready & DISQUALIFYING) &&
           (report->state == SM_STANDBY || report->state == SM_NOTACTIVE);
}

static int asked_for(const struct core *core)
{
    EACH_MEMBER(i, core) {
        const struct report *report = report_of(core, i);
        if (report && report->asks_in == core->report.term && report->asks_for != NOBODY &&
            report->asks_for != core->config.self)
            return report->asks_for;
    }
    return NOBODY;
}

/* Once every standby runs with the new options: the best of them. */
static int restarted_standby(const struct step *step)
{
    const struct core *core = step->core;
    int best = NOBODY;
    EACH_PEER(i, core) {
        const struct peer_evidence *peer = &step->evidence->peers[i];
        unsigned unready = peer->report.unready;
        bool restarting = !peer->has_our_files ||
                          unready & (UNREADY_RESTART | UNREADY_STARTING | UNREADY_BACKING_OFF);
        if (is_heard(step->evidence, i) && restarting &&
            !(unready & DISQUALIFYING & ~(unsigned)UNREADY_BACKING_OFF))
            return NOBODY;
        if (can_receive(step, i) && !(unready & ~(unsigned)UNREADY_ROUTING) &&
            (best == NOBODY || ranks_above(core, i, best)))
            best = i;
    }
    return best;
}

static bool must_give_up(const struct core *core)
{
    return is_leaving(core) ||
           core->report.agreement.drained[core->config.self].value == DRAIN_FORCED;
}

/* Who should have the role instead of us, or NOBODY. */
static int wanted_successor(const struct step *step, const char **why)
{
    const struct core *core = step->core;
    unsigned going = core->report.unready & (UNREADY_DRAINED | UNREADY_LEAVING);
    int asked = asked_for(core);
    *why = "on an operator's order";
    if (asked != NOBODY || core->config.mode != MODE_MANAGE)
        return asked;
    *why = going ? unready_text(going) : "to restart with new options";
    if (going)
        return core_successor(core, must_give_up(core));
    return core->report.unready & UNREADY_RESTART ? restarted_standby(step) : NOBODY;
}

static void offer(struct step *step, int target, const char *why)
{
    struct core *core = step->core;
    struct action *action =
        act(step, ACTION_PRIORITY, "handover", "to %s: %s", name_of(core, target), why);
    if (!action)
        return;
    action->priority = (int)earlier(step->sm->priority, core->config.master_priority - 1);
    fire(step, ON_OFFER);
    core->report.offers_to = target;
}

static void give_up(struct step *step)
{
    act_kill(step, CAUSE_HANDOVER, "this member is to give up the role, and no standby takes it");
}

bool consider_handover(struct step *step)
{
    const struct core *core = step->core;
    const char *why;
    int target = wanted_successor(step, &why);
    bool too_soon =
        core->reign.offer_ended_at && step->now - core->reign.offer_ended_at < OFFER_REPEAT_MS;
    if (target != NOBODY && can_receive(step, target) && (must_give_up(core) || !too_soon))
        offer(step, target, why);
    else if (must_give_up(core) && !has_just_woken(step)) /* or no standby has been heard yet */
        give_up(step);
    return core->state.phase == PHASE_HANDING_OVER || must_give_up(core);
}

/* Why the offer is to end, or NULL. Once the successor has risen, OpenSM cannot be called back. */
static const char *offer_objection(const struct step *step)
{
    const struct core *core = step->core;
    const struct report *theirs = report_of(core, core->report.offers_to);
    int64_t age = step->now - core->phase.since;
    bool accepted = theirs && (theirs->claiming || theirs->state == SM_MASTER);
    if (age > (accepted ? handover_limit_ms(step->evidence) : ACCEPT_WITHIN_MS))
        return "it did not take the role";
    bool wanted = asked_for(core) != NOBODY ||
                  core->report.unready & (UNREADY_DRAINED | UNREADY_LEAVING | UNREADY_RESTART);
    return wanted || accepted ? NULL : "the order has ended";
}

/* The successor's trap should start the sweep that hands over, but a trap can be lost, and a sweep
 * can miss a successor that is silent for a moment. A sweep that is under way would only begin
 * again. */
static void nudge(struct step *step)
{
    struct core *core = step->core;
    int64_t nudged_at = core->phase.nudged_at;
    int64_t worked_at = later(step->local->busy_at, step->local->sweeping_at);
    int64_t idle = step->now - later(later(core->phase.since, nudged_at), worked_at);
    bool due = nudged_at ? idle > OFFER_REPEAT_MS && can_receive(step, core->report.offers_to)
                         : idle > NUDGE_AFTER_MS;
    if (due && act(step, ACTION_SWEEP, NULL, "to find the successor"))
        core->phase.nudged_at = step->now;
}

void decide_handing_over(struct step *step)
{
    struct core *core = step->core;
    if (check_for_other_masters(step))
        return;
    const char *objection = offer_objection(step);
    if (objection) {
        note(step, "handover", "to %s abandoned: %s", name_of(core, core->report.offers_to),
             objection)
            ->warning = true;
        fire(step, ON_OFFER_OVER);
        core->reign.offer_ended_at = step->now;
        if (must_give_up(core))
            give_up(step);
        return;
    }
    if (step->sm->priority >= core->config.master_priority)
        act_priority(step, core->config.master_priority - 1, "for the handover");
    nudge(step);
}
