/* What must happen in time, and what members must then say. */
#include "world.h"

enum {
    FAILOVER_MS = 3000,
    REFENCE_MS = 8000,
};

static bool is_well(const struct world *world, const struct host *host)
{
    return is_linked(host) && is_attended(world, host) && !host->opensm.hung;
}

static void check_failover(struct world *world)
{
    if (world->was_paused ||
        world->now - MAX(world->master_at, MAX(world->unwell_at, world->faulted_at)) < FAILOVER_MS)
        return;
    EACH_HOST(host, world) {
        if (is_ready_standby(world, host) && world->now - host->opensm.since > FAILOVER_MS)
            violate(world, "P3: there is no master, though sm%d is ready", host->index + 1);
    }
}

/* The outage that a new master's status gives, against the one that a host has seen. */
static void check_outage(struct world *world, const struct host *master)
{
    if (world->unwell_at >= world->served_at - 2 * LAG_MS ||
        world->served_at >= master->opensm.since)
        return;
    /* No probe need have met an SA that served for only a moment. */
    if (world->served_at - world->served_since < LAG_MS)
        return;
    const struct cluster_state *state = core_cluster_state(member_core(master->supervisor.member));
    if (state->reigning && llabs(state->outage_since - world->served_at) > 3 * LAG_MS)
        violate(world, "P6: sm%d says that the outage began %.1f s from when it did",
                master->index + 1, (double)(state->outage_since - world->served_at) / 1000);
}

static void check_lapsed_fence(struct world *world, struct host *host)
{
    struct record *record = &host->record;
    const struct host *fencer = &world->hosts[record->fenced_by];
    bool due = host->frozen && is_linked(host) && host->opensm.state > SM_STARTING &&
               is_working_master(fencer) && is_attended(world, fencer) && !world->split &&
               !world->fences_fail && !world->was_paused && network_is_calm(world);
    record->lapsed_since = due ? record->lapsed_since ?: world->now : 0;
    if (due && world->now - record->lapsed_since > REFENCE_MS)
        violate(world, "P1: a switch has forgotten the fence of sm%d, and nobody sets it again",
                host->index + 1);
}

static void note_serving(struct world *world)
{
    if (world->now - world->served_at > TICK_MS)
        world->served_since = world->now;
    world->served_at = world->now;
}

void check_progress(struct world *world)
{
    bool well = !world->split && network_is_calm(world) && !world->hosts[STRANGER].powered;
    EACH_HOST(host, world) {
        well &= is_well(world, host);
        if (host->record.fenced_by != NOBODY)
            check_lapsed_fence(world, host);
    }
    world->unwell_at = well ? world->unwell_at : world->now;
    EACH_HOST(host, world) {
        if (host->opensm.state != SM_MASTER)
            continue;
        world->master_at = world->now;
        if (!host->opensm.serving || host->opensm.deaf)
            continue;
        check_outage(world, host);
        note_serving(world);
    }
    if (world->first_served_at == world->now)
        note_serving(world);
    check_failover(world);
}

/* What members think is read from their heartbeats, as they pass on the network. */
bool is_settled(struct world *world)
{
    if (world->sole_master == NOBODY)
        return false;
    const struct host *master = &world->hosts[world->sole_master];
    EACH_HOST(host, world) {
        const struct supervisor *supervisor = &host->supervisor;
        bool standby = host->opensm.state == SM_STANDBY &&
                       host->opensm.priority == world->config.members[host->index].priority &&
                       host->opensm.polling == world->sole_master;
        if ((host != master && !standby) || !is_linked(host) || !supervisor->member ||
            host->opensm.options != world->options || supervisor->told.unready ||
            supervisor->told.agreement.epoch != master->supervisor.told.term ||
            memchr(supervisor->ordering, true, sizeof supervisor->ordering))
            return false;
    }
    return master->opensm.serving && master->opensm.priority == world->config.master_priority &&
           !master->opensm.resweep && !master->opensm.sweep_ends_at;
}

void trace_hosts(struct world *world)
{
    const struct subnet *subnet = &world->subnet;
    for (int node = 0; node < SWITCHES; node++)
        trace(world, NULL, "[a host asks at LID %d, which leads to sm%d]", subnet->sm_lids[node],
              subnet->routes[node][subnet->sm_lids[node]]);
    EACH_HOST(host, world) {
        const struct report *told = &host->supervisor.told;
        const struct member *member = host->supervisor.member;
        const struct cluster_state *state = member ? core_cluster_state(member_core(member)) : NULL;
        trace(world, host, "[%s at %d, polling sm%d; %s, unready %#x, epoch %d, term %d] %s",
              sm_state_name(host->opensm.state), host->opensm.priority, host->opensm.polling + 1,
              state ? phase_words[state->phase].name : "no supervisor", told->unready,
              (int)told->agreement.epoch, (int)told->term, state ? state->situation : "");
        trace(world, host, "[LID %d, SM LID %d]", host->addresses.lid, host->addresses.sm_lid);
    }
}
