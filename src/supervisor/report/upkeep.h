/* What is told of the members alike on every kind of fabric. */
#pragma once

#include "smwarden/supervisor/report.h"

/* Of tokens, keys and the state directory. */
void add_upkeep_problems(const struct report_sources *sources, json_t *status);
void add_version_problem(const struct node *node, int member, json_t *status);
/* `views` has one for each member. */
void add_upkeep_metrics(const struct report_sources *sources, const struct member_view *views,
                        bool failover_ready, struct metrics *metrics);
