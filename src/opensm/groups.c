#include "smwarden/opensm/groups.h"

#include "smwarden/base/text.h"

#include <endian.h>

enum {
    WITHOUT_SELECTOR = 0x3f,
    EXACTLY = 0x80,
    GID_SIZE = 16,
};

typedef LIST(membership) memberships;

static uint64_t field(const char *line, const char *name)
{
    const char *at = strstr(line, name);
    return at ? strtoull(at + strlen(name), NULL, 16) : 0;
}

static bool read_gid(const char *line, const char *name, uint8_t gid[GID_SIZE])
{
    const char *at = strstr(line, name);
    char *end;
    uint64_t prefix = at ? strtoull(at + strlen(name), &end, 16) : 0;
    if (!at || *end != ':')
        return false;
    memcpy(gid, (uint64_t[]){htobe64(prefix), htobe64(strtoull(end + 1, NULL, 16))}, GID_SIZE);
    return true;
}

bool groups_parse(const char *line, membership *group)
{
    if (!text_after(line, "MC Group"))
        return false;
    *group = (membership){.qkey = htobe32(field(line, " qkey=")),
                          .mlid = htobe16(field(line, " mlid=")),
                          .mtu = EXACTLY | (field(line, " mtu=") & WITHOUT_SELECTOR),
                          .tclass = field(line, " tclass="),
                          .pkey = htobe16(field(line, " pkey=")),
                          .rate = EXACTLY | (field(line, " rate=") & WITHOUT_SELECTOR),
                          .pkt_life = EXACTLY | (field(line, " pkt_life=") & WITHOUT_SELECTOR),
                          .sl_flow_hop = htobe32(field(line, " sl_flow_hop=")),
                          .scope_state = field(line, " scope_state=")};
    return group->mlid && group->pkey && read_gid(line, " mgid=", group->mgid);
}

static uint64_t half(const uint8_t gid[GID_SIZE], int which)
{
    uint64_t halves[2];
    memcpy(halves, gid, GID_SIZE);
    return be64toh(halves[which]);
}

bool groups_contradict(const char *database, const struct partitions *partitions, bool qos)
{
    for (const char *at = database; (at = strstr(at, "MC Group")); at++) {
        AUTO_FREE char *line = xmemdup(at, strcspn(at, "\n"));
        membership had;
        if (!groups_parse(line, &had))
            continue;
        const struct partition_group *wanted =
            partitions_find_group(partitions, (uint64_t[]){half(had.mgid, 0), half(had.mgid, 1)});
        if (wanted && ((had.mtu & WITHOUT_SELECTOR) != wanted->settings[FLAG_MTU] ||
                       (had.rate & WITHOUT_SELECTOR) != wanted->settings[FLAG_RATE] ||
                       be32toh(had.qkey) != wanted->settings[FLAG_Q_KEY] ||
                       (qos && be32toh(had.sl_flow_hop) >> 28 != wanted->settings[FLAG_SL])))
            return true;
    }
    return false;
}

static void add_member(const char *line, membership member, memberships *members)
{
    member.scope_state = field(line, " scope_state=");
    member.proxy_join = field(line, " proxy_join=") << 7;
    if (member.mlid && read_gid(line, " port_gid=", member.portgid))
        *LIST_ADD(members) = member;
}

/* Sorts the lines into members, groups that need none, and records of other kinds. */
static void read_database(const char *dumped, memberships *members, memberships *well_known,
                          struct buf *others)
{
    AUTO_FREE char *copy = xstrdup(dumped);
    membership group = {0};
    for (char *rest = copy, *line; (line = text_next_line(&rest));) {
        if (text_after(line, "mcm_port:"))
            add_member(line, group, members);
        else if (!groups_parse(line, &group))
            buf_printf(others, "%s%s", line, *line ? "\n\n" : "");
        else if (strstr(line, "(well known)"))
            *LIST_ADD(well_known) = group;
    }
    LIST_SORT(members, membership_compare);
}

static void apply_joins(memberships *members, const struct bridge_join *joins, size_t count)
{
    size_t sorted = members->count;
    for (const struct bridge_join *join = joins; join < joins + count; join++) {
        membership *known = sorted ? bsearch(&join->member, members->items, sorted,
                                             sizeof *members->items, membership_compare)
                                   : NULL;
        *(known ?: LIST_ADD(members)) = join->member;
    }
    LIST_SORT(members, membership_compare);
}

static int compare_groups(const void *a, const void *b)
{
    return memcmp(a, b, GID_SIZE);
}

/* A group ends with its last full member, and takes the others with it. */
static void drop_departed(memberships *members)
{
    membership *all = members->items;
    size_t kept = 0;
    for (size_t first = 0, end; first < members->count; first = end) {
        bool lasts = false;
        for (end = first; end < members->count && !compare_groups(&all[first], &all[end]); end++)
            lasts |= all[end].scope_state & FULL_JOIN_STATES;
        for (size_t i = first; lasts && i < end; i++)
            if (all[i].scope_state & JOIN_STATES)
                all[kept++] = all[i];
    }
    members->count = kept;
}

#define GID_FORMAT GUID_FORMAT ":" GUID_FORMAT

static void write_group(const membership *group, struct buf *out)
{
    buf_printf(out,
               "MC Group 0x%04x : mgid=" GID_FORMAT " port_gid=" GID_FORMAT
               " qkey=0x%08x mlid=0x%04x mtu=0x%02x tclass=0x%02x pkey=0x%04x rate=0x%02x"
               " pkt_life=0x%02x sl_flow_hop=0x%08x scope_state=0x%02x proxy_join=0x0\n\n",
               be16toh(group->mlid), half(group->mgid, 0), half(group->mgid, 1),
               half(group->portgid, 0), half(group->portgid, 1), be32toh(group->qkey),
               be16toh(group->mlid), group->mtu, group->tclass, be16toh(group->pkey), group->rate,
               group->pkt_life, be32toh(group->sl_flow_hop), group->scope_state);
}

static void write_members(const memberships *members, struct buf *out)
{
    LIST_EACH(member, members) {
        if (member == members->items || compare_groups(member - 1, member))
            write_group(member, out);
        buf_printf(out, "mcm_port: port_gid=" GID_FORMAT " scope_state=0x%02x proxy_join=0x%x\n\n",
                   half(member->portgid, 0), half(member->portgid, 1), member->scope_state,
                   member->proxy_join >> 7);
    }
}

static void write_table(const memberships *members, struct buf *out)
{
    struct group_table header = {GROUP_TABLE_MAGIC};
    buf_add(out, &header, sizeof header);
    LIST_EACH(member, members)
        buf_add(out, member, sizeof *member);
    header.id = path_table_id(out->data, out->size);
    memcpy(out->data, &header, sizeof header);
}

/* Alias GUIDs are among the other records, and OpenSM must know them before it reads members. */
void groups_merge(const char *dumped, const struct bridge_join *joins, size_t count,
                  struct buf *database, struct buf *table)
{
    memberships members = {0}, well_known = {0};
    read_database(dumped, &members, &well_known, database);
    apply_joins(&members, joins, count);
    drop_departed(&members);
    LIST_EACH(group, &well_known)
        if (!LIST_SEARCH(&members, group, compare_groups))
            write_group(group, database);
    write_members(&members, database);
    write_table(&members, table);
    free(members.items);
    free(well_known.items);
}
