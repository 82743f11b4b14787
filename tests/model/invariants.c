/* What must never happen, judged from the world as it is, and never from what a member believes. */
#include "world.h"

enum {
    DUAL_MASTER_MS = 2000,
    /* How long a master must have been alone and undisturbed to count as healthy. */
    HEALTHY_MS = 3000,
    MOST_ELECTIONS = 6,
};

static bool within(const struct world *world, int64_t at, int64_t ms)
{
    return at && world->now - at <= ms;
}

bool is_working_master(const struct host *host)
{
    return host->opensm.state == SM_MASTER && opensm_answers(host) && is_linked(host);
}

bool network_is_calm(const struct world *world)
{
    return !within(world, world->network_troubled_at, 2 * LAG_MS);
}

bool is_attended(const struct world *world, const struct host *host)
{
    return supervisor_works(host) && !within(world, host->supervisor.up_since, 2 * LAG_MS);
}

bool is_ready_standby(const struct world *world, const struct host *host)
{
    const struct record *record = &host->record;
    return host->opensm.state == SM_STANDBY && opensm_answers(host) && is_attended(world, host) &&
           is_linked(host) && !host->on_island && !record->drained && !record->was_fenced &&
           !world->options && !within(world, record->stopping_at, LAG_MS) &&
           !within(world, MAX(host->opensm.since, MAX(record->disturbed_at, record->silent_at)),
                   LAG_MS);
}

/* `host` has long heard nobody, while `other` was with the leader until that failed. */
static bool wins_though_stale(const struct world *world, const struct host *host,
                              const struct host *other)
{
    const struct record *theirs = &other->record;
    return world->cut[host->index][other->index] && world->cut[other->index][host->index] &&
           !world->loss_percent && within(world, theirs->in_touch_at, 2 * LAG_MS) &&
           theirs->in_touch_at - theirs->out_of_touch_at > HEALTHY_MS &&
           theirs->in_touch_at - host->record.in_touch_at > HEALTHY_MS &&
           is_ready_standby(world, other);
}

void check_takeover(struct world *world, const struct host *host, const char *reason)
{
    bool excused = world->now - host->record.had_master_at >= world->config.hold_timeout - LAG_MS ||
                   within(world, host->record.forced_at, TICK_MS);
    bool member_elsewhere = false;
    if (!within(world, host->record.forced_at, TICK_MS) &&
        (host->record.knows_pause || strstr(reason, "on an operator's order")))
        violate(world, "P2: sm%d takes over while paused, or on an order that has ended",
                host->index + 1);
    if (within(world, world->recabled_at, LAG_MS))
        return;
    EACH_SM(other, world) {
        member_elsewhere |= other->index != STRANGER && !other->on_island;
        if (other == host || !are_connected(world, host, other))
            continue;
        if (is_working_master(other) &&
            !within(world, MAX(other->opensm.since, other->record.disturbed_at),
                    other->index == STRANGER ? 2 * LAG_MS : LAG_MS))
            violate(world, "P1: sm%d takes over beside the working master sm%d", host->index + 1,
                    other->index + 1);
        if (excused || other->index == STRANGER)
            continue;
        if (other->opensm.state == SM_MASTER && !opensm_answers(other) &&
            other->record.frozen_at - other->opensm.since > LAG_MS)
            violate(world, "P1: sm%d takes over while the frozen master sm%d is unfenced",
                    host->index + 1, other->index + 1);
        if (wins_though_stale(world, host, other))
            violate(world, "P7: sm%d, which hears nobody, takes over before sm%d", host->index + 1,
                    other->index + 1);
        bool higher = world->config.members[other->index].priority >
                      world->config.members[host->index].priority;
        if (higher && network_is_calm(world) && is_attended(world, host) &&
            is_ready_standby(world, other))
            violate(world, "P1: sm%d takes over out of turn, before sm%d", host->index + 1,
                    other->index + 1);
    }
    if (world->split && host->on_island && member_elsewhere && !excused)
        violate(world, "P1: sm%d takes over on the smaller side", host->index + 1);
}

void check_start(struct world *world, const struct host *host)
{
    if (host->elsewhere && !within(world, host->record.forced_at, LAG_MS) &&
        !within(world, host->record.disturbed_at, LAG_MS))
        violate(world, "P2: sm%d starts OpenSM in another subnet", host->index + 1);
}

/* Members that hear each other never fall into the election's holes. */
void check_new_master(struct world *world, struct host *host)
{
    if (host->index == STRANGER)
        return;
    if (++host->record.elections > (host->on_island ? MOST_ELECTIONS / 3 : MOST_ELECTIONS))
        violate(world, "P2: sm%d is elected again and again", host->index + 1);
    EACH_HOST(other, world) {
        bool informed = network_is_calm(world) && is_attended(world, other) &&
                        supervisor_works(host) &&
                        !within(world, host->supervisor.up_since, HEALTHY_MS);
        int64_t unsteady_at =
            MAX(MAX(world->recabled_at, MAX(host->record.forced_at, other->record.forced_at)),
                MAX(other->record.disturbed_at, host->record.disturbed_at));
        if (other != host && host->opensm.ordered && is_working_master(other) &&
            are_connected(world, host, other) && informed &&
            !within(world, unsteady_at, HEALTHY_MS))
            violate(world, "P1: sm%d was made master beside sm%d", host->index + 1,
                    other->index + 1);
    }
}

void check_harm(struct world *world, const struct host *host, const char *how)
{
    const struct record *record = &host->record;
    int64_t troubled_at = MAX(MAX(world->sole_since, world->left_raised_at),
                              MAX(record->disturbed_at, record->unraised_at));
    bool healthy = world->sole_master == host->index && is_working_master(host) &&
                   !host->opensm.deaf && !host->on_island &&
                   !within(world, troubled_at, HEALTHY_MS);
    /* A sweep that has seen the successor hands over even if the order has ended meanwhile. */
    int64_t asked_at = MAX(world->handover_ordered_at, record->stopping_at);
    bool ordered = within(world, asked_at, 2 * LAG_MS) || record->drained ||
                   record->fence_ordered_at || host->opensm.options != world->options;
    if (healthy && !ordered)
        violate(world, "P2: the healthy master sm%d %s", host->index + 1, how);
}

/* A method that is under way when its target recovers may be too late to stop, but only just. */
void check_fence(struct world *world, const struct host *fencer, const struct host *target,
                 bool begins)
{
    const struct record *record = &target->record;
    if (record->fence_ordered_at || (!begins && !is_attended(world, fencer)))
        return;
    if (begins && fencer->record.knows_pause)
        violate(world, "P2: sm%d fences sm%d while paused", fencer->index + 1, target->index + 1);
    if (are_connected(world, fencer, target) && !within(world, record->silent_at, 2 * LAG_MS) &&
        !within(world, world->recabled_at, 2 * LAG_MS) &&
        !within(world, record->long_dual_at, 2 * LAG_MS) && target->opensm.state != SM_STOPPED)
        violate(world, "P2: sm%d fences sm%d, which answers and is no second master",
                fencer->index + 1, target->index + 1);
}

static void check_pair(struct world *world, struct host *a, struct host *b)
{
    int64_t *since = &world->dual_since[a->index][b->index];
    bool dual = is_working_master(a) && is_working_master(b) && are_connected(world, a, b) &&
                supervisor_works(a) && supervisor_works(b) && !world->was_paused;
    *since = !dual    ? 0
             : *since ? MAX(*since, MAX(a->supervisor.up_since, b->supervisor.up_since))
                      : world->now;
    if (dual && world->now - *since > DUAL_MASTER_MS)
        violate(world, "P1: sm%d and sm%d have both been master for 2 s", a->index + 1,
                b->index + 1);
}

static void observe_touch(struct world *world, struct host *host, struct host *const *masters,
                          int count)
{
    bool in_touch = false;
    for (int i = 0; i < count; i++)
        in_touch |= masters[i]->index != STRANGER && supervisor_works(masters[i]) &&
                    masters[i]->supervisor.told.leader &&
                    !world->cut[host->index][masters[i]->index] &&
                    !world->cut[masters[i]->index][host->index];
    *(in_touch && supervisor_works(host) ? &host->record.in_touch_at
                                         : &host->record.out_of_touch_at) = world->now;
}

static void observe_host(struct world *world, struct host *host, struct host *const *masters,
                         int count)
{
    struct record *record = &host->record;
    const struct opensm *sm = &host->opensm;
    bool sees_master = false, dual = false;
    for (int i = 0; i < count; i++) {
        bool reaches = are_connected(world, host, masters[i]);
        sees_master |= reaches && opensm_answers(masters[i]) && masters[i]->index != STRANGER;
        dual |= reaches && masters[i] != host && sm->state == SM_MASTER;
    }
    record->sees_master_since =
        sees_master && is_attended(world, host) ? record->sees_master_since ?: world->now : 0;
    record->dual_since = dual ? record->dual_since ?: world->now : 0;
    if (record->sees_master_since && world->now - record->sees_master_since > LAG_MS)
        record->had_master_at = world->now;
    if (dual && world->now - record->dual_since > LAG_MS)
        record->long_dual_at = world->now;
    if (sm->hung || host->frozen)
        record->silent_at = world->now;
    if (sm->state != SM_MASTER || sm->priority < world->config.master_priority)
        record->unraised_at = world->now;
    if (sm->state != SM_MASTER && sm->state != SM_STOPPED &&
        sm->priority >= world->config.master_priority - 1 && !is_attended(world, host))
        world->left_raised_at = world->now;
}

/* Ahead of its own election, a member may call hosts away only from a master that has gone. */
static void check_pointing(struct world *world, const struct host *host)
{
    if (!supervisor_works(host) || host->supervisor.stepped_at != world->now)
        return;
    const struct cluster_state *state = core_cluster_state(member_core(host->supervisor.member));
    if (state->reigning || state->hosts_belong_to != host->index ||
        within(world, world->recabled_at, LAG_MS))
        return;
    EACH_HOST(other, world) {
        if (other != host && other->opensm.state == SM_MASTER &&
            are_connected(world, host, other) &&
            !within(world, MAX(other->opensm.since, other->record.disturbed_at), LAG_MS))
            violate(world, "P2: sm%d would point hosts away from the master sm%d", host->index + 1,
                    other->index + 1);
    }
}

void check_tick(struct world *world)
{
    struct host *masters[SMS];
    int count = 0;
    EACH_SM(host, world) {
        if (host->opensm.state == SM_MASTER)
            masters[count++] = host;
    }
    EACH_HOST(host, world) {
        observe_host(world, host, masters, count);
        observe_touch(world, host, masters, count);
        check_pointing(world, host);
        for (struct host *other = world->hosts; other < host; other++)
            if (count > 1 || world->dual_since[other->index][host->index])
                check_pair(world, other, host);
    }
    int sole = count == 1 && masters[0]->index != STRANGER ? masters[0]->index : NOBODY;
    if (sole != world->sole_master)
        world->sole_since = world->now;
    world->sole_master = sole;
    if (world->loss_percent || memchr(world->cut, true, sizeof world->cut))
        world->network_troubled_at = world->now;
    check_progress(world);
}
