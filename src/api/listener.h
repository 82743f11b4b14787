/* Inside the API: the sockets on which it listens, and the way from there to a route. */
#pragma once

#include "smwarden/api/api.h"
#include "smwarden/supervisor/request.h"

enum listener_kind {
    LISTEN_CONTROL,
    LISTEN_MAIN, /* plain HTTP and TLS */
    LISTEN_TLS,
    LISTENERS
};

/* The `context` of each HTTP server. */
struct listener {
    const struct node *node;
    enum listener_kind kind;
    struct http_server *server;
    struct runner token_reader;
};

/* Each route has a queue, so that a flood of one delays no other. */
size_t routes_queue_count(void);
size_t routes_queue_of(const struct http_request *request);
http_handler_fn routes_dispatch;

/* Finds what the request's sender may do, and dispatches it if that is enough for its route. */
void access_check(struct listener *listener, struct request *request,
                  const struct api_route *route);
