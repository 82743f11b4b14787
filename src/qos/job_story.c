#include "smwarden/qos/job_story.h"

#include "smwarden/base/hostlist.h"
#include "smwarden/base/journal.h"
#include "smwarden/base/text.h"
#include "smwarden/qos/jobs.h"

#define MOST_LISTED 100 /* events for one job */

static void read_keys(const char *text, struct hostlist *hosts)
{
    hostlist_expand(text, JOB_HOST_LIMIT, hosts, NULL);
    hostlist_to_keys(hosts);
}

/* Those of `hosts` whose keys are among `others`, or else those that are not. */
static json_t *select_hosts(const struct hostlist *hosts, const struct hostlist *others, bool among)
{
    AUTO_HOSTLIST struct hostlist chosen = {0};
    AUTO_BUF struct buf text = {0};
    LIST_EACH(host, hosts) {
        AUTO_FREE char *key = host_key(*host);
        if (hostlist_contains(others, key) == among)
            hostlist_add(&chosen, *host);
    }
    hostlist_compress(&chosen, &text);
    return json_text(buf_text(&text));
}

static void note_class(json_t *story, const json_t *record)
{
    const json_t *data = json_object_get(record, "data");
    if (!text_equal(json_get_text(story, "class"), json_get_text(data, "class")))
        json_array_append_new(json_object_get(story, "classes"),
                              json_pack("{ss ss ss}", "time", json_get_text(record, "time"),
                                        "class", json_get_text(data, "class"), "rule",
                                        json_get_text(data, "rule")));
}

/* A host that lacked the document at first and had it in the end confirmed late. One that fell
 * behind only later had confirmed. */
static void note_confirmation(json_t *story, const json_t *data, bool at_end)
{
    AUTO_HOSTLIST struct hostlist all = {0}, before = {0}, now = {0};
    bool known = json_is_string(json_object_get(story, "unconfirmed"));
    hostlist_expand(json_get_text(story, "hosts"), JOB_HOST_LIMIT, &all, NULL);
    hostlist_expand(json_get_text(story, "unconfirmed"), JOB_HOST_LIMIT, &before, NULL);
    read_keys(json_get_text(data, "unconfirmed"), &now);
    if (at_end && known) {
        json_object_set_new(story, "confirmed_late", select_hosts(&before, &now, false));
        json_object_set_new(story, "unconfirmed", select_hosts(&before, &now, true));
        return;
    }
    json_object_set_new(story, "confirmed", select_hosts(&all, &now, false));
    json_object_set_new(story, "unconfirmed", select_hosts(&all, &now, true));
}

static void take_record(json_t *story, const json_t *record)
{
    const char *kind = json_get_text(record, "kind");
    json_auto_t *data = json_copy(json_object_get(record, "data"));
    json_object_del(data, "unconfirmed");
    if (json_object_get(data, "class")) {
        note_class(story, record);
        json_object_del(story, "override");
        /* A later obstacle does not undo the SLs that its processes started with. */
        if (text_equal(kind, "ended") && json_object_get(story, "obstacle"))
            json_object_del(data, "obstacle");
        json_object_update(story, data);
    }
    if (text_equal(kind, "ended"))
        json_object_set_new(story, "ended_ms", json_integer(journal_time_of(record)));
    if (text_equal(kind, "ended") || text_equal(kind, "confirmed"))
        note_confirmation(story, json_object_get(record, "data"), text_equal(kind, "ended"));
}

json_t *job_stories(const json_t *records)
{
    json_auto_t *running = json_object();
    json_t *stories = json_array();
    JSON_EACH(record, records) {
        const char *kind = json_get_text(record, "kind");
        const char *id = json_get_text(json_object_get(record, "data"), "id");
        json_t *story = text_equal(kind, "started") ? NULL : json_object_get(running, id);
        if (!story && text_equal(kind, "confirmed"))
            continue;
        if (!story) {
            story = json_pack("{ss sn sn ss sn s[]}", "id", id, "ended_ms", "confirmed",
                              "confirmed_late", "", "unconfirmed", "classes");
            json_array_append_new(stories, story);
            json_object_set(running, id, story);
        }
        take_record(story, record);
        if (text_equal(kind, "ended"))
            json_object_del(running, id);
    }
    return stories;
}

struct incident {
    const json_t *event;
    int64_t from, to;
    bool is_failover;
    struct hostlist hosts;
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
                (struct incident){event, json_get_int(data, "began_ms"), time, true};
        } else if (lasts || text_equal(kind, "link_down")) {
            struct incident *incident = LIST_ADD(&incidents);
            *incident = (struct incident){event, time, lasts ? until : time};
            read_keys(json_get_text(data, "hosts"), &incident->hosts);
        }
    }
    return incidents;
}

static json_t *describe(const struct incident *incident, const char *when, json_t *hosts)
{
    const json_t *event = incident->event;
    return json_pack("{ss ss ss ss so* sO*}", "time", json_get_text(event, "time"), "kind",
                     json_get_text(event, "kind"), "text", json_get_text(event, "text"), "when",
                     when, "hosts", hosts, "links",
                     json_object_get(json_object_get(event, "data"), "links"));
}

/* A fault is noticed at the next poll, by when the job that it killed has ended. */
static void add_incidents(json_t *story, const struct incidents *incidents)
{
    AUTO_HOSTLIST struct hostlist hosts = {0};
    int64_t start = json_get_int(story, "added_ms");
    int64_t end = json_get_int(story, "ended_ms") ?: json_get_int(story, "expires_ms");
    json_t *faults = json_array(), *failovers = json_array();
    read_keys(json_get_text(story, "hosts"), &hosts);
    LIST_EACH(incident, incidents) {
        if (incident->to < start ||
            incident->from > end + (incident->is_failover ? 0 : JOB_STORY_AFTER_MS))
            continue;
        const char *when = incident->from < start ? "before"
                           : incident->from > end ? "after"
                                                  : "during";
        json_auto_t *touched =
            incident->is_failover ? NULL : select_hosts(&incident->hosts, &hosts, true);
        json_t *list = incident->is_failover ? failovers : faults;
        if ((!touched || json_string_length(touched)) && json_array_size(list) < MOST_LISTED)
            json_array_insert_new(list, 0, describe(incident, when, json_incref(touched)));
    }
    json_object_update_new(story, json_pack("{so so}", "faults", faults, "failovers", failovers));
}

void job_stories_add_events(json_t *stories, const json_t *events)
{
    struct incidents incidents = list_incidents(events);
    JSON_EACH(story, stories)
        add_incidents(story, &incidents);
    LIST_EACH(incident, &incidents)
        hostlist_free(&incident->hosts);
    free(incidents.items);
}
