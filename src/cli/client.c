/* Finding the daemon, and talking to it. */
#include "cli.h"

#include "smwarden/base/clock.h"
#include "smwarden/base/file.h"
#include "smwarden/net/key.h"

#include <ctype.h>
#include <unistd.h>

enum {
    TIMEOUT_MS = 10000,
    POLL_MS = 25,
    REPLY_LIMIT = 256 << 20
};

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

static bool find_address(struct cli *cli, struct error *error)
{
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

char *cli_public_key_path(const struct cli *cli, const struct config *config)
{
    return config && !cli->public_key_file
               ? xasprintf("%s.pub", config->key_file)
               : xstrdup(cli->public_key_file ?: PUBLIC_KEY_DEFAULT_PATH);
}

/* With neither a key nor --ca-file, the system's certificates are trusted. */
static bool load_public_key(struct cli *cli, struct error *error)
{
    AUTO_FREE char *path = cli_public_key_path(cli, cli->url ? NULL : cli->config);
    uint8_t key[KEY_SIZE];
    if (cli->ca_file || cli->public_key || (!cli->public_key_file && !file_exists(path)))
        return true;
    if (!key_load_public(path, key, error))
        return false;
    cli->public_key = xmemdup(key, sizeof key);
    return true;
}

static bool find_daemon(struct cli *cli, bool has_token, struct error *error)
{
    if (!cli->base_url && !find_address(cli, error))
        return false;
    if (!cli->socket && (has_token || cli->public_key_file || cli->ca_file)) {
        AUTO_FREE char *given = cli->base_url;
        cli->base_url = http_url_secured(given);
    }
    return !text_after(cli->base_url, "https://") || load_public_key(cli, error);
}

void cli_disconnect(struct cli *cli)
{
    config_free(cli->config);
    free(cli->base_url);
    free(cli->socket);
    free(cli->public_key);
    cli->config = NULL;
    cli->public_key = NULL;
    cli->base_url = cli->socket = NULL;
}

/* "" if there is none. The caller frees it. */
static char *load_token(const struct cli *cli, struct error *error)
{
    if (cli->token_file)
        return secret_load(cli->token_file, error);
    AUTO_FREE char *given = xstrdup(cli->token ?: getenv("SMWARDEN_TOKEN") ?: "");
    char *rest = given, *line = text_next_line(&rest);
    return xstrdup(line ? text_trim(line) : "");
}

bool cli_call(struct cli *cli, struct http_call call, struct http_result *result)
{
    *result = (struct http_result){0};
    AUTO_FREE char *token = load_token(cli, &result->error);
    if (!token || !find_daemon(cli, *token, &result->error))
        return false;
    AUTO_FREE char *url = xasprintf("%s%s", cli->base_url, call.url);
    call.url = url;
    call.unix_socket = cli->socket;
    call.bearer_token = *token ? token : NULL;
    call.ca_file = cli->ca_file;
    call.public_key = cli->public_key;
    call.timeout_ms = call.timeout_ms ? call.timeout_ms : TIMEOUT_MS;
    call.reply_limit = REPLY_LIMIT;
    http_call_wait(&call, result);
    cli->found_nothing = result->status == 404;
    if (result->status / 100 == 2)
        return true;
    json_auto_t *answer = json_read(result->body.data, result->body.size, NULL);
    bool has_no_key = text_after(url, "https://") && !cli->public_key && !cli->ca_file;
    if (!result->status)
        error_set(&result->error, "cannot reach smwardend at %s: %s%s",
                  cli->socket ? cli->socket : cli->base_url, result->error.text,
                  has_no_key ? "; to verify a member, give cluster.key.pub with --public-key" : "");
    else if (*json_get_text(answer, "error"))
        error_set(&result->error, "%s", json_get_text(answer, "error"));
    else
        error_set(&result->error, "%s answered with status %ld", url, result->status);
    return false;
}

json_t *cli_call_json(struct cli *cli, struct http_call call, json_t *body, long *status,
                      struct error *error)
{
    AUTO_BUF struct buf text = {0};
    if (body)
        json_write(&text, body);
    json_decref(body);
    call.body = text.data;
    call.body_size = text.size;
    struct http_result result;
    json_t *answer = cli_call(cli, call, &result)
                         ? json_read(result.body.data, result.body.size, &result.error)
                         : NULL;
    buf_free(&result.body);
    if (status)
        *status = result.status;
    return answer ? answer : FAIL_NULL(error, "%s", result.error.text);
}

json_t *cli_request(struct cli *cli, const char *method, const char *path, json_t *body,
                    struct error *error)
{
    return cli_call_json(cli, (struct http_call){.method = method, .url = path}, body, NULL, error);
}

void cli_add_parameter(struct buf *url, const char *name, const char *value)
{
    if (!value)
        return;
    buf_printf(url, "&%s=", name);
    for (const unsigned char *c = (const unsigned char *)value; *c; c++)
        buf_printf(url, isalnum(*c) ? "%c" : "%%%02X", *c);
}

json_t *cli_follow_task(struct cli *cli, json_t *task, struct error *error)
{
    AUTO_FREE char *place = xasprintf("/v1/tasks/%" PRId64, json_get_int(task, "task"));
    while (text_equal(json_get_text(task, "state"), "running")) {
        cli_progress(cli, json_get_text(task, "text"));
        json_decref(task);
        clock_sleep_ms(POLL_MS);
        task = cli_request(cli, "GET", place, NULL, error);
        if (!task)
            error_set(error, "the request was taken, but its outcome is not known: %s",
                      error->text);
    }
    cli_progress(cli, NULL);
    return task;
}

json_t *cli_await_task(struct cli *cli, const char *path, json_t *body, struct error *error)
{
    return cli_follow_task(cli, cli_request(cli, "POST", path, body ?: json_object(), error),
                           error);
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
