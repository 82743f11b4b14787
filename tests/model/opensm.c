/* OpenSM 3.3.23's state machine. */
#include "world.h"

static bool outranks(const struct host *a, const struct host *b)
{
    if (a->opensm.priority != b->opensm.priority)
        return a->opensm.priority > b->opensm.priority;
    return a->guid < b->guid;
}

static void begin_sweep(struct world *world, struct host *host)
{
    struct opensm *sm = &host->opensm;
    int64_t length = draw(world, 2, 30) * TICK_MS;
    sm->resweep = false;
    sm->yields_to = NOBODY;
    sm->sweep_ends_at = world->now + length;
    EACH_SM(other, world) {
        sm->looks_at[other->index] = other == host ? 0 : world->now + draw(world, 1, length);
    }
}

static void enter(struct world *world, struct host *host, enum sm_state state)
{
    struct opensm *sm = &host->opensm;
    if (sm->state == SM_MASTER)
        check_harm(world, host, state == SM_STOPPED ? "was killed" : "stepped down");
    trace(world, host, "[OpenSM %s at priority %d]", sm_state_name(state), sm->priority);
    if (sm->state == SM_STOPPED || state == SM_STOPPED) {
        sm->changed_at = world->now;
        host->supervisor.due = true;
    }
    sm->state = state;
    sm->since = sm->polled_at = world->now;
    sm->serving = sm->resweep = sm->stale_key = false;
    sm->sweep_ends_at = sm->steps_down_at = 0;
    if (state == SM_DISCOVERING)
        begin_sweep(world, host);
    if (state == SM_MASTER) {
        sm->serves_at = world->now + draw(world, 2, 25) * TICK_MS;
        sm->sweeps++;
        check_new_master(world, host);
    }
    sm->ordered &= state == SM_STARTING || state == SM_DISCOVERING;
    hurry_probes(host);
}

void opensm_start(struct world *world, struct host *host, int priority)
{
    host->opensm.priority = priority;
    host->opensm.hung = host->opensm.deaf = false;
    host->opensm.options = host->options;
    host->opensm.boots_at = world->now + draw(world, 1, 15) * TICK_MS;
    enter(world, host, SM_STARTING);
}

void opensm_kill(struct world *world, struct host *host)
{
    if (host->opensm.state == SM_STOPPED)
        return;
    enter(world, host, SM_STOPPED);
    fabric_changed(world, host);
}

static void look_around(struct world *world, struct host *host)
{
    struct opensm *sm = &host->opensm;
    EACH_SM(other, world) {
        if (!sm->looks_at[other->index] || sm->looks_at[other->index] > world->now)
            continue;
        sm->looks_at[other->index] = 0;
        if (!are_connected(world, host, other) || !opensm_answers(other) ||
            other->opensm.state == SM_NOTACTIVE)
            continue;
        bool higher = outranks(other, host);
        if (sm->state == SM_DISCOVERING ? higher || other->opensm.state == SM_MASTER
                                        : higher && (sm->yields_to == NOBODY ||
                                                     outranks(other, &world->hosts[sm->yields_to])))
            sm->yields_to = other->index;
    }
}

static void end_sweep(struct world *world, struct host *host)
{
    struct opensm *sm = &host->opensm;
    struct host *other = sm->yields_to == NOBODY ? NULL : &world->hosts[sm->yields_to];
    bool was_master = sm->state == SM_MASTER;
    sm->sweep_ends_at = 0;
    if (!is_linked(host)) {
        was_master ? enter(world, host, SM_DISCOVERING) : begin_sweep(world, host);
    } else if (other) {
        sm->polling = other->index;
        if (was_master && are_connected(world, host, other) && opensm_answers(other) &&
            other->opensm.state == SM_STANDBY) {
            check_harm(world, host, "handed over");
            sm->steps_down_at = world->now + draw(world, 0, 8) * TICK_MS;
            enter(world, other, SM_MASTER);
        } else {
            enter(world, host, SM_STANDBY);
            fabric_changed(world, host);
        }
    } else if (was_master) {
        lids_sweep(world, host, false);
        sm->sweeps++;
    } else {
        enter(world, host, SM_MASTER);
    }
}

static void poll_master(struct world *world, struct host *host)
{
    struct opensm *sm = &host->opensm;
    struct host *polled = &world->hosts[sm->polling];
    bool answers = are_connected(world, host, polled) && opensm_answers(polled);
    if (answers && (polled->opensm.state == SM_MASTER ||
                    (polled->opensm.state == SM_STANDBY && outranks(polled, host))))
        sm->polled_at = world->now;
    /* A standby that outranks the master says so with each poll. */
    if (answers && polled->opensm.state == SM_MASTER && outranks(host, polled) &&
        (world->now - sm->since) % 1000 == 1000 - TICK_MS)
        polled->opensm.resweep = true;
    if (world->now - sm->polled_at > world->poll_timeout)
        enter(world, host, SM_DISCOVERING);
}

void opensm_tick(struct world *world, struct host *host)
{
    struct opensm *sm = &host->opensm;
    if (sm->hung)
        return;
    if (sm->state == SM_STARTING && world->now >= sm->boots_at) {
        enter(world, host, SM_DISCOVERING);
        fabric_changed(world, host);
    } else if (sm->steps_down_at) {
        if (world->now >= sm->steps_down_at)
            enter(world, host, SM_STANDBY);
    } else if (sm->state == SM_STANDBY) {
        poll_master(world, host);
    } else if (sm->sweep_ends_at) {
        look_around(world, host);
        if (world->now >= sm->sweep_ends_at)
            end_sweep(world, host);
    } else if (sm->state == SM_MASTER && world->now >= sm->serves_at) {
        if (!sm->serving)
            lids_sweep(world, host, true);
        if (!sm->serving && !sm->deaf && host->index != STRANGER)
            world->first_served_at = world->now; /* it may be killed before this tick ends */
        sm->serving = true;
        if (sm->resweep)
            begin_sweep(world, host);
    }
}

bool opensm_order(struct world *world, struct host *host, enum action_kind order, int master)
{
    struct opensm *sm = &host->opensm;
    if (!opensm_answers(host) || sm->stale_key ||
        sm->state != (order == ACTION_RELEASE ? SM_NOTACTIVE : SM_STANDBY))
        return false;
    if (order == ACTION_RELEASE)
        sm->polling = master == NOBODY && world->hosts[STRANGER].opensm.state == SM_MASTER
                          ? STRANGER
                      : master == NOBODY || master == host->index ? (host->index + 1) % world->count
                                                                  : master;
    enter(world, host,
          order == ACTION_HOLD      ? SM_NOTACTIVE
          : order == ACTION_RELEASE ? SM_STANDBY
                                    : SM_DISCOVERING);
    return true;
}

void opensm_set_priority(struct world *world, struct host *host, int priority)
{
    struct opensm *sm = &host->opensm;
    if (!opensm_answers(host))
        return;
    if (sm->state == SM_STANDBY && priority > sm->priority)
        fabric_changed(world, host);
    /* A master that has stalled lowers itself until it is sure of the role. */
    if (priority < sm->priority && world->now - host->supervisor.up_since > 2 * LAG_MS)
        check_harm(world, host, "was lowered");
    sm->priority = priority;
}
