/* Decides who keeps the table, and when it takes in a walk, a poll or an order. */
#include "state.h"

enum {
    MOST_MAPS = 4,
    /* How long a poll waits for a walk, and a new acting leader for what its peers have. */
    PATIENCE_MS = 10000,
    ORDER_PATIENCE_MS = 120000,
    ROUTES_PATIENCE_MS = 60000,
    STALE_INTERVALS = 3,
    STALE_GRACE_MS = 10000,
};

/* A site that has the fabric discovered more often has the counters read as often. */
static int64_t poll_interval(const struct config *config)
{
    int64_t interval = config->links.poll_interval;
    return interval == DURATION_NEVER ? interval : MIN(interval, config->topology.refresh);
}

/* Members' wall clocks may differ, so only a poll that is found on the disk is timed by them. */
static void note_poll(struct link_service *service, bool is_stored)
{
    int64_t polled_ms = link_table_in(service->node->copies)->head.polled_ms;
    if (polled_ms != service->polled_ms)
        service->polled_at = clock_ms() - (is_stored ? MAX(clock_wall_ms() - polled_ms, 0) : 0);
    service->polled_ms = polled_ms;
}

bool links_are_stale(const struct node *node)
{
    struct link_service *service = node_state_of(node, &links_service);
    const struct heartbeat *leader = node_acting_leader(node) == node->self
                                         ? NULL
                                         : node_heartbeat(node, node_acting_leader(node));
    const struct link_header *head = &link_table_in(node->copies)->head;
    note_poll(service, false);
    if (leader && leader->links.told && !replica_is_behind(service->table))
        return leader->links.stale;
    int64_t age = clock_ms() - service->polled_at - STALE_GRACE_MS;
    return head->polled_ms && age / STALE_INTERVALS > MAX(node->config->links.poll_interval,
                                                          2 * (int64_t)head->poll_ms);
}

void links_forget_maps(struct link_service *service)
{
    LIST_EACH(map, &service->maps)
        map_unref(*map);
    service->maps.count = 0;
    service->fresh_after = clock_ms();
    service->seen_up_to = 0;
}

/* Each walk is taken in, since any may be the only one that saw a link down. */
static void queue_map(struct link_service *service)
{
    struct fabric_map *map = service->node->map;
    if (!service->leader_since || map->started < service->fresh_after)
        return;
    if (service->maps.count == MOST_MAPS)
        map_unref(service->maps.items[--service->maps.count]);
    *LIST_ADD(&service->maps) = map_ref(map);
    service->seen_up_to = map->started;
}

static void refuse_first(struct link_service *service, const char *why)
{
    refuse(LIST_TAKE(&service->waiting, 0).request, 503, "%s; nothing was done", why);
}

static void follow_role(struct link_service *service)
{
    const struct node *node = service->node;
    bool keeps = node_acting_leader(node) == node->self && node->state->surveyed;
    if (keeps == (service->leader_since != 0))
        return;
    service->leader_since = keeps ? clock_ms() : 0;
    service->awaits_walk_since = service->acted_at = 0;
    service->progress = (struct progress){0};
    service->has_read_back = node->routes.is_current;
    *service->failure.text = '\0';
    links_forget_maps(service);
    runner_cancel(&service->runner);
    /* A new acting leader goes on at its predecessor's pace. */
    service->poll_at = service->polled_ms ? service->polled_at : INT64_MIN / 2;
    if (keeps)
        node_announce(node, NODE_WANTS_WALK);
}

/* An observer reads no OpenSM's log, so only a walk of its own tells it what has changed. */
static bool poll_is_due(struct link_service *service, int64_t now)
{
    const struct node *node = service->node;
    bool observing = node->config->mode == CONFIG_OBSERVE;
    int64_t interval = poll_interval(node->config),
            took = link_table_in(node->copies)->head.poll_ms;
    if (interval == DURATION_NEVER || now - service->poll_at < MAX(interval, 2 * took))
        return false;
    if (!service->awaits_walk_since && observing)
        node_announce(node, NODE_WANTS_WALK);
    service->awaits_walk_since = service->awaits_walk_since ?: now;
    bool ready = observing ? service->seen_up_to >= service->awaits_walk_since : !node->walking;
    return ready || now - service->awaits_walk_since > PATIENCE_MS;
}

bool links_know_routes(const struct link_service *service)
{
    return service->has_read_back || !node_is_leader(service->node) ||
           service->node->routes.failures >= LINK_MOST_READ_FAILURES ||
           clock_ms() - service->leader_since > ROUTES_PATIENCE_MS;
}

static bool order_is_ready(const struct link_service *service)
{
    const struct waiting_order *first = service->waiting.items;
    if (!service->waiting.count)
        return false;
    if (first->operation == OP_POLL)
        return service->seen_up_to >= first->since;
    bool removes = first->operation == OP_DISABLE || first->operation == OP_DRAIN;
    return !removes || (!service->awaiting && links_know_routes(service));
}

static bool has_news(const struct link_service *service, int64_t now)
{
    const struct node *node = service->node;
    return service->unjudged || (service->action_at && now >= service->action_at) ||
           link_table_in(node->copies)->head.inventory_tag != blob_tag(node->inventory);
}

/* A new link's events need its names, which the inventory is just asking for. */
static bool may_start(const struct link_service *service, int64_t now)
{
    bool is_behind = replica_is_behind(service->table) || replica_is_behind(service->orders);
    bool awaits_names = service->maps.count && inventory_state(service->node).is_updating &&
                        now - service->maps.items[0]->finished < PATIENCE_MS;
    return service->seen_up_to && !runner_is_busy(&service->runner) && now >= service->retry_at &&
           !service->node->state->failing_over && !awaits_names &&
           !(is_behind && now - service->leader_since < PATIENCE_MS);
}

static void start_next(struct link_service *service, int64_t now)
{
    const struct waiting_order none = {0};
    if (service->maps.count) {
        update_start(service, LIST_TAKE(&service->maps, 0), none, false);
    } else if (order_is_ready(service)) {
        struct waiting_order order = LIST_TAKE(&service->waiting, 0);
        update_start(service, NULL, order, order.operation == OP_POLL);
    } else if (poll_is_due(service, now)) {
        update_start(service, NULL, none, true);
    } else if (has_news(service, now)) {
        update_start(service, NULL, none, false);
    }
}

void links_step(struct link_service *service)
{
    int64_t now = clock_ms();
    if (service->node->stopping)
        return;
    note_poll(service, false);
    follow_role(service);
    while (service->waiting.count && !service->leader_since)
        refuse_first(service, "the leader has changed");
    if (service->awaiting && !service->leader_since)
        refuse(
            links_end_waiting(service), 503,
            "the leader has changed. The order is on record, and the new leader goes on with it; "
            "see: smwarden status");
    while (service->waiting.count && now - service->waiting.items[0].since > ORDER_PATIENCE_MS)
        refuse_first(service, service->awaiting ? "an earlier order is still under way"
                                                : "the fabric could not be walked in time");
    if (may_start(service, now))
        start_next(service, now);
}

/* On every member, so that a new master's first routing spares them too. */
static void follow_orders(struct link_service *service)
{
    const struct node *node = service->node;
    int64_t tag = blob_tag(replica_blob(service->orders));
    if (tag != service->avoided_tag)
        links_tell_plugin(node->config, link_orders_in(node->copies));
    service->avoided_tag = tag;
}

static void on_event(void *state, enum node_event event)
{
    struct link_service *service = state;
    if (event == NODE_LEADS || event == NODE_FOLLOWS)
        follow_role(service);
    if (event == NODE_MAPPED)
        queue_map(service);
    service->unjudged |= event == NODE_RELOADED || (service->awaiting && event == NODE_SWEPT);
    if (event == NODE_READ_BACK) {
        service->has_read_back = true;
        service->unjudged |= link_orders_in(service->node->copies)->count ||
                             service->node->config->links.quarantine == QUARANTINE_AUTO;
    }
    if (event == NODE_STEPPED) {
        follow_orders(service);
        links_step(service);
    }
}

static void add_heartbeat(void *state, struct heartbeat *heartbeat)
{
    const struct link_service *service = state;
    heartbeat->links.told = service->leader_since;
    heartbeat->links.stale = service->leader_since && links_are_stale(service->node);
}

static void free_orders(void *orders)
{
    link_orders_free(orders);
    free(orders);
}

bool link_orders_decode(struct blob *blob, struct error *error)
{
    json_auto_t *stored = blob_json(blob);
    struct link_orders orders = link_orders_from_json(stored);
    blob->value = xmemdup(&orders, sizeof orders);
    blob->free_value = free_orders;
    return json_get_int(stored, "format") == 1 ||
           FAIL(error, "it is no list of disabled links that this release can read");
}

struct blob *link_orders_merged(const struct blob *ours, const struct blob *newer)
{
    const struct link_orders *theirs = blob_value(newer);
    AUTO_LINK_ORDERS struct link_orders both = {0};
    if (theirs->is_whole_list || ((const struct link_orders *)blob_value(ours))->is_whole_list)
        return NULL;
    link_orders_merge(&both, theirs);
    if (!link_orders_merge(&both, blob_value(ours)))
        return blob_ref((struct blob *)newer);
    struct blob *merged = blob_from_json(link_orders_to_json(&both));
    link_orders_decode(merged, NULL);
    return merged;
}

static void judge_again(void *context)
{
    ((struct link_service *)context)->unjudged = true;
}

static void *start(const struct node *node)
{
    struct link_service *service = xcalloc(1, sizeof *service);
    service->node = node;
    service->table =
        replicas_add(node->replicas,
                     &(struct replica_spec){LINK_REPLICA, link_table_decode, judge_again, service});
    service->orders = replicas_add(
        node->replicas, &(struct replica_spec){ORDERS_REPLICA, link_orders_decode, judge_again,
                                               service, link_orders_merged});
    note_poll(service, true);
    service->avoided_tag = -1;
    follow_orders(service);
    node_start(node, &link_hook_service);
    node_start(node, &link_history_service);
    node_start(node, &link_rails_service);
    node_start(node, &link_traffic_service);
    return service;
}

const struct service links_service = {start, on_event, .heartbeat = add_heartbeat,
                                      .status = links_status, .metrics = links_metrics};
