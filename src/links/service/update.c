/* Makes the next table from the last, and puts it in force. */
#include "state.h"

#include "smwarden/fabric/witness.h"
#include "smwarden/opensm/replay.h"

#include <malloc.h>

enum {
    WALKS_PER_SWEEP = 10, /* at most */
    RETRY_MS = 5000,
    SKIP_MS = 60000,
    PAUSED_ACTION_MS = 5000,
    STANDBY_WAIT_MS = 5000,
};

static void take_inventory(struct update *update, int64_t now_ms)
{
    struct link_table *table = &update->table;
    size_t known = table->count;
    if (update->walk || table->head.inventory_tag != blob_tag(update->run.in.inventory))
        link_table_expect(table, update->run.in.inventory, now_ms);
    update->wants_walk |= table->count > known;
}

/* A port that is up against its order has been enabled by an order that we lack, or has rebooted.
 */
static void ask_for_enables(struct update *update)
{
    const struct inputs *in = &update->run.in;
    struct witnesses witnesses = {in->port, update->walk, in->config->cluster};
    if (update->walk && update->orders.count)
        update->has_changed_orders |=
            link_orders_doubt(&update->orders, &update->table,
                              (int64_t)witness_read(&witnesses, WITNESS_LINKS).number);
}

/* The earliest time at which what this update finds may have happened. A walk follows the sweep
 * that a change begins. */
static int64_t unseen_since(const struct update *update, const struct link_table *before,
                            int64_t now_ms)
{
    const struct fabric_map *walk = update->walk;
    if (walk)
        return MAX(
            before->head.mapped_ms,
            clock_to_wall(walk->started - WALKS_PER_SWEEP * (walk->finished - walk->started)));
    return update->polls && before->head.polled_ms ? before->head.polled_ms : now_ms;
}

static void work(void *context)
{
    struct update *update = context;
    const struct inputs *in = &update->run.in;
    const struct link_table *before = link_table_in(&in->copies);
    struct link_table *table = &update->table;
    int64_t now_ms = clock_wall_ms();
    *table = link_table_copy(before);
    update->engine = engine_of(update->engine_name, in->site,
                               in->map->switches.count ? in->map->switches.items[0].guid : 0);
    link_orders_merge(&update->orders, link_orders_in(&in->copies));

    update->elsewhere = rails_read(in->config);
    link_table_age(table, in->config->topology.flap_window, now_ms);
    link_table_apply_orders(table, &update->orders, now_ms);
    if (update->walk)
        link_table_observe(table, update->walk, clock_to_wall(update->walk->started));
    take_inventory(update, now_ms);
    link_table_apply_orders(table, &update->orders, now_ms);
    ask_for_enables(update);
    if (update->polls)
        update_poll(update);
    else if (update->walk && in->config->links.poll_interval != DURATION_NEVER)
        update_read_new_ports(update);
    link_table_judge(table, in->config, &update->elsewhere);
    update->graph = link_graph_of(table);
    link_add_changes(before, &update->graph, update->events);
    JSON_EACH(event, update->events)
        json_object_set_new(json_object_get(event, "data"), "since_ms",
                            json_integer(unseen_since(update, before, now_ms)));

    if (update->order.request && !update->run.cancelled)
        update_apply_order(update);
    else if (!update->run.cancelled)
        update_act(update);
    link_table_judge(table, in->config, &update->elsewhere);
    if (update->awaited.at.switch_guid && !update->order.request && !update->run.cancelled)
        update_follow_awaited(update);
    link_graph_free(&update->graph);
    update->new_table = link_table_blob(table);
    free(update->elsewhere.items);
    malloc_trim(0);
}

void update_fail(struct update *update, struct location at, const char *format, ...)
{
    TEXT_FORMAT(update->action_failure.text, format);
    update->failed_at = at;
}

static void note_failure(struct link_service *service, const struct update *update)
{
    struct journal *journal = service->node->journal;
    const char *failure = update->poll_failure.text;
    if (*failure && !text_equal(failure, service->failure.text))
        journal_add(journal, LOG_WARNING, "links", NULL, "cannot read the counters: %s", failure);
    if (update->polls)
        service->failure = update->poll_failure;
    if (!*update->action_failure.text)
        return;
    journal_add(journal, LOG_WARNING, "links", NULL, "%s", update->action_failure.text);
    service->failed_at = update->failed_at;
    service->failed_until = clock_ms() + SKIP_MS;
    service->retry_at = clock_ms() + RETRY_MS;
}

/* For when a probation ends, though nothing else happens. */
static void schedule_action(struct link_service *service, const struct link_orders *orders)
{
    service->action_at = service->awaited.deadline;
    LIST_EACH(order, orders) {
        int64_t left = order->until_ms - clock_wall_ms();
        int64_t at = clock_ms() + (left > 0 ? left : PAUSED_ACTION_MS);
        if (order->until_ms)
            service->action_at = MIN(service->action_at ?: at, at);
    }
}

static void orders_stored(struct write_outcome outcome, void *context)
{
    struct link_service *service = context;
    service->unsaved--;
    service->unjudged = true;
}

static void publish_orders(struct link_service *service, struct link_orders *orders)
{
    const struct node *node = service->node;
    link_orders_merge(orders, link_orders_in(node->copies)); /* a peer's may have come */
    struct blob *blob = blob_from_json(link_orders_to_json(orders));
    link_orders_decode(blob, NULL);
    replica_publish(service->orders, node->state->epoch, blob);
    service->unsaved++;
    replica_await(service->orders, STANDBY_WAIT_MS, orders_stored, service);
}

static void put_in_force(struct link_service *service, struct update *update)
{
    const struct node *node = service->node;
    if (update->has_changed_orders)
        publish_orders(service, &update->orders);
    if (update->acted) {
        links_forget_maps(service);
        service->acted_at = update->began_at;
    }
    service->progress = update->progress;
    if (update->polls && !*update->poll_failure.text && links_are_stale(node))
        link_add_unwatched(clock_to_wall(service->polled_at), clock_wall_ms(), update->events);
    replica_publish(service->table, node->state->epoch, blob_ref(update->new_table));
    JSON_EACH(event, update->events)
        journal_add(node->journal, (int)json_get_int(event, "level"), json_get_text(event, "kind"),
                    json_incref(json_object_get(event, "data")), "%s",
                    json_get_text(event, "text"));
    note_failure(service, update);
    schedule_action(service, &update->orders);
    if (update->acted || update->wants_walk)
        node_announce(node, NODE_WANTS_WALK);
    if (update->wants_sweep)
        node_announce(node, NODE_WANTS_SWEEP);
}

json_t *links_outcome_json(const struct node *node, struct write_outcome outcome)
{
    bool alone = node->config->members.count == 1;
    return json_pack("{sb sb}", "replicated", outcome.replicated || alone, "saved", outcome.saved);
}

/* The result waits in the request's body. */
static void stored(struct write_outcome outcome, void *context)
{
    struct request *request = context;
    json_object_update_new(request->body, links_outcome_json(request->node, outcome));
    reply_json(request, json_incref(request->body));
}

static void keep_result(struct request *request, json_t *result)
{
    json_decref(request->body);
    request->body = json_incref(result);
}

static void answer(struct link_service *service, const struct update *update, bool stands)
{
    struct request *request = update->order.request;
    if (!stands) {
        refuse(request, 503, "the leader has changed meanwhile; try again");
    } else if (update->status) {
        refuse(request, update->status, "%s", update->refusal.text);
    } else if (update->order.operation == OP_POLL) {
        links_list(service, request);
    } else if (update->awaited.at.switch_guid) {
        keep_result(request, update->result);
        service->awaited = update->awaited;
        service->awaiting = request;
    } else if (update->acted) {
        keep_result(request, update->result);
        replica_await(service->orders, STANDBY_WAIT_MS, stored, request);
    } else {
        if (update->order.operation == OP_ACCEPT)
            json_object_update(update->result, json_object_get(request->body, "outcome"));
        reply_json(request, json_incref(update->result));
    }
}

struct request *links_end_waiting(struct link_service *service)
{
    struct request *request = service->awaiting;
    service->awaiting = NULL;
    service->awaited = (struct awaited){0};
    return request;
}

static void answer_awaiting(struct link_service *service, const struct update *update)
{
    struct request *request = links_end_waiting(service);
    if (update->status) {
        refuse(request, update->status, "cannot %s %s: %s",
               update->awaited.at.port ? "disable" : "drain", json_get_text(request->body, "name"),
               update->refusal.text);
        return;
    }
    json_object_update(request->body, update->result);
    replica_await(service->orders, STANDBY_WAIT_MS, stored, request);
}

/* What was done to the fabric must be on record, whoever leads by now. */
static void finished(void *context)
{
    struct update *update = context;
    struct link_service *service = update->run.owner;
    bool stands = update->acted || !run_is_stale(&update->run, LINK_REPLICA);
    if (stands)
        put_in_force(service, update);
    else if (service->leader_since && !service->node->stopping)
        node_announce(service->node, NODE_WANTS_WALK);
    /* The update may have told the plugin of something that then did not come about. */
    if (update->has_changed_orders || *update->action_failure.text || update->status)
        links_tell_plugin(service->node->config, link_orders_in(service->node->copies));
    if (update->order.request)
        answer(service, update, stands);
    else if (stands && update->awaited.has_ended && service->awaiting)
        answer_awaiting(service, update);
    engine_free(&update->engine);
    service->lanes = update->lanes;
    service->blocks = update->blocks;
    blob_unref(update->new_table);
    link_orders_free(&update->orders);
    json_decref(update->events);
    json_decref(update->result);
    map_unref(update->walk);
    links_step(service);
}

static void find_obstacle(const struct node *node, struct error *obstacle)
{
    const char *engine = node_engine(node);
    if (!node_is_leader(node) || !node->heartbeats[node->self]->keeps_routes)
        error_set(obstacle, "the master's OpenSM runs without smwarden's plugin");
    else if (!*engine)
        error_set(obstacle, "OpenSM's log has not named its routing engine");
    else if (!replay_suits_engine(engine))
        error_set(obstacle, "the plugin does not work with %s", engine);
    else if (node->state->paused)
        error_set(obstacle, "smwarden is paused");
    else if (!node->map->whole || node->routes.failures >= LINK_MOST_READ_FAILURES)
        error_set(obstacle, "not all switches give their tables");
}

void update_start(struct link_service *service, struct fabric_map *walk, struct waiting_order order,
                  bool polls)
{
    const struct node *node = service->node;
    struct update update = {
        .walk = walk,
        .order = order,
        .began_at = clock_ms(),
        .awaited = order.request ? (struct awaited){0} : service->awaited,
        .progress = service->progress,
        .routes = node->routes,
        .skipped = clock_ms() < service->failed_until ? service->failed_at : (struct location){0},
        .fences = fenced_ports_of(node),
        .lanes = service->lanes,
        .blocks = service->blocks,
        .polls = polls,
        /* Only what the latest walk has shown may be acted on. */
        .may_act = node->config->mode != CONFIG_OBSERVE && !node->state->paused &&
                   !service->maps.count && !node->walking && node->map->whole,
        .may_cut = node->config->mode != CONFIG_OBSERVE && !service->unsaved,
        .has_swept = service->progress.asked_at && node->routed_at > service->progress.asked_at &&
                     node->swept_at >= node->routed_at,
        .knows_routes = links_know_routes(service),
        .is_settled = node->routes.is_current && node->routes.is_settled &&
                      node->routes.routed_at >= service->acted_at,
        .tables_are_current = routing_is_current(node),
        .events = json_array(),
        .result = json_object()};
    TEXT_COPY(update.engine_name, node_engine(node));
    find_obstacle(node, &update.obstacle);
    service->unjudged &= order.request != NULL;
    service->action_at = 0;
    if (polls) {
        service->poll_at = clock_ms();
        service->awaits_walk_since = 0;
    }
    RUN_ON_FABRIC(service, runner, work, finished, update);
}
