#include "topology.h"

#include "smwarden/base/file.h"
#include "smwarden/base/hostlist.h"
#include "smwarden/topology/diff.h"
#include "smwarden/topology/names.h"
#include "smwarden/topology/plan.h"
#include "smwarden/topology/read.h"

#include <stdio.h>

#define MOST_HOSTS_LISTED 65536
#define EXIT_DIFFERENT 1
#define EXIT_TROUBLE 2

void cli_print_notes(const char *source, const struct topo_notes *notes)
{
    LIST_EACH(note, notes)
        fprintf(stderr, "smwarden: warning: %s%s%s\n", source ? source : "", source ? ": " : "",
                *note);
}

bool cli_call_fabric(struct cli *cli, const char *method, const char *url, struct buf *body,
                     struct error *error)
{
    struct http_result result;
    struct http_call call = {.method = method, .url = url, .timeout_ms = DISCOVERY_TIMEOUT_MS};
    bool answered = cli_call(cli, call, &result);
    *body = result.body;
    return answered || FAIL(error, "%s", result.error.text);
}

static struct topology *parse(struct cli *cli, const char *path, char *text,
                              const struct topology *named, struct error *error)
{
    AUTO_NAME_MAP struct topo_name_map map = {0};
    const char *map_path = cli_flag(cli, "node-name-map");
    if (map_path && !topo_name_map_load(map_path, &map, error))
        return NULL;
    if (named && !map_path)
        topo_name_map_borrow(named, &map);
    struct topology *topology = topo_parse(text, &map, error);
    return topology || !path ? topology : FAIL_NULL(error, "%s: %s", path, error->text);
}

struct topology *cli_parse_topology(struct cli *cli, const char *path, char *text,
                                    const struct topology *named, struct error *error)
{
    struct topology *topology = parse(cli, path, text, named, error);
    if (!topology)
        return NULL;
    cli_print_notes(path, &topology->notes);
    if (!topology->incomplete || cli_flag(cli, "allow-incomplete"))
        return topology;
    topo_free(topology);
    return FAIL_NULL(
        error,
        "%s is truncated or damaged, so hosts may be missing; run ibnetdiscover again, "
        "or give --allow-incomplete",
        path);
}

struct topology *cli_topology(struct cli *cli, const char *path, const char *url,
                              const struct topology *named, struct error *error)
{
    AUTO_BUF struct buf text = {0};
    if (path)
        return topo_read_file(path, &text, error)
                   ? cli_parse_topology(cli, path, text.data, named, error)
                   : NULL;
    if (!cli_call_fabric(cli, "GET", url, &text, error))
        return NULL;
    buf_puts(&text, "\n");
    struct topology *topology = parse(cli, NULL, text.data, named, error);
    if (topology && (text_equal(url, CURRENT_URL) || text_equal(url, CABLED_URL)))
        cli_print_notes(NULL, &topology->notes);
    return topology;
}

static void print_changes(const struct cli *cli, const struct topo_changes *changes)
{
    if (cli->json) {
        json_auto_t *json = json_pack("{so}", "changes", topo_changes_json(changes, SIZE_MAX));
        cli_print_json(json);
        return;
    }
    LIST_EACH(change, changes) {
        AUTO_FREE char *text = topo_change_text(change);
        if (!change->implied)
            puts(text);
    }
    if (changes->count == 0)
        puts("no differences");
}

static bool compare_fabrics(struct cli *cli, const char *old, const char *new,
                            struct topo_changes *changes, struct error *error)
{
    /* The fabric comes first, as its first discovery is what gets accepted. */
    AUTO_TOPOLOGY struct topology *after = cli_topology(cli, new, CURRENT_URL, NULL, error);
    AUTO_TOPOLOGY struct topology *before =
        after ? cli_topology(cli, old, "/v1/fabric/accepted", after, error) : NULL;
    if (before)
        topo_diff(before, after, changes);
    return before;
}

static bool compare_with_plan(struct cli *cli, const char *path, const char *dump,
                              struct topo_changes *changes, struct error *error)
{
    AUTO_BUF struct buf text = {0};
    planned_cables cables = {0};
    if (!file_read_text(path, PLAN_LARGEST_FILE, &text, error))
        return false;
    buf_puts(&text, "\n");
    bool is_read = plan_read(text.data, &cables, error) || FAIL(error, "%s: %s", path, error->text);
    AUTO_TOPOLOGY struct topology *fabric =
        is_read ? cli_topology(cli, dump, CURRENT_URL, NULL, error) : NULL;
    bool compared = fabric && (plan_compare(&cables, fabric, changes, error) ||
                               FAIL(error, "%s: %s", path, error->text));
    free(cables.items);
    return compared;
}

static int run_diff(struct cli *cli)
{
    const char *files[3] = {cli_flag(cli, "from")}, *plan = cli_flag(cli, "plan");
    size_t count = files[0] != NULL;
    struct error error = {"diff compares at most two files"};
    AUTO_CHANGES struct topo_changes changes = {0};
    LIST_EACH(argument, &cli->arguments)
        files[count++] = *argument;
    if (count + (plan != NULL) > 2 ||
        !(plan ? compare_with_plan(cli, plan, files[0], &changes, &error)
               : compare_fabrics(cli, files[0], files[1], &changes, &error))) {
        cli_fail(cli, "%s", error.text);
        return EXIT_TROUBLE;
    }
    print_changes(cli, &changes);
    return changes.count > 0 && cli_flag(cli, "exit-code") ? EXIT_DIFFERENT : EXIT_SUCCESS;
}

/* Each argument is an item, or a list of them such as gpu[01-04]. */
static json_t *read_items(const struct cli *cli)
{
    AUTO_HOSTLIST struct hostlist items = {0};
    json_t *list = json_array();
    LIST_EACH(argument, &cli->arguments)
        if (!hostlist_expand(*argument, MOST_HOSTS_LISTED, &items, NULL))
            hostlist_add(&items, *argument);
    LIST_EACH(item, &items)
        json_array_append_new(list, json_text(*item));
    return json_pack("{so}", "items", list);
}

static int run_accept(struct cli *cli)
{
    struct error error;
    bool whole = cli->arguments.count == 0;
    struct http_call call = {.method = "POST",
                             .url = whole ? "/v1/fabric/accept" : "/v1/fabric/accept-items",
                             .timeout_ms = DISCOVERY_TIMEOUT_MS};
    json_auto_t *answer = cli_call_json(cli, call, whole ? NULL : read_items(cli), NULL, &error);
    if (!answer)
        return cli_fail(cli, "%s", error.text);
    if (cli->json && !whole) {
        cli_print_json(answer);
        return EXIT_SUCCESS;
    }
    JSON_EACH(change, json_object_get(answer, "changes"))
        if (!json_get_bool(change, "implied"))
            cli_put_line(TONE_PLAIN, json_get_text(change, "text"));
    return cli_succeed(cli, "%s is accepted%s%s", whole ? "the topology" : "that",
                       json_get_bool(answer, "replicated") ? "" : "; no other member has it yet",
                       json_is_false(json_object_get(answer, "saved"))
                           ? ". Warning: it is not on this member's disk"
                           : "");
}

COMMAND(diff_command) = {
    .name = "topology diff",
    .arguments = "[OLD] [NEW]",
    .group = GROUP_TOPOLOGY,
    .run = run_diff,
    .on_all = ALL_SIDE_BY_SIDE,
    .summary = "List the hosts, switches, links and LIDs that have changed.",
    .details = "OLD and NEW are files as for `topology export --from`. OLD defaults to the "
               "accepted topology and NEW to the fabric; with both, no daemon is needed. Exits "
               "with 2 if it cannot compare.",
    .flags = (const struct flag[]){
        {"from", "FILE", "The same as giving FILE as OLD."},
        {"plan", "FILE",
         "Compare the fabric, or one other file, with a cabling plan: a CSV of both ends of each "
         "cable, or ibdiagnet's topology file."},
        NAME_MAP_FLAG,
        INCOMPLETE_FLAG,
        {"exit-code", NULL, "Exit with 1 if there is a difference."},
        {0}}};

COMMAND(accept_command) = {
    .name = "topology accept",
    .arguments = "[ITEM...]",
    .group = GROUP_TOPOLOGY,
    .run = run_accept,
    .summary = "Take the fabric as it is now for how it should be.",
    .details =
        "On every member, `topology diff` then compares with it, and each link's present "
        "width and speed count as its full ones, unless it has always been slower than its "
        "neighbours. With items, only those are accepted. An item "
        "is the name or GUID of a host or switch, or SWITCH/PORT for one cable. A replaced "
        "switch is still expected to have the old one's cables. What is accepted as gone leaves "
        "the exports."};
