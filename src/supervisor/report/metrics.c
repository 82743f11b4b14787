/* The node's own metrics. Labels come from the configuration and from fixed lists only. */
#include "smwarden/supervisor/report.h"

static void add_members(const struct node *node, const struct core *core, struct metrics *metrics)
{
    int count = (int)node->config->members.count;
    struct member_view views[MAX_MEMBERS];
    for (int i = 0; i < count; i++)
        views[i] = core_shown_view(core, i);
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
    metrics_gauge(metrics, "smwarden_unhealthy_masters",
                  "Masters recently killed for doing no work.",
                  core_report(member_core(sources->member))->agreement.strikes.value);
}

void report_metrics(const struct report_sources *sources, struct metrics *metrics)
{
    const struct node *node = sources->node;
    const struct core *core = member_core(sources->member);
    size_t strangers = 0;
    LIST_EACH(stranger, watch_strangers(sources->watch))
        strangers += stranger->seen.presence == SEEN_SM || stranger->seen.presence == SEEN_SILENT;
    metrics->cluster = node->config->cluster;
    metrics_family(metrics, "smwarden_info", "gauge", "This member, its versions and its mode.");
    metrics_sample(metrics, 1, "node", node_name(node, node->self), "version", SMWARDEN_VERSION,
                   "opensm_version", node->site->build.version.text, "mode",
                   config_mode_names[node->config->mode], NULL);
    metrics_gauge(metrics, "smwarden_epoch", "Rises with each new master.",
                  (double)node->state->epoch);
    metrics_gauge(metrics, "smwarden_leader", "Whether this member leads.", node_is_leader(node));
    metrics_gauge(metrics, "smwarden_masters_seen",
                  "Master SMs on this member's fabric, strangers included.",
                  report_masters_seen(sources));
    metrics_gauge(metrics, "smwarden_strangers", "SMs on the fabric that are not members.",
                  (double)strangers);
    metrics_gauge(metrics, "smwarden_subnet_up", "Whether a master serves the subnet.",
                  node->state->subnet_up);
    metrics_gauge(metrics, "smwarden_failover_ready",
                  "Whether a standby could take over without harm.", core_failover_ready(core));
    metrics_gauge(metrics, "smwarden_paused", "Whether automatic action is paused.",
                  node->state->paused);
    metrics_gauge(metrics, "smwarden_smaller_side",
                  "Whether this member is on the smaller side of a split fabric.",
                  node->state->smaller_side);
    add_members(node, core, metrics);
    add_rejections(node, metrics);
    add_state(sources, metrics);
    node_add_metrics(node, metrics);
}
