/* Asking an SM about itself, and ordering it about, by SMInfo. These calls block. */
#pragma once

#include "smwarden/core/evidence.h"
#include "smwarden/fabric/mad.h"

struct sm_info {
    uint64_t guid, key;
    enum sm_state state;
    int priority;
};

/* The values are SMInfo's attribute modifiers. */
enum sm_order {
    SM_ORDER_HANDOVER = 1,
    SM_ORDER_DISABLE = 3,
    SM_ORDER_STANDBY,
    SM_ORDER_DISCOVER
};

enum sm_reaction {
    SM_OBEYS,
    SM_IGNORES, /* it answers questions, but not the order: it expects another M_Key */
    SM_FAILS
};

/* False unless `smp` is a valid answer from the SM on port `guid`. */
bool sm_info_take(const struct smp *smp, uint64_t guid, struct sm_info *info);
bool sm_info_read(struct mad_port *port, struct route route, uint64_t guid, struct sm_info *info);
/* The order comes in the name of `master`, which the SM will poll after SM_ORDER_STANDBY. */
enum sm_reaction sm_order(struct mad_port *port, struct route route, enum sm_order order,
                          uint64_t master, uint64_t sm_key);
