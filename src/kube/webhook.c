/* The admission webhook. It refuses no Pod, and keeps none waiting for long. */
#include "members.h"
#include "owners.h"
#include "parts.h"
#include "smwarden/base/clock.h"
#include "smwarden/kube/color_pod.h"
#include "smwarden/kube/object.h"
#include "smwarden/net/address.h"
#include "smwarden/net/http_server.h"

enum {
    /* The chart has the API server wait for 3 s. */
    OWNER_WAIT_MS = 1500,
    OWNER_AGE_US = 2000 * 1000,
    RULES_MS = 5000,
    LARGEST_REVIEW = 4 << 20,
    MOST_WAITING = 512
};

struct review {
    struct http_request *request;
    json_t *body, *claim;
    int64_t arrived_us, deadline;
};

struct webhook {
    struct kube *kube;
    struct coloring coloring;
    struct owners *owners;
    LIST(struct review) waiting; /* for the size of their jobs; oldest first */
    struct timer *impatience, *refresh;
    struct http_server *server;
};

static json_t *base64_of(const json_t *value)
{
    AUTO_BUF struct buf text = {0};
    json_write(&text, value);
    return object_from_bytes(text.data);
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
        json_object_set_new(response, "warnings", json_pack("[o]", json_text(warning)));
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
    enum owners_state state = owners_resolve(webhook->owners, review->claim,
                                             review->arrived_us - OWNER_AGE_US, &workload);
    /* The owner may have been resumed or scaled up a moment ago. */
    if (workload.is_doubted)
        state = owners_resolve(webhook->owners, review->claim, review->arrived_us, &workload);
    if (state != OWNERS_CURRENT && clock_ms() < review->deadline)
        return false;
    if (!workload.uses_fabric) {
        allow(review, NULL, NULL);
        return true;
    }
    struct error why;
    json_auto_t *patch = color_pod(&webhook->coloring, &webhook->kube->options,
                                   object_at(review->body, "request.object"), &workload, &why);
    if (!patch)
        error_set(&why, "smwarden gives this Pod no class, as %s", why.text);
    webhook->kube->pods_colored++;
    webhook->kube->pods_guessed += !patch;
    allow(review, patch, patch ? NULL : why.text);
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
    struct review review = {request, object_parse(text->data, text->size, NULL), NULL, clock_us()};
    if (!*object_text(review.body, "request.uid")) {
        http_reply_error(request, 400, "expected an AdmissionReview");
        json_decref(review.body);
        return;
    }
    if (text_equal(object_text(review.body, "request.operation"), "CREATE") &&
        text_equal(object_text(review.body, "request.kind.kind"), "Pod"))
        review.claim =
            workload_claim(object_at(review.body, "request.object"), &webhook->kube->options);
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
    kube->lacks_rules = !webhook->coloring.informed;
    timer_start(webhook->refresh, MIN(kube->options.interval_ms, RULES_MS));
}

static void refresh(void *context)
{
    struct webhook *webhook = context;
    members_call(webhook->kube, "GET", "/v1/qos", NULL, on_rules, webhook);
}

bool webhook_start(struct kube *kube, struct error *error)
{
    struct webhook *webhook = xcalloc(1, sizeof *webhook);
    webhook->kube = kube;
    kube->lacks_rules = true;
    webhook->owners = owners_start(kube, "webhook-job-sizes", true, answer_waiting, webhook);
    webhook->impatience = timer_new(kube->loop, answer_waiting, webhook);
    webhook->refresh = timer_new(kube->loop, refresh, webhook);
    struct http_server_options options = {
        .listen_fd = address_bind(kube->options.webhook_listen, SOCK_STREAM, error),
        .body_limit = LARGEST_REVIEW,
        .connection_limit = MOST_WAITING + 256,
        .identity = &kube->identity,
        .handle = serve,
        .context = webhook};
    timer_start(webhook->refresh, 0);
    return options.listen_fd >= 0 && certificate_start(kube, error) &&
           (webhook->server = http_server_new(kube->loop, &options, error));
}
