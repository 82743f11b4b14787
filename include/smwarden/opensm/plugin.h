/* Our plugin inside OpenSM, seen from outside. It is reached through files in run_dir. */
#pragma once

#include "smwarden/opensm/options.h"

#include <sys/types.h>

/* Whether that OpenSM finds the plugin, and is the version that it was built for. Opens no port.
 * Blocks. */
bool plugin_fits(const char *binary);
/* Adds the plugin to those that the site's options name. */
void plugin_add_option(const struct opensm_options *site, struct opensm_options *owned);

/* Before OpenSM starts, and whenever the option may have changed. */
void plugin_set_keeping(const char *run_dir, bool keep_routes);
bool plugin_is_keeping(const char *run_dir);
/* Before OpenSM starts. */
void plugin_forget(const char *run_dir);
/* Whether the OpenSM with that pid has loaded it; for zero, whether the last one had. */
bool plugin_is_loaded(const char *run_dir, pid_t pid);

/* Sets what gets no routes from the next heavy sweep on, as in PLUGIN_AVOID_FILE. */
void plugin_set_avoided(const char *run_dir, const char *lines);

/* Has the next heavy sweep route afresh. */
bool plugin_ask_rebalance(const char *run_dir, struct error *error);
/* Whether no sweep has taken that request yet. */
bool plugin_rebalance_waits(const char *run_dir);
void plugin_cancel_rebalance(const char *run_dir);
