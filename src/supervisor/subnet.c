/* The parts that keep an InfiniBand subnet managed. */
#include "smwarden/supervisor/inventory.h"
#include "wiring.h"

enum {
    EAGER_TICK_MS = 10,
    EAGER_FOR_MS = 1000
};

static bool open_port(struct supervisor *supervisor, struct error *error)
{
    struct node *node = &supervisor->node;
    uint64_t guid = node->config->members.items[node->self].port_guid;
    node->port = mad_port_open(guid, error);
    return node->port && (mad_port_claim(node->port) ||
                          FAIL(error, "another smwardend is running on port " GUID_FORMAT, guid));
}

static void start(struct supervisor *supervisor)
{
    struct node *node = &supervisor->node;
    struct report_sources *sources = &supervisor->sources;
    struct core_config config = supervisor_core_config(node->config);
    struct member *member = member_new(&config, &supervisor->ledger, &supervisor_io, supervisor);
    sources->member = supervisor->member = member;
    node->state = core_cluster_state(member_core(member));
    supervisor->report = core_report(member_core(member));
    supervisor->site = site_open(node, member_core(member), &supervisor->ledger);
    sources->watch = supervisor->watch = watch_start(node, member, &supervisor->ledger);
    sources->sm = supervisor->sm = sm_open(node, member);
    sources->carryover = supervisor->carryover =
        carryover_start(node, member, supervisor->sm, supervisor->watch, &supervisor->ledger);
    report_keep_timelines(sources);
    supervisor->starter = starter_new(supervisor);
    supervisor->fences = fences_start(supervisor);
    supervisor->orders = orders_start(supervisor);
    inventory_start(node);
}

static void heard(struct supervisor *supervisor, int member, const struct heartbeat *heartbeat)
{
    const struct node *node = &supervisor->node;
    if (member_heard(supervisor->member, member, &heartbeat->report, &heartbeat->site))
        timer_start(node->tick, 0);
    carryover_hear_leader(supervisor->carryover);
    if (heartbeat->guid == node->config->members.items[member].port_guid)
        watch_locate(supervisor->watch, member, heartbeat->at);
}

static void step(struct supervisor *supervisor)
{
    const struct node *node = &supervisor->node;
    core_saw_epoch(member_core(supervisor->member), node->news->epoch_seen);
    member_step(supervisor->member);
    /* Hosts wait for as long as a verdict on a silent master is overdue. */
    if (node->state->phase == PHASE_WAITING &&
        clock_ms() - node->state->vacancy.detected_at < EAGER_FOR_MS)
        timer_start_by(node->tick, EAGER_TICK_MS);
}

static void configure(struct supervisor *supervisor)
{
    struct core_config config = supervisor_core_config(supervisor->node.config);
    core_configure(member_core(supervisor->member), &config);
}

static struct vitals vitals(const struct supervisor *supervisor)
{
    const struct evidence *evidence = member_evidence(supervisor->member);
    const struct core *core = supervisor_core(supervisor);
    const struct node *node = &supervisor->node;
    struct vitals found = {clock_ms() - MIN(evidence->now, evidence->local.seen.at) <
                           2 * SIGHTING_STALE_MS};
    error_set(&found.line, "%s; subnet %s; %s", role_name(core_view(core, node->self).role),
              node->state->subnet_up ? "up" : "not up",
              core_failover_ready(core) ? "ready to fail over" : "cannot fail over");
    return found;
}

static void stop(struct supervisor *supervisor)
{
    sm_release_on_exit(supervisor->sm);
    journal_add(supervisor->node.journal, LOG_INFO, "supervisor", NULL,
                "smwardend stops; OpenSM %s",
                sm_pid(supervisor->sm) ? "goes on running" : "is not running");
}

static void close_port(struct supervisor *supervisor)
{
    watch_stop(supervisor->watch);
    mad_port_close(supervisor->node.port);
}

const struct fabric_parts subnet_parts = {open_port,     start,          heard,  step, configure,
                                          report_status, report_metrics, vitals, stop, close_port};
