#include "job_hosts.h"

#include "smwarden/base/hostlist.h"
#include "smwarden/base/journal.h"
#include "smwarden/base/text.h"
#include "smwarden/qos/jobs.h"

void job_read_keys(const char *text, struct hostlist *hosts)
{
    hostlist_expand(text, JOB_HOST_LIMIT, hosts, NULL);
    hostlist_to_keys(hosts);
}

json_t *job_select_hosts(const struct hostlist *hosts, const struct hostlist *others, bool among)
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
    job_read_keys(json_get_text(data, "unconfirmed"), &now);
    if (at_end && known) {
        json_object_set_new(story, "confirmed_late", job_select_hosts(&before, &now, false));
        json_object_set_new(story, "unconfirmed", job_select_hosts(&before, &now, true));
        return;
    }
    json_object_set_new(story, "confirmed", job_select_hosts(&all, &now, false));
    json_object_set_new(story, "unconfirmed", job_select_hosts(&all, &now, true));
}

static void take_record(json_t *story, const json_t *record)
{
    const char *kind = json_get_text(record, "kind");
    json_auto_t *data = json_copy(json_object_get(record, "data"));
    json_object_del(data, "unconfirmed");
    json_object_del(data, "stamp");
    if (text_equal(kind, "found"))
        json_object_update_missing(story, data);
    else if (json_object_get(data, "hosts") && json_object_get(story, "hosts") &&
             !text_equal(json_get_text(data, "hosts"), json_get_text(story, "hosts")))
        json_object_set(story, "former_hosts", json_object_get(story, "hosts"));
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
    if (json_object_get(json_object_get(record, "data"), "unconfirmed"))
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
