/* The leader reads the tables back after each heavy sweep, compares them with those before, and
 * publishes them. saved_routes.h decides what they are good for. */
#include "state.h"

#include "smwarden/fabric/sa.h"
#include "smwarden/opensm/groups.h"
#include "smwarden/opensm/replay.h"

#include <endian.h>

enum {
    LAG_TOLERATED_MS = 2000,
    RETRY_MS = 2000,
    GROUP_LIMIT = 4096,
};

struct capture {
    struct run run;
    struct blob *old_groups; /* to compare with */
    struct blob *trade;
    bool after_takeover, after_rebalance;
    struct own_port own;
    struct blob *tables;
    struct table_changes changes;
    char engine[32];
    struct audit audit;
    json_t *moved;
    struct error error;
};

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
    smp_call(capture->run.in.port, &keys);
    bool both_keys = opensm_options_flag(&capture->run.in.site->options, "allow_both_pkeys", false);
    int compared = 0, moved = 0;
    membership group;
    for (char *rest = text, *line; compared < GROUP_LIMIT && (line = text_next_line(&rest));) {
        if (!groups_parse(line, &group) || !holds_partition(&keys, be16toh(group.pkey)))
            continue;
        struct sa_group now;
        uint64_t gid[2];
        memcpy(gid, group.mgid, sizeof gid);
        if (!sa_read_group(capture->run.in.port, capture->own.lid, capture->own.sm_sl,
                           (uint64_t[]){be64toh(gid[0]), be64toh(gid[1])}, &now))
            break;
        compared += now.lid || !both_keys;
        moved += now.lid != be16toh(group.mlid) && (now.lid || !both_keys);
    }
    json_object_set_new(capture->moved, "multicast_groups", json_integer(moved));
    json_object_set_new(capture->moved, "multicast_groups_compared", json_integer(compared));
}

/* What SELF gives is meant to go with the role, so it is not compared. */
static void forget_masters_partitions(const struct capture *capture, struct fabric_tables *tables)
{
    LIST_EACH(member, &capture->run.in.config->members) {
        const struct table_port *port = tables_port(tables, member->port_guid);
        if (port && partitions_follow_master(&capture->run.in.site->partitions, member->port_guid))
            tables->ports[port - tables->ports].partitions = 0;
    }
}

/* A trade that another member began, and our first sweep finished or undid. */
static void forget_traded_lids(const struct capture *capture, struct fabric_tables *then,
                               const struct fabric_tables *now)
{
    const struct table_port *traded[MAX_MEMBERS] = {0};
    LIST_EACH(member, &capture->run.in.config->members) {
        const struct table_port *port = tables_port(now, member->port_guid);
        LIST_EACH(other, &capture->run.in.config->members) {
            const struct table_port *holder = tables_port(then, other->port_guid);
            if (port && holder && other != member && holder->lid == port->lid)
                traded[member - capture->run.in.config->members.items] =
                    tables_port(then, port->guid);
        }
    }
    for (size_t i = 0; i < MAX_MEMBERS; i++)
        if (traded[i])
            then->ports[traded[i] - then->ports].lid = 0;
}

static void compare(struct capture *capture, const struct fabric_tables *now)
{
    CLEANUP(tables_free) struct fabric_tables then = {0};
    const struct blob *old = copies_find(&capture->run.in.copies, TABLES_REPLICA);
    if (!old || !tables_decode(old->data, old->size, &then, NULL))
        return;
    forget_masters_partitions(capture, &then);
    restore_renumber(capture->trade, capture->run.in.config->self, &then);
    forget_traded_lids(capture, &then, now);
    struct table_changes changes = capture->changes =
        tables_compare(&then, now, capture->run.in.map);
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
    if (!tables_read(capture->run.in.port, capture->run.in.map, &capture->run.cancelled, &tables,
                     &capture->error))
        return;
    if (capture->after_takeover || capture->after_rebalance)
        compare(capture, &tables);
    capture->audit = audit_tables(&capture->run.in, &tables, capture->engine);
    capture->tables = tables_blob(&tables, &capture->error);
}

static void publish(const struct capture *capture)
{
    struct carryover *carryover = capture->run.owner;
    struct snapshot *snapshot = &carryover->snapshot;
    snapshot->must_compare = false;
    snapshot->failure = (struct error){""};
    audit_take(carryover, &capture->audit);
    saved_routes_read_back(&snapshot->saved, blob_tag(capture->tables),
                           replay_suits_engine(sm_log_summary(carryover->sm)->engine));
    replica_publish(snapshot->replica, carryover->node->state->epoch, blob_ref(capture->tables));
    if (capture->after_rebalance && rebalance_awaits_tables(carryover))
        rebalance_tables_read(carryover, &capture->changes);
}

static void captured(void *context)
{
    struct capture *capture = context;
    struct snapshot *snapshot = &((struct carryover *)capture->run.owner)->snapshot;
    const struct node *node = capture->run.node;
    snapshot->moved = capture->moved;
    bool usable = capture->tables && !capture->run.cancelled && node_is_leader(node);
    if (usable && snapshot->must_compare)
        node_announce(node, NODE_VERIFIED);
    if (usable) {
        publish(capture);
        node_announce(node, NODE_READ_BACK);
    } else if (!capture->run.cancelled) {
        snapshot->failure = capture->error;
        audit_fail(capture->run.owner, &capture->audit);
        saved_routes_outdate(&snapshot->saved, false);
        snapshot->retry_at =
            clock_ms() + MAX(RETRY_MS, 4 * (clock_ms() - capture->run.in.map->started));
    }
    json_decref(capture->moved);
    blob_unref(capture->tables);
    blob_unref(capture->old_groups);
    blob_unref(capture->trade);
    node_nudge(node);
}

json_t *carryover_moved(const struct carryover *carryover)
{
    return carryover->snapshot.moved;
}

static void capture_if_due(struct carryover *carryover)
{
    struct snapshot *snapshot = &carryover->snapshot;
    const struct node *node = carryover->node;
    const struct log_summary *logged = sm_log_summary(carryover->sm);
    const struct fabric_map *map = node->map;
    bool quiet = logged->ended_at >= logged->routed_at && !restore_unrepaired(carryover) &&
                 !node->state->failing_over;
    if (runner_is_busy(&snapshot->reader) || !node_is_leader(node) || !quiet || !map ||
        map->started == snapshot->captured_map_at ||
        map->started < MAX(logged->ended_at, node->state->master_since))
        return;
    snapshot->walked_since_routing = true;
    snapshot->captured_map_at = map->started;
    struct capture capture = {.old_groups = blob_ref(snapshot->old_groups),
                              .trade = snapshot->must_compare ? blob_ref(carryover->restore.trade)
                                                              : NULL,
                              .after_takeover = snapshot->must_compare,
                              .after_rebalance = rebalance_awaits_tables(carryover),
                              .own = *node->own};
    TEXT_COPY(capture.engine, logged->engine);
    RUN_ON_FABRIC(carryover, snapshot.reader, read_back, captured, capture);
}

void carryover_hear_leader(struct carryover *carryover)
{
    const struct node *node = carryover->node;
    int leader = node->state->leader;
    const struct heartbeat *heartbeat = node_heartbeat(node, leader);
    if (!heartbeat || !heartbeat->report.leader)
        return;
    /* Until a leader has tables of its own, the restored ones are the best. */
    carryover->ledger->restored &= !heartbeat->snapshot.tables;
    saved_routes_hear(&carryover->snapshot.saved, leader, &heartbeat->snapshot,
                      replay_suits_engine(heartbeat->engine),
                      leader == node->self
                          ? clock_ms()
                          : member_evidence(carryover->member)->peers[leader].heard_at);
}

struct snapshot_offer snapshot_for_takeover(const struct carryover *carryover)
{
    const struct saved_routes *saved = &carryover->snapshot.saved;
    const struct node *node = carryover->node;
    const struct cluster_state *state = node->state;
    struct blob *tables = replica_blob(carryover->snapshot.replica);
    struct takeover_facts facts = {
        .last_master = state->vacant ? state->vacancy.last_master : state->master,
        .lost_at = state->vacant ? state->vacancy.detected_at : clock_ms(),
        .tables = blob_tag(tables),
        .routing = sm_restart_reason(carryover->sm) ? 0 : node->site->hashes.routing,
        .restored = carryover->ledger->restored};
    const char *obstacle = sm_replay_obstacle(carryover->sm);
    if (!obstacle && replay_needs_plugin(&node->site->options) && !sm_has_plugin(carryover->sm))
        obstacle = "use_ucast_cache is on, and OpenSM has not loaded the plugin";
    obstacle = obstacle ?: saved_routes_obstacle(saved, &facts);
    return (struct snapshot_offer){obstacle ? NULL : tables, obstacle,
                                   saved_routes_are_recent(saved, &facts)};
}

void snapshot_event(struct carryover *carryover, enum node_event event)
{
    struct snapshot *snapshot = &carryover->snapshot;
    const struct cluster_state *state = carryover->node->state;
    const struct log_summary *logged = sm_log_summary(carryover->sm);
    if (event == NODE_ROUTED || event == NODE_FOLLOWS || event == NODE_STOPPING) {
        bool afresh = event == NODE_ROUTED && !logged->kept && !logged->replayed;
        runner_cancel(&snapshot->reader);
        saved_routes_outdate(&snapshot->saved, afresh || event == NODE_FOLLOWS);
        snapshot->walked_since_routing = snapshot->caches_published = false;
    }
    if (event == NODE_LEADS && !state->adopted && state->master_since != snapshot->reign) {
        snapshot->reign = state->master_since;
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
    carryover_hear_leader(carryover);
    capture_if_due(carryover);
}

void snapshot_heartbeat(void *state, struct heartbeat *heartbeat)
{
    struct carryover *carryover = state;
    struct snapshot *snapshot = &carryover->snapshot;
    saved_routes_tell(&snapshot->saved, blob_tag(replica_blob(snapshot->replica)),
                      cache_current(carryover), &heartbeat->snapshot);
    snapshot->caches_published |= snapshot->walked_since_routing && cache_current(carryover);
    /* Until its restart, OpenSM routes by the options that it started with. */
    if (!sm_restart_reason(carryover->sm))
        snapshot->routed_with = carryover->node->site->hashes.routing;
    heartbeat->snapshot.told = node_is_leader(carryover->node);
    heartbeat->snapshot.has_caches = snapshot->caches_published;
    heartbeat->snapshot.spread_percent = snapshot->balance.percent;
    heartbeat->snapshot.uneven_switches = (int64_t)snapshot->balance.drifted;
    heartbeat->snapshot.routed_with = snapshot->routed_with;
    audit_heartbeat(carryover, heartbeat);
}

/* Tables that would not be replayed are no reason to wait, but the leader's LIDs are. */
static bool lacks_leaders_state(const struct carryover *carryover)
{
    const struct node *node = carryover->node;
    const struct heartbeat *leader = node_heartbeat(node, node->state->leader);
    if (!leader || !leader->snapshot.told)
        return false;
    if (sm_replay_obstacle(carryover->sm))
        return !leader->snapshot.has_caches;
    return !leader->snapshot.tables ||
           leader->snapshot.tables != blob_tag(replica_blob(carryover->snapshot.replica));
}

bool carryover_is_behind(const struct carryover *carryover)
{
    int64_t behind_since = replicas_behind_since(carryover->node->replicas);
    return !carryover->node->state->reigning &&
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
                       obstacle || carryover->snapshot.saved.kept
                           ? "check that switch"
                           : "check that switch; a failover now would route afresh",
                       "the forwarding tables cannot be saved: %s",
                       carryover->snapshot.failure.text);
}

void snapshot_open(struct carryover *carryover)
{
    carryover->snapshot.replica = replicas_add(
        carryover->node->replicas, &(struct replica_spec){TABLES_REPLICA, tables_blob_decode});
}
