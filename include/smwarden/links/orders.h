/* The ports that have been disabled on purpose, and what may and should be. No I/O. */
#pragma once

#include "smwarden/config/config.h"
#include "smwarden/links/graph.h"

#define ORDERS_REPLICA "disabled-links"

enum {
    LINK_MOST_ORDERS = 2000,
    LINK_LONGEST_BY = 100,
    LINK_LONGEST_REASON = 300,
};

struct link_order {
    struct location at; /* the port that is disabled */
    uint64_t far_guid;
    struct link_name port; /* such as "leaf03/2" */
    char by[LINK_LONGEST_BY + 1], reason[LINK_LONGEST_REASON + 1];
    int64_t time_ms, until_ms; /* the second is zero unless it ends by itself */
    bool automatic;
    int64_t stamp; /* of two words on one port, the higher stands */
    /* Unless zero, the port was found up after an enable of that stamp, which we have not seen. It
     * is then not disabled again. */
    int64_t doubted_by;
};

struct lifted_order {
    struct location at;
    int64_t stamp;
};

struct link_orders {
    struct link_order *items;
    size_t count, capacity;
    LIST(struct lifted_order) lifted; /* the latest LINK_MOST_ORDERS */
    int64_t last_enable;              /* the highest stamp of one, seen or only heard of */
    bool is_whole_list;               /* it keeps no record of enables, so it cannot be merged */
};

#define AUTO_LINK_ORDERS CLEANUP(link_orders_free)

/* `stored` may be NULL. */
struct link_orders link_orders_from_json(const json_t *stored);
json_t *link_orders_to_json(const struct link_orders *orders);
void link_orders_free(struct link_orders *orders);
/* NULL if there is none. */
struct link_order *link_order_of(const struct link_orders *orders, const struct link *link);
/* The wall clock, unless that is behind an earlier stamp. */
int64_t link_orders_next_stamp(const struct link_orders *orders, int64_t wall_ms);
/* Records that the port was enabled, and ends any order for it. */
void link_orders_lift(struct link_orders *orders, struct location at, int64_t wall_ms);
/* Takes in what `other` has. Returns whether that changed anything. */
bool link_orders_merge(struct link_orders *orders, const struct link_orders *other);
/* The fabric tells of an enable with that stamp. Returns whether that is news. */
bool link_orders_doubt(struct link_orders *orders, const struct link_table *table, int64_t stamp);
/* Sets each link's `ordered_down`, and its state to match. */
void link_table_apply_orders(struct link_table *table, const struct link_orders *orders,
                             int64_t now_ms);

/* quarantine.c */
struct link_rules {
    const struct config *config;
    bool up_then_down; /* the routing engine makes no other paths */
    bool cut_off;      /* an adapter may lose its link */
};

/* Refuses a member's link, and the last path to anything. */
bool link_may_disable(const struct link_graph *graph, const struct link *link,
                      const struct link_rules *rules, struct error *error);

enum link_action_kind {
    LINK_DO_NONE,
    LINK_DO_QUARANTINE,
    LINK_DO_RELEASE,
    LINK_DO_REPEAT, /* a disabled port has come up, as after its switch's reboot */
};

struct link_action {
    enum link_action_kind kind;
    struct link *link;
    const char *reason; /* for a release */
};

/* The one thing to do next without being asked. It passes over `skipped`, which may be NULL. */
struct link_action link_next_action(const struct link_table *table,
                                    const struct link_orders *orders, struct link_rules rules,
                                    const struct location *skipped, int64_t now_ms);
/* When a quarantine that begins now ends; zero for never. */
int64_t link_probation_end(const struct link *link, const struct links_config *config,
                           int64_t now_ms);
