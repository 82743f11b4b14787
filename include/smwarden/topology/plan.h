/* A cabling plan as people keep it, and how a fabric differs from it. No I/O. */
#pragma once

#include "smwarden/topology/diff.h"

#define PLAN_LARGEST_FILE (64 << 20)

struct planned_cable {
    struct planned_end {
        const char *device, *port; /* as written; the second may be empty */
    } ends[2];
    size_t line;
};

typedef LIST(struct planned_cable) planned_cables;

/* Reads a table with both ends of each cable in a row, or ibdiagnet's topology file. The cables
 * refer to `text`, which is overwritten. The caller frees their items. */
bool plan_read(char *text, planned_cables *cables, struct error *error);
/* Appends each cable that is missing, on a wrong port or extra, sorted. Fails if the plan names a
 * port in a way that is not understood, or gives one port two cables. */
bool plan_compare(const planned_cables *cables, const struct topology *fabric,
                  struct topo_changes *changes, struct error *error);
