/* Finds on the fabric what a plan calls one end of a cable. */
#pragma once

#include "smwarden/topology/plan.h"

struct place {
    const struct topo_node *node; /* NULL if it is not there, or is any adapter of `host` */
    const struct topo_host *host;
    int port; /* zero for any of an adapter's */
};

struct directory {
    const struct topology *fabric;
    json_t *nodes; /* by each of its names in lower case, its index; -1 if several have the name */
};

struct directory directory_of(const struct topology *fabric);
void directory_free(struct directory *directory);
/* False only if the name fits several nodes, or the port is not understood. */
bool place_find(const struct directory *directory, struct planned_end end, struct place *place,
                struct error *error);
bool place_has(struct place place, const struct topo_node *node);
