/* Inside tenants/. */
#pragma once

#include "smwarden/tenants/tenants.h"

/* After a line's ports, it names the host that they were bound for. */
#define HOST_COMMENT "# host "

/* roster.c: each port that the inventory or the partitions file knows. */
struct known_port {
    uint64_t guid;
    const struct topo_node *node;
    const struct topo_port *port;
};

/* A port that the file names by its GUID. */
struct listing {
    uint64_t guid;
    const struct definition *definition;
    const struct partition_member *member;
    char *bound_for;  /* by HOST_COMMENT, or NULL */
    const char *host; /* that, or else the inventory's name for it, or NULL */
};

struct roster {
    const struct topology *views[VIEWS];  /* any may be NULL */
    LIST(struct known_port) ports[VIEWS]; /* by GUID */
    LIST(struct listing) listings;        /* by GUID, and then as in the file */
};

#define AUTO_ROSTER CLEANUP(roster_free)

/* It refers to the inventory and to `partitions`, which were read from `text`. */
struct roster roster_of(const struct blob *inventory, const struct partitions *partitions,
                        const char *text);
void roster_free(struct roster *roster);
/* Each of these is NULL if there is none. */
const struct known_port *roster_port(const struct roster *roster, enum inventory_view view,
                                     uint64_t guid);
const struct topo_host *roster_host(const struct roster *roster, enum inventory_view view,
                                    const char *name);
/* The last, which is the one that counts. With a `pkey` of zero, of any partition. */
const struct listing *roster_listing(const struct roster *roster, uint16_t pkey, uint64_t guid);
/* Zero, with an error, unless just one tenant has that name. `*is_unknown` may be NULL. */
uint16_t tenant_called(const struct partitions *partitions, const char *name, bool *is_unknown,
                       struct error *error);

#define EACH_PORT_OF(port, host)                                                      \
    for (size_t i_##port = 0; (host) && i_##port < (host)->adapter_count; i_##port++) \
        EACH_LINK(port, (host)->adapters[i_##port])

/* hosts.c */
struct binding {
    uint64_t guid;
    const char *host; /* NULL for a port that was given by its GUID, and has no name */
};
typedef LIST(struct binding) bindings;

/* Adds each host's ports, which stay together. A name that is not where it was is a refusal. */
bool hosts_bind(const struct roster *roster, const struct live_fabric *fabric,
                const struct hostlist *names, bindings *out, struct preview *preview,
                struct error *error);
/* Whether each name is a host or port that the inventory or the file knows. */
bool hosts_are_known(const struct roster *roster, const struct hostlist *names,
                     struct error *error);
/* Whether the listing is of one of `names`, which are sorted. */
bool hosts_cover(const struct hostlist *names, const struct hostlist *keys,
                 const struct listing *listing);

/* text.c: edits that leave a file which plain OpenSM reads as we do. */
struct cuts {
    const char *text;
    uint8_t *marks; /* one for each byte */
};

struct cuts cuts_new(const char *text);
void cuts_add_definition(struct cuts *cuts, const struct definition *definition);
void cuts_add_member(struct cuts *cuts, const struct partition_member *member);
/* What is left, without the lines that are now empty. Ends `cuts`. The caller frees it. */
char *cuts_apply(struct cuts *cuts);
/* Puts whole lines after all that `*text` says of that partition. */
void text_add_definitions(char **text, uint16_t pkey, const char *lines);
