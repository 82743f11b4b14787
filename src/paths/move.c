/* Carrying out a trade of LIDs, in the fabric and in the path table. */
#include "smwarden/paths/point.h"

struct moving {
    const struct pointer *pointer;
    const struct lid_trade *trade;
    struct member_lids lids;
    int member;                                  /* whose port is being set */
    LIST(const struct traded_switch *) switches; /* one for each Get of a block */
};

static bool port_info_get(const struct pointer *pointer, uint64_t guid, struct smp *get)
{
    const struct map_port *port = map_find_port(pointer->map, guid);
    if (port)
        *get = smp_get(map_route_to(pointer->map, port), IB_ATTR_PORT_INFO, port->number);
    return port;
}

uint16_t read_lid(const struct pointer *pointer, uint64_t guid)
{
    struct smp info;
    return port_info_get(pointer, guid, &info) && smp_call(pointer->port, &info)
               ? smp_field(&info, IB_PORT_LID_F)
               : 0;
}

static bool set_lid(const void *context, size_t index, const struct smp *info, struct smp *set)
{
    const struct moving *moving = context;
    uint16_t lid = smp_field(info, IB_PORT_LID_F);
    if (smp_field(info, IB_PORT_SMLID_F) != moving->trade->sm_lid ||
        !lid_trade_port(moving->lids, moving->member, &lid))
        return false;
    *set = smp_keep_port_info(info);
    mad_set_field(set->data, 0, IB_PORT_LID_F, lid);
    return true;
}

static void move_port(struct moving moving, int member)
{
    const struct pointer *pointer = moving.pointer;
    struct smp get;
    moving.member = member;
    if (moving.lids.of[member] && port_info_get(pointer, moving.trade->guids[member], &get))
        smp_amend(&(struct amending){pointer->port, pointer->permit, set_lid, &moving}, &get, 1,
                  &(struct amended){0});
}

static bool set_routes(const void *context, size_t index, const struct smp *block, struct smp *set)
{
    const struct moving *moving = context;
    *set = *block;
    return lid_trade_block(moving->trade, moving->lids, moving->switches.items[index],
                           block->modifier, set->data);
}

/* Writes the blocks that hold the LIDs from `lid` on, in those switches of the map; in all if
 * `chosen` is NULL. Then the nearest come first, so that what a far one sends our way finds us. */
static void move_routes(struct moving moving, uint16_t lid, const int *chosen, size_t count,
                        struct amended *result)
{
    const struct pointer *pointer = moving.pointer;
    const struct lid_trade *trade = moving.trade;
    LIST(struct smp) gets = {0};
    for (size_t i = 0; i < (chosen ? count : pointer->map->switches.count); i++) {
        const struct map_switch *seen = &pointer->map->switches.items[chosen ? chosen[i] : (int)i];
        const struct traded_switch *node = lid_trade_switch(trade, seen->guid);
        for (unsigned at = lid; node && at < lid + trade->lids_per_port; at += LFT_BLOCK) {
            *LIST_ADD(&gets) = smp_get(seen->route, IB_ATTR_LINEARFORWTBL, at / LFT_BLOCK);
            *LIST_ADD(&moving.switches) = node;
        }
    }
    smp_amend(&(struct amending){pointer->port, pointer->permit, set_routes, &moving}, gets.items,
              gets.count, result);
    free(gets.items);
    free(moving.switches.items);
}

/* Hosts need only the successor's port and the routes to the SM's LID, so those come first. */
bool move_sm_lid(const struct pointer *pointer, const struct lid_trade *trade, int successor,
                 struct moved *result)
{
    struct moving moving = {pointer, trade, lid_trade_lids(trade, successor)};
    move_port(moving, successor);
    if (read_lid(pointer, trade->guids[successor]) != trade->sm_lid)
        return false;
    int detour[ROUTE_MAX_HOPS];
    size_t hops = lid_trade_detour(trade, pointer->map, successor, detour);
    move_routes(moving, trade->sm_lid, detour, hops, &result->routes);
    int64_t detoured_at = result->routes.silent ? 0 : result->routes.last_at;
    result->routes.silent = 0;
    move_routes(moving, trade->sm_lid, NULL, 0, &result->routes);
    result->reachable_at = detoured_at ?: result->routes.last_at;
    for (int member = 0; member < MAX_MEMBERS; member++) {
        uint16_t lid = moving.lids.of[member];
        if (lid && lid / LFT_BLOCK != trade->sm_lid / LFT_BLOCK)
            move_routes(moving, lid, NULL, 0, &(struct amended){0});
        if (member != successor)
            move_port(moving, member);
    }
    return true;
}

/* The place in the copy of what `part` is in the table. */
#define IN_COPY(part) ((void *)(copy + ((const char *)(part) - (const char *)table->header)))

static void renumber(const struct path_table *table, const struct path_port *port, uint16_t lid,
                     char *copy)
{
    const struct path_header *header = table->header;
    size_t count = (size_t)1 << port->lmc;
    struct path_port *moved = IN_COPY(port);
    if (lid + count > header->lid_count) {
        moved->sure = false;
        return;
    }
    moved->lid = lid;
    memcpy(IN_COPY(table->port_of_lid + lid), table->port_of_lid + port->lid,
           count * sizeof *table->port_of_lid);
    for (size_t row = 0; row < header->row_count; row++) {
        const path_capacity *routes = table->routes + row * header->lid_count;
        memcpy(IN_COPY(routes + lid), routes + port->lid, count);
    }
}

void path_table_trade(const struct path_table *table, const struct lid_trade *trade,
                      struct member_lids lids, struct buf *out)
{
    struct path_header header = *table->header;
    const char *end = (const char *)table->routes + (size_t)header.row_count * header.lid_count;
    buf_add(out, table->header, end - (const char *)table->header);
    char *copy = out->data;
    const struct path_port *ports[MAX_MEMBERS];
    for (int member = 0; member < MAX_MEMBERS; member++) {
        const struct path_port *port = ports[member] =
            lids.of[member] ? path_port_by_guid(table, trade->guids[member]) : NULL;
        if (port)
            memset(IN_COPY(table->port_of_lid + port->lid), 0,
                   sizeof *table->port_of_lid << port->lmc);
    }
    for (int member = 0; member < MAX_MEMBERS; member++)
        if (ports[member])
            renumber(table, ports[member], lids.of[member], copy);
    header.id = path_table_id(copy, out->size);
    memcpy(copy, &header, sizeof header);
}
