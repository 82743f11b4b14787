/* Inside the bridge. Only the thread that receives SA queries may call these, unless it says
 * otherwise. */
#pragma once

#include "smwarden/bridge/files.h"
#include "smwarden/bridge/groups.h"

#include <infiniband/umad.h>

/* One that OpenSM was sent, and where it came from. */
struct query {
    int fd, agent;
    ib_mad_addr_t from;
    struct path_mad mad;
};

static inline uint16_t field(const uint8_t *bytes, size_t offset)
{
    return bytes[offset] << 8 | bytes[offset + 1];
}

/* files.c */
/* The table that the supervisor's lease names, until the next call; NULL if the bridge is not
 * armed. Counts each failure to read it. */
const struct path_table *leased_table(int64_t now, uint64_t *misreads);
/* Likewise the record of that port in that group, or NULL. */
membership *leased_membership(const membership *key, int64_t now, uint64_t *misreads);
/* Any thread may call the rest of these. */
bool lease_spares_hosts(void);
void report_write(const struct bridge_report *report);
void tell_of_join(const membership *member);
/* False if the supervisor cannot be left that note. */
bool owe_reregistration(void);

/* handing.c: joins that the bridge has answered, and that OpenSM has yet to hear of. */
/* False if too many wait. `answers` is how many queries OpenSM has answered so far. */
bool handing_add(const struct query *join, const membership *answer, uint64_t answers, int64_t now);
void handing_cancel(const membership *left);
/* Takes the next that is due on that descriptor, if OpenSM has served since it came. */
bool handing_next(int fd, uint64_t answers, int64_t now, struct query *join);
/* When to ask again, or zero. */
int64_t handing_due(uint64_t answers, int64_t now);
/* True if it is OpenSM's answer to one of them, which no host waits for. For any thread. */
bool handing_takes_answer(const struct path_mad *answer);

/* sparing.c, for any thread. Each takes a whole MAD of any kind. */
void sparing_note_received(const uint8_t *mad);
/* Clears ClientReregister where the lease allows that. */
void sparing_edit_sent(uint8_t *mad);

/* traps.c, likewise. */
void traps_note_sent(const uint8_t *mad);
/* True for a standby's repeated trap about its priority while OpenSM discovers. */
bool traps_is_needless(const uint8_t *mad);
