/* What the core remembers. Each part says when it is forgotten. */
#pragma once

#include "smwarden/core/order.h"
#include "smwarden/core/view.h"

enum {
    ORDER_LIMIT = 16
};

/* Another member, judged by its own word and the fabric's together. */
enum standing {
    STANDING_UNKNOWN,
    STANDING_MASTER,
    STANDING_CONTENDING, /* on its way to becoming master or standby */
    STANDING_NOT_MASTER,
    STANDING_OUT_OF_REACH,
    STANDING_SUSPECT, /* link up, and silent on both paths */
};

/* Cleared on entering any phase. */
struct phase_timers {
    int64_t since;
    int64_t rival_since[MAX_MEMBERS]; /* contested */
    int64_t withdrawn_at;             /* claiming: when the master's offer was seen to end */
    int64_t mute_hold_at; /* standing by: when we last held for a master that was mute */
    int64_t nudged_at;    /* handing over: when OpenSM was last told to sweep */
};

/* Cleared when our OpenSM becomes master. */
struct reign {
    bool must_reassert; /* another master has touched the fabric */
    int64_t serving_since, healthy_since, swept_at, offer_ended_at, uncrossed_at;
    int64_t island_at;               /* when we last served the smaller side */
    int64_t fenced_since;            /* on record, though our link works */
    int64_t claimed_at[MAX_MEMBERS]; /* when that member last said that it is master too; or zero */
};

/* Cleared when the role falls vacant. */
struct race {
    int64_t vacant_since;
    int64_t open_since; /* since when only rank has stood in the way */
    int attempts;
    int64_t attempt_at;
    bool prepared; /* for an election that was not our decision */
};

/* Cleared when our OpenSM ends. */
struct process {
    bool starting; /* asked for, and not running yet */
    bool proved;   /* it got as far as standing by or serving */
    bool self_held;
};

enum fence_reason {
    FENCE_IDLE,
    FENCE_SUSPECT,
    FENCE_RIVAL,
    FENCE_LAPSED,
    FENCE_LIFT,
    FENCE_ORDERED, /* `order` says which way */
};

/* Setting or lifting one member's fence, a method at a time. Cleared when it ends. */
struct fence_run {
    enum fence_reason reason;
    struct order *order;
    int64_t began_at;
    uint32_t record_version; /* when it began */
    int methods_tried;
    bool in_flight, worked;
    const char *abandoned; /* why, or NULL */
    char text[REASON_SIZE];
};

struct member_memory {
    enum standing standing;
    int64_t standing_since;
    bool was_master;  /* when last known */
    bool was_passive; /* neither master nor contending, when last known */
    bool cleared;     /* fell silent as a passive member under a working master */
    int64_t released_at;
    int64_t in_touch_at; /* we last heard the leader hear it, or it led; ourselves too */

    struct fence_run run;
    bool fence_holds;
    uint32_t fence_version;
    int64_t fence_learned_at, fence_retry_at;
    int64_t fenced_at; /* by us, with no stall since we began */
    int64_t spared_at; /* an operator cancelled its fence; forgotten once it is accounted for */
    uint64_t fences_succeeded, fences_failed;
    char fence_failure[REASON_SIZE];
};

struct core {
    const struct evidence *evidence;
    struct core_config config; /* with the priorities that count; ours are in report.ranking */
    struct cluster_state state;
    struct report report; /* ours, with the agreement */
    struct member_memory members[MAX_MEMBERS];

    struct phase_timers phase;
    struct reign reign;
    struct race race;
    struct process process;

    struct order *orders[ORDER_LIMIT]; /* those that run */
    int order_count;
    bool demoting; /* we had or sought the role when the latest demote was given */
    bool stopped;  /* by an order that is done: the supervisor is about to exit */

    /* How far our own senses can be trusted. */
    int64_t stepped_at;
    int64_t awake_since, woke_at; /* the start or last stall; the last stall */
    int64_t link_down_at;         /* when our link last was */
    int64_t probes_failed_at;     /* when our link last was anything but up */
    int64_t blind_since;          /* the fabric cannot be read, though our link is not down */
    int64_t mapped_at;            /* the end of the walk that the survey rests on */

    /* The subnet's master. */
    int64_t master_seen_since, master_seen_at, outage_since;

    /* Our OpenSM, from one process to the next. */
    enum sm_state last_state; /* SM_STATES until first known */
    int start_failures;
    int64_t start_after, dropped_at;
    int polling;         /* the member that it polls as standby */
    uint64_t stranger;   /* that it might poll instead */
    int64_t stranger_at; /* when there last was one */
    bool sees_two_masters;

    /* Saying each thing once. */
    const char *situation_key, *withheld_event;
    int situation_member;
    int64_t withheld_at;
};
