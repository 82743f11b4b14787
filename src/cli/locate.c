#include "link.h"
#include "topology.h"

#include "smwarden/topology/locate.h"

#include <stdio.h>

#define MOST_MATCHES 256
#define PARTIAL_MATCHES_SHOWN 10

static bool is_kind(const json_t *object, const char *kind)
{
    return text_equal(json_get_text(object, "kind"), kind);
}

/* "gpu01 mlx5_0/1" or "leaf01/3"; the caller frees it. */
static char *name_end(const json_t *end)
{
    return end ? cli_name_port(end, is_kind(end, "host") ? "description" : "name") : xstrdup("-");
}

static int widest_end(const json_t *ports, bool far)
{
    int width = 0;
    JSON_EACH(port, ports) {
        AUTO_FREE char *name = name_end(far ? json_object_get(port, "peer") : port);
        width = MAX(width, (int)strlen(name));
    }
    return width + 2;
}

static void print_port(const json_t *port, const int widths[2])
{
    const json_t *peer = json_object_get(port, "peer");
    const json_t *addressed = is_kind(port, "switch") ? peer : port;
    const char *state = json_get_text(port, "state");
    bool well = text_equal(state, "active") || text_equal(state, "up");
    AUTO_FREE char *near = name_end(port), *far = name_end(peer);
    fputs("  ", stdout);
    cli_put(TONE_PLAIN, widths[0], near);
    cli_put(TONE_STRONG, widths[1], far);
    cli_put(text_equal(state, "unused") ? TONE_PLAIN
            : well                      ? TONE_GOOD
                                        : TONE_BAD,
            peer ? 8 : 0, state);
    if (peer) {
        cli_put(TONE_PLAIN, 8, json_get_text(port, "rate"));
        cli_put(TONE_PLAIN, 0, json_get_text(addressed, "guid"));
        printf("  LID %" PRId64, json_get_int(addressed, "lid"));
    }
    if (*json_get_text(port, "missed")) {
        fputs("  missed since ", stdout);
        cli_put(TONE_PLAIN, 0, json_get_text(port, "missed"));
    }
    putchar('\n');
}

static void print_match(const json_t *match)
{
    const json_t *ports = json_object_get(match, "ports");
    const int widths[] = {widest_end(ports, false), widest_end(ports, true)};
    AUTO_BUF struct buf facts = {0};
    buf_printf(&facts, ": %s", json_get_text(match, "kind"));
    if (is_kind(match, "switch"))
        buf_printf(&facts, " %s, LID %" PRId64, json_get_text(match, "guid"),
                   json_get_int(match, "lid"));
    else if (!is_kind(match, "host"))
        buf_printf(&facts, " \"%s\"", json_get_text(match, "description"));
    if (!json_get_bool(match, "present"))
        buf_puts(&facts, ", not on the fabric; this is where it was");
    cli_put(TONE_STRONG, 0, json_get_text(match, "name"));
    cli_put_line(TONE_PLAIN, facts.data);
    JSON_EACH(port, ports)
        print_port(port, widths);
}

static void print_matches(const json_t *answer)
{
    size_t most = json_get_bool(answer, "exact") || json_object_get(answer, "unknown")
                      ? MOST_MATCHES
                      : PARTIAL_MATCHES_SHOWN;
    int64_t shown = 0;
    JSON_EACH(match, json_object_get(answer, "matches"))
        if (match_index < most) {
            fputs(shown++ ? "\n" : "", stdout);
            print_match(match);
        }
    if (json_get_int(answer, "count") > shown)
        printf("\nand %" PRId64 " more\n", json_get_int(answer, "count") - shown);
}

static json_t *locate(struct cli *cli, const char *text, struct error *error)
{
    if (cli_flag(cli, "from") || cli_flag(cli, "node-name-map")) {
        AUTO_TOPOLOGY struct topology *topology =
            cli_topology(cli, cli_flag(cli, "from"), "/v1/fabric?fresh=1", NULL, error);
        struct topo_search search = {text, .limit = MOST_MATCHES};
        return topology ? topo_locate(topology, NULL, &search) : NULL;
    }
    AUTO_BUF struct buf url = {0};
    buf_printf(&url, "/v1/locate?fresh=1&limit=%d", MOST_MATCHES);
    cli_add_parameter(&url, "q", text);
    return cli_call_json(cli,
                         (struct http_call){.url = url.data, .timeout_ms = DISCOVERY_TIMEOUT_MS},
                         NULL, NULL, error);
}

static int run(struct cli *cli)
{
    AUTO_FREE char *copy = xstrdup(cli->arguments.items[0]);
    const char *text = text_trim(copy);
    struct error error = {"give a name, a GUID or a LID"};
    json_auto_t *answer = *text ? locate(cli, text, &error) : NULL;
    if (!answer)
        return cli_fail(cli, "%s", error.text);
    if (*json_get_text(answer, "failure"))
        cli_warn("this is the last known topology: %s", json_get_text(answer, "failure"));
    cli->found_nothing = !json_get_bool(answer, "exact") && !json_object_get(answer, "unknown");
    if (!json_get_int(answer, "count"))
        return cli_fail(cli, "no host or switch has the name, GUID or LID \"%s\"", text);
    (cli->json ? cli_print_json : print_matches)(answer);
    if (json_get_bool(answer, "exact"))
        return EXIT_SUCCESS;
    fflush(stdout);
    cli->json = false; /* the answer has been printed */
    return json_object_get(answer, "unknown")
               ? cli_fail(cli, "nothing is called %s", json_get_text(answer, "unknown"))
               : cli_fail(cli, "nothing is called \"%s\"; those only contain it", text);
}

COMMAND(locate_command) = {
    .name = "locate",
    .arguments = "NAME|GUID|LID",
    .group = GROUP_TOPOLOGY,
    .run = run,
    .on_all = ALL_SIDE_BY_SIDE,
    .summary = "Show each port of a host or switch, and what it is cabled to.",
    .details =
        "NAME is a host, a switch, a member, a list such as gpu[01-04], or a part of a name, "
        "in any case. A port that is down is shown where it was last seen. Exits with 1 unless "
        "each name is the whole name of something.",
    .flags = (const struct flag[]){FROM_FLAG, NAME_MAP_FLAG, INCOMPLETE_FLAG, {0}}};
