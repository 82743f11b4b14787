#include "smwarden/qos/routing.h"

#include "smwarden/base/mem.h"

#include <strings.h>

static const struct {
    const char *name;
    enum qos_routing routing;
} engines[] = {
    {"minhop", ROUTING_PLAIN},     {"updn", ROUTING_PLAIN},     {"dnup", ROUTING_PLAIN},
    {"ftree", ROUTING_PLAIN},      {"dor", ROUTING_PLAIN},      {"sssp", ROUTING_PLAIN},
    {"file", ROUTING_PLAIN},       {"ar_updn", ROUTING_PLAIN},  {"ar_ftree", ROUTING_PLAIN},
    {"torus-2QoS", ROUTING_TORUS}, {"dfp", ROUTING_DRAGONFLY},  {"dfp2", ROUTING_DRAGONFLY},
    {"lash", ROUTING_OWNS_SL},     {"dfsssp", ROUTING_OWNS_SL},
};

enum qos_routing qos_routing_of(const char *engine, int nue_lanes)
{
    if (strcasecmp(engine, "nue") == 0)
        return nue_lanes == 1 ? ROUTING_PLAIN : ROUTING_OWNS_SL;
    for (size_t i = 0; i < ARRAY_LEN(engines); i++)
        if (strcasecmp(engine, engines[i].name) == 0)
            return engines[i].routing;
    return ROUTING_UNFAMILIAR;
}

bool qos_routing_allows_colors(enum qos_routing routing)
{
    return routing != ROUTING_OWNS_SL && routing != ROUTING_UNFAMILIAR;
}
