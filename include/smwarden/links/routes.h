/* Which links the forwarding tables lead over. No I/O. */
#pragma once

#include "smwarden/links/graph.h"

/* A place is one direction of a link: the end that sends. It is twice the link's index in its
 * table, plus the end's. */
struct places {
    uint32_t *items;
    size_t count, capacity;
};

static inline const struct link *link_at_place(const struct link_table *table, size_t place)
{
    return &table->items[place / 2];
}

static inline const struct link_end *link_end_at_place(const struct link_table *table, size_t place)
{
    return &table->items[place / 2].ends[place % 2];
}

/* An adapter's port. */
struct endpoint {
    char *host; /* its host_key */
    const struct link *link;
    int at_switch; /* in the map; -1 unless the tables have the port */
    uint16_t lid;
    uint8_t lmc;
};

/* Refers to what it was made of. */
struct link_router {
    const struct link_table *table;
    const struct fabric_map *map;
    const struct fabric_tables *tables; /* may be NULL */
    struct routed_switch {
        const uint8_t *row;        /* NULL if the tables lack it */
        int places[UINT8_MAX + 1]; /* by port; -1 for none */
    } * switches;                  /* as in the map */
    int *switch_at;                /* by place; -1 for an adapter, and for a switch that has left */
    LIST(struct endpoint) endpoints; /* by host */
};

#define AUTO_LINK_ROUTER CLEANUP(link_router_free)

struct link_router link_router_of(const struct link_table *table, const struct fabric_map *map,
                                  const struct fabric_tables *tables);
void link_router_free(struct link_router *router);

/* Every link of those hosts, and the places on the routes from each of them to the others. Sorted.
 * The caller frees the items. `unknown`, which may be NULL, gets the hosts without a link. */
struct places link_places_among(const struct link_router *router, const char *hostlist,
                                struct hostlist *unknown);
/* The places by which packets go on after that one; without tables, all by which they could. */
struct places link_places_after(const struct link_router *router, size_t place);
/* The hosts whose unicast routes use the link, as `routes` in docs/reference/links.md. */
json_t *link_routes(const struct link_router *router, const struct link *link);
