#include "cli.h"

#include <ctype.h>
#include <stdio.h>
#include <time.h>

enum {
    COLUMNS = 6
};

static enum tone tone_of(const char *word)
{
    if (text_equal(word, "ok") || text_equal(word, "yes") || text_equal(word, "master"))
        return TONE_GOOD;
    if (text_equal(word, "critical") || text_equal(word, "fenced") || text_equal(word, "down"))
        return TONE_BAD;
    return text_equal(word, "warning") || text_equal(word, "silent") || text_equal(word, "held") ||
                   text_after(word, "no: ")
               ? TONE_WARNING
               : TONE_PLAIN;
}

void cli_print_verdict(const json_t *status)
{
    AUTO_FREE char *health = xstrdup(json_get_text(status, "health"));
    for (char *at = health; *at; at++)
        *at = (char)toupper((unsigned char)*at);
    cli_put(TONE_STRONG, 0, json_get_text(status, "cluster"));
    fputs("  ", stdout);
    cli_put(tone_of(json_get_text(status, "health")), 0, health);
    fputs(": ", stdout);
    cli_put(TONE_PLAIN, 0, json_get_text(status, "summary"));
    const char *cables = json_get_text(json_object_get(status, "links"), "summary");
    fputs(*cables ? "; " : "", stdout);
    cli_put_line(TONE_BAD, cables);
}

static void print_line(enum tone tone, const char *label, const char *text)
{
    cli_put(tone, 8, label);
    fputs(" ", stdout);
    cli_put_line(TONE_PLAIN, text);
}

void cli_print_problems(const struct cli *cli, const json_t *status)
{
    JSON_EACH(problem, json_object_get(status, "problems")) {
        const char *severity = json_get_text(problem, "severity");
        AUTO_FREE char *text = cli_aim_advice(cli, json_get_text(problem, "text")),
                       *advice = cli_aim_advice(cli, json_get_text(problem, "advice"));
        if (json_get_bool(problem, "fabric"))
            print_line(TONE_WARNING, "Problem", text);
        else
            print_line(tone_of(severity), text_equal(severity, "notice") ? "Note" : "Problem",
                       text);
        if (*advice)
            print_line(TONE_PLAIN, "Next", advice);
    }
}

struct short_text cli_local_time(int64_t wall_ms)
{
    struct short_text out;
    time_t seconds = wall_ms / 1000;
    struct tm local = {0};
    localtime_r(&seconds, &local);
    strftime(out.text, sizeof out.text,
             time(NULL) - seconds < 12 * 3600 ? "%H:%M:%S" : "%Y-%m-%d %H:%M:%S", &local);
    return out;
}

static void print_master(const json_t *status, const json_t *timeline)
{
    const char *master = json_get_text(status, "master");
    AUTO_BUF struct buf line = {0};
    buf_printf(&line, "%s%s, epoch %" PRId64, *master ? "Master " : "No member is master", master,
               json_get_int(status, "epoch"));
    if (*master && text_equal(json_get_text(timeline, "master"), master))
        buf_printf(&line, ", since %s", cli_local_time(json_get_int(timeline, "began_ms")).text);
    if (!text_equal(json_get_text(status, "mode"), "manage"))
        buf_printf(&line, "; %s mode", json_get_text(status, "mode"));
    cli_put_line(TONE_PLAIN, line.data);
}

static json_t *member_row(const json_t *member)
{
    AUTO_BUF struct buf ready = {0};
    buf_puts(&ready, json_get_bool(member, "ready") ? "yes" : "no");
    JSON_EACH(reason, json_object_get(member, "reasons"))
        buf_printf(&ready, "%s%s", reason_index ? "; " : ": ", json_string_value(reason));
    return json_pack("[ssosss]", json_get_text(member, "name"), json_get_text(member, "role"),
                     json_textf("%" PRId64, json_get_int(member, "priority")),
                     json_get_text(member, "peer"), json_get_text(member, "cabled_to"), ready.data);
}

static void print_members(const json_t *status)
{
    json_auto_t *rows =
        json_pack("[[ssssss]]", "NODE", "ROLE", "PRIORITY", "PEER", "CABLED TO", "READY");
    int widths[COLUMNS] = {0};
    JSON_EACH(item, json_object_get(status, "members"))
        json_array_append_new(rows, member_row(item));
    JSON_EACH(item, rows)
        for (int i = 0; i < COLUMNS - 1; i++)
            widths[i] = MAX(widths[i], (int)json_string_length(json_array_get(item, i)) + 2);
    JSON_EACH(item, rows) {
        for (int i = 0; i < COLUMNS; i++) {
            const char *cell = json_string_value(json_array_get(item, i));
            cli_put(!item_index        ? TONE_STRONG
                    : i == 0 || i == 4 ? TONE_PLAIN
                                       : tone_of(cell),
                    widths[i], cell);
        }
        putchar('\n');
    }
}

static struct short_text duration_at(const json_t *json, const char *key)
{
    return text_duration((int64_t)(json_get_real(json, key) * 1000 + 0.5));
}

static void print_gaps(const json_t *timeline)
{
    AUTO_BUF struct buf line = {0};
    const json_t *gaps = json_object_get(timeline, "gaps");
    if (!gaps)
        return;
    bool whole = !json_is_false(json_object_get(timeline, "gap_is_whole"));
    if (json_array_size(gaps))
        buf_printf(&line, "Hosts could reach no new peer for %s%s", whole ? "" : "at least ",
                   duration_at(timeline, "gap").text);
    else
        buf_printf(&line, whole ? "Hosts could reach new peers throughout"
                                : "Whether hosts could reach new peers throughout is not known");
    JSON_EACH(gap, gaps)
        if (json_array_size(gaps) > 1)
            buf_printf(&line, "%s %s at %+.2fs", gap_index ? "," : ", of which",
                       duration_at(gap, "seconds").text, json_get_real(gap, "after"));
    cli_put_line(TONE_STRONG, line.data);
}

static void print_timeline(const json_t *timeline)
{
    const char *from = json_get_text(timeline, "from");
    AUTO_FREE char *title =
        xasprintf("%s  %s%s%s (%s): %s without an SA",
                  cli_local_time(json_get_int(timeline, "began_ms")).text, from,
                  *from ? " to " : "", json_get_text(timeline, "master"),
                  json_get_text(timeline, "cause"), duration_at(timeline, "outage").text);
    putchar('\n');
    cli_put_line(TONE_STRONG, title);
    JSON_EACH(step, json_object_get(timeline, "steps")) {
        printf("%+7.2fs  ", json_get_real(step, "after"));
        print_line(TONE_PLAIN, json_get_text(step, "name"), json_get_text(step, "text"));
    }
    print_gaps(timeline);
}

static int run(struct cli *cli)
{
    struct error error;
    json_auto_t *status = cli_request(cli, "GET", "/v1/status", NULL, &error);
    if (!status)
        return cli_fail(cli, "%s", error.text);
    if (cli->json) {
        cli_print_json(status);
        return EXIT_SUCCESS;
    }
    const json_t *timeline = json_array_get(json_object_get(status, "timelines"), 0);
    /* A change of master that no supervisor saw whole has none. */
    if (json_get_int(timeline, "epoch") != json_get_int(status, "epoch"))
        timeline = NULL;
    cli_print_verdict(status);
    print_master(status, timeline);
    print_members(status);
    JSON_EACH(line, json_object_get(status, "lines"))
        print_line(TONE_PLAIN, json_get_text(line, "label"), json_get_text(line, "text"));
    cli_print_problems(cli, status);
    if (timeline && !text_equal(json_get_text(timeline, "cause"), "start"))
        print_timeline(timeline);
    return EXIT_SUCCESS;
}

COMMAND(status_command) = {.name = "status",
                           .group = GROUP_WATCH,
                           .run = run,
                           .summary = "Show the members, what is wrong, and the latest failover."};
