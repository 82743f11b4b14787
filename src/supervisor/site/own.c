/* Watches this node's own files, to say when they are not the ones in force. */
#include "state.h"

#define BASE_FILE "site.base" /* in state_dir */

enum {
    POLL_MS = 2000
};

struct look {
    struct run run;
    struct site_files *known, *found;
    uint64_t stamp;
    bool changed;
    struct error error;
    struct request *asker; /* NULL unless the files have just been pulled */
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

void own_open(struct site_manager *manager)
{
    AUTO_SITE struct site site = {0};
    if (site_load_saved(manager->node->config, BASE_FILE, &site))
        manager->own.base = site_files_new(&site, &(struct opensm_build){0});
}

void own_take_base(struct site_manager *manager)
{
    struct own_files *own = &manager->own;
    if (own->base && site_hashes_equal(&own->base->hashes, &site_ordered(manager)->hashes))
        return;
    site_files_unref(own->base);
    own->base = site_files_ref(site_ordered(manager));
    site_save(manager, own->base, BASE_FILE);
}

static void looked(void *context)
{
    const struct look *look = context;
    struct site_manager *manager = look->run.owner;
    struct own_files *own = &manager->own;
    own->stamp = look->stamp;
    if (look->changed) {
        site_files_unref(own->files);
        own->files = look->found;
        own->failure = look->error;
    }
    site_files_unref(look->known);
    /* Files that an apply takes back by itself were never anybody's starting point. */
    bool is_base = own->files &&
                   site_hashes_equal(&own->files->hashes, &site_ordered(manager)->hashes) &&
                   !site_follows_own(manager) && (look->asker || !trial_is_open(manager));
    if (is_base)
        own_take_base(manager);
    if (look->asker)
        reply_json(look->asker, json_pack("{sb}", "in_force", own_state(manager) == OWN_SAME));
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

/* They may be edited before the next look. */
static void post_pulled(void *state, struct request *request)
{
    struct site_manager *manager = state;
    RUN(manager, own.runner, look_at_files, looked, (struct look){.asker = request});
}

enum own_state own_state(const struct site_manager *manager)
{
    const struct site_files *files = manager->own.files;
    if (!files || site_hashes_equal(&files->hashes, &site_ordered(manager)->hashes))
        return OWN_SAME;
    JSON_EACH(generation, manager->history)
        if (json_get_int(generation, "hash") == site_hashes_identity(&files->hashes))
            return OWN_BEHIND;
    return OWN_EDITED;
}

void own_status(const struct site_manager *manager, json_t *status)
{
    const struct node *node = manager->node;
    if (!manager->own.files && *manager->own.failure.text) {
        status_problem(status, site_follows_own(manager) ? SEVERITY_WARNING : SEVERITY_NOTICE,
                       "mend the file, then run: smwarden config apply", "%s",
                       manager->own.failure.text);
        status_withhold(status, "this member's own OpenSM files have a fault");
    }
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

ROUTES(&site_service, {"POST", "/v1/config/pulled", ACCESS_ADMIN, post_pulled,
                       "Take note that this node's own files are now those in force."});
