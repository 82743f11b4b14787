/* The files that OpenSM really reads: the site's text plus the options that smwarden owns. */
#include "state.h"

#include "smwarden/opensm/cache.h"
#include "smwarden/opensm/plugin.h"
#include "smwarden/opensm/replay.h"

enum {
    LOG_ERRORS_AND_INFO = 0x03
};

const char *sm_replay_obstacle(const struct sm *sm)
{
    const struct node *node = sm->node;
    return node->config->opensm.replay_routes
               ? replay_obstacle(&node->site->options, sm->with_plugin)
               : "opensm.replay_routes is off";
}

bool effective_has_console(const struct node *node)
{
    const char *console = opensm_options_get(&node->site->options, "console");
    return !console || text_equal(console, "off") || text_equal(console, "local");
}

static void own_election(const struct node *node, int priority, struct opensm_options *owned)
{
    static const char *const off[] = {"daemon", "sm_inactive", "ignore_other_sm", "reassign_lids"};
    opensm_options_set(owned, "guid", GUID_FORMAT, mad_port_guid(node->port));
    opensm_options_set(owned, "sm_priority", "%d", priority);
    /* NVIDIA's OpenSM would raise itself at a moment of its own choosing. */
    if (opensm_options_has(&node->site->options, "master_sm_priority") ||
        *node->site->build.failure.text)
        opensm_options_set(owned, "master_sm_priority", "%d", priority);
    /* SIGHUP is how a sweep is asked for. */
    if (!opensm_options_flag(&node->site->options, "sweep_every_hup_signal", true))
        opensm_options_set(owned, "sweep_every_hup_signal", "TRUE");
    for (size_t i = 0; i < ARRAY_LEN(off); i++)
        opensm_options_set(owned, off[i], "FALSE");
    if (effective_has_console(node))
        opensm_options_set(owned, "console", "local");
}

static void own_log(const struct node *node, const char *path, struct opensm_options *owned)
{
    opensm_options_set(owned, "log_file", "%s", path);
    opensm_options_set(owned, "log_flags", "0x%02" PRIx64,
                       opensm_options_number(&node->site->options, "log_flags", 0) |
                           LOG_ERRORS_AND_INFO);
    opensm_options_set(owned, "force_log_flush", "TRUE");
    opensm_options_set(owned, "accum_log_file", "TRUE");
    /* OpenSM's own bound, for when no supervisor rotates the log or the disk is full. */
    opensm_options_set(owned, "log_max_size", "%d", 2 * node->config->opensm.log_limit_mb);
}

static void own_files(const struct node *node, struct opensm_options *owned)
{
    const char *state_dir = node->config->state_dir;
    opensm_options_set(owned, "honor_guid2lid_file", "TRUE");
    opensm_options_set(owned, "partition_config_file", "%s/%s", state_dir,
                       site_file_name(SITE_PARTITIONS));
    opensm_options_set(owned, "qos_policy_file", "%s/%s", state_dir,
                       site_file_name(SITE_QOS_POLICY));
    if (opensm_options_get(&node->site->options, "cache_files_dir"))
        opensm_options_set(owned, "cache_files_dir", "%s", state_dir);
}

static void own_sa_database(const struct node *node, const struct opensm_options *running,
                            bool in_state_dir, struct opensm_options *owned)
{
    AUTO_FREE char *dumps = xasprintf("%s/dumps", node->config->state_dir);
    bool moved_already = text_equal(opensm_options_get(running, "dump_files_dir"), dumps);
    if (in_state_dir &&
        (moved_already || !opensm_build_knows(&node->site->build, "sa_db_dump_file")))
        opensm_options_set(owned, "dump_files_dir", "%s", dumps);
    else if (in_state_dir)
        opensm_options_set(owned, "sa_db_dump_file", "%s/%s", dumps, cache_file_name(CACHE_SA));
    opensm_options_set(owned, "sa_db_dump", "TRUE");
    opensm_options_set(owned, "sa_db_file", "%s/" SA_RESTORE_FILE, node->config->run_dir);
}

static void own_named_files(const struct node *node, struct opensm_options *owned)
{
    LIST_EACH(file, &node->site->site.named) {
        AUTO_FREE char *copy = site_copy_path(node->config, file->option);
        opensm_options_set(owned, file->option, "%s", copy);
    }
}

/* With no engine after `file`, OpenSM falls back to what it uses when none is named. */
static void own_replay(const struct sm *sm, struct opensm_options *owned)
{
    const struct node *node = sm->node;
    const char *engines = opensm_options_get(&node->site->options, "routing_engine");
    AUTO_FREE char *path = replay_path(node->config->run_dir);
    if (sm_replay_obstacle(sm))
        return;
    opensm_options_set(owned, "routing_engine", "file%s%s", engines ? "," : "", engines ?: "");
    opensm_options_set(owned, "lfts_file", "%s", path);
}

/* A running OpenSM keeps the value of an option that has left its file, and another build may have
 * reread more options than we know of. */
static void reset_removed(const struct node *node, const struct opensm_options *running,
                          struct opensm_options *owned)
{
    const struct site_files *site = node->site;
    LIST_EACH(option, &running->list)
        if (!opensm_options_has(&site->written, option->name) &&
            !opensm_options_has(owned, option->name) &&
            opensm_build_knows(&site->build, option->name) &&
            !text_equal(option->name, "log_prefix") && !text_after(option->name, "qos_"))
            opensm_options_set(owned, option->name, "%s",
                               opensm_options_get(&site->build.defaults, option->name) ?: "(null)");
}

void effective_render(struct sm *sm, const struct opensm_options *running, struct buf *out)
{
    const struct node *node = sm->node;
    AUTO_OPTIONS struct opensm_options owned = {0};
    node_add_options(node, &owned);
    own_election(node, sm->priority, &owned);
    own_log(node, opensm_log_path(sm->log), &owned);
    own_files(node, &owned);
    own_sa_database(node, running, sm->dumps.in_state_dir, &owned);
    own_named_files(node, &owned);
    own_replay(sm, &owned);
    if (sm->with_plugin)
        plugin_add_option(&node->site->options, &owned);
    reset_removed(node, running, &owned);
    opensm_conf_render(node->site->site.texts[SITE_OPTIONS], &owned, out);
}
