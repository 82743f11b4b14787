#include "smwarden/fabric/sa.h"
#include "smwarden/opensm/isolation.h"

enum {
    MOST_GROUPS = 256
};

enum membership isolation_level_in(const struct pkey_table *table, uint16_t pkey)
{
    unsigned level = MEMBER_NONE;
    for (size_t i = 0; i < table->used; i++)
        if ((table->keys[i] & DEFAULT_PKEY) == pkey)
            level |= table->keys[i] & PKEY_FULL_BIT ? MEMBER_FULL : MEMBER_LIMITED;
    return level;
}

struct pkey_table *isolation_read(const struct live_fabric *fabric,
                                  const struct partition_fabric *ports, const bool *wanted)
{
    struct pkey_table *tables = xcalloc(ports->count, sizeof *tables);
    LIST_EACH(port, &fabric->map->ports) {
        size_t index = partitions_find_port(ports, port->guid) - ports->ports;
        tables[index].port = !wanted || wanted[index] ? port : NULL;
    }
    pkeys_read(fabric->port, fabric->map, tables, ports->count);
    return tables;
}

/* In the order of `ports`. The caller frees them. */
static bool *find_changed(const struct partitions *before, const struct partitions *after,
                          const struct partition_fabric *ports)
{
    size_t count = ports->count;
    bool *changed = xcalloc(count, sizeof *changed);
    AUTO_FREE uint8_t *then = xcalloc(count, 1), *now = xcalloc(count, 1);
    AUTO_FREE uint16_t *old_firsts = xcalloc(count, sizeof *old_firsts),
                       *firsts = xcalloc(count, sizeof *firsts);
    partitions_predict_index_0(before, ports, old_firsts);
    partitions_predict_index_0(after, ports, firsts);
    for (size_t i = 0; i < count; i++)
        changed[i] = old_firsts[i] != firsts[i];
    for (int pkey = DEFAULT_PKEY; pkey > 0; pkey--) {
        if (!partitions_have(before, pkey) && !partitions_have(after, pkey))
            continue;
        partitions_predict(before, pkey, ports, then);
        partitions_predict(after, pkey, ports, now);
        for (size_t i = 0; i < count; i++)
            changed[i] |= then[i] != now[i];
    }
    return changed;
}

static bool check_partition(const struct partitions *partitions, uint16_t pkey,
                            const struct live_fabric *fabric, const struct partition_fabric *ports,
                            const struct pkey_table *tables, struct error *error)
{
    AUTO_FREE uint8_t *levels = xcalloc(ports->count, 1);
    partitions_predict(partitions, pkey, ports, levels);
    for (size_t i = 0; i < ports->count; i++) {
        enum membership held = isolation_level_in(&tables[i], pkey);
        /* A switch's table is small, and ALL in many partitions overfills it to no harm. */
        bool no_room = ports->ports[i].kind == PORTS_SWITCHES && tables[i].used == tables[i].size &&
                       !(held & ~levels[i]);
        if (tables[i].size && held != levels[i] && !no_room)
            return FAIL(error, "%s is %s in %s, but should be %s%s",
                        isolation_name(fabric, ports->ports[i].guid).text,
                        isolation_standings[held], partitions_title(partitions, pkey).text,
                        isolation_standings[levels[i]],
                        tables[i].used == tables[i].size ? "; its P_Key table is full" : "");
    }
    return true;
}

static bool check_keys(const struct partitions *partitions, const struct live_fabric *fabric,
                       const struct partition_fabric *ports, const struct pkey_table *tables,
                       struct error *error)
{
    AUTO_FREE bool *is_held = xcalloc(PKEY_FULL_BIT, sizeof *is_held);
    for (size_t i = 0; i < ports->count; i++)
        for (size_t key = 0; key < tables[i].used; key++)
            is_held[tables[i].keys[key] & DEFAULT_PKEY] = true;
    for (int pkey = DEFAULT_PKEY; pkey > 0; pkey--)
        if ((is_held[pkey] || partitions_have(partitions, pkey)) &&
            !check_partition(partitions, pkey, fabric, ports, tables, error))
            return false;
    return true;
}

static bool check_index_0(const struct partitions *partitions, const struct live_fabric *fabric,
                          const struct partition_fabric *ports, const struct pkey_table *tables,
                          struct error *error)
{
    AUTO_FREE uint16_t *firsts = xcalloc(ports->count, sizeof *firsts);
    partitions_predict_index_0(partitions, ports, firsts);
    for (size_t i = 0; i < ports->count; i++)
        if (tables[i].size && ports->ports[i].kind != PORTS_SWITCHES &&
            (tables[i].at_index_0 & DEFAULT_PKEY) != firsts[i])
            return FAIL(error, "%s has 0x%04x at index 0, but should have the key of %s",
                        isolation_name(fabric, ports->ports[i].guid).text, tables[i].at_index_0,
                        partitions_title(partitions, firsts[i]).text);
    return true;
}

/* A group that the SA does not show is passed over: it hides those of other partitions. */
static bool check_groups(const struct partitions *before, const struct partitions *partitions,
                         const struct live_fabric *fabric, struct error *error)
{
    struct smp own = smp_get((struct route){0}, IB_ATTR_PORT_INFO, 0);
    smp_call(fabric->port, &own);
    for (size_t i = 0, asked = 0;
         own.outcome == MAD_ANSWERED && i < partitions->groups.count && asked < MOST_GROUPS; i++) {
        const struct partition_group *wanted =
            partitions_find_group(partitions, partitions->groups.items[i].gid);
        struct sa_group group;
        if (before && partitions_find_group(before, wanted->gid))
            continue;
        asked++;
        if (!sa_read_group(fabric->port, smp_field(&own, IB_PORT_SMLID_F),
                           (int)smp_field(&own, IB_PORT_SMSL_F), wanted->gid, &group))
            return FAIL(error, "the SA does not answer");
        if (group.lid &&
            (group.mtu != wanted->settings[FLAG_MTU] || group.rate != wanted->settings[FLAG_RATE]))
            return FAIL(error,
                        "a multicast group of %s has mtu=%u and rate=%u, but should have mtu=%u "
                        "and rate=%u",
                        partitions_title(partitions, wanted->pkey).text, group.mtu, group.rate,
                        wanted->settings[FLAG_MTU], wanted->settings[FLAG_RATE]);
    }
    return true;
}

bool isolation_verify(const struct site_files *before, const struct site_files *files,
                      const struct live_fabric *fabric, size_t *unread, struct error *error)
{
    const struct partitions *partitions = &files->partitions,
                            *old = before && before->knows_partitions ? &before->partitions : NULL;
    *unread = files->knows_partitions ? 0 : fabric->map->ports.count;
    if (!files->knows_partitions)
        return true;
    struct partition_fabric ports = isolation_ports(files, fabric);
    AUTO_FREE bool *changed = old ? find_changed(old, partitions, &ports) : NULL;
    AUTO_FREE struct pkey_table *tables = isolation_read(fabric, &ports, changed);
    for (size_t i = 0; i < ports.count; i++) {
        if (!tables[i].is_set_up)
            tables[i].size = tables[i].used = 0;
        *unread += tables[i].port && !tables[i].size;
    }
    bool holds = check_keys(partitions, fabric, &ports, tables, error) &&
                 check_index_0(partitions, fabric, &ports, tables, error) &&
                 check_groups(old, partitions, fabric, error);
    free((void *)ports.ports);
    return holds;
}
