/* What happened to past jobs, pieced together from the leaders' journals. A job's records have its
 * `id` in their data:
 *   started, changed   the job as it is stored, and its `class`, `sl`, `rule` and `obstacle`
 *   found              the job as it is stored, by a leader that did not see it start
 *   confirmed          `unconfirmed`: the hosts that did not take its document soon after
 *   ended              all of those, and whether it `expired`
 *   routed             the switches' `ports` by which its routes leave since `from_ms`, or null if
 *                      those are not known; and the `faults` there. Once that ends, it is written
 *                      again with `to_ms`
 *   met                news of the `congestion` and the other `jobs` on its routes, and of the
 * `polls` The last two name the run by its `added_ms`. */
#pragma once

#include "smwarden/base/json.h"

#define JOB_RUN_KINDS "started,found,changed,confirmed,ended"
#define JOB_ROUTE_KINDS "routed,met"
/* The kinds of event that can touch a job, and how long before its start and after its end. */
#define JOB_STORY_KINDS "serving,link,switch_lost,switch_back"
#define JOB_STORY_BEFORE_MS (7 * 24 * 3600 * INT64_C(1000))
#define JOB_STORY_AFTER_MS (15 * 60 * INT64_C(1000))

enum {
    JOB_STORY_MOST = 100 /* of each list */
};

/* These are called in this order. The first gives one object for each run of a job, in the order of
 * their first records. */
json_t *job_stories(const json_t *records);
/* Gives each story its `routes`, `congestion` and `other_jobs`. */
void job_stories_add_routes(json_t *stories, const json_t *records);
/* Whether those are known for all of its run. */
bool job_story_knows_routes(const json_t *story);
/* Gives each the `faults` and `failovers` among the events that touched it, and its `answer`.
 * `missing` names the members that could not be asked. */
void job_stories_add_events(json_t *stories, const json_t *events, const char *missing);
/* One sentence on what lay on its routes. */
json_t *job_story_answer(const json_t *story, const char *missing);

struct job_port {
    const char *node;
    int number;
};

struct job_ports {
    struct job_port *items;
    size_t count, capacity;
};

/* Frees the items, and gives the form in a record: {"leaf03": "1-4,33"}. */
json_t *job_ports_json(struct job_ports *ports);
/* Whether those have an end of the link of that name. */
bool job_ports_have_link(const json_t *ports, const char *link);
/* The jobs whose `routed` records have that link at some time in the period, as {id, from, to},
 * the latest first. */
json_t *jobs_over_link(const json_t *records, const char *link, int64_t since_ms, int64_t until_ms);
