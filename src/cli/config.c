/* The configuration of smwarden and of OpenSM. */
#include "cli.h"

#include "smwarden/base/file.h"
#include "smwarden/cluster/peers.h"
#include "smwarden/doctor/site.h"

#include <stdio.h>
#include <unistd.h>

static bool check_secret(const char *path, struct error *error)
{
    AUTO_FREE char *secret = path ? secret_load(path, error) : NULL;
    return !path || secret;
}

static bool check_hook(const char *key, const char *path, struct error *error)
{
    return !path || access(path, X_OK) == 0 || FAIL(error, "%s: %s: %m", key, path);
}

static bool check_files(const struct config *config, struct error *error)
{
    struct keyring keyring;
    if (!keyring_load(&keyring, config, error) || !check_secret(config->api.token_file, error) ||
        !check_secret(config->api.job_token_file, error))
        return false;
    struct tls_identity *identity = keyring_identity(&keyring, config, error);
    if (!identity)
        return false;
    tls_identity_unref(identity);
    LIST_EACH(fence, &config->fencing)
        if (!check_secret(fence->secrets_file, error))
            return false;
    return check_hook("hooks.role_change", config->hooks.role_change, error) &&
           check_hook("hooks.host_link", config->hooks.host_link, error);
}

/* The fabric has a say if this is the member's own host, and we may use its port. */
static void review(const struct config *config, const struct site_files *files,
                   struct preview *preview)
{
    AUTO_KEY_FILES struct key_files keys = key_files_of_member(config, &files->options);
    struct mad_port *port =
        mad_port_is_local(keys.guid) ? key_files_open_port(&keys, &(struct error){0}) : NULL;
    struct fabric_map *map = port ? map_walk(port, NULL) : NULL;
    struct live_fabric fabric = {port, map, keys.guid};
    doctor_review_files(files, config, map_is_of_fabric(map) ? &fabric : NULL, preview);
    map_unref(map);
    mad_port_close(port);
}

/* Nothing, unless the member's daemon runs on this host. */
static void foresee_reload(struct cli *cli, const struct config *config, struct preview *preview)
{
    AUTO_FREE char *socket = xasprintf("%s/control.sock", config->run_dir);
    AUTO_BUF struct buf text = {0};
    if (access(socket, W_OK) != 0 || !file_read(config->path, SITE_FILE_LIMIT, &text, NULL))
        return;
    json_auto_t *answer = cli_request(cli, "POST", "/v1/reload/preview",
                                      json_pack("{ss?}", "text", text.data), &(struct error){0});
    json_array_extend(preview->changes, json_object_get(answer, "changes"));
    preview->handovers = (int)json_get_int(answer, "handovers");
}

static int report(const struct cli *cli, const struct config *config, const struct preview *preview)
{
    const json_t *fault = json_array_get(preview->refusals, 0);
    json_auto_t *found = preview_to_json(preview);
    AUTO_FREE char *verdict = xasprintf(
        "%s is valid: cluster %s, %s, files checked as %s", config->path, config->cluster,
        text_count(config->members.count, "member").text, config->members.items[config->self].name);
    if (!cli->json) {
        cli_print_preview(found);
        return fault ? cli_fail(cli, "%s", json_string_value(fault))
                     : cli_succeed(cli, "%s", verdict);
    }
    json_object_set_new(found, fault ? "error" : "text",
                        json_text(fault ? json_string_value(fault) : verdict));
    cli_print_json(found);
    return fault ? EXIT_FAILURE : EXIT_SUCCESS;
}

static bool check_subnet(const struct config *config, struct preview *preview, struct error *error)
{
    AUTO_SITE_FILES struct site_files *files = site_files_read(config, error);
    if (files->unusable)
        return false;
    const struct member_config *member = &config->members.items[config->self];
    if (!mad_port_check(member->port_guid, error) && mad_port_is_local(member->port_guid))
        return FAIL(error, "%s:%d: %s", config->path, member->line, error->text);
    review(config, files, preview);
    return true;
}

static int run_check(struct cli *cli)
{
    struct error error;
    AUTO_CONFIG struct config *config = cli_load_config(cli, &error);
    if (!config)
        return cli_fail(cli, "%s", error.text);
    const char *name = cli->node ? cli->node : config_local_member(config, mad_port_is_local, NULL);
    if (!config_select(config, name ? name : config->members.items[0].name, &error) ||
        !check_files(config, &error))
        return cli_fail(cli, "%s", error.text);
    AUTO_PREVIEW struct preview preview = preview_new();
    if (config->fabric == FABRIC_INFINIBAND && !check_subnet(config, &preview, &error))
        return cli_fail(cli, "%s", error.text);
    foresee_reload(cli, config, &preview);
    return report(cli, config, &preview);
}

static int run_diff(struct cli *cli)
{
    struct error error;
    json_auto_t *task = cli_await_task(cli, "/v1/config/diff", NULL, &error);
    const json_t *answer = json_object_get(task, "result");
    if (!answer)
        return cli_fail(cli, "%s", error.text);
    if (cli->json) {
        cli_print_json(answer);
        return EXIT_SUCCESS;
    }
    json_t *lines = json_object_get(answer, "diff");
    JSON_EACH(item, lines) {
        const char *line = json_string_value(item);
        cli_put_line(*line == '+' ? TONE_GOOD : *line == '-' ? TONE_WARNING : TONE_STRONG, line);
    }
    if (!json_array_size(lines))
        puts("This node's files are the ones in force here.");
    JSON_EACH(item, json_object_get(answer, "members")) {
        AUTO_FREE char *title = xasprintf("%s runs other files; these would change there:",
                                          json_get_text(item, "name"));
        cli_put_line(TONE_STRONG, title);
        JSON_EACH(line, json_object_get(item, "diff"))
            cli_put_line(TONE_PLAIN, json_string_value(line));
    }
    return EXIT_SUCCESS;
}

static int run_reload(struct cli *cli)
{
    return cli_order(cli, "/v1/reload", NULL);
}

COMMAND(check_command) = {
    .name = "config check",
    .group = GROUP_SETUP,
    .run = run_check,
    .on_all = ALL_SIDE_BY_SIDE,
    .summary = "Check smwarden.yaml, the keys and OpenSM's files. Needs no daemon.",
    .details = "It finds the same faults in OpenSM's files as `config apply` and the doctor do; as "
               "root on a member, also those that only the fabric shows. Where the daemon runs, it "
               "says what this smwarden.yaml would restart or move."};
COMMAND(diff_command) = {
    .name = "config diff",
    .group = GROUP_SETUP,
    .run = run_diff,
    .on_all = ALL_SIDE_BY_SIDE,
    .summary = "Show the lines in which this node's OpenSM files differ. Keys are hidden."};
COMMAND(reload_command) = {
    .name = "config reload",
    .group = GROUP_SETUP,
    .run = run_reload,
    .summary = "Have this member reread smwarden.yaml and its keys, as SIGHUP does."};
