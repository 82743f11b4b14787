/* Inside watch/. */
#pragma once

#include "smwarden/supervisor/watch.h"

struct stuck_port {
    uint64_t switch_guid;
    int port;
    int64_t since;
};

typedef LIST(struct stuck_port) stuck_ports_t;

struct watch {
    struct node *node;
    const struct member *member;
    struct ledger *ledger;
    struct prober *prober;
    struct probe_results probes;
    struct walk_evidence walk;
    strangers_t strangers;

    struct explorer {
        struct runner runner;
        uint32_t outline, chased_outline;
        uint16_t sm_lid;
        int64_t wanted_at, walked_at, duration;
    } explorer;

    struct patrol {
        stuck_ports_t stuck;
        size_t next;
        struct runner runner;
    } patrol;

    struct crossing {
        int64_t due_at;
        bool suspected;
        struct runner runner;
    } crossing;

    struct pulse {
        struct runner runner;
        /* When we asked the latest question, the latest that has ended, and the latest answered. */
        int64_t asked_at, known_at, felt_at;
    } pulses[MAX_MEMBERS];

    struct agreed {
        struct replica *replica;
        struct weights weights;
        json_t *known; /* port GUIDs, as keys */
    } agreed;

    struct key_watch {
        uint64_t stamp;
        int64_t polled_at;
        bool outdated;
        struct runner runner;
    } keys;
};

void explorer_event(struct watch *watch, enum node_event event);
void patrol_event(struct watch *watch, enum node_event event);
void patrol_status(const struct watch *watch, json_t *status);
void crossing_step(struct watch *watch);
void pulse_step(struct watch *watch);
/* When the peer's host last showed that it runs. Until it has been asked, that is now. */
int64_t pulse_felt_at(const struct watch *watch, int member);
void agreed_open(struct watch *watch);
/* For each new map. */
void agreed_review(struct watch *watch);
/* Gives the port its M_Keys. Blocks. */
void keys_open(struct watch *watch);
void keys_event(struct watch *watch, enum node_event event);

/* strangers.c. Meeting blocks; taking takes over `found`. */
void strangers_meet(struct mad_port *port, const struct fabric_map *map,
                    const struct config *config, uint64_t sm_key, strangers_t *found);
void strangers_take(struct watch *watch, strangers_t found);
void strangers_sense(struct watch *watch, struct readings *readings);
