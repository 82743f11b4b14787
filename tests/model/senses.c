/* How a supervisor learns of the world: probes that lag and get lost, and heartbeats. */
#include "world.h"

enum {
    DOUBT_MS = 250,
    STRANGER_DOUBT_MS = 2000,
    /* The one assumption about loss: a port that works answers one of this many rounds. */
    LONGEST_LOSS = 3,
};

void hurry_probes(struct host *host)
{
    for (int i = 0; i < SMS; i++)
        host->supervisor.probes[i].next_at = 0;
}

static enum presence look_at(struct world *world, struct host *host, const struct host *target)
{
    struct probe *probe = &host->supervisor.probes[target->index];
    if (!is_linked(host))
        return host->elsewhere ? SEEN_ABSENT : SEEN_NOTHING;
    if (world->split && host->on_island != target->on_island)
        return SEEN_UNREACHABLE;
    if (!is_linked(target))
        return target->port_disabled ? SEEN_DISABLED : SEEN_LINK_DOWN;
    bool lost = probe->lost_in_a_row < LONGEST_LOSS && chance(world, world->loss_percent);
    probe->lost_in_a_row = lost ? probe->lost_in_a_row + 1 : 0;
    if (lost)
        return SEEN_SILENT;
    return target->opensm.state <= SM_STARTING ? SEEN_NO_SM
           : opensm_answers(target)            ? SEEN_SM
                                               : SEEN_SILENT;
}

static void probe_peer(struct world *world, struct host *host, const struct host *target)
{
    struct supervisor *supervisor = &host->supervisor;
    struct probe *probe = &supervisor->probes[target->index];
    struct sighting *seen = target->index == STRANGER ? &supervisor->readings.strangers[0].seen
                                                      : &supervisor->readings.peers[target->index];
    enum presence presence = look_at(world, host, target);
    enum sm_state state = presence == SEEN_SM ? target->opensm.state : SM_STOPPED;
    bool doubtful = presence == SEEN_SILENT || presence == SEEN_NOTHING;
    probe->doubt_since = !doubtful ? 0 : probe->doubt_since ? probe->doubt_since : world->now;
    probe->next_at =
        world->now + (doubtful || state == SM_MASTER || state == SM_DISCOVERING ? 100 : 240);
    if (doubtful && world->now - probe->doubt_since <
                        (target->index == STRANGER ? STRANGER_DOUBT_MS : DOUBT_MS))
        return;
    bool moved = presence != seen->presence || state != seen->state;
    supervisor->due |= moved;
    *seen = (struct sighting){presence,
                              state,
                              target->opensm.priority,
                              true,
                              seen->answered_before || presence == SEEN_SM,
                              world->now,
                              doubtful ? probe->doubt_since
                              : moved  ? world->now
                                       : seen->since};
}

static void probe_self(struct world *world, struct host *host)
{
    struct supervisor *supervisor = &host->supervisor;
    struct own_port *own = &supervisor->readings.own;
    const struct opensm *sm = &host->opensm;
    enum link_state link = is_linked(host) || host->elsewhere ? LINK_UP : LINK_DOWN;
    supervisor->probes[host->index].next_at = world->now + 100;
    supervisor->due |= link != own->link || member_evidence(supervisor->member)->local.acting ||
                       (opensm_answers(host) && own->seen.state != sm->state);
    if (link != own->link)
        own->link_up_at = link == LINK_UP ? world->now : 0;
    own->link = link;
    EACH_SM(other, world)
        own->active |= other->opensm.serving && are_connected(world, host, other);
    own->active &= link == LINK_UP;
    own->seen.at = world->now;
    own->seen.presence = opensm_answers(host)       ? SEEN_SM
                         : sm->state <= SM_STARTING ? SEEN_NO_SM
                                                    : SEEN_SILENT;
    if (!opensm_answers(host))
        return;
    own->seen.state = sm->state;
    own->seen.priority = sm->priority;
    own->answered_at = world->now;
    if (sm->serving && !sm->deaf)
        own->sa_answered_at = world->now;
}

/* A walk is what finds a stranger, and shows whose fabric this is. */
static void walk(struct world *world, struct host *host)
{
    struct supervisor *supervisor = &host->supervisor;
    struct readings *readings = &supervisor->readings;
    struct host *stranger = &world->hosts[STRANGER];
    bool finds_stranger =
        are_connected(world, host, stranger) && stranger->opensm.state > SM_STARTING;
    bool wanted = core_cluster_state(member_core(supervisor->member))->needs_walk ||
                  (finds_stranger && !readings->strangers[0].guid) ||
                  readings->walk.shares_nothing != host->elsewhere;
    if (!supervisor->walk_ends_at && wanted && readings->own.link == LINK_UP) {
        supervisor->walk_began_at = world->now;
        supervisor->walk_ends_at = world->now + draw(world, 2, 10) * TICK_MS;
    }
    if (!supervisor->walk_ends_at || world->now < supervisor->walk_ends_at)
        return;
    supervisor->walk_ends_at = 0;
    supervisor->due = true;
    readings->walk.started = supervisor->walk_began_at;
    readings->walk.finished = world->now;
    readings->walk.shares_nothing = host->elsewhere;
    readings->strangers[0] =
        (struct stranger_evidence){.guid = finds_stranger ? stranger->guid : 0};
    if (finds_stranger)
        readings->strangers[0].seen = (struct sighting){
            SEEN_SM,   stranger->opensm.state, stranger->opensm.priority, true, true, world->now,
            world->now};
    hurry_probes(host);
}

static void hear(struct world *world, struct host *host, const struct packet *packet)
{
    static struct site_status site;
    if (world->now - packet->sent_at >= PEER_SILENT_MS)
        return;
    site.hashes.all = site.hashes.routing = packet->options;
    host->options = MAX(host->options, packet->options);
    host->supervisor.due |=
        member_heard(host->supervisor.member, packet->from, &packet->report, &site);
    replication_hear(host, packet);
}

static void read_inbox(struct world *world, struct host *host)
{
    struct supervisor *supervisor = &host->supervisor;
    int kept = 0;
    for (int i = 0; i < supervisor->packets; i++) {
        if (supervisor->inbox[i].arrives_at <= world->now)
            hear(world, host, &supervisor->inbox[i]);
        else if (kept++ != i)
            supervisor->inbox[kept - 1] = supervisor->inbox[i];
    }
    supervisor->packets = kept;
}

void sense(struct world *world, struct host *host)
{
    struct supervisor *supervisor = &host->supervisor;
    EACH_SM(target, world) {
        bool watched = target->index != STRANGER || supervisor->readings.strangers[0].guid;
        if (watched && world->now >= supervisor->probes[target->index].next_at)
            target == host ? probe_self(world, host) : probe_peer(world, host, target);
    }
    walk(world, host);
    read_inbox(world, host);
    supervisor->readings.walk.minority = host->on_island || host->elsewhere;
}

void send_heartbeats(struct world *world, struct host *host)
{
    EACH_HOST(peer, world) {
        struct supervisor *theirs = &peer->supervisor;
        if (peer == host || !peer->powered || world->cut[host->index][peer->index] ||
            chance(world, world->loss_percent))
            continue;
        if (!theirs->member && !peer->frozen && !world->cut[peer->index][host->index])
            host->supervisor.readings.ran_at[peer->index] = world->now;
        if (!theirs->member || theirs->packets == PACKETS)
            continue;
        /* A heartbeat that another has overtaken would be dropped, so none overtakes. */
        int64_t arrives_at =
            world->now + (world->longest_delay ? draw(world, 0, world->longest_delay) : 0);
        for (int i = 0; i < theirs->packets; i++)
            if (theirs->inbox[i].from == host->index && theirs->inbox[i].arrives_at > arrives_at)
                arrives_at = theirs->inbox[i].arrives_at;
        theirs->inbox[theirs->packets++] = (struct packet){arrives_at, world->now, host->index,
                                                           host->options, host->supervisor.told};
        replication_tell(host, &theirs->inbox[theirs->packets - 1]);
    }
}
