/* Watches this node's own files, to say when they are not the ones in force. */
#include "state.h"

enum {
    POLL_MS = 2000
};

struct look {
    struct run run;
    struct site_files *known, *found;
    uint64_t stamp;
    bool changed;
    struct error error;
};

static void look_at_files(void *context)
{
    struct look *look = context;
    uint64_t stamp = site_stamp(look->run.in.config->opensm.config, look->known);
    /* The names of the other files are known only once opensm.conf could be read. */
    look->changed = stamp != look->stamp || !look->known;
    look->stamp = stamp;
    if (look->changed)
        look->found = site_load_own(look->run.in.config, &look->error);
}

static void looked(void *context)
{
    const struct look *look = context;
    struct own_files *own = &((struct site_manager *)look->run.owner)->own;
    own->stamp = look->stamp;
    if (look->changed) {
        site_files_unref(own->files);
        own->files = look->found;
        own->failure = look->error;
    }
    site_files_unref(look->known);
}

void own_look(struct site_manager *manager, bool now)
{
    struct own_files *own = &manager->own;
    own->looked_at = now ? 0 : own->looked_at;
    if (runner_is_busy(&own->runner) || clock_ms() - own->looked_at < POLL_MS)
        return;
    struct look look = {.known = own->files ? site_files_ref(own->files) : NULL,
                        .stamp = own->stamp};
    own->looked_at = clock_ms();
    RUN(manager, own.runner, look_at_files, looked, look);
}

enum own_state own_state(const struct site_manager *manager)
{
    const struct site_files *files = manager->own.files;
    if (!files || site_hashes_equal(&files->hashes, &manager->node->site->hashes))
        return OWN_SAME;
    JSON_EACH(generation, manager->history)
        if (json_get_int(generation, "hash") == site_hashes_identity(&files->hashes))
            return OWN_BEHIND;
    return OWN_EDITED;
}

void own_status(const struct site_manager *manager, json_t *status)
{
    const struct node *node = manager->node;
    if (!manager->own.files && *manager->own.failure.text)
        status_problem(status, site_follows_own(manager) ? SEVERITY_WARNING : SEVERITY_NOTICE,
                       "mend the file, then run: smwarden config apply", "%s",
                       manager->own.failure.text);
    EACH_NODE(i, node) {
        const struct heartbeat *heartbeat = node_heartbeat(node, i);
        const char *name = node_name(node, i);
        if (heartbeat && heartbeat->site.own == OWN_BEHIND)
            status_problem(status, SEVERITY_NOTICE, "there, run: smwarden config pull",
                           "the own OpenSM files of %s are behind those in force", name);
        else if (heartbeat && heartbeat->site.own == OWN_EDITED)
            status_problem(status, SEVERITY_NOTICE,
                           "there, see what they would change: smwarden config apply --dry-run",
                           "the own OpenSM files of %s have edits that are not in force", name);
    }
}
