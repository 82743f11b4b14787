/* Hands the trusted table to the bridge in our OpenSM, on a lease that runs out if we stop. */
#include "state.h"

#include "smwarden/bridge/groups.h"

enum {
    RENEW_MS = 200
};

static void end_lease(struct paths *paths)
{
    struct arming *bridge = &paths->bridge;
    if (bridge->renewed_at)
        bridge_end_lease(paths->node->config->run_dir);
    bridge->lease = (struct bridge_lease){0};
    bridge->renewed_at = 0;
}

static struct bridge_lease terms(const struct paths *paths)
{
    const struct node *node = paths->node;
    const struct blob *groups = node->stopping ? NULL : node->carried.groups;
    bool has_members = groups && groups->size > sizeof(struct group_table);
    return (struct bridge_lease){
        .table_id = table_of(paths->held)->header->id,
        .groups_id = has_members ? ((const struct group_table *)groups->data)->id : 0,
        .spares_hosts = node->carried.restores_groups && !node->state->paused && !node->stopping};
}

static bool keep_lease(struct paths *paths, struct error *error)
{
    struct arming *bridge = &paths->bridge;
    const struct blob *table = paths->held, *groups = paths->node->carried.groups;
    const char *run_dir = paths->node->config->run_dir;
    struct bridge_lease lease = terms(paths);
    if (memcmp(&lease, &bridge->lease, sizeof lease) == 0 &&
        clock_ms() - bridge->renewed_at < RENEW_MS)
        return true;
    if ((lease.table_id != bridge->lease.table_id &&
         !bridge_write(run_dir, BRIDGE_TABLE_FILE, table->data, table->size, error)) ||
        (lease.groups_id && lease.groups_id != bridge->lease.groups_id &&
         !bridge_write(run_dir, BRIDGE_GROUPS_FILE, groups->data, groups->size, error)))
        return false;
    bridge->lease = lease;
    bridge->renewed_at = clock_ms();
    return bridge_renew_lease(run_dir, lease, error);
}

bool arming_answers_joins(const struct paths *paths)
{
    return paths->bridge.lease.spares_hosts && !paths->bridge.waits_for_start;
}

/* The lease is kept for an OpenSM that has yet to start, so that it answers from its first moment.
 */
static bool try_to_arm(struct paths *paths, struct error *obstacle)
{
    struct arming *bridge = &paths->bridge;
    const struct trust *trust = &paths->trust;
    enum sm_state state = paths->node->state->sm.state;
    bool leased = paths->held && keep_lease(paths, obstacle);
    if (!leased)
        end_lease(paths);
    bridge->needs_operator = true;
    if (*bridge->missing_library.text)
        return FAIL(obstacle, "%s", bridge->missing_library.text);
    if (paths->held && !leased)
        return false;
    if (state > SM_STARTING && bridge->preloaded && !bridge->report.pid)
        return FAIL(obstacle, "this OpenSM did not load the bridge, or does not call libibumad "
                              "through the dynamic linker");
    bridge->needs_operator = trust->disproved || *paths->settings.obstacle.text;
    if (!leased)
        return FAIL(obstacle, "%s",
                    *trust->doubt.text ? trust->doubt.text : "there is no table yet");
    if (state <= SM_STARTING || paths->node->state->sm.foreign)
        return FAIL(obstacle, "this member's OpenSM is not running");
    return bridge->preloaded ||
           FAIL(obstacle, "it waits for the next start of this member's OpenSM");
}

static void journal_change(struct paths *paths, bool was_armed)
{
    struct arming *bridge = &paths->bridge;
    struct journal *journal = paths->node->journal;
    bool news =
        bridge->needs_operator && !text_equal(bridge->obstacle.text, bridge->journalled.text);
    if (bridge->armed && !was_armed)
        journal_add(journal, LOG_INFO, "bridge", NULL, "the path bridge is armed for %s",
                    text_count(path_table_sure_ports(table_of(paths->held)), "port").text);
    else if (!bridge->armed && (was_armed || news))
        journal_add(journal, bridge->needs_operator ? LOG_WARNING : LOG_INFO, "bridge", NULL,
                    "the path bridge is not armed: %s", bridge->obstacle.text);
    bridge->journalled = bridge->obstacle;
}

void arming_step(struct paths *paths)
{
    const struct node *node = paths->node;
    struct arming *bridge = &paths->bridge;
    bool was_armed = bridge->armed;
    bridge->obstacle = (struct error){""};
    if (!paths_enabled(node) || node->stopping) {
        /* The last lease bridges a restart of the supervisor. */
        if (!paths->held || !keep_lease(paths, NULL))
            end_lease(paths);
        bridge->armed = bridge->needs_operator = bridge->waits_for_start = false;
        paths->node->news->spared_hosts = false;
        return;
    }
    /* A report that is missing or short while OpenSM runs was lost, not left out at its start. */
    struct bridge_report report;
    bool found = bridge_read_report(node->config->run_dir, &report);
    if (found && report.misreads > bridge->report.misreads)
        bridge->lease = (struct bridge_lease){0}; /* so that the tables are written again */
    if (found || node->state->sm.state <= SM_STARTING) {
        bridge->preloaded = found;
        bridge->report = report;
    }
    bool runs = node->state->sm.state > SM_STARTING && !node->state->sm.foreign;
    bridge->waits_for_start =
        runs && (!bridge->preloaded || (bridge->report.pid && !bridge->report.knows_joins));
    bridge->armed = try_to_arm(paths, &bridge->obstacle);
    bool due = runs && bridge->preloaded && node->state->subnet_up && !node->state->failing_over;
    bridge->unarmed_since = due && !bridge->armed ? bridge->unarmed_since ?: clock_ms() : 0;
    if (node->state->reigning && !node->state->subnet_up)
        paths->node->news->spared_hosts =
            bridge->armed && arming_answers_joins(paths) &&
            (node->carried.trade || paths->pointing.traded || !paths->pointing.owed_by_peer);
    journal_change(paths, was_armed);
}
