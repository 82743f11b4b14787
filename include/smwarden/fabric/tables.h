/* What an SM has programmed, read back from the fabric: forwarding tables, LIDs and P_Keys. */
#pragma once

#include "smwarden/base/buf.h"
#include "smwarden/fabric/map.h"

enum {
    NO_ROUTE = 0xff,
    LFT_BLOCK = 64,
    UNICAST_LIDS = 0xc000
};

struct table_port {
    uint64_t guid, switch_guid;
    uint32_t partitions; /* tables_hash_keys of its first block, made odd; zero if unread */
    uint16_t lid;
    uint8_t lmc, switch_port;
};

struct fabric_tables {
    size_t switch_count, port_count;
    size_t lid_count;         /* entries per switch */
    uint64_t *switch_guids;   /* ascending */
    uint8_t *routes;          /* switch i sends LID n to port routes[i * lid_count + n] */
    struct table_port *ports; /* ascending by GUID */
};

/* Reads everything, or fails: a part is worse than nothing. `abort` may be NULL. */
bool tables_read(struct mad_port *port, const struct fabric_map *map, const atomic_bool *abort,
                 struct fabric_tables *tables, struct error *error);
/* How many entries of its forwarding table a switch uses. */
static inline size_t tables_lid_count(const struct map_switch *node)
{
    return MIN((size_t)node->top_lid + 1, UNICAST_LIDS);
}

/* Reads those entries of the map's switch i into rows[i], and sets read[i] if all came. Stops
 * once a whole batch of switches is silent. */
void tables_read_routes(struct mad_port *port, const struct fabric_map *map,
                        const atomic_bool *abort, uint8_t *const *rows, bool *read);

struct route_trace {
    struct location hops[ROUTE_MAX_HOPS]; /* each switch and its exit, or zero for none */
    int count;
    enum trace_end {
        TRACE_ARRIVES,
        /* Each of these is said of the last hop. */
        TRACE_SILENT,
        TRACE_NO_ENTRY,
        TRACE_INACTIVE,
        TRACE_LOOPS,
        TRACE_ASTRAY, /* it leads to another port, or to nothing that the map knows */
    } end;
};

/* Follows the switches as they are now, over Active links, from the map's switch `index` to the
 * LID. Two MADs for each hop. */
struct route_trace tables_trace(struct mad_port *port, const struct fabric_map *map, int index,
                                uint16_t lid);

static inline bool tables_lead_to(struct mad_port *port, const struct fabric_map *map, int index,
                                  uint16_t lid)
{
    return tables_trace(port, map, index, lid).end == TRACE_ARRIVES;
}

/* Whether the switch sends some LID out of that port, or that cannot be read. `spared` is by LID,
 * or NULL. */
bool tables_leave_by(struct mad_port *port, const struct map_switch *node, int number,
                     const bool *spared);
/* Whether some multicast group's tree has the link at that port of the map's switch `index`, or
 * that cannot be read. */
bool tables_groups_cross(struct mad_port *port, const struct fabric_map *map, int index,
                         int number);
/* Gives the arrays the sizes that the counts say. */
void tables_allocate(struct fabric_tables *tables);
void tables_free(struct fabric_tables *tables);
/* The switch's `lid_count` entries, or NULL. */
const uint8_t *tables_routes(const struct fabric_tables *tables, uint64_t switch_guid);
const struct table_port *tables_port(const struct fabric_tables *tables, uint64_t guid);

/* The sum of tables_hash_key over a block of P_Keys, so that their order does not count. */
uint32_t tables_hash_keys(const struct smp *block);
uint32_t tables_hash_key(uint16_t key);

/* The same tables always give the same bytes, and a small change moves few of them. */
void tables_encode(const struct fabric_tables *tables, struct buf *out);
/* Refuses tables that are cut short, or in which a switch lacks the route to its own LID. */
bool tables_decode(const void *data, size_t size, struct fabric_tables *tables,
                   struct error *error);
/* As tables_decode, but the routes stay in `data`, and must not be changed. */
bool tables_open(const void *data, size_t size, struct fabric_tables *tables, struct error *error);
void tables_close(struct fabric_tables *tables);

/* Counted over the switches and ports that both have. */
struct table_changes {
    size_t lids, partitions;
    size_t routes;   /* entries that moved although the old one still led to its port */
    size_t repaired; /* entries that moved because the old one no longer did */
    size_t compared; /* entries */
};

/* `map` is the fabric from which `after` was read. */
struct table_changes tables_compare(const struct fabric_tables *before,
                                    const struct fabric_tables *after,
                                    const struct fabric_map *map);
