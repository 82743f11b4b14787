/* Times the credit-loop check on a dump, with shortest-path tables made here. Prints the seconds
 * for one lane and all 16 SLs together, which is the most that the doctor ever does, then the
 * number of dependencies and the length of the cycle. */
#include "smwarden/base/clock.h"
#include "smwarden/topology/credit_loop.h"
#include "smwarden/topology/read.h"

#include <stdio.h>

#define EACH_SL_ON_ITS_LANE 0x7654321076543210U

static void measure_distances(const struct topology *topology, const struct topo_node *leaf,
                              int *distances)
{
    AUTO_FREE const struct topo_node **queue = xcalloc(topology->nodes.count, sizeof(*queue));
    size_t count = 0;
    queue[count++] = leaf;
    distances[leaf->index] = 1;
    for (size_t i = 0; i < count; i++)
        EACH_LINK(port, queue[i])
            if (port->peer->kind == TOPO_SWITCH && !distances[port->peer->index]) {
                distances[port->peer->index] = distances[queue[i]->index] + 1;
                queue[count++] = port->peer;
            }
}

/* Spreads the leaf's hosts over each switch's shortest paths to it. */
static void route_to(const struct topology *topology, const struct topo_node *leaf,
                     struct topo_switch_tables *tables)
{
    AUTO_FREE int *distances = xcalloc(topology->nodes.count, sizeof(*distances));
    measure_distances(topology, leaf, distances);
    LIST_EACH(entry, &topology->switches) {
        const struct topo_node *node = *entry;
        int choices[TOPO_LAST_PORT], count = 0;
        EACH_LINK(port, node)
            if (port->peer->kind == TOPO_SWITCH &&
                distances[port->peer->index] < distances[node->index])
                choices[count++] = topo_port_number(node, port);
        EACH_LINK(port, leaf) {
            if (!topo_is_endpoint(port->peer))
                continue;
            int lid = port->peer->ports[port->peer_port].lid;
            tables[node->index].ports[lid] =
                (uint8_t)(count ? choices[lid % count] : topo_port_number(leaf, port));
        }
    }
}

int main(int argc, char **argv)
{
    struct error error = {"usage: credit_loops DUMP"};
    AUTO_TOPOLOGY struct topology *topology = argc == 2 ? topo_load(argv[1], NULL, &error) : NULL;
    if (!topology) {
        fprintf(stderr, "%s\n", error.text);
        return 1;
    }
    struct topo_switch_tables *tables = xcalloc(topology->nodes.count, sizeof(*tables));
    LIST_EACH(node, &topology->switches) {
        size_t pairs = topo_lane_slot(*node, (*node)->port_count + 1, 0);
        struct topo_switch_tables *table = &tables[(*node)->index];
        table->lid_count = TOPO_LAST_LID + 1;
        table->ports = xcalloc(table->lid_count, 1);
        table->lanes = xcalloc(pairs, sizeof(*table->lanes));
        for (size_t i = 0; i < pairs; i++)
            table->lanes[i] = EACH_SL_ON_ITS_LANE;
    }
    LIST_EACH(node, &topology->switches)
        if ((*node)->tier == 0)
            route_to(topology, *node, tables);

    int64_t start = clock_us();
    struct topo_loop_check check = {0};
    for (int sl = TOPO_ONE_LANE; sl < 16; sl++) {
        check = topo_check_loops(topology, tables, sl);
        free(check.cycle.items);
    }
    printf("%.3f %zu %zu\n", (double)(clock_us() - start) / 1e6, check.dependencies,
           check.cycle.count);
    topo_tables_free(tables, topology->nodes.count);
    return 0;
}
