/* Which hosts share an NVLink domain, which InfiniBand cannot see. */
#pragma once

#include "smwarden/base/hostlist.h"

struct topo_domain_member {
    char *host;
    size_t domain; /* index in `names` */
};

struct topo_domains {
    struct hostlist names;
    LIST(struct topo_domain_member) members; /* by host */
};

#define AUTO_DOMAINS CLEANUP(topo_domains_free)

/* Reads lines of "DOMAIN HOSTLIST", up to 16 MiB. A domain may have several lines; a host may
 * have only one domain. */
bool topo_domains_load(const char *path, struct topo_domains *domains, struct error *error);
const struct topo_domain_member *topo_domains_find(const struct topo_domains *domains,
                                                   const char *host);
void topo_domains_free(struct topo_domains *domains);
