/* Each fault is a switch: drawn again, it ends. */
#include "world.h"

#include <string.h>

typedef void fault_fn(struct world *world, struct host *host);

static void crash_supervisor(struct world *world, struct host *host)
{
    if (!host->powered || host->frozen)
        return;
    if (!host->supervisor.running) {
        supervisor_start(world, host);
        return;
    }
    trace(world, host, "FAULT supervisor crashes");
    supervisor_crash(world, host);
}

static void pause_supervisor(struct world *world, struct host *host)
{
    host->supervisor.paused = !host->supervisor.paused;
    host->supervisor.up_since = world->now;
    trace(world, host, "FAULT supervisor %s", host->supervisor.paused ? "is stopped" : "continues");
}

static void lose_disk(struct world *world, struct host *host)
{
    if (!host->powered || host->frozen)
        return;
    trace(world, host, "FAULT supervisor restarts with an empty disk");
    supervisor_crash(world, host);
    host->has_disk = false;
    supervisor_start(world, host);
}

static void cut_network(struct world *world, struct host *host)
{
    int kind = (int)draw(world, 0, 3);
    static const char *const kinds[] = {"is whole again", "drops all from this host",
                                        "drops all to this host", "isolates this host"};
    trace(world, host, "FAULT the management network %s", kinds[kind]);
    if (!kind)
        memset(world->cut, 0, sizeof world->cut);
    for (int i = 0; i < world->count; i++) {
        world->cut[host->index][i] |= kind & 1;
        world->cut[i][host->index] |= kind >> 1;
    }
}

static void lose_packets(struct world *world, struct host *host)
{
    world->loss_percent = world->loss_percent ? 0 : (int)draw(world, 1, 30);
    world->longest_delay = world->loss_percent ? (int)draw(world, 0, 700) : 0;
    trace(world, NULL, "FAULT %d%% loss, delays up to %d ms", world->loss_percent,
          world->longest_delay);
}

static void break_fences(struct world *world, struct host *host)
{
    world->fences_fail = !world->fences_fail;
    trace(world, NULL, "FAULT fences %s", world->fences_fail ? "fail" : "work again");
}

static void crash_opensm(struct world *world, struct host *host)
{
    if (host->frozen)
        return;
    trace(world, host, "FAULT OpenSM crashes");
    opensm_kill(world, host);
}

static void hang_opensm(struct world *world, struct host *host)
{
    host->opensm.hung = !host->opensm.hung && host->opensm.state > SM_STARTING;
    host->frozen_at = host->frozen ? host->frozen_at : world->now;
    trace(world, host, "FAULT OpenSM %s", host->opensm.hung ? "hangs" : "does not hang");
}

static void cut_power(struct world *world, struct host *host)
{
    trace(world, host, "FAULT power %s", host->powered ? "off" : "on");
    if (host->powered) {
        power_off(world, host);
    } else {
        host->powered = true;
        supervisor_start(world, host);
    }
}

static void freeze(struct world *world, struct host *host)
{
    host->frozen = host->powered && !host->frozen;
    host->frozen_at = host->opensm.hung ? host->frozen_at : world->now;
    host->supervisor.up_since = world->now;
    trace(world, host, "FAULT host %s", host->frozen ? "freezes" : "is not frozen");
}

static void pull_cable(struct world *world, struct host *host)
{
    host->cabled = !host->cabled;
    world->recabled_at = world->now;
    host->opensm.resweep = true;
    trace(world, host, "FAULT cable %s", host->cabled ? "plugged" : "pulled");
    fabric_changed(world, host);
}

static void split_fabric(struct world *world, struct host *unused)
{
    world->split = !world->split;
    world->recabled_at = world->now;
    trace(world, NULL, "FAULT the fabric %s", world->split ? "splits" : "merges");
    EACH_HOST(host, world) {
        host->on_island = world->split && chance(world, 40);
        if (host->on_island)
            trace(world, host, "[on the smaller side]");
        if (host->on_island || !world->split)
            host->disturbed_at = world->now;
    }
    fabric_changed(world, NULL);
}

static void give_order(struct world *world, struct host *host)
{
    static const enum order_kind kinds[] = {ORDER_HANDOVER, ORDER_HANDOVER, ORDER_DRAIN,
                                            ORDER_RESUME};
    struct supervisor *supervisor = &host->supervisor;
    if (!supervisor_works(host) || supervisor->ordering || !supervisor->stepped_at)
        return;
    supervisor->order = (struct order){.kind = kinds[draw(world, 0, 3)],
                                       .member = (int)draw(world, 0, world->count - 1)};
    supervisor->ordering = core_order(&supervisor->core, &supervisor->evidence, &supervisor->order);
    trace(world, host, "ORDER %s sm%d %s",
          supervisor->order.kind == ORDER_HANDOVER ? "handover to"
          : supervisor->order.kind == ORDER_DRAIN  ? "drain"
                                                   : "resume",
          supervisor->order.member + 1, supervisor->order.text);
    world->ordered |= supervisor->ordering;
}

void inject_fault(struct world *world, bool harmless_only)
{
    enum {
        HARMLESS = 7
    };
    static fault_fn *const faults[] = {
        crash_supervisor, crash_supervisor, pause_supervisor, lose_disk,
        cut_network,      lose_packets,     break_fences,     crash_opensm,
        crash_opensm,     hang_opensm,      cut_power,        freeze,
        freeze,           pull_cable,       split_fabric,     give_order};
    int64_t kind =
        draw(world, 0, harmless_only ? HARMLESS - 1 : (int)(sizeof faults / sizeof faults[0]) - 1);
    struct host *host = &world->hosts[draw(world, 0, world->count - 1)];
    if (world->sole_master != NOBODY && chance(world, 40))
        host = &world->hosts[world->sole_master];
    if (kind >= HARMLESS && faults[kind] != split_fabric)
        host->disturbed_at = world->now;
    faults[kind](world, host);
}

static void mend_host(struct world *world, struct host *host)
{
    if (host->frozen || host->opensm.hung || !host->cabled)
        host->disturbed_at = world->now;
    if (host->frozen || host->supervisor.paused)
        host->supervisor.up_since = world->now;
    if (!host->cabled)
        pull_cable(world, host);
    host->frozen = host->supervisor.paused = host->opensm.hung = false;
    host->powered = true;
    if (!host->supervisor.running)
        supervisor_start(world, host);
}

void end_faults(struct world *world)
{
    trace(world, NULL, "ALL FAULTS END");
    if (world->split)
        split_fabric(world, NULL);
    memset(world->cut, 0, sizeof world->cut);
    world->loss_percent = world->longest_delay = 0;
    world->fences_fail = false;
    EACH_HOST(host, world) {
        mend_host(world, host);
    }
}

static bool has_record_of_fence(const struct world *world, int member)
{
    for (int i = 0; i < world->count; i++)
        if (world->hosts[i].supervisor.core.report.agreement.fences[member].active)
            return true;
    return false;
}

void tidy_up(struct world *world)
{
    EACH_HOST(host, world) {
        struct supervisor *supervisor = &host->supervisor;
        mend_host(world, host);
        struct order resume = {.kind = ORDER_RESUME, .member = host->index};
        if (supervisor->core.report.agreement.drained[host->index].value)
            core_order(&supervisor->core, &supervisor->evidence, &resume);
        if (host->port_disabled && !has_record_of_fence(world, host->index)) {
            trace(world, host, "ORDER unfence: every record of this fence was lost");
            host->port_disabled = false;
            world->recabled_at = host->disturbed_at = world->now;
        }
    }
}
