/* The list of links: by their verdicts, or by their load now or in a past window. */
#include "state.h"

#define POLLS_PATH LINKS_PATH "/polls"

enum {
    PEER_TIMEOUT_MS = 4000,
    MOST_ORIGINS = 100,
};

struct listing {
    struct run run;
    struct request *request;
    struct link_filter filter;
    struct link_window window; /* its `until_ms` is zero for now */
    struct answer *polls;
    struct blob *view;
    struct fenced_ports fences;
    bool is_stale, may_read;
    struct buf text;
    struct error failure;
};

bool links_read_window(struct request *request, struct link_window *window)
{
    *window = (struct link_window){0, INT64_MAX};
    if (!request_time(request, "since", &window->since_ms) ||
        !request_time(request, "until", &window->until_ms))
        return false;
    if (window->since_ms > window->until_ms)
        refuse(request, 400, "since is later than until");
    return window->since_ms <= window->until_ms;
}

static bool has_window(const struct request *request)
{
    return request_parameter(request, "since") || request_parameter(request, "until");
}

bool links_read_filter(struct request *request, struct link_filter *filter)
{
    const char *verdict = request_parameter(request, "verdict") ?: "ok",
               *by = request_parameter(request, "by")
                         ?: has_window(request) ? "wait"
                                                : NULL;
    uint64_t limit = INT64_MAX;
    *filter = (struct link_filter){LINK_OK, request_parameter(request, "host") ?: ""};
    while (filter->least < LINK_VERDICTS && !text_equal(verdict, link_verdict_name(filter->least)))
        filter->least++;
    while (filter->by < LINK_MEASURES && !text_equal(by, link_measure_name(filter->by)))
        filter->by++;
    if (filter->least == LINK_VERDICTS || (by && filter->by == LINK_MEASURES)) {
        refuse(request, 400,
               filter->least == LINK_VERDICTS ? "verdict must be ok, suspect or bad"
                                              : "by must be wait, discards or traffic");
        return false;
    }
    bool is_sound = request_number(request, "limit", &limit);
    filter->limit = limit;
    return is_sound;
}

static json_t *describe_orders(const struct listing *job)
{
    const struct link_orders *orders = link_orders_in(&job->run.in.copies);
    json_t *ordered = json_array(), *unrecorded = json_array();
    found_ports found = find_disabled_ports(&job->run.in, orders, &job->fences);
    LIST_EACH(port, &found)
        json_array_append_new(unrecorded, json_text(port->name.text));
    free(found.items);
    LIST_EACH(order, orders)
        if (!link_order_is_drain(order))
            json_array_append_new(ordered, json_text(order->port.text));
    return json_pack("{so so so}", "drained_switches", links_drains_json(orders), "disabled_ports",
                     ordered, "unrecorded_ports", unrecorded);
}

/* The highest of the ports of each switch that has any, for a picture. */
static json_t *describe_switches(const struct link_loads *loads)
{
    json_t *switches = json_object();
    for (size_t place = 0; loads->of && place < 2 * loads->table->count; place++) {
        const struct link_end *end = link_end_at_place(loads->table, place);
        const struct port_load *load = &loads->of[place];
        if (!end->is_switch || !(load->traffic >= 1 || load->is_congested))
            continue;
        const json_t *known = json_object_get(switches, end->name);
        json_object_set_new(
            switches, end->name,
            json_pack(
                "{so sb}", "traffic_percent",
                link_percent_json(MAX(load->traffic, json_get_real(known, "traffic_percent"))),
                "congested", load->is_congested || json_get_bool(known, "congested")));
    }
    return switches;
}

/* Takes over `congestion`. */
static void write_list(struct listing *job, const struct link_loads *loads, json_t *congestion,
                       const json_t *jobs)
{
    const struct inputs *in = &job->run.in;
    const struct link_table *table = link_table_in(&in->copies);
    json_auto_t *summary = link_summary_json(table);
    JSON_EACH(each, job->may_read ? NULL : congestion)
        json_object_del(each, "jobs");
    json_object_update_new(summary, describe_orders(job));
    json_object_update_new(summary, json_pack("{sb so so so}", "stale", job->is_stale, "period",
                                              link_period_json(loads), "congestion", congestion,
                                              "switch_load", describe_switches(loads)));
    json_write(&job->text, summary);
    buf_truncate(&job->text, job->text.size - strlen("}"));
    buf_puts(&job->text, ",\"links\":");
    struct link_sources sources = {link_orders_in(&in->copies), in->inventory, loads,
                                   job->may_read ? jobs : NULL};
    link_write_list(table, &sources, &job->filter, &job->text);
    buf_puts(&job->text, "}\n");
}

static void list_present(void *context)
{
    static const struct measured nothing;
    struct listing *job = context;
    const struct traffic_view *view = blob_value(job->view);
    const struct measured *measured = view && view->measured ? view->measured : &nothing;
    write_list(job, &measured->loads, json_deep_copy(measured->congestion) ?: json_array(),
               view ? view->jobs : NULL);
}

static bool explain_window(const struct link_window *window, struct error *error)
{
    if (!window->from.time_ms)
        return FAIL(error, "no member that answered has kept a poll");
    return window->from.time_ms < window->to.time_ms ||
           FAIL(error, "no two polls enclose any of that time; the nearest was at %s",
                clock_format(window->from.time_ms).text);
}

/* Where congestion started is judged by the present routes. */
static void list_past(void *context)
{
    static const struct fabric_map no_map;
    struct listing *job = context;
    const struct inputs *in = &job->run.in;
    const struct link_table *table = link_table_in(&in->copies);
    struct link_poll latest = link_poll_of(table); /* which may not be on a disk yet */
    link_window_consider(&job->window, latest);
    for (const struct answer *answer = job->polls; answer < job->polls + MAX_MEMBERS; answer++)
        if (answer->status == 200)
            link_window_offer(&job->window, &answer->body);
    if (explain_window(&job->window, &job->failure)) {
        AUTO_LINK_ROUTER struct link_router router =
            link_router_of(table, in->map ?: &no_map, tables_in(&in->copies));
        AUTO_LINK_LOADS struct link_loads loads = link_loads_between(
            &router, &job->window.from, &job->window.to, in->config->links.congested_percent, NULL);
        json_t *congestion = json_array();
        for (size_t i = 0; i < MIN(loads.congestion.count, MOST_ORIGINS); i++)
            json_array_append_new(congestion,
                                  link_congestion_json(&loads, &loads.congestion.items[i]));
        write_list(job, &loads, congestion, NULL);
    }
    free(latest.items);
}

static void listed(void *context)
{
    struct listing *job = context;
    if (job->polls)
        answers_free(job->polls);
    blob_unref(job->view);
    if (*job->failure.text)
        refuse(job->request, 409, "%s", job->failure.text);
    else
        reply_text(job->request, JSON_TYPE, &job->text);
}

static void start_listing(struct listing *job, callback_fn *list)
{
    struct link_service *service = node_state_of(job->request->node, &links_service);
    job->fences = fenced_ports_of(service->node);
    job->is_stale = links_are_stale(service->node);
    RUN(service, lister, list, listed, *job);
    free(job);
}

static void traffic_seen(struct blob *view, void *context)
{
    ((struct listing *)context)->view = blob_ref(view);
    start_listing(context, list_present);
}

static void polls_gathered(struct answer *polls, void *context)
{
    ((struct listing *)context)->polls = polls;
    start_listing(context, list_past);
}

/* A member that was away lacks those polls, so all are asked. */
void links_list(void *service, struct request *request)
{
    struct listing job = {.request = request, .may_read = request_may(request, ACCESS_READ)};
    if (!links_read_filter(request, &job.filter) || !links_read_window(request, &job.window))
        return;
    json_auto_t *window = json_pack("{sI sI}", "since", (json_int_t)job.window.since_ms, "until",
                                    (json_int_t)job.window.until_ms);
    if (has_window(request))
        ask_members(request->node, ALL_MEMBERS,
                    (struct question){"POST", POLLS_PATH, window, PEER_TIMEOUT_MS}, polls_gathered,
                    xmemdup(&job, sizeof job));
    else
        traffic_await(request->node, traffic_seen, xmemdup(&job, sizeof job));
}

static void read_polls(struct request *request, const struct run *run, json_t *nothing)
{
    AUTO_FREE char *directory = links_history_directory(run->in.config);
    struct buf bytes = {0};
    link_history_bound(directory,
                       (struct link_window){json_get_int(request->body, "since"),
                                            MAX(json_get_int(request->body, "until"), 0)},
                       &bytes);
    reply_text(request, "application/octet-stream", &bytes);
}

static void post_polls(void *service, struct request *request)
{
    links_read_history(request, read_polls);
}

static void get_rivalry_of(struct blob *blob, void *request)
{
    const struct traffic_view *view = blob_value(blob);
    const struct measured *measured = view ? view->measured : NULL;
    json_t *answer = (measured ? json_deep_copy(measured->rivalry) : NULL) ?: json_object();
    json_object_set_new(answer, "period", link_period_json(measured ? &measured->loads : NULL));
    reply_json(request, answer);
}

static void get_rivalry(void *service, struct request *request)
{
    traffic_await(request->node, get_rivalry_of, request);
}

ROUTES(&links_service,
       {"GET", LINKS_PATH, ACCESS_OPEN, links_list,
        "The links, worst first; takes ?limit=N, ?verdict=suspect or bad, ?host=NAME, ?by=wait, "
        "discards or traffic, ?since= and ?until=.",
        .reads_token = true},
       {"GET", LINKS_PATH "/rivalry", ACCESS_OPEN, get_rivalry,
        "The busy ports that jobs of several classes share."},
       {"POST", POLLS_PATH, ACCESS_MEMBER, post_polls});
