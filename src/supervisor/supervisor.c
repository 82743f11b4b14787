/* Starts the parts in order, steps them, and speaks for them to the other members. */
#include "wiring.h"

#include <signal.h>
#include <unistd.h>

enum {
    LAST_ANSWER_MS = 300,
    STOP_WAIT_MS = 3000
};

const struct service supervisor_service = {0};

void supervisor_tell(void *context)
{
    struct supervisor *supervisor = context;
    struct node *node = &supervisor->node;
    struct heartbeat *heartbeat = &supervisor->heartbeat;
    memset(heartbeat, 0, sizeof *heartbeat);
    memcpy(&heartbeat->report, supervisor->report, sizeof heartbeat->report);
    TEXT_COPY(heartbeat->version.text, SMWARDEN_VERSION);
    heartbeat->guid = node->config->members.items[node->self].port_guid;
    LIST_EACH(id, &node->config->api.revoked_tokens)
        heartbeat->revoked += (uint32_t)text_hash(*id);
    replicas_describe(node->replicas, &heartbeat->replicas);
    node_add_heartbeat(node, heartbeat);
    node->news->is_urgent = false;
    supervisor->told_at = clock_ms();
    bool too_large = !peers_broadcast(node->peers, heartbeat);
    if (too_large && !supervisor->too_large)
        journal_add(node->journal, LOG_ERR, "supervisor", NULL,
                    "our heartbeat is too large to send, so peers will find this member silent");
    supervisor->too_large = too_large;
}

static void heard(int member, const struct heartbeat *heartbeat, void *context)
{
    struct supervisor *supervisor = context;
    struct node *node = &supervisor->node;
    if (node->stopping)
        return;
    supervisor->latest_of[member] = heartbeat;
    *supervisor->ledger_damage.text = '\0';
    supervisor->parts->heard(supervisor, member, heartbeat);
    replicas_heard(node->replicas, member, &heartbeat->replicas);
}

static void announce_step(struct supervisor *supervisor)
{
    struct node *node = &supervisor->node;
    const struct report *report = supervisor->report;
    uint64_t term = report->leader ? report->term : 0;
    EACH_PEER(i, node) {
        node->heartbeats[i] = report->hears & 1u << i ? supervisor->latest_of[i] : NULL;
    }
    if (term != supervisor->led_in) {
        supervisor->led_in = term;
        node_announce(node, term ? NODE_LEADS : NODE_FOLLOWS);
    }
    node_announce(node, NODE_STEPPED);
    if (clock_ms() - supervisor->second_at < 1000)
        return;
    supervisor->second_at = clock_ms();
    journal_flush(node->journal);
    journal_flush(node->job_records);
    tasks_tidy(node->tasks);
    node_announce(node, NODE_SECOND);
}

void supervisor_exit_soon(struct supervisor *supervisor)
{
    supervisor->exit_at = clock_ms() + LAST_ANSWER_MS;
}

static void step(void *context)
{
    struct supervisor *supervisor = context;
    struct node *node = &supervisor->node;
    if (node->stopping)
        return;
    supervisor->parts->step(supervisor);
    storage_tend(supervisor->storage);
    announce_step(supervisor);
    replicas_tick(node->replicas);
    if (supervisor->exit_at && clock_ms() >= supervisor->exit_at)
        kill(getpid(), SIGTERM);
    if (node->news->is_urgent ||
        reports_differ(&supervisor->heartbeat.report, supervisor->report) ||
        clock_ms() - supervisor->told_at >= CORE_TICK_MS)
        supervisor_tell(supervisor);
    timer_start_by(node->tick, supervisor->told_at + CORE_TICK_MS - clock_ms());
}

static void nudge(void *node)
{
    node_nudge(node);
}

struct core_config supervisor_core_config(const struct config *config)
{
    static const enum core_mode modes[] = {[CONFIG_MANAGE] = MODE_MANAGE,
                                           [CONFIG_OBSERVE] = MODE_OBSERVE,
                                           [CONFIG_PACEMAKER] = MODE_PACEMAKER};
    struct core_config core = {
        .count = (int)config->members.count,
        .self = config->self,
        .mode = modes[config->mode],
        .master_priority = config->master_priority,
        .flap_limit = config->health.flap_limit,
        .fence_methods = (int)config->fencing.count,
        .hold_timeout = config->hold_timeout,
        .freeze_timeout = config->health.freeze_timeout,
        .hang_timeout = config->health.hang_timeout,
        .busy_timeout = config->health.busy_timeout,
        .init_timeout = config->health.init_timeout,
        .flap_window = config->health.flap_window,
    };
    for (int i = 0; i < core.count; i++) {
        TEXT_COPY(core.members[i].name, config->members.items[i].name);
        core.members[i].guid = config->members.items[i].port_guid;
        core.members[i].priority = config->members.items[i].priority;
    }
    return core;
}

static bool open_resources(struct supervisor *supervisor, struct error *error)
{
    struct node *node = &supervisor->node;
    if (!keyring_load(&node->keyring, node->config, error) ||
        !(node->identity = keyring_identity(&node->keyring, node->config, error)))
        return false;
    if (supervisor->parts->open && !supervisor->parts->open(supervisor, error))
        return false;
    node->peers = peers_new(node->loop, node->config, &node->keyring, heard, supervisor, error);
    return node->peers;
}

static void open_state(struct supervisor *supervisor)
{
    struct node *node = &supervisor->node;
    struct config *config = node->config;
    node->journal = journal_open(node->loop, config->state_dir, node_name(node, node->self));
    node->job_records =
        journal_open_records(node->loop, config->state_dir, node_name(node, node->self), "jobs");
    AUTO_FREE char *where = node->port ? xasprintf("%s port %d", mad_port_device(node->port),
                                                   mad_port_number(node->port))
                                       : xstrdup("RoCE");
    journal_add(node->journal, LOG_INFO, "supervisor", NULL,
                "smwardend " SMWARDEN_VERSION " starts as %s on %s, in %s mode",
                node_name(node, node->self), where, config_mode_names[config->mode]);
    struct error damage;
    if (!ledger_load(config, &supervisor->ledger, &damage)) {
        supervisor->ledger_damage = damage;
        journal_add(node->journal, LOG_WARNING, "state", NULL,
                    "%s; starting without it, and learning from peers", damage.text);
    }
    if (!migrate_state(config, &supervisor->ledger, &damage))
        journal_add(node->journal, LOG_ERR, "state", NULL,
                    "the state of the release before cannot be converted: %s; mend that, and "
                    "restart smwardend",
                    damage.text);
    supervisor->storage =
        storage_new(node->loop, config, &supervisor->ledger, node->journal, nudge, node);
    supervisor->replica_ground = (struct replica_ground){
        node->loop, node->peers, xstrdup(config->state_dir), nudge, .context = node};
    node->replicas = replicas_open(&supervisor->replica_ground, (int)config->members.count);
    node->copies = replicas_copies(node->replicas);
    requests_open(node);
}

static void start_parts(struct supervisor *supervisor)
{
    struct node *node = &supervisor->node;
    supervisor->sources = (struct report_sources){.node = node,
                                                  .storage = supervisor->storage,
                                                  .replicas = &supervisor->replica_ground,
                                                  .ledger_damage = &supervisor->ledger_damage};
    supervisor->parts->start(supervisor);
    node_attach(node, &supervisor_service, supervisor);
    hooks_start(node, supervisor->member);
}

struct supervisor *supervisor_open(sd_event *loop, struct config *config, struct error *error)
{
    struct supervisor *supervisor = xcalloc(1, sizeof *supervisor);
    supervisor->parts = config->fabric == FABRIC_ROCE ? &roce_parts : &subnet_parts;
    supervisor->node = (struct node){.loop = loop,
                                     .self = config->self,
                                     .config = config,
                                     .tasks = &supervisor->tasks,
                                     .news = &supervisor->news,
                                     .attached = attachments_new(),
                                     .tick = timer_new(loop, step, supervisor)};
    supervisor->tasks.last_id = (int64_t)(random_u64() >> 24);
    supervisor->node.heartbeats[config->self] = &supervisor->heartbeat;
    if (!open_resources(supervisor, error))
        return NULL;
    open_state(supervisor);
    start_parts(supervisor);
    return supervisor;
}

void supervisor_run(struct supervisor *supervisor)
{
    node_announce(&supervisor->node, NODE_STARTED);
    step(supervisor);
}

bool supervisor_stop(struct supervisor *supervisor)
{
    struct node *node = &supervisor->node;
    node->stopping = true;
    node_announce(node, NODE_STOPPING);
    supervisor->parts->stop(supervisor);
    for (int64_t deadline = clock_ms() + STOP_WAIT_MS; clock_ms() < deadline;
         sd_event_run(node->loop, 10000)) {
        storage_tend(supervisor->storage);
        if (!loop_offloads_running()) {
            if (supervisor->parts->close)
                supervisor->parts->close(supervisor);
            return true;
        }
    }
    return false;
}

bool supervisor_release_hold(const struct config *config, struct error *error)
{
    return config->fabric == FABRIC_ROCE || sm_release_abandoned(config, error);
}

const struct node *supervisor_node(const struct supervisor *supervisor)
{
    return &supervisor->node;
}

const struct core *supervisor_core(const struct supervisor *supervisor)
{
    return member_core(supervisor->member);
}

struct vitals supervisor_vitals(const struct supervisor *supervisor)
{
    return supervisor->parts->vitals(supervisor);
}
