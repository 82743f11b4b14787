/* How the supervisor's parts are joined. No part sees this. */
#pragma once

#include "smwarden/core/lead.h"
#include "smwarden/supervisor/report.h"
#include "smwarden/supervisor/request.h"
#include "smwarden/supervisor/site.h"
#include "smwarden/supervisor/supervisor.h"

struct supervisor;

/* What differs between the kinds of fabric. */
struct fabric_parts {
    bool (*open)(struct supervisor *supervisor, struct error *error);
    /* Sets node->state and `report`. */
    void (*start)(struct supervisor *supervisor);
    void (*heard)(struct supervisor *supervisor, int member, const struct heartbeat *heartbeat);
    void (*step)(struct supervisor *supervisor);
    void (*configure)(struct supervisor *supervisor);
    json_t *(*status)(const struct report_sources *sources);
    void (*metrics)(const struct report_sources *sources, struct metrics *metrics);
    struct vitals (*vitals)(const struct supervisor *supervisor);
    /* Before and after background work has ended. */
    void (*stop)(struct supervisor *supervisor);
    void (*close)(struct supervisor *supervisor);
};

/* subnet.c and roce.c. Of the second, only what RoCE needs is there. */
extern const struct fabric_parts subnet_parts, roce_parts;

struct supervisor {
    const struct fabric_parts *parts;
    const struct report *report; /* ours */
    struct node node;
    struct tasks tasks;
    struct service_news news;
    struct ledger ledger;
    struct error ledger_damage; /* until a peer has been heard */
    struct member *member;
    struct storage *storage;
    struct replica_ground replica_ground;
    struct site_manager *site;
    struct sm *sm;
    struct watch *watch;
    struct carryover *carryover;
    struct report_sources sources;

    struct heartbeat heartbeat; /* our latest */
    const struct heartbeat *latest_of[MAX_MEMBERS];
    int64_t second_at, told_at, exit_at;
    uint64_t led_in; /* the term in which we lead, or zero */
    bool too_large;

    struct starter *starter;
    struct fences *fences;
    struct orders *orders;
    struct runner reloads;

    /* With fabric: roce, in place of the member and all that serves it. */
    struct lead lead;
    struct cluster_state roce_state;
    int64_t heard_at[MAX_MEMBERS];
};

/* supervisor.c. The state of this service is the supervisor. */
extern const struct service supervisor_service;
struct core_config supervisor_core_config(const struct config *config);
const struct core *supervisor_core(const struct supervisor *supervisor);
void supervisor_tell(void *supervisor);
/* Leaves time for the last answer. */
void supervisor_exit_soon(struct supervisor *supervisor);

/* migrate.c. Blocks. */
bool migrate_state(const struct config *config, struct ledger *ledger, struct error *error);

/* io.c */
extern const struct member_io supervisor_io;
struct starter *starter_new(struct supervisor *supervisor);

/* fences.c */
struct fences *fences_start(struct supervisor *supervisor);
void fences_launch(struct fences *fences, const struct action *action);
struct task *fences_order_stranger(struct fences *fences, uint64_t guid, struct order order,
                                   struct error *error);

/* orders.c and hooks.c */
struct orders *orders_start(struct supervisor *supervisor);
void orders_post_stop(void *supervisor, struct request *request);
/* `member` is NULL with fabric: roce. */
void hooks_start(struct node *node, const struct member *member);
