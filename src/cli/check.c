#include "cli.h"

#include "smwarden/base/clock.h"

enum {
    CHECK_OK,
    CHECK_WARNING,
    CHECK_CRITICAL,
    CHECK_UNKNOWN
};
enum {
    POLL_MS = 100
};

static int code_of(const json_t *status)
{
    const char *health = json_get_text(status, "health");
    return text_equal(health, "ok")         ? CHECK_OK
           : text_equal(health, "warning")  ? CHECK_WARNING
           : text_equal(health, "critical") ? CHECK_CRITICAL
                                            : CHECK_UNKNOWN;
}

static const char *first_obstacle(const json_t *status)
{
    JSON_EACH(problem, json_object_get(status, "problems"))
        if (!text_equal(json_get_text(problem, "severity"), "notice"))
            return json_get_text(problem, "text");
    return "";
}

static void report(const struct cli *cli, json_t *status, const struct error *error)
{
    json_auto_t *unknown =
        json_pack("{ss ss so s[]}", "cluster", cli->config ? cli->config->cluster : "smwarden",
                  "health", "unknown", "summary", json_text(error->text), "problems");
    json_t *shown = status ? status : unknown;
    if (cli->json) {
        json_auto_t *brief = json_pack("{si sb}", "code", code_of(status), "failover_ready",
                                       json_get_bool(status, "failover_ready"));
        static const char *const keys[] = {"cluster", "health",    "summary",
                                           "master",  "subnet_up", "problems"};
        for (size_t i = 0; i < ARRAY_LEN(keys); i++)
            json_object_set(brief, keys[i], json_object_get(shown, keys[i]));
        cli_print_json(brief);
        return;
    }
    cli_print_verdict(shown);
    cli_print_problems(cli, shown);
}

static int run(struct cli *cli)
{
    const char *timeout = cli_flag(cli, "timeout");
    int64_t limit = cli_flag(cli, "wait") ? 600000 : 0, start = clock_ms();
    struct error error = {""};
    if (timeout && !text_to_duration(timeout, &limit))
        return cli_fail(cli, "--timeout: '%s' is not a duration such as 90s or 10m", timeout),
               CHECK_UNKNOWN;
    for (;; clock_sleep_ms(POLL_MS)) {
        json_auto_t *status = cli_request(cli, "GET", "/v1/status", NULL, &error);
        if (code_of(status) == CHECK_OK || clock_ms() - start >= limit || !cli->base_url) {
            cli_progress(cli, NULL);
            report(cli, status, &error);
            return code_of(status);
        }
        cli_progress(cli, status ? first_obstacle(status) : error.text);
        if (!status)
            cli_disconnect(cli);
    }
}

COMMAND(check_command) = {
    .name = "check",
    .group = GROUP_WATCH,
    .run = run,
    .on_all = ALL_AS_IT_IS,
    .usage_status = CHECK_UNKNOWN,
    .summary = "Say whether a failover would work now.",
    .details =
        "Exits as a monitoring plugin does: 0 if so; 1 if not, or if a member is unready, fenced "
        "or a stranger; 2 unless exactly one master serves; 3 if smwardend cannot be asked.",
    .flags = (const struct flag[]){
        {"wait", NULL, "Wait until the answer is 0, as between the steps of a rolling patch."},
        {"timeout", "DURATION", "How long to wait; the default is 10m."},
        {0}}};
