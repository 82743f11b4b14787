/* The leader is always given the whole list, which it takes in place of our last. So a report that
 * is lost or repeated, or goes to a new leader, neither loses a job nor doubles one. */
#include "members.h"
#include "owners.h"
#include "parts.h"
#include "smwarden/base/clock.h"
#include "smwarden/base/hostlist.h"
#include "smwarden/kube/mirror.h"

#define PART "jobs"

enum {
    OWNER_AGE_MS = 5 * 60 * 1000,
    /* However busy the cluster, reports take at most one part in this of our and the leader's
     * time. */
    PACE = 5
};

struct jobs {
    struct kube *kube;
    struct mirror *pods;
    struct owners *owners;
    struct timer *timer;
    /* By ID, what was last found; null for a job that was there before us and is not known yet. */
    json_t *reports;
    bool taken; /* the leader has those */
    bool sending, again;
    int64_t began, rests_until, refresh_at;
};

static void request_report(void *context)
{
    struct jobs *jobs = context;
    if (jobs->sending)
        jobs->again = true;
    else
        timer_start_by(jobs->timer, MAX(jobs->rests_until - clock_ms(), KUBE_GATHER_MS));
}

static json_t *reduce_pod(const json_t *pod, void *context)
{
    const struct jobs *jobs = context;
    return workload_claim(pod, &jobs->kube->options.gpu_resources);
}

/* Where a job's Pods disagree, the one that makes it largest speaks for it. */
static void add_pod(json_t *report, const json_t *claim, const struct workload *workload)
{
    const char *node = json_get_text(claim, "node");
    if (text_is_name(node, HOSTLIST_LONGEST_NAME))
        json_object_set(json_object_get(report, "hosts"), node, json_true());
    if (json_object_get(report, "gpus") && workload->gpus <= json_get_int(report, "gpus"))
        return;
    json_object_set_new(report, "gpus", json_integer(workload->gpus));
    for (int trait = 0; trait < JOB_TRAITS; trait++)
        if (*workload->traits[trait])
            json_object_set_new(report, job_trait_names[trait], json_text(workload->traits[trait]));
        else
            json_object_del(report, job_trait_names[trait]);
}

static void compress_hosts(json_t *report)
{
    AUTO_HOSTLIST struct hostlist hosts = {0};
    AUTO_BUF struct buf text = {0};
    const char *host;
    const json_t *unused;
    json_object_foreach(json_object_get(report, "hosts"), host, unused)
        hostlist_add(&hosts, host);
    hostlist_compress(&hosts, &text);
    json_object_set_new(report, "hosts", json_text(buf_text(&text)));
}

/* The IDs of jobs whose size is not known yet become keys of `unknown`. */
static json_t *gather(struct jobs *jobs, json_t *unknown)
{
    json_t *reports = json_object(), *claim, *report;
    const char *key;
    json_object_foreach(mirror_items(jobs->pods), key, claim) {
        const char *id = json_get_text(claim, "id");
        struct workload workload;
        if (owners_resolve(jobs->owners, claim, &workload) == OWNERS_UNKNOWN)
            json_object_set(unknown, id, json_null());
        if (!json_object_get(reports, id))
            json_object_set_new(reports, id, json_pack("{ss s{}}", "id", id, "hosts"));
        add_pod(json_object_get(reports, id), claim, &workload);
    }
    json_object_foreach(reports, key, report)
        compress_hosts(report);
    return reports;
}

/* A job of unknown size keeps its last report, or waits if it is new. Returns false if the leader
 * may have one from before our start, which must be neither dropped nor shrunk. */
static bool update_reports(struct jobs *jobs)
{
    json_auto_t *unknown = json_object();
    json_t *reports = gather(jobs, unknown), *unused;
    const char *id;
    bool whole = true;
    json_object_foreach(unknown, id, unused) {
        json_t *last = jobs->reports ? json_object_get(jobs->reports, id) : json_null();
        if (last)
            json_object_set(reports, id, last);
        else
            json_object_del(reports, id);
        whole &= !json_is_null(last);
    }
    jobs->taken &= json_equal(reports, jobs->reports);
    json_decref(jobs->reports);
    jobs->reports = reports;
    if (json_object_size(unknown))
        timer_start_by(jobs->timer, KUBE_RETRY_MS);
    return whole;
}

static void on_answer(const struct buf *body, const char *failure, void *context)
{
    struct jobs *jobs = context;
    struct kube *kube = jobs->kube;
    json_auto_t *answer = members_object(kube, PART, body, failure);
    int64_t now = clock_ms(), interval = kube->options.interval_ms;
    jobs->sending = false;
    jobs->taken = answer;
    jobs->rests_until = now + MIN((PACE - 1) * (now - jobs->began), interval);
    jobs->refresh_at = now + interval;
    if (json_get_int(answer, "refused"))
        kube_failing(kube, PART, "the leader refused %s, such as %s",
                     text_count(json_get_int(answer, "refused"), "job").text,
                     json_string_value(json_array_get(json_object_get(answer, "refusals"), 0))
                         ?: "?");
    else if (answer)
        kube_working(kube, PART);
    if (answer)
        kube->jobs = json_get_int(answer, "running");
    timer_start(jobs->timer, answer ? interval : MIN(KUBE_RETRY_MS, interval));
    if (jobs->again && answer)
        request_report(jobs);
}

static void report_jobs(void *context)
{
    struct jobs *jobs = context;
    jobs->began = clock_ms();
    jobs->again = false;
    bool whole = update_reports(jobs);
    jobs->rests_until = clock_ms() + (PACE - 1) * (clock_ms() - jobs->began);
    if (!whole)
        return;
    if (jobs->taken && clock_ms() < jobs->refresh_at) {
        timer_start_by(jobs->timer, jobs->refresh_at - clock_ms());
        return;
    }
    json_auto_t *body =
        json_pack("{ss si s[]}", "source", jobs->kube->options.name, "grace_seconds", 0, "jobs");
    const char *id;
    json_t *report;
    json_object_foreach(jobs->reports, id, report)
        json_array_append(json_object_get(body, "jobs"), report);
    jobs->sending = true;
    timer_stop(jobs->timer);
    members_call(jobs->kube, "PUT", "/v1/jobs", body, on_answer, jobs);
}

void jobs_start(struct kube *kube)
{
    struct jobs *jobs = xcalloc(1, sizeof *jobs);
    jobs->kube = kube;
    jobs->timer = timer_new(kube->loop, report_jobs, jobs);
    jobs->owners = owners_start(kube, "job-sizes", OWNER_AGE_MS, false, request_report, jobs);
    jobs->pods = mirror_start(kube, &(struct mirror_options){.part = "pod-watch",
                                                             .path = "/api/v1/pods",
                                                             .field_selector = PODS_ON_NODES,
                                                             .reduce = reduce_pod,
                                                             .changed = request_report,
                                                             .context = jobs});
}
