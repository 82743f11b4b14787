/* An HTTP server on the event loop, at a lower priority than everything else there. No client can
 * keep the others out: past the limits on connections and memory the oldest are closed. */
#pragma once

#include "smwarden/base/json.h"
#include "smwarden/base/loop.h"
#include "smwarden/net/tls.h"

struct http_server;
struct http_request;

/* Called once the whole body is in. The request must be answered exactly once, at once or
 * later; it stays valid until then, even if the client has gone. While eight untrusted requests
 * of a queue are unanswered, the others wait. */
typedef void http_handler_fn(struct http_request *request, void *context);

enum {
    /* All bodies and replies together may take this many times the limit of one body. */
    HTTP_BODIES_HELD = 16,
    HTTP_RELAY_EXTRA = 64 * 1024
};

struct http_server_options {
    int listen_fd; /* from address_bind or address_listen_unix; the server closes it */
    size_t body_limit;
    /* Optional. Bodies there wrap another request, and so may be HTTP_RELAY_EXTRA larger. */
    const char *relay_path;
    unsigned connection_limit;
    /* NULL for plain HTTP. Otherwise each new connection gets what this points to by then. */
    struct tls_identity *const *identity;
    bool also_plain; /* a client's first byte tells which it speaks */
    http_handler_fn *handle;
    void *context;
    /* Optional. Requests wait only behind those of their own queue, which is below `queues`. */
    size_t queues;
    size_t (*queue_of)(const struct http_request *request);
    /* Holds the untrusted requests of each queue to a quarter of a core. */
    bool paced;
};

struct http_server *http_server_new(sd_event *loop, const struct http_server_options *options,
                                    struct error *error);
/* Drops unanswered requests, which must not be touched afterwards. */
void http_server_free(struct http_server *server);

/* For a handler that has checked the sender: the request counts against no limit, and its
 * connection is not closed to make room. Call before answering. */
void http_trust(struct http_request *request);

const char *http_method(const struct http_request *request);
const char *http_path(const struct http_request *request); /* decoded, without the query */
const struct buf *http_body(const struct http_request *request);
/* The query's parameters, as an object of printable strings. The caller owns it. */
json_t *http_query(const struct http_request *request);
/* NULL where absent. */
const char *http_header(const struct http_request *request, const char *name);
/* The client's address, as "192.0.2.1" or "[2001:db8::1]"; empty on a Unix socket. */
struct short_text http_sender(const struct http_request *request);
/* Whether the client's port is one that only root can bind. */
bool http_sender_is_privileged(const struct http_request *request);
bool http_is_encrypted(const struct http_request *request);

void http_reply(struct http_request *request, unsigned status, const char *content_type,
                const void *data, size_t size);
/* Takes over the reference to `body`. */
void http_reply_json(struct http_request *request, unsigned status, json_t *body);
/* Answers {"error": "..."}. */
void http_reply_error(struct http_request *request, unsigned status, const char *format, ...)
    PRINTF_LIKE(3);
