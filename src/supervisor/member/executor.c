/* Carries out the core's actions in order, for as long as the decision behind them stands. */
#include "state.h"

void executor_drop(struct member *member)
{
    struct actions *queue = &member->queue;
    if (member->next == queue->count)
        return;
    /* A release is always safe, and may be the second half of a hold. */
    const struct action *next = &queue->items[member->next];
    queue->count = member->next + (next->kind == ACTION_RELEASE && !next->event);
    member->evidence.local.dropped_at = member->io->now(member->context);
}

static bool is_stale(const struct member *member)
{
    enum phase phase = member->decided_in;
    bool abandoned = (phase == PHASE_TAKING_OVER || phase == PHASE_CLAIMING) &&
                     core_cluster_state(member->core)->phase != phase;
    return abandoned || member->io->now(member->context) - member->evidence.now > STALL_MS;
}

static void perform_next(struct member *member)
{
    if (is_stale(member))
        executor_drop(member);
    member->performing = member->next < member->queue.count;
    if (member->performing) {
        member->io->perform(member->context, &member->queue.items[member->next++]);
        return;
    }
    member->next = member->queue.count = 0;
    member->finished_at = member->io->now(member->context);
    member->io->hurry(member->context);
}

void member_action_done(struct member *member, bool succeeded)
{
    if (!succeeded) {
        member->queue.count = member->next;
        member->evidence.local.dropped_at = member->io->now(member->context);
    }
    perform_next(member);
}

/* A kill makes all that is queued moot. */
static void take(struct member *member, const struct action *action)
{
    struct actions *queue = &member->queue;
    bool kills = action->kind == ACTION_KILL || action->kind == ACTION_AUTOPSY;
    if (action->event)
        member->io->record(member->context, action);
    if (kills) {
        queue->count = member->next;
        member->killed_at = member->evidence.now;
    }
    if (kills || action->kind >= ACTION_FENCE) {
        member->io->launch(member->context, action);
    } else if (action->kind != ACTION_NOTE && (size_t)queue->count < ARRAY_LEN(queue->items)) {
        queue->items[queue->count++] = *action;
        member->decided_in = core_cluster_state(member->core)->phase;
    }
}

void executor_take(struct member *member, const struct actions *actions)
{
    for (int i = 0; i < actions->count; i++)
        take(member, &actions->items[i]);
    if (member->performing || !member->queue.count)
        return;
    /* Peers hear of a takeover before the fabric can show it. */
    member->io->tell(member->context);
    perform_next(member);
}
