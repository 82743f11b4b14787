/* job add, remove, class, list and slurm */
#include "cli.h"
#include "qos.h"

#include "smwarden/base/child.h"
#include "smwarden/qos/jobs.h"
#include "smwarden/qos/slurm.h"

#include <stdio.h>

enum {
    SQUEUE_TIMEOUT_MS = 30000,
    PROLOG_SQUEUE_MS = 2000, /* the hook gives each member 3 s */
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
    const char *id = cli->arguments.items[0], *scheduler = cli_flag(cli, "scheduler");
    AUTO_BUF struct buf path = {0};
    struct error error;
    if (!job_id_check(id, &error))
        return cli_fail(cli, "%s", error.text);
    buf_printf(&path, "/v1/jobs/%s%s", id, scheduler ? "?" : "");
    if (scheduler)
        query_add(&path, "scheduler", scheduler);
    return send_change(cli, "DELETE", path.data, NULL, NULL);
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

/* The caller frees what it printed. */
static char *run_slurm_tool(const char *const *argv, int64_t timeout_ms, struct error *error)
{
    CLEANUP(child_result_free) struct child_result result = {0};
    struct child_command command = {
        .argv = argv, .timeout_ms = timeout_ms, .output_limit = SQUEUE_OUTPUT_LIMIT};
    if (!child_run(&command, &result, error))
        return NULL;
    if (!result.status)
        return buf_take(&result.output);
    AUTO_FREE char *said = buf_take(&result.errors);
    return FAIL_NULL(error, "%s failed: %s", argv[0], text_trim(said));
}

/* Tells this cluster's jobs from those of another on the subnet. NULL if its name cannot be had. */
static json_t *name_cluster(void)
{
    const char *name = getenv("SLURM_CLUSTER_NAME");
    char found[JOB_SCHEDULER_LONGEST + 2] = "";
    AUTO_FREE char *settings =
        name ? NULL
             : run_slurm_tool((const char *[]){"scontrol", "show", "config", NULL},
                              SQUEUE_TIMEOUT_MS, NULL);
    sscanf(strstr(settings ?: "", "\nClusterName ") ?: "", " ClusterName = %41s", found);
    return text_is_name(name ?: found, JOB_SCHEDULER_LONGEST) ? json_string(name ?: found) : NULL;
}

static json_t *ask_slurm(const char *id, int64_t timeout_ms, struct error *error)
{
    static const char format[] = "--Format=" SLURM_SQUEUE_FORMAT;
    const char *argv[] = {"squeue", "--all", "--noheader", format, id ? "--jobs" : NULL, id, NULL};
    AUTO_FREE char *said =
        !id || job_id_check(id, error) ? run_slurm_tool(argv, timeout_ms, error) : NULL;
    return said ? slurm_read_jobs(said, SLURM_SOURCE, error) : NULL;
}

static json_t *ask_for_job(const char *id, int64_t timeout_ms, struct error *error)
{
    json_auto_t *jobs = ask_slurm(id, timeout_ms, error);
    /* The ID of an array's last task also brings its siblings. */
    JSON_EACH(job, jobs)
        if (text_equal(json_get_text(job, "id"), id))
            return json_incref(job);
    return jobs ? FAIL_NULL(error, "Slurm has given job %s no nodes", id) : NULL;
}

/* Whether the job's class rests on its count of GPUs. */
static bool size_decides(const json_t *qos, const json_t *job)
{
    AUTO_FREE struct qos_policy *policy = xcalloc(1, sizeof *policy);
    const char *traits[JOB_TRAITS];
    for (int trait = 0; trait < JOB_TRAITS; trait++)
        traits[trait] = json_get_text(job, job_trait_names[trait]);
    return qos_classes_from_json(json_object_get(qos, "classes"), &policy->classes, NULL) &&
           qos_rules_from_json(json_object_get(qos, "rules"), policy, NULL) &&
           qos_find_rule(policy, json_get_int(job, "gpus"), traits) !=
               qos_find_rule(policy, 0, traits);
}

/* An estimate that squeue cannot confirm earns no class. */
static json_t *estimate_job(struct cli *cli, const char *id, const char *gpus_per_node,
                            struct error *error)
{
    uint64_t count;
    if (!text_to_u64(gpus_per_node, &count) || count > JOB_GPU_LIMIT)
        return FAIL_NULL(error, "--gpus-per-node takes a whole number up to %d", JOB_GPU_LIMIT);
    json_auto_t *job = slurm_prolog_job(id, (int64_t)count, error);
    json_auto_t *qos = job ? cli_request(cli, "GET", "/v1/qos", NULL, error) : NULL;
    if (!qos || !size_decides(qos, job))
        return qos ? json_incref(job) : NULL;
    json_t *exact = ask_for_job(id, PROLOG_SQUEUE_MS, error);
    if (exact)
        return exact;
    json_object_set_new(job, "gpus", json_integer(0));
    json_object_set_new(job, "unsized", json_textf("%.*s", JOB_UNSIZED_LONGEST, error->text));
    return json_incref(job);
}

static int run_slurm(struct cli *cli)
{
    const char *id = cli->arguments.count ? cli->arguments.items[0] : NULL;
    const char *gpus_per_node = cli_flag(cli, "gpus-per-node");
    struct error error;
    if (gpus_per_node && !id)
        return cli_fail(cli, "--gpus-per-node needs a job's ID");
    json_t *found = gpus_per_node ? estimate_job(cli, id, gpus_per_node, &error)
                    : id          ? ask_for_job(id, SQUEUE_TIMEOUT_MS, &error)
                                  : ask_slurm(NULL, SQUEUE_TIMEOUT_MS, &error);
    if (!found)
        return cli_fail(cli, "%s", error.text);
    json_t *body = id ? found : json_pack("{ss so}", "source", SLURM_SOURCE, "jobs", found);
    json_object_set_new(body, "scheduler", name_cluster());
    return send_change(cli, id ? "POST" : "PUT", "/v1/jobs", NULL, body);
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

COMMAND(remove_command) = {
    "job remove",
    "ID",
    GROUP_QOS,
    "Report a job's end",
    .flags = (const struct flag[]){{"scheduler", "NAME",
                                    "Its Slurm cluster, where several share the subnet"},
                                   {0}},
    .run = run_remove};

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
     "In a PrologSlurmctld: count N GPUs a node, and ask squeue only if that decides its class"},
    {0}};

COMMAND(slurm_command) = {"job slurm",
                          "[ID]",
                          GROUP_QOS,
                          "Report jobs as Slurm's squeue shows them",
                          "With an ID, reports that job. Without, reports every running job, and "
                          "removes this cluster's jobs "
                          "that have ended, except those first reported in the last two minutes.",
                          slurm_flags,
                          .run = run_slurm};
