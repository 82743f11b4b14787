/* Works out, on a thread, what an apply or a rollback would put in force, and to what effect. */
#include "state.h"

enum {
    CALL_TIMEOUT_MS = 5000
};

static struct site_files *files_of_generation(struct plan *plan, const json_t *history)
{
    int64_t number = plan->request.generation;
    const json_t *generation =
        number < 0 ? json_array_get(history, 1) : history_find(history, number);
    AUTO_SITE struct site site = {0};
    if (!generation && number < 0)
        return FAIL_NULL(&plan->error, "there is no earlier configuration to go back to");
    if (!generation)
        return FAIL_NULL(&plan->error,
                         "generation %" PRId64 " is not kept; see: smwarden config history",
                         number);
    if (!history_files(generation, &site, &plan->error))
        return NULL;
    error_set(&plan->note, "%s to generation %" PRId64,
              plan->automatic ? "rolled back by itself" : "rolled back",
              json_get_int(generation, "generation"));
    return site_make_files(plan->run.in.config, &site);
}

/* Until the first apply, what is on the fabric is the master's own files. */
static void take_masters_files(struct plan *plan)
{
    json_auto_t *json =
        plan->masters.size ? json_read(plan->masters.data, plan->masters.size, NULL) : NULL;
    AUTO_SITE struct site site = {0};
    plan->live =
        site_from_json(json, &site, NULL) ? site_make_files(plan->run.in.config, &site) : NULL;
}

/* With its link down, a member goes by its last map. */
static void walk_afresh(struct plan *plan)
{
    struct fabric_map *map = map_walk(plan->run.in.port, &plan->run.cancelled);
    bool is_better = map && (map->switches.count || map->ports.count > 1);
    map_unref(is_better ? plan->run.in.map : map);
    plan->run.in.map = is_better ? map : plan->run.in.map;
}

static void look_at_fabric(struct plan *plan, const struct site_files *before)
{
    struct preview *preview = &plan->preview;
    if (plan->needs_walk)
        walk_afresh(plan);
    if (plan->run.cancelled)
        return;
    if (!plan->run.in.map) {
        preview_warn(
            preview,
            "this member has not seen the fabric, so who gains or loses a partition is not known");
        preview->takes_away |= before->hashes.partitions != plan->next->hashes.partitions;
        return;
    }
    struct live_fabric fabric = {plan->run.in.port, plan->run.in.map, plan->master};
    isolation_preview(before, plan->next, &fabric, preview);
    paths_preview(before, plan->next, &fabric, preview);
    /* smwarden's own classes turn qos on. */
    if (plan->next->qos || plan->run.in.config->qos.classes.count)
        policy_preview(plan->next, &fabric, preview);
    else if (plan->next->site.texts[SITE_QOS_POLICY])
        preview_warn(preview, "OpenSM ignores the QoS policy without 'qos TRUE' in opensm.conf");
}

static bool look_ahead(struct plan *plan, const struct site_files *before, const json_t *history)
{
    const struct config *config = plan->run.in.config;
    struct preview *preview = &plan->preview;
    bool own = !plan->request.rollback;
    if (own && (!site_keeps_files(&before->site, plan->next, config->opensm.config, &plan->error)))
        return false;
    if (!preview_options(before, plan->next, config, preview, &plan->error))
        return false;
    look_at_fabric(plan, before);
    if (own)
        history_warn_of_overwrites(history, config->members.items[config->self].name, plan->next,
                                   preview);
    preview->handovers =
        preview->restarts && config->members.count > 1 && config->mode == CONFIG_MANAGE;
    if (preview->restarts)
        preview_change(preview, "%s",
                       preview->handovers
                           ? "the standbys restart one at a time, and then there is one handover"
                           : "there is no handover: restart the master's OpenSM yourself");
    return true;
}

static void make_plan(void *context)
{
    struct plan *plan = context;
    json_auto_t *history = history_read(copies_find(&plan->run.in.copies, APPLIED_REPLICA));
    take_masters_files(plan);
    const struct site_files *before = plan->live ?: plan->run.in.site;
    plan->next = plan->request.rollback ? files_of_generation(plan, history)
                                        : site_load_own(plan->run.in.config, &plan->error);
    plan->sound = plan->next && (plan->automatic || look_ahead(plan, before, history));
    if (plan->run.cancelled && !plan->automatic)
        plan->sound = FAIL(&plan->error, GAVE_WAY);
    if (!plan->sound)
        return;
    snprintf(plan->token.text, sizeof plan->token.text, "%" PRIx64 "-%" PRIx64,
             site_hashes_identity(&before->hashes), site_hashes_identity(&plan->next->hashes));
    struct signature signature = {
        plan->run.in.config->members.items[plan->run.in.config->self].name,
        *plan->request.user.text ? plan->request.user.text : NULL,
        *plan->note.text ? plan->note.text : NULL};
    if (plan->request.dry_run)
        return;
    plan->published = history_extend(history, before, plan->next, &signature);
    plan->summary = history_summary(plan->published, &plan->next->build);
}

static void plan_made(void *context)
{
    struct plan *plan = context;
    plan->done(plan);
    site_files_unref(plan->live);
    site_files_unref(plan->next);
    blob_unref(plan->published);
    buf_free(&plan->masters);
    json_decref(plan->summary);
    json_decref(plan->preview.changes);
    json_decref(plan->preview.warnings);
}

static void master_answered(struct answer *answer, void *context)
{
    AUTO_FREE struct plan *plan = context;
    if (*answer->failure.text) {
        error_set(&plan->error, "the master runs other files, and did not send them: %s",
                  answer->failure.text);
        plan_made(plan);
        return;
    }
    buf_add(&plan->masters, answer->body.data, answer->body.size);
    RUN_ON_FABRIC(plan->manager, runner, make_plan, plan_made, *plan);
}

void plan_begin(struct plan plan)
{
    const struct node *node = plan.manager->node;
    const struct heartbeat *master = node_heartbeat(node, node->state->master);
    /* Only the leader walks whenever a host comes or goes. */
    plan.needs_walk = !node_is_leader(node) || node->walking;
    plan.master = node->config->members
                      .items[node->state->master == NOBODY ? node->self : node->state->master]
                      .port_guid;
    plan.preview = (struct preview){.changes = json_array(), .warnings = json_array()};
    if (site_follows_own(plan.manager) && master &&
        !site_hashes_equal(&master->site.hashes, &node->site->hashes))
        ask_member(node, node->state->master,
                   (struct question){"GET", FILES_PATH, NULL, CALL_TIMEOUT_MS}, master_answered,
                   xmemdup(&plan, sizeof plan));
    else
        RUN_ON_FABRIC(plan.manager, runner, make_plan, plan_made, plan);
}

json_t *plan_to_json(const struct plan *plan)
{
    const struct preview *preview = &plan->preview;
    return json_pack("{sO sO sb sb si ss}", "changes", preview->changes, "warnings",
                     preview->warnings, "takes_away", preview->takes_away, "overwrites",
                     preview->overwrites, "handovers", preview->handovers, "token",
                     plan->token.text);
}
