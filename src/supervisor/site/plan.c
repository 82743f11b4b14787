/* Works out, on a thread, what an apply or a rollback would put in force, and to what effect. */
#include "state.h"

#include "smwarden/doctor/site.h"
#include "smwarden/opensm/replay.h"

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

static struct live_fabric fabric_of(const struct plan *plan)
{
    return (struct live_fabric){plan->run.in.port, plan->run.in.map, plan->master};
}

/* Repeating an order that has just been carried out is no mistake, but naming another tenant is. */
static bool repeats_removal(const struct plan *plan, const json_t *history)
{
    AUTO_FREE char *note = xasprintf("tenant remove %s", plan->tenant->change.name);
    JSON_EACH(generation, history)
        if (plan->tenant->change.removes && text_equal(json_get_text(generation, "note"), note))
            return true;
    return false;
}

static struct site_files *files_with_tenant(struct plan *plan, const struct site_files *before,
                                            const json_t *history)
{
    const struct tenant_change *change = &plan->tenant->change;
    const struct inputs *in = &plan->run.in;
    struct live_fabric fabric = fabric_of(plan);
    struct tenant_sources sources = {before, in->config, in->inventory, in->map ? &fabric : NULL};
    AUTO_SITE struct site site = {0};
    site_copy(&site, &before->site);
    if (before->unusable)
        return FAIL_NULL(&plan->error, "no OpenSM files are in force yet");
    enum tenant_outcome outcome = tenants_change(&sources, change, &site.texts[SITE_PARTITIONS],
                                                 &plan->preview, &plan->error);
    plan->doubts_hosts = outcome == TENANT_HOST_IN_DOUBT;
    if (outcome != TENANT_DONE && !(outcome == TENANT_UNKNOWN && repeats_removal(plan, history)))
        return NULL;
    AUTO_BUF struct buf words = {0};
    tenant_change_describe(change, &words);
    error_set(&plan->note, "%.200s", words.data);
    return site_make_files(in->config, &site);
}

static void review(const struct plan *plan, const struct site_files *files, struct preview *preview)
{
    struct live_fabric fabric = fabric_of(plan);
    if (plan->tenant)
        review_partitions(files, fabric.map ? &fabric : NULL, preview);
    else
        doctor_review_files(files, plan->run.in.config, fabric.map ? &fabric : NULL, preview);
}

static bool has_text(const json_t *texts, const json_t *text)
{
    JSON_EACH(each, texts)
        if (json_equal(each, text))
            return true;
    return false;
}

/* A fault that is in force already is no reason to refuse some other change. */
static void review_next(struct plan *plan, const struct site_files *before)
{
    AUTO_PREVIEW struct preview found = preview_new(), old = preview_new();
    review(plan, plan->next, &found);
    if (json_array_size(found.refusals))
        review(plan, before, &old);
    JSON_EACH(text, found.refusals)
        json_array_append(
            has_text(old.refusals, text) ? plan->preview.warnings : plan->preview.refusals, text);
    if (!plan->tenant)
        json_array_extend(plan->preview.warnings, found.warnings);
}

static void look_at_fabric(struct plan *plan, const struct site_files *before)
{
    struct preview *preview = &plan->preview;
    struct live_fabric fabric = fabric_of(plan);
    if (!fabric.map) {
        preview_warn(
            preview,
            "this member has not seen the fabric, so who gains or loses a partition is not known");
        preview->takes_away |= before->hashes.partitions != plan->next->hashes.partitions;
        return;
    }
    isolation_preview(before, plan->next, &fabric, preview);
    paths_preview(before, plan->next, &fabric, preview);
}

static void plan_restarts(struct plan *plan)
{
    const struct config *config = plan->run.in.config;
    struct preview *preview = &plan->preview;
    bool needs_handover =
        preview->restarts && config->members.count > 1 && config->mode == CONFIG_MANAGE;
    preview->handovers = needs_handover && plan->can_hand_over;
    if (needs_handover && !plan->can_hand_over)
        preview_refuse(preview,
                       "the master's OpenSM must be restarted, which needs a handover, but no "
                       "standby could take over; see why with: smwarden status");
    else if (preview->restarts)
        preview_change(preview, "%s",
                       preview->handovers
                           ? "the standbys restart one at a time, and then there is one handover"
                           : "there is no handover: restart the master's OpenSM yourself");
}

static void warn_of_drains(struct plan *plan)
{
    AUTO_FREE char *engine =
        xstrdup(opensm_options_get(&plan->next->options, "routing_engine") ?: "");
    engine[strcspn(engine, ", ")] = '\0';
    LIST_EACH(order, link_orders_in(&plan->run.in.copies))
        if (link_order_is_drain(order) && *engine && !replay_suits_engine(engine))
            preview_warn(&plan->preview, "under %.32s, routes will cross the drained switch %s",
                         engine, order->port.text);
}

static bool look_ahead(struct plan *plan, const struct site_files *before, const json_t *history)
{
    const struct config *config = plan->run.in.config;
    bool own = !plan->request.rollback && !plan->tenant;
    if (own && (!site_keeps_files(&before->site, plan->next, config->opensm.config, &plan->error)))
        return false;
    if (own)
        history_check_base(history, config->members.items[config->self].name, plan->base, before,
                           plan->next, &plan->preview);
    preview_options(before, plan->next, &plan->preview);
    look_at_fabric(plan, before);
    review_next(plan, before);
    warn_of_drains(plan);
    plan_restarts(plan);
    return true;
}

static bool heeds_witness(struct plan *plan)
{
    struct witnesses witnesses = witnesses_in(&plan->run.in);
    plan->said = testimony_later(witness_read(&witnesses, WITNESS_FILES), plan->said);
    if (plan->automatic)
        return standing_allows_rollback(plan->said, plan->ours, plan->hears_all) ||
               FAIL(&plan->error, "the apply may have been acknowledged, and then it stands");
    if (plan->is_behind || standing_is_behind(plan->said, plan->ours))
        preview_refuse(&plan->preview,
                       "this member %s the files that are in force on the fabric, so this "
                       "could undo them; start or reconnect a member that has them",
                       plan->is_unsure ? "may lack" : "lacks");
    return true;
}

static void reserve_version(struct plan *plan)
{
    struct witnesses witnesses = witnesses_in(&plan->run.in);
    plan->version = standing_next_version(plan->said, witness_read(&witnesses, WITNESS_ATTEMPTS),
                                          plan->version, plan->epoch);
    witness_write(&witnesses, WITNESS_ATTEMPTS, testimony_of(plan->version, &plan->next->hashes));
}

static void make_plan(void *context)
{
    struct plan *plan = context;
    json_auto_t *history = history_read(copies_find(&plan->run.in.copies, APPLIED_REPLICA));
    take_masters_files(plan);
    const struct site_files *before = plan->live ?: plan->run.in.site;
    if (plan->needs_walk && !plan->automatic)
        run_walk(&plan->run);
    plan->next = plan->tenant ? files_with_tenant(plan, plan->live ?: plan->ordered, history)
                 : plan->request.rollback ? files_of_generation(plan, history)
                                          : site_load_own(plan->run.in.config, &plan->error);
    plan->sound = plan->next && heeds_witness(plan) &&
                  (plan->automatic || (!plan->run.cancelled && look_ahead(plan, before, history)));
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
    if (plan->request.dry_run || (json_array_size(plan->preview.refusals) && !plan->request.force))
        return;
    reserve_version(plan);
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
    site_files_unref(plan->base);
    site_files_unref(plan->ordered);
    preview_free(&plan->preview);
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

/* One that is only starting or catching up will do. */
static bool has_standby(const struct node *node)
{
    const unsigned lasting = UNREADY_LINK | UNREADY_SMALLER_SIDE | UNREADY_DRAINED |
                             UNREADY_FENCED | UNREADY_LEAVING | UNREADY_UNSUPERVISED |
                             UNREADY_OTHER_FABRIC;
    EACH_NODE(i, node)
        if (i != node->state->master && node_heartbeat(node, i) &&
            !(node_heartbeat(node, i)->report.unready & lasting))
            return true;
    return false;
}

void plan_begin(struct plan plan)
{
    const struct node *node = plan.manager->node;
    const struct heartbeat *master = node_heartbeat(node, node->state->master);
    /* Only the leader walks whenever a host comes or goes. */
    plan.needs_walk = !node_is_leader(node) || (node->walking && !plan.tenant);
    plan.version = replica_version(plan.manager->applied);
    plan.epoch = node->state->epoch;
    plan.ours = witness_ours(plan.manager);
    plan.said = plan.manager->ledger->missed;
    plan.is_unsure = plan.manager->ledger->unsure;
    plan.ordered = site_files_ref(site_ordered(plan.manager));
    plan.is_behind = site_withholds(plan.manager) &&
                     (plan.is_unsure || node->state->leader == NOBODY || node_is_leader(node));
    /* Its own apply has not been acknowledged, whoever is silent. */
    plan.hears_all = plan.manager->applying.preview || node_hears_all(node);
    plan.can_hand_over = has_standby(node);
    plan.base = plan.manager->own.base ? site_files_ref(plan.manager->own.base) : NULL;
    plan.master = node->config->members
                      .items[node->state->master == NOBODY ? node->self : node->state->master]
                      .port_guid;
    plan.preview = preview_new();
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
    json_t *json = preview_to_json(&plan->preview);
    json_object_set_new(json, "token", json_string(plan->token.text));
    return json;
}
