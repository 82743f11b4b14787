#include "step.h"

enum {
    START_SLOT_MS = 1500,
    /* A member doubts that it is current well before the others count on that. */
    IN_TOUCH_MS = 2000,
    OUT_OF_TOUCH_MS = 3000,
    /* In which a member that is current starts its OpenSM again. */
    CURRENT_FIRST_MS = 3000,
};

bool rule_no_working_master(struct step *step)
{
    return step->core->state.vacant;
}

bool rule_all_accounted_for(struct step *step)
{
    const struct core *core = step->core;
    EACH_PEER(i, core) {
        enum standing standing = core->members[i].standing;
        int64_t patience = core->config.fence_methods ? SIGHTING_STALE_MS : 0;
        if (standing == STANDING_SUSPECT && overdue_for(step, i) < patience)
            return false; /* too early to say so: probes get lost, and a fence takes a moment */
        if (standing == STANDING_SUSPECT) {
            explain(step, "suspect", i,
                    "%s may be a frozen master, and is not fenced: its link is up, but it answers "
                    "neither SMInfo nor heartbeats. If no fence works, power it off, or run: "
                    "smwarden takeover --force",
                    name_of(core, i));
            return false;
        }
        if (standing == STANDING_UNKNOWN) {
            explain(
                step, "unknown", i,
                "%s may be master: the fabric shows nothing of it, and it does not say otherwise. "
                "Check the switches on the way to it, or run: smwarden takeover --force",
                name_of(core, i));
            return false;
        }
    }
    if (!core->state.smaller_side)
        return true;
    explain(step, "smaller", NOBODY,
            "the fabric has split, and this member is on the smaller side. Repair the links, or "
            "run: smwarden takeover --force");
    return false;
}

static int fitness(unsigned unready)
{
    if (unready & DISQUALIFYING)
        return 0;
    return unready & UNREADY_NOT_RUNNING ? 1 : unready & ~(unsigned)UNREADY_STARTING ? 2 : 3;
}

bool is_better_candidate(const struct core *core, int a, unsigned a_unready, int b,
                         unsigned b_unready)
{
    /* An observer says what it would do if all were supervised. */
    unsigned counted = core->config.mode == MODE_OBSERVE ? ~(unsigned)UNREADY_UNSUPERVISED : ~0u;
    int by_fitness = fitness(a_unready & counted) - fitness(b_unready & counted);
    return by_fitness ? by_fitness > 0 : ranks_above(core, a, b);
}

/* Only a member that was in touch with the last leader knows that it has missed no order. */
static bool is_current(const struct step *step)
{
    const struct core *core = step->core;
    int64_t at = core->members[step->self].in_touch_at;
    return at && core->state.vacancy.detected_at - at < IN_TOUCH_MS && !step->local->files_behind;
}

static bool knows_it_is_not_current(const struct step *step, int member)
{
    const struct core *core = step->core;
    return is_current(step) && core->members[step->self].in_touch_at -
                                       later(core->members[member].in_touch_at, core->awake_since) >
                                   OUT_OF_TOUCH_MS;
}

/* A host that refuses our heartbeats runs no supervisor. */
static bool may_be_current(const struct step *step, int member)
{
    enum presence presence = presence_of(step->evidence, member);
    int64_t ran_at = step->evidence->peers[member].ran_at;
    return (presence == SEEN_SM || presence == SEEN_NO_SM) &&
           !(ran_at && step->now - ran_at < SIGHTING_STALE_MS);
}

/* How long to leave the role to a member with which we cannot agree in words. */
static int64_t head_start(const struct step *step, int member)
{
    const struct core *core = step->core;
    enum presence presence = presence_of(step->evidence, member);
    bool higher = ranks_above(core, member, step->self);
    if (core->report.agreement.drained[member].value ||
        (knows_it_is_not_current(step, member) && may_be_current(step, member)) ||
        (presence != SEEN_SM && presence != SEEN_NO_SM))
        return 0;
    if (step->sm->state != SM_STOPPED)
        return higher && presence == SEEN_SM ? RANK_SLOT_MS : 0;
    return higher || presence == SEEN_SM ? START_SLOT_MS : 0;
}

static int64_t rank_delay(const struct step *step)
{
    const struct core *core = step->core;
    int64_t delay = 0;
    bool silent_peer = false, defers = false;
    EACH_PEER(i, core) {
        if (!in_contact(core, i)) {
            delay += head_start(step, i);
            defers |= !is_current(step) && may_be_current(step, i);
            silent_peer |= presence_of(step->evidence, i) == SEEN_NO_SM;
        }
    }
    /* A supervisor that has just started gives its peers time to be heard. */
    if (step->sm->state == SM_STOPPED && silent_peer)
        delay += RANK_SLOT_MS;
    if (defers)
        delay += step->local->files_behind ? 3 * CURRENT_FIRST_MS : CURRENT_FIRST_MS;
    return delay;
}

/* One that has been contending for a whole hold is stuck, and no longer counts. */
static int find_contender(const struct step *step)
{
    const struct core *core = step->core;
    EACH_PEER(i, core) {
        const struct member_memory *memory = &core->members[i];
        if (memory->standing == STANDING_CONTENDING &&
            step->now - later(memory->standing_since, core->race.vacant_since) <
                core->config.hold_timeout)
            return i;
    }
    return NOBODY;
}

/* Those that should take over and do not are waited for as long as a hold, and then in turns. One
 * that leaves it to Pacemaker is not waited for. */
static int find_better_candidate(const struct step *step)
{
    const struct core *core = step->core;
    const struct evidence *evidence = step->evidence;
    int64_t waited = step->now - core->race.open_since;
    int better = NOBODY;
    EACH_PEER(i, core) {
        enum presence presence = presence_of(evidence, i);
        if (in_contact(core, i) && (presence == SEEN_SM || presence == SEEN_NO_SM) &&
            core->members[i].standing != STANDING_CONTENDING &&
            !evidence->peers[i].report.ranking.by_pacemaker &&
            is_better_candidate(core, i, evidence->peers[i].report.unready, step->self,
                                core->report.unready)) {
            better = better == NOBODY ? i : better;
            waited -= START_SLOT_MS;
        }
    }
    return waited < core->config.hold_timeout ? better : NOBODY;
}

bool rule_best_ranked(struct step *step)
{
    struct core *core = step->core;
    int contender = find_contender(step), better = find_better_candidate(step);
    if (contender != NOBODY) {
        core->race.open_since = step->now;
        explain(step, "contending", contender,
                "%s is discovering the subnet, and may become master", name_of(core, contender));
        return false;
    }
    if (better != NOBODY) {
        explain(step, "outranked", better, "%s is the better candidate, and %s",
                name_of(core, better),
                core->config.mode == MODE_OBSERVE ? "would take over if it were supervised"
                                                  : "is expected to take over");
        return false;
    }
    /* Held by a peer, we must expect that peer to be taking over. */
    bool held_by_peer = step->sm->state == SM_NOTACTIVE && !core->process.self_held;
    if (held_by_peer && step->now - step->sm->state_since < 2 * RANK_SLOT_MS)
        return false;
    if (step->now - core->race.open_since >= rank_delay(step))
        return true;
    explain(step, "rank", NOBODY,
            "peers are silent, so those that rank higher, or may have orders that this member "
            "missed, get their turn first");
    return false;
}

/* A standby that has stopped answering may have become master first, and a fence
 * that we have neither just set nor just seen may have lapsed. */
static bool is_out_of_the_way(const struct step *step, int member)
{
    const struct member_memory *memory = &step->core->members[member];
    const struct report *report = report_of(step->core, member);
    enum presence presence = presence_of(step->evidence, member);
    bool unseen = presence == SEEN_NOTHING || (presence == SEEN_SILENT && !memory->cleared);
    bool just_fenced = memory->fence_holds && memory->fenced_at > step->core->woke_at &&
                       step->now - memory->fenced_at < SIGHTING_STALE_MS;
    bool silent = report ? report->unready & UNREADY_NOT_ANSWERING ||
                               (presence == SEEN_SILENT && report->state != SM_STOPPED)
                         : unseen && !just_fenced;
    return !silent &&
           (memory->standing == STANDING_NOT_MASTER || memory->standing == STANDING_OUT_OF_REACH);
}

/* OpenSM may have begun its election by itself, or before a stall or a spell of blindness. That
 * counts too, once no sighting from before a stall is left. */
static bool is_about_to_be_master(const struct step *step)
{
    const struct core *core = step->core;
    bool settled = step->now - core->awake_since >= SIGHTING_STALE_MS;
    if (core->state.phase == PHASE_TAKING_OVER)
        return settled || core->race.attempt_at > core->woke_at;
    return settled && core->state.phase == PHASE_WAITING && step->sm->state == SM_DISCOVERING;
}

/* Ahead of our election, only the proven end of the last master counts: a hold that has run out or
 * an operator's order is a guess, and so is a member that is merely out of reach. */
int rule_hosts_belong_to(const struct step *step)
{
    const struct core *core = step->core;
    const struct cluster_state *state = &core->state;
    if (state->smaller_side || !state->surveyed || core->config.mode == MODE_OBSERVE)
        return NOBODY;
    if (state->phase == PHASE_STANDING_BY)
        return core_masters_seen(core) == 1 ? state->master : NOBODY;
    if (state->phase == PHASE_PROVISIONAL || state->phase == PHASE_REIGNING)
        return step->self;
    int last = state->vacancy.last_master;
    bool proven = is_about_to_be_master(step) && state->vacant && last != NOBODY &&
                  (last == step->self || core->members[last].standing == STANDING_NOT_MASTER);
    EACH_PEER(i, core) {
        proven &= is_out_of_the_way(step, i);
    }
    return proven ? step->self : NOBODY;
}
