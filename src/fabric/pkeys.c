#include "smwarden/fabric/pkeys.h"

enum {
    PORTS_PER_BATCH = 256,
    PARTITION = 0x7fff
};

static void take_blocks(const struct smp *blocks, struct pkey_table *table)
{
    for (size_t i = 0; i < table->size; i++) {
        const struct smp *block = &blocks[i / PKEYS_PER_BLOCK];
        const uint8_t *bytes = block->data + 2 * (i % PKEYS_PER_BLOCK);
        uint16_t key = bytes[0] << 8 | bytes[1];
        table->at_index_0 = i ? table->at_index_0 : key;
        if (block->outcome != MAD_ANSWERED)
            table->size = table->used = 0;
        else if (key & PARTITION)
            table->keys[table->used++] = key;
    }
}

static void read_batch(struct mad_port *port, const struct fabric_map *map,
                       struct pkey_table **tables, size_t count)
{
    AUTO_FREE struct smp *infos = xcalloc(count, sizeof *infos),
                         *blocks = xcalloc(count * PKEY_BLOCKS_READ, sizeof *blocks);
    size_t total = 0, firsts[PORTS_PER_BATCH];
    for (size_t i = 0; i < count; i++)
        infos[i] = smp_get(map_route_to(map, tables[i]->port), IB_ATTR_NODE_INFO, 0);
    smp_batch(port, infos, count);
    for (size_t i = 0; i < count; i++) {
        const struct map_port *seen = tables[i]->port;
        tables[i]->is_set_up = !seen->switch_port || seen->state == PORT_ACTIVE;
        if (infos[i].outcome == MAD_ANSWERED &&
            smp_field64(&infos[i], IB_NODE_PORT_GUID_F) == seen->guid)
            tables[i]->size =
                MIN(smp_field(&infos[i], IB_NODE_PARTITION_CAP_F), ARRAY_LEN(tables[i]->keys));
        firsts[i] = total;
        for (size_t block = 0; block * PKEYS_PER_BLOCK < tables[i]->size; block++)
            blocks[total++] = smp_get(infos[i].route, IB_ATTR_PKEY_TBL, block);
    }
    smp_batch(port, blocks, total);
    for (size_t i = 0; i < count; i++)
        take_blocks(blocks + firsts[i], tables[i]);
}

void pkeys_read(struct mad_port *port, const struct fabric_map *map, struct pkey_table *tables,
                size_t count)
{
    struct pkey_table *batch[PORTS_PER_BATCH];
    size_t gathered = 0;
    for (size_t i = 0; i < count; i++) {
        if (tables[i].port)
            batch[gathered++] = &tables[i];
        if (gathered == PORTS_PER_BATCH || (gathered && i + 1 == count)) {
            read_batch(port, map, batch, gathered);
            gathered = 0;
        }
    }
}
