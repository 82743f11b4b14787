/* What happened and why: the latest events, in memory and in journal.jsonl, and in the log. */
#pragma once

#include "smwarden/base/fields.h"
#include "smwarden/base/json.h"
#include "smwarden/base/log.h"
#include "smwarden/base/loop.h"

enum {
    JOURNAL_EVENTS = 2000
};

struct journal;

/* A thread does the writing, so a slow or full disk delays nobody. */
struct journal *journal_open(sd_event *loop, const char *state_dir, const char *node);
/* Another journal, NAME.jsonl, for what is too frequent for the log. It keeps more files. */
struct journal *journal_open_records(sd_event *loop, const char *state_dir, const char *node,
                                     const char *name);
/* Tries again to write what could not be written. */
void journal_flush(struct journal *journal);
/* `level` is LOG_INFO, LOG_WARNING or LOG_ERR; `kind` is one word. Takes over `data`, which may
 * be NULL. */
void journal_add(struct journal *journal, int level, const char *kind, json_t *data,
                 const char *format, ...) PRINTF_LIKE(5);
/* Adds an event that has only data, and does not log it. Takes over `data`. */
void journal_record(struct journal *journal, const char *kind, json_t *data);
/* An event's wall time in milliseconds, or 0. */
int64_t journal_time_of(const json_t *event);

enum {
    JOURNAL_MOST_FOUND = 30000
};

struct journal_query {
    int64_t since_ms, until_ms; /* wall times, inclusive; 0 for no bound */
    int64_t after;              /* a sequence number */
    size_t limit;
    char kinds[256];        /* shell patterns between commas; "link" also matches "link_down" */
    char id[72];            /* only the events with this `id` in their data */
    char text[200];         /* only those whose JSON contains this, in any case */
    char skipped_kinds[64]; /* as `kinds`; empty for none */
};

/* All but `after`, which differs between members. */
extern const struct field journal_query_fields[];

/* `answer` is the text of {events[], more, last, begins, kinds{}}: the newest events that match,
 * oldest first; whether older ones were left out; the newest event's number; the time of the oldest
 * event that could be read, if the query reaches further back; and the kinds that did not match. */
typedef void journal_found_fn(const struct buf *answer, void *context);
/* Searches on a thread, in the files too unless the disk hangs. */
void journal_search(struct journal *journal, const struct journal_query *query,
                    journal_found_fn *done, void *context);
/* Takes an array of `events` arrays, one for each member, and gives one array by time, in which
 * each member's order holds. A change of the fabric that several saw is given once, with the
 * others' names in `also`. */
json_t *journal_merge(const json_t *lists);
