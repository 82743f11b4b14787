/* Watching the fabric: probes, walks, strangers, and the keys that they need. It keeps node->map,
 * and the members' locations in the ledger. */
#pragma once

#include "smwarden/supervisor/member.h"
#include "smwarden/supervisor/runner.h"

/* An SM that is not a member. */
struct stranger {
    uint64_t guid;
    char description[SMP_DATA_SIZE + 1];
    struct location location;
    struct sighting seen;
};

typedef LIST(struct stranger) strangers_t;

struct watch;

/* Blocks. */
struct watch *watch_start(struct node *node, const struct member *member, struct ledger *ledger);
/* Waits for the probes' threads to end. */
void watch_stop(struct watch *watch);
void watch_sense(struct watch *watch, struct readings *readings);
/* Has everything probed at once. */
void watch_hurry(struct watch *watch);
/* It ends in NODE_MAPPED. */
void watch_request_walk(struct watch *watch);
/* Where a member is cabled, if `location` is known. */
void watch_locate(struct watch *watch, int member, struct location location);
struct location watch_location(const struct watch *watch, int member);

/* As of the latest watch_sense. */
const struct probe_results *watch_probes(const struct watch *watch);
const strangers_t *watch_strangers(const struct watch *watch);
/* Responsive, and not active. */
size_t watch_stuck_ports(const struct watch *watch);
