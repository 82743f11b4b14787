/* With fabric: roce there is no port and no OpenSM, and all that is left to decide is who leads. */
#include "wiring.h"

static void start(struct supervisor *supervisor)
{
    supervisor->lead.report = (struct report){.replaced = NOBODY,
                                              .offers_to = NOBODY,
                                              .asks_for = NOBODY,
                                              .agreement = supervisor->ledger.agreement};
    supervisor->roce_state =
        (struct cluster_state){.master = NOBODY, .leader = NOBODY, .hosts_belong_to = NOBODY};
    supervisor->node.state = &supervisor->roce_state;
    supervisor->report = &supervisor->lead.report;
}

static void heard(struct supervisor *supervisor, int member, const struct heartbeat *heartbeat)
{
    supervisor->heard_at[member] = clock_ms();
}

static void step(struct supervisor *supervisor)
{
    const struct node *node = &supervisor->node;
    struct cluster_state *state = &supervisor->roce_state;
    struct core_config config = supervisor_core_config(node->config);
    struct lead_evidence evidence = {clock_ms(), .epoch_seen = node->news->epoch_seen,
                                     .state_behind = replicas_behind_since(node->replicas)};
    EACH_PEER(i, node)
        if (supervisor->latest_of[i] && evidence.now - supervisor->heard_at[i] < PEER_SILENT_MS)
            evidence.peers[i] = &supervisor->latest_of[i]->report;
    lead_step(&supervisor->lead, &config, &evidence);
    supervisor->ledger.agreement = supervisor->report->agreement;
    state->master = state->leader = supervisor->lead.leader;
    state->epoch = supervisor->report->agreement.epoch;
    state->surveyed = !(supervisor->report->unready & UNREADY_STARTING);
}

static struct vitals vitals(const struct supervisor *supervisor)
{
    struct vitals found = {clock_ms() - supervisor->lead.stepped_at < 2 * SIGHTING_STALE_MS};
    error_set(&found.line, "%s",
              role_name(report_roce_role(&supervisor->node, supervisor->node.self)));
    return found;
}

static void stop(struct supervisor *supervisor)
{
    journal_add(supervisor->node.journal, LOG_INFO, "supervisor", NULL, "smwardend stops");
}

const struct fabric_parts roce_parts = {.start = start,
                                        .heard = heard,
                                        .step = step,
                                        .status = report_roce_status,
                                        .metrics = report_roce_metrics,
                                        .vitals = vitals,
                                        .stop = stop};
