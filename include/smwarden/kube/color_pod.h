/* Gives a Pod its class. No I/O. */
#pragma once

#include "smwarden/kube/workload.h"

struct coloring {
    bool informed; /* a leader has told us the rest */
    bool recolor;
    int sl_mask;
    struct qos_policy policy;
    json_t *overrides; /* classes by job */
};

/* Takes the answer of GET /v1/qos. On failure `coloring` stays as it was. */
bool coloring_read(struct coloring *coloring, const json_t *qos, struct error *error);
/* A JSON Patch for the Pod, which is empty if it is as it should be. NULL if its class is not
 * known, and `error` then says why. */
json_t *color_pod(const struct coloring *coloring, const struct kube_options *options,
                  const json_t *pod, const struct workload *workload, struct error *error);
/* The SL that all of the Pod's containers give NCCL, or "none". */
const char *pod_held_sl(const json_t *pod);

/* pod_ssh.c. Has ssh and sshd in the Pod pass the class's variables on to the ranks that they
 * start, and LD_PRELOAD if it has the library. */
void pod_pass_through_ssh(json_t *pod, bool has_library);
