/* A PathRecord, an MCMemberRecord and their MAD, as they are on the wire. Numbers are big-endian.
 */
#pragma once

#include <infiniband/umad_sa_mcm.h>
#include <stdint.h>

/* A query's component mask: which fields of the record it gives. */
enum {
    PATH_BY_SERVICE_ID = 3, /* two bits, one for each half */
    PATH_BY_DGID = 1 << 2,
    PATH_BY_SGID = 1 << 3,
    PATH_BY_DLID = 1 << 4,
    PATH_BY_SLID = 1 << 5,
    PATH_BY_FLOW_LABEL = 1 << 8,
    PATH_BY_HOP_LIMIT = 1 << 9,
    PATH_BY_TCLASS = 1 << 10,
    PATH_BY_REVERSIBLE = 1 << 11,
    PATH_BY_COUNT = 1 << 12,
    PATH_BY_PKEY = 1 << 13,
    PATH_BY_QOS_CLASS = 1 << 14,
    PATH_BY_SL = 1 << 15,
    PATH_BY_MTU = 3 << 16, /* the selector and the value */
};

/* The supervisor marks its own queries in the record's reserved bytes. One for OpenSM is never
 * bridged, or the bridge would hide a hang. One for the bridge only asks whether it is armed. */
#define PATH_FOR_OPENSM "opensm"
#define PATH_FOR_BRIDGE "bridge"

struct path_record {
    uint64_t service_id;
    uint64_t dgid[2], sgid[2];
    uint16_t dlid, slid;
    uint32_t flow;
    uint8_t tclass;
    uint8_t count; /* the top bit says that the path is reversible */
    uint16_t pkey;
    uint16_t class_and_sl;       /* 12 and 4 bits */
    uint8_t mtu, rate, lifetime; /* each a selector of 2 bits, and a value */
    uint8_t preference;
    char mark[6];
};

/* What OpenSM answers to a port's join of a group. Without a join state, the port has left. */
typedef struct umad_sa_mcmember_record membership;

struct path_mad {
    uint8_t base_version, class, class_version, method;
    uint16_t status, class_specific;
    uint64_t transaction;
    uint16_t attribute, reserved;
    uint32_t modifier;
    uint8_t rmpp_version, rmpp_type, rmpp_flags, rmpp_status;
    uint32_t rmpp_segment, rmpp_length;
    uint32_t sm_key[2];
    uint16_t record_words, padding;
    uint64_t mask;
    union {
        struct path_record record;
        membership member;
    };
};

_Static_assert(sizeof(struct path_mad) == 120, "the SA's header has 56 bytes, and the record 64");
