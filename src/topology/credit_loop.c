#include "smwarden/topology/credit_loop.h"

#define LANES 16
#define DROP_LANE 15
#define NO_CHANNEL SIZE_MAX

/* What the walk needs of each switch, by node index. */
struct hop {
    size_t first_port;    /* the number of its port 0 among all switches' ports */
    uint16_t lanes_taken; /* on which the routes to `lid` have left it */
    int lid;
};

/* Channel c is lane c % LANES of port c / LANES. */
struct graph {
    const struct topology *topology;
    const struct topo_switch_tables *tables;
    int sl;
    struct hop *hops;
    size_t port_count;
    const struct topo_node **owners; /* by port */
    uint16_t *entry_lanes;           /* by port: on which the switch's own hosts leave by it */
    uint16_t **waits;                /* by channel, then by the next switch's port: a lane mask */
    const struct topo_node *source, *target; /* the switches between which the route in hand runs */
    struct topo_loop_check result;
};

static bool is_active(const struct topo_port *port)
{
    return port->peer && port->state != TOPO_INIT && port->state != TOPO_ARMED;
}

static bool takes(const struct topo_port *cable, int lid)
{
    const struct topo_port *far = &cable->peer->ports[cable->peer_port];
    return cable->peer->kind == TOPO_SWITCH ||
           (lid >= far->lid && lid < far->lid + (1 << far->lmc));
}

/* A host that has just left has no entry on its own switch. */
static void note_dead_end(struct graph *g, const struct topo_node *node, bool has_entry)
{
    bool is_outdated = has_entry || node == g->target;
    if (!g->result.cut_from || (!is_outdated && !g->result.dead_ends)) {
        g->result.cut_from = g->source;
        g->result.cut_to = g->target;
    }
    ++*(is_outdated ? &g->result.outdated : &g->result.dead_ends);
}

static int lane_of(const struct graph *g, const struct topo_node *node, int in_port, int out_port)
{
    const uint64_t *lanes = g->tables[node->index].lanes;
    if (g->sl == TOPO_ONE_LANE || !lanes)
        return 0;
    return (int)(lanes[topo_lane_slot(node, in_port, out_port)] >> (4 * g->sl) & 0xf);
}

static void index_ports(struct graph *g)
{
    LIST_EACH(node, &g->topology->switches) {
        g->hops[(*node)->index].first_port = g->port_count;
        g->port_count += (size_t)(*node)->port_count + 1;
    }
    g->owners = xcalloc(g->port_count + 1, sizeof(*g->owners));
    g->entry_lanes = xcalloc(g->port_count + 1, sizeof(*g->entry_lanes));
    g->waits = xcalloc(g->port_count * LANES + 1, sizeof(*g->waits));
    LIST_EACH(entry, &g->topology->switches) {
        const struct topo_node *node = *entry;
        EACH_LINK(out, node) {
            int number = topo_port_number(node, out);
            size_t port = g->hops[node->index].first_port + (size_t)number;
            g->owners[port] = node;
            EACH_LINK(in, node)
                if (topo_is_endpoint(in->peer))
                    g->entry_lanes[port] |= 1U
                                            << lane_of(g, node, topo_port_number(node, in), number);
        }
    }
}

/* The port by which `lid` leaves for another switch, or 0 if its route ends here. */
static int next_port(struct graph *g, const struct topo_node *node, int lid)
{
    const struct topo_switch_tables *table = &g->tables[node->index];
    struct hop *hop = &g->hops[node->index];
    int out = (size_t)lid < table->lid_count ? table->ports[lid] : 0;
    bool has_entry = out && out <= node->port_count;
    const struct topo_port *cable = &node->ports[has_entry ? out : 0];
    const struct topo_node *peer = is_active(cable) && takes(cable, lid) ? cable->peer : NULL;
    if (hop->lid != lid) {
        hop->lid = lid;
        hop->lanes_taken = 0;
        if (!peer && table->ports)
            note_dead_end(g, node, has_entry);
    }
    return peer && peer->kind == TOPO_SWITCH ? out : 0;
}

static size_t channel_of(const struct graph *g, const struct topo_node *node, int port, int lane)
{
    return (g->hops[node->index].first_port + (size_t)port) * LANES + (size_t)lane;
}

static void add_wait(struct graph *g, size_t channel, const struct topo_node *next, int port,
                     int lane)
{
    if (!g->waits[channel])
        g->waits[channel] = xcalloc((size_t)next->port_count + 1, sizeof(uint16_t));
    g->result.dependencies += !(g->waits[channel][port] >> lane & 1);
    g->waits[channel][port] |= 1U << lane;
}

/* Follows the route to `lid` until it ends or joins one already followed. */
static void follow(struct graph *g, const struct topo_node *node, int port, int lane, int lid)
{
    while (lane != DROP_LANE && !(g->hops[node->index].lanes_taken >> lane & 1)) {
        const struct topo_port *cable = &node->ports[port];
        size_t channel = channel_of(g, node, port, lane);
        g->hops[node->index].lanes_taken |= 1U << lane;
        node = cable->peer;
        port = next_port(g, node, lid);
        if (!port)
            return;
        lane = lane_of(g, node, cable->peer_port, port);
        if (lane != DROP_LANE)
            add_wait(g, channel, node, port, lane);
    }
}

static void follow_all_routes(struct graph *g)
{
    LIST(const struct topo_node *) sources = {0};
    AUTO_FREE const struct topo_node **targets = xcalloc(TOPO_LAST_LID + 1, sizeof(*targets));
    LIST_EACH(node, &g->topology->switches) {
        bool source = false;
        EACH_LINK(port, *node) {
            const struct topo_port *far = &port->peer->ports[port->peer_port];
            if (!topo_is_endpoint(port->peer) || !is_active(port) || !is_active(far))
                continue;
            source = true;
            for (int i = 0; far->lid && i < 1 << far->lmc && far->lid + i <= TOPO_LAST_LID; i++)
                targets[far->lid + i] = *node;
        }
        if (source)
            *LIST_ADD(&sources) = *node;
    }
    for (int lid = 1; lid <= TOPO_LAST_LID; lid++) {
        g->target = targets[lid];
        for (size_t i = 0; g->target && i < sources.count; i++) {
            const struct topo_node *node = g->source = sources.items[i];
            int port = next_port(g, node, lid);
            unsigned lanes = port ? g->entry_lanes[g->hops[node->index].first_port + port] : 0;
            for (; lanes; lanes &= lanes - 1)
                follow(g, node, port, __builtin_ctz(lanes), lid);
        }
    }
    free(sources.items);
}

static struct topo_channel describe(const struct graph *g, size_t channel)
{
    const struct topo_node *node = g->owners[channel / LANES];
    return (struct topo_channel){node, (int)(channel / LANES - g->hops[node->index].first_port),
                                 (int)(channel % LANES)};
}

/* The next channel that `channel` waits for, counting on from `*cursor`, which starts at 0. */
static size_t next_wait(const struct graph *g, size_t channel, int *cursor)
{
    if (!g->waits[channel])
        return NO_CHANNEL;
    struct topo_channel from = describe(g, channel);
    const struct topo_node *next = from.node->ports[from.port].peer;
    for (; *cursor < (next->port_count + 1) * LANES; ++*cursor)
        if (g->waits[channel][*cursor / LANES] >> (*cursor % LANES) & 1)
            return channel_of(g, next, 0, 0) + (size_t)(*cursor)++;
    return NO_CHANNEL;
}

/* Some channel on a cycle, by depth-first search. */
static size_t find_looping_channel(const struct graph *g)
{
    enum {
        UNSEEN,
        ON_PATH,
        DONE
    };
    size_t count = g->port_count * LANES;
    AUTO_FREE uint8_t *marks = xcalloc(count + 1, sizeof(*marks));
    AUTO_FREE int *cursors = xcalloc(count + 1, sizeof(*cursors));
    AUTO_FREE size_t *path = xcalloc(count + 1, sizeof(*path));
    for (size_t start = 0; start < count; start++) {
        size_t depth = marks[start] == UNSEEN;
        path[0] = start;
        while (depth > 0) {
            size_t channel = path[depth - 1], next = next_wait(g, channel, &cursors[channel]);
            marks[channel] = next == NO_CHANNEL ? DONE : ON_PATH;
            if (next == NO_CHANNEL)
                depth--;
            else if (marks[next] == ON_PATH)
                return next;
            else if (marks[next] == UNSEEN)
                path[depth++] = next;
        }
    }
    return NO_CHANNEL;
}

/* The shortest cycle through `start`, which is the easiest to read, by breadth-first search. */
static void trace_cycle(struct graph *g, size_t start)
{
    size_t count = g->port_count * LANES, tail = 0;
    AUTO_FREE size_t *queue = xcalloc(count + 1, sizeof(*queue));
    AUTO_FREE size_t *came_from = xcalloc(count + 1, sizeof(*came_from)); /* plus one */
    queue[tail++] = start;
    for (size_t head = 0; !came_from[start]; head++) {
        int cursor = 0;
        for (size_t next; (next = next_wait(g, queue[head], &cursor)) != NO_CHANNEL;)
            if (!came_from[next]) {
                came_from[next] = queue[head] + 1;
                queue[tail++] = next;
            }
    }
    size_t length = 0, channel = start;
    do
        queue[length++] = channel = came_from[channel] - 1;
    while (channel != start);
    while (length > 0)
        *LIST_ADD(&g->result.cycle) = describe(g, queue[--length]);
}

struct topo_loop_check topo_check_loops(const struct topology *topology,
                                        const struct topo_switch_tables *tables, int sl)
{
    AUTO_FREE struct hop *hops = xcalloc(topology->nodes.count + 1, sizeof(*hops));
    struct graph g = {.topology = topology, .tables = tables, .sl = sl, .hops = hops};
    index_ports(&g);
    follow_all_routes(&g);
    size_t looping = find_looping_channel(&g);
    if (looping != NO_CHANNEL)
        trace_cycle(&g, looping);
    for (size_t channel = 0; channel < g.port_count * LANES; channel++) {
        g.result.channels += g.waits[channel] != NULL;
        free(g.waits[channel]);
    }
    free(g.waits);
    free(g.owners);
    free(g.entry_lanes);
    return g.result;
}

void topo_tables_free(struct topo_switch_tables *tables, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        free(tables[i].ports);
        free(tables[i].lanes);
    }
    free(tables);
}
