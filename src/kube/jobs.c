/* The leader is always given the whole list, which it takes in place of our last. So a report that
 * is lost or repeated, or goes to a new leader, neither loses a job nor doubles one. */
#include "smwarden/qos/jobs.h"
#include "members.h"
#include "owners.h"
#include "parts.h"
#include "smwarden/base/clock.h"
#include "smwarden/base/hostlist.h"
#include "smwarden/kube/color_pod.h"
#include "smwarden/kube/mirror.h"
#include "smwarden/kube/object.h"

#define PART "jobs"

enum {
    OWNER_AGE_US = 5 * 60 * 1000 * 1000,
    /* However busy the cluster, reports take at most one part in this of our and the leader's
     * time. */
    PACE = 5
};

struct jobs {
    struct kube *kube;
    struct mirror *pods;
    struct owners *owners;
    struct timer *timer;
    json_t *reports;     /* by ID, what was last found */
    json_t *first_seen;  /* by Pod, on clock_us() */
    json_t *short_since; /* by ID, for jobs with under half their GPUs */
    bool taken;          /* the leader has those */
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
    json_t *claim = workload_claim(pod, &jobs->kube->options);
    if (!object_at(pod, "metadata.deletionTimestamp"))
        json_object_set_new(claim, "held", json_string(pod_held_sl(pod)));
    return claim;
}

static void add_to(json_t *object, const char *key, int64_t count)
{
    json_object_set_new(object, key,
                        json_integer(MIN(json_get_int(object, key) + count, JOB_GPU_LIMIT)));
}

/* Where a job's Pods disagree, the one that makes it largest speaks for it. */
static void add_pod(json_t *report, const json_t *claim, const struct workload *workload)
{
    const char *node = json_get_text(claim, "node"), *held = json_get_text(claim, "held");
    if (text_is_name(node, HOSTLIST_LONGEST_NAME))
        json_object_set(json_object_get(report, "hosts"), node, json_true());
    if (*held)
        add_to(object_ensure(report, "held", json_object()), held, 1);
    add_to(report, "placed_gpus", workload->own_gpus);
    const char *doubt = *workload->unsized.text ? workload->unsized.text : workload->unbacked;
    if (doubt)
        json_object_set_new(report, "unsized", json_textf("%.*s", JOB_UNSIZED_LONGEST, doubt));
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

/* Carries a time over from the last round, or else starts it `now`. */
static int64_t carry_time(const json_t *last, json_t *next, const char *key, int64_t now)
{
    int64_t time = json_get_int(last, key) ?: now;
    json_object_set_new(next, key, json_integer(time));
    return time;
}

/* A new Pod may mean that its owner has grown, so that is read again. Until an owner has been read
 * once, its Pods are left out, and `*is_whole` is cleared. */
static json_t *gather(struct jobs *jobs, bool *is_whole)
{
    json_auto_t *seen_before = jobs->first_seen;
    json_t *reports = json_object(), *claim;
    const char *key;
    int64_t now = clock_us();
    jobs->first_seen = json_object();
    json_object_foreach(mirror_items(jobs->pods), key, claim) {
        struct workload workload;
        int64_t seen = carry_time(seen_before, jobs->first_seen, key, now);
        bool is_known = owners_resolve(jobs->owners, claim, MAX(seen, now - OWNER_AGE_US),
                                       &workload) != OWNERS_UNKNOWN;
        const char *id = workload.id.text;
        *is_whole &= is_known;
        if (!is_known || !workload.uses_fabric)
            continue;
        if (!json_object_get(reports, id))
            json_object_set_new(reports, id, json_pack("{ss s{}}", "id", id, "hosts"));
        add_pod(json_object_get(reports, id), claim, &workload);
    }
    return reports;
}

static void complete_reports(struct jobs *jobs, json_t *reports)
{
    json_auto_t *short_before = jobs->short_since;
    const char *id;
    json_t *report;
    int64_t now = clock_ms();
    jobs->short_since = json_object();
    json_object_foreach(reports, id, report) {
        int64_t placed = json_get_int(report, "placed_gpus"), gpus = json_get_int(report, "gpus");
        compress_hosts(report);
        json_object_set_new(report, "gpus", json_integer(MAX(gpus, placed)));
        if (2 * placed < gpus && now - carry_time(short_before, jobs->short_since, id, now) >=
                                     jobs->kube->options.undersized_ms)
            json_object_set(report, "undersized", json_true());
    }
}

/* Returns false if the leader may have a job from before our start that has not been read yet,
 * which must be neither dropped nor shrunk. */
static bool update_reports(struct jobs *jobs)
{
    bool is_whole = true;
    json_auto_t *reports = gather(jobs, &is_whole);
    if (!is_whole)
        timer_start_by(jobs->timer, KUBE_RETRY_MS);
    if (!is_whole && !jobs->reports)
        return false;
    complete_reports(jobs, reports);
    jobs->taken &= json_equal(reports, jobs->reports);
    json_decref(jobs->reports);
    jobs->reports = json_incref(reports);
    return true;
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
    jobs->owners = owners_start(kube, "job-sizes", false, request_report, jobs);
    jobs->pods = mirror_start(kube, &(struct mirror_options){.part = "pod-watch",
                                                             .path = "/api/v1/pods",
                                                             .field_selector = PODS_ON_NODES,
                                                             .reduce = reduce_pod,
                                                             .changed = request_report,
                                                             .context = jobs});
}
