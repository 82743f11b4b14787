/* What members tell each other ten times a second. docs/internals/architecture.md gives its form as
 * JSON. There members go by name, so that their list can change one node at a time, and a field
 * that is missing or unknown is no error. */
#pragma once

#include "smwarden/cluster/replicas.h"
#include "smwarden/config/config.h"
#include "smwarden/core/evidence.h"
#include "smwarden/fabric/map.h"
#include "smwarden/opensm/log.h"
#include "smwarden/opensm/site.h"

enum {
    HEARTBEAT_TEXT_SIZE = 301
};

enum sweep_result {
    SWEEP_NONE,
    SWEEP_OK,
    SWEEP_FAILED
};

/* A node's own files, against those in force. */
enum own_state {
    OWN_SAME,
    OWN_BEHIND, /* they are an earlier generation */
    OWN_EDITED
};

/* A part that is not `told` is left out. Zero it whole before filling it in, since two are compared
 * byte by byte. */
struct heartbeat {
    struct short_text version, opensm_version;
    struct report report;
    uint64_t guid;
    struct location at;
    uint32_t outline;
    char engine[32];                   /* of a master */
    char failure[HEARTBEAT_TEXT_SIZE]; /* why OpenSM last ended or did not start */
    bool keeps_routes, lacks_plugin;   /* with opensm.keep_routes on: whether that has effect */
    struct manifest replicas;
    struct site_status {
        bool told;
        struct site_hashes hashes;
        enum sweep_result sweep; /* the latest with these files */
        bool writing;
        char unwritten[HEARTBEAT_TEXT_SIZE]; /* why they could not be written */
        unsigned complaints;                 /* of a master */
        char complaint[HEARTBEAT_TEXT_SIZE]; /* the worst, in words */
        enum own_state own;
        bool applying; /* it is seeing an apply through */
    } site;
    struct snapshot_status {
        bool told;            /* by the leader */
        int64_t tables;       /* the blob_tag of those that the switches hold; zero if none */
        bool has_caches;      /* its cache files are published */
        uint32_t routed_with; /* the hash of the routing options */
        /* The latest two snapshots since which every routing has kept or replayed the routes. */
        int64_t kept, kept_before;
        int64_t spread_percent, uneven_switches; /* of the latest; zero if not measured */
        char fault[HEARTBEAT_TEXT_SIZE]; /* of those: hosts without a route, or a credit loop */
    } snapshot;
    struct paths_status {
        bool told;     /* by a leader that has the bridge on */
        int64_t table; /* the blob_tag of the one that agrees with its SA; zero if none does */
        char objection[HEARTBEAT_TEXT_SIZE]; /* why none may be used */
        bool disproved;                      /* that is more than a wait */
    } paths;
    int64_t revoked;   /* a hash of api.revoked_tokens; zero if that is empty */
    bool lacks_bridge; /* opensm.path_bridge is off */
    bool owes_hosts;   /* it has called hosts to itself, and not all have registered again */
    struct port_status {
        bool told;
        char keeps_lid[sizeof(struct short_text)]; /* why it may not be traded; empty if it may */
    } port;
    struct qos_status {
        bool told;
        uint32_t tables;
        int64_t minute; /* of the clock that times the jobs */
        char summary[256];
    } qos;
    struct inventory_status {
        bool told;                       /* by the acting leader */
        int64_t tag, discovered_wall_ms; /* see struct inventory_state */
        bool is_current;
    } inventory;

    struct links_status {
        bool told; /* by the acting leader */
        bool stale;
    } links;
};

/* The caller owns each result. */
json_t *heartbeat_to_json(const struct config *config, const struct heartbeat *heartbeat);
void heartbeat_from_json(const struct config *config, const json_t *json,
                         struct heartbeat *heartbeat);

/* The parts that are also stored. */
json_t *agreement_to_json(const struct config *config, const struct agreement *agreement);
void agreement_from_json(const struct config *config, const json_t *json,
                         struct agreement *agreement);
json_t *location_to_json(struct location location);
struct location location_from_json(const json_t *json);
