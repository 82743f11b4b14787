/* `rebalance`: the leader has its OpenSM route afresh, and compares the tables from before and
 * after. */
#include "smwarden/supervisor/request.h"
#include "state.h"

#include "smwarden/opensm/plugin.h"

enum {
    LIMIT_MS = 600000
};

PRINTF_LIKE(3)
static void conclude(struct carryover *carryover, json_t *result, const char *format, ...)
{
    struct rebalance *rebalance = &carryover->rebalance;
    char text[1024];
    TEXT_FORMAT(text, format);
    plugin_cancel_rebalance(carryover->node->config->run_dir);
    journal_add(carryover->node->journal, result ? LOG_INFO : LOG_WARNING, "rebalance",
                json_incref(result), "%s", text);
    task_finish(rebalance->task, result, result, "%s", text);
    *rebalance = (struct rebalance){0};
}

bool rebalance_awaits_tables(const struct carryover *carryover)
{
    return carryover->rebalance.stage == REBALANCE_READING;
}

void rebalance_tables_read(struct carryover *carryover, const struct table_changes *changes)
{
    const struct balance *before = &carryover->rebalance.before,
                         *after = &carryover->snapshot.balance;
    size_t moved = changes->routes + changes->repaired;
    AUTO_BUF struct buf text = {0};
    buf_printf(&text, "routed afresh: %zu of %zu routes moved", moved, changes->compared);
    if (before->percent && after->percent)
        buf_printf(&text, "; the busiest uplink had %.2f times an even share, and has %.2f",
                   (double)before->percent / 100, (double)after->percent / 100);
    if (after->drifted)
        buf_printf(&text, "; the engine leaves %s uneven",
                   text_count(after->drifted, "switch").text);
    conclude(carryover,
             json_pack("{sI sI so so sI}", "routes_moved", (json_int_t)moved, "routes_compared",
                       (json_int_t)changes->compared, "spread_before",
                       balance_ratio_to_json(before->percent), "spread_after",
                       balance_ratio_to_json(after->percent), "uneven_switches",
                       (json_int_t)after->drifted),
             "%s", text.data);
}

static bool may_order(const struct node *node, struct error *error)
{
    if (node->config->mode == CONFIG_OBSERVE)
        return FAIL(error, "%s is in observe mode, and changes nothing",
                    node_name(node, node->self));
    if (node->state->paused)
        return FAIL(error, "smwarden is paused; run: smwarden pause off");
    return node->state->leader != NOBODY ||
           FAIL(error, "no supervised master is heard; see: smwarden status");
}

static void ask_opensm(struct carryover *carryover)
{
    struct rebalance *rebalance = &carryover->rebalance;
    struct error error;
    if (!may_order(carryover->node, &error) || !sm_route_afresh(carryover->sm, &error)) {
        conclude(carryover, NULL, "%s", error.text);
        return;
    }
    rebalance->stage = REBALANCE_ROUTING;
    rebalance->before = carryover->snapshot.balance;
    task_progress(rebalance->task, "OpenSM is routing afresh");
}

static void step(struct carryover *carryover)
{
    static const char *const delays[] = {
        [REBALANCE_WAITING] = "the present tables could not be read, so nothing was changed",
        [REBALANCE_ROUTING] = "OpenSM has logged no fresh routing",
        [REBALANCE_READING] = "OpenSM has routed afresh, but the tables could not be read back"};
    const struct rebalance *rebalance = &carryover->rebalance;
    const struct snapshot *snapshot = &carryover->snapshot;
    if (clock_ms() - rebalance->began_at > LIMIT_MS)
        conclude(carryover, NULL, "after ten minutes, %s%s%s", delays[rebalance->stage],
                 *snapshot->failure.text ? ": " : "", snapshot->failure.text);
    else if (rebalance->stage == REBALANCE_ROUTING && sm_refuses_to_reroute(carryover->sm))
        conclude(carryover, NULL,
                 "OpenSM keeps dropping the request for its heavy sweeps; try again when the "
                 "fabric is quiet, or turn opensm.keep_routes on");
    else if (rebalance->stage == REBALANCE_WAITING &&
             (snapshot->saved.current || carryover->node->state->paused))
        ask_opensm(carryover);
    else if (rebalance->stage != REBALANCE_ROUTING && *snapshot->failure.text)
        task_progress(rebalance->task, "reading the tables again: %s", snapshot->failure.text);
}

void rebalance_event(struct carryover *carryover, enum node_event event)
{
    struct rebalance *rebalance = &carryover->rebalance;
    if (!rebalance->task)
        return;
    if (event == NODE_FOLLOWS || event == NODE_STOPPING) {
        conclude(carryover, NULL, "%s %s; run it again",
                 node_name(carryover->node, carryover->node->self),
                 event == NODE_FOLLOWS ? "has ceased to be master" : "is stopping its supervisor");
    } else if (event == NODE_ROUTED && rebalance->stage == REBALANCE_ROUTING &&
               sm_routed_afresh(carryover->sm)) {
        rebalance->stage = REBALANCE_READING;
        task_progress(rebalance->task, "writing the tables, and reading them back");
    } else if (event == NODE_STEPPED) {
        step(carryover);
    }
}

/* A second order joins the first. */
static void post_rebalance(void *state, struct request *request)
{
    const struct node *node = request->node;
    struct rebalance *rebalance = &((struct carryover *)state)->rebalance;
    struct error error = {"the master has just changed; try again"};
    bool possible = may_order(node, &error) && node_is_leader(node) && !node->stopping;
    if (possible && !rebalance->task) {
        *rebalance =
            (struct rebalance){task_new(node->tasks), REBALANCE_WAITING, .began_at = clock_ms()};
        journal_add(node->journal, LOG_INFO, "order", NULL, "rebalance");
        task_progress(rebalance->task, "reading the present tables");
    }
    reply_task(possible ? rebalance->task : NULL, &error, request);
}

ROUTES(&carryover_service, {"POST", "/v1/rebalance", ACCESS_ADMIN, post_rebalance,
                            "Have the master route afresh.", .on_leader_ms = 10000});
