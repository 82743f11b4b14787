/* Facts about the Jobs, JobSets and pod groups that Pods name. They are read when asked for, so a
 * kind that is not installed costs nothing. */
#pragma once

#include "smwarden/kube/kube.h"
#include "smwarden/kube/workload.h"

/* Reads an object again once it is `max_age_ms` old. Calls `learned` after each reading. */
struct owners *owners_start(struct kube *kube, const char *part, int64_t max_age_ms, bool urgent,
                            callback_fn *learned, void *context);

enum owners_state {
    OWNERS_UNKNOWN, /* an object has not been read yet */
    OWNERS_OLD,     /* one is being read again */
    OWNERS_CURRENT
};

/* The job of a claim by what is known now, which lasts until the loop goes on. Starts to read
 * what is missing or old. */
enum owners_state owners_resolve(struct owners *owners, const json_t *claim,
                                 struct workload *workload);
