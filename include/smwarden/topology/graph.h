/* The fabric as a graph. A reader adds nodes and links, then calls topo_finish, after which the
 * graph does not change and any number of threads may read it. */
#pragma once

#include "smwarden/base/error.h"
#include "smwarden/topology/notes.h"
#include "smwarden/topology/rate.h"
#include <stdatomic.h>

#define TOPO_MOST_NODES 200000
#define TOPO_MOST_PORTS 4000000 /* in a file, where a short line can claim hundreds */
#define TOPO_LAST_PORT 254
#define TOPO_LAST_LID 0xbfff
#define TOPO_LONGEST_DESCRIPTION 255

enum topo_kind {
    TOPO_SWITCH,
    TOPO_ADAPTER,
    TOPO_ROUTER,
    TOPO_AGGREGATOR, /* SHARP's engine inside a switch, which poses as an adapter */
    TOPO_KIND_COUNT,
};

/* A dump does not show a port's state. */
enum topo_state {
    TOPO_STATE_UNKNOWN,
    TOPO_INIT,
    TOPO_ARMED,
    TOPO_ACTIVE,
    TOPO_STATE_COUNT
};

/* A switch keeps its GUID and LID in port 0. */
struct topo_port {
    struct topo_node *peer; /* NULL if no link is up or, given a `state`, its far end is mute */
    uint64_t guid;
    struct topo_rate rate;
    uint16_t lid;
    uint8_t lmc, peer_port;
    uint8_t state;    /* enum topo_state */
    bool listed;      /* the source gave the link from this end too */
    bool is_member;   /* of the cluster, so that it may trade its LID with another */
    bool singled_out; /* in an accepted topology: an operator named this cable, or its host */
};

struct topo_node {
    uint64_t guid;
    enum topo_kind kind;
    uint32_t vendor_id, device_id;
    char *description; /* printable, with single spaces; never NULL */
    char *mapped_name; /* from the node-name map, or NULL */
    int64_t missed_ms; /* wall time; only in a graph from topo_absent, and 0 if unknown */
    bool described;    /* the source has a record of it, not just a neighbour's word */
    int port_count;
    struct topo_port *ports; /* 0 to port_count */

    /* Set by topo_finish. */
    size_t index;           /* in `nodes` */
    char *name;             /* passes text_is_name; unique among switches */
    struct topo_host *host; /* of an adapter with a usable name, otherwise NULL */
    int tier;               /* of a switch; 0 is a leaf */
    bool idle;              /* a switch that no path between hosts needs */
};

struct topo_host {
    const char *name;
    struct topo_node **adapters;
    size_t adapter_count;
};

struct topology {
    LIST(struct topo_node *) nodes;    /* by GUID, once finished */
    LIST(struct topo_node *) switches; /* by name */
    LIST(struct topo_node *) named;    /* the adapters of all hosts */
    LIST(struct topo_host) hosts;      /* by name */
    struct topo_notes notes;           /* what was odd about the source */
    bool incomplete;                   /* the source is cut short or damaged */
    struct topo_node **slots;          /* hash table by GUID */
    size_t slot_count;
    atomic_int references;
};

struct topo_name_map;

struct topology *topo_new(void);
struct topology *topo_ref(struct topology *topology);
/* Releases a reference. Both take NULL. */
void topo_free(struct topology *topology);
#define AUTO_TOPOLOGY CLEANUP(topo_free_indirect)
static inline void topo_free_indirect(struct topology **topology)
{
    topo_free(*topology);
}

/* Finds the node or adds it. NULL past TOPO_MOST_NODES. */
struct topo_node *topo_add(struct topology *topology, uint64_t guid, enum topo_kind kind);
void topo_describe(struct topo_node *node, const char *text, size_t length);
/* The port, which is added if need be; good until the node's next port is. */
struct topo_port *topo_add_port(struct topo_node *node, int number);
/* Records the link as seen from `node`. False, changing nothing, if either port already leads
 * elsewhere. */
bool topo_connect(struct topo_node *node, int port, struct topo_node *peer, int peer_port,
                  struct topo_rate rate);
/* Orders, names and ranks the nodes. `map` may be NULL. */
void topo_finish(struct topology *topology, const struct topo_name_map *map);

struct topo_node *topo_find(const struct topology *topology, uint64_t guid);
const struct topo_host *topo_find_host(const struct topology *topology, const char *name);
const struct topo_node *topo_find_switch(const struct topology *topology, const char *name);
/* The port that has this GUID, by linear search, or NULL. */
const struct topo_port *topo_find_port(const struct topology *topology, uint64_t guid);
size_t topo_count(const struct topology *topology, enum topo_kind kind);
const char *topo_kind_name(enum topo_kind kind);

/* The port that holds the GUID and LID for port `number`. */
static inline struct topo_port *topo_address(const struct topo_node *node, int number)
{
    return &node->ports[node->kind == TOPO_SWITCH ? 0 : number];
}

/* Whether the node sends and receives users' traffic. */
static inline bool topo_is_endpoint(const struct topo_node *node)
{
    return node->kind == TOPO_ADAPTER || node->kind == TOPO_ROUTER;
}

static inline int topo_port_number(const struct topo_node *node, const struct topo_port *port)
{
    return (int)(port - node->ports);
}

/* The first port after `port` that has a link, or NULL. */
static inline struct topo_port *topo_next_link(const struct topo_node *node, struct topo_port *port)
{
    while (++port <= node->ports + node->port_count)
        if (port->peer)
            return port;
    return NULL;
}

#define EACH_LINK(port, node)                                                \
    for (struct topo_port *port = topo_next_link(node, (node)->ports); port; \
         port = topo_next_link(node, port))
