/* Decides when to walk the fabric, and learns from it where the members are cabled. */
#include "state.h"

enum {
    SHORTEST_GAP_MS = 200,
    ROUTINE_MS = 600000,
    UNLED_ROUTINE_MS = 10000,
    DEFER_LIMIT_MS = 30000,
};

struct walk {
    struct run run;
    struct fabric_map *map;
    strangers_t strangers;
};

void watch_request_walk(struct watch *watch)
{
    watch->explorer.wanted_at = watch->explorer.wanted_at ?: clock_ms();
    watch->node->walking = true;
}

static void walk_fabric(void *context)
{
    struct walk *walk = context;
    const struct inputs *in = &walk->run.in;
    walk->map = map_walk(in->port, &walk->run.cancelled);
    if (walk->map && !walk->run.cancelled)
        strangers_meet(in->port, walk->map, in->config, in->site->sm_key, &walk->strangers);
}

static void take_map(struct watch *watch, struct fabric_map *map, strangers_t strangers)
{
    struct node *node = watch->node;
    map_unref(node->map);
    node->map = map;
    watch->walk.started = map->started;
    watch->walk.finished = clock_ms();
    watch->explorer.outline = map_outline(map);
    for (size_t i = 0; i < node->config->members.count; i++)
        watch_locate(
            watch, (int)i,
            map_location(map, map_find_port(map, node->config->members.items[i].port_guid)));
    strangers_take(watch, strangers);
    prober_set_map(watch->prober, map);
    node_announce(node, NODE_MAPPED);
    node_nudge(node);
}

static void walked(void *context)
{
    struct walk *walk = context;
    struct watch *watch = walk->run.owner;
    struct explorer *explorer = &watch->explorer;
    struct fabric_map *map = walk->map;
    explorer->duration = clock_ms() - explorer->walked_at;
    explorer->walked_at = clock_ms();
    watch->node->walking = explorer->wanted_at;
    if (map && !walk->run.cancelled && (map->whole || map->switches.count)) {
        take_map(watch, map, walk->strangers);
        return;
    }
    map_unref(map);
    free(walk->strangers.items);
    watch_request_walk(watch);
}

static int64_t routine_interval(const struct watch *watch)
{
    const struct node *node = watch->node;
    int64_t duration = watch->explorer.duration;
    int64_t interval = !node->map->whole               ? MAX(1000, 10 * duration)
                       : node->state->leader == NOBODY ? MAX(UNLED_ROUTINE_MS, 20 * duration)
                                                       : ROUTINE_MS;
    if (watch->walk.stuck_since && node->state->reigning)
        interval = MIN(interval, MAX(node->config->health.init_timeout / 6, 4 * duration));
    return interval;
}

static bool is_known_sm(const struct node *node, uint16_t lid)
{
    LIST_EACH(port, &node->map->ports)
        if (port->lid == lid)
            return port->is_sm || config_member_by_guid(node->config, port->guid) >= 0;
    return false;
}

static void look_for_reasons(struct watch *watch)
{
    const struct node *node = watch->node;
    struct explorer *explorer = &watch->explorer;
    const struct heartbeat *leader = node_heartbeat(node, node->state->leader);
    uint32_t theirs = leader ? leader->outline : 0;
    uint16_t sm_lid = watch->probes.own.sm_lid;
    bool new_outline = theirs && !node_is_leader(node) && theirs != explorer->outline &&
                       theirs != explorer->chased_outline;
    bool new_sm = sm_lid != explorer->sm_lid && sm_lid && !is_known_sm(node, sm_lid);
    bool due = node->state->yielding || clock_ms() - explorer->walked_at > routine_interval(watch);
    explorer->chased_outline = theirs;
    explorer->sm_lid = sm_lid;
    if (new_outline || new_sm || watch->probes.map_outdated ||
        (due && !runner_is_busy(&explorer->runner)))
        watch_request_walk(watch);
}

static void walk_if_due(struct watch *watch)
{
    struct node *node = watch->node;
    struct explorer *explorer = &watch->explorer;
    int64_t now = clock_ms();
    bool urgent = node->state->needs_walk;
    if (runner_is_busy(&explorer->runner) || !(explorer->wanted_at || urgent) ||
        watch->probes.own.link != LINK_UP)
        return;
    if (now - explorer->walked_at < MAX(SHORTEST_GAP_MS, urgent ? 0 : explorer->duration))
        return;
    if (!urgent && node->state->failing_over && now - explorer->wanted_at < DEFER_LIMIT_MS)
        return;
    node->walking = true;
    explorer->wanted_at = 0;
    explorer->walked_at = now;
    RUN_ON_FABRIC(watch, explorer.runner, walk_fabric, walked, (struct walk){0});
}

void explorer_event(struct watch *watch, enum node_event event)
{
    if (event == NODE_SWEPT || event == NODE_LEADS || event == NODE_WANTS_WALK)
        watch_request_walk(watch);
    if (event == NODE_STEPPED && watch->node->map)
        look_for_reasons(watch);
    if (event == NODE_STEPPED)
        walk_if_due(watch);
}
