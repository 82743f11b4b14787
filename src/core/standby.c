/* The phases in which another SM is master. */
#include "step.h"

enum {
    ABANDONED_AFTER_MS = 2000,
    RELEASE_REPEAT_MS = 5000,
    /* A sweep takes minutes on the largest fabrics. Should the master fail while we wait for one, a
     * cold start takes over as fast as a standby. */
    SWEEP_COURTESY_MS = 300000,
    MUTE_MASTER_MS = 500,
    /* A silence after so long without one is news again. */
    MUTE_NEWS_MS = 600000,
};

/* The working master as the fabric shows it; `seen` is NULL if we only have its word. */
struct master_view {
    const struct sighting *seen;
    uint64_t guid;
    const char *name;
};

void hold_self(struct step *step, const char *why)
{
    if (step->sm->state == SM_STANDBY)
        act_on(step, ACTION_HOLD, step->self, "%s: %s", name_of(step->core, step->self), why);
}

static struct master_view view_master(const struct step *step)
{
    const struct core *core = step->core;
    const struct evidence *evidence = step->evidence;
    if (core->state.master == NOBODY)
        return (struct master_view){&evidence->stranger_master.seen, evidence->stranger_master.guid,
                                    "a stranger"};
    return (struct master_view){is_seen_in(evidence, core->state.master, SM_MASTER)
                                    ? &evidence->peers[core->state.master].seen
                                    : NULL,
                                core->config.members[core->state.master].guid,
                                name_of(core, core->state.master)};
}

static bool would_unseat(const struct step *step, const struct master_view *master, int priority)
{
    return sm_outranks(priority, step->core->config.members[step->self].guid,
                       master->seen->priority, master->guid);
}

void release_abandoned_holds(struct step *step)
{
    struct core *core = step->core;
    const struct evidence *evidence = step->evidence;
    EACH_PEER(i, core) {
        const struct peer_evidence *peer = &evidence->peers[i];
        bool attended = step->now - later(peer->heard_at, core->awake_since) < ABANDONED_AFTER_MS &&
                        !(peer->report.unready & UNREADY_UNSUPERVISED);
        bool barred =
            core->report.agreement.drained[i].value || peer->report.unready & UNREADY_ISOLATION;
        bool safe =
            core->state.vacant
                ? step->now - core->race.vacant_since >= core->config.hold_timeout
                : core->state.phase == PHASE_REIGNING && peer->seen.priority < step->sm->priority;
        if (attended || barred || !safe || !is_seen_in(evidence, i, SM_NOTACTIVE) ||
            step->now - core->members[i].released_at < RELEASE_REPEAT_MS)
            continue;
        core->members[i].released_at = step->now;
        act_on(step, ACTION_RELEASE, i, "%s, whose own supervisor does not", name_of(core, i));
    }
}

/* Our OpenSM's discovery would slow a master's first sweep. In the sweep that our own link has set
 * off, the master may be too busy to answer it, and it would elect itself. */
static bool awaits_sweep(struct step *step, const struct master_view *master)
{
    const struct core *core = step->core;
    if (core->state.master == NOBODY || !is_heard(step->evidence, core->state.master))
        return false;
    if (!step->evidence->peers[core->state.master].report.serving)
        return step->now - core->master_seen_since < SWEEP_COURTESY_MS;
    if (step->local->active || step->now - step->local->link_up_at >= SWEEP_COURTESY_MS)
        return false;
    explain(step, "init", core->state.master,
            "OpenSM starts once %s has brought this member's port up", master->name);
    return true;
}

static void start_as_standby(struct step *step, const struct master_view *master)
{
    struct core *core = step->core;
    int priority = own_priority(core);
    if (core->report.unready &
        (UNREADY_BACKING_OFF | UNREADY_LINK | UNREADY_FENCED | UNREADY_LEAVING | UNREADY_ISOLATION))
        return;
    if (awaits_sweep(step, master))
        return;
    /* Beside a master that has not been raised, start below it. */
    bool keep_below = core->state.master != NOBODY || core->report.unready & BARRING ||
                      core->config.mode == MODE_PACEMAKER;
    while (keep_below && priority >= 0 && would_unseat(step, master, priority))
        priority--;
    if (priority < 0) {
        explain(step, "lowest", core->state.master,
                "OpenSM is not started, because at any priority it would unseat %s. To move the "
                "role here, run: smwarden handover",
                master->name);
        return;
    }
    act_start(step, priority, "OpenSM at priority %d, as standby to %s", priority, master->name);
}

/* A member that began to discover before the stranger came may yet elect itself. */
static bool must_await_election(const struct core *core)
{
    EACH_PEER(i, core) {
        if (core->members[i].standing == STANDING_CONTENDING && core->state.phase != PHASE_CLAIMING)
            return true;
    }
    return false;
}

static bool should_claim(const struct step *step, const struct master_view *master)
{
    const struct core *core = step->core;
    const struct evidence *evidence = step->evidence;
    if (!master->seen->same_key ||
        core->report.unready & (DISQUALIFYING & ~(unsigned)UNREADY_NOT_ANSWERING))
        return false;
    /* On the smaller side we would serve below the stranger, and hand straight back. */
    if (core->state.master == NOBODY)
        return core->config.mode == MODE_MANAGE && !core->state.smaller_side &&
               core_successor(core, true) == step->self && !must_await_election(core) &&
               would_unseat(step, master, core->config.master_priority);
    const struct peer_evidence *peer = &evidence->peers[core->state.master];
    if (is_heard(evidence, core->state.master) && !(peer->report.unready & UNREADY_UNSUPERVISED))
        return peer->report.offers_to == step->self;
    return core->report.asks_for == step->self;
}

/* OpenSM hands over by itself to a standby that outranks it. */
static void rise(struct step *step, const struct master_view *master)
{
    const struct core *core = step->core;
    if (step->sm->state == SM_STOPPED) {
        act_start(step, core->config.master_priority, "OpenSM, to take the role from %s",
                  master->name);
        return;
    }
    if (step->sm->state == SM_NOTACTIVE)
        act_on(step, ACTION_RELEASE, step->self, "%s, for the handover", name_of(core, step->self));
    act_priority(step, core->config.master_priority, "for the handover");
}

/* One at a time, lowest priority first, so that the subnet keeps a standby if it can. */
static bool may_restart(const struct step *step)
{
    const struct core *core = step->core;
    EACH_PEER(i, core) {
        const struct report *report = &step->evidence->peers[i].report;
        bool goes_first = report->unready & UNREADY_RESTART && ranks_above(core, step->self, i);
        if (is_heard(step->evidence, i) &&
            (i == core->state.master ? !report->serving
                                     : goes_first || report->unready & UNREADY_STARTING))
            return false;
    }
    return true;
}

static const char *reason_to_hold(const struct step *step, const struct master_view *master)
{
    const struct core *core = step->core;
    unsigned barring = core->report.unready & BARRING;
    if (barring)
        return unready_text(barring);
    if (core->state.smaller_side)
        return unready_text(UNREADY_SMALLER_SIDE);
    if (!master->seen->same_key)
        return "the master has another sm_key, so our OpenSM would ignore it";
    if (core->state.master != NOBODY && would_unseat(step, master, step->sm->priority))
        return "the master has not been raised, and would hand over to us";
    return NULL;
}

static void stand_by(struct step *step, const struct master_view *master)
{
    struct core *core = step->core;
    int priority = own_priority(core);
    if (step->sm->priority > priority ||
        (step->sm->priority < priority && !would_unseat(step, master, priority))) {
        act_priority(step, priority, "as standby");
        if (step->sm->priority > priority)
            return;
    }
    const char *why = reason_to_hold(step, master);
    core->report.awaits_master &= !why && step->sm->state == SM_NOTACTIVE;
    if (why) {
        hold_self(step, why);
    } else if (core->report.awaits_master) {
        act_on_self_quietly(step, ACTION_RELEASE);
    } else if (step->sm->state == SM_NOTACTIVE) {
        act_on(step, ACTION_RELEASE, step->self, "%s: %s is master", name_of(core, step->self),
               master->name);
    } else if (core->polling != core->state.master && core->state.master != NOBODY &&
               act(step, ACTION_HOLD, NULL, "to poll the new master")) {
        /* Left polling the old master, OpenSM would time out, rediscover and cause a sweep. */
        act(step, ACTION_RELEASE, NULL, "to poll the new master")->master = core->polling =
            core->state.master;
    }
}

/* While OpenSM computes routes, SA queries can tie up all its threads, and SMInfo waits behind them
 * for minutes on a large fabric. Its own supervisor can tell that from a hang; our OpenSM cannot.
 * A switch that answers nothing silences the master in every light sweep. Each silence needs its
 * hold, since our polls may keep step with the sweeps, but only the first is worth an entry. */
static void wait_for_mute_master(struct step *step, const struct master_view *master)
{
    struct core *core = step->core;
    if (step->sm->state != SM_STANDBY || core->state.master == NOBODY ||
        presence_of(step->evidence, core->state.master) != SEEN_SILENT ||
        step->now - step->evidence->peers[core->state.master].seen.since < MUTE_MASTER_MS)
        return;
    int64_t last = core->phase.mute_hold_at;
    if (last > core->master_seen_since && step->now - last < MUTE_NEWS_MS)
        act_on_self_quietly(step, ACTION_HOLD);
    else
        act_on(step, ACTION_HOLD, step->self,
               "%s: the master, %s, does not answer SMInfo, but its supervisor says that it runs. "
               "Each such silence gets a hold; only this one is journalled",
               name_of(core, step->self), master->name);
    core->phase.mute_hold_at = step->now;
    core->report.awaits_master = true;
}

/* A master that has handed over to us is standby a moment before we are master. */
static void end_claim_in_vacancy(struct step *step)
{
    if (step->now - step->core->race.vacant_since >= 2 * RANK_SLOT_MS)
        fire(step, is_electing(step->sm->state) ? ON_TAKE_OVER : ON_ATTEMPT_OVER);
}

/* An offer also ends when the master sees that we have the role, which may be before our own probe
 * shows it. Lowered then, our OpenSM would hand the role straight back. */
static void end_claim_if_still_standby(struct step *step)
{
    int64_t *withdrawn_at = &step->core->phase.withdrawn_at;
    *withdrawn_at = *withdrawn_at ?: step->now;
    if (step->local->seen.at >= *withdrawn_at)
        fire(step, ON_ATTEMPT_OVER);
}

void decide_claiming(struct step *step)
{
    struct master_view master = view_master(step);
    if (step->core->state.vacant)
        end_claim_in_vacancy(step);
    else if (!master.seen || is_electing(step->sm->state))
        return;
    else if (should_claim(step, &master))
        rise(step, &master);
    else
        end_claim_if_still_standby(step);
}

void decide_standing_by(struct step *step)
{
    struct core *core = step->core;
    struct master_view master = view_master(step);
    enum sm_state state = step->sm->state;
    if (!master.seen)
        wait_for_mute_master(step, &master);
    if (!master.seen || is_electing(state))
        return;
    if (should_claim(step, &master)) {
        struct action *prepare =
            act(step, ACTION_PREPARE, "claim", "the role from %s", master.name);
        if (prepare) {
            prepare->may_trade_lids = core->state.master != NOBODY;
            fire(step, ON_CLAIM);
            rise(step, &master);
        }
        return;
    }
    if (state == SM_STOPPED && !master.seen->same_key)
        explain(step, "key", core->state.master,
                "OpenSM is not started: %s is master with another sm_key, and the two would ignore "
                "each other. Make the keys equal%s",
                master.name, core_a_member_would_serve(core) ? ", or stop that SM" : "");
    else if (state == SM_STOPPED)
        start_as_standby(step, &master);
    else if (core->report.unready & UNREADY_RESTART && may_restart(step))
        act_kill(step, CAUSE_HANDOVER,
                 "restarting this standby for options that OpenSM reads only at start");
    else
        stand_by(step, &master);
}
