#include "smwarden/topology/tiers.h"

#include "smwarden/topology/names.h"
#include "smwarden/topology/sets.h"

#define UNRANKED (-1)

int topo_endpoint_count(const struct topo_node *node)
{
    int count = 0;
    EACH_LINK(port, node)
        count += topo_is_endpoint(port->peer);
    return count;
}

/* Sites hang storage and management hosts off spines. Such a spine shows by having two
 * neighbours with at least twice its hosts. */
static bool above_busier_switches(const struct topo_node *node, const int *endpoints,
                                  const bool *ignored)
{
    const struct topo_node *first = NULL;
    EACH_LINK(port, node) {
        size_t peer = port->peer->index;
        if (endpoints[peer] < 2 * endpoints[node->index] || (ignored && ignored[peer]))
            continue;
        if (first && first != port->peer)
            return true;
        first = port->peer;
    }
    return false;
}

static size_t find_leaves(const struct topology *topology, struct topo_node **queue)
{
    AUTO_FREE int *endpoints = xcalloc(topology->nodes.count + 1, sizeof(*endpoints));
    AUTO_FREE bool *spine = xcalloc(topology->nodes.count + 1, sizeof(*spine));
    size_t count = 0;
    LIST_EACH(node, &topology->switches)
        endpoints[(*node)->index] = topo_endpoint_count(*node);
    LIST_EACH(node, &topology->switches)
        spine[(*node)->index] = above_busier_switches(*node, endpoints, NULL);
    /* The second look keeps a nearly empty leaf below such spines. */
    LIST_EACH(node, &topology->switches) {
        bool leaf = endpoints[(*node)->index] && !above_busier_switches(*node, endpoints, spine);
        (*node)->tier = leaf ? 0 : UNRANKED;
        if (leaf)
            queue[count++] = *node;
    }
    return count;
}

static bool is_below(const struct topo_node *peer, const struct topo_node *node)
{
    return peer->kind == TOPO_SWITCH && !peer->idle && peer->tier != UNRANKED &&
           peer->tier < node->tier;
}

/* Whether the switch connects parts of the fabric that the tiers below leave apart. */
static bool joins_parts(const struct topo_node *node, size_t *parts)
{
    const struct topo_node *first = NULL;
    EACH_LINK(port, node) {
        if (!is_below(port->peer, node))
            continue;
        first = first ? first : port->peer;
        if (sets_find(parts, first->index) != sets_find(parts, port->peer->index))
            return true;
    }
    return false;
}

/* A leaf whose hosts are off is two hops from the other leaves, like a core switch. It differs in
 * joining nothing. `queue` holds the switches by distance from the leaves. */
static void mark_idle(struct topo_node **queue, size_t count, size_t node_count)
{
    AUTO_FREE size_t *parts = sets_new(node_count);
    for (size_t start = 0, end = 0; start < count; start = end) {
        for (; end < count && queue[end]->tier == queue[start]->tier; end++)
            queue[end]->idle = queue[end]->tier >= 2 && !joins_parts(queue[end], parts) &&
                               topo_endpoint_count(queue[end]) == 0 &&
                               !topo_is_directors_spine(queue[end]);
        for (size_t i = start; i < end; i++)
            EACH_LINK(port, queue[i])
                if (is_below(port->peer, queue[i]))
                    sets_join(parts, queue[i]->index, port->peer->index);
    }
}

static void sink_idle(struct topo_node *node)
{
    int lowest = node->tier;
    EACH_LINK(port, node)
        if (port->peer->kind == TOPO_SWITCH)
            lowest = MIN(lowest, port->peer->tier);
    node->tier = MAX(lowest - 1, 0);
}

void topo_assign_tiers(struct topology *topology)
{
    AUTO_FREE struct topo_node **queue = xcalloc(topology->switches.count + 1, sizeof(*queue));
    size_t count = find_leaves(topology, queue);
    for (size_t i = 0; i < count; i++)
        EACH_LINK(port, queue[i])
            if (port->peer->tier == UNRANKED) {
                port->peer->tier = queue[i]->tier + 1;
                queue[count++] = port->peer;
            }
    mark_idle(queue, count, topology->nodes.count);
    for (size_t i = 0; i < count; i++)
        if (queue[i]->idle)
            sink_idle(queue[i]);
    LIST_EACH(node, &topology->switches)
        if ((*node)->tier == UNRANKED) {
            (*node)->tier = 0;
            (*node)->idle = true;
        }
}

static int64_t fastest_link(const struct topology *topology)
{
    int64_t fastest = 1;
    LIST_EACH(node, &topology->switches)
        EACH_LINK(port, *node)
            fastest = MAX(fastest, topo_rate_mbps(port->rate));
    return fastest;
}

static void measure_switch(const struct topo_node *node, int64_t assumed_mbps,
                           struct topo_tier *tier)
{
    int64_t down = 0, up = 0, across = 0;
    EACH_LINK(port, node) {
        const struct topo_node *peer = port->peer;
        int64_t mbps = topo_rate_mbps(port->rate) ? topo_rate_mbps(port->rate) : assumed_mbps;
        if (peer->kind == TOPO_AGGREGATOR || peer->idle || peer == node)
            continue;
        if (peer->kind != TOPO_SWITCH || peer->tier < node->tier)
            down += mbps;
        else if (peer->tier > node->tier)
            up += mbps;
        else
            across += mbps;
    }
    if (up == 0 && across > 0) {
        up = across;
        tier->sideways = true;
    }
    tier->switches++;
    tier->down_mbps += down;
    tier->up_mbps += up;
    if (up == 0)
        return;
    tier->oversubscribed += down > up;
    if ((double)down / (double)up > tier->worst_ratio) {
        tier->worst_ratio = (double)down / (double)up;
        tier->worst = node;
    }
}

struct topo_tiers topo_measure_tiers(const struct topology *topology)
{
    struct topo_tiers tiers = {0};
    int64_t assumed_mbps = fastest_link(topology);
    LIST_EACH(node, &topology->switches)
        if (!(*node)->idle)
            tiers.count = MAX(tiers.count, (size_t)(*node)->tier + 1);
    tiers.items = xcalloc(tiers.count + 1, sizeof(*tiers.items));
    LIST_EACH(node, &topology->switches)
        if (!(*node)->idle)
            measure_switch(*node, assumed_mbps, &tiers.items[(*node)->tier]);
    return tiers;
}

double topo_tier_ratio(const struct topo_tier *tier)
{
    return tier->up_mbps ? (double)tier->down_mbps / (double)tier->up_mbps : 0;
}
