#include "kernels.h"
#include "mad.h"

#include <endian.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    FULL_QUEUE_RETRY_US = 2000,
    PERMISSIVE_LID = 0xffff,
    /* ibsim keeps the first two bytes of a transaction id; the next two name the sender. */
    TID_SENDER = MAD_TID + 2,
    TID_MATCHED_SIZE = 6,
};

enum stage {
    OUTBOUND,   /* on its way to ibsim */
    HELD,       /* until the rig has taken a link down */
    INBOUND,    /* from ibsim, not yet looked at */
    AWAITED,    /* a request whose answer has not come */
    COMPLETING, /* an answer or a timeout on its way to the client */
};

struct transfer {
    TAILQ_ENTRY(transfer) link;
    enum stage stage;
    int64_t due_us;
    uint64_t token;
    struct host *host;
    struct client *client;
    const struct port *to; /* when it was last sent, or NULL */
    uint32_t agent, retries;
    int64_t timeout_us;
    struct packet packet;
};

static TAILQ_HEAD(, transfer) transfers = TAILQ_HEAD_INITIALIZER(transfers);

static struct transfer *queue(const struct transfer *model, enum stage stage, int64_t delay_us)
{
    static uint64_t tokens;
    struct transfer *transfer = allocate(1, sizeof *transfer);
    *transfer = *model;
    transfer->stage = stage;
    transfer->due_us = now_us() + delay_us;
    transfer->token = ++tokens;
    TAILQ_INSERT_TAIL(&transfers, transfer, link);
    return transfer;
}

static void discard(struct transfer *transfer)
{
    TAILQ_REMOVE(&transfers, transfer, link);
    free(transfer);
}

/* False if the client's queue is full, as a stopped process's soon is. */
static bool deliver(const struct client *client, uint32_t agent, const struct packet *packet)
{
    size_t size = packet->status ? MAD_HEADER_SIZE : be64toh(packet->length);
    struct ib_user_mad header = {
        .agent_id = agent,
        .status = packet->status,
        .length = sizeof header + size,
        .addr = {.qpn = packet->sqp, .lid = packet->slid},
    };
    uint8_t message[sizeof header + MAD_SIZE];
    memcpy(message, &header, sizeof header);
    memcpy(message + sizeof header, packet->mad, size);
    return write(client->fd, message, header.length) >= 0 || errno != EAGAIN;
}

static void complete(struct transfer *request, const struct packet *result)
{
    request->stage = COMPLETING;
    request->packet = *result;
    request->due_us = 0;
}

static void show_taps(const struct port *to, const uint8_t *mad)
{
    if (!to->node->host || !mad_is_smp(mad) || mad[MAD_METHOD] != UMAD_METHOD_SET)
        return;
    for (const struct client *tap = clients; tap < clients + MAX_CLIENTS; tap++)
        if (tap->host == to->node->host && tap->device == WIRE_TAP)
            (void)!write(tap->fd, mad, MAD_SIZE); /* a tap that does not read is not waited for */
}

static void match_answer(struct packet *answer, const struct host *host)
{
    struct transfer *request;
    TAILQ_FOREACH(request, &transfers, link)
    {
        const uint8_t *mad = request->packet.mad;
        if (request->stage != AWAITED || (host && request->host != host) ||
            mad[MAD_CLASS] != answer->mad[MAD_CLASS] ||
            memcmp(mad + TID_SENDER, answer->mad + TID_SENDER, TID_MATCHED_SIZE) != 0)
            continue;
        if (mad_is_smp(mad) && mad[MAD_METHOD] == UMAD_METHOD_SET && !mad_is_local(mad))
            request->client->counters->changes++;
        training_finish(request->host, &request->packet);
        if (request->to) {
            keys_show(request->to, &request->packet, answer->mad);
            agents_show_port(request->to, mad, answer->mad);
            fec_show(answer->mad);
            show_taps(request->to, mad);
        }
        if (faults_on_receive(request->client, answer->mad))
            complete(request, answer);
        return;
    }
}

/* The client with an agent for the request's method, or NULL. */
static struct client *find_agent(const struct host *host, const uint8_t *mad, uint32_t *id)
{
    uint8_t method = mad[MAD_METHOD];
    for (struct client *client = clients; host && client < clients + MAX_CLIENTS; client++)
        for (*id = 0; client->host == host && *id < WIRE_MAX_AGENTS; ++*id)
            if (client->agents[*id].mad_class == mad[MAD_CLASS] &&
                client->agents[*id].methods[method / 8] >> method % 8 & 1)
                return client;
    return NULL;
}

enum delivery transport_deliver_request(struct packet *request, const struct host *host)
{
    uint32_t id;
    const struct client *client = find_agent(host, request->mad, &id);
    if (!client)
        return DELIVERY_REFUSED;
    return !faults_on_receive(client, request->mad) || deliver(client, id, request)
               ? DELIVERY_DONE
               : DELIVERY_MUST_WAIT;
}

enum delivery transport_carry(const struct node *from, struct packet *request)
{
    const struct port *to = nodes_destination(from, request);
    if (!to || !nodes_keys_admit(end_port(from), to))
        return DELIVERY_DONE;
    enum delivery delivery = transport_deliver_request(request, to->node->host);
    bool comes_back = nodes_follow(to->node, end_port(from)->lid, false);
    return delivery == DELIVERY_REFUSED && !comes_back ? DELIVERY_DONE : delivery;
}

/* Turns a query into the refusal that Linux gives where no SA runs. ibsim would say nothing. */
static bool refuse_without_sa(const struct port *to, struct packet *packet)
{
    uint8_t *mad = packet->mad;
    uint32_t id;
    if (mad[MAD_CLASS] != UMAD_CLASS_SUBN_ADM || to->node->is_switch ||
        (mad[MAD_METHOD] != UMAD_METHOD_GET && mad[MAD_METHOD] != UMAD_METHOD_SET) ||
        find_agent(to->node->host, mad, &id))
        return false;
    mad[MAD_METHOD] = UMAD_METHOD_GET_RESP;
    mad[MAD_STATUS + 1] = UMAD_STATUS_ATTR_NOT_SUPPORTED;
    packet->slid = packet->dlid;
    return true;
}

static void transmit(const struct transfer *send)
{
    struct transfer copy = *send;
    int64_t delay_us = 0;
    if (!keys_admit(send->client, &copy.packet) ||
        !faults_on_send(send->client, copy.packet.mad, &delay_us))
        return;
    if (send->client->device != WIRE_OBSERVER &&
        !agents_admit(send->host, &copy.packet, now_us(), &delay_us))
        return;
    if (copy.packet.mad[MAD_METHOD] == UMAD_METHOD_TRAP_REPRESS) {
        match_answer(&copy.packet, NULL); /* ibsim would drop it */
        return;
    }
    bool is_datagram = send->to && !mad_is_smp(copy.packet.mad);
    if (is_datagram && !nodes_keys_admit(end_port(send->host->node), send->to))
        return;
    if (kernels_take_answer(send->host->node, &copy.packet))
        return;
    if (firmware_answer(&copy.packet) || (is_datagram && fec_answer(send->to, &copy.packet)) ||
        (is_datagram && refuse_without_sa(send->to, &copy.packet))) {
        match_answer(&copy.packet, send->host);
        return;
    }
    copy.client = NULL; /* once on the wire, it outlives its sender */
    struct transfer *outbound = queue(&copy, OUTBOUND, delay_us);
    if (training_begin(outbound->host, &outbound->packet, outbound->token))
        outbound->stage = HELD;
}

static void send_mad(struct client *client, const struct ib_user_mad *header, const uint8_t *mad,
                     size_t size)
{
    if (burst_takes_answer(mad))
        return;
    struct transfer send = {
        .host = client->host,
        .client = client,
        .agent = header->agent_id % WIRE_MAX_AGENTS,
        .retries = header->retries,
        .timeout_us = (int64_t)header->timeout_ms * 1000,
        .packet = {.dlid = header->addr.lid, .dqp = header->addr.qpn, .length = htobe64(size)},
    };
    send.packet.sqp = htobe32(client->agents[send.agent].qp);
    memcpy(send.packet.mad, mad, size);
    if (mad_is_directed(mad))
        send.packet.dlid = send.packet.slid = PERMISSIVE_LID;
    send.to = nodes_destination(client->host->node, &send.packet);
    if (!mad_is_answer(mad)) {
        memcpy(send.packet.mad + TID_SENDER, &client->serial, sizeof client->serial);
        client->counters->requests++;
        if (send.timeout_us > 0)
            queue(&send, AWAITED, send.timeout_us);
    }
    transmit(&send);
}

void transport_read_client(struct client *client)
{
    struct ib_user_mad header;
    uint8_t message[sizeof header + MAD_SIZE]; /* ibsim has no RMPP: the rest is cut off */
    ssize_t size;
    while ((size = read(client->fd, message, sizeof message)) > 0) {
        if (size == sizeof(struct wire_agent)) {
            memcpy(&client->agents[message[0] % WIRE_MAX_AGENTS], message, size);
        } else if (size >= (ssize_t)sizeof header + MAD_HEADER_SIZE) {
            memcpy(&header, message, sizeof header);
            send_mad(client, &header, message + sizeof header, size - sizeof header);
        }
    }
    if (size == 0 || errno != EAGAIN)
        client_close(client);
}

void transport_read_host(struct host *host)
{
    struct transfer inbound = {.host = host};
    /* ibsim returns an undeliverable MAD at once. A real fabric says nothing. */
    while (read(host->fd, &inbound.packet, sizeof inbound.packet) == sizeof inbound.packet)
        if (inbound.packet.status == 0)
            queue(&inbound, INBOUND, 0);
}

static void expire(struct transfer *request, int64_t now)
{
    if (request->retries == 0) {
        request->packet.status = ETIMEDOUT;
        complete(request, &request->packet);
        return;
    }
    request->retries--;
    request->due_us = now + request->timeout_us;
    request->to = nodes_destination(request->host->node, &request->packet);
    transmit(request);
}

/* Returns true when nothing more is to be done with the transfer. */
static bool advance(struct transfer *transfer, int64_t now)
{
    struct packet *packet = &transfer->packet;
    switch (transfer->stage) {
    case INBOUND:
        if (mad_is_answer(packet->mad))
            match_answer(packet, transfer->host);
        else
            transport_deliver_request(packet, transfer->host);
        return true;
    case AWAITED:
        expire(transfer, now);
        return false;
    case OUTBOUND:
        if (write(transfer->host->fd, packet, sizeof *packet) < 0 && errno == EAGAIN)
            break;
        nodes_note(transfer->host->node, packet);
        return true;
    case COMPLETING:
        if (deliver(transfer->client, transfer->agent, packet))
            return true;
        break;
    case HELD:
        break;
    }
    transfer->due_us = now + FULL_QUEUE_RETRY_US;
    return false;
}

static void advance_stage(enum stage stage, int64_t now)
{
    struct transfer *next;
    for (struct transfer *transfer = TAILQ_FIRST(&transfers); transfer; transfer = next) {
        bool done = transfer->stage == stage && transfer->due_us <= now && advance(transfer, now);
        next = TAILQ_NEXT(transfer, link);
        if (done)
            discard(transfer);
    }
}

int64_t transport_run(void)
{
    int64_t now = now_us();
    /* Answers come first, so that a hub that was kept waiting times out nothing that has one. */
    advance_stage(INBOUND, now);
    advance_stage(AWAITED, now);
    advance_stage(COMPLETING, now);
    advance_stage(OUTBOUND, now);

    int64_t earliest = kernels_run(now);
    if (burst_run() && now + FULL_QUEUE_RETRY_US < earliest)
        earliest = now + FULL_QUEUE_RETRY_US;
    struct transfer *transfer;
    TAILQ_FOREACH(transfer, &transfers, link)
    {
        if (transfer->stage != HELD && transfer->due_us < earliest)
            earliest = transfer->due_us;
    }
    if (earliest == INT64_MAX)
        return -1;
    return earliest > now ? earliest - now : 0;
}

void transport_release(uint64_t token)
{
    struct transfer *transfer;
    TAILQ_FOREACH(transfer, &transfers, link)
    {
        if (transfer->token == token)
            transfer->stage = OUTBOUND;
    }
}

void transport_forget(const struct client *client)
{
    struct transfer *next;
    for (struct transfer *transfer = TAILQ_FIRST(&transfers); transfer; transfer = next) {
        next = TAILQ_NEXT(transfer, link);
        if (transfer->client == client)
            discard(transfer);
    }
}
