/* The job table as members store and exchange it, and how two copies become one:
 *   {"format": 1, "jobs": [RECORD...], "removals": [{id, stamp}...], "horizon": STAMP} */
#pragma once

#include "smwarden/base/json.h"

enum {
    JOB_REMOVAL_LIMIT = 10000
};

/* Orders the changes to one job: by the leader's epoch, then by a counter that follows the wall
 * clock but never goes back. */
struct stamp {
    int64_t epoch, counter;
};

json_t *stamp_to_json(struct stamp stamp);
struct stamp stamp_read(const json_t *object, const char *key);
/* The higher epoch with the higher counter. */
struct stamp stamp_join(struct stamp a, struct stamp b);

/* Keeps the array in the order of stamps, and without repeats. A removal beats the job of that ID
 * whose stamp is no higher. */
void job_removals_add(json_t *removals, json_t *removal);
/* Makes a copy of the table, and takes over `jobs`. Every member has seen all changes up to
 * `horizon`, so those removals are left out, as are the oldest beyond JOB_REMOVAL_LIMIT. */
json_t *job_copy_pack(json_t *jobs, const json_t *removals, struct stamp horizon);
/* Of each job the higher stamp wins, and between equals the newer copy. The result is written just
 * as that copy is, unless ours adds to it. */
json_t *job_copies_merge(const json_t *our_copy, const json_t *newer_copy);
