/* The history of the links: a directory with one file for each poll that is kept. A file holds
 * every link's totals, so the history is thinned by deleting files, and two members' histories are
 * merged by putting their samples together. */
#pragma once

#include "smwarden/base/json.h"
#include "smwarden/links/table.h"

/* The latest polls, then one for each quarter of an hour, then one for each hour. */
enum {
    HISTORY_POLLS = 30,
    HISTORY_QUARTERS = 96,
    HISTORY_HOURS = 168,
};

/* Stored and sent as it is. */
struct link_totals {
    uint64_t guid;
    uint8_t port;
    uint8_t state : 6, unread : 2; /* the second has a bit for each end that missed this poll */
    struct topo_rate rate;
    uint32_t drops, errors[2], discards[2];
    uint64_t sent[2], wait[2];
};

struct link_sample {
    int64_t time_ms;
    struct link_totals totals;
};

struct link_samples {
    struct link_sample *items;
    size_t count, capacity;
};

/* Every link's totals at one time. Empty if that is zero. */
struct link_poll {
    int64_t time_ms;
    struct link_totals *items; /* in the table's order */
    size_t count;
};

struct link_poll link_poll_of(const struct link_table *table);
/* All zero if the poll lacks that link, since it came later. */
struct link_totals link_poll_find(const struct link_poll *poll, const struct link *link);
/* What was counted from one to the other. */
struct link_totals link_totals_between(struct link_totals from, struct link_totals to);

/* Of two polls that bound a period as closely as they can. */
struct link_window {
    int64_t since_ms, until_ms; /* that were asked for */
    struct link_poll from, to;  /* they refer to the bytes that were offered */
};

/* Appends those two among the kept polls. Blocks. */
void link_history_bound(const char *directory, struct link_window window, struct buf *out);
/* Each takes what fits better: that poll, or those in the bytes. */
void link_window_consider(struct link_window *window, struct link_poll poll);
void link_window_offer(struct link_window *window, const struct buf *bytes);

/* Adds the table's latest poll, and thins. Refuses to leave less than `reserve` bytes free. Blocks.
 */
bool link_history_add(const char *directory, const struct link_table *table, uint64_t reserve,
                      struct error *error);
/* Appends the samples of the link whose first end is there. Blocks. */
void link_history_read(const char *directory, struct location location,
                       struct link_samples *samples);
/* Appends the sound ones among samples that another member has sent. */
void link_samples_add(struct link_samples *samples, const void *data, size_t size);
/* Sorts the samples, and gives what happened between each and the next, within the window. */
json_t *link_history_json(struct link_samples *samples, const struct link *link,
                          struct link_window window);
