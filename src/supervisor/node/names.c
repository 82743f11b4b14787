/* The fabric in an operator's words. */
#include "smwarden/topology/names.h"
#include "smwarden/inventory/inventory.h"
#include "smwarden/supervisor/node.h"

#include <stdio.h>

/* For a switch that the inventory has yet to take in. The caller frees it. */
static char *name_by_walk(const struct fabric_map *map, uint64_t guid)
{
    int index = map ? map_find_switch(map, guid) : -1;
    const char *description = index >= 0 ? map->switches.items[index].description : "";
    /* Unmanaged switches of one model all have the same description. */
    for (size_t i = 0; *description && i < map->switches.count; i++)
        if ((int)i != index && text_equal(map->switches.items[i].description, description))
            description = "";
    return topo_switch_name(guid, description);
}

struct short_text node_place(const struct node *node, struct location location)
{
    struct short_text place = {"unknown"};
    if (!location.switch_guid)
        return place;
    const struct topo_node *known = inventory_find(node->inventory, location.switch_guid);
    AUTO_FREE char *name =
        known ? xstrdup(known->name) : name_by_walk(node->map, location.switch_guid);
    snprintf(place.text, sizeof place.text, "%s/%d", name, location.port);
    return place;
}
