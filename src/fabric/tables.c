#include "smwarden/fabric/tables.h"

#include "smwarden/base/text.h"

#include <endian.h>

#define MAGIC "smwarden tables 1\n"

/* Rows are padded to this, so that a new host rarely shifts them. */
enum {
    ROW_STEP = 512,
    PORT_RECORD = 24,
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

static void allocate(struct fabric_tables *tables)
{
    tables->switch_guids = xcalloc(tables->switch_count, sizeof *tables->switch_guids);
    tables->routes = xcalloc(tables->switch_count, tables->lid_count);
    tables->ports = xcalloc(tables->port_count, sizeof *tables->ports);
}

static bool read_routes(struct mad_port *port, const struct map_switch *node, uint8_t *row,
                        size_t lid_count, struct error *error)
{
    size_t used = MIN((size_t)node->top_lid + 1, lid_count),
           blocks = (used + LFT_BLOCK - 1) / LFT_BLOCK;
    AUTO_FREE struct smp *smps = xcalloc(blocks, sizeof *smps);
    for (size_t i = 0; i < blocks; i++)
        smps[i] = smp_get(node->route, IB_ATTR_LINEARFORWTBL, i);
    if (!smp_call(port, smps) || smp_batch(port, smps + 1, blocks - 1) != blocks - 1)
        return FAIL(error, "switch " GUID_FORMAT " did not return its whole forwarding table",
                    node->guid);
    for (size_t i = 0; i < blocks; i++)
        memcpy(row + i * LFT_BLOCK, smps[i].data, LFT_BLOCK);
    memset(row + used, NO_ROUTE, lid_count - used);
    row[0] = NO_ROUTE;
    return true;
}

static uint32_t hash_partitions(const struct smp *block)
{
    uint32_t sum = 0;
    for (int i = 0; i < SMP_DATA_SIZE; i += 2) {
        uint32_t key = block->data[i] << 8 | block->data[i + 1];
        uint32_t mixed = key * 0x9e3779b1;
        sum += key & 0x7fff ? (mixed ^ mixed >> 15) * 0x85ebca6b : 0;
    }
    return block->outcome == MAD_ANSWERED ? sum | 1 : 0;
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
                .partitions = hash_partitions(&smps[i]),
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
    allocate(tables);
    for (size_t i = 0; i < tables->switch_count; i++)
        tables->switch_guids[i] = map->switches.items[i].guid;
    qsort(tables->switch_guids, tables->switch_count, sizeof(uint64_t), compare_guids);

    bool ok = map->whole || FAIL(error, "some switches did not answer");
    LIST_EACH(node, &map->switches)
        if (ok && !(abort && *abort))
            ok = read_routes(port, node, (uint8_t *)tables_routes(tables, node->guid),
                             tables->lid_count, error);
    if (ok)
        read_ports(port, map, abort, tables->ports);
    qsort(tables->ports, tables->port_count, sizeof *tables->ports, compare_guids);
    ok = ok && (!(abort && *abort) || FAIL(error, "the fabric changed meanwhile"));
    if (!ok)
        tables_free(tables);
    return ok;
}

static void put_u64(struct buf *out, uint64_t value)
{
    value = htobe64(value);
    buf_add(out, &value, sizeof value);
}

static uint64_t take_u64(const uint8_t **at)
{
    uint64_t value;
    memcpy(&value, *at, sizeof value);
    *at += sizeof value;
    return be64toh(value);
}

void tables_encode(const struct fabric_tables *tables, struct buf *out)
{
    buf_puts(out, MAGIC);
    put_u64(out,
            (uint64_t)tables->switch_count << 32 | tables->port_count << 16 | tables->lid_count);
    for (size_t i = 0; i < tables->switch_count; i++)
        put_u64(out, tables->switch_guids[i]);
    buf_add(out, tables->routes, tables->switch_count * tables->lid_count);
    for (const struct table_port *port = tables->ports; port < tables->ports + tables->port_count;
         port++) {
        put_u64(out, port->guid);
        put_u64(out, port->switch_guid);
        put_u64(out, (uint64_t)port->partitions << 32 | (uint32_t)port->lid << 16 | port->lmc << 8 |
                         port->switch_port);
    }
}

/* Each switch must deliver the LIDs that are cabled to it; a wiped or foreign table cannot. */
static bool check_last_hops(const struct fabric_tables *tables, struct error *error)
{
    size_t switches = 0;
    for (const struct table_port *port = tables->ports; port < tables->ports + tables->port_count;
         port++) {
        const uint8_t *row = tables_routes(tables, port->switch_guid);
        if (!tables->switch_count || !port->lid)
            continue;
        if (!row || port->lid >= tables->lid_count || row[port->lid] != port->switch_port)
            return FAIL(error, "switch " GUID_FORMAT " lacks the route to its LID %u",
                        port->switch_guid, port->lid);
        switches += !port->switch_port;
    }
    return switches == tables->switch_count || FAIL(error, "a switch has no LID");
}

bool tables_decode(const void *data, size_t size, struct fabric_tables *tables, struct error *error)
{
    *tables = (struct fabric_tables){0};
    size_t header = strlen(MAGIC) + sizeof(uint64_t);
    if (size < header || memcmp(data, MAGIC, strlen(MAGIC)) != 0)
        return FAIL(error, "the tables are empty or in an unknown format");
    const uint8_t *at = (const uint8_t *)data + strlen(MAGIC);
    uint64_t counts = take_u64(&at);
    size_t switches = counts >> 32, ports = counts >> 16 & 0xffff, lids = counts & 0xffff;
    if (!ports || lids > UNICAST_LIDS ||
        size != header + switches * (sizeof(uint64_t) + lids) + ports * PORT_RECORD)
        return FAIL(error, "the tables are cut short");
    *tables =
        (struct fabric_tables){.switch_count = switches, .port_count = ports, .lid_count = lids};
    allocate(tables);
    for (size_t i = 0; i < switches; i++)
        tables->switch_guids[i] = take_u64(&at);
    memcpy(tables->routes, at, switches * lids);
    at += switches * lids;
    for (struct table_port *port = tables->ports; port < tables->ports + ports; port++) {
        port->guid = take_u64(&at);
        port->switch_guid = take_u64(&at);
        uint64_t rest = take_u64(&at);
        port->partitions = rest >> 32;
        port->lid = rest >> 16;
        port->lmc = rest >> 8 & 7;
        port->switch_port = rest;
    }
    if (check_last_hops(tables, error))
        return true;
    tables_free(tables);
    return false;
}
