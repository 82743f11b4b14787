/* The cluster key, and what is made from it. */
#include "cli.h"

#include "smwarden/base/file.h"
#include "smwarden/net/tls.h"
#include "smwarden/net/token.h"

#include <stdio.h>

static int run_keygen(struct cli *cli)
{
    const char *path = cli->arguments.items[0];
    struct error error;
    if (!key_generate(path, &error))
        return cli_fail(cli, "%s", error.text);
    return cli_succeed(cli, "wrote %s, for every member, and %s.pub, for the hosts", path, path);
}

static bool load_key(struct cli *cli, struct cluster_key *key, struct error *error)
{
    const struct config *config = cli_config(cli, error);
    return config && key_load(config->key_file, key, error);
}

static bool read_wish(const struct cli *cli, struct token *token, struct error *error)
{
    const char *source = cli->arguments.count > 1 ? cli->arguments.items[1] : NULL;
    token->role = token_role_called(cli->arguments.items[0]);
    if (token->role == TOKEN_ROLES || (token->role == TOKEN_JOBS) != (source != NULL))
        return FAIL(error, "token takes read, admin, or jobs with a source such as slurm");
    TEXT_COPY(token->source, source ?: "");
    return !source || text_is_name(source, TOKEN_SOURCE_LONGEST) ||
           FAIL(error, "a source is 1 to %d letters, digits, '.', '_' or '-'",
                TOKEN_SOURCE_LONGEST);
}

static int run_token(struct cli *cli)
{
    const char *path = cli_flag(cli, "output");
    struct cluster_key key;
    struct token token;
    struct error error;
    if (!read_wish(cli, &token, &error) || !load_key(cli, &key, &error))
        return cli_fail(cli, "%s", error.text);
    if (path && file_exists(path))
        return cli_fail(
            cli, "%s exists; note the ID in it if you must revoke that token, and remove it", path);
    AUTO_FREE char *text = token_make(&key, &token), *line = xasprintf("%s\n", text);
    if (path && !file_write(path, line, strlen(line), 0600, &error))
        return cli_fail(cli, "%s", error.text);
    json_auto_t *made = json_pack("{ss ss*}", "id", token.id, "token", path ? NULL : text);
    if (cli->json)
        cli_print_json(made);
    else if (path)
        cli_succeed(cli, "wrote %s; keep its ID, %s, in case you must revoke it", path, token.id);
    else
        fputs(line, stdout);
    return EXIT_SUCCESS;
}

static int print_fingerprint(struct cli *cli)
{
    struct cluster_key key;
    struct error error;
    AUTO_BUF struct buf text = {0};
    if (!load_key(cli, &key, &error))
        return cli_fail(cli, "%s", error.text);
    if (cli->config->api.tls_certificate)
        return cli_fail(cli, "browsers get the site's certificate, %s",
                        cli->config->api.tls_certificate);
    hex_encode(&text, tls_browsers_fingerprint(&key).bytes, DIGEST_SIZE);
    return cli_succeed(cli, "%s", text.data);
}

static int run_pin(struct cli *cli)
{
    uint8_t key[KEY_SIZE];
    struct error error;
    if (cli_flag(cli, "browser"))
        return print_fingerprint(cli);
    AUTO_FREE char *path =
        cli_public_key_path(cli, cli->public_key_file ? NULL : cli_config(cli, NULL));
    if (!key_load_public(path, key, &error))
        return cli_fail(cli, "%s", error.text);
    AUTO_FREE char *pin = tls_pin_of(key);
    return cli_succeed(cli, "%s", pin);
}

static const struct flag token_flags[] = {
    {"output", "FILE", "Write it there, for its owner alone, and print only its ID."}, {0}};
static const struct flag pin_flags[] = {
    {"browser", NULL, "On a member: print the SHA-256 fingerprint that a browser must show."}, {0}};

COMMAND(keygen_command) = {
    .name = "keygen",
    .arguments = "FILE",
    .group = GROUP_SETUP,
    .run = run_keygen,
    .summary = "Write a new cluster key to FILE, and its public half to FILE.pub."};
COMMAND(token_command) = {
    .name = "token",
    .arguments = "ROLE [SOURCE]",
    .group = GROUP_SETUP,
    .run = run_token,
    .flags = token_flags,
    .summary = "Make a token that every member accepts. Needs root on a member.",
    .details = "ROLE is read, to see jobs and tenants; admin, to run every command; or jobs, to "
               "report the jobs of one SOURCE, such as slurm or kubernetes. A token lasts as long "
               "as the cluster key, or until api.revoked_tokens lists its ID."};
COMMAND(pin_command) = {.name = "pin",
                        .group = GROUP_SETUP,
                        .run = run_pin,
                        .flags = pin_flags,
                        .summary = "Print cluster.key.pub in the form of curl's --pinnedpubkey."};
