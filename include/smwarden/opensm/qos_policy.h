/* A QoS policy as a model: which level OpenSM 3.3.23 gives to a path.
 *
 * OpenSM drops a whole policy for a reason that only the live fabric shows: a port-name whose node
 * has no such linked port. It logs that; the model does not foresee it. */
#pragma once

#include "smwarden/opensm/partitions.h"

enum {
    POLICY_UNSET = -1
};

struct policy_range {
    uint64_t first, last;
};

/* In a policy they ascend and do not touch, and P_Keys lack PKEY_FULL_BIT. */
typedef LIST(struct policy_range) policy_ranges;
/* Indexes into a policy's `groups`. */
typedef LIST(size_t) policy_group_set;

struct policy_port_name {
    char *node;
    uint64_t number;
};

/* A port is in it if any one field covers the port. */
struct policy_group {
    policy_ranges guids;
    policy_ranges pkeys;          /* members of any standing; includes partitions given by name */
    policy_ranges doubtful_pkeys; /* of partitions that share a name, of which OpenSM takes one */
    LIST(struct policy_port_name) names;
    unsigned kinds; /* bits: 1 << PORTS_ADAPTERS, PORTS_SWITCHES, PORTS_ROUTERS or PORTS_SELF */
};

struct policy_level {
    int sl, mtu_limit, rate_limit, packet_life; /* as in a PathRecord, or POLICY_UNSET */
    policy_ranges pkeys;                        /* if any, a path must use one; the lowest wins */
    bool has_path_bits;                         /* which OpenSM 3.3.23 ignores */
};

/* A query must meet every field that is not empty. It cannot meet one for which it has no value. */
struct policy_rule {
    policy_group_set sources, destinations;
    policy_ranges classes, service_ids, pkeys;
    size_t level; /* an index into `levels` */
};

/* Without a policy there is no rule, and the default level sets nothing. With one, every level has
 * an SL, so that a partition's own never counts. */
struct path_policy {
    LIST(struct policy_group) groups;
    LIST(struct policy_level) levels;
    LIST(struct policy_rule) rules; /* the first that matches wins; those of qos-ulps come last */
    size_t default_level;
};

#define AUTO_POLICY CLEANUP(policy_free)

/* NULL stands for no file. Partitions given by name are looked up in `partitions`, which may be
 * NULL. Refuses a policy that OpenSM would drop, for its syntax or for a name that it lacks. The
 * caller frees `policy` either way. */
bool policy_parse(const char *path, const char *text, const struct partitions *partitions,
                  struct path_policy *policy, struct error *error);
void policy_free(struct path_policy *policy);
bool policy_check(const char *path, const char *text, struct error *error);
/* As partitions_render. Partitions given by name become P_Keys unless `partitions` is NULL. */
bool policy_render(const char *text, const struct partitions *partitions, struct buf *out);

enum policy_answer {
    POLICY_CANNOT_TELL,
    POLICY_NO,
    POLICY_YES
};

/* Any field after `number` may be left zero; what depends on it is then POLICY_CANNOT_TELL. */
struct policy_port {
    uint64_t guid;
    enum port_set kind; /* PORTS_ADAPTERS, PORTS_SWITCHES or PORTS_ROUTERS */
    uint8_t number;
    /* Its node's name in OpenSM's node-name map, or else its description. Leave it out if another
     * node has the same. */
    const char *node_name;
    const uint16_t *pkeys; /* with or without PKEY_FULL_BIT */
    size_t pkey_count;
    enum policy_answer is_master;
};

struct policy_query {
    const struct policy_port *source, *destination;
    bool has_class, has_service_id, has_pkey; /* a service ID needs both bits of the mask */
    uint16_t qos_class, pkey;
    uint64_t service_id;
};

/* Whether the port meets a rule's `sources` or `destinations`. Every port meets an empty set. */
enum policy_answer policy_admits(const struct path_policy *policy, const policy_group_set *set,
                                 const struct policy_port *port);
/* NULL if that cannot be told. */
const struct policy_level *policy_match(const struct path_policy *policy,
                                        const struct policy_query *query);
