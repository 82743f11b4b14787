/* The leader's job table: writes, and answering them once they are safe. */
#include "state.h"

enum {
    HOSTS_WAIT_MS = 1000
};

/* A change that is made, and whose answer is waiting. */
struct qos_write {
    struct request *request;
    json_t *body;
    int waits;
    bool superseded;
};

static void end_wait(struct qos_write *write, const char *key, json_t *value)
{
    json_object_set_new(write->body, key, value);
    if (--write->waits)
        return;
    if (write->superseded)
        refuse(write->request, 503,
               "the leader or its jobs changed before this was safe, so it may not last; try "
               "again");
    else
        reply_json(write->request, json_incref(write->body));
    json_decref(write->body);
    free(write);
}

static void on_ended(struct write_outcome outcome, void *context)
{
    struct qos_write *write = context;
    write->superseded = outcome.end == WRITE_SUPERSEDED;
    json_object_set_new(write->body, "saved", json_boolean(outcome.saved));
    end_wait(write, "replicated", json_boolean(outcome.replicated));
}

static void on_delivered(const char *behind, void *write)
{
    end_wait(write, "hosts_behind", json_text(behind));
}

void qos_acknowledge(struct request *request, json_t *body, const char *hosts)
{
    struct qos_service *service = node_state_of(request->node, &qos_service);
    struct qos_write *write = xcalloc(1, sizeof *write);
    *write = (struct qos_write){request, body, hosts && service->publisher ? 2 : 1};
    if (write->waits > 1)
        publisher_await(service->publisher, hosts, HOSTS_WAIT_MS, on_delivered, write);
    job_store_await(&service->jobs, on_ended, write);
}

static json_t *describe_class(const struct qos_service *service, size_t index)
{
    const struct qos_class *class = &service->plan.classes.items[index];
    return json_pack("{ss si}", "class", class->name, "sl", class->sl);
}

static json_t *describe(json_t *record, json_t *class)
{
    json_t *object = json_copy(record);
    json_object_del(object, "stamp");
    json_object_update(object, class);
    return object;
}

static void acknowledge_job(const struct qos_service *service, struct request *request,
                            const char *id)
{
    const struct job *job = job_table_find(&service->jobs.table, id);
    const char *obstacle = qos_obstacle(service);
    json_auto_t *class = describe_class(service, job->class);
    json_t *body = describe(job->record, class);
    json_object_set_new(body, "recoloring", json_boolean(!obstacle));
    if (obstacle)
        json_object_set_new(body, "reason", json_text(obstacle));
    qos_acknowledge(request, body, job->hosts);
}

int64_t qos_count_miscolored(const struct qos_service *service, const struct job *job)
{
    int64_t pods = job_count_miscolored(job->record, service->plan.classes.items[job->class].sl,
                                        service->plan.sl_mask);
    return pods && !qos_obstacle(service) ? pods : 0;
}

bool qos_speaks_for(const struct request *request, const char *source, struct error *error)
{
    const char *own = request->granted.source;
    return !*own || text_equal(own, source) ||
           FAIL(error,
                "this token speaks only for %s; a member makes one for %s with: smwarden token "
                "jobs %s",
                own, source, source);
}

bool qos_shows_job(const struct request *request, const struct job *job)
{
    return request_may(request, ACCESS_READ) ||
           qos_speaks_for(request, json_get_text(job->record, "source"), NULL);
}

static bool may_change(const struct qos_service *service, const struct request *request,
                       const char *id, struct error *error)
{
    const struct job *job = job_table_find(&service->jobs.table, id);
    return !job || qos_speaks_for(request, json_get_text(job->record, "source"), error) ||
           FAIL(error, "job %s belongs to another source than %s", id, request->granted.source);
}

/* A report that names no source has its token's, or else keeps the one that the job had. */
static void assume_source(const struct qos_service *service, const struct request *request,
                          json_t *record)
{
    const struct job *known = job_table_find(&service->jobs.table, json_get_text(record, "id"));
    const char *source = request->granted.source;
    if (!*source && known)
        source = json_get_text(known->record, "source");
    if (*source && !json_object_get(record, "source"))
        json_object_set_new(record, "source", json_string(source));
}

unsigned qos_jobs_put(struct qos_service *service, const struct request *request,
                      const json_t *report, char **id, struct error *error)
{
    json_auto_t *job =
        job_from_request(report, qos_clock_now(service), service->node->config->qos.job_ttl, error);
    if (!job)
        return 400;
    *id = job_table_key(&service->jobs.table, json_get_text(job, "id"),
                        json_get_text(job, "scheduler"));
    if (!job_id_check(*id, error))
        return 400;
    json_object_set_new(job, "id", json_string(*id));
    assume_source(service, request, job);
    if (!qos_speaks_for(request, json_get_text(job, "source"), error) ||
        !may_change(service, request, *id, error))
        return 403;
    return job_table_put(&service->jobs.table, job, error) ? 200 : 409;
}

static void post_job(void *service, struct request *request)
{
    AUTO_FREE char *id = NULL;
    struct error error;
    if (text_equal(request->path, "/v1/jobs") && json_object_get(request->body, "class")) {
        refuse(
            request, 403,
            "rules choose the class here; an administrator can POST the job to /v1/qos/overrides");
        return;
    }
    if (!(json_object_get(request->body, "class") ? qos_admit_coloring : qos_admit)(service,
                                                                                    request))
        return;
    unsigned status = qos_jobs_put(service, request, request->body, &id, &error);
    if (status == 200)
        acknowledge_job(service, request, id);
    else
        refuse(request, status, "%s", error.text);
}

static void delete_job(void *state, struct request *request)
{
    struct qos_service *service = state;
    AUTO_FREE char *id = job_table_key(&service->jobs.table, request_subject(request),
                                       request_parameter(request, "scheduler") ?: "");
    struct error error;
    if (!job_id_check(id, &error))
        refuse(request, 400, "%s", error.text);
    else if (!qos_admit(service, request))
        return;
    else if (!may_change(service, request, id, &error))
        refuse(request, 403, "%s", error.text);
    else
        qos_acknowledge(
            request,
            json_pack("{ss sb}", "id", id, "removed",
                      job_table_remove(&service->jobs.table, id, qos_clock_now(service))),
            NULL);
}

static void put_override(void *state, struct request *request)
{
    struct qos_service *service = state;
    const char *id = request_subject(request), *class = json_get_text(request->body, "class");
    struct error error = {"\"class\" must name a class, or be \"auto\""};
    if (!qos_admit_coloring(service, request))
        return;
    if (!*class ||
        !job_table_override(&service->jobs.table, id, text_equal(class, "auto") ? "" : class,
                            qos_clock_now(service), &error)) {
        refuse(request, job_table_find(&service->jobs.table, id) ? 400 : 404, "%s", error.text);
        return;
    }
    journal_add(service->node->journal, LOG_INFO, "qos", NULL,
                "an operator set the class of job %s to %s", id, class);
    acknowledge_job(service, request, id);
}

/* Each job's record is followed by its class. */
static void write_list(struct request *request, const struct run *run, json_t *pairs)
{
    json_t *jobs = json_array();
    for (size_t i = 0; i < json_array_size(pairs); i += 2)
        json_array_append_new(jobs,
                              describe(json_array_get(pairs, i), json_array_get(pairs, i + 1)));
    reply_json(request, json_pack("{so}", "jobs", jobs));
}

static void get_jobs(void *state, struct request *request)
{
    const struct qos_service *service = state;
    if (!qos_admit(service, request))
        return;
    json_t *classes = json_array(), *pairs = json_array();
    for (size_t i = 0; i < service->plan.classes.count; i++)
        json_array_append_new(classes, describe_class(service, i));
    LIST_EACH(job, &service->jobs.table) {
        if (!qos_shows_job(request, *job))
            continue;
        json_array_append(pairs, (*job)->record);
        json_t *class = json_array_get(classes, (*job)->class);
        int64_t miscolored = qos_count_miscolored(service, *job);
        json_array_append_new(pairs, miscolored ? json_copy(class) : json_incref(class));
        if (miscolored)
            json_object_set_new(json_array_get(pairs, json_array_size(pairs) - 1),
                                "miscolored_pods", json_integer(miscolored));
    }
    json_decref(classes); /* so that the thread alone has them */
    request_defer(request, write_list, pairs);
}

void qos_jobs_expire(struct qos_service *service)
{
    size_t count = job_table_expire(&service->jobs.table, qos_clock_now(service));
    if (count)
        journal_add(service->node->journal, LOG_INFO, "qos", NULL,
                    "jobs that expired with no end reported: %zu", count);
}

ROUTES(&qos_service,
       {"GET", "/v1/jobs", ACCESS_READ_OR_JOBS, get_jobs, "The jobs and their classes.", BULK_MS},
       {"POST", "/v1/jobs", ACCESS_JOBS, post_job,
        "Report a job: {id, hosts, gpus, kind, partition, qos, account, namespace, queue, source, "
        "scheduler, ttl_seconds, held, placed_gpus, undersized, unsized}.",
        QUICK_MS},
       {"DELETE", "/v1/jobs/", ACCESS_JOBS, delete_job,
        "Report the end of the job with this ID. Takes ?scheduler=NAME.", QUICK_MS,
        .raw_body = true},
       {"POST", "/v1/qos/overrides", ACCESS_ADMIN, post_job,
        "Report a job, with a {class} that overrides the rules.", QUICK_MS},
       {"PUT", "/v1/qos/overrides/", ACCESS_ADMIN, put_override,
        "Set the class of the job with this ID: {class}, which may be \"auto\".", QUICK_MS});
