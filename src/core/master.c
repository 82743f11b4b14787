/* The phases in which our OpenSM is the only master that we know of. */
#include "step.h"

static void take_epoch(struct core *core)
{
    struct agreement *agreement = &core->report.agreement;
    core->report.term = ++agreement->epoch;
    agreement->epoch_owner = core->config.self;
}

static enum cause cause_of_reign(const struct core *core)
{
    enum cause cause = core->state.vacancy.cause;
    if (core->state.phase == PHASE_CLAIMING && cause != CAUSE_EXITED)
        return CAUSE_HANDOVER;
    if (core->state.forced)
        return CAUSE_FORCED;
    return core->state.seeks_role || core->state.adopted || cause == CAUSE_HANDOVER
               ? cause
               : CAUSE_ELECTION;
}

void begin_reign(struct step *step)
{
    struct core *core = step->core;
    struct cluster_state *state = &core->state;
    core->reign = (struct reign){.healthy_since = step->now};
    state->forced = running_order(core, ORDER_TAKEOVER);
    core->process.proved = false;
    state->adopted = core->last_state == SM_STATES;
    state->master_since = step->now;
    state->vacancy.cause = cause_of_reign(core);
    /* A decision from before a stall may concern an earlier reign of that member. */
    bool decided = state->phase == PHASE_TAKING_OVER && core->race.attempt_at > core->woke_at;
    core->report.replaced = decided ? state->vacancy.last_master : NOBODY;
    if (!state->adopted || !core->report.term)
        take_epoch(core);
    note(step, "master", "%s is master in epoch %llu%s", name_of(core, step->self),
         (unsigned long long)core->report.term, state->adopted ? ", as found at start" : "");
    fire(step, ON_ELECTED);
    if (step->sm->priority == core->config.master_priority)
        fire(step, ON_RAISED);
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
    bool master = core->state.reigning;
    if (!core->report.serving)
        core->reign.serving_since = step->now;
    core->report.serving = master && step->local->sa_answered_at >= core->state.master_since;
    core->report.leader = master && !core->state.smaller_side &&
                          !(core->report.unready & (UNREADY_UNSUPERVISED | UNREADY_FENCED)) &&
                          step->local->link != LINK_DOWN;
    if (!master) {
        if (is_own_sm_known(step))
            core->report.term = 0;
        return;
    }
    if (core->state.smaller_side)
        core->report.replaced = NOBODY;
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
    int priority = election_priority(step);
    if (step->sm->priority <= priority)
        return;
    hold_higher_standbys(step, priority);
    act_priority(step, priority, "so as to yield when the fabric merges");
}

/* If the whole host stalled, we may have been replaced, and OpenSM would settle a tie by GUID
 * before any probe could show it. One step down loses that tie, unless a standby is there. Of one
 * that has not been heard, and whose file differs, only the fabric tells. */
static bool should_lower_after_stall(const struct step *step)
{
    const struct core *core = step->core;
    EACH_PEER(i, core) {
        const struct sighting *seen = &step->evidence->peers[i].seen;
        if (core->config.members[i].priority == core->config.master_priority - 1 ||
            (seen->state == SM_STANDBY && seen->priority == core->config.master_priority - 1))
            return false;
    }
    return has_just_woken(step) && !step->local->priority_costs_sweep &&
           step->sm->priority >= core->config.master_priority - 1;
}

static void void_stale_fence(struct step *step)
{
    struct core *core = step->core;
    struct reign *reign = &core->reign;
    const struct fence_record *fence = &core->report.agreement.fences[step->self];
    if (!fence->active || fence->manual || step->local->link != LINK_UP)
        reign->fenced_since = 0;
    else if (!reign->fenced_since)
        reign->fenced_since = step->now;
    else if (step->now - later(reign->fenced_since, core->awake_since) > SIGHTING_STALE_MS) {
        note(step, "unfenced", "%s: it is the only master and its link works, so its fence is void",
             name_of(core, step->self));
        fence_record(core, step->self, &(struct fence_record){0});
    }
}

static void keep_priority(struct step *step)
{
    struct core *core = step->core;
    bool provisional = core->state.phase == PHASE_PROVISIONAL;
    int doubtful = provisional && !core->state.forced ? doubtful_member(step) : NOBODY;
    if (core->state.smaller_side) {
        core->reign.island_at = step->now;
        core->state.forced = false;
        explain(
            step, "island", NOBODY,
            "the fabric has split; serving the smaller side at standby priority until it merges");
        serve_at_standby_priority(step);
    } else if (core->reign.island_at && step->now - core->reign.island_at < SIGHTING_STALE_MS) {
        /* Raised, we would tie with the other side's master, which no probe has reached yet. */
        explain(step, "merged", NOBODY, "the fabric has merged; looking for another master");
    } else if (should_lower_after_stall(step)) {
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
        if (provisional && step->sm->priority == core->config.master_priority)
            fire(step, ON_RAISED);
        release_abandoned_holds(step);
    }
}

static void uncross_routes(struct step *step)
{
    struct core *core = step->core;
    if (step->evidence->walk.crossed_at >
            later(core->state.master_since, core->reign.uncrossed_at) &&
        act(step, ACTION_REASSERT, "sweep",
            "the switches lead one member's LID to another, so somebody else has written to them"))
        core->reign.uncrossed_at = step->now;
}

void decide_as_master(struct step *step)
{
    if (check_for_other_masters(step))
        return;
    uncross_routes(step);
    void_stale_fence(step);
    if (!consider_handover(step))
        keep_priority(step);
}
