#include "smwarden/kube/kube.h"

#include "smwarden/base/file.h"
#include "smwarden/base/log.h"
#include "smwarden/base/metrics.h"
#include "smwarden/kube/object.h"
#include "smwarden/net/address.h"
#include "smwarden/net/http_server.h"

enum {
    LARGEST_TOKEN = 64 * 1024
};

void kube_failing(struct kube *kube, const char *part, const char *format, ...)
{
    char text[1024];
    TEXT_FORMAT(text, format);
    text_make_printable(text);
    if (!text_equal(json_get_text(kube->problems, part), text))
        log_warning("%s: %s", part, text);
    json_object_set_new(kube->problems, part, json_text(text));
}

void kube_working(struct kube *kube, const char *part)
{
    if (*json_get_text(kube->problems, part))
        log_info("%s: working again", part);
    json_object_set_new(kube->problems, part, json_string(""));
}

static void reply_metrics(const struct kube *kube, struct http_request *request)
{
    struct metrics metrics = {.cluster = kube->options.name};
    const char *part;
    const json_t *problem;
    metrics_family(&metrics, "smwarden_kube_failing", "gauge",
                   "Whether a part's last attempt failed. The log says why.");
    json_object_foreach(kube->problems, part, problem)
        metrics_sample(&metrics, json_string_length(problem) > 0, "part", part, NULL);
    metrics_counter(&metrics, "smwarden_kube_writes_total", "Writes sent to the API server.",
                    (double)kube->writes);
    metrics_counter(&metrics, "smwarden_kube_lists_total",
                    "Collections that were read whole from the API server.", (double)kube->lists);
    metrics_gauge(&metrics, "smwarden_kube_jobs", "Jobs in the last report that the leader took.",
                  (double)kube->jobs);
    metrics_counter(&metrics, "smwarden_kube_admissions_total",
                    "Reviews of GPU Pods by the webhook.", (double)kube->pods_colored);
    metrics_counter(&metrics, "smwarden_kube_admissions_guessed_total",
                    "Those that it left as they were, for want of the rules or the job's size.",
                    (double)kube->pods_guessed);
    http_reply(request, 200, "text/plain; version=0.0.4", metrics.text.data, metrics.text.size);
    buf_free(&metrics.text);
}

static void serve(struct http_request *request, void *context)
{
    const struct kube *kube = context;
    const char *path = http_path(request);
    bool is_ready = !kube->lacks_rules && !kube->is_untrusted;
    if (text_equal(path, "/metrics"))
        reply_metrics(kube, request);
    else if (text_equal(path, "/healthz") || text_equal(path, "/readyz"))
        http_reply_json(request, is_ready || text_equal(path, "/healthz") ? 200 : 503,
                        json_pack("{sO}", "problems", kube->problems));
    else
        http_reply_error(request, 404, "there are /healthz, /readyz and /metrics");
}

bool kube_health_start(struct kube *kube, struct error *error)
{
    struct http_server_options options = {
        .listen_fd = address_bind(kube->options.listen, SOCK_STREAM, error),
        .body_limit = 64 * 1024,
        .connection_limit = 32,
        .handle = serve,
        .context = kube,
        .paced = true};
    return options.listen_fd >= 0 && http_server_new(kube->loop, &options, error);
}

/* Not secret_load, since the kubelet lets everybody in the container read a token. */
char *kube_token_read(const char *path, struct error *error)
{
    AUTO_BUF struct buf file = {0};
    if (!file_read_text(path, LARGEST_TOKEN, &file, error))
        return NULL;
    char *token = NULL;
    for (char *rest = file.data, *line; (line = text_next_line(&rest));) {
        line = text_trim(line);
        if (token && *line)
            return FAIL_NULL(error, "%s: a token is one line", path);
        token = *line ? line : token;
    }
    return token ? xstrdup(token) : FAIL_NULL(error, "%s is empty", path);
}

struct error kube_failure(const struct http_result *result)
{
    struct error error = result->error;
    if (!result->status)
        return error;
    json_auto_t *body = object_parse(result->body.data, result->body.size, NULL);
    const char *said = json_string_value(json_object_get(body, "message"))
                           ?: json_string_value(json_object_get(body, "error"));
    const char *plain = buf_text(&result->body);
    error_set(&error, "HTTP %ld: %.*s", result->status, (int)strcspn(said ?: plain, "\n"),
              said ?: plain);
    return error;
}
