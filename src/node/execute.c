/* Carries out the core's actions in order. Those that wait for a MAD run on a thread, and a
 * failure drops the rest, since the core will decide afresh. */
#include "parts.h"

#include <signal.h>

enum {
    EFFECT_WAIT_MS = 300,
    KILL_WAIT_MS = 30000,
};

struct executor {
    struct node *node;
    LIST(struct action) queue;
    bool running;
    pid_t dying_pid;
    int64_t decided_at, finished_at, killed_at;

    /* The action that is on the thread. */
    struct action action;
    struct route route;
    uint64_t guid, master, key;
    int64_t dispatched_at;
    bool succeeded;
};

static void run_next(struct executor *executor);

/* A kill waits for nothing that is queued, and makes all of it moot. */
static void end_opensm(struct executor *executor, const struct action *action)
{
    struct node *node = executor->node;
    executor->queue.count = 0;
    executor->dying_pid = sm_pid(node);
    executor->killed_at = clock_ms();
    if (action->kind == ACTION_KILL)
        sm_signal(node, SIGKILL);
    else
        autopsy_begin(node, action->reason);
}

/* OpenSM answers an order before it acts on it. */
static bool await_effect(struct executor *executor, enum sm_state unwanted, int priority)
{
    struct sm_info info;
    for (int64_t deadline = clock_ms() + EFFECT_WAIT_MS; clock_ms() < deadline; clock_sleep_ms(1))
        if (sm_info_read(executor->node->port, executor->route, executor->guid, &info) &&
            info.state != unwanted && (priority < 0 || info.priority == priority))
            return true;
    return false;
}

static bool give_order(struct executor *executor, enum sm_order order)
{
    return sm_order(executor->node->port, executor->route, order, executor->master, executor->key);
}

static void send_order(void *context)
{
    struct executor *executor = context;
    enum action_kind kind = executor->action.kind;
    if (clock_ms() - executor->dispatched_at > DECISION_STALE_MS)
        executor->succeeded = false;
    else if (kind == ACTION_PRIORITY)
        executor->succeeded = await_effect(executor, SM_STOPPED, executor->action.priority);
    else if (kind == ACTION_HOLD)
        executor->succeeded =
            give_order(executor, SM_ORDER_DISABLE) && await_effect(executor, SM_STANDBY, -1);
    else if (kind == ACTION_RELEASE)
        executor->succeeded =
            give_order(executor, SM_ORDER_STANDBY) && await_effect(executor, SM_NOTACTIVE, -1);
    else
        executor->succeeded =
            give_order(executor, kind == ACTION_DISCOVER ? SM_ORDER_DISCOVER : SM_ORDER_HANDOVER);
}

static void resume(void *context)
{
    struct executor *executor = context;
    executor->running = false;
    run_next(executor);
}

static void order_sent(void *context)
{
    struct executor *executor = context;
    struct node *node = executor->node;
    if (!executor->succeeded && executor->action.kind == ACTION_PRIORITY)
        sm_signal(node, SIGHUP);
    if (!executor->succeeded) {
        executor->queue.count = 0;
        node->evidence.local.dropped_at = clock_ms();
    }
    resume(executor);
}

static void dispatch(struct executor *executor, const struct action *action)
{
    struct node *node = executor->node;
    executor->running = true;
    executor->action = *action;
    executor->route =
        action->member == node->self ? (struct route){0} : node->probes.routes[action->member];
    executor->guid = node->config->members.items[action->member].port_guid;
    uint64_t stranger = action->master == NOBODY ? node->evidence.stranger_master.guid : 0;
    executor->master = stranger ?: guid_to_poll(node->config, action->member, action->master);
    executor->key = sm_key(node);
    executor->dispatched_at = clock_ms();
    loop_offload(node->loop, send_order, order_sent, executor);
}

static void run(struct executor *executor, const struct action *action)
{
    struct node *node = executor->node;
    switch (action->kind) {
    case ACTION_PREPARE:
        executor->running = true;
        node_announce(node, NODE_TAKING_OVER);
        restore_begin(node, resume, executor);
        break;
    case ACTION_START:
        sm_start(node, action->priority);
        break;
    case ACTION_SWEEP:
        sm_signal(node, SIGHUP);
        break;
    case ACTION_PRIORITY:
        if (!sm_set_priority(node, action->priority))
            sm_signal(node, SIGHUP);
        dispatch(executor, action);
        break;
    default:
        dispatch(executor, action);
    }
}

static void run_next(struct executor *executor)
{
    struct node *node = executor->node;
    bool stalled = clock_ms() - node->core.stepped_at > DECISION_STALE_MS ||
                   node->core.woke_at > executor->decided_at;
    /* A release is always safe, and may be the second half of a hold. */
    while (!executor->running && executor->queue.count) {
        struct action action = executor->queue.items[0];
        memmove(executor->queue.items, executor->queue.items + 1,
                --executor->queue.count * sizeof action);
        if (!(stalled || node->parts->stopping) || (action.kind == ACTION_RELEASE && !action.event))
            run(executor, &action);
        else
            node->evidence.local.dropped_at = clock_ms();
    }
    if (executor->running || node->parts->stopping)
        return;
    executor->finished_at = clock_ms();
    prober_hurry(node->prober);
}

static bool is_dying(const struct executor *executor)
{
    return executor->dying_pid && executor->dying_pid == sm_pid(executor->node);
}

void executor_run(struct executor *executor, const struct actions *actions)
{
    struct node *node = executor->node;
    bool queued = false;
    for (const struct action *action = actions->items; action < actions->items + actions->count;
         action++) {
        bool kills = action->kind == ACTION_KILL || action->kind == ACTION_AUTOPSY;
        if (action->event)
            journal_add(node->journal, action->warning ? LOG_WARNING : LOG_INFO, action->event,
                        NULL, "%s", action->reason);
        if (kills) {
            end_opensm(executor, action);
        } else if (action->kind == ACTION_FENCE || action->kind == ACTION_UNFENCE) {
            fences_run(node, action->member, action->kind == ACTION_UNFENCE);
        } else if (action->kind != ACTION_NOTE) {
            *LIST_ADD(&executor->queue) = *action;
            queued = true;
        }
    }
    if (!queued)
        return;
    executor->decided_at = clock_ms();
    /* Peers hear of a takeover before the fabric can show it. */
    gossip_send(node);
    run_next(executor);
}

bool executor_busy(const struct executor *executor)
{
    return executor->running || is_dying(executor) ||
           executor->node->probes.own.seen.at < executor->finished_at;
}

bool executor_killing(const struct executor *executor)
{
    return is_dying(executor) && clock_ms() - executor->killed_at < KILL_WAIT_MS;
}

struct executor *executor_new(struct node *node)
{
    struct executor *executor = xcalloc(1, sizeof *executor);
    executor->node = node;
    return executor;
}
