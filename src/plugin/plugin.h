/* An optional event plugin that shortens a takeover's sweep in an unmodified OpenSM; see
 * docs/state.md. All of it runs on OpenSM's sweeping thread. */
#pragma once

/* First, since the other headers lay out their structures by it and do not all include it. */
#include <opensm/osm_config.h>

#include <opensm/osm_opensm.h>

#include <stdbool.h>

#define EACH_IN(type, item, map)                                                      \
    for (type *item = (type *)cl_qmap_head(map); &item->map_item != cl_qmap_end(map); \
         item = (type *)cl_qmap_next(&item->map_item))

/* hops.c. Fills in the hop counts that OpenSM's minhop would, by one breadth-first search from
 * each switch. False for a fabric that it leaves to OpenSM. The subnet must be locked. */
bool hops_count(osm_subn_t *subnet);

/* defer.c. Called at every routing, with the subnet locked, once the file engine has had its turn.
 * `replayed` says that it loaded the tables, in a new master's first sweep. */
void defer_at_routing(osm_opensm_t *osm, bool replayed);
/* Called once that routing's tables are written. */
void defer_after_writes(osm_subn_t *subnet);
