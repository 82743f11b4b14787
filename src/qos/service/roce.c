/* What the agents say of their hosts' Ethernet ports. Anybody can claim to be an agent, so once
 * recoloring has begun no report stops it; a host that fails its check leaves its own jobs alone.
 */
#include "state.h"

enum {
    /* Agents ask every minute, unless they are told otherwise. */
    HEARING_MS = 70000
};

void qos_roce_plan(struct qos_service *service, bool is_active)
{
    service->plan = (struct qos_plan){.state = is_active ? PLAN_READY : PLAN_OFF,
                                      .engine_seen = true,
                                      .classes = service->policy.classes,
                                      .sl_mask = WHOLE_SL};
}

enum standing {
    HOST_PASSED,
    HOST_FAILED,
    HOST_UNCHECKED, /* against the present classes */
    HOST_NO_PORT,
    STANDINGS
};

static enum standing standing_of(const json_t *puller, const char *tag)
{
    const char *checked = json_get_text(puller, "roce");
    if (!text_equal(checked, tag))
        return text_equal(checked, ROCE_NO_PORT) ? HOST_NO_PORT : HOST_UNCHECKED;
    return *json_get_text(puller, "roce_fault") ? HOST_FAILED : HOST_PASSED;
}

struct census {
    struct hostlist hosts[STANDINGS];
    struct hostlist unheard; /* of qos.hosts */
};

static void census_free(struct census *census)
{
    for (int i = 0; i < STANDINGS; i++)
        hostlist_free(&census->hosts[i]);
    hostlist_free(&census->unheard);
}

static bool has_dscp(const struct qos_service *service)
{
    return service->plan.state != PLAN_OFF && service->plan.classes.items[0].dscp != QOS_UNSET;
}

static struct census take_census(const struct qos_service *service)
{
    struct census census = {0};
    struct short_text tag = qos_roce_tag(&service->plan.classes);
    AUTO_HOSTLIST struct hostlist heard = {0}, listed = {0};
    const char *host;
    const json_t *puller;
    json_object_foreach(service->pullers, host, puller) {
        hostlist_add(&census.hosts[standing_of(puller, tag.text)], host);
        hostlist_add(&heard, host);
    }
    qos_config_hosts(service->node->config, &listed, NULL);
    hostlist_to_keys(&listed);
    if (listed.count)
        hostlist_to_keys(&heard);
    LIST_EACH(name, &listed)
        if (!hostlist_contains(&heard, *name))
            hostlist_add(&census.unheard, *name);
    return census;
}

void qos_roce_judge(struct qos_service *service)
{
    if (service->plan.state != PLAN_READY || !qos_obstacle(service))
        return;
    CLEANUP(census_free) struct census census = take_census(service);
    size_t passed = census.hosts[HOST_PASSED].count;
    bool has_heard_all = (service->node->config->qos.hosts.count && !census.unheard.count) ||
                         clock_ms() - service->leading_since > HEARING_MS;
    if (!has_heard_all || !passed || census.hosts[HOST_FAILED].count ||
        census.hosts[HOST_UNCHECKED].count)
        return;
    service->verified_colors = qos_colors(service);
    service->fit.programmed = true;
    journal_add(service->node->journal, LOG_INFO, "qos", NULL,
                "recoloring begins, as %s passed the RoCE check", text_count(passed, "host").text);
    qos_share_fit(service);
}

static void report_hosts(json_t *status, enum severity severity, struct hostlist *hosts,
                         const char *what)
{
    AUTO_BUF struct buf list = {0};
    hostlist_compress(hosts, &list);
    if (hosts->count)
        status_problem(status, severity, "run: smwarden doctor", "%s: %.200s", what, list.data);
}

void qos_roce_status(const struct qos_service *service, json_t *status)
{
    if (!has_dscp(service))
        return;
    CLEANUP(census_free) struct census census = take_census(service);
    report_hosts(status, service->is_roce ? SEVERITY_WARNING : SEVERITY_NOTICE,
                 &census.hosts[HOST_FAILED],
                 "hosts that fail the RoCE check, and so give jobs no DSCP");
    const char *obstacle = qos_obstacle(service);
    if (!service->is_roce || (!obstacle && clock_ms() - service->leading_since <= HEARING_MS))
        return;
    if (obstacle)
        status_problem(status, SEVERITY_WARNING, "run: smwarden doctor",
                       "jobs are not recolored: %s", obstacle);
    report_hosts(status, SEVERITY_NOTICE, &census.hosts[HOST_UNCHECKED],
                 "hosts that have not reported a RoCE check of these classes");
    report_hosts(status, SEVERITY_NOTICE, &census.unheard,
                 "hosts whose agents have not been heard");
}

void qos_roce_metrics(const struct qos_service *service, struct metrics *metrics)
{
    CLEANUP(census_free)
    struct census census = has_dscp(service) ? take_census(service) : (struct census){0};
    metrics_gauge(metrics, "smwarden_qos_roce_failing_hosts",
                  "Hosts whose Ethernet ports are not set up for the classes.",
                  (double)census.hosts[HOST_FAILED].count);
}

static json_t *compressed(struct hostlist *hosts)
{
    AUTO_BUF struct buf list = {0};
    hostlist_compress(hosts, &list);
    return json_text(buf_text(&list));
}

static json_t *list_reports(const struct qos_service *service, const struct hostlist *hosts)
{
    json_t *reports = json_array();
    LIST_EACH(host, hosts) {
        const json_t *puller = json_object_get(service->pullers, *host);
        json_array_append_new(reports, json_pack("{ss ss ss}", "host", *host, "fault",
                                                 json_get_text(puller, "roce_fault"), "setup",
                                                 json_get_text(puller, "roce_setup")));
    }
    return reports;
}

static void get_roce(void *state, struct request *request)
{
    const struct qos_service *service = state;
    if (!qos_admit_coloring(service, request))
        return;
    CLEANUP(census_free) struct census census = take_census(service);
    reply_large(request, json_pack("{so so so so sb}", "passed",
                                   list_reports(service, &census.hosts[HOST_PASSED]), "failed",
                                   list_reports(service, &census.hosts[HOST_FAILED]), "unchecked",
                                   compressed(&census.hosts[HOST_UNCHECKED]), "unheard",
                                   compressed(&census.unheard), "is_new_leader",
                                   clock_ms() - service->leading_since <= HEARING_MS));
}

ROUTES(&qos_service, {"GET", QOS_ROCE_PATH, ACCESS_OPEN, get_roce,
                      "What each host's agent says of its RoCE check.", QUICK_MS});
