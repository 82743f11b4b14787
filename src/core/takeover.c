/* The phases in which the subnet has no master. */
#include "step.h"

enum {
    /* A lost probe or two is no reason to hold. */
    HOLD_AFTER_MS = 300,
    RETRY_STEP_MS = 500,
    RETRY_LIMIT_MS = 10000,
};

void hold_higher_standbys(struct step *step, int priority)
{
    const struct core *core = step->core;
    const struct evidence *evidence = step->evidence;
    EACH_PEER(i, core) {
        const struct peer_evidence *peer = &evidence->peers[i];
        bool by_report = report_is_newer(evidence, i) && presence_of(evidence, i) == SEEN_SM;
        bool standby =
            by_report ? peer->report.state == SM_STANDBY : is_seen_in(evidence, i, SM_STANDBY);
        if (standby && sm_outranks(peer->seen.priority, core->config.members[i].guid, priority,
                                   core->config.members[step->self].guid))
            act_on(step, ACTION_HOLD, i, "%s, whose priority %d would beat ours", name_of(core, i),
                   peer->seen.priority);
    }
}

/* OpenSM yields to a higher standby, and a stranger's is not ours to hold. */
int election_priority(const struct step *step)
{
    const struct core_config *config = &step->core->config;
    const struct stranger_evidence *stranger = &step->evidence->stranger_standby;
    int priority = config->members[step->self].priority;
    if (stranger->guid && stranger->seen.priority >= priority &&
        stranger->seen.priority + 1 < config->master_priority)
        return stranger->seen.priority + 1;
    return priority;
}

static void take_over(struct step *step, const char *why)
{
    struct core *core = step->core;
    const struct vacancy *vacancy = &core->state.vacancy;
    int priority = election_priority(step);
    int64_t pause = (int64_t)core->race.attempts * RETRY_STEP_MS;
    if (step->now - core->race.attempt_at < earlier(pause, RETRY_LIMIT_MS))
        return;
    bool first = vacancy->cause == CAUSE_START;
    struct action *prepare =
        act(step, ACTION_PREPARE, "takeover", "%s%s%s%s; %s",
            first ? "" : name_of(core, vacancy->last_master), first ? "" : " was master, but ",
            first ? "" : vacancy->evidence, first ? "the subnet has no master" : "", why);
    if (!prepare)
        return;
    core->race.attempts++;
    core->race.attempt_at = step->now;
    fire(step, ON_TAKE_OVER);
    prepare->may_trade_lids = rule_hosts_belong_to(step) == step->self;
    hold_higher_standbys(step, priority);
    if (step->sm->state == SM_STOPPED) {
        act_start(step, priority, "OpenSM at priority %d, to become master", priority);
        return;
    }
    act_priority(step, priority, "for the election");
    if (step->sm->state == SM_NOTACTIVE)
        act_on(step, ACTION_RELEASE, step->self, "%s, to take over", name_of(core, step->self));
    act(step, ACTION_DISCOVER, NULL, "to take over");
}

void enforce_bar(struct step *step)
{
    unsigned barring = step->core->report.unready & BARRING;
    if (barring && is_electing(step->sm->state))
        act_kill(step, CAUSE_HANDOVER,
                 "OpenSM is about to become master, which this member must not be");
    else if (barring)
        hold_self(step, unready_text(barring));
}

/* A discovery looks at each other SM once, so it can miss one that starts meanwhile. That one,
 * being higher, does not yield either. */
static bool may_miss_higher_rival(const struct step *step, int member)
{
    const struct core *core = step->core;
    const struct peer_evidence *peer = &step->evidence->peers[member];
    return core->members[member].standing == STANDING_CONTENDING &&
           presence_of(step->evidence, member) == SEEN_SM && is_electing(peer->seen.state) &&
           peer->seen.since > step->sm->state_since &&
           sm_outranks(peer->seen.priority, core->config.members[member].guid, step->sm->priority,
                       core->config.members[step->self].guid);
}

/* Our OpenSM is in an election, which we may not have called: after its own timeout, or because the
 * master went while it was starting. */
static void watch_election(struct step *step, bool expired)
{
    struct core *core = step->core;
    enforce_bar(step);
    if (core->report.unready & BARRING || core->state.seeks_role || expired)
        return;
    EACH_PEER(i, core) {
        if (core->members[i].standing == STANDING_SUSPECT && overdue_for(step, i) >= 0) {
            act_kill(step, CAUSE_FROZEN,
                     "OpenSM is about to become master while %s may be a frozen one",
                     name_of(core, i));
            return;
        }
        if (may_miss_higher_rival(step, i)) {
            act_kill(step, CAUSE_HANDOVER, "%s has begun an election too, and outranks us",
                     name_of(core, i));
            return;
        }
    }
}

/* It may be too far along for a trade of LIDs, but whatever else reaches it in time is a gain. */
static void prepare_for_election(struct step *step)
{
    struct core *core = step->core;
    if (!core->state.seeks_role && !core->race.prepared && !step->actions->count &&
        core->state.vacancy.last_master != NOBODY && !(core->report.unready & BARRING))
        core->race.prepared = act(step, ACTION_PREPARE, NULL, "for an election that OpenSM began");
}

static void stand_back(struct step *step, const char *why)
{
    if (step->now - step->core->race.vacant_since >= HOLD_AFTER_MS)
        hold_self(step, why);
}

/* A peer that takes over holds the higher standbys first, and gets no further if ours ignores that.
 * Only an order of our own can show it. */
static void make_way(struct step *step)
{
    const struct core *core = step->core;
    if (step->now - core->race.vacant_since < RANK_SLOT_MS)
        return;
    EACH_PEER(i, core) {
        const struct peer_evidence *peer = &step->evidence->peers[i];
        if (is_heard(step->evidence, i) && peer->report.state == SM_DISCOVERING &&
            !is_electing(peer->seen.state) &&
            sm_outranks(step->sm->priority, core->config.members[step->self].guid,
                        peer->report.priority, core->config.members[i].guid)) {
            hold_self(step, "a member with a lower priority is taking over");
            return;
        }
    }
}

static void stay_out(struct step *step)
{
    unsigned unready = step->core->report.unready;
    unsigned reason = unready & DISQUALIFYING & -(unready & DISQUALIFYING);
    if (reason != UNREADY_BACKING_OFF)
        explain(step, "unfit", (int)reason,
                "the subnet has no master, and this member cannot take over: %s",
                unready_text(reason));
    if (unready & BARRING)
        enforce_bar(step);
    else
        make_way(step);
}

/* When the hold has run out, OpenSM's own election goes on, paused or not. */
static void end_hold(struct step *step)
{
    if (step->sm->state == SM_NOTACTIVE)
        act_on(step, ACTION_RELEASE, step->self, "%s: the hold has run out",
               name_of(step->core, step->self));
}

static void apply_rules(struct step *step, bool expired)
{
    struct core *core = step->core;
    bool accounted = rule_all_accounted_for(step);
    if (!accounted)
        fence_suspects(step);
    if (!accounted && !expired) {
        core->race.open_since = 0;
        stand_back(step, "another master cannot be ruled out");
        return;
    }
    core->race.open_since =
        later(core->race.open_since ? core->race.open_since : step->now, core->awake_since);
    if (rule_best_ranked(step))
        take_over(step, accounted ? "every other member is accounted for"
                                  : "the hold has run out, so serving at standby priority");
    else
        make_way(step);
}

/* A standby checks orders against the M_Key that its port had when it last discovered the fabric.
 * Beside a master this waits for the new keys; see carryover/cache.c. Without one, a cold start is
 * the way to take over, and being stopped is as good as a hold. */
static bool restart_if_ignoring(struct step *step)
{
    return step->sm->state != SM_STOPPED &&
           step->local->ignored_at > later(step->sm->state_since, step->core->race.vacant_since) &&
           act_kill(step, CAUSE_HANDOVER,
                    "OpenSM ignores orders, as a standby does after the M_Key has changed");
}

void decide_in_vacancy(struct step *step)
{
    struct core *core = step->core;
    enum sm_state state = step->sm->state;
    bool expired = step->now - core->race.vacant_since >= core->config.hold_timeout;
    bool forced = running_order(core, ORDER_TAKEOVER);
    /* The evidence from before a stall says nothing of now. */
    if (core->woke_at && step->now - core->woke_at < HOLD_AFTER_MS)
        return;
    if (is_electing(state)) {
        watch_election(step, expired || forced);
        prepare_for_election(step);
    } else if (restart_if_ignoring(step)) {
        return;
    } else if (state != SM_STOPPED && step->sm->priority >= core->config.master_priority &&
               core->config.mode != MODE_OBSERVE) {
        act_priority(step, own_priority(core), "no handover is coming");
    } else if (forced) {
        take_over(step, "on an operator's order");
    } else if (core->report.unready & DISQUALIFYING &
               ~(core->config.mode == MODE_OBSERVE ? UNREADY_UNSUPERVISED : 0u)) {
        stay_out(step);
        release_abandoned_holds(step);
    } else if (core->config.mode == MODE_PACEMAKER) {
        explain(step, "passive", NOBODY,
                "the subnet has no master, and Pacemaker has promoted none");
        expired ? end_hold(step) : stand_back(step, "Pacemaker chooses the master");
    } else if (core->report.agreement.paused.value) {
        explain(step, "paused", NOBODY,
                "no member will take over while smwarden is paused, unless its OpenSM elects "
                "itself; run: smwarden pause off");
        expired ? end_hold(step) : apply_rules(step, false); /* to note what it would do */
    } else {
        apply_rules(step, expired);
    }
}
