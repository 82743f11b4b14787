/* What the parts of smwarden-kube share. Each is started once and lasts as long as the process.
 * None acts on events: it compares what is with what should be, so any step may fail or repeat. */
#pragma once

#include "smwarden/base/text.h"
#include "smwarden/kube/options.h"
#include "smwarden/net/http_client.h"

enum {
    /* Changes that come within this time are handled together. */
    KUBE_GATHER_MS = 200,
    KUBE_RETRY_MS = 2000
};

struct kube {
    sd_event *loop;
    struct kube_options options;
    struct http_client *http;
    struct apiserver *apiserver;
    size_t member;                  /* the one to ask first */
    json_t *problems;               /* by part: why it last failed, or "" */
    struct tls_identity *identity;  /* the webhook's */
    bool lacks_rules, is_untrusted; /* either keeps the webhook from being ready */
    uint64_t writes, lists, pods_colored, pods_guessed;
    size_t jobs;
};

/* The state of a part, for the log and the metrics. Only changes are logged. */
void kube_failing(struct kube *kube, const char *part, const char *format, ...) PRINTF_LIKE(3);
void kube_working(struct kube *kube, const char *part);
/* Serves /healthz, /readyz and /metrics. */
bool kube_health_start(struct kube *kube, struct error *error);

/* Reads a bearer token, which may have been replaced since the last call. The caller frees it. */
char *kube_token_read(const char *path, struct error *error);
/* Why a call failed, in the words of the server if it gave any. */
struct error kube_failure(const struct http_result *result);
