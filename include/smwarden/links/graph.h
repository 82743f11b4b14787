/* The table's switches, and questions about paths among them. No I/O. */
#pragma once

#include "smwarden/base/hostlist.h"
#include "smwarden/base/json.h"
#include "smwarden/fabric/tables.h"
#include "smwarden/links/table.h"

/* A link as one of its switches sees it. */
struct link_port {
    const struct link *link;
    const struct link_end *near;
    int far_switch; /* an index into `switches`, or -1 for an adapter */
};

struct link_switch {
    uint64_t guid;
    const struct link_end *any_end; /* for its name, tier and `lost_ms` */
    struct link_port *items;        /* by port number */
    size_t count;
};

/* Refers to the table, whose links may change their state, but not come or go. */
struct link_graph {
    const struct link_table *table;
    LIST(struct link_switch) switches; /* by GUID */
    LIST(struct link_port) ports;
};

#define AUTO_LINK_GRAPH CLEANUP(link_graph_free)

struct link_graph link_graph_of(const struct link_table *table);
void link_graph_free(struct link_graph *graph);
/* The switch's index, or -1. */
int link_graph_find(const struct link_graph *graph, uint64_t guid);
/* The switch of that name or GUID, or NULL. */
const struct link_switch *link_graph_named(const struct link_graph *graph, const char *text,
                                           struct error *error);
/* Each adds to `hosts`: those cabled to the switch or to one below it; a host link's own host, or
 * those below the link's lower switch. */
void link_hosts_below(const struct link_graph *graph, int index, struct hostlist *hosts);
void link_hosts_behind(const struct link_graph *graph, const struct link *link,
                       struct hostlist *hosts);
/* Whether that switch is the lower one of a link between switches, or lies below it. */
bool link_is_above(const struct link_graph *graph, const struct link *link, uint64_t guid);
/* Whether the switch at that end has two other links that work, to the tier at the far end. */
bool link_has_two_others(const struct link_graph *graph, const struct link *link, int end);
/* Whether, without it, each of its switches still has half its links to the other's tier. */
bool link_leaves_half(const struct link_graph *graph, const struct link *link);
/* A host list as a JSON string, in short form. */
json_t *link_hosts_json(struct hostlist *hosts);
