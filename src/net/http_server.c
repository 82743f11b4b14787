#include "serving.h"

#include "smwarden/base/text.h"

#include <arpa/inet.h>
#include <microhttpd.h>

enum {
    CONNECTION_MEMORY = 16 * 1024
};

static void run_protocol(const struct protocol *protocol)
{
    if (protocol->daemon)
        MHD_run(protocol->daemon);
}

static void time_protocol(struct http_server *server, const struct protocol *protocol)
{
    MHD_UNSIGNED_LONG_LONG timeout;
    if (protocol->daemon && MHD_get_timeout(protocol->daemon, &timeout) == MHD_YES)
        timer_start_by(server->timer, (int64_t)MIN(timeout, 60000));
}

static void run(void *context)
{
    struct http_server *server = context;
    run_protocol(&server->plain);
    run_protocol(&server->tls);
    queues_serve(server);
    connections_trim(server);
    accept_if_room(server);
    time_protocol(server, &server->plain);
    time_protocol(server, &server->tls);
}

static int on_ready(sd_event_source *source, int fd, uint32_t events, void *server)
{
    run(server);
    return 0;
}

static void on_connection(void *context, struct MHD_Connection *handle, void **state,
                          enum MHD_ConnectionNotificationCode code)
{
    struct http_server *server = context;
    if (code == MHD_CONNECTION_NOTIFY_CLOSED) {
        connection_free(server, *state);
        return;
    }
    struct connection *connection = *state = server->newcomer;
    server->newcomer = NULL;
    if (connection->identity)
        tls_identity_show(
            connection->identity,
            MHD_get_connection_info(handle, MHD_CONNECTION_INFO_GNUTLS_SESSION)->tls_session);
}

static struct http_request *begin(struct http_server *server, struct MHD_Connection *handle,
                                  const char *method, const char *path)
{
    struct http_request *request = xcalloc(1, sizeof *request);
    struct connection *connection =
        MHD_get_connection_info(handle, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
    *request = (struct http_request){.server = server,
                                     .connection = connection,
                                     .handle = handle,
                                     .method = xstrdup(method),
                                     .path = xstrdup(path)};
    text_to_u64(http_header(request, "Content-Length") ?: "", &request->body_size);
    return connection->request = request;
}

static bool is_too_large(const struct http_request *request)
{
    const struct http_server_options *options = &request->server->options;
    size_t extra = text_equal(request->path, options->relay_path) ? HTTP_RELAY_EXTRA : 0;
    return request->body_size > options->body_limit + extra;
}

static enum MHD_Result dispatch(struct http_request *request)
{
    if (request->stage == STAGE_READING && is_too_large(request))
        http_reply_error(request, 413, "the body is larger than the limit of %zu bytes",
                         request->server->options.body_limit);
    else if (request->stage == STAGE_READING)
        queues_add(request);
    if (request->response)
        return MHD_queue_response(request->handle, request->status, request->response);
    request->suspended = true;
    TAILQ_INSERT_TAIL(&request->server->suspended, request, in_suspended);
    MHD_suspend_connection(request->handle);
    return MHD_YES;
}

/* A chunked body declares no length, and cannot be answered halfway: what is over the limit is
 * counted, up to as much again, and refused at its end. */
static bool take_body(struct http_request *request, const char *data, size_t size)
{
    struct http_server *server = request->server;
    request->body_size = is_too_large(request) ? request->body_size + size
                                               : MAX(request->body_size, request->body.size + size);
    if (is_too_large(request))
        buf_free(&request->body);
    else
        buf_add(&request->body, data, size);
    connection_hold(server, request->connection, request->body.size);
    return request->body_size <= 2 * server->options.body_limit;
}

static enum MHD_Result on_request(void *context, struct MHD_Connection *handle, const char *path,
                                  const char *method, const char *version, const char *data,
                                  size_t *size, void **state)
{
    struct http_request *request = *state;
    if (!request) {
        *state = request = begin(context, handle, method, path);
        return is_too_large(request) ? dispatch(request) : MHD_YES;
    }
    if (request->connection->evicted)
        return MHD_NO;
    if (!*size)
        return dispatch(request);
    bool taken = take_body(request, data, *size);
    *size = 0;
    return taken ? MHD_YES : MHD_NO;
}

static void on_completed(void *context, struct MHD_Connection *handle, void **state,
                         enum MHD_RequestTerminationCode why)
{
    struct http_request *request = *state;
    if (!request)
        return;
    queues_release(request);
    connection_hold(request->server, request->connection, 0);
    request->connection->request = NULL;
    if (request->response)
        MHD_destroy_response(request->response);
    buf_free(&request->body);
    free(request->method);
    free(request->path);
    free(request);
}

/* libmicrohttpd wants a source of certificates, though on_connection gives each session its own. */
static int no_certificate(void)
{
    return -1;
}

static bool start_protocol(struct http_server *server, sd_event *loop, struct protocol *protocol)
{
    bool tls = protocol == &server->tls;
    struct MHD_OptionItem items[] = {
        {MHD_OPTION_CONNECTION_LIMIT, server->options.connection_limit + SPARE_CONNECTIONS, NULL},
        {MHD_OPTION_CONNECTION_TIMEOUT, IDLE_SECONDS, NULL},
        {MHD_OPTION_CONNECTION_MEMORY_LIMIT, CONNECTION_MEMORY, NULL},
        {tls ? MHD_OPTION_HTTPS_CERT_CALLBACK : MHD_OPTION_END, 0, no_certificate},
        {MHD_OPTION_END, 0, NULL},
    };
    unsigned flags = MHD_USE_EPOLL | MHD_USE_NO_LISTEN_SOCKET | MHD_ALLOW_SUSPEND_RESUME;
    protocol->daemon = MHD_start_daemon(flags | (tls ? MHD_USE_TLS : 0), 0, NULL, NULL, on_request,
                                        server, MHD_OPTION_NOTIFY_COMPLETED, on_completed, NULL,
                                        MHD_OPTION_NOTIFY_CONNECTION, on_connection, server,
                                        MHD_OPTION_ARRAY, items, MHD_OPTION_END);
    if (!protocol->daemon)
        return false;
    int epoll_fd = MHD_get_daemon_info(protocol->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
    protocol->source = loop_watch(loop, epoll_fd, on_ready, server);
    sd_event_source_set_priority(protocol->source, SD_EVENT_PRIORITY_IDLE);
    return true;
}

struct http_server *http_server_new(sd_event *loop, const struct http_server_options *options,
                                    struct error *error)
{
    struct http_server *server = xcalloc(1, sizeof *server);
    bool serves_plain = !options->identity || options->also_plain;
    server->options = *options;
    TAILQ_INIT(&server->suspended);
    TAILQ_INIT(&server->connections);
    queues_start(server);
    accept_start(server, loop);
    server->timer = timer_new(loop, run, server);
    timer_make_idle(server->timer);
    if ((!serves_plain || start_protocol(server, loop, &server->plain)) &&
        (!options->identity || start_protocol(server, loop, &server->tls)))
        return server;
    http_server_free(server);
    return FAIL_NULL(error, "libmicrohttpd cannot start a server");
}

void request_resume(struct http_request *request)
{
    request->suspended = false;
    TAILQ_REMOVE(&request->server->suspended, request, in_suspended);
    MHD_resume_connection(request->handle);
    timer_start(request->server->timer, 0);
}

static void stop_protocol(const struct protocol *protocol)
{
    sd_event_source_disable_unref(protocol->source);
    if (protocol->daemon)
        MHD_stop_daemon(protocol->daemon);
}

void http_server_free(struct http_server *server)
{
    if (!server)
        return;
    while (!TAILQ_EMPTY(&server->suspended))
        request_resume(TAILQ_FIRST(&server->suspended));
    sd_event_source_disable_unref(server->listener);
    stop_protocol(&server->plain);
    stop_protocol(&server->tls);
    for (struct connection *next, *each = TAILQ_FIRST(&server->connections); each; each = next) {
        next = TAILQ_NEXT(each, link);
        accept_drop(each);
    }
    timer_free(server->timer);
    free(server->queues);
    free(server);
}

void http_trust(struct http_request *request)
{
    queues_release(request);
    connection_hold(request->server, request->connection, 0);
    request->trusted = true;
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

static enum MHD_Result add_parameter(void *query, enum MHD_ValueKind kind, const char *name,
                                     const char *value)
{
    if (value)
        json_object_set_new(query, name, json_text(value));
    return MHD_YES;
}

json_t *http_query(const struct http_request *request)
{
    json_t *query = json_object();
    MHD_get_connection_values(request->handle, MHD_GET_ARGUMENT_KIND, add_parameter, query);
    return query;
}

const char *http_header(const struct http_request *request, const char *name)
{
    return MHD_lookup_connection_value(request->handle, MHD_HEADER_KIND, name);
}

struct short_text http_sender(const struct http_request *request)
{
    const struct sockaddr_storage *address = &request->connection->from.storage;
    const struct in6_addr *six = &((const struct sockaddr_in6 *)address)->sin6_addr;
    int family = address->ss_family;
    struct short_text sender = {""};
    char text[INET6_ADDRSTRLEN];
    if (family == AF_INET)
        inet_ntop(AF_INET, &((const struct sockaddr_in *)address)->sin_addr, sender.text,
                  sizeof sender.text);
    else if (family == AF_INET6 && IN6_IS_ADDR_V4MAPPED(six))
        inet_ntop(AF_INET, &six->s6_addr[12], sender.text, sizeof sender.text);
    else if (family == AF_INET6 && inet_ntop(AF_INET6, six, text, sizeof text))
        snprintf(sender.text, sizeof sender.text, "[%s]", text);
    return sender;
}

bool http_sender_is_privileged(const struct http_request *request)
{
    /* The port has the same place in both families. */
    const struct sockaddr_in *address = (const void *)&request->connection->from.storage;
    return address->sin_family != AF_UNIX && ntohs(address->sin_port) < IPPORT_RESERVED;
}

bool http_is_encrypted(const struct http_request *request)
{
    return request->connection->identity;
}

void http_reply(struct http_request *request, unsigned status, const char *content_type,
                const void *data, size_t size)
{
    queues_release(request);
    if (!request->trusted)
        connection_hold(request->server, request->connection, size);
    request->stage = STAGE_ANSWERED;
    request->status = status;
    request->response = MHD_create_response_from_buffer(size, (void *)data, MHD_RESPMEM_MUST_COPY);
    MHD_add_response_header(request->response, "Content-Type", content_type);
    MHD_add_response_header(request->response, "X-Content-Type-Options", "nosniff");
    MHD_add_response_header(request->response, "Cache-Control", "no-store");
    buf_free(&request->body);
    if (request->suspended)
        request_resume(request);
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
    TEXT_FORMAT(text, format);
    http_reply_json(request, status, json_pack("{so}", "error", json_text(text)));
}
