/* The leader's job table: writes, and answering them once they are safe. */
#include "qos_service.h"

#include "smwarden/base/clock.h"

enum {
    STANDBY_WAIT_MS = 1500,
    HOSTS_WAIT_MS = 1000,
    /* Writing the table out takes longer the larger it is, so more writes then share one. */
    TABLE_BYTES_PER_MS = 20000,
    USUAL_GRACE_SECONDS = 120,
    REFUSALS_LISTED = 100
};

/* A change that is made, and whose answer is waiting. */
struct qos_write {
    struct qos_call *call;
    json_t *reply;
    int waits;
};

static void end_wait(struct qos_write *write, const char *key, json_t *value)
{
    json_object_set_new(write->reply, key, value);
    if (--write->waits)
        return;
    qos_reply(write->call, 200, write->reply);
    free(write);
}

static void on_safe(struct replica_safety safety, void *context)
{
    struct qos_write *write = context;
    json_object_set_new(write->reply, "saved", json_boolean(safety.saved));
    end_wait(write, "replicated", json_boolean(safety.replicated));
}

static void on_delivered(const char *behind, void *write)
{
    end_wait(write, "hosts_behind", json_text(behind));
}

void qos_jobs_commit(void *context)
{
    struct qos_service *service = context;
    timer_stop(service->commit);
    if (service->leading) {
        struct buf text = {0};
        buf_puts(&text, QOS_STATE_PREFIX "\"jobs\":");
        job_table_write(&service->jobs, &text);
        buf_puts(&text, "}\n");
        replica_publish(service->jobs_replica, node_epoch(service->node), blob_new(&text));
    }
    LIST_EACH(write, &service->uncommitted) {
        if (service->leading)
            replica_await(service->jobs_replica, STANDBY_WAIT_MS, on_safe, *write);
        else
            on_safe((struct replica_safety){0}, *write);
    }
    service->uncommitted.count = 0;
}

void qos_jobs_commit_soon(struct qos_service *service)
{
    timer_start_by(service->commit, (int64_t)(service->jobs.text_size / TABLE_BYTES_PER_MS));
}

/* Answers once a standby and our disk have the change, and `hosts` (which may be NULL) have the
 * document. */
static void acknowledge(struct qos_call *call, json_t *reply, const char *hosts)
{
    struct qos_service *service = call->service;
    struct qos_write *write = *LIST_ADD(&service->uncommitted) = xcalloc(1, sizeof *write);
    *write = (struct qos_write){call, reply, hosts ? 2 : 1};
    if (hosts)
        publisher_await(service->publisher, hosts, HOSTS_WAIT_MS, on_delivered, write);
    qos_jobs_commit_soon(service);
}

static json_t *describe(const struct qos_service *service, const struct job *job)
{
    const struct qos_class *class = &service->plan.classes.items[job->class];
    json_t *object = job_to_json(job);
    json_object_set_new(object, "class", json_string(class->name));
    json_object_set_new(object, "sl", json_integer(class->sl));
    return object;
}

static void acknowledge_job(struct qos_call *call, const char *id)
{
    const struct job *job = job_table_find(&call->service->jobs, id);
    const char *obstacle = qos_obstacle(call->service);
    json_t *reply = describe(call->service, job);
    json_object_set_new(reply, "recoloring", json_boolean(!obstacle));
    if (obstacle)
        json_object_set_new(reply, "reason", json_text(obstacle));
    acknowledge(call, reply, job->hosts);
}

/* Returns the HTTP status. `*id` is set, for the caller to free, if the report could be read. */
static unsigned put(struct qos_service *service, const json_t *report, char **id,
                    struct error *error)
{
    struct job *job =
        job_from_request(report, qos_clock_now(service), service->node->config->qos.job_ttl, error);
    if (!job)
        return 400;
    *id = xstrdup(job->id);
    return job_table_put(&service->jobs, job, error) ? 200 : 409;
}

void qos_add(struct qos_call *call)
{
    AUTO_FREE char *id = NULL;
    struct error error;
    unsigned status = put(call->service, call->arguments, &id, &error);
    if (status == 200)
        acknowledge_job(call, id);
    else
        qos_refuse(call, status, "%s", error.text);
}

void qos_remove(struct qos_call *call)
{
    const char *id = json_get_text(call->arguments, "id");
    struct error error;
    if (!job_id_check(id, &error)) {
        qos_refuse(call, 400, "%s", error.text);
        return;
    }
    bool removed = job_table_remove(&call->service->jobs, id);
    acknowledge(call, json_pack("{ss sb}", "id", id, "removed", removed), NULL);
}

void qos_override(struct qos_call *call)
{
    struct qos_service *service = call->service;
    const char *id = json_get_text(call->arguments, "id");
    const char *class = json_get_text(call->arguments, "class");
    struct error error = {"\"class\" must name a class, or be \"auto\""};
    if (!*class ||
        !job_table_override(&service->jobs, id, text_equal(class, "auto") ? "" : class, &error)) {
        qos_refuse(call, job_table_find(&service->jobs, id) ? 400 : 404, "%s", error.text);
        return;
    }
    journal_add(service->node->journal, LOG_INFO, "qos", NULL,
                "an operator set the class of job %s to %s", id, class);
    acknowledge_job(call, id);
}

/* One bad job does not keep the others out. Returns how many were refused. */
static int put_all(struct qos_call *call, json_t *running, json_t *refusals)
{
    size_t index;
    json_t *report;
    int refused = 0;
    json_array_foreach(json_object_get(call->arguments, "jobs"), index, report) {
        AUTO_FREE char *id = NULL;
        struct error error;
        json_object_set(report, "source", json_object_get(call->arguments, "source"));
        json_object_del(report, "class"); /* not the job token's to give */
        bool taken = put(call->service, report, &id, &error) == 200;
        const char *name = id ?: json_get_text(report, "id");
        json_object_set_new(running, name, json_true());
        if (!taken && refused++ < REFUSALS_LISTED)
            json_array_append_new(refusals, json_textf("job %.64s: %s", name, error.text));
    }
    return refused;
}

void qos_reconcile(struct qos_call *call)
{
    const char *source;
    json_t *jobs;
    int grace = USUAL_GRACE_SECONDS;
    if (json_unpack(call->arguments, "{ss so s?i !}", "source", &source, "jobs", &jobs,
                    "grace_seconds", &grace) != 0 ||
        !text_is_name(source, JOB_TRAIT_LONGEST) || !json_is_array(jobs) || grace < 0 ||
        json_array_size(jobs) > 10 * (size_t)JOB_LIMIT) {
        qos_refuse(call, 400,
                   "expected {\"source\": NAME, \"jobs\": [at most %d jobs]}, and "
                   "perhaps \"grace_seconds\"",
                   10 * JOB_LIMIT);
        return;
    }
    if (job_reports_count_hosts(jobs) > JOB_TABLE_HOST_LIMIT) {
        qos_refuse(call, 400, "the jobs name more than the limit of %d hosts",
                   JOB_TABLE_HOST_LIMIT);
        return;
    }
    json_auto_t *running = json_object();
    json_t *refusals = json_array();
    int refused = put_all(call, running, refusals);
    size_t removed = job_table_prune(&call->service->jobs, source, running,
                                     qos_clock_now(call->service) - grace * INT64_C(1000));
    acknowledge(call,
                json_pack("{si si si so}", "running", (int)json_array_size(jobs) - refused,
                          "removed", (int)removed, "refused", refused, "refusals", refusals),
                NULL);
}

void qos_list_jobs(struct qos_call *call)
{
    json_t *jobs = json_array();
    LIST_EACH(job, &call->service->jobs)
        json_array_append_new(jobs, describe(call->service, *job));
    qos_reply(call, 200, json_pack("{so}", "jobs", jobs));
}

void qos_jobs_expire(struct qos_service *service)
{
    size_t count = job_table_expire(&service->jobs, qos_clock_now(service));
    if (!count)
        return;
    journal_add(service->node->journal, LOG_INFO, "qos", NULL,
                "jobs that expired with no end reported: %zu", count);
    qos_jobs_commit_soon(service);
}

void qos_jobs_load(struct qos_service *service)
{
    json_auto_t *stored = replica_json(service->jobs_replica);
    job_table_clear(&service->jobs);
    job_table_load(&service->jobs, json_object_get(stored, "jobs"));
}
