#include "state.h"

static void review_settings(struct paths *paths)
{
    const struct node *node = paths->node;
    AUTO_OPTIONS struct opensm_options owned = {0};
    node_add_options(node, &owned);
    struct path_settings settings = path_settings(node->site, &owned);
    /* An adopted OpenSM may have had all along what the first judgement puts in force. */
    if (settings.hash != paths->settings.hash && !paths->settings_are_judged) {
        paths->leader.must_build = paths->leader.read_back;
    } else if (settings.hash != paths->settings.hash) {
        paths->settings_changed_at = clock_ms();
        paths->leader.read_back = paths->leader.must_build = false;
    }
    paths->settings = settings;
    paths->settings_are_judged = node->site_is_judged;
    paths->bridge.missing_library = (struct error){""};
    free(bridge_library(&paths->bridge.missing_library));
}

static void on_event(void *state, enum node_event event)
{
    struct paths *paths = state;
    bool changes = event == NODE_STARTED || event == NODE_SITE || event == NODE_RELOADED ||
                   event == NODE_WANTS_OPTIONS || event == NODE_SITE_JUDGED;
    if (changes)
        review_settings(paths);
    if (event == NODE_STARTED)
        table_recall(paths);
    leader_event(paths, event);
    if (changes || event == NODE_STEPPED || event == NODE_STOPPING) {
        table_step(paths);
        arming_step(paths);
    }
    if (event == NODE_STEPPED)
        sm_lid_step(paths);
    pointing_event(paths, event);
    if (event == NODE_STEPPED || event == NODE_STOPPING)
        probe_step(paths);
}

static void add_heartbeat(void *state, struct heartbeat *heartbeat)
{
    const struct paths *paths = state;
    heartbeat->lacks_bridge = !paths->node->config->opensm.path_bridge;
    heartbeat->owes_hosts = paths->pointing.steering.unsettled || paths->pointing.owed;
    if (node_is_leader(paths->node) && paths_enabled(paths->node))
        trust_tell(&paths->trust, &heartbeat->paths);
    sm_lid_heartbeat(paths, heartbeat);
}

static void *start(const struct node *node)
{
    struct paths *paths = xcalloc(1, sizeof *paths);
    paths->node = node;
    paths->sm_lid.holder = NOBODY;
    paths->replica = replicas_add(node->replicas,
                                  &(struct replica_spec){.name = "paths", .decode = table_decode});
    return paths;
}

const struct service paths_service = {start, on_event, .heartbeat = add_heartbeat,
                                      .status = paths_status, .metrics = paths_metrics};
