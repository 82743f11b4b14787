#pragma once

#include "smwarden/supervisor/runner.h"

struct attachments {
    LIST(struct attachment {
        const struct service *service;
        void *state;
    })
    services;
    LIST(struct run *) on_fabric;
    struct runner *by_route;
};
