/* HTTP requests, on the event loop or blocking. Proxies and redirects are never followed. */
#pragma once

#include "smwarden/base/buf.h"
#include "smwarden/base/error.h"
#include "smwarden/base/loop.h"

/* Everything here is copied when the call starts. */
struct http_call {
    const char *method; /* GET if NULL */
    const char *url;
    const char *unix_socket;   /* connect here, whatever the URL's host */
    const char *bearer_token;  /* never sent in clear */
    const char *ca_file;       /* trusted in place of the system's certificates */
    const uint8_t *public_key; /* or else the cluster key that an HTTPS server must hold */
    bool from_privileged_port;
    const char *content_type; /* application/json if NULL */
    const void *body;
    size_t body_size;
    int64_t timeout_ms, connect_timeout_ms; /* the second is optional */
    size_t reply_limit;                     /* 16 MiB if zero */
    bool close;                             /* do not keep the connection for another call */
    /* Optional. Takes the body of a 200 as it arrives, in place of the result, and returns false to
     * end the call. It gets the context of `done`, and must start no call itself. */
    bool (*stream)(const char *data, size_t size, void *context);
};

struct http_result {
    long status; /* 0 if no whole reply came; `error` then says why */
    struct buf body;
    struct error error;
    int64_t retry_after_ms; /* zero unless the server asks for a pause */
};

/* `result` is freed on return; keep its body with buf_take. */
typedef void http_done_fn(struct http_result *result, void *context);

struct http_client;
struct http_client *http_client_new(sd_event *loop);
/* `done` runs exactly once, and never before this returns. */
void http_client_send(struct http_client *client, const struct http_call *call, http_done_fn *done,
                      void *context);
/* Drops calls under way without calling `done`. */
void http_client_free(struct http_client *client);

/* Blocks, and must not be called from an event loop. The caller frees result->body. */
void http_call_wait(const struct http_call *call, struct http_result *result);

/* The same address under https://, which members serve on the same port. The caller frees it. */
char *http_url_secured(const char *url);
/* Appends "&name=value", escaped. */
void query_add(struct buf *url, const char *name, const char *value);
