/* The control loop's way to the real world. */
#include "wiring.h"

#include <signal.h>

enum {
    /* Longer than any wait between two starts. */
    PREPARED_LASTS_MS = 60000
};

/* A start needs the disk first. Since it may be a takeover, it is dropped if that is slow; the core
 * decides afresh, and the next start finds the work done. */
struct starter {
    struct supervisor *supervisor;
    struct timer *patience; /* runs while a start waits */
    int priority;
    bool preparing;
    int64_t asked_at, prepared_at;
    struct timer *gate; /* runs while a takeover waits for the fabric's word on our files */
    int64_t consulted_at;
};

static void action_done(bool succeeded, void *supervisor)
{
    member_action_done(((struct supervisor *)supervisor)->member, succeeded);
}

static void launch_opensm(struct starter *starter)
{
    struct supervisor *supervisor = starter->supervisor;
    starter->prepared_at = 0;
    action_done(!supervisor->node.stopping && sm_start(supervisor->sm, starter->priority),
                supervisor);
}

static void caches_prepared(void *context)
{
    struct starter *starter = context;
    starter->preparing = false;
    starter->prepared_at = clock_ms();
    if (!timer_running(starter->patience))
        return;
    timer_stop(starter->patience);
    if (starter->prepared_at - starter->asked_at <= STALL_MS)
        launch_opensm(starter);
    else
        action_done(false, starter->supervisor);
}

static void files_prepared(void *context)
{
    struct starter *starter = context;
    carryover_prepare(starter->supervisor->carryover, caches_prepared, starter);
}

static void build_reviewed(void *context)
{
    struct starter *starter = context;
    sm_prepare(starter->supervisor->sm, files_prepared, starter);
}

static void on_slow_disk(void *context)
{
    action_done(false, ((struct starter *)context)->supervisor);
}

static void start_opensm(struct starter *starter, int priority)
{
    starter->priority = priority;
    starter->asked_at = clock_ms();
    if (starter->prepared_at && starter->asked_at - starter->prepared_at < PREPARED_LASTS_MS) {
        launch_opensm(starter);
        return;
    }
    timer_start(starter->patience, STALL_MS);
    if (!starter->preparing)
        site_review_build(starter->supervisor->site, build_reviewed, starter);
    starter->preparing = true;
}

/* That word takes a millisecond, unless every port's keys must be read. A takeover is then dropped
 * as a slow start is. */
static void pass_gate(void *context)
{
    struct starter *starter = context;
    struct supervisor *supervisor = starter->supervisor;
    bool is_open = !site_is_consulting(supervisor->site) &&
                   (!site_withholds(supervisor->site) || sm_has_files(supervisor->sm));
    if (is_open || clock_ms() - starter->consulted_at > STALL_MS)
        action_done(is_open, supervisor);
    else
        timer_start(starter->gate, 1);
}

static void prepare_takeover(struct starter *starter, bool may_trade_lids)
{
    struct supervisor *supervisor = starter->supervisor;
    starter->consulted_at = clock_ms();
    node_announce(&supervisor->node, NODE_TAKING_OVER);
    site_consult(supervisor->site);
    carryover_offer(supervisor->carryover, may_trade_lids, pass_gate, starter);
}

struct starter *starter_new(struct supervisor *supervisor)
{
    struct starter *starter = xcalloc(1, sizeof *starter);
    starter->supervisor = supervisor;
    starter->patience = timer_new(supervisor->node.loop, on_slow_disk, starter);
    starter->gate = timer_new(supervisor->node.loop, pass_gate, starter);
    return starter;
}

static int64_t now(void *context)
{
    return clock_ms();
}

static void sense(void *context, struct readings *readings)
{
    struct supervisor *supervisor = context;
    const struct starter *starter = supervisor->starter;
    watch_sense(supervisor->watch, readings);
    sm_sense(supervisor->sm, &readings->sm);
    site_sense(supervisor->site, &readings->site);
    readings->sm.start_waits = starter->preparing && !timer_running(starter->patience);
    readings->disk_trouble = report_disk_trouble(&supervisor->sources);
    readings->state_behind = carryover_is_behind(supervisor->carryover);
}

static void hurry(void *supervisor)
{
    watch_hurry(((struct supervisor *)supervisor)->watch);
}

static void record(void *supervisor, const struct action *action)
{
    int level = action->error ? LOG_ERR : action->warning ? LOG_WARNING : LOG_INFO;
    journal_add(supervisor_node(supervisor)->journal, level, action->event, NULL, "%s",
                action->reason);
}

static void launch(void *context, const struct action *action)
{
    struct supervisor *supervisor = context;
    if (action->kind == ACTION_KILL)
        sm_signal(supervisor->sm, SIGKILL);
    else if (action->kind == ACTION_AUTOPSY)
        sm_autopsy(supervisor->sm, action->reason);
    else
        fences_launch(supervisor->fences, action);
}

static void perform(void *context, const struct action *action)
{
    struct supervisor *supervisor = context;
    struct node *node = &supervisor->node;
    if (node->stopping && action->kind != ACTION_RELEASE) {
        action_done(false, supervisor);
    } else if (action->kind == ACTION_PREPARE) {
        prepare_takeover(supervisor->starter, action->may_trade_lids);
    } else if (action->kind == ACTION_START) {
        start_opensm(supervisor->starter, action->priority);
    } else if (action->kind == ACTION_SWEEP) {
        sm_signal(supervisor->sm, SIGHUP);
        action_done(true, supervisor);
    } else {
        struct route route = action->member == node->self
                                 ? (struct route){0}
                                 : watch_probes(supervisor->watch)->routes[action->member];
        sm_command(supervisor->sm, action, route, action_done, supervisor);
    }
}

const struct member_io supervisor_io = {now,    sense,  hurry,  supervisor_tell,
                                        record, launch, perform};
