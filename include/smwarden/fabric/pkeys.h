/* Reading the P_Key tables of end ports. */
#pragma once

#include "smwarden/fabric/map.h"

enum {
    PKEYS_PER_BLOCK = SMP_DATA_SIZE / 2,
    PKEY_BLOCKS_READ = 8 /* of a table, from its start; adapters have four */
};

struct pkey_table {
    const struct map_port *port;                       /* set by the caller; NULL to pass it over */
    uint16_t keys[PKEY_BLOCKS_READ * PKEYS_PER_BLOCK]; /* without the empty entries */
    uint16_t at_index_0;
    size_t size, used; /* the first is zero if it was not read */
    bool is_set_up;    /* by an SM; if not, its keys are left from earlier, or from power-on */
};

/* Blocks. */
void pkeys_read(struct mad_port *port, const struct fabric_map *map, struct pkey_table *tables,
                size_t count);
