/* The whole fabric, by libibnetdisc. That library opens a port of its own, blocks, keeps globals
 * and prints, so these calls belong in a process that does nothing else. */
#pragma once

#include "smwarden/topology/names.h"

struct discover_options {
    uint64_t port_guid, m_key;
    const struct topo_name_map *names; /* may be NULL */
    bool counters;                     /* read how often each link went down */
    bool firmware;
};

/* A finished graph. Fails if the local port has no link. */
struct topology *discover_fabric(const struct discover_options *options, struct error *error);

/* Discovers the fabric, reads its tables, and appends the doctor's findings about them. The
 * other arguments are as in topology/doctor.h. */
bool doctor_examine_fabric(const struct discover_options *options, const json_t *members,
                           const json_t *classes, const char *engine, json_t *findings,
                           struct error *error);
