#include "step.h"

enum {
    FENCE_SLOT_MS = 300,
    FENCE_RETRY_MS = 5000,
    REFUSAL_COUNTS_MS = 2000
};

int64_t overdue_for(const struct step *step, int member)
{
    const struct core *core = step->core;
    const struct peer_evidence *peer = &step->evidence->peers[member];
    /* A host that refuses heartbeats runs, so its OpenSM may be merely busy. */
    bool host_runs = peer->refused_at && step->now - peer->refused_at < REFUSAL_COUNTS_MS;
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
        if (can_fence &&
            core->config.members[i].priority > core->config.members[core->config.self].priority)
            delay += FENCE_SLOT_MS;
    }
    return delay;
}

void fence_member(struct step *step, int member, const char *why)
{
    struct core *core = step->core;
    struct member_memory *memory = &core->members[member];
    bool allowed = core->config.can_fence && step->evidence->peers[member].supervised;
    if (!allowed || step->local->link != LINK_UP || memory->fence_running ||
        step->now < memory->fence_retry_at)
        return;
    struct action *action = act(step, ACTION_FENCE, "fence", "%s: %s", name_of(core, member), why);
    if (!action)
        return;
    action->member = member;
    action->warning = memory->fence_running = true;
}

void fence_suspects(struct step *step)
{
    const struct core *core = step->core;
    if (step->evidence->smaller_side)
        return;
    EACH_PEER(i, core) {
        if (core->members[i].standing == STANDING_SUSPECT &&
            step->evidence->peers[i].seen.answered_before &&
            overdue_for(step, i) >= fence_delay(core, i))
            fence_member(step, i, "it may be master, and answers neither SMInfo nor heartbeats");
    }
}

/* The master lifts a fence if it can; the others step in when it does not. */
void lift_fences(struct step *step)
{
    struct core *core = step->core;
    EACH_PEER(i, core) {
        const struct fence_record *fence = &core->report.agreement.fences[i];
        const struct peer_evidence *peer = &step->evidence->peers[i];
        struct member_memory *memory = &core->members[i];
        bool safe = is_heard(step->evidence, i) && peer->report.state == SM_STOPPED &&
                    peer->report.agreement.fences[i].version == fence->version;
        int64_t turn = later(peer->state_heard_at, memory->fence_learned_at) +
                       (core->reigning ? 0 : 2 * RANK_SLOT_MS);
        if (!fence->active || fence->manual || !safe || memory->fence_running ||
            step->local->link != LINK_UP || step->now < later(turn, memory->fence_retry_at))
            continue;
        struct action *action =
            act(step, ACTION_UNFENCE, "unfence",
                "%s: its supervisor reports that its OpenSM is stopped", name_of(core, i));
        if (action) {
            action->member = i;
            memory->fence_running = true;
        }
    }
}

void core_fence_done(struct core *core, int member, const struct fence_record *outcome, int64_t now)
{
    struct fence_record *record = &core->report.agreement.fences[member];
    core->members[member].fence_running = false;
    core->members[member].fence_retry_at = outcome ? 0 : now + FENCE_RETRY_MS;
    if (!outcome)
        return;
    uint32_t version = record->version + 1;
    *record = *outcome;
    record->version = version;
    if (outcome->active && core->vacant)
        core->vacancy.fenced_at = now;
}
