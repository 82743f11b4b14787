/* The doctor in the daemon: it has the inventory brought up to date, asks each member about its
 * host, and then examines the fabric. */
#include "smwarden/doctor/doctor.h"
#include "smwarden/doctor/host.h"
#include "smwarden/doctor/site.h"
#include "smwarden/links/table.h"
#include "smwarden/opensm/site.h"
#include "smwarden/qos/document.h"
#include "smwarden/supervisor/inventory.h"
#include "smwarden/supervisor/request.h"

#define FACTS_PATH "/v1/doctor/facts"

enum {
    CALL_TIMEOUT_MS = 12000
};

struct doctor {
    const struct node *node;
    struct runner runner;
    struct task *task;    /* of the examination under way */
    struct error failure; /* of its discovery, or empty */
};

struct examination {
    struct run run;
    struct answer *facts;
    char engine[32];
    struct error failure;
    json_t *findings;
};

static void examine(void *context)
{
    struct examination *job = context;
    const struct inputs *in = &job->run.in;
    struct doctor_site site = {in->config,    in->site,
                               job->engine,   .links = link_table_in(&in->copies),
                               in->inventory, link_orders_in(&in->copies)};
    for (size_t i = 0; i < in->config->members.count; i++)
        site.facts[i] = answer_json(&job->facts[i]);
    answers_free(job->facts);
    struct discovery discovery = {*job->failure.text ? NULL : in->port,
                                  .abort = &job->run.cancelled};
    doctor_site_examine(&site, &discovery, job->failure.text, job->findings);
}

static void conclude(void *context)
{
    const struct examination *job = context;
    struct doctor *doctor = job->run.owner;
    json_auto_t *findings = job->findings;
    if (job->run.cancelled)
        task_finish(doctor->task, false, NULL, GAVE_WAY);
    else
        task_finish(doctor->task, true, json_pack("{sO}", "findings", findings), "examined");
    doctor->task = NULL;
}

static void members_answered(struct answer *facts, void *state)
{
    struct doctor *doctor = state;
    struct examination job = {.facts = facts, .failure = doctor->failure, .findings = json_array()};
    TEXT_COPY(job.engine, node_engine(doctor->node));
    task_progress(doctor->task, "reading the fabric's tables");
    RUN_ON_FABRIC(doctor, runner, examine, conclude, job);
}

static void inventory_is_ready(const char *failure, void *state)
{
    struct doctor *doctor = state;
    error_set(&doctor->failure, "%s", failure ?: "");
    task_progress(doctor->task, "asking the members");
    ask_members(doctor->node, ALL_MEMBERS,
                (struct question){"GET", FACTS_PATH, NULL, CALL_TIMEOUT_MS}, members_answered,
                doctor);
}

static void compare_hosts(struct answer *answer, void *state)
{
    struct doctor *doctor = state;
    json_auto_t *reports = answer_json(answer), *findings = json_array();
    if (reports)
        doctor_check_roce(reports, findings);
    else
        doctor_add(findings, DOCTOR_WARNING, "roce_hosts", "run: smwarden status",
                   "the hosts were not compared: %s", answer->failure.text);
    task_finish(doctor->task, true, json_pack("{sO}", "findings", findings), "examined");
    doctor->task = NULL;
}

static void examine_roce(struct doctor *doctor, struct request *request)
{
    const struct node *node = doctor->node;
    bool is_first = !doctor->task;
    if (is_first)
        task_progress(doctor->task = task_new(node->tasks), "asking the leader");
    reply_task(doctor->task, NULL, request);
    if (is_first)
        ask_member(node, node->state->leader == NOBODY ? node->self : node->state->leader,
                   (struct question){"GET", QOS_ROCE_PATH, NULL, CALL_TIMEOUT_MS}, compare_hosts,
                   doctor);
}

/* A second request joins the first. */
static void post_doctor(void *state, struct request *request)
{
    struct doctor *doctor = state;
    if (doctor->node->config->fabric == FABRIC_ROCE) {
        examine_roce(doctor, request);
        return;
    }
    if (!doctor->task) {
        task_progress(doctor->task = task_new(doctor->node->tasks), "discovering the fabric");
        inventory_await(doctor->node, INVENTORY_NEW, inventory_is_ready, doctor);
    }
    reply_task(doctor->task, NULL, request);
}

static void gather_facts(struct request *request, const struct run *run, json_t *nothing)
{
    reply_json(request, doctor_host_facts(run->in.config->opensm.binary));
}

static void get_facts(void *doctor, struct request *request)
{
    request_defer(request, gather_facts, NULL);
}

static void *start(const struct node *node)
{
    return xmemdup(&(struct doctor){node}, sizeof(struct doctor));
}

const struct service doctor_service = {start};

ROUTES(&doctor_service,
       {"POST", "/v1/doctor", ACCESS_ADMIN, post_doctor, "Runs the doctor, as a task."},
       {"GET", FACTS_PATH, ACCESS_MEMBER, get_facts});
