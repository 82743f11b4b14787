#include "smwarden/doctor/doctor.h"

#include "smwarden/doctor/host.h"
#include "smwarden/doctor/site.h"
#include "smwarden/opensm/key_files.h"
#include "smwarden/opensm/site.h"
#include "topology.h"

#include <stdio.h>

#define EXIT_UNKNOWN 3

static json_t *examine_file(struct cli *cli, struct error *error)
{
    AUTO_TOPOLOGY struct topology *topology =
        cli_topology(cli, cli_flag(cli, "from"), NULL, NULL, error);
    if (!topology)
        return NULL;
    json_t *findings = json_array();
    doctor_check_oversubscription(topology, findings);
    doctor_check_cabling(topology, NULL, findings);
    doctor_check_slow_links(topology, findings);
    doctor_add(findings, DOCTOR_NOTE, "fabric", "run the doctor on a member, without --from",
               "a file shows no firmware, routes, members or options, so they were not checked");
    return findings;
}

static json_t *examine_here(const struct config *config, struct error *error)
{
    json_t *findings = json_array();
    AUTO_SITE_FILES struct site_files *files = site_files_read(config, error);
    if (files->unusable)
        doctor_add(findings, DOCTOR_CRITICAL, "opensm_files", "correct the file", "%s",
                   error->text);
    struct doctor_site site = {config, files, ""};
    site.facts[config->self] = doctor_host_facts(config->opensm.binary);
    AUTO_KEY_FILES struct key_files keys = key_files_of_member(config, &files->options);
    atomic_bool never = false;
    struct discovery discovery = {key_files_open_port(&keys, error), .abort = &never};
    doctor_site_examine(&site, &discovery, error->text, findings);
    mad_port_close(discovery.port);
    return findings;
}

static bool daemon_answers(struct cli *cli)
{
    struct http_result result;
    cli_call(cli, (struct http_call){.url = "/healthz"}, &result);
    buf_free(&result.body);
    return result.status != 0;
}

json_t *cli_examine(struct cli *cli, struct error *error)
{
    if (cli_flag(cli, "from"))
        return examine_file(cli, error);
    if (!cli->url && !daemon_answers(cli)) {
        const struct config *config = cli_config(cli, error);
        if (config && config->fabric == FABRIC_ROCE)
            return FAIL_NULL(error, "with fabric: roce, the doctor needs smwardend to be running");
        return config ? examine_here(config, error) : NULL;
    }
    json_auto_t *task = cli_await_task(cli, "/v1/doctor", NULL, error);
    json_t *findings = json_object_get(json_object_get(task, "result"), "findings");
    if (task && !findings)
        error_set(error, "%s", json_get_text(task, "text"));
    return json_incref(findings);
}

static int run(struct cli *cli)
{
    struct error error;
    AUTO_BUF struct buf text = {0};
    json_t *findings = cli_examine(cli, &error);
    if (!findings) {
        cli_fail(cli, "%s", error.text);
        return EXIT_UNKNOWN;
    }
    json_auto_t *result = json_pack("{so}", "findings", findings);
    enum doctor_severity gravest = doctor_print(findings, &text);
    if (cli->json)
        cli_print_json(result);
    else
        fputs(buf_text(&text), stdout);
    return gravest == DOCTOR_CRITICAL ? 2 : gravest == DOCTOR_WARNING;
}

COMMAND(doctor_command) = {
    .name = "doctor",
    .group = GROUP_SETUP,
    .run = run,
    .on_all = ALL_SIDE_BY_SIDE,
    .usage_status = EXIT_UNKNOWN,
    .summary = "Look for risks in the fabric, the members and OpenSM's options.",
    .details = "Checks firmware and OpenSM versions, where the members are, oversubscription, "
               "credit loops, the spread of routes, OpenSM's options and competing services, and "
               "says what to do. It changes nothing, and works before the daemon's first start. "
               "Exits with 0, 1 for a warning, 2 for something critical, or 3 if it could not run.",
    .flags = (const struct flag[]){FROM_FLAG, NAME_MAP_FLAG, INCOMPLETE_FLAG, {0}}};
