#include "cli.h"

#include "smwarden/base/clock.h"
#include "smwarden/qos/jobs.h"

#include <stdio.h>

enum {
    TIMEOUT_MS = 30000,
    LABEL_WIDTH = 13,
    PORTS_SHOWN = 20,
    JOBS_SHOWN = 20,
};

/* Leaves out a line with no text. */
static void print_fact(const char *label, enum tone tone, const char *format, ...) PRINTF_LIKE(3);
static void print_fact(const char *label, enum tone tone, const char *format, ...)
{
    char text[4096];
    TEXT_FORMAT(text, format);
    if (!*text)
        return;
    cli_put(TONE_PLAIN, LABEL_WIDTH, label);
    cli_put_line(tone, text);
}

static struct short_text run_time(const json_t *job)
{
    int64_t end = json_get_int(job, "ended_ms");
    return end ? text_duration(end - json_get_int(job, "added_ms")) : (struct short_text){"-"};
}

static void print_times(const json_t *job)
{
    int64_t end = json_get_int(job, "ended_ms");
    print_fact("Started", TONE_PLAIN, "%s", clock_format(json_get_int(job, "added_ms")).text);
    if (end)
        print_fact("Ended", TONE_PLAIN, "%s, after %s%s", clock_format(end).text,
                   run_time(job).text,
                   json_get_bool(job, "expired") ? "; it expired, with no end reported" : "");
    else
        print_fact("Ended", TONE_PLAIN, "not yet, or no end was reported");
}

static bool has_class(const json_t *job)
{
    return *json_get_text(job, "class") && !json_is_false(json_object_get(job, "has_qos"));
}

static void print_class(const json_t *job)
{
    const json_t *classes = json_object_get(job, "classes");
    if (!has_class(job))
        return;
    print_fact("Class", TONE_PLAIN, "%s (SL%" PRId64 "); %s", json_get_text(job, "class"),
               json_get_int(job, "sl"), json_get_text(job, "rule"));
    for (size_t i = json_array_size(classes); i-- > 1;) {
        const json_t *earlier = json_array_get(classes, i - 1);
        print_fact("", TONE_PLAIN, "until %s: %s; %s",
                   json_get_text(json_array_get(classes, i), "time"),
                   json_get_text(earlier, "class"), json_get_text(earlier, "rule"));
    }
    if (*json_get_text(job, "obstacle"))
        print_fact("", TONE_WARNING, "NOT recolored: %s", json_get_text(job, "obstacle"));
    print_fact("Confirmed", TONE_PLAIN, "%s",
               !json_is_string(json_object_get(job, "confirmed")) ? "not known"
               : *json_get_text(job, "confirmed")                 ? json_get_text(job, "confirmed")
                                                                  : "by no host");
    print_fact("Only later", TONE_WARNING, "%s", json_get_text(job, "confirmed_late"));
    print_fact("Unconfirmed", TONE_WARNING, "%s", json_get_text(job, "unconfirmed"));
}

static void print_incidents(const char *label, const json_t *incidents)
{
    if (!json_array_size(incidents))
        print_fact(label, TONE_PLAIN, "none recorded");
    JSON_EACH(incident, incidents) {
        const char *when = json_get_text(incident, "when"),
                   *hosts = json_get_text(incident, "hosts");
        print_fact(incident_index ? "" : label, TONE_WARNING, "%s%s  %s%s%s%s%s",
                   json_get_text(incident, "time"),
                   text_equal(when, "before")  ? " (since before its start)"
                   : text_equal(when, "after") ? " (noticed just after its end)"
                                               : "",
                   json_get_text(incident, "text"), *hosts ? " [touches " : "", hosts,
                   *hosts ? "]" : "",
                   json_is_false(json_object_get(incident, "on_routes"))
                       ? " [whether its routes crossed it is not known]"
                       : "");
    }
}

static void print_hot_port(const char *label, const json_t *port)
{
    const char *origin = json_get_text(port, "starts_at");
    AUTO_BUF struct buf text = {0};
    buf_printf(&text, "%s  link %s: %s waited up to %.1f%% of the time, over %s",
               json_get_text(port, "from"), json_get_text(port, "link"),
               json_get_text(port, "port"), json_get_real(port, "wait_percent"),
               text_duration((int64_t)(json_get_real(port, "seconds") * 1000)).text);
    if (json_get_int(port, "discards"))
        buf_printf(&text, ", and discarded %s",
                   text_count(json_get_int(port, "discards"), "packet").text);
    if (*origin && !text_equal(origin, json_get_text(port, "port")))
        buf_printf(&text, "; held up by %s", origin);
    if (json_array_size(json_object_get(port, "jobs")))
        buf_puts(&text, "; also there: ");
    cli_join(json_object_get(port, "jobs"), JOBS_SHOWN, &text);
    print_fact(label, TONE_WARNING, "%s%s", text.data,
               json_get_bool(port, "doubtful") ? " (perhaps not in its time there)" : "");
}

static void print_company(const json_t *job)
{
    const json_t *ports = json_object_get(job, "congestion"),
                 *routes = json_object_get(job, "routes");
    AUTO_BUF struct buf others = {0};
    JSON_EACH(port, ports)
        if (port_index < PORTS_SHOWN)
            print_hot_port(port_index ? "" : "Congestion", port);
    if (json_array_size(ports) > PORTS_SHOWN)
        print_fact("", TONE_PLAIN, "and %zu more in --json", json_array_size(ports) - PORTS_SHOWN);
    if (!json_array_size(ports))
        print_fact("Congestion", TONE_PLAIN,
                   json_get_bool(routes, "measured") ? "none seen" : "not measured");
    cli_join(json_object_get(job, "other_jobs"), JOBS_SHOWN, &others);
    print_fact("Other jobs", TONE_PLAIN, "%s",
               others.size                                        ? others.data
               : text_equal(json_get_text(routes, "known"), "no") ? "not known"
                                                                  : "none on its routes");
}

static void print_story(const json_t *job)
{
    AUTO_BUF struct buf traits = {0};
    print_fact("Rail", TONE_STRONG, "%s", json_get_text(job, "cluster"));
    buf_puts(&traits, json_get_text(job, "id"));
    if (json_get_int(job, "gpus"))
        buf_printf(&traits, ", %s", text_count(json_get_int(job, "gpus"), "GPU").text);
    for (int trait = 0; trait < JOB_TRAITS; trait++)
        if (*json_get_text(job, job_trait_names[trait]))
            buf_printf(&traits, ", %s %s", job_trait_names[trait],
                       json_get_text(job, job_trait_names[trait]));
    print_fact("Job", TONE_STRONG, "%s", traits.data);
    print_fact("Hosts", TONE_PLAIN, "%s", json_get_text(job, "hosts"));
    print_fact("Before that", TONE_PLAIN, "%s", json_get_text(job, "former_hosts"));
    print_times(job);
    print_class(job);
    print_incidents("Link faults", json_object_get(job, "faults"));
    print_company(job);
    print_incidents("Failovers", json_object_get(job, "failovers"));
}

static void print_table(const struct cli *cli, const json_t *jobs)
{
    struct cli_table table =
        cli_table_new(cli, "JOB,STARTED,RAN,CLASS,FAULTS,FAILOVERS,CONGESTED,HOSTS");
    JSON_EACH(job, jobs) {
        size_t congested = json_array_size(json_object_get(job, "congestion"));
        cli_table_begin_row(&table, job);
        cli_table_add(&table, TONE_PLAIN, "%s", json_get_text(job, "id"));
        cli_table_add(&table, TONE_PLAIN, "%s", clock_format(json_get_int(job, "added_ms")).text);
        cli_table_add(&table, TONE_PLAIN, "%s", run_time(job).text);
        cli_table_add(&table, TONE_PLAIN, "%s", has_class(job) ? json_get_text(job, "class") : "-");
        cli_table_add(&table, TONE_PLAIN, "%zu", json_array_size(json_object_get(job, "faults")));
        cli_table_add(&table, TONE_PLAIN, "%zu",
                      json_array_size(json_object_get(job, "failovers")));
        if (json_get_bool(json_object_get(job, "routes"), "measured"))
            cli_table_add(&table, TONE_PLAIN, "%zu", congested);
        else
            cli_table_add(&table, TONE_PLAIN, "?");
        cli_table_add(&table, TONE_PLAIN, "%s", json_get_text(job, "hosts"));
    }
    cli_table_print(&table);
}

/* An ID can be used again. The latest run on each rail gives the answer, and comes first. */
static void print_runs(const json_t *jobs)
{
    json_auto_t *latest = json_object();
    const char *rail;
    json_t *last;
    JSON_EACH(job, jobs)
        json_object_set(latest, json_get_text(job, "cluster"), job);
    json_object_foreach(latest, rail, last) {
        cli_put_rail(last);
        cli_put_line(TONE_STRONG, json_get_text(last, "answer"));
    }
    json_object_foreach(latest, rail, last) {
        putchar('\n');
        print_story(last);
    }
    for (size_t i = json_array_size(jobs); i-- > 0;) {
        const json_t *job = json_array_get(jobs, i);
        if (job == json_object_get(latest, json_get_text(job, "cluster")))
            continue;
        putchar('\n');
        print_fact("Earlier run", TONE_STRONG, "%s", json_get_text(job, "answer"));
        print_story(job);
    }
}

static void print_jobs(const struct cli *cli, const json_t *answer)
{
    if (cli->arguments.count)
        print_runs(json_object_get(answer, "jobs"));
    else
        print_table(cli, json_object_get(answer, "jobs"));
}

static double position_of(const struct cli *cli, const json_t *job)
{
    return cli->arguments.count ? 0 : (double)json_get_int(job, "added_ms");
}

static int run(struct cli *cli)
{
    const char *id = cli->arguments.count ? cli->arguments.items[0] : NULL;
    AUTO_BUF struct buf url = {0};
    struct error error;
    buf_puts(&url, "/v1/job-history?");
    cli_add_parameter(&url, "id", id);
    cli_add_parameter(&url, "limit", cli_flag(cli, "limit"));
    json_auto_t *answer =
        cli_add_period(cli, &url, &error)
            ? cli_call_json(cli, (struct http_call){.url = url.data, .timeout_ms = TIMEOUT_MS},
                            NULL, NULL, &error)
            : NULL;
    if (!answer)
        return cli_fail(cli, "%s", error.text);
    const json_t *jobs = json_object_get(answer, "jobs");
    cli_warn_of_gaps(answer);
    if (json_get_bool(answer, "more_events"))
        cli_warn("there were too many link events to look at the earliest");
    if (json_get_bool(answer, "more") && cli_flag(cli, "since"))
        cli_warn("these are only the last %zu; raise --limit, or give --until",
                 json_array_size(jobs));
    cli->found_nothing = id && !json_array_size(jobs);
    if (cli->found_nothing)
        return cli_fail(cli, "no member that answered has a record of job %s", id);
    if (cli->json)
        cli_print_json(answer);
    else
        print_jobs(cli, answer);
    return EXIT_SUCCESS;
}

COMMAND(history_command) = {
    .name = "job history",
    .arguments = "[ID]",
    .group = GROUP_QOS,
    .run = run,
    .merging = &(const struct merging){print_jobs, "jobs", position_of},
    .summary = "Say why a job was slow: what lay on its routes while it ran",
    .details =
        "With an ID, shows the faults, congestion, other jobs and failovers that it met, the "
        "rule that chose its class, and which hosts confirmed that. Without, lists past "
        "jobs. Asks every member. A TIME is as for `events`.",
    .flags = (const struct flag[]){
        {"since", "TIME", "Only jobs that started or ended from then on"},
        {"until", "TIME", "Only jobs that started or ended up to then"},
        {"limit", "N", "How many jobs to show; the default is 50, and the most is 1000"},
        {0}}};
