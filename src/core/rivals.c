/* Two masters on one fabric. The loser is the one that OpenSM would choose, so that its own
 * handover and our kill cannot end both, unless one of the two knows itself to be stale. */
#include "step.h"

enum {
    /* Time for a stale master to go first, and for priorities to settle. */
    RIVAL_GRACE_MS = 700,
    RIVAL_FENCE_MS = 2000,

    STRANGER_SWEEP_MS = 10000,
    /* From the merge of a fabric until our probes reach its other side. */
    MERGE_SEEN_MS = 3000,
};

static bool is_stale_beside(const struct step *step, int rival)
{
    const struct core *core = step->core;
    const struct report *theirs = &step->evidence->peers[rival].report;
    if (is_heard(step->evidence, rival) && theirs->replaced == step->self &&
        theirs->term > core->report.term)
        return true;
    return has_just_woken(step) && step->evidence->peers[rival].seen.priority > step->sm->priority;
}

/* A master that hands over says MASTER for a moment longer, but has stopped working. Taking that
 * for a contest would have the whole fabric routed afresh. */
static bool is_handing_over(const struct step *step, int rival)
{
    const struct core *core = step->core;
    return core->state.vacancy.cause == CAUSE_HANDOVER &&
           core->state.vacancy.last_master == rival &&
           step->evidence->peers[rival].seen.at - core->state.master_since < RIVAL_GRACE_MS;
}

static void face(struct step *step, int rival)
{
    struct core *core = step->core;
    const struct sighting *seen = &step->evidence->peers[rival].seen;
    int64_t *since = &core->phase.rival_since[rival];
    *since = *since ?: step->now;
    int64_t lasted = seen->at - later(*since, core->awake_since);
    bool outranked = sm_outranks(seen->priority, core->config.members[rival].guid,
                                 step->sm->priority, core->config.members[step->self].guid);
    if (lasted > 0 && !is_handing_over(step, rival)) {
        core->reign.must_reassert = true;
        explain(step, "rival", rival,
                "%s is master too, at priority %d against our %d; the lower one will be ended",
                name_of(core, rival), seen->priority, step->sm->priority);
    }
    if (seen->at >= later(core->state.master_since, core->awake_since) &&
        is_stale_beside(step, rival))
        act_kill(step, CAUSE_SPLIT, "%s became master after us", name_of(core, rival));
    else if (outranked && lasted >= RIVAL_GRACE_MS)
        act_kill(step, CAUSE_SPLIT, "%s is master too, and outranks us", name_of(core, rival));
    else if (!outranked && lasted >= RIVAL_FENCE_MS && !core->members[rival].fence_holds)
        fence_begin(step, rival, FENCE_RIVAL, "it is a second master, and nothing has ended it");
}

static void face_stranger(struct step *step)
{
    struct core *core = step->core;
    const struct stranger_evidence *stranger = &step->evidence->stranger_master;
    core->reign.must_reassert = true;
    explain(step, "stranger", NOBODY,
            "the stranger 0x%016llx is master too%s. Stop it, or run: smwarden fence 0x%016llx",
            (unsigned long long)stranger->guid,
            stranger->seen.same_key ? "" : ", with another sm_key",
            (unsigned long long)stranger->guid);
    if (stranger->seen.same_key && step->now - core->reign.swept_at > STRANGER_SWEEP_MS &&
        act(step, ACTION_SWEEP, NULL, "so that the two settle it"))
        core->reign.swept_at = step->now;
}

/* Our OpenSM has just elected itself, though the role was never vacant: the master was too busy to
 * answer it. Every moment more has it point more hosts at the wrong SA. */
static bool has_overlooked_master(const struct step *step)
{
    const struct core *core = step->core;
    const struct vacancy *vacancy = &core->state.vacancy;
    int master = vacancy->last_master;
    return master != NOBODY && vacancy->cause == CAUSE_ELECTION &&
           vacancy->detected_at == core->state.master_since && !has_just_woken(step) &&
           step->now - core->state.master_since < RIVAL_GRACE_MS &&
           core->members[master].standing == STANDING_MASTER &&
           presence_of(step->evidence, master) == SEEN_SILENT;
}

static bool is_seen_as_master(const struct step *step, int member)
{
    return step->core->members[member].standing == STANDING_MASTER &&
           is_seen_in(step->evidence, member, SM_MASTER);
}

/* A rival does not cease to be one by losing a few probes. */
static bool is_rival(const struct step *step, int member)
{
    const struct core *core = step->core;
    return is_seen_as_master(step, member) ||
           (core->phase.rival_since[member] && core->members[member].standing == STANDING_SUSPECT &&
            overdue_for(step, member) < 0);
}

bool has_rival(const struct step *step)
{
    EACH_PEER(i, step->core) {
        if (is_rival(step, i))
            return true;
    }
    return false;
}

void decide_contested(struct step *step)
{
    EACH_PEER(i, step->core) {
        if (is_seen_as_master(step, i))
            face(step, i);
        else if (!is_rival(step, i))
            step->core->phase.rival_since[i] = 0;
    }
}

/* The master of a split fabric's other side may write to ours and give up, all before a probe
 * finds it. Then only its own word tells that it was master. */
static void note_unseen_rivals(struct step *step)
{
    struct core *core = step->core;
    EACH_PEER(i, core) {
        int64_t *claimed_at = &core->reign.claimed_at[i];
        enum presence presence = presence_of(step->evidence, i);
        if (is_heard(step->evidence, i) && step->evidence->peers[i].report.state == SM_MASTER) {
            *claimed_at = presence == SEEN_UNREACHABLE ? step->now : *claimed_at;
        } else if (*claimed_at && (presence == SEEN_SM || presence == SEEN_NO_SM)) {
            core->reign.must_reassert |= step->now - *claimed_at < MERGE_SEEN_MS;
            *claimed_at = 0;
        }
    }
}

bool check_for_other_masters(struct step *step)
{
    struct core *core = step->core;
    const struct evidence *evidence = step->evidence;
    note_unseen_rivals(step);
    if (has_overlooked_master(step)) {
        act_kill(step, CAUSE_SPLIT, "OpenSM made itself master while %s was too busy to answer it",
                 name_of(core, core->state.vacancy.last_master));
        return true;
    }
    if (evidence->stranger_master.guid && is_other_fabric(core)) {
        act_kill(step, CAUSE_SPLIT, "this is another subnet's fabric, and it has its own master");
        return true;
    }
    if (evidence->stranger_master.guid &&
        evidence->stranger_master.seen.at > core->state.master_since)
        face_stranger(step);
    else if (core->reign.must_reassert &&
             act(step, ACTION_REASSERT, "sweep",
                 "the other master has gone, and may have changed any port or route"))
        core->reign.must_reassert = false;
    return false;
}
