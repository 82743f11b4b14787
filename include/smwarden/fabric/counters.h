/* Port counters, read with performance MADs. These go through a descriptor of their own, so they
 * share no lock or queue with the probes. Every call that takes a `struct pma` blocks. */
#pragma once

#include "smwarden/base/error.h"

#include <stdatomic.h>

enum counter {
    /* A cable or a transceiver causes these five. */
    COUNTER_SYMBOL_ERRORS,
    COUNTER_RECEIVE_ERRORS,
    COUNTER_RECOVERIES,
    COUNTER_INTEGRITY_ERRORS,
    COUNTER_OVERRUNS,
    ERROR_COUNTERS,
    COUNTER_DOWNS = ERROR_COUNTERS,
    COUNTER_DISCARDS,
    COUNTER_WAIT,
    COUNTER_SENT, /* these two in words of four bytes */
    COUNTER_RECEIVED,
    COUNTERS
};

/* Which of a device's counters have 64 bits. */
enum counter_widths {
    WIDTHS_UNKNOWN,
    WIDE_NONE,
    WIDE_TRAFFIC,
    WIDE_ALL
};

/* Whether a device counts the blocks that Reed-Solomon error correction could not mend. */
enum fec_counting {
    FEC_UNKNOWN,
    FEC_UNCOUNTED,
    FEC_COUNTED
};

/* As perfquery prints it. */
const char *counter_name(enum counter counter);
/* The value at which it stops. */
uint64_t counter_limit(enum counter counter, enum counter_widths widths);

struct pma {
    uint64_t local_guid;
    const atomic_bool *abort;
    struct error error; /* set once the local port has failed, or the work was aborted */
};

struct port_counters {
    uint16_t lid;
    uint8_t port;
    uint8_t widths; /* enum counter_widths; the device is asked if they are unknown */
    uint8_t fec;    /* enum fec_counting; likewise */
    bool answered, has_blocks;
    uint64_t values[COUNTERS];
    uint32_t blocks;     /* uncorrectable, if it `has_blocks` */
    uint32_t new_blocks; /* the caller's */
};

/* Reads them all, with one MAD in flight for each of several devices. The ports of one LID must be
 * adjacent. False if pma->error is set; a device that does not answer is no failure. */
bool counters_read(struct pma *pma, struct port_counters *ports, size_t count);
/* Sets those counters to zero whose bits are in `which`. Sets `answered`. */
bool counters_clear(struct pma *pma, struct port_counters *port, unsigned which);

enum {
    LANES = 16
};

enum lane_source {
    LANES_BY_SL, /* PortXmitDataSL */
    LANES_BY_VL, /* PortVLOpData */
    LANE_SOURCES
};

struct lane_counters {
    uint16_t lid;
    uint8_t port;
    bool answered;
    uint32_t words[LANES];
};

/* As counters_read, or if `clear` sets them to zero. Few devices have either source. */
bool counters_read_lanes(struct pma *pma, enum lane_source source, bool clear,
                         struct lane_counters *ports, size_t count);
