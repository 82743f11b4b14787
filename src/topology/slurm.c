#include "smwarden/topology/slurm.h"

#include "smwarden/base/child.h"
#include "smwarden/base/file.h"
#include "smwarden/topology/read.h"

#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#define SCONTROL_TIMEOUT_MS 60000
#define SCONTROL_OUTPUT_LIMIT (4 << 20)
#define FEWEST_MANY 3
#define MANY_ONE_IN 10
#define MARKER_TEXT "smwarden reconfigure-owed 1\n"

/* Returns what it printed, which the caller frees. */
static char *run_scontrol(const char *const *argv, struct error *error)
{
    struct child_command command = {
        .argv = argv, .timeout_ms = SCONTROL_TIMEOUT_MS, .output_limit = SCONTROL_OUTPUT_LIMIT};
    CLEANUP(child_result_free) struct child_result result = {0};
    if (!child_run(&command, &result, error))
        return NULL;
    if (result.status == 0)
        return buf_take(&result.output);
    AUTO_FREE char *said = buf_take(result.errors.size ? &result.errors : &result.output);
    return FAIL_NULL(error, "`%s %s` exited with %d: %.300s", argv[0], argv[1], result.status,
                     text_trim(said));
}

static bool reconfigure(const char *scontrol, struct error *error)
{
    AUTO_FREE char *output = run_scontrol((const char *[]){scontrol, "reconfigure", NULL}, error);
    return output;
}

void slurm_list_hosts(const char *text, struct hostlist *hosts)
{
    AUTO_FREE char *copy = xstrdup(text);
    for (char *rest = copy, *line; (line = text_next_line(&rest));) {
        line[strcspn(line, "#")] = '\0';
        char *list = strcasestr(line, "Nodes=") ?: strstr(line, " nodes:");
        if (!list)
            continue;
        list += strcspn(list, "=:") + 1;
        list += strspn(list, " \"'");
        list[strcspn(list, " \t\"'")] = '\0';
        hostlist_expand(list, 8 * (size_t)TOPO_MOST_NODES, hosts, NULL);
    }
}

bool slurm_keeps_hosts(struct hostlist *before, struct hostlist *after, struct error *error)
{
    AUTO_HOSTLIST struct hostlist gone = {0};
    AUTO_BUF struct buf names = {0};
    /* A host may leave one topology, and stay in another. */
    size_t fewer = before->count - MIN(before->count, after->count);
    hostlist_sort(before);
    hostlist_sort(after);
    LIST_EACH(host, before)
        if (!hostlist_contains(after, *host))
            hostlist_add(&gone, *host);
    size_t lost = gone.count ?: MIN(fewer, before->count);
    hostlist_compress(&gone, &names);
    return lost < FEWEST_MANY || lost * MANY_ONE_IN <= before->count ||
           FAIL(error, "it would lose %zu of its %zu hosts%s%.100s", lost, before->count,
                gone.count ? ", " : "", buf_text(&names));
}

/* The caller frees it. */
static char *marker_of(const struct slurm_delivery *delivery, const char *kind)
{
    return xasprintf("%s/%s-%08lx", delivery->state_dir, kind,
                     crc32(0, (const Bytef *)delivery->path, (uInt)strlen(delivery->path)));
}

/* Whether an operator has accepted the topology since the last call that `remembers`. */
static bool is_newly_accepted(const struct slurm_delivery *delivery, bool remembers)
{
    AUTO_FREE char *path = marker_of(delivery, ".accepted");
    AUTO_FREE char *now = xasprintf("smwarden accepted 1 %" PRId64 "\n", delivery->accepted_ms);
    AUTO_BUF struct buf last = {0};
    if (delivery->accepted_ms < 0)
        return false;
    bool is_known = file_read(path, strlen(now) + 32, &last, NULL);
    bool differs = !text_equal(buf_text(&last), now);
    if (differs && (remembers || !is_known))
        file_write(path, now, strlen(now), 0644, NULL);
    return is_known && differs;
}

static bool may_replace(const struct slurm_delivery *delivery, const char *old, const char *new,
                        struct error *error)
{
    AUTO_HOSTLIST struct hostlist before = {0}, after = {0};
    slurm_list_hosts(old, &before);
    slurm_list_hosts(new, &after);
    return delivery->may_drop || slurm_keeps_hosts(&before, &after, error) ||
           is_newly_accepted(delivery, false) ||
           FAIL(error, "%s stays as it is: %s", delivery->path, error->text);
}

/* Keeps a symbolic link, as to a shared directory, and the file's mode. */
static bool replace(const char *path, const struct buf *text, struct error *error)
{
    AUTO_FREE char *target = realpath(path, NULL);
    struct stat old;
    mode_t mode = stat(path, &old) == 0 ? old.st_mode & ACCESSPERMS : 0644;
    return file_write_shared(target ? target : path, buf_text(text), text->size, mode, error);
}

bool slurm_deliver(const struct slurm_delivery *delivery, const struct buf *text,
                   enum slurm_outcome *outcome, struct error *error)
{
    const char *path = delivery->path;
    AUTO_BUF struct buf old = {0};
    struct stat status;
    *outcome = SLURM_UNCHANGED;
    if (!path)
        return !delivery->scontrol || reconfigure(delivery->scontrol, error);
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
        return FAIL(error, "%s is not a regular file", path);
    AUTO_FREE char *marker = marker_of(delivery, "reconfigure");
    if (!file_read(path, TOPO_LARGEST_FILE, &old, NULL) || old.size != text->size ||
        memcmp(buf_text(&old), buf_text(text), text->size) != 0) {
        if (!may_replace(delivery, buf_text(&old), buf_text(text), error)) {
            *outcome = SLURM_HELD;
            return false;
        }
        /* With a full disk the change still goes out; only a retry would be forgotten. */
        if (delivery->scontrol)
            file_write(marker, MARKER_TEXT, strlen(MARKER_TEXT), 0644, NULL);
        if (!replace(path, text, error))
            return false;
        *outcome = SLURM_WRITTEN;
    }
    is_newly_accepted(delivery, true);
    if (!delivery->scontrol || !(*outcome == SLURM_WRITTEN || file_exists(marker)))
        return true;
    if (!reconfigure(delivery->scontrol, error))
        return false;
    unlink(marker);
    return true;
}

bool slurm_partition_nodes(const char *scontrol, const char *partition, struct hostlist *nodes,
                           struct error *error)
{
    AUTO_FREE char *output =
        run_scontrol((const char *[]){scontrol, "show", "partition", partition, NULL}, error);
    if (!output)
        return false;
    for (char *rest = output, *word; (word = strsep(&rest, " \n"));) {
        const char *list = text_after(word, "Nodes=");
        if (list && !text_equal(list, "(null)") &&
            !hostlist_expand(list, TOPO_MOST_NODES, nodes, error))
            return false;
    }
    hostlist_sort(nodes);
    return nodes->count > 0 || FAIL(error, "Slurm's partition %s has no nodes", partition);
}
