#include "smwarden/fabric/survey.h"

#include "smwarden/base/clock.h"

struct attempt {
    struct switch_port from;
    int to;
    bool mute;
};

typedef LIST(struct attempt) attempts_t;

void survey_free(struct survey *survey)
{
    map_unref(survey->map);
    free(survey->reached);
    free(survey->routes);
    free(survey->cut.items);
    *survey = (struct survey){0};
}

static void reset(struct survey *survey, struct fabric_map *map)
{
    map_ref(map);
    survey_free(survey);
    survey->map = map;
    survey->reached = xcalloc(map->switches.count, sizeof *survey->reached);
    survey->routes = xcalloc(map->switches.count, sizeof *survey->routes);
}

void survey_assume(struct survey *survey, struct fabric_map *map)
{
    reset(survey, map);
    survey->started = map->started;
    for (size_t i = 0; i < map->switches.count; i++) {
        survey->reached[i] = true;
        survey->routes[i] = map->switches.items[i].route;
    }
}

static void arrive(struct survey *survey, int index, struct route route, attempts_t *open)
{
    const struct map_switch *node = &survey->map->switches.items[index];
    survey->reached[index] = true;
    survey->routes[index] = route;
    for (int port = 1; port <= node->port_count; port++) {
        int to = node->links[port].to_switch;
        if (to >= 0 && !survey->reached[to])
            *LIST_ADD(open) = (struct attempt){{index, port}, to, false};
    }
}

/* Moves one link per switch from `open` to `wave`; every link, for a switch that has failed us. */
static void pick_wave(const struct survey *survey, const bool *missed, attempts_t *open,
                      attempts_t *wave)
{
    AUTO_FREE bool *picked = xcalloc(survey->map->switches.count, sizeof *picked);
    size_t kept = 0;
    wave->count = 0;
    LIST_EACH(attempt, open) {
        if (survey->reached[attempt->to])
            continue;
        if (picked[attempt->to] && !missed[attempt->to])
            open->items[kept++] = *attempt;
        else
            *LIST_ADD(wave) = *attempt;
        picked[attempt->to] = true;
    }
    open->count = kept;
}

static void run_wave(struct survey *survey, struct mad_port *port, const attempts_t *wave,
                     attempts_t *open, attempts_t *failed)
{
    AUTO_FREE struct smp *links = xcalloc(wave->count, sizeof *links),
                         *nodes = xcalloc(wave->count, sizeof *nodes);
    AUTO_FREE bool *up = xcalloc(wave->count, sizeof *up);
    for (size_t i = 0; i < wave->count; i++)
        links[i] = smp_get(survey->routes[wave->items[i].from.at_switch], IB_ATTR_PORT_INFO,
                           wave->items[i].from.port);
    smp_batch(port, links, wave->count);
    size_t asked = 0;
    for (size_t i = 0; i < wave->count; i++) {
        up[i] =
            links[i].outcome == MAD_ANSWERED && smp_field(&links[i], IB_PORT_STATE_F) >= PORT_INIT;
        if (up[i])
            nodes[asked++] = smp_get(route_extend(&links[i].route, wave->items[i].from.port),
                                     IB_ATTR_NODE_INFO, 0);
    }
    smp_batch(port, nodes, asked);
    const struct smp *next = nodes;
    for (size_t i = 0; i < wave->count; i++) {
        struct attempt attempt = wave->items[i];
        const struct smp *last = up[i] ? next++ : &links[i];
        attempt.mute = last->outcome != MAD_ANSWERED;
        if (!up[i] || attempt.mute ||
            smp_field64(last, IB_NODE_GUID_F) != survey->map->switches.items[attempt.to].guid)
            *LIST_ADD(failed) = attempt;
        else if (!survey->reached[attempt.to])
            arrive(survey, attempt.to, last->route, open);
    }
}

void survey_repeat(struct survey *survey, struct mad_port *port)
{
    reset(survey, survey->map);
    survey->started = clock_ms();
    const struct fabric_map *map = survey->map;
    struct smp first = smp_get(map->switches.items[0].route, IB_ATTR_NODE_INFO, 0);
    survey->mute = !smp_call(port, &first) ||
                   smp_field64(&first, IB_NODE_GUID_F) != map->switches.items[0].guid;
    attempts_t open = {0}, wave = {0}, failed = {0};
    AUTO_FREE bool *missed = xcalloc(map->switches.count, sizeof *missed);
    if (!survey->mute)
        arrive(survey, 0, first.route, &open);
    while (open.count) {
        pick_wave(survey, missed, &open, &wave);
        run_wave(survey, port, &wave, &open, &failed);
        LIST_EACH(attempt, &failed)
            missed[attempt->to] = true;
    }
    LIST_EACH(attempt, &failed) {
        if (survey->reached[attempt->to])
            continue;
        survey->mute |= attempt->mute;
        if (!attempt->mute)
            *LIST_ADD(&survey->cut) = attempt->from;
    }
    free(open.items);
    free(wave.items);
    free(failed.items);
}

struct route survey_detour(const struct survey *survey, int at_switch)
{
    const struct map_switch *node = &survey->map->switches.items[at_switch];
    const struct route *usual = &survey->routes[at_switch];
    for (int port = node->port_count; port >= 1; port--) {
        int neighbour = node->links[port].to_switch;
        if (neighbour < 0 || !survey->reached[neighbour] ||
            survey->routes[neighbour].hops >= usual->hops)
            continue;
        struct route detour = route_extend(&survey->routes[neighbour], node->links[port].far_port);
        if (memcmp(detour.ports, usual->ports, usual->hops) != 0)
            return detour;
    }
    return *usual;
}
