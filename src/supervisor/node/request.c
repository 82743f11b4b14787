/* From a request to its handler, and the reply. */
#include "smwarden/supervisor/request.h"
#include "attachments.h"

enum {
    CONTAINER_LIMIT = 131072,
    PARSED_ON_LOOP = 64 * 1024
};

REGISTRY(routes, struct route_table);

size_t route_count(void)
{
    size_t count = 0;
    REGISTRY_EACH(table, routes)
        count += (*table)->count;
    return count;
}

const struct api_route *route_at(size_t index, const struct service **service)
{
    REGISTRY_EACH(table, routes) {
        if (service)
            *service = (*table)->service;
        if (index < (*table)->count)
            return &(*table)->routes[index];
        index -= (*table)->count;
    }
    return NULL;
}

static bool serves(const struct api_route *route, const char *path)
{
    bool has_subject = strlen(route->path) > 1 && text_ends_with(route->path, "/");
    return has_subject ? text_after(path, route->path) != NULL : text_equal(path, route->path);
}

size_t route_find(const char *method, const char *path, bool for_member)
{
    size_t found = SIZE_MAX;
    const struct api_route *route;
    for (size_t i = 0; (route = route_at(i, NULL)); i++) {
        if (!serves(route, path) || (route->access == ACCESS_MEMBER && !for_member))
            continue;
        if (text_equal(route->method, method))
            return i;
        found = i;
    }
    return found;
}

struct request *request_new(const struct node *node, size_t route, const char *path, json_t *query,
                            const struct buf *data, answer_fn *done, void *context)
{
    struct request request = {node, NULL,           xstrdup(path), query,
                              data, .route = route, .done = done,  .context = context};
    request.reads_are_open = node->config->api.open_reads;
    return xmemdup(&request, sizeof request);
}

static void send_reply(struct request *request)
{
    request->done(&request->answer, request->context);
    buf_free(&request->answer.body);
    buf_free(&request->own_data);
    json_decref(request->query);
    json_decref(request->body);
    free(request->path);
    free(request);
}

/* Takes the contents of `text`. */
static void end(struct request *request, unsigned status, const char *type, struct buf *text)
{
    request->answer.status = status;
    request->answer.body = *text;
    *text = (struct buf){0};
    TEXT_COPY(request->answer.type.text, type);
    if (!request->deferred)
        send_reply(request);
}

void reply_json_with(struct request *request, unsigned status, json_t *body)
{
    struct buf text = {0};
    json_write(&text, body);
    buf_puts(&text, "\n");
    json_decref(body);
    end(request, status, JSON_TYPE, &text);
}

void reply(struct request *request, unsigned status, const char *type, const void *data,
           size_t size)
{
    struct buf text = {0};
    buf_add(&text, data, size);
    end(request, status, type, &text);
}

void reply_text(struct request *request, const char *type, struct buf *text)
{
    end(request, 200, type, text);
}

void reply_json(struct request *request, json_t *body)
{
    reply_json_with(request, 200, body);
}

void refuse(struct request *request, unsigned status, const char *format, ...)
{
    char text[1024];
    TEXT_FORMAT(text, format);
    TEXT_COPY(request->answer.failure.text, text);
    reply_json_with(request, status, json_pack("{so}", "error", json_text(text)));
}

void reply_task(const struct task *task, const struct error *refusal, void *request)
{
    if (task)
        reply_json_with(request, 202, task_to_json(task));
    else
        refuse(request, 409, "%s", refusal->text);
}

void reply_alike(struct answer *answer, void *request)
{
    if (*answer->type.text)
        end(request, answer->status, answer->type.text, &answer->body);
    else
        refuse(request, answer->status, "%s", answer->failure.text);
}

static void reply_found(const struct buf *found, void *request)
{
    reply(request, 200, JSON_TYPE, found->data, found->size);
}

void reply_with_search(struct request *request, struct journal *journal)
{
    struct journal_query query;
    fields_from_json(journal_query_fields, request->body, &query);
    query.limit = MIN(query.limit, JOURNAL_MOST_FOUND);
    query.after = json_get_int(json_object_get(request->body, "cursors"),
                               node_name(request->node, request->node->self));
    journal_search(journal, &query, reply_found, request);
}

struct deferral {
    struct run run;
    struct request *request;
    deferred_fn *serve;
    json_t *material;
};

static void serve_deferred(void *context)
{
    struct deferral *job = context;
    job->serve(job->request, &job->run, job->material);
    json_decref(job->material);
}

static void handle(struct request *request)
{
    const struct service *service;
    const struct api_route *route = route_at(request->route, &service);
    route->handle(node_state_of(request->node, service), request);
}

/* Only the reading of a body leaves the request unanswered. */
static void resume(void *context)
{
    struct request *request = ((struct deferral *)context)->request;
    request->deferred = false;
    (request->answer.status ? send_reply : handle)(request);
}

void request_defer(struct request *request, deferred_fn *serve, json_t *material)
{
    struct deferral job = {.request = request, serve, material};
    request->deferred = true;
    runner_add(&request->node->attached->by_route[request->route],
               (struct run){request->node, NULL, serve_deferred, resume, true}, &job, sizeof job);
}

static void write_large(struct request *request, const struct run *run, json_t *body)
{
    reply_json(request, json_incref(body));
}

void reply_large(struct request *request, json_t *body)
{
    request_defer(request, write_large, body);
}

json_t *request_parse(const struct buf *data, struct error *error)
{
    json_t *json = data->size ? json_read_bounded(data->data, data->size, CONTAINER_LIMIT, error)
                              : json_object();
    if (!json || json_is_object(json))
        return json;
    json_decref(json);
    return FAIL_NULL(error, "the body must be a JSON object");
}

static void read_body(struct request *request, const struct run *run, json_t *nothing)
{
    struct error error;
    if (!(request->body = request_parse(request->data, &error)))
        refuse(request, 400, "%s", error.text);
}

void request_dispatch(struct request *request)
{
    const struct node *node = request->node;
    const struct service *service;
    const struct api_route *route = route_at(request->route, &service);
    int leader = route->on_leader_ms && request->http ? node_acting_leader(node) : NOBODY;
    bool has_json = !route->raw_body && !text_equal(route->method, "GET");
    struct error error;
    if (node->config->fabric == FABRIC_ROCE && service && !node_state_of(node, service))
        refuse(request, 404, "that needs an InfiniBand subnet, and this cluster has fabric: roce");
    else if (leader != NOBODY && leader != node->self)
        ask_member(node, leader,
                   (struct question){route->method, request->path, NULL, route->on_leader_ms,
                                     request->query, request->data, request},
                   reply_alike, request);
    else if (has_json && request->data->size > PARSED_ON_LOOP)
        request_defer(request, read_body, NULL);
    else if (has_json && !(request->body = request_parse(request->data, &error)))
        refuse(request, 400, "%s", error.text);
    else
        handle(request);
}

const char *request_parameter(const struct request *request, const char *name)
{
    return json_string_value(json_object_get(request->query, name));
}

const char *request_subject(const struct request *request)
{
    return text_after(request->path, route_at(request->route, NULL)->path);
}

bool request_time(struct request *request, const char *name, int64_t *wall_ms)
{
    const char *text = request_parameter(request, name);
    if (!text || clock_parse(text, clock_wall_ms(), false, wall_ms))
        return true;
    refuse(request, 400, "%s must be a time such as " CLOCK_EXAMPLES, name);
    return false;
}

bool request_number(struct request *request, const char *name, uint64_t *value)
{
    const char *text = request_parameter(request, name);
    if (!text || (text_to_u64(text, value) && *value <= INT64_MAX))
        return true;
    refuse(request, 400, "%s must be a whole number", name);
    return false;
}

bool request_takes_only(struct request *request, const char *members)
{
    AUTO_FREE char *known = xasprintf(" %s", members);
    const char *name;
    json_t *value;
    json_object_foreach(request->body, name, value) {
        AUTO_FREE char *entry = xasprintf(" %s:", name);
        const char *found = strchr(name, ' ') ? NULL : strstr(known, entry),
                   *type = found ? found + strlen(entry) : "";
        if (found && (json_is_null(value) || (*type == 's'   ? json_is_string(value)
                                              : *type == 'b' ? json_is_boolean(value)
                                                             : json_is_integer(value))))
            continue;
        refuse(request, 400, "\"%.60s\" %s", name,
               !found         ? "is not taken here"
               : *type == 's' ? "must be a string"
               : *type == 'b' ? "must be true or false"
                              : "must be a whole number");
        return false;
    }
    return true;
}

bool request_may(const struct request *request, enum access access)
{
    enum access granted = request->granted.access;
    if (access == ACCESS_READ_OR_JOBS)
        access = granted == ACCESS_JOBS ? ACCESS_JOBS : ACCESS_READ;
    return granted == ACCESS_ADMIN || granted == access ||
           (access == ACCESS_READ && request->reads_are_open);
}

bool request_admit(struct request *request, enum access access)
{
    if (!request_may(request, access)) {
        refuse(request, request->denial.status, "%s", request->denial.failure.text);
        return false;
    }
    if (request->http && request_may(request, ACCESS_JOBS))
        http_trust(request->http);
    return true;
}
