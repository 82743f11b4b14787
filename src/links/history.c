#include "smwarden/links/history.h"

#include "smwarden/base/clock.h"
#include "smwarden/base/file.h"
#include "smwarden/links/load.h"
#include "smwarden/links/verdict.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define SUFFIX ".totals1" /* the number is the format's */

_Static_assert(sizeof(struct link_totals) == 64, "it is stored and sent as it is");

struct times {
    int64_t *items;
    size_t count, capacity;
};

static char *path_of(const char *directory, int64_t time_ms)
{
    return xasprintf("%s/%" PRId64 SUFFIX, directory, time_ms);
}

static int compare_times(const void *a, const void *b)
{
    int64_t x = *(const int64_t *)a, y = *(const int64_t *)b;
    return (x > y) - (x < y);
}

/* Oldest first. If `tidy`, removes what a crash has left half written. */
static struct times list_files(const char *directory, bool tidy)
{
    struct times times = {0};
    DIR *listing = opendir(directory);
    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        char *rest;
        int64_t time_ms = strtoll(entry->d_name, &rest, 10);
        if (time_ms > 0 && text_equal(rest, SUFFIX))
            *LIST_ADD(&times) = time_ms;
        else if (tidy && strstr(rest, SUFFIX "."))
            unlinkat(dirfd(listing), entry->d_name, 0);
    }
    if (listing)
        closedir(listing);
    LIST_SORT(&times, compare_times);
    return times;
}

/* Goes by counts and not by age, so that a wrong clock cannot empty the history. */
static void thin(const char *directory)
{
    struct times times = list_files(directory, true);
    size_t kept = 0;
    for (size_t i = times.count; i-- > 0;) {
        int64_t slot = kept < HISTORY_POLLS                      ? 1
                       : kept < HISTORY_POLLS + HISTORY_QUARTERS ? LINK_HOUR_MS / 4
                                                                 : LINK_HOUR_MS;
        bool first_in_slot = i == 0 || times.items[i - 1] / slot != times.items[i] / slot;
        if (first_in_slot && kept < HISTORY_POLLS + HISTORY_QUARTERS + HISTORY_HOURS) {
            kept++;
            continue;
        }
        AUTO_FREE char *path = path_of(directory, times.items[i]);
        unlink(path);
    }
    free(times.items);
}

static struct link_totals totals_of(const struct link *link)
{
    const struct link_end *ends = link->ends;
    return (struct link_totals){ends[0].guid,
                                ends[0].port,
                                link->state,
                                (ends[0].fresh ? 0 : 1) | (ends[1].fresh ? 0 : 2),
                                link->rate,
                                link->drops,
                                {ends[0].errors, ends[1].errors},
                                {ends[0].discards, ends[1].discards},
                                {ends[0].sent, ends[1].sent},
                                {ends[0].wait, ends[1].wait}};
}

static bool is_sound(const struct link_totals *totals)
{
    return totals->state <= LINK_IS_DISABLED && totals->rate.speed <= TOPO_XDR;
}

struct link_poll link_poll_of(const struct link_table *table)
{
    struct link_poll poll = {table->head.polled_ms, xcalloc(table->count + 1, sizeof *poll.items),
                             table->count};
    for (size_t i = 0; i < table->count; i++)
        poll.items[i] = totals_of(&table->items[i]);
    return poll;
}

static int compare_totals(const void *a, const void *b)
{
    const struct link_totals *x = a, *y = b;
    return x->guid != y->guid ? (x->guid > y->guid) - (x->guid < y->guid) : x->port - y->port;
}

struct link_totals link_poll_find(const struct link_poll *poll, const struct link *link)
{
    struct link_totals key = {link->ends[0].guid, link->ends[0].port};
    const struct link_totals *found = LIST_SEARCH(poll, &key, compare_totals);
    return found && is_sound(found) ? *found : (struct link_totals){0};
}

struct link_totals link_totals_between(struct link_totals from, struct link_totals to)
{
    /* Another adapter on the same switch port is a new link, whose totals begin at zero. */
    if (to.sent[0] < from.sent[0] || to.sent[1] < from.sent[1] || to.wait[0] < from.wait[0] ||
        to.wait[1] < from.wait[1] || to.drops < from.drops)
        return to;
    to.drops -= from.drops;
    to.unread |= from.state == LINK_IS_UP ? from.unread : 0;
    for (int end = 0; end < 2; end++) {
        to.errors[end] -= from.errors[end];
        to.discards[end] -= from.discards[end];
        to.sent[end] -= from.sent[end];
        to.wait[end] -= from.wait[end];
    }
    return to;
}

/* The latest that is no later than `wanted` or, with none, the earliest. */
static bool begins_better(int64_t time_ms, int64_t best, int64_t wanted)
{
    return best <= wanted ? time_ms > best && time_ms <= wanted : time_ms < best;
}

void link_window_consider(struct link_window *window, struct link_poll poll)
{
    if (!poll.time_ms)
        return;
    if (!window->from.time_ms ||
        begins_better(poll.time_ms, window->from.time_ms, window->since_ms))
        window->from = poll;
    if (!window->to.time_ms || begins_better(-poll.time_ms, -window->to.time_ms, -window->until_ms))
        window->to = poll;
}

struct poll_head {
    int64_t time_ms;
    uint64_t count;
};

void link_history_bound(const char *directory, struct link_window window, struct buf *out)
{
    struct times times = list_files(directory, false);
    LIST_EACH(time_ms, &times)
        link_window_consider(&window, (struct link_poll){*time_ms});
    free(times.items);
    const int64_t chosen[] = {window.from.time_ms, window.to.time_ms};
    for (size_t i = 0; i < ARRAY_LEN(chosen) && chosen[i]; i++) {
        AUTO_FREE char *path = path_of(directory, chosen[i]);
        AUTO_BUF struct buf bytes = {0};
        if (!file_read(path, BLOB_LIMIT, &bytes, NULL))
            continue;
        struct poll_head head = {chosen[i], bytes.size / sizeof(struct link_totals)};
        buf_add(out, &head, sizeof head);
        buf_add(out, buf_text(&bytes), head.count * sizeof(struct link_totals));
    }
}

void link_window_offer(struct link_window *window, const struct buf *bytes)
{
    for (size_t at = 0; at + sizeof(struct poll_head) <= bytes->size;) {
        struct poll_head *head = (struct poll_head *)(bytes->data + at);
        at += sizeof *head;
        if (head->time_ms <= 0 || head->count > (bytes->size - at) / sizeof(struct link_totals))
            return;
        link_window_consider(window,
                             (struct link_poll){head->time_ms, (void *)(head + 1), head->count});
        at += head->count * sizeof(struct link_totals);
    }
}

bool link_history_add(const char *directory, const struct link_table *table, uint64_t reserve,
                      struct error *error)
{
    AUTO_FREE char *path = path_of(directory, table->head.polled_ms);
    AUTO_FREE struct link_totals *totals = link_poll_of(table).items;
    size_t size = table->count * sizeof *totals;
    struct statvfs disk;
    if (file_exists(path))
        return true;
    if (!dir_create(directory, 0700, error))
        return false;
    if (statvfs(directory, &disk) == 0 && (uint64_t)disk.f_bavail * disk.f_frsize < reserve + size)
        return FAIL(error, "%s has less than %" PRIu64 " MB free", directory,
                    ((reserve + size) >> 20) + 1);
    if (!file_write(path, totals, size, 0600, error))
        return false;
    thin(directory);
    return true;
}

void link_samples_add(struct link_samples *samples, const void *data, size_t size)
{
    struct link_sample sample;
    for (size_t at = 0; at + sizeof sample <= size; at += sizeof sample) {
        memcpy(&sample, (const char *)data + at, sizeof sample);
        if (sample.time_ms > 0 && is_sound(&sample.totals))
            *LIST_ADD(samples) = sample;
    }
}

/* The file is sorted as the table is. */
static bool search_file(int fd, struct location location, struct link_totals *found)
{
    off_t low = 0, high = lseek(fd, 0, SEEK_END) / (off_t)sizeof *found;
    while (low < high) {
        off_t middle = (low + high) / 2;
        if (pread(fd, found, sizeof *found, middle * (off_t)sizeof *found) != sizeof *found)
            return false;
        if (found->guid == location.switch_guid && found->port == location.port)
            return is_sound(found);
        if (found->guid < location.switch_guid ||
            (found->guid == location.switch_guid && found->port < location.port))
            low = middle + 1;
        else
            high = middle;
    }
    return false;
}

void link_history_read(const char *directory, struct location location,
                       struct link_samples *samples)
{
    struct times times = list_files(directory, false);
    LIST_EACH(time_ms, &times) {
        AUTO_FREE char *path = path_of(directory, *time_ms);
        AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
        struct link_sample sample = {.time_ms = *time_ms};
        if (fd >= 0 && search_file(fd, location, &sample.totals))
            *LIST_ADD(samples) = sample;
    }
    free(times.items);
}

static json_t *pair(uint64_t first, uint64_t second)
{
    return json_pack("[II]", (json_int_t)(first & INT64_MAX), (json_int_t)(second & INT64_MAX));
}

static json_t *describe_period(const struct link *link, const struct link_sample *from,
                               const struct link_sample *to)
{
    struct link_totals rise = link_totals_between(from->totals, to->totals);
    int64_t ms = to->time_ms - from->time_ms;
    struct port_load out[] = {link_load_of(link, 0, &rise, ms), link_load_of(link, 1, &rise, ms)};
    return json_pack(
        "{ss so sI ss ss so so so so s[oo] s[oo]}", "time", clock_format(to->time_ms).text,
        "seconds", json_seconds(ms), "drops", (json_int_t)rise.drops, "state",
        link_state_name(rise.state), "rate", topo_rate_text(rise.rate).text, "errors",
        pair(rise.errors[0], rise.errors[1]), "discards", pair(rise.discards[0], rise.discards[1]),
        "bytes", pair(4 * rise.sent[0], 4 * rise.sent[1]), "wait", pair(rise.wait[0], rise.wait[1]),
        "wait_percent", link_percent_json(out[0].wait), link_percent_json(out[1].wait),
        "traffic_percent", link_percent_json(out[0].traffic), link_percent_json(out[1].traffic));
}

json_t *link_history_json(struct link_samples *samples, const struct link *link,
                          struct link_window window)
{
    json_t *periods = json_array();
    const struct link_sample *last = NULL;
    LIST_SORT(samples, compare_times);
    LIST_EACH(sample, samples) {
        if (last && sample->time_ms == last->time_ms)
            continue;
        if (last && sample->time_ms > window.since_ms && last->time_ms < window.until_ms)
            json_array_append_new(periods, describe_period(link, last, sample));
        last = sample;
    }
    return periods;
}
