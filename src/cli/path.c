#include "link.h"

static void add_end(const json_t *end, const char *after, struct buf *text)
{
    buf_puts(text, json_get_text(end, "name"));
    if (json_get_int(end, "lid"))
        buf_printf(text, " (LID %" PRId64 ")", json_get_int(end, "lid"));
    buf_puts(text, after);
}

static void print_outcome(const json_t *path)
{
    AUTO_BUF struct buf text = {0};
    add_end(json_object_get(path, "from"), " to ", &text);
    add_end(json_object_get(path, "to"), ": ", &text);
    if (*json_get_text(path, "error"))
        buf_printf(&text, "NO PATH: %s", json_get_text(path, "error"));
    else if (*json_get_text(path, "sa_error"))
        buf_printf(&text, "routed, but %s", json_get_text(path, "sa_error"));
    else
        buf_printf(&text, "P_Key %s, SL %" PRId64, json_get_text(path, "pkey"),
                   json_get_int(path, "sl"));
    cli_put_rail(path);
    cli_put_line(*json_get_text(path, "error") ? TONE_BAD : TONE_STRONG, text.data);
}

static void print_hops(const struct cli *cli, const json_t *path)
{
    if (!json_array_size(json_object_get(path, "links")))
        return;
    struct cli_table table = cli_table_new(cli, LINK_HOP_HEADINGS);
    JSON_EACH(link, json_object_get(path, "links")) {
        cli_table_begin_row(&table, path);
        link_add_hop(&table, link, (int)json_get_int(link, "sender"));
    }
    cli_table_print(&table);
}

static void print_paths(const struct cli *cli, const json_t *answer)
{
    bool is_adaptive = false, has_more_lids = false;
    JSON_EACH(path, json_object_get(answer, "paths")) {
        fputs(path_index ? "\n" : "", stdout);
        print_outcome(path);
        print_hops(cli, path);
        is_adaptive |= json_get_bool(path, "adaptive");
        has_more_lids |= json_get_int(json_object_get(path, "to"), "lids") > 1;
    }
    if (is_adaptive)
        puts("\nRouting is adaptive, so each path is one of several that packets may take.");
    if (has_more_lids)
        puts("\nPorts have further LIDs, each with a route of its own; give one to see it.");
}

static int run(struct cli *cli)
{
    struct error error;
    AUTO_BUF struct buf url = {0};
    buf_puts(&url, "/v1/path?");
    cli_add_parameter(&url, "from", cli->arguments.items[0]);
    cli_add_parameter(&url, "to", cli->arguments.items[1]);
    json_auto_t *answer = link_ask(cli, "GET", url.data, NULL, &error);
    cli->found_nothing = false; /* a host that one rail lacks is the answer */
    if (!answer)
        return cli_fail(cli, "%s", error.text);
    if (cli->json)
        cli_print_json(answer);
    else
        print_paths(cli, answer);
    JSON_EACH(path, json_object_get(answer, "paths"))
        if (*json_get_text(path, "error"))
            return EXIT_FAILURE;
    return EXIT_SUCCESS;
}

COMMAND(path_command) = {
    "path",
    "FROM TO",
    GROUP_LINKS,
    "Show each hop between two hosts, or why there is no path",
    "FROM and TO are hosts, adapters, switches, GUIDs or LIDs. It reads the switches' tables and "
    "asks the SA now, in both directions and for each pair of adapters with the same name. Each "
    "hop has its link's verdict, rate and load. Exits with 1 if any path does not work.",
    .run = run,
    .merging = &(const struct merging){print_paths, "paths"}};
