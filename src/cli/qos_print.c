#include "qos.h"

#include "smwarden/qos/jobs.h"

#include "smwarden/base/clock.h"

#include <stdio.h>

enum {
    USUAL_PULLS_MS = 120000, /* in which an agent with the default interval asks twice */
    LINES_SHOWN = 40
};

static void print_rest(int64_t count)
{
    if (count > LINES_SHOWN)
        printf("  and %" PRId64 " more; see --json\n", count - LINES_SHOWN);
}

static void print_classes(const json_t *report)
{
    bool measured = json_get_int(json_object_get(report, "measured"), "time_ms");
    printf("\n%-14s %-3s %-6s %s%s\n", "CLASS", "SL", "SHARE", measured ? "MEASURED  " : "",
           "ROCE");
    JSON_EACH(class, json_object_get(report, "classes")) {
        printf("%-14s %-3" PRId64 " %3" PRId64 "%%   ", json_get_text(class, "name"),
               json_get_int(class, "sl"), json_get_int(class, "share"));
        if (measured)
            printf("%7.1f%%  ", json_get_real(class, "measured_share"));
        if (json_object_get(class, "dscp"))
            printf("DSCP %" PRId64 ", priority %" PRId64 "\n", json_get_int(class, "dscp"),
                   json_get_int(class, "pfc_priority"));
        else
            puts("-");
    }
}

static void print_ports(const json_t *verification, const char *list, const char *count)
{
    JSON_EACH(port, json_object_get(verification, list)) {
        if (port_index < LINES_SHOWN)
            printf("  %s: %s\n", json_get_text(port, "name"), json_get_text(port, "reason"));
    }
    print_rest(json_get_int(verification, count));
}

void qos_print_verification(const json_t *verification)
{
    printf("%" PRId64 " of %s match the plan\n", json_get_int(verification, "matching"),
           text_count(json_get_int(verification, "ports"), "port").text);
    print_ports(verification, "differing", "differing_count");
    print_ports(verification, "unread", "unread_count");
}

static void print_hosts(const json_t *hosts)
{
    int64_t count = json_get_int(hosts, "count"), behind = json_get_int(hosts, "behind_count");
    printf("Hosts   %" PRId64 " of %" PRId64 " current", count - behind, count);
    printf(behind ? "; behind: %s\n" : "%s\n", json_get_text(hosts, "behind"));
    JSON_EACH(host, json_object_get(hosts, "details")) {
        const char *error = json_get_text(host, "error");
        if (host_index < LINES_SHOWN)
            printf("  %s: for %s; %s\n", json_get_text(host, "host"),
                   text_duration((int64_t)(json_get_real(host, "seconds") * 1000)).text,
                   *error ? error : "under way");
    }
    print_rest(behind);
    if (*json_get_text(hosts, "lack_key"))
        printf("  These lack the public half of key_file: %s\n", json_get_text(hosts, "lack_key"));
    if (*json_get_text(hosts, "lack_second_key"))
        printf("  These lack the public half of second_key_file: %s\n",
               json_get_text(hosts, "lack_second_key"));
    int64_t heard_for = json_get_int(hosts, "heard_for_seconds") * 1000;
    if (heard_for < USUAL_PULLS_MS)
        printf("  This leader began %s ago, so agents that only pull may not be counted yet.\n",
               text_duration(heard_for).text);
}

static void print_measurement(const json_t *measured)
{
    int64_t time_ms = json_get_int(measured, "time_ms");
    int64_t saturated = json_get_int(measured, "saturated_ports");
    if (time_ms)
        printf(
            "Traffic measured %s ago on %s; a class that sends less leaves its share to others\n",
            text_duration(clock_wall_ms() - time_ms).text,
            text_count(json_get_int(measured, "ports"), "switch port").text);
    if (saturated)
        printf("Traffic not measured on %s whose counters are full; see links.clear_saturated\n",
               text_count(saturated, "port").text);
}

static void print_rivalry(const json_t *rivalry)
{
    int64_t busy = json_get_int(rivalry, "busy_ports"),
            contested = json_get_int(rivalry, "contested_ports");
    AUTO_BUF struct buf text = {0};
    if (!json_is_object(json_object_get(rivalry, "period")))
        buf_puts(&text, "not known until there have been two polls");
    else if (!busy)
        buf_puts(&text, "the classes compete nowhere: no port was seen congested or full, so the "
                        "shares change nothing now");
    else if (!contested)
        buf_printf(&text, "the classes compete nowhere: no jobs of two classes share any of the %s",
                   text_count(busy, "busy port").text);
    else
        buf_printf(&text, "the classes compete at %" PRId64 " of %s, such as ", contested,
                   text_count(busy, "busy port").text);
    for (size_t i = 0; i < MIN(json_array_size(json_object_get(rivalry, "ports")), 3); i++)
        buf_printf(&text, "%s%s", i ? ", " : "",
                   json_string_value(json_array_get(json_object_get(rivalry, "ports"), i)));
    fputs("Shares  ", stdout);
    cli_put_line(TONE_PLAIN, text.data);
}

void qos_print_show(const json_t *show)
{
    const json_t *verification = json_object_get(show, "verification");
    if (json_get_bool(show, "recoloring") && !*json_get_text(show, "engine"))
        printf("Jobs are recolored. The leader is %s.\n", json_get_text(show, "leader"));
    else if (json_get_bool(show, "recoloring"))
        printf("Jobs are recolored. The leader is %s, and %s routes.\n",
               json_get_text(show, "leader"), json_get_text(show, "engine"));
    else
        printf("Jobs are NOT recolored: %s.\n", json_get_text(show, "reason"));
    if (!json_get_bool(show, "enabled"))
        return;
    print_classes(show);
    printf("\nJobs    %" PRId64 " known\n", json_get_int(show, "jobs"));
    if (!json_get_bool(show, "roce"))
        print_rivalry(json_object_get(show, "rivalry"));
    print_measurement(json_object_get(show, "measured"));
    if (json_is_object(verification)) {
        printf("Tables  read %s ago: ",
               text_duration(clock_wall_ms() - json_get_int(verification, "time_ms")).text);
        qos_print_verification(verification);
    }
    print_hosts(json_object_get(show, "hosts"));
}

static void print_shares(const json_t *tables)
{
    printf("  %-26s", "Modelled share at MTU");
    JSON_EACH(share, json_object_get(json_array_get(json_object_get(tables, "classes"), 0),
                                     "modelled_shares"))
        printf(" %6" PRId64, json_get_int(share, "payload"));
    JSON_EACH(class, json_object_get(tables, "classes")) {
        printf("\n    %-12s %-11s", json_get_text(class, "name"), json_get_text(class, "lanes"));
        JSON_EACH(share, json_object_get(class, "modelled_shares"))
            printf(" %5.1f%%", json_get_real(share, "percent"));
    }
    putchar('\n');
}

static void print_tables(const json_t *tables)
{
    printf("\n  SL2VL       %s", json_object_get(tables, "sl2vl") ? "" : "left to the engine");
    JSON_EACH(lane, json_object_get(tables, "sl2vl"))
        printf("%s%lld", lane_index ? "," : "", json_integer_value(lane));
    printf("\n  VLArb low   %s\n  VLArb high  %s\n", json_get_text(tables, "vlarb_low"),
           json_get_text(tables, "vlarb_high"));
    print_shares(tables);
}

static bool same_tables(const json_t *a, const json_t *b)
{
    return json_equal(json_object_get(a, "classes"), json_object_get(b, "classes")) &&
           json_equal(json_object_get(a, "vlarb_low"), json_object_get(b, "vlarb_low"));
}

/* Port types with the same tables share a heading, which comes with the first of them. */
static void print_group(const json_t *all, size_t first)
{
    const json_t *tables = json_array_get(all, first);
    JSON_EACH(other, all) {
        if (!same_tables(tables, other))
            continue;
        if (other_index < first)
            return;
        printf("%s%s", other_index == first ? "\nOn " : ", ", json_get_text(other, "ports"));
    }
    print_tables(tables);
}

static void print_all_tables(const json_t *plan)
{
    const json_t *all = json_object_get(plan, "tables");
    for (size_t i = 0; i < json_array_size(all); i++)
        print_group(all, i);
    if (json_array_size(all))
        puts("\nThese shares come from a model of the arbiter, with every class backlogged.\n"
             "They are not measurements.");
}

static void print_notes(const json_t *plan, const char *key, const char *heading)
{
    JSON_EACH(note, json_object_get(plan, key))
        printf("%s  %s\n", note_index ? "" : heading, json_string_value(note) ?: "");
}

static void print_bounce(const json_t *plan)
{
    const json_t *bounce = json_object_get(plan, "bounce");
    int64_t count = json_get_int(bounce, "count"), code = json_get_int(plan, "raise_max_op_vls");
    if (code && !json_is_object(bounce))
        printf("\nRaising max_op_vls to %" PRId64 " resets links. To list them, run this on a "
               "member of a running cluster.\n",
               code);
    else if (count)
        printf("\nRaising max_op_vls to %" PRId64 " would bounce %s:\n", code,
               text_count(count, "link").text);
    else
        puts("\nNo link would bounce.");
    JSON_EACH(link, json_object_get(bounce, "links")) {
        if (link_index < LINES_SHOWN)
            printf("  %s: from %" PRId64 " to %s\n", json_get_text(link, "name"),
                   json_get_int(link, "lanes"),
                   text_count(json_get_int(link, "new_lanes"), "lane").text);
    }
    print_rest(count);
}

void qos_print_plan(const json_t *plan)
{
    const char *reason = json_get_text(plan, "reason");
    printf("Plan for %s (%s): %s%s%s\n", json_get_text(plan, "engine"),
           json_get_bool(plan, "engine_seen") ? "running" : "as configured",
           json_get_text(plan, "state"), *reason ? ": " : "", reason);
    if (*json_get_text(plan, "note"))
        printf("%s\n", json_get_text(plan, "note"));
    print_classes(plan);
    print_all_tables(plan);
    print_notes(plan, "clashes", "\nClashes with the site's OpenSM options:\n");
    print_notes(plan, "warnings", "\nWarnings:\n");
    print_bounce(plan);
}

static void print_held(const json_t *job)
{
    const char *sl, *separator = "";
    const json_t *count;
    printf("%s should have SL%" PRId64 ", but ", json_get_text(job, "id"), json_get_int(job, "sl"));
    json_object_foreach(json_object_get(job, "held"), sl, count) {
        bool has_sl = !text_equal(sl, JOB_NO_SL);
        printf("%s%s %s %s%s", separator, text_count(json_integer_value(count), "Pod").text,
               json_integer_value(count) == 1 ? "holds" : "hold", has_sl ? "SL" : "", sl);
        separator = ", ";
    }
    puts(". A Pod's class is set when it is created.");
}

static void print_faults(const json_t *job)
{
    const char *id = json_get_text(job, "id");
    if (json_get_int(job, "miscolored_pods"))
        print_held(job);
    if (json_get_bool(job, "undersized"))
        printf("%s declares %" PRId64 " GPUs, but stays at %" PRId64 ".\n", id,
               json_get_int(job, "gpus"), json_get_int(job, "placed_gpus"));
    if (*json_get_text(job, "unsized"))
        printf("%s may be larger: %s.\n", id, json_get_text(job, "unsized"));
}

void qos_print_jobs(const struct cli *cli, const json_t *reply)
{
    struct cli_table table = cli_table_new(cli, "JOB,CLASS,GPUS,PARTITION,AGE,HOSTS");
    bool overridden = false;
    JSON_EACH(job, json_object_get(reply, "jobs")) {
        bool manual = *json_get_text(job, "override");
        const char *partition = json_get_text(job, "partition");
        cli_table_begin_row(&table, job);
        cli_table_add(&table, TONE_PLAIN, "%s", json_get_text(job, "id"));
        bool lacks = json_get_int(job, "miscolored_pods");
        bool doubtful = json_get_bool(job, "undersized") || *json_get_text(job, "unsized");
        cli_table_add(&table, lacks ? TONE_WARNING : TONE_PLAIN, "%s%s%s",
                      json_get_text(job, "class"), manual ? "*" : "", lacks ? "!" : "");
        cli_table_add(&table, doubtful ? TONE_WARNING : TONE_PLAIN, "%" PRId64 "%s",
                      json_get_int(job, "gpus"), doubtful ? "!" : "");
        cli_table_add(&table, TONE_PLAIN, "%s", *partition ? partition : "-");
        cli_table_add(&table, TONE_PLAIN, "%s",
                      text_duration(clock_wall_ms() - json_get_int(job, "added_ms")).text);
        cli_table_add(&table, TONE_PLAIN, "%s", json_get_text(job, "hosts"));
        overridden |= manual;
    }
    cli_table_print(&table);
    if (overridden)
        puts("* set by an operator");
    JSON_EACH(job, json_object_get(reply, "jobs"))
        print_faults(job);
}
