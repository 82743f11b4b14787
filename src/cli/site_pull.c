/* The OpenSM files in force: showing them, and copying them over this node's own. */
#include "cli.h"

#include "smwarden/base/file.h"
#include "smwarden/opensm/site.h"

#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define BACKUP_SUFFIX ".before-pull"

enum {
    TIMEOUT_MS = 30000,
    REPLY_LIMIT = 128 << 20
};

static bool fetch(struct cli *cli, struct site *site, struct error *error)
{
    struct http_call call = {
        .url = "/v1/config/files", .timeout_ms = TIMEOUT_MS, .reply_limit = REPLY_LIMIT};
    json_auto_t *files = cli_call_json(cli, call, NULL, NULL, error);
    return files && site_from_json(files, site, error);
}

static void show_file(const struct cli *cli, json_t *files, const char *name, const char *text)
{
    AUTO_FREE char *copy = xstrdup(text ?: "");
    AUTO_BUF struct buf shown = {0};
    for (char *rest = copy, *line; (line = text_next_line(&rest));) {
        if (text_equal(name, site_file_name(SITE_OPTIONS)))
            opensm_redact(line);
        for (char *tab = line; (tab = strchr(tab, '\t'));)
            *tab = ' ';
        text_make_printable(line);
        buf_printf(&shown, "%s\n", line);
    }
    if (!text || (cli->arguments.count && !text_equal(cli->arguments.items[0], name)))
        return;
    if (!cli->json && !cli->arguments.count)
        printf("%s==> %s <==\n", json_object_size(files) ? "\n" : "", name);
    if (!cli->json)
        fputs(buf_text(&shown), stdout);
    json_object_set_new(files, name, json_string(buf_text(&shown)));
}

static int run_show(struct cli *cli)
{
    struct error error;
    AUTO_SITE struct site site = {0};
    json_auto_t *files = json_object();
    if (!fetch(cli, &site, &error))
        return cli_fail(cli, "%s", error.text);
    for (int i = 0; i < SITE_FILES; i++)
        show_file(cli, files, site_file_name(i), site.texts[i]);
    LIST_EACH(file, &site.named)
        show_file(cli, files, file->option, file->text);
    if (!json_object_size(files))
        return cli_fail(cli, "no file called %s is in force", cli->arguments.items[0]);
    if (cli->json)
        cli_print_json(files);
    return EXIT_SUCCESS;
}

bool cli_replace_file(const struct replacing *how, const char *path, const char *text, mode_t mode,
                      struct error *error)
{
    AUTO_BUF struct buf old = {0};
    AUTO_FREE char *target = realpath(path, NULL), *backup = xasprintf("%s%s", path, how->suffix);
    struct stat status = {.st_mode = mode};
    if (target && (stat(target, &status) != 0 || !file_read(target, SITE_FILE_LIMIT, &old, error)))
        return false;
    AUTO_FREE char *content = site_essence(old.data);
    if (text ? target && text_equal(buf_text(&old), text) : !*content)
        return true;
    json_array_append_new(how->paths, json_text(path));
    if (how->only_lists)
        return true;
    if (target && !file_write(backup, buf_text(&old), old.size, status.st_mode & 0777, error))
        return false;
    if (!text)
        return unlink(path) == 0 || FAIL(error, "cannot remove %s: %m", path);
    return dir_create_for(path, 0755, error) &&
           file_write(target ?: path, text, strlen(text), status.st_mode & 0777, error);
}

bool cli_replace_site(const struct replacing *how, const struct config *config,
                      const struct site *site, struct error *error)
{
    AUTO_BUILD struct opensm_build build = {0};
    AUTO_OPTIONS struct opensm_options options = {0};
    AUTO_BUF struct buf own = {0}, conf = {0};
    AUTO_FREE char *path = site_file_path(config->opensm.config, NULL, NULL, SITE_OPTIONS);
    opensm_build_read(config, &build);
    if (!file_read(path, SITE_FILE_LIMIT, &own, NULL) && how->former_options)
        buf_puts(&own, buf_text(how->former_options));
    site_keep_local_options(site->texts[SITE_OPTIONS], buf_text(&own), &conf);
    opensm_options_parse(&options, buf_text(&conf));
    for (int i = SITE_OPTIONS + 1; i < SITE_FILES; i++) {
        AUTO_FREE char *other = site_file_path(path, &options, &build, i);
        if (!other && site->texts[i]) {
            other = site_file_path(path, &options, NULL, i);
            buf_printf(&conf, "%s %s\n", site_file_option(i), other);
        }
        if (other && !cli_replace_file(how, other, site->texts[i], 0600, error))
            return false;
    }
    LIST_EACH(file, &site->named)
        if (!cli_replace_file(how, opensm_options_get(&options, file->option), file->text, 0600,
                              error))
            return false;
    return cli_replace_file(how, path, buf_text(&conf), 0600, error);
}

static int run_pull(struct cli *cli)
{
    struct error error;
    AUTO_SITE struct site site = {0};
    json_auto_t *written = json_array();
    const struct config *config = cli_config(cli, &error);
    if (!config || !fetch(cli, &site, &error) ||
        !cli_replace_site(&(struct replacing){BACKUP_SUFFIX, written}, config, &site, &error))
        return cli_fail(cli, "%s", error.text);
    json_auto_t *noted = cli_request(cli, "POST", "/v1/config/pulled", json_object(), &error);
    if (noted && !json_get_bool(noted, "in_force"))
        return cli_fail(cli, "other files have come into force meanwhile; pull again");
    if (!noted)
        cli_warn("the daemon has not taken note, so the next apply may be refused: %s", error.text);
    AUTO_BUF struct buf paths = {0};
    for (size_t i = 0; i < json_array_size(written); i++)
        buf_printf(&paths, "%s%s", i ? ", " : "", json_string_value(json_array_get(written, i)));
    return paths.size
               ? cli_succeed(cli, "replaced %s; what was there is in *" BACKUP_SUFFIX, paths.data)
               : cli_succeed(cli, "this node's files are the ones in force already");
}

COMMAND(show_command) = {
    .name = "config show",
    .arguments = "[FILE]",
    .group = GROUP_SETUP,
    .run = run_show,
    .on_all = ALL_SIDE_BY_SIDE,
    .summary = "Print the OpenSM files in force, or one of them. Keys are hidden."};
COMMAND(pull_command) = {.name = "config pull",
                         .group = GROUP_SETUP,
                         .run = run_pull,
                         .summary = "Copy the OpenSM files in force over this node's own.",
                         .details = "Each file that changes is first copied to NAME" BACKUP_SUFFIX
                                    ". This "
                                    "node's own port, priority, log file and paths are kept."};
