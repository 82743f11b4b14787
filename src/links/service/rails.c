/* A host's adapters may each be on a subnet of their own. The members that one node runs for those
 * tell each other of the hosts through files in their run_dirs, which lie side by side, and give
 * each other's health to the page. */
#include "state.h"

#include "smwarden/base/file.h"
#include "smwarden/net/http_client.h"

#include <glob.h>
#include <sys/stat.h>
#include <unistd.h>

#define HOSTS_FILE "hosts.1" /* of struct host_tally, as they are; the number is the format's */
#define NAME_FILE "cluster"  /* which stays when its member stops */

enum {
    FILE_LIMIT = 64 << 20,
    STATUS_TIMEOUT_MS = 400,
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
    AUTO_HOSTLIST struct hostlist others = find_beside(in->config, NAME_FILE);
    if (!others.count)
        return;
    AUTO_FREE char *path = xasprintf("%s/" HOSTS_FILE, in->config->run_dir);
    struct host_tallies hosts = link_tally_hosts(link_table_in(&in->copies));
    file_write_volatile(path, hosts.items, hosts.count * sizeof *hosts.items, 0600, NULL);
    free(hosts.items);
}

/* Only what that member tells anybody. */
static json_t *describe_rail(const char *name_path)
{
    AUTO_FREE char *socket =
        xasprintf("%.*scontrol.sock", (int)(strlen(name_path) - strlen(NAME_FILE)), name_path);
    AUTO_BUF struct buf name = {0};
    struct http_result result;
    http_call_wait(&(struct http_call){.url = "http://localhost/v1/status",
                                       .unix_socket = socket,
                                       .timeout_ms = STATUS_TIMEOUT_MS},
                   &result);
    json_auto_t *status = json_read(result.body.data, result.body.size, NULL);
    const json_t *links = json_object_get(status, "links"), *url = NULL;
    buf_free(&result.body);
    file_read(name_path, sizeof(struct short_text), &name, NULL);
    if (!*json_get_text(status, "cluster"))
        return json_pack("{so ss ss}", "cluster", json_text(buf_text(&name)), "health", "unknown",
                         "summary", "its smwardend does not answer");
    JSON_EACH(member, json_object_get(status, "members"))
        if (text_equal(json_get_text(member, "name"), json_get_text(status, "node")))
            url = json_object_get(member, "url");
    return json_pack("{ss ss ss ss ss sI sO?}", "cluster", json_get_text(status, "cluster"),
                     "health", json_get_text(status, "health"), "summary",
                     json_get_text(status, "summary"), "master", json_get_text(status, "master"),
                     "links", json_get_text(links, "summary"), "congested",
                     (json_int_t)json_get_int(links, "congested"), "url", url);
}

static int compare_rails(const void *a, const void *b)
{
    return hostlist_compare(json_get_text(*(json_t *const *)a, "cluster"),
                            json_get_text(*(json_t *const *)b, "cluster"));
}

static void write_rails(struct request *request, const struct run *run, json_t *nothing)
{
    AUTO_HOSTLIST struct hostlist names = find_beside(run->in.config, NAME_FILE);
    json_t *rails = json_array();
    *LIST_ADD(&names) = xasprintf("%s/" NAME_FILE, run->in.config->run_dir);
    LIST_EACH(path, &names)
        json_array_append_new(rails, describe_rail(*path));
    json_sort(rails, compare_rails);
    reply_json(request, json_pack("{so}", "rails", rails));
}

static void get_rails(void *state, struct request *request)
{
    request_defer(request, write_rails, NULL);
}

ROUTES(&link_rails_service, {"GET", "/v1/rails", ACCESS_OPEN, get_rails,
                             "The health of each subnet that this node serves."});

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
    const struct config *config = node->config;
    AUTO_FREE char *path = xasprintf("%s/" NAME_FILE, config->run_dir);
    file_write_volatile(path, config->cluster, strlen(config->cluster), 0600, NULL);
    return xmemdup(&(struct link_rails){node}, sizeof(struct link_rails));
}

const struct service link_rails_service = {start, on_event};
