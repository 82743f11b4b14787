/* What is wrong with a partitions file. */
#include "smwarden/opensm/review.h"

enum {
    MOST_NAMED = 8
};

struct review {
    const struct partitions *partitions;
    const struct live_fabric *fabric;
    struct partition_fabric ports;
    struct preview *preview;
    size_t warnings, refusals;
};

/* Sites have several names for the default partition, which is no tenant's. */
static void check_names(struct review *r)
{
    LIST_EACH(definition, &r->partitions->definitions) {
        const struct definition *first =
            partitions_definition(r->partitions, r->partitions->first[definition->pkey]);
        bool is_default = definition->pkey == DEFAULT_PKEY;
        if (*definition->name && *first->name && !text_equal(definition->name, first->name) &&
            (is_default ? r->warnings++ : r->refusals++) < MOST_NAMED)
            (is_default ? preview_warn : preview_refuse)(
                r->preview, "partitions: %.40s has the P_Key of %s, so the two are one partition",
                definition->name, partitions_title(r->partitions, definition->pkey).text);
    }
}

static void check_guids(struct review *r)
{
    LIST_EACH(definition, &r->partitions->definitions)
        LIST_EACH(member, &definition->members)
            if (member->set == PORTS_ONE && !partitions_find_port(&r->ports, member->guid) &&
                r->warnings++ < MOST_NAMED)
                isolation_warn_of_guid(r->fabric, "partitions", member->line, member->guid,
                                       r->preview);
}

/* Two limited members cannot talk, and hosts ask the SA in the default partition. */
static void check_master(struct review *r)
{
    uint8_t level;
    const struct partition_port port = {r->fabric ? r->fabric->master : UINT64_MAX, PORTS_ADAPTERS};
    partitions_predict(r->partitions, DEFAULT_PKEY, &(struct partition_fabric){&port, 1, port.guid},
                       &level);
    if (level == MEMBER_LIMITED)
        preview_refuse(r->preview,
                       "the master's port is a limited member of the default partition, so other "
                       "limited members cannot reach the SA; put SELF=full last there");
}

/* What each adapter's link can carry, in the order of `ports`; zero where that is not known. */
static path_capacity *list_capacities(const struct review *r)
{
    const struct fabric_map *map = r->fabric->map;
    path_capacity *capacities = xcalloc(r->ports.count, sizeof *capacities);
    LIST_EACH(port, &map->ports) {
        const struct map_link *far =
            port->switch_port ? &map->switches.items[port->at_switch].links[port->switch_port]
                              : NULL;
        if (port->node_type == IB_NODE_CA)
            capacities[partitions_find_port(&r->ports, port->guid) - r->ports.ports] =
                map_capacity(far ? MIN(port->mtu, far->mtu) : port->mtu, port->rate);
    }
    return capacities;
}

/* OpenSM refuses the join of a port whose link is below the group's MTU or rate. */
static void check_ipoib(struct review *r)
{
    AUTO_FREE path_capacity *capacities = list_capacities(r);
    AUTO_FREE uint8_t *marks = xcalloc(r->ports.count, 1);
    LIST_EACH(group, &r->partitions->groups) {
        const uint32_t *settings = group->settings;
        path_capacity needed = path_capacity_of(settings[FLAG_MTU], settings[FLAG_RATE]);
        if (!partition_group_is_broadcast(group) ||
            group != partitions_find_group(r->partitions, group->gid))
            continue;
        bool any = false;
        partitions_predict(r->partitions, group->pkey, &r->ports, marks);
        for (size_t i = 0; i < r->ports.count; i++)
            any |= marks[i] = marks[i] && capacities[i] &&
                              (!needed || path_capacity_least(needed, capacities[i]) != needed);
        if (!any || r->refusals++ >= MOST_NAMED)
            continue;
        AUTO_BUF struct buf who = {0};
        isolation_name_ports(r->fabric, &r->ports, marks, true, &who);
        preview_refuse(r->preview,
                       "IPoIB in %s has mtu=%u and rate=%u, which is more than these links carry, "
                       "so they cannot join it: %s",
                       partitions_title(r->partitions, group->pkey).text, settings[FLAG_MTU],
                       settings[FLAG_RATE], who.data);
    }
}

void review_partitions(const struct site_files *files, const struct live_fabric *fabric,
                       struct preview *preview)
{
    struct review r = {&files->partitions, fabric, .preview = preview};
    if (!files->knows_partitions)
        return;
    check_master(&r);
    check_names(&r);
    LIST_EACH(doubt, &files->partitions.doubts)
        if (r.warnings++ < MOST_NAMED)
            preview_warn(preview, "partitions, %s", *doubt);
    if (fabric) {
        r.ports = isolation_ports(files, fabric);
        check_guids(&r);
        check_ipoib(&r);
        free((void *)r.ports.ports);
    }
    if (r.warnings > MOST_NAMED)
        preview_warn(preview, "and %s about the partitions",
                     text_count((int64_t)(r.warnings - MOST_NAMED), "further doubt").text);
}
