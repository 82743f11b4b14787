#include "unit.h"

#include "smwarden/base/clock.h"
#include "smwarden/base/journal.h"
#include "smwarden/qos/job_story.h"

#include <time.h>

#define NOW INT64_C(1769828834250) /* 2026-01-31T03:07:14.250Z, a Saturday */

/* As typed in Berlin, and in UTC; NULL for what is no time. */
static const char *const times[][2] = {
    {"2026-01-30 22:15:09", "2026-01-30T21:15:09.000Z"},
    {" 2026-01-30 22:15 ", "2026-01-30T21:15:00.000Z"},
    {"2026-07-01", "2026-06-30T22:00:00.000Z"},
    {"26-01-30", "2026-01-29T23:00:00.000Z"},
    {"Fri 2026-01-30 22:15:09 UTC", "2026-01-30T22:15:09.000Z"},
    {"2026-01-30T22:15:09.125Z", "2026-01-30T22:15:09.125Z"},
    {"2026-01-30T22:15:09-05:00", "2026-01-31T03:15:09.000Z"},
    {"2026-01-30 22:15 +0200", "2026-01-30T20:15:00.000Z"},
    {"3:00", "2026-01-31T02:00:00.000Z"},
    {"03:00:30", "2026-01-31T02:00:30.000Z"},
    {"now", "2026-01-31T03:07:14.250Z"},
    {"Today", "2026-01-30T23:00:00.000Z"},
    {"yesterday", "2026-01-29T23:00:00.000Z"},
    {"yesterday UTC", "2026-01-30T00:00:00.000Z"},
    {"yesterday 22:00", "2026-01-30T21:00:00.000Z"},
    {"tomorrow", "2026-01-31T23:00:00.000Z"},
    {"-30m", "2026-01-31T02:37:14.250Z"},
    {"-1h30min", "2026-01-31T01:37:14.250Z"},
    {"+1.5h", "2026-01-31T04:37:14.250Z"},
    {"2 hours ago", "2026-01-31T01:07:14.250Z"},
    {"1 week 1 day ago", "2026-01-23T03:07:14.250Z"},
    {"1M ago", "2025-12-31T16:33:38.250Z"},
    {"@1769828834", "2026-01-31T03:07:14.000Z"},
    {"-999999999999y", "1970-01-01T00:00:00.001Z"},
    {""},
    {"UTC"},
    {"5"},
    {"last night"},
    {"2026-02-30"},
    {"31.01.2026"},
    {"25:00"},
    {"03:00:61"},
    {"2 hours ago please"},
    {"-2h ago"},
    {"@1e9"},
};

TEST_EACH(times_are_read_as_journalctl_reads_them, times)
{
    int64_t ms;
    setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3", 1);
    tzset();
    bool read = clock_parse(times[_i][0], NOW, true, &ms);
    ck_assert_pstr_eq(read ? clock_format(ms).text : NULL, times[_i][1]);
}
END_TEST

static sd_event *loop;
static json_t *answer;
static bool answered;

static void take_answer(const struct buf *text, void *context)
{
    json_decref(answer);
    answer = json_read(text->data, text->size, NULL);
    answered = true;
}

static const json_t *search(struct journal *journal, struct journal_query query)
{
    answered = false;
    query.limit = query.limit ?: JOURNAL_MOST_FOUND;
    journal_search(journal, &query, take_answer, NULL);
    run_until(loop, &answered);
    return json_object_get(answer, "events");
}

/* Records of 10 kB, so that a hundred fill a file. Every tenth is a link_down. */
static void fill(struct journal *journal, int count)
{
    for (int i = 1; i <= count; i++) {
        journal_record(journal, i % 10 ? "sweep" : "link_down",
                       json_pack("{so so}", "id", json_textf("%d", i), "padding",
                                 json_sprintf("%10000s", "")));
        while ((i % 50 == 0 || i == count) && loop_offloads_running())
            sd_event_run(loop, UINT64_MAX);
    }
}

TEST(a_search_goes_through_the_rotated_files_and_says_where_they_end)
{
    /* A journal lasts as long as its process, and the leak checker must find these. */
    static struct journal *volatile journals[2];
    sd_event_new(&loop);
    scratch_file("journal.jsonl", "");
    fill(journals[0] = journal_open(loop, scratch_path(""), "sm1"), 500);
    struct journal *journal = journals[1] = journal_open(loop, scratch_path(""), "sm1");
    const json_t *events = search(journal, (struct journal_query){.kinds = "fence, LINK"});
    ck_assert_uint_eq(json_array_size(events), 50);
    JSON_EACH(event, events)
        ck_assert_int_eq(json_get_int(event, "seq"), 10 * (event_index + 1));
    ck_assert(!json_get_bool(answer, "more") && !*json_get_text(answer, "begins"));
    ck_assert(json_get_bool(json_object_get(answer, "kinds"), "sweep"));

    struct journal_query period = {0};
    clock_parse(json_get_text(json_array_get(events, 9), "time"), 0, false, &period.since_ms);
    clock_parse(json_get_text(json_array_get(events, 29), "time"), 0, false, &period.until_ms);
    events = search(journal, period);
    ck_assert(json_array_size(events) > 200 && json_array_size(events) < 400);
    ck_assert_uint_eq(json_array_size(search(journal, (struct journal_query){.id = "7"})), 1);
    events = search(journal, (struct journal_query){.limit = 2, .kinds = "link_d*"});
    ck_assert_int_eq(json_get_int(json_array_get(events, 0), "seq"), 490);
    ck_assert(json_get_bool(answer, "more"));

    fill(journal, 1000);
    ck_assert_uint_lt(json_array_size(search(journal, (struct journal_query){.kinds = "link"})),
                      150);
    ck_assert(*json_get_text(answer, "begins"));
}
END_TEST

static json_t *event_at(int minute, const char *node, const char *kind, const char *data)
{
    AUTO_FREE char *quoted = text_replace(data, "'", "\"");
    return json_pack("{ss ss ss ss so}", "time", clock_format(NOW + minute * INT64_C(60000)).text,
                     "node", node, "kind", kind, "text", kind, "data",
                     json_read(quoted, strlen(quoted), NULL));
}

static const char *listed(const json_t *list, const char *first, const char *second)
{
    static struct buf text;
    buf_free(&text);
    JSON_EACH(item, list)
        buf_printf(&text, "%s %s;", json_get_text(item, first), json_get_text(item, second));
    return buf_text(&text);
}

TEST(journals_merge_by_time_and_a_change_is_told_once)
{
    const char *change = "{'changes':[]}";
    json_auto_t *lists =
        json_pack("[[oooo] [ooo]]", event_at(1, "a", "start", "{}"),
                  event_at(3, "a", "went", change), event_at(3, "a", "went", change),
                  event_at(0, "a", "stepped", "{}"), event_at(1, "b", "start", "{}"),
                  event_at(3, "b", "went", change), event_at(9, "b", "went", change));
    json_auto_t *merged = journal_merge(lists);
    ck_assert_str_eq(listed(merged, "node", "kind"),
                     "a start;b start;a went;a went;a stepped;b went;");
    ck_assert_uint_eq(json_array_size(json_object_get(json_array_get(merged, 3), "also")), 1);
}
END_TEST

#define JOB "{'id':'7','hosts':'n[1-4]','added_ms':1769828834250,'expires_ms':1869828834250,"

TEST(a_jobs_story_joins_the_records_of_two_leaders)
{
    json_auto_t *records = json_pack(
        "[ooooo]", event_at(0, "a", "started", JOB "'class':'fast','rule':'rule 1'}"),
        event_at(0, "a", "confirmed", "{'id':'7','unconfirmed':'n[3-4]'}"),
        event_at(5, "a", "changed", JOB "'class':'slow','rule':'operator'}"),
        event_at(60, "b", "ended", JOB "'class':'slow','rule':'operator','unconfirmed':'n[1,4]'}"),
        event_at(90, "b", "started", JOB "'class':'fast'}"));
    json_auto_t *events = json_pack(
        "[ooooooooooo]", event_at(-90, "a", "link_bad", "{'links':['mended'],'hosts':'n1'}"),
        event_at(-80, "a", "link_bad", "{'links':['old'],'hosts':'n2.example.org'}"),
        event_at(-70, "a", "link_ok", "{'links':['mended'],'hosts':'n1'}"),
        event_at(-65, "a", "link_down", "{'links':['old'],'hosts':'n2.example.org'}"),
        event_at(-60, "a", "link_down", "{'links':['early'],'hosts':'n1'}"),
        event_at(10, "a", "link_down", "{'links':['other'],'hosts':'n[5-9]'}"),
        event_at(20, "a", "switch_lost", "{'links':[],'switch':'s','hosts':'n[3-9]'}"),
        event_at(30, "b", "serving", "{'began_ms':1769830634000}"),
        event_at(61, "b", "link_down", "{'links':['fatal'],'hosts':'n4'}"),
        event_at(61, "b", "serving", "{'began_ms':1769832494000}"),
        event_at(70, "b", "link_down", "{'links':['late'],'hosts':'n4'}"));
    json_auto_t *stories = job_stories(records);
    job_stories_add_routes(stories, NULL);
    job_stories_add_events(stories, events, "");
    const json_t *job = json_array_get(stories, 0);
    ck_assert_str_eq(listed(stories, "confirmed", "confirmed_late"), "n[1-2] n3; ;");
    ck_assert_str_eq(json_get_text(job, "unconfirmed"), "n4");
    ck_assert_str_eq(listed(json_object_get(job, "classes"), "class", "rule"),
                     "fast rule 1;slow operator;");
    ck_assert_str_eq(listed(json_object_get(job, "faults"), "when", "hosts"),
                     "before n2;during n[3-4];after n4;");
    ck_assert_str_eq(listed(json_object_get(job, "failovers"), "when", "kind"), "during serving;");
}
END_TEST
