/* Reads this host's NVLink domain with nvidia-smi, and tells every member that the agent knows: at
 * start, and then every ten pull intervals. */
#pragma once

#include "smwarden/agent/puller.h"

struct nvlink_options {
    const char *program; /* NULL for none */
    const char *host;    /* NULL for the kernel's host name */
};

struct nvlink;

/* All three outlive it. NULL if there is no program. */
struct nvlink *nvlink_new(sd_event *loop, const struct nvlink_options *options,
                          const struct puller_options *pulling, const struct store *store);
/* Only once the loop has ended. */
void nvlink_free(struct nvlink *nvlink);
