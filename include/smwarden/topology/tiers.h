/* The levels of a fabric, and the bandwidth between them. */
#pragma once

#include "smwarden/topology/graph.h"

/* For topo_finish: sets each switch's `tier` and `idle`. */
void topo_assign_tiers(struct topology *topology);
/* How many of a switch's ports lead to adapters and routers. */
int topo_endpoint_count(const struct topo_node *node);

struct topo_tier {
    size_t switches;            /* that are not idle */
    int64_t down_mbps, up_mbps; /* up is zero at the top of a tree */
    bool sideways;              /* "up" is links within the tier, as in a ring or Dragonfly+ */
    size_t oversubscribed;      /* switches with less up than down */
    const struct topo_node *worst;
    double worst_ratio;
};

struct topo_tiers {
    struct topo_tier *items; /* leaves first; the caller frees it */
    size_t count;
};

/* A link of unknown rate counts as the fastest known one. */
struct topo_tiers topo_measure_tiers(const struct topology *topology);
/* Down over up; 0 where nothing goes up. */
double topo_tier_ratio(const struct topo_tier *tier);
