#include "smwarden/fabric/lid_trade.h"

#define EACH_MEMBER_IN(member, lids)                     \
    for (int member = 0; member < MAX_MEMBERS; member++) \
        if ((lids).of[member])

static int holder_of(struct member_lids lids, uint16_t lid)
{
    EACH_MEMBER_IN(member, lids)
        if (lids.of[member] == lid)
            return member;
    return NOBODY;
}

/* One on a switch may have fewer LIDs than the others, and takes no part. */
static struct member_lids saved_lids(const struct fabric_tables *tables,
                                     const uint64_t guids[MAX_MEMBERS], uint8_t lmc)
{
    struct member_lids lids = {0};
    for (int member = 0; member < MAX_MEMBERS; member++) {
        const struct table_port *port = tables_port(tables, guids[member]);
        if (port && port->lmc == lmc && port->lid + ((size_t)1 << lmc) <= tables->lid_count)
            lids.of[member] = port->lid;
    }
    return lids;
}

bool lid_trade_plan(const void *data, size_t size, const uint64_t guids[MAX_MEMBERS], int successor,
                    uint16_t sm_lid, struct buf *out, struct error *error)
{
    CLEANUP(tables_close) struct fabric_tables tables;
    if (!tables_open(data, size, &tables, error))
        return false;
    const struct table_port *ours = tables_port(&tables, guids[successor]);
    struct lid_trade trade = {.saved = saved_lids(&tables, guids, ours ? ours->lmc : 0),
                              .sm_lid = sm_lid,
                              .lids_per_port = ours ? 1 << ours->lmc : 0,
                              .switch_count = tables.switch_count};
    memcpy(trade.guids, guids, sizeof trade.guids);
    if (!trade.saved.of[successor])
        return FAIL(error, "the saved routes do not lead to this member");
    if (holder_of(trade.saved, sm_lid) == NOBODY)
        return FAIL(error, "LID %u is not that of a member whose port is like ours", sm_lid);
    buf_add(out, &trade, sizeof trade);
    for (size_t i = 0; i < tables.switch_count; i++) {
        struct traded_switch node = {tables.switch_guids[i]};
        EACH_MEMBER_IN(member, trade.saved)
            memcpy(node.exits[member],
                   tables.routes + i * tables.lid_count + trade.saved.of[member],
                   trade.lids_per_port);
        buf_add(out, &node, sizeof node);
    }
    return true;
}

struct member_lids lid_trade_lids(const struct lid_trade *trade, int master)
{
    struct member_lids lids = trade->saved;
    int holder = holder_of(lids, trade->sm_lid);
    if (holder != NOBODY && lids.of[master]) {
        lids.of[holder] = lids.of[master];
        lids.of[master] = trade->sm_lid;
    }
    return lids;
}

static int compare_switches(const void *guid, const void *node)
{
    uint64_t a = *(const uint64_t *)guid, b = ((const struct traded_switch *)node)->guid;
    return (a > b) - (a < b);
}

const struct traded_switch *lid_trade_switch(const struct lid_trade *trade, uint64_t guid)
{
    return bsearch(&guid, trade->switches, trade->switch_count, sizeof *trade->switches,
                   compare_switches);
}

struct detour {
    const struct lid_trade *trade;
    const struct fabric_map *map;
    int successor, *switches;
    size_t count;
};

static int exit_to_successor(int at, void *context)
{
    struct detour *detour = context;
    const struct traded_switch *node =
        lid_trade_switch(detour->trade, detour->map->switches.items[at].guid);
    detour->switches[detour->count++] = at;
    return node ? node->exits[detour->successor][0] : NO_ROUTE;
}

size_t lid_trade_detour(const struct lid_trade *trade, const struct fabric_map *map, int successor,
                        int switches[ROUTE_MAX_HOPS])
{
    const struct map_port *holder =
        map_find_port(map, trade->guids[holder_of(trade->saved, trade->sm_lid)]);
    struct detour detour = {trade, map, successor, switches};
    return holder && map_follow(map, holder->at_switch, exit_to_successor, &detour) ==
                         map->ports.items
               ? detour.count
               : 0;
}

void lid_trade_apply(const struct lid_trade *trade, struct member_lids lids,
                     struct fabric_tables *tables)
{
    struct member_lids had = saved_lids(tables, trade->guids, __builtin_ctz(trade->lids_per_port));
    EACH_MEMBER_IN(member, lids)
        if (!had.of[member] || holder_of(had, lids.of[member]) == NOBODY)
            return; /* these are not the tables that the trade was planned on */
    for (size_t i = 0; i < tables->switch_count; i++) {
        uint8_t *row = tables->routes + i * tables->lid_count;
        struct traded_switch node;
        EACH_MEMBER_IN(member, lids)
            memcpy(node.exits[member], row + had.of[member], trade->lids_per_port);
        EACH_MEMBER_IN(member, lids)
            memcpy(row + lids.of[member], node.exits[member], trade->lids_per_port);
    }
    EACH_MEMBER_IN(member, lids)
        tables->ports[tables_port(tables, trade->guids[member]) - tables->ports].lid =
            lids.of[member];
}

/* A port with any other LID is not the one that we take it for, or belongs to another SM. */
bool lid_trade_port(struct member_lids lids, int member, uint16_t *lid)
{
    uint16_t found = *lid;
    if (holder_of(lids, found) != NOBODY && lids.of[member])
        *lid = lids.of[member];
    return *lid != found;
}

bool lid_trade_block(const struct lid_trade *trade, struct member_lids lids,
                     const struct traded_switch *node, unsigned block, uint8_t entries[LFT_BLOCK])
{
    bool changed = false;
    EACH_MEMBER_IN(member, lids) {
        for (unsigned offset = 0; offset < trade->lids_per_port; offset++) {
            unsigned lid = lids.of[member] + offset;
            if (lid / LFT_BLOCK != block)
                continue;
            changed |= entries[lid % LFT_BLOCK] != node->exits[member][offset];
            entries[lid % LFT_BLOCK] = node->exits[member][offset];
        }
    }
    return changed;
}
