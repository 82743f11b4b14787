/* The control loop's way to the modelled world. */
#include "world.h"

static int64_t now(void *host)
{
    return ((struct host *)host)->world->now;
}

static void read_senses(void *context, struct readings *readings)
{
    const struct host *host = context;
    bool running = host->opensm.state != SM_STOPPED;
    *readings = host->supervisor.readings;
    readings->sm =
        (struct sm_reading){.running = running,
                            .has_console = true,
                            .priority = host->opensm.priority,
                            .changed_at = host->opensm.changed_at,
                            .ignored_at = host->opensm.ignored_at,
                            .needs_restart = running && host->opensm.options != host->options};
    readings->site = (struct site_reading){
        .hashes = {.all = host->options, .routing = host->options}, .usable = true};
}

static void hurry(void *host)
{
    hurry_probes(host);
}

static void tell(void *context)
{
    struct host *host = context;
    host->supervisor.told_at = host->world->now;
    host->supervisor.told = *core_report(member_core(host->supervisor.member));
    send_heartbeats(host->world, host);
}

static void record(void *context, const struct action *action)
{
    struct host *host = context;
    trace(host->world, host, "%s: %s", action->event, action->reason);
    if (strcmp(action->event, "takeover") == 0) {
        host->supervisor.takes_over = true;
        check_takeover(host->world, host, action->reason);
    }
}

static void launch(void *context, const struct action *action)
{
    struct host *host = context;
    if (action->kind == ACTION_KILL || action->kind == ACTION_AUTOPSY)
        opensm_kill(host->world, host);
    else
        fence_launch(host, action);
}

static bool take_effect(struct world *world, struct host *host, const struct action *action)
{
    struct host *target = &world->hosts[action->member];
    bool is_order = action->kind == ACTION_DISCOVER || action->kind == ACTION_HOLD ||
                    action->kind == ACTION_RELEASE;
    if (is_order && target == host && host->opensm.stale_key && opensm_answers(host))
        host->opensm.ignored_at = world->now;
    switch (action->kind) {
    case ACTION_START:
        check_start(world, host);
        if (host->opensm.state == SM_STOPPED)
            opensm_start(world, host, action->priority);
        host->opensm.ordered = host->supervisor.takes_over;
        return true;
    case ACTION_PRIORITY:
        opensm_set_priority(world, host, action->priority);
        return opensm_answers(host);
    case ACTION_REASSERT:
        lids_forget_routes(host);
        host->opensm.resweep = true;
        return true;
    case ACTION_SWEEP:
        host->opensm.resweep = true;
        return true;
    case ACTION_DISCOVER:
        return host->opensm.ordered = opensm_order(world, host, action->kind, NOBODY);
    case ACTION_HOLD:
    case ACTION_RELEASE:
        return (target == host || are_connected(world, host, target)) &&
               opensm_order(world, target, action->kind, action->master);
    default:
        return true;
    }
}

static void perform(void *context, const struct action *action)
{
    struct host *host = context;
    if (action->kind == ACTION_PREPARE) /* the trade is planned at once; only its files take time */
        lids_prepare(host->world, host, action->may_trade_lids);
    host->supervisor.action = action;
    host->supervisor.acts_at = host->world->now + (chance(host->world, 30) ? TICK_MS : 0);
}

/* A thread that stalled before sending its MAD sends none. */
static void finish_actions(struct world *world, struct host *host)
{
    struct supervisor *supervisor = &host->supervisor;
    while (supervisor->action && world->now >= supervisor->acts_at) {
        const struct action *action = supervisor->action;
        supervisor->action = NULL;
        member_action_done(supervisor->member, world->now - supervisor->acts_at <= STALL_MS &&
                                                   take_effect(world, host, action));
    }
    supervisor->takes_over &= supervisor->action != NULL;
}

void supervisor_start(struct world *world, struct host *host)
{
    static const struct member_io io = {now, read_senses, hurry, tell, record, launch, perform};
    struct supervisor *supervisor = &host->supervisor;
    memset(supervisor, 0, offsetof(struct supervisor, inbox));
    supervisor->ledger = host->disk;
    supervisor->member = member_new(&host->config, &supervisor->ledger, &io, host);
    supervisor->up_since = world->now;
    trace(world, host, "[supervisor starts]");
    lids_supervisor_starts(host);
    replication_start(host);
}

void supervisor_end(struct host *host)
{
    if (!host->supervisor.member)
        return;
    replication_end(host);
    host->disk = host->supervisor.ledger;
    member_free(host->supervisor.member);
    host->supervisor.member = NULL;
    host->record.knows_pause = false;
    EACH_HOST(other, host->world) {
        if (other->record.fenced_by == host->index)
            other->record.fenced_by = NOBODY;
    }
}

void supervisor_crash(struct world *world, struct host *host)
{
    const struct agreement *saved = &host->disk.agreement;
    supervisor_end(host);
    if (!host->frozen && !saved->drained[host->index].value)
        opensm_order(world, host, ACTION_RELEASE, saved->epoch_owner);
}

static void step(struct world *world, struct host *host)
{
    struct supervisor *supervisor = &host->supervisor;
    supervisor->due = false;
    supervisor->stepped_at = world->now;
    member_step(supervisor->member);
    lids_step(world, host);
    if (world->now - supervisor->told_at >= CORE_TICK_MS ||
        reports_differ(&supervisor->told, core_report(member_core(supervisor->member))))
        tell(host);
}

void supervisor_tick(struct world *world, struct host *host)
{
    struct supervisor *supervisor = &host->supervisor;
    if (!supervisor_works(host))
        return;
    await_orders(world, host);
    fences_tick(world, host);
    sense(world, host);
    if (supervisor->due || world->now - supervisor->stepped_at >= CORE_TICK_MS)
        step(world, host);
    finish_actions(world, host);
    replication_tick(world, host);
    await_orders(world, host);
}
