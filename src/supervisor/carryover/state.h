/* Inside carryover/. */
#pragma once

#include "smwarden/cluster/saved_routes.h"
#include "smwarden/fabric/lid_trade.h"
#include "smwarden/opensm/cache.h"
#include "smwarden/supervisor/carryover.h"
#include "smwarden/topology/credit_loop.h"

#include <sys/stat.h>

struct cached {
    struct carryover *carryover;
    enum cache_file kind; /* CACHE_FILES for a vendor's */
    const char *name;
    struct replica *replica;
    struct stat seen;
    bool changed, uninstalled;
};

struct pending_call {
    callback_fn *done;
    void *context;
};

struct balance {
    int64_t percent; /* topo_spread_ratio at the worst switch; zero if none has several uplinks */
    size_t drifted;  /* switches */
};

/* What the tables say of the fabric. */
struct audit {
    struct balance balance;
    struct route_check routes;
    struct error fault; /* empty if every host reaches every other, with no credit loop */
};

struct carryover {
    struct node *node;
    const struct member *member;
    struct sm *sm;
    struct watch *watch;
    struct ledger *ledger;

    struct cache {
        LIST(struct cached) files; /* by enum cache_file, and then vendor_cache_files */
        int64_t polled_at;
        struct runner runner;
        bool catching_up; /* the runner has known work */
        bool must_sync, must_prepare;
    } cache;

    struct groups {
        int fd; /* the bridge's joins */
        struct replica *replica;
        LIST(struct noted_join) joins; /* of the leader, since its dump; ... */
        size_t published;              /* ... the first so many are in the replica */
        int64_t reign, published_at, dumped_wall_ms;
        struct blob *merged_dump, *merged_joins;
        struct blob *database, *table; /* made from those; NULL before the first dump */
        struct runner merger;
        bool own;      /* our master has these groups */
        bool restored; /* and has taken them in the first sweep that it is still in */
    } groups;

    struct snapshot {
        struct replica *replica;
        struct runner reader;
        struct saved_routes saved;
        json_t *moved; /* during NODE_VERIFIED */
        bool must_compare;
        bool walked_since_routing, caches_published;
        struct blob *old_groups;
        int64_t retry_at, captured_map_at, reign;
        uint32_t routed_with;
        struct balance balance; /* by the leader's latest reading, ... */
        struct error fault;     /* ... as is this */
        int64_t fault_counts_at;
        struct error failure;
    } snapshot;

    struct restore {
        char *sa_path;
        int offer_fd;
        struct runner writer;
        bool sa_offered;
        bool lids_in_doubt; /* the last supervisor ended in a takeover, and may have traded them */
        struct blob *trade; /* of the latest takeover, unless that came to nothing; or NULL */
        struct timer *disk_patience;
        struct pending_call prepared, offered;
        int64_t wanted_at, unrepaired_since;
        char outcome[256];
    } restore;

    struct rebalance {
        struct task *task; /* NULL unless one is under way here */
        enum {
            REBALANCE_WAITING,
            REBALANCE_ROUTING,
            REBALANCE_READING
        } stage;
        int64_t began_at;
        struct balance before;
    } rebalance;
};

extern const struct service carryover_service;

/* cache.c */
void cache_open(struct carryover *carryover);
void cache_event(struct carryover *carryover, enum node_event event);
/* It ends in restore_prepared. */
void cache_prepare(struct carryover *carryover);
/* Puts the leader's LIDs back in place of traded ones. */
void cache_reinstall_lids(struct carryover *carryover);
const struct replica *cache_sa_replica(const struct carryover *carryover);
/* Whether the leader's cache files are published, and ours are as new as any peer's. */
bool cache_current(const struct carryover *carryover);

/* groups.c */
void groups_open(struct carryover *carryover);
void groups_event(struct carryover *carryover, enum node_event event);
void groups_status(const struct carryover *carryover, json_t *status);
/* The leader has published a dump that was written then. */
void groups_dumped(struct carryover *carryover, int64_t wall_ms);
/* Our OpenSM has taken the database that was on offer. */
void groups_restored(struct carryover *carryover);

/* snapshot.c */
struct snapshot_offer {
    struct blob *tables;  /* NULL if they may not be replayed, and then ... */
    const char *obstacle; /* ... why */
    bool recent;          /* the last master was heard until its end */
};
void snapshot_open(struct carryover *carryover);
void snapshot_event(struct carryover *carryover, enum node_event event);
void snapshot_heartbeat(void *carryover, struct heartbeat *heartbeat);
void snapshot_status(const struct carryover *carryover, json_t *status);
struct snapshot_offer snapshot_for_takeover(const struct carryover *carryover);

/* audit.c */
/* Blocks. */
struct audit audit_tables(const struct inputs *in, const struct fabric_tables *tables,
                          const char *engine);
void audit_take(struct carryover *carryover, const struct audit *audit);
/* The tables could not be read, or not be saved. */
void audit_fail(struct carryover *carryover, const struct audit *audit);
void audit_event(struct carryover *carryover, enum node_event event);
void audit_heartbeat(const struct carryover *carryover, struct heartbeat *heartbeat);
void audit_status(const struct carryover *carryover, json_t *status);
void audit_metrics(const struct carryover *carryover, struct metrics *metrics);

/* balance.c */
struct balance balance_measure(const struct topology *topology,
                               const struct topo_switch_tables *rows);
/* The ratio, or null for zero. */
json_t *balance_ratio_to_json(int64_t percent);
void balance_status(const struct carryover *carryover, json_t *status);
void balance_metrics(const struct carryover *carryover, struct metrics *metrics);

/* rebalance.c */
void rebalance_event(struct carryover *carryover, enum node_event event);
/* Whether the next snapshot is to be compared with the last, for rebalance_tables_read. */
bool rebalance_awaits_tables(const struct carryover *carryover);
void rebalance_tables_read(struct carryover *carryover, const struct table_changes *changes);

/* restore.c */
void restore_open(struct carryover *carryover);
void restore_event(struct carryover *carryover, enum node_event event);
void restore_prepared(struct carryover *carryover);
void restore_database_changed(struct carryover *carryover);
/* Gives the members in those tables the LIDs of `trade`, which may be NULL. */
void restore_renumber(const struct blob *trade, int self, struct fabric_tables *tables);
/* Whether replayed routes are still waiting for the sweep that repairs them. */
bool restore_unrepaired(const struct carryover *carryover);
