/* A host's adapters may each be on a subnet of their own. The members that one node runs for those
 * tell each other of the hosts through files in their run_dirs, which lie side by side. */
#include "state.h"

#include "smwarden/base/file.h"

#include <glob.h>
#include <sys/stat.h>
#include <unistd.h>

#define HOSTS_FILE "hosts.1" /* of struct host_tally, as they are; the number is the format's */

enum {
    FILE_LIMIT = 64 << 20
};

struct link_rails {
    const struct node *node;
    struct runner runner;
    int64_t told_tag;
};

/* The files of that name in the other subnets' run_dirs. */
static struct hostlist find_beside(const struct config *config, const char *name)
{
    AUTO_FREE char *pattern = xasprintf("%s/../*/%s", config->run_dir, name),
                   *own = xasprintf("%s/%s", config->run_dir, name);
    struct hostlist paths = {0};
    struct stat ours = {0}, theirs;
    glob_t found = {0};
    stat(own, &ours);
    glob(pattern, 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++)
        if (stat(found.gl_pathv[i], &theirs) == 0 && theirs.st_uid == geteuid() &&
            (theirs.st_ino != ours.st_ino || theirs.st_dev != ours.st_dev))
            *LIST_ADD(&paths) = xstrdup(found.gl_pathv[i]);
    globfree(&found);
    return paths;
}

struct host_tallies rails_read(const struct config *config)
{
    AUTO_HOSTLIST struct hostlist paths = find_beside(config, HOSTS_FILE);
    int64_t interval = config->links.poll_interval,
            patience = interval == DURATION_NEVER ? LINK_BOOT_MS : MAX(LINK_BOOT_MS / 3, interval);
    struct host_tallies all = {0};
    LIST_EACH(path, &paths) {
        AUTO_BUF struct buf bytes = {0};
        struct host_tally host;
        file_read(*path, FILE_LIMIT, &bytes, NULL);
        for (size_t at = 0; at + sizeof host <= bytes.size; at += sizeof host) {
            memcpy(&host, bytes.data + at, sizeof host);
            host.name[sizeof host.name - 1] = '\0';
            if ((clock_wall_ms() - host.seen_ms) / 3 < patience)
                *LIST_ADD(&all) = host;
        }
    }
    return all;
}

static void tell(void *context)
{
    const struct inputs *in = &((const struct run *)context)->in;
    AUTO_HOSTLIST struct hostlist others = find_beside(in->config, "control.sock");
    if (!others.count)
        return;
    AUTO_FREE char *path = xasprintf("%s/" HOSTS_FILE, in->config->run_dir);
    struct host_tallies hosts = link_tally_hosts(link_table_in(&in->copies));
    file_write_volatile(path, hosts.items, hosts.count * sizeof *hosts.items, 0600, NULL);
    free(hosts.items);
}

static void on_event(void *state, enum node_event event)
{
    struct link_rails *rails = state;
    int64_t tag = blob_tag(copies_find(rails->node->copies, LINK_REPLICA));
    if (event != NODE_STEPPED || tag == rails->told_tag || runner_is_busy(&rails->runner))
        return;
    rails->told_tag = tag;
    RUN(rails, runner, tell, NULL, (struct run){0});
}

static void *start(const struct node *node)
{
    return xmemdup(&(struct link_rails){node}, sizeof(struct link_rails));
}

const struct service link_rails_service = {start, on_event};
