#include "state.h"

static bool validate(const struct blob *blob, struct error *error)
{
    struct path_table table;
    return path_table_open(blob->data, blob->size, &table) || FAIL(error, "it is no path table");
}

bool held_table_set(struct held_table *held, struct blob *blob)
{
    struct held_table next = {0};
    if (blob && blob == held->blob)
        return true;
    if (blob && path_table_open(blob->data, blob->size, &next.table))
        next.blob = blob_ref(blob);
    blob_unref(held->blob);
    *held = next.blob ? next : (struct held_table){0};
    return held->blob;
}

static void review_settings(struct paths *paths, bool first)
{
    struct node *node = paths->node;
    AUTO_OPTIONS struct opensm_options owned = {0};
    NODE_CALL(node, opensm_options, &owned);
    struct path_settings settings = path_settings(node->site, &owned);
    if (!first && settings.hash != paths->settings.hash) {
        paths->settings_changed_at = clock_ms();
        paths->leader.read_back = paths->leader.must_build = false;
    }
    paths->settings = settings;
    paths->bridge.missing_library = (struct error){""};
    free(bridge_library(&paths->bridge.missing_library));
}

static void on_event(void *state, enum node_event event)
{
    struct paths *paths = state;
    bool changes = event == NODE_STARTED || event == NODE_SITE || event == NODE_RELOADED ||
                   event == NODE_WANTS_OPTIONS;
    if (changes)
        review_settings(paths, event == NODE_STARTED);
    if (event == NODE_STARTED)
        trust_recall(paths);
    leader_event(paths, event);
    if (changes || event == NODE_STEPPED || event == NODE_STOPPING) {
        trust_step(paths);
        arming_step(paths);
    }
    if (event == NODE_STEPPED)
        sm_lid_step(paths);
    pointing_event(paths, event);
    if (event == NODE_STEPPED || event == NODE_STOPPING)
        witness_step(paths);
}

static void add_heartbeat(void *state, struct heartbeat *heartbeat)
{
    const struct paths *paths = state;
    heartbeat->lacks_bridge = !paths->node->config->opensm.path_bridge;
    heartbeat->owes_hosts = paths->pointing.steering.unsettled || paths->pointing.owed;
    trust_heartbeat(paths, heartbeat);
    sm_lid_heartbeat(paths, heartbeat);
}

void paths_start(struct node *node)
{
    static const struct node_hooks hooks = {.event = on_event,
                                            .heartbeat = add_heartbeat,
                                            .status = paths_status,
                                            .metrics = paths_metrics};
    struct paths *paths = xcalloc(1, sizeof *paths);
    paths->node = node;
    paths->sm_lid.holder = NOBODY;
    paths->replica =
        replicas_add(node->replicas, &(struct replica_spec){.name = "paths", .validate = validate});
    node_attach(node, &hooks, paths);
}
