/* What the core asks its member to do, in order. */
#pragma once

#include <stdbool.h>

enum {
    REASON_SIZE = 640,
    /* In place of a fence method: the one that set the fence on record, or else switch-port. */
    AS_RECORDED = -1
};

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
    /* The rest concern fences. */
    ACTION_FENCE,   /* `member`, by one `method`; answer with core_fence_done */
    ACTION_UNFENCE, /* likewise */
    ACTION_CANCEL,  /* the method that is fencing `member`, if it can still be stopped */
};

struct action {
    enum action_kind kind;
    int member, master, priority, method;
    bool may_trade_lids; /* ACTION_PREPARE: the last master is proven gone, or is to hand over */
    bool warning, error;
    const char *event;        /* the journal's word for it; NULL if it is not worth an entry */
    char reason[REASON_SIZE]; /* the evidence in words, and what the operator can do */
};

struct actions {
    int count;
    struct action items[24];
};
