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

/* The agreed topology, reduced to what tells the sides of a split apart. */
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
