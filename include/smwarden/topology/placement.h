/* Where hosts stand, as another source than the fabric tells it. Each line of the text is
 *     hosts=HOSTLIST tiers=LEAF,SPINE,... domain=NAME
 * of which the last two are optional. */
#pragma once

#include "smwarden/topology/hierarchy.h"

#define TOPO_MOST_TIERS 8
#define TOPO_NO_PLACE "no-topology"

struct topo_placement {
    LIST(struct topo_place {
        char *name;
        int tier;
        size_t parent; /* an index, or SIZE_MAX */
        size_t line;
    })
    places;
    struct hostlist hosts;
    LIST(size_t) leaves; /* each host's index in `places` */
    json_t *domains;     /* as topo_domains_update keeps them */
};

#define AUTO_PLACEMENT CLEANUP(topo_placement_free)

/* Whether the text is meant as this format. */
bool topo_is_placement(const char *text);
/* Overwrites `text`. Free the placement whether or not this succeeds. */
bool topo_placement_parse(char *text, struct topo_placement *placement, struct error *error);
void topo_placement_free(struct topo_placement *placement);
/* As topo_hierarchy_build, with a name for each of placement->hosts. */
void topo_placement_hierarchy(const struct topo_placement *placement, const char *const *names,
                              struct topo_hierarchy *hierarchy);
/* A fabric with a switch for each place, and invented GUIDs and ports. Fails if a switch would
 * need too many ports. */
struct topology *topo_placement_graph(const struct topo_placement *placement, struct error *error);
