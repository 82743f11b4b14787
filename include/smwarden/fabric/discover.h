/* The fabric as a graph: a walk's map, and the details that a walk has no time for. These calls
 * block. */
#pragma once

#include "smwarden/base/json.h"
#include "smwarden/fabric/map.h"
#include "smwarden/topology/names.h"

#define DISCOVERY_ABORTED "the discovery gave way to a change of master"
#define DISCOVERY_FOUND_NOTHING "nothing answers beyond this node's port; check its link and M_Key"

struct discovery {
    struct mad_port *port;
    /* A recent map, or NULL to walk. A discovery leaves the one that it used; the caller releases
     * that. */
    struct fabric_map *map;
    const char *names_path; /* of the node-name map; may be NULL or empty */
    /* If set, the discovery is a quick one: it takes the map's word for everything, and asks only
     * the nodes that this graph lacks for their descriptions. */
    const struct topology *known;
    const atomic_bool *abort; /* set by another thread, it makes the discovery fail soon */
};

/* A finished graph. Fails if the local port has no link. */
struct topology *discover_fabric(struct discovery *discovery, struct error *error);
/* By node: its firmware's version, or null. It is asked by LID, and so needs a routed fabric. */
json_t *discover_firmware(struct discovery *discovery, const struct topology *topology);
/* A finished graph with tiers but without hosts' names, for at most one MAD per switch. */
struct topology *discover_outline(struct mad_port *port, const struct fabric_map *map);
