#include "smwarden/fabric/weights.h"

static int compare_weights(const void *a, const void *b)
{
    uint64_t first = ((const struct switch_weight *)a)->guid,
             second = ((const struct switch_weight *)b)->guid;
    return (first > second) - (first < second);
}

struct weights weights_of(const struct fabric_map *map)
{
    struct weights weights = {xcalloc(map->switches.count, sizeof *weights.items),
                              map->switches.count};
    for (size_t i = 0; i < weights.count; i++)
        weights.items[i].guid = map->switches.items[i].guid;
    LIST_EACH(port, &map->ports)
        if (port->at_switch >= 0)
            weights.items[port->at_switch].weight++;
    qsort(weights.items, weights.count, sizeof *weights.items, compare_weights);
    return weights;
}

bool weights_minority(const struct weights *agreed, const struct fabric_map *map,
                      const bool *reached)
{
    uint64_t total = 0, ours = 0;
    bool have_lowest = false;
    for (size_t i = 0; i < agreed->count; i++)
        total += agreed->items[i].weight;
    for (size_t i = 0; i < map->switches.count && agreed->count; i++) {
        struct switch_weight key = {.guid = map->switches.items[i].guid};
        const struct switch_weight *found =
            bsearch(&key, agreed->items, agreed->count, sizeof key, compare_weights);
        if (found && (!reached || reached[i])) {
            ours += found->weight;
            have_lowest |= found == agreed->items;
        }
    }
    return total && (2 * ours < total || (2 * ours == total && !have_lowest));
}
