/* What counts of the objects that tell a job's size. No I/O. */
#pragma once

#include "smwarden/kube/options.h"

/* What a Pod or a template asks for: {gpus, claims}, where `claims` are the sources of its DRA
 * claims. A Pod has the shape of the template that it was made from. */
json_t *facts_shape(const json_t *pod, const char *namespace, const struct kube_options *options);
/* Of an owner or a scheduler's record: {sets: [{count, shape}], total, members, is_idle, queue,
 * job_kind, owner}. Of a DRA claim or its template: {gpus}, which is negative if it takes all that
 * a Node has. NULL if the object is another of the name in `source`. */
json_t *facts_of(const char *source, const json_t *object, const struct kube_options *options);
/* The queue that an object's labels name, or "". */
const char *facts_queue(const json_t *object);
/* A product that is at most JOB_GPU_LIMIT. */
int64_t facts_times(int64_t count, int64_t gpus);
