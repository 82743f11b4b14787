/* What the parts of topology tracking share. */
#pragma once

#include "smwarden/node/feature.h"
#include "smwarden/node/topology.h"
#include "smwarden/topology/tracker.h"

/* What an analysis found in a document. */
struct topology_figures {
    size_t hosts, adapters, switches, links, unnamed, differences;
    size_t faults[TOPO_CHANGE_KIND_COUNT];
    int64_t recheck_at;
};

/* topology_history.c: compares each document with those before, on a thread. */
struct topology_history {
    struct node *node;
    struct blob *document; /* the last one analysed, or NULL */
    struct topology_figures figures;
    struct buf summary;
    uint64_t changes[TOPO_CHANGE_KIND_COUNT];
    bool busy;

    /* Only the thread touches these. */
    struct topology *last;
    struct topo_tracker tracker;
    int64_t accepted_tag;
};

/* Must not be busy. `accepted` may be NULL. Journals the changes, then calls `done`. */
void topology_analyse(struct topology_history *history, struct blob *document,
                      struct blob *accepted, callback_fn *done, void *context);
void topology_history_status(const struct topology_history *history, json_t *status);
void topology_history_metrics(const struct topology_history *history, struct metrics *metrics);

/* topology.c: whether the document is the leader's latest, and so fit to export. */
bool topology_is_confirmed(const struct node *node);
