/* The multicast groups in OpenSM's SA database. */
#pragma once

#include "smwarden/bridge/files.h"
#include "smwarden/bridge/groups.h"
#include "smwarden/opensm/partitions.h"

/* Reads the group that a line of the database defines, if it does. */
bool groups_parse(const char *line, membership *group);
/* Whether the database has a group of these partitions with other settings, which OpenSM would
 * restore in spite of them. Without `qos` it disregards a partition's SL. */
bool groups_contradict(const char *database, const struct partitions *partitions, bool qos);

/* Applies the joins and leaves since the database was dumped, of which there is at most one for
 * each port and group. Writes the database that results, and its struct group_table. */
void groups_merge(const char *dumped, const struct bridge_join *joins, size_t count,
                  struct buf *database, struct buf *table);
