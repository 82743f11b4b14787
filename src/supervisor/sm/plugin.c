/* Our plugin inside OpenSM: whether it is there, and routing afresh with or without it. */
#include "state.h"

#include "smwarden/opensm/plugin.h"

#include <signal.h>

enum {
    MOST_REROUTES = 5
};

bool sm_has_plugin(const struct sm *sm)
{
    return plugin_is_loaded(sm->node->config->run_dir, sm_pid(sm));
}

static bool send_reroute(struct sm *sm)
{
    bool sent = sm->reroutes_sent++ < MOST_REROUTES && effective_has_console(sm->node) &&
                opensm_process_console(sm->process, "reroute");
    sm->reroute = sent ? REROUTE_SENT : REROUTE_REFUSED;
    return sent;
}

/* The console's command logs no end, so a sweep has to follow it. And OpenSM forgets the command
 * if a heavy sweep comes first. The two differ in that only a sweep's routing is followed by an
 * end. */
static void follow_reroute(struct sm *sm, enum node_event event)
{
    if (event == NODE_FOLLOWS || (sm->reroute == REROUTE_ROUTED && event == NODE_ROUTED)) {
        sm->reroute = REROUTE_NONE;
    } else if (sm->reroute == REROUTE_SENT && event == NODE_ROUTED) {
        sm->reroute = REROUTE_ROUTED;
        sm_signal(sm, SIGHUP);
    } else if (sm->reroute == REROUTE_ROUTED && event == NODE_SWEPT) {
        sm->reroute = REROUTE_LOST;
    } else if (sm->reroute == REROUTE_LOST && event == NODE_SWEPT) {
        send_reroute(sm);
    }
}

bool sm_routed_afresh(const struct sm *sm)
{
    if (!sm_has_plugin(sm))
        return sm->reroute == REROUTE_NONE;
    return !sm->logged.kept && !sm->logged.replayed &&
           !plugin_rebalance_waits(sm->node->config->run_dir);
}

bool sm_refuses_to_reroute(const struct sm *sm)
{
    return sm->reroute == REROUTE_REFUSED;
}

bool sm_route_afresh(struct sm *sm, struct error *error)
{
    sm->reroute = REROUTE_NONE;
    sm->reroutes_sent = 0;
    if (sm_has_plugin(sm)) {
        bool asked = plugin_ask_rebalance(sm->node->config->run_dir, error);
        if (asked)
            sm_signal(sm, SIGHUP);
        return asked;
    }
    return send_reroute(sm) ||
           FAIL(error,
                "OpenSM's console is not smwarden's, and the plugin is not loaded; give that "
                "console the command reroute, or turn opensm.keep_routes on");
}

/* As with the bridge, only a change of the option restarts a running OpenSM. */
void plugin_review(struct sm *sm, bool fits)
{
    bool wanted = sm->node->config->opensm.keep_routes;
    sm->plugin_fits = fits;
    if (!sm_pid(sm) || !wanted || (!sm->wanted_plugin && !sm->copy_again))
        sm->with_plugin = wanted && fits;
    if (!sm->copy_again)
        sm->wanted_plugin = wanted;
}

static bool should_keep_routes(const struct sm *sm)
{
    const struct config *config = sm->node->config;
    enum sm_state state = sm->node->state->sm.state;
    /* OpenSM loads its plugins before it answers. */
    return config->opensm.keep_routes && config->mode != CONFIG_OBSERVE && sm_pid(sm) &&
           state != SM_STOPPED && state != SM_STARTING;
}

static bool waits_for_start(const struct sm *sm)
{
    return should_keep_routes(sm) && sm->plugin_fits && !sm->with_plugin;
}

void plugin_event(struct sm *sm, enum node_event event)
{
    if (event == NODE_SECOND || event == NODE_LEADS) {
        sm->keeps_routes = should_keep_routes(sm) && sm->with_plugin && sm_has_plugin(sm);
        sm->lacks_plugin = should_keep_routes(sm) && !sm->keeps_routes && !sm_restart_reason(sm) &&
                           !waits_for_start(sm) && !runner_is_busy(&sm->copier);
    }
    follow_reroute(sm, event);
}

/* A site may have no plugin at all, but one member without it undoes what the others keep. */
void plugin_status(const struct sm *sm, json_t *status)
{
    const struct node *node = sm->node;
    bool some_keep = false;
    EACH_NODE(i, node)
        some_keep |= node_heartbeat(node, i) && node_heartbeat(node, i)->keeps_routes;
    EACH_NODE(i, node)
        if (node_heartbeat(node, i) && node_heartbeat(node, i)->lacks_plugin)
            status_problem(
                status, some_keep ? SEVERITY_WARNING : SEVERITY_NOTICE,
                "install smwarden-opensm-plugin there, built for its OpenSM, and restart "
                "that OpenSM; or set opensm.keep_routes: false",
                "opensm.keep_routes has no effect on %s: the plugin is missing, or was "
                "built for another OpenSM or release",
                node_name(node, i));
    if (waits_for_start(sm))
        status_problem(status, SEVERITY_NOTICE, START_ADVICE,
                       "opensm.keep_routes waits for the next start of this member's OpenSM");
}
