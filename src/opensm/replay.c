#include "smwarden/opensm/replay.h"

#include "smwarden/base/file.h"
#include "smwarden/base/log.h"
#include "smwarden/plugin/protocol.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define DIRECTORY "replay"
/* Another name for run_dir, which shows in the error that OpenSM logs between takeovers. */
#define REASSURANCE "harmless-between-takeovers"
/* No other process that gets our pid will have a directory with such a file open. */
#define FILE_NAME "smwarden-saved-routes"

bool engine_assigns_sls(const char *engine)
{
    return strstr(engine, "lash") || strstr(engine, "dfsssp") || strstr(engine, "nue") ||
           strstr(engine, "torus-2QoS");
}

bool engine_is_adaptive(const char *engine)
{
    return text_after(engine, "ar_") || text_after(engine, "dfp") || text_after(engine, "kdor");
}

bool engine_keeps_entries(const char *engine)
{
    return text_equal(engine, "minhop") || text_equal(engine, "updn") || text_equal(engine, "dnup");
}

bool replay_suits_engine(const char *engine)
{
    return engine_keeps_entries(engine) || text_equal(engine, "ftree");
}

bool replay_needs_plugin(const struct opensm_options *site)
{
    return opensm_options_flag(site, "use_ucast_cache", false);
}

const char *replay_obstacle(const struct opensm_options *site, bool keep_routes)
{
    if (!opensm_options_has(site, "routing_engine"))
        return "OpenSM's default routing engine is not known";
    AUTO_FREE char *copy = xstrdup(opensm_options_get(site, "routing_engine") ?: "");
    for (char *rest = copy, *engine; (engine = opensm_next_engine(&rest));)
        if (!replay_suits_engine(engine))
            return "the routing engine keeps lane, adaptive or other state that the tables lack";
    if (replay_needs_plugin(site) && !keep_routes)
        return "use_ucast_cache would keep OpenSM from repairing replayed routes, unless "
               "opensm.keep_routes is on";
    if (opensm_options_get(site, "lid_matrix_dump_file"))
        return "lid_matrix_dump_file is set, and the file engine would load it";
    return NULL;
}

static char *link_path(const char *run_dir)
{
    return xasprintf("%s/" REPLAY_LINK, run_dir);
}

char *replay_path(const char *run_dir)
{
    return xasprintf("%s/" REASSURANCE "/" REPLAY_LINK, run_dir);
}

static void link_reassurance(const char *run_dir)
{
    AUTO_FREE char *reassurance = xasprintf("%s/" REASSURANCE, run_dir);
    if (symlink(".", reassurance) != 0 && errno != EEXIST)
        log_warning("cannot create %s: %m; no routes can be replayed", reassurance);
}

void replay_decline(const char *run_dir)
{
    static const char no_switch[] = "Unicast lids of no switch: no routes are on offer\n";
    AUTO_FREE char *link = link_path(run_dir);
    link_reassurance(run_dir);
    file_write_volatile(link, no_switch, strlen(no_switch), 0600, NULL);
}

bool replay_write(int fd, const struct fabric_tables *tables, size_t lid_limit)
{
    /* Millions of lines, from a few thousand texts. */
    struct word {
        char text[7];
        uint8_t length;
    } ports[NO_ROUTE];
    size_t count = MIN(lid_limit, tables->lid_count);
    AUTO_FREE struct word *lids = xcalloc(count, sizeof *lids);
    AUTO_FREE char *text = xcalloc(count + 16, 2 * sizeof(struct word));
    for (size_t lid = 0; lid < count; lid++)
        lids[lid].length = snprintf(lids[lid].text, sizeof lids[lid].text, "0x%zx", lid);
    for (int port = 0; port < NO_ROUTE; port++)
        ports[port].length = snprintf(ports[port].text, sizeof ports[port].text, " %d\n", port);
    for (size_t i = 0; i < tables->switch_count; i++) {
        const uint8_t *row = tables->routes + i * tables->lid_count;
        char *at = text + sprintf(text, "Unicast lids of guid " GUID_FORMAT " \n",
                                  tables->switch_guids[i]);
        for (size_t lid = 1; lid < count; lid++) {
            if (row[lid] == NO_ROUTE)
                continue;
            at = (char *)memcpy(at, &lids[lid], sizeof *lids) + lids[lid].length;
            at = (char *)memcpy(at, &ports[row[lid]], sizeof *ports) + ports[row[lid]].length;
        }
        if (!fd_write_all(fd, text, at - text))
            return false;
    }
    return true;
}

int replay_offer(const char *run_dir, const struct fabric_tables *tables, size_t lid_limit,
                 struct error *error)
{
    AUTO_FREE char *directory = xasprintf("%s/" DIRECTORY, run_dir), *link = link_path(run_dir);
    int held = -1;
    replay_withdraw(run_dir, &held);
    if (!dir_create(directory, 0700, error))
        return -1;
    link_reassurance(run_dir);
    held = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    AUTO_CLOSE int fd =
        held < 0 ? -1 : openat(held, FILE_NAME, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    AUTO_FREE char *target = xasprintf("/proc/%d/fd/%d/" FILE_NAME, getpid(), held);
    /* The link comes last, so OpenSM never sees part of the file. */
    if (fd >= 0 && replay_write(fd, tables, lid_limit) && symlink(target, link) == 0)
        return held;
    error_set(error, "cannot write the routes to %s: %m", directory);
    replay_withdraw(run_dir, &held);
    return -1;
}

bool replay_withdraw(const char *run_dir, int *fd)
{
    AUTO_FREE char *link = link_path(run_dir),
                   *file = xasprintf("%s/" DIRECTORY "/" FILE_NAME, run_dir);
    struct stat status;
    bool offered = lstat(link, &status) == 0 && S_ISLNK(status.st_mode);
    unlink(link);
    unlink(file);
    fd_close(fd);
    return offered;
}
