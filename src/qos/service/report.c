/* QoS in `qos show`, on the status screen and in the metrics. */
#include "state.h"

enum {
    HOSTS_DETAILED = 200,
    HOSTS_IN_SUMMARY = 60, /* characters */
    LATE_SECONDS = 5       /* a host that has been behind for less is merely being served */
};

/* Counts those that are pushed to, and those that only pull. `behind` gets those of the second. */
static struct pusher_counts count_hosts(const struct qos_service *service, struct hostlist *behind)
{
    if (!service->publisher)
        return (struct pusher_counts){0};
    const struct pusher *pusher = publisher_pusher(service->publisher);
    struct pusher_counts counts = pusher_count(pusher);
    counts.hosts +=
        pullers_count(service->pullers, pusher, key_id(service->node->keyring.keys[0].public).text,
                      publisher_changed_for_all_at(service->publisher), behind);
    counts.behind += behind->count;
    return counts;
}

/* A hostlist; empty if the member has no such key. */
static json_t *list_lacking(const struct qos_service *service, int key)
{
    const struct keyring *keyring = &service->node->keyring;
    AUTO_HOSTLIST struct hostlist lacking = {0};
    AUTO_BUF struct buf text = {0};
    if (key < keyring->count)
        pullers_lacking(service->pullers, key_id(keyring->keys[key].public).text, &lacking);
    hostlist_compress(&lacking, &text);
    return json_string(buf_text(&text));
}

static json_t *describe_hosts(const struct qos_service *service)
{
    AUTO_HOSTLIST struct hostlist names = {0};
    AUTO_BUF struct buf behind = {0};
    struct pusher_counts counts = count_hosts(service, &names);
    json_t *details = service->publisher ? pusher_behind(publisher_pusher(service->publisher),
                                                         HOSTS_DETAILED, &names)
                                         : json_array();
    hostlist_compress(&names, &behind);
    return json_pack(
        "{si si ss so so so sI}", "count", (int)counts.hosts, "behind_count", (int)names.count,
        "behind", buf_text(&behind), "details", details, "lack_key", list_lacking(service, 0),
        "lack_second_key", list_lacking(service, 1), "heard_for_seconds",
        (json_int_t)MIN(clock_ms() - service->leading_since, PULLERS_REMEMBERED_MS) / 1000);
}

void qos_summarize(struct qos_service *service)
{
    const struct qos_classes *classes = &service->plan.classes;
    AUTO_HOSTLIST struct hostlist pulling = {0};
    struct pusher_counts counts = count_hosts(service, &pulling);
    AUTO_BUF struct buf text = {0};
    if (qos_obstacle(service)) {
        buf_printf(&text, "not recoloring: %s", qos_obstacle(service));
    } else {
        for (size_t i = 0; i < classes->count; i++)
            buf_printf(&text, "%s%d", i ? "/" : "", classes->items[i].share);
        buf_printf(&text, " %s; %zu of %s current",
                   service->is_roce        ? "by DSCP"
                   : service->passed       ? "verified"
                   : service->verification ? "NOT verified"
                                           : "being verified",
                   counts.hosts - counts.behind, text_count(counts.hosts, "host").text);
        json_auto_t *hosts = counts.behind <= HOSTS_DETAILED ? describe_hosts(service) : NULL;
        const char *behind = json_get_text(hosts, "behind");
        if (*behind && strlen(behind) <= HOSTS_IN_SUMMARY)
            buf_printf(&text, " (%s behind)", behind);
    }
    TEXT_COPY(service->summary, text.data);
}

static json_t *describe(const struct qos_service *service)
{
    const struct qos_plan *plan = &service->plan;
    const char *obstacle = qos_obstacle(service);
    return json_pack("{sb sb so ss so so}", "enabled",
                     qos_config_present(&service->node->config->qos), "recoloring", !obstacle,
                     "reason", json_text(obstacle), "state", qos_plan_state_name(plan->state),
                     "engine", json_text(plan->engine), "classes",
                     qos_classes_to_json(&plan->classes));
}

static void add_leaders_part(const struct qos_service *service, json_t *object)
{
    json_object_update_new(object,
                           json_pack("{ss sI si sO? so}", "leader",
                                     node_name(service->node, service->node->self), "epoch",
                                     (json_int_t)service->node->state->epoch, "jobs",
                                     (int)service->jobs.table.count, "verification",
                                     service->verification, "hosts", describe_hosts(service)));
}

/* What it takes to color a job that has not been reported yet, as an admission webhook must. */
static void add_rules(const struct qos_service *service, const struct request *request,
                      json_t *object)
{
    json_t *overrides = json_object();
    LIST_EACH(job, &service->jobs.table)
        if (*(*job)->override && qos_shows_job(request, *job))
            json_object_set_new(overrides, (*job)->id, json_text((*job)->override));
    json_object_update_new(object,
                           json_pack("{si so so}", "sl_mask", service->plan.sl_mask, "rules",
                                     qos_rules_to_json(&service->policy), "overrides", overrides));
}

static void get_qos(void *service, struct request *request)
{
    if (!qos_admit(service, request))
        return;
    json_t *show = describe(service);
    add_rules(service, request, show);
    add_leaders_part(service, show);
    json_object_set(show, "roce", json_boolean(request->node->config->fabric == FABRIC_ROCE));
    reply_json(request, show);
}

ROUTES(&qos_service, {"GET", "/v1/qos", ACCESS_READ_OR_JOBS, get_qos,
                      "Whether jobs are recolored and by which rules, the last verification, and "
                      "the hosts that are behind.",
                      QUICK_MS});

static void report_leaders_problems(const struct qos_service *service, const json_t *qos,
                                    json_t *status)
{
    const json_t *report = service->verification, *hosts = json_object_get(qos, "hosts");
    const json_t *example = qos_first_bad_port(report);
    if (example && service->failed_surveys >= 2)
        status_problem(
            status, SEVERITY_WARNING, "run: smwarden qos verify",
            "the lane tables of %s are not as planned, such as %s",
            text_count(json_get_int(report, "ports") - json_get_int(report, "matching"), "port")
                .text,
            json_get_text(example, "name"));
    if (*json_get_text(hosts, "lack_key"))
        status_problem(status, SEVERITY_NOTICE, "give them the .pub file of key_file",
                       "agents that reject QoS documents, for want of the key: %.200s",
                       json_get_text(hosts, "lack_key"));
    JSON_EACH(host, json_object_get(hosts, "details")) {
        if (json_get_real(host, "seconds") >= LATE_SECONDS) {
            status_problem(status, SEVERITY_NOTICE, "run: smwarden qos show",
                           "hosts that lack the current QoS document: %.200s",
                           json_get_text(hosts, "behind"));
            break;
        }
    }
}

struct job_faults {
    size_t miscolored, undersized, unsized;
};

static struct job_faults count_faults(const struct qos_service *service)
{
    struct job_faults faults = {0};
    LIST_EACH(job, &service->jobs.table) {
        faults.miscolored += qos_count_miscolored(service, *job) > 0;
        faults.undersized += json_get_bool((*job)->record, "undersized");
        faults.unsized += json_object_get((*job)->record, "unsized") != NULL;
    }
    return faults;
}

static void report_jobs(const struct qos_service *service, json_t *status)
{
    struct job_faults faults = count_faults(service);
    if (faults.miscolored)
        status_problem(status, SEVERITY_NOTICE, "run: smwarden job list",
                       "Pods lack their class in %s", text_count(faults.miscolored, "job").text);
    if (faults.undersized)
        status_problem(status, SEVERITY_NOTICE, "run: smwarden job list",
                       "under half the declared GPUs are in use in %s",
                       text_count(faults.undersized, "job").text);
    if (faults.unsized)
        status_problem(status, SEVERITY_NOTICE, "run: smwarden job list",
                       "the size of %s is not known", text_count(faults.unsized, "job").text);
}

static void write_job_metrics(const struct qos_service *service, struct metrics *metrics)
{
    struct job_faults faults = count_faults(service);
    metrics_family(metrics, "smwarden_qos_faulty_jobs", "gauge",
                   "Jobs whose Pods lack their class, that stay under half their declared GPUs, or "
                   "whose size is not known.");
    metrics_sample(metrics, (double)faults.miscolored, "fault", "miscolored", NULL);
    metrics_sample(metrics, (double)faults.undersized, "fault", "undersized", NULL);
    metrics_sample(metrics, (double)faults.unsized, "fault", "unsized", NULL);
}

static void report_other_tables(const struct qos_service *service, json_t *status)
{
    const struct node *node = service->node;
    EACH_PEER(i, node) {
        const struct heartbeat *theirs = node_heartbeat(node, i);
        if (theirs && theirs->qos.told && theirs->qos.tables != service->options_tag)
            status_problem(status, service->is_roce ? SEVERITY_WARNING : SEVERITY_NOTICE,
                           "give every member the same qos section", "%s %s", node_name(node, i),
                           service->is_roce
                               ? "has other classes, so a failover would stop recoloring"
                               : "plans other lane tables, so a failover would change them");
    }
}

void qos_status(void *context, json_t *status)
{
    struct qos_service *service = context;
    const struct node *node = service->node;
    json_t *qos = describe(service);
    json_object_set_new(status, "qos", qos);
    report_other_tables(service, status);
    if (!json_get_bool(qos, "enabled"))
        return;
    if (service->leading) {
        qos_summarize(service);
        add_leaders_part(service, qos);
        report_leaders_problems(service, qos, status);
        report_jobs(service, status);
        qos_roce_status(service, status);
    }
    if (service->plan.state == PLAN_REFUSED)
        status_problem(status, SEVERITY_WARNING, "run: smwarden qos plan",
                       "QoS is configured but refused: %s", service->plan.reason.text);
    const struct heartbeat *leader = node_heartbeat(node, node->state->leader);
    const char *summary = service->leading ? service->summary : leader ? leader->qos.summary : "";
    status_line(status, "QoS", "%s", *summary ? summary : "no leader");
}

static void write_host_metrics(const struct qos_service *service, struct metrics *metrics)
{
    struct pusher_counts counts = pusher_count(publisher_pusher(service->publisher));
    AUTO_HOSTLIST struct hostlist names = {0};
    json_auto_t *behind =
        pusher_behind(publisher_pusher(service->publisher), HOSTS_DETAILED, &names);
    metrics_gauge(metrics, "smwarden_qos_hosts", "Hosts that QoS documents are pushed to.",
                  (double)counts.hosts);
    metrics_gauge(metrics, "smwarden_qos_hosts_behind",
                  "Hosts that lack a document that concerns them.", (double)counts.behind);
    metrics_family(metrics, "smwarden_qos_host_behind_seconds", "gauge",
                   "How long a host has been behind, for the first 200 that are.");
    JSON_EACH(host, behind)
        metrics_sample(metrics, json_get_real(host, "seconds"), "host", json_get_text(host, "host"),
                       NULL);
    metrics_family(metrics, "smwarden_qos_pushes_total", "counter", "Documents pushed to agents.");
    metrics_sample(metrics, (double)counts.delivered, "result", "delivered", NULL);
    metrics_sample(metrics, (double)counts.failed, "result", "failed", NULL);
}

void qos_metrics(void *context, struct metrics *metrics)
{
    const struct qos_service *service = context;
    const struct qos_classes *classes = &service->policy.classes;
    metrics_gauge(metrics, "smwarden_qos_enabled",
                  "Whether QoS is configured, and not only planned.",
                  service->plan.state != PLAN_OFF);
    metrics_gauge(metrics, "smwarden_qos_recoloring", "Whether jobs are given their class's SL.",
                  !qos_obstacle(service));
    if (!service->publisher)
        return;
    size_t jobs[QOS_CLASS_LIMIT] = {0};
    LIST_EACH(job, &service->jobs.table)
        jobs[(*job)->class]++;
    metrics_family(metrics, "smwarden_qos_jobs", "gauge", "Jobs that schedulers have reported.");
    for (size_t i = 0; i < classes->count; i++)
        metrics_sample(metrics, (double)jobs[i], "class", classes->items[i].name, NULL);
    write_job_metrics(service, metrics);
    write_host_metrics(service, metrics);
    qos_roce_metrics(service, metrics);
    if (!service->verification)
        return;
    metrics_gauge(metrics, "smwarden_qos_ports_differing",
                  "Ports whose lane tables differed from the plan when last read.",
                  (double)json_get_int(service->verification, "differing_count"));
    metrics_gauge(metrics, "smwarden_qos_ports_unread",
                  "Ports whose lane tables could not be read at the last verification.",
                  (double)json_get_int(service->verification, "unread_count"));
}
