/* The files in run_dir through which the supervisor and the bridge inside its OpenSM talk. An
 * OpenSM outlives its supervisor, so the structures here grow only at their ends. */
#pragma once

#include "smwarden/bridge/record.h"

#include <time.h>

#define BRIDGE_LIBRARY "libsmwarden-bridge.so"
#define BRIDGE_DIRECTORY_VARIABLE "SMWARDEN_BRIDGE_DIR"
#define BRIDGE_TABLE_FILE "bridge.table"
#define BRIDGE_GROUPS_FILE "bridge.groups"
#define BRIDGE_LEASE_FILE "bridge.lease"
#define BRIDGE_REPORT_FILE "bridge.report"
/* A FIFO, into which the bridge writes a struct bridge_join for each join or leave. */
#define BRIDGE_JOINS_FILE "bridge.joins"
/* The bridge creates it when it leaves the supervisor to have every host register again. */
#define BRIDGE_OWED_FILE "bridge.owed"

enum {
    BRIDGE_LEASE_MS = 2000
};

/* The bridge is armed while this names the table and has not run out. */
struct bridge_lease {
    uint64_t table_id;
    int64_t until;      /* on bridge_clock_ms() */
    uint64_t groups_id; /* zero if no join may be answered */
    /* OpenSM restores those groups, so a host that holds its LID need not register again yet. */
    uint64_t spares_hosts;
};

/* The supervisor creates it, zeroed, when it starts OpenSM with the bridge. */
struct bridge_report {
    int32_t pid;    /* once OpenSM has asked for a MAD through the bridge */
    int32_t thread; /* that receives path queries, once one has come */
    uint64_t answered;
    uint64_t unanswered;  /* queries that were left to an OpenSM that was not answering */
    uint64_t misreads;    /* times that a table was missing, damaged or not the leased one */
    uint64_t knows_joins; /* 1 from a bridge that can answer them, once `pid` is set */
    uint64_t joins;       /* among `answered` */
};

struct bridge_join {
    int64_t wall_ms; /* when OpenSM answered it */
    membership member;
};

static inline int64_t bridge_clock_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_BOOTTIME, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}
