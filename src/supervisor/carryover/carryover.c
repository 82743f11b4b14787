#include "smwarden/opensm/plugin.h"
#include "state.h"

static void on_event(void *carryover, enum node_event event)
{
    cache_event(carryover, event);
    restore_event(carryover, event);
    audit_event(carryover, event);
    snapshot_event(carryover, event);
    groups_event(carryover, event);
    rebalance_event(carryover, event);
}

static void add_status(void *carryover, json_t *status)
{
    snapshot_status(carryover, status);
    groups_status(carryover, status);
    balance_status(carryover, status);
    audit_status(carryover, status);
}

static void add_metrics(void *carryover, struct metrics *metrics)
{
    balance_metrics(carryover, metrics);
    audit_metrics(carryover, metrics);
}

const struct service carryover_service = {.event = on_event,
                                          .heartbeat = snapshot_heartbeat,
                                          .status = add_status,
                                          .metrics = add_metrics};

struct carryover *carryover_start(struct node *node, const struct member *member, struct sm *sm,
                                  struct watch *watch, struct ledger *ledger)
{
    struct carryover *carryover = xcalloc(1, sizeof *carryover);
    *carryover = (struct carryover){node, member, sm, watch, ledger};
    cache_open(carryover);
    groups_open(carryover);
    restore_open(carryover);
    snapshot_open(carryover);
    /* An earlier supervisor's request must not surprise anybody at some later sweep. */
    plugin_cancel_rebalance(node->config->run_dir);
    node_attach(node, &carryover_service, carryover);
    return carryover;
}
