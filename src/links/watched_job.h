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
    bool is_doubtful; /* it was seen only at a poll that mostly covers the time before the job */
    json_t *others;   /* the IDs of other jobs there */
    struct {
        float wait;
        int64_t hot_ms;
    } told;
};

struct watched_job {
    char id[JOB_ID_LONGEST + 1];
    char *hosts;
    size_t class;
    int64_t added_ms, ended_ms;
    struct places places;
    bool is_routed, has_new_places;
    bool is_measured, is_polled_to_end;
    size_t unread; /* the most places of which one poll knew nothing */
    LIST(struct hot_port) hot;
    json_t *others; /* as keys, the IDs of jobs that shared a place with it; true until told */

    json_t *segment;       /* the data of its latest `routed` record, or NULL */
    int64_t told_measured; /* zero, or one more than the `unread` that was told */
};

/* The poll after its end still tells of its last moments. */
static inline bool job_is_over(const struct watched_job *job, int64_t now_ms)
{
    return job->is_polled_to_end ||
           (job->ended_ms && llabs(now_ms - job->ended_ms) > JOB_STORY_AFTER_MS);
}
