/* What the supervisor and its plugin inside OpenSM agree on. */
#pragma once

#define PLUGIN_NAME "smwarden-takeover"
#define PLUGIN_LIBRARY "lib" PLUGIN_NAME ".so"

/* The last part of lfts_file. It is a symbolic link while saved routes are on offer. */
#define REPLAY_LINK "routes.lfts"

/* Files that lie beside the opensm.conf in run_dir, in a directory that the supervisor makes. */
#define PLUGIN_DIRECTORY "smwarden-plugin"
#define PLUGIN_LOADED_FILE "loaded"       /* the plugin writes OpenSM's pid into it */
#define PLUGIN_KEEP_FILE "keep-routes"    /* exists while opensm.keep_routes is on */
#define PLUGIN_REBALANCE_FILE "rebalance" /* the plugin removes it, and has OpenSM route afresh */
/* What gets no routes, a line for each: a switch's GUID, a port, and the GUID of the switch beyond.
 * Port 0 stands for the whole switch. There is no file if there is nothing. */
#define PLUGIN_AVOID_FILE "avoid"

/* Starts the line that the plugin logs just before OpenSM logs a routing that kept the routes. */
#define PLUGIN_KEPT_MESSAGE "smwarden: kept the routes"

/* Preloaded with this variable set, the plugin prints the answer, the version of OpenSM that it
 * was built for, and a newline. */
#define PLUGIN_QUESTION "SMWARDEN_ASK_PLUGIN"
#define PLUGIN_ANSWER PLUGIN_NAME " is for "
