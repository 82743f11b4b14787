/* Decides when to discover the fabric, and shares the result among the members. */
#include "state.h"

#include "smwarden/topology/json.h"

enum {
    MOST_SETTLES = 4,
    MOST_WAITERS = 48,
    RETRY_MS = 10000,
    SHORTEST_GAP_MS = 1000,
    /* How long a command waits for an election, and a follower for the leader's second look. */
    PATIENCE_MS = 5000,
    CALL_TIMEOUT_MS = 11 * 60 * 1000,
    REPLICATION_TIMEOUT_MS = 5000,
};

struct discovering {
    struct tracking *tracking;
    struct config *config;
    struct site_files *site;
    struct discovery discovery;
    struct blob *found;
    struct error error;
};

static void step(void *context);

/* Takes over the reference. */
static void take(struct tracking *t, struct blob *document, bool own)
{
    blob_unref(t->incoming);
    t->incoming = document;
    t->own = own;
}

static void adopt_shared(void *context)
{
    struct tracking *t = context;
    if (!replica_blob(t->shared) || (t->own && node_is_leader(t->node)))
        return;
    take(t, blob_ref(replica_blob(t->shared)), false);
    *t->failure.text = '\0';
}

static void judge_again(void *context)
{
    ((struct tracking *)context)->unjudged = true;
}

static void note_sweep(struct tracking *t)
{
    int64_t now = clock_ms(), settle = t->node->config->topology.settle;
    t->changed_at = now;
    t->swept_at = t->swept_at ? t->swept_at : now;
    t->due_at = MIN(now + settle, t->swept_at + MOST_SETTLES * settle);
}

static void end_fetch(struct tracking *t, const char *failure)
{
    t->ended = t->started;
    t->ended_at = clock_ms();
    t->failed = failure;
    TEXT_COPY(t->failure.text, failure ? failure : "");
    step(t);
}

static void mark_members(struct topology *topology, const struct config *config)
{
    LIST_EACH(node, &topology->nodes)
        EACH_LINK(port, *node)
            port->is_member = port->guid && config_member_by_guid(config, port->guid) >= 0;
}

static void discover(void *context)
{
    struct discovering *job = context;
    AUTO_FREE char *names_path = site_names_path(job->config, &job->site->options);
    job->discovery.names_path = names_path;
    AUTO_TOPOLOGY struct topology *topology = discover_fabric(&job->discovery, &job->error);
    struct buf text = {0};
    if (topology) {
        mark_members(topology, job->config);
        topo_json_write(topology, true, &text);
    }
    job->found = topology ? blob_new(&text) : NULL;
}

static void share(struct tracking *t, struct blob *document)
{
    struct node *node = t->node;
    replica_publish(t->shared, node->is->epoch, blob_ref(document));
    if (replica_blob(t->accepted) || replicas_behind_since(node->replicas))
        return;
    replica_publish(t->accepted, node->is->epoch, blob_ref(document));
    journal_add(node->journal, LOG_INFO, "topology", NULL,
                "accepted the first topology; `smwarden topology diff` compares with it");
}

static void discovered(void *context)
{
    AUTO_FREE struct discovering *job = context;
    struct tracking *t = job->tracking;
    t->discovering = NULL;
    t->gave_way = job->discovery.abort;
    map_unref(job->discovery.map);
    config_free(job->config);
    site_files_unref(job->site);
    if (!job->found) {
        t->failures += !t->gave_way;
        if (!t->gave_way && !text_equal(t->failure.text, job->error.text))
            journal_add(t->node->journal, LOG_WARNING, "topology", NULL, "%s", job->error.text);
        note_sweep(t);
        end_fetch(t, job->error.text);
        return;
    }
    t->discoveries++;
    t->duration_ms = clock_ms() - t->fetched_at;
    t->discovered_wall_ms = clock_wall_ms();
    if (topology_is_tracker(t->node) && !t->node->stopping)
        share(t, job->found);
    take(t, job->found, true);
    end_fetch(t, NULL);
}

static void leader_answered(const struct buf *reply, const char *failure, void *context)
{
    struct tracking *t = context;
    if (reply && reply->size > 0) {
        struct buf copy = {0};
        buf_add(&copy, reply->data, reply->size);
        take(t, blob_new(&copy), false);
    }
    end_fetch(t, reply ? NULL : failure);
}

static bool is_asked_anew(const struct tracking *t)
{
    LIST_EACH(waiter, &t->waiters)
        if (waiter->anew)
            return true;
    return false;
}

/* Whether the discovery is for a change that the supervisor's own walk has seen since. Only the
 * leader learns of every change, so for others a command always means a new walk. */
static bool map_will_do(const struct tracking *t)
{
    const struct node *node = t->node;
    int64_t recheck_at = t->history.figures.recheck_at;
    return t->due_at && node->map && node->map->started >= t->changed_at &&
           !(recheck_at && clock_ms() >= recheck_at) &&
           (node_is_leader(node) ? !is_asked_anew(t) : t->waiters.count == 0);
}

static void start_discovery(struct tracking *t, struct fabric_map *map)
{
    struct node *node = t->node;
    t->discovering = xcalloc(1, sizeof *t->discovering);
    *t->discovering = (struct discovering){
        t, config_ref(node->config), site_files_ref(node->site),
        .discovery = {.port = node->port, .map = map_ref(map), .counters = true}};
    loop_offload(node->loop, discover, discovered, t->discovering);
}

static void fetch(struct tracking *t)
{
    struct node *node = t->node;
    struct fabric_map *map = map_will_do(t) ? node->map : NULL;
    t->started++;
    t->fetched_at = clock_ms();
    t->swept_at = t->due_at = t->history.figures.recheck_at = 0;
    if (!topology_of_leader(node)) {
        start_discovery(t, map);
        return;
    }
    AUTO_BUF struct buf question = {0};
    json_auto_t *json = json_pack("{sI sb}", "tag", (json_int_t)blob_tag(t->history.document),
                                  "anew", is_asked_anew(t));
    json_write(&question, json);
    peers_call(node->peers, node->is->leader, TOPOLOGY_METHOD, question.data, question.size,
               CALL_TIMEOUT_MS, leader_answered, t);
}

/* The walk that follows each sweep is waited for, rather than made twice. */
static bool awaits_walk(const struct tracking *t)
{
    return t->node->walking && (!t->node->map || t->node->map->started < t->changed_at) &&
           clock_ms() - t->due_at < RETRY_MS;
}

static bool should_fetch(const struct tracking *t, int64_t now)
{
    const struct topology_config *config = &t->node->config->topology;
    int64_t recheck_at = t->history.figures.recheck_at;
    bool electing = t->node->is->failing_over;
    /* Anyone may ask, so unless a sweep calls for it, our own discoveries keep a distance. */
    bool paced = t->failed || (!node_is_leader(t->node) && !topology_of_leader(t->node));
    if (t->started > t->ended || (paced && now - t->ended_at < SHORTEST_GAP_MS))
        return false;
    LIST_EACH(waiter, &t->waiters)
        if (waiter->fetch > t->started && (!electing || now - waiter->since > PATIENCE_MS))
            return true;
    if (!config->track || !topology_is_tracker(t->node) || electing ||
        (t->failed && now - t->ended_at < RETRY_MS))
        return false;
    return (t->due_at && now >= t->due_at && !awaits_walk(t)) ||
           (recheck_at && now >= recheck_at) ||
           (t->fetched_at && now - t->fetched_at >= config->refresh);
}

static void release_waiters(struct tracking *t)
{
    const char *failure = *t->failure.text       ? t->failure.text
                          : !t->history.document ? "the topology could not be read"
                                                 : NULL;
    for (size_t i = 0; i < t->waiters.count;) {
        struct topology_waiter waiter = t->waiters.items[i];
        if (waiter.fetch > t->ended) {
            i++;
            continue;
        }
        t->waiters.items[i] = t->waiters.items[--t->waiters.count];
        waiter.ready(failure, waiter.context);
    }
}

/* So that a host that is down can be located and exported after a restart or a failover. */
static void analysed(void *context)
{
    struct tracking *t = context;
    struct node *node = t->node;
    const struct topology *absent = t->history.memory.absent;
    if (absent && (absent->nodes.count || replica_blob(t->absent)) && t->own &&
        topology_is_tracker(node) && !node->stopping && !replica_is_behind(t->absent) &&
        !blob_equal(t->history.absent, replica_blob(t->absent)))
        replica_publish(t->absent, node->is->epoch, blob_ref(t->history.absent));
    if (t->history.cabled && t->own && topology_is_tracker(node) && !node->stopping &&
        !replica_is_behind(t->cabled) && !replica_is_behind(t->accepted) &&
        t->history.cabled_from == blob_tag(replica_blob(t->cabled)) &&
        t->history.cabled != replica_blob(t->cabled))
        replica_publish(t->cabled, node->is->epoch, blob_ref(t->history.cabled));
    step(t);
}

static void step(void *context)
{
    struct tracking *t = context;
    int64_t now = clock_ms(), recheck_at = t->history.figures.recheck_at;
    if (t->node->stopping)
        return;
    if (t->own && topology_of_leader(t->node))
        adopt_shared(t);
    if (should_fetch(t, now))
        fetch(t);
    if (t->history.busy)
        return;
    t->unjudged |= recheck_at && now >= recheck_at + PATIENCE_MS && topology_of_leader(t->node);
    struct blob *document = t->incoming ? t->incoming : t->unjudged ? t->history.document : NULL;
    if (!document) {
        release_waiters(t);
    } else if (t->waiters.count > 0 || !t->node->is->failing_over) {
        struct topology_shared shared = {replica_blob(t->accepted), replica_blob(t->absent),
                                         replica_blob(t->cabled)};
        topology_analyse(&t->history, document, shared, analysed, t);
        take(t, NULL, t->own);
        t->unjudged = false;
    }
}

void topology_await(struct tracking *t, enum topology_need need, topology_ready_fn *ready,
                    void *context)
{
    if (need == TOPOLOGY_ANY && t->history.document) {
        ready(NULL, context);
        return;
    }
    if (t->waiters.count >= MOST_WAITERS) {
        ready("too many requests are waiting for a discovery", context);
        return;
    }
    /* Only the leader learns of sweeps. */
    bool known = node_is_leader(t->node) && !t->due_at && t->started > 0;
    *LIST_ADD(&t->waiters) =
        (struct topology_waiter){t->started + (need == TOPOLOGY_NEW || !known),
                                 need == TOPOLOGY_NEW, clock_ms(), ready, context};
    step(t);
}

/* An acceptance is answered once the other members have both of its parts. */
struct publication {
    struct tracking *tracking;
    write_done_fn *done;
    void *context;
    struct write_outcome outcome;
};

static void cabled_stored(struct write_outcome outcome, void *context)
{
    AUTO_FREE struct publication *publication = context;
    publication->done(publication->outcome, publication->context);
}

static void accepted_stored(struct write_outcome outcome, void *context)
{
    struct publication *publication = context;
    publication->outcome = outcome;
    replica_await(publication->tracking->cabled,
                  outcome.end == WRITE_COMMITTED ? REPLICATION_TIMEOUT_MS : 0, cabled_stored,
                  publication);
}

void topology_publish_accepted(struct tracking *t, struct blob *accepted, struct blob *cabled,
                               write_done_fn *done, void *context)
{
    struct publication publication = {t, done, context};
    replica_publish(t->cabled, t->node->is->epoch, blob_ref(cabled));
    replica_publish(t->accepted, t->node->is->epoch, blob_ref(accepted));
    replica_await(t->accepted, REPLICATION_TIMEOUT_MS, accepted_stored,
                  xmemdup(&publication, sizeof publication));
    t->unjudged = true;
}

void topology_accept(struct tracking *t, write_done_fn *done, void *context)
{
    journal_add(t->node->journal, LOG_INFO, "topology", NULL,
                "an operator accepted the topology, with %s",
                text_count(t->history.figures.differences, "difference").text);
    topology_publish_accepted(t, t->history.document, t->history.document, done, context);
}

/* An observer reads no OpenSM's log, so it goes by what its walks find. */
static void note_walk(struct tracking *t)
{
    const struct fabric_map *map = t->node->map;
    uint64_t shape = (uint64_t)map_outline(map) << 32 | map->ports.count;
    if (t->node->config->mode == CONFIG_OBSERVE && shape != t->map_shape) {
        note_sweep(t);
        t->changed_at = map->started;
    }
    t->map_shape = shape;
}

static void on_event(void *state, enum node_event event)
{
    struct tracking *t = state;
    if (event == NODE_SWEPT || event == NODE_LEADS || event == NODE_RELOADED)
        note_sweep(t);
    if (event == NODE_MAPPED)
        note_walk(t);
    if (t->discovering &&
        (event == NODE_TAKING_OVER || event == NODE_FOLLOWS || event == NODE_STOPPING))
        t->discovering->discovery.abort = true;
    if (event == NODE_RELOADED)
        t->numbering.due_at = 0;
    if (event == NODE_STEPPED) {
        step(t);
        topology_keep_numbering(t);
    }
}

struct tracking *topology_start(struct node *node)
{
    static const struct node_hooks hooks = {.event = on_event,
                                            .heartbeat = topology_heartbeat,
                                            .status = topology_status,
                                            .metrics = topology_metrics};
    struct tracking *t = xcalloc(1, sizeof(*t));
    t->node = t->history.node = node;
    t->summaries = work_queue_new(node->loop);
    t->shared = replicas_add(
        node->replicas,
        &(struct replica_spec){.name = "topology", .arrived = adopt_shared, .context = t});
    t->accepted = replicas_add(
        node->replicas,
        &(struct replica_spec){.name = "accepted", .arrived = judge_again, .context = t});
    t->absent = replicas_add(
        node->replicas,
        &(struct replica_spec){.name = "absent", .arrived = judge_again, .context = t});
    t->cabled = replicas_add(
        node->replicas,
        &(struct replica_spec){.name = "cabled", .arrived = judge_again, .context = t});
    t->numbering.replica =
        replicas_add(node->replicas, &(struct replica_spec){.name = "numbering"});
    t->domains = domains_start(node);
    peers_provide(node->peers, TOPOLOGY_METHOD, topology_serve_peer, t);
    adopt_shared(t);
    node_attach(node, &hooks, t);
    return t;
}
