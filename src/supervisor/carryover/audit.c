/* Whether the tables that the leader reads back let every host reach every other, with no credit
 * loop. */
#include "state.h"

#include "smwarden/fabric/discover.h"
#include "smwarden/inventory/inventory.h"
#include "smwarden/links/orders.h"
#include "smwarden/opensm/replay.h"

enum {
    /* A lost link breaks routes until OpenSM's next sweep, which is no fault of the tables. */
    REROUTE_PATIENCE_MS = 60000,
    CHANNELS_NAMED = 4,
};

static const char *name_of(const struct inputs *in, const struct topo_node *node)
{
    return (inventory_find(in->inventory, node->guid) ?: node)->name;
}

static void describe_loop(const struct inputs *in, const struct topo_loop_check *check,
                          struct error *fault)
{
    AUTO_BUF struct buf ports = {0};
    for (size_t i = 0; i < MIN(check->cycle.count, CHANNELS_NAMED); i++)
        buf_printf(&ports, "%s%.40s/%d", i ? ", " : "", name_of(in, check->cycle.items[i].node),
                   check->cycle.items[i].port);
    error_set(fault, "the routes form a credit loop, which can deadlock the fabric: %s%s",
              ports.data, check->cycle.count > CHANNELS_NAMED ? " and more" : "");
}

struct audit audit_tables(const struct inputs *in, const struct fabric_tables *tables,
                          const char *engine)
{
    AUTO_TOPOLOGY struct topology *topology = discover_outline(in->port, in->map);
    AUTO_FREE struct topo_switch_tables *rows = xcalloc(topology->nodes.count + 1, sizeof *rows);
    LIST_EACH(node, &topology->switches)
        rows[(*node)->index] = (struct topo_switch_tables){
            (uint8_t *)tables_routes(tables, (*node)->guid), .lid_count = tables->lid_count,
            .is_drained = link_orders_drain(link_orders_in(&in->copies), (*node)->guid)};
    struct topo_loop_check check = topo_check_loops(topology, rows, TOPO_ONE_LANE);
    struct audit audit = {balance_measure(topology, rows),
                          {.is_current = true,
                           .is_settled = !check.outdated,
                           .has_loop = check.cycle.count && !engine_assigns_sls(engine),
                           .dead_ends = check.dead_ends + check.outdated}};
    if (check.cut_from)
        error_set(&audit.fault, "hosts on %.64s have no route to hosts on %.64s",
                  name_of(in, check.cut_from), name_of(in, check.cut_to));
    else if (audit.routes.has_loop)
        describe_loop(in, &check, &audit.fault);
    free(check.cycle.items);
    return audit;
}

void audit_take(struct carryover *carryover, const struct audit *audit)
{
    const struct log_summary *logged = sm_log_summary(carryover->sm);
    struct snapshot *snapshot = &carryover->snapshot;
    struct route_check *routes = &carryover->node->routes;
    bool was_faulty = *snapshot->fault.text;
    *routes = audit->routes;
    routes->is_unrouted = logged->unrouted_at > logged->routed_at;
    routes->is_settled |= routes->is_unrouted;
    routes->routed_at = MAX(logged->routed_at, logged->unrouted_at);
    snapshot->balance = audit->balance;
    snapshot->fault = audit->fault;
    if (routes->is_settled)
        snapshot->fault_counts_at = clock_ms();
    else if (!was_faulty)
        snapshot->fault_counts_at = clock_ms() + REROUTE_PATIENCE_MS;
}

void audit_fail(struct carryover *carryover, const struct audit *audit)
{
    struct route_check *routes = &carryover->node->routes;
    int failures = routes->failures + 1;
    if (audit->routes.is_current && node_is_leader(carryover->node))
        audit_take(carryover, audit);
    routes->is_current = false;
    routes->failures = failures;
}

void audit_event(struct carryover *carryover, enum node_event event)
{
    struct snapshot *snapshot = &carryover->snapshot;
    struct route_check *routes = &carryover->node->routes;
    if (event == NODE_ROUTED) {
        routes->is_current = false;
        if (clock_ms() < snapshot->fault_counts_at)
            *snapshot->fault.text = '\0';
    } else if (event == NODE_FOLLOWS) {
        *routes = (struct route_check){0};
        snapshot->balance = (struct balance){0};
        *snapshot->fault.text = '\0';
    }
}

void audit_heartbeat(const struct carryover *carryover, struct heartbeat *heartbeat)
{
    const struct snapshot *snapshot = &carryover->snapshot;
    TEXT_COPY(heartbeat->snapshot.fault,
              clock_ms() >= snapshot->fault_counts_at ? snapshot->fault.text : "");
}

static const char *fault_of(const struct node *node)
{
    const struct heartbeat *leader = node_heartbeat(node, node->state->leader);
    return leader ? leader->snapshot.fault : "";
}

void audit_status(const struct carryover *carryover, json_t *status)
{
    if (*fault_of(carryover->node))
        status_problem(status, SEVERITY_CRITICAL,
                       "mend the lost links that `smwarden link list` names; `smwarden doctor` "
                       "shows the routes at fault",
                       "%s", fault_of(carryover->node));
}

void audit_metrics(const struct carryover *carryover, struct metrics *metrics)
{
    metrics_gauge(metrics, "smwarden_routes_faulty",
                  "Whether some hosts have no route to others, or the routes form a credit loop.",
                  *fault_of(carryover->node) != '\0');
}
