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
    struct run run;
    int64_t started;
    bool crossed;
};

struct blocks {
    const struct smp *by_switch;
    uint16_t lid;
};

static int exit_in_block(int at, void *context)
{
    const struct blocks *blocks = context;
    const struct smp *block = &blocks->by_switch[at];
    return block->outcome == MAD_ANSWERED ? block->data[blocks->lid % LFT_BLOCK] : NO_ROUTE;
}

static bool leads_to_another(const struct inputs *in, struct blocks blocks, uint64_t guid)
{
    for (int at = 0; at < (int)in->map->switches.count; at++) {
        const struct map_port *end = map_follow(in->map, at, exit_in_block, &blocks);
        if (end && end->guid != guid && config_member_by_guid(in->config, end->guid) >= 0)
            return true;
    }
    return false;
}

static void look_at_routes(void *context)
{
    struct look *look = context;
    const struct fabric_map *map = look->run.in.map;
    struct mad_port *port = look->run.in.port;
    AUTO_FREE struct smp *blocks = xcalloc(map->switches.count + 1, sizeof *blocks);
    LIST_EACH(member, &look->run.in.config->members) {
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
        look->crossed |=
            leads_to_another(&look->run.in, (struct blocks){blocks, lid}, member->port_guid);
    }
}

static bool is_quiet(const struct node *node)
{
    return node_is_leader(node) && node->state->subnet_up && !node->state->failing_over &&
           node->map && node->swept_at >= node->routed_at && node->map->started >= node->swept_at;
}

static void looked(void *context)
{
    struct look *look = context;
    struct watch *watch = look->run.owner;
    struct crossing *crossing = &watch->crossing;
    bool crossed = look->crossed && is_quiet(watch->node) && look->run.in.map == watch->node->map;
    bool confirmed = crossed && crossing->suspected;
    if (confirmed)
        watch->walk.crossed_at = look->started;
    crossing->suspected = crossed && !confirmed;
    crossing->due_at = clock_ms() + (confirmed ? REST_AFTER_FINDING_MS
                                     : crossed ? LOOK_AGAIN_MS
                                               : LOOK_EVERY_MS);
}

void crossing_step(struct watch *watch)
{
    const struct node *node = watch->node;
    struct crossing *crossing = &watch->crossing;
    if (runner_is_busy(&crossing->runner) || clock_ms() < crossing->due_at || !is_quiet(node) ||
        node->config->opensm.move_sm_lid == TOGGLE_FALSE || node->carried.replay_obstacle ||
        node->config->members.count < 2)
        return;
    struct look look = {.started = clock_ms()};
    RUN(watch, crossing.runner, look_at_routes, looked, look);
}
