#include "smwarden/net/http_client.h"

#include "smwarden/base/clock.h"
#include "smwarden/net/lookup.h"
#include "smwarden/net/tls.h"

#define CURL_DISABLE_DEPRECATION /* what replaces CURLOPT_PROTOCOLS needs libcurl 7.85 */
#include <arpa/inet.h>
#include <curl/curl.h>
#include <sys/queue.h>

enum {
    DEFAULT_REPLY_LIMIT = 16 << 20,
    KEPT_CONNECTIONS = 16,
    SOCKETS_PER_TURN = 32,
    FIRST_PRIVILEGED_PORT = 665 /* those below belong to well-known services */
};

struct transfer {
    struct http_client *client;
    CURL *easy;
    CURLSH *name_cache;
    struct lookup *lookup;
    char *port;
    struct curl_slist *headers, *addresses, *server;
    int64_t started, timeout_ms, connect_timeout_ms;
    size_t reply_limit;
    struct http_result result;
    char detail[CURL_ERROR_SIZE];
    bool (*stream)(const char *data, size_t size, void *context);
    http_done_fn *done;
    void *context;
    TAILQ_ENTRY(transfer) link;
};

struct http_client {
    sd_event_source *sockets;
    CURLM *multi;
    struct timer *timer;
    TAILQ_HEAD(, transfer) transfers;
};

static size_t on_data(char *data, size_t unit, size_t size, void *context)
{
    struct transfer *transfer = context;
    long status = 0;
    curl_easy_getinfo(transfer->easy, CURLINFO_RESPONSE_CODE, &status);
    if (transfer->stream && status == 200)
        return transfer->stream(data, size, transfer->context) ? size : 0;
    if (transfer->result.body.size + size > transfer->reply_limit)
        return 0;
    buf_add(&transfer->result.body, data, size);
    return size;
}

static void add_header(struct transfer *transfer, const char *name, const char *value)
{
    AUTO_FREE char *line = xasprintf("%s%s", name, value);
    transfer->headers = curl_slist_append(transfer->headers, line);
}

static struct transfer *transfer_new(const struct http_call *call)
{
    struct transfer *transfer = xcalloc(1, sizeof *transfer);
    CURL *easy = transfer->easy = curl_easy_init();
    transfer->reply_limit = call->reply_limit ? call->reply_limit : DEFAULT_REPLY_LIMIT;
    transfer->stream = call->stream;
    transfer->started = clock_ms();
    transfer->timeout_ms = call->timeout_ms;
    transfer->connect_timeout_ms = call->connect_timeout_ms ?: call->timeout_ms;
    curl_easy_setopt(easy, CURLOPT_URL, call->url);
    bool may_be_plain = !call->bearer_token || call->unix_socket;
    curl_easy_setopt(easy, CURLOPT_PROTOCOLS,
                     (long)((may_be_plain ? CURLPROTO_HTTP : 0) | CURLPROTO_HTTPS));
    curl_easy_setopt(easy, CURLOPT_PROXY, "");
    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    /* Under HTTP/2 a call that times out leaves its dead connection to the next. */
    curl_easy_setopt(easy, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(easy, CURLOPT_CUSTOMREQUEST, call->method);
    curl_easy_setopt(easy, CURLOPT_UNIX_SOCKET_PATH, call->unix_socket);
    curl_easy_setopt(easy, CURLOPT_FORBID_REUSE, (long)call->close);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_data);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, transfer);
    curl_easy_setopt(easy, CURLOPT_PRIVATE, transfer);
    curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, transfer->detail);
    /* A cache of names of its own, since libcurl walks the whole cache after every transfer. */
    transfer->name_cache = curl_share_init();
    curl_share_setopt(transfer->name_cache, CURLSHOPT_SHARE, CURL_LOCK_DATA_DNS);
    curl_easy_setopt(easy, CURLOPT_SHARE, transfer->name_cache);
    /* A stream may be silent for minutes, and so would not show that its peer has died. */
    if (call->stream) {
        curl_easy_setopt(easy, CURLOPT_TCP_KEEPALIVE, 1L);
        curl_easy_setopt(easy, CURLOPT_TCP_KEEPIDLE, 10L);
        curl_easy_setopt(easy, CURLOPT_TCP_KEEPINTVL, 3L);
    }
    if (call->close)
        add_header(transfer, "Connection: ", "close");
    /* Or the system's directory would be trusted too, and the file be parsed for each call. */
    if (call->ca_file) {
        curl_easy_setopt(easy, CURLOPT_CAINFO, call->ca_file);
        curl_easy_setopt(easy, CURLOPT_CAPATH, NULL);
    }
    if (call->from_privileged_port) {
        curl_easy_setopt(easy, CURLOPT_LOCALPORT, (long)FIRST_PRIVILEGED_PORT);
        curl_easy_setopt(easy, CURLOPT_LOCALPORTRANGE,
                         (long)(IPPORT_RESERVED - FIRST_PRIVILEGED_PORT));
    }
    if (call->bearer_token)
        add_header(transfer, "Authorization: Bearer ", call->bearer_token);
    if (call->body) {
        add_header(transfer,
                   "Content-Type: ", call->content_type ? call->content_type : "application/json");
        add_header(transfer, "Expect:", "");
        curl_easy_setopt(easy, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)call->body_size);
        curl_easy_setopt(easy, CURLOPT_COPYPOSTFIELDS, call->body);
    }
    curl_easy_setopt(easy, CURLOPT_HTTPHEADER, transfer->headers);
    return transfer;
}

static void transfer_conclude(struct transfer *transfer, CURLcode code)
{
    struct http_result *result = &transfer->result;
    long cause = 0;
    curl_off_t seconds = 0;
    curl_easy_getinfo(transfer->easy, CURLINFO_RETRY_AFTER, &seconds);
    result->retry_after_ms = MIN(MAX(seconds, 0), 3600) * 1000;
    curl_easy_getinfo(transfer->easy, CURLINFO_OS_ERRNO, &cause);
    if (code == CURLE_OK)
        curl_easy_getinfo(transfer->easy, CURLINFO_RESPONSE_CODE, &result->status);
    else if (code == CURLE_WRITE_ERROR)
        error_set(&result->error, "the reply is larger than %zu bytes", transfer->reply_limit);
    else if (code == CURLE_SSL_PINNEDPUBKEYNOTMATCH)
        error_set(&result->error, "it does not hold the cluster key whose public half we have");
    else if (code == CURLE_INTERFACE_FAILED)
        error_set(&result->error,
                  "cannot bind a port below 1024, which takes CAP_NET_BIND_SERVICE");
    else if (code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE)
        error_set(&result->error, "%s",
                  *transfer->detail ? transfer->detail : curl_easy_strerror(code));
    else
        error_set(&result->error, "%s",
                  code == CURLE_COULDNT_CONNECT && cause ? strerror((int)cause)
                                                         : curl_easy_strerror(code));
}

static void transfer_free(struct transfer *transfer)
{
    curl_easy_cleanup(transfer->easy);
    curl_share_cleanup(transfer->name_cache);
    curl_slist_free_all(transfer->addresses);
    curl_slist_free_all(transfer->server);
    curl_slist_free_all(transfer->headers);
    curl_free(transfer->port);
    buf_free(&transfer->result.body);
    free(transfer);
}

static void detach(struct transfer *transfer)
{
    lookup_cancel(transfer->lookup);
    curl_multi_remove_handle(transfer->client->multi, transfer->easy);
    TAILQ_REMOVE(&transfer->client->transfers, transfer, link);
}

static void transfer_end(struct transfer *transfer, CURLcode code)
{
    transfer_conclude(transfer, code);
    detach(transfer);
    transfer->done(&transfer->result, transfer->context);
    transfer_free(transfer);
}

/* To libcurl, zero is no limit. */
static long time_left(const struct transfer *transfer, int64_t limit_ms)
{
    return limit_ms ? MAX(transfer->started + limit_ms - clock_ms(), 1) : 0;
}

static void hand_to_curl(struct transfer *transfer)
{
    curl_easy_setopt(transfer->easy, CURLOPT_TIMEOUT_MS, time_left(transfer, transfer->timeout_ms));
    curl_easy_setopt(transfer->easy, CURLOPT_CONNECTTIMEOUT_MS,
                     time_left(transfer, transfer->connect_timeout_ms));
    curl_multi_add_handle(transfer->client->multi, transfer->easy);
}

static void on_addresses(const char *addresses, void *context)
{
    struct transfer *transfer = context;
    transfer->lookup = NULL;
    if (!addresses) {
        transfer_end(transfer, CURLE_COULDNT_RESOLVE_HOST);
        return;
    }
    AUTO_FREE char *entry = xasprintf("*:%s:%s", transfer->port, addresses);
    transfer->addresses = curl_slist_append(NULL, entry);
    curl_easy_setopt(transfer->easy, CURLOPT_RESOLVE, transfer->addresses);
    hand_to_curl(transfer);
}

/* Asks the URL's host for the key's certificate by name, since it may have the site's too. */
static void pin_key(struct transfer *transfer, CURLU *url, const char *host, const uint8_t *key)
{
    CURL *easy = transfer->easy;
    AUTO_FREE char *pin = tls_pin_of(key), *server = xasprintf("::%s:%s", host, transfer->port);
    char *renamed = NULL;
    curl_url_set(url, CURLUPART_HOST, tls_name_of(key).text, 0);
    curl_url_get(url, CURLUPART_URL, &renamed, 0);
    curl_easy_setopt(easy, CURLOPT_URL, renamed);
    curl_free(renamed);
    transfer->server = curl_slist_append(NULL, server);
    curl_easy_setopt(easy, CURLOPT_CONNECT_TO, transfer->server);
    /* The pin is checked whatever the others say, and stands in for every authority and name. */
    if (curl_easy_setopt(easy, CURLOPT_PINNEDPUBLICKEY, pin) != CURLE_OK)
        return;
    curl_easy_setopt(easy, CURLOPT_SSL_VERIFYPEER, 0L);
    curl_easy_setopt(easy, CURLOPT_SSL_VERIFYHOST, 0L);
    curl_easy_setopt(easy, CURLOPT_CAINFO, NULL);
    curl_easy_setopt(easy, CURLOPT_CAPATH, NULL);
}

/* Names are looked up here, because before 7.87 libcurl's timeouts wait for a hung resolver.
 * A URL that does not parse is left for libcurl to refuse. */
static void find_host(struct transfer *transfer, const struct http_call *call)
{
    CURLU *url = curl_url();
    char *host = NULL;
    curl_url_set(url, CURLUPART_URL, call->url, CURLU_GUESS_SCHEME);
    curl_url_get(url, CURLUPART_HOST, &host, 0);
    curl_url_get(url, CURLUPART_PORT, &transfer->port, CURLU_DEFAULT_PORT);
    if (host && call->public_key && !call->ca_file && text_after(call->url, "https://"))
        pin_key(transfer, url, host, call->public_key);
    if (!host || call->unix_socket || *host == '[' || inet_aton(host, NULL))
        hand_to_curl(transfer);
    else
        transfer->lookup = lookup_start(sd_event_source_get_event(transfer->client->sockets), host,
                                        transfer->connect_timeout_ms, on_addresses, transfer);
    curl_free(host);
    curl_url_cleanup(url);
}

static void advance(struct http_client *client, curl_socket_t fd, int events)
{
    int count;
    curl_multi_socket_action(client->multi, fd, events, &count);
    for (CURLMsg *message; (message = curl_multi_info_read(client->multi, &count));) {
        struct transfer *transfer;
        curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, (char **)&transfer);
        transfer_end(transfer, message->data.result);
    }
}

/* The sockets have an epoll of their own, because sd-event polls every ready source again after
 * each one that it dispatches. */
static int on_ready(sd_event_source *source, int fd, uint32_t unused, void *client)
{
    struct epoll_event ready[SOCKETS_PER_TURN];
    int count = epoll_wait(fd, ready, SOCKETS_PER_TURN, 0);
    for (int i = 0; i < count; i++)
        advance(client, ready[i].data.fd,
                (ready[i].events & (EPOLLIN | EPOLLHUP) ? CURL_CSELECT_IN : 0) |
                    (ready[i].events & EPOLLOUT ? CURL_CSELECT_OUT : 0) |
                    (ready[i].events & EPOLLERR ? CURL_CSELECT_ERR : 0));
    return 0;
}

static void on_timeout(void *client)
{
    advance(client, CURL_SOCKET_TIMEOUT, 0);
}

static int watch_socket(CURL *easy, curl_socket_t fd, int what, void *context, void *watch)
{
    struct http_client *client = context;
    int sockets = sd_event_source_get_io_fd(client->sockets);
    uint32_t events = (what & CURL_POLL_IN ? EPOLLIN : 0) | (what & CURL_POLL_OUT ? EPOLLOUT : 0);
    struct epoll_event event = {.events = events, .data.fd = fd};
    if (what == CURL_POLL_REMOVE)
        epoll_ctl(sockets, EPOLL_CTL_DEL, fd, NULL);
    else if (epoll_ctl(sockets, EPOLL_CTL_ADD, fd, &event) != 0)
        epoll_ctl(sockets, EPOLL_CTL_MOD, fd, &event);
    return 0;
}

static int set_timeout(CURLM *multi, long ms, void *context)
{
    struct http_client *client = context;
    if (ms < 0)
        timer_stop(client->timer);
    else
        timer_start(client->timer, ms);
    return 0;
}

struct http_client *http_client_new(sd_event *loop)
{
    struct http_client *client = xcalloc(1, sizeof *client);
    client->sockets = loop_watch(loop, epoll_create1(EPOLL_CLOEXEC), on_ready, client);
    sd_event_source_set_io_fd_own(client->sockets, true);
    sd_event_source_set_priority(client->sockets, SD_EVENT_PRIORITY_IDLE);
    client->multi = curl_multi_init();
    client->timer = timer_new(loop, on_timeout, client);
    TAILQ_INIT(&client->transfers);
    curl_multi_setopt(client->multi, CURLMOPT_SOCKETFUNCTION, watch_socket);
    curl_multi_setopt(client->multi, CURLMOPT_SOCKETDATA, client);
    curl_multi_setopt(client->multi, CURLMOPT_TIMERFUNCTION, set_timeout);
    curl_multi_setopt(client->multi, CURLMOPT_TIMERDATA, client);
    curl_multi_setopt(client->multi, CURLMOPT_MAXCONNECTS, (long)KEPT_CONNECTIONS);
    return client;
}

void http_client_send(struct http_client *client, const struct http_call *call, http_done_fn *done,
                      void *context)
{
    struct transfer *transfer = transfer_new(call);
    transfer->client = client;
    transfer->done = done;
    transfer->context = context;
    TAILQ_INSERT_TAIL(&client->transfers, transfer, link);
    find_host(transfer, call);
}

void http_client_free(struct http_client *client)
{
    if (!client)
        return;
    for (struct transfer *transfer; (transfer = TAILQ_FIRST(&client->transfers));) {
        detach(transfer);
        transfer_free(transfer);
    }
    curl_multi_cleanup(client->multi);
    sd_event_source_disable_unref(client->sockets);
    timer_free(client->timer);
    free(client);
}

static void keep_result(struct http_result *result, void *kept)
{
    *(struct http_result *)kept = *result;
    result->body = (struct buf){0};
}

void http_call_wait(const struct http_call *call, struct http_result *result)
{
    CLEANUP(sd_event_unrefp) sd_event *loop = NULL;
    if (sd_event_default(&loop) < 0)
        abort();
    struct http_client *client = http_client_new(loop);
    http_client_send(client, call, keep_result, result);
    while (!TAILQ_EMPTY(&client->transfers))
        if (sd_event_run(loop, UINT64_MAX) < 0)
            abort();
    http_client_free(client);
}

char *http_url_secured(const char *url)
{
    const char *rest = strstr(url, "://");
    return xasprintf("https://%s", rest ? rest + strlen("://") : url);
}

void query_add(struct buf *url, const char *name, const char *value)
{
    char *escaped = curl_easy_escape(NULL, value, 0);
    buf_printf(url, "&%s=%s", name, escaped);
    curl_free(escaped);
}
