#include "smwarden/topology/slurm.h"

#include "smwarden/base/child.h"
#include "smwarden/base/file.h"
#include "smwarden/topology/read.h"

#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#define SCONTROL_TIMEOUT_MS 60000
#define SCONTROL_OUTPUT_LIMIT (4 << 20)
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

static bool holds(const char *path, const struct buf *text)
{
    AUTO_BUF struct buf old = {0};
    return file_read(path, TOPO_LARGEST_FILE, &old, NULL) && old.size == text->size &&
           memcmp(buf_text(&old), buf_text(text), text->size) == 0;
}

/* Keeps a symbolic link, as to a shared directory, and the file's mode. */
static bool replace(const char *path, const struct buf *text, struct error *error)
{
    AUTO_FREE char *target = realpath(path, NULL);
    struct stat old;
    mode_t mode = stat(path, &old) == 0 ? old.st_mode & ACCESSPERMS : 0644;
    return file_write_shared(target ? target : path, buf_text(text), text->size, mode, error);
}

bool slurm_deliver(const struct slurm_delivery *delivery, const struct buf *text, bool *changed,
                   struct error *error)
{
    const char *path = delivery->path;
    struct stat old;
    *changed = false;
    if (!path)
        return !delivery->scontrol || reconfigure(delivery->scontrol, error);
    if (stat(path, &old) == 0 && !S_ISREG(old.st_mode))
        return FAIL(error, "%s is not a regular file", path);
    AUTO_FREE char *marker = xasprintf("%s/reconfigure-%08lx", delivery->state_dir,
                                       crc32(0, (const Bytef *)path, (uInt)strlen(path)));
    if (!holds(path, text)) {
        /* With a full disk the change still goes out; only a retry would be forgotten. */
        if (delivery->scontrol)
            file_write(marker, MARKER_TEXT, strlen(MARKER_TEXT), 0644, NULL);
        if (!replace(path, text, error))
            return false;
        *changed = true;
    }
    if (!delivery->scontrol || !(*changed || file_exists(marker)))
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
