/* The agreed topology, reduced to what tells the sides of a split apart. */
#pragma once

#include "smwarden/fabric/map.h"

struct switch_weight {
    uint64_t guid;
    uint32_t weight; /* its end ports, itself included */
};

struct weights {
    struct switch_weight *items; /* ascending by GUID */
    size_t count;
};

struct weights weights_of(const struct fabric_map *map);
/* Whether the switches reached hold less than half of the weight. Of two equal halves, the one
 * with the lowest GUID counts as the larger. `reached` is NULL for the whole map. */
bool weights_minority(const struct weights *agreed, const struct fabric_map *map,
                      const bool *reached);
