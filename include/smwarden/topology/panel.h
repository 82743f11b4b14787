/* A port's label on the front of its switch, where that is not its number: on models with two ports
 * to a cage, and on those that are set up for split cables. */
#pragma once

#include "smwarden/base/text.h"
#include "smwarden/topology/graph.h"

/* Such as "20/2/1", for the cage, its port, and the half of that. Empty if the label is the number,
 * or is not known. */
struct short_text panel_label(const struct topo_node *node, int number);
/* The inverse; zero if there is none. It also takes a label that starts with "1/" for the chip, and
 * one without the half of a port that is not split. */
int panel_port(const struct topo_node *node, const char *label);
