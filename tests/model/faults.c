/* Each fault is a switch: drawn again, it ends. */
#include "world.h"

typedef void fault_fn(struct world *world, struct host *host);

static void crash_supervisor(struct world *world, struct host *host)
{
    if (!host->powered || host->frozen)
        return;
    if (!host->supervisor.member) {
        supervisor_start(world, host);
        return;
    }
    trace(world, host, "FAULT supervisor crashes");
    supervisor_crash(world, host);
}

static void stall_supervisor(struct world *world, struct host *host)
{
    host->supervisor.stalled = !host->supervisor.stalled;
    host->supervisor.up_since = world->now;
    trace(world, host, "FAULT supervisor %s",
          host->supervisor.stalled ? "is stopped" : "continues");
}

static void lose_disk(struct world *world, struct host *host)
{
    if (!host->powered || host->frozen)
        return;
    trace(world, host, "FAULT supervisor restarts with an empty disk");
    supervisor_crash(world, host);
    replication_lose_disk(host);
    host->disk = (struct ledger){.agreement.epoch_owner = NOBODY};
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
    host->record.frozen_at = host->frozen ? host->record.frozen_at : world->now;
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
    host->record.frozen_at = host->opensm.hung ? host->record.frozen_at : world->now;
    host->supervisor.up_since = world->now;
    trace(world, host, "FAULT host %s", host->frozen ? "freezes" : "is not frozen");
}

static void pull_cable(struct world *world, struct host *host)
{
    host->cabled = !host->cabled && !host->elsewhere;
    host->elsewhere = false;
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
    EACH_SM(host, world) {
        host->on_island = world->split && chance(world, 40);
        if (host->on_island)
            trace(world, host, "[on the smaller side]");
        if (host->on_island || !world->split)
            host->record.disturbed_at = world->now;
    }
    fabric_changed(world, NULL);
}

static void miscable(struct world *world, struct host *host)
{
    if (host->cabled || host->elsewhere) {
        pull_cable(world, host);
        return;
    }
    host->elsewhere = true;
    trace(world, host, "FAULT cable plugged into another subnet");
}

static void deafen_sa(struct world *world, struct host *host)
{
    host->opensm.deaf = !host->opensm.deaf;
    world->unwell_at = host->opensm.deaf ? world->unwell_at : world->now;
    trace(world, host, "FAULT OpenSM %s SA queries", host->opensm.deaf ? "ignores" : "answers");
}

static void reboot_switches(struct world *world, struct host *unused)
{
    trace(world, NULL, "FAULT the switches forget every fence");
    EACH_HOST(host, world) {
        if (!host->port_disabled)
            continue;
        host->port_disabled = false;
        world->recabled_at = host->record.disturbed_at = world->now;
        fabric_changed(world, host);
    }
}

static void switch_stranger(struct world *world, struct host *unused)
{
    struct host *stranger = &world->hosts[STRANGER];
    trace(world, NULL, "FAULT a stranger %s", stranger->powered ? "goes" : "comes");
    if (stranger->powered) {
        power_off(world, stranger);
        return;
    }
    stranger->powered = true;
    opensm_start(world, stranger, (int)draw(world, 0, 13));
}

static void apply_options(struct world *world, struct host *host)
{
    if (!supervisor_works(host))
        return;
    host->options = ++world->options;
    trace(world, host, "ORDER config apply, with an option that needs a restart");
}

static void change_m_key(struct world *world, struct host *host)
{
    if (!supervisor_works(host) || !is_working_master(host) || world->was_paused)
        return;
    apply_options(world, host);
    trace(world, host, "[the option is m_key]");
    EACH_HOST(other, world) {
        other->opensm.stale_key = other->opensm.state == SM_STANDBY;
    }
}

/* The operator forces a takeover on a member, and at once thinks better of it. */
static void force_in_vain(struct world *world, struct host *host)
{
    if (world->sole_master != NOBODY && world->sole_master != host->index)
        return;
    give_order(world, host, ORDER_TAKEOVER);
    give_order(world, host, chance(world, 50) ? ORDER_PAUSE : ORDER_DRAIN);
}

enum harm {
    HARMLESS,
    TO_ITS_HOST, /* which may lose the role for it */
    OTHER
};

static const struct fault {
    fault_fn *strike; /* NULL for an order */
    enum harm harm;
    enum order_kind order;
} faults[] = {
    {crash_supervisor, HARMLESS, 0}, {stall_supervisor, HARMLESS, 0}, {lose_disk, HARMLESS, 0},
    {cut_network, HARMLESS, 0},      {lose_packets, HARMLESS, 0},     {break_fences, HARMLESS, 0},
    {crash_opensm, TO_ITS_HOST, 0},  {crash_opensm, TO_ITS_HOST, 0},  {hang_opensm, TO_ITS_HOST, 0},
    {deafen_sa, TO_ITS_HOST, 0},     {cut_power, TO_ITS_HOST, 0},     {freeze, TO_ITS_HOST, 0},
    {freeze, TO_ITS_HOST, 0},        {pull_cable, TO_ITS_HOST, 0},    {miscable, TO_ITS_HOST, 0},
    {split_fabric, OTHER, 0},        {reboot_switches, OTHER, 0},     {switch_stranger, OTHER, 0},
    {apply_options, OTHER, 0},       {force_in_vain, OTHER, 0},       {NULL, OTHER, ORDER_HANDOVER},
    {NULL, OTHER, ORDER_DRAIN},      {NULL, OTHER, ORDER_RESUME},     {NULL, OTHER, ORDER_PAUSE},
    {NULL, OTHER, ORDER_UNPAUSE},    {NULL, OTHER, ORDER_TAKEOVER},   {NULL, OTHER, ORDER_STOP},
    {NULL, OTHER, ORDER_FENCE},      {NULL, OTHER, ORDER_UNFENCE},    {change_m_key, OTHER, 0},
};

/* A few kinds of fault, again and again, reach states that a mixture of all seldom does. */
void choose_faults(struct world *world, bool harmless_only)
{
    bool few = !harmless_only && chance(world, 60);
    for (size_t i = 0; i < ARRAY_LEN(faults) && !few; i++)
        world->theme |= (uint64_t)(!harmless_only || faults[i].harm == HARMLESS) << i;
    for (int64_t kinds = few ? draw(world, 2, 6) : 0; kinds > 0; kinds--)
        world->theme |= UINT64_C(1) << draw(world, 0, ARRAY_LEN(faults) - 1);
}

void inject_fault_at(struct world *world, struct host *host)
{
    const struct fault *fault;
    do
        fault = &faults[draw(world, 0, ARRAY_LEN(faults) - 1)];
    while (!(world->theme >> (fault - faults) & 1));
    world->faulted_at = world->now;
    EACH_HOST(each, world) {
        each->record.elections = 0;
    }
    if (fault->harm == TO_ITS_HOST)
        host->record.disturbed_at = world->now;
    if (fault->strike)
        fault->strike(world, host);
    else
        give_order(world, host, fault->order);
}

void inject_fault(struct world *world)
{
    bool at_master = world->sole_master != NOBODY && chance(world, 40);
    world->faulting = true;
    inject_fault_at(
        world, &world->hosts[at_master ? world->sole_master : draw(world, 0, world->count - 1)]);
}

static void mend_host(struct world *world, struct host *host)
{
    if (host->opensm.deaf)
        world->unwell_at = world->now;
    if (host->frozen || host->opensm.hung || host->opensm.deaf || !host->cabled)
        host->record.disturbed_at = world->now;
    if (host->frozen || host->supervisor.stalled)
        host->supervisor.up_since = world->now;
    if (!host->cabled)
        pull_cable(world, host);
    host->frozen = host->supervisor.stalled = host->opensm.hung = host->opensm.deaf = false;
    host->powered = true;
    if (!host->supervisor.member)
        supervisor_start(world, host);
}

void end_faults(struct world *world)
{
    trace(world, NULL, "ALL FAULTS END");
    world->faulting = false;
    if (world->split)
        split_fabric(world, NULL);
    if (world->hosts[STRANGER].powered)
        switch_stranger(world, NULL);
    world->faulted_at = world->now;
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
        if (world->hosts[i].supervisor.ledger.agreement.fences[member].active)
            return true;
    return false;
}

void tidy_up(struct world *world)
{
    EACH_HOST(host, world) {
        mend_host(world, host);
        clear_settings(world, host);
        if (host->port_disabled && !has_record_of_fence(world, host->index)) {
            trace(world, host, "ORDER unfence: every record of this fence was lost");
            host->port_disabled = false;
            world->recabled_at = host->record.disturbed_at = world->now;
        }
    }
}
