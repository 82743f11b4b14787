/* The MTU and rate along each route. */
#include "draft.h"

enum {
    /* In CapabilityMask2. */
    KNOWS_2X = 1 << 4,
    KNOWS_HDR = 1 << 5,
    /* Rate codes, by their Gb/s. */
    RATE_20 = 6,
    RATE_40 = 7,
    RATE_25 = 15,
    RATE_300 = 18,
    RATE_28 = 19,
    RATE_50 = 20,
    RATE_400 = 21,
    RATE_600 = 22,
};

/* The way from every switch to one LID. */
struct tracing {
    const struct fabric_map *map;
    const uint8_t **routes; /* by switch: its forwarding table, or NULL */
    path_capacity **cables; /* by switch and port: what both ends can carry */
    const struct map_port *target;
    unsigned lid;
    struct traced {
        unsigned lid; /* for which `capacity` holds */
        path_capacity capacity;
    } * switches;
};

static path_capacity cable_capacity(const struct fabric_map *map, const struct map_link *link)
{
    path_capacity far = 0;
    if (link->to_switch >= 0) {
        const struct map_link *back = &map->switches.items[link->to_switch].links[link->far_port];
        far = map_capacity(back->mtu, back->rate);
    } else if (link->to_port >= 0) {
        far =
            map_capacity(map->ports.items[link->to_port].mtu, map->ports.items[link->to_port].rate);
    }
    return link->state == PORT_ACTIVE
               ? path_capacity_least(map_capacity(link->mtu, link->rate), far)
               : 0;
}

/* OpenSM tells a port no rate that it may not know. */
static void set_rates(const struct draft *draft, struct draft_port *port)
{
    bool old_only = draft->sources->settings.old_rates_only;
    unsigned knows = old_only ? 0 : port->seen->capabilities_2;
    bool knows_25 = old_only || port->seen->capabilities & CAPABILITY_EXTENDED_SPEEDS;
    uint8_t rates[PATH_NEW_RATES] = {
        knows & KNOWS_2X ? RATE_28 : (knows_25 ? RATE_25 : RATE_20),
        knows & (KNOWS_2X | KNOWS_HDR) ? RATE_50 : RATE_40,
        knows & KNOWS_HDR ? RATE_400 : RATE_300,
        knows & KNOWS_HDR ? RATE_600 : RATE_300,
    };
    memcpy(port->port.rates, rates, sizeof rates);
}

/* A route that loops meets a switch that is still marked as having none. */
static path_capacity trace(struct tracing *tracing, int index, int hops)
{
    const struct map_switch *node = &tracing->map->switches.items[index];
    struct traced *traced = &tracing->switches[index];
    if (traced->lid == tracing->lid)
        return traced->capacity;
    *traced = (struct traced){tracing->lid, 0};
    int out = tracing->routes[index] ? tracing->routes[index][tracing->lid] : NO_ROUTE;
    if (out < 1 || out > node->port_count || hops >= ROUTE_MAX_HOPS)
        return 0;
    const struct map_link *link = &node->links[out];
    if (link->to_switch >= 0)
        traced->capacity = path_capacity_least(tracing->cables[index][out],
                                               trace(tracing, link->to_switch, hops + 1));
    else if (link->to_port == tracing->target - tracing->map->ports.items)
        traced->capacity = tracing->cables[index][out];
    return traced->capacity;
}

static struct tracing tracing_new(const struct path_sources *sources)
{
    size_t count = sources->map->switches.count;
    struct tracing tracing = {sources->map, xcalloc(count, sizeof *tracing.routes),
                              xcalloc(count, sizeof *tracing.cables),
                              .switches = xcalloc(count, sizeof *tracing.switches)};
    for (size_t i = 0; i < count; i++) {
        const struct map_switch *node = &sources->map->switches.items[i];
        tracing.routes[i] = tables_routes(sources->tables, node->guid);
        tracing.cables[i] = xcalloc(node->port_count + 1, sizeof **tracing.cables);
        for (int port = 1; port <= node->port_count; port++)
            tracing.cables[i][port] = cable_capacity(sources->map, &node->links[port]);
    }
    return tracing;
}

static void tracing_free(struct tracing *tracing)
{
    for (size_t i = 0; i < tracing->map->switches.count; i++)
        free(tracing->cables[i]);
    free(tracing->cables);
    free(tracing->routes);
    free(tracing->switches);
}

/* Most switches have the same row as some other. */
static uint16_t share_row(struct draft *draft, const path_capacity *row)
{
    uint16_t index = 0;
    for (size_t at = 0; at < draft->rows.size; at += draft->lid_count, index++)
        if (memcmp(draft->rows.data + at, row, draft->lid_count) == 0)
            return index;
    buf_add(&draft->rows, row, draft->lid_count);
    return index;
}

struct leaf {
    int index; /* among the map's switches */
    path_capacity *row;
};

void draft_routes(struct draft *draft)
{
    CLEANUP(tracing_free) struct tracing tracing = tracing_new(draft->sources);
    AUTO_FREE int *row_of = xcalloc(tracing.map->switches.count, sizeof *row_of);
    LIST(struct leaf) leaves = {0};
    LIST_EACH(port, &draft->ports)
        if (!row_of[port->seen->at_switch]++)
            *LIST_ADD(&leaves) = (struct leaf){port->seen->at_switch, xcalloc(draft->lid_count, 1)};
    LIST_EACH(port, &draft->ports) {
        tracing.target = port->seen;
        for (unsigned i = 0; i < 1u << port->port.lmc; i++) {
            tracing.lid = port->port.lid + i;
            LIST_EACH(leaf, &leaves)
                leaf->row[tracing.lid] = trace(&tracing, leaf->index, 0);
        }
    }
    LIST_EACH(leaf, &leaves) {
        row_of[leaf->index] = share_row(draft, leaf->row);
        free(leaf->row);
    }
    free(leaves.items);
    LIST_EACH(port, &draft->ports) {
        const struct map_port *seen = port->seen;
        port->port.row = row_of[seen->at_switch];
        port->port.own = map_capacity(seen->mtu, seen->rate);
        port->port.link = tracing.cables[seen->at_switch][seen->switch_port];
        set_rates(draft, port);
    }
}
