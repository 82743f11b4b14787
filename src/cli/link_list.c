/* link list */
#include "link.h"

#include "smwarden/base/clock.h"

enum {
    USUAL_RANKED = 20,
    ORIGINS_SHOWN = 5,
    JOBS_SHOWN = 8,
};

/* NULL for a list by verdict. */
static const char *measure_of(const struct cli *cli)
{
    return cli_flag(cli, "by") ?: cli_flag(cli, "since") || cli_flag(cli, "until") ? "wait" : NULL;
}

static double value_at(const json_t *end, const char *measure)
{
    const json_t *value = json_object_get(json_object_get(end, "load"),
                                          text_equal(measure, "wait")      ? "wait_percent"
                                          : text_equal(measure, "traffic") ? "traffic_percent"
                                                                           : "discards");
    return json_is_number(value) ? json_number_value(value) : -1;
}

static int busier_end(const json_t *link, const char *measure)
{
    const json_t *ends = json_object_get(link, "ends");
    return value_at(json_array_get(ends, 1), measure) > value_at(json_array_get(ends, 0), measure);
}

static double position_of(const struct cli *cli, const json_t *link)
{
    const char *measure = measure_of(cli), *verdict = json_get_text(link, "verdict");
    if (measure)
        return -value_at(json_array_get(json_object_get(link, "ends"), busier_end(link, measure)),
                         measure);
    return text_equal(verdict, "bad") ? 0 : text_equal(verdict, "suspect") ? 1 : 2;
}

static size_t most_of(const struct cli *cli)
{
    uint64_t most = measure_of(cli) && !cli_flag(cli, "json") && !cli_flag(cli, "host")
                        ? USUAL_RANKED
                        : SIZE_MAX;
    return cli_flag(cli, "limit") && !text_to_u64(cli_flag(cli, "limit"), &most) ? 0 : most;
}

static void add_verdict_row(struct cli_table *table, const json_t *link)
{
    const json_t *order = json_object_get(link, "disabled");
    const char *verdict = json_get_text(link, "verdict");
    AUTO_FREE char *title = link_title(link),
                   *why =
                       xasprintf(" (%s%s: %s)",
                                 json_get_bool(order, "given_back") ? "given back, against " : "",
                                 json_get_text(order, "by"), json_get_text(order, "reason"));
    cli_table_add(table, link_tone(verdict), "%s", verdict);
    cli_table_add(table, TONE_PLAIN, "%s", title);
    cli_table_add(table, TONE_PLAIN, "%s", json_get_text(link, "state"));
    cli_table_add(table, TONE_PLAIN, "%s", json_get_text(link, "rate"));
    cli_table_add(table, TONE_PLAIN, "%s%s", json_get_text(link, "reason"),
                  json_is_object(order) ? why : "");
}

static void print_links(const struct cli *cli, const json_t *links)
{
    const char *measure = measure_of(cli);
    if (!json_array_size(links))
        return;
    struct cli_table table =
        cli_table_new(cli, measure ? LINK_HOP_HEADINGS : "VERDICT,LINK,STATE,RATE,REASON");
    JSON_EACH(link, links) {
        cli_table_begin_row(&table, link);
        if (measure)
            link_add_hop(&table, link, busier_end(link, measure));
        else
            add_verdict_row(&table, link);
    }
    cli_table_print(&table);
}

static void print_origin(const json_t *rail, const json_t *origin)
{
    const json_t *jobs = json_object_get(origin, "jobs");
    AUTO_BUF struct buf text = {0};
    buf_printf(&text, "Congestion starts at %s", json_get_text(origin, "port"));
    if (json_get_int(origin, "spread"))
        buf_printf(&text, " and spreads to %s",
                   text_count(json_get_int(origin, "spread"), "port").text);
    buf_printf(&text, ", with waits of %.1f%%", json_get_real(origin, "wait_percent"));
    if (json_object_get(origin, "lasting"))
        buf_printf(&text, " for %s",
                   text_duration(clock_wall_ms() - cli_time_at(origin, "since")).text);
    if (json_array_size(jobs)) {
        buf_puts(&text, ". Jobs there: ");
        cli_join(jobs, JOBS_SHOWN, &text);
    }
    cli_put_rail(rail);
    cli_put_line(TONE_WARNING, text.data);
}

static void print_congestion(const json_t *rail)
{
    const json_t *origins = json_object_get(rail, "congestion"),
                 *period = json_object_get(rail, "period");
    cli_put_rail(rail);
    if (json_is_object(period))
        printf("On average from %s to %s: %s.\n", cli_local_time(cli_time_at(period, "from")).text,
               cli_local_time(cli_time_at(period, "to")).text,
               json_array_size(origins) ? "some ports were congested" : "no port was congested");
    else
        puts("The load is not known until this member has seen two polls; try --refresh.");
    if (json_get_int(period, "unread_ports")) {
        cli_put_rail(rail);
        printf("The wait of %s is not known: a counter is full, or was not read.\n",
               text_count(json_get_int(period, "unread_ports"), "port").text);
    }
    JSON_EACH(origin, origins)
        if (origin_index < ORIGINS_SHOWN)
            print_origin(rail, origin);
    if (json_array_size(origins) > ORIGINS_SHOWN) {
        cli_put_rail(rail);
        puts("It starts at more ports; see --json.");
    }
}

static void print_totals(const json_t *rail)
{
    int64_t count = json_get_int(json_object_get(rail, "counts"), "links");
    const char *summary = json_get_text(rail, "summary");
    cli_put_rail(rail);
    if (!count) {
        puts("No link has been seen yet.");
        return;
    }
    printf("%s; %s. ", text_count(count, "link").text, *summary ? summary : "no fault");
    if (*json_get_text(rail, "polled"))
        printf("Polled %s ago.\n",
               text_duration(clock_wall_ms() - cli_time_at(rail, "polled")).text);
    else
        puts("The counters have not been polled.");
    if (json_get_bool(rail, "stale"))
        cli_warn("these verdicts are out of date; see smwarden status");
}

static void print_orders(const json_t *rail)
{
    const json_t *unrecorded = json_object_get(rail, "unrecorded_ports");
    AUTO_BUF struct buf found = {0};
    JSON_EACH(drain, json_object_get(rail, "drained_switches")) {
        cli_put_rail(rail);
        link_print_field("Drained", "%s (%s: %s)%s%s", json_get_text(drain, "switch"),
                         json_get_text(drain, "by"), json_get_text(drain, "reason"),
                         *json_get_text(drain, "trouble") ? ", but in use: " : "",
                         json_get_text(drain, "trouble"));
    }
    if (!json_array_size(unrecorded))
        return;
    buf_puts(&found, "Disabled, with no order on record: ");
    cli_join(unrecorded, SIZE_MAX, &found);
    cli_put_rail(rail);
    cli_put_line(TONE_WARNING, found.data);
}

static void print_list(const struct cli *cli, const json_t *list)
{
    const json_t *first = json_array_get(json_object_get(list, "links"), 0);
    json_auto_t *rails = cli_rails_of(list);
    struct cli aimed = *cli;
    print_links(cli, json_object_get(list, "links"));
    JSON_EACH(rail, rails) {
        if (json_object_get(rail, "error"))
            continue;
        if (measure_of(cli))
            print_congestion(rail);
        print_totals(rail);
        print_orders(rail);
        if (text_equal(json_get_text(rail, "cluster"), json_get_text(first, "cluster")))
            aimed = cli_aimed_at(cli, rail);
    }
    if (!measure_of(cli))
        link_print_advice(&aimed, first);
}

static int run(struct cli *cli)
{
    struct error error;
    AUTO_BUF struct buf path = {0};
    AUTO_FREE char *most = xasprintf("%zu", most_of(cli));
    bool refresh = cli_flag(cli, "refresh"),
         everything = cli_flag(cli, "json") || cli_flag(cli, "host") || measure_of(cli);
    buf_printf(&path, "/v1/links%s?", refresh ? "/poll" : "");
    cli_add_parameter(&path, "verdict", cli_flag(cli, "verdict") ?: everything ? "ok" : "suspect");
    cli_add_parameter(&path, "host", cli_flag(cli, "host"));
    cli_add_parameter(&path, "limit",
                      cli_flag(cli, "limit")
                          ?: most_of(cli) < SIZE_MAX ? most
                                                     : NULL);
    cli_add_parameter(&path, "by", measure_of(cli));
    json_auto_t *list = cli_add_period(cli, &path, &error)
                            ? link_ask(cli, refresh ? "POST" : "GET", path.data,
                                       refresh ? json_object() : NULL, &error)
                            : NULL;
    if (!list)
        return cli_fail(cli, "%s", error.text);
    cli->found_nothing = cli_flag(cli, "host") && !cli_flag(cli, "verdict") &&
                         !cli_flag(cli, "limit") &&
                         !json_array_size(json_object_get(list, "links"));
    if (cli->found_nothing)
        return cli_fail(cli, "no link of a host called \"%s\" has been seen",
                        cli_flag(cli, "host"));
    if (cli->json)
        cli_print_json(list);
    else
        print_list(cli, list);
    return EXIT_SUCCESS;
}

COMMAND(list_command) = {
    "link list",
    NULL,
    GROUP_LINKS,
    "List the suspect and bad links, or the busiest",
    "Gives both ends of each, a verdict and its reason, worst first. With --json or --host, the "
    "links that are ok are listed too. With --by, it ranks all links by the share of the time that "
    "a port waited to send, by its discards, or by the share of its rate that it used, and says "
    "where congestion starts. That is between the last two polls, unless a TIME is given as for "
    "`events`.",
    (const struct flag[]){{"verdict", "WORD", "Leave out links better than ok, suspect or bad"},
                          {"host", "NAME", "Only this host's links"},
                          {"by", "WORD", "Rank by wait, discards or traffic"},
                          {"since", "TIME", "Rank by the load from then on"},
                          {"until", "TIME", "Rank by the load up to then"},
                          {"limit", "N", "Only the first N; with --by, the default is 20"},
                          {"refresh", NULL, "Walk the fabric and read the counters first"},
                          {0}},
    .run = run,
    .merging = &(const struct merging){print_list, "links", position_of, most_of}};
