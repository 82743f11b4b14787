/* Who may use a route. */
#include "listener.h"
#include "smwarden/base/log.h"

#include <strings.h>

enum {
    WARNING_GAP_MS = 60000
};

struct token_check {
    struct run run;
    struct request *request;
    const struct api_route *route;
    char *given;
    struct error trouble;
};

static bool is_token(struct token_check *job, const char *path)
{
    AUTO_FREE char *token = path ? secret_load(path, &job->trouble) : NULL;
    return token && secret_equal(job->given, token);
}

/* Read for each request, so that a token can be replaced or revoked at any time. */
static void read_tokens(void *context)
{
    struct token_check *job = context;
    const struct config *config = job->run.in.config;
    if (is_token(job, config->api.token_file))
        job->request->granted = ACCESS_ADMIN;
    else if (is_token(job, config->api.job_token_file))
        job->request->granted = ACCESS_JOBS;
}

static void proceed(struct request *request, const struct api_route *route, unsigned status,
                    const char *denial)
{
    bool needs_token = route->access == ACCESS_JOBS || route->access == ACCESS_ADMIN;
    request->denial.status = status;
    error_set(&request->denial.failure, "%s", denial);
    if (!needs_token || request_admit(request, route->access))
        request_dispatch(request);
}

static void tokens_read(void *context)
{
    static int64_t quiet_until; /* or anybody could fill the log */
    struct token_check *job = context;
    if (*job->trouble.text && clock_ms() >= quiet_until) {
        quiet_until = clock_ms() + WARNING_GAP_MS;
        log_warning("%s", job->trouble.text);
    }
    free(job->given);
    if (job->request->granted)
        proceed(job->request, job->route, 403, "this token is for jobs only");
    else
        proceed(job->request, job->route, 401, "the token is wrong");
}

void access_check(struct listener *listener, struct request *request, const struct api_route *route)
{
    const char *header = http_header(request->http, "Authorization") ?: "";
    bool has_token = strncasecmp(header, "Bearer ", strlen("Bearer ")) == 0;
    bool wants_token =
        route->access == ACCESS_JOBS || route->access == ACCESS_ADMIN || route->reads_token;
    if (listener->kind == LISTEN_CONTROL) {
        request->granted = ACCESS_ADMIN;
        http_trust(request->http);
    }
    if (request->granted || !has_token || !wants_token) {
        proceed(request, route, 401, "this needs the control socket or a bearer token");
    } else if (listener->node->config->api.tls_listen && listener->kind == LISTEN_PLAIN) {
        proceed(request, route, 403, "tokens are accepted over HTTPS only");
    } else if (runner_hangs(&listener->token_reader)) {
        proceed(request, route, 503, "the token's file cannot be read, since its disk hangs");
    } else {
        struct token_check job = {.request = request, route, xstrdup(header + strlen("Bearer "))};
        RUN(listener, token_reader, read_tokens, tokens_read, job);
    }
}
