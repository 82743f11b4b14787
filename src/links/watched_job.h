/* What job_watch.c learns of a job, and job_records.c tells. */
#pragma once

#include "smwarden/links/job_watch.h"
#include "smwarden/qos/job_story.h"

enum {
    NOTABLE_WAIT = 10 /* percent */
};

/* A port on its routes that was congested, or discarded packets. */
struct hot_port {
    struct link_name port, link, origin;
    int64_t from_ms, to_ms, hot_ms;
    float wait, traffic; /* at their highest */
    int64_t discards;
    bool is_doubtful; /* it was seen only at polls of which the job was there for under half */
    json_t *others;   /* the IDs of other jobs there */
    struct {
        float wait;
        int64_t hot_ms;
    } told;
};

/* The time for which a place was on its routes. */
struct stay {
    uint32_t place;
    int64_t from_ms, to_ms;
};

struct watched_job {
    char id[JOB_ID_LONGEST + 1];
    json_t *report; /* as it is stored */
    struct hostlist unknown_hosts;
    size_t class;
    int64_t added_ms, ended_ms;
    struct places places;
    LIST(struct stay) stays; /* since the last poll; empty unless its routes have changed */
    bool is_routed, has_new_places;
    bool is_measured, is_polled_to_end;
    size_t unread; /* the most places of which one poll knew nothing */
    LIST(struct hot_port) hot;
    json_t *others; /* as keys, the IDs of jobs that shared a place with it; true until told */

    json_t *segment;    /* the data of its latest `routed` record, or NULL */
    int64_t tables_tag; /* by which that was last found to hold */
    json_t *told_polls; /* what its latest `met` record says of them, or NULL */
};

/* The poll after its end still tells of its last moments. */
static inline bool job_is_over(const struct watched_job *job, int64_t now_ms)
{
    return job->is_polled_to_end ||
           (job->ended_ms && llabs(now_ms - job->ended_ms) > JOB_STORY_AFTER_MS);
}
