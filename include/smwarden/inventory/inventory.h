/* All that is known of the fabric's nodes and cables, as one value that never changes. An inventory
 * is a blob, so that members can store and exchange it. Each function takes NULL for an empty one,
 * and those that make a new one are slow. No I/O and no clock. */
#pragma once

#include "smwarden/base/hostlist.h"
#include "smwarden/cluster/blob.h"
#include "smwarden/topology/diff.h"

#define INVENTORY_REPLICA "inventory"

/* How long a member waits for the leader to discover the largest fabric. Clients wait longer. */
#define DISCOVERY_MS (11 * 60 * 1000)
#define DISCOVERY_TIMEOUT_MS (DISCOVERY_MS + 60 * 1000)

#define NONE_ACCEPTED "no topology is accepted yet; run `smwarden topology accept`"

enum inventory_view {
    VIEW_PRESENT,  /* what the latest walk found */
    VIEW_ACCEPTED, /* how it should be; missing until the first is accepted */
    VIEW_CABLED,   /* what is present, and what is off but not accepted as gone; see topo_cabled */
    VIEW_ABSENT,   /* what is off, and when it was first missed; missing if nothing is */
    VIEWS
};

struct inventory_head {
    bool settled; /* every node has been asked for its name since the fabric last changed */
    /* When an operator last accepted anything, and everything. They only rise, and are zero for the
     * topology that was accepted by itself. */
    int64_t accepted_ms, accepted_all_ms;
};

struct inventory {
    struct inventory_head head;
    struct view {
        struct topology *graph;
        size_t offset, size; /* of its JSON in the blob; views that are alike share both */
    } views[VIEWS];
    struct buf summary; /* the JSON of topo_summary, with `differences`, `changes`, `missing` and
                           `notes` */
    struct inventory_counts {
        size_t hosts, adapters, switches, links, unnamed, differences;
    } counts;
};

static inline const struct inventory *inventory_of(const struct blob *inventory)
{
    return blob_value(inventory);
}

/* NULL if that view is missing. */
struct topology *inventory_view(const struct blob *inventory, enum inventory_view view);
/* The node as it is now, or else as it was last seen; or NULL. */
const struct topo_node *inventory_find(const struct blob *inventory, uint64_t guid);

/* Takes references to the graphs. It reuses what it can of `old`. */
struct blob *inventory_new(struct inventory_head head, struct topology *const graphs[VIEWS],
                           const struct blob *old);

struct observation {
    struct topology *present;
    int64_t wall_ms;
    bool settled;
    bool accept_if_first;
};

/* `old` itself, with a new reference, if that tells nothing new. */
struct blob *inventory_observe(struct blob *old, const struct observation *seen);

struct acceptance {
    struct hostlist items; /* as for topo_accept_items; empty for everything */
    bool even_if_same;     /* the items are accepted already, but the judge of links objects */
    int64_t wall_ms;
    struct topo_changes changes; /* what the items came to */
};

/* NULL if there is nothing to accept. */
struct blob *inventory_accept(const struct blob *old, struct acceptance *acceptance,
                              struct error *error);

/* What changed, also of the rates and LIDs of what was away in between. */
void inventory_compare(const struct blob *before, const struct blob *after,
                       struct topo_changes *changes);

/* For replica_spec. The merge keeps the later acceptance, and the newer copy's walk. */
bool inventory_decode(struct blob *blob, struct error *error);
struct blob *inventory_merge(const struct blob *ours, const struct blob *newer);
