/* Runs a comparison whenever something has changed, but not while its last writes are under way. */
#pragma once

#include "smwarden/kube/apiserver.h"
#include "smwarden/kube/mirror.h"

struct pass {
    struct kube *kube;
    const char *part;
    callback_fn *compare; /* calls pass_write for each difference */
    void *context;

    struct timer *timer;
    size_t unanswered, written, failed;
    bool again;
    bool outdated;    /* a write met an object that had changed or gone */
    int64_t pause_ms; /* grows while writes fail */
    struct error failure;
};

/* Set the first four members before. */
void pass_start(struct pass *pass);
void pass_request(struct pass *pass);
/* `mirror`, which may be NULL, is told of the result. */
void pass_write(struct pass *pass, const struct api_request *request, struct mirror *mirror);
