#include "upkeep.h"

enum {
    RECENT_MS = 10000
};

const char *report_disk_trouble(const struct report_sources *sources)
{
    return storage_trouble(sources->storage, sources->node->config->health.min_free_mb)
               ?: replicas_disk_failure(sources->node->replicas);
}

void add_upkeep_problems(const struct report_sources *sources, json_t *status)
{
    const struct node *node = sources->node;
    struct peer_counts rejected = peers_rejected(node->peers);
    EACH_PEER(i, node)
        if (node_heartbeat(node, i) &&
            node_heartbeat(node, i)->revoked != node->heartbeats[node->self]->revoked)
            status_problem(
                status, SEVERITY_WARNING, "give every member the same list, and reload",
                "%s has other api.revoked_tokens, so a revoked token still works on one of the two",
                node_name(node, i));
    if (report_disk_trouble(sources))
        status_problem(status, SEVERITY_WARNING, "free or repair that disk", "%s",
                       report_disk_trouble(sources));
    if (replicas_damage(sources->node->replicas))
        status_problem(
            status, SEVERITY_WARNING,
            "start a member that has a sound copy; or check what is in force, and order it again",
            "state is damaged: %s", replicas_damage(sources->node->replicas));
    if (*sources->ledger_damage->text)
        status_problem(status, SEVERITY_WARNING,
                       "start another member; or give those orders again, and restart smwardend",
                       "drains, fences and a pause are forgotten: %s",
                       sources->ledger_damage->text);
    if (rejected.unauthentic_at && clock_ms() - rejected.unauthentic_at < RECENT_MS)
        status_problem(status, SEVERITY_NOTICE,
                       "compare key_file, cluster and the members' names on all nodes",
                       "messages arrive that the cluster key does not open");
}

void add_version_problem(const struct node *node, int member, json_t *status)
{
    const struct heartbeat *heartbeat = node_heartbeat(node, member);
    const char *name = node_name(node, member);
    if (heartbeat && !text_equal(heartbeat->version.text, SMWARDEN_VERSION))
        status_problem(status, SEVERITY_NOTICE, NULL,
                       "%s runs smwarden %s, and this member " SMWARDEN_VERSION, name,
                       heartbeat->version.text);
}

static void add_members(const struct node *node, const struct member_view *views,
                        struct metrics *metrics)
{
    int count = (int)node->config->members.count;
    metrics_family(metrics, "smwarden_member_role", "gauge",
                   "1 for each member's role, as this member sees it.");
    for (int i = 0; i < count; i++)
        for (int role = 0; role < ROLES; role++)
            metrics_sample(metrics, (int)views[i].role == role, "member", node_name(node, i),
                           "role", role_name(role), NULL);
    metrics_family(metrics, "smwarden_member_ready", "gauge",
                   "Whether the member serves, or could take over without harm.");
    for (int i = 0; i < count; i++)
        metrics_sample(metrics, views[i].ready, "member", node_name(node, i), NULL);
    metrics_family(metrics, "smwarden_member_heard", "gauge",
                   "Whether the member's heartbeats arrive.");
    for (int i = 0; i < count; i++)
        metrics_sample(metrics, views[i].heard, "member", node_name(node, i), NULL);
    metrics_family(metrics, "smwarden_member_drained", "gauge", "Whether the member is drained.");
    for (int i = 0; i < count; i++)
        metrics_sample(metrics, !!(views[i].unready & UNREADY_DRAINED), "member",
                       node_name(node, i), NULL);
}

static void add_rejections(const struct node *node, struct metrics *metrics)
{
    struct peer_counts rejected = peers_rejected(node->peers);
    metrics_family(metrics, "smwarden_peer_messages_rejected_total", "counter",
                   "Heartbeats and calls that were not accepted.");
    metrics_sample(metrics, (double)rejected.unauthentic, "reason", "unauthentic", NULL);
    metrics_sample(metrics, (double)rejected.stale, "reason", "stale", NULL);
    metrics_sample(metrics, (double)rejected.incompatible, "reason", "incompatible", NULL);
}

static void add_state(const struct report_sources *sources, struct metrics *metrics)
{
    const struct node *node = sources->node;
    int64_t behind_since = replicas_behind_since(node->replicas);
    metrics_gauge(metrics, "smwarden_replication_lag_seconds",
                  "How long a peer has had newer state than this member.",
                  behind_since ? (double)(clock_ms() - behind_since) / 1000 : 0);
    metrics_counter(metrics, "smwarden_replication_fetched_bytes_total",
                    "Replicated state fetched from peers, compressed.",
                    (double)sources->replicas->bytes_fetched);
    metrics_gauge(metrics, "smwarden_state_dir_ok",
                  "Whether the state directory is sound, writable and has space.",
                  !report_disk_trouble(sources) && !replicas_damage(node->replicas) &&
                      !*sources->ledger_damage->text);
}

void add_upkeep_metrics(const struct report_sources *sources, const struct member_view *views,
                        bool failover_ready, struct metrics *metrics)
{
    const struct node *node = sources->node;
    metrics->cluster = node->config->cluster;
    metrics_family(metrics, "smwarden_info", "gauge", "This member, its versions and its mode.");
    metrics_sample(metrics, 1, "node", node_name(node, node->self), "version", SMWARDEN_VERSION,
                   "opensm_version", node->site ? node->site->build.version.text : "", "mode",
                   config_mode_names[node->config->mode], NULL);
    metrics_gauge(metrics, "smwarden_epoch", "Rises with each new master.",
                  (double)node->state->epoch);
    metrics_gauge(metrics, "smwarden_leader", "Whether this member leads.", node_is_leader(node));
    metrics_gauge(metrics, "smwarden_failover_ready",
                  "Whether a standby could take over without harm.", failover_ready);
    add_members(node, views, metrics);
    add_rejections(node, metrics);
    add_state(sources, metrics);
}
