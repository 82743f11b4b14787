/* tenant list, show, add and remove. One subnet is --all with a list of one. */
#include "cli.h"

#include "smwarden/inventory/inventory.h"
#include "smwarden/opensm/partitions.h"

#include <stdio.h>

static bool is_on_all(const struct cli *cli)
{
    return cli_flag(cli, "all");
}

static const char *subnet_of(struct cli *rail)
{
    const struct config *config = is_on_all(rail) ? cli_config(rail, NULL) : NULL;
    return config ? config->cluster : is_on_all(rail) ? rail->config_path : "";
}

static int fail_on(struct cli *rail, const char *why)
{
    return cli_fail(rail, "%s%s%s", subnet_of(rail), is_on_all(rail) ? ": " : "", why);
}

/* Takes over `answers`, which has one for each subnet. */
static void print_answers(struct cli *rails, json_t *answers)
{
    json_auto_t *all = answers;
    JSON_EACH(answer, all)
        if (is_on_all(rails))
            json_object_set_new(answer, "cluster", json_text(subnet_of(&rails[answer_index])));
    cli_print_json(is_on_all(rails) ? all : json_array_get(all, 0));
}

static void print_tenant(struct cli *rail, const json_t *tenant)
{
    if (is_on_all(rail))
        cli_put(TONE_PLAIN, 12, subnet_of(rail));
    cli_put(TONE_STRONG, 20, json_get_text(tenant, "name"));
    printf(" %-7s %-6" PRId64 " ", json_get_text(tenant, "pkey"),
           json_get_int(tenant, "port_count"));
    cli_put_line(TONE_PLAIN, json_get_bool(tenant, "everyone") ? "every adapter"
                                                               : json_get_text(tenant, "hosts"));
    JSON_EACH(port, json_object_get(tenant, "ports")) {
        printf("  %s  %-7s  ", json_get_text(port, "guid"), json_get_text(port, "membership"));
        cli_put(TONE_PLAIN, 0, json_get_text(port, "host"));
        cli_put_line(TONE_WARNING, json_get_bool(port, "present") ? "" : " (not on the fabric)");
    }
}

static json_t *fetch(struct cli *rail, const char *name, struct error *error)
{
    AUTO_FREE char *url = xasprintf("/v1/tenants%s%s", name ? "/" : "", name ?: "");
    if (name && !text_is_name(name, HOSTLIST_LONGEST_NAME))
        return FAIL_NULL(error, "'%.60s' is no tenant's name", name);
    return cli_call_json(rail, (struct http_call){.url = url, .timeout_ms = DISCOVERY_TIMEOUT_MS},
                         NULL, NULL, error);
}

static int show_on(struct cli *cli, struct cli *rails, size_t count)
{
    const char *name = cli->arguments.count ? cli->arguments.items[0] : NULL;
    json_auto_t *answers = json_array();
    struct error error;
    for (size_t i = 0; i < count; i++)
        if (json_array_append_new(answers, fetch(&rails[i], name, &error)) != 0)
            return fail_on(&rails[i], error.text);
    if (cli->json) {
        print_answers(rails, json_incref(answers));
        return EXIT_SUCCESS;
    }
    printf("%s%-20s %-7s %-6s HOSTS\n", is_on_all(cli) ? "SUBNET      " : "", "TENANT", "P_KEY",
           "PORTS");
    JSON_EACH(answer, answers) {
        if (name)
            print_tenant(&rails[answer_index], answer);
        JSON_EACH(tenant, json_object_get(answer, "tenants"))
            print_tenant(&rails[answer_index], tenant);
    }
    return EXIT_SUCCESS;
}

/* A job takes one P_Key for all its rails: the tenant's own, or else one after every rail's. */
static bool choose_common_pkey(struct cli *rails, size_t count, json_t *order)
{
    uint64_t pkey = 0xf, own = 0;
    struct error error;
    for (size_t i = 0; i < count; i++) {
        json_auto_t *answer = fetch(&rails[i], NULL, &error);
        if (!answer)
            return !fail_on(&rails[i], error.text);
        JSON_EACH(tenant, json_object_get(answer, "tenants")) {
            uint64_t taken = strtoull(json_get_text(tenant, "pkey"), NULL, 0);
            own = text_equal(json_get_text(tenant, "name"), json_get_text(order, "name")) ? taken
                                                                                          : own;
            pkey = MAX(pkey, taken);
        }
    }
    json_object_set_new(order, "pkey", json_textf("0x%" PRIx64, own ?: pkey + 1));
    return true;
}

/* The task, which says what became of the order even where none was ever seen. */
static json_t *send_order(struct cli *rail, const char *path, json_t *order, bool dry_run)
{
    struct error error;
    long status;
    json_object_set_new(order, "dry_run", json_boolean(dry_run));
    json_t *task = cli_call_json(
        rail, (struct http_call){.method = "POST", .url = path, .timeout_ms = DISCOVERY_TIMEOUT_MS},
        json_incref(order), &status, &error);
    bool is_unknown = !dry_run && (task || !status || status / 100 == 5);
    if (!task && is_unknown)
        error_set(&error, "%s; the outcome is not known", error.text);
    return cli_follow_task(rail, task, &error)
               ?: json_pack("{ss so s{ss}}", "state", "failed", "text", json_text(error.text),
                            "result", "outcome", is_unknown ? "unknown" : "refused");
}

static bool is_done(const json_t *task)
{
    return text_equal(json_get_text(task, "state"), "done");
}

static void print_preview(struct cli *rail, const json_t *task)
{
    const json_t *preview = json_object_get(task, "result");
    if (rail->json || !json_object_get(preview, "changes"))
        return;
    if (is_on_all(rail))
        cli_put_line(TONE_STRONG, subnet_of(rail));
    if (!json_array_size(json_object_get(preview, "changes")))
        puts("Nothing changes on the fabric.");
    cli_print_preview(preview);
}

static int preview_on(struct cli *rails, size_t count, const char *path, json_t *order)
{
    json_auto_t *previews = json_array(), *refusals = json_array();
    bool takes_away = false;
    struct error error;
    for (size_t i = 0; i < count; i++) {
        json_auto_t *task = send_order(&rails[i], path, order, true);
        json_t *preview = json_object_get(task, "result");
        if (!is_done(task))
            return fail_on(&rails[i], json_get_text(task, "text"));
        print_preview(&rails[i], task);
        takes_away |= json_get_bool(preview, "takes_away");
        json_array_extend(refusals, json_object_get(preview, "refusals"));
        json_array_append(previews, preview);
    }
    json_auto_t *all = json_pack("{sO sb}", "refusals", refusals, "takes_away", takes_away);
    if (!cli_agrees(rails, all, &error))
        return cli_fail(rails, "%s", error.text);
    if (rails->json && cli_flag(rails, "dry-run"))
        print_answers(rails, json_incref(previews));
    return EXIT_SUCCESS;
}

/* One subnet's failure holds up no other: the command can be repeated. */
static int order_on(struct cli *rails, size_t count, const char *path, json_t *order,
                    bool was_previewed)
{
    json_auto_t *tasks = json_array();
    int status = EXIT_SUCCESS;
    for (struct cli *rail = rails; rail < rails + count; rail++) {
        json_t *task = send_order(rail, path, order, false);
        struct cli plain = *rail;
        plain.json = false;
        json_array_append_new(tasks, task);
        if (!was_previewed)
            print_preview(rail, task);
        if (!is_done(task)) {
            json_object_set(task, "error", json_object_get(task, "text"));
            status = fail_on(&plain, json_get_text(task, "text"));
        } else if (!rail->json) {
            cli_succeed(rail, "%s%s%s", subnet_of(rail), is_on_all(rail) ? ": " : "",
                        json_get_text(task, "text"));
        }
    }
    if (rails->json)
        print_answers(rails, json_incref(tasks));
    return status;
}

static json_t *read_order(const struct cli *cli)
{
    AUTO_BUF struct buf hosts = {0};
    LIST_EACH(flag, &cli->flags)
        if (text_equal(flag->name, "hosts"))
            buf_printf(&hosts, "%s,", flag->value);
    for (char *space = hosts.data; space && (space = strpbrk(space, "\t\r\n"));)
        *space = ' ';
    return json_pack("{so so so so sb}", "name", json_text(cli->arguments.items[0]), "hosts",
                     json_text(hosts.data), "pkey", json_text(cli_flag(cli, "pkey")), "user",
                     json_text(cli_user()), "force", cli_flag(cli, "force") != NULL);
}

static int change_on(struct cli *rails, size_t count, const char *path, json_t *order)
{
    bool previews = count > 1 || cli_may_ask(rails) || cli_flag(rails, "dry-run");
    int status = previews ? preview_on(rails, count, path, order) : EXIT_SUCCESS;
    return status || cli_flag(rails, "dry-run") ? status
                                                : order_on(rails, count, path, order, previews);
}

static int add_on(struct cli *cli, struct cli *rails, size_t count)
{
    json_auto_t *order = read_order(cli);
    if (!cli_flag(cli, "hosts"))
        return cli_fail(cli, "name the hosts, as in: --hosts gpu[01-04]");
    if (count > 1 && !cli_flag(cli, "pkey") && !choose_common_pkey(rails, count, order))
        return EXIT_FAILURE;
    return change_on(rails, count, "/v1/tenants/add", order);
}

static int remove_on(struct cli *cli, struct cli *rails, size_t count)
{
    json_auto_t *order = read_order(cli);
    json_object_del(order, "pkey");
    return change_on(rails, count, "/v1/tenants/remove", order);
}

static int run_show(struct cli *cli)
{
    return show_on(cli, cli, 1);
}

static int run_add(struct cli *cli)
{
    return add_on(cli, cli, 1);
}

static int run_remove(struct cli *cli)
{
    return remove_on(cli, cli, 1);
}

#define HOSTS_FLAG                                                                    \
    {                                                                                 \
        "hosts", "LIST", "Exact host names or port GUIDs, such as gpu[01-04],store1." \
    }

COMMAND(list_command) = {.name = "tenant list",
                         .group = GROUP_TENANTS,
                         .run = run_show,
                         .run_on_all = show_on,
                         .summary = "List the tenants in force, with their P_Keys and hosts."};
COMMAND(show_command) = {.name = "tenant show",
                         .arguments = "NAME",
                         .group = GROUP_TENANTS,
                         .run = run_show,
                         .run_on_all = show_on,
                         .summary = "List one tenant's ports."};
COMMAND(add_command) = {
    .name = "tenant add",
    .arguments = "NAME",
    .group = GROUP_TENANTS,
    .run = run_add,
    .run_on_all = add_on,
    .summary = "Put hosts in a tenant, and make the tenant if it is new.",
    .details =
        "Each host's ports are looked up once, now, and become full members. An unknown or "
        "ambiguous name fails the whole change. It is previewed, read back and rolled back as "
        "`config apply` is, and can be repeated.",
    .flags = (const struct flag[]){HOSTS_FLAG,
                                   {"pkey", "KEY", "A new tenant's P_Key. Default: a free one."},
                                   CHANGE_FLAGS,
                                   {0}}};
COMMAND(remove_command) = {.name = "tenant remove",
                           .arguments = "NAME",
                           .group = GROUP_TENANTS,
                           .run = run_remove,
                           .run_on_all = remove_on,
                           .summary = "Remove a tenant or, with --hosts, only those hosts from it.",
                           .flags = (const struct flag[]){HOSTS_FLAG, CHANGE_FLAGS, {0}}};
