/* Takes a scheduler's whole list of jobs, a slice at a time, so that the loop goes on. */
#include "state.h"

enum {
    SLICE_MS = 5,
    AT_ONCE = 4,
    USUAL_GRACE_SECONDS = 120,
    REFUSALS_LISTED = 100
};

struct reconciling {
    struct qos_service *service;
    struct request *request;
    struct timer *timer;
    const char *source, *scheduler;
    json_t *reports, *running, *refusals;
    size_t listed, next, removed;
    bool is_pruned;
    int refused;
    uint64_t loads;      /* of the table, at the start */
    int64_t spare_after; /* on clock_ms(): a job added since may be missing from the list */
};

/* One bad job does not keep the others out. */
static void take_report(struct reconciling *reconciling, json_t *report)
{
    AUTO_FREE char *id = NULL;
    struct error error;
    json_object_set(report, "source", json_object_get(reconciling->request->body, "source"));
    json_object_set(report, "scheduler", json_object_get(reconciling->request->body, "scheduler"));
    json_object_del(report, "class"); /* not the job token's to give */
    bool taken =
        qos_jobs_put(reconciling->service, reconciling->request, report, &id, &error) == 200;
    const char *name = id ?: json_get_text(report, "id");
    if (!taken && reconciling->refused++ < REFUSALS_LISTED)
        json_array_append_new(reconciling->refusals, json_textf("job %.64s: %s", name, error.text));
    json_object_clear(report);
}

/* Jobs that have ended go first, to make room. Returns false once all is done. */
static bool take_next(struct reconciling *reconciling)
{
    struct qos_service *service = reconciling->service;
    size_t count = json_array_size(reconciling->reports);
    if (reconciling->listed < count) {
        AUTO_FREE char *id =
            job_report_id(json_array_get(reconciling->reports, reconciling->listed++));
        AUTO_FREE char *key = job_table_key(&service->jobs.table, id, reconciling->scheduler);
        json_object_set(reconciling->running, key, json_true());
    } else if (!reconciling->is_pruned) {
        reconciling->is_pruned = true;
        reconciling->removed = job_table_prune(
            &service->jobs.table, reconciling->source, reconciling->scheduler, reconciling->running,
            qos_clock_now(service), clock_ms() - reconciling->spare_after);
    } else if (reconciling->next < count) {
        take_report(reconciling, json_array_get(reconciling->reports, reconciling->next++));
    } else {
        return false;
    }
    return true;
}

static void conclude(struct reconciling *reconciling)
{
    qos_acknowledge(reconciling->request,
                    json_pack("{si si si sO}", "running",
                              (int)reconciling->next - reconciling->refused, "removed",
                              (int)reconciling->removed, "refused", reconciling->refused,
                              "refusals", reconciling->refusals),
                    NULL);
}

static void take_slice(void *context)
{
    struct reconciling *reconciling = context;
    struct qos_service *service = reconciling->service;
    bool possible = qos_may_write(service) && service->jobs.loads == reconciling->loads;
    int64_t deadline = clock_ms() + SLICE_MS;
    while (possible && take_next(reconciling)) {
        if (clock_ms() >= deadline) {
            timer_start(reconciling->timer, 1);
            return;
        }
    }
    if (possible)
        conclude(reconciling);
    else
        refuse(reconciling->request, 503, "the leader changed meanwhile; try again");
    service->reconciling--;
    timer_free(reconciling->timer);
    json_decref(reconciling->running);
    json_decref(reconciling->refusals);
    free(reconciling);
}

static void begin(struct qos_service *service, struct request *request, const char *source,
                  json_t *reports, int grace_seconds)
{
    struct reconciling *reconciling = xcalloc(1, sizeof *reconciling);
    *reconciling =
        (struct reconciling){.service = service,
                             .request = request,
                             .timer = timer_new(service->node->loop, take_slice, reconciling),
                             .source = source,
                             .scheduler = json_get_text(request->body, "scheduler"),
                             .reports = reports,
                             .running = json_object(),
                             .refusals = json_array(),
                             .loads = service->jobs.loads,
                             .spare_after = clock_ms() - grace_seconds * INT64_C(1000)};
    service->reconciling++;
    timer_start(reconciling->timer, 0);
}

static void put_jobs(void *state, struct request *request)
{
    struct qos_service *service = state;
    const char *source, *scheduler;
    json_t *jobs;
    int grace = USUAL_GRACE_SECONDS;
    struct error error;
    if (!qos_admit(service, request))
        return;
    if (json_unpack(request->body, "{ss so s?s s?i !}", "source", &source, "jobs", &jobs,
                    "scheduler", &scheduler, "grace_seconds", &grace) != 0 ||
        !text_is_name(source, JOB_TRAIT_LONGEST) || !json_is_array(jobs) || grace < 0 ||
        json_array_size(jobs) > 10 * (size_t)JOB_LIMIT)
        refuse(request, 400,
               "expected {\"source\": NAME, \"jobs\": [at most %d jobs]}, and "
               "perhaps \"scheduler\" and \"grace_seconds\"",
               10 * JOB_LIMIT);
    else if (!qos_speaks_for(request, source, &error))
        refuse(request, 403, "%s", error.text);
    else if (job_reports_count_hosts(jobs) > JOB_TABLE_HOST_LIMIT)
        refuse(request, 400, "the jobs name more than the limit of %d hosts", JOB_TABLE_HOST_LIMIT);
    else if (service->reconciling == AT_ONCE)
        refuse(request, 503, "%d lists of jobs are being taken already; try again", AT_ONCE);
    else
        begin(service, request, source, jobs, grace);
}

ROUTES(&qos_service,
       {"PUT", "/v1/jobs", ACCESS_JOBS, put_jobs,
        "Report all of a scheduler's jobs, and drop its others: {source, scheduler, jobs, "
        "grace_seconds}.",
        BULK_MS});
