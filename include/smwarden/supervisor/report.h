/* Views of the member: its status, its metrics, and the timeline of each change of master. */
#pragma once

#include "smwarden/cluster/replica_io.h"
#include "smwarden/cluster/storage.h"
#include "smwarden/supervisor/carryover.h"

/* With fabric: roce it has no member, sm, watch or carryover. */
struct report_sources {
    struct node *node;
    const struct member *member;
    const struct storage *storage;
    const struct replica_ground *replicas;
    const struct sm *sm;
    const struct watch *watch;
    const struct carryover *carryover;
    const struct error *ledger_damage; /* empty unless state.json could not be read */
};

/* `sources` must stay in place. */
void report_keep_timelines(const struct report_sources *sources);
/* The document behind /v1/status, with what everything attached adds. The caller owns it. */
json_t *report_status(const struct report_sources *sources);
void report_metrics(const struct report_sources *sources, struct metrics *metrics);
/* What is wrong with the state directory, or NULL. */
const char *report_disk_trouble(const struct report_sources *sources);
/* Strangers included. */
int report_masters_seen(const struct report_sources *sources);

/* The same with fabric: roce, where the leader counts as the master. */
json_t *report_roce_status(const struct report_sources *sources);
void report_roce_metrics(const struct report_sources *sources, struct metrics *metrics);
enum role report_roce_role(const struct node *node, int member);
