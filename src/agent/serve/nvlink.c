#include "nvlink.h"

#include "smwarden/base/child.h"
#include "smwarden/base/clock.h"
#include "smwarden/base/hostlist.h"
#include "smwarden/base/log.h"
#include "smwarden/net/domains.h"
#include "smwarden/net/http_client.h"

#define QUERY "--query-gpu=fabric.clusterUuid,fabric.cliqueId"
#define STRICT_QUERY QUERY ",fabric.state,fabric.status"

enum {
    PROGRAM_MS = 30000,
    CALL_MS = 15000,
    INTERVALS = 10,
    FIRST_RETRY_MS = 5000,
};

enum field {
    UUID,
    CLIQUE,
    STATE,
    STATUS,
    FIELDS
};

struct nvlink {
    sd_event *loop;
    const char *program;
    const struct puller_options *pulling;
    struct store *store;
    struct http_client *client;
    struct timer *timer;
    int64_t retry_ms;
    struct error said; /* in the log, last */

    /* One round. */
    bool reading;
    char domain[LONGEST_DOMAIN + 1]; /* empty if there is none */
    struct error error;
    size_t unanswered;
    bool taken;
};

/* Every GPU must give the same domain. */
static bool read_gpu(char *line, struct nvlink *nvlink)
{
    const char *fields[FIELDS] = {"", "", "Completed", "Success"};
    struct error *error = &nvlink->error;
    for (int i = 0; i < FIELDS && line; i++)
        fields[i] = text_trim(strsep(&line, ","));
    AUTO_FREE char *domain = xasprintf("%s.%s", fields[UUID], fields[CLIQUE]);
    if (strstr(domain, "N/A") || !fields[UUID][strspn(fields[UUID], "0-")])
        return FAIL(error, "a GPU is in no NVLink cluster");
    if (strcasecmp(fields[STATE], "Completed") != 0 || strcasecmp(fields[STATUS], "Success") != 0)
        return FAIL(error, "a GPU's fabric state is %.40s, with status %.40s", fields[STATE],
                    fields[STATUS]);
    if (!*fields[CLIQUE] || !text_is_name(domain, LONGEST_DOMAIN))
        return FAIL(error, "nvidia-smi gave \"%.80s\" for a cluster and clique", domain);
    if (*nvlink->domain && !text_equal(nvlink->domain, domain))
        return FAIL(error, "the GPUs are in both %s and %s", nvlink->domain, domain);
    TEXT_COPY(nvlink->domain, domain);
    return true;
}

static bool ask(struct nvlink *nvlink, const char *query, struct child_result *result)
{
    struct child_command command = {
        .argv = (const char *[]){nvlink->program, query, "--format=csv,noheader", NULL},
        .timeout_ms = PROGRAM_MS};
    child_result_free(result);
    *result = (struct child_result){0};
    return child_run(&command, result, &nvlink->error);
}

static bool read_gpus(struct nvlink *nvlink)
{
    CLEANUP(child_result_free) struct child_result result = {0};
    if (!ask(nvlink, STRICT_QUERY, &result) || (result.status && !ask(nvlink, QUERY, &result)))
        return false;
    if (result.status)
        return FAIL(&nvlink->error, "nvidia-smi exited with %d: %.200s", result.status,
                    buf_text(result.errors.size ? &result.errors : &result.output));
    for (char *rest = result.output.data, *line; rest && (line = text_next_line(&rest));)
        if (*text_trim(line) && !read_gpu(line, nvlink))
            return false;
    return *nvlink->domain || FAIL(&nvlink->error, "nvidia-smi lists no GPU");
}

static void read_domain(void *context)
{
    struct nvlink *nvlink = context;
    *nvlink->domain = '\0';
    if (!read_gpus(nvlink))
        *nvlink->domain = '\0';
}

static void end_round(struct nvlink *nvlink)
{
    int64_t longest = MIN(nvlink->pulling->interval_ms, INT32_MAX) * INTERVALS;
    struct error news;
    if (nvlink->taken)
        error_set(&news, "reported NVLink domain %s", nvlink->domain);
    else if (*nvlink->domain)
        error_set(&news, "cannot report NVLink domain %s: %s", nvlink->domain, nvlink->error.text);
    else
        error_set(&news, "no NVLink domain: %s", nvlink->error.text);
    text_make_printable(text_trim(news.text));
    if (!text_equal(news.text, nvlink->said.text)) {
        log_info("%s", news.text);
        nvlink->retry_ms = FIRST_RETRY_MS;
    }
    nvlink->said = news;
    int64_t delay = nvlink->taken ? longest : MIN(nvlink->retry_ms, longest);
    nvlink->retry_ms = 2 * delay;
    timer_start(nvlink->timer, delay - (int64_t)(random_u64() % (delay / 4 + 1)));
}

static void on_reply(struct http_result *result, void *context)
{
    struct nvlink *nvlink = context;
    json_auto_t *reply = json_read_bounded(buf_text(&result->body), result->body.size, 1, NULL);
    nvlink->taken |= result->status == 200;
    /* A refusal tells more than a member that is down. */
    if (result->status)
        error_set(&nvlink->error, "HTTP %ld %s", result->status, json_get_text(reply, "error"));
    else if (!*nvlink->error.text)
        error_set(&nvlink->error, "no member answers: %s", result->error.text);
    if (--nvlink->unanswered == 0)
        end_round(nvlink);
}

static struct hostlist list_members(const struct nvlink *nvlink)
{
    struct hostlist urls = {0};
    for (size_t i = 0; i < nvlink->pulling->leader_count; i++)
        hostlist_add(&urls, nvlink->pulling->leaders[i]);
    LIST_EACH(rail, &nvlink->store->rails)
        JSON_EACH(url, rail->members)
            hostlist_add(&urls, json_string_value(url) ?: "");
    LIST_EACH(url, &urls)
        if (text_ends_with(*url, "/"))
            *strrchr(*url, '/') = '\0';
    hostlist_sort(&urls);
    return urls;
}

/* A host that has no domain just now says nothing, so that its reboot changes no export. */
static void report(void *context)
{
    struct nvlink *nvlink = context;
    AUTO_HOSTLIST struct hostlist urls = list_members(nvlink);
    AUTO_FREE char *body = xasprintf("{\"domain\":\"%s\"}", nvlink->domain);
    TEXT_COPY(nvlink->store->domain, nvlink->domain);
    nvlink->reading = nvlink->taken = false;
    nvlink->unanswered = *nvlink->domain ? urls.count : 0;
    if (*nvlink->domain)
        TEXT_COPY(nvlink->error.text, urls.count ? "" : "no member is known yet");
    for (size_t i = 0; i < nvlink->unanswered; i++) {
        AUTO_FREE char *url =
            xasprintf("%s" DOMAINS_PATH "/%s", urls.items[i], nvlink->pulling->host);
        struct http_call call = {.method = "PUT",
                                 .url = url,
                                 .ca_file = nvlink->pulling->ca_file,
                                 .from_privileged_port = true,
                                 .body = body,
                                 .body_size = strlen(body),
                                 .timeout_ms = CALL_MS,
                                 .reply_limit = sizeof(struct error) * 8,
                                 .close = true};
        http_client_send(nvlink->client, &call, on_reply, nvlink);
    }
    if (nvlink->unanswered == 0)
        end_round(nvlink);
}

static void begin_round(void *context)
{
    struct nvlink *nvlink = context;
    nvlink->reading = true;
    loop_offload(nvlink->loop, read_domain, report, nvlink);
}

struct nvlink *nvlink_new(sd_event *loop, const char *program, const struct puller_options *pulling,
                          struct store *store)
{
    if (!program)
        return NULL;
    struct nvlink *nvlink = xcalloc(1, sizeof *nvlink);
    *nvlink = (struct nvlink){loop, program, pulling, store, http_client_new(loop)};
    nvlink->timer = timer_new(loop, begin_round, nvlink);
    timer_start(nvlink->timer, 0);
    return nvlink;
}

void nvlink_free(struct nvlink *nvlink)
{
    if (!nvlink || nvlink->reading) /* the thread still has it */
        return;
    http_client_free(nvlink->client);
    timer_free(nvlink->timer);
    free(nvlink);
}
