/* Management datagrams on one local port. Any thread may send and wait.
 * Every call here blocks, so none belongs on the event loop. */
#pragma once

#include "smwarden/base/error.h"

#include <infiniband/mad.h>

enum {
    ROUTE_MAX_HOPS = 63,
    SMP_DATA_SIZE = 64,
    SWITCHES_PER_BATCH = 8, /* enough to keep smp_batch busy */
};

/* A directed route: the port to leave by at each hop. No hops is the local port itself. */
struct route {
    uint8_t hops;
    uint8_t ports[ROUTE_MAX_HOPS];
};

/* `route` with one more hop. At the hop limit it comes back unchanged. */
struct route route_extend(const struct route *route, int port);

enum mad_outcome {
    MAD_IDLE, /* not sent */
    MAD_PENDING,
    MAD_ANSWERED,
    MAD_REFUSED, /* answered with an error status */
    MAD_LOST,    /* or answered only with "busy" */
};

/* One SMP. Read and write `data` with libibmad's mad_get_field(data, 0, ...). */
struct smp {
    struct route route;
    struct {
        uint16_t lid;  /* unless zero, it goes by the forwarding tables instead of `route` */
        uint64_t guid; /* of the port there, for its M_Key */
    } routed;
    bool set;
    uint16_t attribute; /* IB_ATTR_* */
    uint32_t modifier;
    uint8_t data[SMP_DATA_SIZE]; /* sent with a Set; replaced by the answer */
    enum mad_outcome outcome;    /* valid once smp_wait, smp_call or smp_batch has returned */
    uint32_t ticket;
};

static inline struct smp smp_get(struct route route, uint16_t attribute, uint32_t modifier)
{
    return (struct smp){.route = route, .attribute = attribute, .modifier = modifier};
}

static inline uint32_t smp_field(const struct smp *smp, enum MAD_FIELDS field)
{
    return mad_get_field((void *)smp->data, 0, field);
}

static inline uint64_t smp_field64(const struct smp *smp, enum MAD_FIELDS field)
{
    return mad_get_field64((void *)smp->data, 0, field);
}

/* A Set that changes nothing, from the answer to a Get(PortInfo). */
struct smp smp_keep_port_info(const struct smp *info);

/* The lane of a service level in an SL2VL table, which has SL 0 in the high half of its first byte.
 */
static inline int smp_lane(const struct smp *smp, int sl)
{
    return smp->data[sl / 2] >> (sl % 2 ? 0 : 4) & 0xf;
}

struct mad_port;

/* Whether this host has a port with that GUID. */
bool mad_port_is_local(uint64_t guid);
/* Refuses a GUID that is not on this host, a port that is not InfiniBand, and one of several
 * planes. */
bool mad_port_check(uint64_t guid, struct error *error);
/* Refuses likewise. */
struct mad_port *mad_port_open(uint64_t guid, struct error *error);
/* No other thread may be using the port. */
void mad_port_close(struct mad_port *port);
/* Claims the port among supervisors until it is closed. False if another holds it. */
bool mad_port_claim(struct mad_port *port);
/* After a reset of the adapter, true for at least a second and until the port has been opened
 * again, which happens by itself. Meanwhile every MAD is lost. */
bool mad_port_is_gone(const struct mad_port *port);
/* Where no SA runs, Linux refuses queries, and the asker gives up. While the port is hushed they
 * are dropped, and so sent again; but no SM can start on it. For one thread only. */
void mad_port_hush(struct mad_port *port, bool hushed);
uint64_t mad_port_guid(const struct mad_port *port);
const char *mad_port_device(const struct mad_port *port); /* such as "mlx5_0" */
int mad_port_number(const struct mad_port *port);

/* Sends `smp` once. An answer counts if it comes within `timeout_ms`. */
void smp_start(struct mad_port *port, struct smp *smp, int timeout_ms);
/* Waits up to `wait_ms` and updates smp->outcome. An SMP that is still pending may be waited
 * for again, or simply forgotten. True if it was answered. */
bool smp_wait(struct mad_port *port, struct smp *smp, int wait_ms);
/* Sends `smp` up to `tries` times, `patience_ms` apart; a late answer to any copy counts. */
bool smp_try(struct mad_port *port, struct smp *smp, int tries, int patience_ms);
/* smp_try with the patience that a busy switch needs. */
bool smp_call(struct mad_port *port, struct smp *smp);
/* Sends all, and tries lost ones again. Returns how many were answered. All batches together have
 * at most two in flight for each device, so for speed give it those of several devices, each
 * device's in a row. What is left for a device that has stopped answering is lost unsent. */
size_t smp_batch(struct mad_port *port, struct smp *smps, size_t count);
