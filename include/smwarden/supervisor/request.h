/* Routes, and the requests that they serve. A request comes from a client or, sealed, from another
 * member, and its handler need not know which. */
#pragma once

#include "smwarden/base/registry.h"
#include "smwarden/net/token.h"
#include "smwarden/supervisor/runner.h"

/* The control socket and an admin token allow all that a token can. */
enum access {
    ACCESS_OPEN,
    ACCESS_READ,         /* a read token, or api.open_reads: for what names a job or a tenant */
    ACCESS_JOBS,         /* a job token, for its own source; the handler sees to that */
    ACCESS_READ_OR_JOBS, /* either of those */
    ACCESS_ADMIN,
    ACCESS_PEER,   /* the handler checks the cluster key's seal or signature itself */
    ACCESS_HOST,   /* as ACCESS_JOBS, or the agent of the host concerned; the handler checks */
    ACCESS_MEMBER, /* only members can ask, so clients find no such route */
};

/* What a request's sender has shown. */
struct grant {
    enum access access;                    /* OPEN, READ, JOBS or ADMIN */
    char source[TOKEN_SOURCE_LONGEST + 1]; /* empty but for JOBS */
};

struct request;

struct api_route {
    const char *method;
    const char *path; /* one that ends in '/' and is not "/" also serves what lies below it */
    enum access access;
    /* Answers exactly once, at once or later. `state` is the service's. */
    void (*handle)(void *state, struct request *request);
    const char *summary;
    /* Unless zero, a client's request goes to node_acting_leader, which has so long to answer.
     * Without one the handler runs here. */
    int64_t on_leader_ms;
    bool raw_body;    /* the handler reads `data` itself */
    bool reads_token; /* the handler calls request_admit or request_may */
};

struct route_table {
    const struct service *service;
    const struct api_route *routes;
    size_t count;
};

/* Adds the routes of a file, as initializers of struct api_route, to those served. */
#define ROUTES(service, ...)                                                         \
    static const struct api_route routes_[] = {__VA_ARGS__};                         \
    static const struct route_table table_ = {service, routes_, ARRAY_LEN(routes_)}; \
    REGISTER(routes, table_)

size_t route_count(void);
/* Counts from zero, and gives NULL after the last. */
const struct api_route *route_at(size_t index, const struct service **service);
/* The index of the route for this path and method; failing that of one for the path; or SIZE_MAX.
 */
size_t route_find(const char *method, const char *path, bool for_member);

struct answer {
    unsigned status; /* zero if the member was not asked */
    struct short_text type;
    struct buf body;
    struct error failure; /* empty unless it refused, or did not answer */
};
/* It may keep the body with buf_take. */
typedef void answer_fn(struct answer *answer, void *context);

struct request {
    const struct node *node;
    struct http_request *http; /* NULL if a member asks */
    char *path;
    json_t *query;          /* an object of strings */
    const struct buf *data; /* the body */
    json_t *body;           /* the same as an object, unless the route says `raw_body` */
    struct grant granted;
    bool reads_are_open;
    struct answer denial; /* for want of more */
    /* The rest is request.c's. */
    size_t route;
    struct buf own_data;
    answer_fn *done;
    void *context;
    struct answer answer;
    bool deferred;
};

/* For the API. Takes over `query`; `data` must last until `done` has run. */
struct request *request_new(const struct node *node, size_t route, const char *path, json_t *query,
                            const struct buf *data, answer_fn *done, void *context);
void request_dispatch(struct request *request);
/* Serves the requests of other members. */
void requests_open(const struct node *node);

/* Each reply ends the request. */
void reply(struct request *request, unsigned status, const char *type, const void *data,
           size_t size);
/* 200. Takes the contents of `text`. */
void reply_text(struct request *request, const char *type, struct buf *text);
/* Takes over `body`. */
void reply_json_with(struct request *request, unsigned status, json_t *body);
/* The same with 200. */
void reply_json(struct request *request, json_t *body);
/* The same for a body that can take megabytes, and that nothing changes any more. */
void reply_large(struct request *request, json_t *body);
/* {"error": "..."} */
void refuse(struct request *request, unsigned status, const char *format, ...) PRINTF_LIKE(3);
/* Answers the request in `context` with 202 and the task, or else with 409 and the refusal. */
task_answer_fn reply_task;
/* Answers the request in `context` as a member has answered. */
answer_fn reply_alike;
/* Answers as journal_search does, to a body in the form of journal_query_fields. */
void reply_with_search(struct request *request, struct journal *journal);
#define JOB_RECORDS_PATH "/v1/job-history/records" /* such a route */
#define JSON_TYPE "application/json"
#define METRICS_TYPE "text/plain; version=0.0.4; charset=utf-8"

/* Goes on in `serve` on a thread, which must reply before it returns. The requests of one route
 * take turns. Takes over `material`, which may be NULL. */
typedef void deferred_fn(struct request *request, const struct run *run, json_t *material);
void request_defer(struct request *request, deferred_fn *serve, json_t *material);

/* NULL where absent. */
const char *request_parameter(const struct request *request, const char *name);
/* What follows the route's own path. */
const char *request_subject(const struct request *request);
/* Each of these refuses the request if it fails. A parameter that is absent changes nothing. */
bool request_number(struct request *request, const char *name, uint64_t *value);
bool request_time(struct request *request, const char *name, int64_t *wall_ms);
/* `members` lists those that the body may have, such as "name:s force:b count:i". Any may be null.
 */
bool request_takes_only(struct request *request, const char *members);
bool request_admit(struct request *request, enum access access);
/* The same question, with no refusal. */
bool request_may(const struct request *request, enum access access);
#define WITHHELD_TEXT "the details need a token"
/* A body as a JSON object, or an empty one if there is no body. The caller owns the reference. */
json_t *request_parse(const struct buf *data, struct error *error);

/* A request of our own. */
struct question {
    const char *method, *path;
    const json_t *body; /* may be NULL */
    int64_t timeout_ms;
    const json_t *query;
    const struct buf *data;       /* in place of `body` */
    const struct request *relays; /* a client's, which gets no more than it would here */
};

/* `member` may be this one, and `done` may then run before this returns. It fails early if the
 * member falls silent. */
void ask_member(const struct node *node, int member, struct question question, answer_fn *done,
                void *context);
/* `answers` has MAX_MEMBERS, by member. `done` takes them over, and ends with answers_free. */
typedef void answers_fn(struct answer *answers, void *context);
/* Asks each member whose bit is set, and that is heard. The others among them fail at once. */
void ask_members(const struct node *node, unsigned members, struct question question,
                 answers_fn *done, void *context);
#define ALL_MEMBERS (~0u)
/* The body as JSON, or NULL after a failure. Slow if it is large. The caller owns it. */
json_t *answer_json(struct answer *answer);
void answers_free(struct answer *answers);
