#include "smwarden/fabric/tables.h"

#include "smwarden/base/text.h"

/* Rows are padded to this, so that a new host rarely shifts them. */
enum {
    ROW_STEP = 512,
    BATCH = 256
};

static int compare_guids(const void *a, const void *b)
{
    uint64_t first = *(const uint64_t *)a, second = *(const uint64_t *)b;
    return (first > second) - (first < second);
}

void tables_free(struct fabric_tables *tables)
{
    free(tables->switch_guids);
    free(tables->routes);
    free(tables->ports);
    *tables = (struct fabric_tables){0};
}

const uint8_t *tables_routes(const struct fabric_tables *tables, uint64_t switch_guid)
{
    const uint64_t *found = bsearch(&switch_guid, tables->switch_guids, tables->switch_count,
                                    sizeof switch_guid, compare_guids);
    return found ? tables->routes + (found - tables->switch_guids) * tables->lid_count : NULL;
}

const struct table_port *tables_port(const struct fabric_tables *tables, uint64_t guid)
{
    return bsearch(&guid, tables->ports, tables->port_count, sizeof *tables->ports, compare_guids);
}

void tables_allocate(struct fabric_tables *tables)
{
    tables->switch_guids = xcalloc(tables->switch_count, sizeof *tables->switch_guids);
    tables->routes = xcalloc(tables->switch_count, tables->lid_count);
    tables->ports = xcalloc(tables->port_count, sizeof *tables->ports);
}

static size_t blocks_of(const struct map_switch *node)
{
    return (tables_lid_count(node) + LFT_BLOCK - 1) / LFT_BLOCK;
}

static bool take_blocks(const struct smp *blocks, size_t lid_count, uint8_t *row)
{
    for (size_t lid = 0; lid < lid_count; lid += LFT_BLOCK, blocks++) {
        if (blocks->outcome != MAD_ANSWERED)
            return false;
        memcpy(row + lid, blocks->data, MIN(lid_count - lid, LFT_BLOCK));
    }
    return true;
}

/* False if none of them was read. */
static bool read_switches(struct mad_port *port, const struct map_switch *nodes, size_t count,
                          uint8_t *const *rows, bool *read)
{
    size_t blocks = 0;
    for (size_t i = 0; i < count; i++)
        blocks += blocks_of(&nodes[i]);
    AUTO_FREE struct smp *smps = xcalloc(blocks, sizeof *smps);
    for (size_t i = 0, next = 0; i < count; i++)
        for (size_t block = 0; block < blocks_of(&nodes[i]); block++)
            smps[next++] = smp_get(nodes[i].route, IB_ATTR_LINEARFORWTBL, block);
    size_t answered = smp_batch(port, smps, blocks);
    for (size_t i = 0, first = 0; i < count; first += blocks_of(&nodes[i++]))
        read[i] = take_blocks(smps + first, tables_lid_count(&nodes[i]), rows[i]);
    return answered > 0;
}

void tables_read_routes(struct mad_port *port, const struct fabric_map *map,
                        const atomic_bool *abort, uint8_t *const *rows, bool *read)
{
    for (size_t i = 0; i < map->switches.count && !(abort && *abort); i += SWITCHES_PER_BATCH)
        if (!read_switches(port, map->switches.items + i,
                           MIN(map->switches.count - i, SWITCHES_PER_BATCH), rows + i, read + i))
            return;
}

bool tables_leave_by(struct mad_port *port, const struct map_switch *node, int number,
                     const bool *spared)
{
    AUTO_FREE uint8_t *row = xcalloc(tables_lid_count(node), 1);
    bool is_read = false, leaves = false;
    read_switches(port, node, 1, &row, &is_read);
    for (size_t lid = 1; lid < tables_lid_count(node); lid++)
        leaves |= row[lid] == number && !(spared && spared[lid]);
    return leaves || !is_read;
}

struct live_route {
    struct mad_port *port;
    const struct fabric_map *map;
    uint16_t lid;
    struct route_trace *trace;
};

static enum trace_end try_exit(const struct live_route *live, const struct map_switch *node,
                               int *exit)
{
    struct smp block = smp_get(node->route, IB_ATTR_LINEARFORWTBL, live->lid / LFT_BLOCK);
    if (live->lid > node->top_lid)
        return TRACE_NO_ENTRY;
    if (!smp_call(live->port, &block))
        return TRACE_SILENT;
    if (block.data[live->lid % LFT_BLOCK] > node->port_count)
        return TRACE_NO_ENTRY;
    *exit = block.data[live->lid % LFT_BLOCK];
    struct smp info = smp_get(node->route, IB_ATTR_PORT_INFO, *exit);
    if (*exit && !smp_call(live->port, &info))
        return TRACE_SILENT;
    return !*exit || smp_field(&info, IB_PORT_STATE_F) == PORT_ACTIVE ? TRACE_ASTRAY
                                                                      : TRACE_INACTIVE;
}

static int active_exit(int at, void *context)
{
    const struct live_route *live = context;
    struct route_trace *trace = live->trace;
    const struct map_switch *node = &live->map->switches.items[at];
    for (int hop = 0; hop < trace->count; hop++)
        if (trace->hops[hop].switch_guid == node->guid)
            return trace->end = TRACE_LOOPS, NO_ROUTE;
    struct location *hop = &trace->hops[trace->count++];
    hop->switch_guid = node->guid;
    trace->end = try_exit(live, node, &hop->port);
    return trace->end == TRACE_ASTRAY ? hop->port : NO_ROUTE;
}

struct route_trace tables_trace(struct mad_port *port, const struct fabric_map *map, int index,
                                uint16_t lid)
{
    struct route_trace trace = {.end = TRACE_ASTRAY};
    const struct map_port *end =
        map_follow(map, index, active_exit, &(struct live_route){port, map, lid, &trace});
    if (end && lid >= end->lid && lid < end->lid + (1 << end->lmc))
        trace.end = TRACE_ARRIVES;
    return trace;
}

static bool read_routes(struct mad_port *port, const struct fabric_map *map,
                        const atomic_bool *abort, struct fabric_tables *tables, struct error *error)
{
    AUTO_FREE uint8_t **rows = xcalloc(map->switches.count, sizeof *rows);
    AUTO_FREE bool *read = xcalloc(map->switches.count, sizeof *read);
    memset(tables->routes, NO_ROUTE, tables->switch_count * tables->lid_count);
    for (size_t i = 0; i < map->switches.count; i++)
        rows[i] = (uint8_t *)tables_routes(tables, map->switches.items[i].guid);
    tables_read_routes(port, map, abort, rows, read);
    for (size_t i = 0; i < map->switches.count && !(abort && *abort); i++) {
        if (!read[i])
            return FAIL(error, "switch " GUID_FORMAT " did not return its whole forwarding table",
                        map->switches.items[i].guid);
        rows[i][0] = NO_ROUTE;
    }
    return true;
}

uint32_t tables_hash_key(uint16_t key)
{
    uint32_t mixed = key * 0x9e3779b1;
    return key & 0x7fff ? (mixed ^ mixed >> 15) * 0x85ebca6b : 0;
}

uint32_t tables_hash_keys(const struct smp *block)
{
    uint32_t sum = 0;
    for (int i = 0; i < SMP_DATA_SIZE && block->outcome == MAD_ANSWERED; i += 2)
        sum += tables_hash_key(block->data[i] << 8 | block->data[i + 1]);
    return sum;
}

static void read_ports(struct mad_port *port, const struct fabric_map *map,
                       const atomic_bool *abort, struct table_port *out)
{
    AUTO_FREE struct smp *smps = xcalloc(BATCH, sizeof *smps);
    for (size_t first = 0; first < map->ports.count && !(abort && *abort); first += BATCH) {
        size_t count = MIN(map->ports.count - first, BATCH);
        const struct map_port *ports = map->ports.items + first;
        for (size_t i = 0; i < count; i++)
            smps[i] = smp_get(map_route_to(map, &ports[i]), IB_ATTR_PKEY_TBL, 0);
        smp_batch(port, smps, count);
        for (size_t i = 0; i < count; i++) {
            /* A port that the SM has not brought up may still carry a LID from long ago. */
            bool configured = !ports[i].switch_port || ports[i].state == PORT_ACTIVE;
            out[first + i] = (struct table_port){
                .guid = ports[i].guid,
                .switch_guid =
                    ports[i].at_switch < 0 ? 0 : map->switches.items[ports[i].at_switch].guid,
                .partitions = smps[i].outcome == MAD_ANSWERED ? tables_hash_keys(&smps[i]) | 1 : 0,
                .lid = configured ? ports[i].lid : 0,
                .lmc = ports[i].lmc,
                .switch_port = ports[i].switch_port,
            };
        }
    }
}

bool tables_read(struct mad_port *port, const struct fabric_map *map, const atomic_bool *abort,
                 struct fabric_tables *tables, struct error *error)
{
    *tables =
        (struct fabric_tables){.switch_count = map->switches.count, .port_count = map->ports.count};
    LIST_EACH(node, &map->switches)
        tables->lid_count =
            MAX(tables->lid_count,
                MIN((size_t)(node->top_lid / ROW_STEP + 1) * ROW_STEP, UNICAST_LIDS));
    tables_allocate(tables);
    for (size_t i = 0; i < tables->switch_count; i++)
        tables->switch_guids[i] = map->switches.items[i].guid;
    qsort(tables->switch_guids, tables->switch_count, sizeof(uint64_t), compare_guids);

    bool ok = map->whole ? read_routes(port, map, abort, tables, error)
                         : FAIL(error, "some switches did not answer");
    if (ok)
        read_ports(port, map, abort, tables->ports);
    qsort(tables->ports, tables->port_count, sizeof *tables->ports, compare_guids);
    ok = ok && (!(abort && *abort) || FAIL(error, "the fabric changed meanwhile"));
    if (!ok)
        tables_free(tables);
    return ok;
}
