/* How far the members have got with the files that are being applied, by their heartbeats. */
#include "state.h"

#define BECAUSE(progress, ...) (error_set(__VA_ARGS__), progress)

static enum progress check_master(const struct site_manager *manager, int member, struct error *why)
{
    const struct node *node = manager->node;
    const struct site_status *site = &node_heartbeat(node, member)->site;
    const struct applying *applying = &manager->applying;
    const char *name = node_name(node, member);
    bool swept = !applying->needs_sweep || site->sweep != SWEEP_NONE ||
                 site->complaints & COMPLAINT_SILENT_LOG;
    if (swept && site->complaints & ~applying->old_complaints)
        return BECAUSE(FAILED, why, "on %s, %s", name, site->complaint);
    if (site->sweep == SWEEP_FAILED)
        return BECAUSE(FAILING, why, "the sweep on %s ends with errors", name);
    if (!swept || !node->state->subnet_up)
        return BECAUSE(WAITING, why, "waiting for %s to sweep", name);
    return SETTLED;
}

static enum progress check_member(const struct site_manager *manager, int member, struct error *why)
{
    const struct node *node = manager->node;
    const struct heartbeat *heartbeat = node_heartbeat(node, member);
    struct member_view view = core_view(manager->core, member);
    const char *name = node_name(node, member);
    bool is_master = member == node->state->master;
    if (is_master && !heartbeat)
        return BECAUSE(WAITING, why, "the master's supervisor, %s, is silent", name);
    /* A master's supervisor that has just started does not know its link yet. */
    unsigned excused = UNREADY_UNSUPERVISED | (is_master ? 0 : UNREADY_FENCED | UNREADY_LINK);
    if (!heartbeat || view.unready & excused)
        return SETTLED;
    const struct site_status *site = &heartbeat->site;
    if (!site_hashes_equal(&site->hashes, &manager->applying.hashes))
        return BECAUSE(WAITING, why, "waiting for %s to take the files", name);
    if (*site->unwritten)
        return BECAUSE(FAILING, why, "on %s, %s", name, site->unwritten);
    if (site->writing)
        return BECAUSE(WAITING, why, "waiting for %s to write the files", name);
    if (*heartbeat->failure && !is_master &&
        view.unready & (UNREADY_STARTING | UNREADY_NOT_RUNNING))
        return BECAUSE(FAILING, why, "on %s, %s", name, heartbeat->failure);
    if (view.unready & UNREADY_RESTART && is_master &&
        (node->config->members.count == 1 || node->config->mode == CONFIG_PACEMAKER ||
         manager->applying.without_handover))
        return SETTLED;
    if (view.unready & (UNREADY_RESTART | UNREADY_STARTING | UNREADY_NOT_RUNNING))
        return BECAUSE(WAITING, why, "restarting OpenSM on %s%s", name,
                       is_master ? ", after a handover to a ready standby" : "");
    return is_master ? check_master(manager, member, why) : SETTLED;
}

enum progress progress_of_members(const struct site_manager *manager, struct error *why)
{
    const struct node *node = manager->node;
    enum progress worst = node->state->vacant && node->config->mode == CONFIG_MANAGE
                              ? BECAUSE(WAITING, why, "waiting for a master")
                              : SETTLED;
    EACH_NODE(i, node) {
        struct error detail;
        enum progress progress = check_member(manager, i, &detail);
        if (progress > worst)
            *why = detail;
        worst = MAX(worst, progress);
    }
    return worst;
}
