#include "state.h"

enum {
    BUSY_LASTS_MS = 500
};

void watch_sense(struct watch *watch, struct readings *readings)
{
    prober_read(watch->prober, &watch->probes);
    watch->walk.minority = watch->probes.minority;
    readings->own = watch->probes.own;
    readings->walk = watch->walk;
    memcpy(readings->peers, watch->probes.targets, sizeof readings->peers);
    EACH_PEER(i, watch->node) {
        readings->ran_at[i] = MAX(pulse_felt_at(watch, i), peers_refused_at(watch->node->peers, i));
    }
    strangers_sense(watch, readings);
}

void watch_locate(struct watch *watch, int member, struct location location)
{
    const struct node *node = watch->node;
    struct location *known = &watch->ledger->locations[member];
    if (!location.switch_guid ||
        (known->switch_guid == location.switch_guid && known->port == location.port))
        return;
    known->switch_guid = location.switch_guid;
    known->port = location.port;
    if (member != node->self)
        prober_watch(watch->prober, member, node->config->members.items[member].port_guid,
                     location);
    if (node->map && map_find_switch(node->map, location.switch_guid) < 0)
        watch_request_walk(watch);
}

static enum sa_pace sa_pace(const struct watch *watch)
{
    const struct evidence *evidence = member_evidence(watch->member);
    if (!watch->node->state->reigning)
        return SA_ONCE;
    if (!core_report(member_core(watch->member))->serving)
        return SA_EAGER;
    return evidence->now - evidence->local.busy_at < BUSY_LASTS_MS ? SA_WAIT : SA_STEADY;
}

static void on_event(void *state, enum node_event event)
{
    struct watch *watch = state;
    if (event == NODE_SITE)
        prober_set_sm_key(watch->prober, watch->node->site->sm_key);
    if (event == NODE_SM_STATE || event == NODE_ROUTED || event == NODE_SWEPT)
        watch_hurry(watch);
    if (event == NODE_STEPPED) {
        prober_set_sa_pace(watch->prober, sa_pace(watch));
        pulse_step(watch);
    }
    if (event == NODE_SECOND)
        crossing_step(watch);
    if (event == NODE_MAPPED)
        agreed_review(watch);
    keys_event(watch, event);
    explorer_event(watch, event);
    patrol_event(watch, event);
}

static void add_heartbeat(void *state, struct heartbeat *heartbeat)
{
    const struct watch *watch = state;
    heartbeat->outline = watch->explorer.outline;
    if (watch->probes.own.link == LINK_UP)
        heartbeat->at = watch->probes.own.location;
}

static void add_status(void *watch, json_t *status)
{
    patrol_status(watch, status);
}

static void add_metrics(void *state, struct metrics *metrics)
{
    const struct watch *watch = state;
    const struct probe_results *probes = &watch->probes;
    metrics_counter(metrics, "smwarden_probes_total", "SMInfo probes of other SMs.",
                    (double)probes->sent);
    metrics_counter(metrics, "smwarden_probes_lost_total", "Those that were not answered promptly.",
                    (double)probes->lost);
    metrics_family(metrics, "smwarden_probe_latency_seconds", "gauge",
                   "The round trip of the latest answered SMInfo probe.");
    EACH_PEER(i, watch->node) {
        if (probes->latency_us[i])
            metrics_sample(metrics, (double)probes->latency_us[i] / 1e6, "member",
                           node_name(watch->node, i), NULL);
    }
}

static void step_soon(void *node)
{
    timer_start(((struct node *)node)->tick, 0);
}

struct watch *watch_start(struct node *node, const struct member *member, struct ledger *ledger)
{
    static const struct service hooks = {.event = on_event,
                                         .heartbeat = add_heartbeat,
                                         .status = add_status,
                                         .metrics = add_metrics};
    struct watch *watch = xcalloc(1, sizeof *watch);
    *watch =
        (struct watch){node, member, ledger,
                       .prober = prober_new(node->port, wakeup_new(node->loop, step_soon, node))};
    node->own = &watch->probes.own;
    prober_set_sm_key(watch->prober, node->site->sm_key);
    keys_open(watch);
    prober_start(watch->prober);
    agreed_open(watch);
    EACH_PEER(i, node) {
        prober_watch(watch->prober, i, node->config->members.items[i].port_guid,
                     ledger->locations[i]);
    }
    node_attach(node, &hooks, watch);
    return watch;
}

void watch_stop(struct watch *watch)
{
    prober_free(watch->prober);
}

void watch_hurry(struct watch *watch)
{
    prober_hurry(watch->prober);
}

struct location watch_location(const struct watch *watch, int member)
{
    return watch->ledger->locations[member];
}

const struct probe_results *watch_probes(const struct watch *watch)
{
    return &watch->probes;
}

const strangers_t *watch_strangers(const struct watch *watch)
{
    return &watch->strangers;
}

size_t watch_stuck_ports(const struct watch *watch)
{
    return watch->patrol.stuck.count;
}
