/* One step: make sense of the evidence, move to the phase that it shows, and decide as that phase
 * does. */
#include "step.h"

#include <stdlib.h>

enum {
    /* OpenSM answers an order before it acts on it. */
    ORDER_SHOWS_WITHIN_MS = 2000
};

struct core *core_new(const struct core_config *config, const struct evidence *evidence,
                      const struct agreement *saved, uint64_t term)
{
    struct core *core = malloc(sizeof *core);
    if (!core)
        abort();
    *core = (struct core){
        .evidence = evidence,
        .state = {.master = NOBODY,
                  .leader = NOBODY,
                  .hosts_belong_to = NOBODY,
                  .vacant = true,
                  .vacancy = {.last_master = NOBODY, .cause = CAUSE_START},
                  .epoch = saved->epoch,
                  .paused = saved->paused.value},
        .report = {.term = term,
                   .replaced = NOBODY,
                   .offers_to = NOBODY,
                   .asks_for = NOBODY,
                   .stopped_by = CAUSE_EXITED,
                   .agreement = *saved},
        .last_state = SM_STATES,
        .polling = NOBODY,
    };
    core_configure(core, config);
    return core;
}

void core_configure(struct core *core, const struct core_config *config)
{
    core->config = *config;
    core->report.ranking.master_priority = config->master_priority;
    core->report.ranking.by_pacemaker = config->mode == MODE_PACEMAKER;
    EACH_MEMBER(i, core) {
        core->report.ranking.priorities[i] = config->members[i].priority;
        /* The methods may be others now. */
        core->members[i].run.methods_tried = 0;
    }
}

/* What happened while we were stalled is unknown, so every wait starts again, and a peer that was
 * a standby may be master by now. */
static void track_time(struct step *step)
{
    struct core *core = step->core;
    if (!core->stepped_at) {
        core->awake_since = core->race.vacant_since = step->now;
        core->state.vacancy.began_at = core->state.vacancy.detected_at = step->now;
    } else if (step->now - core->stepped_at > STALL_MS) {
        note(step, "stall", "this supervisor did not run for %.1f s",
             (double)(step->now - core->stepped_at) / 1000)
            ->warning = true;
        core->awake_since = core->woke_at = core->race.vacant_since = step->now;
        core->polling = NOBODY;
        core->outage_since = 0;
        EACH_PEER(i, core) {
            core->members[i].was_passive = core->members[i].cleared = false;
        }
    }
    if (step->local->link == LINK_DOWN)
        core->link_down_at = step->now;
    if (step->local->link != LINK_UP)
        core->probes_failed_at = step->now;
    core->stepped_at = step->now;
}

/* What a member that is not master makes of the fabric. One that could read it keeps its phase
 * through a moment of blindness. */
static enum trigger sight(struct step *step)
{
    const struct core *core = step->core;
    bool could_read = core->state.phase >= PHASE_ELSEWHERE;
    if (step->local->link == LINK_DOWN)
        return ON_LINK_DOWN;
    if (core->blind_since && (!could_read || step->now - core->blind_since >= BLIND_AFTER_MS))
        return ON_UNREADABLE;
    if (is_other_fabric(core))
        return ON_OTHER_FABRIC;
    return rule_no_working_master(step) ? ON_NO_MASTER : ON_MASTER_SEEN;
}

/* Whether our OpenSM has ended, or has come out of our takeover as a standby. */
static bool attempt_is_over(const struct step *step)
{
    const struct core *core = step->core;
    enum sm_state state = step->sm->state;
    if (step->local->acting || is_electing(state))
        return false;
    if (state == SM_STOPPED)
        return !core->process.starting;
    return core->state.phase == PHASE_TAKING_OVER &&
           ((state == SM_STANDBY && step->sm->state_since > core->phase.since &&
             is_electing(core->last_state)) ||
            step->local->answered_at - core->phase.since > ORDER_SHOWS_WITHIN_MS);
}

static void follow_evidence(struct step *step)
{
    struct core *core = step->core;
    bool master = step->sm->state == SM_MASTER;
    if (master && !core->state.reigning)
        begin_reign(step);
    else if (!master && core->state.reigning)
        fire(step, ON_DEPOSED);
    if (core->state.seeks_role && attempt_is_over(step))
        fire(step, ON_ATTEMPT_OVER);
    if (!master)
        fire(step, sight(step));
    else if (has_rival(step))
        fire(step, ON_RIVAL);
    else if (core->state.phase == PHASE_CONTESTED)
        fire(step, ON_RIVAL_GONE);
    if (core->state.phase == PHASE_REIGNING && core->state.smaller_side)
        fire(step, ON_SPLIT);
    track_reign(step);
}

/* OpenSM must be gone before a link that failed or was fenced comes back. */
static bool end_if_unwanted(struct step *step)
{
    const struct core *core = step->core;
    enum sm_state state = step->sm->state;
    if (state == SM_STOPPED)
        return false;
    /* A master whose link works may have only just heard of a fence from before its last boot. */
    bool doubtful = state == SM_MASTER && step->local->link == LINK_UP &&
                    !core->report.agreement.fences[step->self].manual;
    if (core->report.unready & UNREADY_FENCED && !doubtful)
        act_kill(step, CAUSE_FROZEN, "this member has been fenced");
    else if (step->local->link == LINK_DOWN)
        act_kill(step, CAUSE_LINK_LOST, "our link is down");
    else if (state == SM_DISCOVERING && step->sm->priority >= core->config.master_priority &&
             !core->state.seeks_role && !step->local->acting)
        act_kill(step, CAUSE_LINK_LOST,
                 "OpenSM has lost the role, and is still raised, so it would take it back");
    else if (is_leaving(core) && state != SM_MASTER)
        act_kill(step, CAUSE_HANDOVER, "on an operator's order");
    else
        return false;
    /* A pause spares it, so it must at least not come back raised. */
    if (is_withheld(step, ACTION_KILL) && state != SM_MASTER && !step->local->acting)
        act_priority(step, (int)earlier(step->sm->priority, own_priority(core)),
                     "it has lost the role");
    return true;
}

static void decide(struct step *step)
{
    static const struct {
        void (*decide)(struct step *step);
        bool needs_survey;
    } phases[PHASES] = {
        [PHASE_SURVEYING] = {decide_surveying, false},
        [PHASE_UNAIDED] = {decide_unaided, false},
        [PHASE_ELSEWHERE] = {decide_elsewhere, true},
        [PHASE_STANDING_BY] = {decide_standing_by, true},
        [PHASE_CLAIMING] = {decide_claiming, true},
        [PHASE_WAITING] = {decide_in_vacancy, true},
        [PHASE_TAKING_OVER] = {decide_in_vacancy, true},
        [PHASE_PROVISIONAL] = {decide_as_master, true},
        [PHASE_REIGNING] = {decide_as_master, true},
        [PHASE_HANDING_OVER] = {decide_handing_over, true},
        [PHASE_CONTESTED] = {decide_contested, true},
    };
    const struct cluster_state *state = &step->core->state;
    if (step->sm->foreign && step->core->config.mode != MODE_OBSERVE) {
        explain(step, "foreign", NOBODY,
                "an SM that smwarden did not start runs on our port; it is left alone. To move in, "
                "stop it, as in: systemctl disable --now opensm");
        return;
    }
    if (step->local->dying || end_if_unwanted(step) || decide_health(step))
        return;
    if (step->local->acting) {
        step->explained = true; /* the situation stands until the action has had its effect */
        return;
    }
    explain_blindness(step);
    if (step->local->link == LINK_DOWN || (phases[state->phase].needs_survey && !state->surveyed))
        return;
    if (state->surveyed)
        review_fences(step);
    phases[state->phase].decide(step);
}

/* Our standby may have become master during a stall, and then hung. */
static bool is_unconfirmed_standby(const struct step *step)
{
    return (step->sm->state == SM_STANDBY || step->sm->state == SM_NOTACTIVE) &&
           step->local->answered_at < step->core->woke_at;
}

/* Peers learn of a takeover as it is decided, not when OpenSM gets round to it. */
static enum sm_state announced_state(const struct step *step)
{
    const struct core *core = step->core;
    bool taking_over = core->state.vacant && core->state.seeks_role &&
                       (step->local->acting || core->race.attempt_at == step->now);
    if (taking_over || is_unconfirmed_standby(step))
        return SM_DISCOVERING;
    return core->process.starting ? SM_STARTING : step->sm->state;
}

static bool is_in_first_sweep(const struct report *report, bool vacant)
{
    return report->claiming ||
           (report->state == SM_MASTER ? !report->serving
                                       : vacant && report->state == SM_DISCOVERING);
}

static void publish(struct step *step)
{
    struct core *core = step->core;
    struct cluster_state *state = &core->state;
    core->report.state = announced_state(step);
    core->report.priority = step->sm->priority;
    if (is_own_sm_known(step))
        core->last_state = step->sm->state;
    if (!step->explained) {
        core->situation_key = NULL;
        state->situation[0] = '\0';
    }
    state->epoch = state->reigning ? core->report.term : core->report.agreement.epoch;
    state->paused = core->report.agreement.paused.value;
    state->yielding = state->vacant && core->race.attempts > 1 &&
                      core->race.attempt_at > step->evidence->walk.finished;
    /* Of a master without a supervisor, all that we know is that it has brought our port up. */
    const struct report *master = core_masters_report(core);
    state->subnet_up =
        master ? master->serving && !master->silent_ms : !state->vacant && step->local->active;
    state->hosts_belong_to = rule_hosts_belong_to(step);
    state->leader = core->report.leader ? step->self : NOBODY;
    state->failing_over = false;
    EACH_MEMBER(i, core) {
        const struct report *report = report_of(core, i);
        state->failing_over |= report && is_in_first_sweep(report, state->vacant);
        if (report && report->leader &&
            (state->leader == NOBODY || report->term > report_of(core, state->leader)->term))
            state->leader = i;
    }
}

void core_step(struct core *core, struct actions *actions)
{
    const struct evidence *evidence = core->evidence;
    struct step step = {.core = core,
                        .evidence = evidence,
                        .local = &evidence->local,
                        .sm = &core->state.sm,
                        .actions = actions,
                        .now = evidence->now,
                        .self = core->config.self};
    actions->count = 0;
    track_time(&step);
    merge_agreements(&step);
    track_own_sm(&step);
    settle_ranking(&step);
    survey(&step);
    assess(&step);
    follow_evidence(&step);
    report_silence(&step);
    track_outage(&step);
    fence_advance(&step);
    follow_orders(&step);
    decide(&step);
    publish(&step);
}
