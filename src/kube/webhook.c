/* The admission webhook. It refuses no Pod, and keeps none waiting for long. */
#include "members.h"
#include "owners.h"
#include "parts.h"
#include "smwarden/base/clock.h"
#include "smwarden/base/file.h"
#include "smwarden/base/log.h"
#include "smwarden/kube/color_pod.h"
#include "smwarden/kube/object.h"
#include "smwarden/net/address.h"
#include "smwarden/net/http_server.h"

#include <gnutls/gnutls.h>

enum {
    /* The chart has the API server wait for 3 s. */
    OWNER_WAIT_MS = 1500,
    OWNER_AGE_MS = 10000,
    RULES_MS = 5000,
    LARGEST_REVIEW = 4 << 20,
    LARGEST_PEM = 1 << 20,
    MOST_WAITING = 512
};

struct review {
    struct http_request *request;
    json_t *body, *claim;
    int64_t deadline;
};

struct webhook {
    struct kube *kube;
    struct coloring coloring;
    struct owners *owners;
    LIST(struct review) waiting; /* for the size of their jobs; oldest first */
    struct timer *impatience, *refresh;
    struct http_server *server;
    struct tls_identity *identity;
    struct digest certificate;
};

static json_t *base64_of(const json_t *value)
{
    AUTO_BUF struct buf text = {0};
    gnutls_datum_t encoded;
    json_write(&text, value);
    if (gnutls_base64_encode2(&(gnutls_datum_t){(void *)text.data, text.size}, &encoded) < 0)
        abort();
    json_t *string = json_stringn((const char *)encoded.data, encoded.size);
    gnutls_free(encoded.data);
    return string;
}

/* Ends the review. */
static void allow(const struct review *review, const json_t *patch, const char *warning)
{
    json_t *response =
        json_pack("{sO sb}", "uid", object_at(review->body, "request.uid"), "allowed", true);
    if (json_array_size(patch))
        json_object_update_new(
            response, json_pack("{ss so}", "patchType", "JSONPatch", "patch", base64_of(patch)));
    if (warning)
        json_object_set_new(response, "warnings", json_pack("[s]", warning));
    http_reply_json(review->request, 200,
                    json_pack("{ss ss so}", "apiVersion", "admission.k8s.io/v1", "kind",
                              "AdmissionReview", "response", response));
    json_decref(review->body);
    json_decref(review->claim);
}

/* Returns false if the review has to wait. */
static bool try_to_answer(struct webhook *webhook, const struct review *review)
{
    struct workload workload;
    enum owners_state state = owners_resolve(webhook->owners, review->claim, &workload);
    if (state != OWNERS_CURRENT && clock_ms() < review->deadline)
        return false;
    const char *warning =
        !webhook->coloring.informed ? "smwarden has not reached a member, so this Pod gets SL0"
        : state == OWNERS_UNKNOWN   ? "smwarden could not read the size of this Pod's job"
                                    : NULL;
    json_auto_t *patch = color_pod(&webhook->coloring, &webhook->kube->options,
                                   object_at(review->body, "request.object"),
                                   json_get_text(review->claim, "id"), &workload);
    webhook->kube->pods_colored++;
    webhook->kube->pods_guessed += warning != NULL;
    allow(review, patch, warning);
    return true;
}

static void answer_waiting(void *context)
{
    struct webhook *webhook = context;
    size_t kept = 0;
    LIST_EACH(review, &webhook->waiting)
        if (!try_to_answer(webhook, review))
            webhook->waiting.items[kept++] = *review;
    webhook->waiting.count = kept;
    if (kept)
        timer_start(webhook->impatience, MAX(webhook->waiting.items->deadline - clock_ms(), 1));
}

static void serve(struct http_request *request, void *context)
{
    struct webhook *webhook = context;
    const struct buf *text = http_body(request);
    struct review review = {request, object_parse(text->data, text->size, NULL)};
    if (!*object_text(review.body, "request.uid")) {
        http_reply_error(request, 400, "expected an AdmissionReview");
        json_decref(review.body);
        return;
    }
    if (text_equal(object_text(review.body, "request.operation"), "CREATE") &&
        text_equal(object_text(review.body, "request.kind.kind"), "Pod"))
        review.claim = workload_claim(object_at(review.body, "request.object"),
                                      &webhook->kube->options.gpu_resources);
    if (webhook->waiting.count < MOST_WAITING)
        review.deadline = clock_ms() + OWNER_WAIT_MS;
    if (!review.claim) {
        allow(&review, NULL, NULL);
    } else if (!try_to_answer(webhook, &review)) {
        http_trust(request); /* so that it holds up no other */
        *LIST_ADD(&webhook->waiting) = review;
        timer_start_by(webhook->impatience, OWNER_WAIT_MS);
    }
}

static bool read_pem(const struct webhook *webhook, const char *name, struct buf *out,
                     struct error *error)
{
    AUTO_FREE char *path = xasprintf("%s/%s", webhook->kube->options.tls_dir, name);
    return file_read_text(path, LARGEST_PEM, out, error);
}

static bool follow_certificate(struct webhook *webhook, struct error *error)
{
    AUTO_BUF struct buf certificate = {0}, key = {0};
    if (!read_pem(webhook, "tls.crt", &certificate, error) ||
        !read_pem(webhook, "tls.key", &key, error))
        return false;
    struct digest digest = digest_of(certificate.data, certificate.size);
    if (memcmp(&digest, &webhook->certificate, sizeof digest) == 0)
        return true;
    struct tls_identity *identity = tls_identity_new();
    if (!tls_identity_add_pem(identity, buf_text(&certificate), buf_text(&key), error)) {
        tls_identity_unref(identity);
        return FAIL(error, "tls.crt and tls.key are not a certificate and its key: %s",
                    error->text);
    }
    if (webhook->identity)
        log_info("webhook: took up a new certificate");
    tls_identity_unref(webhook->identity);
    webhook->identity = identity;
    webhook->certificate = digest;
    return true;
}

/* While no member answers, the last rules stay in force. */
static void on_rules(const struct buf *body, const char *failure, void *context)
{
    struct webhook *webhook = context;
    struct kube *kube = webhook->kube;
    json_auto_t *qos = members_object(kube, "rules", body, failure);
    struct error error;
    if (qos && coloring_read(&webhook->coloring, qos, &error))
        kube_working(kube, "rules");
    else if (qos)
        kube_failing(kube, "rules", "%s", error.text);
    kube->ready = true;
    timer_start(webhook->refresh, MIN(kube->options.interval_ms, RULES_MS));
}

static void refresh(void *context)
{
    struct webhook *webhook = context;
    struct error error;
    if (follow_certificate(webhook, &error))
        kube_working(webhook->kube, "certificate");
    else
        kube_failing(webhook->kube, "certificate", "keeping the old one: %s", error.text);
    members_call(webhook->kube, "GET", "/v1/qos", NULL, on_rules, webhook);
}

bool webhook_start(struct kube *kube, struct error *error)
{
    struct webhook *webhook = xcalloc(1, sizeof *webhook);
    webhook->kube = kube;
    webhook->owners =
        owners_start(kube, "webhook-job-sizes", OWNER_AGE_MS, true, answer_waiting, webhook);
    webhook->impatience = timer_new(kube->loop, answer_waiting, webhook);
    webhook->refresh = timer_new(kube->loop, refresh, webhook);
    struct http_server_options options = {
        .listen_fd = address_bind(kube->options.webhook_listen, SOCK_STREAM, error),
        .body_limit = LARGEST_REVIEW,
        .connection_limit = MOST_WAITING + 256,
        .identity = &webhook->identity,
        .handle = serve,
        .context = webhook};
    timer_start(webhook->refresh, 0);
    return options.listen_fd >= 0 && follow_certificate(webhook, error) &&
           (webhook->server = http_server_new(kube->loop, &options, error));
}
