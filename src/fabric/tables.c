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

bool tables_read_switch(struct mad_port *port, struct route route, size_t lid_count, uint8_t *row)
{
    size_t blocks = (lid_count + LFT_BLOCK - 1) / LFT_BLOCK;
    AUTO_FREE struct smp *smps = xcalloc(blocks, sizeof *smps);
    for (size_t i = 0; i < blocks; i++)
        smps[i] = smp_get(route, IB_ATTR_LINEARFORWTBL, i);
    /* One question first, so that a switch that has gone costs one timeout and not hundreds. */
    if (!smp_call(port, smps) || smp_batch(port, smps + 1, blocks - 1) != blocks - 1)
        return false;
    for (size_t lid = 0; lid < lid_count; lid += LFT_BLOCK)
        memcpy(row + lid, smps[lid / LFT_BLOCK].data, MIN(lid_count - lid, LFT_BLOCK));
    return true;
}

static bool read_routes(struct mad_port *port, const struct map_switch *node, uint8_t *row,
                        size_t lid_count, struct error *error)
{
    memset(row, NO_ROUTE, lid_count);
    if (!tables_read_switch(port, node->route, MIN((size_t)node->top_lid + 1, lid_count), row))
        return FAIL(error, "switch " GUID_FORMAT " did not return its whole forwarding table",
                    node->guid);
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
    tables_allocate(tables);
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
