/* Talks to the supervisor through files, which stay as they are while no supervisor runs. */
#include "plugin.h"

#include "smwarden/plugin/protocol.h"

#include <opensm/osm_version.h>

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char *path_of(const osm_subn_t *subnet, const char *name)
{
    static char path[PATH_MAX];
    const char *conf = subnet->opt.config_file ?: "", *slash = strrchr(conf, '/');
    snprintf(path, sizeof path, "%.*s" PLUGIN_DIRECTORY "/%s", slash ? (int)(slash + 1 - conf) : 0,
             conf, name);
    return path;
}

/* An unsupervised OpenSM has no such directory, and gets no file. */
void supervisor_greet(const osm_subn_t *subnet)
{
    int fd =
        open(path_of(subnet, PLUGIN_LOADED_FILE), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (fd < 0)
        return;
    dprintf(fd, "%d", getpid());
    close(fd);
}

bool supervisor_wants_routes_kept(const osm_subn_t *subnet)
{
    return access(path_of(subnet, PLUGIN_KEEP_FILE), F_OK) == 0;
}

FILE *supervisor_open_avoided(const osm_subn_t *subnet)
{
    return fopen(path_of(subnet, PLUGIN_AVOID_FILE), "re");
}

bool supervisor_take_rebalance(const osm_subn_t *subnet)
{
    return unlink(path_of(subnet, PLUGIN_REBALANCE_FILE)) == 0;
}

__attribute__((constructor)) static void answer_question(void)
{
    if (getenv(PLUGIN_QUESTION))
        dprintf(STDOUT_FILENO, PLUGIN_ANSWER OSM_VERSION "\n");
}
