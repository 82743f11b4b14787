/* The arithmetic of a takeover: groups since the last dump, and the trade of LIDs. */
#include "unit.h"

#include "smwarden/fabric/lid_trade.h"
#include "smwarden/opensm/cache.h"
#include "smwarden/opensm/groups.h"

#include <endian.h>

#define GROUP(lid, known, id)                                                                 \
    "MC Group " lid " " known ": mgid=0xff12401bffff0000:" id " port_gid=0x0:0x0 qkey=0xb1b " \
    "mlid=" lid " mtu=0x84 tclass=0x00 pkey=0xffff rate=0x83 pkt_life=0x12 sl_flow_hop=0x0 "  \
    "scope_state=0x21 proxy_join=0x0\n\n"
#define MEMBER(guid, state) \
    "mcm_port: port_gid=0xfe80000000000000:" guid " scope_state=" state " proxy_join=0x0\n\n"

static const char dumped[] = GROUP("0xc000", " (well known)", "0xffffffff") MEMBER("0xa", "0x21") //
    GROUP("0xc001", "", "0x1") MEMBER("0xa", "0x21") MEMBER("0xb", "0x22")                        //
    "Service Record: id=0x1\n\nGUIDInfo Record: base_guid=0xa\n\n";

static struct bridge_join join_of(uint64_t group, uint16_t lid, uint64_t guid, uint8_t states)
{
    struct bridge_join join;
    groups_parse(GROUP("0xc000", "", "0x0"), &join.member);
    memcpy(join.member.mgid + 8, &(uint64_t){htobe64(group)}, 8);
    memcpy(join.member.portgid, (uint64_t[]){htobe64(0xfe80000000000000), htobe64(guid)}, 16);
    join.member.mlid = htobe16(lid);
    join.member.scope_state = 0x20 | states;
    return join;
}

static size_t members_after(const struct bridge_join *joins, size_t count, struct buf *database)
{
    AUTO_BUF struct buf table = {0}, clean = {0};
    groups_merge(dumped, joins, count, database, &table);
    ck_assert_uint_eq(cache_clean(CACHE_SA, database->data, database->size, &clean), 0);
    return group_table_count((const void *)table.data, table.size);
}

TEST(other_records_stay_and_come_before_the_groups)
{
    AUTO_BUF struct buf database = {0};
    ck_assert_uint_eq(members_after(NULL, 0, &database), 3);
    assert_contains(database.data, "Service Record: id=0x1\n");
    ck_assert(strstr(database.data, "GUIDInfo") < strstr(database.data, "MC Group"));
}
END_TEST

TEST(a_group_ends_with_its_last_full_member_and_another_takes_its_lid)
{
    AUTO_BUF struct buf database = {0};
    struct bridge_join joins[] = {join_of(1, 0xc001, 0xa, 0), join_of(2, 0xc001, 0xc, 1)};
    ck_assert_uint_eq(members_after(joins, 2, &database), 2);
    ck_assert_ptr_null(strstr(database.data, "ffff0000:0x0000000000000001 "));
    assert_contains(database.data, "MC Group 0xc001 : mgid=0xff12401bffff0000:0x0000000000000002 ");
}
END_TEST

TEST(a_well_known_group_needs_no_member)
{
    AUTO_BUF struct buf database = {0};
    struct bridge_join left = join_of(0xffffffff, 0xc000, 0xa, 0);
    ck_assert_uint_eq(members_after(&left, 1, &database), 2);
    assert_contains(database.data, "MC Group 0xc000");
}
END_TEST

static const uint64_t guids[MAX_MEMBERS] = {0xa, 0xb, 0xc};

/* One switch, and two members with two LIDs each, in different blocks. The third is absent. */
static void sample_tables(struct fabric_tables *tables, struct buf *encoded)
{
    *tables = (struct fabric_tables){.switch_count = 1, .port_count = 3, .lid_count = 128};
    tables_allocate(tables);
    tables->switch_guids[0] = 1;
    tables->ports[0] = (struct table_port){1, 1, .lid = 1};
    tables->ports[1] = (struct table_port){0xa, 1, .lid = 2, .lmc = 1, .switch_port = 5};
    tables->ports[2] = (struct table_port){0xb, 1, .lid = 70, .lmc = 1, .switch_port = 7};
    memcpy(tables->routes + 2, (uint8_t[]){5, 6}, 2);
    memcpy(tables->routes + 70, (uint8_t[]){7, 8}, 2);
    tables_encode(tables, encoded);
}

TEST(a_move_writes_what_the_replay_will_and_can_be_repeated)
{
    CLEANUP(tables_free) struct fabric_tables tables;
    AUTO_BUF struct buf encoded = {0}, plan = {0};
    sample_tables(&tables, &encoded);
    ck_assert(lid_trade_plan(encoded.data, encoded.size, guids, 1, 2, &plan, NULL));
    const struct lid_trade *trade = (const void *)plan.data;
    struct member_lids lids = lid_trade_lids(trade, 1);
    uint8_t fabric[128];
    memcpy(fabric, tables.routes, sizeof fabric);
    for (int round = 0; round < 2; round++) {
        for (size_t block = 0; block < 2; block++)
            ck_assert(lid_trade_block(trade, lids, trade->switches, block,
                                      fabric + block * LFT_BLOCK) == !round);
        lid_trade_apply(trade, lids, &tables);
        ck_assert_mem_eq(fabric, tables.routes, sizeof fabric);
    }
    ck_assert_mem_eq(fabric + 2, "\7\10", 2);
    ck_assert_mem_eq(fabric + 70, "\5\6", 2);
    ck_assert_int_eq(tables_port(&tables, 0xb)->lid, 2);

    AUTO_BUF struct buf file = {0};
    cache_assign_lids("0x000000000000000a 0x0002 0x0003\n\n0x000000000000000c 0x0008 0x0009\n\n",
                      guids, lids.of, MAX_MEMBERS, trade->lids_per_port, &file);
    ck_assert_str_eq(file.data, "0x000000000000000c 0x0008 0x0009\n\n0x000000000000000a 0x0046 "
                                "0x0047\n\n0x000000000000000b 0x0002 0x0003\n\n");
}
END_TEST

/* The successor is at switch 10, the old master at 13, and 11 and 12 each join the two. */
TEST(the_detour_follows_the_saved_route_from_the_old_masters_switch)
{
    const struct map_link none = {-1, -1};
    struct map_link ours[] = {none, {-1, 0}, {1, -1}, {2, -1}}, spine[] = {none, {0, -1}, {3, -1}},
                    theirs[] = {none, {-1, 1}, {1, -1}, {2, -1}};
    struct map_switch switches[] = {{10, .port_count = 3, .links = ours},
                                    {11, .port_count = 2, .links = spine},
                                    {12, .port_count = 2, .links = spine},
                                    {13, .port_count = 3, .links = theirs}};
    struct map_port ports[] = {{0xb, .at_switch = 0}, {0xa, .at_switch = 3}};
    struct fabric_map map = {.switches = {switches, 4}, .ports = {ports, 2}};
    AUTO_FREE struct lid_trade *trade = xcalloc(1, sizeof *trade + 4 * sizeof *trade->switches);
    *trade = (struct lid_trade){{0xa, 0xb}, {{1, 2}}, .sm_lid = 1, .switch_count = 4};
    for (int i = 0; i < 4; i++)
        trade->switches[i] = (struct traded_switch){10 + i, .exits[1] = {i == 3 ? 3 : 1}};
    int detour[ROUTE_MAX_HOPS];
    ck_assert_uint_eq(lid_trade_detour(trade, &map, 1, detour), 3);
    ck_assert_mem_eq(detour, ((int[]){3, 2, 0}), 3 * sizeof *detour);

    trade->switches[2].exits[1][0] = 2; /* a loop */
    ck_assert_uint_eq(lid_trade_detour(trade, &map, 1, detour), 0);
    trade->switches[2].exits[1][0] = 1;
    theirs[3] = none;
    ck_assert_uint_eq(lid_trade_detour(trade, &map, 1, detour), 0);
}
END_TEST

TEST(no_lid_is_traded_but_a_members)
{
    CLEANUP(tables_free) struct fabric_tables tables;
    AUTO_BUF struct buf encoded = {0}, plan = {0};
    struct error error;
    sample_tables(&tables, &encoded);
    ck_assert(!lid_trade_plan(encoded.data, encoded.size, guids, 1, 1, &plan, &error));
    assert_contains(error.text, "LID 1 is not that of a member");
    ck_assert(!lid_trade_plan(encoded.data, encoded.size, guids, 2, 2, &plan, &error));
    assert_contains(error.text, "do not lead to this member");
    uint16_t a_hosts_lid = 9;
    ck_assert(!lid_trade_port((struct member_lids){{70, 2}}, 0, &a_hosts_lid));
}
END_TEST
