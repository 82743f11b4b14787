/* The files that OpenSM really reads: the site's text plus the options that smwarden owns. */
#include "parts.h"

#include "smwarden/opensm/replay.h"

enum {
    LOG_ERRORS_AND_INFO = 0x03
};

const char *effective_replay_obstacle(const struct node *node)
{
    return node->config->opensm.replay_routes ? replay_obstacle(&node->site_options)
                                              : "opensm.replay_routes is off";
}

bool effective_has_console(const struct node *node)
{
    const char *console = opensm_options_get(&node->site_options, "console");
    return !console || text_equal(console, "off") || text_equal(console, "local");
}

static void own_election(const struct node *node, int priority, struct opensm_options *owned)
{
    static const char *const off[] = {"daemon", "sm_inactive", "ignore_other_sm", "reassign_lids"};
    opensm_options_set(owned, "guid", GUID_FORMAT, mad_port_guid(node->port));
    opensm_options_set(owned, "sm_priority", "%d", priority);
    /* NVIDIA's OpenSM would raise itself at a moment of its own choosing. */
    if (opensm_options_get(&node->site_options, "master_sm_priority") ||
        strstr(node->opensm_version.text, "MLNX"))
        opensm_options_set(owned, "master_sm_priority", "%d", priority);
    for (size_t i = 0; i < ARRAY_LEN(off); i++)
        opensm_options_set(owned, off[i], "FALSE");
    if (effective_has_console(node))
        opensm_options_set(owned, "console", "local");
}

static void own_log(const struct node *node, const char *path, struct opensm_options *owned)
{
    opensm_options_set(owned, "log_file", "%s", path);
    opensm_options_set(owned, "log_flags", "0x%02" PRIx64,
                       opensm_options_number(&node->site_options, "log_flags", 0) |
                           LOG_ERRORS_AND_INFO);
    opensm_options_set(owned, "force_log_flush", "TRUE");
    opensm_options_set(owned, "accum_log_file", "TRUE");
    /* OpenSM's own bound, for when no supervisor rotates the log or the disk is full. */
    opensm_options_set(owned, "log_max_size", "%d", 2 * node->config->opensm.log_limit_mb);
}

static void own_state(const struct node *node, struct opensm_options *owned)
{
    const struct config *config = node->config;
    opensm_options_set(owned, "honor_guid2lid_file", "TRUE");
    opensm_options_set(owned, "partition_config_file", "%s/%s", config->state_dir,
                       site_file_name(SITE_PARTITIONS));
    opensm_options_set(owned, "qos_policy_file", "%s/%s", config->state_dir,
                       site_file_name(SITE_QOS_POLICY));
    opensm_options_set(owned, "dump_files_dir", "%s/dumps", config->state_dir);
    opensm_options_set(owned, "sa_db_dump", "TRUE");
    opensm_options_set(owned, "sa_db_file", "%s/" SA_RESTORE_FILE, config->run_dir);
    if (effective_replay_obstacle(node))
        return;
    const char *engines = opensm_options_get(&node->site_options, "routing_engine");
    AUTO_FREE char *path = replay_path(config->run_dir);
    opensm_options_set(owned, "routing_engine", "file,%s", engines ? engines : "minhop");
    opensm_options_set(owned, "lfts_file", "%s", path);
}

void effective_render(struct node *node, const struct effective *choices, struct buf *out)
{
    AUTO_OPTIONS struct opensm_options owned = {0};
    LIST_EACH(running, &node->parts->features)
        if (running->feature->opensm_options)
            running->feature->opensm_options(running->state, &owned);
    own_election(node, choices->priority, &owned);
    own_log(node, choices->log_path, &owned);
    own_state(node, &owned);
    opensm_conf_render(node->site.texts[SITE_OPTIONS], &owned, out);
}
