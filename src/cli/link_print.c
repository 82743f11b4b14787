#include "link.h"

#include "smwarden/base/clock.h"

enum {
    PERIODS_SHOWN = 20,
    JOBS_SHOWN = 40,
    LABEL_WIDTH = 10,
    COUNTER_WIDTH = 30,
};

static enum tone tone_of(const char *verdict)
{
    return text_equal(verdict, "bad")       ? TONE_BAD
           : text_equal(verdict, "suspect") ? TONE_WARNING
                                            : TONE_GOOD;
}

static int64_t time_at(const json_t *object, const char *key)
{
    int64_t wall_ms = 0;
    clock_parse(json_get_text(object, key), clock_wall_ms(), false, &wall_ms);
    return wall_ms;
}

static struct short_text age_of(const json_t *object, const char *key)
{
    return text_duration(clock_wall_ms() - time_at(object, key));
}

static void print_field(const char *label, const char *format, ...) PRINTF_LIKE(2);
static void print_field(const char *label, const char *format, ...)
{
    char text[4096];
    TEXT_FORMAT(text, format);
    cli_put(TONE_PLAIN, LABEL_WIDTH, label);
    cli_put_line(TONE_PLAIN, text);
}

static void print_advice(const struct cli *cli, const json_t *link)
{
    AUTO_FREE char *advice = cli_aim_advice(cli, json_get_text(link, "advice"));
    if (*advice)
        print_field("Next", "%s", advice);
}

/* Its name, with the labels of the front panels. The caller frees it. */
static char *title_of(const json_t *link)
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

static void print_row(const json_t *link, int width)
{
    const json_t *order = json_object_get(link, "disabled");
    cli_put(tone_of(json_get_text(link, "verdict")), 9, json_get_text(link, "verdict"));
    AUTO_FREE char *title = title_of(link);
    cli_put(TONE_PLAIN, width, title);
    cli_put(TONE_PLAIN, 13, json_get_text(link, "state"));
    cli_put(TONE_PLAIN, *json_get_text(link, "reason") ? 9 : 0, json_get_text(link, "rate"));
    cli_put(TONE_PLAIN, 0, json_get_text(link, "reason"));
    AUTO_FREE char *why =
        xasprintf(" (%s%s: %s)", json_get_bool(order, "given_back") ? "given back, against " : "",
                  json_get_text(order, "by"), json_get_text(order, "reason"));
    cli_put_line(TONE_PLAIN, json_is_object(order) ? why : "");
}

static void print_totals(const json_t *list)
{
    int64_t count = json_get_int(json_object_get(list, "counts"), "links");
    const char *summary = json_get_text(list, "summary");
    if (!count) {
        puts("No link has been seen yet.");
        return;
    }
    printf("%s; %s. ", text_count(count, "link").text, *summary ? summary : "no fault");
    if (*json_get_text(list, "polled"))
        printf("Polled %s ago.\n", age_of(list, "polled").text);
    else
        puts("The counters have not been polled.");
    if (json_get_bool(list, "stale"))
        cli_warn("these verdicts are out of date; see smwarden status");
}

void link_print_list(const struct cli *cli, const json_t *list)
{
    const json_t *links = json_object_get(list, "links");
    int width = 0;
    JSON_EACH(link, links) {
        AUTO_FREE char *title = title_of(link);
        width = MAX(width, (int)strlen(title) + 2);
    }
    if (width)
        printf("%-9s%-*s%-13s%-9s%s\n", "VERDICT", width, "LINK", "STATE", "RATE", "REASON");
    JSON_EACH(link, links)
        print_row(link, width);
    print_totals(list);
    JSON_EACH(drain, json_object_get(list, "drained_switches"))
        print_field("Drained", "%s (%s: %s)%s%s", json_get_text(drain, "switch"),
                    json_get_text(drain, "by"), json_get_text(drain, "reason"),
                    *json_get_text(drain, "trouble") ? ", but in use: " : "",
                    json_get_text(drain, "trouble"));
    AUTO_BUF struct buf found = {0};
    JSON_EACH(port, json_object_get(list, "unrecorded_ports"))
        buf_printf(&found, "%s%s", found.size ? ", " : "Disabled, with no order on record: ",
                   json_string_value(port));
    if (found.size)
        cli_put_line(TONE_WARNING, found.data);
    print_advice(cli, json_array_get(links, 0));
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
        print_field("Routes", "unknown: %s", json_get_text(link, "routes_error"));
    if (!json_is_object(routes))
        return;
    print_field("Routes", "%s between adapters",
                text_count(json_get_int(routes, "paths"), "path").text);
    JSON_EACH(direction, json_object_get(routes, "directions"))
        print_direction(direction);
    AUTO_BUF struct buf ids = {0};
    JSON_EACH(id, jobs)
        if (id_index < JOBS_SHOWN)
            buf_printf(&ids, "%s%s", id_index ? ", " : "", json_string_value(id) ?: "");
    if (json_array_size(jobs) > JOBS_SHOWN)
        buf_printf(&ids, " and %zu more", json_array_size(jobs) - JOBS_SHOWN);
    print_field("Jobs", "%s",
                ids.size             ? ids.data
                : json_is_null(jobs) ? "shown only to root on a member, or with a token"
                                     : "none that smwarden knows of");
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

static bool is_eventful(const json_t *history, size_t index)
{
    const json_t *period = json_array_get(history, index),
                 *before = json_array_get(history, index ? index - 1 : 0);
    return index + 1 == json_array_size(history) || json_get_int(period, "drops") ||
           of_both(period, "errors") || of_both(period, "discards") ||
           !text_equal(json_get_text(period, "state"), json_get_text(before, "state")) ||
           !text_equal(json_get_text(period, "rate"), json_get_text(before, "rate"));
}

static void print_period(const json_t *period)
{
    double seconds = json_get_real(period, "seconds");
    printf("%-21s%-9s%-13s%-9s%6" PRId64 "%9lld%10lld%10.3f%12lld\n",
           cli_local_time(time_at(period, "time")).text,
           text_duration((int64_t)(seconds * 1000)).text, json_get_text(period, "state"),
           json_get_text(period, "rate"), json_get_int(period, "drops"), of_both(period, "errors"),
           of_both(period, "discards"),
           seconds > 0 ? (double)of_both(period, "bytes") * 8e-9 / seconds : 0,
           of_both(period, "wait"));
}

static void print_history(const json_t *history)
{
    size_t eventful = 0;
    for (size_t i = 0; i < json_array_size(history); i++)
        eventful += is_eventful(history, i);
    if (!eventful)
        return;
    printf("\nThe last period, and those with errors or changes, of %zu since %s; both ends "
           "together:\n",
           json_array_size(history),
           cli_local_time(time_at(json_array_get(history, 0), "time")).text);
    printf("%-21s%-9s%-13s%-9s%6s%9s%10s%10s%12s\n", "UNTIL", "FOR", "STATE", "RATE", "DROPS",
           "ERRORS", "DISCARDS", "GBIT/S", "WAIT");
    if (eventful > PERIODS_SHOWN)
        printf("(%zu earlier ones are in --json)\n", eventful - PERIODS_SHOWN);
    JSON_EACH(period, history)
        if (is_eventful(history, period_index) && eventful-- <= PERIODS_SHOWN)
            print_period(period);
}

void link_print(const struct cli *cli, const json_t *link)
{
    const json_t *order = json_object_get(link, "disabled");
    const char *reason = json_get_text(link, "reason");
    AUTO_FREE char *title = title_of(link);
    cli_put_line(TONE_STRONG, title);
    print_field("Verdict", "%s%s%s", json_get_text(link, "verdict"), *reason ? ": " : "", reason);
    print_field("State", "%s for %s, %s", json_get_text(link, "state"), age_of(link, "since").text,
                json_get_text(link, "rate"));
    if (json_is_object(order))
        print_field("Disabled", "%s, %s ago, by %s: %s", json_get_text(order, "port"),
                    age_of(order, "time").text, json_get_text(order, "by"),
                    json_get_text(order, "reason"));
    if (*json_get_text(order, "trouble"))
        print_field("But", "%s: %s", json_get_bool(order, "given_back") ? "given back" : "still up",
                    json_get_text(order, "trouble"));
    if (*json_get_text(order, "until"))
        print_field("Retried", "in %s",
                    text_duration(time_at(order, "until") - clock_wall_ms()).text);
    print_advice(cli, link);
    link_print_routes(link);
    print_counters(json_object_get(link, "ends"));
    print_history(json_object_get(link, "history"));
}
