/* What the doctor takes from the configuration, whether the daemon or the CLI runs it. */
#pragma once

#include "smwarden/base/json.h"
#include "smwarden/config/config.h"
#include "smwarden/opensm/options.h"

/* The request for discover_child.h with which this member discovers the fabric. */
json_t *discover_site_request(const struct config *config, const struct opensm_options *options);
/* The same for the doctor. Judges the options on the way. `engine` is the routing engine in
 * force, or empty to go by the options. */
json_t *doctor_site_request(const struct config *config, const struct opensm_options *options,
                            const char *engine, json_t *findings);
/* Records a member's `facts`, which it takes over. */
void doctor_site_add_facts(json_t *request, int member, json_t *facts);
/* Judges the members, then adds the findings in `answer` or, if that is NULL, the `failure`. */
void doctor_site_conclude(const json_t *request, const struct buf *answer, const char *failure,
                          json_t *findings);
