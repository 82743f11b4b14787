/* The leader reads the lane tables back: to verify them, to fit the plan, and for operators. */
#include "state.h"

#include "smwarden/fabric/qos_tables.h"

enum {
    FIRST_RETRY_MS = 1000,
    LONGEST_RETRY_MS = 10 * 60 * 1000,
    SWEEPS_FOR_NEW_LANES = 3,
    MOST_WAITING = 16,
    FABRIC_MS = 15 * 60 * 1000,
};

struct reading {
    struct run run;
    struct request *request; /* NULL if nobody asked */
    bool for_plan, all_pairs;
    uint32_t options_tag;
    struct qos_survey survey;
};

static void reply_with_plan(const struct qos_service *service, struct request *request,
                            const struct qos_survey *survey)
{
    const struct qos_config *config = &service->node->config->qos;
    struct qos_plan plan;
    qos_plan_make(&plan, &service->policy.classes, &service->site, &service->fit,
                  config->allow_link_bounce);
    json_t *report = qos_plan_report(&plan, &service->site, survey);
    if (service->plan.state == PLAN_OFF)
        json_object_set_new(report, "note",
                            json_textf("It is not in force: %s.", service->plan.reason.text));
    reply_json(request, report);
}

static void fit_to(struct qos_service *service, const struct qos_survey *survey)
{
    size_t unread = 0;
    LIST_EACH(port, survey)
        unread += port->unread;
    if (!survey->count || unread > (size_t)service->node->config->qos.tolerated_ports)
        return;
    qos_fit_learn(&service->fit, survey, service->plan.routing == ROUTING_DRAGONFLY);
    qos_share_fit(service);
}

const json_t *qos_first_bad_port(const json_t *verification)
{
    return json_array_get(json_object_get(verification, "differing"), 0)
               ?: json_array_get(json_object_get(verification, "unread"), 0);
}

static void note_verdict(struct qos_service *service, const json_t *report, bool passed)
{
    const json_t *example = qos_first_bad_port(report);
    /* One failure may be a sweep under way. */
    if (passed ? !service->passed : service->failed_surveys == 2)
        journal_add(service->node->journal, passed ? LOG_INFO : LOG_WARNING, "qos", NULL,
                    "the lane tables match the plan on %" PRId64 " of %s%s%s%s%s",
                    json_get_int(report, "matching"),
                    text_count(json_get_int(report, "ports"), "port").text,
                    example ? "; not on " : "", json_get_text(example, "name"), example ? ": " : "",
                    json_get_text(example, "reason"));
    service->passed = passed;
    if (passed) {
        service->verified_colors = qos_colors(service);
        qos_share_fit(service);
    }
}

static void judge(struct qos_service *service, const struct reading *reading)
{
    const struct qos_config *config = &service->node->config->qos;
    bool ready = service->plan.state == PLAN_READY, passed = false;
    if (ready) {
        json_decref(service->verification);
        json_t *report = service->verification =
            qos_verify_report(&service->plan, &reading->survey);
        int64_t matching = json_get_int(report, "matching");
        passed = matching && json_get_int(report, "ports") - matching <= config->tolerated_ports;
        json_object_set_new(report, "passed", json_boolean(passed));
        json_object_set_new(report, "time_ms", json_integer(clock_wall_ms()));
    }
    service->failed_surveys = passed ? 0 : service->failed_surveys + 1;
    int64_t retry =
        MIN((int64_t)FIRST_RETRY_MS << MIN(service->failed_surveys, 16), LONGEST_RETRY_MS);
    int64_t pause = passed ? config->verify_interval : MIN(retry, config->verify_interval);
    service->survey_at = pause == DURATION_NEVER ? INT64_MAX : clock_ms() + pause;
    if (ready)
        note_verdict(service, service->verification, passed);
    /* In the sweep that widens a link, OpenSM still cuts its tables to the old lanes. */
    if (ready && service->plan.raise_op_vls && qos_obstacle(service) &&
        service->failed_surveys <= SWEEPS_FOR_NEW_LANES)
        node_announce(service->node, NODE_WANTS_SWEEP);
}

/* An operator gets a fresh walk. */
static void read_tables(void *context)
{
    struct reading *reading = context;
    struct inputs *in = &reading->run.in;
    if (reading->request) {
        map_unref(in->map);
        in->map = map_walk(in->port, &reading->run.cancelled);
    }
    if (in->map && !reading->run.cancelled)
        qos_tables_read(in->port, in->map, reading->all_pairs, &reading->run.cancelled,
                        &reading->survey);
}

static void conclude(void *context)
{
    const struct reading *reading = context;
    struct qos_service *service = reading->run.owner;
    bool is_whole = !reading->run.cancelled;
    if (is_whole && qos_may_write(service) && !reading->for_plan &&
        reading->options_tag == service->options_tag) {
        fit_to(service, &reading->survey);
        if (reading->options_tag == service->options_tag)
            judge(service, reading);
    }
    if (is_whole && reading->for_plan)
        reply_with_plan(service, reading->request, &reading->survey);
    else if (is_whole && reading->request && service->verification &&
             reading->options_tag == service->options_tag)
        reply_json(reading->request, json_incref(service->verification));
    else if (reading->request)
        refuse(reading->request, 503, "the plan or the leader changed meanwhile; try again");
    free(reading->survey.items);
}

/* Where the engine writes SL2VL it differs by input port. */
static void begin(struct qos_service *service, struct request *request, bool for_plan)
{
    bool by_engine = service->plan.routing != ROUTING_PLAIN && !for_plan;
    struct reading reading = {.request = request,
                              for_plan,
                              by_engine || (request && json_get_bool(request->body, "all_pairs")),
                              service->options_tag};
    RUN_ON_FABRIC(service, surveyor, read_tables, conclude, reading);
}

void qos_survey_if_due(struct qos_service *service)
{
    const struct node *node = service->node;
    const struct qos_plan *plan = &service->plan;
    bool needed = plan->state == PLAN_READY ||
                  (plan->state != PLAN_OFF && plan->routing == ROUTING_DRAGONFLY);
    bool settled =
        node->map && node->map->started >= node->swept_at &&
        (node->routed_at <= node->swept_at || node->routed_at < node->state->master_since) &&
        node->state->subnet_up && !node->state->failing_over;
    if (needed && settled && plan->engine_seen && !runner_is_busy(&service->surveyor) &&
        clock_ms() >= service->survey_at)
        begin(service, NULL, false);
}

static bool admit(const struct qos_service *service, struct request *request)
{
    if (service->is_roce)
        refuse(request, 409, "with fabric: roce there are no lane tables; run: smwarden doctor");
    return !service->is_roce && qos_admit(service, request);
}

static void post_reading(void *state, struct request *request)
{
    struct qos_service *service = state;
    bool for_plan = text_ends_with(request->path, "plan");
    if (!admit(service, request))
        return;
    if (!for_plan && service->plan.state != PLAN_READY)
        refuse(request, 409, "there are no tables to verify: %s", service->plan.reason.text);
    else if (service->node->state->failing_over)
        refuse(request, 503, "the master is in its first sweep; try again");
    else if (service->surveyor.jobs.count > MOST_WAITING)
        refuse(request, 429, "%d readings of the fabric are already waiting", MOST_WAITING);
    else
        begin(service, request, for_plan);
}

static void get_plan(void *service, struct request *request)
{
    if (admit(service, request))
        reply_with_plan(service, request, NULL);
}

ROUTES(&qos_service,
       {"GET", "/v1/qos/plan", ACCESS_OPEN, get_plan,
        "The lane tables, their modelled shares, and clashes with the site's options.", FABRIC_MS},
       {"POST", "/v1/qos/plan", ACCESS_ADMIN, post_reading,
        "The plan, with the links that would bounce.", FABRIC_MS},
       {"POST", "/v1/qos/verify", ACCESS_ADMIN, post_reading,
        "Read the lane tables back from every port: {all_pairs}.", FABRIC_MS});
