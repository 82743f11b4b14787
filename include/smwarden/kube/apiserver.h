/* Calls to Kubernetes' API server, as the Pod's service account. */
#pragma once

#include "smwarden/kube/kube.h"

#define MERGE_PATCH "application/merge-patch+json"
#define JSON_PATCH "application/json-patch+json"
#define APPLY_PATCH "application/apply-patch+yaml"
#define APPLY_QUERY "?fieldManager=smwarden&force=true"

struct api_request {
    const char *method, *path, *content_type;
    const json_t *body;
    bool urgent; /* does not wait behind other calls */
};

typedef bool stream_fn(const char *data, size_t size, void *context);

bool apiserver_start(struct kube *kube, struct error *error);
/* A few calls run at a time, and the others wait. A call that is answered with Retry-After is
 * repeated then, and none starts before. `done` runs once, and later. */
void apiserver_send(struct kube *kube, const struct api_request *request, http_done_fn *done,
                    void *context);
/* A GET that may last for `seconds`, and whose body goes to `stream` as it comes. */
void apiserver_stream(struct kube *kube, const char *path, int seconds, stream_fn *stream,
                      http_done_fn *done, void *context);
