/* smwarden backup: what a cluster cannot do without, in one file. */
#include "backup.h"

#include "smwarden/base/clock.h"
#include "smwarden/base/file.h"

static struct carried_file carried(const char *name, const char *path, const char *suffix,
                                   mode_t mode)
{
    return (struct carried_file){name, path ? xasprintf("%s%s", path, suffix) : NULL, mode};
}

struct carried_files carried_files_of(const struct config *config)
{
    return (struct carried_files){{
        carried("key_file", config->key_file, "", 0600),
        carried("key_file.pub", config->key_file, ".pub", 0644),
        carried("second_key_file", config->second_key_file, "", 0600),
        carried("second_key_file.pub", config->second_key_file, ".pub", 0644),
        carried("api.token_file", config->api.token_file, "", 0600),
        carried("api.job_token_file", config->api.job_token_file, "", 0600),
        carried("topology.domains_file", config->topology.domains_file, "", 0644),
    }};
}

void carried_files_free(struct carried_files *files)
{
    for (int i = 0; i < CARRIED_FILES; i++)
        free(files->each[i].path);
}

static bool add_files(const struct config *config, struct archive *archive, struct error *error)
{
    CLEANUP(carried_files_free) struct carried_files files = carried_files_of(config);
    for (const struct carried_file *file = files.each; file < files.each + CARRIED_FILES; file++)
        if (file->path && (file == files.each || file_exists(file->path)) &&
            !file_read(file->path, SITE_FILE_LIMIT, archive_add(archive, file->name), error))
            return false;
    AUTO_FREE char *options = site_file_path(config->opensm.config, NULL, NULL, SITE_OPTIONS);
    file_read(options, SITE_FILE_LIMIT, archive_add(archive, BACKUP_OPTIONS), NULL);
    return file_read(config->path, SITE_FILE_LIMIT, archive_add(archive, BACKUP_YAML), error);
}

static void add_manifest(const struct config *config, struct archive *archive)
{
    json_auto_t *manifest =
        json_pack("{si ss ss ss ss}", "format", BACKUP_FORMAT, "version", SMWARDEN_VERSION,
                  "cluster", config->cluster, "node", config->members.items[config->self].name,
                  "time", clock_format(clock_wall_ms()).text);
    json_write(archive_add(archive, BACKUP_MANIFEST), manifest);
}

/* A backup of a stale member would bring old orders back. */
static bool is_current(struct cli *cli, struct error *error)
{
    json_auto_t *status = cli_request(cli, "GET", "/v1/status", NULL, error);
    if (!status)
        return FAIL(error, "this member's state may be out of date: %s", error->text);
    if (json_get_bool(status, "keys_withheld"))
        return FAIL(error,
                    "this member lacks the latest partitions, or cannot know that it has them");
    JSON_EACH(member, json_object_get(status, "members"))
        if (text_equal(json_get_text(member, "name"), json_get_text(status, "leader")) &&
            !text_equal(json_get_text(member, "peer"), "silent"))
            return true;
    return FAIL(error, "this member hears no leader, so its state may be out of date");
}

static int run(struct cli *cli)
{
    const char *path = cli->arguments.items[0];
    AUTO_ARCHIVE struct archive archive = {0};
    struct error error;
    if (cli->url)
        return cli_fail(cli, "a backup holds the keys, so it is taken as root on a member");
    const struct config *config = cli_config(cli, &error);
    if (!config)
        return cli_fail(cli, "%s", error.text);
    if (!cli_flag(cli, "force") && !is_current(cli, &error))
        return cli_fail(cli, "%s. Use another member, or --force", error.text);
    add_manifest(config, &archive);
    if (!add_files(config, &archive, &error) || !state_pack(config->state_dir, &archive, &error))
        return cli_fail(cli, "%s", error.text);
    if (!archive_find(&archive, BACKUP_STATE "CLUSTER"))
        return cli_fail(cli, "%s holds no state to back up", config->state_dir);
    if (!archive_write(path, BACKUP_DIRECTORY, &archive, &error))
        return cli_fail(cli, "%s", error.text);
    return cli_succeed(cli, "wrote %s. It holds the cluster key%s; keep it secret", path,
                       config->fabric == FABRIC_ROCE ? "" : " and OpenSM's keys");
}

COMMAND(backup_command) = {
    .name = "backup",
    .arguments = "FILE",
    .group = GROUP_SETUP,
    .run = run,
    .summary = "Write this subnet's keys, configuration and state to a new file.",
    .details = "Run it as root on any member. It holds the cluster key, smwarden.yaml, OpenSM's "
               "files with their history, the LIDs, routes, orders, jobs and journals.",
    .flags = (const struct flag[]){
        {"force", NULL, "Take it even from a member that is stopped, or may be out of date."},
        {0}}};
