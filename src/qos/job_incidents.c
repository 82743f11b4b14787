/* Which of the journal's faults and failovers touched a job. */
#include "job_hosts.h"

#include "smwarden/base/clock.h"
#include "smwarden/base/journal.h"

enum {
    USUAL_DELAY_MS = 120000 /* for an event that does not say */
};

struct incident {
    const json_t *event;
    int64_t from, to, noticed;
    enum {
        FAULT,
        FAILOVER,
        UNWATCHED
    } kind;
};

struct incidents {
    struct incident *items;
    size_t count, capacity;
};

/* Until when the event's word stood: until the next one on each of its links, or on its switch.
 * `next` holds those times, and is brought up to date. */
static int64_t stood_until(json_t *next, const json_t *data, int64_t time)
{
    json_auto_t *subjects = json_copy(json_object_get(data, "links")) ?: json_array();
    int64_t until = time;
    json_array_append(subjects, json_object_get(data, "switch"));
    JSON_EACH(subject, subjects) {
        const char *name = json_string_value(subject) ?: "";
        until = MAX(until, json_get_int(next, name) ?: INT64_MAX);
        json_object_set_new(next, name, json_integer(time));
    }
    return until;
}

/* A fault is noticed at the next walk or poll, by when the job that it killed may have ended. An
 * order is known at once. */
static int64_t began_of(const json_t *event, int64_t time)
{
    const json_t *data = json_object_get(event, "data");
    int64_t since = json_get_int(data, "since_ms") ?: time - USUAL_DELAY_MS;
    return json_object_get(data, "by") ? time : MIN(MAX(since, time - JOB_STORY_AFTER_MS), time);
}

/* Newest first. */
static struct incidents list_incidents(const json_t *events)
{
    struct incidents incidents = {0};
    json_auto_t *next = json_object();
    for (size_t i = json_array_size(events); i-- > 0;) {
        const json_t *event = json_array_get(events, i), *data = json_object_get(event, "data");
        const char *kind = json_get_text(event, "kind");
        /* A link that drops and returns is still as bad as it was. */
        bool passing = text_equal(kind, "link_down") || text_equal(kind, "link_up");
        int64_t time = journal_time_of(event),
                until = passing ? time : stood_until(next, data, time);
        bool lasts = text_equal(kind, "link_suspect") || text_equal(kind, "link_bad") ||
                     text_equal(kind, "link_disabled") || text_equal(kind, "switch_lost");
        if (text_equal(kind, "serving")) {
            *LIST_ADD(&incidents) =
                (struct incident){event, json_get_int(data, "began_ms"), time, time, FAILOVER};
        } else if (text_equal(kind, "link_unwatched")) {
            *LIST_ADD(&incidents) =
                (struct incident){event, json_get_int(data, "since_ms"), time, time, UNWATCHED};
        } else if (lasts || text_equal(kind, "link_down")) {
            *LIST_ADD(&incidents) =
                (struct incident){event, began_of(event, time), lasts ? until : time, time, FAULT};
        }
    }
    return incidents;
}

struct run {
    int64_t start, end;
    const json_t *segments;
    struct hostlist hosts;
};

static json_t *touched_hosts(const struct run *run, const char *text)
{
    AUTO_HOSTLIST struct hostlist hosts = {0};
    job_read_keys(text, &hosts);
    return job_select_hosts(&hosts, &run->hosts, true);
}

static bool was_during(const json_t *segment, const struct incident *incident)
{
    return incident->to >= json_get_int(segment, "from_ms") &&
           incident->from < (json_get_int(segment, "to_ms") ?: INT64_MAX);
}

static bool routes_are_known(const struct run *run, const struct incident *incident)
{
    JSON_EACH(segment, run->segments)
        if (was_during(segment, incident) && json_is_object(json_object_get(segment, "ports")))
            return true;
    return false;
}

/* `link` may also be a switch's name. */
static bool lay_on_routes(const struct run *run, const struct incident *incident, const char *link)
{
    JSON_EACH(segment, run->segments) {
        const json_t *ports = json_object_get(segment, "ports");
        if (was_during(segment, incident) &&
            (json_object_get(ports, link) || job_ports_have_link(ports, link)))
            return true;
    }
    return false;
}

/* An event can be for many links. NULL if none of them, nor its switch, is the job's concern. */
static json_t *describe_fault(const struct run *run, const struct incident *incident)
{
    const json_t *data = json_object_get(incident->event, "data"),
                 *all = json_object_get(data, "links");
    bool is_known = routes_are_known(run, incident);
    json_auto_t *links = json_array();
    JSON_EACH(link, all)
        if (!is_known || lay_on_routes(run, incident, json_string_value(link) ?: ""))
            json_array_append(links, link);
    if (is_known && !json_array_size(links) &&
        !lay_on_routes(run, incident, json_get_text(data, "switch")))
        return NULL;
    json_auto_t *hosts = touched_hosts(run, json_get_text(data, "hosts"));
    if (!is_known && !json_string_length(hosts))
        return NULL;
    json_t *fault = json_pack("{sO sO sb}", "links", links, "hosts", hosts, "on_routes", is_known);
    const char *verb = text_after(json_get_text(incident->event, "kind"), "link_");
    if (verb && json_array_size(links) < json_array_size(all))
        json_object_set_new(fault, "text",
                            json_textf("link %s%s %s %s, along with others",
                                       json_string_value(json_array_get(links, 0)) ?: "",
                                       json_array_size(links) > 1 ? " and more on its routes" : "",
                                       text_equal(verb, "down") ? "went" : "turned", verb));
    return fault;
}

static void add_incident(const struct run *run, const struct incident *incident, json_t *list)
{
    int64_t noticed = incident->kind == FAILOVER ? incident->from : incident->noticed;
    json_t *item = incident->kind == FAILOVER ? json_object() : describe_fault(run, incident);
    if (!item)
        return;
    json_object_update_missing_new(item, json_pack("{ss ss ss ss}", "time",
                                                   json_get_text(incident->event, "time"), "kind",
                                                   json_get_text(incident->event, "kind"), "text",
                                                   json_get_text(incident->event, "text"), "when",
                                                   noticed < run->start ? "before"
                                                   : noticed > run->end ? "after"
                                                                        : "during"));
    json_array_insert_new(list, 0, item);
}

static bool names_link(const json_t *faults, const char *name)
{
    JSON_EACH(fault, faults)
        JSON_EACH(link, json_object_get(fault, "links"))
            if (text_equal(json_string_value(link), name))
                return true;
    return false;
}

/* Those that lay on its routes when it got them. */
static void add_old_faults(const struct run *run, json_t *faults)
{
    JSON_EACH(segment, run->segments)
        JSON_EACH(old, json_object_get(segment, "faults")) {
            const char *link = json_get_text(old, "link"), *trouble = json_get_text(old, "trouble"),
                       *reason = json_get_text(old, "reason");
            if (json_array_size(faults) >= JOB_STORY_MOST || names_link(faults, link))
                continue;
            json_array_insert_new(faults, 0,
                                  json_pack("{ss so so ss s[s] ss sb}", "time",
                                            clock_format(json_get_int(segment, "from_ms")).text,
                                            "kind", json_textf("link_%s", trouble), "text",
                                            json_textf("link %s was %s%s%s", link, trouble,
                                                       *reason ? ": " : "", reason),
                                            "when", segment_index ? "during" : "before", "links",
                                            link, "hosts", json_get_text(old, "host"), "on_routes",
                                            true));
        }
}

static void add_incidents(json_t *story, const struct incidents *incidents)
{
    struct run run = {json_get_int(story, "added_ms"),
                      json_get_int(story, "ended_ms") ?: json_get_int(story, "expires_ms"),
                      json_object_get(story, "segments")};
    json_t *faults = json_array(), *failovers = json_array();
    bool are_known = job_story_knows_routes(story);
    job_read_keys(json_get_text(story, "hosts"), &run.hosts);
    int64_t unwatched_ms = 0;
    LIST_EACH(incident, incidents) {
        json_t *list = incident->kind == FAILOVER ? failovers : faults;
        /* The record of its routes has those from before. */
        if ((are_known ? incident->noticed : incident->to) < run.start || incident->from > run.end)
            continue;
        if (incident->kind == UNWATCHED)
            unwatched_ms += MIN(incident->to, run.end) - MAX(incident->from, run.start);
        else if (json_array_size(list) < JOB_STORY_MOST)
            add_incident(&run, incident, list);
    }
    json_object_set_new(json_object_get(story, "routes"), "unwatched_seconds",
                        json_seconds(unwatched_ms));
    add_old_faults(&run, faults);
    hostlist_free(&run.hosts);
    json_object_del(story, "segments");
    json_object_update_new(story, json_pack("{so so}", "faults", faults, "failovers", failovers));
}

void job_stories_add_events(json_t *stories, const json_t *events, const char *missing)
{
    struct incidents incidents = list_incidents(events);
    JSON_EACH(story, stories) {
        add_incidents(story, &incidents);
        json_object_set_new(story, "answer", job_story_answer(story, missing));
    }
    free(incidents.items);
}
