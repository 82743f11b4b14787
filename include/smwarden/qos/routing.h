/* What each routing engine does with service levels. */
#pragma once

#include <stdbool.h>

enum qos_routing {
    ROUTING_PLAIN,     /* any SL may take any lane */
    ROUTING_TORUS,     /* SL bit 3 is free; the rest, and SL2VL, are the engine's */
    ROUTING_DRAGONFLY, /* the SL is free; SL2VL is the engine's, with several lanes per SL */
    ROUTING_OWNS_SL,   /* each path's SL prevents deadlock */
    ROUTING_UNFAMILIAR
};

enum {
    TORUS_QOS_BIT = 8,
    WHOLE_SL = 15
};

/* `nue_lanes` is OpenSM's nue_max_num_vls. */
enum qos_routing qos_routing_of(const char *engine, int nue_lanes);
/* Whether recoloring is possible at all. */
bool qos_routing_allows_colors(enum qos_routing routing);
