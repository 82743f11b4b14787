/* Offers a new master the old one's routes and SA database for its first sweep, takes them away
 * again, and has a second sweep repair whatever changed during the outage. */
#include "state.h"

#include "smwarden/base/file.h"
#include "smwarden/opensm/groups.h"
#include "smwarden/opensm/replay.h"

#include <signal.h>
#include <stdio.h>
#include <unistd.h>

enum {
    PROBES = 4,
    PROBE_WAIT_MS = 20,
    PROBE_ROUNDS = 8,
    /* The old master may end its offer of the role before our probe shows that we have it. */
    LINGER_MS = 1000,
    REPAIR_LIMIT_MS = 300000
};

struct writing {
    struct run run;
    struct blob *tables, *trade;
    int fd;
    struct error error;
};

static int top_lid(const struct table_port *port)
{
    return port->lid ? port->lid + (1 << port->lmc) - 1 : 0;
}

/* A member's port has one LID or the other, as the move stands. */
static bool is_traded(const struct writing *writing, uint64_t guid)
{
    const struct lid_trade *trade = writing->trade ? (const void *)writing->trade->data : NULL;
    for (int member = 0; trade && member < MAX_MEMBERS; member++)
        if (trade->guids[member] == guid)
            return true;
    return false;
}

/* Whether some port still has a LID in that block of the tables. */
static bool block_is_in_use(const struct writing *writing, const struct fabric_tables *tables,
                            int block)
{
    const struct table_port *candidates[LFT_BLOCK], *asked[PROBES];
    struct smp smps[PROBES];
    size_t found = 0, count = 0;
    for (size_t i = 0; i < tables->port_count && found < LFT_BLOCK; i++)
        if (tables->ports[i].lid && top_lid(&tables->ports[i]) / LFT_BLOCK == block)
            candidates[found++] = &tables->ports[i];
    for (size_t i = 0; i < MIN(found, PROBES); i++) {
        const struct table_port *port = candidates[i * found / MIN(found, PROBES)];
        int index = map_find_switch(writing->run.in.map, port->switch_guid);
        if (index < 0)
            continue;
        struct route route = writing->run.in.map->switches.items[index].route;
        smps[count] = smp_get(port->switch_port ? route_extend(&route, port->switch_port) : route,
                              IB_ATTR_PORT_INFO, 0);
        smp_start(writing->run.in.port, &smps[count], 5 * PROBE_WAIT_MS);
        asked[count++] = port;
    }
    for (int round = 0; round < 2; round++)
        for (size_t i = 0; i < count; i++)
            if (smp_wait(writing->run.in.port, &smps[i], round ? PROBE_WAIT_MS : 2) &&
                (smp_field(&smps[i], IB_PORT_LID_F) == asked[i]->lid ||
                 is_traded(writing, asked[i]->guid)))
                return true;
    return false;
}

/* See replay_offer. The repairing sweep routes any LIDs above the limit. */
static size_t safe_lid_limit(const struct writing *writing, const struct fabric_tables *tables)
{
    int highest = 0;
    for (size_t i = 0; i < tables->port_count; i++)
        highest = MAX(highest, top_lid(&tables->ports[i]));
    int64_t deadline = clock_ms() + PROBE_ROUNDS * PROBES * PROBE_WAIT_MS;
    for (int block = highest / LFT_BLOCK; block > 0; block--) {
        if (clock_ms() > deadline)
            return 0;
        if (block_is_in_use(writing, tables, block))
            return (size_t)(block + 1) * LFT_BLOCK;
    }
    return LFT_BLOCK;
}

void restore_renumber(const struct blob *trade, int self, struct fabric_tables *tables)
{
    const struct lid_trade *plan = trade ? (const void *)trade->data : NULL;
    if (plan)
        lid_trade_apply(plan, lid_trade_lids(plan, self), tables);
}

static void write_routes(void *context)
{
    struct writing *writing = context;
    CLEANUP(tables_free) struct fabric_tables tables;
    if (!tables_decode(writing->tables->data, writing->tables->size, &tables, &writing->error))
        return;
    restore_renumber(writing->trade, writing->run.in.config->self, &tables);
    size_t limit = safe_lid_limit(writing, &tables);
    if (limit)
        writing->fd =
            replay_offer(writing->run.in.config->run_dir, &tables, limit, &writing->error);
    else
        error_set(&writing->error, "the ports with the highest LIDs no longer answer");
}

static void call_back(struct pending_call *pending)
{
    struct pending_call call = *pending;
    pending->done = NULL;
    call.done(call.context);
}

static void set_outcome(struct carryover *carryover, const char *obstacle)
{
    struct restore *restore = &carryover->restore;
    snprintf(restore->outcome, sizeof restore->outcome, "%s%.200s",
             obstacle ? "routing afresh, because " : "replaying the saved routes", obstacle ?: "");
    journal_add(carryover->node->journal, LOG_INFO, "replay", NULL, "%s", restore->outcome);
}

static void end_offering_if_done(struct restore *restore)
{
    if (restore->offered.done && !runner_is_busy(&restore->writer) &&
        !timer_running(restore->disk_patience))
        call_back(&restore->offered);
}

static void routes_written(void *context)
{
    const struct writing *writing = context;
    struct carryover *carryover = writing->run.owner;
    struct restore *restore = &carryover->restore;
    restore->offer_fd = writing->fd;
    saved_routes_offered(&carryover->snapshot.saved,
                         writing->fd < 0 ? 0 : blob_tag(writing->tables));
    set_outcome(carryover, writing->fd < 0 ? writing->error.text : NULL);
    blob_unref(writing->tables);
    blob_unref(writing->trade);
    end_offering_if_done(restore);
}

/* Without these files OpenSM logs errors, to syslog too. A build with options that upstream lacks
 * may also read routes otherwise, and one that accepted the file would wipe every table. */
static void offer_nothing(struct carryover *carryover)
{
    struct restore *restore = &carryover->restore;
    const struct node *node = carryover->node;
    const struct opensm_build *build = &node->site->build;
    if (!restore->sa_offered)
        file_write_volatile(restore->sa_path, "", 0, 0600, NULL);
    if (restore->offer_fd >= 0 || runner_is_busy(&restore->writer))
        return;
    replay_withdraw(node->config->run_dir, &restore->offer_fd);
    if (!*build->failure.text && !opensm_build_knows(build, "master_sm_priority"))
        replay_decline(node->config->run_dir);
}

void carryover_prepare(struct carryover *carryover, callback_fn *done, void *context)
{
    carryover->restore.prepared = (struct pending_call){done, context};
    offer_nothing(carryover);
    cache_prepare(carryover);
}

void restore_prepared(struct carryover *carryover)
{
    struct restore *restore = &carryover->restore;
    timer_stop(restore->disk_patience);
    end_offering_if_done(restore);
    if (restore->prepared.done && !runner_is_busy(&carryover->cache.runner))
        call_back(&restore->prepared);
}

static void on_slow_disk(void *restore)
{
    end_offering_if_done(restore);
}

static bool offer_database(const struct carryover *carryover)
{
    const struct node *node = carryover->node;
    const struct blob *database = carryover->groups.database;
    bool qos =
        node->config->qos.classes.count || opensm_options_flag(&node->site->options, "qos", false);
    return database && !groups_contradict(database->data, &node->site->partitions, qos) &&
           file_write_volatile(carryover->restore.sa_path, database->data, database->size, 0600,
                               NULL);
}

/* In a handover the old master goes on taking joins while ours waits. */
void restore_database_changed(struct carryover *carryover)
{
    if (carryover->restore.sa_offered)
        offer_database(carryover);
}

static void drop_trade(struct carryover *carryover)
{
    if (carryover->restore.trade)
        cache_reinstall_lids(carryover);
    blob_unref(carryover->restore.trade);
    carryover->restore.trade = carryover->node->carried.trade = NULL;
}

/* Our own port holds the SM LID that the hosts hold. */
static void plan_trade(struct carryover *carryover, const struct blob *tables, bool proven)
{
    struct node *node = carryover->node;
    uint64_t guids[MAX_MEMBERS] = {0};
    struct buf plan = {0};
    struct error error;
    for (size_t i = 0; i < node->config->members.count; i++)
        guids[i] = node->config->members.items[i].port_guid;
    if (!proven)
        error_set(&error, "nothing proves that the last master has gone");
    else if (!carryover->restore.sa_offered)
        error_set(&error, "the multicast groups cannot be restored");
    else if (!tables || !node->map)
        error_set(&error, "the routes cannot be replayed");
    else if (lid_trade_plan(tables->data, tables->size, guids, node->self, node->own->sm_lid, &plan,
                            &error))
        carryover->restore.trade = node->carried.trade = blob_new(&plan);
    if (!carryover->restore.trade)
        journal_add(node->journal, LOG_INFO, "replay", NULL, "the SM's LID stays: %s", error.text);
}

void carryover_offer(struct carryover *carryover, bool may_trade_lids, callback_fn *done,
                     void *context)
{
    struct restore *restore = &carryover->restore;
    const struct node *node = carryover->node;
    struct snapshot_offer offer = snapshot_for_takeover(carryover);
    replay_withdraw(node->config->run_dir, &restore->offer_fd);
    saved_routes_offered(&carryover->snapshot.saved, 0);
    /* An old database would bring back the memberships of programs that have ended. Without one,
     * hosts are told to join their groups again. */
    restore->sa_offered = offer.recent && offer_database(carryover);
    drop_trade(carryover);
    if (node->news->may_move_sm_lid)
        plan_trade(carryover, offer.tables, may_trade_lids);
    restore->offered = (struct pending_call){done, context};
    restore->wanted_at = clock_ms();
    offer_nothing(carryover);
    cache_prepare(carryover);
    timer_start(restore->disk_patience, STALL_MS);
    if (!offer.tables || !node->map) {
        set_outcome(carryover, offer.obstacle ?: "the fabric has not been walked");
        return;
    }
    struct writing writing = {.tables = blob_ref(offer.tables), blob_ref(restore->trade), .fd = -1};
    RUN(carryover, restore.writer, write_routes, routes_written, writing);
}

const char *carryover_outcome(const struct carryover *carryover)
{
    return carryover->restore.outcome;
}

bool restore_unrepaired(const struct carryover *carryover)
{
    const struct restore *restore = &carryover->restore;
    return restore->offer_fd >= 0 ||
           (restore->unrepaired_since && clock_ms() - restore->unrepaired_since < REPAIR_LIMIT_MS);
}

/* True if routes were on offer. */
static bool withdraw(struct carryover *carryover, bool used)
{
    struct restore *restore = &carryover->restore;
    if (used && restore->sa_offered)
        groups_restored(carryover);
    restore->sa_offered = false;
    unlink(restore->sa_path);
    bool offered = replay_withdraw(carryover->node->config->run_dir, &restore->offer_fd);
    offer_nothing(carryover);
    if (!used) {
        saved_routes_offered(&carryover->snapshot.saved, 0);
        drop_trade(carryover);
    }
    if (!offered || !used)
        return offered;
    restore->unrepaired_since = clock_ms();
    /* An OpenSM that was started for this takeover may have turned out to lack the plugin. */
    bool stuck_in_cache =
        replay_needs_plugin(&carryover->node->site->options) && !sm_has_plugin(carryover->sm);
    if (!stuck_in_cache || !sm_route_afresh(carryover->sm, NULL))
        sm_signal(carryover->sm, SIGHUP);
    return true;
}

static void review_trade(struct carryover *carryover, enum node_event event)
{
    struct node *node = carryover->node;
    const struct cluster_state *state = node->state;
    /* The move may be made only while it agrees with what OpenSM writes. */
    if ((state->reigning && state->subnet_up) || event == NODE_FOLLOWS ||
        (event == NODE_ROUTED && !sm_log_summary(carryover->sm)->replayed))
        node->carried.trade = NULL;
    if (carryover->restore.lids_in_doubt && state->phase == PHASE_STANDING_BY)
        cache_reinstall_lids(carryover);
    carryover->restore.lids_in_doubt &= state->phase != PHASE_STANDING_BY && !state->reigning;
    node->carried.replay_obstacle = sm_replay_obstacle(carryover->sm);
}

void restore_event(struct carryover *carryover, enum node_event event)
{
    struct restore *restore = &carryover->restore;
    const struct cluster_state *state = carryover->node->state;
    if (event == NODE_FOLLOWS || (event == NODE_ROUTED && !sm_log_summary(carryover->sm)->replayed))
        restore->unrepaired_since = 0;
    if (event == NODE_FOLLOWS && !state->reigning)
        restore->outcome[0] = '\0';
    review_trade(carryover, event);
    if (runner_is_busy(&restore->writer) || (restore->offer_fd < 0 && !restore->sa_offered))
        return;
    bool electing =
        state->vacant && (state->sm.state == SM_STARTING || state->sm.state == SM_DISCOVERING);
    if (state->reigning || state->seeks_role || electing ||
        member_evidence(carryover->member)->local.acting)
        restore->wanted_at = clock_ms();
    bool given_up = clock_ms() - restore->wanted_at > LINGER_MS;
    bool serving = core_report(member_core(carryover->member))->serving;
    if (event == NODE_ROUTED || event == NODE_STOPPING ||
        (event == NODE_STEPPED && (serving || given_up)))
        withdraw(carryover, event != NODE_STEPPED || !given_up);
}

void restore_open(struct carryover *carryover)
{
    const struct node *node = carryover->node;
    carryover->restore =
        (struct restore){.sa_path = xasprintf("%s/" SA_RESTORE_FILE, node->config->run_dir),
                         .offer_fd = -1,
                         .disk_patience = timer_new(node->loop, on_slow_disk, &carryover->restore)};
    /* An offer that a dead supervisor left may have been taken, with no repair after it. */
    carryover->restore.lids_in_doubt = withdraw(carryover, sm_pid(carryover->sm));
}
