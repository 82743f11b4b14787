/* OpenSM's rules for a join that changes nothing. */
#include "smwarden/bridge/groups.h"

#include <endian.h>
#include <string.h>

enum {
    GET_RESPONSE = 0x81,
    PARTITION = 0x7fff,
    EXACTLY = 2,
    BEST = 3,
    REQUIRED_FIELDS = UMAD_SA_MCM_COMP_MASK_MGID | UMAD_SA_MCM_COMP_MASK_PORT_GID |
                      UMAD_SA_MCM_COMP_MASK_JOIN_STATE,
};

int membership_compare(const void *a, const void *b)
{
    return memcmp(a, b, offsetof(membership, qkey));
}

size_t group_table_count(const struct group_table *table, size_t size)
{
    bool sound = size >= sizeof *table && table->magic == GROUP_TABLE_MAGIC &&
                 table->id == path_table_id(table, size);
    return sound ? (size - sizeof *table) / sizeof *table->members : 0;
}

/* A bound above or below is left to OpenSM. */
static bool selects(uint8_t wanted, uint8_t value)
{
    return wanted >> 6 == BEST || wanted == (EXACTLY << 6 | (value & 0x3f));
}

/* The fields of the component mask in which the two differ. */
static uint64_t differences(const membership *asked, const membership *known)
{
    uint32_t route = be32toh(asked->sl_flow_hop ^ known->sl_flow_hop);
    return (asked->qkey != known->qkey ? UMAD_SA_MCM_COMP_MASK_QKEY : 0) |
           (asked->mlid != known->mlid ? UMAD_SA_MCM_COMP_MASK_MLID : 0) |
           (selects(asked->mtu, known->mtu) ? 0 : UMAD_SA_MCM_COMP_MASK_MTU_SEL) |
           (asked->tclass != known->tclass ? UMAD_SA_MCM_COMP_MASK_TCLASS : 0) |
           (asked->pkey != known->pkey ? UMAD_SA_MCM_COMP_MASK_PKEY : 0) |
           (selects(asked->rate, known->rate) ? 0 : UMAD_SA_MCM_COMP_MASK_RATE_SEL) |
           (selects(asked->pkt_life, known->pkt_life) ? 0 : UMAD_SA_MCM_COMP_MASK_LIFE_TIME_SEL) |
           (route >> 28 ? UMAD_SA_MCM_COMP_MASK_SL : 0) |
           (route & 0x0fffff00 ? UMAD_SA_MCM_COMP_MASK_FLOW_LABEL : 0) |
           (route & 0xff ? UMAD_SA_MCM_COMP_MASK_HOP_LIMIT : 0) |
           ((asked->scope_state ^ known->scope_state) >> 4 ? UMAD_SA_MCM_COMP_MASK_SCOPE : 0);
}

static bool is_in_partition(const struct path_table *table, const struct path_port *port,
                            uint16_t pkey)
{
    for (uint32_t i = 0; i < port->keys.count; i++)
        if (!((table->keys[port->keys.first + i].pkey ^ pkey) & PARTITION))
            return true;
    return false;
}

static bool joins_for_itself(const struct path_table *table, const struct path_port *requester,
                             const membership *asked)
{
    uint64_t gid[2] = {htobe64(table->header->subnet_prefix), htobe64(requester->guid)};
    return memcmp(asked->portgid, gid, sizeof gid) == 0;
}

/* The group of a port that is no full member may have ended with another port's leaving. */
static bool changes_nothing(const membership *asked, const membership *known)
{
    uint8_t states = asked->scope_state & JOIN_STATES;
    return states && !(states & ~known->scope_state) && known->scope_state & FULL_JOIN_STATES;
}

bool join_answer(const struct path_table *table, const membership *known,
                 const struct path_mad *join, uint16_t requester_lid, struct path_mad *answer)
{
    const struct path_port *requester = path_port_by_lid(table, requester_lid);
    const membership *asked = &join->member;
    uint64_t mask = be64toh(join->mask);
    if (!requester || !requester->sure || !joins_for_itself(table, requester, asked) ||
        (mask & REQUIRED_FIELDS) != REQUIRED_FIELDS || mask & differences(asked, known) ||
        !changes_nothing(asked, known) || !is_in_partition(table, requester, be16toh(known->pkey)))
        return false;
    *answer = *join;
    answer->method = GET_RESPONSE;
    answer->rmpp_version = answer->rmpp_type = answer->rmpp_flags = answer->rmpp_status = 0;
    answer->record_words = htobe16(sizeof *known / 8);
    memcpy(&answer->member, known, offsetof(membership, proxy_join));
    return true;
}
