/* Whether the SM's LID may move. Each member speaks for its own port. */
#include "state.h"

#include "smwarden/fabric/port_users.h"

enum {
    LOOK_EVERY_MS = 2000
};

struct looking {
    struct run run;
    struct short_text user;
};

static void look(void *context)
{
    struct looking *looking = context;
    looking->user = port_find_user(looking->run.in.port);
}

static void looked(void *context)
{
    const struct looking *looking = context;
    struct sm_lid *sm_lid = &((struct paths *)looking->run.owner)->sm_lid;
    sm_lid->user = looking->user;
    sm_lid->looked_at = clock_ms();
}

void sm_lid_heartbeat(const struct paths *paths, struct heartbeat *heartbeat)
{
    enum config_toggle wanted = paths->node->config->opensm.move_sm_lid;
    heartbeat->port.told = wanted != TOGGLE_AUTO || paths->sm_lid.looked_at;
    TEXT_COPY(heartbeat->port.keeps_lid, wanted == TOGGLE_FALSE    ? "opensm.move_sm_lid is false"
                                         : heartbeat->lacks_bridge ? "opensm.path_bridge is false"
                                         : wanted == TOGGLE_AUTO   ? paths->sm_lid.user.text
                                                                   : "");
}

static bool members_allow(const struct paths *paths, struct error *why)
{
    const struct node *node = paths->node;
    EACH_NODE(i, node) {
        const struct port_status *status = &paths->sm_lid.words[i];
        if (*status->keeps_lid)
            return FAIL(why, "on %s, %s", node_name(node, i), status->keeps_lid);
        if (!status->told && (i == node->self || i == paths->sm_lid.holder))
            return FAIL(why, "%s has not told what else uses its port", node_name(node, i));
    }
    return true;
}

static bool may_move(const struct paths *paths, struct error *why)
{
    const struct node *node = paths->node;
    if (!members_allow(paths, why))
        return false;
    if (node->carried.replay_obstacle)
        return FAIL(why, "routes are not replayed: %s", node->carried.replay_obstacle);
    if (!paths_enabled(node) || !paths->held)
        return FAIL(why, "the path bridge is not armed");
    return !paths->bridge.waits_for_start ||
           FAIL(why, "this member's OpenSM has not been restarted with this release's path bridge");
}

/* A member that has fallen silent is taken at its last word. */
void sm_lid_step(struct paths *paths)
{
    const struct node *node = paths->node;
    struct sm_lid *sm_lid = &paths->sm_lid;
    EACH_NODE(i, node)
        if (node_heartbeat(node, i))
            sm_lid->words[i] = node_heartbeat(node, i)->port;
    if (node->state->master != NOBODY)
        sm_lid->holder = node->state->master;
    node->news->may_move_sm_lid = may_move(paths, &sm_lid->obstacle);
    if (runner_is_busy(&sm_lid->runner) || node->config->opensm.move_sm_lid != TOGGLE_AUTO ||
        (sm_lid->looked_at && clock_ms() - sm_lid->looked_at < LOOK_EVERY_MS))
        return;
    RUN(paths, sm_lid.runner, look, looked, (struct looking){0});
}

void sm_lid_status(const struct paths *paths, json_t *status)
{
    const struct node *node = paths->node;
    const char *why = node->news->may_move_sm_lid ? NULL : paths->sm_lid.obstacle.text;
    json_object_set_new(status, "sm_lid",
                        json_pack("{si sb so}", "lid", node->own->sm_lid, "moves",
                                  node->news->may_move_sm_lid, "reason", json_text(why)));
    if (!paths_enabled(node) || node->config->members.count < 2)
        return;
    if (why)
        status_line(status, "SM LID", "stays with its member, since %s", why);
    else
        status_line(status, "SM LID", "%u moves with the role%s", node->own->sm_lid,
                    node->config->opensm.move_sm_lid == TOGGLE_AUTO
                        ? ", since nothing else uses a member's port"
                        : "");
}
