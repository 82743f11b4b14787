/* The table in words, JSON and metrics. docs/reference/links.md has the fields. No I/O. */
#pragma once

#include "smwarden/base/metrics.h"
#include "smwarden/links/load.h"
#include "smwarden/links/orders.h"
#include "smwarden/links/verdict.h"
#include "smwarden/topology/diff.h"

/* summary.c: quick enough for the event loop. */
struct link_counts {
    size_t verdicts[LINK_VERDICTS];
    size_t down, disabled, lost_uplinks;
    size_t unknown;               /* of those whose verdict is LINK_OK */
    size_t ailing[LINK_VERDICTS]; /* those whose verdict is not for being lost or disabled */
    size_t saturated;             /* ports with an error counter at its limit */
    LIST(const struct link_end *) lost_switches; /* by GUID */
};

#define AUTO_LINK_COUNTS CLEANUP(link_counts_free)

struct link_counts link_count(const struct link_table *table);
void link_counts_free(struct link_counts *counts);
/* `polled`, `polls`, `counts`, `summary`, `lost_switches` and `lost_uplinks`. */
json_t *link_summary_json(const struct link_table *table);
/* What is wrong, gravest first: an array of objects with `check`, `text`, `advice` and `details`,
 * and `minor` if nothing is lost or bad, or `critical` if hosts are cut off. */
json_t *link_problems(const struct link_table *table);

/* The links that are degraded, flapping or stuck, sorted. */
struct topo_changes link_list_topology_faults(const struct link_table *table,
                                              int64_t flap_window_ms);

/* describe.c */
/* Null for NULL. */
json_t *link_order_json(const struct link_order *order);
json_t *link_json(const struct link *link, const struct link_orders *orders,
                  const struct blob *inventory);
/* Adds the counters to the `ends` that link_json made. */
void link_add_counters(const struct link *link, json_t *described);

struct link_filter {
    enum link_verdict least;
    const char *host; /* empty for any */
    size_t limit;
    enum link_measure by; /* LINK_MEASURES for the worst verdict first */
};

struct link_sources {
    const struct link_orders *orders;
    const struct blob *inventory;
    const struct link_loads *loads;
    const json_t *jobs; /* by a link's name, their IDs; may be NULL */
};

/* Appends the array of links as text, since the tree of a large one would take gigabytes. */
void link_write_list(const struct link_table *table, const struct link_sources *sources,
                     const struct link_filter *filter, struct buf *out);

/* metrics.c */
void link_write_metrics(const struct link_table *table, struct metrics *metrics);
void link_write_port_metrics(const struct link_table *table, struct metrics *metrics);

/* events.c: each is an object with `level`, `kind`, `text` and `data`, for the journal. */
void link_add_changes(const struct link_table *before, const struct link_graph *after,
                      json_t *events);

/* For the first poll after the verdicts were stale. */
void link_add_unwatched(int64_t since_ms, int64_t now_ms, json_t *events);

struct link_act {
    const char *verb; /* "disabled" or the like, which gives the kind */
    const char *by, *reason;
};

void link_add_action(const struct link_graph *graph, const struct link *link, struct link_act act,
                     json_t *events);
/* The same for an order's link, or else its drained switch or its port. */
void link_add_order_event(const struct link_graph *graph, const struct link_order *order,
                          struct link_act act, json_t *events);
