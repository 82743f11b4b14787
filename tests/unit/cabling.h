/* Small fabrics for the tests of src/topology. */
#pragma once

#include "smwarden/topology/diff.h"
#include "smwarden/topology/graph.h"

/* A finished graph from cables such as "leaf1=spine1 leaf1:n[1-4] leaf2:n1/b@1xEDR". '=' joins
 * two switches, and ':' a switch and hosts. A letter after '/' chooses another adapter of those
 * hosts, and '@' another rate than 4xEDR. GUIDs and LIDs follow from the names, and a switch's
 * ports are taken in order; "leaf1:" skips one. */
struct topology *cable(const char *cables);
/* The switch, or the host's first adapter. */
struct topo_node *node_named(const struct topology *topology, const char *name);

/* A digest of each kind. Good until the next call. */
const char *in_words(const struct topo_changes *changes);
