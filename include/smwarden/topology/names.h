/* What to call nodes: from their descriptions, or from infiniband-diags' node-name map. */
#pragma once

#include "smwarden/topology/graph.h"

/* A name that more adapters share is an image's default, not a host's. */
#define TOPO_MOST_ADAPTERS_PER_HOST 64

struct topo_mapped_name {
    uint64_t guid;
    char *name;
    size_t line;
};

struct topo_name_map {
    struct topo_mapped_name *items; /* by GUID */
    size_t count, capacity;
    struct error warning; /* names the first line that was passed over; or is empty */
};

/* How that warning starts, and the error if the file cannot be read. */
#define TOPO_NAME_MAP_NOTE "node-name map "

#define AUTO_NAME_MAP CLEANUP(topo_name_map_free)

/* Reads lines of `0xGUID "name"`, up to 32 MiB. The first line for a GUID counts. Fails only if
 * the file cannot be read. */
bool topo_name_map_load(const char *path, struct topo_name_map *map, struct error *error);
/* Fills an empty map with the mapped names of a finished graph. */
void topo_name_map_borrow(const struct topology *topology, struct topo_name_map *map);
const char *topo_name_map_find(const struct topo_name_map *map, uint64_t guid);
void topo_name_map_free(struct topo_name_map *map);

/* For topo_finish: sets each `name` and `host`, and fills `switches` and `hosts`. */
void topo_assign_names(struct topology *topology, const struct topo_name_map *map);
/* What it calls a switch that is not mapped and has no namesake. The caller frees it. */
char *topo_switch_name(uint64_t guid, const char *description);
/* A director's chips are described as "MF0;core:CS7500/L03/U2". This is the length of what they
 * have in common, or zero for any other node. */
size_t topo_chassis_length(const struct topo_node *node);
/* Whether they are one node, or chips of one director. */
bool topo_share_chassis(const struct topo_node *a, const struct topo_node *b);
bool topo_is_directors_spine(const struct topo_node *node);
/* Whether a switch of this name has none of its own. */
bool topo_is_guid_name(const char *name);
/* Reports the adapters that have no usable host name, and those that share a description. */
void topo_note_doubtful_names(const struct topology *topology, struct topo_notes *notes);
/* Finds two adapters of the host that are described alike, and so may be in two. */
bool topo_find_clones(const struct topo_host *host, const struct topo_node *clones[2]);
/* The mapped name if there is one, otherwise the description. */
const char *topo_label(const struct topo_node *node);
/* The fabric's name for a host that calls itself `name`, which may differ in case, or by having or
 * lacking a DNS domain. NULL unless one host fits. */
const char *topo_host_called(const struct topology *topology, const char *name);
