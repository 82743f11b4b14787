/* At its limit a server that stopped accepting would belong to whoever came first and said
 * nothing. This one closes the oldest connection instead. */
#include "serving.h"

#include "smwarden/base/clock.h"
#include "smwarden/base/log.h"

#include <sys/socket.h>

enum {
    /* Enough for a handshake and a request, so that a crowd of honest clients only queues. */
    GRACE_MS = 250,
    WARNING_GAP_MS = 60000
};

struct connection *connection_new(struct http_server *server, int fd)
{
    struct connection *connection = xcalloc(1, sizeof *connection);
    *connection = (struct connection){server, fd, .opened_at = clock_ms()};
    TAILQ_INSERT_TAIL(&server->connections, connection, link);
    server->connection_count++;
    return connection;
}

static void unlist(struct http_server *server, struct connection *connection)
{
    connection_hold(server, connection, 0);
    TAILQ_REMOVE(&server->connections, connection, link);
    server->connection_count--;
}

void connection_free(struct http_server *server, struct connection *connection)
{
    if (connection->evicted)
        server->evicted_count--;
    else
        unlist(server, connection);
    tls_identity_unref(connection->identity);
    free(connection);
}

void connection_hold(struct http_server *server, struct connection *connection, size_t size)
{
    if (connection->evicted)
        return;
    server->held += size - connection->held;
    connection->held = size;
}

static void evict(struct http_server *server, struct connection *connection, size_t limit,
                  const char *unit)
{
    if (!server->warned_at || clock_ms() - server->warned_at > WARNING_GAP_MS) {
        server->warned_at = clock_ms();
        log_warning("HTTP clients hold more than the limit of %zu %s; closing the oldest", limit,
                    unit);
    }
    if (connection->first_byte) {
        accept_drop(connection);
        return;
    }
    unlist(server, connection);
    connection->evicted = true;
    server->evicted_count++;
    /* A reset, or the kernel would keep an unread reply for minutes. */
    setsockopt(connection->fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1},
               sizeof(struct linger));
    shutdown(connection->fd, SHUT_RDWR);
    struct http_request *request = connection->request;
    if (request && request->stage == STAGE_QUEUED) {
        queues_release(request);
        request->stage = STAGE_ANSWERED;
        request_resume(request);
    }
}

/* The first connection from `from` on that may be evicted and holds at least `size` bytes. */
static struct connection *next_victim(struct connection *from, size_t size)
{
    for (; from; from = TAILQ_NEXT(from, link)) {
        const struct http_request *request = from->request;
        if (from->held >= size &&
            !(request && (request->trusted || request->stage == STAGE_HANDLED)))
            return from;
    }
    return NULL;
}

/* Small holders stay, and so does the last large one: its reply may exceed the limit alone. */
static void trim_memory(struct http_server *server)
{
    size_t limit = HTTP_BODIES_HELD * server->options.body_limit;
    size_t share = limit / (server->options.connection_limit + SPARE_CONNECTIONS) + 1;
    while (server->held > limit) {
        struct connection *oldest = next_victim(TAILQ_FIRST(&server->connections), share);
        if (!oldest || !next_victim(TAILQ_NEXT(oldest, link), share))
            return;
        evict(server, oldest, limit, "bytes");
    }
}

/* libmicrohttpd times the others. */
static void trim_silent(struct http_server *server)
{
    for (struct connection *next, *each = TAILQ_FIRST(&server->connections); each; each = next) {
        int64_t left = each->opened_at + IDLE_SECONDS * INT64_C(1000) - clock_ms();
        next = TAILQ_NEXT(each, link);
        if (left > 0) {
            timer_start_by(server->timer, left);
            return;
        }
        if (each->first_byte)
            accept_drop(each);
    }
}

void connections_trim(struct http_server *server)
{
    trim_silent(server);
    trim_memory(server);
    while (server->connection_count > server->options.connection_limit) {
        struct connection *oldest = next_victim(TAILQ_FIRST(&server->connections), 0);
        int64_t grace = oldest ? oldest->opened_at + GRACE_MS - clock_ms() : GRACE_MS;
        if (grace > 0) {
            timer_start_by(server->timer, grace);
            return;
        }
        evict(server, oldest, server->options.connection_limit, "connections");
    }
}
