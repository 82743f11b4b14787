/* Calls to the members' HTTP API. */
#pragma once

#include "smwarden/kube/kube.h"

#define EXPORTS_PATH "/v1/fabric/exports"

/* `body` is NULL on failure, and `failure` then says why. */
typedef void member_answer_fn(const struct buf *body, const char *failure, void *context);

/* Tries each member in turn until one can answer. A call that is no GET carries the token. */
void members_call(struct kube *kube, const char *method, const char *path, const json_t *body,
                  member_answer_fn *answer, void *context);
/* Has a member carry out a request to Topograph's API, and gives the export. */
void members_export(struct kube *kube, const json_t *request, member_answer_fn *answer,
                    void *context);
/* The object in an answer; or NULL, and then `part` is noted as failing. */
json_t *members_object(struct kube *kube, const char *part, const struct buf *body,
                       const char *failure);
