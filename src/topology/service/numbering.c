/* The names of the exports' groups and the order of their blocks, which the acting leader keeps
 * current. */
#include "parts.h"

enum {
    /* Hosts report their domains in any order, so these are numbered once the reports have paused
     * for this many times topology.settle. */
    QUIET_SETTLES = 4,
    REPLICATION_TIMEOUT_MS = 5000,
};

struct numbering {
    const struct node *node;
    struct replica *replica;
    struct runner runner;
    int64_t own_tag, inventory_tag, reported_tag; /* of what it was last made from */
    int64_t due_at, quiet_at;
};

struct update {
    struct run run;
    bool with_domains;
    struct blob *result;
};

static void update(void *context)
{
    struct update *job = context;
    AUTO_EXPORT_OPTIONS struct topo_export_options options = {0};
    bool has_domains = export_options_complete(&job->run.in, false, &options, NULL);
    job->result =
        blob_from_json(topo_numbering_update(inventory_view(job->run.in.inventory, VIEW_CABLED),
                                             &options, job->with_domains && has_domains));
    blob_decode_json(job->result, NULL);
}

static void updated(void *context)
{
    const struct update *job = context;
    struct numbering *numbering = job->run.owner;
    const struct node *node = numbering->node;
    AUTO_BLOB struct blob *result = job->result;
    if (node_acting_leader(node) != node->self || run_is_stale(&job->run, NUMBERING_REPLICA) ||
        blob_equal(result, replica_blob(numbering->replica)))
        return;
    replica_publish(numbering->replica, node->state->epoch, blob_ref(result));
    numbering->own_tag = blob_tag(result);
}

static void on_event(void *state, enum node_event event)
{
    struct numbering *numbering = state;
    const struct node *node = numbering->node;
    const struct topology_config *config = &node->config->topology;
    if (event == NODE_RELOADED)
        numbering->due_at = 0;
    if (event != NODE_STEPPED)
        return;
    int64_t now = clock_ms(), reported = blob_tag(copies_find(node->copies, DOMAINS_REPLICA)),
            own = blob_tag(replica_blob(numbering->replica));
    if (reported != numbering->reported_tag) {
        numbering->reported_tag = reported;
        numbering->due_at = numbering->quiet_at = now + QUIET_SETTLES * config->settle;
    }
    bool is_current = numbering->inventory_tag == blob_tag(node->inventory) &&
                      numbering->own_tag == own && now < numbering->due_at;
    if (is_current || runner_is_busy(&numbering->runner) ||
        node_acting_leader(node) != node->self || node->state->failing_over ||
        !exports_may_run(node))
        return;
    struct update job = {.with_domains = now >= numbering->quiet_at};
    numbering->inventory_tag = blob_tag(node->inventory);
    numbering->own_tag = own;
    /* Nothing else tells of a change to the domains file. */
    numbering->due_at =
        job.with_domains ? now + MIN(config->refresh, INT32_MAX) : numbering->quiet_at;
    RUN_ON_FABRIC(numbering, runner, update, updated, job);
}

static void get_numbering(void *state, struct request *request)
{
    const struct blob *blob = copies_find(request->node->copies, NUMBERING_REPLICA);
    reply(request, 200, JSON_TYPE, blob ? blob->data : "{}", blob ? blob->size : strlen("{}"));
}

/* The acting leader replaces the empty numbering at once, so to be superseded is no failure. */
static void reply_renumbered(struct write_outcome outcome, void *request)
{
    reply_json(request, json_object());
}

static void post_renumber(void *state, struct request *request)
{
    const struct numbering *numbering = state;
    journal_add(request->node->journal, LOG_INFO, "topology", NULL,
                "an operator had the exports' groups and blocks named afresh");
    replica_publish_json(numbering->replica, request->node->state->epoch, json_object());
    replica_await(numbering->replica, REPLICATION_TIMEOUT_MS, reply_renumbered, request);
}

static void *start(const struct node *node)
{
    struct numbering numbering = {
        node,
        replicas_add(node->replicas, &(struct replica_spec){NUMBERING_REPLICA, blob_decode_json})};
    return xmemdup(&numbering, sizeof numbering);
}

const struct service numbering_service = {start, on_event};

ROUTES(&numbering_service,
       {"GET", "/v1/fabric/numbering", ACCESS_OPEN, get_numbering,
        "The names of the exports' groups, and the order of their blocks."},
       {"POST", "/v1/fabric/renumber", ACCESS_ADMIN, post_renumber,
        "Forgets those, so that they follow the fabric again."});
