/* The links that have been disabled on purpose, and the switches that are drained. No I/O. */
#pragma once

#include "smwarden/links/graph.h"

#define ORDERS_REPLICA "disabled-links"

enum {
    LINK_MOST_ORDERS = 2000,
    LINK_LONGEST_BY = 100,
    LINK_LONGEST_REASON = 300,
};

struct link_order {
    struct location at;    /* the port that is disabled; port 0 of a switch that is drained */
    struct location far;   /* the link's other end, whose port may be unknown */
    struct link_name port; /* such as "leaf03/2", or the drained switch's name */
    char by[LINK_LONGEST_BY + 1], reason[LINK_LONGEST_REASON + 1];
    int64_t time_ms, until_ms; /* the second is zero unless it ends by itself */
    bool automatic;
    int64_t stamp; /* of two words on one port, the higher stands */
    /* Unless zero, the port was found up after an enable of that stamp, which we have not seen. It
     * is then not disabled again. */
    int64_t doubted_by;
    int64_t cables;     /* between the drained switch and others, when it was drained */
    bool is_lossless;   /* no port may go down while a route uses it */
    bool is_pending;    /* it has yet to be carried out for the first time */
    bool is_given_back; /* the link is needed, so it is in use until it can be spared again, ... */
    bool stays_back;    /* ... or, with this, until an operator decides */
    char trouble[LINK_LONGEST_REASON + 1]; /* why it is not carried out; or empty */
    /* The routes before it, to compare with until OpenSM has routed without the link. */
    struct link_trial {
        bool is_open, had_loop;
        int64_t dead_ends;
        char engine[32];
    } trial;
    bool is_assumed_back; /* for a forecast alone */
};

static inline bool link_order_is_drain(const struct link_order *order)
{
    return !order->at.port;
}

static inline bool link_order_is_in_force(const struct link_order *order)
{
    return !order->is_given_back && !order->doubted_by;
}

/* Which end of that link it disables. A drained switch's own ports would come up at its reboot. */
static inline int link_order_end(const struct link_order *order, const struct link *link)
{
    if (link_order_is_drain(order))
        return order->at.switch_guid == link->ends[0].guid;
    return order->at.switch_guid != link->ends[0].guid || order->at.port != link->ends[0].port;
}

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
/* Empty if there are none. */
const struct link_orders *link_orders_in(const struct copies *copies);
/* Whether that is either end of its link. */
bool link_order_is_at(const struct link_order *order, struct location at);
/* Whether it is for that link, or drains a switch that the link joins to another. */
bool link_order_covers(const struct link_order *order, const struct link *link);
/* The first link that it covers, or NULL. */
struct link *link_order_link(const struct link_order *order, const struct link_table *table);
size_t link_order_count_links(const struct link_order *order, const struct link_table *table);
/* Each gives NULL if there is none: the order for that very link; the one at that port; the drain
 * of that switch, if it is in force. */
struct link_order *link_order_of(const struct link_orders *orders, const struct link *link);
struct link_order *link_orders_at(const struct link_orders *orders, struct location at);
const struct link_order *link_orders_drain(const struct link_orders *orders, uint64_t guid);
/* Appends those that are in force, as in the plugin's list of what to avoid. */
void link_orders_list_avoided(const struct link_orders *orders, struct buf *out);
/* Begins again each probation that began in the future, as after a step of the clock. Returns
 * whether there was one. */
bool link_orders_follow_clock(struct link_orders *orders, int64_t now_ms);
/* The wall clock, unless that is behind an earlier stamp. */
int64_t link_orders_next_stamp(const struct link_orders *orders, int64_t wall_ms);
/* Records that the port was enabled, and ends any order for it. */
void link_orders_lift(struct link_orders *orders, struct location at, int64_t wall_ms);
/* Takes in what `other` has. Returns whether that changed anything. */
bool link_orders_merge(struct link_orders *orders, const struct link_orders *other);
/* The fabric tells of an enable with that stamp. Returns whether that is news. */
bool link_orders_doubt(struct link_orders *orders, const struct link_table *table, int64_t stamp);
/* Sets each link's `ordered_down` and MARK_DRAINED, and its state to match. */
void link_table_apply_orders(struct link_table *table, const struct link_orders *orders,
                             int64_t now_ms);
