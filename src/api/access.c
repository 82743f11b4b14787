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
    char *given;
    struct error trouble;
};

static bool needs_credential(const struct api_route *route)
{
    return route->access >= ACCESS_READ && route->access <= ACCESS_ADMIN;
}

/* `denial` is the answer if the sender turns out to lack what it needs. */
static void proceed(struct request *request, unsigned status, const char *denial)
{
    const struct api_route *route = route_at(request->route, NULL);
    request->denial.status = status;
    error_set(&request->denial.failure, "%s", denial);
    if (!needs_credential(route) || request_admit(request, route->access))
        request_dispatch(request);
}

static void proceed_with_token(struct request *request)
{
    if (request->granted.access == ACCESS_OPEN)
        proceed(request, 401, "the token is wrong");
    else if (request->granted.access == ACCESS_READ)
        proceed(request, 403, "this token is for reading only");
    else
        proceed(request, 403, "this token is for jobs only");
}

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
    struct grant *granted = &job->request->granted;
    if (is_token(job, config->api.token_file)) {
        granted->access = ACCESS_ADMIN;
    } else if (is_token(job, config->api.job_token_file)) {
        granted->access = ACCESS_JOBS;
        TEXT_COPY(granted->source, config->api.job_token_source);
    }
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
    proceed_with_token(job->request);
}

static bool is_made_from_key(const struct node *node, const char *given, struct token *token)
{
    for (int i = 0; i < node->keyring.count; i++)
        if (token_read(&node->keyring.keys[i], given, token))
            return true;
    return false;
}

static void take_token(struct request *request, const struct token *token)
{
    static const enum access granted[TOKEN_ROLES] = {ACCESS_READ, ACCESS_JOBS, ACCESS_ADMIN};
    LIST_EACH(id, &request->node->config->api.revoked_tokens) {
        if (text_equal(*id, token->id)) {
            proceed(request, 401, "the token has been revoked");
            return;
        }
    }
    request->granted.access = granted[token->role];
    TEXT_COPY(request->granted.source, token->source);
    proceed_with_token(request);
}

static void check_token(struct listener *listener, struct request *request, const char *given)
{
    struct token token;
    if (!http_is_encrypted(request->http)) {
        proceed(request, 403,
                "tokens are accepted over HTTPS only; use https:// on this same port");
    } else if (is_made_from_key(request->node, given, &token)) {
        take_token(request, &token);
    } else if (runner_hangs(&listener->token_reader)) {
        proceed(request, 503, "the token's file cannot be read, since its disk hangs");
    } else {
        struct token_check job = {.request = request, xstrdup(given)};
        RUN(listener, token_reader, read_tokens, tokens_read, job);
    }
}

void access_check(struct listener *listener, struct request *request, const struct api_route *route)
{
    const char *header = http_header(request->http, "Authorization") ?: "";
    bool has_token = strncasecmp(header, "Bearer ", strlen("Bearer ")) == 0;
    if (listener->kind == LISTEN_CONTROL) {
        request->granted.access = ACCESS_ADMIN;
        http_trust(request->http);
        request_dispatch(request);
    } else if (has_token && (needs_credential(route) || route->reads_token)) {
        check_token(listener, request, header + strlen("Bearer "));
    } else {
        proceed(request, 401,
                "this needs root on a member, or a token; see: smwarden token --help");
    }
}
