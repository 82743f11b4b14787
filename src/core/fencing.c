/* Whom to fence, and when a fence is no longer wanted. */
#include "step.h"

enum {
    FENCE_SLOT_MS = 300,
    SIGN_OF_LIFE_COUNTS_MS = 2000
};

int64_t overdue_for(const struct step *step, int member)
{
    const struct core *core = step->core;
    const struct peer_evidence *peer = &step->evidence->peers[member];
    /* On a host that runs, OpenSM may be merely busy. */
    bool host_runs = peer->ran_at && step->now - peer->ran_at < SIGN_OF_LIFE_COUNTS_MS;
    int64_t patience =
        later(core->config.freeze_timeout, host_runs ? core->config.hang_timeout : 0);
    /* Silence says nothing while we could not have heard. */
    int64_t since = later(later(peer->seen.since, later(core->awake_since, core->link_down_at)),
                          peer->report.unready & UNREADY_UNSUPERVISED ? 0 : peer->heard_at);
    return step->now - since - patience;
}

/* Those that rank higher go first, so that two members never fence each other. A master fences
 * only a rival that it outranks, so it needs no turn. */
static int64_t fence_delay(const struct core *core, int target)
{
    int64_t delay = 0;
    EACH_PEER(i, core) {
        bool can_fence = i == target ? !core->members[i].was_master : core->members[i].was_passive;
        if (can_fence && ranks_above(core, i, core->config.self))
            delay += FENCE_SLOT_MS;
    }
    return delay;
}

void fence_suspects(struct step *step)
{
    const struct core *core = step->core;
    if (core->state.smaller_side)
        return;
    EACH_PEER(i, core) {
        int64_t spared_at = core->members[i].spared_at;
        bool spared = spared_at && step->now - spared_at < core->config.hold_timeout;
        bool under_way = core_fence_view(core, i).fencer != NOBODY;
        if (core->members[i].standing == STANDING_SUSPECT && !spared && !under_way &&
            step->evidence->peers[i].seen.answered_before &&
            overdue_for(step, i) >= fence_delay(core, i))
            fence_begin(step, i, FENCE_SUSPECT,
                        "it may be master, and answers neither SMInfo nor heartbeats");
    }
}

/* The master lifts a fence if it can; the others step in when it does not. */
static bool is_due_to_lift(const struct step *step, int member)
{
    const struct core *core = step->core;
    const struct fence_record *fence = &core->report.agreement.fences[member];
    const struct report *report = report_of(core, member);
    int64_t turn = later(step->evidence->peers[member].state_heard_at,
                         core->members[member].fence_learned_at) +
                   (core->state.reigning ? 0 : 2 * RANK_SLOT_MS);
    return !fence->manual && report && report->state == SM_STOPPED &&
           report->agreement.fences[member].version == fence->version && step->now >= turn;
}

/* A switch that restarts enables every port. An automatic fence matters for as long as the member
 * behind it is frozen, since its OpenSM may be raised and would take the role back. */
static bool must_be_set_again(const struct step *step, int member)
{
    const struct core *core = step->core;
    const struct fence_record *fence = &core->report.agreement.fences[member];
    bool frozen = presence_of(step->evidence, member) == SEEN_SILENT && !report_of(core, member);
    /* If an operator has lifted it, word of that is on its way. */
    bool lasted = step->now - step->evidence->peers[member].seen.since > SIGHTING_STALE_MS;
    return core->state.reigning && !core->state.smaller_side && fence->switch_guid &&
           !core->members[member].fence_holds &&
           (fence->manual ? lasted : frozen && overdue_for(step, member) >= 0);
}

void review_fences(struct step *step)
{
    EACH_PEER(i, step->core) {
        if (!step->core->report.agreement.fences[i].active)
            continue;
        if (is_due_to_lift(step, i))
            fence_begin(step, i, FENCE_LIFT, "its supervisor reports that its OpenSM is stopped");
        else if (must_be_set_again(step, i))
            fence_begin(step, i, FENCE_LAPSED, "its switch has forgotten the fence");
    }
}

static const char *objection_to_rival_fence(const struct step *step, int member)
{
    const struct core *core = step->core;
    enum presence presence = presence_of(step->evidence, member);
    if (!core->state.reigning)
        return "we are master no longer";
    bool yielded = presence == SEEN_NO_SM ||
                   (presence == SEEN_SM && !is_seen_in(step->evidence, member, SM_MASTER));
    return yielded ? "it is master no longer" : NULL;
}

/* A link that goes down is no objection: that is how a method shows that it works. */
const char *fence_objection(const struct step *step, int member)
{
    const struct core *core = step->core;
    const struct fence_run *run = &core->members[member].run;
    const struct fence_record *fence = &core->report.agreement.fences[member];
    enum presence presence = presence_of(step->evidence, member);
    bool lives = presence == SEEN_SM || presence == SEEN_NO_SM ||
                 core->members[member].standing == STANDING_MASTER;
    if (run->reason == FENCE_ORDERED)
        return NULL;
    if (fence->version != run->record_version)
        return "another member has fenced it";
    if (core->report.agreement.paused.value)
        return "smwarden is paused";
    if (run->reason == FENCE_RIVAL)
        return objection_to_rival_fence(step, member);
    return lives && !(run->reason == FENCE_LAPSED && fence->manual) ? "it answers again" : NULL;
}
