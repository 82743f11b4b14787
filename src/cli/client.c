/* Finding the daemon, and talking to it. */
#include "cli.h"

#include "smwarden/base/clock.h"
#include "smwarden/base/file.h"
#include "smwarden/fabric/mad.h"
#include "smwarden/net/key.h"

#include <glob.h>
#include <stdio.h>
#include <unistd.h>

#define CONFIG_DIRECTORY "/etc/smwarden"

enum {
    TIMEOUT_MS = 10000,
    POLL_MS = 25,
    REPLY_LIMIT = 256 << 20
};

static size_t find_configs(const char *directory, glob_t *found)
{
    AUTO_FREE char *pattern = xasprintf("%s/*.yaml", directory);
    *found = (glob_t){0};
    glob(pattern, 0, NULL, found);
    return found->gl_pathc;
}

struct config *cli_load_config(const struct cli *cli, struct error *error)
{
    if (cli->config_path)
        return config_load(cli->config_path, error);
    CLEANUP(globfree) glob_t found;
    if (find_configs(CONFIG_DIRECTORY, &found) > 1 && !file_exists(CONFIG_DEFAULT_PATH))
        return FAIL_NULL(error, CONFIG_DIRECTORY
                         " configures several subnets; choose one with -c FILE, or use --all");
    return config_load(found.gl_pathc == 1 ? found.gl_pathv[0] : CONFIG_DEFAULT_PATH, error);
}

/* A socket tells which member runs here without touching the adapter. */
static const char *member_with_socket(const struct config *config)
{
    const char *name = NULL;
    LIST_EACH(member, &config->members) {
        AUTO_FREE char *named = text_replace(config->run_dir, "{node}", member->name),
                       *directory = text_replace(named, "{cluster}", config->cluster);
        AUTO_FREE char *path = xasprintf("%s/control.sock", directory);
        if (file_exists(path) && name)
            return NULL;
        name = file_exists(path) ? member->name : name;
    }
    return name;
}

const struct config *cli_config(struct cli *cli, struct error *error)
{
    if (cli->config)
        return cli->config;
    struct config *config = cli_load_config(cli, error);
    const char *name = !config || cli->node ? cli->node : member_with_socket(config);
    if (config && !name)
        name = config_local_member(config, mad_port_is_local, error);
    if (config && name && config_select(config, name, error))
        return cli->config = config;
    config_free(config);
    return NULL;
}

/* The socket of a shared run_dir is this host's member's, whichever one --node names. */
static bool socket_is_members(const struct cli *cli, const char *path)
{
    struct http_result result;
    if (access(path, W_OK) != 0)
        return false;
    if (!cli->node)
        return true;
    http_call_wait(&(struct http_call){.url = "http://localhost/v1/leader",
                                       .unix_socket = path,
                                       .timeout_ms = TIMEOUT_MS},
                   &result);
    json_auto_t *answer = json_read(result.body.data, result.body.size, NULL);
    buf_free(&result.body);
    return !answer || text_equal(json_get_text(answer, "node"), cli->node);
}

static bool find_daemon(struct cli *cli, struct error *error)
{
    if (cli->base_url)
        return true;
    if (cli->url) {
        size_t length = strlen(cli->url);
        cli->base_url =
            xasprintf("%s%.*s", strstr(cli->url, "://") ? "" : "http://",
                      (int)(length - (length && cli->url[length - 1] == '/')), cli->url);
        return true;
    }
    const struct config *config = cli_config(cli, error);
    if (!config)
        return false;
    AUTO_FREE char *path = xasprintf("%s/control.sock", config->run_dir);
    cli->socket = socket_is_members(cli, path) ? xstrdup(path) : NULL;
    cli->base_url = xasprintf(
        "http://%s", cli->socket ? "localhost" : config->members.items[config->self].address);
    return true;
}

void cli_disconnect(struct cli *cli)
{
    config_free(cli->config);
    free(cli->base_url);
    free(cli->socket);
    cli->config = NULL;
    cli->base_url = cli->socket = NULL;
}

/* "" if there is none. The caller frees it. */
static char *load_token(const struct cli *cli, struct error *error)
{
    if (cli->token_file)
        return secret_load(cli->token_file, error);
    AUTO_FREE char *given = xstrdup(getenv("SMWARDEN_TOKEN") ?: "");
    char *rest = given, *line = text_next_line(&rest);
    return xstrdup(line ? text_trim(line) : "");
}

bool cli_call(struct cli *cli, struct http_call call, struct http_result *result)
{
    *result = (struct http_result){0};
    AUTO_FREE char *token = load_token(cli, &result->error);
    if (!token || !find_daemon(cli, &result->error))
        return false;
    AUTO_FREE char *url = xasprintf("%s%s", cli->base_url, call.url);
    call.url = url;
    call.unix_socket = cli->socket;
    call.bearer_token = *token ? token : NULL;
    call.ca_file = cli->ca_file;
    call.timeout_ms = call.timeout_ms ? call.timeout_ms : TIMEOUT_MS;
    call.reply_limit = REPLY_LIMIT;
    http_call_wait(&call, result);
    if (result->status / 100 == 2)
        return true;
    json_auto_t *answer = json_read(result->body.data, result->body.size, NULL);
    if (!result->status)
        error_set(&result->error, "cannot reach smwardend at %s: %s",
                  cli->socket ? cli->socket : cli->base_url, result->error.text);
    else if (*json_get_text(answer, "error"))
        error_set(&result->error, "%s", json_get_text(answer, "error"));
    else
        error_set(&result->error, "%s answered with status %ld", url, result->status);
    return false;
}

json_t *cli_request(struct cli *cli, const char *method, const char *path, json_t *body,
                    struct error *error)
{
    AUTO_BUF struct buf text = {0};
    if (body)
        json_write(&text, body);
    json_decref(body);
    struct http_result result;
    bool answered =
        cli_call(cli,
                 (struct http_call){
                     .method = method, .url = path, .body = text.data, .body_size = text.size},
                 &result);
    json_t *answer = answered ? json_read(result.body.data, result.body.size, &result.error) : NULL;
    buf_free(&result.body);
    return answer ? answer : FAIL_NULL(error, "%s", result.error.text);
}

json_t *cli_await_task(struct cli *cli, const char *path, json_t *body, struct error *error)
{
    json_t *task = cli_request(cli, "POST", path, body ? body : json_object(), error);
    AUTO_FREE char *place = xasprintf("/v1/tasks/%" PRId64, json_get_int(task, "task"));
    while (text_equal(json_get_text(task, "state"), "running")) {
        cli_progress(cli, json_get_text(task, "text"));
        json_decref(task);
        clock_sleep_ms(POLL_MS);
        task = cli_request(cli, "GET", place, NULL, error);
    }
    cli_progress(cli, NULL);
    return task;
}

int cli_order(struct cli *cli, const char *path, json_t *body)
{
    struct error error;
    json_auto_t *task = cli_await_task(cli, path, body, &error);
    if (!text_equal(json_get_text(task, "state"), "done"))
        return cli_fail(cli, "%s", task ? json_get_text(task, "text") : error.text);
    if (!cli->json)
        return cli_succeed(cli, "%s", json_get_text(task, "text"));
    cli_print_json(task);
    return EXIT_SUCCESS;
}

int cli_run_on_all(struct cli *cli, const struct command *command)
{
    CLEANUP(globfree) glob_t found;
    const char *directory = cli->config_path ? cli->config_path : CONFIG_DIRECTORY;
    size_t count = find_configs(directory, &found);
    if (cli->url || !(text_equal(command->name, "status") || text_equal(command->name, "check")))
        return cli_fail(cli, "--all goes with status or check, and without --url");
    if (!count)
        return cli_fail(cli, "%s has no *.yaml", directory);
    int worst = 0;
    for (size_t i = 0; i < count; i++) {
        fputs(cli->json                                  ? (i ? ",\n" : "[\n")
              : i && text_equal(command->name, "status") ? "\n"
                                                         : "",
              stdout);
        cli->config_path = found.gl_pathv[i];
        int status = command->run(cli);
        /* For a monitor, critical (2) is worse than unknown (3). */
        worst = worst == 2 || status == 2 ? 2 : MAX(worst, status);
        cli_disconnect(cli);
    }
    fputs(cli->json ? "]\n" : "", stdout);
    return worst;
}
