/* Tables are copied into memory and not mapped, so that nothing done to a file can crash OpenSM. */
#include "inside.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    LEASE_REREAD_MS = 10,
    TABLE_RETRY_MS = 500
};

struct leased_file {
    const char *name;
    uint64_t (*open)(void *data, size_t size); /* returns its id, or zero if it is not sound */
    void *data;
    uint64_t id, tried_id;
    int64_t tried_at;
};

static struct path_table paths;
static size_t member_count;

static int open_file(const char *name, int flags)
{
    const char *directory = getenv(BRIDGE_DIRECTORY_VARIABLE);
    char path[PATH_MAX];
    if (!directory || snprintf(path, sizeof path, "%s/%s", directory, name) >= (int)sizeof path)
        return -1;
    return open(path, flags | O_CLOEXEC | O_NONBLOCK | O_NOFOLLOW, 0600);
}

static struct bridge_lease read_lease(void)
{
    struct bridge_lease lease = {0};
    int fd = open_file(BRIDGE_LEASE_FILE, O_RDONLY);
    if (fd < 0)
        return lease;
    if (read(fd, &lease, sizeof lease) < 0)
        lease.until = 0;
    close(fd);
    return lease;
}

/* One that lasts too long is from before a reboot. */
static bool is_running(const struct bridge_lease *lease, int64_t now)
{
    return now < lease->until && lease->until <= now + 2 * BRIDGE_LEASE_MS;
}

static struct bridge_lease present_lease(int64_t now)
{
    static struct bridge_lease lease;
    static int64_t read_at;
    if (now - read_at >= LEASE_REREAD_MS) {
        lease = read_lease();
        read_at = now;
    }
    return is_running(&lease, now) ? lease : (struct bridge_lease){0};
}

static void load(struct leased_file *file)
{
    struct stat status;
    int fd = open_file(file->name, O_RDONLY);
    bool fits = fd >= 0 && fstat(fd, &status) == 0 && status.st_size > 0 &&
                status.st_size <= PATH_TABLE_LIMIT;
    free(file->data);
    file->data = fits ? malloc(status.st_size) : NULL;
    file->id = file->data && read(fd, file->data, status.st_size) == status.st_size
                   ? file->open(file->data, status.st_size)
                   : 0;
    if (fd >= 0)
        close(fd);
}

/* Whether the file in memory is the one with that id, or now can be. */
static bool hold(struct leased_file *file, uint64_t id, int64_t now, uint64_t *misreads)
{
    if (!id || id == file->id)
        return id;
    if (id == file->tried_id && now - file->tried_at < TABLE_RETRY_MS)
        return false;
    file->tried_id = id;
    file->tried_at = now;
    load(file);
    *misreads += id != file->id;
    return id == file->id;
}

static uint64_t open_paths(void *data, size_t size)
{
    return path_table_open(data, size, &paths) ? paths.header->id : 0;
}

const struct path_table *leased_table(int64_t now, uint64_t *misreads)
{
    static struct leased_file file = {BRIDGE_TABLE_FILE, open_paths};
    return hold(&file, present_lease(now).table_id, now, misreads) ? &paths : NULL;
}

static uint64_t open_groups(void *data, size_t size)
{
    member_count = group_table_count(data, size);
    return member_count ? ((const struct group_table *)data)->id : 0;
}

membership *leased_membership(const membership *key, int64_t now, uint64_t *misreads)
{
    static struct leased_file file = {BRIDGE_GROUPS_FILE, open_groups};
    if (!hold(&file, present_lease(now).groups_id, now, misreads))
        return NULL;
    return bsearch(key, ((struct group_table *)file.data)->members, member_count, sizeof *key,
                   membership_compare);
}

bool lease_spares_hosts(void)
{
    struct bridge_lease lease = read_lease();
    return is_running(&lease, bridge_clock_ms()) && lease.spares_hosts;
}

static bool write_file(const char *name, int flags, const void *data, size_t size)
{
    int fd = open_file(name, flags);
    if (fd < 0)
        return false;
    bool written = write(fd, data, size) == (ssize_t)size;
    close(fd);
    return written;
}

void report_write(const struct bridge_report *report)
{
    write_file(BRIDGE_REPORT_FILE, O_WRONLY, report, sizeof *report);
}

/* Open for reading too, it can raise no SIGPIPE. What is lost here is in OpenSM's next dump. */
void tell_of_join(const membership *member)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    struct bridge_join join = {(int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000, *member};
    write_file(BRIDGE_JOINS_FILE, O_RDWR, &join, sizeof join);
}

bool owe_reregistration(void)
{
    return write_file(BRIDGE_OWED_FILE, O_WRONLY | O_CREAT, "", 0);
}
