/* How a supervisor learns of the world: probes that lag and get lost, and heartbeats. */
#include "world.h"

#include <string.h>

enum {
    DOUBT_MS = 250,
    /* The one assumption about loss: a port that works answers one of this many rounds. */
    LONGEST_LOSS = 3,
};

void hurry_probes(struct host *host)
{
    for (int i = 0; i < MAX_MEMBERS; i++)
        host->supervisor.probes[i].next_at = 0;
}

static enum presence look_at(struct world *world, struct host *host, const struct host *target)
{
    struct probe *probe = &host->supervisor.probes[target->index];
    if (!is_linked(host))
        return SEEN_NOTHING;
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
    struct sighting *seen = &supervisor->evidence.peers[target->index].seen;
    enum presence presence = look_at(world, host, target);
    enum sm_state state = presence == SEEN_SM ? target->opensm.state : SM_STOPPED;
    bool doubtful = presence == SEEN_SILENT || presence == SEEN_NOTHING;
    probe->doubt_since = !doubtful ? 0 : probe->doubt_since ? probe->doubt_since : world->now;
    probe->next_at =
        world->now + (doubtful || state == SM_MASTER || state == SM_DISCOVERING ? 100 : 240);
    if (doubtful && world->now - probe->doubt_since < DOUBT_MS)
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
    struct local_evidence *local = &supervisor->evidence.local;
    enum link_state link = is_linked(host) ? LINK_UP : LINK_DOWN;
    supervisor->probes[host->index].next_at = world->now + 100;
    if (link != local->link)
        supervisor->surveyed_at =
            link == LINK_UP ? world->now + draw(world, 2, 10) * TICK_MS : INT64_MAX;
    supervisor->due |= link != local->link || local->acting;
    local->link = link;
    local->acting = supervisor->queued.count;
    if (!opensm_answers(host))
        return;
    local->priority = host->opensm.priority;
    local->answered_at = world->now;
    if (host->opensm.serving)
        local->sa_answered_at = world->now;
    if (local->state != host->opensm.state) {
        local->state = host->opensm.state;
        local->state_since = world->now;
        supervisor->due = true;
    }
}

/* The process's coming and going needs no probe. */
static void watch_process(struct world *world, struct host *host)
{
    struct local_evidence *local = &host->supervisor.evidence.local;
    bool running = host->opensm.state != SM_STOPPED;
    if (running == (local->state != SM_STOPPED))
        return;
    local->state = running ? SM_STARTING : SM_STOPPED;
    local->priority = host->opensm.priority;
    local->state_since = world->now;
    host->supervisor.due = true;
}

static void hear(struct world *world, struct host *host, const struct packet *packet)
{
    struct peer_evidence *peer = &host->supervisor.evidence.peers[packet->from];
    if (world->now - packet->sent_at >= PEER_SILENT_MS)
        return;
    if (world->now - peer->heard_at >= PEER_SILENT_MS ||
        peer->report.state != packet->report.state) {
        peer->state_heard_at = world->now;
        hurry_probes(host);
        host->supervisor.due = true;
    }
    peer->heard_at = world->now;
    peer->supervised = true;
    peer->report = packet->report;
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
    struct evidence *evidence = &supervisor->evidence;
    bool out_of_reach = false;
    watch_process(world, host);
    EACH_HOST(target, world) {
        if (world->now >= supervisor->probes[target->index].next_at)
            target == host ? probe_self(world, host) : probe_peer(world, host, target);
        out_of_reach |=
            target != host && evidence->peers[target->index].seen.presence == SEEN_UNREACHABLE;
    }
    read_inbox(world, host);
    evidence->now = world->now;
    evidence->surveyed = world->now >= supervisor->surveyed_at;
    evidence->smaller_side = out_of_reach && host->on_island;
}

void send_heartbeats(struct world *world, struct host *host)
{
    EACH_HOST(peer, world) {
        struct supervisor *theirs = &peer->supervisor;
        if (peer == host || !peer->powered || world->cut[host->index][peer->index] ||
            chance(world, world->loss_percent))
            continue;
        if (!theirs->running && !peer->frozen && !world->cut[peer->index][host->index])
            host->supervisor.evidence.peers[peer->index].refused_at = world->now;
        if (!theirs->running || theirs->packets == PACKETS)
            continue;
        /* A heartbeat that another has overtaken would be dropped, so none overtakes. */
        int64_t arrives_at =
            world->now + (world->longest_delay ? draw(world, 0, world->longest_delay) : 0);
        for (int i = 0; i < theirs->packets; i++)
            if (theirs->inbox[i].from == host->index && theirs->inbox[i].arrives_at > arrives_at)
                arrives_at = theirs->inbox[i].arrives_at;
        theirs->inbox[theirs->packets++] =
            (struct packet){arrives_at, world->now, host->index, host->supervisor.core.report};
    }
}
