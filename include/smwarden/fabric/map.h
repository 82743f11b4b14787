/* The fabric as one port sees it by directed routes, which need no SM: every switch, link and
 * end port, and the way to each. A map never changes once made, so threads may share it. */
#pragma once

#include "smwarden/bridge/table.h"
#include "smwarden/fabric/mad.h"
#include "smwarden/topology/rate.h"

#include <stdatomic.h>

/* PortInfo's PortState, PortPhysicalState and CapabilityMask. */
enum {
    PORT_DOWN = 1,
    PORT_INIT,
    PORT_ARMED,
    PORT_ACTIVE
};
enum {
    PHYS_POLLING = 2,
    PHYS_DISABLED = 3,
    PHYS_LINK_UP = 5
};
enum {
    CAPABILITY_IS_SM = 1 << 1,
    CAPABILITY_SL_MAPPING = 1 << 6,
    CAPABILITY_EXTENDED_SPEEDS = 1 << 14,
    CAPABILITY_MASK_2 = 1 << 15
};

/* What is cabled to one switch port. */
struct map_link {
    int to_switch; /* an index into `switches`, or -1 */
    int to_port;   /* an index into `ports`, or -1 */
    uint8_t far_port, state;
    bool is_disabled;
    uint8_t mtu; /* the code of the largest that this end can carry */
    struct topo_rate rate;
};

struct map_switch {
    uint64_t guid;
    struct route route;
    char description[SMP_DATA_SIZE + 1]; /* printable */
    int port_count;
    struct map_link *links;         /* by port number, 1 to port_count */
    uint16_t top_lid, lid_capacity; /* of its linear forwarding table */
};

/* A port with a LID: an adapter's or router's, or a switch's port 0. */
struct map_port {
    uint64_t guid, node_guid;
    uint32_t vendor_id;
    uint16_t device_id;
    uint8_t node_ports;
    int at_switch;       /* an index into `switches`; -1 on a subnet without switches */
    uint8_t switch_port; /* 0 for the switch itself */
    uint8_t number;      /* on its own node */
    uint8_t node_type;   /* IB_NODE_* */
    uint8_t lmc, state;
    uint8_t mtu; /* as in struct map_link */
    uint16_t lid;
    uint32_t capabilities;   /* CapabilityMask */
    uint16_t capabilities_2; /* zero if it has none */
    struct topo_rate rate;   /* FDR10 shows as QDR */
    bool is_sm;
};

struct fabric_map {
    LIST(struct map_switch) switches; /* nearest first */
    LIST(struct map_port) ports;      /* the local port first */
    int mute_links;                   /* up, but nothing answered beyond them */
    bool whole;                       /* every switch that was found answered throughout */
    int64_t started, finished;        /* on clock_ms() */
    atomic_int references;
};

/* Where a port is cabled; zero if that is not known. */
struct location {
    uint64_t switch_guid;
    int port;
};

/* Walks the fabric: about three MADs per adapter. Gives up early, with `whole` false, once
 * `*abort` (which may be NULL) is set. With the link down, the map holds the local port alone;
 * it is NULL if even that does not answer. */
struct fabric_map *map_walk(struct mad_port *port, const atomic_bool *abort);
struct fabric_map *map_ref(struct fabric_map *map);
void map_unref(struct fabric_map *map);

/* Whether the walk got beyond the local port. `map` may be NULL. */
static inline bool map_is_of_fabric(const struct fabric_map *map)
{
    return map && map->ports.count > 1;
}

const struct map_port *map_find_port(const struct fabric_map *map, uint64_t guid);
/* The switch's index, or -1. */
int map_find_switch(const struct fabric_map *map, uint64_t guid);
struct route map_route_to(const struct fabric_map *map, const struct map_port *port);
/* A route to that port's switch that does not use the port's link. False if there is none. */
bool map_route_around(const struct fabric_map *map, struct location location, struct route *route);
/* The port by which the map's switch `at` sends the packets in question; any other number for none.
 */
typedef int map_exit_fn(int at, void *context);
/* Follows them from that switch, and gives the port that they reach; NULL if they are dropped or go
 * round. */
const struct map_port *map_follow(const struct fabric_map *map, int at, map_exit_fn *exit_of,
                                  void *context);
/* `port` may be NULL. */
struct location map_location(const struct fabric_map *map, const struct map_port *port);
/* What a port with that MTU and rate can carry, as the SA counts it; zero if that is not known. */
path_capacity map_capacity(uint8_t mtu, struct topo_rate rate);
/* Equal for two maps with the same switches, links between them, and SM ports. */
uint32_t map_outline(const struct fabric_map *map);

/* Reads a node's description, made printable; empty if it does not answer. */
void read_description(struct mad_port *port, struct route route,
                      char description[SMP_DATA_SIZE + 1]);
