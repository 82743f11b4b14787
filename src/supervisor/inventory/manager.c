#include "smwarden/fabric/discover.h"
#include "smwarden/opensm/site.h"
#include "smwarden/supervisor/inventory.h"
#include "smwarden/supervisor/request.h"
#include "smwarden/topology/names.h"

#include <malloc.h>

#define AWAIT_PATH "/v1/inventory"

enum {
    MOST_SETTLES = 4,
    MOST_WAITERS = 48,
    RETRY_MS = 10000,
    ASKED_RETRY_MS = 1000,
    ELECTION_PATIENCE_MS = 5000,
    FETCH_PATIENCE_MS = 60000,
    REPLICATION_TIMEOUT_MS = 5000,
};

struct waiter {
    struct inventory_manager *manager;
    inventory_ready_fn *ready;
    void *context;
    int64_t since;
    uint64_t discovery;     /* of ours, which must have ended; or else zero, and ... */
    struct version version; /* ... what the acting leader has, which must have arrived */
};

struct inventory_manager {
    struct node *node;
    struct replica *replica;
    struct runner runner;
    LIST(struct waiter) waiters;
    int64_t taken_walk;         /* the `started` of the latest walk that was taken in */
    int64_t unsettled_since;    /* the first change since the last discovery */
    int64_t changed_at, due_at; /* a walk from before the first is too old for the next discovery */
    uint64_t started, ended;    /* discoveries */
    bool has_discovered;        /* as the acting leader that it is now */
    int64_t began_at, ended_at, discovered_wall_ms, duration_ms;
    uint64_t discoveries, failures;
    struct error failure;
    bool gave_way;
};

struct update {
    struct run run;
    bool is_quick, walks, accept_if_first;
    struct blob *result;
    struct error error;
};

static bool keeps(const struct node *node)
{
    return node_acting_leader(node) == node->self;
}

/* NULL unless another member keeps the inventory. */
static const struct inventory_status *leaders_status(const struct node *node)
{
    const struct heartbeat *leader =
        keeps(node) ? NULL : node_heartbeat(node, node_acting_leader(node));
    return leader && leader->inventory.told ? &leader->inventory : NULL;
}

static void note_change(struct inventory_manager *manager, int64_t at)
{
    int64_t now = clock_ms(), settle = manager->node->config->topology.settle;
    manager->changed_at = MAX(manager->changed_at, at);
    manager->unsettled_since = manager->unsettled_since ?: now;
    manager->due_at = MIN(now + settle, manager->unsettled_since + MOST_SETTLES * settle);
}

static void put_in_force(struct inventory_manager *manager, struct blob *inventory)
{
    if (inventory == manager->node->inventory)
        return;
    blob_replace(&manager->node->inventory, blob_ref(inventory));
    node_announce(manager->node, NODE_INVENTORY);
}

static void publish(struct inventory_manager *manager, struct blob *inventory)
{
    replica_publish(manager->replica, manager->node->state->epoch, blob_ref(inventory));
    put_in_force(manager, replica_blob(manager->replica));
}

static void discover(void *context)
{
    struct update *job = context;
    struct inputs *in = &job->run.in;
    AUTO_FREE char *names_path = site_names_path(in->config, &in->site->options);
    AUTO_TOPOLOGY struct topology *known =
        job->is_quick ? topo_ref(inventory_view(in->inventory, VIEW_PRESENT)) ?: topo_new() : NULL;
    struct discovery discovery = {in->port, job->walks ? NULL : map_ref(in->map), names_path, known,
                                  .abort = &job->run.cancelled};
    AUTO_TOPOLOGY struct topology *present = discover_fabric(&discovery, &job->error);
    map_unref(discovery.map);
    if (!present)
        return;
    LIST_EACH(node, &present->nodes)
        EACH_LINK(port, *node)
            port->is_member = port->guid && config_member_by_guid(in->config, port->guid) >= 0;
    job->result = inventory_observe(
        in->inventory,
        &(struct observation){present, clock_wall_ms(), !job->is_quick, job->accept_if_first});
    malloc_trim(0);
}

/* False if another member's copy has come meanwhile. */
static bool take_result(struct inventory_manager *manager, const struct update *job)
{
    const struct node *node = manager->node;
    if (job->run.in.inventory != node->inventory || leaders_status(node))
        return false;
    if (inventory_view(job->result, VIEW_ACCEPTED) &&
        !inventory_view(node->inventory, VIEW_ACCEPTED))
        journal_add(node->journal, LOG_INFO, "topology", NULL,
                    "accepted the first topology; `smwarden topology diff` compares with it");
    (keeps(node) && !node->stopping ? publish : put_in_force)(manager, job->result);
    return true;
}

static void step(struct inventory_manager *manager);

static void walk_taken(void *context)
{
    const struct update *job = context;
    struct inventory_manager *manager = job->run.owner;
    AUTO_BLOB struct blob *result = job->result;
    if (job->run.cancelled || (result && !take_result(manager, job)))
        manager->taken_walk = 1;
    else if (result != job->run.in.inventory)
        note_change(manager, job->run.in.map->started);
    step(manager);
}

static void discovered(void *context)
{
    const struct update *job = context;
    struct inventory_manager *manager = job->run.owner;
    AUTO_BLOB struct blob *result = job->result;
    bool failed = !result && !job->run.cancelled;
    if (failed && !text_equal(manager->failure.text, job->error.text))
        journal_add(manager->node->journal, LOG_WARNING, "topology", NULL, "%s", job->error.text);
    manager->failures += failed;
    manager->gave_way = job->run.cancelled;
    manager->failure = result ? (struct error){""} : job->error;
    manager->ended_at = clock_ms();
    if (result && take_result(manager, job)) {
        manager->discoveries++;
        manager->duration_ms = manager->ended_at - manager->began_at;
        manager->discovered_wall_ms = clock_wall_ms();
        manager->has_discovered = keeps(manager->node);
    } else {
        note_change(manager, 0);
        manager->started -= result != NULL; /* so that those who wait get the next */
    }
    manager->ended = manager->started;
    step(manager);
}

static bool discovery_is_due(const struct inventory_manager *manager, int64_t now)
{
    const struct node *node = manager->node;
    int64_t rested = *manager->failure.text ? now - manager->ended_at : INT64_MAX;
    LIST_EACH(waiter, &manager->waiters)
        if (waiter->discovery > manager->started && rested > ASKED_RETRY_MS &&
            (!node->state->failing_over || now - waiter->since > ELECTION_PATIENCE_MS))
            return true;
    return node->config->topology.track && keeps(node) && !node->state->failing_over &&
           rested > RETRY_MS && manager->due_at && now >= manager->due_at;
}

static bool map_is_fresh(const struct inventory_manager *manager)
{
    return manager->node->map && manager->node->map->started >= manager->changed_at;
}

/* The supervisor's walk is waited for, rather than made twice. */
static bool awaits_walk(const struct inventory_manager *manager, int64_t now)
{
    const struct node *node = manager->node;
    int64_t usual = node->map ? node->map->finished - node->map->started : 0;
    return !map_is_fresh(manager) && node->walking && node->own->link == LINK_UP &&
           !node->state->failing_over && now - manager->changed_at < RETRY_MS + 3 * usual;
}

static bool has_new_walk(const struct inventory_manager *manager)
{
    const struct node *node = manager->node;
    return node->map && node->map->whole && node->map->started > manager->taken_walk &&
           !leaders_status(node);
}

static void start_update(struct inventory_manager *manager, int64_t now)
{
    const struct node *node = manager->node;
    if (discovery_is_due(manager, now) && !awaits_walk(manager, now)) {
        struct update job = {.walks = !map_is_fresh(manager),
                             keeps(node) && !replicas_behind_since(node->replicas)};
        manager->started++;
        manager->began_at = now;
        manager->taken_walk = node->map ? node->map->started : 0;
        manager->due_at = manager->unsettled_since = 0;
        RUN_ON_FABRIC(manager, runner, discover, discovered, job);
    } else if (has_new_walk(manager) && (!node->state->failing_over || !manager->taken_walk)) {
        manager->taken_walk = node->map->started;
        RUN_ON_FABRIC(manager, runner, discover, walk_taken, (struct update){.is_quick = true});
    }
}

static void release_waiters(struct inventory_manager *manager, int64_t now)
{
    struct version ours = replica_version(manager->replica);
    for (size_t i = manager->waiters.count; i-- > 0;) {
        const struct waiter *waiter = &manager->waiters.items[i];
        bool is_late = !waiter->discovery && now - waiter->since > FETCH_PATIENCE_MS;
        if (waiter->discovery > manager->ended ||
            (compare_versions(ours, waiter->version) < 0 && !is_late))
            continue;
        struct waiter ended = LIST_TAKE(&manager->waiters, i);
        ended.ready(is_late                     ? "the leader's topology has not arrived"
                    : *manager->failure.text    ? manager->failure.text
                    : !manager->node->inventory ? "the topology could not be read"
                                                : NULL,
                    ended.context);
    }
}

static void look_anew(struct inventory_manager *manager)
{
    manager->changed_at = manager->due_at = clock_ms();
    node_announce(manager->node, NODE_WANTS_WALK);
}

static void step(struct inventory_manager *manager)
{
    const struct node *node = manager->node;
    int64_t now = clock_ms(), behind_since = replicas_behind_since(node->replicas);
    bool is_fetching = replica_is_behind(manager->replica) && now - behind_since < RETRY_MS;
    if (node->stopping)
        return;
    if (leaders_status(node) && replica_blob(manager->replica))
        put_in_force(manager, replica_blob(manager->replica));
    if (!keeps(node))
        manager->has_discovered = false;
    else if (!manager->due_at && !manager->has_discovered && !runner_is_busy(&manager->runner))
        note_change(manager, 0);
    else if (!manager->due_at && node->config->topology.track &&
             now - manager->began_at >= node->config->topology.refresh)
        look_anew(manager);
    release_waiters(manager, now);
    if (!runner_is_busy(&manager->runner) && !is_fetching)
        start_update(manager, now);
}

static void leader_answered(struct answer *answer, void *context)
{
    AUTO_FREE struct waiter *waiter = context;
    json_auto_t *version = answer_json(answer);
    waiter->since = clock_ms();
    waiter->version =
        (struct version){json_get_int(version, "epoch"), json_get_int(version, "generation")};
    waiter->manager->failure = answer->failure;
    *LIST_ADD(&waiter->manager->waiters) = *waiter;
    step(waiter->manager);
}

void inventory_await(const struct node *node, enum inventory_need need, inventory_ready_fn *ready,
                     void *context)
{
    struct inventory_manager *manager = node->inventory_manager;
    struct waiter waiter = {manager, ready, context, clock_ms()};
    if (need == INVENTORY_ANY && node->inventory) {
        ready(NULL, context);
    } else if (manager->waiters.count >= MOST_WAITERS) {
        ready("too many requests are waiting for a discovery", context);
    } else if (leaders_status(node)) {
        json_auto_t *body = json_pack("{sb}", "anew", need == INVENTORY_NEW);
        ask_member(node, node_acting_leader(node),
                   (struct question){"POST", AWAIT_PATH, body, DISCOVERY_MS}, leader_answered,
                   xmemdup(&waiter, sizeof waiter));
    } else {
        /* Only the leader learns of sweeps. */
        if (need == INVENTORY_NEW || !node_is_leader(node))
            look_anew(manager);
        bool may_change = manager->due_at || !manager->has_discovered ||
                          (inventory_state(node).is_updating && manager->started == manager->ended);
        waiter.discovery = manager->started + may_change;
        *LIST_ADD(&manager->waiters) = waiter;
        step(manager);
    }
}

static void tell_version(const char *failure, void *context)
{
    struct request *request = context;
    struct version version = replica_version(request->node->inventory_manager->replica);
    if (failure)
        refuse(request, 503, "%s", failure);
    else
        reply_json(request, json_pack("{sI sI}", "epoch", (json_int_t)version.epoch, "generation",
                                      (json_int_t)version.generation));
}

static void post_await(void *state, struct request *request)
{
    if (keeps(request->node))
        inventory_await(request->node,
                        json_get_bool(request->body, "anew") ? INVENTORY_NEW : INVENTORY_CURRENT,
                        tell_version, request);
    else
        refuse(request, 503, "the master has just changed; try again");
}

struct accepting {
    struct run run;
    struct inventory_manager *manager;
    struct acceptance acceptance;
    inventory_accepted_fn *done;
    void *context;
    struct blob *result;
    struct error refusal;
};

static void end_acceptance(struct write_outcome outcome, void *context)
{
    AUTO_FREE struct accepting *job = context;
    if (outcome.end == WRITE_SUPERSEDED)
        error_set(&job->refusal,
                  "another member accepted a topology at the same time, and that one stands");
    job->done(*job->refusal.text ? job->refusal.text : NULL, &job->acceptance.changes, outcome,
              job->context);
    hostlist_free(&job->acceptance.items);
    topo_changes_free(&job->acceptance.changes);
}

static void accept_in_inventory(void *context)
{
    struct accepting *job = context;
    job->acceptance.wall_ms = clock_wall_ms();
    job->result = inventory_accept(job->run.in.inventory, &job->acceptance, &job->refusal);
}

static void journal_acceptance(const struct node *node, const struct hostlist *items)
{
    AUTO_BUF struct buf names = {0};
    LIST_EACH(item, items)
        buf_printf(&names, "%s%s", names.size ? ", " : "", *item);
    if (!items->count)
        buf_printf(
            &names, "the topology, with %s",
            text_count(inventory_of(node->inventory)->counts.differences, "difference").text);
    text_make_printable(names.data);
    journal_add(node->journal, LOG_INFO, "topology", NULL, "an operator accepted %s", names.data);
}

static void accepted(void *context)
{
    struct accepting *job = xmemdup(context, sizeof *job);
    const struct node *node = job->manager->node;
    AUTO_BLOB struct blob *result = job->result;
    bool is_stale = job->run.in.inventory != node->inventory || leaders_status(node);
    if (result && is_stale)
        error_set(&job->refusal, "the topology or the master has changed meanwhile; try again");
    if (!result || is_stale) {
        end_acceptance((struct write_outcome){0}, job);
        return;
    }
    *job->refusal.text = '\0';
    journal_acceptance(node, &job->acceptance.items);
    publish(job->manager, result);
    replica_await(job->manager->replica, REPLICATION_TIMEOUT_MS, end_acceptance, job);
}

static void accept_when_current(const char *failure, void *context)
{
    struct accepting *job = context;
    if (failure) {
        error_set(&job->refusal, "%s", failure);
        end_acceptance((struct write_outcome){WRITE_TIMED_OUT}, job);
        return;
    }
    RUN(job->manager, runner, accept_in_inventory, accepted, *job);
    free(job);
}

void inventory_order_acceptance(const struct node *node, struct acceptance acceptance,
                                inventory_accepted_fn *done, void *context)
{
    struct accepting job = {.manager = node->inventory_manager, acceptance, done, context};
    inventory_await(node, INVENTORY_CURRENT, accept_when_current, xmemdup(&job, sizeof job));
}

struct inventory_state inventory_state(const struct node *node)
{
    const struct inventory_manager *manager = node->inventory_manager;
    const struct inventory_status *status = leaders_status(node);
    struct inventory_state state = {
        .is_updating = has_new_walk(manager) || runner_is_busy(&manager->runner),
        .discovered_wall_ms = status ? status->discovered_wall_ms : manager->discovered_wall_ms,
        .failure = *manager->failure.text ? manager->failure.text : NULL};
    if (!node->inventory || !inventory_of(node->inventory)->head.settled)
        return state;
    state.is_confirmed =
        status ? status->tag == blob_tag(node->inventory) : manager->has_discovered;
    state.is_current = state.is_confirmed &&
                       (status ? status->is_current : !manager->due_at && !state.is_updating);
    return state;
}

static void on_event(void *manager, enum node_event event)
{
    if (event == NODE_SWEPT || event == NODE_LEADS || event == NODE_RELOADED)
        note_change(manager, event == NODE_RELOADED ? 0 : clock_ms());
    if (event == NODE_STEPPED || event == NODE_MAPPED)
        step(manager);
}

static void add_heartbeat(void *state, struct heartbeat *heartbeat)
{
    const struct node *node = ((const struct inventory_manager *)state)->node;
    struct inventory_state ours = inventory_state(node);
    heartbeat->inventory.told = keeps(node);
    heartbeat->inventory.tag = ours.is_confirmed ? blob_tag(node->inventory) : 0;
    heartbeat->inventory.is_current = ours.is_current;
    heartbeat->inventory.discovered_wall_ms = ours.discovered_wall_ms;
}

static void add_status(void *state, json_t *status)
{
    const struct inventory_manager *manager = state;
    if (*manager->failure.text && keeps(manager->node) && !manager->gave_way)
        status_problem(status,
                       text_after(manager->failure.text, TOPO_NAME_MAP_NOTE) ? SEVERITY_WARNING
                                                                             : SEVERITY_NOTICE,
                       NULL, "the topology is not current: %s", manager->failure.text);
}

static void add_metrics(void *state, struct metrics *metrics)
{
    const struct inventory_manager *manager = state;
    int64_t at = inventory_state(manager->node).discovered_wall_ms;
    metrics_counter(metrics, "smwarden_topology_discoveries_total",
                    "Discoveries of the fabric by this member.", (double)manager->discoveries);
    metrics_counter(metrics, "smwarden_topology_discovery_failures_total",
                    "Discoveries by this member that failed.", (double)manager->failures);
    metrics_gauge(metrics, "smwarden_topology_discovery_seconds",
                  "How long this member's last discovery took.",
                  (double)manager->duration_ms / 1000);
    if (at)
        metrics_gauge(metrics, "smwarden_topology_age_seconds", "Time since the last discovery.",
                      (double)MAX(clock_wall_ms() - at, 0) / 1000);
}

static void arrived(void *context)
{
    struct inventory_manager *manager = context;
    put_in_force(manager, replica_blob(manager->replica));
    manager->has_discovered = false;
    if (!keeps(manager->node))
        *manager->failure.text = '\0';
}

static const struct service service = {
    .event = on_event, .heartbeat = add_heartbeat, .status = add_status, .metrics = add_metrics};

ROUTES(&service, {"POST", AWAIT_PATH, ACCESS_MEMBER, post_await});

void inventory_start(struct node *node)
{
    struct inventory_manager *manager = node->inventory_manager = xcalloc(1, sizeof *manager);
    manager->node = node;
    manager->replica = replicas_add(
        node->replicas, &(struct replica_spec){INVENTORY_REPLICA, inventory_decode, arrived,
                                               manager, inventory_merge, .sent_whole = true});
    node->inventory = blob_ref(replica_blob(manager->replica));
    node_attach(node, &service, manager);
}
