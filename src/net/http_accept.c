/* libmicrohttpd speaks either TLS or plain HTTP on a socket, so the server does its own accepting.
 * With both on one port, TLS needs no second hole in a firewall. */
#include "serving.h"

#include <errno.h>
#include <microhttpd.h>
#include <unistd.h>

enum {
    TLS_HANDSHAKE = 0x16, /* no HTTP method begins so */
    ACCEPTS_PER_TURN = 16,
    SHORTAGE_MS = 100
};

static void hand_over(struct connection *connection, bool speaks_tls)
{
    struct http_server *server = connection->server;
    connection->first_byte = sd_event_source_disable_unref(connection->first_byte);
    connection->identity = speaks_tls ? tls_identity_ref(*server->options.identity) : NULL;
    server->newcomer = connection;
    /* It closes the socket if it fails. */
    MHD_add_connection((speaks_tls ? server->tls : server->plain).daemon, connection->fd,
                       (struct sockaddr *)&connection->from.storage, connection->from.size);
    if (server->newcomer)
        connection_free(server, connection);
    timer_start(server->timer, 0);
}

void accept_drop(struct connection *connection)
{
    sd_event_source_disable_unref(connection->first_byte);
    close(connection->fd);
    timer_start(connection->server->timer, 0);
    connection_free(connection->server, connection);
}

static int look_at_first_byte(sd_event_source *source, int fd, uint32_t events, void *context)
{
    struct connection *connection = context;
    uint8_t byte;
    ssize_t size = recv(fd, &byte, 1, MSG_PEEK);
    if (size > 0) {
        hand_over(connection, byte == TLS_HANDSHAKE);
    } else if (size == 0 || errno != EAGAIN) {
        accept_drop(connection);
    } else if (!connection->first_byte) {
        connection->first_byte =
            loop_watch(sd_event_source_get_event(source), fd, look_at_first_byte, connection);
        sd_event_source_set_priority(connection->first_byte, SD_EVENT_PRIORITY_IDLE);
    }
    return 0;
}

static bool has_room(const struct http_server *server)
{
    return server->connection_count + server->evicted_count <
           server->options.connection_limit + SPARE_CONNECTIONS;
}

void accept_if_room(struct http_server *server)
{
    sd_event_source_set_enabled(server->listener, has_room(server) ? SD_EVENT_ON : SD_EVENT_OFF);
}

static int on_clients(sd_event_source *source, int listen_fd, uint32_t events, void *context)
{
    struct http_server *server = context;
    for (int i = 0; i < ACCEPTS_PER_TURN && has_room(server); i++) {
        struct address from = {.size = sizeof from.storage};
        int fd = accept4(listen_fd, (struct sockaddr *)&from.storage, &from.size,
                         SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (fd < 0 && errno != EAGAIN && errno != ECONNABORTED) { /* out of descriptors */
            sd_event_source_set_enabled(source, SD_EVENT_OFF);
            timer_start_by(server->timer, SHORTAGE_MS);
            return 0;
        }
        if (fd < 0)
            break;
        struct connection *connection = connection_new(server, fd);
        connection->from = from;
        if (server->plain.daemon && server->tls.daemon)
            look_at_first_byte(source, fd, 0, connection);
        else
            hand_over(connection, server->tls.daemon);
    }
    accept_if_room(server);
    timer_start(server->timer, 0);
    return 0;
}

void accept_start(struct http_server *server, sd_event *loop)
{
    server->listener = loop_watch(loop, server->options.listen_fd, on_clients, server);
    sd_event_source_set_io_fd_own(server->listener, true);
    sd_event_source_set_priority(server->listener, SD_EVENT_PRIORITY_IDLE);
}
