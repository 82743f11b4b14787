/* Runs the fence methods, for the core and for operators, and keeps the record of strangers
 * that were fenced. */
#include "parts.h"

#include "smwarden/fence/fence.h"
#include "smwarden/node/orders.h"

enum {
    FAILURE_SHOWN_MS = 6000
};

struct fences {
    struct node *node;
    struct replica *replica;
    json_t *strangers; /* port GUID to the place that was disabled */
    int running;
    uint64_t succeeded, failed;
    struct error failure; /* of the latest automatic attempt */
    int64_t failed_at;

    /* An operator's order that is carried out, and waits for its record to be on disk. */
    struct task *task;
    struct error outcome;
    bool worked, of_stranger;
};

struct attempt {
    int method;
    struct fence_agent agent; /* no program for switch-port */
};

struct fence_job {
    struct fences *fences;
    struct task *task; /* NULL unless an operator asked */
    int member;        /* NOBODY for a stranger */
    uint64_t guid;
    struct location location;
    bool lift;
    int64_t decided_at;
    struct fabric_map *map;
    LIST(struct attempt) attempts;
    const struct attempt *worked;
    struct buf failures;
};

static const struct feature fences_feature;

static void add_failure(struct fence_job *job, const char *text)
{
    buf_printf(&job->failures, "%s%s", job->failures.size ? "; " : "", text);
}

static void try_methods(void *context)
{
    struct fence_job *job = context;
    struct mad_port *port = job->fences->node->port;
    if (!job->task && !job->lift && clock_ms() - job->decided_at > DECISION_STALE_MS) {
        add_failure(job, "this supervisor stalled after deciding, so its evidence is old");
        return;
    }
    LIST_EACH(attempt, &job->attempts) {
        struct error error;
        bool done = attempt->agent.program ? fence_agent_run(&attempt->agent, job->lift, &error)
                    : job->lift
                        ? fence_enable_port(port, job->map, job->location, &error)
                        : fence_disable_port(port, job->map, job->location, job->guid, &error);
        if (done) {
            job->worked = attempt;
            return;
        }
        add_failure(job, error.text);
    }
}

static void record(struct fence_job *job)
{
    struct fences *fences = job->fences;
    struct node *node = fences->node;
    if (job->member != NOBODY) {
        struct fence_record outcome = {0};
        if (job->worked && !job->lift) {
            struct location at = job->worked->agent.program ? (struct location){0} : job->location;
            outcome = (struct fence_record){
                0, true, job->task, job->worked->method, at.switch_guid, at.port, clock_wall_ms()};
        }
        core_fence_done(&node->core, job->member, job->worked ? &outcome : NULL, clock_ms());
    } else if (job->worked) {
        if (job->lift)
            json_object_del(fences->strangers, text_guid(job->guid).text);
        else
            json_object_set_new(fences->strangers, text_guid(job->guid).text,
                                location_to_json(job->location));
        replica_publish_json(fences->replica, node_epoch(node), json_incref(fences->strangers));
    }
}

static void finish(void *context)
{
    AUTO_FREE struct fence_job *job = context;
    struct node *node = job->fences->node;
    struct short_text guid = text_guid(job->guid);
    const char *name = job->member == NOBODY ? guid.text : node_name(node, job->member);
    struct error text;
    if (!job->worked)
        error_set(&text, "%s could not be %s: %s", name, job->lift ? "unfenced" : "fenced",
                  job->failures.size ? job->failures.data : "no fence method is configured");
    else if (job->worked->agent.program)
        error_set(&text, "%s: %s reports it %s", name, job->worked->agent.program,
                  job->lift ? "on" : "off");
    else
        error_set(&text, "%s: %s %s, read back", name, node_place(node, job->location).text,
                  job->lift ? "enabled" : "disabled");
    journal_add(node->journal,
                !job->worked ? LOG_ERR
                : job->lift  ? LOG_INFO
                             : LOG_WARNING,
                !job->worked ? "fence"
                : job->lift  ? "unfenced"
                             : "fenced",
                NULL, "%s%s%s", text.text,
                job->worked && job->failures.size ? "; before that: " : "",
                job->worked ? buf_text(&job->failures) : "");
    *(job->worked ? &job->fences->succeeded : &job->fences->failed) += !job->lift;
    job->fences->running--;
    job->fences->failure = text;
    job->fences->failed_at = job->worked || job->task ? 0 : clock_ms();
    record(job);
    if (job->task) {
        job->fences->task = job->task;
        job->fences->outcome = text;
        job->fences->worked = job->worked;
        job->fences->of_stranger = job->member == NOBODY;
    }
    LIST_EACH(attempt, &job->attempts)
        fence_agent_free(&attempt->agent);
    free(job->attempts.items);
    buf_free(&job->failures);
    map_unref(job->map);
    prober_hurry(node->prober);
    node_nudge(node);
}

static void add_method(struct fence_job *job, int index)
{
    const struct config *config = job->fences->node->config;
    struct attempt attempt = {.method = index};
    struct error error;
    if (config->fencing.items[index].method == FENCE_AGENT &&
        !fence_agent_prepare(&attempt.agent, &config->fencing.items[index],
                             &config->members.items[job->member], &error))
        add_failure(job, error.text);
    else
        *LIST_ADD(&job->attempts) = attempt;
}

static void launch(struct node *node, struct fence_job wanted)
{
    const struct config *config = node->config;
    struct fence_job *job = xmemdup(&wanted, sizeof wanted);
    const struct fence_record *fence =
        job->member == NOBODY ? NULL : &node->core.report.agreement.fences[job->member];
    job->fences = node_feature(node, &fences_feature);
    job->map = map_ref(node->map);
    job->decided_at = node->core.stepped_at;
    if (fence) {
        job->guid = config->members.items[job->member].port_guid;
        job->location = job->lift && fence->switch_guid
                            ? (struct location){fence->switch_guid, fence->switch_port}
                            : node->ledger.locations[job->member];
    }
    if (fence && !job->lift) {
        for (size_t i = 0; i < config->fencing.count; i++)
            add_method(job, (int)i);
    } else if (fence && fence->active && !fence->switch_guid &&
               (size_t)fence->method < config->fencing.count) {
        add_method(job, fence->method);
    } else {
        *LIST_ADD(&job->attempts) = (struct attempt){0};
    }
    job->fences->running++;
    loop_offload(node->loop, try_methods, finish, job);
}

void fences_run(struct node *node, int member, bool lift)
{
    launch(node, (struct fence_job){.member = member, .lift = lift});
}

static bool find_target(struct node *node, const char *target, struct fence_job *job,
                        struct error *error)
{
    struct fences *fences = node_feature(node, &fences_feature);
    job->member = config_member(node->config, target, error);
    if (job->member == NOBODY && !text_to_guid(target, &job->guid))
        return false;
    if (job->member == NOBODY)
        job->member = config_member_by_guid(node->config, job->guid);
    if (node->config->mode == CONFIG_OBSERVE)
        return FAIL(error, "this member is in observe mode, and changes nothing");
    if (job->member == node->self)
        return FAIL(error, "a member cannot %s itself; give the order on another",
                    job->lift ? "unfence" : "fence");
    if (fences->running || fences->task)
        return FAIL(error, "a fence is being set or lifted just now");
    if (job->member != NOBODY)
        return true;
    job->location =
        location_from_json(json_object_get(fences->strangers, text_guid(job->guid).text));
    LIST_EACH(stranger, &node->strangers)
        if (stranger->guid == job->guid && !job->lift)
            job->location = stranger->location;
    return job->location.switch_guid ||
           FAIL(error, "%s is no %s; smwarden status lists them", target,
                job->lift ? "fenced stranger" : "member or stranger SM");
}

static struct task *accept_order(struct node *node, struct fence_job job, const char *target)
{
    journal_add(node->journal, LOG_INFO, "order", NULL, "%s %s", job.lift ? "unfence" : "fence",
                target);
    job.task = task_new(node);
    task_progress(job.task, "%s %s", job.lift ? "unfencing" : "fencing", target);
    launch(node, job);
    return job.task;
}

struct task *node_order_fence(struct node *node, const char *target, bool force,
                              struct error *error)
{
    struct fence_job job = {0};
    if (!find_target(node, target, &job, error))
        return NULL;
    bool only_master = job.member != NOBODY && job.member == node->core.master &&
                       core_successor(&node->core, &node->evidence, true) == NOBODY;
    if (only_master && !force)
        return FAIL_NULL(
            error, "%s is the master, and no standby could take over; add --force to go ahead",
            target);
    return accept_order(node, job, target);
}

struct task *node_order_unfence(struct node *node, const char *target, bool force,
                                struct error *error)
{
    struct fence_job job = {.lift = true};
    if (!find_target(node, target, &job, error))
        return NULL;
    if (job.member != NOBODY && !force && node_heartbeat(node, job.member) &&
        node->evidence.peers[job.member].report.state == SM_MASTER &&
        job.member != node->core.master)
        return FAIL_NULL(error, "%s says that it is still master; stop its OpenSM, or add --force",
                         target);
    return accept_order(node, job, target);
}

static void on_event(void *state, enum node_event event)
{
    struct fences *fences = state;
    if (event == NODE_STEPPED && fences->task &&
        storage_conclude(fences->node, fences->of_stranger ? fences->replica : NULL, fences->task,
                         fences->worked, fences->outcome.text))
        fences->task = NULL;
}

static void add_status(void *state, json_t *status)
{
    const struct fences *fences = state;
    const char *guid;
    json_t *at;
    if (fences->failed_at && (fences->running || clock_ms() - fences->failed_at < FAILURE_SHOWN_MS))
        status_problem(status, SEVERITY_WARNING, "repair the fence method, or power that node off",
                       "%s", fences->failure.text);
    json_object_set_new(status, "fenced_strangers", json_deep_copy(fences->strangers));
    json_object_foreach(fences->strangers, guid, at) {
        AUTO_FREE char *advice = xasprintf("stop its SM, then run: smwarden unfence %s", guid);
        status_problem(status, SEVERITY_WARNING, advice, "the stranger %s is fenced at %s", guid,
                       node_place(fences->node, location_from_json(at)).text);
    }
}

static void add_metrics(void *state, struct metrics *metrics)
{
    const struct fences *fences = state;
    size_t standing = json_object_size(fences->strangers);
    for (int i = 0; i < MAX_MEMBERS; i++)
        standing += fences->node->core.report.agreement.fences[i].active;
    metrics_gauge(metrics, "smwarden_fences_standing", "Members and strangers that are fenced now.",
                  (double)standing);
    metrics_family(metrics, "smwarden_fence_attempts_total", "counter",
                   "Fences that this member tried to set.");
    metrics_sample(metrics, (double)fences->succeeded, "result", "ok", NULL);
    metrics_sample(metrics, (double)fences->failed, "result", "failed", NULL);
}

static void load(void *context)
{
    struct fences *fences = context;
    json_auto_t *json = replica_json(fences->replica);
    json_decref(fences->strangers);
    fences->strangers = json_is_object(json) ? json_incref(json) : json_object();
}

static void *start(struct node *node, struct error *error)
{
    struct fences *fences = xcalloc(1, sizeof *fences);
    fences->node = node;
    fences->replica =
        replicas_add(node->replicas,
                     &(struct replica_spec){.name = "fenced", .arrived = load, .context = fences});
    load(fences);
    return fences;
}

static const struct feature fences_feature = {
    .start = start, .event = on_event, .status = add_status, .metrics = add_metrics};
REGISTER(features, fences_feature);
