/* Notices what a master has missed. A switch flags a change until an SM has seen it, so a few
 * MADs a second show a master that has stopped sweeping, or an SM whose trap was lost. A walk
 * then tells which ports are stuck. */
#include "state.h"

enum {
    PER_SECOND = 8,
    TRACKED_PORTS = 256
};

struct sample {
    struct run run;
    size_t next;
    bool change_seen;
};

static bool shows_change(const struct smp *smp)
{
    if (smp->attribute == IB_ATTR_SWITCH_INFO)
        return smp->outcome != MAD_ANSWERED || smp_field(smp, IB_SW_STATE_CHANGE_F);
    return smp->outcome == MAD_ANSWERED && smp_field(smp, IB_PORT_CAPMASK_F) & CAPABILITY_IS_SM;
}

static void take_sample(void *context)
{
    struct sample *sample = context;
    const struct fabric_map *map = sample->run.in.map;
    struct smp smps[2 * PER_SECOND];
    size_t count = 0;
    for (size_t i = 0; i < MIN(map->switches.count, PER_SECOND); i++, sample->next++) {
        const struct map_port *port = &map->ports.items[sample->next % map->ports.count];
        smps[count++] = smp_get(map->switches.items[sample->next % map->switches.count].route,
                                IB_ATTR_SWITCH_INFO, 0);
        if (!port->is_sm)
            smps[count++] = smp_get(map_route_to(map, port), IB_ATTR_PORT_INFO, port->number);
    }
    smp_batch(sample->run.in.port, smps, count);
    for (const struct smp *smp = smps; smp < smps + count; smp++)
        sample->change_seen |= shows_change(smp);
}

static void sample_taken(void *context)
{
    struct sample *sample = context;
    struct watch *watch = sample->run.owner;
    const struct fabric_map *map = sample->run.in.map;
    if (sample->change_seen && map == watch->node->map &&
        clock_ms() - map->finished > 10 * (map->finished - map->started))
        watch_request_walk(watch);
    watch->patrol.next = sample->next;
}

static int64_t stuck_since(const stuck_ports_t *before, uint64_t switch_guid, int port, int64_t now)
{
    for (size_t i = 0; i < MIN(before->count, TRACKED_PORTS); i++)
        if (before->items[i].switch_guid == switch_guid && before->items[i].port == port)
            return before->items[i].since;
    return now;
}

/* Only a port whose far end answers is the SM's to bring up. */
static void find_stuck_ports(struct watch *watch, const struct fabric_map *map)
{
    struct patrol *patrol = &watch->patrol;
    stuck_ports_t before = patrol->stuck;
    patrol->stuck = (stuck_ports_t){0};
    watch->walk.stuck_since = 0;
    LIST_EACH(node, &map->switches) {
        for (int i = 1; i <= node->port_count; i++) {
            const struct map_link *link = &node->links[i];
            bool responsive = link->to_switch >= 0 ||
                              (link->to_port >= 0 && map->ports.items[link->to_port].state);
            if (!responsive || (link->state != PORT_INIT && link->state != PORT_ARMED))
                continue;
            int64_t since = stuck_since(&before, node->guid, i, map->finished);
            *LIST_ADD(&patrol->stuck) = (struct stuck_port){node->guid, i, since};
            /* A sweep that ended and left the port so may have had its reasons. */
            if (since >= watch->node->swept_at)
                watch->walk.stuck_since = MIN(watch->walk.stuck_since ?: since, since);
        }
    }
    free(before.items);
}

static bool is_serving(const struct watch *watch)
{
    return core_report(member_core(watch->member))->serving;
}

void patrol_event(struct watch *watch, enum node_event event)
{
    const struct node *node = watch->node;
    if (event == NODE_SWEPT)
        watch->walk.stuck_since = 0;
    if (event == NODE_MAPPED)
        find_stuck_ports(watch, node->map);
    if (event != NODE_SECOND || !is_serving(watch) || !node->map ||
        runner_is_busy(&watch->patrol.runner))
        return;
    struct sample sample = {.next = watch->patrol.next};
    RUN(watch, patrol.runner, take_sample, sample_taken, sample);
}

/* NVIDIA's OpenSM can be told to hold switches back, and to isolate unhealthy ports. */
static bool may_hold_ports_back(const struct opensm_options *options)
{
    LIST_EACH(option, &options->list)
        if (text_after(option->name, "hm_") &&
            (text_equal(option->value, "isolate") || text_equal(option->value, "no_discover")))
            return true;
    return opensm_options_get(options, "held_back_sw_file");
}

void patrol_status(const struct watch *watch, json_t *status)
{
    const struct patrol *patrol = &watch->patrol;
    const struct node *node = watch->node;
    const struct stuck_port *first = patrol->stuck.items;
    if (!first || !is_serving(watch) || watch->walk.stuck_since ||
        node->map->started < node->swept_at)
        return;
    bool intended = may_hold_ports_back(&node->site->options);
    status_problem(status, intended ? SEVERITY_NOTICE : SEVERITY_WARNING,
                   intended ? "unless OpenSM holds them back on purpose, read its log"
                            : "read OpenSM's log; if it gives no reason, run: smwarden handover",
                   "OpenSM's sweep has left %s inactive, such as %s",
                   text_count(patrol->stuck.count, "responsive port").text,
                   node_place(node, (struct location){first->switch_guid, first->port}).text);
}
