/* Rereads smwarden.yaml, the keys and the site's files on a thread. */
#include "wiring.h"

struct reload {
    struct run run;
    task_answer_fn *answer;
    void *context;
    bool follows_own;
    struct config *new;
    struct keyring keyring;
    struct site_files *site;
    bool sound;
    struct error error;
};

static const char *needs_restart(const struct config *old, const struct config *new)
{
    if (old->members.count != new->members.count)
        return "members";
    for (size_t i = 0; i < old->members.count; i++) {
        const struct member_config *a = &old->members.items[i], *b = &new->members.items[i];
        if (!text_equal(a->name, b->name) || !text_equal(a->address, b->address) ||
            a->port_guid != b->port_guid)
            return "members";
    }
    const struct {
        const char *key, *before, *after;
    } fixed[] = {
        {"cluster", old->cluster, new->cluster},
        {"state_dir", old->state_dir, new->state_dir},
        {"run_dir", old->run_dir, new->run_dir},
        {"mode", config_mode_names[old->mode], config_mode_names[new->mode]},
        {"opensm.log", old->opensm.log, new->opensm.log},
        {"api.listen", old->api.listen, new->api.listen},
        {"api.tls_listen", old->api.tls_listen, new->api.tls_listen},
    };
    for (size_t i = 0; i < ARRAY_LEN(fixed); i++)
        if (!text_equal(fixed[i].before, fixed[i].after))
            return fixed[i].key;
    return NULL;
}

static bool read_all(struct reload *reload, struct error *error)
{
    const struct config *old = reload->run.in.config;
    struct config *new = reload->new = config_load(old->path, error);
    if (!new || !config_select(new, old->members.items[old->self].name, error))
        return false;
    const char *fixed = needs_restart(old, new);
    if (fixed)
        return FAIL(error,
                    "a change of %s needs a restart of smwardend, which leaves OpenSM running",
                    fixed);
    if (!keyring_load(&reload->keyring, new, error))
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
    struct core_config core_config = supervisor_core_config(node->config);
    core_configure(member_core(supervisor->member), &core_config);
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
    site_files_unref(reload->site);
}

void supervisor_reload(struct supervisor *supervisor, task_answer_fn *answer, void *context)
{
    struct reload job = {.answer = answer, context, site_follows_own(supervisor->site)};
    runner_add(&supervisor->reloads,
               (struct run){&supervisor->node, supervisor, read_files, files_read}, &job,
               sizeof job);
}
