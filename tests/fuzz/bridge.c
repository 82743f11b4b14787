/* What the bridge reads inside OpenSM: queries from the fabric, and its table. */
#include "targets.h"

#include "smwarden/opensm/groups.h"
#include "smwarden/paths/check.h"

#include <assert.h>
#include <endian.h>

enum {
    LIDS = 8,
    /* In the sample, the last two ports are limited members, and so have no path to each other. */
    FIRST_LIMITED_LID = 4,
};

static void seal(char *data, size_t size)
{
    uint64_t id = path_table_id(data, size);
    if (size >= sizeof(struct path_header))
        memcpy(data + offsetof(struct path_header, id), &id, sizeof id);
}

static void table_sample(struct buf *out)
{
    const path_capacity edr = path_capacity_of(5, 16);
    const struct path_header header = {PATH_TABLE_MAGIC,   .subnet_prefix = 0xfe80000000000000,
                                       .port_count = 3,    .rule_count = 2,
                                       .range_count = 1,   .key_count = 2,
                                       .lid_count = LIDS,  .row_count = 1,
                                       .sure_sls = 0x7fff, .lifetime = 18};
    const struct path_port ports[] = {{0xa, 3, 3, {0, 1}, 2, 0, 1, true, edr, edr},
                                      {0xb, 3, 2, {1, 1}, 4, 0, 0, true, edr, edr},
                                      {0xc, 2, 3, {1, 1}, 5, 0, 0, true, edr, edr}};
    const struct path_rule rules[] = {
        {.classes = {0, 1}, .sl = 1, .mtu_limit = 3, .rate_limit = 7, .lifetime = 9},
        {.sl = PATH_UNSET,
         .mtu_limit = PATH_UNSET,
         .rate_limit = PATH_UNSET,
         .lifetime = PATH_UNSET}};
    buf_add(out, &header, sizeof header);
    buf_add(out, ports, sizeof ports);
    buf_add(out, rules, sizeof rules);
    buf_add(out, &(struct path_range){4, 7}, sizeof(struct path_range));
    buf_add(out, (struct path_key[]){{0xffff, 0}, {0x7fff, 0}}, 2 * sizeof(struct path_key));
    buf_add(out, (uint16_t[LIDS]){0, 0, 1, 1, 2, 3}, LIDS * sizeof(uint16_t));
    buf_add(out, (path_capacity[LIDS]){0, 0, edr, edr, edr, edr}, LIDS);
    seal(out->data, out->size);
}

static struct path_mad query_between(uint16_t from, uint16_t to)
{
    return (struct path_mad){
        1,
        3,
        2,
        1,
        .attribute = htobe16(0x35),
        .mask = htobe64(PATH_BY_SLID | PATH_BY_DLID | PATH_BY_QOS_CLASS),
        .record = {.slid = htobe16(from), .dlid = htobe16(to), .class_and_sl = htobe16(5 << 4)}};
}

static void open_table_sample(struct buf *bytes, struct path_table *table)
{
    table_sample(bytes);
    bool opens = path_table_open(bytes->data, bytes->size, table);
    assert(opens);
}

static void query_sample(struct buf *out)
{
    struct path_mad query = query_between(4, 3);
    buf_add(out, &query, sizeof query);
}

static void fuzz_path_query(char *data, size_t size)
{
    AUTO_BUF struct buf bytes = {0};
    struct path_table table;
    struct path_mad query = {0}, answer;
    open_table_sample(&bytes, &table);
    memcpy(&query, data, MIN(size, sizeof query));
    for (uint16_t lid = 0; lid <= LIDS && path_classify(&query) == PATH_QUERY; lid++) {
        if (!path_answer(&table, &query, lid, &answer))
            continue;
        uint16_t from = be16toh(answer.record.slid), to = be16toh(answer.record.dlid);
        assert(path_is_sa_answer(&answer) && answer.transaction == query.transaction);
        assert(path_port_by_lid(&table, lid) && path_port_by_lid(&table, from) &&
               path_port_by_lid(&table, to));
        assert(MIN(from, to) < FIRST_LIMITED_LID);
    }
}

/* The checksum is mended, or nothing would get past it. */
static void fuzz_path_table(char *data, size_t size)
{
    struct path_table table;
    struct path_mad answer;
    path_questions questions = {0};
    seal(data, size);
    if (!path_table_open(data, size, &table))
        return;
    for (int from = 0; from <= LIDS; from++)
        for (int to = 0; to <= LIDS; to++) {
            struct path_mad query = query_between(from, to);
            assert(!path_answer(&table, &query, from, &answer) ||
                   (answer.record.slid == query.record.slid &&
                    answer.record.dlid == query.record.dlid));
        }
    path_questions_of_each_kind(&table, &questions);
    path_questions_at_random(&table, 4, &questions);
    free(questions.items);
    data[table.header->id % size] ^= 1;
    assert(!path_table_open(data, size, &table));
}

static const membership known = {.mgid = {0xff, 0x12},
                                 .portgid = {0xfe, 0x80, [15] = 0xb},
                                 .mlid = 0xc0c0,
                                 .pkey = 0xffff,
                                 .scope_state = 0x21};

static void join_sample(struct buf *out)
{
    struct path_mad join = {
        1, 3, 2, 2, .attribute = htobe16(0x38), .mask = htobe64(0x10083), .member = known};
    buf_add(out, &join, sizeof join);
}

/* Only the port itself is answered, and only with what it has. */
static void fuzz_join(char *data, size_t size)
{
    AUTO_BUF struct buf bytes = {0};
    struct path_table table;
    struct path_mad join = {0}, answer;
    open_table_sample(&bytes, &table);
    memcpy(&join, data, MIN(size, sizeof join));
    for (uint16_t lid = 0; lid <= LIDS && !membership_compare(&join.member, &known); lid++)
        if (path_classify(&join) == PATH_JOIN && join_answer(&table, &known, &join, lid, &answer))
            assert(lid == FIRST_LIMITED_LID && answer.transaction == join.transaction &&
                   (join.member.scope_state & JOIN_STATES) == 1 &&
                   answer.member.mlid == known.mlid);
}

/* What has been merged once does not change again. */
static void fuzz_groups(char *text, size_t size)
{
    AUTO_BUF struct buf once = {0}, table = {0}, twice = {0}, again = {0};
    groups_merge(text, &(struct bridge_join){.member = known}, 1, &once, &table);
    groups_merge(buf_text(&once), NULL, 0, &twice, &again);
    assert(group_table_count((const void *)table.data, table.size) ==
           group_table_count((const void *)again.data, again.size));
}

FUZZ_TARGET(join, "join", NULL, join_sample);
FUZZ_TARGET(groups, "groups",
            "MC Group 0xc000 (well known): mgid=0xff12:0x1 mlid=0xc000 pkey=0xffff\n\n"
            "mcm_port: port_gid=0xfe80:0xa scope_state=0x21 proxy_join=0x0\n\n",
            NULL);
FUZZ_TARGET(path_query, "path-query", NULL, query_sample);
FUZZ_TARGET(path_table, "path-table", NULL, table_sample);
