/* Every member works out the links' load from one poll to the next, and follows the jobs' routes.
 * None of that is stored, but for what the leader adds to the jobs' records. */
#include "state.h"

#include "smwarden/links/job_watch.h"
#include "smwarden/opensm/replay.h"

enum {
    MOST_LISTED = 100,
    SLICE_MS = 5,
    TABLES_PATIENCE_MS = 60000,
    REST_FACTOR = 4, /* of the time that a look took, before the next that nobody waits for */
};

/* What the last look went by. */
struct seen {
    int64_t table, tables, jobs;
    int routes, leads; /* with no padding, so that memcmp compares it */
};

/* The looks alone touch this, one at a time. */
struct memory {
    struct seen seen;
    bool has_listed_jobs;
    struct job_watch watch;
    struct link_poll poll;
    struct blob *measured; /* the latest struct measured */
};

struct waiter {
    traffic_fn *then;
    void *context;
};
typedef LIST(struct waiter) waiters;

struct link_traffic {
    const struct node *node;
    struct runner runner;
    struct memory memory;
    struct blob *view;
    struct seen queued;
    waiters waiting; /* for the next look */
    json_t *records; /* of which so many ... */
    size_t written;  /* ... are in the journal */
    int64_t rests_until, current_at, read_back_ms, leads_since_ms;
};

struct look {
    struct run run;
    struct memory *memory;
    struct seen seen;
    struct job_facts facts;
    waiters waiting;
    int64_t took_ms;
    json_t *records;
    struct blob *view; /* NULL if nothing has changed */
};

static void free_measured(void *value)
{
    struct measured *measured = value;
    link_loads_free(&measured->loads);
    blob_unref(measured->table);
    json_decref(measured->congestion);
    json_decref(measured->rivalry);
    free(measured);
}

static void free_view(void *value)
{
    struct traffic_view *view = value;
    blob_unref(view->held);
    json_decref(view->jobs);
    free(view);
}

static struct blob *share(const void *value, size_t size, void (*free_value)(void *))
{
    struct blob *blob = blob_new(&(struct buf){0});
    blob->value = xmemdup(value, size);
    blob->free_value = free_value;
    return blob;
}

static json_t *describe_congestion(const struct look *look, const struct link_loads *loads)
{
    json_t *list = json_array();
    LIST_EACH(congestion, &loads->congestion) {
        bool lasts =
            loads->to_ms - congestion->since_ms >= look->run.in.config->links.congested_after;
        json_t *item = link_congestion_json(loads, congestion), *jobs = json_array();
        job_watch_list(&look->memory->watch, congestion->origin, jobs);
        json_object_update_new(item, json_pack("{sb so}", "lasting", lasts, "jobs", jobs));
        json_array_append_new(list, item);
        if (json_array_size(list) == MOST_LISTED)
            break;
    }
    return list;
}

/* Shares matter only where a port has more to send than it can, for jobs of several classes. */
static json_t *describe_rivalry(const struct job_watch *watch, const struct link_loads *loads)
{
    json_t *ports = json_array();
    size_t busy = 0, contested = 0;
    for (size_t place = 0; loads->of && place < 2 * loads->table->count; place++) {
        if (!link_load_is_busy(&loads->of[place]))
            continue;
        busy++;
        if (job_watch_has_rivals(watch, place) && contested++ < MOST_LISTED)
            json_array_append_new(
                ports, json_text(link_end_name(link_end_at_place(loads->table, place)).text));
    }
    return json_pack("{sI sI so}", "busy_ports", (json_int_t)busy, "contested_ports",
                     (json_int_t)contested, "ports", ports);
}

static void measure(struct look *look, const struct link_router *router)
{
    struct memory *memory = look->memory;
    const struct inputs *in = &look->run.in;
    const struct measured *before = blob_value(memory->measured);
    struct link_poll poll = link_poll_of(router->table);
    struct measured measured = {blob_ref(copies_find(&in->copies, LINK_REPLICA)),
                                link_loads_between(router, &memory->poll, &poll,
                                                   in->config->links.congested_percent,
                                                   before ? &before->loads : NULL)};
    job_watch_measure(&memory->watch, &measured.loads);
    measured.congestion = describe_congestion(look, &measured.loads);
    measured.rivalry = describe_rivalry(&memory->watch, &measured.loads);
    blob_replace(&memory->measured, share(&measured, sizeof measured, free_measured));
    free(memory->poll.items);
    memory->poll = poll;
}

static void add_jobs_over(const struct job_watch *watch, const struct link_table *table,
                          const struct link *link, json_t *by_link)
{
    json_t *ids = json_array();
    for (int end = 0; end < 2; end++)
        job_watch_list(watch, 2 * (link - table->items) + end, ids);
    json_object_set_new(by_link, link_name(link).text, ids);
}

/* Of the links that lead each kind of list. */
static json_t *list_jobs(const struct memory *memory, const struct link_table *table)
{
    const struct measured *measured = blob_value(memory->measured);
    json_t *by_link = json_object();
    size_t count;
    AUTO_FREE const struct link **ranked =
        link_table_rank(table, memory->watch.jobs.count ? LINK_OK : LINK_VERDICTS, &count);
    for (enum link_measure by = 0; by <= LINK_MEASURES; by++) {
        for (size_t i = 0; i < MIN(count, MOST_LISTED); i++)
            add_jobs_over(&memory->watch, table, ranked[i], by_link);
        if (measured && by < LINK_MEASURES)
            link_loads_rank(&measured->loads, by, ranked, count);
    }
    return by_link;
}

static void follow_jobs(struct look *look)
{
    AUTO_FREE struct qos_policy *policy = xcalloc(1, sizeof *policy);
    CLEANUP(job_table_clear) struct job_table running = {.policy = policy};
    json_auto_t *copy = blob_json(copies_find(&look->run.in.copies, JOBS_REPLICA));
    qos_config_policy(look->run.in.config, policy, NULL);
    job_table_load(&running, copy);
    job_watch_follow(&look->memory->watch, &running, look->facts.now_ms);
}

static void work(void *context)
{
    struct look *look = context;
    struct memory *memory = look->memory;
    const struct inputs *in = &look->run.in;
    const struct link_table *table = link_table_in(&in->copies);
    int64_t began = clock_ms();
    if (!in->map ||
        (memcmp(&look->seen, &memory->seen, sizeof look->seen) == 0 && memory->has_listed_jobs))
        return;
    AUTO_LINK_ROUTER struct link_router router =
        link_router_of(table, in->map, tables_in(&in->copies));
    if (look->seen.jobs != memory->seen.jobs)
        follow_jobs(look);
    job_watch_route(&memory->watch, &router, &look->facts);
    if (table->head.polled_ms != memory->poll.time_ms)
        measure(look, &router);
    if (look->seen.leads)
        job_watch_tell(&memory->watch, table, &look->facts, look->records);
    else
        job_watch_begin_anew(&memory->watch);
    memory->has_listed_jobs = look->waiting.count;
    struct traffic_view view = {blob_value(memory->measured),
                                look->waiting.count ? list_jobs(memory, table) : NULL,
                                blob_ref(memory->measured)};
    look->view = share(&view, sizeof view, free_view);
    job_watch_tidy(&memory->watch, look->facts.now_ms);
    memory->seen = look->seen;
    look->took_ms = clock_ms() - began;
}

/* A routing can change thousands of jobs' routes, which is too much for one turn of the loop. */
static void write_records(struct link_traffic *traffic)
{
    const json_t *record;
    for (int64_t began = clock_ms(); clock_ms() - began < SLICE_MS &&
                                     (record = json_array_get(traffic->records, traffic->written));
         json_array_set_new(traffic->records, traffic->written++, json_null()))
        journal_record(traffic->node->job_records, json_get_text(record, "kind"),
                       json_incref(json_object_get(record, "data")));
    if (traffic->written == json_array_size(traffic->records)) {
        json_array_clear(traffic->records);
        traffic->written = 0;
    }
}

static void start_look(struct link_traffic *traffic);

static void looked(void *context)
{
    struct look *look = context;
    struct link_traffic *traffic = look->run.owner;
    const struct node *node = traffic->node;
    json_array_extend(traffic->records, look->records);
    json_decref(look->records);
    write_records(traffic);
    if (look->view) {
        if (node_acting_leader(node) == node->self)
            congestion_journal(node, blob_value(traffic->view), blob_value(look->view));
        blob_replace(&traffic->view, look->view);
        traffic->rests_until = clock_ms() + REST_FACTOR * look->took_ms;
    }
    LIST_EACH(waiter, &look->waiting)
        waiter->then(traffic->view, waiter->context);
    free(look->waiting.items);
    if (traffic->waiting.count)
        start_look(traffic);
}

static struct seen survey(struct link_traffic *traffic)
{
    const struct node *node = traffic->node;
    struct seen seen = {blob_tag(copies_find(node->copies, LINK_REPLICA)),
                        blob_tag(copies_find(node->copies, TABLES_REPLICA)),
                        blob_tag(copies_find(node->copies, JOBS_REPLICA)),
                        .leads = node_is_leader(node)};
    if (node->routes.is_current || !seen.leads)
        traffic->current_at = clock_ms();
    seen.routes = node->routes.is_current                                 ? ROUTES_CURRENT
                  : clock_ms() - traffic->current_at < TABLES_PATIENCE_MS ? ROUTES_PENDING
                                                                          : ROUTES_UNKNOWN;
    return seen;
}

/* Never behind another, since its facts must be of the same moment as its inputs. */
static void start_look(struct link_traffic *traffic)
{
    struct seen seen = traffic->queued = survey(traffic);
    struct job_facts facts = {seen.routes,
                              engine_is_adaptive(node_engine(traffic->node)),
                              seen.tables,
                              seen.routes == ROUTES_CURRENT ? traffic->read_back_ms
                                                            : clock_to_wall(traffic->current_at),
                              traffic->leads_since_ms,
                              clock_wall_ms()};
    struct look look = {
        .memory = &traffic->memory, seen, facts, traffic->waiting, .records = json_array()};
    traffic->waiting = (waiters){0};
    RUN(traffic, runner, work, looked, look);
}

void traffic_await(const struct node *node, traffic_fn *then, void *context)
{
    struct link_traffic *traffic = node_state_of(node, &link_traffic_service);
    *LIST_ADD(&traffic->waiting) = (struct waiter){then, context};
    if (!runner_is_busy(&traffic->runner))
        start_look(traffic);
}

const struct traffic_view *traffic_latest(const struct node *node)
{
    return blob_value(((struct link_traffic *)node_state_of(node, &link_traffic_service))->view);
}

static void on_event(void *state, enum node_event event)
{
    struct link_traffic *traffic = state;
    if (event == NODE_LEADS)
        traffic->leads_since_ms = clock_wall_ms();
    if (event == NODE_READ_BACK)
        traffic->read_back_ms = clock_wall_ms();
    if (event != NODE_STEPPED || !traffic->node->map)
        return;
    write_records(traffic);
    struct seen seen = survey(traffic);
    if (memcmp(&seen, &traffic->queued, sizeof seen) != 0 && !runner_is_busy(&traffic->runner) &&
        clock_ms() >= traffic->rests_until && !traffic->node->state->failing_over)
        start_look(traffic);
}

static void *start(const struct node *node)
{
    return xmemdup(&(struct link_traffic){node, .records = json_array(), .current_at = clock_ms()},
                   sizeof(struct link_traffic));
}

const struct service link_traffic_service = {start, on_event};
