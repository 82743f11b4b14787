/* Changing a few fields in many devices, each by a Get and then at once a Set. */
#pragma once

#include "smwarden/fabric/mad.h"

/* The event loop's leave for a thread to write to the fabric. It runs out by itself, so a
 * supervisor that wakes from a stall writes nothing until it has looked again. */
struct permit {
    _Atomic int64_t until; /* on clock_ms() */
    _Atomic bool revoked;
};

/* Call at least ten times a second. */
void permit_renew(struct permit *permit);

struct amending {
    struct mad_port *port;
    const struct permit *permit;
    /* Makes the Set from the answer to gets[index]. False if there is nothing to change. */
    bool (*edit)(const void *context, size_t index, const struct smp *found, struct smp *set);
    const void *context;
    int pause_ms; /* between devices */
};

struct amended {
    size_t changed;
    size_t silent;   /* did not answer or refused, or were not reached before the permit's end */
    int64_t last_at; /* on clock_ms(): when the last that answered was done */
};

/* Goes through `gets` in order, a few at a time, and tries again those that were lost. Waits while
 * the permit has run out, and ends once it is revoked. Adds to `result`. Blocks. */
void smp_amend(const struct amending *amending, const struct smp *gets, size_t count,
               struct amended *result);
