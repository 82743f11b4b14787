/* What the doctor takes from the configuration, whether the daemon or the CLI runs it. */
#pragma once

#include "smwarden/base/json.h"
#include "smwarden/config/config.h"
#include "smwarden/core/evidence.h"
#include "smwarden/fabric/discover.h"
#include "smwarden/links/orders.h"
#include "smwarden/opensm/review.h"

/* All that is wrong with a site's files, as `config check`, an apply and the doctor tell it. See
 * review.h. */
void doctor_review_files(const struct site_files *files, const struct config *config,
                         const struct live_fabric *fabric, struct preview *preview);

struct doctor_site {
    const struct config *config;
    const struct site_files *files;
    const char *engine;         /* in force; empty to go by the options */
    json_t *facts[MAX_MEMBERS]; /* by member, or NULL; the examination takes them over */
    /* These are NULL where no daemon runs. */
    const struct link_table *links;
    const struct blob *inventory;
    const struct link_orders *orders;
};

/* Judges the files, the members and the fabric. Blocks. Without `discovery->port`, `failure` says
 * why. */
void doctor_site_examine(const struct doctor_site *site, struct discovery *discovery,
                         const char *failure, json_t *findings);
/* Reads the tables of a fabric that has just been discovered, and appends the findings about them.
 * False if the discovery was aborted meanwhile. `orders` may be NULL, and the other arguments are
 * as in doctor.h. */
bool doctor_examine_tables(struct discovery *discovery, const struct topology *topology,
                           const struct link_orders *orders, const json_t *classes,
                           const char *engine, json_t *findings);
