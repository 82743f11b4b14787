/* qos show, verify and plan */
#include "qos.h"

#include "smwarden/opensm/site.h"
#include "smwarden/qos/plan.h"

enum {
    PATIENCE_MS = 15 * 60 * 1000
};

json_t *qos_request(struct cli *cli, const char *method, const char *path, json_t *body,
                    long *status, struct error *error)
{
    struct http_call call = {
        .method = method, .url = path, .timeout_ms = PATIENCE_MS, .connect_timeout_ms = 10000};
    return cli_call_json(cli, call, body, status, error);
}

/* A daemon that is too old to measure leaves the classes as they are. */
static void add_measured_shares(struct cli *cli, json_t *show)
{
    json_t *lanes = cli_request(cli, "GET", "/v1/links/lanes", NULL, NULL);
    const json_t *percent = json_object_get(lanes, "percent");
    JSON_EACH(class, json_object_get(show, "classes"))
        json_object_set(class, "measured_share",
                        json_array_get(percent, (size_t)json_get_int(class, "sl")) ?: json_null());
    json_object_set_new(show, "measured", lanes ?: json_null());
}

static int run_show(struct cli *cli)
{
    struct error error;
    json_auto_t *show = cli_request(cli, "GET", "/v1/qos", NULL, &error);
    if (!show)
        return cli_fail(cli, "%s", error.text);
    add_measured_shares(cli, show);
    json_object_set_new(show, "rivalry",
                        cli_request(cli, "GET", "/v1/links/rivalry", NULL, NULL) ?: json_null());
    (cli->json ? cli_print_json : qos_print_show)(show);
    return EXIT_SUCCESS;
}

static int run_verify(struct cli *cli)
{
    struct error error;
    json_auto_t *report = qos_request(
        cli, "POST", "/v1/qos/verify",
        json_pack("{sb}", "all_pairs", cli_flag(cli, "all-pairs") != NULL), NULL, &error);
    if (!report)
        return cli_fail(cli, "%s", error.text);
    (cli->json ? cli_print_json : qos_print_verification)(report);
    return !json_get_bool(report, "passed");
}

static const char *site_option(const void *options, const char *name)
{
    return opensm_options_get(options, name);
}

static json_t *plan_from_files(struct cli *cli, struct error *error)
{
    AUTO_CONFIG struct config *unselected = NULL;
    const struct config *config = cli_config(cli, error);
    if (!config && !cli->node)
        config = unselected = cli_load_config(cli, error);
    AUTO_FREE struct qos_policy *policy = xcalloc(1, sizeof *policy);
    AUTO_SITE struct site files = {0};
    AUTO_OPTIONS struct opensm_options options = {0};
    if (!config || !qos_config_policy(config, policy, error) ||
        !site_read_offline(config, &files, &options, error))
        return NULL;
    struct qos_site site = {site_option, &options};
    struct qos_plan plan;
    qos_plan_make(&plan, &policy->classes, &site, &(struct qos_fit){0},
                  config->qos.allow_link_bounce);
    json_t *report = qos_plan_report(&plan, &site, NULL);
    json_object_set_new(report, "note",
                        json_string("It is made from the files alone, without the fabric."));
    return report;
}

static int run_plan(struct cli *cli)
{
    struct error error;
    long status = 0;
    bool offline = cli_flag(cli, "offline");
    json_auto_t *plan =
        offline ? NULL : qos_request(cli, "POST", "/v1/qos/plan", json_object(), &status, &error);
    if (status == 401 || status == 403)
        plan = cli_request(cli, "GET", "/v1/qos/plan", NULL, &error);
    else if (offline || (!cli->url && (!status || status == 503)))
        plan = plan_from_files(cli, &error);
    if (!plan)
        return cli_fail(cli, "%s", error.text);
    (cli->json ? cli_print_json : qos_print_plan)(plan);
    return text_equal(json_get_text(plan, "state"), "refused");
}

COMMAND(show_command) = {"qos show",
                         NULL,
                         GROUP_QOS,
                         "Show whether jobs are recolored, and which hosts are behind",
                         "Also lists the classes, with their measured shares where switches count "
                         "by lane, whether they compete anywhere, and the "
                         "ports that differed when the lane tables were last read.",
                         .run = run_show,
                         .on_all = ALL_SIDE_BY_SIDE};

COMMAND(verify_command) = {
    "qos verify",
    NULL,
    GROUP_QOS,
    "Read the lane tables back from every port",
    "Compares SL2VL and VL arbitration with the plan, and names the ports that differ. Exits with "
    "1 if more than qos.tolerated_ports do. The leader also does this after each failover.",
    (const struct flag[]){
        {"all-pairs", NULL, "Read a switch's SL2VL table for every pair of ports; much slower"},
        {0}},
    .run = run_verify,
    .on_all = ALL_SIDE_BY_SIDE};

COMMAND(plan_command) = {
    "qos plan",
    NULL,
    GROUP_QOS,
    "Show the lane tables for the classes, and what they would change",
    "Prints the tables, each class's share per packet size under a model of the arbiter, clashes "
    "with the site's OpenSM options, and any link that would bounce. It changes nothing. With no "
    "leader to ask, it plans from the files. Exits with 1 if the plan is refused.",
    (const struct flag[]){
        {"offline", NULL, "Plan from the files as they are now, without asking the daemon"}, {0}},
    .run = run_plan,
    .on_all = ALL_SIDE_BY_SIDE};
