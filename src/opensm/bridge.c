#include "smwarden/opensm/bridge.h"

#include "smwarden/base/file.h"
#include "smwarden/bridge/table.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define TAKEN_FILE BRIDGE_OWED_FILE ".taken"

enum {
    JOINS_PIPE_SIZE = 1 << 20
};

char *bridge_library(struct error *error)
{
    char *path = file_beside_program(
        (const char *[]){"../lib/smwarden/" BRIDGE_LIBRARY, "../lib/" BRIDGE_LIBRARY, NULL});
    if (!path)
        return FAIL_NULL(error, BRIDGE_LIBRARY " is not installed");
    if (!strpbrk(path, " :"))
        return path;
    error_set(error, "%s cannot be preloaded, because of the space or colon in its path", path);
    free(path);
    return NULL;
}

bool bridge_write(const char *run_dir, const char *name, const void *data, size_t size,
                  struct error *error)
{
    AUTO_FREE char *path = xasprintf("%s/%s", run_dir, name);
    return file_write_volatile(path, data, size, 0600, error);
}

static void remove_file(const char *run_dir, const char *name)
{
    AUTO_FREE char *path = xasprintf("%s/%s", run_dir, name);
    unlink(path);
}

struct bridge_launch bridge_prepare(const char *run_dir, bool wanted)
{
    AUTO_FREE char *library = wanted ? bridge_library(NULL) : NULL;
    const struct bridge_report blank = {0};
    const char *others = getenv("LD_PRELOAD");
    if (!library || !bridge_write(run_dir, BRIDGE_REPORT_FILE, &blank, sizeof blank, NULL)) {
        remove_file(run_dir, BRIDGE_REPORT_FILE);
        return (struct bridge_launch){0};
    }
    return (struct bridge_launch){
        xasprintf("LD_PRELOAD=%s%s%s", library, others ? ":" : "", others ?: ""),
        xasprintf(BRIDGE_DIRECTORY_VARIABLE "=%s", run_dir)};
}

void bridge_launch_free(struct bridge_launch *launch)
{
    free(launch->preload);
    free(launch->directory);
}

/* `record` must be zeroed. The bridge in a running OpenSM may write a shorter one. */
static bool read_record(const char *run_dir, const char *name, void *record, size_t size)
{
    AUTO_FREE char *path = xasprintf("%s/%s", run_dir, name);
    AUTO_BUF struct buf bytes = {0};
    if (!file_read(path, size, &bytes, NULL) || !bytes.size)
        return false;
    memcpy(record, bytes.data, bytes.size);
    return true;
}

bool bridge_read_report(const char *run_dir, struct bridge_report *report)
{
    *report = (struct bridge_report){0};
    return read_record(run_dir, BRIDGE_REPORT_FILE, report, sizeof *report);
}

bool bridge_renew_lease(const char *run_dir, struct bridge_lease lease, struct error *error)
{
    lease.until = bridge_clock_ms() + BRIDGE_LEASE_MS;
    return bridge_write(run_dir, BRIDGE_LEASE_FILE, &lease, sizeof lease, error);
}

void bridge_end_lease(const char *run_dir)
{
    remove_file(run_dir, BRIDGE_LEASE_FILE);
}

bool bridge_read_leased_table(const char *run_dir, int64_t within_ms, struct buf *table)
{
    AUTO_FREE char *table_path = xasprintf("%s/" BRIDGE_TABLE_FILE, run_dir);
    struct bridge_lease lease = {0};
    if (!read_record(run_dir, BRIDGE_LEASE_FILE, &lease, sizeof lease))
        return false;
    int64_t age = bridge_clock_ms() - (lease.until - BRIDGE_LEASE_MS);
    return age >= 0 && age < within_ms && file_read(table_path, PATH_TABLE_LIMIT, table, NULL);
}

int bridge_open_joins(const char *run_dir)
{
    AUTO_FREE char *path = xasprintf("%s/" BRIDGE_JOINS_FILE, run_dir);
    mkfifo(path, 0600);
    int fd = open(path, O_RDWR | O_NONBLOCK | O_CLOEXEC);
    if (fd >= 0)
        fcntl(fd, F_SETPIPE_SZ, JOINS_PIPE_SIZE);
    return fd;
}

size_t bridge_read_joins(int fd, struct bridge_join *joins, size_t room)
{
    ssize_t size = read(fd, joins, room * sizeof *joins);
    return size > 0 ? size / sizeof *joins : 0;
}

bool bridge_is_in_debt(const char *run_dir)
{
    AUTO_FREE char *owed = xasprintf("%s/" BRIDGE_OWED_FILE, run_dir),
                   *taken = xasprintf("%s/" TAKEN_FILE, run_dir);
    return file_exists(owed) || file_exists(taken);
}

void bridge_take_debt(const char *run_dir)
{
    AUTO_FREE char *owed = xasprintf("%s/" BRIDGE_OWED_FILE, run_dir),
                   *taken = xasprintf("%s/" TAKEN_FILE, run_dir);
    rename(owed, taken);
}

void bridge_debt_paid(const char *run_dir)
{
    remove_file(run_dir, TAKEN_FILE);
}
