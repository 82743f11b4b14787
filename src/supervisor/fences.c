/* Runs one fence method at a time for the core, and fences strangers for operators. */
#include "wiring.h"

#include "smwarden/fence/fence.h"

enum {
    REPLICATION_TIMEOUT_MS = 5000
};

struct fences {
    const struct node *node;
    struct supervisor *supervisor;
    struct runner of_member[MAX_MEMBERS], of_stranger;
    struct replica *replica;
    json_t *strangers;  /* port GUID to the place that was disabled */
    int64_t changed_at; /* `strangers` */
    uint64_t strangers_fenced, strangers_missed;
    struct task *task; /* of the order about a stranger that is under way */
    struct error outcome;
};

struct attempt {
    struct run run;
    struct fences *fences;
    int member; /* NOBODY for a stranger */
    uint64_t guid;
    struct location location;
    const struct fence_config *agent; /* NULL for switch-port */
    int method;
    bool lift;
    int64_t decided_at;
    bool worked;
    struct error text; /* a failure that is known beforehand keeps it from running */
};

/* There is no map just after a start, and the latest may be from before the switch was in reach. */
static void walk_if_needed(struct attempt *attempt)
{
    if (attempt->run.in.map &&
        map_find_switch(attempt->run.in.map, attempt->location.switch_guid) >= 0)
        return;
    map_unref(attempt->run.in.map);
    attempt->run.in.map = map_walk(attempt->run.in.port, &attempt->run.cancelled);
    const struct map_port *found =
        attempt->run.in.map ? map_find_port(attempt->run.in.map, attempt->guid) : NULL;
    if (found && !(attempt->lift && attempt->location.switch_guid))
        attempt->location = map_location(attempt->run.in.map, found);
}

static bool set_switch_port(struct attempt *attempt)
{
    walk_if_needed(attempt);
    if (attempt->run.cancelled) /* which has cut the walk short */
        return FAIL(&attempt->text, "its switch port was left as it is");
    return attempt->lift
               ? fence_enable_port(attempt->run.in.port, attempt->run.in.map, attempt->location,
                                   &attempt->text)
               : fence_disable_port(attempt->run.in.port, attempt->run.in.map, attempt->location,
                                    attempt->guid, &attempt->run.cancelled, &attempt->text);
}

static void run_method(void *context)
{
    struct attempt *attempt = context;
    if (*attempt->text.text)
        return;
    if (!attempt->lift && clock_ms() - attempt->decided_at > STALL_MS)
        error_set(&attempt->text, "this supervisor stalled after deciding, so its evidence is old");
    else if (attempt->agent)
        attempt->worked =
            fence_agent_run(attempt->agent, &attempt->run.in.config->members.items[attempt->member],
                            attempt->lift, &attempt->run.cancelled, &attempt->text);
    else
        attempt->worked = set_switch_port(attempt);
}

static void tell_core(const struct attempt *attempt)
{
    struct fence_record record = {0};
    if (!attempt->lift)
        record =
            (struct fence_record){.active = true,
                                  .method = attempt->method,
                                  .agent = attempt->agent ? fence_agent_hash(attempt->agent) : 0,
                                  .switch_guid = attempt->agent ? 0 : attempt->location.switch_guid,
                                  .switch_port = attempt->agent ? 0 : attempt->location.port,
                                  .wall_ms = clock_wall_ms()};
    struct supervisor *supervisor = attempt->fences->supervisor;
    core_fence_done(member_core(supervisor->member), attempt->member,
                    attempt->worked ? &record : NULL, attempt->text.text);
    member_save(supervisor->member);
}

static void stranger_recorded(struct write_outcome outcome, void *context)
{
    struct fences *fences = context;
    const char *trouble = outcome.end == WRITE_SUPERSEDED
                              ? "another member's record of fenced strangers has replaced ours"
                          : outcome.saved ? NULL
                                          : replica_disk_failure(fences->replica) ?: "the disk is slow";
    task_finish_stored(fences->task, true, fences->outcome.text, trouble);
    fences->task = NULL;
}

static void record_stranger(const struct attempt *attempt)
{
    struct fences *fences = attempt->fences;
    const struct node *node = fences->node;
    const char *done = attempt->lift ? "unfenced" : "fenced";
    struct short_text guid = text_guid(attempt->guid);
    fences->strangers_fenced += !attempt->lift && attempt->worked;
    fences->strangers_missed += !attempt->lift && !attempt->worked;
    if (!attempt->worked) {
        error_set(&fences->outcome, "%s could not be %s: %s", guid.text, done, attempt->text.text);
        journal_add(node->journal, LOG_ERR, "fence", NULL, "%s", fences->outcome.text);
        task_finish_stored(fences->task, false, fences->outcome.text, NULL);
        fences->task = NULL;
        return;
    }
    error_set(&fences->outcome, "%s: %s", guid.text, attempt->text.text);
    journal_add(node->journal, attempt->lift ? LOG_INFO : LOG_WARNING, done, NULL, "%s",
                fences->outcome.text);
    if (attempt->lift)
        json_object_del(fences->strangers, guid.text);
    else
        json_object_set_new(fences->strangers, guid.text, location_to_json(attempt->location));
    fences->changed_at = clock_ms();
    replica_publish(fences->replica, node->state->epoch,
                    blob_from_json(json_incref(fences->strangers)));
    replica_await(fences->replica, REPLICATION_TIMEOUT_MS, stranger_recorded, fences);
}

static void method_ended(void *context)
{
    struct attempt *attempt = context;
    struct supervisor *supervisor = attempt->fences->supervisor;
    if (attempt->worked && attempt->agent)
        error_set(&attempt->text, "%s reports it %s", attempt->agent->agent,
                  attempt->lift ? "on" : "off");
    else if (attempt->worked)
        error_set(&attempt->text, "%s %s, read back",
                  node_place(&supervisor->node, attempt->location).text,
                  attempt->lift ? "enabled" : "disabled");
    if (attempt->member == NOBODY)
        record_stranger(attempt);
    else
        tell_core(attempt);
    watch_hurry(supervisor->watch);
    node_nudge(&supervisor->node);
}

static void aim(struct attempt *attempt, int method)
{
    const struct supervisor *supervisor = attempt->fences->supervisor;
    const struct config *config = supervisor->node.config;
    const struct fence_record *fence =
        &core_report(supervisor_core(supervisor))->agreement.fences[attempt->member];
    attempt->guid = config->members.items[attempt->member].port_guid;
    attempt->location = watch_location(supervisor->watch, attempt->member);
    attempt->method = method == AS_RECORDED ? fence->method : method;
    if (method != AS_RECORDED && config->fencing.items[method].method == FENCE_AGENT)
        attempt->agent = &config->fencing.items[method];
    else if (method == AS_RECORDED && fence->switch_guid)
        attempt->location = (struct location){fence->switch_guid, fence->switch_port};
    else if (method == AS_RECORDED && fence->active)
        attempt->agent = fence_agent_of(config, fence, &attempt->text);
}

void fences_launch(struct fences *fences, const struct action *action)
{
    if (action->kind == ACTION_CANCEL) {
        runner_cancel(&fences->of_member[action->member]);
        return;
    }
    struct attempt attempt = {.fences = fences,
                              action->member,
                              .lift = action->kind == ACTION_UNFENCE,
                              .decided_at = member_evidence(fences->supervisor->member)->now};
    aim(&attempt, action->method);
    RUN(fences, of_member[action->member], run_method, method_ended, attempt);
}

struct task *fences_order_stranger(struct fences *fences, uint64_t guid, struct order order,
                                   struct error *error)
{
    const struct node *node = fences->node;
    struct short_text name = text_guid(guid);
    struct location location = location_from_json(json_object_get(fences->strangers, name.text));
    bool lift = order.kind == ORDER_UNFENCE, is_master = false;
    LIST_EACH(stranger, watch_strangers(fences->supervisor->watch)) {
        if (stranger->guid != guid || lift)
            continue;
        location = stranger->location;
        is_master = stranger->seen.presence == SEEN_SM && stranger->seen.state == SM_MASTER;
    }
    if (node->config->mode == CONFIG_OBSERVE)
        return FAIL_NULL(error, "this member is in observe mode, and changes nothing");
    if (fences->task)
        return FAIL_NULL(error, "a stranger's fence is being set or lifted just now");
    if (!lift && !node->map)
        return FAIL_NULL(error, "the fabric has not been walked yet, so no stranger is known; "
                                "try again in a moment");
    if (!location.switch_guid)
        return FAIL_NULL(error, "%s is no %s; smwarden status lists them", name.text,
                         lift ? "fenced stranger" : "member or stranger SM");
    if (is_master && !order.force &&
        !core_a_member_would_serve(supervisor_core(fences->supervisor)))
        return FAIL_NULL(error,
                         "%s is the master, and no member could take over; add --force to go ahead",
                         name.text);
    journal_add(node->journal, LOG_INFO, "order", NULL, "%s %s", lift ? "unfence" : "fence",
                name.text);
    struct attempt attempt = {
        .fences = fences, NOBODY, guid, location, .lift = lift, .decided_at = clock_ms()};
    fences->task = task_new(node->tasks);
    task_progress(fences->task, "%s %s", lift ? "unfencing" : "fencing", name.text);
    RUN(fences, of_stranger, run_method, method_ended, attempt);
    return fences->task;
}

/* Its switch may have restarted, or it may have been cabled elsewhere. */
static bool is_back_on_fabric(const struct fences *fences, const char *name)
{
    const struct fabric_map *map = fences->node->map;
    uint64_t guid;
    return map && map->started > fences->changed_at && text_to_guid(name, &guid) &&
           map_find_port(map, guid);
}

static void add_status(void *state, json_t *status)
{
    const struct fences *fences = state;
    const char *guid;
    json_t *at;
    json_object_set_new(status, "fenced_strangers", json_deep_copy(fences->strangers));
    json_object_foreach(fences->strangers, guid, at) {
        bool back = is_back_on_fabric(fences, guid);
        AUTO_FREE char *advice =
            back ? xasprintf("if its SM runs: smwarden fence %s; if not: smwarden unfence %s", guid,
                             guid)
                 : xasprintf("stop its SM, then run: smwarden unfence %s", guid);
        status_problem(status, SEVERITY_WARNING, advice, "the stranger %s %s fenced at %s%s", guid,
                       back ? "was" : "is", node_place(fences->node, location_from_json(at)).text,
                       back ? ", but the fence no longer holds" : "");
    }
}

static void add_metrics(void *state, struct metrics *metrics)
{
    const struct fences *fences = state;
    const struct core *core = supervisor_core(fences->supervisor);
    uint64_t standing = json_object_size(fences->strangers), succeeded = fences->strangers_fenced,
             failed = fences->strangers_missed;
    for (int i = 0; i < (int)fences->node->config->members.count; i++) {
        struct fence_view view = core_fence_view(core, i);
        standing += core_report(core)->agreement.fences[i].active;
        succeeded += view.succeeded;
        failed += view.failed;
    }
    metrics_gauge(metrics, "smwarden_fences_standing", "Members and strangers that are fenced now.",
                  (double)standing);
    metrics_family(metrics, "smwarden_fence_attempts_total", "counter",
                   "Fences that this member tried to set.");
    metrics_sample(metrics, (double)succeeded, "result", "ok", NULL);
    metrics_sample(metrics, (double)failed, "result", "failed", NULL);
}

static void load(void *context)
{
    struct fences *fences = context;
    json_auto_t *json = blob_json(replica_blob(fences->replica));
    json_decref(fences->strangers);
    fences->strangers = json_is_object(json) ? json_incref(json) : json_object();
    fences->changed_at = clock_ms();
}

struct fences *fences_start(struct supervisor *supervisor)
{
    static const struct service hooks = {.status = add_status, .metrics = add_metrics};
    struct fences *fences = xcalloc(1, sizeof *fences);
    *fences = (struct fences){&supervisor->node, supervisor};
    fences->replica =
        replicas_add(supervisor->node.replicas,
                     &(struct replica_spec){.name = "fenced", .arrived = load, .context = fences});
    load(fences);
    node_attach(&supervisor->node, &hooks, fences);
    return fences;
}
