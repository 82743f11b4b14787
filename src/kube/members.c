#include "members.h"

#include "smwarden/base/clock.h"
#include "smwarden/kube/object.h"
#include "smwarden/net/key.h"

enum {
    CONNECT_MS = 2000,
    READ_MS = 10000,
    WRITE_MS = 35000,
    POLL_MS = 100,
    EXPORT_MS = 120000,
    LARGEST_REPLY = 256 << 20,
    PENDING = 202
};

struct call {
    struct kube *kube;
    const char *method;
    char *path;
    struct buf body;
    bool export;
    member_answer_fn *answer;
    void *context;

    size_t first, tried;
    struct buf failures;
    struct buf result_path; /* of an export that the member has accepted */
    int64_t deadline;
    struct timer *timer;
};

static size_t member_of(const struct call *call)
{
    return (call->first + call->tried) % call->kube->options.members.count;
}

static void end(struct call *call, const struct buf *body)
{
    call->answer(body, body ? NULL : buf_text(&call->failures), call->context);
    timer_free(call->timer);
    buf_free(&call->body);
    buf_free(&call->failures);
    buf_free(&call->result_path);
    free(call->path);
    free(call);
}

static void on_result(struct http_result *result, void *context)
{
    struct call *call = context;
    const word_list *members = &call->kube->options.members;
    if (result->status == 200) {
        call->kube->member = member_of(call);
        end(call, &result->body);
        return;
    }
    if (result->status == PENDING && call->export && !call->result_path.size) {
        buf_puts(&call->result_path, "/v1/topology?");
        query_add(&call->result_path, "uid", buf_text(&result->body));
        call->deadline = clock_ms() + EXPORT_MS;
    }
    if (result->status == PENDING && clock_ms() < call->deadline) {
        timer_start(call->timer, POLL_MS);
        return;
    }
    buf_printf(&call->failures, "%s%s: %s", call->tried ? "; " : "",
               members->items[member_of(call)],
               result->status == PENDING ? "the export takes too long" : kube_failure(result).text);
    buf_free(&call->result_path);
    if (++call->tried < members->count)
        timer_start(call->timer, 0);
    else
        end(call, NULL);
}

static int64_t patience_ms(const struct call *call, bool writing)
{
    if (writing)
        return WRITE_MS;
    return text_after(call->path, EXPORTS_PATH) ? EXPORT_MS : READ_MS;
}

static void attempt(void *context)
{
    struct call *call = context;
    const struct kube_options *options = &call->kube->options;
    bool polling = call->result_path.size, writing = !call->export && call->body.size;
    struct error error;
    uint8_t key[KEY_SIZE];
    /* Both are read each time, since the kubelet replaces them in place. */
    AUTO_FREE char *token =
        options->token_file ? kube_token_read(options->token_file, &error) : NULL;
    if ((options->token_file && !token) ||
        (options->public_key_file && !key_load_public(options->public_key_file, key, &error))) {
        buf_puts(&call->failures, error.text);
        end(call, NULL);
        return;
    }
    AUTO_FREE char *url = xasprintf("%s%s", options->members.items[member_of(call)],
                                    polling ? call->result_path.data : call->path);
    http_client_send(call->kube->http,
                     &(struct http_call){.method = polling ? "GET" : call->method,
                                         .url = url,
                                         .bearer_token = token,
                                         .ca_file = options->ca_file,
                                         .public_key = options->public_key_file ? key : NULL,
                                         .body = polling ? NULL : call->body.data,
                                         .body_size = call->body.size,
                                         .timeout_ms = patience_ms(call, writing),
                                         .connect_timeout_ms = CONNECT_MS,
                                         .reply_limit = LARGEST_REPLY},
                     on_result, call);
}

static void begin(struct call wanted, const json_t *body)
{
    struct call *call = xmemdup(&wanted, sizeof wanted);
    call->first = call->kube->member;
    call->timer = timer_new(call->kube->loop, attempt, call);
    if (body)
        json_write(&call->body, body);
    timer_start(call->timer, 0);
}

void members_call(struct kube *kube, const char *method, const char *path, const json_t *body,
                  member_answer_fn *answer, void *context)
{
    begin((struct call){kube, method, xstrdup(path), .answer = answer, .context = context}, body);
}

void members_export(struct kube *kube, const json_t *request, member_answer_fn *answer,
                    void *context)
{
    begin((struct call){kube, "POST", xstrdup("/v1/generate"), .export = true, .answer = answer,
                        .context = context},
          request);
}

json_t *members_object(struct kube *kube, const char *part, const struct buf *body,
                       const char *failure)
{
    struct error error;
    json_t *object = body ? json_read(body->data, body->size, &error) : NULL;
    if (!object)
        kube_failing(kube, part, "%s", body ? error.text : failure);
    return object;
}
