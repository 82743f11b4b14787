/* What state the SM on our port is in, whether it is ours, and when it may be started again. */
#include "step.h"

enum {
    RESTART_MS = 300,
    LONGEST_BACK_OFF_MS = 30000,
};

static void identify(struct step *step)
{
    const struct local_evidence *local = step->local;
    struct own_sm *sm = &step->core->state.sm;
    bool fresh = local->seen.at > local->changed_at;
    bool answers = fresh && local->seen.presence == SEEN_SM;
    enum sm_state state = sm->state;
    if (local->running || (fresh && local->seen.presence == SEEN_NO_SM))
        sm->foreign = false;
    else if (answers)
        sm->foreign = true;
    if (answers) {
        state = local->seen.state;
        sm->priority = local->seen.priority;
    } else if (!local->running && !sm->foreign) {
        state = SM_STOPPED;
    } else if (state == SM_STOPPED) {
        state = SM_STARTING;
        sm->priority = local->start_priority;
    }
    if (state != sm->state || !sm->state_since)
        sm->state_since = step->now;
    sm->state = state;
}

/* An SM that we did not start counts as stopped until it answers, which proves nothing yet. */
bool is_own_sm_known(const struct step *step)
{
    const struct core *core = step->core;
    if (core->last_state != SM_STATES || core->process.starting)
        return true;
    if (step->sm->state == SM_STOPPED)
        return step->local->seen.presence == SEEN_NO_SM;
    return step->sm->state != SM_STARTING;
}

static void back_off(struct step *step)
{
    struct core *core = step->core;
    core->start_failures = core->process.proved ? 0 : core->start_failures + 1;
    int64_t delay = (int64_t)RESTART_MS << earlier(core->start_failures, 8);
    core->start_after = step->now + earlier(delay, LONGEST_BACK_OFF_MS);
    core->process = (struct process){0};
}

void track_own_sm(struct step *step)
{
    struct core *core = step->core;
    identify(step);
    enum sm_state state = step->sm->state, last = core->last_state;
    bool was_running = last != SM_STOPPED && last != SM_STATES;
    if (state == SM_STOPPED && (was_running || (core->process.starting && !step->local->acting)))
        back_off(step);
    if (state != SM_STOPPED && last == SM_STOPPED)
        core->report.stopped_by = CAUSE_EXITED;
    /* It polls the last SM that it yielded to, which may be a higher standby. */
    uint64_t stranger = step->evidence->stranger_standby.guid;
    core->stranger_at = stranger ? step->now : core->stranger_at;
    int64_t unsure_at = later(core->woke_at, core->stranger_at);
    bool unsure = unsure_at && step->now - unsure_at < core->config.hold_timeout;
    if (state == SM_STANDBY && last != SM_STANDBY && last != SM_NOTACTIVE)
        core->polling = core->config.count > 2 || unsure ? NOBODY : core->state.master;
    int masters = 0;
    EACH_PEER(i, core)
        masters += is_seen_in(step->evidence, i, SM_MASTER);
    /* The one that has gone may have had it poll itself, and will answer again as a standby. */
    if (core->sees_two_masters && masters < 2)
        core->polling = NOBODY;
    core->sees_two_masters = masters >= 2;
    /* Another member released it, and chose whom it polls; any new master may have done so. */
    if ((state == SM_STANDBY && last == SM_NOTACTIVE && core->process.self_held) ||
        (core->state.master != NOBODY && core->state.master != core->polling))
        core->polling = NOBODY;
    /* A peer may both hold and release it, which self_held does not show. */
    if (state == SM_NOTACTIVE && !step->local->acting)
        core->polling = NOBODY;
    if (step->local->dropped_at != core->dropped_at || stranger != core->stranger)
        core->polling = NOBODY;
    core->stranger = stranger;
    core->dropped_at = step->local->dropped_at;
    core->process.starting &= state == SM_STOPPED;
    core->process.proved |= state == SM_STANDBY || state == SM_NOTACTIVE || core->report.serving;
}
