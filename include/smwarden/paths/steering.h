/* When to bring hosts to this member, when to put them back, and when to have them register again.
 * There is no I/O here, so the model runs it too. */
#pragma once

#include "smwarden/core/view.h"

enum steer {
    STEER_NOTHING,
    STEER_TO_US,      /* take the SM's LID if that is traded, and point whoever holds another */
    STEER_BACK,       /* point them at the master that came instead of us */
    STEER_REREGISTER, /* what the bridge spared hosts in the master's first sweep */
};

struct steering {
    int self;
    /* We have begun to bring hosts here, and have neither served them nor put them back. It must be
     * on record before the first write, for a supervisor that restarts. */
    bool unsettled;
    bool steered; /* in this takeover, or it is too late for that */
    int64_t astray_since, retry_at;
    enum steer job; /* under way, ... */
    int member;     /* ... for this one */
};

struct steering_facts {
    int64_t now;
    bool ready;  /* our bridge would answer the hosts, and our OpenSM has not set them itself */
    bool astray; /* our own port is pointed at itself */
    /* Hosts have yet to register again: with us, or with a master that has lost its supervisor. */
    bool owed;
};

/* Call at every step of the core. Returns the job to start now, if any. */
enum steer steering_step(struct steering *steering, const struct cluster_state *state,
                         const struct steering_facts *facts);
/* Whether the job under way may go on. Once this is false, it must write nothing more. */
bool steering_permits(const struct steering *steering, const struct cluster_state *state);
/* `whole` unless it was cut short. */
void steering_ended(struct steering *steering, bool whole);
