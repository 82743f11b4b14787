/* OpenSM's rules for a unicast path between two adapters. Every doubt ends in `false`, which leaves
 * the query to OpenSM; so does every case that OpenSM refuses. */
#include "smwarden/bridge/groups.h"

#include <endian.h>
#include <string.h>

#define LINK_LOCAL_PREFIX 0xfe80000000000000

enum {
    SA_CLASS = 3,
    PATH_RECORD = 0x35,
    MEMBER_RECORD = 0x38,
    GET = 0x01,
    SET = 0x02,
    GET_TABLE = 0x12,
    DELETE = 0x15,
    RESPONSE = 0x80,
    RMPP_ACTIVE = 1,
    FULL = 0x8000,
    PARTITION = 0x7fff,
    REVERSIBLE = 0x80,
    LARGEST_MTU = 5,
    FASTEST_RATE = 24,
    /* OpenSM ignores the flow label, hop limit and traffic class of a path within the subnet. */
    KNOWN_FIELDS = PATH_BY_SERVICE_ID | PATH_BY_DGID | PATH_BY_SGID | PATH_BY_DLID | PATH_BY_SLID |
                   PATH_BY_FLOW_LABEL | PATH_BY_HOP_LIMIT | PATH_BY_TCLASS | PATH_BY_REVERSIBLE |
                   PATH_BY_COUNT | PATH_BY_PKEY | PATH_BY_QOS_CLASS | PATH_BY_SL | PATH_BY_MTU,
};

enum selector {
    ABOVE,
    BELOW,
    EXACTLY,
    BEST
};

struct search {
    const struct path_table *table;
    uint64_t mask;
    const struct path_record *query;
};

struct end {
    const struct path_port *port;
    uint16_t lid;
};

/* One direction of a path. */
struct way {
    unsigned mtu, rate, lifetime, sl;
    uint16_t pkey;
};

static bool gives(const struct search *search, uint64_t fields)
{
    return (search->mask & fields) == fields;
}

static bool find_end(const struct search *search, uint64_t by_gid, const uint64_t gid[2],
                     uint64_t by_lid, uint16_t lid, struct end *end)
{
    const struct path_table *table = search->table;
    uint64_t prefix = be64toh(gid[0]);
    *end = (struct end){0};
    if (gives(search, by_gid)) {
        if (prefix != LINK_LOCAL_PREFIX && prefix != table->header->subnet_prefix)
            return false;
        if (!(end->port = path_port_by_guid(table, be64toh(gid[1]))))
            return false;
        end->lid = end->port->lid;
    }
    if (gives(search, by_lid)) {
        const struct path_port *owner = path_port_by_lid(table, be16toh(lid));
        if (end->port && end->port != owner)
            return false;
        *end = (struct end){owner, be16toh(lid)};
    }
    return end->port && end->port->sure;
}

/* The first of a's keys over which it can talk to b: in `partition`, unless that is zero. */
static const struct path_key *shared_key(const struct path_table *table, const struct path_port *a,
                                         const struct path_port *b, uint16_t partition)
{
    const struct path_key *ours = table->keys + a->keys.first, *our_end = ours + a->keys.count;
    const struct path_key *theirs = table->keys + b->keys.first, *end = theirs + b->keys.count;
    while (ours < our_end && theirs < end) {
        int order = path_key_rank(ours->pkey) - path_key_rank(theirs->pkey);
        if (!order && (ours->pkey | theirs->pkey) & FULL &&
            (!partition || partition == (ours->pkey & PARTITION)))
            return ours;
        ours += order <= 0;
        theirs += order >= 0;
    }
    return NULL;
}

static bool may_see(const struct path_table *table, const struct path_port *requester,
                    const struct path_port *port)
{
    return !requester || requester == port || shared_key(table, requester, port, 0);
}

static bool meets(const struct search *search, struct path_slice ranges, uint64_t field,
                  uint64_t value)
{
    const struct path_range *range = search->table->ranges + ranges.first;
    for (uint32_t i = 0; i < ranges.count && gives(search, field); i++)
        if (range[i].first <= value && value <= range[i].last)
            return true;
    return !ranges.count;
}

static const struct path_rule *find_rule(const struct search *search, const struct path_port *from,
                                         const struct path_port *to)
{
    const struct path_record *query = search->query;
    for (uint32_t i = 0; i < search->table->header->rule_count; i++) {
        const struct path_rule *rule = &search->table->rules[i];
        if ((from->as_source & to->as_destination) >> i & 1 &&
            meets(search, rule->classes, PATH_BY_QOS_CLASS, be16toh(query->class_and_sl) >> 4) &&
            meets(search, rule->service_ids, PATH_BY_SERVICE_ID, be64toh(query->service_id)) &&
            meets(search, rule->pkeys, PATH_BY_PKEY, be16toh(query->pkey) & PARTITION))
            return rule;
    }
    return NULL;
}

static bool select_mtu(const struct search *search, unsigned *mtu)
{
    unsigned wanted = search->query->mtu & 0x3f;
    enum selector selector = search->query->mtu >> 6;
    if (!gives(search, PATH_BY_MTU))
        return true;
    if (wanted < 1 || wanted > LARGEST_MTU || (selector == ABOVE && *mtu <= wanted) ||
        (selector == EXACTLY && *mtu < wanted))
        return false;
    if (selector == EXACTLY || (selector == BELOW && *mtu >= wanted))
        *mtu = wanted - (selector == BELOW);
    return *mtu > 0;
}

static bool find_capacity(const struct search *search, const struct path_rule *rule,
                          struct end from, struct end to, struct way *way)
{
    const struct path_table *table = search->table;
    path_capacity route = table->routes[(size_t)from.port->row * table->header->lid_count + to.lid];
    path_capacity capacity =
        from.port == to.port ? from.port->own : path_capacity_least(from.port->link, route);
    capacity = path_capacity_least(
        capacity,
        path_capacity_of(rule->mtu_limit == PATH_UNSET ? LARGEST_MTU : rule->mtu_limit,
                         rule->rate_limit == PATH_UNSET ? FASTEST_RATE : rule->rate_limit));
    way->mtu = capacity >> 5;
    way->rate = capacity & 31;
    return capacity && select_mtu(search, &way->mtu);
}

/* Without a P_Key in the query, a level's keys and allow_both_pkeys each change OpenSM's choice. */
static const struct path_key *find_key(const struct search *search, const struct path_rule *rule,
                                       struct end from, struct end to)
{
    uint16_t partition = be16toh(search->query->pkey) & PARTITION;
    if (!meets(search, rule->level_pkeys, PATH_BY_PKEY, partition) ||
        (gives(search, PATH_BY_PKEY) ? !partition : search->table->header->both_keys))
        return NULL;
    return shared_key(search->table, from.port, to.port,
                      gives(search, PATH_BY_PKEY) ? partition : 0);
}

static bool find_way(const struct search *search, struct end from, struct end to, struct way *way)
{
    const struct path_header *header = search->table->header;
    const struct path_rule *rule = find_rule(search, from.port, to.port);
    const struct path_key *key = rule ? find_key(search, rule, from, to) : NULL;
    if (!key || !find_capacity(search, rule, from, to, way))
        return false;
    way->pkey = gives(search, PATH_BY_PKEY) ? be16toh(search->query->pkey) : key->pkey;
    way->lifetime = rule->lifetime == PATH_UNSET ? header->lifetime : (unsigned)rule->lifetime;
    way->lifetime = from.port == to.port ? 0 : way->lifetime;
    way->sl = rule->sl == PATH_UNSET ? key->sl : (unsigned)rule->sl;
    if (gives(search, PATH_BY_SL)) {
        unsigned wanted = be16toh(search->query->class_and_sl) & 0xf;
        if (rule->sl != PATH_UNSET && way->sl != wanted)
            return false;
        way->sl = wanted;
    }
    return way->lifetime < 64 && way->sl < 16 && header->sure_sls >> way->sl & 1;
}

static unsigned rate_for(const struct path_port *port, unsigned rate)
{
    unsigned index = rate - PATH_FIRST_NEW_RATE;
    return index < PATH_NEW_RATES ? port->rates[index] : rate;
}

static bool find_ends(const struct search *search, struct end *from, struct end *to)
{
    const struct path_record *query = search->query;
    bool half_a_service_id =
        search->mask & PATH_BY_SERVICE_ID && !gives(search, PATH_BY_SERVICE_ID);
    return !(search->mask & ~(uint64_t)KNOWN_FIELDS) && !half_a_service_id &&
           find_end(search, PATH_BY_SGID, query->sgid, PATH_BY_SLID, query->slid, from) &&
           find_end(search, PATH_BY_DGID, query->dgid, PATH_BY_DLID, query->dlid, to);
}

bool path_find(const struct path_table *table, uint64_t mask, const struct path_record *query,
               const struct path_port *requester, struct path_record *path)
{
    struct search search = {table, mask, query};
    struct end from, to;
    struct way there, back;
    if (!find_ends(&search, &from, &to) || !may_see(table, requester, from.port) ||
        !may_see(table, requester, to.port) || !find_way(&search, from, to, &there) ||
        !find_way(&search, to, from, &back))
        return false;
    uint64_t prefix = htobe64(table->header->subnet_prefix);
    *path = (struct path_record){
        .dgid = {prefix, htobe64(to.port->guid)},
        .sgid = {mask & PATH_BY_SGID ? query->sgid[0] : prefix, htobe64(from.port->guid)},
        .dlid = htobe16(to.lid),
        .slid = htobe16(from.lid),
        .count = REVERSIBLE,
        .pkey = htobe16(there.pkey),
        .class_and_sl = htobe16(there.sl),
        .mtu = EXACTLY << 6 | there.mtu,
        .rate = EXACTLY << 6 | rate_for(to.port, rate_for(from.port, there.rate)),
        .lifetime = EXACTLY << 6 | there.lifetime,
    };
    return true;
}

static bool is_marked(const struct path_mad *mad, const char *mark)
{
    return memcmp(mad->record.mark, mark, sizeof mad->record.mark) == 0;
}

enum path_request path_classify(const struct path_mad *mad)
{
    if (mad->base_version != 1 || mad->class != SA_CLASS || mad->class_version != 2)
        return PATH_NOT_OURS;
    bool about_group = mad->attribute == htobe16(MEMBER_RECORD);
    if (about_group && mad->method == DELETE)
        return PATH_LEAVE;
    /* Only OpenSM knows whether an SM_Key is right. */
    if (mad->status || mad->rmpp_flags & RMPP_ACTIVE || mad->sm_key[0] || mad->sm_key[1])
        return PATH_NOT_OURS;
    if (about_group && mad->method == SET)
        return PATH_JOIN;
    if ((mad->method != GET && mad->method != GET_TABLE) ||
        mad->attribute != htobe16(PATH_RECORD) || is_marked(mad, PATH_FOR_OPENSM))
        return PATH_NOT_OURS;
    return is_marked(mad, PATH_FOR_BRIDGE) ? PATH_PING : PATH_QUERY;
}

/* A Set is answered as a Get is, but a Get shows a join state only where that is true too. The
 * answer to a leave lacks the group's settings, so a port that leaves in part is forgotten. */
bool path_is_membership(const struct path_mad *answer, membership *member)
{
    bool left = answer->method == (DELETE | RESPONSE);
    *member = answer->member;
    member->scope_state &= left ? ~JOIN_STATES : UINT8_MAX;
    return answer->class == SA_CLASS && answer->attribute == htobe16(MEMBER_RECORD) &&
           !answer->status &&
           (left || (answer->method == (GET | RESPONSE) && member->scope_state & JOIN_STATES));
}

bool path_is_sa_answer(const struct path_mad *mad)
{
    return mad->class == SA_CLASS && mad->method & RESPONSE;
}

/* A GetTable gives a record for each pair of LIDs, up to the count that it asks for. */
static bool wants_one_record(const struct path_table *table, const struct path_mad *query,
                             const struct path_record *path)
{
    uint64_t mask = be64toh(query->mask);
    unsigned count = mask & PATH_BY_COUNT ? query->record.count & ~REVERSIBLE : UINT8_MAX;
    const struct path_port *from = path_port_by_guid(table, be64toh(path->sgid[1]));
    const struct path_port *to = path_port_by_guid(table, be64toh(path->dgid[1]));
    if (query->method == GET || count == 1)
        return true;
    return count && from && to && (mask & PATH_BY_SLID || !from->lmc) &&
           (mask & PATH_BY_DLID || !to->lmc);
}

bool path_answer(const struct path_table *table, const struct path_mad *query,
                 uint16_t requester_lid, struct path_mad *answer)
{
    const struct path_port *requester = path_port_by_lid(table, requester_lid);
    *answer = *query;
    answer->method |= RESPONSE;
    answer->record_words = htobe16(sizeof answer->record / 8);
    if (query->method == GET)
        answer->rmpp_version = answer->rmpp_type = answer->rmpp_status = 0;
    answer->rmpp_flags = query->method == GET ? 0 : RMPP_ACTIVE;
    if (is_marked(query, PATH_FOR_BRIDGE))
        return true;
    return requester && requester->sure &&
           path_find(table, be64toh(query->mask), &query->record, requester, &answer->record) &&
           wants_one_record(table, query, &answer->record);
}
