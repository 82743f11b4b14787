/* The ways to cut a member off. Each blocks, and succeeds only once the result is confirmed. */
#pragma once

#include "smwarden/config/config.h"
#include "smwarden/fabric/map.h"

/* Disables the switch port at `location`, unless anything but the end port `guid` is or was
 * cabled there. `map` is any recent one; the route is checked anew. */
bool fence_disable_port(struct mad_port *port, struct fabric_map *map, struct location location,
                        uint64_t guid, struct error *error);
/* Enables it, if it is disabled. */
bool fence_enable_port(struct mad_port *port, struct fabric_map *map, struct location location,
                       struct error *error);

struct fence_agent {
    char *program, *input; /* the input holds secrets */
    int64_t timeout;
};

/* Gathers the options for that target. It needs no configuration afterwards. */
bool fence_agent_prepare(struct fence_agent *agent, const struct fence_config *method,
                         const struct member_config *target, struct error *error);
/* Runs the action "on" or "off", and then "status". Errors never quote an option's value. */
bool fence_agent_run(const struct fence_agent *agent, bool on, struct error *error);
void fence_agent_free(struct fence_agent *agent);
