#include "link.h"

#include "smwarden/base/clock.h"

enum {
    PERIODS_SHOWN = 20,
    JOBS_SHOWN = 40,
    PAST_JOBS_SHOWN = 10,
    LABEL_WIDTH = 10,
    COUNTER_WIDTH = 30,
};

enum tone link_tone(const char *verdict)
{
    return text_equal(verdict, "bad")  ? TONE_BAD
           : text_equal(verdict, "ok") ? TONE_GOOD
                                       : TONE_WARNING;
}

static struct short_text age_of(const json_t *object, const char *key)
{
    return text_duration(clock_wall_ms() - cli_time_at(object, key));
}

void link_print_field(const char *label, const char *format, ...)
{
    char text[4096];
    TEXT_FORMAT(text, format);
    cli_put(TONE_PLAIN, LABEL_WIDTH, label);
    cli_put_line(TONE_PLAIN, text);
}

void link_print_advice(const struct cli *cli, const json_t *link)
{
    AUTO_FREE char *advice = cli_aim_advice(cli, json_get_text(link, "advice"));
    if (*advice)
        link_print_field("Next", "%s", advice);
}

char *link_title(const json_t *link)
{
    const json_t *ends = json_object_get(link, "ends");
    AUTO_FREE char *near = cli_name_port(json_array_get(ends, 0), "node"),
                   *far = cli_name_port(json_array_get(ends, 1), "node");
    return json_get_int(json_array_get(ends, 1), "port") ? xasprintf("%s - %s", near, far)
                                                         : xstrdup(json_get_text(link, "name"));
}

char *cli_name_port(const json_t *end, const char *name_key)
{
    const char *panel = json_get_text(end, "panel");
    return xasprintf("%s/%" PRId64 "%s%s%s", json_get_text(end, name_key),
                     json_get_int(end, "port"), *panel ? " (panel " : "", panel, *panel ? ")" : "");
}

static struct short_text percent_text(const json_t *value, bool is_least)
{
    struct short_text out = {"?"};
    if (json_is_number(value))
        snprintf(out.text, sizeof out.text, "%s%.1f%%", is_least ? ">" : "",
                 json_number_value(value));
    return out;
}

static char *note_on(const json_t *link, const json_t *sender)
{
    const json_t *load = json_object_get(sender, "load");
    const char *origin = json_get_text(load, "starts_at"), *reason = json_get_text(link, "reason");
    AUTO_FREE char *own =
        xasprintf("%s/%" PRId64, json_get_text(sender, "node"), json_get_int(sender, "port"));
    struct buf note = {0};
    if (text_equal(origin, own))
        buf_puts(&note, "congestion starts here");
    else if (*origin)
        buf_printf(&note, "held up by %s", origin);
    if (json_get_bool(load, "wait_is_capped"))
        buf_printf(&note, "%sits wait counter is full", note.size ? "; " : "");
    buf_printf(&note, "%s%s", note.size && *reason ? "; " : "", reason);
    return buf_take(&note);
}

void link_add_hop(struct cli_table *table, const json_t *link, int sender)
{
    const json_t *ends = json_object_get(link, "ends"), *near = json_array_get(ends, sender),
                 *load = json_object_get(near, "load");
    AUTO_FREE char *from = cli_name_port(near, "node"),
                   *to = cli_name_port(json_array_get(ends, !sender), "node"),
                   *note = note_on(link, near);
    cli_table_add(table, TONE_PLAIN, "%s", from);
    cli_table_add(table, TONE_PLAIN, "%s", to);
    cli_table_add(
        table, TONE_PLAIN, "%s",
        json_get_text(link, text_equal(json_get_text(link, "state"), "up") ? "rate" : "state"));
    cli_table_add(
        table, json_get_bool(load, "congested") ? TONE_WARNING : TONE_PLAIN, "%s",
        percent_text(json_object_get(load, "wait_percent"), json_get_bool(load, "wait_is_capped"))
            .text);
    cli_table_add(table, TONE_PLAIN, "%s",
                  percent_text(json_object_get(load, "traffic_percent"), false).text);
    if (json_is_object(load))
        cli_table_add(table, TONE_PLAIN, "%" PRId64, json_get_int(load, "discards"));
    else
        cli_table_add(table, TONE_PLAIN, "?");
    cli_table_add(table, link_tone(json_get_text(link, "verdict")), "%s",
                  json_get_text(link, "verdict"));
    cli_table_add(table, TONE_PLAIN, "%s", note);
}

static void print_direction(const json_t *direction)
{
    if (!json_get_int(direction, "paths"))
        return;
    AUTO_FREE char *text =
        xasprintf("  out of %s: from %s to %s", json_get_text(direction, "leaves"),
                  json_get_text(direction, "from"), json_get_text(direction, "to"));
    cli_put_line(TONE_PLAIN, text);
}

void link_print_routes(const json_t *link)
{
    const json_t *routes = json_object_get(link, "routes"), *jobs = json_object_get(routes, "jobs");
    if (*json_get_text(link, "routes_error"))
        link_print_field("Routes", "unknown: %s", json_get_text(link, "routes_error"));
    if (!json_is_object(routes))
        return;
    link_print_field("Routes", "%s between adapters",
                     text_count(json_get_int(routes, "paths"), "path").text);
    JSON_EACH(direction, json_object_get(routes, "directions"))
        print_direction(direction);
    AUTO_BUF struct buf ids = {0};
    cli_join(jobs, JOBS_SHOWN, &ids);
    link_print_field("Jobs", "%s",
                     ids.size             ? ids.data
                     : json_is_null(jobs) ? "shown only to root on a member, or with a token"
                                          : "none that is running");
}

static void print_past_jobs(const json_t *link)
{
    size_t shown = 0;
    JSON_EACH(job, json_object_get(link, "past_jobs"))
        if (*json_get_text(job, "to") && shown++ < PAST_JOBS_SHOWN)
            link_print_field(shown == 1 ? "Earlier" : "", "job %s, from %s to %s",
                             json_get_text(job, "id"),
                             cli_local_time(cli_time_at(job, "from")).text,
                             cli_local_time(cli_time_at(job, "to")).text);
    if (shown > PAST_JOBS_SHOWN || json_get_bool(link, "more_jobs"))
        link_print_field(shown ? "" : "Earlier",
                         "there may be more; see --json, --since and --until");
}

static struct short_text counter_at(const json_t *end, const char *name)
{
    const json_t *value = json_object_get(json_object_get(end, "counters"), name);
    struct short_text out = {"-"};
    bool full = false;
    JSON_EACH(saturated, json_object_get(end, "saturated"))
        full |= text_equal(json_string_value(saturated), name);
    if (value)
        snprintf(out.text, sizeof out.text, "%lld%s", json_integer_value(value),
                 full ? " (its limit)" : "");
    return out;
}

static void print_counters(const json_t *ends)
{
    json_t *near = json_array_get(ends, 0), *far = json_array_get(ends, 1), *value;
    json_t *names = json_object_get(near, "counters");
    const char *name;
    if (!json_is_object(names))
        return;
    int width = MAX((int)strlen(json_get_text(near, "node")) + 6, 24);
    printf("\n%-*s", COUNTER_WIDTH, "COUNTER");
    JSON_EACH(end, ends) {
        AUTO_FREE char *title =
            xasprintf("%s/%" PRId64, json_get_text(end, "node"), json_get_int(end, "port"));
        cli_put(TONE_PLAIN, end_index ? 0 : width, title);
    }
    putchar('\n');
    json_object_foreach(names, name, value)
        printf("%-*s%-*s%s\n", COUNTER_WIDTH, name, width, counter_at(near, name).text,
               counter_at(far, name).text);
}

static json_int_t of_both(const json_t *period, const char *key)
{
    const json_t *pair = json_object_get(period, key);
    return json_integer_value(json_array_get(pair, 0)) +
           json_integer_value(json_array_get(pair, 1));
}

static const json_t *higher_of(const json_t *period, const char *key)
{
    const json_t *near = json_array_get(json_object_get(period, key), 0),
                 *far = json_array_get(json_object_get(period, key), 1);
    return !json_is_number(near) || json_number_value(far) > json_number_value(near) ? far : near;
}

static bool is_eventful(const json_t *history, size_t index)
{
    const json_t *period = json_array_get(history, index),
                 *before = json_array_get(history, index ? index - 1 : 0);
    return index + 1 == json_array_size(history) || json_get_int(period, "drops") ||
           of_both(period, "errors") || of_both(period, "discards") ||
           json_number_value(higher_of(period, "wait_percent")) > 0 ||
           !text_equal(json_get_text(period, "state"), json_get_text(before, "state")) ||
           !text_equal(json_get_text(period, "rate"), json_get_text(before, "rate"));
}

static void print_period(const json_t *period)
{
    printf("%-21s%-9s%-13s%-9s%6" PRId64 "%9lld%10lld%9s%8s\n",
           cli_local_time(cli_time_at(period, "time")).text,
           text_duration((int64_t)(json_get_real(period, "seconds") * 1000)).text,
           json_get_text(period, "state"), json_get_text(period, "rate"),
           json_get_int(period, "drops"), of_both(period, "errors"), of_both(period, "discards"),
           percent_text(higher_of(period, "traffic_percent"), false).text,
           percent_text(higher_of(period, "wait_percent"), false).text);
}

/* Whoever names a time wants all of it. */
static void print_history(const struct cli *cli, const json_t *history)
{
    bool is_whole = cli_flag(cli, "since") || cli_flag(cli, "until");
    size_t left = 0;
    for (size_t i = 0; i < json_array_size(history); i++)
        left += is_eventful(history, i);
    if (!left) {
        fputs(is_whole ? "\nThe history has no period in that time.\n" : "", stdout);
        return;
    }
    printf("\n%s%s since %s. Traffic and wait are of the busier end:\n",
           is_whole ? "" : "The last, and those with errors, waits or changes, of ",
           text_count((int64_t)json_array_size(history), "period").text,
           cli_local_time(cli_time_at(json_array_get(history, 0), "time")).text);
    printf("%-21s%-9s%-13s%-9s%6s%9s%10s%9s%8s\n", "UNTIL", "FOR", "STATE", "RATE", "DROPS",
           "ERRORS", "DISCARDS", "TRAFFIC", "WAIT");
    if (!is_whole && left > PERIODS_SHOWN)
        printf("(%zu earlier ones are shown with --since)\n", left - PERIODS_SHOWN);
    JSON_EACH(period, history)
        if (is_whole || (is_eventful(history, period_index) && left-- <= PERIODS_SHOWN))
            print_period(period);
}

void link_print(const struct cli *cli, const json_t *link)
{
    const json_t *order = json_object_get(link, "disabled");
    const char *reason = json_get_text(link, "reason");
    AUTO_FREE char *title = link_title(link);
    cli_put_line(TONE_STRONG, title);
    link_print_field("Verdict", "%s%s%s", json_get_text(link, "verdict"), *reason ? ": " : "",
                     reason);
    link_print_field("State", "%s for %s, %s", json_get_text(link, "state"),
                     age_of(link, "since").text, json_get_text(link, "rate"));
    if (json_is_object(order))
        link_print_field("Disabled", "%s, %s ago, by %s: %s", json_get_text(order, "port"),
                         age_of(order, "time").text, json_get_text(order, "by"),
                         json_get_text(order, "reason"));
    if (*json_get_text(order, "trouble"))
        link_print_field("But", "%s: %s",
                         json_get_bool(order, "given_back") ? "given back" : "still up",
                         json_get_text(order, "trouble"));
    if (*json_get_text(order, "until"))
        link_print_field("Retried", "in %s",
                         text_duration(cli_time_at(order, "until") - clock_wall_ms()).text);
    link_print_advice(cli, link);
    link_print_routes(link);
    print_past_jobs(link);
    print_counters(json_object_get(link, "ends"));
    print_history(cli, json_object_get(link, "history"));
}
