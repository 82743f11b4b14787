/* The ports between which `path FROM TO` looks for paths. No I/O. */
#pragma once

#include "smwarden/links/table.h"

struct path_end {
    struct link_name name;
    const struct link *link;     /* an adapter's; NULL for a switch */
    const struct map_port *port; /* NULL if it is not on the fabric */
    uint16_t lid;                /* its first, unless another was named */
};

struct path_pair {
    struct path_end ends[2];
};

struct path_pairs {
    struct path_pair *items;
    size_t count, capacity;
};

/* Each text is a host, an adapter, a switch, a GUID or a LID. Two hosts' adapters are paired by
 * their names, which gives a pair for each rail. The caller frees the items. */
bool link_find_pairs(const struct link_table *table, const struct fabric_map *map, const char *from,
                     const char *to, struct path_pairs *pairs, struct error *error);
