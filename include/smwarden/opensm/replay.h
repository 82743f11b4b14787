/* Saved forwarding tables, offered to OpenSM's file engine for one takeover.
 *
 * OpenSM applies whatever lfts_file holds at every heavy sweep, so the offer must not outlive
 * its supervisor. lfts_file is therefore a link through this process's own descriptor in /proc,
 * which dangles as soon as the process is gone. */
#pragma once

#include "smwarden/fabric/tables.h"
#include "smwarden/opensm/options.h"

/* Whether the engine keeps nothing but the forwarding tables. */
bool replay_suits_engine(const char *engine);
/* Whether it can start from the present tables, and change only the entries that it must. */
bool engine_keeps_entries(const char *engine);
/* Whether its switches may send a packet by other exits than their table's. */
bool engine_is_adaptive(const char *engine);
/* Whether it avoids credit loops by the SLs that it gives paths. */
bool engine_assigns_sls(const char *engine);
/* Why the options that OpenSM runs with, defaults included, rule replay out; or NULL. */
const char *replay_obstacle(const struct opensm_options *site, bool keep_routes);
/* Whether, with those options, replayed routes would stay unrepaired without the plugin. */
bool replay_needs_plugin(const struct opensm_options *site);
/* The value for lfts_file. The caller frees it. */
char *replay_path(const char *run_dir);
/* In place of an offer, leaves a file that upstream's file engine rejects at its first line. A
 * missing file has the same effect, but puts ERR 6302 into syslog at every heavy sweep. */
void replay_decline(const char *run_dir);

/* Writes the entries below `lid_limit`, as the file engine reads them. */
bool replay_write(int fd, const struct fabric_tables *tables, size_t lid_limit);
/* Offers the entries below `lid_limit`. OpenSM sizes its tables by the highest LID that it
 * finds, rounded up to a block, and the file engine writes past them without checking.
 * Returns a descriptor for replay_withdraw, or -1. */
int replay_offer(const char *run_dir, const struct fabric_tables *tables, size_t lid_limit,
                 struct error *error);
/* Ends an offer, ours (`*fd`) or an earlier supervisor's. True if there was one. */
bool replay_withdraw(const char *run_dir, int *fd);
