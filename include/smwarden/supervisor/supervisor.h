/* One member: it builds evidence, steps the core, and carries out its actions. */
#pragma once

#include "smwarden/core/order.h"
#include "smwarden/supervisor/node.h"

struct supervisor;

/* Takes over `config`, whose member has been selected and whose directories have been claimed, and
 * adopts a running OpenSM. A failure leaves the rest to the end of the process. */
struct supervisor *supervisor_open(sd_event *loop, struct config *config, struct error *error);
/* For attaching services, before supervisor_run. */
const struct node *supervisor_node(const struct supervisor *supervisor);
void supervisor_run(struct supervisor *supervisor);
/* Releases a hold, finishes writing, and leaves OpenSM running. False if background work is
 * still under way, so that the process must leave by _exit. */
bool supervisor_stop(struct supervisor *supervisor);
/* Releases our OpenSM from a hold that a dead supervisor left behind. Blocks. */
bool supervisor_release_hold(const struct config *config, struct error *error);

struct vitals {
    bool is_alive;     /* the core steps and the probes run */
    struct error line; /* for systemd's status */
};

struct vitals supervisor_vitals(const struct supervisor *supervisor);
/* Rereads the configuration, the keys and the site's files. On failure nothing changes. */
void supervisor_reload(struct supervisor *supervisor, task_answer_fn *answer, void *context);
