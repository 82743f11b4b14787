/* Carries out what steering.h decides, one job at a time, on a thread. */
#include "state.h"

#include "smwarden/base/file.h"
#include "smwarden/fabric/sa.h"

#include <unistd.h>

/* In run_dir while steering is unsettled. */
#define UNSETTLED_FILE "hosts.unsettled"

enum {
    SA_WAIT_MS = 300
};

struct job {
    struct run run;
    enum steer kind;
    int member;
    struct permit permit;
    struct pointer pointer;
    struct blob *hosts; /* a path table, or NULL */
    struct blob *trade; /* may be NULL */
    uint64_t master_guid;
    uint16_t sm_lid;
    int sm_sl;
    bool reregister;

    int64_t started;
    struct moved moved;
    struct amended ports;
};

static const struct lid_trade *trade_of(const struct job *job)
{
    return job->trade ? (const void *)job->trade->data : NULL;
}

/* The table has the keys that a port holds while it is not the master's. */
static bool is_limited_as_standby(const struct job *job)
{
    const struct path_table *table = table_of(job->hosts);
    const struct path_port *own = path_port_by_guid(table, mad_port_guid(job->pointer.port));
    for (uint32_t i = 0; own && i < own->keys.count; i++)
        if (table->keys[own->keys.first + i].pkey == DEFAULT_PKEY)
            return true;
    return false;
}

static void steer_to_us(struct job *job)
{
    struct amended keys = {0};
    if (is_limited_as_standby(job))
        set_own_membership(&job->pointer, true, &keys);
    if (!keys.silent &&
        (!trade_of(job) || move_sm_lid(&job->pointer, trade_of(job), job->member, &job->moved)))
        point_hosts(&job->pointer, table_of(job->hosts), job->sm_lid, job->reregister, &job->ports);
}

static void steer_back(struct job *job)
{
    job->sm_lid = read_lid(&job->pointer, job->master_guid);
    if (!job->sm_lid || !job->hosts)
        return;
    point_hosts(&job->pointer, table_of(job->hosts), job->sm_lid, true, &job->ports);
    if (is_limited_as_standby(job))
        set_own_membership(&job->pointer, false, &(struct amended){0});
}

/* Nobody tells us whether a master without a supervisor has ended its first sweep. */
static void reregister_for_master(struct job *job)
{
    struct mad_port *port = job->pointer.port;
    uint16_t lid = read_lid(&job->pointer, job->master_guid);
    bool serves = lid && sa_probe_wait(port, sa_probe_start(port, lid, job->sm_sl, lid, SA_WAIT_MS),
                                       SA_WAIT_MS) == MAD_ANSWERED;
    job->sm_lid = serves ? lid : 0;
    if (serves)
        reregister_hosts(&job->pointer, job->sm_lid, &job->ports);
}

static bool is_for_us(const struct job *job)
{
    return job->member == job->run.node->self;
}

static void run_job(void *context)
{
    struct job *job = context;
    job->pointer = (struct pointer){job->run.in.port, &job->permit, job->run.in.map};
    if (job->kind == STEER_TO_US)
        steer_to_us(job);
    else if (job->kind == STEER_BACK)
        steer_back(job);
    else if (is_for_us(job))
        reregister_hosts(&job->pointer, job->sm_lid, &job->ports);
    else
        reregister_for_master(job);
}

static void journal_job(const struct job *job, bool whole)
{
    const struct node *node = job->run.node;
    const struct amended *ports = &job->ports, *routes = &job->moved.routes;
    const char *why = job->kind == STEER_BACK ? ", since our takeover came to nothing" : "";
    struct short_text took = text_duration(MAX(ports->last_at - job->started, 1));
    if (routes->changed)
        journal_add(node->journal, LOG_INFO, "moved", NULL, "the SM's LID %u to %s in %s%s%s",
                    job->sm_lid, node_name(node, job->member),
                    text_duration(MAX(routes->last_at - job->started, 1)).text,
                    routes->silent && whole ? "; no answer from " : "",
                    routes->silent && whole ? text_count(routes->silent, "device").text : "");
    if (job->kind == STEER_REREGISTER && whole)
        journal_add(node->journal, LOG_INFO, "reregistered", NULL, "%s in %s",
                    text_count(ports->changed, "port").text, took.text);
    else if (job->kind != STEER_REREGISTER && ports->changed)
        journal_add(node->journal, LOG_INFO, "pointed", NULL, "%s at %s in %s%s%s%s",
                    text_count(ports->changed, "port").text, node_name(node, job->member),
                    took.text, ports->silent && whole ? "; no answer from " : "",
                    ports->silent && whole ? text_count(ports->silent, "port").text : "", why);
}

/* A host that was only pointed goes on asking at the old LID. */
static void note_hosts_reach(struct pointing *pointing, const struct job *job)
{
    if (!job->ports.last_at || !job->reregister)
        return;
    pointing->hosts_lid = job->sm_lid;
    pointing->hosts_lid_at =
        job->trade && !job->ports.changed ? job->moved.reachable_at : job->ports.last_at;
}

static void job_done(void *context)
{
    struct job *job = context;
    struct pointing *pointing = &((struct paths *)job->run.owner)->pointing;
    const struct node *node = job->run.node;
    bool whole = !job->permit.revoked && job->sm_lid;
    steering_ended(&pointing->steering, whole);
    journal_job(job, whole);
    if (job->kind == STEER_REREGISTER && whole) {
        bridge_debt_paid(node->config->run_dir);
        pointing->owed = pointing->owed_by_peer = false;
    } else if (job->kind != STEER_REREGISTER && whole) {
        note_hosts_reach(pointing, job);
    }
    blob_unref(job->hosts);
    blob_unref(job->trade);
    node_nudge(node);
}

static char *unsettled_path(const struct paths *paths)
{
    return xasprintf("%s/" UNSETTLED_FILE, paths->node->config->run_dir);
}

static void record_unsettled(struct paths *paths)
{
    struct pointing *pointing = &paths->pointing;
    if (pointing->recorded == pointing->steering.unsettled)
        return;
    AUTO_FREE char *path = unsettled_path(paths);
    pointing->recorded = pointing->steering.unsettled;
    if (pointing->recorded)
        file_write_volatile(path, "", 0, 0600, NULL);
    else
        unlink(path);
}

static void prepare_to_us(struct paths *paths, struct job *job)
{
    const struct node *node = paths->node;
    job->trade = blob_ref(node->carried.trade);
    job->reregister = arming_answers_joins(paths);
    paths->pointing.traded = job->trade;
    if (!job->trade)
        return;
    job->sm_lid = trade_of(job)->sm_lid;
    table_trade(paths, trade_of(job));
    arming_step(paths);
    paths->pointing.hosts_lid = 0; /* our own port has it long before the switches lead there */
}

static void start_job(struct paths *paths, enum steer kind)
{
    const struct node *node = paths->node;
    int member = paths->pointing.steering.member;
    struct job *job = &(struct job){.kind = kind,
                                    member,
                                    .master_guid = node->config->members.items[member].port_guid,
                                    .sm_lid = node->own->lid,
                                    .sm_sl = node->own->sm_sl,
                                    .started = clock_ms()};
    if (kind == STEER_TO_US)
        prepare_to_us(paths, job);
    else if (kind == STEER_REREGISTER)
        bridge_take_debt(node->config->run_dir);
    job->reregister |= kind == STEER_BACK;
    job->hosts = blob_ref(paths->held ?: replica_blob(paths->replica));
    permit_renew(&job->permit);
    RUN(paths, pointing.runner, run_job, job_done, *job);
}

/* Once OpenSM routes, it has set every port itself. Only with a trade is there more to do then,
 * since it may leave the switches to its next sweep. */
static bool is_too_late(const struct node *node)
{
    return node->state->reigning && node->routed_at >= node->state->master_since &&
           !node->carried.trade;
}

/* The switches have routes to our LID only if the table has it. */
static bool is_ready(const struct paths *paths)
{
    const struct node *node = paths->node;
    if (!paths->bridge.armed || !node->own->active || is_too_late(node))
        return false;
    const struct path_port *own =
        path_port_by_guid(table_of(paths->held), mad_port_guid(node->port));
    return own && (node->carried.trade || own->lid == node->own->lid);
}

/* A host that registers while OpenSM is busy would wait for whatever the bridge cannot answer. */
static void tend_permit(struct paths *paths)
{
    const struct node *node = paths->node;
    struct job *job = runner_job(&paths->pointing.runner);
    if (node->stopping || !steering_permits(&paths->pointing.steering, node->state) ||
        (job->kind == STEER_TO_US && is_too_late(node)))
        job->permit.revoked = true;
    else if (job->kind == STEER_REREGISTER && is_for_us(job) && sa_keeps_waiting(node))
        job->permit.until = 0;
    else
        permit_renew(&job->permit);
}

static void follow_hosts(struct paths *paths)
{
    const struct node *node = paths->node;
    const struct cluster_state *state = node->state;
    struct pointing *pointing = &paths->pointing;
    pointing->traded &= !state->subnet_up || pointing->steering.unsettled;
    if (state->reigning && !state->subnet_up && !state->adopted && !arming_answers_joins(paths))
        pointing->hosts_lid = 0; /* OpenSM will have them drop their groups */
    else if (state->subnet_up && !pointing->steering.unsettled)
        pointing->hosts_lid = node->own->sm_lid;
}

static void hear_of_debts(struct paths *paths)
{
    const struct node *node = paths->node;
    if (node->state->subnet_up && node_heartbeat(node, node->state->master))
        paths->pointing.owed_by_peer = false;
    EACH_PEER(i, node)
        if (node_heartbeat(node, i))
            paths->pointing.owed_by_peer |= node_heartbeat(node, i)->owes_hosts;
}

static bool is_ours_to_pay(const struct paths *paths)
{
    const struct node *node = paths->node;
    if (node->state->reigning)
        return paths->pointing.owed && node->map->started > node->state->master_since;
    return paths->pointing.owed_by_peer && !node_heartbeat(node, node->state->master);
}

static void step(struct paths *paths)
{
    const struct node *node = paths->node;
    struct pointing *pointing = &paths->pointing;
    const struct own_port *own = node->own;
    if (runner_is_busy(&pointing->runner))
        tend_permit(paths);
    hear_of_debts(paths);
    if (!node->map || node->stopping)
        return;
    struct steering_facts facts = {.now = clock_ms(),
                                   .ready = is_ready(paths),
                                   .astray = paths_enabled(node) && own->active &&
                                             own->sm_lid == own->lid,
                                   .owed = is_ours_to_pay(paths)};
    enum steer job = steering_step(&pointing->steering, node->state, &facts);
    record_unsettled(paths);
    if (job)
        start_job(paths, job);
    follow_hosts(paths);
}

static void recall_unsettled(struct paths *paths)
{
    struct pointing *pointing = &paths->pointing;
    AUTO_FREE char *path = unsettled_path(paths);
    pointing->recorded = file_exists(path);
    pointing->steering = (struct steering){paths->node->self, .unsettled = pointing->recorded};
}

void pointing_event(struct paths *paths, enum node_event event)
{
    const struct node *node = paths->node;
    if (event == NODE_STARTED)
        recall_unsettled(paths);
    if (event == NODE_SECOND || event == NODE_MAPPED || !node->state->subnet_up)
        paths->pointing.owed = node->state->reigning && bridge_is_in_debt(node->config->run_dir);
    if (event == NODE_STEPPED || event == NODE_STOPPING)
        step(paths);
}
