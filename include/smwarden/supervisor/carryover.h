/* What a takeover carries over: OpenSM's cache files, its SA database, and the forwarding tables.
 */
#pragma once

#include "smwarden/supervisor/sm.h"
#include "smwarden/supervisor/watch.h"

struct carryover;

struct carryover *carryover_start(struct node *node, const struct member *member, struct sm *sm,
                                  struct watch *watch, struct ledger *ledger);
/* Call for each heartbeat: what a leader said of its routes may be gone by our next step. */
void carryover_hear_leader(struct carryover *carryover);
/* Whether a takeover now would use state that is out of date. */
bool carryover_is_behind(const struct carryover *carryover);
/* Before OpenSM starts: brings its cache files up to date, and repairs damaged ones. Only one call
 * may be waiting. */
void carryover_prepare(struct carryover *carryover, callback_fn *done, void *context);
/* Before it becomes master: the same, if the disk is quick, and offers it the saved routes and SA
 * database for its first sweep. Where the SM's LID is to move, those are renumbered for that. */
void carryover_offer(struct carryover *carryover, bool may_trade_lids, callback_fn *done,
                     void *context);
/* What became of the saved routes in the latest takeover, in words; empty if none were offered. */
const char *carryover_outcome(const struct carryover *carryover);
/* During NODE_VERIFIED: counts of what has moved, or NULL if there was nothing to compare with. */
json_t *carryover_moved(const struct carryover *carryover);
