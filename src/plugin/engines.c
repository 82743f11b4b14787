/* Steps in around the two steps of minhop, updn, dnup and ftree. */
#include "plugin.h"

enum {
    MOST_ENGINES = 8
};

/* An engine's other callbacks need its context, so ours find the engine by that. */
static struct engine {
    void *context;
    engine_step_fn *count_hops, *build_tables;
    bool keeps_entries;
} engines[MOST_ENGINES];
static size_t engine_count;
static osm_opensm_t *opensm;

static const struct engine *engine_of(const void *context)
{
    const struct engine *engine = engines;
    while (engine->context != context)
        engine++;
    return engine;
}

static int count_hops(void *context)
{
    int status = avoid_count_hops(opensm, engine_of(context)->count_hops, context);
    if (status < 0)
        avoid_reveal(&opensm->subn);
    return status;
}

static int build_tables(void *context)
{
    const struct engine *engine = engine_of(context);
    int status = engine->keeps_entries ? keep_build_tables(opensm, engine->build_tables)
                                       : keep_build_tree(opensm, engine->build_tables, context);
    if (status == 0)
        avoid_finish_tables(&opensm->subn);
    avoid_reveal(&opensm->subn);
    return status;
}

/* updn and dnup only count hops, and leave the tables to minhop's function. */
static void wrap(osm_routing_engine_t *engine, engine_step_fn *minhops_tables)
{
    bool keeps_entries = engine->type == OSM_ROUTING_ENGINE_TYPE_MINHOP ||
                         engine->type == OSM_ROUTING_ENGINE_TYPE_UPDN ||
                         engine->type == OSM_ROUTING_ENGINE_TYPE_DNUP;
    if ((!keeps_entries && engine->type != OSM_ROUTING_ENGINE_TYPE_FTREE) ||
        engine_count == MOST_ENGINES || engine->build_lid_matrices == count_hops)
        return;
    engines[engine_count++] = (struct engine){
        engine->context, engine->build_lid_matrices,
        keeps_entries ? minhops_tables : engine->ucast_build_fwd_tables, keeps_entries};
    engine->build_lid_matrices = count_hops;
    engine->ucast_build_fwd_tables = build_tables;
}

void engines_wrap(osm_opensm_t *osm)
{
    osm_routing_engine_t *minhop = osm->default_routing_engine;
    if (opensm || !minhop || !minhop->ucast_build_fwd_tables)
        return;
    opensm = osm;
    engine_step_fn *minhops_tables = minhop->ucast_build_fwd_tables;
    wrap(minhop, minhops_tables);
    for (osm_routing_engine_t *engine = osm->routing_engine_list; engine; engine = engine->next)
        wrap(engine, minhops_tables);
}
