/* What the parts of the QoS service share. */
#pragma once

#include "store.h"

#include "smwarden/qos/plan.h"
#include "smwarden/qos/publisher.h"
#include "smwarden/qos/pullers.h"
#include "smwarden/supervisor/request.h"

extern const struct service qos_service;

/* One whose hosts' answers are still to be recorded. */
struct unconfirmed_job {
    char id[JOB_ID_LONGEST + 1];
    int64_t since, look_at;
};

struct qos_service {
    const struct node *node;
    bool leading, is_roce;

    struct qos_policy policy;
    struct qos_site site;
    struct qos_plan plan;
    json_t *options;      /* the plan's, for OpenSM */
    uint32_t options_tag; /* to compare with other members' */

    struct replica *fit_replica;
    struct qos_fit fit;
    struct short_text verified_colors; /* those with which the tables once matched */
    int64_t clock_offset;              /* the clock that timed the jobs, less clock_ms() */

    /* The rest is the leader's alone. */
    struct job_store jobs;
    int reconciling;
    struct publisher *publisher; /* NULL unless hosts have something to hear */
    json_t *pullers;
    int64_t leading_since;
    LIST(struct unconfirmed_job) unconfirmed; /* oldest first */

    struct runner surveyor;
    bool passed;
    int64_t survey_at;
    unsigned failed_surveys; /* in a row */
    json_t *verification;    /* the latest, for the present plan; or NULL */
    char summary[256];
};

/* service.c */
/* Replicates the fit and the verified colors, and plans again. */
void qos_share_fit(struct qos_service *service);
/* Names the SLs that the plan puts on the wire. */
struct short_text qos_colors(const struct qos_service *service);
/* NULL if jobs are recolored, and otherwise why not. */
const char *qos_obstacle(const struct qos_service *service);
/* Whether the leader has all that its peers have, so that it may write. */
bool qos_may_write(const struct qos_service *service);

/* The first is for routes that need a leader, and the second for those that also need QoS to be on.
 * Each refuses the request if it fails. */
bool qos_admit(const struct qos_service *service, struct request *request);
bool qos_admit_coloring(const struct qos_service *service, struct request *request);
enum {
    QUICK_MS = 2500,
    BULK_MS = 30000
};

/* clock.c */
void qos_clock_start(struct qos_service *service);
/* The wall time, to which the jobs' times are first brought. Only if qos_may_write. */
int64_t qos_clock_now(struct qos_service *service);
/* The leader tells this, and the others follow it. */
int64_t qos_clock_minute(const struct qos_service *service);
void qos_clock_follow(struct qos_service *service);

/* jobs.c */
/* Its Pods that lack its class, while jobs are recolored. */
int64_t qos_count_miscolored(const struct qos_service *service, const struct job *job);
/* A job token speaks for one source, and sees only that one's jobs. */
bool qos_speaks_for(const struct request *request, const char *source, struct error *error);
bool qos_shows_job(const struct request *request, const struct job *job);
/* Returns the HTTP status. `*id` is set, for the caller to free, if the report could be read. */
unsigned qos_jobs_put(struct qos_service *service, const struct request *request,
                      const json_t *report, char **id, struct error *error);
/* Answers once a standby and our disk have the change, and `hosts`, if any, the document. */
void qos_acknowledge(struct request *request, json_t *reply, const char *hosts);
void qos_jobs_expire(struct qos_service *service);

/* records.c */
job_changed_fn qos_record_change; /* its context is the service */
/* After a new policy has reclassified the jobs; `classes` are the names that they had. */
void qos_record_reclassified(struct qos_service *service, const struct hostlist *classes);
void qos_record_confirmations(struct qos_service *service);

/* verify.c */
/* One that differs, or else one that was not read, or NULL. */
const json_t *qos_first_bad_port(const json_t *verification);
void qos_survey_if_due(struct qos_service *service);

/* roce.c */
/* On Ethernet, in place of the lane plan: each class's SL is its priority. */
void qos_roce_plan(struct qos_service *service, bool is_active);
/* Lets recoloring begin once the hosts have passed their checks. */
void qos_roce_judge(struct qos_service *service);
void qos_roce_status(const struct qos_service *service, json_t *status);
void qos_roce_metrics(const struct qos_service *service, struct metrics *metrics);

/* report.c */
void qos_summarize(struct qos_service *service);
void qos_status(void *service, json_t *status);
void qos_metrics(void *service, struct metrics *metrics);
