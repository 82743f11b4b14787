/* How each of OpenSM's engines tells up from down, and when it gives up. */
#include "prospect.h"

/* updn takes a switch for a root if it has that many of the hosts at one distance, and no more
 * than this many at any other. */
#define ROOT_SHARE 0.9
#define STRAY_SHARE 0.05

struct engine engine_of(const char *name, const struct site_files *files, uint64_t home)
{
    static const char *const names[] = {"minhop", "updn", "dnup", "ftree"};
    struct engine engine = {
        !*name || strstr(name, "updn") || strstr(name, "ftree") ? ENGINE_TIERED : ENGINE_OTHER,
        .choices = opensm_options_get(&files->options, "routing_engine") ?: "", .home = home};
    for (size_t i = 0; i < ARRAY_LEN(names); i++)
        engine.kind = text_equal(name, names[i]) ? i : engine.kind;
    TEXT_COPY(engine.name, name);
    const char *file = site_named_text(&files->site, "root_guid_file");
    AUTO_FREE char *roots = site_named_essence(file);
    engine.has_root_file = file;
    for (char *rest = roots, *line; (line = text_next_line(&rest));)
        *LIST_ADD(&engine.roots) = strtoull(line, NULL, 0);
    return engine;
}

void engine_free(struct engine *engine)
{
    free(engine->roots.items);
}

bool engine_is_fallback_of(const struct engine *engine, const char *name)
{
    const char *other = strstr(engine->choices, name), *own = strstr(engine->choices, engine->name);
    return *name && *engine->name && other && (!own || own > other);
}

/* Takes over `distance`. Returns the highest rank, or -1 if there is no root. */
static int rank_by(struct prospect *prospect, int *distance)
{
    AUTO_FREE int *order = prospect_far_distances(prospect);
    int count = prospect_measure(prospect, distance, order);
    EACH_SWITCH(i, prospect)
        prospect->of[i].rank = distance[i];
    free(distance);
    return count ? prospect->of[order[count - 1]].rank : -1;
}

static int rank_by_hosts(struct prospect *prospect)
{
    int *distance = prospect_far_distances(prospect);
    EACH_SWITCH(i, prospect)
        distance[i] = prospect->of[i].hosts ? 0 : FAR;
    return rank_by(prospect, distance);
}

static int rank_by_file(struct prospect *prospect)
{
    int *distance = prospect_far_distances(prospect);
    LIST_EACH(guid, &prospect->engine->roots) {
        int index = link_graph_find(prospect->graph, *guid);
        if (index >= 0 && prospect->of[index].is_reached)
            distance[index] = 0;
    }
    return rank_by(prospect, distance);
}

static bool looks_like_root(const struct prospect *prospect, int index)
{
    AUTO_FREE int *distance = prospect_far_distances(prospect),
                  *order = prospect_far_distances(prospect),
                  *hosts_at = xcalloc(prospect->graph->switches.count, sizeof *hosts_at);
    int hosts = 0, most = 0, bars = 0;
    distance[index] = 0;
    int count = prospect_measure(prospect, distance, order);
    for (const int *at = order; at < order + count; at++) {
        hosts += prospect->of[*at].hosts;
        hosts_at[distance[*at]] += prospect->of[*at].hosts;
    }
    for (int hops = 0; hops < count; hops++) {
        most = MAX(most, hosts_at[hops]);
        bars += hosts_at[hops] > STRAY_SHARE * hosts;
    }
    return most > ROOT_SHARE * hosts && bars == 1;
}

static int rank_by_guess(struct prospect *prospect)
{
    int *distance = prospect_far_distances(prospect);
    EACH_SWITCH(i, prospect)
        distance[i] = prospect->of[i].is_reached && looks_like_root(prospect, i) ? 0 : FAR;
    return rank_by(prospect, distance);
}

static int rank_by_farthest(struct prospect *prospect)
{
    int top = rank_by_hosts(prospect), *distance = prospect_far_distances(prospect);
    EACH_SWITCH(i, prospect)
        distance[i] = prospect->of[i].rank == top ? 0 : FAR;
    return rank_by(prospect, distance);
}

/* How many switches it is cabled to, below and above, and by how many cables each. */
struct shape {
    int neighbours[2], cables[2];
};

/* False if it has more cables to one switch above than to another. */
static bool find_shape(const struct prospect *prospect, int index, struct shape *shape)
{
    AUTO_FREE int *cables = xcalloc(prospect->graph->switches.count, sizeof *cables);
    bool is_even = true;
    EACH_EXIT(port, prospect, index)
        cables[port->far_switch]++;
    EACH_SWITCH(far, prospect) {
        int climb = cables[far] ? prospect_climb(prospect, index, far) : 0, way = climb > 0;
        if (!climb)
            continue;
        is_even &= !way || !shape->cables[way] || shape->cables[way] == cables[far];
        shape->cables[way] = MAX(shape->cables[way], cables[far]);
        shape->neighbours[way]++;
    }
    return is_even;
}

static bool is_pure_tree(const struct prospect *prospect, int lowest)
{
    AUTO_FREE struct shape *usual = xcalloc(lowest + 1, sizeof *usual);
    EACH_SWITCH(i, prospect) {
        struct shape shape = {0}, none = {0};
        if (!prospect->of[i].is_reached)
            continue;
        struct shape *others = &usual[prospect->of[i].rank];
        if (!find_shape(prospect, i, &shape) ||
            (memcmp(others, &none, sizeof none) != 0 && memcmp(others, &shape, sizeof shape) != 0))
            return false;
        *others = shape;
    }
    return true;
}

static bool ftree_accepts(struct prospect *prospect)
{
    int lowest = rank_by_file(prospect), leaf_rank = 0;
    lowest = lowest < 0 ? rank_by_farthest(prospect) : lowest;
    EACH_SWITCH(i, prospect) {
        const struct outlook *node = &prospect->of[i];
        if (node->hosts && (!node->rank || (leaf_rank && node->rank != leaf_rank)))
            return false;
        leaf_rank = node->hosts ? node->rank : leaf_rank;
    }
    return lowest > 0 && (prospect->engine->has_root_file || is_pure_tree(prospect, lowest));
}

void prospect_rank(struct prospect *prospect)
{
    const struct engine *engine = prospect->engine;
    prospect->is_ranked = engine->kind != ENGINE_MINHOP && engine->kind != ENGINE_OTHER;
    if (engine->kind == ENGINE_UPDN)
        prospect->gives_up = (engine->has_root_file ? rank_by_file : rank_by_guess)(prospect) < 0;
    else if (engine->kind == ENGINE_FTREE)
        prospect->gives_up = !ftree_accepts(prospect);
    else if (engine->kind == ENGINE_DNUP)
        rank_by_hosts(prospect);
    EACH_SWITCH(i, prospect) {
        if (engine->kind == ENGINE_DNUP)
            prospect->of[i].rank = -prospect->of[i].rank;
        else if (engine->kind == ENGINE_TIERED)
            prospect->of[i].rank = -prospect->graph->switches.items[i].any_end->tier;
    }
}

/* Within a rank, updn takes the way to the lower GUID as up. */
int prospect_climb(const struct prospect *prospect, int from, int to)
{
    int near = prospect->of[from].rank, far = prospect->of[to].rank;
    if (near == far)
        return prospect->engine->kind == ENGINE_UPDN && !prospect->gives_up ? from - to : 0;
    return near > far ? 1 : -1;
}
