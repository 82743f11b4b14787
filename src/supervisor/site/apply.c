/* `config apply` and `config rollback`: publishes the files, waits until the fabric shows them, and
 * goes back if it does not. The core rolls any restarts. */
#include "smwarden/opensm/isolation.h"
#include "state.h"

int applying_peer(const struct node *node)
{
    EACH_PEER(i, node)
        if (node_heartbeat(node, i) && node_heartbeat(node, i)->site.applying)
            return i;
    return NOBODY;
}

bool apply_must_wait(const struct site_manager *manager, struct error *why)
{
    const struct node *node = manager->node;
    if (manager->applying.stage != APPLY_IDLE)
        return !FAIL(why,
                     "another change of configuration is under way; try again when it has ended");
    if (node->state->master != NOBODY && !node_heartbeat(node, node->state->master))
        return !FAIL(why, "the master's supervisor, %s, is silent, so the files could not reach it",
                     node_name(node, node->state->master));
    return (replica_is_behind(manager->applied) || manager->taking) &&
           !FAIL(why, "this member is still fetching the present files; try again");
}

bool apply_is_possible(const struct site_manager *manager, struct error *error)
{
    const struct node *node = manager->node;
    if (node->config->mode == CONFIG_OBSERVE)
        return FAIL(error, "this member is in observe mode, and changes nothing");
    if (node->state->paused)
        return FAIL(error, "smwarden is paused; run: smwarden pause off");
    return !apply_must_wait(manager, error);
}

static void publish(const struct plan *plan)
{
    struct site_manager *manager = plan->manager;
    struct node *node = manager->node;
    struct applying *applying = &manager->applying;
    const struct heartbeat *master = node_heartbeat(node, node->state->master);
    applying->stage = APPLY_WAITING;
    applying->hashes = plan->next->hashes;
    applying->rollout = (struct rollout){clock_ms(), applying->is_change && !plan->automatic};
    applying->needs_sweep = master && !site_hashes_equal(&master->site.hashes, &plan->next->hashes);
    replica_publish(manager->applied, plan->version.epoch, blob_ref(plan->published));
    manager->witness.was_away = false;
    witness_note(manager, &(struct verdict){manager->witness.said});
    site_take_applied(manager, site_files_ref(plan->next), NULL, json_incref(plan->summary));
}

static bool is_still_right(struct plan *plan)
{
    if (copies_find(&plan->run.in.copies, APPLIED_REPLICA) != replica_blob(plan->manager->applied))
        return FAIL(&plan->error, "other files have just been applied on another member");
    return !*plan->request.token.text || text_equal(plan->request.token.text, plan->token.text) ||
           FAIL(&plan->error, "the files have changed since they were previewed; try again");
}

static void begin(const struct plan *plan, struct task *task)
{
    struct site_manager *manager = plan->manager;
    struct node *node = manager->node;
    const struct heartbeat *master = node_heartbeat(node, node->state->master);
    struct site_files *before = plan->live ?: plan->run.in.site;
    bool is_change = !site_hashes_equal(&before->hashes, &plan->next->hashes);
    manager->applying =
        (struct applying){.task = task,
                          .preview = plan_to_json(plan),
                          .before = plan->tenant && is_change ? site_files_ref(before) : NULL,
                          .is_change = is_change,
                          .is_own = !plan->tenant && !plan->request.rollback,
                          .without_handover = plan->preview.restarts && !plan->preview.handovers,
                          .old_complaints = master ? master->site.complaints : 0};
    journal_add(node->journal, LOG_INFO, "config", json_incref(manager->applying.preview),
                "%s %s%s%s", *plan->request.user.text ? plan->request.user.text : "an operator",
                plan->tenant             ? "orders: "
                : plan->request.rollback ? "rolls OpenSM's files back"
                                         : "applies this node's OpenSM files",
                plan->tenant ? plan->note.text : "",
                json_array_size(plan->preview.refusals) ? ", by force" : "");
    if (is_change)
        trial_begin(manager, &plan->next->hashes, manager->applying.old_complaints);
    publish(plan);
}

static bool is_allowed(struct plan *plan)
{
    const json_t *refusals = plan->preview.refusals;
    return !json_array_size(refusals) || plan->request.force ||
           FAIL(&plan->error, "%s. Nothing was changed; --force would do it all the same",
                json_string_value(json_array_get(refusals, 0)));
}

struct task *apply_plan(struct plan *plan, struct task *task)
{
    struct site_manager *manager = plan->manager;
    manager->applying.stage = APPLY_IDLE;
    if (!plan->sound || !is_allowed(plan) || !is_still_right(plan) ||
        !apply_is_possible(manager, &plan->error))
        return NULL;
    begin(plan, task ?: task_new(manager->node->tasks));
    return manager->applying.task;
}

static void planned(struct plan *plan)
{
    reply_task(apply_plan(plan, NULL), &plan->error, plan->asker);
}

static void previewed(struct plan *plan)
{
    struct task *task = plan->sound ? task_new(plan->manager->node->tasks) : NULL;
    if (task)
        task_finish(task, true, plan_to_json(plan), "nothing was changed");
    reply_task(task, &plan->error, plan->asker);
}

static void post_change(void *state, struct request *request)
{
    struct site_manager *manager = state;
    const json_t *body = request->body, *generation = json_object_get(body, "generation");
    bool dry_run = text_equal(request->path, "/v1/config/preview");
    bool rollback = dry_run ? json_get_bool(body, "rollback")
                            : text_equal(request->path, "/v1/config/rollback");
    struct plan plan = {.manager = manager,
                        {.dry_run = dry_run,
                         .rollback = rollback,
                         .force = json_get_bool(body, "force"),
                         .generation = generation ? json_integer_value(generation) : -1},
                        .done = dry_run ? previewed : planned,
                        .asker = request};
    TEXT_COPY(plan.request.user.text, json_get_text(body, "user"));
    TEXT_COPY(plan.request.token.text, json_get_text(body, "token"));
    if (!request_takes_only(request, "user:s token:s force:b rollback:b generation:i"))
        return;
    if (!rollback && (generation || json_get_bool(body, "rollback"))) {
        refuse(request, 400, "\"generation\" and \"rollback\" go with a rollback only");
    } else if (generation && plan.request.generation < 0) {
        refuse(request, 400, "\"generation\" must be a whole number");
    } else if (!dry_run && !apply_is_possible(manager, &plan.error)) {
        refuse(request, 409, "%s", plan.error.text);
    } else {
        manager->applying.stage = dry_run ? manager->applying.stage : APPLY_PLANNING;
        plan_begin(plan);
    }
}

enum outcome {
    IN_FORCE,
    ROLLED_BACK,
    UNKNOWN
};

PRINTF_LIKE(3)
static void conclude(struct site_manager *manager, enum outcome outcome, const char *format, ...)
{
    static const char *const names[] = {"in force", "rolled back", "unknown"};
    bool ok = outcome == IN_FORCE;
    char text[1024];
    TEXT_FORMAT(text, format);
    journal_add(manager->node->journal, ok ? LOG_INFO : LOG_ERR, "config", NULL, "%s", text);
    json_t *result =
        json_copy(manager->applying.preview) ?: json_object(); /* the journal has it too */
    json_object_set_new(result, "outcome", json_string(names[outcome]));
    task_finish(manager->applying.task, ok, result, "%s", text);
    if (ok && manager->applying.is_own)
        own_take_base(manager);
    json_decref(manager->applying.preview);
    site_files_unref(manager->applying.before);
    trial_end(manager, &manager->applying.hashes);
    manager->applying = (struct applying){0};
}

static void way_back_planned(struct plan *plan)
{
    struct site_manager *manager = plan->manager;
    bool is_latest = !replica_is_behind(manager->applied) ||
                     FAIL(&plan->error, "another member has newer files");
    if (!plan->sound || !is_latest || !is_still_right(plan)) {
        conclude(manager, UNKNOWN, "%s. It was not rolled back, so the outcome is not known: %s",
                 manager->applying.failure.text, plan->error.text);
        return;
    }
    trial_end(manager, &manager->applying.hashes);
    publish(plan);
}

static void give_up(struct site_manager *manager, const char *why)
{
    const char *failure = manager->applying.failure.text;
    conclude(manager, UNKNOWN, "%s%s%s; the outcome is not known", failure,
             *failure ? ". The files before were applied again, but: " : "", why);
}

static void roll_back(struct site_manager *manager, const char *why)
{
    error_set(&manager->applying.failure, "%s", why);
    journal_add(manager->node->journal, LOG_ERR, "config", NULL, "%s; rolling back", why);
    manager->applying.stage = APPLY_PLANNING;
    site_files_unref(manager->applying.before);
    manager->applying.before = NULL;
    plan_begin((struct plan){.manager = manager,
                             {.rollback = true, .generation = -1},
                             .automatic = true,
                             .done = way_back_planned});
}

/* `remark` follows the news. */
static void apply_succeed(struct site_manager *manager, const char *remark)
{
    const struct node *node = manager->node;
    const char *failure = manager->applying.failure.text;
    AUTO_BUF struct buf rest = {0};
    buf_puts(&rest, remark);
    EACH_NODE(i, node) {
        struct member_view view = core_view(manager->core, i);
        if (!view.heard || view.unready & UNREADY_RESTART)
            buf_printf(&rest, "; %s %s", node_name(node, i),
                       view.heard ? "still needs its OpenSM restarted"
                                  : "is silent, and takes them when it returns");
    }
    if (*failure)
        conclude(manager, ROLLED_BACK,
                 "%s. It was rolled back, and the files before are in force again%s", failure,
                 buf_text(&rest));
    else
        conclude(manager, IN_FORCE, "the files are in force%s", buf_text(&rest));
}

/* Why the fabric cannot show the files, as a remark on their being in force; or NULL. */
static const char *why_unreadable(const struct site_manager *manager)
{
    const struct node *node = manager->node;
    if (node->state->master == NOBODY)
        return " once a member is master";
    if (core_view(manager->core, node->state->master).unready & UNREADY_RESTART)
        return " as far as they need no restart";
    if (core_view(manager->core, node->self).unready &
        (UNREADY_LINK | UNREADY_FENCED | UNREADY_OTHER_FABRIC))
        return ", by OpenSM's word; this member is off the fabric, and cannot read it back";
    return NULL;
}

struct verification {
    struct run run;
    uint64_t master;
    struct site_files *before; /* see struct applying */
    struct testimony ours;
    bool holds;
    bool is_witnessed;
    size_t unread;
    struct error error;
};

static bool changed_ports_hold(struct verification *job)
{
    const struct inputs *in = &job->run.in;
    struct live_fabric fabric = {in->port, in->map, job->master};
    return job->before && in->map &&
           isolation_verify(job->before, in->site, &fabric, &job->unread, NULL) && !job->unread;
}

/* The member's own map may be minutes old, so it serves only if it leads to every port concerned.
 */
static bool fabric_holds(struct verification *job)
{
    if (changed_ports_hold(job))
        return true;
    struct fabric_map *map = map_walk(job->run.in.port, &job->run.cancelled);
    struct live_fabric fabric = {job->run.in.port, map, job->master};
    error_set(&job->error, "this member's port does not answer, so the fabric cannot be read back");
    bool holds = map && !job->run.cancelled &&
                 isolation_verify(NULL, job->run.in.site, &fabric, &job->unread, &job->error);
    map_unref(map ? job->run.in.map : NULL);
    job->run.in.map = map ?: job->run.in.map;
    return holds;
}

/* The switches hear of it before the operator does. */
static void read_back(void *context)
{
    struct verification *job = context;
    job->holds = fabric_holds(job);
    struct witnesses witnesses = witnesses_in(&job->run.in);
    if (job->holds && !job->run.cancelled)
        job->is_witnessed = witness_write(&witnesses, WITNESS_FILES, job->ours);
}

static void step(struct site_manager *manager, const struct verification *verified);

static void was_read_back(void *context)
{
    const struct verification *job = context;
    struct site_manager *manager = job->run.owner;
    manager->applying.stage = APPLY_WAITING;
    site_files_unref(job->before);
    if (!job->run.cancelled)
        step(manager, job);
}

static void begin_read_back(struct site_manager *manager)
{
    const struct node *node = manager->node;
    struct verification job = {.master = node->config->members.items[node->state->master].port_guid,
                               manager->applying.before,
                               witness_ours(manager)};
    manager->applying.before = NULL;
    manager->applying.stage = APPLY_VERIFYING;
    task_progress(manager->applying.task, "reading the P_Keys and groups back");
    RUN_ON_FABRIC(manager, verifier, read_back, was_read_back, job);
}

/* `verified` is a read-back that has just ended, or NULL. */
static void step(struct site_manager *manager, const struct verification *verified)
{
    struct applying *applying = &manager->applying;
    struct error why = {""}, remark = {""};
    struct rollout_facts facts = {
        .now = clock_ms(),
        .progress = progress_of_members(manager, &why),
        .is_taking = manager->taking,
        .is_superseded = !site_hashes_equal(&manager->node->site->hashes, &applying->hashes),
        .can_read_back = !why_unreadable(manager),
        .read_back = !verified         ? NOT_READ
                     : verified->holds ? READ_MATCH
                                       : READ_MISMATCH};
    if (verified && verified->unread)
        error_set(&remark, "; %s could not be read back",
                  text_count((int64_t)verified->unread, "port").text);
    if (verified && !verified->is_witnessed && !replica_is_everywhere(manager->applied))
        error_set(&remark, "%s; no switch keeps a record of that", remark.text);
    switch (rollout_step(&applying->rollout, &facts)) {
    case ROLLOUT_WAIT:
        if (facts.progress != SETTLED)
            task_progress(applying->task, "%s%s", *applying->failure.text ? "rolling back: " : "",
                          why.text);
        break;
    case ROLLOUT_READ_BACK:
        begin_read_back(manager);
        break;
    case ROLLOUT_CONFIRM:
        apply_succeed(manager, verified ? remark.text : why_unreadable(manager));
        break;
    case ROLLOUT_YIELD:
        conclude(manager, UNKNOWN,
                 "files that were applied on another member have superseded these, so the outcome "
                 "is not known; see: smwarden config history");
        break;
    case ROLLOUT_ROLL_BACK:
        roll_back(manager, verified ? verified->error.text : why.text);
        break;
    case ROLLOUT_GIVE_UP:
        give_up(manager, verified ? verified->error.text : why.text);
    }
}

/* A supervisor that has just started has seen no sweep, and so asks for one to judge by. */
static void take_up_abandoned(struct site_manager *manager)
{
    struct node *node = manager->node;
    manager->applying = (struct applying){.stage = APPLY_WAITING,
                                          .task = task_new(node->tasks),
                                          .hashes = node->site->hashes,
                                          .rollout = {clock_ms(), .can_roll_back = true},
                                          .is_change = true,
                                          .needs_sweep = true,
                                          .old_complaints = manager->trial.old_complaints};
    journal_add(node->journal, LOG_WARNING, "config", NULL,
                "the supervisor that applied generation %" PRId64
                " did not see that through, so this one does",
                json_get_int(json_array_get(manager->history, 0), "generation"));
    if (node->state->reigning && !node->swept_at)
        node_announce(node, NODE_WANTS_SWEEP);
}

void apply_watch(struct site_manager *manager)
{
    if (trial_falls_to_us(manager) && apply_is_possible(manager, NULL))
        take_up_abandoned(manager);
    if (manager->applying.stage == APPLY_WAITING)
        step(manager, NULL);
}

ROUTES(&site_service,
       {"POST", "/v1/config/preview", ACCESS_ADMIN, post_change,
        "What an apply would change: {rollback, generation}."},
       {"POST", "/v1/config/apply", ACCESS_ADMIN, post_change,
        "Put this node's OpenSM files in force everywhere: {user, token, force}."},
       {"POST", "/v1/config/rollback", ACCESS_ADMIN, post_change,
        "Go back to earlier files: {generation, user, token, force}."});
