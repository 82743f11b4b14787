/* Whether files that were applied stay in force, or are rolled back. No I/O and no clock, so the
 * model runs it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* How far the members have got, by their heartbeats. */
enum progress {
    SETTLED,
    WAITING,
    FAILING, /* which may pass */
    FAILED
};

struct rollout {
    int64_t started_at;
    bool can_roll_back; /* the files are a change, and not themselves the way back */
    int64_t failing_since, mismatch_since, read_at;
};

struct rollout_facts {
    int64_t now;
    enum progress progress;
    bool is_taking;     /* this member is reading files that another has applied */
    bool is_superseded; /* such files are in force */
    bool can_read_back; /* the fabric should show the files, and is within reach */
    enum {
        NOT_READ,
        READ_MATCH,
        READ_MISMATCH
    } read_back; /* one that has just ended */
};

enum rollout_action {
    ROLLOUT_WAIT,
    ROLLOUT_READ_BACK, /* and step no more until that has ended */
    /* Each of these ends the rollout. */
    ROLLOUT_CONFIRM,
    ROLLOUT_YIELD,
    ROLLOUT_ROLL_BACK,
    ROLLOUT_GIVE_UP,
};

enum rollout_action rollout_step(struct rollout *rollout, const struct rollout_facts *facts);
