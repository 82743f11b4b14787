/* Inside the MAD layer: sending a request of any class, and waiting for its answer. */
#pragma once

#include "smwarden/fabric/mad.h"

#include <infiniband/umad.h>
#include <stdatomic.h>

/* libibumad's header followed by one MAD. */
struct packet {
    _Alignas(uint64_t) uint8_t bytes[sizeof(struct ib_user_mad) + IB_MAD_SIZE];
};

/* How many SMPs a batch may have in flight, as the last one that overflowed a queue found. */
struct pace {
    atomic_int window;
    _Atomic int64_t until;
};

struct pace *exchange_pace(struct mad_port *port);

/* Starts a request for an SMA, with the M_Key, or for the SA. Returns the MAD. */
uint8_t *exchange_begin(const struct mad_port *port, struct packet *packet, int class, int method,
                        int attribute);
/* Returns the request's ticket. An answer counts if it comes within `timeout_ms`. */
uint32_t exchange_send(struct mad_port *port, struct packet *packet, int timeout_ms);
/* Waits up to `wait_ms` for an answer to any of `tickets`, and copies the first SMP_DATA_SIZE
 * bytes of its attribute to `data`. */
enum mad_outcome exchange_await(struct mad_port *port, const uint32_t *tickets, int count,
                                int wait_ms, uint8_t *data);

static inline bool is_settled(enum mad_outcome outcome)
{
    return outcome == MAD_ANSWERED || outcome == MAD_REFUSED;
}
