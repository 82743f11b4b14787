/* Operators' orders. One has an effect only while it runs; a pause, a drain or a fence that it has
 * recorded stays until another order ends it. */
#pragma once

#include "smwarden/core/core.h"

enum order_kind {
    ORDER_HANDOVER,
    ORDER_DRAIN,
    ORDER_RESUME,
    ORDER_PAUSE,
    ORDER_UNPAUSE,
    ORDER_TAKEOVER,
    ORDER_DEMOTE,
    ORDER_STOP,
    ORDER_FENCE,
    ORDER_UNFENCE,
    ORDER_KINDS,
};

enum order_state {
    ORDER_RUNNING,
    ORDER_DONE, /* and verified */
    ORDER_FAILED
};

struct order {
    enum order_kind kind;
    int member; /* NOBODY lets a handover choose */
    bool force;
    uint32_t wall_seconds; /* of two orders that did not know of each other, the later stands */

    /* The core's. */
    enum order_state state;
    char text[REASON_SIZE]; /* why it was refused or failed, what it waits for, or its result */
    int64_t given_at;
    uint32_t pause_version; /* when it was given */
};

/* Accepts the order, or refuses it and changes nothing. An accepted one must stay in place for as
 * long as it runs; each step brings its state and text up to date. */
bool core_order(struct core *core, struct order *order);
/* Whether core_order would accept it. Only the order changes. */
bool core_would_accept(const struct core *core, struct order *order);
/* As the command line has it. */
const char *order_name(enum order_kind kind);
