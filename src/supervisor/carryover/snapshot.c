/* The leader reads the tables back after each heavy sweep and publishes them. Its heartbeat
 * says that they are what the switches hold, until OpenSM next computes routes. They stay worth
 * replaying for longer, until it routes afresh: the sweep after a replay repairs the rest. */
#include "state.h"

#include "smwarden/fabric/sa.h"
#include "smwarden/opensm/groups.h"
#include "smwarden/opensm/replay.h"

#include <endian.h>

enum {
    /* The leader must have been heard until this shortly before it went. */
    WORD_LASTS_MS = 2000,
    LAG_TOLERATED_MS = 2000,
    RETRY_MS = 2000,
    GROUP_LIMIT = 4096,
};

struct capture {
    struct carryover *carryover;
    atomic_bool abort;
    struct mad_port *port;
    struct fabric_map *map;
    struct blob *old_tables, *old_groups; /* to compare with */
    struct blob *trade;
    bool after_takeover, after_rebalance;
    struct own_port own;
    bool both_keys;
    struct config *config;
    struct site_files *site;
    struct blob *tables;
    struct table_changes changes;
    struct balance balance;
    json_t *moved;
    struct error error;
};

static bool validate(const struct blob *blob, struct error *error)
{
    CLEANUP(tables_free) struct fabric_tables tables;
    return tables_decode(blob->data, blob->size, &tables, error);
}

static bool holds_partition(const struct smp *keys, uint16_t partition)
{
    for (int i = 0; i < SMP_DATA_SIZE; i += 2)
        if (((keys->data[i] << 8 | keys->data[i + 1]) & 0x7fff) == (partition & 0x7fff))
            return true;
    return false;
}

/* The SA shows us only the groups of partitions that our port is in, and under allow_both_pkeys
 * not all of those. */
static void compare_groups(struct capture *capture)
{
    AUTO_FREE char *text = xstrdup(capture->old_groups ? capture->old_groups->data : "");
    struct smp keys = smp_get((struct route){0}, IB_ATTR_PKEY_TBL, 0);
    smp_call(capture->port, &keys);
    int compared = 0, moved = 0;
    membership group;
    for (char *rest = text, *line; compared < GROUP_LIMIT && (line = text_next_line(&rest));) {
        if (!groups_parse(line, &group) || !holds_partition(&keys, be16toh(group.pkey)))
            continue;
        struct sa_group now;
        uint64_t gid[2];
        memcpy(gid, group.mgid, sizeof gid);
        if (!sa_read_group(capture->port, capture->own.lid, capture->own.sm_sl,
                           (uint64_t[]){be64toh(gid[0]), be64toh(gid[1])}, &now))
            break;
        compared += now.lid || !capture->both_keys;
        moved += now.lid != be16toh(group.mlid) && (now.lid || !capture->both_keys);
    }
    json_object_set_new(capture->moved, "multicast_groups", json_integer(moved));
    json_object_set_new(capture->moved, "multicast_groups_compared", json_integer(compared));
}

/* What SELF gives is meant to go with the role, so it is not compared. */
static void forget_masters_partitions(const struct capture *capture, struct fabric_tables *tables)
{
    LIST_EACH(member, &capture->config->members) {
        const struct table_port *port = tables_port(tables, member->port_guid);
        if (port && partitions_follow_master(&capture->site->partitions, member->port_guid))
            tables->ports[port - tables->ports].partitions = 0;
    }
}

/* A trade that another member began, and our first sweep finished or undid. */
static void forget_traded_lids(const struct capture *capture, struct fabric_tables *then,
                               const struct fabric_tables *now)
{
    const struct table_port *traded[MAX_MEMBERS] = {0};
    LIST_EACH(member, &capture->config->members) {
        const struct table_port *port = tables_port(now, member->port_guid);
        LIST_EACH(other, &capture->config->members) {
            const struct table_port *holder = tables_port(then, other->port_guid);
            if (port && holder && other != member && holder->lid == port->lid)
                traded[member - capture->config->members.items] = tables_port(then, port->guid);
        }
    }
    for (size_t i = 0; i < MAX_MEMBERS; i++)
        if (traded[i])
            then->ports[traded[i] - then->ports].lid = 0;
}

static void compare(struct capture *capture, const struct fabric_tables *now)
{
    CLEANUP(tables_free) struct fabric_tables then;
    if (!tables_decode(capture->old_tables->data, capture->old_tables->size, &then, NULL))
        return;
    forget_masters_partitions(capture, &then);
    restore_renumber(capture->trade, capture->config->self, &then);
    forget_traded_lids(capture, &then, now);
    struct table_changes changes = capture->changes = tables_compare(&then, now, capture->map);
    if (!capture->after_takeover)
        return;
    capture->moved = json_pack(
        "{sI sI sI sI sI}", "lids", (json_int_t)changes.lids, "routes", (json_int_t)changes.routes,
        "partitions", (json_int_t)changes.partitions, "routes_repaired",
        (json_int_t)changes.repaired, "routes_compared", (json_int_t)changes.compared);
    compare_groups(capture);
}

static void read_back(void *context)
{
    struct capture *capture = context;
    struct fabric_tables tables;
    if (!tables_read(capture->port, capture->map, &capture->abort, &tables, &capture->error))
        return;
    if (capture->old_tables)
        compare(capture, &tables);
    capture->balance = balance_measure(capture->port, capture->map, &tables);
    struct buf encoded = {0};
    tables_encode(&tables, &encoded);
    tables_free(&tables);
    capture->tables = blob_new(&encoded);
    if (!validate(capture->tables, &capture->error)) {
        blob_unref(capture->tables);
        capture->tables = NULL;
    }
}

static void publish(const struct capture *capture)
{
    struct carryover *carryover = capture->carryover;
    struct snapshot *snapshot = &carryover->snapshot;
    int64_t tag = blob_tag(capture->tables);
    snapshot->must_compare = false;
    snapshot->current = true;
    snapshot->failure = (struct error){""};
    snapshot->balance = capture->balance;
    /* The standbys have the one before until they have fetched this. */
    if (tag != snapshot->kept && replay_suits_engine(sm_log_summary(carryover->sm)->engine)) {
        snapshot->kept_before = snapshot->kept;
        snapshot->kept = tag;
    }
    replica_publish(snapshot->replica, carryover->node->is->epoch, blob_ref(capture->tables));
    if (capture->after_rebalance && rebalance_awaits_tables(carryover))
        rebalance_tables_read(carryover, &capture->changes);
}

static void captured(void *context)
{
    AUTO_FREE struct capture *capture = context;
    struct snapshot *snapshot = &capture->carryover->snapshot;
    struct node *node = capture->carryover->node;
    bool usable = capture->tables && !capture->abort && node_is_leader(node);
    if (usable && snapshot->must_compare)
        node_announce(node, NODE_VERIFIED);
    if (usable) {
        publish(capture);
        node_announce(node, NODE_READ_BACK);
    } else if (!capture->abort) {
        snapshot->failure = capture->error;
        snapshot->current = false;
        snapshot->retry_at = clock_ms() + MAX(RETRY_MS, 4 * (clock_ms() - capture->map->started));
    }
    json_decref(capture->moved);
    blob_unref(capture->tables);
    blob_unref(capture->old_tables);
    blob_unref(capture->old_groups);
    blob_unref(capture->trade);
    map_unref(capture->map);
    config_free(capture->config);
    site_files_unref(capture->site);
    snapshot->capture = NULL;
    node_nudge(node);
}

json_t *carryover_moved(const struct carryover *carryover)
{
    return carryover->snapshot.capture->moved;
}

static void capture_if_due(struct carryover *carryover)
{
    struct snapshot *snapshot = &carryover->snapshot;
    const struct node *node = carryover->node;
    const struct log_summary *logged = sm_log_summary(carryover->sm);
    const struct fabric_map *map = node->map;
    bool quiet = logged->ended_at >= logged->routed_at && !restore_unrepaired(carryover) &&
                 !node->is->failing_over;
    if (snapshot->capture || !node_is_leader(node) || !quiet || !map ||
        map->started == snapshot->captured_map_at ||
        map->started < MAX(logged->ended_at, node->is->master_since))
        return;
    snapshot->walked_since_routing = true;
    snapshot->captured_map_at = map->started;
    struct capture *capture = snapshot->capture = xcalloc(1, sizeof *capture);
    *capture = (struct capture){
        .carryover = carryover,
        .port = node->port,
        .map = map_ref(node->map),
        .config = config_ref(node->config),
        .site = site_files_ref(node->site),
        .both_keys = opensm_options_flag(&node->site->options, "allow_both_pkeys", false),
        .own = watch_probes(carryover->watch)->own,
        .after_takeover = snapshot->must_compare,
        .after_rebalance = rebalance_awaits_tables(carryover)};
    if (capture->after_takeover || capture->after_rebalance) {
        capture->old_tables = blob_ref(replica_blob(snapshot->replica));
        capture->old_groups = blob_ref(snapshot->old_groups);
        capture->trade = capture->after_takeover ? blob_ref(carryover->restore.trade) : NULL;
    }
    loop_offload(node->loop, read_back, captured, capture);
}

static void note_leader_word(struct carryover *carryover)
{
    struct snapshot *snapshot = &carryover->snapshot;
    const struct node *node = carryover->node;
    int leader = node->is->leader;
    const struct heartbeat *heartbeat = node_heartbeat(node, leader);
    if (!heartbeat || !heartbeat->report.leader)
        return;
    snapshot->last_leader = leader;
    snapshot->last_word = heartbeat->snapshot;
    snapshot->last_word_at = leader == node->self
                                 ? clock_ms()
                                 : member_evidence(carryover->member)->peers[leader].heard_at;
    snapshot->engine_suits = replay_suits_engine(heartbeat->engine);
}

static bool is_routed_alike(const struct snapshot_word *word, const struct site_hashes *ours)
{
    return word->built_routed_with ? word->built_routed_with == ours->built_routing
                                   : word->routed_with == ours->routing;
}

struct snapshot_offer snapshot_for_takeover(const struct carryover *carryover)
{
    const struct snapshot *snapshot = &carryover->snapshot;
    const struct node *node = carryover->node;
    struct blob *tables = replica_blob(snapshot->replica);
    int last = node->is->vacant ? node->is->vacancy.last_master : node->is->master;
    int64_t lost_at = node->is->vacant ? node->is->vacancy.detected_at : clock_ms();
    struct snapshot_offer offer = {.obstacle = sm_replay_obstacle(carryover->sm),
                                   .recent = snapshot->last_word_at &&
                                             last == snapshot->last_leader &&
                                             lost_at - snapshot->last_word_at < WORD_LASTS_MS};
    if (offer.obstacle)
        return offer;
    const struct snapshot_word *word = &snapshot->last_word;
    bool kept = tables && (word->kept == blob_tag(tables) || word->kept_before == blob_tag(tables));
    if (replay_needs_plugin(&node->site->options) && !sm_has_plugin(carryover->sm))
        offer.obstacle = "use_ucast_cache is on, and OpenSM has not loaded the plugin";
    else if (!tables)
        offer.obstacle = "this member has no snapshot of the tables";
    else if (!offer.recent)
        offer.obstacle = "the last master's supervisor was not heard until the end, so the "
                         "snapshot may be stale";
    else if (!kept && word->tables != blob_tag(tables))
        offer.obstacle = "the snapshot is stale: the tables changed after it was taken";
    else if (!kept && !snapshot->engine_suits)
        offer.obstacle = "the last master's routing engine is unknown or keeps more than tables";
    else if (!is_routed_alike(word, &node->site->hashes) || sm_restart_reason(carryover->sm))
        offer.obstacle = "this member's routing options differ from those of the last master";
    else
        offer.tables = tables;
    return offer;
}

void snapshot_offered(struct carryover *carryover, const struct blob *tables)
{
    carryover->snapshot.kept = blob_tag(tables);
    carryover->snapshot.kept_before = 0;
}

void snapshot_event(struct carryover *carryover, enum node_event event)
{
    struct snapshot *snapshot = &carryover->snapshot;
    const struct outlook *is = carryover->node->is;
    if (event == NODE_ROUTED || event == NODE_FOLLOWS || event == NODE_STOPPING) {
        if (snapshot->capture)
            snapshot->capture->abort = true;
        snapshot->current = snapshot->walked_since_routing = snapshot->caches_published = false;
    }
    const struct log_summary *logged = sm_log_summary(carryover->sm);
    if (event == NODE_FOLLOWS || (event == NODE_ROUTED && !logged->kept && !logged->replayed))
        snapshot->kept = snapshot->kept_before = 0;
    if (event == NODE_FOLLOWS)
        snapshot->balance = (struct balance){0};
    if (event == NODE_LEADS && !is->adopted && is->master_since != snapshot->reign) {
        snapshot->reign = is->master_since;
        snapshot->must_compare = true;
        blob_unref(snapshot->old_groups);
        snapshot->old_groups = blob_ref(carryover->groups.database);
    }
    if (event != NODE_STEPPED)
        return;
    if (snapshot->retry_at && clock_ms() > snapshot->retry_at) {
        snapshot->retry_at = 0;
        watch_request_walk(carryover->watch);
    }
    note_leader_word(carryover);
    capture_if_due(carryover);
}

void snapshot_heartbeat(void *state, struct heartbeat *heartbeat)
{
    struct carryover *carryover = state;
    struct snapshot *snapshot = &carryover->snapshot;
    snapshot->announced = snapshot->current && (snapshot->announced || cache_current(carryover));
    snapshot->caches_published |= snapshot->walked_since_routing && cache_current(carryover);
    /* Until its restart, OpenSM routes by the options that it started with. */
    if (!sm_restart_reason(carryover->sm))
        snapshot->routed_with = carryover->node->site->hashes;
    if (!node_is_leader(carryover->node))
        return;
    heartbeat->snapshot.told = true;
    heartbeat->snapshot.tables =
        snapshot->announced ? blob_tag(replica_blob(snapshot->replica)) : 0;
    heartbeat->snapshot.caches_behind = !snapshot->caches_published;
    heartbeat->snapshot.kept = snapshot->kept;
    heartbeat->snapshot.kept_before = snapshot->kept_before;
    heartbeat->snapshot.spread_percent = snapshot->balance.percent;
    heartbeat->snapshot.uneven_switches = (int64_t)snapshot->balance.drifted;
    heartbeat->snapshot.routed_with = snapshot->routed_with.routing;
    heartbeat->snapshot.built_routed_with = snapshot->routed_with.built_routing;
}

/* Tables that would not be replayed are no reason to wait, but the leader's LIDs are. */
static bool lacks_leaders_state(const struct carryover *carryover)
{
    const struct node *node = carryover->node;
    const struct heartbeat *leader = node_heartbeat(node, node->is->leader);
    if (!leader || !leader->snapshot.told)
        return false;
    if (sm_replay_obstacle(carryover->sm))
        return leader->snapshot.caches_behind;
    return !leader->snapshot.tables ||
           leader->snapshot.tables != blob_tag(replica_blob(carryover->snapshot.replica));
}

bool carryover_is_behind(const struct carryover *carryover)
{
    int64_t behind_since = replicas_behind_since(carryover->node->replicas);
    return !carryover->node->is->reigning &&
           (lacks_leaders_state(carryover) || !cache_current(carryover) ||
            (behind_since && clock_ms() - behind_since > LAG_TOLERATED_MS));
}

void snapshot_status(const struct carryover *carryover, json_t *status)
{
    const char *obstacle = sm_replay_obstacle(carryover->sm);
    if (obstacle)
        status_line(status, "Replay", "off: %s", obstacle);
    if (*carryover->snapshot.failure.text && node_is_leader(carryover->node))
        status_problem(status, obstacle ? SEVERITY_NOTICE : SEVERITY_WARNING,
                       obstacle || carryover->snapshot.kept
                           ? "check that switch"
                           : "check that switch; a failover now would route afresh",
                       "the forwarding tables cannot be saved: %s",
                       carryover->snapshot.failure.text);
}

void snapshot_open(struct carryover *carryover)
{
    carryover->snapshot.replica = replicas_add(
        carryover->node->replicas, &(struct replica_spec){.name = "tables", .validate = validate});
}
