/* The `topology` section. */
#pragma once

#include "smwarden/config/option.h"

struct topology_config {
    int64_t settle;
};

struct config;
/* Checks what concerns several options at once. */
bool topology_config_check(const struct config *config, struct error *error);
