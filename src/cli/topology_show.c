#include "topology.h"

#include "smwarden/topology/json.h"

#include <stdio.h>

static void print_counts(const json_t *summary)
{
    json_t *counts = json_object_get(summary, "counts"), *count;
    const char *name, *separator = "";
    json_object_foreach(counts, name, count) {
        if (json_integer_value(count) == 0)
            continue;
        printf("%s%s %" JSON_INTEGER_FORMAT, separator, name, json_integer_value(count));
        separator = ", ";
    }
    separator = " (";
    json_object_foreach(json_object_get(summary, "link_rates"), name, count) {
        printf("%s%" JSON_INTEGER_FORMAT " at ", separator, json_integer_value(count));
        cli_put(TONE_PLAIN, 0, name);
        separator = ", ";
    }
    puts(*separator == ',' ? ")" : "");
    if (*json_get_text(summary, "discovered")) {
        fputs("Discovered ", stdout);
        cli_put(TONE_PLAIN, 0, json_get_text(summary, "discovered"));
        printf("; differences from the accepted topology: %" PRId64 "\n",
               json_get_int(summary, "differences"));
    }
}

static void print_switches(const json_t *summary, const json_t *tier, int width)
{
    JSON_EACH(node, json_object_get(summary, "switches")) {
        if (tier ? json_get_bool(node, "idle") ||
                       json_get_int(node, "tier") != json_get_int(tier, "tier")
                 : !json_get_bool(node, "idle"))
            continue;
        fputs("  ", stdout);
        cli_put(TONE_PLAIN, width + 2, json_get_text(node, "name"));
        cli_put(TONE_PLAIN, 0, json_get_text(node, "guid"));
        printf("  LID %-5" PRId64 " %3" PRId64 " of %" PRId64 " ports%s", json_get_int(node, "lid"),
               json_get_int(node, "links"), json_get_int(node, "ports"),
               *json_get_text(node, "hosts") ? "  " : "");
        cli_put_line(TONE_PLAIN, json_get_text(node, "hosts"));
    }
}

static void print_tiers(const json_t *summary)
{
    const json_t *tiers = json_object_get(summary, "tiers");
    int width = 0;
    bool idle = false;
    JSON_EACH(node, json_object_get(summary, "switches")) {
        width = MAX(width, (int)strlen(json_get_text(node, "name")));
        idle |= json_get_bool(node, "idle");
    }
    for (size_t i = json_array_size(tiers); i-- > 0;) {
        const json_t *tier = json_array_get(tiers, i);
        printf("\nTier %zu", i);
        if (json_get_real(tier, "oversubscription") > 0)
            printf(", %.2f:1", json_get_real(tier, "oversubscription"));
        putchar('\n');
        print_switches(summary, tier, width);
    }
    if (idle) {
        puts("\nSwitches without hosts below them");
        print_switches(summary, NULL, width);
    }
}

/* A line for each object in the summary's `list`, with these of its members. */
static void print_list(const json_t *summary, const char *list, const char *heading,
                       const char *const *keys)
{
    JSON_EACH(item, json_object_get(summary, list)) {
        if (item_index == 0) {
            putchar('\n');
            cli_put_line(TONE_WARNING, heading);
        }
        for (const char *const *key = keys; *key; key++) {
            fputs("  ", stdout);
            cli_put(TONE_PLAIN, 0, json_get_text(item, *key));
        }
        putchar('\n');
    }
}

static json_t *summary_of_file(struct cli *cli, struct error *error)
{
    AUTO_TOPOLOGY struct topology *topology =
        cli_topology(cli, cli_flag(cli, "from"), "/v1/fabric?fresh=1", NULL, error);
    if (!topology)
        return NULL;
    json_t *summary = topo_summary(topology);
    json_object_set_new(summary, "notes", topo_notes_json(&topology->notes));
    return summary;
}

static json_t *summary_of_fabric(struct cli *cli, struct error *error)
{
    AUTO_BUF struct buf body = {0};
    AUTO_NOTES struct topo_notes notes = {0};
    bool refresh = cli_flag(cli, "refresh");
    if (!cli_call_fabric(cli, refresh ? "POST" : "GET",
                         refresh ? "/v1/fabric/refresh" : "/v1/fabric/summary?fresh=1", &body,
                         error))
        return NULL;
    json_t *summary = json_read(buf_text(&body), body.size, error);
    if (*json_get_text(summary, "failure"))
        topo_note(&notes, "this is the last known topology: %s", json_get_text(summary, "failure"));
    JSON_EACH(note, json_object_get(summary, "notes"))
        if (json_is_string(note))
            topo_note(&notes, "%s", json_string_value(note));
    cli_print_notes(NULL, &notes);
    return summary;
}

static int run(struct cli *cli)
{
    struct error error;
    json_auto_t *summary = cli_flag(cli, "from") || cli_flag(cli, "node-name-map")
                               ? summary_of_file(cli, &error)
                               : summary_of_fabric(cli, &error);
    if (!summary)
        return cli_fail(cli, "%s", error.text);
    if (cli->json) {
        cli_print_json(summary);
        return EXIT_SUCCESS;
    }
    print_counts(summary);
    print_tiers(summary);
    print_list(summary, "unnamed", "Adapters without a usable host name",
               (const char *[]){"guid", "cabled_to", "description", NULL});
    print_list(summary, "faults", "Faulty links", (const char *[]){"text", NULL});
    return EXIT_SUCCESS;
}

COMMAND(show_command) = {
    .name = "topology show",
    .group = GROUP_TOPOLOGY,
    .run = run,
    .on_all = ALL_SIDE_BY_SIDE,
    .summary = "Show the switches by tier, their hosts, and faulty links.",
    .details = "If OpenSM has swept since the last discovery, this waits for a new one.",
    .flags = (const struct flag[]){FROM_FLAG,
                                   NAME_MAP_FLAG,
                                   INCOMPLETE_FLAG,
                                   {"refresh", NULL, "Discover the fabric even without a sweep."},
                                   {0}}};
