/* What the doctor takes from the configuration, whether the daemon or the CLI runs it. */
#pragma once

#include "smwarden/base/json.h"
#include "smwarden/config/config.h"
#include "smwarden/fabric/discover.h"
#include "smwarden/links/table.h"
#include "smwarden/opensm/options.h"

/* What the examination needs to know of the configuration. Judges the options on the way. `engine`
 * is the routing engine in force, or empty to go by the options. */
json_t *doctor_site_request(const struct config *config, const struct opensm_options *options,
                            const char *engine, json_t *findings);
/* Records a member's `facts`, which it takes over. */
void doctor_site_add_facts(json_t *request, int member, json_t *facts);
/* Judges the members and the fabric. Blocks. Without `discovery->port`, `failure` says why. `links`
 * and `inventory` are NULL where no daemon runs. */
void doctor_site_examine(const json_t *request, struct discovery *discovery,
                         const struct link_table *links, const struct blob *inventory,
                         const char *failure, json_t *findings);
/* Reads the tables of a fabric that has just been discovered, and appends the findings about them.
 * False if the discovery was aborted meanwhile. The other arguments are as in doctor.h. */
bool doctor_examine_tables(struct discovery *discovery, const struct topology *topology,
                           const json_t *classes, const char *engine, json_t *findings);
