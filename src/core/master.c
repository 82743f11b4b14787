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
    /* A decision from before a stall may concern an earlier reign of that member. */
    core->report.replaced =
        core->sanctioned && core->attempt_at > core->woke_at ? core->vacancy.last_master : NOBODY;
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
    if (!core->report.serving)
        core->serving_since = step->now;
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
    if (step->evidence->smaller_side)
        core->report.replaced = NOBODY;
    core->sanctioned = false;
    core->open_since = 0;
    /* Two leaders must not outbid each other for ever; one of them is about to go. */
    if (core->report.leader &&
        (agreement->epoch > core->report.term || agreement->epoch_owner != step->self) &&
        !has_just_woken(step) && !another_leads(step)) {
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

/* If the whole host stalled, we may have been replaced, and OpenSM would settle a tie by GUID
 * before any probe could show it. */
static bool should_stoop(const struct step *step)
{
    const struct core *core = step->core;
    EACH_PEER(i, core) {
        if (core->config.members[i].priority == core->config.master_priority - 1)
            return false;
    }
    return has_just_woken(step) && !step->local->priority_costs_sweep &&
           step->local->priority >= core->config.master_priority - 1;
}

static void void_stale_fence(struct step *step)
{
    struct core *core = step->core;
    struct member_memory *own = &core->members[step->self];
    const struct fence_record *fence = &core->report.agreement.fences[step->self];
    if (!fence->active || fence->manual || step->local->link != LINK_UP)
        own->fence_learned_at = 0;
    else if (!own->fence_learned_at)
        own->fence_learned_at = step->now;
    else if (step->now - later(own->fence_learned_at, core->awake_since) > SIGHTING_STALE_MS) {
        note(step, "unfenced", "%s: it is the only master and its link works, so its fence is void",
             name_of(core, step->self));
        core_fence_done(core, step->self, &(struct fence_record){0}, step->now);
    }
}

static void keep_priority(struct step *step)
{
    struct core *core = step->core;
    int doubtful = core->raised || step->now < core->forced_until ? NOBODY : doubtful_member(step);
    if (step->evidence->smaller_side) {
        core->raised = false;
        core->island_at = step->now;
        explain(
            step, "island", NOBODY,
            "the fabric has split; serving the smaller side at standby priority until it merges");
        serve_at_standby_priority(step);
    } else if (core->island_at && step->now - core->island_at < SIGHTING_STALE_MS) {
        /* Raised, we would tie with the other side's master, which no probe has reached yet. */
        explain(step, "merged", NOBODY, "the fabric has merged; looking for another master");
    } else if (should_stoop(step)) {
        act_priority(step, core->config.master_priority - 1,
                     "until it is clear that nobody took over during the stall");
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
    if (decide_against_rivals(step))
        return;
    void_stale_fence(step);
    if (!decide_handover(step))
        keep_priority(step);
}
