#include "journal_state.h"

#include "smwarden/base/clock.h"
#include "smwarden/base/file.h"

#include <fnmatch.h>

enum {
    ANSWER_LIMIT = 8 << 20,
    SLOW_WRITE_MS = 2000,
    /* Members analyse a discovery within this time of each other. */
    SAME_CHANGE_MS = 10000
};

struct search {
    struct journal *journal;
    const char *path;
    int files; /* 0 to stay off the disk */
    int64_t last;
    struct journal_query query;
    struct buf text; /* the lines in memory, and in the end the answer */
    journal_found_fn *done;
    void *context;

    struct short_text since, until;
    char id[96];   /* as a line has it, or empty */
    json_t *found; /* the lines that match, as strings, newest first */
    json_t *other_kinds;
    size_t size;
    int64_t lowest;           /* sequence number so far */
    struct short_text oldest; /* its time */
    bool more, finished;
};

static bool is_of_kinds(const char *kind, const char *kinds)
{
    AUTO_FREE char *copy = xstrdup(kinds);
    for (char *rest = copy, *pattern; (pattern = strsep(&rest, ","));) {
        AUTO_FREE char *family = xasprintf("%s_*", text_trim(pattern));
        if (fnmatch(text_trim(pattern), kind, FNM_CASEFOLD) == 0 ||
            fnmatch(family, kind, FNM_CASEFOLD) == 0)
            return true;
    }
    return !*kinds;
}

/* Times sort as text. */
static bool matches(struct search *s, const json_t *event)
{
    const char *time = json_get_text(event, "time"), *kind = json_get_text(event, "kind");
    if (strcmp(time, s->since.text) < 0 || (*s->until.text && strcmp(time, s->until.text) > 0) ||
        (*s->query.id &&
         !text_equal(json_get_text(json_object_get(event, "data"), "id"), s->query.id)))
        return false;
    if (*s->query.skipped_kinds && is_of_kinds(kind, s->query.skipped_kinds))
        return false;
    if (is_of_kinds(kind, s->query.kinds))
        return true;
    json_object_set_new(s->other_kinds, kind, json_true());
    return false;
}

/* A line can be met twice: in memory and in a file, or in a file that was rotated meanwhile. */
static void take_line(struct search *s, const char *line, bool is_oldest)
{
    bool may_match = strstr(line, s->id) && strcasestr(line, s->query.text);
    /* Each file's oldest event tells whether to go further back. */
    json_auto_t *event = may_match || is_oldest ? json_read(line, strlen(line), NULL) : NULL;
    int64_t sequence = json_get_int(event, "seq");
    if (sequence <= 0 || sequence >= s->lowest)
        return;
    s->lowest = sequence;
    TEXT_COPY(s->oldest.text, json_get_text(event, "time"));
    if (may_match && sequence > s->query.after && matches(s, event)) {
        s->more = json_array_size(s->found) >= s->query.limit || s->size > ANSWER_LIMIT;
        s->size += strlen(line);
        if (!s->more)
            json_array_append_new(s->found, json_string_nocheck(line));
    }
    s->finished = s->more || sequence - 1 <= s->query.after;
}

static void take_lines(struct search *s, struct buf *text)
{
    for (size_t end = text->size; end > 0 && !s->finished;) {
        char *newline = memrchr(text->data, '\n', end);
        text->data[end] = '\0';
        end = newline ? (size_t)(newline - text->data) : 0;
        take_line(s, newline ? newline + 1 : text->data, end < sizeof JOURNAL_HEADER);
    }
    /* Judged only here, since the clock may have been stepped. */
    s->finished |= *s->oldest.text && strcmp(s->oldest.text, s->since.text) < 0;
    buf_free(text);
}

/* The lines have been parsed, so they are JSON. To keep their trees and write those is slow. */
static void write_answer(struct search *s)
{
    bool cut_short = !s->finished && !*s->query.id && *s->oldest.text;
    json_auto_t *rest =
        json_pack("{sb sI so sO}", "more", s->more, "last", (json_int_t)s->last, "begins",
                  json_text(cut_short ? s->oldest.text : NULL), "kinds", s->other_kinds);
    json_write(&s->text, rest);
    buf_truncate(&s->text, s->text.size - strlen("}"));
    buf_puts(&s->text, ",\"events\":[");
    for (size_t i = json_array_size(s->found); i-- > 0;) {
        buf_puts(&s->text, json_string_value(json_array_get(s->found, i)));
        buf_puts(&s->text, i ? "," : "");
    }
    buf_puts(&s->text, "]}");
}

static void run(void *context)
{
    struct search *s = context;
    s->found = json_array();
    s->other_kinds = json_object();
    take_lines(s, &s->text);
    for (int age = 0; age < s->files && !s->finished; age++) {
        journal_read_file(s->path, age, &s->text);
        take_lines(s, &s->text);
    }
    write_answer(s);
    json_decref(s->other_kinds);
    json_decref(s->found);
}

static void deliver(void *context)
{
    AUTO_FREE struct search *s = context;
    if (s->files)
        s->journal->searching_since = --s->journal->searches ? clock_ms() : 0;
    s->done(&s->text, s->context);
    buf_free(&s->text);
}

static bool disk_hangs(const struct journal *journal)
{
    int64_t now = clock_ms();
    return (journal->writing_since && now - journal->writing_since > SLOW_WRITE_MS) ||
           (journal->searching_since && now - journal->searching_since > DISK_HUNG_MS);
}

void journal_search(struct journal *journal, const struct journal_query *query,
                    journal_found_fn *done, void *context)
{
    struct search *s = xcalloc(1, sizeof *s);
    *s = (struct search){.journal = journal,
                         .path = journal->path,
                         .files = disk_hangs(journal) ? 0 : journal->files,
                         .last = journal->last,
                         .query = *query,
                         .done = done,
                         .context = context,
                         .lowest = journal->last + 1,
                         .finished = query->after >= journal->last};
    if (*query->id)
        snprintf(s->id, sizeof s->id, "\"id\":\"%s\"", query->id);
    if (query->since_ms)
        s->since = clock_format(query->since_ms);
    if (query->until_ms)
        s->until = clock_format(query->until_ms);
    for (int64_t i = MAX(MAX(query->after, 0), journal->last - JOURNAL_EVENTS); i < journal->last;
         i++)
        if (journal->lines[(i + 1) % JOURNAL_EVENTS])
            buf_printf(&s->text, "%s\n", journal->lines[(i + 1) % JOURNAL_EVENTS]);
    if (s->files && journal->searches++ == 0)
        journal->searching_since = clock_ms();
    loop_offload(journal->loop, run, deliver, s);
}

static bool was_told_by(const json_t *event, const char *node)
{
    JSON_EACH(name, json_object_get(event, "also"))
        if (text_equal(json_string_value(name), node))
            return true;
    return text_equal(json_get_text(event, "node"), node);
}

int64_t journal_time_of(const json_t *event)
{
    int64_t ms = 0;
    clock_parse(json_get_text(event, "time"), 0, false, &ms);
    return ms;
}

/* `latest` maps the text of each change to the event that last told it. */
static bool fold_repeat(json_t *latest, json_t *event)
{
    const char *text = json_get_text(event, "text");
    json_t *first = json_object_get(latest, text);
    if (!json_object_get(json_object_get(event, "data"), "changes"))
        return false;
    if (!first || llabs(journal_time_of(event) - journal_time_of(first)) > SAME_CHANGE_MS ||
        was_told_by(first, json_get_text(event, "node"))) {
        json_object_set(latest, text, event);
        return false;
    }
    if (!json_object_get(first, "also"))
        json_object_set_new(first, "also", json_array());
    json_array_append(json_object_get(first, "also"), json_object_get(event, "node"));
    return true;
}

json_t *journal_merge(const json_t *lists)
{
    AUTO_FREE size_t *taken = xcalloc(json_array_size(lists) + 1, sizeof *taken);
    json_auto_t *latest = json_object();
    json_t *merged = json_array();
    for (;;) {
        json_t *next = NULL;
        size_t source = 0;
        JSON_EACH(list, lists) {
            json_t *head = json_array_get(list, taken[list_index]);
            if (head &&
                (!next || strcmp(json_get_text(head, "time"), json_get_text(next, "time")) < 0)) {
                next = head;
                source = list_index;
            }
        }
        if (!next)
            return merged;
        taken[source]++;
        if (!fold_repeat(latest, next))
            json_array_append(merged, next);
    }
}

const struct field journal_query_fields[] = {
    FIELD("since", INT, struct journal_query, since_ms),
    FIELD("until", INT, struct journal_query, until_ms),
    FIELD("limit", INT, struct journal_query, limit),
    FIELD("kinds", TEXT, struct journal_query, kinds),
    FIELD("id", TEXT, struct journal_query, id),
    FIELD("text", TEXT, struct journal_query, text),
    FIELD("skipped_kinds", TEXT, struct journal_query, skipped_kinds),
    {0},
};
