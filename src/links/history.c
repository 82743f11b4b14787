#include "smwarden/links/history.h"

#include "smwarden/base/clock.h"
#include "smwarden/base/file.h"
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
                                link->rate,
                                link->drops,
                                {ends[0].errors, ends[1].errors},
                                {ends[0].discards, ends[1].discards},
                                {ends[0].sent, ends[1].sent},
                                {ends[0].wait, ends[1].wait}};
}

bool link_history_add(const char *directory, const struct link_table *table, uint64_t reserve,
                      struct error *error)
{
    AUTO_FREE char *path = path_of(directory, table->head.polled_ms);
    AUTO_FREE struct link_totals *totals = xcalloc(table->count + 1, sizeof *totals);
    size_t size = table->count * sizeof *totals;
    struct statvfs disk;
    if (file_exists(path))
        return true;
    if (!dir_create(directory, 0700, error))
        return false;
    if (statvfs(directory, &disk) == 0 && (uint64_t)disk.f_bavail * disk.f_frsize < reserve + size)
        return FAIL(error, "%s has less than %" PRIu64 " MB free", directory,
                    ((reserve + size) >> 20) + 1);
    for (size_t i = 0; i < table->count; i++)
        totals[i] = totals_of(&table->items[i]);
    if (!file_write(path, totals, size, 0600, error))
        return false;
    thin(directory);
    return true;
}

static bool is_sound(const struct link_totals *totals)
{
    return totals->state <= LINK_IS_DISABLED && totals->rate.speed <= TOPO_XDR;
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

static json_t *describe_period(const struct link_sample *from, const struct link_sample *to)
{
    static const struct link_totals nothing;
    const struct link_totals *a = &from->totals, *b = &to->totals;
    /* Another adapter on the same switch port is a new link, whose totals begin at zero. */
    if (b->sent[0] < a->sent[0] || b->sent[1] < a->sent[1] || b->drops < a->drops)
        a = &nothing;
    return json_pack("{ss so sI ss ss so so so so}", "time", clock_format(to->time_ms).text,
                     "seconds", json_seconds(to->time_ms - from->time_ms), "drops",
                     (json_int_t)(b->drops - a->drops), "state", link_state_name(b->state), "rate",
                     topo_rate_text(b->rate).text, "errors",
                     pair(b->errors[0] - a->errors[0], b->errors[1] - a->errors[1]), "discards",
                     pair(b->discards[0] - a->discards[0], b->discards[1] - a->discards[1]),
                     "bytes", pair(4 * (b->sent[0] - a->sent[0]), 4 * (b->sent[1] - a->sent[1])),
                     "wait", pair(b->wait[0] - a->wait[0], b->wait[1] - a->wait[1]));
}

json_t *link_history_json(struct link_samples *samples)
{
    json_t *periods = json_array();
    const struct link_sample *last = NULL;
    LIST_SORT(samples, compare_times);
    LIST_EACH(sample, samples) {
        if (last && sample->time_ms == last->time_ms)
            continue;
        if (last)
            json_array_append_new(periods, describe_period(last, sample));
        last = sample;
    }
    return periods;
}
