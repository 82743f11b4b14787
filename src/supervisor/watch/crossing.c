/* OpenSM takes a switch's table for what it last wrote there. Since members trade LIDs, another
 * writer can leave the SM's LID leading to the wrong member: a second master that came and went
 * unseen, or a member that stalled in the middle of a move. No sweep would notice, so we look. */
#include "state.h"

#include "smwarden/fabric/tables.h"

enum {
    LOOK_EVERY_MS = 10000,
    /* A sweep under way may be changing just those entries, so it takes two looks. */
    LOOK_AGAIN_MS = 1000,
    REST_AFTER_FINDING_MS = 60000,
};

struct look {
    struct watch *watch;
    struct fabric_map *map;
    struct config *config;
    int64_t started;
    bool crossed;
};

static bool leads_to_another(const struct look *look, const struct smp *blocks, uint16_t lid,
                             uint64_t guid)
{
    const struct fabric_map *map = look->map;
    for (size_t i = 0; i < map->switches.count; i++) {
        const struct map_switch *node = &map->switches.items[i];
        int exit = blocks[i].outcome == MAD_ANSWERED ? blocks[i].data[lid % LFT_BLOCK] : NO_ROUTE;
        for (int hops = 0; exit <= node->port_count && hops < ROUTE_MAX_HOPS; hops++) {
            const struct map_link *link = &node->links[exit];
            uint64_t end = link->to_port >= 0 ? map->ports.items[link->to_port].guid : 0;
            if (end && end != guid && config_member_by_guid(look->config, end) >= 0)
                return true;
            if (link->to_switch < 0 || blocks[link->to_switch].outcome != MAD_ANSWERED)
                break;
            node = &map->switches.items[link->to_switch];
            exit = blocks[link->to_switch].data[lid % LFT_BLOCK];
        }
    }
    return false;
}

static void look_at_routes(void *context)
{
    struct look *look = context;
    const struct fabric_map *map = look->map;
    struct mad_port *port = look->watch->node->port;
    AUTO_FREE struct smp *blocks = xcalloc(map->switches.count + 1, sizeof *blocks);
    LIST_EACH(member, &look->config->members) {
        const struct map_port *seen = map_find_port(map, member->port_guid);
        if (!seen)
            continue;
        struct smp info = smp_get(map_route_to(map, seen), IB_ATTR_PORT_INFO, seen->number);
        if (!smp_call(port, &info) || smp_field(&info, IB_PORT_STATE_F) != PORT_ACTIVE)
            continue;
        uint16_t lid = smp_field(&info, IB_PORT_LID_F);
        if (!blocks->outcome || blocks->modifier != lid / LFT_BLOCK) {
            for (size_t i = 0; i < map->switches.count; i++)
                blocks[i] =
                    smp_get(map->switches.items[i].route, IB_ATTR_LINEARFORWTBL, lid / LFT_BLOCK);
            smp_batch(port, blocks, map->switches.count);
        }
        look->crossed |= leads_to_another(look, blocks, lid, member->port_guid);
    }
}

static bool is_quiet(const struct node *node)
{
    return node_is_leader(node) && node->is->subnet_up && !node->is->failing_over && node->map &&
           node->swept_at >= node->routed_at && node->map->started >= node->swept_at;
}

static void looked(void *context)
{
    AUTO_FREE struct look *look = context;
    struct watch *watch = look->watch;
    struct crossing *crossing = &watch->crossing;
    bool crossed = look->crossed && is_quiet(watch->node) && look->map == watch->node->map;
    bool confirmed = crossed && crossing->suspected;
    if (confirmed)
        watch->walk.crossed_at = look->started;
    crossing->suspected = crossed && !confirmed;
    crossing->busy = false;
    crossing->due_at = clock_ms() + (confirmed ? REST_AFTER_FINDING_MS
                                     : crossed ? LOOK_AGAIN_MS
                                               : LOOK_EVERY_MS);
    map_unref(look->map);
    config_free(look->config);
}

void crossing_step(struct watch *watch)
{
    const struct node *node = watch->node;
    struct crossing *crossing = &watch->crossing;
    if (crossing->busy || clock_ms() < crossing->due_at || !is_quiet(node) ||
        node->config->opensm.move_sm_lid == TOGGLE_FALSE || node->carried.replay_obstacle ||
        node->config->members.count < 2)
        return;
    struct look look = {watch, map_ref(node->map), config_ref(node->config), clock_ms()};
    crossing->busy = true;
    loop_offload(node->loop, look_at_routes, looked, xmemdup(&look, sizeof look));
}
