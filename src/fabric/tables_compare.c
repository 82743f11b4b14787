#include "smwarden/fabric/tables.h"

struct comparison {
    const struct fabric_map *map;
    const uint8_t **before, **after; /* rows, by the map's switch index */
    size_t lid;
    struct table_changes changes;
};

static int old_exit(int at, void *context)
{
    const struct comparison *comparison = context;
    return comparison->before[at] ? comparison->before[at][comparison->lid] : NO_ROUTE;
}

static void compare_routes_to(struct comparison *comparison, size_t lid, uint64_t port)
{
    for (int at = 0; at < (int)comparison->map->switches.count; at++) {
        if (!comparison->before[at] || !comparison->after[at])
            continue;
        comparison->changes.compared++;
        if (comparison->before[at][lid] == comparison->after[at][lid])
            continue;
        comparison->lid = lid;
        const struct map_port *old_end = map_follow(comparison->map, at, old_exit, comparison);
        if (old_end && old_end->guid == port)
            comparison->changes.routes++;
        else
            comparison->changes.repaired++;
    }
}

struct table_changes tables_compare(const struct fabric_tables *before,
                                    const struct fabric_tables *after, const struct fabric_map *map)
{
    AUTO_FREE const uint8_t **old_rows = xcalloc(map->switches.count, sizeof *old_rows);
    AUTO_FREE const uint8_t **new_rows = xcalloc(map->switches.count, sizeof *new_rows);
    for (size_t i = 0; i < map->switches.count; i++) {
        old_rows[i] = tables_routes(before, map->switches.items[i].guid);
        new_rows[i] = tables_routes(after, map->switches.items[i].guid);
    }
    struct comparison comparison = {.map = map, .before = old_rows, .after = new_rows};
    size_t lid_count = MIN(before->lid_count, after->lid_count);
    for (const struct table_port *now = after->ports; now < after->ports + after->port_count;
         now++) {
        const struct table_port *then = tables_port(before, now->guid);
        if (!then || !then->lid || !now->lid)
            continue;
        comparison.changes.lids += then->lid != now->lid;
        comparison.changes.partitions +=
            then->partitions && now->partitions && then->partitions != now->partitions;
        size_t end = MIN(now->lid + ((size_t)1 << MIN(then->lmc, now->lmc)), lid_count);
        for (size_t lid = now->lid; then->lid == now->lid && lid < end; lid++)
            compare_routes_to(&comparison, lid, now->guid);
    }
    return comparison.changes;
}
