/* OpenSM answers no SMInfo while its own SMPs time out, or while its threads wait for its routing.
 * So a peer that is silent on both paths is also asked at its SA, which shows that its host runs.
 */
#include "state.h"

#include "smwarden/fabric/sa.h"

enum {
    PATIENCE_MS = 150,
    HEARTBEAT_LATE_MS = 2 * CORE_TICK_MS, /* soon enough to have the answer before a fence is due */
    /* A freeze ends heartbeats and SMInfo together. Heartbeats that ended earlier say nothing of
     * it, and an SA whose threads all wait for OpenSM's lock is as silent as a frozen one. */
    ONE_FAULT_MS = 1000,
};

struct ping {
    struct run run;
    struct pulse *pulse;
    struct smp direct, routed; /* to its adapter, which answers even if the host is frozen */
    int sl;
    bool answered;
};

static bool has_lost_its_link(struct mad_port *port, struct route route)
{
    int exit = route.hops ? route.ports[--route.hops] : 0;
    struct smp info = smp_get(route, IB_ATTR_PORT_INFO, exit);
    return smp_try(port, &info, 1, PATIENCE_MS) && smp_field(&info, IB_PORT_STATE_F) == PORT_DOWN;
}

/* Where a switch or cable has just failed, the question may not get there, and that is just when
 * OpenSM's SMPs time out. It then has the benefit of the doubt. Members trade LIDs, so that of a
 * port without a link may be its successor's by now, whose SA would answer for it. */
static void ask(void *context)
{
    struct ping *ping = context;
    struct mad_port *port = ping->run.in.port;
    bool adapter_answers = smp_try(port, &ping->direct, 1, PATIENCE_MS);
    if (adapter_answers)
        ping->routed.routed.lid = smp_field(&ping->direct, IB_PORT_LID_F);
    else if (has_lost_its_link(port, ping->direct.route))
        return;
    smp_start(port, &ping->routed, PATIENCE_MS);
    enum mad_outcome outcome = sa_ping(port, ping->routed.routed.lid, ping->sl, PATIENCE_MS);
    bool routes_work = smp_wait(port, &ping->routed, 1);
    bool reaches_another =
        routes_work && smp_field64(&ping->routed, IB_NODE_PORT_GUID_F) != ping->routed.routed.guid;
    ping->answered = (!reaches_another && (outcome == MAD_ANSWERED || outcome == MAD_REFUSED)) ||
                     (adapter_answers && !routes_work);
}

static void asked(void *context)
{
    const struct ping *ping = context;
    ping->pulse->known_at = ping->pulse->asked_at;
    if (ping->answered)
        ping->pulse->felt_at = ping->pulse->asked_at;
}

static int64_t heard_at(const struct watch *watch, int member)
{
    return member_evidence(watch->member)->peers[member].heard_at;
}

static bool is_silent_on_both_paths(const struct watch *watch, int member)
{
    return watch->probes.targets[member].presence == SEEN_SILENT &&
           clock_ms() - heard_at(watch, member) >= HEARTBEAT_LATE_MS;
}

/* NULL if it cannot be asked, as when our own link has just returned. */
static const struct map_port *port_to_ask(const struct watch *watch, int member)
{
    const struct node *node = watch->node;
    if (!node->map || !node->own->active)
        return NULL;
    const struct map_port *port =
        map_find_port(node->map, node->config->members.items[member].port_guid);
    return port && port->lid ? port : NULL;
}

int64_t pulse_felt_at(const struct watch *watch, int member)
{
    const struct pulse *pulse = &watch->pulses[member];
    int64_t mute_since = watch->probes.targets[member].since, heard = heard_at(watch, member);
    bool was_unheard = heard && mute_since - heard > ONE_FAULT_MS;
    bool unknown = was_unheard || pulse->known_at < MAX(mute_since, heard);
    return unknown && is_silent_on_both_paths(watch, member) ? clock_ms() : pulse->felt_at;
}

void pulse_step(struct watch *watch)
{
    const struct node *node = watch->node;
    int64_t now = clock_ms();
    EACH_PEER(i, node) {
        struct pulse *pulse = &watch->pulses[i];
        const struct map_port *port = port_to_ask(watch, i);
        if (!port || !is_silent_on_both_paths(watch, i) || runner_is_busy(&pulse->runner) ||
            now - pulse->asked_at < CORE_TICK_MS)
            continue;
        pulse->asked_at = now;
        struct ping ping = {.pulse = pulse,
                            smp_get(watch->probes.routes[i], IB_ATTR_PORT_INFO, 0),
                            {.routed = {port->lid, port->guid}, .attribute = IB_ATTR_NODE_INFO},
                            watch->probes.own.sm_sl};
        RUN(watch, pulses[i].runner, ask, asked, ping);
    }
}
