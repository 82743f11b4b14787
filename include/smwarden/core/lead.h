/* Who leads where there is no subnet to be master of: the highest member that is heard. Members
 * that cannot hear each other both lead, and their jobs are merged once they can. No I/O or clock.
 */
#pragma once

#include "smwarden/core/core.h"

struct lead {
    struct report report; /* ours; start it with the saved epoch in its agreement */
    int leader;           /* or NOBODY */
    int64_t listening_since, stepped_at;
};

struct lead_evidence {
    int64_t now;
    const struct report *peers[MAX_MEMBERS]; /* NULL while one is silent */
    uint64_t epoch_seen;                     /* elsewhere */
    bool state_behind;
};

/* Call whenever something has changed, and at least every CORE_TICK_MS. */
void lead_step(struct lead *lead, const struct core_config *config,
               const struct lead_evidence *evidence);
