/* OpenSM dumps its SA database only when it sweeps, so the dump lags by ten seconds. The bridge in
 * the master tells of each join and leave, and the leader publishes those that the dump lacks.
 * Every member merges the two, for its bridge and for its OpenSM to restore. */
#include "state.h"

#include "smwarden/opensm/bridge.h"
#include "smwarden/opensm/groups.h"

enum {
    PUBLISH_EVERY_MS = 100,
    /* OpenSM lets joins in again a moment before it has closed its dump. */
    DUMP_MARGIN_MS = 1000,
};

struct noted_join {
    struct bridge_join join;
    size_t order;
};

struct merging {
    struct run run;
    struct blob *dump, *joins; /* `joins` may be NULL */
    struct blob *database, *table;
};

static bool validate(struct blob *blob, struct error *error)
{
    return blob->size % sizeof(struct bridge_join) == 0 || FAIL(error, "it is cut short");
}

static void note(struct groups *groups, struct bridge_join join)
{
    size_t order = groups->joins.count;
    *LIST_ADD(&groups->joins) = (struct noted_join){join, order};
}

static int compare_joins(const void *a, const void *b)
{
    const struct noted_join *first = a, *second = b;
    return membership_compare(&first->join.member, &second->join.member)
               ?: (first->order > second->order) - (first->order < second->order);
}

static size_t count_members(const struct groups *groups)
{
    return groups->table ? (groups->table->size - sizeof(struct group_table)) / sizeof(membership)
                         : 0;
}

static bool is_known(const struct groups *groups, const membership *member)
{
    const struct group_table *table = groups->table ? (const void *)groups->table->data : NULL;
    const membership *known = table ? bsearch(member, table->members, count_members(groups),
                                              sizeof *member, membership_compare)
                                    : NULL;
    return known && memcmp(known, member, offsetof(membership, proxy_join)) == 0;
}

/* Keeps the latest word on each port and group, unless the dump is newer or it is no news. */
static void publish(struct carryover *carryover)
{
    struct groups *groups = &carryover->groups;
    struct noted_join *all = groups->joins.items;
    size_t count = groups->joins.count;
    struct buf bytes = {0};
    LIST_SORT(&groups->joins, compare_joins);
    for (size_t first = 0, end; first < count; first = end) {
        for (end = first + 1;
             end < count && !membership_compare(&all[first].join.member, &all[end].join.member);)
            end++;
        const struct bridge_join *latest = &all[end - 1].join;
        bool repeats = groups->own && end == first + 1 && all[first].order >= groups->published &&
                       is_known(groups, &latest->member);
        if (!repeats && latest->wall_ms >= groups->dumped_wall_ms - DUMP_MARGIN_MS)
            buf_add(&bytes, latest, sizeof *latest);
    }
    groups->joins.count = 0;
    for (size_t at = 0; at < bytes.size; at += sizeof(struct bridge_join))
        note(groups, *(struct bridge_join *)(bytes.data + at));
    groups->published = groups->joins.count;
    groups->published_at = clock_ms();
    replica_publish(groups->replica, carryover->node->state->epoch, blob_new(&bytes));
}

/* Those of another master go with our first dump, whatever its clock said. */
static void inherit(struct carryover *carryover)
{
    struct groups *groups = &carryover->groups;
    const struct blob *joins = groups->merged_joins;
    groups->joins.count = groups->dumped_wall_ms = 0;
    for (size_t at = 0; joins && at < joins->size; at += sizeof(struct bridge_join)) {
        struct bridge_join join = *(const struct bridge_join *)(joins->data + at);
        join.wall_ms = carryover->node->state->adopted ? join.wall_ms : 0;
        note(groups, join);
    }
    groups->published = groups->joins.count;
    publish(carryover);
}

void groups_dumped(struct carryover *carryover, int64_t wall_ms)
{
    carryover->groups.dumped_wall_ms = wall_ms;
    publish(carryover);
}

static void follow_bridge(struct carryover *carryover)
{
    struct groups *groups = &carryover->groups;
    const struct node *node = carryover->node;
    struct bridge_join joins[256];
    for (size_t count; (count = bridge_read_joins(groups->fd, joins, ARRAY_LEN(joins)));)
        for (size_t i = 0; i < count && node_is_leader(node); i++)
            note(groups, joins[i]);
    if (node_is_leader(node) && groups->joins.count > groups->published &&
        clock_ms() - groups->published_at >= PUBLISH_EVERY_MS)
        publish(carryover);
}

static void merge(void *context)
{
    struct merging *merging = context;
    const struct blob *joins = merging->joins;
    struct buf database = {0}, table = {0};
    groups_merge(merging->dump->data, joins ? (const void *)joins->data : NULL,
                 joins ? joins->size / sizeof(struct bridge_join) : 0, &database, &table);
    merging->database = blob_new(&database);
    merging->table = blob_new(&table);
}

static void merge_if_due(struct carryover *carryover);

static void merged(void *context)
{
    const struct merging *merging = context;
    struct carryover *carryover = merging->run.owner;
    struct groups *groups = &carryover->groups;
    blob_replace(&groups->merged_dump, merging->dump);
    blob_replace(&groups->merged_joins, merging->joins);
    blob_replace(&groups->database, merging->database);
    blob_replace(&groups->table, merging->table);
    restore_database_changed(carryover);
    merge_if_due(carryover);
}

static void merge_if_due(struct carryover *carryover)
{
    struct groups *groups = &carryover->groups;
    struct node *node = carryover->node;
    const struct replica *dumps = cache_sa_replica(carryover);
    struct blob *dump = replica_blob(dumps);
    /* Joins from before the reign that made the dump are older than it. */
    struct blob *joins = replica_version(groups->replica).epoch >= replica_version(dumps).epoch
                             ? replica_blob(groups->replica)
                             : NULL;
    bool current = dump == groups->merged_dump && joins == groups->merged_joins;
    groups->own = groups->restored ||
                  (node->state->reigning && (groups->own || (current && groups->dumped_wall_ms)));
    node->carried.groups = groups->own || carryover->restore.sa_offered ? groups->table : NULL;
    node->carried.restores_groups = carryover->restore.sa_offered || groups->restored;
    if (current || !dump || runner_is_busy(&groups->merger) || node->stopping)
        return;
    struct merging merging = {.dump = blob_ref(dump), blob_ref(joins)};
    RUN(carryover, groups.merger, merge, merged, merging);
}

void groups_restored(struct carryover *carryover)
{
    carryover->groups.own = carryover->groups.restored = true;
}

void groups_event(struct carryover *carryover, enum node_event event)
{
    struct groups *groups = &carryover->groups;
    const struct cluster_state *state = carryover->node->state;
    if (event == NODE_LEADS && groups->reign != state->master_since) {
        groups->reign = state->master_since;
        inherit(carryover);
    }
    if (event != NODE_STEPPED)
        return;
    if (!state->reigning)
        groups->dumped_wall_ms = 0;
    /* On a small fabric OpenSM may have routed before a probe shows that it is master. */
    bool is_elected = state->seeks_role && state->sm.state > SM_STARTING;
    groups->restored &= state->reigning ? !state->subnet_up : is_elected;
    follow_bridge(carryover);
    merge_if_due(carryover);
}

void groups_status(const struct carryover *carryover, json_t *status)
{
    json_object_set_new(status, "memberships",
                        json_integer((json_int_t)count_members(&carryover->groups)));
}

void groups_open(struct carryover *carryover)
{
    const struct node *node = carryover->node;
    struct groups *groups = &carryover->groups;
    groups->replica =
        replicas_add(node->replicas, &(struct replica_spec){.name = "joins", .decode = validate});
    groups->fd = bridge_open_joins(node->config->run_dir);
}
