/* What the parts of the link service share. */
#pragma once

#include "smwarden/links/quarantine.h"
#include "smwarden/links/report.h"
#include "smwarden/supervisor/inventory.h"
#include "smwarden/supervisor/request.h"

#define LINKS_PATH "/v1/links"
#define LINK_MOST_READ_FAILURES 3 /* of the tables; fewer may be a link that flaps */

extern const struct service links_service, link_hook_service, link_history_service,
    link_rails_service, link_traffic_service;

/* Each takes an update of the table. */
enum link_operation {
    OP_NONE,
    OP_POLL,
    OP_DISABLE,
    OP_ENABLE,
    OP_CLEAR,
    OP_ACCEPT,
    OP_DRAIN,
    OP_RESUME,
};

struct waiting_order {
    struct request *request;
    enum link_operation operation;
    int64_t since;
};

/* An order that is on record, and whose giver waits until it is carried out. */
struct awaited {
    struct location at; /* zero if there is none */
    int64_t deadline;
    bool is_new, has_ended;
};

/* Of moving the routes off what is ordered. */
struct progress {
    int sweeps;         /* that were asked for, in vain so far */
    int64_t asked_at;   /* the latest */
    int64_t checked_at; /* when the switches around the drained ones were last asked */
};

struct lane_memory {
    LIST(struct lane_counters) last; /* by LID and port */
    enum lane_source source;
    int64_t search_at; /* when to try both sources again, while `last` is empty */
};

/* The counts of uncorrectable blocks at our last poll, by GUID and port. */
struct block_memory {
    struct block_count {
        uint64_t guid;
        uint32_t blocks;
        uint8_t port;
    } * items;
    size_t count, capacity;
    int64_t polled_ms;
};

struct link_service {
    const struct node *node;
    struct replica *table, *orders;
    int64_t avoided_tag; /* of the orders of which the plugin has been told */
    int64_t polled_ms,
        polled_at; /* the table's latest poll, by the poller's wall clock and on ours */

    /* The rest is the acting leader's. */
    int64_t leader_since;           /* zero unless that is us */
    int64_t fresh_after;            /* a walk that began before this is passed over */
    int64_t seen_up_to;             /* when the latest walk that was queued began */
    LIST(struct fabric_map *) maps; /* that have yet to be taken in, oldest first */
    LIST(struct waiting_order) waiting;
    int64_t poll_at, awaits_walk_since, action_at, retry_at;
    int64_t acted_at;
    bool unjudged, has_read_back;
    int unsaved; /* changes of the orders that are on their way to the disks */
    struct awaited awaited;
    struct request *awaiting;
    struct progress progress;
    struct runner runner, lister, tracer;
    struct lane_memory lanes;
    struct block_memory blocks;
    struct location failed_at; /* the link on which the latest automatic action failed */
    int64_t failed_until;
    struct error failure; /* of the latest poll */
};

bool link_orders_decode(struct blob *blob, struct error *error);
/* For replica_spec. */
struct blob *link_orders_merged(const struct blob *ours, const struct blob *newer);

/* found.c: switch ports that are disabled, with no order and no fence on record. */
struct fenced_ports {
    struct location of[MAX_MEMBERS];
};

struct found_port {
    struct location at;
    struct link_name name;
};
typedef LIST(struct found_port) found_ports;

struct fenced_ports fenced_ports_of(const struct node *node);
/* By the member's latest walk. The caller frees the items. */
found_ports find_disabled_ports(const struct inputs *in, const struct link_orders *orders,
                                const struct fenced_ports *fences);

/* update.c: one change of the table, made on a thread from a copy. */
struct update {
    struct run run;
    struct fabric_map *walk; /* to take in, or NULL */
    struct waiting_order order;
    int64_t began_at;
    struct awaited awaited;
    struct progress progress;
    char engine_name[32];
    struct route_check routes;
    struct error obstacle; /* why OpenSM cannot move routes off a link that is up; or empty */
    struct location skipped;
    struct fenced_ports fences;
    struct lane_memory lanes;
    struct block_memory blocks;
    bool polls, tables_are_current;
    bool may_act, may_cut; /* without being asked; since every order is safe on record */
    bool knows_routes;     /* the engine is known, or it is no use waiting for that */
    bool has_swept;        /* since we asked for it */
    bool is_settled;       /* as in struct link_facts */

    struct engine engine;
    struct link_table table;
    struct link_graph graph; /* of it, once it has been judged */
    struct link_orders orders;
    struct host_tallies elsewhere;
    json_t *events;
    struct blob *new_table;
    bool acted; /* on the fabric */
    bool has_changed_orders, wants_walk, wants_sweep;
    struct error poll_failure, action_failure;
    struct location failed_at;
    json_t *result; /* of the order; or else ... */
    unsigned status;
    struct error refusal;
};

json_t *links_outcome_json(const struct node *node, struct write_outcome outcome);
/* Gives the request that was awaiting, to be answered. */
struct request *links_end_waiting(struct link_service *service);
/* Takes over `walk`, which may be NULL. */
void update_start(struct link_service *service, struct fabric_map *walk, struct waiting_order order,
                  bool polls);
/* For the update's thread. */
void update_poll(struct update *update);
/* So that what they count from now on is new. */
void update_read_new_ports(struct update *update);
void update_measure_lanes(struct update *update, struct pma *pma);
void update_apply_order(struct update *update);
void update_act(struct update *update);
/* Sets `awaited.has_ended`, and then the result or the refusal. */
void update_follow_awaited(struct update *update);
/* For the journal. What is at that port is left alone for a while. */
void update_fail(struct update *update, struct location at, const char *format, ...) PRINTF_LIKE(3);

/* removal.c, for the update's thread. */
/* Makes an order of `orders` one that is to be carried out. */
void removal_open(struct update *update, struct link_order *order);
/* Notes whether the drains that were carried out still hold. It does nothing to the fabric. */
void removal_watch_drains(struct update *update);
void removal_advance(struct update *update, bool only_awaited);
void removal_set_trouble(struct update *update, struct link_order *order, const char *trouble);
void removal_give_back(struct update *update, struct link_order *order, const char *why);
/* Walks the fabric, and gives a copy of the table that has taken that in. */
struct link_table removal_look_afresh(struct update *update);
/* Whether the fabric can spare that link, by a new walk. */
bool removal_may_spare(struct update *update, struct link_order order, struct error *error);
/* Whether it covers a link between switches that is up. */
bool removal_has_live_link(const struct update *update, const struct link_order *order);

/* ports.c. Those that take an update are for its thread. */
void links_tell_plugin(const struct config *config, const struct link_orders *orders);
/* The end that we can still reach if the link becomes the last path. */
int ports_end_in_reach(const struct update *update, const struct link *link, int in_a_tie);
/* Makes it an order for that end. */
void ports_aim(struct link_order *order, const struct link *link, int end);
bool ports_disable(struct update *update, struct link *link, int end, struct error *error);
/* Both pass over a switch that has left the fabric. */
bool ports_enable_at(struct update *update, struct location at, struct error *error);
bool ports_enable_link(struct update *update, struct link *link, struct error *error);
/* Undoes the order on the fabric, and marks it as given back. */
bool ports_put_back(struct update *update, struct link_order *order, struct error *error);
/* Ends any order at that port. */
void ports_lift(struct update *update, struct location at);
/* Does both, and has the links judged anew. */
bool ports_release(struct update *update, struct link_order *order, struct error *error);

/* rails.c: the hosts as this node's other subnets have lately seen them. The caller frees the
 * items. */
struct host_tallies rails_read(const struct config *config);

/* service.c */
bool links_are_stale(const struct node *node);
/* After a takeover, the engine is known only once OpenSM has routed by itself. */
bool links_know_routes(const struct link_service *service);
void links_forget_maps(struct link_service *service);
void links_step(struct link_service *service);

/* traffic.c. Both structures never change, so threads may share them. */
struct measured {
    struct blob *table; /* of the latest poll, to which the loads refer */
    struct link_loads loads;
    json_t *congestion, *rivalry; /* as docs/reference/congestion.md gives them */
};

struct traffic_view {
    const struct measured *measured; /* NULL before the first poll */
    json_t *jobs;                    /* as in struct link_sources; only for traffic_await */
    struct blob *held;
};

/* The value of `view` is a struct traffic_view. It is NULL before the first walk. */
typedef void traffic_fn(struct blob *view, void *context);
/* Calls `then` on the loop, once the latest poll and jobs have been taken in. */
void traffic_await(const struct node *node, traffic_fn *then, void *context);
/* May be NULL. */
const struct traffic_view *traffic_latest(const struct node *node);

/* congestion.c */
void congestion_status(const struct node *node, json_t *status);
void congestion_metrics(const struct node *node, struct metrics *metrics);
void congestion_journal(const struct node *node, const struct traffic_view *before,
                        const struct traffic_view *now);

/* list.c. The first two refuse the request if they fail. */
bool links_read_filter(struct request *request, struct link_filter *filter);
bool links_read_window(struct request *request, struct link_window *window);
void links_list(void *service, struct request *request);

/* history.c. The caller frees the first's result. The second defers, unless the disk hangs. */
char *links_history_directory(const struct config *config);
void links_read_history(struct request *request, deferred_fn *read);

/* report.c */
json_t *links_drains_json(const struct link_orders *orders);
void links_status(void *service, json_t *status);
void links_metrics(void *service, struct metrics *metrics);

/* routing.c */
/* Whether the replica of the forwarding tables is what the switches hold. */
bool routing_is_current(const struct node *node);
/* Adds `routes` and perhaps `routes_error`. Blocks. */
void routing_describe(const struct run *run, bool is_current, const struct link_table *table,
                      const struct link *link, json_t *object);
