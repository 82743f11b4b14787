#include "links.h"

#include "smwarden/base/clock.h"
#include "smwarden/base/file.h"

#include <errno.h>

enum {
    DATAGRAM_LIMIT = 16384,
    ENVELOPE_LIMIT = 512, /* the first line, and the seal */
    READS_PER_TURN = 32,
    RESOLVE_AGAIN_MS = 5000,
    GREETING_GAP_MS = 20
};

static char *purpose(const struct peers *peers, const char *kind, int to)
{
    return xasprintf("%s %s %s", kind, peers->cluster, peers->members[to].name);
}

void peers_seal(const struct peers *peers, const char *kind, int to, const struct buf *plain,
                struct buf *out)
{
    AUTO_FREE char *bound = purpose(peers, kind, to);
    key_seal(&peers->keyring->keys[0], bound, buf_text(plain), plain->size, out);
}

bool peers_open(struct peers *peers, const char *kind, const void *data, size_t size,
                struct buf *out)
{
    AUTO_FREE char *bound = purpose(peers, kind, peers->self);
    for (int i = 0; i < peers->keyring->count; i++)
        if (key_open(&peers->keyring->keys[i], bound, data, size, out))
            return true;
    peers->rejected.unauthentic++;
    peers->rejected.unauthentic_at = clock_ms();
    return false;
}

int peers_sender(struct peers *peers, const json_t *header)
{
    for (int i = 0; i < peers->count && json_get_int(header, "protocol") == PROTOCOL; i++)
        if (i != peers->self && text_equal(peers->members[i].name, json_get_text(header, "from")))
            return i;
    peers->rejected.incompatible++;
    return -1;
}

static void resolve(void *context)
{
    struct peer *peer = context;
    peer->resolved = address_resolve(peer->address, &peer->destination, NULL);
}

static void connect_peer(void *context)
{
    struct peer *peer = context;
    peer->resolving = false;
    if (!peer->resolved)
        return;
    int fd =
        socket(peer->destination.storage.ss_family, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (connect(fd, (struct sockaddr *)&peer->destination.storage, peer->destination.size) == 0) {
        fd_close(&peer->fd);
        peer->fd = fd;
    } else {
        fd_close(&fd);
    }
}

/* A silent peer's name, or our own route to it, may have changed. */
static void reconnect_if_silent(struct peer *peer, int64_t now)
{
    bool silent = peer->fd < 0 || now - peer->session.accepted_us / 1000 > RESOLVE_AGAIN_MS;
    if (!silent || peer->resolving || now < peer->resolve_at)
        return;
    peer->resolving = true;
    peer->resolve_at = now + (peer->fd < 0 ? RESOLVE_AGAIN_MS / 10 : RESOLVE_AGAIN_MS);
    loop_offload(peer->peers->loop, resolve, connect_peer, peer);
}

static void send_to(struct peers *peers, int member)
{
    struct peer *peer = &peers->members[member];
    reconnect_if_silent(peer, clock_ms());
    if (peer->fd < 0 || !peers->payload.text.size)
        return;
    peers->last_stamp = MAX(clock_us(), peers->last_stamp + 1);
    AUTO_BUF struct buf plain = {0}, sealed = {0};
    json_auto_t *header = json_pack(
        "{si ss sI sI sI sI}", "protocol", PROTOCOL, "from", peers->members[peers->self].name,
        "boot", (json_int_t)peers->boot, "stamp", (json_int_t)peers->last_stamp, "echo_boot",
        (json_int_t)peer->session.echo.boot, "echo_stamp", (json_int_t)peer->session.echo.us);
    json_write(&plain, header);
    buf_puts(&plain, "\n");
    buf_add(&plain, peers->payload.text.data, peers->payload.text.size);
    peers_seal(peers, "heartbeat", member, &plain, &sealed);
    /* The refusal of an earlier datagram is reported in place of sending this one. */
    if (send(peer->fd, sealed.data, sealed.size, 0) < 0 && errno == ECONNREFUSED) {
        peer->refused_at = clock_ms();
        send(peer->fd, sealed.data, sealed.size, 0);
    }
}

static const struct heartbeat *decode(struct peer *peer, const char *text)
{
    struct payload *payload = &peer->payload;
    if (!text_equal(payload->text.data, text)) {
        buf_truncate(&payload->text, 0);
        buf_puts(&payload->text, text);
        json_auto_t *json = json_read(text, payload->text.size, NULL);
        heartbeat_from_json(peer->peers->config, json, &payload->heartbeat);
    }
    return &payload->heartbeat;
}

bool peers_broadcast(struct peers *peers, const struct heartbeat *heartbeat)
{
    struct payload *payload = &peers->payload;
    const void *sent = &payload->heartbeat, *next = heartbeat;
    if (!payload->text.size || memcmp(sent, next, sizeof *heartbeat) != 0) {
        json_auto_t *json = heartbeat_to_json(peers->config, heartbeat);
        memcpy(&payload->heartbeat, heartbeat, sizeof *heartbeat);
        buf_truncate(&payload->text, 0);
        json_write(&payload->text, json);
    }
    if (payload->text.size > DATAGRAM_LIMIT - ENVELOPE_LIMIT)
        buf_truncate(&payload->text, 0);
    for (int i = 0; i < peers->count; i++)
        if (i != peers->self)
            send_to(peers, i);
    return payload->text.size;
}

static void receive(struct peers *peers, const void *data, size_t size)
{
    AUTO_BUF struct buf plain = {0};
    if (!peers_open(peers, "heartbeat", data, size, &plain))
        return;
    const char *newline = strchr(plain.data, '\n');
    json_auto_t *message = newline ? json_read(plain.data, newline - plain.data, NULL) : NULL;
    int member = peers_sender(peers, message);
    if (member < 0 || !newline)
        return;
    struct peer *peer = &peers->members[member];
    struct stamp sent = {json_get_int(message, "boot"), json_get_int(message, "stamp")};
    struct stamp echoed = {json_get_int(message, "echo_boot"), json_get_int(message, "echo_stamp")};
    bool known = sent.boot == peer->session.last.boot;
    if (session_accept(&peer->session, sent, echoed,
                       (struct stamp){peers->boot, MAX(clock_us(), peers->last_stamp)})) {
        peer->refused_at = 0;
        peers->heard(member, decode(peer, newline + 1), peers->context);
    } else {
        peers->rejected.stale += known;
    }
    if (!known && clock_ms() - peer->greeted_at >= GREETING_GAP_MS) {
        peer->greeted_at = clock_ms();
        send_to(peers, member);
    }
}

static int on_datagrams(sd_event_source *source, int fd, uint32_t events, void *peers)
{
    char datagram[DATAGRAM_LIMIT];
    ssize_t size;
    for (int i = 0; i < READS_PER_TURN && (size = recv(fd, datagram, sizeof datagram, 0)) >= 0; i++)
        receive(peers, datagram, size);
    return 0;
}

struct peers *peers_new(sd_event *loop, struct config *config, const struct keyring *keyring,
                        heartbeat_fn *heard, void *context, struct error *error)
{
    int fd = address_bind(config_listen_address(config), SOCK_DGRAM, error);
    if (fd < 0)
        return NULL;
    struct peers *peers = xcalloc(1, sizeof *peers);
    *peers = (struct peers){.loop = loop,
                            .keyring = keyring,
                            .config = config_ref(config),
                            .cluster = config->cluster,
                            .self = config->self,
                            .count = (int)config->members.count,
                            .boot = random_u64() >> 1 | 1,
                            .heard = heard,
                            .context = context,
                            .client = http_client_new(loop)};
    peers->members = xcalloc(peers->count, sizeof *peers->members);
    for (int i = 0; i < peers->count; i++) {
        struct peer *peer = &peers->members[i];
        peer->peers = peers;
        peer->name = config->members.items[i].name;
        peer->address = config->members.items[i].address;
        peer->fd = -1;
    }
    loop_watch(loop, fd, on_datagrams, peers);
    return peers;
}

int64_t peers_refused_at(const struct peers *peers, int member)
{
    return peers->members[member].refused_at;
}

struct peer_counts peers_rejected(const struct peers *peers)
{
    return peers->rejected;
}
