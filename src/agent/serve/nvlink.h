/* Reads this host's NVLink domain with nvidia-smi, and tells every member that the agent knows: at
 * start, and then every ten pull intervals. */
#pragma once

#include "smwarden/agent/puller.h"

struct nvlink;

/* All three outlive it. NULL if there is no program. */
struct nvlink *nvlink_new(sd_event *loop, const char *program, const struct puller_options *pulling,
                          struct store *store);
/* Only once the loop has ended. */
void nvlink_free(struct nvlink *nvlink);
