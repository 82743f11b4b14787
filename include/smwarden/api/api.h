/* HTTP on the member's address and on the control socket. A route is declared in its own file,
 * with ROUTE. */
#pragma once

#include "smwarden/base/queue.h"
#include "smwarden/base/registry.h"
#include "smwarden/supervisor/supervisor.h"

/* What the routes serve. */
struct backend {
    struct supervisor *supervisor;
    struct node *node;
    struct tracking *topology;
    struct work_queue *exports;
    struct topograph_jobs *topograph;
    struct qos_service *qos;
    struct link_service *links;
    struct doctor *doctor;
    struct history *history;
};

struct topograph_jobs *topograph_jobs_new(sd_event *loop);

enum access {
    ACCESS_OPEN,  /* reads */
    ACCESS_JOBS,  /* the job token, the full token, or the control socket */
    ACCESS_ADMIN, /* the full token or the control socket */
    ACCESS_PEER,  /* the handler checks the cluster key's seal itself */
    ACCESS_HOST,  /* as ACCESS_JOBS, or the address of the host concerned; the handler checks */
};

struct api_route {
    const char *method;
    const char *path; /* one that ends in '/' and is not "/" also serves what lies below it */
    enum access access;
    /* Answers exactly once, at once or later. */
    void (*handle)(const struct backend *backend, struct http_request *request);
    const char *summary;
};

/* Declares a route and adds it to those served. The fields of an api_route follow `name`. */
#define ROUTE(name, ...)                                \
    static const struct api_route name = {__VA_ARGS__}; \
    REGISTER(routes, name)

struct api;

struct api *api_start(const struct backend *backend, struct error *error);
/* Stops listening. Requests that are still open must not be answered afterwards. */
void api_stop(struct api *api);

/* For a handler whose needs depend on the body. If the request lacks that access, answers it and
 * returns false. */
bool api_admit(struct http_request *request, enum access access);
/* A body as a JSON object, or an empty one if there is no body. The caller owns the reference. */
json_t *api_parse(const struct buf *body, struct error *error);
/* The same for a request, which gets the answer 400 if this returns NULL. */
json_t *api_body(struct http_request *request);
/* Reads a query parameter, if it is there. If it is no whole number, answers 400 and fails. */
bool api_number(struct http_request *request, const char *name, uint64_t *value);
/* For a body that can take megabytes: a thread calls `make`, and writes out the JSON that it hands
 * over. `release`, if given, then runs on the loop. */
typedef json_t *api_make_fn(void *context);
void api_reply_made(struct http_request *request, api_make_fn *make, callback_fn *release,
                    void *context);
/* The same for a body that is at hand, and that nothing changes any more. Takes it over. */
void api_reply_large(struct http_request *request, json_t *body);
/* Answers the request in `context` with 202 and the task, or else with 409 and the refusal. */
task_answer_fn api_reply_task;
