/* The history of a fabric's links, which shows what no two discoveries can: a link that returns
 * narrower, a host that returns with another LID, flapping, and ports that never come up. */
#pragma once

#include "smwarden/topology/diff.h"

#define TOPO_MOST_FLAPS 16

struct topo_tracker_settings {
    int flap_count;         /* a link flaps once it went down this often, up to TOPO_MOST_FLAPS, */
    int64_t flap_window_ms; /* within this time */
    int64_t stuck_ms;       /* a port is stuck once it was short of Active for this long */
};

/* Zeroed, it has seen nothing. */
struct topo_tracker {
    LIST(struct topo_link_history) links;
    /* After an update: the links that are now degraded, flapping or stuck. */
    struct topo_changes faults;
    /* When a discovery may give another result even if no sweep comes; 0 for never. */
    int64_t recheck_at;
};

/* Takes `now` as the next discovery after `before`, which is NULL for the first, and appends what
 * is new to `changes`. */
void topo_tracker_update(struct topo_tracker *tracker, const struct topo_tracker_settings *settings,
                         const struct topology *before, const struct topology *now, int64_t now_ms,
                         struct topo_changes *changes);
/* From now on, judges each link in `accepted` by its rate there instead of the best seen. */
void topo_tracker_expect(struct topo_tracker *tracker, const struct topology *accepted,
                         int64_t now_ms);
