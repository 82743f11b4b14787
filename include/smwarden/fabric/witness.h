/* The switches as witnesses of the latest order, for a member that has heard nobody. Each subject
 * has a block at the end of every linear forwarding table. That lies above the table's top, where a
 * switch forwards nothing and OpenSM writes nothing. A switch forgets it when it reboots. Both
 * functions block. */
#pragma once

#include "smwarden/fabric/map.h"

enum witness_subject {
    WITNESS_FILES,    /* as last acknowledged */
    WITNESS_ATTEMPTS, /* the latest apply that was begun */
    WITNESS_LINKS,    /* the latest enable */
    WITNESS_SUBJECTS
};

enum {
    TESTIMONY_HASH_MASK = 0xffffff
};

struct testimony {
    bool is_known;
    uint64_t number;    /* 56 bits; a later order has a higher one */
    uint32_t hashes[2]; /* within TESTIMONY_HASH_MASK */
};

struct witnesses {
    struct mad_port *port;
    const struct fabric_map *map; /* may be NULL */
    const char *cluster;          /* what another has written does not count */
    bool asks_all;                /* if the nearest have forgotten; that may take a second */
};

/* The one with the higher number, or else `a`. */
struct testimony testimony_later(struct testimony a, struct testimony b);

/* The highest of the nearest switches'. It waits long only for our own. */
struct testimony witness_read(const struct witnesses *witnesses, enum witness_subject subject);
/* To every switch that has no higher number. Returns how many have it afterwards. */
size_t witness_write(const struct witnesses *witnesses, enum witness_subject subject,
                     struct testimony testimony);
