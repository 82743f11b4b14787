/* Keeps node->inventory. The acting leader takes each of its walks in at once, and asks every node
 * for its name once the fabric has settled. The other members get the result from it, and make
 * their own only while there is no acting leader. */
#pragma once

#include "smwarden/cluster/replicas.h"
#include "smwarden/inventory/inventory.h"
#include "smwarden/supervisor/node.h"

void inventory_start(struct node *node);

enum inventory_need {
    INVENTORY_ANY,     /* discover only if nothing is known */
    INVENTORY_CURRENT, /* also if the fabric may have changed since the last discovery */
    INVENTORY_NEW,     /* in any case, and with a new walk */
};

/* `failure` says why the inventory may be old or missing, or is NULL. It runs exactly once, perhaps
 * before inventory_await returns. */
typedef void inventory_ready_fn(const char *failure, void *context);
void inventory_await(const struct node *node, enum inventory_need need, inventory_ready_fn *ready,
                     void *context);

/* `refusal` is NULL if it was accepted. */
typedef void inventory_accepted_fn(const char *refusal, const struct topo_changes *changes,
                                   struct write_outcome outcome, void *context);
/* Accepts the fabric as it is now, and waits until other members know. Takes over the items. */
void inventory_order_acceptance(const struct node *node, struct acceptance acceptance,
                                inventory_accepted_fn *done, void *context);

struct inventory_state {
    bool is_confirmed; /* it is the acting leader's latest, and settled, and so fit to export */
    bool is_current;   /* besides, nothing has shown a change since */
    bool is_updating;  /* the latest walk has yet to be taken in */
    int64_t discovered_wall_ms; /* zero if not known */
    const char *failure;        /* of the latest discovery, or NULL */
};

struct inventory_state inventory_state(const struct node *node);
