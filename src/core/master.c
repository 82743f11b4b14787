#include "step.h"

static void take_epoch(struct core *core)
{
    struct agreement *agreement = &core->report.agreement;
    core->report.term = ++agreement->epoch;
    agreement->epoch_owner = core->config.self;
}

static void begin_reign(struct step *step)
{
    struct core *core = step->core;
    bool adopted = core->adopted = core->last_state == SM_STATES;
    core->master_since = core->healthy_since = step->now;
    core->raised = step->local->priority == core->config.master_priority;
    core->proved = core->contested = false;
    if (core->report.claiming && core->vacancy.cause != CAUSE_EXITED)
        core->vacancy.cause = CAUSE_HANDOVER;
    else if (step->now < core->forced_until)
        core->vacancy.cause = CAUSE_FORCED;
    else if (!core->sanctioned && !adopted && core->vacancy.cause != CAUSE_HANDOVER)
        core->vacancy.cause = CAUSE_ELECTION;
    core->report.claiming = false;
    if (!adopted || !core->report.term)
        take_epoch(core);
    note(step, "master", "%s is master in epoch %llu%s", name_of(core, step->self),
         (unsigned long long)core->report.term, adopted ? ", as found at start" : "");
}

static bool another_leads(const struct step *step)
{
    EACH_PEER(i, step->core) {
        if (is_heard(step->evidence, i) && step->evidence->peers[i].report.leader)
            return true;
    }
    return false;
}

void track_reign(struct step *step)
{
    struct core *core = step->core;
    const struct agreement *agreement = &core->report.agreement;
    bool master = step->local->state == SM_MASTER;
    if (master && !core->reigning)
        begin_reign(step);
    core->reigning = master;
    core->report.serving = master && step->local->sa_answered_at >= core->master_since;
    core->report.leader = master && !step->evidence->smaller_side &&
                          !(core->report.unready & (UNREADY_UNSUPERVISED | UNREADY_FENCED)) &&
                          step->local->link != LINK_DOWN;
    if (!master) {
        core->raised = false;
        if (step->local->state != SM_STARTING || core->last_state != SM_STATES)
            core->report.term = 0;
        return;
    }
    core->sanctioned = false;
    core->open_since = 0;
    /* Two leaders must not outbid each other for ever; one of them is about to go. */
    if (core->report.leader &&
        (agreement->epoch > core->report.term || agreement->epoch_owner != step->self) &&
        !another_leads(step)) {
        take_epoch(core);
        note(step, "epoch", "%llu, above one seen elsewhere",
             (unsigned long long)core->report.term);
    }
}

/* A member that may still be master behind our back, or NOBODY. */
static int doubtful_member(const struct step *step)
{
    EACH_PEER(i, step->core) {
        const struct member_memory *memory = &step->core->members[i];
        if ((memory->standing == STANDING_SUSPECT || memory->standing == STANDING_UNKNOWN) &&
            !memory->was_passive)
            return i;
    }
    return NOBODY;
}

static void serve_at_standby_priority(struct step *step)
{
    int priority = step->core->config.members[step->self].priority;
    if (step->local->priority <= priority)
        return;
    hold_higher_standbys(step, priority);
    act_priority(step, priority, "so as to yield when the fabric merges");
}

static void keep_priority(struct step *step)
{
    struct core *core = step->core;
    int doubtful = core->raised || step->now < core->forced_until ? NOBODY : doubtful_member(step);
    if (step->evidence->smaller_side) {
        core->raised = false;
        explain(
            step, "island", NOBODY,
            "the fabric has split; serving the smaller side at standby priority until it merges");
        serve_at_standby_priority(step);
    } else if (doubtful != NOBODY) {
        explain(
            step, "provisional", doubtful,
            "serving at standby priority, because %s may still be master. Fence it or power it off",
            name_of(core, doubtful));
        fence_suspects(step);
    } else {
        act_priority(step, core->config.master_priority, "to keep the role");
        core->raised = step->local->priority == core->config.master_priority;
        core->forced_until = core->raised ? 0 : core->forced_until;
        release_abandoned_holds(step);
    }
}

void decide_as_master(struct step *step)
{
    if (!decide_against_rivals(step) && !decide_handover(step))
        keep_priority(step);
}
