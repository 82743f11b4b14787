#include "smwarden/links/pairs.h"

#include "smwarden/base/hostlist.h"
#include "smwarden/links/graph.h"

#include <strings.h>

typedef LIST(struct path_end) path_ends;

static struct path_end end_of_adapter(const struct fabric_map *map, const struct link *link)
{
    const struct map_port *port = map_find_port(map, link->ends[1].guid);
    return (struct path_end){link_end_name(&link->ends[1]), link, port, port ? port->lid : 0};
}

static struct path_end end_at(const struct link_table *table, const struct fabric_map *map,
                              const struct map_port *port)
{
    struct path_end end = {.port = port, .lid = port->lid};
    TEXT_COPY(end.name.text, text_guid(port->guid).text);
    LIST_EACH(link, table)
        for (const struct link_end *each = link->ends; each < link->ends + 2; each++) {
            if (each->is_switch && each->guid == port->node_guid)
                TEXT_COPY(end.name.text, each->name);
            else if (!each->is_switch && each->guid == port->guid)
                return end_of_adapter(map, link);
        }
    return end;
}

static void find_by_name(const struct link_table *table, const struct fabric_map *map,
                         const char *text, path_ends *ends)
{
    uint64_t guid = 0;
    text_to_guid(text, &guid);
    LIST_EACH(link, table) {
        const struct link_end *far = &link->ends[1];
        if (!far->is_switch && far->guid &&
            (far->guid == guid || (*link->host && host_is_same(link->host, text)) ||
             strcasecmp(far->name, text) == 0 || strcasecmp(link_end_name(far).text, text) == 0))
            *LIST_ADD(ends) = end_of_adapter(map, link);
    }
    if (ends->count)
        return;
    AUTO_LINK_GRAPH struct link_graph graph = link_graph_of(table);
    const struct link_switch *node = link_graph_named(&graph, text, NULL);
    LIST_EACH(port, &map->ports)
        if (port->node_guid == (node ? node->guid : guid))
            *LIST_ADD(ends) = end_at(table, map, port);
    if (node && !ends->count)
        TEXT_COPY(LIST_ADD(ends)->name.text, node->any_end->name);
}

static void find_by_lid(const struct link_table *table, const struct fabric_map *map,
                        const char *text, path_ends *ends)
{
    uint64_t lid;
    text += strncasecmp(text, "lid", strlen("lid")) == 0 ? strlen("lid") : 0;
    if (!text_to_u64(text + strspn(text, " :"), &lid))
        return;
    LIST_EACH(port, &map->ports)
        if (port->lid && lid >= port->lid && lid < port->lid + (1u << port->lmc)) {
            struct path_end *end = LIST_ADD(ends);
            *end = end_at(table, map, port);
            end->lid = (uint16_t)lid;
        }
}

static int compare_ends(const void *a, const void *b)
{
    return hostlist_compare(((const struct path_end *)a)->name.text,
                            ((const struct path_end *)b)->name.text);
}

static bool find_ends(const struct link_table *table, const struct fabric_map *map,
                      const char *given, path_ends *ends, struct error *error)
{
    AUTO_FREE char *copy = xstrdup(given);
    const char *text = text_trim(copy);
    find_by_name(table, map, text, ends);
    if (!ends->count)
        find_by_lid(table, map, text, ends);
    LIST_SORT(ends, compare_ends);
    return ends->count ||
           FAIL(error, "no host, adapter or switch has the name, GUID or LID \"%.80s\"", text);
}

/* Such as " mlx5_0/1". */
static const char *rail_of(const struct path_end *end)
{
    return strchr(end->name.text, ' ') ?: "";
}

static const struct path_end *partner_of(const struct path_end *end, size_t index,
                                         const path_ends *others)
{
    LIST_EACH(other, others)
        if (text_equal(rail_of(other), rail_of(end)))
            return other;
    return &others->items[index % others->count];
}

bool link_find_pairs(const struct link_table *table, const struct fabric_map *map, const char *from,
                     const char *to, struct path_pairs *pairs, struct error *error)
{
    path_ends sides[2] = {0};
    bool found = find_ends(table, map, from, &sides[0], error) &&
                 find_ends(table, map, to, &sides[1], error);
    int more = sides[1].count > sides[0].count;
    for (size_t i = 0; found && i < sides[more].count; i++) {
        struct path_pair *pair = LIST_ADD(pairs);
        pair->ends[more] = sides[more].items[i];
        pair->ends[!more] = *partner_of(&pair->ends[more], i, &sides[!more]);
    }
    free(sides[0].items);
    free(sides[1].items);
    return found;
}
