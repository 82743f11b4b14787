/* Runs the site's program when this member's role changes. */
#include "wiring.h"

enum {
    BACKLOG_LIMIT = 16
};

struct hooks {
    const struct node *node;
    const struct member *member;
    enum role role;
    struct runner runner;
};

static void ended(const char *failure, void *hooks)
{
    if (*failure)
        journal_add(((struct hooks *)hooks)->node->journal, LOG_WARNING, "hook", NULL, "%s",
                    failure);
}

static void run_hook(struct hooks *hooks, const char *role, const char *old_role)
{
    const struct node *node = hooks->node;
    AUTO_FREE char *self = xasprintf("SMWARDEN_NODE=%s", node_name(node, node->self)),
                   *now = xasprintf("SMWARDEN_ROLE=%s", role),
                   *before = xasprintf("SMWARDEN_OLD_ROLE=%s", old_role),
                   *master = xasprintf(
                       "SMWARDEN_MASTER=%s",
                       node->state->master == NOBODY ? "" : node_name(node, node->state->master)),
                   *epoch = xasprintf("SMWARDEN_EPOCH=%" PRIu64, node->state->epoch);
    runner_add_program(&hooks->runner, node,
                       (const char *[]){node->config->hooks.role_change, role, old_role, NULL},
                       (const char *[]){self, now, before, master, epoch, NULL}, ended, hooks);
}

static void on_event(void *state, enum node_event event)
{
    struct hooks *hooks = state;
    const struct node *node = hooks->node;
    if (event != NODE_STEPPED || (!node->state->surveyed && hooks->role == ROLE_UNKNOWN))
        return;
    const struct member *member = hooks->member;
    enum role old = hooks->role, role = member ? core_view(member_core(member), node->self).role
                                               : report_roce_role(node, node->self);
    /* Behind a backlog, changes merge, so that the last run is always the present role. */
    if (role == old || role == ROLE_UNKNOWN || (member && member_evidence(member)->local.acting) ||
        hooks->runner.jobs.count >= BACKLOG_LIMIT)
        return;
    hooks->role = role;
    if (old != ROLE_UNKNOWN || role != ROLE_DOWN)
        journal_add(node->journal, LOG_INFO, "role", NULL, "%s is %s", node_name(node, node->self),
                    role_name(role));
    if (node->config->hooks.role_change && node->config->mode != CONFIG_OBSERVE)
        run_hook(hooks, role_name(role), role_name(old));
}

void hooks_start(struct node *node, const struct member *member)
{
    static const struct service service = {.event = on_event};
    struct hooks hooks = {node, member, ROLE_UNKNOWN};
    node_attach(node, &service, xmemdup(&hooks, sizeof hooks));
}
