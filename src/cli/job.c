/* job add, remove, class, list and slurm */
#include "cli.h"
#include "qos.h"

#include "smwarden/base/child.h"
#include "smwarden/qos/jobs.h"
#include "smwarden/qos/slurm.h"

#include <stdio.h>

enum {
    SQUEUE_TIMEOUT_MS = 30000,
    SQUEUE_OUTPUT_LIMIT = 64 << 20
};

static void print_outcome(const json_t *reply)
{
    if (json_object_get(reply, "class"))
        printf("Job %s is in class %s (SL%" PRId64 ").\n", json_get_text(reply, "id"),
               json_get_text(reply, "class"), json_get_int(reply, "sl"));
    else if (json_object_get(reply, "id"))
        printf("Job %s %s.\n", json_get_text(reply, "id"),
               json_get_bool(reply, "removed") ? "is removed" : "was not known");
    else
        printf("%s running; removed %" PRId64 " that had ended.\n",
               text_count(json_get_int(reply, "running"), "job").text,
               json_get_int(reply, "removed"));
    JSON_EACH(refusal, json_object_get(reply, "refusals"))
        printf("Refused %s\n", json_string_value(refusal) ?: "");
    if (*json_get_text(reply, "reason"))
        printf("Jobs are NOT recolored: %s.\n", json_get_text(reply, "reason"));
    if (*json_get_text(reply, "hosts_behind"))
        printf("Not yet confirmed by: %s\n", json_get_text(reply, "hosts_behind"));
    if (!json_get_bool(reply, "replicated"))
        puts("UNREPLICATED: no standby has this yet, so a failover would lose it.");
    if (json_is_false(json_object_get(reply, "saved")))
        puts("UNSAVED: this is not on the leader's disk; see smwarden status.");
}

/* `id`, if given, ends the path. Takes over `body`. */
static int send_change(struct cli *cli, const char *method, const char *path, const char *id,
                       json_t *body)
{
    struct error error;
    if (id && !job_id_check(id, &error)) {
        json_decref(body);
        return cli_fail(cli, "%s", error.text);
    }
    AUTO_FREE char *whole = xasprintf("%s%s", path, id ?: "");
    json_auto_t *reply = json_object_get(body, "jobs")
                             ? qos_request(cli, method, whole, body, NULL, &error)
                             : cli_request(cli, method, whole, body, &error);
    if (!reply)
        return cli_fail(cli, "%s", error.text);
    (cli->json ? cli_print_json : print_outcome)(reply);
    return json_get_int(reply, "refused") > 0;
}

static int run_add(struct cli *cli)
{
    const char *gpus = cli_flag(cli, "gpus"), *ttl = cli_flag(cli, "ttl");
    uint64_t count = 0;
    int64_t ttl_ms = 0;
    if (!cli_flag(cli, "hosts"))
        return cli_fail(cli, "job add needs --hosts, such as --hosts 'gpu[001-128]'");
    if (gpus && (!text_to_u64(gpus, &count) || count > JOB_GPU_LIMIT))
        return cli_fail(cli, "--gpus takes a whole number up to %d", JOB_GPU_LIMIT);
    if (ttl && !text_to_duration(ttl, &ttl_ms))
        return cli_fail(cli, "--ttl takes a time such as 90m or 7d");
    json_t *hosts = json_array();
    json_t *job = json_pack("{so sI so}", "id", json_text(cli->arguments.items[0]), "gpus",
                            (json_int_t)count, "hosts", hosts);
    LIST_EACH(flag, &cli->flags)
        if (text_equal(flag->name, "hosts"))
            json_array_append_new(hosts, json_text(flag->value));
    for (int trait = 0; trait < JOB_TRAITS; trait++)
        if (cli_flag(cli, job_trait_names[trait]))
            json_object_set_new(job, job_trait_names[trait],
                                json_text(cli_flag(cli, job_trait_names[trait])));
    if (cli_flag(cli, "source"))
        json_object_set_new(job, "source", json_text(cli_flag(cli, "source")));
    if (ttl)
        json_object_set_new(job, "ttl_seconds", json_integer(ttl_ms / 1000));
    if (!cli_flag(cli, "class"))
        return send_change(cli, "POST", "/v1/jobs", NULL, job);
    json_object_set_new(job, "class", json_text(cli_flag(cli, "class")));
    return send_change(cli, "POST", "/v1/qos/overrides", NULL, job);
}

static int run_remove(struct cli *cli)
{
    return send_change(cli, "DELETE", "/v1/jobs/", cli->arguments.items[0], NULL);
}

static int run_class(struct cli *cli)
{
    return send_change(cli, "PUT", "/v1/qos/overrides/", cli->arguments.items[0],
                       json_pack("{so}", "class", json_text(cli->arguments.items[1])));
}

static int run_list(struct cli *cli)
{
    struct error error;
    json_auto_t *reply = cli_request(cli, "GET", "/v1/jobs", NULL, &error);
    if (!reply)
        return cli_fail(cli, "%s", error.text);
    if (cli->json)
        cli_print_json(reply);
    else
        qos_print_jobs(cli, reply);
    return EXIT_SUCCESS;
}

static json_t *ask_slurm(const char *id, struct error *error)
{
    static const char format[] = "--Format=" SLURM_SQUEUE_FORMAT;
    const char *argv[] = {"squeue", "--all", "--noheader", format, id ? "--jobs" : NULL, id, NULL};
    CLEANUP(child_result_free) struct child_result result = {0};
    struct child_command command = {
        .argv = argv, .timeout_ms = SQUEUE_TIMEOUT_MS, .output_limit = SQUEUE_OUTPUT_LIMIT};
    if ((id && !job_id_check(id, error)) || !child_run(&command, &result, error))
        return NULL;
    AUTO_FREE char *said = buf_take(result.status ? &result.errors : &result.output);
    return result.status ? FAIL_NULL(error, "squeue failed: %s", text_trim(said))
                         : slurm_read_jobs(said, SLURM_SOURCE, error);
}

static int report_from_prolog(struct cli *cli, const char *id, const char *gpus_per_node)
{
    uint64_t count;
    struct error error;
    if (!id)
        return cli_fail(cli, "--gpus-per-node needs a job's ID");
    if (!text_to_u64(gpus_per_node, &count) || count > JOB_GPU_LIMIT)
        return cli_fail(cli, "--gpus-per-node takes a whole number up to %d", JOB_GPU_LIMIT);
    json_t *job = slurm_prolog_job(id, (int64_t)count, &error);
    return job ? send_change(cli, "POST", "/v1/jobs", NULL, job) : cli_fail(cli, "%s", error.text);
}

static int run_slurm(struct cli *cli)
{
    const char *id = cli->arguments.count ? cli->arguments.items[0] : NULL;
    if (cli_flag(cli, "gpus-per-node"))
        return report_from_prolog(cli, id, cli_flag(cli, "gpus-per-node"));
    struct error error;
    json_auto_t *jobs = ask_slurm(id, &error);
    if (!jobs)
        return cli_fail(cli, "%s", error.text);
    if (!id)
        return send_change(cli, "PUT", "/v1/jobs", NULL,
                           json_pack("{ss sO}", "source", SLURM_SOURCE, "jobs", jobs));
    /* The ID of an array's last task also brings its siblings. */
    JSON_EACH(job, jobs)
        if (text_equal(json_get_text(job, "id"), id))
            return send_change(cli, "POST", "/v1/jobs", NULL, json_incref(job));
    return cli_fail(cli, "Slurm has given job %s no nodes", id);
}

static const struct flag add_flags[] = {
    {"hosts", "LIST", "Its hosts, such as gpu[001-128]; required, and may be repeated"},
    {"gpus", "N", "Its GPUs in all"},
    {"kind", "TEXT", "Its kind, such as training or inference"},
    {"partition", "NAME", "Its scheduler partition"},
    {"qos", "NAME", "Its scheduler QOS"},
    {"account", "NAME", "Its account"},
    {"namespace", "NAME", "Its Kubernetes namespace"},
    {"queue", "NAME", "Its Kubernetes queue"},
    {"source", "NAME", "The scheduler whose token may change or end it, such as slurm"},
    {"class", "NAME", "Give it this class, whatever the rules say"},
    {"ttl", "TIME", "Forget it after this long, in place of qos.job_ttl"},
    {0}};

COMMAND(add_command) = {
    "job add",
    "ID",
    GROUP_QOS,
    "Report a job, which the rules then put in a class",
    "Replaces a job with the same ID. Any member forwards it to the leader. Returns once a standby "
    "and the job's hosts have it, or says which do not.",
    add_flags,
    .run = run_add};

COMMAND(remove_command) = {"job remove", "ID", GROUP_QOS, "Report a job's end", .run = run_remove};

COMMAND(class_command) = {
    "job class",
    "ID CLASS",
    GROUP_QOS,
    "Override the rules for one job",
    "The class auto goes back to the rules. Processes that are already running keep their SL.",
    .run = run_class};

COMMAND(list_command) = {
    "job list",      NULL,
    GROUP_QOS,       "List the jobs and their classes",
    .run = run_list, .merging = &(const struct merging){qos_print_jobs, "jobs"}};

static const struct flag slurm_flags[] = {
    {"gpus-per-node", "N",
     "In a PrologSlurmctld: read its variables, not squeue, and count N GPUs a node"},
    {0}};

COMMAND(slurm_command) = {
    "job slurm",
    "[ID]",
    GROUP_QOS,
    "Report jobs as Slurm's squeue shows them",
    "With an ID, reports that job. Without, reports every running job, and removes the Slurm jobs "
    "that have ended, except those first reported in the last two minutes.",
    slurm_flags,
    .run = run_slurm};
