/* Which switches of a map can be reached now, and how. Costs about two MADs per switch, and
 * sends none into a link that is down, so it is quick just when links have failed. */
#pragma once

#include "smwarden/fabric/map.h"

struct switch_port {
    int at_switch, port;
};

struct survey {
    struct fabric_map *map;
    bool *reached;                /* by switch index */
    struct route *routes;         /* where reached */
    LIST(struct switch_port) cut; /* links that are down, towards switches not reached */
    bool mute;                    /* a link towards such a switch is up, and nothing answers */
    int64_t started;
};

/* Takes the map's word for everything, and sends nothing. */
void survey_assume(struct survey *survey, struct fabric_map *map);
/* Replaces `survey`, which holds a map, by a fresh one. Blocks. */
void survey_repeat(struct survey *survey, struct mad_port *port);
/* A route to the switch that enters it by another link, or the usual one if there is none. */
struct route survey_detour(const struct survey *survey, int at_switch);
void survey_free(struct survey *survey);
