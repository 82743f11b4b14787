/* Changing OpenSM's files on every member. */
#include "cli.h"

#include <pwd.h>
#include <stdio.h>
#include <unistd.h>

static void print_lines(const json_t *lines, enum tone tone, const char *label)
{
    JSON_EACH(line, lines) {
        cli_put(tone, 9, label);
        cli_put_line(TONE_PLAIN, json_string_value(line));
    }
}

void cli_print_preview(const json_t *preview)
{
    print_lines(json_object_get(preview, "changes"), TONE_STRONG, "Change");
    print_lines(json_object_get(preview, "warnings"), TONE_WARNING, "Warning");
    print_lines(json_object_get(preview, "refusals"), TONE_BAD, "Fault");
    fflush(stdout);
}

bool cli_may_ask(const struct cli *cli)
{
    return !cli_flag(cli, "yes") && !cli_flag(cli, "dry-run") && !cli->json &&
           isatty(STDIN_FILENO) && isatty(STDOUT_FILENO);
}

bool cli_agrees(const struct cli *cli, const json_t *preview, struct error *error)
{
    const json_t *refusal = json_array_get(json_object_get(preview, "refusals"), 0);
    if (refusal && !cli_flag(cli, "force"))
        return FAIL(error, "%s. Nothing was changed; --force would do it all the same",
                    json_string_value(refusal));
    return !json_get_bool(preview, "takes_away") ||
           cli_confirms(cli, "This takes membership away.", error);
}

bool cli_confirms(const struct cli *cli, const char *statement, struct error *error)
{
    if (!cli_may_ask(cli))
        return true;
    char answer[16] = "";
    printf("%s Go ahead? [y/N] ", statement);
    fflush(stdout);
    const char *word = text_trim(fgets(answer, sizeof answer, stdin) ?: answer);
    return strcasecmp(word, "y") == 0 || strcasecmp(word, "yes") == 0 ||
           FAIL(error, "nothing was changed");
}

const char *cli_user(void)
{
    const struct passwd *user = getpwuid(getuid());
    return getenv("SUDO_USER") ?: user ? user->pw_name : NULL;
}

/* Takes over `body`. */
static int preview_and_send(struct cli *cli, const char *path, json_t *body)
{
    json_auto_t *request = body;
    struct error error;
    json_auto_t *task = cli_await_task(cli, "/v1/config/preview", json_incref(request), &error);
    const json_t *preview = json_object_get(task, "result");
    if (!preview)
        return cli_fail(cli, "%s", error.text);
    if (!cli->json && !json_array_size(json_object_get(preview, "changes")))
        puts("Nothing changes on the fabric.");
    if (!cli->json)
        cli_print_preview(preview);
    bool agrees = cli_agrees(cli, preview, &error);
    if (cli->json && cli_flag(cli, "dry-run")) {
        cli_print_json(preview);
        return agrees ? EXIT_SUCCESS : EXIT_FAILURE;
    }
    if (!agrees)
        return cli_fail(cli, "%s", error.text);
    if (cli_flag(cli, "dry-run"))
        return EXIT_SUCCESS;
    json_object_update_new(
        request, json_pack("{sO so sb}", "token", json_object_get(preview, "token"), "user",
                           json_text(cli_user()), "force", cli_flag(cli, "force") != NULL));
    return cli_order(cli, path, json_incref(request));
}

static int run_apply(struct cli *cli)
{
    return preview_and_send(cli, "/v1/config/apply", json_object());
}

static int run_rollback(struct cli *cli)
{
    uint64_t number = 0;
    if (cli->arguments.count &&
        (!text_to_u64(cli->arguments.items[0], &number) || number > INT32_MAX))
        return cli_fail(cli, "'%s' is not the number of a generation; see: smwarden config history",
                        cli->arguments.items[0]);
    return preview_and_send(
        cli, "/v1/config/rollback",
        json_pack("{sb so*}", "rollback", true, "generation",
                  cli->arguments.count ? json_integer((json_int_t)number) : NULL));
}

static int run_history(struct cli *cli)
{
    struct error error;
    json_auto_t *answer = cli_request(cli, "GET", "/v1/config/history", NULL, &error);
    const json_t *generations = json_object_get(answer, "generations");
    if (!answer)
        return cli_fail(cli, "%s", error.text);
    if (cli->json) {
        cli_print_json(answer);
        return EXIT_SUCCESS;
    }
    puts(json_array_size(generations) ? "GENERATION  APPLIED                   ON, BY"
                                      : "No files have been applied yet.");
    JSON_EACH(entry, generations) {
        const char *user = json_get_text(entry, "user"), *note = json_get_text(entry, "note");
        AUTO_FREE char *line =
            xasprintf("%-10" PRId64 "  %-24s  %s%s%s%s%s%s", json_get_int(entry, "generation"),
                      *json_get_text(entry, "time") ? json_get_text(entry, "time") : "not recorded",
                      json_get_text(entry, "node"), *user ? ", " : "", user, *note ? "; " : "",
                      note, entry_index ? "" : " (in force)");
        cli_put_line(TONE_PLAIN, line);
    }
    return EXIT_SUCCESS;
}

static const struct flag change_flags[] = {CHANGE_FLAGS, {0}};

COMMAND(apply_command) = {
    .name = "config apply",
    .group = GROUP_SETUP,
    .run = run_apply,
    .flags = change_flags,
    .summary = "Put this node's OpenSM files in force on every member.",
    .details = "Takes opensm.conf and the files that it names, says what they will change, "
               "replicates them, and waits until the fabric shows them. If it does not, the "
               "files before are put back. Options that OpenSM reads only at start are "
               "rolled through the standbys and one handover. Without --force it refuses files "
               "that undo what they have not seen, and changes that would do harm. On a terminal "
               "it asks before taking membership away."};
COMMAND(rollback_command) = {
    .name = "config rollback",
    .arguments = "[GENERATION]",
    .group = GROUP_SETUP,
    .run = run_rollback,
    .flags = change_flags,
    .summary = "Go back to the files before the last apply, or to that generation."};
COMMAND(history_command) = {
    .name = "config history",
    .group = GROUP_SETUP,
    .run = run_history,
    .on_all = ALL_SIDE_BY_SIDE,
    .summary = "List the last ten generations of files, with who applied each."};
