/* Questions about the past, answered from the journals of all members. */
#include "smwarden/qos/job_story.h"
#include "smwarden/qos/jobs.h"
#include "smwarden/supervisor/request.h"

#define EVENTS_PATH "/v1/events/records"

enum {
    USUAL_EVENTS = 200,
    USUAL_JOBS = 50,
    MOST_JOBS = 1000,
    CALL_TIMEOUT_MS = 8000,
    RECORDS_PER_JOB = 8 /* three, and room for changes of class */
};

struct history {
    const struct node *node;
    struct runner runner;
};

/* It asks the members, then runs `digest` on a thread and `proceed` on the loop. */
struct search {
    struct run run;
    struct history *history;
    struct request *request;
    struct journal_query query; /* as the client gave it */
    callback_fn *digest, *proceed;
    struct answer *answers;
    json_t *stories, *result;
    bool more, more_jobs;
};

static void members_answered(struct answer *answers, void *context)
{
    AUTO_FREE struct search *search = context;
    search->answers = answers;
    RUN(search->history, runner, search->digest, search->proceed, *search);
}

/* `cursors` has, by name, the event of each member after which to begin. */
static void ask(const struct search *search, unsigned members, const char *path,
                const struct journal_query *query, json_t *cursors)
{
    json_auto_t *body = fields_to_json(journal_query_fields, query);
    json_object_set(body, "cursors", cursors);
    ask_members(search->history->node, members,
                (struct question){"POST", path, body, CALL_TIMEOUT_MS}, members_answered,
                xmemdup(search, sizeof *search));
}

static void keep_newest(struct search *search, json_t **list)
{
    json_auto_t *all = *list;
    size_t surplus = json_array_size(all) - MIN(json_array_size(all), search->query.limit);
    search->more |= surplus > 0;
    *list = json_array();
    JSON_EACH(item, all)
        if (item_index >= surplus)
            json_array_append(*list, item);
}

/* Uses up the answers. Describes each member in `members`, and adds to the `kinds` left out. */
static json_t *merge_answers(struct search *search, json_t *members, json_t *kinds)
{
    const struct config *config = search->run.in.config;
    json_auto_t *lists = json_array();
    for (size_t i = 0; i < config->members.count; i++) {
        if (!search->answers[i].status)
            continue;
        json_auto_t *answer = answer_json(&search->answers[i]);
        search->more |= json_get_bool(answer, "more");
        json_array_append(lists, json_object_get(answer, "events"));
        json_object_update(kinds, json_object_get(answer, "kinds"));
        json_array_append_new(
            members, json_pack("{ss so sO? sO?}", "name", config->members.items[i].name, "error",
                               json_text(answer ? NULL : search->answers[i].failure.text), "last",
                               json_object_get(answer, "last"), "begins",
                               json_object_get(answer, "begins")));
    }
    answers_free(search->answers);
    return journal_merge(lists);
}

static void send_result(void *context)
{
    const struct search *search = context;
    reply_large(search->request, search->result);
}

#define PRIVATE_KINDS "config,qos,reload,sweep,start,exit"

/* These tell of orders for jobs and tenants, or quote the files and the log that name them. */
static bool is_private(const json_t *event)
{
    const char *kind = json_get_text(event, "kind");
    bool is_trouble = !text_equal(json_get_text(event, "level"), "info");
    return text_equal(kind, "config") || text_equal(kind, "qos") ||
           (is_trouble && (text_equal(kind, "reload") || text_equal(kind, "sweep") ||
                           text_equal(kind, "start") || text_equal(kind, "exit")));
}

static void withhold_details(json_t *events)
{
    JSON_EACH(event, events) {
        if (!is_private(event))
            continue;
        json_object_set_new(event, "text", json_string(WITHHELD_TEXT));
        json_object_del(event, "data");
    }
}

static void write_events(void *context)
{
    struct search *search = context;
    json_auto_t *kinds = json_object();
    json_t *members = json_array(), *names = json_array(), *unused;
    json_t *events = merge_answers(search, members, kinds);
    const char *kind;
    json_object_foreach(kinds, kind, unused)
        json_array_append_new(names, json_string(kind));
    keep_newest(search, &events);
    if (!request_may(search->request, ACCESS_READ))
        withhold_details(events);
    search->result = json_pack("{so sb so so}", "events", events, "more", search->more,
                               "other_kinds", names, "members", members);
}

static bool is_within(int64_t ms, const struct journal_query *query)
{
    return ms && ms >= query->since_ms && (!query->until_ms || ms <= query->until_ms);
}

static void find_jobs(void *context)
{
    struct search *search = context;
    json_auto_t *records = merge_answers(search, NULL, NULL), *all = job_stories(records);
    search->stories = json_array();
    JSON_EACH(story, all)
        if (is_within(json_get_int(story, "added_ms"), &search->query) ||
            is_within(json_get_int(story, "ended_ms"), &search->query))
            json_array_append(search->stories, story);
    keep_newest(search, &search->stories);
    search->more_jobs = search->more;
}

static void add_routes(void *context)
{
    struct search *search = context;
    json_auto_t *records = merge_answers(search, NULL, NULL);
    job_stories_add_routes(search->stories, records);
}

static void write_jobs(void *context)
{
    struct search *search = context;
    json_t *members = json_array();
    search->more = false;
    json_auto_t *events = merge_answers(search, members, NULL);
    AUTO_BUF struct buf missing = {0};
    JSON_EACH(member, members)
        if (*json_get_text(member, "error"))
            buf_printf(&missing, "%s%s", missing.size ? ", " : "", json_get_text(member, "name"));
    job_stories_add_events(search->stories, events, buf_text(&missing));
    search->result = json_pack("{so sb sb so}", "jobs", search->stories, "more", search->more_jobs,
                               "more_events", search->more, "members", members);
}

/* For the time in which the jobs ran, and in which what touched them can have been noticed. */
static struct journal_query query_for(const json_t *stories, const char *kinds)
{
    int64_t now = clock_wall_ms(), start = now, end = 0;
    JSON_EACH(story, stories) {
        start = MIN(start, json_get_int(story, "added_ms"));
        end = MAX(end, json_get_int(story, "ended_ms") ?: now);
    }
    struct journal_query query = {start, end + JOB_STORY_AFTER_MS, .limit = JOURNAL_MOST_FOUND};
    TEXT_COPY(query.kinds, kinds);
    return query;
}

static void ask_for_incidents(void *context)
{
    struct search *search = context;
    struct journal_query query = query_for(search->stories, JOB_STORY_KINDS);
    bool are_known = true;
    JSON_EACH(story, search->stories)
        are_known &= job_story_knows_routes(story);
    /* The record of a job's routes has the faults that it found there. */
    query.since_ms -= are_known ? 0 : JOB_STORY_BEFORE_MS;
    search->digest = write_jobs;
    search->proceed = send_result;
    ask(search, ALL_MEMBERS, EVENTS_PATH, &query, NULL);
}

static void ask_for_routes(void *context)
{
    struct search *search = context;
    struct journal_query query = query_for(search->stories, JOB_ROUTE_KINDS);
    TEXT_COPY(query.id, search->query.id);
    search->digest = add_routes;
    search->proceed = ask_for_incidents;
    ask(search, ALL_MEMBERS, JOB_RECORDS_PATH, &query, NULL);
}

/* Each of these refuses the request if it fails. */
static bool read_query(struct request *request, uint64_t limit, size_t most,
                       struct journal_query *query)
{
    bool sound = request_number(request, "limit", &limit) &&
                 request_time(request, "since", &query->since_ms) &&
                 request_time(request, "until", &query->until_ms);
    query->limit = MIN(limit, most);
    return sound;
}

/* ?after.sm1=12 */
static bool read_cursors(struct request *request, json_t *cursors)
{
    const struct node *node = request->node;
    EACH_NODE(i, node) {
        AUTO_FREE char *name = xasprintf("after.%s", node_name(node, i));
        uint64_t value = 0;
        if ((i == node->self && !request_number(request, "after", &value)) ||
            !request_number(request, name, &value))
            return false;
        json_object_set_new(cursors, node_name(node, i), json_integer((json_int_t)value));
    }
    return true;
}

static void get_events(void *history, struct request *request)
{
    struct search search = {.history = history, request, .digest = write_events, send_result};
    const char *kinds = request_parameter(request, "kind") ?: "",
               *text = request_parameter(request, "text") ?: "";
    bool from_all = text_equal(request_parameter(request, "all"), "1");
    json_auto_t *cursors = json_object();
    TEXT_COPY(search.query.kinds, kinds);
    TEXT_COPY(search.query.text, text);
    /* Whether an event matches would give away its withheld text. */
    if (*text && !request_may(request, ACCESS_READ))
        TEXT_COPY(search.query.skipped_kinds, PRIVATE_KINDS);
    if (strlen(kinds) >= sizeof search.query.kinds || strlen(text) >= sizeof search.query.text)
        refuse(request, 400, "kind takes at most %zu characters, and text %zu",
               sizeof search.query.kinds - 1, sizeof search.query.text - 1);
    else if (read_query(request, USUAL_EVENTS, JOURNAL_MOST_FOUND, &search.query) &&
             read_cursors(request, cursors))
        ask(&search, from_all ? ALL_MEMBERS : 1u << request->node->self, EVENTS_PATH, &search.query,
            cursors);
}

static void get_jobs(void *history, struct request *request)
{
    struct search search = {.history = history, request, .digest = find_jobs, ask_for_routes};
    const char *id = request_parameter(request, "id");
    struct error error;
    TEXT_COPY(search.query.id, id ?: "");
    if (id && !job_id_check(id, &error)) {
        refuse(request, 400, "%s", error.text);
    } else if (read_query(request, USUAL_JOBS, MOST_JOBS, &search.query)) {
        /* A job that started in time may have ended much later. */
        struct journal_query records = search.query;
        records.limit = records.until_ms ? JOURNAL_MOST_FOUND
                                         : MIN(records.limit * RECORDS_PER_JOB, JOURNAL_MOST_FOUND);
        records.until_ms = 0;
        TEXT_COPY(records.kinds, JOB_RUN_KINDS);
        ask(&search, ALL_MEMBERS, JOB_RECORDS_PATH, &records, NULL);
    }
}

static void post_search(void *history, struct request *request)
{
    reply_with_search(request, request->node->journal);
}

static void post_job_search(void *history, struct request *request)
{
    reply_with_search(request, request->node->job_records);
}

static void *start(const struct node *node)
{
    return xmemdup(&(struct history){node}, sizeof(struct history));
}

const struct service history_service = {start};

ROUTES(&history_service,
       {"GET", "/v1/events", ACCESS_OPEN, get_events,
        "The journal; takes ?after=SEQ, ?limit=N, ?since=, ?until=, ?kind= and ?text=. With "
        "?all=1, every "
        "member's.",
        .reads_token = true},
       {"GET", "/v1/job-history", ACCESS_READ, get_jobs,
        "Past jobs, and what lay on their routes; takes ?id=, ?limit=N, ?since= and ?until=."},
       {"POST", EVENTS_PATH, ACCESS_MEMBER, post_search},
       {"POST", JOB_RECORDS_PATH, ACCESS_MEMBER, post_job_search});
