/* A fabric's links as a sorted list, under names that hold across discoveries and formats. */
#pragma once

#include "smwarden/topology/graph.h"

/* A switch's end is named by its node GUID and comes first; an adapter's, by its port GUID. */
struct topo_link_key {
    uint64_t guids[2];
    uint8_t ports[2];
};

struct topo_link {
    struct topo_link_key key;
    const struct topo_node *nodes[2];
    struct topo_rate rate;
};

struct topo_links {
    struct topo_link *items; /* by key */
    size_t count, capacity;
};

#define AUTO_LINKS CLEANUP(topo_links_free)

/* The list refers to the topology's nodes. */
struct topo_links topo_list_links(const struct topology *topology);
void topo_links_free(struct topo_links *links);
/* For qsort and bsearch, on anything that starts with a key. */
int topo_link_compare(const void *a, const void *b);
/* After a change to its key, swaps the link's ends if they are out of order. */
void topo_link_orient(struct topo_link *link);
/* The GUID that names this end of a link. */
uint64_t topo_end_guid(const struct topo_node *node, int port);
/* "leaf01/3 - node07 mlx5_0/1"; the caller frees it. */
char *topo_link_name(const struct topo_link *link);

static inline const struct topo_port *topo_link_port(const struct topo_link *link, int end)
{
    return &link->nodes[end]->ports[link->key.ports[end]];
}
