#include "smwarden/net/http_server.h"

#include "smwarden/base/text.h"

#include <microhttpd.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/queue.h>

enum {
    IDLE_SECONDS = 30,
    CONNECTION_MEMORY = 16 * 1024
};

struct http_request {
    struct http_server *server;
    struct MHD_Connection *connection;
    char *method, *path;
    struct buf body;
    bool too_large, suspended;
    unsigned status;
    struct MHD_Response *response;
    TAILQ_ENTRY(http_request) link; /* while suspended */
};

struct http_server {
    struct http_server_options options;
    struct MHD_Daemon *daemon;
    sd_event_source *source;
    struct timer *timer;
    TAILQ_HEAD(, http_request) suspended;
};

static void run(void *context)
{
    struct http_server *server = context;
    MHD_run(server->daemon);
    MHD_UNSIGNED_LONG_LONG timeout;
    /* Never zero, which would keep the loop from sources of lower priority. */
    if (MHD_get_timeout(server->daemon, &timeout) == MHD_YES)
        timer_start_by(server->timer, (int64_t)MAX(MIN(timeout, 60000), 1));
}

static int on_ready(sd_event_source *source, int fd, uint32_t events, void *server)
{
    run(server);
    return 0;
}

static struct http_request *begin(struct http_server *server, struct MHD_Connection *connection,
                                  const char *method, const char *path)
{
    struct http_request *request = xcalloc(1, sizeof *request);
    *request = (struct http_request){.server = server,
                                     .connection = connection,
                                     .method = xstrdup(method),
                                     .path = xstrdup(path)};
    const char *declared = http_header(request, "Content-Length");
    uint64_t length;
    request->too_large =
        declared && text_to_u64(declared, &length) && length > server->options.body_limit;
    return request;
}

static enum MHD_Result dispatch(struct http_request *request)
{
    const struct http_server_options *options = &request->server->options;
    if (request->too_large)
        http_reply_error(request, 413, "the body is larger than the limit of %zu bytes",
                         options->body_limit);
    else if (!request->response)
        options->handle(request, options->context);
    if (request->response)
        return MHD_queue_response(request->connection, request->status, request->response);
    request->suspended = true;
    TAILQ_INSERT_TAIL(&request->server->suspended, request, link);
    MHD_suspend_connection(request->connection);
    return MHD_YES;
}

static enum MHD_Result on_request(void *context, struct MHD_Connection *connection,
                                  const char *path, const char *method, const char *version,
                                  const char *data, size_t *size, void **state)
{
    struct http_server *server = context;
    struct http_request *request = *state;
    if (!request) {
        *state = request = begin(server, connection, method, path);
        return request->too_large ? dispatch(request) : MHD_YES;
    }
    if (!*size)
        return dispatch(request);
    /* A chunked body declares no length, and cannot be answered halfway. */
    if (request->body.size + *size > server->options.body_limit)
        return MHD_NO;
    buf_add(&request->body, data, *size);
    *size = 0;
    return MHD_YES;
}

static void on_completed(void *context, struct MHD_Connection *connection, void **state,
                         enum MHD_RequestTerminationCode why)
{
    struct http_request *request = *state;
    if (!request)
        return;
    if (request->response)
        MHD_destroy_response(request->response);
    buf_free(&request->body);
    free(request->method);
    free(request->path);
    free(request);
}

struct http_server *http_server_new(sd_event *loop, const struct http_server_options *options,
                                    struct error *error)
{
    struct http_server *server = xcalloc(1, sizeof *server);
    server->options = *options;
    TAILQ_INIT(&server->suspended);
    bool tls = options->tls_certificate;
    struct MHD_OptionItem tls_options[] = {
        {tls ? MHD_OPTION_HTTPS_MEM_CERT : MHD_OPTION_END, 0, (void *)options->tls_certificate},
        {MHD_OPTION_HTTPS_MEM_KEY, 0, (void *)options->tls_key},
        {MHD_OPTION_END, 0, NULL},
    };
    server->daemon = MHD_start_daemon(
        MHD_USE_EPOLL | MHD_ALLOW_SUSPEND_RESUME | (tls ? MHD_USE_TLS : 0), 0, NULL, NULL,
        on_request, server, MHD_OPTION_LISTEN_SOCKET, options->listen_fd,
        MHD_OPTION_CONNECTION_LIMIT, options->connection_limit, MHD_OPTION_CONNECTION_TIMEOUT,
        (unsigned)IDLE_SECONDS, MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)CONNECTION_MEMORY,
        MHD_OPTION_NOTIFY_COMPLETED, on_completed, NULL, MHD_OPTION_ARRAY, tls_options,
        MHD_OPTION_END);
    if (!server->daemon) {
        free(server);
        return FAIL_NULL(error, "cannot start the HTTP server%s",
                         tls ? "; do the TLS certificate and key match?" : "");
    }
    int epoll_fd = MHD_get_daemon_info(server->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
    sd_event_add_io(loop, &server->source, epoll_fd, EPOLLIN, on_ready, server);
    sd_event_source_set_priority(server->source, SD_EVENT_PRIORITY_IDLE);
    server->timer = timer_new(loop, run, server);
    return server;
}

static void resume(struct http_request *request)
{
    request->suspended = false;
    TAILQ_REMOVE(&request->server->suspended, request, link);
    MHD_resume_connection(request->connection);
    timer_start(request->server->timer, 0);
}

void http_server_free(struct http_server *server)
{
    if (!server)
        return;
    while (!TAILQ_EMPTY(&server->suspended))
        resume(TAILQ_FIRST(&server->suspended));
    sd_event_source_disable_unref(server->source);
    MHD_stop_daemon(server->daemon);
    timer_free(server->timer);
    free(server);
}

void *http_context(const struct http_request *request)
{
    return request->server->options.context;
}

const char *http_method(const struct http_request *request)
{
    return request->method;
}

const char *http_path(const struct http_request *request)
{
    return request->path;
}

const struct buf *http_body(const struct http_request *request)
{
    return &request->body;
}

const char *http_query(const struct http_request *request, const char *name)
{
    return MHD_lookup_connection_value(request->connection, MHD_GET_ARGUMENT_KIND, name);
}

const char *http_header(const struct http_request *request, const char *name)
{
    return MHD_lookup_connection_value(request->connection, MHD_HEADER_KIND, name);
}

void http_reply(struct http_request *request, unsigned status, const char *content_type,
                const void *data, size_t size)
{
    request->status = status;
    request->response = MHD_create_response_from_buffer(size, (void *)data, MHD_RESPMEM_MUST_COPY);
    MHD_add_response_header(request->response, "Content-Type", content_type);
    MHD_add_response_header(request->response, "X-Content-Type-Options", "nosniff");
    MHD_add_response_header(request->response, "Cache-Control", "no-store");
    if (request->suspended)
        resume(request);
}

void http_reply_json(struct http_request *request, unsigned status, json_t *body)
{
    AUTO_BUF struct buf text = {0};
    json_write(&text, body);
    json_decref(body);
    buf_puts(&text, "\n");
    http_reply(request, status, "application/json", text.data, text.size);
}

void http_reply_error(struct http_request *request, unsigned status, const char *format, ...)
{
    char text[1024];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    http_reply_json(request, status, json_pack("{so}", "error", json_text(text)));
}
