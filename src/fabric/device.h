/* Inside the MAD layer: a local port's umad device. */
#pragma once

#include "smwarden/base/error.h"

#include <infiniband/umad.h>

struct device {
    char name[UMAD_CA_NAME_LEN];
    int number; /* of the port */
    int fd, smp_agent, general_agent;
    /* Linux has the adapter's firmware answer an SMP for the local port within write(), and locks
     * the descriptor meanwhile, for reading too. So those SMPs have a descriptor of their own. */
    int local_fd, local_agent;
};

/* Refuses what mad_port_check does, and then leaves `fd` negative. */
bool device_open(struct device *device, uint64_t guid, struct error *error);
/* Does nothing to a closed one. */
void device_close(struct device *device);
/* Where the port's table has the P_Key that is likeliest to be accepted by the SA, and by any other
 * port. Reads sysfs. */
int device_p_key_index(const struct device *device);
/* Another descriptor, which takes every query for the SA and is never read; or -1. */
int device_take_sa_queries(const struct device *device);
/* False if another supervisor holds the device. */
bool device_claim(const struct device *device);
/* Whether the adapter has been reset or its driver unloaded. The descriptor never works again. */
bool device_is_gone(const struct device *device);
