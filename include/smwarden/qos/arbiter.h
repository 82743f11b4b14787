/* VL arbitration: a model of a port's arbiter, and the table that gives wanted shares under it.
 *
 * The model: every lane always has a packet waiting; the entries take turns; an entry sends whole
 * packets while any of its weight, counted in 64-byte units, remains. */
#pragma once

#include "smwarden/base/buf.h"

enum {
    LANE_LIMIT = 15, /* VL15 carries no data */
    SL_COUNT = 16,
    VLARB_ENTRY_LIMIT = 64,
    ARBITER_PAYLOADS = 5
};

/* Bit n stands for VLn. */
typedef uint16_t lane_set;

struct vlarb {
    struct vlarb_entry {
        uint8_t lane, weight;
    } entries[VLARB_ENTRY_LIMIT];
    size_t count;
};

/* Lanes that are weighted together. */
struct lane_demand {
    lane_set lanes;
    int share;
};

/* InfiniBand's MTUs, largest first. */
extern const int arbiter_payloads[ARBITER_PAYLOADS];

/* The percentage of a port that `lanes` get when only `busy` lanes have packets, all with
 * `payload` bytes. */
double arbiter_share(const struct vlarb *table, lane_set lanes, lane_set busy, int payload);
/* The largest miss, in percentage points, of any demand at any payload. */
double arbiter_error(const struct vlarb *table, const struct lane_demand *demands, size_t count);
/* The best table of at most `capacity` entries. Each `spare` lane gets the least weight that
 * keeps it moving. Fails if there are more lanes than entries. */
bool arbiter_compile(const struct lane_demand *demands, size_t count, lane_set spare,
                     size_t capacity, struct vlarb *table);

/* As OpenSM writes it: "0:64,1:64", or "0:0" for an empty table. */
void vlarb_write(struct buf *out, const struct vlarb *table);
/* "VL0,1" */
void lane_set_write(struct buf *out, lane_set lanes);
