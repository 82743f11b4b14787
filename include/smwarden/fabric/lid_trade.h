/* The SM's LID follows the role: a successor trades LIDs with the member that holds it, and their
 * routes trade names. No route changes, so no credit loop can arise. There is no I/O here.
 *
 * What is to be written follows from the saved tables alone, and is what the successor's OpenSM
 * will write when it replays them. So a move can be repeated, and whichever OpenSM next becomes
 * master finishes or undoes one that was interrupted: its first sweep sets every port and route. */
#pragma once

#include "smwarden/core/evidence.h"
#include "smwarden/fabric/tables.h"

enum {
    LIDS_PER_PORT_LIMIT = 128
};

/* The first of each member's LIDs; zero for one that is not in the tables. */
struct member_lids {
    uint16_t of[MAX_MEMBERS];
};

struct lid_trade {
    uint64_t guids[MAX_MEMBERS]; /* of the members' ports */
    struct member_lids saved;
    uint16_t sm_lid;
    uint16_t lids_per_port;
    size_t switch_count;
    struct traded_switch {
        uint64_t guid;
        uint8_t exits[MAX_MEMBERS][LIDS_PER_PORT_LIMIT]; /* towards each of a member's LIDs */
    } switches[];
};

/* Appends a struct lid_trade, from tables as tables_encode wrote them. `guids` ends with zeros.
 * Refuses unless `sm_lid` is a member's, and `successor` has as many LIDs. */
bool lid_trade_plan(const void *tables, size_t size, const uint64_t guids[MAX_MEMBERS],
                    int successor, uint16_t sm_lid, struct buf *out, struct error *error);

/* Once `master` has the SM's LID. */
struct member_lids lid_trade_lids(const struct lid_trade *trade, int master);
/* Gives the members those LIDs in `tables`, with the routes that lead to them there. */
void lid_trade_apply(const struct lid_trade *trade, struct member_lids lids,
                     struct fabric_tables *tables);

/* NULL if the saved tables lack it. */
const struct traded_switch *lid_trade_switch(const struct lid_trade *trade, uint64_t guid);
/* Whatever is sent to the SM's LID comes to its old holder's switch. So hosts reach `successor`,
 * whose map this is, once the switches on the way from there are rewritten. Returns how many those
 * are, with their indexes in `map`, or zero if that way is not whole. */
size_t lid_trade_detour(const struct lid_trade *trade, const struct fabric_map *map, int successor,
                        int switches[ROUTE_MAX_HOPS]);

/* Each edits what was read from the fabric so that the members have `lids`, and returns whether it
 * must be written. */
bool lid_trade_port(struct member_lids lids, int member, uint16_t *lid);
bool lid_trade_block(const struct lid_trade *trade, struct member_lids lids,
                     const struct traded_switch *node, unsigned block, uint8_t entries[LFT_BLOCK]);
