/* The ways to cut a member off. Each blocks, and succeeds only once the result is confirmed. */
#pragma once

#include "smwarden/config/config.h"
#include "smwarden/core/evidence.h"
#include "smwarden/fabric/map.h"

/* Disables the switch port at `location`, unless anything but the end port `guid` is or was
 * cabled there. `map` is any recent one; the route is checked anew. Finding one can take long,
 * so `cancel` is heeded after that. */
bool fence_disable_port(struct mad_port *port, struct fabric_map *map, struct location location,
                        uint64_t guid, const atomic_bool *cancel, struct error *error);
/* Disables a switch port, whatever is cabled to it, by a route that does not use its link. `map`
 * must be fresh. */
bool fence_disable_link(struct mad_port *port, const struct fabric_map *map,
                        struct location location, struct error *error);
/* Enables it, if it is disabled. */
bool fence_enable_port(struct mad_port *port, struct fabric_map *map, struct location location,
                       struct error *error);

/* Appends what an agent reads on standard input, secrets included, but for the action. */
bool fence_agent_input(const struct fence_config *method, const struct member_config *target,
                       struct buf *input, struct error *error);
/* Runs the action "on" or "off", and then "status". Setting `*cancel`, which may be NULL, stops
 * the first. Errors never quote an option's value. */
bool fence_agent_run(const struct fence_config *method, const struct member_config *target, bool on,
                     const atomic_bool *cancel, struct error *error);
/* For fence_record.agent: tells methods apart by their agent and its options. */
uint32_t fence_agent_hash(const struct fence_config *method);
/* The method that set a fence by an agent, wherever in the list it stands now; or NULL. */
const struct fence_config *fence_agent_of(const struct config *config,
                                          const struct fence_record *fence, struct error *error);
