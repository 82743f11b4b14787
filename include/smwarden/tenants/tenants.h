/* A tenant is a partition other than the default one. Hosts choose their own names, so a name is
 * turned into port GUIDs when an order is given, and never later. All of this is slow. */
#pragma once

#include "smwarden/inventory/inventory.h"
#include "smwarden/opensm/isolation.h"

struct tenant_sources {
    const struct site_files *files;
    const struct config *config;
    const struct blob *inventory;     /* may be NULL */
    const struct live_fabric *fabric; /* on which a change checks the names; may be NULL */
};

struct tenant_change {
    bool removes;
    char name[41];
    uint16_t pkey;         /* zero for the tenant's own, or a free one */
    struct hostlist hosts; /* names or port GUIDs; without any, the whole tenant is removed */
};

/* Fills in all but `removes`. `pkey` and `hosts` may be NULL. */
bool tenant_change_read(const char *name, const char *pkey, const char *hosts,
                        struct tenant_change *change, struct error *error);
/* Appends it in the words of the command. */
void tenant_change_describe(const struct tenant_change *change, struct buf *out);

enum tenant_outcome {
    TENANT_DONE,
    TENANT_UNKNOWN,
    TENANT_HOST_IN_DOUBT, /* unknown, ambiguous, or not where it was */
    TENANT_REFUSED
};

/* Makes the change in `*text`, which is the partitions file of `sources`, or NULL for none. Other
 * lines and comments stay. `*text` is of no use after a failure, but with TENANT_UNKNOWN. */
enum tenant_outcome tenants_change(const struct tenant_sources *sources,
                                   const struct tenant_change *change, char **text,
                                   struct preview *preview, struct error *error);

/* {tenants: [{name, pkey, ipoib, hosts, port_count, everyone}]} */
json_t *tenants_list(const struct tenant_sources *sources);
/* One of those, with `ports`: [{guid, host, membership, index_0, present}]. */
json_t *tenants_show(const struct tenant_sources *sources, const char *name, struct error *error);
/* [{text, advice}]: hosts that have left a tenant, since their adapter was replaced. */
json_t *tenants_problems(const struct tenant_sources *sources);
