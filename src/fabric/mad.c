#include "smwarden/fabric/mad.h"

#include "smwarden/base/clock.h"
#include "smwarden/base/loop.h"

#include <endian.h>
#include <errno.h>
#include <infiniband/umad.h>
#include <stdatomic.h>
#include <sys/file.h>

enum {
    SLOTS = 1024, /* far more than can be in flight, so a slot is reused only when stale */
    PERMISSIVE_LID = 0xffff,
    PATIENCE_MS = 100,
    TRIES = 4,
    MAX_TRIES = 8,
    BATCH_WINDOW = 8,
    SA_STATUS_BUSY = 1,
};

/* Answers land here and not with the sender, who may have stopped waiting. */
struct slot {
    uint32_t ticket;
    enum mad_outcome outcome;
    int64_t expires;
    uint8_t data[SMP_DATA_SIZE];
    pthread_cond_t *waiter;
};

struct mad_port {
    uint64_t guid;
    char device[UMAD_CA_NAME_LEN];
    int number, fd, smp_agent, sa_agent;
    _Atomic uint64_t m_key;
    atomic_bool closing;
    pthread_t receiver;
    pthread_mutex_t lock;
    uint32_t last_ticket;
    struct slot slots[SLOTS];
};

/* libibumad's header followed by one MAD. */
struct packet {
    _Alignas(uint64_t) uint8_t bytes[sizeof(struct ib_user_mad) + IB_MAD_SIZE];
};

struct route route_extend(const struct route *route, int port)
{
    struct route longer = *route;
    if (longer.hops < ROUTE_MAX_HOPS)
        longer.ports[longer.hops++] = port;
    return longer;
}

static enum mad_outcome outcome_of(struct packet *packet, int length)
{
    void *mad = umad_get_mad(packet);
    if (umad_status(packet) || length < IB_SA_DATA_OFFS ||
        !mad_get_field(mad, 0, IB_MAD_RESPONSE_F))
        return MAD_LOST;
    /* This field leaves out the direction bit of a directed-route SMP. */
    uint32_t status = mad_get_field(mad, 0, IB_DRSMP_STATUS_F);
    return status & SA_STATUS_BUSY ? MAD_LOST : status ? MAD_REFUSED : MAD_ANSWERED;
}

static void deliver(struct mad_port *port, struct packet *packet, int length)
{
    uint8_t *mad = umad_get_mad(packet);
    /* The kernel owns the upper half of the transaction ID. */
    uint32_t ticket = (uint32_t)mad_get_field64(mad, 0, IB_MAD_TRID_F);
    pthread_mutex_lock(&port->lock);
    struct slot *slot = &port->slots[ticket % SLOTS];
    if (slot->ticket == ticket && slot->outcome == MAD_PENDING) {
        slot->outcome = outcome_of(packet, length);
        bool from_sa = mad_get_field(mad, 0, IB_MAD_MGMTCLASS_F) == IB_SA_CLASS;
        memcpy(slot->data, mad + (from_sa ? IB_SA_DATA_OFFS : IB_SMP_DATA_OFFS), SMP_DATA_SIZE);
        if (slot->waiter)
            pthread_cond_signal(slot->waiter);
    }
    pthread_mutex_unlock(&port->lock);
}

static void *receive(void *context)
{
    struct mad_port *port = context;
    while (!port->closing) {
        struct packet packet = {0};
        int length = IB_MAD_SIZE;
        int result = umad_recv(port->fd, &packet, &length, 200);
        if (result >= 0)
            deliver(port, &packet, length);
        else if (result != -ETIMEDOUT)
            clock_sleep_ms(20); /* the device is gone; probes will show it */
    }
    return NULL;
}

static bool find_on_device(const char *device, uint64_t guid, struct mad_port *port,
                           bool *infiniband)
{
    umad_ca_t adapter;
    bool found = false;
    if (umad_get_ca(device, &adapter) < 0)
        return false;
    for (int i = 0; i < UMAD_CA_MAX_PORTS && !found; i++) {
        const umad_port_t *candidate = adapter.ports[i];
        found = candidate && be64toh(candidate->port_guid) == guid;
        if (found) {
            TEXT_COPY(port->device, device);
            port->number = candidate->portnum;
            *infiniband = text_equal(candidate->link_layer, "InfiniBand") ||
                          text_equal(candidate->link_layer, "IB");
        }
    }
    umad_release_ca(&adapter);
    return found;
}

static bool find_port(uint64_t guid, struct mad_port *port, bool *infiniband)
{
    char devices[UMAD_MAX_DEVICES][UMAD_CA_NAME_LEN];
    int count = umad_init() < 0 ? 0 : umad_get_cas_names(devices, UMAD_MAX_DEVICES);
    for (int i = 0; i < count; i++)
        if (find_on_device(devices[i], guid, port, infiniband))
            return true;
    return false;
}

bool mad_port_is_local(uint64_t guid)
{
    AUTO_FREE struct mad_port *port = xcalloc(1, sizeof *port);
    bool infiniband;
    return find_port(guid, port, &infiniband);
}

static bool find_infiniband(struct mad_port *port, struct error *error)
{
    bool infiniband = false;
    if (!find_port(port->guid, port, &infiniband))
        return FAIL(error,
                    "no port of this host has the GUID " GUID_FORMAT "; ibstat -p lists them",
                    port->guid);
    if (!infiniband)
        return FAIL(error,
                    "%s port %d (" GUID_FORMAT
                    ") is not InfiniBand; an Ethernet port needs no subnet manager",
                    port->device, port->number, port->guid);
    return true;
}

bool mad_port_check(uint64_t guid, struct error *error)
{
    AUTO_FREE struct mad_port *port = xcalloc(1, sizeof *port);
    port->guid = guid;
    return find_infiniband(port, error);
}

static bool open_device(struct mad_port *port, struct error *error)
{
    if (!find_infiniband(port, error))
        return false;
    port->fd = umad_open_port(port->device, port->number);
    if (port->fd < 0)
        return FAIL(error, "cannot open %s port %d: %s; this needs root and the ib_umad module",
                    port->device, port->number, strerror(-port->fd));
    port->smp_agent = umad_register(port->fd, IB_SMI_DIRECT_CLASS, 1, 0, NULL);
    port->sa_agent = umad_register(port->fd, IB_SA_CLASS, 2, 0, NULL);
    if (port->smp_agent >= 0 && port->sa_agent >= 0)
        return true;
    umad_close_port(port->fd);
    return FAIL(error,
                "%s port %d may not send subnet management packets; is it a virtual function?",
                port->device, port->number);
}

struct mad_port *mad_port_open(uint64_t guid, struct error *error)
{
    struct mad_port *port = xcalloc(1, sizeof *port);
    port->guid = guid;
    if (!open_device(port, error)) {
        free(port);
        return NULL;
    }
    pthread_mutex_init(&port->lock, NULL);
    port->receiver = thread_start(receive, port);
    return port;
}

void mad_port_close(struct mad_port *port)
{
    if (!port)
        return;
    port->closing = true;
    pthread_join(port->receiver, NULL);
    umad_close_port(port->fd);
    free(port);
}

bool mad_port_claim(struct mad_port *port)
{
    return flock(umad_get_fd(port->fd), LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK;
}

uint64_t mad_port_guid(const struct mad_port *port)
{
    return port->guid;
}

const char *mad_port_device(const struct mad_port *port)
{
    return port->device;
}

int mad_port_number(const struct mad_port *port)
{
    return port->number;
}

void mad_port_set_m_key(struct mad_port *port, uint64_t m_key)
{
    port->m_key = m_key;
}

static void *begin_mad(struct packet *packet, int class, int version, int method, int attribute)
{
    void *mad = umad_get_mad(packet);
    mad_set_field(mad, 0, IB_MAD_BASEVER_F, 1);
    mad_set_field(mad, 0, IB_MAD_MGMTCLASS_F, class);
    mad_set_field(mad, 0, IB_MAD_CLASSVER_F, version);
    mad_set_field(mad, 0, IB_MAD_METHOD_F, method);
    mad_set_field(mad, 0, IB_MAD_ATTRID_F, attribute);
    return mad;
}

static uint32_t send_packet(struct mad_port *port, int agent, struct packet *packet, int timeout_ms)
{
    pthread_mutex_lock(&port->lock);
    uint32_t ticket = ++port->last_ticket;
    /* Skip slots whose answer may still come, or has not been collected by its waiter. */
    for (int i = 0; i < SLOTS; i++, ticket = ++port->last_ticket) {
        const struct slot *old = &port->slots[ticket % SLOTS];
        if (!old->waiter && (old->outcome == MAD_IDLE || old->expires + 2000 < clock_ms()))
            break;
    }
    struct slot *slot = &port->slots[ticket % SLOTS];
    *slot =
        (struct slot){.ticket = ticket, .outcome = MAD_PENDING, .expires = clock_ms() + timeout_ms};
    pthread_mutex_unlock(&port->lock);

    mad_set_field64(umad_get_mad(packet), 0, IB_MAD_TRID_F, ticket);
    /* A send that fails is left to expire, so that callers keep their pace on a dead link. */
    umad_send(port->fd, agent, packet, IB_MAD_SIZE, timeout_ms, 0);
    return ticket;
}

/* Takes the first answer among `tickets` into `data`. Called with the lock held. */
static enum mad_outcome collect(struct mad_port *port, const uint32_t *tickets, int count,
                                pthread_cond_t *waiter, uint8_t *data)
{
    enum mad_outcome outcome = MAD_LOST;
    for (int i = 0; i < count; i++) {
        struct slot *slot = &port->slots[tickets[i] % SLOTS];
        if (slot->ticket != tickets[i])
            continue;
        slot->waiter = waiter;
        if (slot->outcome == MAD_ANSWERED || slot->outcome == MAD_REFUSED) {
            outcome = outcome == MAD_ANSWERED ? outcome : slot->outcome;
            if (slot->outcome == MAD_ANSWERED)
                memcpy(data, slot->data, SMP_DATA_SIZE);
        } else if (outcome == MAD_LOST && slot->outcome == MAD_PENDING &&
                   clock_ms() < slot->expires) {
            outcome = MAD_PENDING;
        }
        if (!waiter && slot->outcome != MAD_PENDING)
            slot->outcome = MAD_IDLE;
    }
    return outcome;
}

static enum mad_outcome await(struct mad_port *port, const uint32_t *tickets, int count,
                              int wait_ms, uint8_t *data)
{
    int64_t deadline = clock_ms() + wait_ms;
    pthread_cond_t arrived;
    cond_init(&arrived);
    pthread_mutex_lock(&port->lock);
    while (collect(port, tickets, count, &arrived, data) == MAD_PENDING && clock_ms() < deadline)
        cond_wait_until(&arrived, &port->lock, deadline);
    enum mad_outcome outcome = collect(port, tickets, count, NULL, data);
    pthread_mutex_unlock(&port->lock);
    pthread_cond_destroy(&arrived);
    return outcome;
}

void smp_start(struct mad_port *port, struct smp *smp, int timeout_ms)
{
    struct packet packet = {0};
    uint8_t *mad = begin_mad(&packet, IB_SMI_DIRECT_CLASS, 1,
                             smp->set ? IB_MAD_METHOD_SET : IB_MAD_METHOD_GET, smp->attribute);
    uint8_t path[ROUTE_MAX_HOPS + 1] = {0};
    memcpy(path + 1, smp->route.ports, smp->route.hops);
    mad_set_field(mad, 0, IB_MAD_ATTRMOD_F, smp->modifier);
    mad_set_field(mad, 0, IB_DRSMP_HOPCNT_F, smp->route.hops);
    mad_set_field64(mad, 0, IB_MAD_MKEY_F, port->m_key);
    mad_set_field(mad, 0, IB_DRSMP_DRSLID_F, PERMISSIVE_LID);
    mad_set_field(mad, 0, IB_DRSMP_DRDLID_F, PERMISSIVE_LID);
    mad_set_array(mad, 0, IB_DRSMP_PATH_F, path);
    if (smp->set)
        memcpy(mad + IB_SMP_DATA_OFFS, smp->data, SMP_DATA_SIZE);
    umad_set_addr(&packet, PERMISSIVE_LID, 0, 0, 0);
    smp->ticket = send_packet(port, port->smp_agent, &packet, timeout_ms);
    smp->outcome = MAD_PENDING;
}

bool smp_wait(struct mad_port *port, struct smp *smp, int wait_ms)
{
    if (smp->outcome == MAD_PENDING)
        smp->outcome = await(port, &smp->ticket, 1, wait_ms, smp->data);
    return smp->outcome == MAD_ANSWERED;
}

bool smp_try(struct mad_port *port, struct smp *smp, int tries, int patience_ms)
{
    uint32_t tickets[MAX_TRIES];
    tries = MIN(tries, MAX_TRIES);
    for (int sent = 0; sent < tries; sent++) {
        smp_start(port, smp, (tries - sent) * patience_ms);
        tickets[sent] = smp->ticket;
        smp->outcome = await(port, tickets, sent + 1, patience_ms, smp->data);
        if (smp->outcome == MAD_ANSWERED || smp->outcome == MAD_REFUSED)
            return smp->outcome == MAD_ANSWERED;
    }
    smp->outcome = MAD_LOST;
    return false;
}

bool smp_call(struct mad_port *port, struct smp *smp)
{
    return smp_try(port, smp, TRIES, PATIENCE_MS);
}

static bool is_settled(const struct smp *smp)
{
    return smp->outcome == MAD_ANSWERED || smp->outcome == MAD_REFUSED;
}

size_t smp_batch(struct mad_port *port, struct smp *smps, size_t count)
{
    size_t answered = 0;
    for (size_t i = 0; i < count; i++)
        smps[i].outcome = MAD_IDLE;
    for (int round = 1; round <= TRIES; round++) {
        int timeout = PATIENCE_MS * MIN(round, 2);
        for (size_t sent = 0, awaited = 0, in_flight = 0; awaited < count; awaited++) {
            for (; sent < count && in_flight < BATCH_WINDOW; sent++) {
                if (!is_settled(&smps[sent])) {
                    smp_start(port, &smps[sent], timeout);
                    in_flight++;
                }
            }
            if (smps[awaited].outcome != MAD_PENDING)
                continue;
            answered += smp_wait(port, &smps[awaited], timeout);
            if (smps[awaited].outcome == MAD_PENDING)
                smps[awaited].outcome = MAD_LOST;
            in_flight--;
        }
    }
    return answered;
}

static enum mad_outcome ask_sa(struct mad_port *port, struct packet *packet, uint16_t sm_lid,
                               int sm_sl, int timeout_ms, uint8_t *record)
{
    umad_set_addr(packet, sm_lid, 1, sm_sl, IB_DEFAULT_QP1_QKEY);
    uint32_t ticket = send_packet(port, port->sa_agent, packet, timeout_ms);
    return await(port, &ticket, 1, timeout_ms, record);
}

bool sa_answers(struct mad_port *port, uint16_t sm_lid, int sm_sl, uint16_t lid, int timeout_ms)
{
    enum {
        BY_DLID = 1 << 4,
        BY_SLID = 1 << 5
    };
    struct packet packet = {0};
    uint8_t *mad = begin_mad(&packet, IB_SA_CLASS, 2, IB_MAD_METHOD_GET, IB_SA_ATTR_PATHRECORD);
    mad_set_field64(mad, 0, IB_SA_COMPMASK_F, BY_DLID | BY_SLID);
    mad_set_field(mad, IB_SA_DATA_OFFS, IB_SA_PR_DLID_F, lid);
    mad_set_field(mad, IB_SA_DATA_OFFS, IB_SA_PR_SLID_F, lid);
    uint8_t record[SMP_DATA_SIZE];
    enum mad_outcome outcome = ask_sa(port, &packet, sm_lid, sm_sl, timeout_ms, record);
    return outcome == MAD_ANSWERED || outcome == MAD_REFUSED;
}

int sa_group_lid(struct mad_port *port, uint16_t sm_lid, int sm_sl, const uint64_t gid[2])
{
    enum {
        BY_MGID = 1
    };
    uint64_t wire[2] = {htobe64(gid[0]), htobe64(gid[1])};
    for (int tries = 0; tries < TRIES; tries++) {
        struct packet packet = {0};
        uint8_t *mad = begin_mad(&packet, IB_SA_CLASS, 2, IB_MAD_METHOD_GET, IB_SA_ATTR_MCRECORD);
        mad_set_field64(mad, 0, IB_SA_COMPMASK_F, BY_MGID);
        mad_set_array(mad, IB_SA_DATA_OFFS, IB_SA_MCM_MGID_F, wire);
        uint8_t record[SMP_DATA_SIZE];
        enum mad_outcome outcome = ask_sa(port, &packet, sm_lid, sm_sl, 10 * PATIENCE_MS, record);
        if (outcome == MAD_ANSWERED || outcome == MAD_REFUSED)
            return outcome == MAD_ANSWERED ? (int)mad_get_field(record, 0, IB_SA_MCM_MLID_F) : 0;
    }
    return -1;
}
