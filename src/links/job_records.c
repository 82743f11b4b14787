/* Turns what is known of a job into records. Only news is written, so a job's records are few
 * however long it runs. */
#include "watched_job.h"

#include "smwarden/base/clock.h"
#include "smwarden/links/verdict.h"

enum {
    PENDING_AT_MOST_MS = 60000, /* for which a new job waits for the tables */
};

static void add_record(json_t *records, const char *kind, json_t *data)
{
    json_array_append_new(records, json_pack("{ss so}", "kind", kind, "data", data));
}

static json_t *list_ports(const struct watched_job *job, const struct link_table *table)
{
    struct job_ports ports = {0};
    LIST_EACH(place, &job->places) {
        const struct link_end *end = link_end_at_place(table, *place);
        if (end->is_switch)
            *LIST_ADD(&ports) = (struct job_port){end->name, end->port};
    }
    return job_ports_json(&ports);
}

/* NULL if there is none. A link between switches that has routes is back, whatever the table still
 * says. */
static const char *trouble_of(const struct link *link)
{
    if (link_is_up(link))
        return link->verdict ? link_verdict_name(link->verdict) : NULL;
    return link_joins_switches(link) || link->excused ? NULL
           : link->state == LINK_IS_DISABLED          ? "disabled"
                                                      : "down";
}

static json_t *list_faults(const struct watched_job *job, const struct link_table *table)
{
    json_t *faults = json_array();
    const struct link *last = NULL;
    LIST_EACH(place, &job->places) {
        const struct link *link = link_at_place(table, *place);
        AUTO_BUF struct buf reason = {0};
        if (link == last || !trouble_of(link) || json_array_size(faults) == JOB_STORY_MOST)
            continue;
        link_explain(last = link, &reason);
        json_array_append_new(
            faults, json_pack("{so ss so so}", "link", json_text(link_name(link).text), "trouble",
                              trouble_of(link), "reason", json_text(buf_text(&reason)), "host",
                              json_text(link->host)));
    }
    return faults;
}

static void close_segment(struct watched_job *job, int64_t to_ms, json_t *records)
{
    if (!job->segment || json_object_get(job->segment, "to_ms"))
        return;
    json_object_del(job->segment, "faults");
    json_object_set_new(job->segment, "to_ms", json_integer(to_ms));
    add_record(records, "routed", json_deep_copy(job->segment));
}

/* Other places by the same tables come of a change of its hosts or their links. */
static int64_t start_of_segment(const struct watched_job *job, const struct job_facts *facts)
{
    if (!job->segment && job->added_ms > facts->routes_since_ms - PENDING_AT_MOST_MS)
        return job->added_ms;
    return job->segment && job->tables_tag == facts->tables_tag
               ? facts->now_ms
               : MAX(facts->routes_since_ms, json_get_int(job->segment, "from_ms"));
}

static void tell_routes(struct watched_job *job, const struct link_table *table,
                        const struct job_facts *facts, json_t *records)
{
    bool is_known = facts->routes == ROUTES_CURRENT;
    json_t *told = json_object_get(job->segment, "ports");
    int64_t from_ms = start_of_segment(job, facts);
    if (facts->routes == ROUTES_PENDING ||
        (job->ended_ms && (job->segment || from_ms > job->ended_ms)) ||
        (told && json_is_object(told) == is_known && !job->has_new_places))
        return;
    json_auto_t *ports = is_known ? list_ports(job, table) : json_null();
    job->has_new_places = false;
    job->tables_tag = facts->tables_tag;
    if (json_equal(ports, told))
        return;
    /* The member that recorded its start may be dead. */
    if (!job->segment && !job->ended_ms && job->added_ms < facts->leads_since_ms)
        add_record(records, "found", json_deep_copy(job->report));
    close_segment(job, from_ms, records);
    json_decref(job->segment);
    job->segment =
        json_pack("{ss sI sI sO sb so}", "id", job->id, "added_ms", (json_int_t)job->added_ms,
                  "from_ms", (json_int_t)from_ms, "ports", ports, "adaptive", facts->is_adaptive,
                  "faults", is_known ? list_faults(job, table) : json_array());
    if (is_known && job->unknown_hosts.count)
        json_object_set_new(job->segment, "unknown_hosts", link_hosts_json(&job->unknown_hosts));
    add_record(records, "routed", json_deep_copy(job->segment));
}

static json_t *describe_hot(const struct hot_port *hot)
{
    return json_pack("{so so so ss ss so so so sI sb so}", "port", json_text(hot->port.text),
                     "link", json_text(hot->link.text), "starts_at",
                     json_text(*hot->origin.text ? hot->origin.text : NULL), "from",
                     clock_format(hot->from_ms).text, "to", clock_format(hot->to_ms).text,
                     "seconds", json_seconds(hot->hot_ms), "wait_percent",
                     link_percent_json(hot->wait), "traffic_percent",
                     link_percent_json(hot->traffic), "discards", (json_int_t)hot->discards,
                     "doubtful", hot->is_doubtful, "jobs", json_deep_copy(hot->others));
}

static json_t *new_congestion(struct watched_job *job, bool is_last)
{
    json_t *news = json_array();
    LIST_EACH(hot, &job->hot) {
        if (hot->hot_ms == hot->told.hot_ms || (!is_last && hot->hot_ms < 2 * hot->told.hot_ms &&
                                                hot->wait < hot->told.wait + NOTABLE_WAIT))
            continue;
        hot->told.wait = hot->wait;
        hot->told.hot_ms = hot->hot_ms;
        json_array_append_new(news, describe_hot(hot));
    }
    return news;
}

static json_t *new_others(const struct watched_job *job)
{
    json_t *news = json_array(), *is_new;
    const char *id;
    json_object_foreach(job->others, id, is_new)
        if (json_is_true(is_new))
            json_array_append_new(news, json_string(id));
    JSON_EACH(told, news)
        json_object_set_new(job->others, json_string_value(told), json_false());
    return news;
}

static void tell_met(struct watched_job *job, json_t *records)
{
    json_auto_t *congestion = new_congestion(job, job->ended_ms), *others = new_others(job);
    json_t *polls = json_pack("{sb sb sI}", "measured", job->is_measured, "to_end",
                              job->is_polled_to_end, "unread", (json_int_t)job->unread);
    bool is_news = job->told_polls ? !json_equal(polls, job->told_polls)
                                   : job->is_measured || job->is_polled_to_end;
    json_decref(job->told_polls);
    job->told_polls = polls;
    if (is_news || json_array_size(congestion) || json_array_size(others))
        add_record(records, "met",
                   json_pack("{ss sI sO sO so}", "id", job->id, "added_ms",
                             (json_int_t)job->added_ms, "congestion", congestion, "jobs", others,
                             "polls", json_deep_copy(polls)));
}

void job_watch_tell(struct job_watch *watch, const struct link_table *table,
                    const struct job_facts *facts, json_t *records)
{
    LIST_EACH(job, &watch->jobs) {
        tell_routes(*job, table, facts, records);
        if ((*job)->ended_ms)
            close_segment(*job, (*job)->ended_ms, records);
        tell_met(*job, records);
    }
}
