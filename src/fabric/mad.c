/* An open port: matches answers to requests, and outlives a reset of its adapter. */
#include "device.h"
#include "exchange.h"

#include "smwarden/base/clock.h"
#include "smwarden/base/log.h"
#include "smwarden/base/loop.h"
#include "smwarden/fabric/keys.h"

#include <errno.h>

enum {
    SLOTS = 1024, /* far more than can be in flight, so a slot is reused only when stale */
    UNCOLLECTED_MS = 2000,
    RECEIVE_MS = 200,
    ERROR_PAUSE_MS = 20,
    /* Long enough for every probe to notice, even of the quickest reset. */
    REOPEN_MS = 1000,
    P_KEY_REREAD_MS = 1000,
    STATUS_BUSY = 1,
    STATUS_OF_CLASS = 0x7f00,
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
    struct device first;          /* as first opened, for its name and number */
    struct device device;         /* changed by the receiver alone */
    pthread_rwlock_t device_lock; /* for that change, and for other threads' use */
    atomic_int p_key_index;
    _Atomic int64_t p_key_read_at;
    atomic_bool p_key_works;
    atomic_bool closing, claimed, failed, gone;
    int hush_fd;
    struct pace pace;
    pthread_t receiver;
    pthread_mutex_t lock; /* guards all below */
    struct m_keys keys;
    uint32_t last_ticket;
    struct slot slots[SLOTS];
};

static bool is_for_sa(void *mad)
{
    return mad_get_field(mad, 0, IB_MAD_MGMTCLASS_F) == IB_SA_CLASS;
}

/* MAD_PENDING for an answer that says nothing, so that the sender waits before it asks again. */
static enum mad_outcome outcome_of(struct packet *packet, int length)
{
    void *mad = umad_get_mad(packet);
    if (umad_status(packet) || length < IB_SA_DATA_OFFS ||
        !mad_get_field(mad, 0, IB_MAD_RESPONSE_F))
        return MAD_LOST;
    /* This field leaves out the direction bit of a directed-route SMP. */
    uint32_t status = mad_get_field(mad, 0, IB_DRSMP_STATUS_F);
    if (!status)
        return MAD_ANSWERED;
    /* A host on which no SA runs refuses too, but with none of the SA's own codes. */
    bool empty = is_for_sa(mad) ? !(status & STATUS_OF_CLASS) : status == STATUS_BUSY;
    return empty ? MAD_PENDING : MAD_REFUSED;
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
        memcpy(slot->data, mad + (is_for_sa(mad) ? IB_SA_DATA_OFFS : IB_SMP_DATA_OFFS),
               SMP_DATA_SIZE);
        if (slot->waiter)
            pthread_cond_signal(slot->waiter);
    }
    pthread_mutex_unlock(&port->lock);
}

/* False if the descriptor failed. */
static bool receive_one(struct mad_port *port, int fd)
{
    struct packet packet = {0};
    int length = IB_MAD_SIZE;
    int result = umad_recv(fd, &packet, &length, RECEIVE_MS);
    if (result >= 0)
        deliver(port, &packet, length);
    return result >= 0 || result == -ETIMEDOUT;
}

static void *receive_local(void *context)
{
    struct mad_port *port = context;
    while (!port->closing && !port->gone)
        if (!receive_one(port, port->device.local_fd))
            clock_sleep_ms(ERROR_PAUSE_MS);
    return NULL;
}

static void replace_device(struct mad_port *port, const struct device *device)
{
    pthread_rwlock_wrlock(&port->device_lock);
    device_close(&port->device);
    port->device = *device;
    port->gone = device->fd < 0;
    pthread_rwlock_unlock(&port->device_lock);
}

static void reopen(struct mad_port *port)
{
    log_warning("%s port %d has gone: its adapter was reset, or its driver unloaded",
                port->device.name, port->device.number);
    struct device device = {.fd = -1};
    replace_device(port, &device);
    do {
        for (int waited = 0; waited < REOPEN_MS && !port->closing; waited += RECEIVE_MS)
            clock_sleep_ms(RECEIVE_MS);
    } while (!port->closing && !device_open(&device, port->guid, NULL));
    if (device.fd < 0)
        return;
    if (port->claimed)
        device_claim(&device);
    replace_device(port, &device);
    log_info("the port is back, as %s port %d", device.name, device.number);
}

static void receive_until_gone(struct mad_port *port)
{
    while (!port->closing && !port->gone) {
        bool failed = !receive_one(port, port->device.fd);
        if ((atomic_exchange(&port->failed, false) || failed) && device_is_gone(&port->device))
            port->gone = true;
        else if (failed)
            clock_sleep_ms(ERROR_PAUSE_MS);
    }
}

static void *receive(void *context)
{
    struct mad_port *port = context;
    while (!port->closing) {
        pthread_t local_receiver = thread_start(receive_local, port);
        receive_until_gone(port);
        pthread_join(local_receiver, NULL);
        if (port->gone)
            reopen(port);
    }
    return NULL;
}

struct mad_port *mad_port_open(uint64_t guid, struct error *error)
{
    struct device device;
    if (!device_open(&device, guid, error))
        return NULL;
    struct mad_port *port = xcalloc(1, sizeof *port);
    port->guid = guid;
    port->hush_fd = -1;
    port->first = port->device = device;
    pthread_rwlock_init(&port->device_lock, NULL);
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
    device_close(&port->device);
    mad_port_hush(port, false);
    m_keys_free(&port->keys);
    free(port);
}

bool mad_port_claim(struct mad_port *port)
{
    pthread_rwlock_rdlock(&port->device_lock);
    port->claimed = device_claim(&port->device);
    pthread_rwlock_unlock(&port->device_lock);
    return port->claimed;
}

bool mad_port_is_gone(const struct mad_port *port)
{
    return port->gone;
}

void mad_port_hush(struct mad_port *port, bool hushed)
{
    if (port->hush_fd >= 0)
        umad_close_port(port->hush_fd);
    port->hush_fd = hushed ? device_take_sa_queries(&port->first) : -1;
}

uint64_t mad_port_guid(const struct mad_port *port)
{
    return port->guid;
}

const char *mad_port_device(const struct mad_port *port)
{
    return port->first.name;
}

int mad_port_number(const struct mad_port *port)
{
    return port->first.number;
}

void mad_port_set_keys(struct mad_port *port, struct m_keys keys)
{
    pthread_mutex_lock(&port->lock);
    struct m_keys old = port->keys;
    port->keys = keys;
    pthread_mutex_unlock(&port->lock);
    m_keys_free(&old);
}

uint64_t exchange_destination(struct mad_port *port, const struct route *route, uint64_t *m_key)
{
    pthread_mutex_lock(&port->lock);
    uint64_t guid = m_keys_destination(&port->keys, port->guid, route);
    if (m_key)
        *m_key = m_keys_find(&port->keys, guid);
    pthread_mutex_unlock(&port->lock);
    return guid;
}

uint64_t exchange_m_key(struct mad_port *port, uint64_t guid)
{
    pthread_mutex_lock(&port->lock);
    uint64_t m_key = m_keys_find(&port->keys, guid);
    pthread_mutex_unlock(&port->lock);
    return m_key;
}

struct pace *exchange_pace(struct mad_port *port)
{
    return &port->pace;
}

uint8_t *exchange_begin(struct packet *packet, int class, int method, int attribute)
{
    *packet = (struct packet){0};
    uint8_t *mad = umad_get_mad(packet);
    mad_set_field(mad, 0, IB_MAD_BASEVER_F, 1);
    mad_set_field(mad, 0, IB_MAD_MGMTCLASS_F, class);
    mad_set_field(mad, 0, IB_MAD_CLASSVER_F, class == IB_SA_CLASS ? 2 : 1);
    mad_set_field(mad, 0, IB_MAD_METHOD_F, method);
    mad_set_field(mad, 0, IB_MAD_ATTRID_F, attribute);
    return mad;
}

static uint32_t take_ticket(struct mad_port *port, int timeout_ms)
{
    pthread_mutex_lock(&port->lock);
    uint32_t ticket = ++port->last_ticket;
    /* Skip slots whose answer may still come, or has not been collected by its waiter. */
    for (int i = 0; i < SLOTS; i++, ticket = ++port->last_ticket) {
        const struct slot *old = &port->slots[ticket % SLOTS];
        if (!old->waiter &&
            (old->outcome == MAD_IDLE || old->expires + UNCOLLECTED_MS < clock_ms()))
            break;
    }
    struct slot *slot = &port->slots[ticket % SLOTS];
    *slot =
        (struct slot){.ticket = ticket, .outcome = MAD_PENDING, .expires = clock_ms() + timeout_ms};
    pthread_mutex_unlock(&port->lock);
    return ticket;
}

static int transmit(const struct device *device, struct packet *packet, int timeout_ms)
{
    void *mad = umad_get_mad(packet);
    uint32_t class = mad_get_field(mad, 0, IB_MAD_MGMTCLASS_F);
    bool is_smp = class == IB_SMI_DIRECT_CLASS || class == IB_SMI_CLASS;
    /* The driver leaves SMInfo to the SM, so probes and orders need not wait for the firmware. */
    if (class == IB_SMI_DIRECT_CLASS && !mad_get_field(mad, 0, IB_DRSMP_HOPCNT_F) &&
        mad_get_field(mad, 0, IB_MAD_ATTRID_F) != IB_ATTR_SMINFO)
        return umad_send(device->local_fd, device->local_agent, packet, IB_MAD_SIZE, timeout_ms, 0);
    return umad_send(device->fd, is_smp ? device->smp_agent : device->general_agent, packet,
                     IB_MAD_SIZE, timeout_ms, 0);
}

uint32_t exchange_send(struct mad_port *port, struct packet *packet, int timeout_ms)
{
    uint32_t ticket = take_ticket(port, timeout_ms);
    mad_set_field64(umad_get_mad(packet), 0, IB_MAD_TRID_F, ticket);
    pthread_rwlock_rdlock(&port->device_lock);
    /* A send that fails is left to expire, so that callers keep their pace on a dead link. */
    if (port->device.fd >= 0 && transmit(&port->device, packet, timeout_ms) < 0)
        port->failed = true;
    pthread_rwlock_unlock(&port->device_lock);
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
        if (is_settled(slot->outcome)) {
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

enum mad_outcome exchange_await(struct mad_port *port, const uint32_t *tickets, int count,
                                int wait_ms, uint8_t *data)
{
    int64_t deadline = clock_ms() + wait_ms;
    pthread_cond_t arrived = PTHREAD_COND_INITIALIZER;
    pthread_mutex_lock(&port->lock);
    while (collect(port, tickets, count, &arrived, data) == MAD_PENDING && clock_ms() < deadline)
        cond_wait_until(&arrived, &port->lock, deadline);
    enum mad_outcome outcome = collect(port, tickets, count, NULL, data);
    pthread_mutex_unlock(&port->lock);
    pthread_cond_destroy(&arrived);
    return outcome;
}

/* An SM may rewrite the P_Key table at any sweep, so it is read again after a silence. */
static int p_key_index(struct mad_port *port)
{
    int64_t read_at = port->p_key_read_at;
    if (!read_at || (!port->p_key_works && clock_ms() - read_at >= P_KEY_REREAD_MS)) {
        pthread_rwlock_rdlock(&port->device_lock);
        port->p_key_index = device_p_key_index(&port->device);
        pthread_rwlock_unlock(&port->device_lock);
        port->p_key_read_at = clock_ms();
    }
    return port->p_key_index;
}

uint32_t exchange_post(struct mad_port *port, struct packet *packet, uint16_t lid, int sl,
                       int timeout_ms)
{
    umad_set_addr(packet, lid, 1, sl, IB_DEFAULT_QP1_QKEY);
    umad_set_pkey(packet, p_key_index(port));
    return exchange_send(port, packet, timeout_ms);
}

enum mad_outcome exchange_collect(struct mad_port *port, uint32_t ticket, int wait_ms,
                                  uint8_t *data)
{
    enum mad_outcome outcome = exchange_await(port, &ticket, 1, wait_ms, data);
    port->p_key_works = is_settled(outcome);
    return outcome;
}

enum mad_outcome exchange_ask(struct mad_port *port, struct packet *packet, uint16_t lid, int sl,
                              int timeout_ms, uint8_t *data)
{
    return exchange_collect(port, exchange_post(port, packet, lid, sl, timeout_ms), timeout_ms,
                            data);
}
