/* What the core asks its node to do, in order. */
#pragma once

#include <stdbool.h>

enum action_kind {
    ACTION_NOTE,  /* only record `reason` */
    ACTION_START, /* start OpenSM at `priority` */
    ACTION_KILL,
    ACTION_AUTOPSY,  /* save evidence, then kill */
    ACTION_PRIORITY, /* set our OpenSM's priority */
    ACTION_HOLD,     /* `member`: standby to NOTACTIVE */
    ACTION_RELEASE,  /* `member`: NOTACTIVE to standby, polling `master` */
    ACTION_DISCOVER,
    ACTION_SWEEP,
    ACTION_REASSERT, /* have our master program the whole fabric again */
    ACTION_PREPARE,  /* we are about to become master: get the saved routes ready */
    ACTION_FENCE,    /* `member`; answer with core_fence_done */
    ACTION_UNFENCE,  /* likewise */
};

struct action {
    enum action_kind kind;
    int member, master, priority;
    bool warning;
    const char *event; /* the journal's word for it; NULL if it is not worth an entry */
    char reason[320];  /* the evidence in words, and what the operator can do */
};

struct actions {
    int count;
    struct action items[24];
};
