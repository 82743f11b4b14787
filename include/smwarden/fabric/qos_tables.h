/* Reads SL2VL and VL arbitration tables back from the fabric. */
#pragma once

#include "smwarden/fabric/map.h"
#include "smwarden/qos/survey.h"

/* Appends every port of the map that carries data; about five MADs each. A switch has an SL2VL
 * table for each pair of ports: all are read if `all_pairs`, and else one for each output port.
 * Blocks. The caller frees survey->items. */
void qos_tables_read(struct mad_port *port, const struct fabric_map *map, bool all_pairs,
                     const atomic_bool *abort, struct qos_survey *survey);
