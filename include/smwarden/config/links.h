/* The `links` section. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum quarantine_mode {
    QUARANTINE_ADVISE,
    QUARANTINE_AUTO
};

struct links_config {
    int64_t poll_interval, probation, congested_after;
    int congested_percent;
    int suspect_errors, bad_errors, suspect_drops, bad_drops;
    bool clear_saturated;
    enum quarantine_mode quarantine;
    int quarantine_limit;
};
