#include "smwarden/opensm/isolation.h"

enum {
    MOST_LINES = 12,
    MOST_GROUP_LINES = 4,
    MOST_HOSTS = 3,
    MOST_WARNINGS = 8
};

const char *const isolation_standings[] = {"no member", "limited", "full", "full and limited"};

struct comparison {
    const struct live_fabric *fabric;
    struct preview *preview;
    const struct partitions *before, *after;
    struct partition_fabric old_ports, ports;
    size_t lines, warnings, refusals;
};

static int compare_ports(const void *a, const void *b)
{
    const struct partition_port *first = a, *second = b;
    return (first->guid > second->guid) - (first->guid < second->guid);
}

struct partition_fabric isolation_ports(const struct site_files *files,
                                        const struct live_fabric *fabric)
{
    size_t count = fabric->map->ports.count;
    struct partition_port *ports = xcalloc(count, sizeof *ports);
    for (size_t i = 0; i < count; i++) {
        const struct map_port *port = &fabric->map->ports.items[i];
        ports[i] = (struct partition_port){port->guid,
                                           port->node_type == IB_NODE_CA       ? PORTS_ADAPTERS
                                           : port->node_type == IB_NODE_SWITCH ? PORTS_SWITCHES
                                                                               : PORTS_ROUTERS};
    }
    qsort(ports, count, sizeof *ports, compare_ports);
    return (struct partition_fabric){
        ports, count, fabric->master,
        opensm_options_flag(&files->options, "allow_both_pkeys", false)};
}

struct short_text isolation_name(const struct live_fabric *fabric, uint64_t guid)
{
    const struct map_port *port = map_find_port(fabric->map, guid);
    struct short_text name = {""};
    if (port && fabric->port)
        read_description(fabric->port, map_route_to(fabric->map, port), name.text);
    return *name.text ? name : text_guid(guid);
}

void isolation_name_ports(const struct live_fabric *fabric, const struct partition_fabric *ports,
                          const uint8_t *marks, uint8_t wanted, struct buf *out)
{
    int64_t named = 0, others = 0;
    for (size_t i = 0; i < ports->count; i++) {
        if (marks[i] == wanted && named < MOST_HOSTS && ports->ports[i].kind == PORTS_ADAPTERS)
            buf_printf(out, "%s%s", named++ ? ", " : "",
                       isolation_name(fabric, ports->ports[i].guid).text);
        else
            others += marks[i] == wanted;
    }
    if (others)
        buf_printf(out, "%s%s", named ? " and " : "",
                   text_count(others, named ? "other port" : "port").text);
}

static void describe_move(const struct comparison *c, uint16_t pkey, const uint8_t *moves,
                          uint8_t move)
{
    AUTO_BUF struct buf who = {0};
    isolation_name_ports(c->fabric, &c->ports, moves, move, &who);
    preview_change(
        c->preview, "%s: from %s to %s: %s",
        partitions_title(partitions_have(c->after, pkey) ? c->after : c->before, pkey).text,
        isolation_standings[move / 4], isolation_standings[move % 4], buf_text(&who));
}

/* A move is the old membership times four, plus the new. With `losses`, only those are told, and
 * otherwise only the rest. */
static void compare_partition(struct comparison *c, uint16_t pkey, bool losses, uint8_t *moves,
                              uint8_t *now)
{
    size_t counts[16] = {0};
    partitions_predict(c->before, pkey, &c->old_ports, moves);
    partitions_predict(c->after, pkey, &c->ports, now);
    if (memcmp(moves, now, c->ports.count) == 0)
        return;
    for (size_t i = 0; i < c->ports.count; i++)
        counts[moves[i] = 4 * moves[i] + now[i]]++;
    for (size_t move = 0; move < ARRAY_LEN(counts); move++) {
        bool is_loss = MIN(move % 4, MEMBER_FULL) < MIN(move / 4, MEMBER_FULL);
        if (!counts[move] || move / 4 == move % 4 || is_loss != losses)
            continue;
        c->preview->takes_away |= is_loss;
        if (c->lines++ < MOST_LINES)
            describe_move(c, pkey, moves, move);
    }
}

/* Losses come first, so that they are never among the lines left out. */
static void compare_memberships(struct comparison *c)
{
    AUTO_FREE uint8_t *then = xcalloc(c->ports.count, 1), *now = xcalloc(c->ports.count, 1);
    for (int losses = 1; losses >= 0; losses--)
        for (int pkey = DEFAULT_PKEY; pkey > 0; pkey--)
            if (partitions_have(c->before, pkey) || partitions_have(c->after, pkey))
                compare_partition(c, pkey, losses, then, now);
    if (c->lines > MOST_LINES)
        preview_change(c->preview, "and %s of membership",
                       text_count((int64_t)(c->lines - MOST_LINES), "further change").text);
}

void isolation_warn_of_guid(const struct live_fabric *fabric, const char *file, int line,
                            uint64_t guid, struct preview *preview)
{
    LIST_EACH(port, &fabric->map->ports) {
        if (port->node_guid == guid) {
            preview_warn(preview,
                         "%s, line %d: " GUID_FORMAT
                         " is the node GUID of %s, whose port is " GUID_FORMAT,
                         file, line, guid, isolation_name(fabric, port->guid).text, port->guid);
            return;
        }
    }
    preview_warn(preview,
                 "%s, line %d: " GUID_FORMAT
                 " is not a port on the fabric; its host is off, or the GUID is wrong",
                 file, line, guid);
}

/* Whether `other` has the group's partition, but not the group. Of two definitions of a group in
 * `own`, only the first counts. */
static bool is_lacking(const struct partitions *other, const struct partitions *own,
                       const struct partition_group *group)
{
    return partitions_have(other, group->pkey) && !partitions_find_group(other, group->gid) &&
           group == partitions_find_group(own, group->gid);
}

static void add_new_groups(struct comparison *c)
{
    size_t lines = 0;
    LIST_EACH(group, &c->after->groups)
        if (is_lacking(c->before, c->after, group) && lines++ < MOST_GROUP_LINES)
            preview_change(c->preview, "%s gains %s", partitions_title(c->after, group->pkey).text,
                           partition_group_is_broadcast(group) ? "ipoib" : "a multicast group");
    if (lines > MOST_GROUP_LINES)
        preview_change(c->preview, "and %s",
                       text_count((int64_t)(lines - MOST_GROUP_LINES), "further new group").text);
}

/* A running OpenSM keeps such a group, so the loss would show only much later. */
static void object_to_lost_groups(struct comparison *c)
{
    LIST_EACH(group, &c->before->groups) {
        bool is_ipoib = partition_group_is_broadcast(group);
        if (is_lacking(c->after, c->before, group) &&
            (is_ipoib ? c->refusals++ : c->warnings++) < MOST_WARNINGS)
            (is_ipoib ? preview_refuse : preview_warn)(
                c->preview,
                "%s loses %s. A running OpenSM keeps the group, so that may "
                "show only after a restart or a failover",
                partitions_title(c->after, group->pkey).text,
                is_ipoib ? "ipoib, the broadcast group without which IPoIB is down"
                         : "a multicast group");
    }
}

/* NCCL and IPoIB's first interface use the key at index 0. */
static void compare_index_0(struct comparison *c)
{
    AUTO_FREE uint16_t *then = xcalloc(c->ports.count, sizeof *then),
                       *now = xcalloc(c->ports.count, sizeof *now);
    AUTO_FREE uint8_t *marks = xcalloc(c->ports.count, 1);
    size_t lines = 0;
    partitions_predict_index_0(c->before, &c->old_ports, then);
    partitions_predict_index_0(c->after, &c->ports, now);
    for (size_t first = 0; first < c->ports.count; first++) {
        uint16_t pkey = now[first];
        if (then[first] == pkey)
            continue;
        if (lines++ == MOST_GROUP_LINES) {
            preview_change(c->preview, "and further changes of the key at index 0");
            return;
        }
        for (size_t i = 0; i < c->ports.count; i++)
            if ((marks[i] = now[i] == pkey && then[i] != pkey))
                then[i] = pkey;
        AUTO_BUF struct buf who = {0};
        isolation_name_ports(c->fabric, &c->ports, marks, true, &who);
        preview_change(c->preview, "%s becomes the key at index 0 of %s",
                       partitions_title(c->after, pkey).text, who.data);
    }
}

/* A full member of the default partition reaches every port. So only if the hosts of two tenants
 * both stay limited there do they stay apart. */
static void object_to_opening(struct comparison *c)
{
    size_t count = c->ports.count;
    AUTO_FREE uint8_t *then = xcalloc(count, 1), *now = xcalloc(count, 1),
                      *levels = xcalloc(count, 1);
    uint16_t opened[2] = {0};
    partitions_predict(c->before, DEFAULT_PKEY, &c->old_ports, then);
    partitions_predict(c->after, DEFAULT_PKEY, &c->ports, now);
    for (uint16_t pkey = 1; pkey < DEFAULT_PKEY && !opened[1] && memcmp(then, now, count) != 0;
         pkey++) {
        if (!partitions_have(c->before, pkey) || !partitions_have(c->after, pkey))
            continue;
        partitions_predict(c->after, pkey, &c->ports, levels);
        bool any = false, all = true;
        for (size_t i = 0; i < count; i++) {
            any |= levels[i];
            all &= !levels[i] || c->ports.ports[i].guid == c->ports.master ||
                   (then[i] == MEMBER_LIMITED && now[i] & MEMBER_FULL);
        }
        if (any && all)
            opened[opened[0] != 0] = pkey;
    }
    if (opened[1])
        preview_refuse(c->preview,
                       "the hosts of %s and of %s become full members of the default partition, "
                       "and so can reach each other",
                       partitions_title(c->after, opened[0]).text,
                       partitions_title(c->after, opened[1]).text);
}

void isolation_preview(const struct site_files *before, const struct site_files *after,
                       const struct live_fabric *fabric, struct preview *preview)
{
    struct comparison c = {fabric,
                           preview,
                           &before->partitions,
                           &after->partitions,
                           .old_ports = isolation_ports(before, fabric),
                           .ports = isolation_ports(after, fabric)};
    if (before->knows_partitions && after->knows_partitions) {
        compare_memberships(&c);
        compare_index_0(&c);
        object_to_opening(&c);
    } else {
        preview_warn(preview, "who gains or loses a partition is not known, since one of the files "
                              "is from before smwarden checked as it does now");
    }
    const struct partition_group *group = partitions_changed_group(c.before, c.after);
    if (group)
        preview_change(preview,
                       "a multicast group of %s is made anew, which needs a restart of OpenSM; "
                       "hosts then join all their groups again",
                       partitions_title(c.after, group->pkey).text);
    preview->restarts |= group != NULL;
    add_new_groups(&c);
    object_to_lost_groups(&c);
    free((void *)c.old_ports.ports);
    free((void *)c.ports.ports);
}
