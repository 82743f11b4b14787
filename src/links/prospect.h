/* The fabric as one forecast sees it. */
#pragma once

#include "smwarden/links/forecast.h"

#include <limits.h>

#define FAR INT_MAX

struct outlook {
    bool is_reached, is_drained;
    int hosts;
    int rank;       /* the higher, the further from the top */
    size_t apart;   /* switches with hosts that its own hosts cannot reach, ... */
    int apart_from; /* ... such as this */
};

struct prospect {
    const struct link_graph *graph;
    const struct engine *engine;
    bool *uses;         /* by link */
    struct outlook *of; /* by switch */
    bool is_ranked;     /* routes go up, and then down */
    bool gives_up, may_loop;
    size_t length; /* of the paths between switches with hosts, in all */
};

#define EACH_SWITCH(i, prospect) for (int i = 0; i < (int)(prospect)->graph->switches.count; i++)
/* Those in use that lead to another switch. */
#define EACH_EXIT(port, prospect, i)                       \
    LIST_EACH(port, &(prospect)->graph->switches.items[i]) \
        if (port->far_switch >= 0 && (prospect)->uses[port->link - (prospect)->graph->table->items])

/* One for each switch. The caller frees them. */
int *prospect_far_distances(const struct prospect *prospect);
/* Fills in the hops from the switches whose distance is zero; the others must be FAR. `order` gets
 * the switches that are reached, nearest first. Returns how many they are. */
int prospect_measure(const struct prospect *prospect, int *distance, int *order);

/* engine.c. Ranks the switches as the engine would, or finds that it gives up. */
void prospect_rank(struct prospect *prospect);
/* Positive if that hop goes up, negative if down. */
int prospect_climb(const struct prospect *prospect, int from, int to);

/* turns.c. Sets `may_loop` and `length`, for shortest paths. */
void prospect_check_turns(struct prospect *prospect);
