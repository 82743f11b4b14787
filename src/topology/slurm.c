#include "smwarden/topology/slurm.h"

#include "smwarden/base/child.h"
#include "smwarden/base/file.h"
#include "smwarden/base/json.h"
#include "smwarden/topology/read.h"

#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#define SCONTROL_TIMEOUT_MS 60000
#define SCONTROL_OUTPUT_LIMIT (4 << 20)
#define FEWEST_MANY 3
#define MANY_ONE_IN 10
#define NOT_HELD (-1)
#define LARGEST_MEMORY 1024
#define MEMORY_FORM "{sI sI sI}"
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

/* Where the line's hosts begin, in Slurm's files, NFD's objects, a graph or a placement. */
static char *find_hosts(char *line)
{
    static const char *const marks[] = {"Nodes=", " nodes:", "/node-name:", "hosts="};
    if (text_after(line, "{\"id\":") && strstr(line, "\"network_layers\""))
        return strchr(line, ':') + 1;
    for (size_t i = 0; i < ARRAY_LEN(marks); i++)
        if (strcasestr(line, marks[i]))
            return strcasestr(line, marks[i]) + strlen(marks[i]);
    return NULL;
}

void slurm_list_hosts(const char *text, struct hostlist *hosts)
{
    AUTO_FREE char *copy = xstrdup(text);
    for (char *rest = copy, *line; (line = text_next_line(&rest));) {
        line[strcspn(line, "#")] = '\0';
        char *list = find_hosts(line);
        if (!list)
            continue;
        list += strspn(list, " \"'");
        list[strcspn(list, " \t\"'")] = '\0';
        hostlist_expand(list, 8 * (size_t)TOPO_MOST_NODES, hosts, NULL);
    }
}

bool slurm_keeps_hosts(struct hostlist *before, struct hostlist *after, size_t excused,
                       struct error *error)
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
    size_t unexcused = lost - MIN(lost, excused);
    return unexcused < FEWEST_MANY || unexcused * MANY_ONE_IN <= before->count ||
           FAIL(error, "it would lose %zu of its %zu hosts%s%.100s", lost, before->count,
                gone.count ? ", " : "", buf_text(&names));
}

/* The caller frees it. */
static char *marker_of(const struct slurm_delivery *delivery, const char *kind)
{
    return xasprintf("%s/%s-%08lx", delivery->state_dir, kind,
                     crc32(0, (const Bytef *)delivery->path, (uInt)strlen(delivery->path)));
}

/* The fabric when the file was last current, and its accepted_all_ms when that was first held. */
struct memory {
    json_int_t accepted_ms, hosts, held_at;
};

static struct memory recall(const struct slurm_delivery *delivery)
{
    AUTO_FREE char *path = marker_of(delivery, ".accepted");
    AUTO_BUF struct buf text = {0};
    struct memory memory = {.held_at = NOT_HELD};
    json_auto_t *stored =
        file_read(path, LARGEST_MEMORY, &text, NULL) ? json_read(text.data, text.size, NULL) : NULL;
    json_unpack(stored, MEMORY_FORM, "accepted_ms", &memory.accepted_ms, "hosts", &memory.hosts,
                "held_at", &memory.held_at);
    return memory;
}

static void remember(const struct slurm_delivery *delivery, struct memory memory)
{
    struct memory last = recall(delivery);
    if (!delivery->consent.hosts || memcmp(&last, &memory, sizeof last) == 0)
        return;
    AUTO_FREE char *path = marker_of(delivery, ".accepted");
    AUTO_BUF struct buf text = {0};
    json_auto_t *stored = json_pack(MEMORY_FORM, "accepted_ms", memory.accepted_ms, "hosts",
                                    memory.hosts, "held_at", memory.held_at);
    json_write(&text, stored);
    file_write(path, text.data, text.size, 0644, NULL);
}

static bool may_replace(const struct slurm_delivery *delivery, const char *old, const char *new,
                        struct error *error)
{
    AUTO_HOSTLIST struct hostlist before = {0}, after = {0};
    const struct slurm_consent *now = &delivery->consent;
    struct memory then = now->hosts ? recall(delivery) : (struct memory){.held_at = NOT_HELD};
    int64_t gone = now->accepted_ms == then.accepted_ms ? 0 : MAX(then.hosts - now->hosts, 0);
    slurm_list_hosts(old, &before);
    slurm_list_hosts(new, &after);
    if (delivery->may_drop || slurm_keeps_hosts(&before, &after, (size_t)gone, error) ||
        (then.held_at != NOT_HELD && then.held_at != now->accepted_all_ms))
        return true;
    then.held_at = now->accepted_all_ms;
    remember(delivery, then);
    return FAIL(error, "%s stays as it is: %s", delivery->path, error->text);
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
    remember(delivery,
             (struct memory){delivery->consent.accepted_ms, delivery->consent.hosts, NOT_HELD});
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
