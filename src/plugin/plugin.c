/* Takes OpenSM's events, and steps in around its file engine, which smwarden puts first at every
 * routing. */
#include "plugin.h"

#include "smwarden/plugin/protocol.h"

#include <opensm/osm_version.h>

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* What build_lid_matrices returns. */
enum {
    HOPS_DONE = 0,
    HOPS_LEFT_TO_OPENSM = 1
};

enum {
    ENGINE_FAILED = -1
};

/* The file engine's callbacks share a context, so ours cannot have one of their own. */
static int (*load_file)(void *osm);
static bool routes_offered, replayed;

static int count_hops_quickly(void *context)
{
    return hops_count(&((osm_opensm_t *)context)->subn) ? HOPS_DONE : HOPS_LEFT_TO_OPENSM;
}

/* With no routes on offer, the next engine counts the hops, and need not have it done twice. */
static int count_hops(void *context)
{
    osm_opensm_t *osm = context;
    const char *file = osm->subn.opt.lfts_file;
    struct stat link;
    routes_offered = lstat(file, &link) == 0 && S_ISLNK(link.st_mode) && access(file, R_OK) == 0;
    int status = routes_offered ? avoid_count_hops(osm, count_hops_quickly, osm) : HOPS_DONE;
    avoid_reveal(&osm->subn);
    return status;
}

static int route(void *context)
{
    osm_opensm_t *osm = context;
    int status = routes_offered ? load_file(osm) : ENGINE_FAILED;
    replayed = status == 0;
    bool took_over = replayed && osm->subn.first_time_master_sweep;
    if (took_over) {
        avoid_hide(&osm->subn);
        keep_after_replay(&osm->subn);
        avoid_reveal(&osm->subn);
    }
    defer_at_routing(osm, took_over);
    return status;
}

/* A site may use the file engine for routes of its own, which the switches need not hold. */
static bool replays_for_smwarden(const osm_opensm_t *osm)
{
    const osm_routing_engine_t *engine = osm->routing_engine_list;
    const char *file = osm->subn.opt.lfts_file, *name = file ? strrchr(file, '/') : NULL;
    return engine && engine->type == OSM_ROUTING_ENGINE_TYPE_FILE && engine->context == osm &&
           name && strcmp(name, "/" REPLAY_LINK) == 0;
}

/* Plugins are loaded before the engines are set up, so this cannot be done in create(). */
static void wrap_file_engine(osm_opensm_t *osm)
{
    if (load_file || !replays_for_smwarden(osm))
        return;
    osm_routing_engine_t *engine = osm->routing_engine_list;
    load_file = engine->ucast_build_fwd_tables;
    engine->build_lid_matrices = count_hops;
    engine->ucast_build_fwd_tables = route;
}

static void after_writes(osm_opensm_t *osm)
{
    /* use_ucast_cache would take replayed tables for its own, and never repair them. */
    if (replayed)
        osm_ucast_cache_invalidate(&osm->sm.ucast_mgr);
    defer_after_writes(&osm->subn);
    keep_after_writes(&osm->subn, replayed);
    replayed = false;
}

static void report(void *context, osm_epi_event_id_t event, void *data)
{
    osm_opensm_t *osm = context;
    if (event == OSM_EVENT_ID_HEAVY_SWEEP_START) {
        wrap_file_engine(osm);
        engines_wrap(osm);
    } else if (event == OSM_EVENT_ID_HEAVY_SWEEP_DONE) {
        keep_after_discovery(osm);
        avoid_after_discovery(osm);
    } else if (event == OSM_EVENT_ID_UCAST_ROUTING_DONE) {
        after_writes(osm);
    }
}

/* One version of OpenSM can be configured in ways that move its fields. Its pointers to its own
 * parts show whether it is laid out as our headers say; if not, it runs without us. */
static void *create(osm_opensm_t *osm)
{
    bool as_expected = osm->subn.p_osm == osm && osm->sm.p_subn == &osm->subn &&
                       osm->sm.p_log == &osm->log && osm->sm.p_lock == &osm->lock;
    if (as_expected)
        supervisor_greet(&osm->subn);
    return as_expected ? osm : NULL;
}

/* OpenSM refuses a plugin that was built for another version. */
__attribute__((visibility("default"))) osm_event_plugin_t osm_event_plugin = {
    .osm_version = OSM_VERSION, .create = create, .report = report};
