#include "smwarden/agent/fetch.h"

#include "smwarden/base/clock.h"
#include "smwarden/base/file.h"
#include "smwarden/net/address.h"

#include <errno.h>
#include <gnutls/gnutls.h>
#include <netdb.h>
#include <stdio.h>
#include <unistd.h>

enum {
    HEADER_LIMIT = 16384
};

struct fetch {
    char *authority, *ca_file, host[256];
    bool secure;
    struct buf request;
    int64_t connect_ms, deadline;
    size_t reply_limit;
    int fd;
    gnutls_session_t tls;
    gnutls_certificate_credentials_t trust;
    struct http_result result;
    http_done_fn *done;
    void *context;
};

/* Bounds the next connect, send or receive. */
static void allow(int fd, int64_t ms)
{
    struct timeval time = {MAX(ms, 1) / 1000, MAX(ms, 1) % 1000 * 1000};
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &time, sizeof time);
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &time, sizeof time);
}

static bool open_socket(struct fetch *fetch, struct error *error)
{
    uint16_t port;
    if (!address_split(fetch->authority, fetch->host, &port, error))
        return false;
    AUTO_FREE char *service = xasprintf("%u", port);
    struct addrinfo *found, hints = {.ai_socktype = SOCK_STREAM};
    int status = getaddrinfo(fetch->host, service, &hints, &found);
    if (status != 0)
        return FAIL(error, "%s", gai_strerror(status));
    for (const struct addrinfo *next = found; next && fetch->fd < 0; next = next->ai_next) {
        fetch->fd = socket(next->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
        allow(fetch->fd, fetch->connect_ms);
        if (fetch->fd < 0 || connect(fetch->fd, next->ai_addr, next->ai_addrlen) != 0) {
            error_set(error, "%s", strerror(errno == EINPROGRESS ? ETIMEDOUT : errno));
            fd_close(&fetch->fd);
        }
    }
    freeaddrinfo(found);
    return fetch->fd >= 0;
}

static bool start_tls(struct fetch *fetch, struct error *error)
{
    if (gnutls_certificate_allocate_credentials(&fetch->trust) < 0 ||
        gnutls_init(&fetch->tls, GNUTLS_CLIENT) < 0)
        return FAIL(error, "cannot set up TLS");
    if (fetch->ca_file && gnutls_certificate_set_x509_trust_file(fetch->trust, fetch->ca_file,
                                                                 GNUTLS_X509_FMT_PEM) <= 0)
        return FAIL(error, "%s cannot be read, or holds no certificate in PEM", fetch->ca_file);
    if (!fetch->ca_file)
        gnutls_certificate_set_x509_system_trust(fetch->trust);
    gnutls_set_default_priority(fetch->tls);
    gnutls_credentials_set(fetch->tls, GNUTLS_CRD_CERTIFICATE, fetch->trust);
    gnutls_server_name_set(fetch->tls, GNUTLS_NAME_DNS, fetch->host, strlen(fetch->host));
    gnutls_session_set_verify_cert(fetch->tls, fetch->host, 0);
    gnutls_transport_set_int(fetch->tls, fetch->fd);
    gnutls_handshake_set_timeout(fetch->tls, MAX(fetch->deadline - clock_ms(), 1));
    int status = gnutls_handshake(fetch->tls);
    return status == 0 || FAIL(error, "TLS: %s", gnutls_strerror(status));
}

/* Returns the bytes moved; 0 once the connection has ended, or time is up. */
static size_t transfer(struct fetch *fetch, bool sending, char *data, size_t size)
{
    for (int64_t left; (left = fetch->deadline - clock_ms()) > 0;) {
        allow(fetch->fd, left);
        ssize_t moved = fetch->tls ? (sending ? gnutls_record_send(fetch->tls, data, size)
                                              : gnutls_record_recv(fetch->tls, data, size))
                        : sending  ? write(fetch->fd, data, size)
                                   : read(fetch->fd, data, size);
        bool again =
            fetch->tls ? !gnutls_error_is_fatal((int)moved) : errno == EINTR || errno == EAGAIN;
        if (moved >= 0 || !again)
            return MAX(moved, 0);
    }
    return 0;
}

/* A reply that was cut short fails its signature, so the length needs no check here. */
bool fetch_parse_reply(const char *text, size_t size, struct http_result *result)
{
    const char *end = strstr(text, "\r\n\r\n");
    long status = end ? strtol(text + strcspn(text, " \r"), NULL, 10) : 0;
    if (!text_after(text, "HTTP/1.") || status < 100 || status > 599)
        return FAIL(&result->error, "no HTTP reply came");
    result->status = status;
    buf_add(&result->body, end + 4, size - (end + 4 - text));
    return true;
}

static bool exchange(struct fetch *fetch, struct error *error)
{
    AUTO_BUF struct buf reply = {0};
    char chunk[4096];
    for (size_t sent = 0, moved = 1; moved && sent < fetch->request.size; sent += moved)
        moved = transfer(fetch, true, fetch->request.data + sent, fetch->request.size - sent);
    for (size_t moved; (moved = transfer(fetch, false, chunk, sizeof chunk));) {
        buf_add(&reply, chunk, moved);
        if (reply.size > fetch->reply_limit + HEADER_LIMIT)
            return FAIL(error, "the reply is larger than %zu bytes", fetch->reply_limit);
    }
    if (clock_ms() >= fetch->deadline)
        return FAIL(error, "no answer in time");
    return fetch_parse_reply(buf_text(&reply), reply.size, &fetch->result);
}

static void work(void *context)
{
    struct fetch *fetch = context;
    struct error *error = &fetch->result.error;
    if (open_socket(fetch, error) && (!fetch->secure || start_tls(fetch, error)))
        exchange(fetch, error);
    if (fetch->tls)
        gnutls_deinit(fetch->tls);
    if (fetch->trust)
        gnutls_certificate_free_credentials(fetch->trust);
    fd_close(&fetch->fd);
}

static void finish(void *context)
{
    struct fetch *fetch = context;
    fetch->done(&fetch->result, fetch->context);
    buf_free(&fetch->result.body);
    buf_free(&fetch->request);
    free(fetch->authority);
    free(fetch->ca_file);
    free(fetch);
}

void fetch_start(sd_event *loop, const struct http_call *call, http_done_fn *done, void *context)
{
    const char *secure = text_after(call->url, "https://");
    const char *rest = secure ?: text_after(call->url, "http://") ?: call->url;
    int length = (int)strcspn(rest, "/");
    const char *colon = memrchr(rest, ':', length);
    bool has_port = colon && !memchr(colon, ']', rest + length - colon);
    struct fetch *fetch = xcalloc(1, sizeof *fetch);
    *fetch = (struct fetch){.authority = xasprintf("%.*s%s", length, rest,
                                                   has_port ? ""
                                                   : secure ? ":443"
                                                            : ":80"),
                            .ca_file = call->ca_file ? xstrdup(call->ca_file) : NULL,
                            .secure = secure,
                            .connect_ms = call->connect_timeout_ms,
                            .deadline = clock_ms() + call->timeout_ms,
                            .reply_limit = call->reply_limit,
                            .fd = -1,
                            .done = done,
                            .context = context};
    buf_printf(&fetch->request, "%s %s HTTP/1.0\r\nHost: %.*s\r\n", call->body ? "PUT" : "GET",
               rest + length, length, rest);
    if (call->body)
        buf_printf(&fetch->request, "Content-Type: %s\r\nContent-Length: %zu\r\n",
                   call->content_type, call->body_size);
    buf_puts(&fetch->request, "\r\n");
    if (call->body)
        buf_add(&fetch->request, call->body, call->body_size);
    loop_offload(loop, work, finish, fetch);
}
