#include "smwarden/kube/apiserver.h"

#include "smwarden/base/clock.h"
#include "smwarden/base/file.h"

#include <sys/queue.h>

enum {
    AT_ONCE = 8,
    CONNECT_MS = 5000,
    CALL_MS = 30000,
    MOST_TRIES = 5,
    LONGEST_PAUSE_MS = 60000,
    LARGEST_REPLY = 128 << 20
};

struct waiting {
    struct kube *kube;
    const char *method, *content_type;
    char *path;
    struct buf body;
    http_done_fn *done;
    void *context;
    int tries;
    STAILQ_ENTRY(waiting) link;
};

struct apiserver {
    char *token_file, *ca_file, *token;
    size_t running;
    int64_t quiet_until; /* as the server has asked */
    struct timer *resume;
    STAILQ_HEAD(, waiting) queue;
};

/* The kubelet replaces the token every hour or so. */
static bool read_token(struct apiserver *server, struct error *error)
{
    char *token = kube_token_read(server->token_file, error);
    if (token) {
        free(server->token);
        server->token = token;
    }
    return token;
}

static callback_fn start_waiting;

bool apiserver_start(struct kube *kube, struct error *error)
{
    struct apiserver *server = kube->apiserver = xcalloc(1, sizeof *server);
    server->token_file = xasprintf("%s/token", kube->options.account_dir);
    server->ca_file = xasprintf("%s/ca.crt", kube->options.account_dir);
    server->resume = timer_new(kube->loop, start_waiting, server);
    STAILQ_INIT(&server->queue);
    return read_token(server, error) &&
           (file_exists(server->ca_file) || FAIL(error, "there is no %s", server->ca_file));
}

static void send_call(struct kube *kube, const char *path, struct http_call call,
                      http_done_fn *done, void *context)
{
    struct apiserver *server = kube->apiserver;
    AUTO_FREE char *url = xasprintf("%s%s", kube->options.api_server, path);
    read_token(server, NULL); /* or the last one may still do */
    call.url = url;
    call.bearer_token = server->token;
    call.ca_file = server->ca_file;
    call.connect_timeout_ms = CONNECT_MS;
    call.reply_limit = LARGEST_REPLY;
    http_client_send(kube->http, &call, done, context);
}

static http_done_fn on_done;

static void start(struct waiting *waiting)
{
    waiting->kube->apiserver->running++;
    waiting->kube->writes += !text_equal(waiting->method, "GET");
    send_call(waiting->kube, waiting->path,
              (struct http_call){.method = waiting->method,
                                 .content_type = waiting->content_type,
                                 .body = waiting->body.data,
                                 .body_size = waiting->body.size,
                                 .timeout_ms = CALL_MS},
              on_done, waiting);
}

static void start_waiting(void *context)
{
    struct apiserver *server = context;
    for (struct waiting *next;
         (next = STAILQ_FIRST(&server->queue)) && server->running < AT_ONCE;) {
        if (clock_ms() < server->quiet_until) {
            timer_start(server->resume, server->quiet_until - clock_ms());
            return;
        }
        STAILQ_REMOVE_HEAD(&server->queue, link);
        start(next);
    }
}

static void on_done(struct http_result *result, void *context)
{
    struct waiting *ended = context;
    struct apiserver *server = ended->kube->apiserver;
    bool repeats = result->retry_after_ms && ++ended->tries < MOST_TRIES;
    server->running--;
    server->quiet_until =
        MAX(server->quiet_until, clock_ms() + MIN(result->retry_after_ms, LONGEST_PAUSE_MS));
    if (repeats)
        STAILQ_INSERT_HEAD(&server->queue, ended, link);
    start_waiting(server);
    if (repeats)
        return;
    ended->done(result, ended->context);
    free(ended->path);
    buf_free(&ended->body);
    free(ended);
}

void apiserver_send(struct kube *kube, const struct api_request *request, http_done_fn *done,
                    void *context)
{
    struct waiting *waiting = xcalloc(1, sizeof *waiting);
    *waiting = (struct waiting){.kube = kube,
                                .method = request->method ?: "GET",
                                .content_type = request->content_type,
                                .path = xstrdup(request->path),
                                .done = done,
                                .context = context};
    if (request->body)
        json_write(&waiting->body, request->body);
    if (request->urgent && clock_ms() >= kube->apiserver->quiet_until)
        start(waiting);
    else
        STAILQ_INSERT_TAIL(&kube->apiserver->queue, waiting, link);
    start_waiting(kube->apiserver);
}

void apiserver_stream(struct kube *kube, const char *path, int seconds, stream_fn *stream,
                      http_done_fn *done, void *context)
{
    send_call(kube, path,
              (struct http_call){.stream = stream, .timeout_ms = seconds * INT64_C(1000) + CALL_MS},
              done, context);
}
