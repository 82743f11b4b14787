/* The names of stored state that more than one part reads; links/ has two more. A replica may be
 * missing. */
#pragma once

#define APPLIED_REPLICA "config"
#define TABLES_REPLICA "tables"
#define JOBS_REPLICA "qos-jobs"

#define SITE_LAST_GOOD_FILE "site.last-good" /* in state_dir */
