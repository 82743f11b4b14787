/* smwarden restore: makes this machine a member again, from a backup. */
#include "backup.h"

#include "smwarden/base/file.h"
#include "smwarden/cluster/storage.h"

#include <stdio.h>

#define KEPT_SUFFIX ".before-restore"

struct restoring {
    struct cli *cli;
    struct archive backup;
    json_t *manifest;
    bool has_yaml; /* this machine has its own, which stays */
    struct staged staged;
};

static void restoring_free(struct restoring *restoring)
{
    archive_free(&restoring->backup);
    json_decref(restoring->manifest);
    staged_free(&restoring->staged);
}

static bool open_backup(struct restoring *restoring, struct error *error)
{
    const char *path = restoring->cli->arguments.items[0];
    if (!archive_read(path, BACKUP_DIRECTORY, &restoring->backup, error))
        return false;
    const struct buf *text = archive_find(&restoring->backup, BACKUP_MANIFEST);
    const json_t *manifest = restoring->manifest =
        text ? json_read(text->data, text->size, NULL) : NULL;
    return (json_get_int(manifest, "format") == BACKUP_FORMAT &&
            text_is_name(json_get_text(manifest, "cluster"), 63) &&
            archive_find(&restoring->backup, BACKUP_YAML)) ||
           FAIL(error, "%s is in a format that this release of smwarden does not know", path);
}

static char *choose_yaml(const struct cli *cli, const char *cluster)
{
    if (cli->config_path)
        return config_path(cli->config_path);
    char *named = config_path(cluster);
    AUTO_CONFIG struct config *usual = config_load(CONFIG_DEFAULT_PATH, NULL);
    if (file_exists(named) || !usual || !text_equal(usual->cluster, cluster))
        return named;
    free(named);
    return xstrdup(CONFIG_DEFAULT_PATH);
}

static bool select_member(const struct restoring *restoring, struct config *config,
                          struct error *error)
{
    const struct cli *cli = restoring->cli;
    const char *name = cli->node ?: config_local_member(config, mad_port_is_local, error);
    if (name && !config_select(config, name, error))
        return false;
    if (name && (config->fabric == FABRIC_ROCE ||
                 mad_port_is_local(config->members.items[config->self].port_guid)))
        return true;
    if (restoring->has_yaml)
        return FAIL(error, "%s must give this machine's member its port_guid; see: ibstat -p",
                    config->path);
    return FAIL(
        error,
        "this machine has none of the old members' ports. Run: tar -xOf %s " BACKUP_DIRECTORY
        "/" BACKUP_YAML " > %s, give the members their new address and port_guid there, "
        "and restore again",
        cli->arguments.items[0], config->path);
}

static bool load_config(struct restoring *restoring, struct error *error)
{
    const char *cluster = json_get_text(restoring->manifest, "cluster");
    AUTO_FREE char *path = choose_yaml(restoring->cli, cluster);
    restoring->has_yaml = file_exists(path);
    struct config *config = restoring->cli->config =
        restoring->has_yaml
            ? config_load(path, error)
            : config_parse(path, buf_text(archive_find(&restoring->backup, BACKUP_YAML)), error);
    if (!config)
        return false;
    if (!text_equal(config->cluster, cluster))
        return FAIL(error, "the backup is of cluster %s, but %s is for %s", cluster, path,
                    config->cluster);
    restoring->staged.config = config;
    return select_member(restoring, config, error) &&
           (!storage_is_claimed(config) ||
            FAIL(error, "smwardend is running here; first run: smwarden stop"));
}

static bool replace_files(const struct restoring *restoring, json_t *paths, bool only_lists,
                          struct error *error)
{
    const struct replacing *how = &(struct replacing){
        KEPT_SUFFIX, paths, only_lists, archive_find(&restoring->backup, BACKUP_OPTIONS)};
    const struct config *config = restoring->staged.config;
    CLEANUP(carried_files_free) struct carried_files files = carried_files_of(config);
    for (const struct carried_file *file = files.each; file < files.each + CARRIED_FILES; file++) {
        const struct buf *data = archive_find(&restoring->backup, file->name);
        if (data && file->path &&
            !cli_replace_file(how, file->path, buf_text(data), file->mode, error))
            return false;
    }
    const struct site_files *of_opensm = restoring->staged.files;
    return (!of_opensm || cli_replace_site(how, config, &of_opensm->site, error)) &&
           (restoring->has_yaml ||
            cli_replace_file(how, config->path,
                             buf_text(archive_find(&restoring->backup, BACKUP_YAML)), 0644, error));
}

static bool has_state(const struct config *config)
{
    AUTO_FREE char *path = ledger_path(config);
    return file_exists(path);
}

static bool preview_files(struct restoring *restoring, struct error *error)
{
    struct preview *preview = &restoring->staged.preview;
    const struct config *config = restoring->staged.config;
    json_auto_t *paths = json_array();
    if (!replace_files(restoring, paths, true, error))
        return false;
    JSON_EACH(path, paths)
        preview_change(preview,
                       file_exists(json_string_value(path))
                           ? "%s is replaced, and kept as *" KEPT_SUFFIX
                           : "%s is written",
                       json_string_value(path));
    preview_change(preview, "%s gets the state that %s had at %s%s", config->state_dir,
                   json_get_text(restoring->manifest, "node"),
                   json_get_text(restoring->manifest, "time"),
                   has_state(config) ? "; what it holds is moved to a subdirectory" : "");
    return true;
}

static bool carry_out(const struct restoring *restoring, struct error *error)
{
    const struct config *config = restoring->staged.config;
    AUTO_ARCHIVE struct archive state = {0};
    json_auto_t *paths = json_array();
    return (state_pack(restoring->staged.directory, &state, error) &&
            replace_files(restoring, paths, false, error) &&
            dir_create_for(config->state_dir, 0755, error) &&
            state_set_aside(config->state_dir, error) &&
            state_unpack(&state, config->state_dir, error)) ||
           FAIL(error, "%s. The restore is not complete; mend that, and run it again", error->text);
}

static int run(struct cli *cli)
{
    CLEANUP(restoring_free)
    struct restoring restoring = {
        cli, .staged = {.forced = cli_flag(cli, "force"), .preview = preview_new()}};
    struct error error;
    if (cli->url)
        return cli_fail(cli, "restore runs as root on the machine that is to be a member");
    if (!open_backup(&restoring, &error) || !load_config(&restoring, &error) ||
        !staged_open(&restoring.staged, &restoring.backup, &error) ||
        !preview_files(&restoring, &error) || !staged_meet_fabric(&restoring.staged, &error))
        return cli_fail(cli, "%s", error.text);
    json_auto_t *preview = preview_to_json(&restoring.staged.preview);
    if (!cli->json)
        cli_print_preview(preview);
    bool agrees = cli_agrees(cli, preview, &error) &&
                  (restoring.staged.preview.takes_away || !has_state(cli->config) ||
                   cli_confirms(cli, "This member has state of its own.", &error));
    bool done = agrees && (cli_flag(cli, "dry-run") || carry_out(&restoring, &error));
    if (!done && !(cli->json && cli_flag(cli, "dry-run")))
        return cli_fail(cli, "%s", error.text);
    if (cli->json)
        cli_print_json(preview);
    else if (!cli_flag(cli, "dry-run"))
        puts("Restored. Restore each other new member too, and then start smwardend on them all.");
    return done ? EXIT_SUCCESS : EXIT_FAILURE;
}

COMMAND(restore_command) = {
    .name = "restore",
    .arguments = "FILE",
    .group = GROUP_SETUP,
    .run = run,
    .summary = "Make this machine a member, from a backup. It says first what would change.",
    .details = "Run it as root, with smwardend stopped. A smwarden.yaml that is there already "
               "stays. LIDs and routes are taken from the fabric where it holds them. If "
               "partitions were applied after the backup, each port keeps its P_Keys; only --force "
               "puts the backup's in force. Nothing reaches the fabric until smwardend starts.",
    .flags = (const struct flag[]){CHANGE_FLAGS, {0}}};
