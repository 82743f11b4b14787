/* What the parts of the link service share. */
#pragma once

#include "smwarden/links/report.h"
#include "smwarden/supervisor/inventory.h"
#include "smwarden/supervisor/request.h"

#define LINKS_PATH "/v1/links"

extern const struct service links_service, link_hook_service, link_history_service;

/* Each takes an update of the table. */
enum link_operation {
    OP_NONE,
    OP_POLL,
    OP_DISABLE,
    OP_ENABLE,
    OP_CLEAR,
    OP_ACCEPT
};

struct waiting_order {
    struct request *request;
    enum link_operation operation;
    int64_t since;
};

struct lane_memory {
    LIST(struct lane_counters) last; /* by LID and port */
    enum lane_source source;
    int64_t search_at; /* when to try both sources again, while `last` is empty */
};

struct link_service {
    const struct node *node;
    struct replica *table, *orders;
    int64_t polled_ms,
        polled_at; /* the table's latest poll, by the poller's wall clock and on ours */

    /* The rest is the acting leader's. */
    int64_t leader_since;           /* zero unless that is us */
    int64_t fresh_after;            /* a walk that began before this is passed over */
    int64_t seen_up_to;             /* when the latest walk that was queued began */
    LIST(struct fabric_map *) maps; /* that have yet to be taken in, oldest first */
    LIST(struct waiting_order) waiting;
    int64_t poll_at, awaits_walk_since, action_at, retry_at;
    bool unjudged;
    struct runner runner;
    struct lane_memory lanes;
    struct location failed_at; /* the link on which the latest automatic action failed */
    int64_t failed_until;
    struct error failure; /* of the latest poll */
};

bool link_orders_decode(struct blob *blob, struct error *error);
/* For replica_spec. */
struct blob *link_orders_merged(const struct blob *ours, const struct blob *newer);
/* Empty if there are none. */
const struct link_orders *link_orders_in(const struct copies *copies);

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
    struct link_rules rules;
    struct location skipped;
    struct fenced_ports fences;
    struct lane_memory lanes;
    bool polls, may_act, tables_are_current;

    struct link_table table;
    struct link_orders orders;
    json_t *events;
    struct blob *new_table;
    bool acted;      /* on the fabric */
    bool has_doubts; /* the orders have changed for that alone */
    bool wants_walk;
    struct error poll_failure, action_failure;
    struct location failed_at;
    json_t *result; /* of the order; or else ... */
    unsigned status;
    struct error refusal;
};

json_t *links_outcome_json(const struct node *node, struct write_outcome outcome);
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

/* service.c */
bool links_are_stale(const struct node *node);
void links_forget_maps(struct link_service *service);
void links_step(struct link_service *service);

/* routes.c and report.c */
void links_list(void *service, struct request *request);
void links_status(void *service, json_t *status);
void links_metrics(void *service, struct metrics *metrics);

/* routing.c */
/* Whether the replica of the forwarding tables is what the switches hold. */
bool routing_is_current(const struct node *node);
/* Adds `routes` and perhaps `routes_error`. Blocks. */
void routing_describe(const struct run *run, bool is_current, const struct link_table *table,
                      const struct link *link, json_t *object);
