/* The running jobs that schedulers have reported. Times are wall-clock milliseconds, because
 * the table moves between members. */
#pragma once

#include "smwarden/qos/job_merge.h"
#include "smwarden/qos/policy.h"

#define JOB_NO_SL "none"

enum {
    JOB_SLS = 16,
    JOB_UNSIZED_LONGEST = 128,
    JOB_SCHEDULER_LONGEST = 40,
    JOB_ID_LONGEST = 64,
    JOB_TRAIT_LONGEST = 64,
    JOB_HOST_LIMIT = 65536,
    JOB_HOSTS_TEXT_LIMIT = 256 * 1024,
    JOB_GPU_LIMIT = 10000000,
    JOB_LIMIT = 10000,
    /* Lower, so that a flood of small jobs cannot keep a large one out. */
    JOB_DEFAULT_CLASS_LIMIT = 9000,
    /* The hosts of all jobs, each as often as it is named. The default class leaves room. */
    JOB_TABLE_HOST_LIMIT = 4 * JOB_HOST_LIMIT,
    JOB_DEFAULT_CLASS_HOST_LIMIT = 3 * JOB_HOST_LIMIT,
    JOB_TABLE_TEXT_LIMIT = 8 << 20,
    JOB_TTL_LIMIT_SECONDS = 366 * 24 * 3600
};

struct job {
    /* As it is stored. It never changes, so threads can share it. The rest is read from it. */
    json_t *record;
    const char *id, *hosts, *traits[JOB_TRAITS];
    const char *override; /* a class that an operator chose, or "" */
    int64_t added, expires;
    size_t class, size;
};

/* Called when a job comes, goes, or changes its class or hosts. `before` or `after` is NULL for
 * one that comes or goes. */
typedef void job_changed_fn(const struct job *before, const struct job *after, void *context);

struct job_table {
    struct job **items; /* sorted by ID */
    size_t count, capacity, text_size, host_count;
    json_t *removals;
    struct stamp latest, horizon; /* see job_merge.h */

    /* These outlast the contents. */
    const struct qos_policy *policy;
    uint64_t epoch;          /* for stamps */
    uint64_t changes;        /* counts them */
    job_changed_fn *changed; /* may be NULL */
    void *context;
};

/* Makes a record of a scheduler's report, whose fields are in docs/reference/jobs.md. */
json_t *job_from_request(const json_t *request, int64_t now, int64_t default_ttl_ms,
                         struct error *error);
/* How many hosts an array of reports names, up to one past JOB_TABLE_HOST_LIMIT. Quick, whatever
 * reading them would take. */
size_t job_reports_count_hosts(const json_t *reports);
bool job_id_check(const char *id, struct error *error);

/* A report's ID, which may be a number. The caller frees it. */
char *job_report_id(const json_t *report);
/* How many of its Pods are reported to hold another SL than `sl`, in the bits of `sl_mask`. */
int64_t job_count_miscolored(const json_t *record, int sl, int sl_mask);

/* The ID under which the table has, or is to have, a job of that scheduler, which may be "". It is
 * the job's own, unless another scheduler's job has taken that: then it is "SCHEDULER.ID". The
 * caller frees it. */
char *job_table_key(const struct job_table *table, const char *id, const char *scheduler);
/* Whether its ID is of that second form. */
bool job_is_renamed(const struct job *job);
struct job *job_table_find(const struct job_table *table, const char *id);
/* `record` is new from job_from_request. It replaces the job with its ID, and keeps that one's age,
 * and its override unless it has its own. */
bool job_table_put(struct job_table *table, json_t *record, struct error *error);
/* False if there is no such job. The removal is recorded anyway, as another member may have it. */
bool job_table_remove(struct job_table *table, const char *id, int64_t now);
/* `class` is "" to go by the rules again. */
bool job_table_override(struct job_table *table, const char *id, const char *class, int64_t now,
                        struct error *error);
/* Each returns how many jobs it removed. Pruning removes the jobs of `source` that are older than
 * `grace_ms`, are no other scheduler's, and whose IDs are not keys of `running`. */
size_t job_table_expire(struct job_table *table, int64_t now);
size_t job_table_prune(struct job_table *table, const char *source, const char *scheduler,
                       const json_t *running, int64_t now, int64_t grace_ms);
/* Adds to every job's times, after a step of the clock. */
void job_table_shift(struct job_table *table, int64_t ms);
/* A copy as in job_merge.h. Quick, since it shares the records. */
json_t *job_table_snapshot(struct job_table *table);

/* Classifies every job again, after the policy has changed. Calls nobody. */
void job_table_reclassify(struct job_table *table);
/* Reads a copy into an empty table. */
void job_table_load(struct job_table *table, const json_t *copy);
/* The first moves the contents of `other` here. Neither calls anybody. */
void job_table_replace(struct job_table *table, struct job_table *other);
void job_table_clear(struct job_table *table);
