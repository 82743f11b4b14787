/* Which job a Pod belongs to, and how large the objects behind it say that job is. No I/O. */
#pragma once

#include "smwarden/kube/options.h"
#include "smwarden/qos/policy.h"

/* What a Pod says of itself: {name, namespace, node, shape, owner, group, ...}. NULL if it has no
 * device and no job that could have one. It reads the same before the Pod has a name or a Node. */
json_t *workload_claim(const json_t *pod, const struct kube_options *options);

/* What facts_of made of the object at `source`; json_false() if there is no such object, and NULL
 * if it has not been read. */
typedef const json_t *facts_fn(const char *source, void *context);

/* Its texts belong to the claim and the facts. */
struct workload {
    struct short_text id;
    int64_t gpus, own_gpus; /* the job's, and the Pod's */
    const char *traits[JOB_TRAITS];
    struct error unsized; /* why the job may be larger; empty if its size is known */
    const char *unbacked; /* why its owner gave it no size, which does not stop its coloring */
    bool uses_fabric;     /* the Pod has a device, or its job has GPUs */
    bool has_peers;
    bool is_doubted; /* an object that it names does not back it */
};

struct workload workload_of(const json_t *claim, facts_fn *facts, void *context);
