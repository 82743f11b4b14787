/* This member's history, and one link with the histories of all members and its routes. */
#include "smwarden/links/history.h"
#include "smwarden/base/file.h"
#include "smwarden/qos/job_story.h"
#include "state.h"

#define SAMPLES_PATH LINKS_PATH "/samples"

enum {
    PEER_TIMEOUT_MS = 2000,
    MOST_RECORDS = 2000, /* of jobs whose routes met the link's first switch */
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
    struct link_window window;
    struct answer *samples, *records; /* the second is NULL for a client who may not read those */
    struct blob *view;
    bool tables_are_current;
    json_t *shown;
};

char *links_history_directory(const struct config *config)
{
    return xasprintf("%s/links", config->state_dir);
}

static void record(void *context)
{
    struct recording *job = context;
    const struct inputs *in = &job->run.in;
    AUTO_FREE char *directory = links_history_directory(in->config);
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
    AUTO_FREE char *directory = links_history_directory(run->in.config);
    struct link_samples samples = {0};
    link_history_read(directory, location_from_json(request->body), &samples);
    reply(request, 200, "application/octet-stream", samples.items ?: (void *)"",
          samples.count * sizeof *samples.items);
    free(samples.items);
}

void links_read_history(struct request *request, deferred_fn *read)
{
    const struct link_history *history = node_state_of(request->node, &link_history_service);
    if (runner_hangs(&history->recorder))
        refuse(request, 503, DISK_HUNG_TEXT);
    else
        request_defer(request, read, NULL);
}

static void post_samples(void *history, struct request *request)
{
    links_read_history(request, read_samples);
}

static void add_past_jobs(struct showing *job)
{
    json_auto_t *lists = json_array();
    bool more = false;
    for (struct answer *answer = job->records; answer < job->records + MAX_MEMBERS; answer++) {
        json_auto_t *found = answer->status ? answer_json(answer) : NULL;
        json_array_append(lists, json_object_get(found, "events"));
        more |= json_get_bool(found, "more") || (answer->status && !found);
    }
    json_auto_t *records = journal_merge(lists);
    json_t *jobs = jobs_over_link(records, link_name(&job->link).text, job->window.since_ms,
                                  job->window.until_ms);
    json_object_update_new(job->shown, json_pack("{sb so}", "more_jobs",
                                                 more || json_array_size(jobs) == JOB_STORY_MOST,
                                                 "past_jobs", jobs));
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
    const struct traffic_view *view = blob_value(job->view);
    const struct link_loads *loads = view && view->measured ? &view->measured->loads : NULL;
    struct link_poll latest = link_poll_of(table); /* which may not be on a disk yet */
    if (latest.time_ms)
        *LIST_ADD(&samples) = (struct link_sample){latest.time_ms, link_poll_find(&latest, link)};
    free(latest.items);
    link_add_load(loads, link, job->shown);
    json_object_set_new(job->shown, "history", link_history_json(&samples, link, job->window));
    routing_describe(&job->run, job->tables_are_current, table, link, job->shown);
    if (job->records)
        add_past_jobs(job);
    else
        json_object_set_new(json_object_get(job->shown, "routes"), "jobs", json_null());
    free(samples.items);
}

static void described(void *context)
{
    const struct showing *job = context;
    answers_free(job->samples);
    if (job->records)
        answers_free(job->records);
    blob_unref(job->view);
    if (job->shown)
        reply_large(job->request, job->shown);
    else
        refuse(job->request, 404, "that link has just been replaced");
}

static void traffic_seen(struct blob *view, void *context)
{
    AUTO_FREE struct showing *job = context;
    struct link_history *history = node_state_of(job->request->node, &link_history_service);
    job->view = blob_ref(view);
    job->tables_are_current = routing_is_current(history->node);
    RUN_ON_FABRIC(history, describer, describe, described, *job);
}

static void records_gathered(struct answer *records, void *context)
{
    struct showing *job = context;
    job->records = records;
    traffic_await(job->request->node, traffic_seen, job);
}

/* A job that crossed the link has a port of each of its switches. */
static void samples_gathered(struct answer *samples, void *context)
{
    struct showing *job = context;
    struct journal_query query = {job->window.since_ms, .limit = MOST_RECORDS, .kinds = "routed"};
    job->samples = samples;
    if (!request_may(job->request, ACCESS_READ))
        return records_gathered(NULL, job);
    snprintf(query.text, sizeof query.text, "\"%s\":", job->link.ends[0].name);
    json_auto_t *body = fields_to_json(journal_query_fields, &query);
    ask_members(job->request->node, ALL_MEMBERS,
                (struct question){"POST", JOB_RECORDS_PATH, body, PEER_TIMEOUT_MS},
                records_gathered, job);
}

/* A member that was away lacks those polls, so all are asked. */
static void get_link(void *history, struct request *request)
{
    const struct link_table *table = link_table_in(request->node->copies);
    const char *name = request_parameter(request, "link") ?: "";
    struct link_window window;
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
    } else if (links_read_window(request, &window)) {
        json_auto_t *where = location_to_json(link_location(link, 0));
        struct showing job = {.request = request, *link, window};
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
        "The counters, history, routes and jobs of ?link=SWITCH/PORT; takes ?since= and ?until=.",
        .reads_token = true},
       {"POST", SAMPLES_PATH, ACCESS_MEMBER, post_samples});
