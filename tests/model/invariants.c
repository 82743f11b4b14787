/* The promises, judged from the world as it is, and never from what a member believes. */
#include "world.h"

enum {
    /* How far a probe may lag behind the fabric. */
    LAG_MS = 800,
    DUAL_MASTER_MS = 2000,
    /* How long a master must have been alone and undisturbed to count as healthy. */
    HEALTHY_MS = 3000,
};

static int64_t latest(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static bool is_working_master(const struct host *host)
{
    return host->opensm.state == SM_MASTER && opensm_answers(host) && is_linked(host);
}

static bool network_is_calm(const struct world *world)
{
    return world->now - world->network_troubled_at > 2 * LAG_MS;
}

static bool is_attended(const struct world *world, const struct host *host)
{
    return supervisor_works(host) && world->now - host->supervisor.up_since > 2 * LAG_MS;
}

static bool is_ready_standby(const struct world *world, const struct host *host)
{
    return host->opensm.state == SM_STANDBY && opensm_answers(host) && is_attended(world, host) &&
           !host->supervisor.core.report.unready &&
           world->now - latest(latest(host->opensm.since, host->disturbed_at), host->unready_at) >
               LAG_MS;
}

void check_takeover(struct world *world, const struct host *host)
{
    const struct core *core = &host->supervisor.core;
    bool hold_ran_out = world->now - core->vacant_since >= world->config.hold_timeout;
    bool lagging = world->now - world->recabled_at <= LAG_MS;
    EACH_HOST(other, world) {
        if (other == host || !are_connected(world, host, other) || lagging)
            continue;
        if (is_working_master(other) &&
            world->now - latest(other->opensm.since, other->disturbed_at) > LAG_MS)
            violate(world, "P1: sm%d takes over beside the working master sm%d", host->index + 1,
                    other->index + 1);
        if (other->opensm.state == SM_MASTER && !opensm_answers(other) && !hold_ran_out &&
            other->frozen_at - other->opensm.since > LAG_MS)
            violate(world, "P1: sm%d takes over while the frozen master sm%d is unfenced",
                    host->index + 1, other->index + 1);
        bool higher = world->config.members[other->index].priority >
                      world->config.members[host->index].priority;
        if (higher && network_is_calm(world) && is_attended(world, host) &&
            is_ready_standby(world, other) && !hold_ran_out)
            violate(world, "P1: sm%d takes over out of turn, before sm%d", host->index + 1,
                    other->index + 1);
    }
    bool member_elsewhere = false;
    EACH_HOST(other, world) {
        member_elsewhere |= !other->on_island;
    }
    if (world->split && host->on_island && member_elsewhere && !hold_ran_out && !lagging)
        violate(world, "P1: sm%d takes over on the smaller side", host->index + 1);
}

/* Members that hear each other never fall into the election's holes. */
void check_new_master(struct world *world, const struct host *host)
{
    EACH_HOST(other, world) {
        bool informed = network_is_calm(world) &&
                        world->now - host->supervisor.up_since > HEALTHY_MS &&
                        is_attended(world, host) && is_attended(world, other);
        bool steady = world->now - latest(world->recabled_at,
                                          latest(other->disturbed_at, host->disturbed_at)) >
                      HEALTHY_MS;
        if (other != host && host->opensm.ordered && is_working_master(other) &&
            are_connected(world, host, other) && informed && steady)
            violate(world, "P1: sm%d was made master beside sm%d", host->index + 1,
                    other->index + 1);
    }
}

void check_loss_of_role(struct world *world, const struct host *host, const char *how)
{
    bool healthy = world->sole_master == host->index &&
                   world->now - latest(world->sole_since, host->disturbed_at) > HEALTHY_MS &&
                   is_working_master(host) && !host->on_island &&
                   world->now - host->unraised_at > HEALTHY_MS;
    if (healthy && !world->ordered && world->now - world->left_raised_at > HEALTHY_MS)
        violate(world, "P2: the healthy master sm%d %s", host->index + 1, how);
}

static void check_pair(struct world *world, const struct host *a, const struct host *b)
{
    int64_t *since = &world->dual_since[a->index][b->index];
    bool dual = is_working_master(a) && is_working_master(b) && are_connected(world, a, b) &&
                supervisor_works(a) && supervisor_works(b);
    *since = !dual    ? 0
             : *since ? latest(*since, latest(a->supervisor.up_since, b->supervisor.up_since))
                      : world->now;
    if (dual && world->now - *since > DUAL_MASTER_MS)
        violate(world, "P1: sm%d and sm%d have both been master for 2 s", a->index + 1,
                b->index + 1);
}

void check_tick(struct world *world)
{
    int masters = 0, master = NOBODY;
    bool troubled = world->loss_percent;
    EACH_HOST(host, world) {
        for (int i = 0; i < world->count; i++)
            troubled |= world->cut[host->index][i];
        if (host->supervisor.core.report.unready)
            host->unready_at = world->now;
        if (host->opensm.state != SM_MASTER ||
            host->opensm.priority < world->config.master_priority)
            host->unraised_at = world->now;
        if (host->opensm.state != SM_MASTER && host->opensm.state != SM_STOPPED &&
            host->opensm.priority == world->config.master_priority && !is_attended(world, host))
            world->left_raised_at = world->now;
        if (host->opensm.state != SM_MASTER) {
            for (int i = 0; i < world->count; i++)
                world->dual_since[host->index][i] = world->dual_since[i][host->index] = 0;
            continue;
        }
        masters++;
        master = host->index;
        for (const struct host *other = world->hosts; other < host; other++)
            check_pair(world, other, host);
    }
    master = masters == 1 ? master : NOBODY;
    if (master != world->sole_master)
        world->sole_since = world->now;
    world->sole_master = master;
    if (troubled)
        world->network_troubled_at = world->now;
}

bool is_settled(const struct world *world)
{
    if (world->sole_master == NOBODY)
        return false;
    const struct opensm *master = &world->hosts[world->sole_master].opensm;
    for (const struct host *host = world->hosts; host < world->hosts + world->count; host++) {
        const struct core *core = &host->supervisor.core;
        bool standby = host->opensm.state == SM_STANDBY &&
                       host->opensm.priority == world->config.members[host->index].priority &&
                       host->opensm.polling == world->sole_master;
        if ((host->index != world->sole_master && !standby) || !is_linked(host) ||
            core->report.unready || core->master != world->sole_master ||
            core->report.agreement.epoch !=
                world->hosts[world->sole_master].supervisor.core.report.term ||
            host->supervisor.ordering)
            return false;
    }
    return master->serving && master->priority == world->config.master_priority &&
           !master->resweep && !master->sweep_ends_at;
}

void trace_hosts(struct world *world)
{
    EACH_HOST(host, world) {
        const struct core *core = &host->supervisor.core;
        trace(world, host,
              "[%s at %d, polling sm%d; unready %#x, epoch %d, term %d, master sm%d] %s",
              sm_state_name(host->opensm.state), host->opensm.priority, host->opensm.polling + 1,
              core->report.unready, (int)core->report.agreement.epoch, (int)core->report.term,
              core->master + 1,
              host->supervisor.ordering ? host->supervisor.order.text : core->situation);
    }
}
