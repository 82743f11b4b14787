#include "cli.h"

#include "smwarden/base/clock.h"
#include "smwarden/base/file.h"

#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#define MESSAGE_LIMIT 2048

static const char *own_rail = "";

void cli_speak_for(const char *rail)
{
    own_rail = rail;
}

const char *cli_rail(void)
{
    return own_rail;
}

static void complain(const char *kind, const char *text)
{
    fprintf(stderr, "smwarden: %s%s%s%s\n", kind, own_rail, *own_rail ? ": " : "", text);
}

void cli_print_json(const json_t *value)
{
    json_dumpf(value, stdout, JSON_INDENT(2) | JSON_ENCODE_ANY | JSON_REAL_PRECISION(14));
    putchar('\n');
}

char *cli_aim_advice(const struct cli *cli, const char *text)
{
    const char *subnet = cli->config_path;
    if (!subnet || !(cli_flag(cli, "all") || config_is_subnet_name(subnet)))
        return xstrdup(text);
    AUTO_FREE char *command = xasprintf(": smwarden -c %s ", subnet);
    return text_replace(text, ": smwarden ", command);
}

static void say(const struct cli *cli, bool failure, const char *plain)
{
    AUTO_FREE char *text = cli_aim_advice(cli, plain);
    text_make_printable(text);
    cli_progress(cli, NULL);
    if (cli->json) {
        json_auto_t *value = json_pack("{ss}", failure ? "error" : "text", text);
        cli_print_json(value);
    }
    if (failure)
        complain("", text);
    else if (!cli->json)
        puts(text);
}

int cli_fail(const struct cli *cli, const char *format, ...)
{
    char text[MESSAGE_LIMIT];
    TEXT_FORMAT(text, format);
    say(cli, true, text);
    return EXIT_FAILURE;
}

int cli_succeed(const struct cli *cli, const char *format, ...)
{
    char text[MESSAGE_LIMIT];
    TEXT_FORMAT(text, format);
    say(cli, false, text);
    return EXIT_SUCCESS;
}

void cli_warn(const char *format, ...)
{
    char text[MESSAGE_LIMIT];
    TEXT_FORMAT(text, format);
    text_make_printable(text);
    complain("warning: ", text);
}

void cli_progress(const struct cli *cli, const char *text)
{
    static char shown[160];
    char line[sizeof shown];
    bool terminal = isatty(STDERR_FILENO);
    text_copy(line, terminal ? 76 : sizeof line, text ? text : "");
    text_make_printable(line);
    if (cli->json || *own_rail || text_equal(line, shown))
        return;
    if (terminal)
        fprintf(stderr, "\r\033[K%s%s", line, *line ? " ..." : "");
    else if (*line)
        fprintf(stderr, "%s ...\n", line);
    TEXT_COPY(shown, line);
}

void cli_put(enum tone tone, int width, const char *text)
{
    static const char *const codes[] = {
        [TONE_GOOD] = "32", [TONE_WARNING] = "33", [TONE_BAD] = "1;31", [TONE_STRONG] = "1"};
    AUTO_FREE char *clean = xstrdup(text);
    text_make_printable(clean);
    bool colour = tone != TONE_PLAIN && isatty(STDOUT_FILENO) && !getenv("NO_COLOR") &&
                  !text_equal(getenv("TERM"), "dumb");
    if (colour)
        printf("\033[%sm%s\033[0m", codes[tone], clean);
    else
        fputs(clean, stdout);
    printf("%*s", MAX(width - (int)strlen(clean), 0), "");
}

void cli_put_line(enum tone tone, const char *text)
{
    cli_put(tone, 0, text);
    putchar('\n');
}

void cli_put_rail(const json_t *object)
{
    const char *rail = json_get_text(object, "cluster");
    cli_put(TONE_STRONG, *rail ? (int)strlen(rail) + 2 : 0, rail);
}

void cli_join(const json_t *strings, size_t most, struct buf *out)
{
    for (size_t i = 0; i < MIN(json_array_size(strings), most); i++)
        buf_printf(out, "%s%s", i ? ", " : "", json_string_value(json_array_get(strings, i)) ?: "");
    if (json_array_size(strings) > most)
        buf_printf(out, " and %zu more", json_array_size(strings) - most);
}

int64_t cli_time_at(const json_t *object, const char *key)
{
    int64_t wall_ms = 0;
    clock_parse(json_get_text(object, key), clock_wall_ms(), false, &wall_ms);
    return wall_ms;
}

bool cli_read_back(int fd, struct buf *text, struct error *error)
{
    AUTO_FREE char *path = xasprintf("/proc/self/fd/%d", fd);
    return file_read(path, INT_MAX, text, error);
}
