/* What handlers share, to read a request and to answer it. */
#include "doors.h"

enum {
    CONTAINER_LIMIT = 131072
};

json_t *api_parse(const struct buf *body, struct error *error)
{
    json_t *json = body->size ? json_read_bounded(body->data, body->size, CONTAINER_LIMIT, error)
                              : json_object();
    if (!json || json_is_object(json))
        return json;
    json_decref(json);
    return FAIL_NULL(error, "the body must be a JSON object");
}

json_t *api_body(struct http_request *request)
{
    struct error error;
    json_t *json = api_parse(http_body(request), &error);
    if (!json)
        http_reply_error(request, 400, "%s", error.text);
    return json;
}

struct large_reply {
    struct http_request *request;
    api_make_fn *make;
    callback_fn *release;
    void *context;
    struct buf text;
};

static void write_reply(void *context)
{
    struct large_reply *reply = context;
    json_auto_t *body = reply->make(reply->context);
    json_write(&reply->text, body);
    buf_puts(&reply->text, "\n");
}

static void send_reply(void *context)
{
    AUTO_FREE struct large_reply *reply = context;
    AUTO_BUF struct buf text = reply->text;
    if (reply->release)
        reply->release(reply->context);
    http_reply(reply->request, 200, "application/json", text.data, text.size);
}

void api_reply_made(struct http_request *request, api_make_fn *make, callback_fn *release,
                    void *context)
{
    const struct entrance *entrance = http_context(request);
    struct large_reply reply = {request, make, release, context};
    loop_offload(entrance->backend->node->loop, write_reply, send_reply,
                 xmemdup(&reply, sizeof reply));
}

static json_t *hand_over(void *body)
{
    return body;
}

void api_reply_large(struct http_request *request, json_t *body)
{
    api_reply_made(request, hand_over, NULL, body);
}

void api_reply_task(const struct task *task, const struct error *refusal, void *request)
{
    if (task)
        http_reply_json(request, 202, task_to_json(task));
    else
        http_reply_error(request, 409, "%s", refusal->text);
}

bool api_number(struct http_request *request, const char *name, uint64_t *value)
{
    const char *text = http_query(request, name);
    if (!text || (text_to_u64(text, value) && *value <= INT64_MAX))
        return true;
    http_reply_error(request, 400, "%s must be a whole number", name);
    return false;
}
