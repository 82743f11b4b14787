/* Operators' orders. */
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
    ORDER_KINDS,
};

struct order {
    enum order_kind kind;
    int member; /* NOBODY lets a handover choose */
    bool force;
    int64_t given_at;
    char text[320]; /* why it was refused or failed, what it waits for, or what came of it */
};

enum order_state {
    ORDER_RUNNING,
    ORDER_DONE,
    ORDER_FAILED
};

/* Accepts the order, or refuses it and changes nothing. Step the core afterwards. */
bool core_order(struct core *core, const struct evidence *evidence, struct order *order);
/* Call after each step until the order is done, which means verified, or has failed. */
enum order_state core_order_state(struct core *core, const struct evidence *evidence,
                                  struct order *order);
