/* What is disabled, enabled or given back without being asked. No I/O. */
#pragma once

#include "smwarden/config/config.h"
#include "smwarden/links/forecast.h"

struct link_facts {
    const struct config *config;
    const struct engine *engine;
    bool can_move_routes;
    bool is_settled;         /* OpenSM has routed since our last act, and that has been read back */
    struct location skipped; /* an action there has just failed */
    int64_t now_ms;
};

struct link_action {
    enum link_action_kind {
        LINK_DO_NONE,
        LINK_DO_GIVE_BACK, /* each order that is now `is_assumed_back` */
        LINK_DO_RELEASE,   /* the order ends */
        LINK_DO_RETAKE,    /* what was given back can be spared again */
        LINK_DO_EXPLAIN,   /* it cannot, and now for another reason */
        LINK_DO_QUARANTINE,
    } kind;
    struct link_order *order;
    struct link *link;   /* for a quarantine */
    struct error reason; /* to give back, to release, or to explain */
};

/* A drain that cannot move routes disables its neighbours' ports, and nobody could enable one on a
 * switch that has lost its other links. Refuses if one more fault would do that, on any such
 * switch or only on those whose port `is_off` by now. The links of the drain must be marked. */
bool link_drain_strands_none(const struct link_graph *graph, const struct link_order *drain,
                             bool is_off, struct error *error);
/* The one thing to do next. */
struct link_action link_next_action(const struct link_graph *graph, struct link_orders *orders,
                                    const struct link_facts *facts);
/* When a quarantine that begins now ends; zero for never. */
int64_t link_probation_end(const struct link *link, const struct links_config *config,
                           int64_t now_ms);
