/* This member's history, and one link with the histories of all members and its routes. */
#include "smwarden/links/history.h"
#include "smwarden/base/file.h"
#include "state.h"

#define SAMPLES_PATH LINKS_PATH "/samples"

enum {
    PEER_TIMEOUT_MS = 2000,
    /* The history must never be what makes a member unready. */
    SPARE_MB = 32,
};

struct link_history {
    const struct node *node;
    struct runner recorder, describer;
    int64_t recorded_ms;
    struct error failure;
};

struct recording {
    struct run run;
    struct error error;
};

struct showing {
    struct run run;
    struct request *request;
    struct link link;
    struct answer *samples;
    bool tables_are_current;
    json_t *shown;
};

static char *directory_of(const struct config *config)
{
    return xasprintf("%s/links", config->state_dir);
}

static void record(void *context)
{
    struct recording *job = context;
    const struct inputs *in = &job->run.in;
    AUTO_FREE char *directory = directory_of(in->config);
    link_history_add(directory, link_table_in(&in->copies),
                     ((uint64_t)in->config->health.min_free_mb + SPARE_MB) << 20, &job->error);
}

static void recorded(void *context)
{
    const struct recording *job = context;
    ((struct link_history *)job->run.owner)->failure = job->error;
}

static void on_event(void *state, enum node_event event)
{
    struct link_history *history = state;
    int64_t polled_ms = link_table_in(history->node->copies)->head.polled_ms;
    if (event != NODE_STEPPED || polled_ms == history->recorded_ms ||
        runner_is_busy(&history->recorder) || history->node->state->failing_over)
        return;
    history->recorded_ms = polled_ms;
    RUN(history, recorder, record, recorded, (struct recording){0});
}

static void add_status(void *state, json_t *status)
{
    const struct link_history *history = state;
    const char *failure = runner_hangs(&history->recorder) ? DISK_HUNG_TEXT : history->failure.text;
    if (*failure)
        status_problem(status, SEVERITY_NOTICE, "check the disk of state_dir",
                       "the links' history is not being kept: %s", failure);
}

static void read_samples(struct request *request, const struct run *run, json_t *nothing)
{
    AUTO_FREE char *directory = directory_of(run->in.config);
    struct link_samples samples = {0};
    link_history_read(directory, location_from_json(request->body), &samples);
    reply(request, 200, "application/octet-stream", samples.items ?: (void *)"",
          samples.count * sizeof *samples.items);
    free(samples.items);
}

static void post_samples(void *history, struct request *request)
{
    if (runner_hangs(&((struct link_history *)history)->recorder))
        refuse(request, 503, DISK_HUNG_TEXT);
    else
        request_defer(request, read_samples, NULL);
}

static void describe(void *context)
{
    struct showing *job = context;
    const struct link_table *table = link_table_in(&job->run.in.copies);
    const struct link *link = link_table_match(table, &job->link);
    struct link_samples samples = {0};
    if (!link)
        return;
    for (const struct answer *answer = job->samples; answer < job->samples + MAX_MEMBERS; answer++)
        if (answer->status == 200)
            link_samples_add(&samples, answer->body.data, answer->body.size);
    job->shown = link_json(link, link_orders_in(&job->run.in.copies), job->run.in.inventory);
    link_add_counters(link, job->shown);
    json_object_set_new(job->shown, "history", link_history_json(&samples));
    routing_describe(&job->run, job->tables_are_current, table, link, job->shown);
    if (!request_may(job->request, ACCESS_READ))
        json_object_set_new(json_object_get(job->shown, "routes"), "jobs", json_null());
    free(samples.items);
}

static void described(void *context)
{
    const struct showing *job = context;
    answers_free(job->samples);
    if (job->shown)
        reply_large(job->request, job->shown);
    else
        refuse(job->request, 404, "that link has just been replaced");
}

static void samples_gathered(struct answer *samples, void *context)
{
    AUTO_FREE struct showing *job = context;
    struct link_history *history = node_state_of(job->request->node, &link_history_service);
    job->samples = samples;
    job->tables_are_current = routing_is_current(history->node);
    RUN_ON_FABRIC(history, describer, describe, described, *job);
}

/* A member that was away lacks those polls, so all are asked. */
static void get_link(void *history, struct request *request)
{
    const struct link_table *table = link_table_in(request->node->copies);
    const char *name = request_parameter(request, "link") ?: "";
    struct error error;
    const struct link *link = link_table_find(table, name, &error);
    if (!name[strspn(name, " \t")] || strlen(name) > sizeof(struct link_name)) {
        refuse(request, 400, "the link is missing, or over %zu bytes long",
               sizeof(struct link_name));
    } else if (!table->items) {
        refuse(request, 503,
               "no link has been seen yet; smwarden status says whether a member leads");
    } else if (!link) {
        refuse(request, 404, "%s", error.text);
    } else {
        json_auto_t *where = location_to_json(link_location(link, 0));
        struct showing job = {.request = request, *link};
        ask_members(request->node, ALL_MEMBERS,
                    (struct question){"POST", SAMPLES_PATH, where, PEER_TIMEOUT_MS},
                    samples_gathered, xmemdup(&job, sizeof job));
    }
}

static void *start(const struct node *node)
{
    return xmemdup(&(struct link_history){node}, sizeof(struct link_history));
}

const struct service link_history_service = {start, on_event, .status = add_status};

ROUTES(&link_history_service,
       {"GET", LINKS_PATH "/show", ACCESS_OPEN, get_link,
        "The counters, history and routes of ?link=SWITCH/PORT.", .reads_token = true},
       {"POST", SAMPLES_PATH, ACCESS_MEMBER, post_samples});
