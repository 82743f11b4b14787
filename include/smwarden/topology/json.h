/* The fabric as JSON, which is also how it is stored and sent. */
#pragma once

#include "smwarden/topology/graph.h"

#define TOPO_JSON_VERSION 1

/* Every node and port. `live` adds mute ports and notes, which change while the cabling
 * does not. */
void topo_json_write(const struct topology *topology, bool live, struct buf *out);
/* Adds the nodes and links of such a document to an unfinished graph. */
bool topo_json_read(const char *text, struct topology *topology, struct error *error);
/* Counts, tiers, and for each switch its hosts and neighbours. */
json_t *topo_summary(const struct topology *topology);
/* One of its `switches`. */
json_t *topo_summarize_switch(const struct topo_node *node);
