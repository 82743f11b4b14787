#include "smwarden/paths/point.h"

#include "smwarden/opensm/partitions.h"

enum {
    CAPABILITY_REREGISTER = 1 << 25,
    REREGISTER_PAUSE_MS = 1,
};

typedef LIST(struct smp) smps;

struct hosts {
    smps gets;
    uint16_t sm_lid;
    bool reregister;
};

static void add_host(struct hosts *hosts, uint16_t lid, uint64_t guid)
{
    *LIST_ADD(&hosts->gets) = (struct smp){.routed = {lid, guid}, .attribute = IB_ATTR_PORT_INFO};
}

static bool can_reregister(const struct smp *info)
{
    return smp_field(info, IB_PORT_CAPMASK_F) & CAPABILITY_REREGISTER;
}

static bool is_up(const struct smp *info)
{
    return smp_field(info, IB_PORT_STATE_F) == PORT_ACTIVE &&
           smp_field(info, IB_PORT_LID_F) == info->routed.lid;
}

static bool point(const void *context, size_t index, const struct smp *info, struct smp *set)
{
    const struct hosts *hosts = context;
    *set = smp_keep_port_info(info);
    mad_set_field(set->data, 0, IB_PORT_SMLID_F, hosts->sm_lid);
    mad_set_field(set->data, 0, IB_PORT_CLIENT_REREG_F, hosts->reregister && can_reregister(info));
    return is_up(info) && smp_field(info, IB_PORT_SMLID_F) != hosts->sm_lid;
}

static void point_each(const struct pointer *pointer, struct hosts *hosts, struct amended *result)
{
    smp_amend(&(struct amending){pointer->port, pointer->permit, point, hosts}, hosts->gets.items,
              hosts->gets.count, result);
    free(hosts->gets.items);
}

void point_hosts(const struct pointer *pointer, const struct path_table *table, uint16_t sm_lid,
                 bool reregister, struct amended *result)
{
    const struct path_port *own = path_port_by_guid(table, mad_port_guid(pointer->port));
    struct hosts ours = {.sm_lid = sm_lid, .reregister = reregister}, others = ours;
    for (const struct path_port *host = table->ports;
         host < table->ports + table->header->port_count; host++)
        add_host(host == own ? &ours : &others, host->lid, host->guid);
    bool at_us = own && own->lid == sm_lid;
    point_each(pointer, at_us ? &ours : &others, result);
    point_each(pointer, at_us ? &others : &ours, result);
}

static bool ask_to_reregister(const void *context, size_t index, const struct smp *info,
                              struct smp *set)
{
    return !point(context, index, info, set) && is_up(info) && can_reregister(info);
}

void reregister_hosts(const struct pointer *pointer, uint16_t sm_lid, struct amended *result)
{
    struct hosts hosts = {.sm_lid = sm_lid, .reregister = true};
    LIST_EACH(port, &pointer->map->ports)
        if (port->node_type != IB_NODE_SWITCH && port->lid)
            add_host(&hosts, port->lid, port->guid);
    smp_amend(&(struct amending){pointer->port, pointer->permit, ask_to_reregister, &hosts,
                                 REREGISTER_PAUSE_MS},
              hosts.gets.items, hosts.gets.count, result);
    free(hosts.gets.items);
}

/* In place, since Linux knows a key by its index. */
static bool set_membership(const void *full, size_t index, const struct smp *keys, struct smp *set)
{
    *set = *keys;
    for (uint8_t *key = set->data; key < set->data + SMP_DATA_SIZE; key += 2)
        if (((key[0] << 8 | key[1]) & ~PKEY_FULL_BIT) == DEFAULT_PKEY)
            key[0] = (DEFAULT_PKEY | (*(const bool *)full ? PKEY_FULL_BIT : 0)) >> 8;
    return memcmp(set->data, keys->data, SMP_DATA_SIZE) != 0;
}

/* OpenSM puts the default partition's key first, or second after one with indx0. */
void set_own_membership(const struct pointer *pointer, bool full, struct amended *result)
{
    const struct map_port *own = &pointer->map->ports.items[0];
    struct smp gets[] = {smp_get((struct route){0}, IB_ATTR_PKEY_TBL, 0),
                         smp_get(route_extend(&(struct route){0}, own->number), IB_ATTR_PKEY_TBL,
                                 (uint32_t)own->switch_port << 16)};
    struct amending amending = {pointer->port, pointer->permit, set_membership, &full};
    smp_amend(&amending, gets, 1, result);
    /* A switch that enforces no partition may refuse. */
    if (own->switch_port)
        smp_amend(&amending, gets + 1, 1, &(struct amended){0});
}
