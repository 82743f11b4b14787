/* What lies on each running job's routes. The leader writes that into the jobs' records, which
 * job_story.h describes, since neither the routes nor the load of that time can be had later. No
 * I/O. */
#pragma once

#include "smwarden/links/load.h"
#include "smwarden/qos/jobs.h"

struct watched_job;

/* Zeroed, it is empty. */
struct job_watch {
    LIST(struct watched_job *) jobs;
    uint64_t layout, basis; /* hashes of what their places rest on */
    /* The jobs at place i are users[first_user[i]] up to users[first_user[i + 1]]. */
    struct watched_job **users;
    size_t *first_user;
};

struct job_facts {
    enum {
        ROUTES_CURRENT,
        ROUTES_PENDING, /* OpenSM has routed, and the tables are yet to be read back */
        ROUTES_UNKNOWN, /* that has taken too long */
    } routes;
    bool is_adaptive;
    int64_t tables_tag; /* of the router's */
    int64_t routes_since_ms, leads_since_ms, now_ms;
};

/* These are called in this order, with one table. The first takes in the running jobs. */
void job_watch_follow(struct job_watch *watch, const struct job_table *running, int64_t now_ms);
void job_watch_route(struct job_watch *watch, const struct link_router *router,
                     const struct job_facts *facts);
/* For each new poll. */
void job_watch_measure(struct job_watch *watch, const struct link_loads *loads);
/* Appends to `records` what is news, each as {kind, data}. They share nothing with `watch`, so
 * another thread may have them. */
void job_watch_tell(struct job_watch *watch, const struct link_table *table,
                    const struct job_facts *facts, json_t *records);
/* Drops the jobs of which no more can be learned. */
void job_watch_tidy(struct job_watch *watch, int64_t now_ms);

/* Adds to `ids` those of the running jobs whose routes cross the place, up to a limit. */
void job_watch_list(const struct job_watch *watch, size_t place, json_t *ids);
/* Whether they are of several classes. */
bool job_watch_has_rivals(const struct job_watch *watch, size_t place);
/* Another member has written the records meanwhile. */
void job_watch_begin_anew(struct job_watch *watch);
void job_watch_free(struct job_watch *watch);
