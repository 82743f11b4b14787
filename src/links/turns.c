/* Whether minhop could close a credit loop. Which of the shortest paths it takes depends on the
 * order of hosts and on what it has kept, so all of them count. */
#include "prospect.h"

/* Of one switch, by their place among its ports. */
struct exits {
    uint64_t bits[(UINT8_MAX + 1) / 64];
};

static bool has_exit(const struct exits *exits, size_t place)
{
    return exits->bits[place / 64] >> place % 64 & 1;
}

/* Adds to `waits`, for each port that a route to the target leaves by, the exits that come next. */
static void add_turns(struct prospect *prospect, int target, struct exits *waits)
{
    const struct link_graph *graph = prospect->graph;
    size_t switches = graph->switches.count;
    AUTO_FREE int *distance = prospect_far_distances(prospect),
                  *order = prospect_far_distances(prospect);
    AUTO_FREE struct exits *onward = xcalloc(switches, sizeof *onward);
    AUTO_FREE bool *is_passed = xcalloc(switches, sizeof *is_passed);
    distance[target] = 0;
    int count = prospect_measure(prospect, distance, order);
    for (const int *at = order; at < order + count; at++)
        EACH_EXIT(port, prospect, *at) {
            size_t place = port - graph->switches.items[*at].items;
            onward[*at].bits[place / 64] |= (uint64_t)(distance[port->far_switch] < distance[*at])
                                            << place % 64;
        }
    while (count-- > 0) {
        int at = order[count];
        prospect->length += prospect->of[at].hosts ? distance[at] : 0;
        if (!prospect->of[at].hosts && !is_passed[at])
            continue;
        EACH_EXIT(port, prospect, at) {
            bool leads_on = distance[port->far_switch] < distance[at];
            is_passed[port->far_switch] |= leads_on;
            for (size_t word = 0; leads_on && word < ARRAY_LEN(waits->bits); word++)
                waits[port - graph->ports.items].bits[word] |= onward[port->far_switch].bits[word];
        }
    }
}

/* Adds `step` for each port that `port` waits for, and queues those that reach zero. */
static size_t count_waiters(const struct link_graph *graph, const struct exits *waits, size_t port,
                            int step, int *waiters, size_t *queue)
{
    int far = graph->ports.items[port].far_switch;
    size_t queued = 0;
    for (size_t place = 0; far >= 0 && place < graph->switches.items[far].count; place++) {
        size_t next = graph->switches.items[far].items + place - graph->ports.items;
        if (has_exit(&waits[port], place) && !(waiters[next] += step))
            queue[queued++] = next;
    }
    return queued;
}

/* Ports that none waits for are taken away, until only cycles and what they wait for are left. */
static bool has_cycle(const struct link_graph *graph, const struct exits *waits)
{
    size_t ports = graph->ports.count, queued = 0;
    AUTO_FREE int *waiters = xcalloc(ports + 1, sizeof *waiters);
    AUTO_FREE size_t *queue = xcalloc(ports + 1, sizeof *queue);
    for (size_t port = 0; port < ports; port++)
        count_waiters(graph, waits, port, 1, waiters, queue);
    for (size_t port = 0; port < ports; port++)
        if (!waiters[port])
            queue[queued++] = port;
    for (size_t next = 0; next < queued; next++)
        queued += count_waiters(graph, waits, queue[next], -1, waiters, queue + queued);
    return queued < ports;
}

void prospect_check_turns(struct prospect *prospect)
{
    AUTO_FREE struct exits *waits = xcalloc(prospect->graph->ports.count + 1, sizeof *waits);
    EACH_SWITCH(target, prospect)
        if (prospect->of[target].hosts)
            add_turns(prospect, target, waits);
    prospect->may_loop = has_cycle(prospect->graph, waits);
}
