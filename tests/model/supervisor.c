/* What the node does around the core. */
#include "world.h"

#include <string.h>

bool supervisor_works(const struct host *host)
{
    return host->supervisor.running && !host->supervisor.paused && !host->frozen;
}

void supervisor_start(struct world *world, struct host *host)
{
    struct supervisor *supervisor = &host->supervisor;
    struct core_config config = world->config;
    config.self = host->index;
    memset(supervisor, 0, sizeof *supervisor);
    core_init(&supervisor->core, &config, host->has_disk ? &host->saved : NULL,
              host->has_disk ? host->saved_term : 0);
    supervisor->running = true;
    supervisor->up_since = world->now;
    for (int i = 0; i < world->count; i++)
        supervisor->evidence.peers[i].supervised = host->has_disk;
    trace(world, host, "[supervisor starts]");
}

/* The service's stop hook releases a hold. */
void supervisor_crash(struct world *world, struct host *host)
{
    const struct agreement *saved = &host->saved;
    host->supervisor.running = false;
    if (!host->frozen && !saved->drained[host->index].value)
        opensm_order(world, host, ACTION_RELEASE, saved->epoch_owner);
}

static bool carry_out(struct world *world, struct host *host, const struct action *action)
{
    struct host *target = &world->hosts[action->member];
    switch (action->kind) {
    case ACTION_START:
        if (host->opensm.state == SM_STOPPED)
            opensm_start(world, host, action->priority);
        host->opensm.ordered = host->supervisor.core.vacant;
        return true;
    case ACTION_PRIORITY:
        opensm_set_priority(world, host, action->priority);
        return true;
    case ACTION_SWEEP:
    case ACTION_REASSERT:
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

static void run_queue(struct world *world, struct host *host)
{
    struct supervisor *supervisor = &host->supervisor;
    bool stale = world->now - supervisor->acts_at > 500;
    for (int i = 0; i < supervisor->queued.count && !stale; i++)
        stale = !carry_out(world, host, &supervisor->queued.items[i]);
    if (stale)
        supervisor->evidence.local.dropped_at = world->now;
    supervisor->queued.count = 0;
    hurry_probes(host);
}

static bool set_fence(struct world *world, struct host *host, struct host *target)
{
    if (world->fences_fail ||
        (!world->fence_by_power &&
         (!is_linked(host) || (world->split && host->on_island != target->on_island))))
        return false;
    if (target->opensm.state == SM_MASTER)
        check_loss_of_role(world, target, "was fenced");
    trace(world, target, "[fenced]");
    target->disturbed_at = world->now;
    if (world->fence_by_power)
        power_off(world, target);
    else
        target->port_disabled = true;
    return true;
}

static bool lift_fence(struct world *world, struct host *host, struct host *target)
{
    if (world->fences_fail ||
        (!world->fence_by_power && world->split && host->on_island != target->on_island))
        return false;
    target->port_disabled = false;
    world->recabled_at = world->now;
    fabric_changed(world, target);
    return true;
}

static void finish_fences(struct world *world, struct host *host)
{
    struct supervisor *supervisor = &host->supervisor;
    EACH_HOST(target, world) {
        struct fence_job *job = &supervisor->fences[target->index];
        if (!job->ends_at || job->ends_at > world->now)
            continue;
        /* Like any action, a fence is dropped if its supervisor stalled before sending it. */
        bool done = world->now - job->ends_at <= 500 &&
                    (job->lift ? lift_fence(world, host, target) : set_fence(world, host, target));
        struct fence_record record = {.active = !job->lift,
                                      .switch_guid = !job->lift && !world->fence_by_power,
                                      .wall_ms = world->now};
        job->ends_at = 0;
        core_fence_done(&supervisor->core, target->index, done ? &record : NULL, world->now);
        supervisor->due = true;
        hurry_probes(host);
    }
}

static void take(struct world *world, struct host *host, const struct action *action)
{
    struct supervisor *supervisor = &host->supervisor;
    if (action->event)
        trace(world, host, "%s: %s", action->event, action->reason);
    if (action->kind == ACTION_PREPARE && supervisor->core.vacant)
        check_takeover(world, host);
    if (action->kind == ACTION_KILL || action->kind == ACTION_AUTOPSY) {
        supervisor->queued.count = 0;
        opensm_kill(world, host);
    } else if (action->kind == ACTION_FENCE || action->kind == ACTION_UNFENCE) {
        supervisor->fences[action->member] = (struct fence_job){
            world->now + draw(world, 1, 5) * TICK_MS, action->kind == ACTION_UNFENCE};
    } else if (action->kind != ACTION_NOTE) {
        supervisor->queued.items[supervisor->queued.count++] = *action;
        supervisor->acts_at = world->now + draw(world, 0, 2) * TICK_MS;
        supervisor->evidence.local.acting = true;
    }
}

static void step(struct world *world, struct host *host)
{
    struct supervisor *supervisor = &host->supervisor;
    const struct report *report = &supervisor->core.report, *told = &supervisor->told;
    struct actions actions;
    supervisor->due = false;
    supervisor->stepped_at = world->now;
    core_step(&supervisor->core, &supervisor->evidence, &actions);
    for (int i = 0; i < actions.count; i++)
        take(world, host, &actions.items[i]);
    if (supervisor->ordering && core_order_state(&supervisor->core, &supervisor->evidence,
                                                 &supervisor->order) != ORDER_RUNNING) {
        supervisor->ordering = false;
        trace(world, host, "[order: %s]", supervisor->order.text);
    }
    host->has_disk = true;
    host->saved = report->agreement;
    host->saved_term = report->term;
    if (world->now - supervisor->told_at >= CORE_TICK_MS || report->state != told->state ||
        report->unready != told->unready || report->claiming != told->claiming ||
        report->offers_to != told->offers_to || report->hears != told->hears) {
        supervisor->told_at = world->now;
        supervisor->told = *report;
        send_heartbeats(world, host);
    }
}

void supervisor_tick(struct world *world, struct host *host)
{
    struct supervisor *supervisor = &host->supervisor;
    if (!supervisor_works(host))
        return;
    finish_fences(world, host);
    sense(world, host);
    if (supervisor->due || world->now - supervisor->stepped_at >= CORE_TICK_MS)
        step(world, host);
    if (supervisor->queued.count && world->now >= supervisor->acts_at)
        run_queue(world, host);
}
