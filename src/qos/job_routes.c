/* The records of a job's routes, and of what it met there. */
#include "smwarden/base/clock.h"
#include "smwarden/base/journal.h"
#include "smwarden/qos/job_story.h"

static int compare_ports(const void *a, const void *b)
{
    const struct job_port *x = a, *y = b;
    return strcmp(x->node, y->node) ?: x->number - y->number;
}

json_t *job_ports_json(struct job_ports *ports)
{
    json_t *nodes = json_object();
    AUTO_BUF struct buf ranges = {0};
    LIST_SORT(ports, compare_ports);
    LIST_EACH(port, ports) {
        bool is_last =
            port + 1 == ports->items + ports->count || strcmp(port[1].node, port->node) != 0;
        bool goes_on = ranges.size && port[-1].number + 1 == port->number;
        if (!goes_on)
            buf_printf(&ranges, "%s%d", ranges.size ? "," : "", port->number);
        else if (is_last || port[1].number != port->number + 1)
            buf_printf(&ranges, "-%d", port->number);
        if (is_last) {
            json_object_set_new(nodes, port->node, json_string(ranges.data));
            buf_truncate(&ranges, 0);
        }
    }
    free(ports->items);
    return nodes;
}

/* Cuts `end`, such as "leaf03/2". */
static bool has_end(const json_t *ports, char *end)
{
    char *slash = strrchr(end, '/');
    if (!slash)
        return false;
    *slash = '\0';
    long number = strtol(slash + 1, NULL, 10);
    for (char *rest = (char *)json_get_text(ports, end); *rest; rest += *rest != '\0') {
        long first = strtol(rest, &rest, 10),
             last = *rest == '-' ? strtol(rest + 1, &rest, 10) : first;
        if (number >= first && number <= last)
            return true;
    }
    return false;
}

bool job_ports_have_link(const json_t *ports, const char *link)
{
    AUTO_FREE char *near = xstrdup(link);
    char *dash = strstr(near, " - ");
    if (dash)
        *dash = '\0';
    return has_end(ports, near) || (dash && has_end(ports, dash + strlen(" - ")));
}

json_t *jobs_over_link(const json_t *records, const char *link, int64_t since_ms, int64_t until_ms)
{
    json_auto_t *runs = json_object();
    json_t *jobs = json_array();
    for (size_t i = json_array_size(records); i-- > 0;) {
        const json_t *data = json_object_get(json_array_get(records, i), "data");
        int64_t from = json_get_int(data, "from_ms"), to = json_get_int(data, "to_ms");
        if (from > until_ms || (to && to < since_ms) ||
            !job_ports_have_link(json_object_get(data, "ports"), link))
            continue;
        AUTO_FREE char *run =
            xasprintf("%s %" PRId64, json_get_text(data, "id"), json_get_int(data, "added_ms"));
        json_t *job = json_object_get(runs, run);
        if (!job && json_array_size(jobs) < JOB_STORY_MOST) {
            job = json_pack("{ss ss?}", "id", json_get_text(data, "id"), "to",
                            to ? clock_format(to).text : NULL);
            json_object_set(runs, run, job);
            json_array_append_new(jobs, job);
        }
        json_object_set_new(job, "from", json_string(clock_format(from).text));
    }
    return jobs;
}

/* A step of the clock moves `added_ms`, so the nearest run is taken. */
static json_t *story_of(const json_t *runs, const json_t *data)
{
    json_t *nearest = NULL;
    int64_t least = INT64_MAX, added = json_get_int(data, "added_ms");
    JSON_EACH(story, json_object_get(runs, json_get_text(data, "id"))) {
        int64_t distance = llabs(json_get_int(story, "added_ms") - added);
        bool is_later = json_get_int(story, "ended_ms") && added > json_get_int(story, "ended_ms");
        nearest = distance < least && !is_later ? story : nearest;
        least = nearest == story ? distance : least;
    }
    return nearest;
}

/* A leader that died has not closed its last segment. */
static void take_segment(json_t *story, const json_t *record)
{
    json_t *data = json_object_get(record, "data"), *segments = json_object_get(story, "segments");
    json_t *last = json_array_get(segments, json_array_size(segments) - 1);
    bool closes = json_object_get(data, "to_ms"), is_open = last && !json_object_get(last, "to_ms");
    if (is_open && closes && json_get_int(last, "from_ms") == json_get_int(data, "from_ms")) {
        json_object_set(last, "to_ms", json_object_get(data, "to_ms"));
        return;
    }
    if (is_open)
        json_object_set_new(last, "to_ms", json_integer(journal_time_of(record)));
    json_array_append_new(segments, json_copy(data));
}

static bool has_id(const json_t *ids, const json_t *id)
{
    JSON_EACH(known, ids)
        if (json_equal(known, id))
            return true;
    return false;
}

static void add_ids(json_t *ids, const json_t *more)
{
    JSON_EACH(id, more)
        if (json_array_size(ids) < JOB_STORY_MOST && !has_id(ids, id))
            json_array_append(ids, id);
}

/* Each record has the totals so far, by one member. One that has restarted has seen less. */
static void merge_port(json_t *known, const json_t *news)
{
    static const char *const rising[] = {"wait_percent", "traffic_percent", "seconds", "discards"};
    if (json_get_real(news, "wait_percent") >= json_get_real(known, "wait_percent"))
        json_object_set(known, "starts_at", json_object_get(news, "starts_at"));
    for (size_t i = 0; i < ARRAY_LEN(rising); i++)
        if (json_get_real(news, rising[i]) > json_get_real(known, rising[i]))
            json_object_set(known, rising[i], json_object_get(news, rising[i]));
    json_object_set(known, "to", json_object_get(news, "to"));
    if (!json_get_bool(news, "doubtful"))
        json_object_set_new(known, "doubtful", json_false());
    add_ids(json_object_get(known, "jobs"), json_object_get(news, "jobs"));
}

static void take_met(json_t *story, const json_t *data)
{
    json_t *ports = json_object_get(story, "congestion"),
           *routes = json_object_get(story, "routes");
    JSON_EACH(news, json_object_get(data, "congestion")) {
        json_t *known = json_object_get(ports, json_get_text(news, "port"));
        if (known)
            merge_port(known, news);
        else
            json_object_set_new(ports, json_get_text(news, "port"), json_deep_copy(news));
    }
    add_ids(json_object_get(story, "other_jobs"), json_object_get(data, "jobs"));
    const json_t *polls = json_object_get(data, "polls");
    if (json_get_bool(polls, "measured"))
        json_object_set_new(routes, "measured", json_true());
    if (json_get_bool(polls, "to_end"))
        json_object_set_new(routes, "polled_to_end", json_true());
    if (json_get_int(polls, "unread") > json_get_int(routes, "unread_ports"))
        json_object_set(routes, "unread_ports", json_object_get(polls, "unread"));
}

static bool is_origin(const json_t *port)
{
    return text_equal(json_get_text(port, "port"), json_get_text(port, "starts_at"));
}

static int compare_hot_ports(const void *a, const void *b)
{
    const json_t *x = *(json_t *const *)a, *y = *(json_t *const *)b;
    double more = json_get_real(y, "wait_percent") - json_get_real(x, "wait_percent");
    return json_get_bool(x, "doubtful") - json_get_bool(y, "doubtful")
               ?: (more > 0) - (more < 0)
               ?: is_origin(y) - is_origin(x) ?: strverscmp(json_get_text(x, "port"), json_get_text(y, "port"));
}

/* From an object by port to an array, the worst first. */
static void rank_congestion(json_t *story)
{
    json_t *ranked = json_array(), *port;
    const char *name;
    json_object_foreach(json_object_get(story, "congestion"), name, port)
        json_array_append(ranked, port);
    json_sort(ranked, compare_hot_ports);
    while (json_array_remove(ranked, JOB_STORY_MOST) == 0)
        continue;
    json_object_set_new(story, "congestion", ranked);
}

static void describe_routes(json_t *story)
{
    const json_t *segments = json_object_get(story, "segments");
    size_t known = 0, switches = 0;
    bool is_adaptive = false;
    JSON_EACH(segment, segments) {
        known += json_is_object(json_object_get(segment, "ports"));
        switches = MAX(switches, json_object_size(json_object_get(segment, "ports")));
        if (json_object_get(segment, "unknown_hosts"))
            json_object_set(json_object_get(story, "routes"), "unknown_hosts",
                            json_object_get(segment, "unknown_hosts"));
        is_adaptive |= json_get_bool(segment, "adaptive");
    }
    bool is_whole =
        known == json_array_size(segments) &&
        json_get_int(json_array_get(segments, 0), "from_ms") <= json_get_int(story, "added_ms");
    json_object_update_new(json_object_get(story, "routes"),
                           json_pack("{ss sI sb}", "known",
                                     !known     ? "no"
                                     : is_whole ? "yes"
                                                : "partly",
                                     "switches", (json_int_t)switches, "adaptive", is_adaptive));
}

bool job_story_knows_routes(const json_t *story)
{
    return text_equal(json_get_text(json_object_get(story, "routes"), "known"), "yes");
}

void job_stories_add_routes(json_t *stories, const json_t *records)
{
    json_auto_t *runs = json_object();
    JSON_EACH(story, stories) {
        const char *id = json_get_text(story, "id");
        json_object_update_new(story, json_pack("{s[] s{} s[] s{sb sb si}}", "segments",
                                                "congestion", "other_jobs", "routes", "measured",
                                                false, "polled_to_end", false, "unread_ports", 0));
        if (!json_object_get(runs, id))
            json_object_set_new(runs, id, json_array());
        json_array_append(json_object_get(runs, id), story);
    }
    JSON_EACH(record, records) {
        const json_t *data = json_object_get(record, "data");
        json_t *story = story_of(runs, data);
        if (story && text_equal(json_get_text(record, "kind"), "routed"))
            take_segment(story, record);
        else if (story)
            take_met(story, data);
    }
    JSON_EACH(story, stories) {
        rank_congestion(story);
        describe_routes(story);
    }
}
