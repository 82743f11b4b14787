/* The lane tables of a fabric as read back, and what is kept of them to fit a plan to it. */
#pragma once

#include "smwarden/base/json.h"
#include "smwarden/qos/arbiter.h"

/* OpenSM has one set of tables for each. */
enum qos_port_type {
    QOS_ADAPTER,
    QOS_SWITCH,
    QOS_SWITCH_PORT0,
    QOS_ROUTER,
    QOS_PORT_TYPES
};

struct qos_port {
    char name[80]; /* "leaf01/7" */
    uint64_t node_guid;
    uint8_t number;
    enum qos_port_type type;
    bool faces_switch;
    bool counts_link;   /* set at one end of each link */
    bool unread;        /* some query failed; what follows is incomplete */
    uint8_t lanes;      /* in use: 1, 2, 4, 8 or 15 */
    uint8_t own_lanes;  /* that the port could use */
    uint8_t link_lanes; /* that both ends could use */
    uint8_t low_capacity;
    bool has_sl2vl;
    lane_set sl_lanes[SL_COUNT]; /* where each SL leaves, over the input ports that were read */
    struct vlarb low, high;      /* without the entries of weight 0 */
};

struct qos_survey {
    struct qos_port *items;
    size_t count, capacity;
};

/* What a plan must know of the fabric. It is replicated, so that every member plans alike. */
struct qos_fit {
    char engine[32];                  /* the one seen running; "" until then */
    char engines[128];                /* the routing_engine option at that time */
    bool programmed;                  /* some plan's tables have been given to OpenSM */
    uint8_t capacity[QOS_PORT_TYPES]; /* the smallest low table; 0 if unknown */
    /* Only where the engine chooses lanes: where each SL leaves, and every lane in use. */
    lane_set sl_lanes[QOS_PORT_TYPES][SL_COUNT], used[QOS_PORT_TYPES];
};

/* Takes the table sizes from the survey and, if `with_lanes`, the engine's choice of lanes. */
void qos_fit_learn(struct qos_fit *fit, const struct qos_survey *survey, bool with_lanes);
json_t *qos_fit_to_json(const struct qos_fit *fit);
void qos_fit_from_json(const json_t *object, struct qos_fit *fit);

/* The number of lanes for a VLCap, OperationalVLs or max_op_vls code, and back, rounding up. */
int lanes_of_code(int code);
int code_of_lanes(int lanes);
