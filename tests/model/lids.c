/* The real steering and the real arithmetic of a trade, with their writes in the order that
 * paths/ has, one in each tick, so that a fault can come between any two. */
#include "world.h"

enum {
    PERMIT_MS = 400,
    LINGER_MS = 1000,
    LOOK_EVERY_MS = 3000,
    STRANGERS_LID = LFT_BLOCK - 1,
    /* The writes of a job, in order. */
    OWN_PORT = 0,
    ROUTES = 1,
    OTHER_PORTS = ROUTES + SWITCHES,
    HOSTS = OTHER_PORTS + MAX_MEMBERS,
    OWN_SM_LID = HOSTS + SWITCHES,
    WRITES
};

static bool reaches(const struct world *world, const struct host *host, int node)
{
    return is_linked(host) && (!world->split || host->on_island == (node == SWITCHES - 1));
}

void lids_begin(struct world *world)
{
    struct member_lids lids = {0};
    world->subnet = (struct subnet){chance(world, 70), chance(world, 30) ? 4 : 1};
    EACH_HOST(host, world) {
        lids.of[host->index] = (host->index + 1) * world->subnet.lids_per_port;
    }
    EACH_HOST(host, world) {
        host->addresses.replica = host->addresses.file = lids;
    }
}

void lids_supervisor_starts(struct host *host)
{
    host->supervisor.mover.steering =
        (struct steering){host->index, .unsettled = host->addresses.unsettled};
}

void lids_power_off(struct host *host)
{
    host->addresses.unsettled = false;
}

/* Valid until the next call. */
static const struct lid_trade *planned(const struct world *world, struct trade trade)
{
    static union {
        struct lid_trade plan;
        char room[sizeof(struct lid_trade) + sizeof(struct traded_switch)];
    } one;
    one.plan = (struct lid_trade){.saved = trade.saved,
                                  .sm_lid = trade.sm_lid,
                                  .lids_per_port = world->subnet.lids_per_port,
                                  .switch_count = 1};
    for (int member = 0; member < MAX_MEMBERS; member++)
        memset(one.plan.switches[0].exits[member], member + 1, one.plan.lids_per_port);
    return &one.plan;
}

void lids_prepare(struct world *world, struct host *host, bool may_trade)
{
    struct addresses *own = &host->addresses;
    struct mover *mover = &host->supervisor.mover;
    bool is_a_members = false;
    EACH_HOST(member, world) {
        is_a_members |= own->replica.of[member->index] == own->sm_lid;
    }
    bool trades = may_trade && world->subnet.moves && is_a_members && chance(world, 90);
    mover->offered = (struct trade){own->replica, trades ? own->sm_lid : 0};
    mover->wanted_at = world->now;
    own->file = lid_trade_lids(planned(world, mover->offered), host->index);
}

static void tend_offer(struct world *world, struct host *host, const struct cluster_state *state)
{
    struct mover *mover = &host->supervisor.mover;
    bool electing =
        state->vacant && (state->sm.state == SM_STARTING || state->sm.state == SM_DISCOVERING);
    if (state->reigning || state->seeks_role || electing)
        mover->wanted_at = world->now;
    if ((state->reigning && state->subnet_up) || world->now - mover->wanted_at > LINGER_MS)
        mover->offered.sm_lid = 0;
    const struct host *leader = state->leader == NOBODY ? NULL : &world->hosts[state->leader];
    if (leader && leader->opensm.serving && chance(world, 20))
        host->addresses.replica = leader->addresses.in_opensm;
    if (!state->reigning && !mover->offered.sm_lid)
        host->addresses.file = host->addresses.replica;
}

static void begin_job(struct world *world, struct host *host, enum steer job)
{
    struct addresses *own = &host->addresses;
    struct mover *mover = &host->supervisor.mover;
    mover->trade = job == STEER_TO_US ? mover->offered : (struct trade){0};
    mover->sm_lid = mover->trade.sm_lid ?: own->lid;
    mover->next_write = 0;
    mover->revoked = mover->write_passed = false;
    trace(world, host, "[steers hosts %s%s]", job == STEER_TO_US ? "here" : "back",
          mover->trade.sm_lid ? ", with a trade of LIDs" : "");
}

static void look_for_crossing(struct world *world, struct host *host)
{
    struct supervisor *supervisor = &host->supervisor;
    if (!host->opensm.serving || host->opensm.sweep_ends_at || host->opensm.resweep ||
        !world->subnet.moves || world->now - supervisor->mover.looked_at < LOOK_EVERY_MS)
        return;
    supervisor->mover.looked_at = world->now;
    EACH_HOST(member, world) {
        for (int node = 0; node < SWITCHES && are_connected(world, host, member); node++) {
            int exit = world->subnet.routes[node][member->addresses.lid];
            if (reaches(world, host, node) && exit && exit != member->index + 1)
                supervisor->readings.walk.crossed_at = world->now;
        }
    }
}

void lids_step(struct world *world, struct host *host)
{
    const struct cluster_state *state = core_cluster_state(member_core(host->supervisor.member));
    struct addresses *own = &host->addresses;
    struct mover *mover = &host->supervisor.mover;
    tend_offer(world, host, state);
    mover->revoked |= mover->steering.job && !steering_permits(&mover->steering, state);
    mover->permit_until = world->now + PERMIT_MS;
    struct steering_facts facts = {
        .now = world->now,
        .ready = state->sm.state > SM_STARTING && is_linked(host) && own->sm_lid &&
                 (mover->offered.sm_lid || own->lid == own->replica.of[host->index]),
        .astray = is_linked(host) && own->sm_lid == own->lid};
    enum steer job = steering_step(&mover->steering, state, &facts);
    if (job)
        begin_job(world, host, job);
    own->unsettled = mover->steering.unsettled;
    look_for_crossing(world, host);
}

static void move_port(const struct lid_trade *trade, const struct host *mover, struct host *member)
{
    if (member->addresses.sm_lid == trade->sm_lid)
        lid_trade_port(lid_trade_lids(trade, mover->index), member->index, &member->addresses.lid);
}

/* False if the job gives up. */
static bool move(struct world *world, struct host *host, int write)
{
    const struct lid_trade *trade = planned(world, host->supervisor.mover.trade);
    if (write == OWN_PORT) {
        move_port(trade, host, host);
        return host->addresses.lid == trade->sm_lid;
    }
    if (write < OTHER_PORTS && reaches(world, host, write - ROUTES))
        lid_trade_block(trade, lid_trade_lids(trade, host->index), trade->switches, 0,
                        world->subnet.routes[write - ROUTES]);
    if (write >= OTHER_PORTS && write - OTHER_PORTS < world->count &&
        are_connected(world, host, &world->hosts[write - OTHER_PORTS]))
        move_port(trade, host, &world->hosts[write - OTHER_PORTS]);
    return true;
}

static void point(struct world *world, struct host *host, int write)
{
    struct mover *mover = &host->supervisor.mover;
    bool back = mover->steering.job == STEER_BACK;
    const struct host *master = &world->hosts[mover->steering.member];
    if (back && write == HOSTS)
        mover->sm_lid = are_connected(world, host, master) ? master->addresses.lid : 0;
    if (!mover->sm_lid)
        return;
    if (write == (back ? OWN_SM_LID : HOSTS))
        host->addresses.sm_lid = mover->sm_lid;
    if (write < OWN_SM_LID && reaches(world, host, write - HOSTS))
        world->subnet.sm_lids[write - HOSTS] = mover->sm_lid;
}

void lids_write(struct world *world, struct host *host)
{
    struct mover *mover = &host->supervisor.mover;
    if (!mover->steering.job)
        return;
    bool permitted = !mover->revoked && world->now < mover->permit_until;
    int write = mover->next_write;
    if (!mover->trade.sm_lid)
        write = MAX(write, HOSTS);
    if (permitted || mover->write_passed) {
        if (write >= HOSTS)
            point(world, host, write);
        mover->next_write = write >= HOSTS || move(world, host, write) ? write + 1 : WRITES;
    }
    mover->write_passed = permitted && mover->steering.job == STEER_TO_US && chance(world, 30);
    if (mover->revoked || mover->next_write == WRITES)
        steering_ended(&mover->steering, !mover->revoked && mover->sm_lid);
    else if (mover->steering.job == STEER_TO_US && world->faulting && chance(world, 2))
        inject_fault_at(world, host);
}

void lids_forget_routes(struct host *host)
{
    memset(host->addresses.programmed, 0, sizeof host->addresses.programmed);
}

/* OpenSM reads ports anew in each sweep, but takes a switch's table for what it last wrote there.
 * A stranger leaves each port the LID that it has. */
void lids_sweep(struct world *world, struct host *host, bool first)
{
    struct addresses *own = &host->addresses;
    bool is_member = host->index != STRANGER;
    if (first) {
        own->in_opensm = own->file;
        lids_forget_routes(host);
    }
    uint16_t sm_lid = is_member ? own->in_opensm.of[host->index] : STRANGERS_LID;
    EACH_HOST(member, world) {
        if (!is_member)
            own->in_opensm.of[member->index] = member->addresses.lid;
        if (are_connected(world, host, member)) {
            member->addresses.lid = own->in_opensm.of[member->index];
            member->addresses.sm_lid = sm_lid;
        }
    }
    for (int node = 0; node < SWITCHES; node++) {
        bool reached = reaches(world, host, node);
        EACH_HOST(member, world) {
            if (reached && !own->programmed[node])
                memset(&world->subnet.routes[node][own->in_opensm.of[member->index]],
                       member->index + 1, world->subnet.lids_per_port);
        }
        own->programmed[node] = reached;
        if (reached)
            world->subnet.sm_lids[node] = sm_lid;
    }
}

bool lids_are_right(const struct world *world, const struct host *master)
{
    for (int node = 0; node < SWITCHES; node++) {
        if (world->subnet.sm_lids[node] != master->addresses.lid)
            return false;
        for (int member = 0; member < world->count; member++) {
            const struct addresses *theirs = &world->hosts[member].addresses;
            for (int offset = 0; offset < world->subnet.lids_per_port; offset++)
                if (world->subnet.routes[node][theirs->lid + offset] != member + 1 ||
                    theirs->sm_lid != master->addresses.lid)
                    return false;
        }
    }
    return true;
}
