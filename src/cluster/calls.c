/* A call is a sealed line of JSON followed by the data; its reply is a sealed '+' or '-'
 * followed by the data or the failure. */
#include "links.h"

enum {
    REPLY_LIMIT = 128 << 20,
    CONNECT_TIMEOUT_MS = 2000
};

struct outgoing {
    struct peers *peers;
    char *reply_kind;
    peer_reply_fn *done;
    void *context;
};

struct incoming {
    struct peer_call call;
    struct peers *peers;
    struct http_request *request;
    char *reply_kind;
};

static char *reply_kind(uint64_t boot, uint64_t serial)
{
    return xasprintf("reply-%" PRIu64 "-%" PRIu64, boot, serial);
}

static void on_reply(struct http_result *result, void *context)
{
    AUTO_FREE struct outgoing *call = context;
    AUTO_FREE char *kind = call->reply_kind;
    AUTO_BUF struct buf plain = {0};
    if (!result->status)
        call->done(NULL, result->error.text, call->context);
    else if (result->status != 200 ||
             !peers_open(call->peers, kind, result->body.data, result->body.size, &plain) ||
             !plain.size)
        call->done(NULL, "the member did not accept the call", call->context);
    else if (plain.data[0] != '+')
        call->done(NULL, plain.data + 1, call->context);
    else
        call->done(&(struct buf){plain.data + 1, plain.size - 1, 0}, NULL, call->context);
}

void peers_call(struct peers *peers, int member, const char *method, const void *data, size_t size,
                int64_t timeout_ms, peer_reply_fn *done, void *context)
{
    const struct peer *peer = &peers->members[member];
    uint64_t serial = ++peers->last_serial;
    json_auto_t *header = json_pack(
        "{si ss sI sI sI ss}", "protocol", PROTOCOL, "from", peers->members[peers->self].name,
        "boot", (json_int_t)peers->boot, "to_boot", (json_int_t)peer->session.last.boot, "serial",
        (json_int_t)serial, "method", method);
    AUTO_BUF struct buf plain = {0}, sealed = {0};
    json_write(&plain, header);
    buf_puts(&plain, "\n");
    buf_add(&plain, data, size);
    peers_seal(peers, "call", member, &plain, &sealed);

    struct outgoing *call = xcalloc(1, sizeof *call);
    *call = (struct outgoing){peers, reply_kind(peers->boot, serial), done, context};
    AUTO_FREE char *url = xasprintf("http://%s" PEER_CALL_PATH, peer->address);
    /* A kept connection could have libcurl send the call twice, and the second be refused. */
    struct http_call request = {.url = url,
                                .content_type = "application/octet-stream",
                                .body = sealed.data,
                                .body_size = sealed.size,
                                .timeout_ms = timeout_ms,
                                .connect_timeout_ms = CONNECT_TIMEOUT_MS,
                                .reply_limit = REPLY_LIMIT,
                                .close = true};
    http_client_send(peers->client, &request, on_reply, call);
}

void peers_provide(struct peers *peers, const char *method, peer_method_fn *serve, void *context)
{
    *LIST_ADD(&peers->methods) = (struct peer_method){method, serve, context};
}

static void finish(struct peer_call *call, const char *sign, const void *data, size_t size)
{
    AUTO_FREE struct incoming *incoming = (struct incoming *)call;
    AUTO_BUF struct buf plain = {0}, sealed = {0};
    buf_puts(&plain, sign);
    buf_add(&plain, data, size);
    peers_seal(incoming->peers, incoming->reply_kind, call->from, &plain, &sealed);
    http_reply(incoming->request, 200, "application/octet-stream", sealed.data, sealed.size);
    buf_free(&call->data);
    free(incoming->reply_kind);
}

void peer_answer(struct peer_call *call, const void *data, size_t size)
{
    finish(call, "+", data, size);
}

void peer_fail(struct peer_call *call, const char *format, ...)
{
    char text[1024];
    TEXT_FORMAT(text, format);
    finish(call, "-", text, strlen(text));
}

void peers_serve(struct peers *peers, struct http_request *request)
{
    AUTO_BUF struct buf plain = {0};
    bool opened =
        peers_open(peers, "call", http_body(request)->data, http_body(request)->size, &plain);
    const char *newline = opened ? memchr(plain.data, '\n', plain.size) : NULL;
    json_auto_t *header = newline ? json_read(plain.data, newline - plain.data, NULL) : NULL;
    int from = header ? peers_sender(peers, header) : -1;
    uint64_t boot = json_get_int(header, "boot"), serial = json_get_int(header, "serial");
    if (from < 0 || (uint64_t)json_get_int(header, "to_boot") != peers->boot ||
        !session_accept_call(&peers->members[from].session, boot, serial)) {
        peers->rejected.stale += from >= 0;
        http_reply_error(request, 401, "not a fresh call from a member");
        return;
    }
    http_trust(request);
    struct incoming *incoming = xcalloc(1, sizeof *incoming);
    *incoming = (struct incoming){.call.from = from,
                                  .peers = peers,
                                  .request = request,
                                  .reply_kind = reply_kind(boot, serial)};
    buf_add(&incoming->call.data, newline + 1, plain.data + plain.size - newline - 1);
    LIST_EACH(method, &peers->methods) {
        if (text_equal(method->name, json_get_text(header, "method"))) {
            method->serve(&incoming->call, method->context);
            return;
        }
    }
    peer_fail(&incoming->call,
              "%s runs smwarden " SMWARDEN_VERSION
              ", and takes this only from that release; ask it directly",
              peers->members[peers->self].name);
}
