/* A state directory as the files of a backup. */
#include "backup.h"

#include "smwarden/base/file.h"
#include "smwarden/cluster/blob.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>

static const char *const folders[] = {"replicas/", "links/", ""};

/* Not the spare copies of replicas, a write under way, or OpenSM's log. */
static int is_state(const struct dirent *entry)
{
    const char *name = entry->d_name;
    return text_is_name(name, 64) && !strstr(name, ".previous") && !strstr(name, ".spare") &&
           !text_ends_with(name, ".new") && !strstr(name, ".log");
}

typedef bool visit_fn(const char *path, const char *name, void *context, struct error *error);

static bool visit_folder(const char *directory, const char *folder, visit_fn *visit, void *context,
                         struct error *error)
{
    AUTO_FREE char *where = xasprintf("%s/%s", directory, folder);
    AUTO_FREE struct dirent **entries = NULL;
    int count = scandir(where, &entries, is_state, alphasort);
    bool ok = count >= 0 || errno == ENOENT || FAIL(error, "%s: %m", where);
    for (int i = 0; i < count; free(entries[i++])) {
        AUTO_FREE char *name = xasprintf("%s%s", folder, entries[i]->d_name),
                       *path = xasprintf("%s/%s", directory, name);
        struct stat status;
        if (ok && stat(path, &status) == 0 && S_ISREG(status.st_mode))
            ok = visit(path, name, context, error);
    }
    return ok;
}

static bool visit_state(const char *directory, visit_fn *visit, void *context, struct error *error)
{
    for (size_t i = 0; i < ARRAY_LEN(folders); i++)
        if (!visit_folder(directory, folders[i], visit, context, error))
            return false;
    return true;
}

static bool pack(const char *path, const char *name, void *archive, struct error *error)
{
    AUTO_FREE char *entry = xasprintf(BACKUP_STATE "%s", name);
    AUTO_BUF struct buf read = {0};
    if (!file_read(path, INT32_MAX, &read, error))
        return errno == ENOENT; /* a running daemon renames and prunes its files */
    struct buf *data = archive_add(archive, entry);
    *data = read;
    read = (struct buf){0};
    if (!text_after(name, folders[0]))
        return true;
    AUTO_BLOB struct blob *blob =
        blob_unpack(data->data, data->size, NULL, &(struct version){0}, error);
    return blob ||
           FAIL(error, "%s is damaged: %s; take the backup on another member", path, error->text);
}

bool state_pack(const char *directory, struct archive *archive, struct error *error)
{
    return visit_state(directory, pack, archive, error);
}

static bool is_states_name(const char *name)
{
    for (size_t i = 0; i < ARRAY_LEN(folders); i++)
        if (text_is_name(text_after(name, folders[i]) ?: "", 64))
            return true;
    return false;
}

bool state_unpack(const struct archive *archive, const char *directory, struct error *error)
{
    LIST_EACH(entry, archive) {
        const char *name = text_after(entry->name, BACKUP_STATE);
        if (!name)
            continue;
        if (!is_states_name(name))
            return FAIL(error, "the backup holds a file that smwarden did not put there");
        AUTO_FREE char *path = xasprintf("%s/%s", directory, name);
        if (!dir_create_for(path, 0700, error) ||
            !file_write(path, buf_text(&entry->data), entry->data.size, 0600, error))
            return false;
    }
    return true;
}

struct aside {
    const char *directory;
    char **kept_in;
};

static bool move_aside(const char *path, const char *name, void *context, struct error *error)
{
    const struct aside *aside = context;
    if (!*aside->kept_in &&
        !mkdtemp(*aside->kept_in = xasprintf("%s/before-restore-XXXXXX", aside->directory)))
        return FAIL(error, "%s: %m", *aside->kept_in);
    AUTO_FREE char *target = xasprintf("%s/%s", *aside->kept_in, name),
                   *previous = xasprintf("%s.previous", path);
    remove(previous); /* which would stand in for a replica that the backup lacks */
    return dir_create_for(target, 0700, error) &&
           (rename(path, target) == 0 || FAIL(error, "cannot move %s: %m", path));
}

bool state_set_aside(const char *directory, struct error *error)
{
    AUTO_FREE char *kept_in = NULL;
    return visit_state(directory, move_aside, &(struct aside){directory, &kept_in}, error);
}
