/* Decides when to walk the fabric, and draws the conclusions: where the members are cabled,
 * which strangers exist, which ports are stuck, and which topology is the agreed one. */
#include "parts.h"

enum {
    SHORTEST_GAP_MS = 200,
    ROUTINE_MS = 600000,
    UNLED_ROUTINE_MS = 10000,
    DEFER_LIMIT_MS = 30000,
    FIRST_PROBES_MS = 500,
    PATROL_SWITCHES = 10,
    STRANGER_LIMIT = 256,
    /* A stranger master that skips a few probes is still there. */
    STRANGER_SILENCE_MS = 2000,
};

struct stuck_port {
    uint64_t switch_guid;
    int port;
    int64_t since;
};

struct explorer {
    struct node *node;
    struct replica *agreed;
    struct weights weights;
    uint32_t outline, chased_outline;
    uint16_t sm_lid;
    int64_t wanted_at, walked_at, mapped_at, duration;
    bool walking, patrolling, change_seen;
    atomic_bool abort;
    size_t next_switch;
    LIST(struct stuck_port) stuck;

    /* On the thread. */
    uint64_t members[MAX_MEMBERS], sm_key;
    struct fabric_map *found, *patrolled;
    __typeof__(((struct node *)0)->strangers) strangers;
};

void node_request_walk(struct node *node)
{
    struct explorer *explorer = node->parts->explorer;
    if (explorer && !explorer->wanted_at)
        explorer->wanted_at = clock_ms();
}

uint32_t explorer_outline(const struct explorer *explorer)
{
    return explorer->outline;
}

void node_locate(struct node *node, int member, struct location location)
{
    struct location *known = &node->ledger.locations[member];
    if (!location.switch_guid ||
        (known->switch_guid == location.switch_guid && known->port == location.port))
        return;
    known->switch_guid = location.switch_guid;
    known->port = location.port;
    if (member != node->self)
        prober_watch(node->prober, member, node->config->members.items[member].port_guid, location);
    if (node->map && map_find_switch(node->map, location.switch_guid) < 0)
        node_request_walk(node);
}

static struct location location_of(const struct fabric_map *map, const struct map_port *port)
{
    return port && port->at_switch >= 0
               ? (struct location){map->switches.items[port->at_switch].guid, port->switch_port}
               : (struct location){0};
}

static void meet(struct explorer *explorer, const struct map_port *port)
{
    struct mad_port *mad = explorer->node->port;
    struct route route = map_route_to(explorer->found, port);
    struct stranger *stranger = LIST_ADD(&explorer->strangers);
    struct sm_info info = {0};
    int64_t now = clock_ms();
    bool answers = sm_info_read(mad, route, port->guid, &info);
    *stranger =
        (struct stranger){.guid = port->guid,
                          .location = location_of(explorer->found, port),
                          .seen = {answers ? SEEN_SM : SEEN_SILENT, info.state, info.priority,
                                   info.key == explorer->sm_key, answers, now, now}};
    read_description(mad, route, stranger->description);
}

static void walk(void *context)
{
    struct explorer *explorer = context;
    explorer->found = map_walk(explorer->node->port, &explorer->abort);
    if (!explorer->found)
        return;
    LIST_EACH(port, &explorer->found->ports) {
        bool member = false;
        for (int i = 0; i < MAX_MEMBERS; i++)
            member |= port->guid == explorer->members[i];
        if (port->is_sm && !member && explorer->strangers.count < STRANGER_LIMIT &&
            !explorer->abort)
            meet(explorer, port);
    }
}

/* Masters first, then those likeliest to become one. */
static int compare_strangers(const void *a, const void *b)
{
    const struct stranger *first = a, *second = b;
    int order = (second->seen.state == SM_MASTER) - (first->seen.state == SM_MASTER);
    order = order ? order : second->seen.priority - first->seen.priority;
    return order ? order : (first->guid > second->guid) - (first->guid < second->guid);
}

static void take_strangers(struct explorer *explorer)
{
    struct node *node = explorer->node;
    LIST_SORT(&explorer->strangers, compare_strangers);
    LIST_EACH(stranger, &explorer->strangers) {
        bool known = false;
        LIST_EACH(old, &node->strangers)
            known |= old->guid == stranger->guid;
        if (!known)
            journal_add(
                node->journal, LOG_WARNING, "stranger", NULL,
                "an SM that is not a member runs on " GUID_FORMAT " (%s) at %s, in state %s",
                stranger->guid, stranger->description, node_place(node, stranger->location).text,
                stranger->seen.answered_before ? sm_state_name(stranger->seen.state) : "unknown");
    }
    free(node->strangers.items);
    node->strangers = explorer->strangers;
    memset(&explorer->strangers, 0, sizeof explorer->strangers);
    for (size_t i = 0; i < STRANGER_SLOTS; i++) {
        struct stranger watched =
            i < node->strangers.count ? node->strangers.items[i] : (struct stranger){0};
        prober_watch(node->prober, MAX_MEMBERS + (int)i, watched.guid, watched.location);
    }
}

/* Only a port whose far end answers is the SM's to bring up. */
static void find_stuck_ports(struct explorer *explorer, const struct fabric_map *map)
{
    __typeof__(explorer->stuck) before = explorer->stuck;
    struct local_evidence *local = &explorer->node->evidence.local;
    memset(&explorer->stuck, 0, sizeof explorer->stuck);
    local->stuck_since = 0;
    local->stuck_at = map->started;
    LIST_EACH(node, &map->switches) {
        for (int i = 1; i <= node->port_count; i++) {
            const struct map_link *link = &node->links[i];
            if ((link->state != PORT_INIT && link->state != PORT_ARMED) ||
                (link->to_port < 0 && link->to_switch < 0))
                continue;
            struct stuck_port *stuck = LIST_ADD(&explorer->stuck);
            *stuck = (struct stuck_port){node->guid, i, map->finished};
            for (size_t j = 0; j < MIN(before.count, STRANGER_LIMIT); j++)
                if (before.items[j].switch_guid == node->guid && before.items[j].port == i)
                    stuck->since = before.items[j].since;
            local->stuck_since =
                local->stuck_since ? MIN(local->stuck_since, stuck->since) : stuck->since;
        }
    }
    explorer->node->stuck_ports = explorer->stuck.count;
    free(before.items);
}

static void load_agreed(void *context)
{
    struct explorer *explorer = context;
    json_auto_t *json = replica_json(explorer->agreed);
    json_t *switches = json_object_get(json, "switches"), *weight;
    const char *guid;
    free(explorer->weights.items);
    explorer->weights =
        (struct weights){xcalloc(json_object_size(switches), sizeof(struct switch_weight)), 0};
    json_object_foreach(switches, guid, weight) {
        struct switch_weight *entry = &explorer->weights.items[explorer->weights.count++];
        text_to_guid(guid, &entry->guid);
        entry->weight = json_integer_value(weight);
    }
    size_t count = explorer->weights.count;
    prober_set_weights(
        explorer->node->prober,
        (struct weights){xmemdup(explorer->weights.items, count * sizeof(struct switch_weight)),
                         count});
}

/* The smaller side may not redefine the fabric, unless no member is anywhere else. */
static void agree_on(struct explorer *explorer, const struct fabric_map *map)
{
    struct node *node = explorer->node;
    bool all_here = true;
    EACH_PEER(i, node) {
        all_here &= map_find_switch(map, node->ledger.locations[i].switch_guid) >= 0;
    }
    if (!node_is_leader(node) || !map->whole ||
        (!all_here && weights_minority(&explorer->weights, map, NULL)))
        return;
    struct weights weights = weights_of(map);
    json_t *switches = json_object();
    for (size_t i = 0; i < weights.count; i++)
        json_object_set_new(switches, text_guid(weights.items[i].guid).text,
                            json_integer(weights.items[i].weight));
    free(weights.items);
    replica_publish_json(explorer->agreed, node_epoch(node),
                         json_pack("{so}", "switches", switches));
    load_agreed(explorer);
}

static void walked(void *context)
{
    struct explorer *explorer = context;
    struct node *node = explorer->node;
    struct fabric_map *map = explorer->found;
    explorer->walking = false;
    explorer->duration = clock_ms() - explorer->walked_at;
    explorer->walked_at = clock_ms();
    if (!map || explorer->abort || (!map->whole && !map->switches.count)) {
        map_unref(map);
        explorer->strangers.count = 0;
        node_request_walk(node);
        return;
    }
    if (!node->evidence.surveyed)
        explorer->mapped_at = clock_ms();
    map_unref(node->map);
    node->map = map;
    explorer->outline = map_outline(map);
    for (size_t i = 0; i < node->config->members.count; i++)
        node_locate(node, (int)i, location_of(map, map_find_port(map, explorer->members[i])));
    take_strangers(explorer);
    find_stuck_ports(explorer, map);
    prober_set_map(node->prober, map);
    agree_on(explorer, map);
    node_announce(node, NODE_MAPPED);
    node_nudge(node);
}

/* A switch flags a change until the SM has seen it, so a master that has stopped sweeping shows
 * without a walk. */
static void patrol(void *context)
{
    struct explorer *explorer = context;
    const struct fabric_map *map = explorer->patrolled;
    explorer->change_seen = false;
    for (size_t i = 0; i < MIN(map->switches.count, PATROL_SWITCHES); i++) {
        struct smp info =
            smp_get(map->switches.items[explorer->next_switch++ % map->switches.count].route,
                    IB_ATTR_SWITCH_INFO, 0);
        explorer->change_seen |=
            !smp_call(explorer->node->port, &info) || smp_field(&info, IB_SW_STATE_CHANGE_F);
    }
}

static void patrolled(void *context)
{
    struct explorer *explorer = context;
    explorer->patrolling = false;
    if (explorer->change_seen && explorer->patrolled == explorer->node->map &&
        clock_ms() - explorer->walked_at > 10 * explorer->duration)
        node_request_walk(explorer->node);
    map_unref(explorer->patrolled);
}

static int64_t routine_interval(const struct explorer *explorer)
{
    const struct node *node = explorer->node;
    int64_t interval = node_leader(node) == NOBODY || !node->map->whole
                           ? MAX(UNLED_ROUTINE_MS, 20 * explorer->duration)
                           : ROUTINE_MS;
    if (!node->map->whole)
        interval = MAX(1000, 10 * explorer->duration);
    if (node->stuck_ports && node->core.reigning)
        interval =
            MIN(interval, MAX(node->config->health.init_timeout / 6, 4 * explorer->duration));
    return interval;
}

static bool is_known_sm(const struct node *node, uint16_t lid)
{
    LIST_EACH(port, &node->map->ports)
        if (port->lid == lid)
            return port->is_sm || config_member_by_guid(node->config, port->guid) >= 0;
    return false;
}

static void look_for_reasons(struct explorer *explorer)
{
    struct node *node = explorer->node;
    uint32_t theirs = json_get_int(node_heartbeat(node, node_leader(node)), "outline");
    uint16_t sm_lid = node->probes.own.sm_lid;
    bool new_outline = theirs && !node_is_leader(node) && theirs != explorer->outline &&
                       theirs != explorer->chased_outline;
    bool new_sm = sm_lid != explorer->sm_lid && sm_lid && !is_known_sm(node, sm_lid);
    /* OpenSM keeps yielding to an SM that we do not know of. */
    bool yielding =
        node->core.vacant && node->core.attempts > 1 && node->core.attempt_at > explorer->walked_at;
    explorer->chased_outline = theirs;
    explorer->sm_lid = sm_lid;
    if (new_outline || new_sm || yielding || node->probes.map_outdated ||
        (!explorer->walking &&
         node->evidence.now - explorer->walked_at > routine_interval(explorer)))
        node_request_walk(node);
}

static void walk_if_due(struct explorer *explorer, bool urgent)
{
    struct node *node = explorer->node;
    int64_t now = node->evidence.now;
    if (explorer->walking || !(explorer->wanted_at || urgent) || node->probes.own.link != LINK_UP)
        return;
    if (now - explorer->walked_at <
        (urgent ? SHORTEST_GAP_MS : MAX(SHORTEST_GAP_MS, explorer->duration)))
        return;
    if (!urgent && node_is_failing_over(node) && now - explorer->wanted_at < DEFER_LIMIT_MS)
        return;
    explorer->walking = true;
    explorer->abort = false;
    explorer->wanted_at = 0;
    explorer->walked_at = now;
    explorer->sm_key = sm_key(node);
    loop_offload(node->loop, walk, walked, explorer);
}

static void observe_strangers(struct node *node)
{
    struct evidence *evidence = &node->evidence;
    evidence->stranger_master = evidence->stranger_standby = (struct stranger_evidence){0};
    for (size_t i = 0; i < MIN(node->strangers.count, STRANGER_SLOTS); i++) {
        struct stranger *stranger = &node->strangers.items[i];
        const struct sighting *seen = &node->probes.targets[MAX_MEMBERS + i];
        bool doubtful = seen->presence == SEEN_SILENT || seen->presence == SEEN_NOTHING;
        if (seen->at > stranger->seen.at &&
            !(doubtful && seen->at - seen->since < STRANGER_SILENCE_MS))
            stranger->seen = *seen;
        if (stranger->seen.presence != SEEN_SM)
            continue;
        struct stranger_evidence *slot = stranger->seen.state == SM_MASTER
                                             ? &evidence->stranger_master
                                             : &evidence->stranger_standby;
        bool counts = stranger->seen.state == SM_MASTER ||
                      (stranger->seen.state != SM_NOTACTIVE && stranger->seen.same_key);
        if (counts && (!slot->guid || stranger->seen.priority > slot->seen.priority))
            *slot = (struct stranger_evidence){stranger->guid, stranger->seen};
    }
}

void explorer_observe(struct explorer *explorer)
{
    struct node *node = explorer->node;
    struct evidence *evidence = &node->evidence;
    const struct own_port *own = &node->probes.own;
    bool mapped = node->map && own->link_up_at && node->map->started >= own->link_up_at;
    bool probed = true, out_of_reach = false, absent = false;
    EACH_PEER(i, node) {
        const struct sighting *seen = &evidence->peers[i].seen;
        probed &= seen->at >= explorer->mapped_at && seen->presence != SEEN_NOTHING;
        absent |= seen->presence == SEEN_ABSENT;
        out_of_reach |= seen->presence == SEEN_UNREACHABLE;
    }
    /* Only a walk can show that a member whose place is unknown has not come up since. */
    if (mapped && absent && node->core.vacant && evidence->local.state == SM_STOPPED &&
        !node->core.report.agreement.paused.value && node->config->mode == CONFIG_MANAGE &&
        !(node->core.report.unready & ~(unsigned)UNREADY_NOT_RUNNING))
        mapped = evidence->now - node->map->finished < 4 * FIRST_PROBES_MS;
    evidence->surveyed =
        mapped && (probed || evidence->now - explorer->mapped_at > FIRST_PROBES_MS);
    evidence->smaller_side = node->probes.minority && (out_of_reach || absent);
    observe_strangers(node);
    if (node->map)
        look_for_reasons(explorer);
    walk_if_due(explorer, !mapped);
}

void explorer_event(struct explorer *explorer, enum node_event event)
{
    struct node *node = explorer->node;
    if (event == NODE_SWEPT || event == NODE_LEADS)
        node_request_walk(node);
    if (event == NODE_TAKING_OVER || event == NODE_STOPPING)
        explorer->abort = true;
    if (event == NODE_SECOND && node->core.report.serving && node->map && !explorer->patrolling &&
        !explorer->walking) {
        explorer->patrolling = true;
        explorer->patrolled = map_ref(node->map);
        loop_offload(node->loop, patrol, patrolled, explorer);
    }
}

struct explorer *explorer_new(struct node *node)
{
    struct explorer *explorer = xcalloc(1, sizeof *explorer);
    explorer->node = node;
    explorer->agreed = replicas_add(
        node->replicas,
        &(struct replica_spec){.name = "switches", .arrived = load_agreed, .context = explorer});
    load_agreed(explorer);
    for (size_t i = 0; i < node->config->members.count; i++)
        explorer->members[i] = node->config->members.items[i].port_guid;
    EACH_PEER(i, node) {
        prober_watch(node->prober, i, explorer->members[i], node->ledger.locations[i]);
    }
    return explorer;
}
