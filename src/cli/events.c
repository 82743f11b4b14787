#include "cli.h"

#include "smwarden/base/clock.h"
#include "smwarden/base/journal.h"

#include <stdio.h>

enum {
    DEFAULT_LIMIT = 50,
    POLL_MS = 200,
    TIMEOUT_MS = 30000
};

bool cli_add_period(const struct cli *cli, struct buf *url, struct error *error)
{
    static const char *const names[] = {"since", "until"};
    int64_t times[] = {0, INT64_MAX}, now = clock_wall_ms();
    for (size_t i = 0; i < ARRAY_LEN(names); i++) {
        const char *text = cli_flag(cli, names[i]);
        if (text && !clock_parse(text, now, true, &times[i]))
            return FAIL(error, "--%s: \"%.100s\" is not a time such as " CLOCK_EXAMPLES, names[i],
                        text);
        cli_add_parameter(url, names[i], text ? clock_format(times[i]).text : NULL);
    }
    if (times[0] > times[1])
        return FAIL(error, "--since, %s, is later than --until, %s", clock_format(times[0]).text,
                    clock_format(times[1]).text);
    if (times[0] > now)
        cli_warn("--since is in the future, at %s", clock_format(times[0]).text);
    return true;
}

void cli_warn_of_gaps(const json_t *answer)
{
    JSON_EACH(member, json_object_get(answer, "members")) {
        const char *name = json_get_text(member, "name");
        if (*json_get_text(member, "error"))
            cli_warn("what %s recorded is missing: %s", name, json_get_text(member, "error"));
        else if (*json_get_text(member, "begins"))
            cli_warn("the journal of %s goes back only to %s", name,
                     json_get_text(member, "begins"));
    }
}

static void print_event(const struct cli *cli, json_t *event, int name_width)
{
    const char *level = json_get_text(event, "level");
    if (*cli_rail())
        json_object_set_new(event, "cluster", json_text(cli_rail()));
    if (cli->json) {
        AUTO_BUF struct buf line = {0};
        json_write(&line, event);
        puts(line.data);
        return;
    }
    cli_put(TONE_PLAIN, 26, json_get_text(event, "time"));
    cli_put_rail(event);
    cli_put(TONE_PLAIN, name_width, json_get_text(event, "node"));
    fputs("  ", stdout);
    cli_put(text_equal(level, "error")     ? TONE_BAD
            : text_equal(level, "warning") ? TONE_WARNING
                                           : TONE_STRONG,
            13, json_get_text(event, "kind"));
    putchar(' ');
    cli_put_line(TONE_PLAIN, json_get_text(event, "text"));
}

/* `cursors` maps each member to the number of its last event so far. Of a member that is not in it
 * yet, events older than `since` are passed over. */
static void print_events(const struct cli *cli, const json_t *answer, json_t *cursors,
                         const char *since)
{
    const json_t *events = json_object_get(answer, "events");
    int width = 0;
    JSON_EACH(member, json_object_get(answer, "members"))
        width = MAX(width, (int)strlen(json_get_text(member, "name")));
    JSON_EACH(event, events)
        if (json_object_get(cursors, json_get_text(event, "node")) ||
            strcmp(json_get_text(event, "time"), since) >= 0)
            print_event(cli, event, width);
    JSON_EACH(event, events)
        json_object_set(cursors, json_get_text(event, "node"), json_object_get(event, "seq"));
    JSON_EACH(member, json_object_get(answer, "members"))
        if (json_is_integer(json_object_get(member, "last")))
            json_object_set(cursors, json_get_text(member, "name"),
                            json_object_get(member, "last"));
}

static json_t *fetch(struct cli *cli, const char *query, uint64_t limit, json_t *cursors,
                     struct error *error)
{
    AUTO_BUF struct buf url = {0};
    const char *name;
    json_t *last;
    buf_printf(&url, "/v1/events?limit=%" PRIu64 "%s", limit, query);
    json_object_foreach(cursors, name, last)
        if (text_is_name(name, SIZE_MAX))
            buf_printf(&url, "&after.%s=%lld", name, json_integer_value(last));
    return cli_call_json(cli, (struct http_call){.url = url.data, .timeout_ms = TIMEOUT_MS}, NULL,
                         NULL, error);
}

static bool read_filters(const struct cli *cli, struct buf *query, struct error *error)
{
    AUTO_BUF struct buf kinds = {0};
    LIST_EACH(flag, &cli->flags)
        if (text_equal(flag->name, "kind"))
            buf_printf(&kinds, "%s%s", kinds.size ? "," : "", flag->value);
    AUTO_FREE char *spelled = text_replace(buf_text(&kinds), "-", "_");
    AUTO_FREE char *named = text_replace(spelled, "failover", "serving,verified");
    cli_add_parameter(query, "kind", *named ? named : NULL);
    cli_add_parameter(query, "text", cli_flag(cli, "text"));
    return cli_add_period(cli, query, error);
}

static void explain(const struct cli *cli, const json_t *answer)
{
    size_t count = json_array_size(json_object_get(answer, "events"));
    AUTO_BUF struct buf kinds = {0};
    cli_warn_of_gaps(answer);
    if (json_get_bool(answer, "more") && cli_flag(cli, "since") && !cli_flag(cli, "limit"))
        cli_warn("these are only the last %zu; --until shows earlier ones", count);
    JSON_EACH(kind, json_object_get(answer, "other_kinds"))
        buf_printf(&kinds, "%s%s", kinds.size ? ", " : "", json_string_value(kind) ?: "");
    if (!count && kinds.size)
        cli_warn("no event is of that kind; there are: %s", kinds.data);
    else if (!count && !cli->json && !cli_flag(cli, "follow"))
        fputs("no events\n", stderr);
}

/* Goes on across a restart of the daemon. */
static void follow(struct cli *cli, const char *query, json_t *cursors, const char *since)
{
    while (fflush(stdout) == 0) {
        struct error error;
        clock_sleep_ms(POLL_MS);
        json_auto_t *more = fetch(cli, query, JOURNAL_EVENTS, cursors, &error);
        cli_progress(cli, more ? NULL : error.text);
        print_events(cli, more, cursors, since);
    }
}

/* Zero if --limit is no number. */
static size_t most_of(const struct cli *cli)
{
    uint64_t limit = cli_flag(cli, "since") ? JOURNAL_MOST_FOUND : DEFAULT_LIMIT;
    return cli_flag(cli, "limit") && !text_to_u64(cli_flag(cli, "limit"), &limit) ? 0 : limit;
}

static double position_of(const struct cli *cli, const json_t *event)
{
    return (double)journal_time_of(event);
}

static void print_merged(const struct cli *cli, const json_t *answer)
{
    int width = 0;
    JSON_EACH(event, json_object_get(answer, "events"))
        width = MAX(width, (int)strlen(json_get_text(event, "node")));
    JSON_EACH(event, json_object_get(answer, "events"))
        print_event(cli, event, width);
}

static int run(struct cli *cli)
{
    uint64_t limit = most_of(cli);
    struct short_text began = clock_format(clock_wall_ms());
    AUTO_BUF struct buf query = {0};
    json_auto_t *cursors = json_object();
    struct error error;
    if (!limit)
        return cli_fail(cli, "--limit takes a whole number above 0");
    if (!read_filters(cli, &query, &error))
        return cli_fail(cli, "%s", error.text);
    buf_puts(&query, cli_flag(cli, "local") ? "" : "&all=1");
    json_auto_t *first =
        fetch(cli, buf_text(&query), MIN(limit, JOURNAL_MOST_FOUND), cursors, &error);
    if (!first)
        return cli_fail(cli, "%s", error.text);
    explain(cli, first);
    if (cli->json && !cli_flag(cli, "follow"))
        cli_print_json(first);
    else
        print_events(cli, first, cursors, "");
    if (cli_flag(cli, "follow"))
        follow(cli, buf_text(&query), cursors, began.text);
    return EXIT_SUCCESS;
}

COMMAND(events_command) = {
    .name = "events",
    .group = GROUP_WATCH,
    .run = run,
    .merging = &(const struct merging){print_merged, "events", position_of, most_of, true},
    .summary = "Show the members' journals as one: each decision and change, and its evidence.",
    .details = "A TIME is written as for journalctl, such as " CLOCK_EXAMPLES ", in this host's "
               "time zone unless it names one. Events are printed in UTC.",
    .flags = (const struct flag[]){
        {"since", "TIME", "Only events from then on, and all of them."},
        {"until", "TIME", "Only events up to then."},
        {"kind", "KIND",
         "Only these kinds, such as link_down,fence; link means every link_ kind, and failover "
         "every change of master. May be repeated."},
        {"text", "TEXT", "Only events that contain it, such as a switch's name, in any case."},
        {"local", NULL, "Only this member's journal."},
        {"follow", NULL, "Go on printing events as they happen; with --json, one object per line."},
        {"limit", "N", "How many past events to show; without --since, the default is 50."},
        {0}}};
