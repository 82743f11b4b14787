/* QoS in the daemon: every member plans alike and gives its OpenSM the tables; the leader also
 * watches the engine, verifies, keeps the jobs and tells the hosts. */
#include "state.h"

#include <stdio.h>

enum {
    SWEEP_GRACE_MS = 2000 /* for OpenSM to begin the sweep that a new plan causes */
};

static const char *site_option(const void *node, const char *name)
{
    return opensm_options_get(&((const struct node *)node)->site->options, name);
}

struct short_text qos_colors(const struct qos_service *service)
{
    const struct qos_plan *plan = &service->plan;
    if (service->is_roce)
        return qos_roce_tag(&plan->classes);
    unsigned sls = 0;
    for (size_t i = 0; i < plan->classes.count; i++)
        sls |= 1u << plan->classes.items[i].sl;
    struct short_text colors;
    snprintf(colors.text, sizeof colors.text, "routing %d, SLs 0x%04x", plan->routing, sls);
    return colors;
}

const char *qos_obstacle(const struct qos_service *service)
{
    const struct qos_plan *plan = &service->plan;
    if (plan->state != PLAN_READY)
        return plan->reason.text;
    if (!plan->engine_seen)
        return "waiting to see which routing engine runs";
    if (!text_equal(service->verified_colors.text, qos_colors(service).text))
        return service->is_roce ? "waiting for every host to pass `smwarden-agent roce check`"
                                : "the lane tables have not yet been read back and found right";
    return NULL;
}

bool qos_may_write(const struct qos_service *service)
{
    return service->leading && !service->jobs.loading &&
           !replica_is_behind(service->jobs.replica) && !replica_is_behind(service->fit_replica);
}

bool qos_admit(const struct qos_service *service, struct request *request)
{
    if (qos_may_write(service))
        return true;
    if (service->leading)
        refuse(request, 503, "the leader, %s, is still fetching the QoS state; try again",
               node_name(service->node, service->node->self));
    else if (service->node->config->mode == CONFIG_OBSERVE)
        refuse(request, 503, "only a leader keeps jobs, and in observe mode there may be none");
    else
        refuse(request, 503, "the subnet has no leader just now; try again");
    return false;
}

bool qos_admit_coloring(const struct qos_service *service, struct request *request)
{
    if (!qos_admit(service, request))
        return false;
    if (!service->publisher)
        refuse(request, 409, "QoS is off: %s has no qos.classes or qos.rules",
               node_name(service->node, service->node->self));
    return service->publisher;
}

static void tell_hosts(struct qos_service *service)
{
    const struct config *config = service->node->config;
    const char *obstacle = qos_obstacle(service);
    AUTO_DOCUMENT struct qos_document terms = {.version.epoch =
                                                   (int64_t)service->node->state->epoch,
                                               .recolor = !obstacle,
                                               .ethernet = service->is_roce,
                                               .sl_mask = service->plan.sl_mask,
                                               .classes = service->plan.classes,
                                               .members = json_array()};
    TEXT_COPY(terms.cluster, config->cluster);
    TEXT_COPY(terms.reason.text, obstacle ?: "");
    LIST_EACH(member, &config->members)
        json_array_append_new(terms.members, json_textf("http://%s", member->address));
    publisher_set_terms(service->publisher, &terms);
}

static void make_plan(struct qos_service *service)
{
    const struct qos_config *config = &service->node->config->qos;
    bool present = qos_config_present(config), active = present && !config->plan_only;
    if (service->is_roce)
        qos_roce_plan(service, active);
    else
        qos_plan_make(&service->plan, active ? &service->policy.classes : NULL, &service->site,
                      &service->fit, config->allow_link_bounce);
    if (!active) {
        service->plan.classes = service->policy.classes;
        error_set(&service->plan.reason,
                  present ? "qos.plan_only is set" : "no qos.classes or qos.rules are configured");
    }
}

static void verify_soon(struct qos_service *service, int64_t delay_ms)
{
    json_decref(service->verification);
    service->verification = NULL;
    service->passed = false;
    service->failed_surveys = 0;
    service->survey_at = clock_ms() + delay_ms;
}

static uint32_t tag_of(const char *text)
{
    uint32_t tag;
    memcpy(&tag, digest_of(text, strlen(text)).bytes, sizeof tag);
    return tag;
}

/* Plans again, and tells OpenSM and the hosts of any change. */
static void replan(struct qos_service *service)
{
    make_plan(service);
    json_auto_t *before = service->options;
    service->options =
        service->is_roce ? json_object() : qos_plan_options(&service->plan, &service->site);
    if (service->is_roce)
        service->options_tag = tag_of(qos_roce_tag(&service->plan.classes).text);
    else if (!json_equal(before, service->options)) {
        AUTO_BUF struct buf text = {0};
        json_write(&text, service->options);
        service->options_tag = tag_of(text.data);
        verify_soon(service, SWEEP_GRACE_MS);
        node_announce(service->node, NODE_WANTS_OPTIONS);
    }
    if (service->publisher)
        tell_hosts(service);
    qos_summarize(service);
}

void qos_share_fit(struct qos_service *service)
{
    if (qos_may_write(service))
        replica_publish(service->fit_replica, service->node->state->epoch,
                        blob_from_json(json_pack("{si so ss}", "format", 1, "fit",
                                                 qos_fit_to_json(&service->fit), "verified",
                                                 service->verified_colors.text)));
    replan(service);
}

static void load_fit(void *context)
{
    struct qos_service *service = context;
    json_auto_t *stored = blob_json(replica_blob(service->fit_replica));
    qos_fit_from_json(json_object_get(stored, "fit"), &service->fit);
    TEXT_COPY(service->verified_colors.text, json_get_text(stored, "verified"));
    replan(service);
}

static void note_engine(struct qos_service *service)
{
    const struct node *node = service->node;
    struct qos_fit fit = service->fit;
    /* An OpenSM that awaits its restart says nothing of the engines now configured. */
    if (*node_engine(node) &&
        !(node_heartbeat(node, node->self)->report.unready & UNREADY_RESTART)) {
        TEXT_COPY(fit.engine, node_engine(node));
        TEXT_COPY(fit.engines, qos_site_engines(&service->site));
    }
    bool new_engine = !text_equal(fit.engine, service->fit.engine) ||
                      !text_equal(fit.engines, service->fit.engines);
    bool voided = service->plan.state != PLAN_READY && *service->verified_colors.text;
    fit.programmed |= json_object_size(service->options) > 0;
    if (!new_engine && !voided && fit.programmed == service->fit.programmed)
        return;
    if (new_engine)
        memset(fit.used, 0, sizeof fit.used); /* its lanes must be learned anew */
    if (voided)
        *service->verified_colors.text = '\0';
    service->fit = fit;
    qos_share_fit(service);
    if (service->plan.state == PLAN_REFUSED)
        journal_add(node->journal, LOG_WARNING, "qos", NULL, "%s", service->plan.reason.text);
}

static void on_outranked(int64_t epoch, void *context)
{
    const struct node *node = ((struct qos_service *)context)->node;
    if ((uint64_t)epoch <= MAX(node->state->epoch, node->news->epoch_seen))
        return;
    journal_add(node->journal, LOG_WARNING, "qos", NULL,
                "a host holds our document of epoch %" PRId64 "; going above it", epoch);
    node->news->epoch_seen = epoch;
    node_nudge(node);
}

static void stop_publishing(struct qos_service *service)
{
    publisher_free(service->publisher);
    service->publisher = NULL;
    service->jobs.table.changed = NULL;
}

/* With QoS off, hosts that were once told to recolor must be told to stop. */
static void start_publishing(void *context)
{
    struct qos_service *service = context;
    const struct node *node = service->node;
    const struct qos_config *config = &node->config->qos;
    AUTO_HOSTLIST struct hostlist hosts = {0};
    qos_config_hosts(node->config, &hosts, NULL);
    bool keeps_jobs = service->leading && !service->jobs.loading;
    service->jobs.table.changed = keeps_jobs ? qos_record_change : NULL;
    service->jobs.table.context = service;
    if (keeps_jobs && (qos_config_present(config) || service->fit.programmed))
        service->publisher = publisher_new(
            node->loop, &(struct publisher_options){.key = &node->keyring.keys[0],
                                                    .jobs = &service->jobs.table,
                                                    .hosts = &hosts,
                                                    .agent_url = config->agent_url,
                                                    .ca_file = config->agent_ca_file,
                                                    .concurrency = config->push_concurrency,
                                                    .outranked = on_outranked,
                                                    .job_changed = qos_record_change,
                                                    .context = service});
    replan(service);
}

static void take_jobs(void *context)
{
    struct qos_service *service = context;
    if (!service->leading)
        return;
    stop_publishing(service);
    job_store_load(&service->jobs);
}

static void lead(struct qos_service *service)
{
    bool already = service->leading;
    service->leading = true;
    service->jobs.table.epoch = service->node->state->epoch;
    if (already) {
        replan(service);
        return;
    }
    service->pullers = json_object();
    service->leading_since = clock_ms();
    verify_soon(service, 0);
    take_jobs(service);
}

static void follow(struct qos_service *service)
{
    service->leading = false;
    json_decref(service->pullers);
    service->pullers = NULL;
    stop_publishing(service);
    job_store_drop(&service->jobs);
    verify_soon(service, 0);
}

static void reconfigure(struct qos_service *service)
{
    AUTO_HOSTLIST struct hostlist classes = {0};
    LIST_EACH(job, &service->jobs.table)
        hostlist_add(&classes, service->policy.classes.items[(*job)->class].name);
    stop_publishing(service);
    qos_config_policy(service->node->config, &service->policy, NULL);
    job_table_reclassify(&service->jobs.table);
    service->survey_at = MIN(service->survey_at, clock_ms() + SWEEP_GRACE_MS);
    start_publishing(service);
    qos_record_reclassified(service, &classes);
}

static void on_event(void *context, enum node_event event)
{
    struct qos_service *service = context;
    if (event == NODE_LEADS)
        lead(service);
    else if (event == NODE_FOLLOWS || event == NODE_STOPPING)
        follow(service);
    else if (event == NODE_RELOADED)
        reconfigure(service);
    else if (event == NODE_SITE)
        replan(service);
    else if (event == NODE_MAPPED && !service->passed && service->failed_surveys < 3)
        service->survey_at = clock_ms();
    if (event == NODE_STEPPED && qos_may_write(service)) {
        job_store_tick(&service->jobs);
        qos_record_confirmations(service);
        if (!service->is_roce) {
            note_engine(service);
            qos_survey_if_due(service);
        }
    } else if (event == NODE_SECOND && qos_may_write(service)) {
        qos_jobs_expire(service);
        pullers_expire(service->pullers, clock_us());
        if (service->is_roce)
            qos_roce_judge(service);
        qos_summarize(service);
    } else if (event == NODE_STEPPED && !service->leading) {
        qos_clock_follow(service);
    }
}

static void add_options(void *context, struct opensm_options *owned)
{
    const struct qos_service *service = context;
    const char *name;
    json_t *value;
    json_object_foreach(service->options, name, value)
        opensm_options_set(owned, name, "%s", json_string_value(value));
}

static void add_to_heartbeat(void *context, struct heartbeat *heartbeat)
{
    const struct qos_service *service = context;
    heartbeat->qos.told = true;
    heartbeat->qos.tables = service->options_tag;
    heartbeat->qos.minute = service->leading ? qos_clock_minute(service) : 0;
    TEXT_COPY(heartbeat->qos.summary, service->leading ? service->summary : "");
}

static bool has_our_format(struct blob *blob, struct error *error)
{
    json_auto_t *state = blob_json(blob);
    return json_get_int(state, "format") == 1 || FAIL(error, "QoS state of an unknown format");
}

static void offload(void *context, callback_fn *work, callback_fn *done, void *job)
{
    loop_offload(((struct qos_service *)context)->node->loop, work, done, job);
}

static void *start(const struct node *node)
{
    struct qos_service *service = xcalloc(1, sizeof *service);
    service->node = node;
    service->is_roce = node->config->fabric == FABRIC_ROCE;
    service->site = (struct qos_site){site_option, node};
    service->jobs = (struct job_store){.offload = offload,
                                       .loaded = start_publishing,
                                       .context = service,
                                       .table.policy = &service->policy};
    qos_clock_start(service);
    qos_config_policy(node->config, &service->policy, NULL);
    service->fit_replica = replicas_add(
        node->replicas, &(struct replica_spec){"qos-fit", has_our_format, load_fit, service, NULL});
    service->jobs.replica =
        replicas_add(node->replicas, &(struct replica_spec){JOBS_REPLICA, has_our_format, take_jobs,
                                                            service, job_store_merge});
    load_fit(service);
    return service;
}

const struct service qos_service = {start,      on_event,   add_options, add_to_heartbeat,
                                    qos_status, qos_metrics};
