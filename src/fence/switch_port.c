#include "smwarden/fence/fence.h"

#include "smwarden/base/clock.h"
#include "smwarden/fabric/survey.h"

/* In a Set(PortInfo)'s modifier: the sender knows of speeds from FDR on. */
#define KNOWS_EXTENDED_SPEEDS (1u << 31)

enum {
    LOOK_AGAIN_MS = 20,
    /* Firmware answers a Set before it has acted on it, and may act on one that it was too slow to
     * answer. Giving up on that would leave a port disabled with no record. */
    WAIT_MS = 3000,
    REFUSED_WAIT_MS = 200,
};

static bool reach_switch(struct mad_port *port, struct fabric_map *map, struct location location,
                         struct route *route, struct error *error)
{
    if (!map || !map->switches.count)
        return FAIL(error, "no switch can be reached from here; give the order on another member");
    int index = map_find_switch(map, location.switch_guid);
    if (!location.switch_guid)
        return FAIL(error, "its switch port has never been seen");
    if (index < 0)
        return FAIL(error, "its switch " GUID_FORMAT " is not on this fabric",
                    location.switch_guid);
    CLEANUP(survey_free) struct survey survey = {0};
    survey_assume(&survey, map);
    struct smp node = smp_get(survey.routes[index], IB_ATTR_NODE_INFO, 0);
    if (!smp_call(port, &node) || smp_field64(&node, IB_NODE_GUID_F) != location.switch_guid)
        survey_repeat(&survey, port);
    *route = survey.routes[index];
    return survey.reached[index] ||
           FAIL(error, "its switch " GUID_FORMAT " cannot be reached", location.switch_guid);
}

/* The Set that changes only the physical state of the port that `info` was read from. */
static struct smp change_of_state(struct mad_port *port, const struct smp *info, int state)
{
    struct smp change = smp_keep_port_info(info),
               port0 = smp_get(info->route, IB_ATTR_PORT_INFO, 0);
    mad_set_field(change.data, 0, IB_PORT_PHYS_STATE_F, state);
    /* OpenSM and ibportstate both say so to a switch that has such speeds. */
    if (smp_call(port, &port0) && smp_field(&port0, IB_PORT_CAPMASK_F) & CAPABILITY_EXTENDED_SPEEDS)
        change.modifier |= KNOWS_EXTENDED_SPEEDS;
    return change;
}

static bool is_disabled(const struct smp *info)
{
    return smp_field(info, IB_PORT_PHYS_STATE_F) == PHYS_DISABLED;
}

static bool set_disabled(struct mad_port *port, const struct smp *info, bool disabled,
                         struct error *error)
{
    struct smp change = change_of_state(port, info, disabled ? PHYS_DISABLED : PHYS_POLLING),
               check = smp_get(info->route, IB_ATTR_PORT_INFO, info->modifier);
    bool accepted = smp_call(port, &change);
    int64_t deadline = clock_ms() + (change.outcome == MAD_REFUSED ? REFUSED_WAIT_MS : WAIT_MS);
    for (;; clock_sleep_ms(LOOK_AGAIN_MS)) {
        if (smp_call(port, &check) && is_disabled(&check) == disabled)
            return true;
        if (clock_ms() > deadline)
            break;
    }
    if (check.outcome != MAD_ANSWERED && change.outcome != MAD_REFUSED)
        return FAIL(error,
                    "its switch stopped answering, so port %u may be disabled or not; "
                    "`smwarden unfence` enables it",
                    info->modifier);
    return FAIL(error, "port %u %s as disabled; %s", info->modifier,
                disabled ? "did not read back" : "still reads back",
                accepted                        ? "the switch accepted the change"
                : change.outcome == MAD_REFUSED ? "the switch refused the change"
                                                : "is m_key right?");
}

static bool check_occupant(struct mad_port *port, const struct fabric_map *map,
                           const struct smp *info, struct location location, uint64_t guid,
                           struct error *error)
{
    const struct map_link *link =
        &map->switches.items[map_find_switch(map, location.switch_guid)].links[location.port];
    struct smp node = smp_get(route_extend(&info->route, location.port), IB_ATTR_NODE_INFO, 0);
    uint64_t occupant = link->to_port >= 0 ? map->ports.items[link->to_port].guid : guid;
    bool is_switch = link->to_switch >= 0;
    if (smp_field(info, IB_PORT_STATE_F) >= PORT_INIT && smp_try(port, &node, 3, 30)) {
        occupant = smp_field64(&node, IB_NODE_PORT_GUID_F);
        is_switch = smp_field(&node, IB_NODE_TYPE_F) == IB_NODE_SWITCH;
    }
    if (is_switch)
        return FAIL(error, "port %d of its switch is now a link between switches", location.port);
    if (occupant != guid || occupant == mad_port_guid(port))
        return FAIL(error, "port %d of its switch now leads to " GUID_FORMAT, location.port,
                    occupant);
    return true;
}

static bool read_port(struct mad_port *port, struct fabric_map *map, struct location location,
                      struct smp *info, struct error *error)
{
    *info = smp_get((struct route){0}, IB_ATTR_PORT_INFO, location.port);
    if (!reach_switch(port, map, location, &info->route, error))
        return false;
    if (location.port < 1 ||
        location.port > map->switches.items[map_find_switch(map, location.switch_guid)].port_count)
        return FAIL(error, "it runs inside the switch; turn it off there");
    return smp_call(port, info) || FAIL(error, "its switch does not answer");
}

bool fence_disable_port(struct mad_port *port, struct fabric_map *map, struct location location,
                        uint64_t guid, const atomic_bool *cancel, struct error *error)
{
    struct smp info;
    return read_port(port, map, location, &info, error) &&
           check_occupant(port, map, &info, location, guid, error) &&
           (!*cancel || FAIL(error, "its switch port was left as it is")) &&
           set_disabled(port, &info, true, error);
}

bool fence_disable_link(struct mad_port *port, const struct fabric_map *map,
                        struct location location, struct error *error)
{
    struct route route;
    if (!map_route_around(map, location, &route))
        return FAIL(error, "its switch cannot be reached by another link");
    struct smp node = smp_get(route, IB_ATTR_NODE_INFO, 0),
               info = smp_get(route, IB_ATTR_PORT_INFO, location.port);
    if (!smp_call(port, &node) || smp_field64(&node, IB_NODE_GUID_F) != location.switch_guid ||
        !smp_call(port, &info))
        return FAIL(error, "its switch does not answer by another link");
    return set_disabled(port, &info, true, error);
}

bool fence_enable_port(struct mad_port *port, struct fabric_map *map, struct location location,
                       struct error *error)
{
    struct smp info;
    return read_port(port, map, location, &info, error) &&
           (!is_disabled(&info) || set_disabled(port, &info, false, error));
}
