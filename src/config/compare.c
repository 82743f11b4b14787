/* What it takes to put another smwarden.yaml in force. */
#include "smwarden/config/config.h"

static bool have_same_members(const struct config *old, const struct config *new)
{
    for (size_t i = 0; i < old->members.count && i < new->members.count; i++) {
        const struct member_config *a = &old->members.items[i], *b = &new->members.items[i];
        if (!text_equal(a->name, b->name) || !text_equal(a->address, b->address) ||
            a->port_guid != b->port_guid)
            return false;
    }
    return old->members.count == new->members.count;
}

const char *config_needs_restart(const struct config *old, const struct config *new)
{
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
    if (old->fabric != new->fabric)
        return "fabric";
    return have_same_members(old, new) ? NULL : "members";
}

const char *config_restarts_opensm(const struct config *old, const struct config *new)
{
    const struct {
        const char *key;
        bool differs;
    } keys[] = {
        {"state_dir", !text_equal(old->state_dir, new->state_dir)},
        {"opensm.replay_routes", old->opensm.replay_routes != new->opensm.replay_routes},
        {"opensm.keep_routes", old->opensm.keep_routes != new->opensm.keep_routes},
        {"opensm.path_bridge", !old->opensm.path_bridge && new->opensm.path_bridge},
    };
    for (size_t i = 0; i < ARRAY_LEN(keys); i++)
        if (keys[i].differs)
            return keys[i].key;
    return NULL;
}
