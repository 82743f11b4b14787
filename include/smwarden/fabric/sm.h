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

/* False unless `smp` is a valid answer from the SM on port `guid`. */
bool sm_info_take(const struct smp *smp, uint64_t guid, struct sm_info *info);
bool sm_info_read(struct mad_port *port, struct route route, uint64_t guid, struct sm_info *info);
/* True if the SM obeyed. The order comes in the name of `master`, which it will poll after
 * SM_ORDER_STANDBY. */
bool sm_order(struct mad_port *port, struct route route, enum sm_order order, uint64_t master,
              uint64_t sm_key);
