#include "parts.h"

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

static bool prepare(struct node *node, struct config *config, struct keyring *keyring,
                    struct error *error)
{
    if (!config || !config_select(config, node_name(node, node->self), error))
        return false;
    const char *fixed = needs_restart(node->config, config);
    if (fixed)
        return FAIL(error,
                    "a change of %s needs a restart of smwardend, which leaves OpenSM running",
                    fixed);
    return keyring_load(keyring, config, error) && site_reload(node, config, error);
}

bool node_reload(struct node *node, struct error *error)
{
    AUTO_CONFIG struct config *config = config_load(node->config->path, error);
    struct keyring keyring;
    if (!prepare(node, config, &keyring, error)) {
        journal_add(node->journal, LOG_ERR, "reload", NULL,
                    "refused, keeping the old configuration: %s", error->text);
        return false;
    }
    struct config *old = node->config;
    node->config = config;
    config = old;
    node->keyring = keyring;
    struct core_config core_config = node_core_config(node->config);
    core_configure(&node->core, &core_config);
    journal_add(node->journal, LOG_INFO, "reload", NULL, "%s is in force", node->config->path);
    node_announce(node, NODE_RELOADED);
    node_refresh_opensm(node);
    node_nudge(node);
    return true;
}
