/* The writes to the fabric that bring hosts to a new master. Each blocks, and adds to `result`. */
#pragma once

#include "smwarden/bridge/table.h"
#include "smwarden/fabric/amend.h"
#include "smwarden/fabric/lid_trade.h"

struct pointer {
    struct mad_port *port;
    const struct permit *permit;
    const struct fabric_map *map;
};

/* Sets the SM LID of every active port of `table` that has another, and with `reregister` has Linux
 * take note. Goes by the forwarding tables. Ours is the first to point at us and the last to point
 * away, so that it shows whether any may. */
void point_hosts(const struct pointer *pointer, const struct path_table *table, uint16_t sm_lid,
                 bool reregister, struct amended *result);
/* Asks every active adapter that holds that SM LID to register again, a thousand in a second. */
void reregister_hosts(const struct pointer *pointer, uint16_t sm_lid, struct amended *result);
/* Makes our port a full or a limited member of the default partition, there and in the switch port
 * that faces it. */
void set_own_membership(const struct pointer *pointer, bool full, struct amended *result);

struct moved {
    struct amended routes; /* to the SM's LID */
    int64_t reachable_at;  /* since when those lead every host to the successor */
};

/* Gives `successor` the SM's LID. Does nothing and returns false if its port cannot have that LID,
 * or if an OpenSM has already given the port another SM LID. */
bool move_sm_lid(const struct pointer *pointer, const struct lid_trade *trade, int successor,
                 struct moved *result);
/* The LID that the port has now; zero if it does not answer. */
uint16_t read_lid(const struct pointer *pointer, uint64_t guid);

/* Writes a copy of the table in which the members have those LIDs. */
void path_table_trade(const struct path_table *table, const struct lid_trade *trade,
                      struct member_lids lids, struct buf *out);
