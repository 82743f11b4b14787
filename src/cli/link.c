/* link show, disable, enable, clear and accept; switch drain and resume */
#include "link.h"

#include "smwarden/inventory/inventory.h"

#include <pwd.h>
#include <unistd.h>

json_t *link_ask(struct cli *cli, const char *method, const char *path, json_t *body,
                 struct error *error)
{
    struct http_call call = {.method = method,
                             .url = path,
                             .timeout_ms = DISCOVERY_TIMEOUT_MS,
                             .connect_timeout_ms = 10000};
    long status = 0;
    json_t *answer = cli_call_json(cli, call, body, &status, error);
    if (status == 404 && text_after(error->text, "no such path"))
        error_set(error, "this smwardend is too old for this command");
    return answer;
}

static int run_show(struct cli *cli)
{
    struct error error;
    AUTO_BUF struct buf path = {0};
    buf_puts(&path, "/v1/links/show?");
    cli_add_parameter(&path, "link", cli->arguments.items[0]);
    json_auto_t *link =
        cli_add_period(cli, &path, &error) ? link_ask(cli, "GET", path.data, NULL, &error) : NULL;
    if (!link)
        return cli_fail(cli, "%s", error.text);
    if (cli->json)
        cli_print_json(link);
    else
        link_print(cli, link);
    return EXIT_SUCCESS;
}

static json_t *who_asks(void)
{
    const struct passwd *account = getpwuid(getuid());
    const char *user = getenv("SUDO_USER") ?: account ? account->pw_name : "unknown";
    char host[65] = "";
    gethostname(host, sizeof host - 1);
    return json_textf("%.32s@%s", user, host);
}

static void print_consequences(const json_t *result)
{
    if (*json_get_text(result, "loss"))
        cli_warn("%s", json_get_text(result, "loss"));
    if (json_get_bool(result, "moves_others"))
        puts("OpenSM computes all routes anew for this, so others move too.");
    JSON_EACH(warning, json_object_get(result, "warnings"))
        cli_warn("%s", json_string_value(warning));
    if (json_is_false(json_object_get(result, "replicated")))
        puts("UNREPLICATED: no standby has the record yet, so a failover would lose it.");
    if (json_is_false(json_object_get(result, "saved")))
        puts("UNSAVED: the record is not on the leader's disk; see smwarden status.");
}

/* Takes over `body`. `outcome` follows the name of the link or switch. */
static int give_order(struct cli *cli, const char *path, json_t *body, const char *outcome)
{
    struct error error;
    json_object_update_new(body, json_pack("{so so}", strstr(path, "switches") ? "switch" : "link",
                                           json_text(cli->arguments.items[0]), "by", who_asks()));
    json_auto_t *result = link_ask(cli, "POST", path, body, &error);
    if (!result)
        return cli_fail(cli, "%s", error.text);
    if (cli->json) {
        cli_print_json(result);
        return EXIT_SUCCESS;
    }
    link_print_routes(result);
    cli_succeed(cli, "%s %s", json_get_text(result, "name"), outcome);
    print_consequences(result);
    return EXIT_SUCCESS;
}

static int take_out(struct cli *cli, const char *path, json_t *body, const char *past)
{
    bool dry = cli_flag(cli, "dry-run");
    AUTO_FREE char *outcome = xasprintf(dry ? "may be %s. Nothing was changed." : "is %s.", past);
    json_object_update_new(body, json_pack("{so sb sb}", "reason",
                                           json_text(cli_flag(cli, "reason")), "dry_run", dry,
                                           "accept_loss", cli_flag(cli, "accept-loss") != NULL));
    if (dry || cli_flag(cli, "reason"))
        return give_order(cli, path, body, outcome);
    json_decref(body);
    return cli_fail(cli, "it needs --reason, for whoever finds it %s", past), EXIT_USAGE;
}

static int run_disable(struct cli *cli)
{
    return take_out(cli, "/v1/links/disable",
                    json_pack("{sb}", "cut_off", cli_flag(cli, "cut-off") != NULL), "disabled");
}

static int run_enable(struct cli *cli)
{
    return give_order(cli, "/v1/links/enable", json_object(),
                      "is enabled. It carries traffic once it has trained and OpenSM has swept.");
}

static int run_clear(struct cli *cli)
{
    return give_order(cli, "/v1/links/clear", json_object(),
                      "has its error counters cleared, and is judged anew.");
}

static int run_accept(struct cli *cli)
{
    return give_order(cli, "/v1/links/accept", json_object(), "is accepted as it is.");
}

static int run_drain(struct cli *cli)
{
    return take_out(cli, "/v1/switches/drain", json_object(), "drained");
}

static int run_resume(struct cli *cli)
{
    return give_order(cli, "/v1/switches/resume", json_object(),
                      "is resumed. It carries traffic once OpenSM has swept.");
}

#define ACCEPT_LOSS_FLAG                                                                         \
    {                                                                                            \
        "accept-loss", NULL, "Go ahead where the routes cannot be moved first, and lose packets" \
    }

COMMAND(show_command) = {
    "link show",
    "SWITCH/PORT",
    GROUP_LINKS,
    "Show a link's counters and history, and who is routed over it",
    "A switch is given by its name or GUID. An adapter, or a host with one link, will do too. "
    "A TIME is as for `events`.",
    (const struct flag[]){{"since", "TIME", "Only the history and the jobs from then on"},
                          {"until", "TIME", "Only those up to then"},
                          {0}},
    .run = run_show,
    .on_all = ALL_SIDE_BY_SIDE};

COMMAND(disable_command) = {
    "link disable",
    "SWITCH/PORT",
    GROUP_LINKS,
    "Take a link out of use",
    "Moves the routes off it, reads that back, and then disables the port at the end that stays in "
    "reach. Refuses a member's link, and what would cut anybody off, close a credit loop or make "
    "the "
    "routing engine give up. The link stays disabled through failovers and reboots of its "
    "switches, "
    "unless a later fault makes it needed.",
    (const struct flag[]){{"reason", "TEXT", "Why; required"},
                          {"dry-run", NULL, "Only show what would be rerouted"},
                          {"cut-off", NULL, "Allow a host's link, and so cut its adapter off"},
                          ACCEPT_LOSS_FLAG,
                          {0}},
    .run = run_disable};

COMMAND(enable_command) = {
    "link enable",
    "SWITCH/PORT",
    GROUP_LINKS,
    "Put a disabled link back in use",
    "Its past errors and drops no longer count, and the quarantine leaves it alone for a day.",
    .run = run_enable};

COMMAND(clear_command) = {
    "link clear",
    "SWITCH/PORT",
    GROUP_LINKS,
    "Clear a link's error counters after a repair",
    "Clears them at both ends, which other readers see too, and judges the link anew. Its history "
    "stays.",
    .run = run_clear};

COMMAND(accept_command) = {"link accept", "SWITCH/PORT", GROUP_LINKS,
                           "Accept that a link is gone, or runs at a lower rate",
                           .run = run_accept};

COMMAND(drain_switch_command) = {
    "switch drain",
    "NAME",
    GROUP_LINKS,
    "Move all routes off a switch",
    "Returns once no route between hosts crosses it, so that it can be updated, rebooted or "
    "replaced. "
    "Refuses what link disable would, and a switch whose hosts are up. It stays drained through "
    "its reboots and through failovers, unless a later fault makes it needed.",
    (const struct flag[]){{"reason", "TEXT", "Why; required"},
                          {"dry-run", NULL, "Only tell whether it may be drained"},
                          ACCEPT_LOSS_FLAG,
                          {0}},
    .run = run_drain};

COMMAND(resume_switch_command) = {"switch resume",
                                  "NAME",
                                  GROUP_LINKS,
                                  "Put a drained switch back in use",
                                  "It gets its share of the routes, and its links are judged anew.",
                                  .run = run_resume};
