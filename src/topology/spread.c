#include "smwarden/topology/spread.h"

#define UNREACHED UINT32_MAX

/* A link to another switch. The searches go over these many times, so they are kept compact. */
struct link {
    uint32_t far; /* a node's index */
    uint8_t port;
    bool up;
    uint32_t routes;
    double share;
};

struct survey {
    const struct topology *topology;
    const struct topo_switch_tables *tables;
    LIST(struct link) links; /* those of node i are from first[i] up to first[i + 1] */
    size_t *first;
    uint32_t *distance, *queue;
    LIST(size_t) lids; /* of the hosts on the leaf in hand */
};

#define EACH_LINK_OF(link, survey, index)                                    \
    for (struct link *link = (survey)->links.items + (survey)->first[index]; \
         link < (survey)->links.items + (survey)->first[(index) + 1]; link++)

static void index_links(struct survey *survey)
{
    LIST_EACH(entry, &survey->topology->nodes) {
        const struct topo_node *node = *entry;
        EACH_LINK(port, node)
            if (node->kind == TOPO_SWITCH && port->peer->kind == TOPO_SWITCH &&
                !survey->tables[node->index].is_drained &&
                !survey->tables[port->peer->index].is_drained)
                *LIST_ADD(&survey->links) = (struct link){.far = port->peer->index,
                                                          .port = topo_port_number(node, port),
                                                          .up = port->peer->tier > node->tier};
        survey->first[node->index + 1] = survey->links.count;
    }
}

static void list_lids(struct survey *survey, const struct topo_node *leaf)
{
    survey->lids.count = 0;
    EACH_LINK(port, leaf) {
        const struct topo_port *host = &port->peer->ports[port->peer_port];
        for (int i = 0; port->peer->kind != TOPO_SWITCH && host->lid && i < 1 << host->lmc; i++)
            *LIST_ADD(&survey->lids) = (size_t)host->lid + i;
    }
}

static void measure_distances(struct survey *survey, const struct topo_node *leaf)
{
    LIST_EACH(node, &survey->topology->switches)
        survey->distance[(*node)->index] = UNREACHED;
    survey->distance[survey->queue[0] = leaf->index] = 0;
    for (size_t next = 0, queued = 1; next < queued; next++) {
        uint32_t near = survey->queue[next];
        EACH_LINK_OF(link, survey, near)
        {
            if (survey->distance[link->far] != UNREACHED)
                continue;
            survey->distance[link->far] = survey->distance[near] + 1;
            survey->queue[queued++] = link->far;
        }
    }
}

/* An uplink that the engine does use counts as able, since updn may have to take a longer way. */
static void count_routes(struct survey *survey, size_t index)
{
    const struct topo_switch_tables *table = &survey->tables[index];
    uint16_t by_exit[UINT8_MAX + 1] = {0};
    LIST_EACH(lid, &survey->lids)
        if (table->ports && *lid < table->lid_count)
            by_exit[table->ports[*lid]]++;
    struct link *able[TOPO_LAST_PORT];
    size_t count = 0, routes = 0;
    EACH_LINK_OF(link, survey, index)
    {
        if (!link->up ||
            (!by_exit[link->port] && survey->distance[link->far] >= survey->distance[index]))
            continue;
        able[count++] = link;
        link->routes += by_exit[link->port];
        routes += by_exit[link->port];
    }
    for (size_t i = 0; i < count; i++)
        able[i]->share += (double)routes / (double)count;
}

static struct topo_spread spread_of(const struct survey *survey, const struct topo_node *node)
{
    struct topo_spread spread = {node, .fewest = SIZE_MAX};
    EACH_LINK_OF(link, survey, node->index)
    {
        if (!link->up)
            continue;
        spread.uplinks++;
        spread.unused += !link->routes && link->share >= 2;
        spread.busiest_port = link->routes > spread.most ? link->port : spread.busiest_port;
        spread.most = MAX(spread.most, link->routes);
        spread.fewest = MIN(spread.fewest, link->routes);
        /* Rounds up, but not for an error of rounding. */
        spread.even = MAX(spread.even, (size_t)(link->share + 0.999));
    }
    spread.even = MIN(spread.even, spread.most); /* the engine may do better than equal shares */
    return spread;
}

static int compare_spreads(const void *a, const void *b)
{
    const struct topo_spread *x = a, *y = b;
    if (topo_spread_has_drifted(x) != topo_spread_has_drifted(y))
        return topo_spread_has_drifted(x) ? -1 : 1;
    if (x->most * y->even != y->most * x->even)
        return x->most * y->even > y->most * x->even ? -1 : 1;
    return x->node->index < y->node->index ? -1 : 1;
}

struct topo_spreads topo_measure_spread(const struct topology *topology,
                                        const struct topo_switch_tables *tables)
{
    size_t room = topology->nodes.count + 1;
    AUTO_FREE size_t *first = xcalloc(room, sizeof *first);
    AUTO_FREE uint32_t *distance = xcalloc(room, sizeof *distance),
                       *queue = xcalloc(room, sizeof *queue);
    struct survey survey = {topology, tables, .first = first, .distance = distance, .queue = queue};
    struct topo_spreads spreads = {xcalloc(topology->switches.count + 1, sizeof *spreads.items), 0};
    index_links(&survey);
    if (!survey.links.count)
        return spreads;
    LIST_EACH(leaf, &topology->switches) {
        list_lids(&survey, *leaf);
        if (!survey.lids.count)
            continue;
        measure_distances(&survey, *leaf);
        LIST_EACH(node, &topology->switches)
            count_routes(&survey, (*node)->index);
    }
    LIST_EACH(node, &topology->switches) {
        struct topo_spread spread = spread_of(&survey, *node);
        if (spread.uplinks > 1 && spread.most)
            spreads.items[spreads.count++] = spread;
    }
    qsort(spreads.items, spreads.count, sizeof *spreads.items, compare_spreads);
    free(survey.links.items);
    free(survey.lids.items);
    return spreads;
}
