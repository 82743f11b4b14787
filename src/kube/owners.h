/* Facts about the objects that Pods name. They are read when asked for, so a kind that is not
 * installed costs nothing. */
#pragma once

#include "smwarden/kube/kube.h"
#include "smwarden/kube/workload.h"

/* Calls `learned` after each reading. For Pods that are being admitted the readings are urgent, and
 * an object that has gone is forgotten; others outlast their owner for a while. */
struct owners *owners_start(struct kube *kube, const char *part, bool admitting,
                            callback_fn *learned, void *context);

enum owners_state {
    OWNERS_UNKNOWN, /* an object has not been read yet */
    OWNERS_OLD,     /* one is being read again */
    OWNERS_CURRENT
};

/* The job of a claim by what is known now, which lasts until the loop goes on. Starts to read each
 * object that has not been asked for `since` that time on clock_us(). */
enum owners_state owners_resolve(struct owners *owners, const json_t *claim, int64_t since,
                                 struct workload *workload);
