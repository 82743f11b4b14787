/* The path table, and the answers that follow from it by OpenSM's rules. This code runs inside
 * OpenSM, and in the supervisor for its self-check. It allocates nothing and does no I/O.
 *
 * A table is its header, and then the arrays of struct path_table in that order, in the host's
 * byte order. */
#pragma once

#include "smwarden/bridge/record.h"

#include <stdbool.h>
#include <stddef.h>

#define PATH_TABLE_MAGIC 0x3173687461707773 /* "swpaths1" */

enum {
    PATH_TABLE_LIMIT = 128 << 20,
    PATH_RULE_LIMIT = 64,
    PATH_UNSET = -1,
    /* Older adapters do not know the four rate codes from this one on: 28, 50, 400 and 600 Gb/s. */
    PATH_FIRST_NEW_RATE = 19,
    PATH_NEW_RATES = 4,
};

/* The MTU and rate codes that a port or a route can carry, in one byte. Zero is no route. */
typedef uint8_t path_capacity;

struct path_slice {
    uint32_t first, count;
};

struct path_range {
    uint64_t first, last;
};

struct path_key {
    uint16_t pkey; /* with the bit of full membership */
    uint16_t sl;   /* of its partition */
};

struct path_port {
    uint64_t guid;
    uint64_t as_source, as_destination; /* a bit for each rule that admits it so */
    struct path_slice keys;             /* in the order in which OpenSM tries them */
    uint16_t lid;
    uint16_t row; /* of `routes`: that of its switch */
    uint8_t lmc;
    uint8_t sure;                  /* or else nothing is answered to it or about it */
    path_capacity own, link;       /* of the port alone, and with its switch port */
    uint8_t rates[PATH_NEW_RATES]; /* what it is told in place of each */
    uint32_t padding;
};

/* A rule of the QoS policy, with its level. The last is the default level, and admits all. */
struct path_rule {
    struct path_slice classes, service_ids, pkeys; /* of `ranges`; an empty one admits all */
    struct path_slice level_pkeys;
    int16_t sl, mtu_limit, rate_limit, lifetime; /* or PATH_UNSET */
};

struct path_header {
    uint64_t magic;
    uint64_t id; /* path_table_id */
    uint64_t subnet_prefix;
    uint32_t settings; /* a hash of the files and options that it was made for */
    uint32_t port_count, rule_count, range_count, key_count, lid_count, row_count;
    uint16_t sure_sls; /* a bit for each SL that no port drops */
    uint8_t lifetime;
    uint8_t both_keys; /* allow_both_pkeys */
};

struct path_table {
    const struct path_header *header;
    const struct path_port *ports; /* adapters, ascending by GUID */
    const struct path_rule *rules;
    const struct path_range *ranges;
    const struct path_key *keys;
    const uint16_t *port_of_lid; /* an index into `ports`, plus one; zero for no adapter's LID */
    const path_capacity *routes; /* from a switch to a LID: [row * lid_count + lid] */
};

/* A checksum of all that follows the `id` field. */
uint64_t path_table_id(const void *data, size_t size);
/* Checks every size and index, so that no look-up can leave `data`, which must be aligned as by
 * malloc and stay in place. */
bool path_table_open(const void *data, size_t size, struct path_table *table);
/* Each returns NULL for a port that is not in the table. */
const struct path_port *path_port_by_guid(const struct path_table *table, uint64_t guid);
const struct path_port *path_port_by_lid(const struct path_table *table, uint16_t lid);

static inline path_capacity path_capacity_of(unsigned mtu, unsigned rate)
{
    return mtu && mtu <= 5 && rate && rate < 32 ? mtu << 5 | rate : 0;
}

/* The lower MTU and the slower rate; zero if either is zero. */
path_capacity path_capacity_least(path_capacity a, path_capacity b);
/* Where P_Keys stand in OpenSM's order, which is that of their bytes on the wire read as a number
 * of this host. */
uint16_t path_key_rank(uint16_t pkey);

/* The record that OpenSM would give. False if it would refuse, or if that is not certain. A NULL
 * `requester` is one that shares a partition with every port, as the master does. */
bool path_find(const struct path_table *table, uint64_t mask, const struct path_record *query,
               const struct path_port *requester, struct path_record *path);

enum path_request {
    PATH_NOT_OURS, /* any other MAD, or a query that only OpenSM may answer */
    PATH_QUERY,
    PATH_PING, /* marked PATH_FOR_BRIDGE */
    PATH_JOIN,
    PATH_LEAVE,
};

enum path_request path_classify(const struct path_mad *mad);
/* Whether it is an SA's answer of any kind. Reads only the first four bytes. */
bool path_is_sa_answer(const struct path_mad *mad);
/* Whether it is the SA's word that a port has joined or left a group, and if so which. */
bool path_is_membership(const struct path_mad *answer, membership *member);
/* The whole answer to a PATH_QUERY or PATH_PING. False as path_find. */
bool path_answer(const struct path_table *table, const struct path_mad *query,
                 uint16_t requester_lid, struct path_mad *answer);
