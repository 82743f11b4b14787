/* Which port is in which multicast group, and the answer to a port that joins one of its groups
 * again. This code runs inside OpenSM and in the supervisor. It allocates nothing and does no I/O.
 */
#pragma once

#include "smwarden/bridge/table.h"

#define GROUP_TABLE_MAGIC 0x31737072676d7773 /* "swmgrps1" */

enum {
    JOIN_STATES = 0x0f, /* of `scope_state` */
    /* A group lasts while it has a member in one of these. */
    FULL_JOIN_STATES = 0x09,
};

/* It begins as a path table does, so that path_table_id covers it. */
struct group_table {
    uint64_t magic, id;
    membership members[]; /* by membership_compare */
};

/* By group, and then by port. For qsort and bsearch. */
int membership_compare(const void *a, const void *b);
/* How many members the `size` bytes hold; zero if they are no sound table. */
size_t group_table_count(const struct group_table *table, size_t size);

/* The whole answer to a PATH_JOIN. `known` is that port's record in that group. False if OpenSM
 * would change anything or refuse, or if that is not certain. */
bool join_answer(const struct path_table *table, const membership *known,
                 const struct path_mad *join, uint16_t requester_lid, struct path_mad *answer);
