/* The supervisor's side of the bridge: loading it into OpenSM, and its files in run_dir. */
#pragma once

#include "smwarden/base/buf.h"
#include "smwarden/base/error.h"
#include "smwarden/bridge/files.h"

/* Where the library is installed, or NULL. The caller frees it. */
char *bridge_library(struct error *error);

struct bridge_launch {
    char *preload, *directory; /* entries for OpenSM's environment; NULL without the bridge */
};

/* Call before every start of OpenSM. One that is not `wanted`, or cannot be had, is left out. */
struct bridge_launch bridge_prepare(const char *run_dir, bool wanted);
void bridge_launch_free(struct bridge_launch *launch);
/* False if OpenSM was last started without the bridge. */
bool bridge_read_report(const char *run_dir, struct bridge_report *report);

/* `name` is BRIDGE_TABLE_FILE or BRIDGE_GROUPS_FILE. */
bool bridge_write(const char *run_dir, const char *name, const void *data, size_t size,
                  struct error *error);
/* Arms it on those terms, for BRIDGE_LEASE_MS. */
bool bridge_renew_lease(const char *run_dir, struct bridge_lease lease, struct error *error);
void bridge_end_lease(const char *run_dir);
/* False unless its lease was renewed within that time. */
bool bridge_read_leased_table(const char *run_dir, int64_t within_ms, struct buf *table);

/* A descriptor for bridge_read_joins, or -1. */
int bridge_open_joins(const char *run_dir);
/* Takes up to `room` of those that are waiting, and returns how many. */
size_t bridge_read_joins(int fd, struct bridge_join *joins, size_t room);

/* Whether the bridge has left it to us to have hosts register again. Take that debt before paying
 * it, so that one which arises meanwhile is not lost. */
bool bridge_is_in_debt(const char *run_dir);
void bridge_take_debt(const char *run_dir);
void bridge_debt_paid(const char *run_dir);
