/* Inside the HTTP server: what its connections, queues and requests share. */
#pragma once

#include "smwarden/net/address.h"
#include "smwarden/net/http_server.h"

#include <sys/queue.h>

struct connection {
    struct http_server *server;
    int fd;
    struct address from;
    sd_event_source *first_byte;   /* until that comes, libmicrohttpd does not have the socket */
    struct tls_identity *identity; /* NULL for plain HTTP */
    int64_t opened_at;
    size_t held;  /* bytes of body and reply that count against the server's memory */
    bool evicted; /* and no longer listed; libmicrohttpd closes it in its next run */
    struct http_request *request;
    TAILQ_ENTRY(connection) link;
};

enum stage {
    STAGE_READING,
    STAGE_QUEUED,  /* waits in its queue */
    STAGE_HANDLED, /* its handler owes the answer */
    STAGE_ANSWERED
};

struct http_request {
    struct http_server *server;
    struct connection *connection;
    struct MHD_Connection *handle;
    char *method, *path;
    struct buf body;
    uint64_t body_size; /* as declared, or as sent so far */
    enum stage stage;
    struct queue *queue;
    bool trusted, suspended;
    unsigned status;
    struct MHD_Response *response;
    TAILQ_ENTRY(http_request) in_queue, in_suspended;
};

struct queue {
    TAILQ_HEAD(, http_request) requests;
    unsigned unanswered; /* of strangers' requests that have been handled */
    int64_t rests_until_us;
};

struct http_server {
    struct http_server_options options;
    struct protocol {
        struct MHD_Daemon *daemon; /* NULL unless it is served */
        sd_event_source *source;
    } plain, tls;
    sd_event_source *listener;
    struct connection *newcomer; /* on its way into libmicrohttpd */
    struct timer *timer;
    TAILQ_HEAD(, http_request) suspended;

    TAILQ_HEAD(, connection) connections; /* oldest first */
    size_t connection_count, held;
    size_t evicted_count;
    int64_t warned_at;

    struct queue *queues;
    size_t next_queue;
};

/* http_server.c */

/* Has libmicrohttpd take up a suspended request again. */
void request_resume(struct http_request *request);

/* tls.c */

void tls_identity_show(const struct tls_identity *identity, void *gnutls_session);

/* http_accept.c: from the listening socket to libmicrohttpd. */

void accept_start(struct http_server *server, sd_event *loop);
/* Listens only while there is room. */
void accept_if_room(struct http_server *server);
/* Closes a connection whose first byte has not come. */
void accept_drop(struct connection *connection);

/* http_connections.c: who must go when there is too little room. */

enum {
    IDLE_SECONDS = 30,
    /* Accepted beyond the limit, so that newcomers get in while others are being closed. */
    SPARE_CONNECTIONS = 16
};

struct connection *connection_new(struct http_server *server, int fd);
void connection_free(struct http_server *server, struct connection *connection);
void connection_hold(struct http_server *server, struct connection *connection, size_t size);
/* Evicts until the server is within its limits, or sets its timer to go on later. */
void connections_trim(struct http_server *server);

/* http_queues.c: whose turn it is. */

void queues_start(struct http_server *server);
void queues_add(struct http_request *request);
/* Handles queued requests for one turn, and sets the server's timer for the others. */
void queues_serve(struct http_server *server);
/* The request no longer takes a place in its queue. Call before changing its stage or trust. */
void queues_release(struct http_request *request);
