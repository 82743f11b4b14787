/* What differs between two fabrics. */
#pragma once

#include "smwarden/topology/links.h"

enum topo_change_kind {
    TOPO_SWITCH_REPLACED,
    TOPO_SWITCH_REMOVED,
    TOPO_SWITCH_ADDED,
    TOPO_HOST_REMOVED,
    TOPO_HOST_ADDED,
    TOPO_HOST_RENAMED,
    TOPO_ADAPTER_REPLACED,
    TOPO_LINK_REMOVED,
    TOPO_LINK_ADDED,
    TOPO_LINK_DEGRADED,
    TOPO_LINK_IMPROVED,
    TOPO_LID_CHANGED,
    /* These need a history, so only links/report.h gives them. */
    TOPO_LINK_FLAPPING,
    TOPO_PORT_STUCK,
    TOPO_CHANGE_KIND_COUNT,
    /* No changes of the fabric, but its differences from a plan. */
    TOPO_CABLE_MISSING = TOPO_CHANGE_KIND_COUNT,
    TOPO_CABLE_MISPLACED,
    TOPO_CABLE_EXTRA,
};

struct topo_change {
    enum topo_change_kind kind;
    char *subject; /* the host, switch or link */
    char *detail;  /* may be empty */
    bool implied;  /* a link that came or went with its host or switch */
};

struct topo_changes {
    struct topo_change *items;
    size_t count, capacity;
};

#define AUTO_CHANGES CLEANUP(topo_changes_free)

/* Appends the changes, in order of kind and subject. An adapter without a usable name counts as
 * a host, and so does a router. The links of a replaced switch are compared with the old one's. */
void topo_diff(const struct topology *before, const struct topology *after,
               struct topo_changes *changes);

/* Takes `subject` and `detail`. */
struct topo_change *topo_change_add(struct topo_changes *changes, enum topo_change_kind kind,
                                    char *subject, char *detail);
void topo_changes_sort(struct topo_changes *changes);
/* "link_degraded" */
const char *topo_change_name(enum topo_change_kind kind);
/* "link leaf01/3 - spine01/1 lost width or speed: 4xNDR to 2xNDR"; the caller frees it. */
char *topo_change_text(const struct topo_change *change);
/* One sentence for all changes of a kind that are not implied, however many; NULL if none. */
char *topo_changes_digest(const struct topo_changes *changes, enum topo_change_kind kind);
/* The first `most` changes. */
json_t *topo_changes_json(const struct topo_changes *changes, size_t most);
void topo_changes_free(struct topo_changes *changes);
