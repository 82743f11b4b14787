/* Writes the copies of the site's files that OpenSM reads. */
#include "state.h"

#include "smwarden/base/file.h"
#include "smwarden/opensm/plugin.h"

#include <fcntl.h>
#include <unistd.h>

void copies_leave_unread_note(const char *path)
{
    file_write_volatile(path, "", 0, 0600, NULL);
}

/* `text` is NULL for a file that must not exist. */
static bool write_copy(struct copying *copying, const char *path, const char *text, bool is_news)
{
    copying->changed |= is_news;
    if (is_news)
        copies_leave_unread_note(copying->unread_path);
    if (text)
        return file_write(path, text, strlen(text), 0600, &copying->error);
    return unlink(path) == 0 || FAIL(&copying->error, "cannot remove %s: %m", path);
}

static char *read_copy(const char *path)
{
    AUTO_BUF struct buf text = {0};
    return file_read(path, COPY_LIMIT, &text, NULL) ? xstrdup(buf_text(&text)) : NULL;
}

static bool copy_file(struct copying *copying, enum site_file file)
{
    const struct site_files *files = copying->run.in.site;
    AUTO_FREE char *path =
        xasprintf("%s/%s", copying->run.in.config->state_dir, site_file_name(file));
    AUTO_FREE char *text = site_render(files, file, files->site.texts[file]),
                   *present = read_copy(path);
    if (text_equal(text, present))
        return true;
    if (file == SITE_PARTITIONS && (present || !copying->had_partitions)) {
        AUTO_PARTITIONS struct partitions old;
        partitions_parse(path, present, &old, NULL);
        copying->groups_changed = partitions_changed_group(&old, &files->partitions);
    }
    /* A mere change of layout is worth no sweep. */
    AUTO_FREE char *meant = site_render(files, file, present);
    return write_copy(copying, path, text, copying->was_misread || !text_equal(text, meant));
}

static void copy_named_files(struct copying *copying)
{
    LIST_EACH(file, &copying->run.in.site->site.named) {
        AUTO_FREE char *path = site_copy_path(copying->run.in.config, file->option);
        AUTO_FREE char *present = read_copy(path);
        if (!text_equal(file->text, present) && !(dir_create_for(path, 0700, &copying->error) &&
                                                  write_copy(copying, path, file->text, true)))
            return;
    }
}

/* OpenSM does not start without its log. */
static struct opensm_log *open_log(const struct config *config, const char *prefix,
                                   struct error *trouble)
{
    const char *wanted = config->opensm.log;
    dir_create_for(wanted, 0755, NULL);
    AUTO_CLOSE int fd = open(wanted, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NONBLOCK, 0600);
    if (fd < 0)
        error_set(trouble, "cannot open %s: %m; OpenSM logs to run_dir instead", wanted);
    AUTO_FREE char *fallback = xasprintf("%s/opensm.log", config->run_dir);
    return opensm_log_open(fd >= 0 ? wanted : fallback, prefix, false);
}

void copies_write(void *context)
{
    struct copying *copying = context;
    AUTO_FREE char *dumps = xasprintf("%s/dumps", copying->run.in.config->state_dir);
    dir_create(dumps, 0700, NULL);
    if (!copying->run.in.site->unusable && copy_file(copying, SITE_PARTITIONS) &&
        copy_file(copying, SITE_QOS_POLICY))
        copy_named_files(copying);
    copying->dumps = dumps_place(copying->run.in.site, copying->run.in.config->state_dir);
    copying->plugin_fits = copying->run.in.config->opensm.keep_routes &&
                           plugin_fits(copying->run.in.config->opensm.binary);
    if (copying->for_start)
        copying->log = open_log(copying->run.in.config,
                                opensm_options_get(&copying->run.in.site->written, "log_prefix"),
                                &copying->log_trouble);
}
