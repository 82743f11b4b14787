/* Rereads smwarden.yaml, the keys and the site's files on a thread. */
#include "wiring.h"

struct reload {
    struct run run;
    task_answer_fn *answer;
    void *context;
    bool follows_own;
    struct config *new;
    struct keyring keyring;
    struct tls_identity *identity;
    struct site_files *site;
    bool sound;
    struct error error;
};

static bool read_all(struct reload *reload, struct error *error)
{
    const struct config *old = reload->run.in.config;
    struct config *new = reload->new = config_load(old->path, error);
    if (!new || !config_select(new, old->members.items[old->self].name, error))
        return false;
    const char *fixed = config_needs_restart(old, new);
    if (fixed)
        return FAIL(error, "a change of %s needs a restart of smwardend, which %s", fixed,
                    config_restarts_opensm(old, new)
                        ? "then restarts OpenSM, the master's after a handover"
                        : "leaves OpenSM running");
    if (!keyring_load(&reload->keyring, new, error) ||
        !(reload->identity = keyring_identity(&reload->keyring, new, error)))
        return false;
    if (!reload->follows_own)
        return true;
    reload->site = site_load_own(new, error);
    return reload->site &&
           site_keeps_files(&reload->run.in.site->site, reload->site, new->opensm.config, error);
}

static void read_files(void *context)
{
    struct reload *reload = context;
    reload->sound = read_all(reload, &reload->error);
}

static struct task *put_in_force(const struct reload *reload)
{
    struct supervisor *supervisor = reload->run.owner;
    struct node *node = &supervisor->node;
    AUTO_CONFIG struct config *replaced = node->config;
    node->config = config_ref(reload->new);
    node->keyring = reload->keyring;
    tls_identity_unref(node->identity);
    node->identity = tls_identity_ref(reload->identity);
    if (supervisor->parts->configure)
        supervisor->parts->configure(supervisor);
    journal_add(node->journal, LOG_INFO, "reload", NULL, "%s is in force", node->config->path);
    if (reload->site && site_follows_own(supervisor->site))
        site_take_own(supervisor->site, site_files_ref(reload->site));
    node_announce(node, NODE_RELOADED);
    node_nudge(node);
    struct task *task = task_new(node->tasks);
    task_finish(task, true, NULL, "%s is in force", node->config->path);
    return task;
}

static void files_read(void *context)
{
    struct reload *reload = context;
    const struct node *node = reload->run.node;
    if (node->stopping)
        reload->sound = FAIL(&reload->error, "smwardend is stopping");
    if (!reload->sound)
        journal_add(node->journal, LOG_ERR, "reload", NULL,
                    "refused, keeping the old configuration: %s", reload->error.text);
    reload->answer(reload->sound ? put_in_force(reload) : NULL, &reload->error, reload->context);
    config_free(reload->new);
    tls_identity_unref(reload->identity);
    site_files_unref(reload->site);
}

void supervisor_reload(struct supervisor *supervisor, task_answer_fn *answer, void *context)
{
    struct reload job = {
        .answer = answer, context, supervisor->site && site_follows_own(supervisor->site)};
    runner_add(&supervisor->reloads,
               (struct run){&supervisor->node, supervisor, read_files, files_read}, &job,
               sizeof job);
}

static bool have_same_classes(const struct config *old, const struct config *new)
{
    for (size_t i = 0; i < old->qos.classes.count && i < new->qos.classes.count; i++)
        if (old->qos.classes.items[i].sl != new->qos.classes.items[i].sl ||
            old->qos.classes.items[i].share != new->qos.classes.items[i].share)
            return false;
    return old->qos.classes.count == new->qos.classes.count;
}

static void foresee(const struct config *old, const struct config *new, bool is_master,
                    struct preview *preview)
{
    const char *fixed = config_needs_restart(old, new), *key = config_restarts_opensm(old, new);
    preview->handovers = key && is_master && old->members.count > 1 && old->mode == CONFIG_MANAGE;
    if (fixed)
        preview_change(preview,
                       "a change of %s needs a restart of smwardend; a reload would refuse it",
                       fixed);
    if (old->fabric == FABRIC_ROCE)
        return;
    if (key && old->mode != CONFIG_OBSERVE)
        preview_change(
            preview, "the change of %s %s", key,
            preview->handovers
                ? "moves the master's role to a standby, and then restarts this member's OpenSM"
            : is_master ? "waits until you restart the master's OpenSM"
                        : "restarts this standby's OpenSM");
    if (!have_same_classes(old, new))
        preview_change(
            preview,
            "the change of qos.classes has the master sweep, and set the lanes of every port");
}

static void preview_reload(struct request *request, const struct run *run, json_t *is_master)
{
    const struct config *old = run->in.config;
    struct error error;
    AUTO_CONFIG struct config *new =
        config_parse(old->path, json_get_text(request->body, "text"), &error);
    AUTO_PREVIEW struct preview preview = preview_new();
    if (!new || !config_select(new, old->members.items[old->self].name, &error)) {
        refuse(request, 400, "%s", error.text);
        return;
    }
    foresee(old, new, json_is_true(is_master), &preview);
    reply_json(request, preview_to_json(&preview));
}

static void post_preview(void *supervisor, struct request *request)
{
    if (request_takes_only(request, "text:s"))
        request_defer(request, preview_reload, json_boolean(request->node->state->reigning));
}

ROUTES(&supervisor_service,
       {"POST", "/v1/reload/preview", ACCESS_ADMIN, post_preview,
        "What that smwarden.yaml would restart or move, on this member: {text}."});
