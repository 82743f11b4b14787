/* The routes for tenants. Changes go to the leader, and take turns there: each is planned on the
 * files that the one before has left in force, and is then an apply like any other. */
#include "state.h"

#include "smwarden/supervisor/inventory.h"

enum {
    RELAY_MS = 10000,
    MOST_WAITING = 256,
    LEADER_PATIENCE_MS = 60000,
    TURN_PATIENCE_MS = 30 * 60 * 1000,
};

static void order_free(struct tenant_order *order)
{
    hostlist_free(&order->change.hosts);
    free(order);
}

static void forget(struct tenant_order *order)
{
    struct tenant_orders *orders = &order->manager->tenants;
    for (size_t i = 0; i < orders->waiting.count; i++)
        if (orders->waiting.items[i] == order)
            LIST_TAKE(&orders->waiting, i);
    order_free(order);
}

static void fail(struct tenant_order *order, const char *why)
{
    task_finish(order->task, false, json_pack("{ss}", "outcome", "refused"), "%s", why);
    forget(order);
}

static void plan_order(struct tenant_order *order);

static void inventory_is_ready(const char *failure, void *context)
{
    struct tenant_order *order = context;
    if (order->request.dry_run)
        plan_order(order);
    else
        order->waits = true;
}

/* A name is refused only on a discovery made after the order. */
static bool looks_anew(struct plan *plan)
{
    struct tenant_order *order = plan->tenant;
    if (!plan->doubts_hosts || order->has_looked_anew)
        return false;
    order->has_looked_anew = true;
    task_progress(order->task, "looking for the hosts");
    inventory_await(order->manager->node, INVENTORY_NEW, inventory_is_ready, order);
    return true;
}

static void planned(struct plan *plan)
{
    struct tenant_order *order = plan->tenant;
    if (!order->request.dry_run && apply_plan(plan, order->task)) {
        forget(order);
    } else if (order->request.dry_run && plan->sound) {
        task_finish(order->task, true, plan_to_json(plan), "nothing was changed");
        forget(order);
    } else if (!looks_anew(plan)) {
        fail(order, plan->error.text);
    }
}

static void plan_order(struct tenant_order *order)
{
    order->waits = false;
    plan_begin(
        (struct plan){.manager = order->manager, order->request, .done = planned, .tenant = order});
}

static bool is_its_turn(const struct site_manager *manager, struct error *why)
{
    const struct node *node = manager->node;
    if (apply_must_wait(manager, why))
        return false;
    if (!node_is_leader(node) || node->state->failing_over)
        return FAIL(why, "no master serves the subnet");
    if (!node->inventory)
        return FAIL(why, "the fabric has not been discovered yet");
    int peer = applying_peer(node);
    return peer == NOBODY ||
           FAIL(why, "a change of configuration is under way on %s", node_name(node, peer));
}

static void start_next(struct site_manager *manager)
{
    const struct node *node = manager->node;
    struct tenant_order *order = manager->tenants.waiting.items[0];
    struct error why;
    int64_t patience = node_is_leader(node) ? TURN_PATIENCE_MS : LEADER_PATIENCE_MS;
    bool is_possible = apply_must_wait(manager, NULL) || apply_is_possible(manager, &why);
    if (node->state->leader != NOBODY && !node_is_leader(node)) {
        fail(order, "another member leads now, and nothing was done; try again");
    } else if (is_possible && is_its_turn(manager, &why)) {
        manager->applying.stage = APPLY_PLANNING;
        plan_order(order);
    } else if (!is_possible || clock_ms() - order->since > patience) {
        fail(order, why.text);
    } else {
        task_progress(order->task, "waiting for its turn: %s", why.text);
    }
}

static bool read_change(struct request *request, struct tenant_change *change)
{
    const json_t *body = request->body;
    struct error error;
    if (!request_takes_only(request, change->removes
                                         ? "name:s hosts:s user:s dry_run:b force:b"
                                         : "name:s hosts:s user:s dry_run:b force:b pkey:s"))
        return false;
    if (tenant_change_read(json_get_text(body, "name"),
                           json_string_value(json_object_get(body, "pkey")),
                           json_string_value(json_object_get(body, "hosts")), change, &error))
        return true;
    refuse(request, 400, "%s", error.text);
    return false;
}

static void post_change(void *state, struct request *request)
{
    struct site_manager *manager = state;
    struct tenant_order *order = xcalloc(1, sizeof *order);
    *order = (struct tenant_order){manager,
                                   .request = {.dry_run = json_get_bool(request->body, "dry_run"),
                                               .force = json_get_bool(request->body, "force")},
                                   .change.removes = text_ends_with(request->path, "remove"),
                                   .since = clock_ms()};
    TEXT_COPY(order->request.user.text, json_get_text(request->body, "user"));
    if (manager->tenants.waiting.count >= MOST_WAITING) {
        refuse(request, 429, "%d changes of tenants are waiting already; nothing was done",
               MOST_WAITING);
    } else if (read_change(request, &order->change)) {
        reply_task(order->task = task_new(manager->node->tasks), NULL, request);
        if (!order->request.dry_run)
            *LIST_ADD(&manager->tenants.waiting) = order;
        inventory_await(manager->node, INVENTORY_ANY, inventory_is_ready, order);
        node_nudge(manager->node);
        return;
    }
    order_free(order);
}

static void describe(struct request *request, const struct run *run, json_t *nothing)
{
    struct tenant_sources sources = {run->in.site, run->in.config, run->in.inventory};
    const char *name = text_after(request->path, "/v1/tenants/");
    struct error error;
    json_t *answer = name ? tenants_show(&sources, name, &error) : tenants_list(&sources);
    if (answer)
        reply_json(request, answer);
    else
        refuse(request, 404, "%s", error.text);
}

static void inventory_is_known(const char *failure, void *request)
{
    request_defer(request, describe, NULL);
}

static void get_tenants(void *state, struct request *request)
{
    const struct site_manager *manager = state;
    if (manager->ledger->unsure)
        refuse(request, 503, UNSURE);
    else
        inventory_await(request->node, INVENTORY_ANY, inventory_is_known, request);
}

struct examination {
    struct run run;
    json_t *problems;
};

static void examine(void *context)
{
    struct examination *job = context;
    const struct inputs *in = &job->run.in;
    job->problems = tenants_problems(&(struct tenant_sources){in->site, in->config, in->inventory});
}

static void examined(void *context)
{
    const struct examination *job = context;
    struct tenant_orders *tenants = &((struct site_manager *)job->run.owner)->tenants;
    json_decref(tenants->problems);
    tenants->problems = job->problems;
}

void tenants_event(struct site_manager *manager, enum node_event event)
{
    struct tenant_orders *tenants = &manager->tenants;
    tenants->must_examine |= event == NODE_STARTED || event == NODE_SITE || event == NODE_INVENTORY;
    if (event != NODE_STEPPED || manager->node->stopping)
        return;
    if (tenants->waiting.count && tenants->waiting.items[0]->waits)
        start_next(manager);
    if (tenants->must_examine && !runner_is_busy(&tenants->examiner)) {
        tenants->must_examine = false;
        RUN(manager, tenants.examiner, examine, examined, (struct examination){0});
    }
}

void tenants_status(const struct site_manager *manager, json_t *status)
{
    JSON_EACH(problem, manager->tenants.problems) {
        status_problem(status, SEVERITY_WARNING, json_get_text(problem, "advice"), "%s",
                       json_get_text(problem, "text"));
        status_withhold(status, "an adapter of a tenant's host has been replaced");
    }
}

ROUTES(
    &site_service,
    {"GET", "/v1/tenants", ACCESS_READ, get_tenants,
     "Each tenant's P_Key and hosts, by the files in force.", RELAY_MS},
    {"GET", "/v1/tenants/", ACCESS_READ, get_tenants,
     "One tenant, by its name, with each of its ports.", RELAY_MS},
    {"POST", "/v1/tenants/add", ACCESS_ADMIN, post_change,
     "Add hosts to a tenant, which is made if need be: {name, hosts, pkey, user, dry_run, force}.",
     RELAY_MS},
    {"POST", "/v1/tenants/remove", ACCESS_ADMIN, post_change,
     "Remove a tenant, or only some of its hosts: {name, hosts, user, dry_run, force}.", RELAY_MS});
