/* Deadlock: a cycle of channels, each a switch's output port and a lane, in which packets holding
 * one wait for the next. */
#pragma once

#include "smwarden/topology/graph.h"

/* Checks as if all traffic shared one lane. If that has no loop, no SL has one, whatever the
 * SL2VL tables say: a cycle of lanes is also a cycle of the ports that they are on. */
#define TOPO_ONE_LANE (-1)

struct topo_switch_tables {
    uint8_t *ports; /* the output port for each LID; NULL if the table could not be read */
    size_t lid_count;
    /* SL2VL, by topo_lane_slot, with SL n's lane in bits 4n to 4n+3. NULL puts all on lane 0. */
    uint64_t *lanes;
    bool is_drained; /* it is meant to carry nothing */
};

static inline size_t topo_lane_slot(const struct topo_node *node, int in_port, int out_port)
{
    return (size_t)in_port * ((size_t)node->port_count + 1) + (size_t)out_port;
}

struct topo_channel {
    const struct topo_node *node;
    int port, lane;
};

struct topo_loop_check {
    LIST(struct topo_channel) cycle; /* empty if there is no loop; free its items */
    size_t channels, dependencies;
    /* Pairs of a switch and a destination at which a route goes nowhere: since the engine gave it
     * none, or since the fabric has changed after the routing. */
    size_t dead_ends, outdated;
    const struct topo_node *cut_from, *cut_to; /* the switches of two hosts with such a route */
};

/* Follows the unicast routes between all adapters and routers that are Active. `tables` is by node
 * index. */
struct topo_loop_check topo_check_loops(const struct topology *topology,
                                        const struct topo_switch_tables *tables, int sl);
void topo_tables_free(struct topo_switch_tables *tables, size_t count);
