#include "cli.h"

#include <ctype.h>
#include <stdio.h>
#include <time.h>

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

static char *health_of(const json_t *status)
{
    char *health =
        xstrdup(*json_get_text(status, "health") ? json_get_text(status, "health") : "unknown");
    for (char *at = health; *at; at++)
        *at = (char)toupper((unsigned char)*at);
    return health;
}

void cli_print_verdict(const json_t *status)
{
    AUTO_FREE char *health = health_of(status);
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
        const json_t *rail = json_object_get(status, "config_file") ? status : NULL;
        cli_put_rail(rail);
        if (json_get_bool(problem, "fabric"))
            print_line(TONE_WARNING, "Problem", text);
        else
            print_line(tone_of(severity), text_equal(severity, "notice") ? "Note" : "Problem",
                       text);
        cli_put_rail(*advice ? rail : NULL);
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

static void add_member(struct cli_table *table, const json_t *member)
{
    const char *role = json_get_text(member, "role"), *peer = json_get_text(member, "peer");
    AUTO_BUF struct buf ready = {0};
    buf_puts(&ready, json_get_bool(member, "ready") ? "yes" : "no");
    JSON_EACH(reason, json_object_get(member, "reasons"))
        buf_printf(&ready, "%s%s", reason_index ? "; " : ": ", json_string_value(reason));
    cli_table_add(table, TONE_PLAIN, "%s", json_get_text(member, "name"));
    cli_table_add(table, tone_of(role), "%s", role);
    cli_table_add(table, TONE_PLAIN, "%" PRId64, json_get_int(member, "priority"));
    cli_table_add(table, tone_of(peer), "%s", peer);
    cli_table_add(table, TONE_PLAIN, "%s", json_get_text(member, "cabled_to"));
    cli_table_add(table, tone_of(ready.data), "%s", ready.data);
}

static void print_members(const json_t *status)
{
    struct cli_table table = cli_table_new(NULL, "NODE,ROLE,PRIORITY,PEER,CABLED TO,READY");
    JSON_EACH(member, json_object_get(status, "members"))
        add_member(&table, member);
    cli_table_print(&table);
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

static void add_rail(struct cli_table *table, const json_t *status)
{
    const json_t *links = json_object_get(status, "links");
    const char *cables = json_get_text(links, "summary"), *master = json_get_text(status, "master");
    AUTO_FREE char *health = health_of(status);
    cli_table_begin_row(table, status);
    cli_table_add(table, tone_of(json_get_text(status, "health")), "%s", health);
    cli_table_add(table, TONE_PLAIN, "%s", *master ? master : "-");
    cli_table_add(table, TONE_PLAIN, "%s%s%s%s%s", json_get_text(status, "summary"),
                  json_get_text(status, "error"), *cables ? "; " : "", cables,
                  json_get_int(links, "congested") ? "; congested" : "");
}

static void print_rails(const struct cli *cli, const json_t *rails)
{
    struct cli_table table = cli_table_new(cli, "HEALTH,MASTER,SUMMARY");
    JSON_EACH(status, rails)
        add_rail(&table, status);
    cli_table_print(&table);
    JSON_EACH(status, rails) {
        struct cli aimed = cli_aimed_at(cli, status);
        cli_print_problems(&aimed, status);
    }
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
                           .merging = &(const struct merging){print_rails},
                           .summary = "Show the members, what is wrong, and the latest failover."};
