/* What the core made of the evidence at its latest step, for everything outside it. */
#pragma once

#include "smwarden/core/core.h"
#include "smwarden/core/phase.h"

/* How the role last fell vacant or moved. */
struct vacancy {
    int last_master;
    int64_t began_at; /* the last sign of a master, as far as this member can tell */
    int64_t detected_at, fenced_at;
    enum cause cause;
    char evidence[160];
};

/* The SM on our port. */
struct own_sm {
    enum sm_state state;
    int priority;
    int64_t state_since;
    bool foreign; /* smwarden did not start it */
};

struct cluster_state {
    enum phase phase;
    char situation[REASON_SIZE]; /* why this member waits or holds back; empty if it does not */
    struct own_sm sm;

    int master;          /* the working master among the members, or NOBODY */
    int leader;          /* the member whose supervisor leads, or NOBODY */
    int hosts_belong_to; /* the member at which hosts may be pointed, or NOBODY */
    bool vacant;         /* not even a stranger is master */
    struct vacancy vacancy;
    uint64_t epoch;
    bool paused;
    bool subnet_up;    /* a master serves it */
    bool failing_over; /* a master is being elected, or is in its first sweep */

    bool surveyed;   /* the fabric has been walked and probed since our link came up */
    bool needs_walk; /* nothing is decided until there is one */
    bool yielding;   /* OpenSM keeps yielding to an SM that we do not know of */
    bool smaller_side;
    bool seeks_role; /* the election or handover that our OpenSM is in was our decision */

    /* Our present or latest time as master. */
    bool reigning, adopted; /* adopted: it was master before this supervisor started */
    bool forced; /* by an operator, who thus says that the fabric is ours and has no other master */
    int64_t master_since;
    int64_t outage_since; /* since when no SA had answered, through any masters that failed */
};

/* Both stay valid, and change with each step. */
const struct cluster_state *core_cluster_state(const struct core *core);
const struct report *core_report(const struct core *core);

enum role {
    ROLE_UNKNOWN,
    ROLE_MASTER,
    ROLE_STANDBY,
    ROLE_HELD,
    ROLE_DOWN,
    ROLE_FENCED,
    ROLES
};

struct member_view {
    enum role role;
    enum sm_state state;
    int priority;
    bool heard; /* true for this member itself */
    bool ready; /* a master that serves, or a standby that could take over without harm */
    unsigned unready;
    bool eligible; /* nothing keeps it from taking over, ready or not */
};

struct member_view core_view(const struct core *core, int member);
/* Whether this member's own link, or its side of a split, hides the fabric from it. */
bool core_is_cut_off(const struct core *core);
/* Whether it hides that peer, which is then no fault of the peer's. */
bool core_cannot_see(const struct core *core, int member);
/* For operators, not for decisions: a peer that we cannot see is as ready as it says. */
struct member_view core_shown_view(const struct core *core, int member);
/* The best-ranked standby, or NOBODY. Unless `any`, it must be ready. */
int core_successor(const struct core *core, bool any);
/* By its own word and the fabric's together. */
bool core_is_master(const struct core *core, int member);
/* Among the members. */
int core_masters_seen(const struct core *core);
/* The master's own word, or NULL if there is no master or its supervisor is silent. */
const struct report *core_masters_report(const struct core *core);
bool core_failover_ready(const struct core *core);
/* Whether a member is master, or would become so if no other SM ran. */
bool core_a_member_would_serve(const struct core *core);
/* Whether a supervisor that is about to exit should first release its OpenSM. */
bool core_should_release_on_exit(const struct core *core);

struct fence_view {
    int fencer;                 /* the member that is fencing it now, or NOBODY */
    bool lapsed;                /* on record, but the fabric shows it alive */
    const char *failure;        /* of our latest automatic attempt, while that is news; or NULL */
    uint64_t succeeded, failed; /* our attempts */
};

struct fence_view core_fence_view(const struct core *core, int member);

/* Words for the operator; empty where there is nothing to say. No advice leaves the subnet without
 * an SM. */
struct advice {
    char text[256];
};

/* How to make a member ready, unless it needs only time. */
struct advice core_advise_on_member(const struct core *core, int member);
/* What to do about an SM that is no member's. */
struct advice core_advise_on_stranger(const struct core *core, uint64_t guid, bool in_switch);
/* The gravest way in which that member's ranking differs from ours, and what counts. */
struct advice core_disagreement(const struct core *core, int member);

const char *role_name(enum role role);
const char *sm_state_name(enum sm_state state);
const char *cause_name(enum cause cause);
const char *presence_name(enum presence presence);
/* A few words for the lowest bit of enum unready that is set. */
const char *unready_text(unsigned bits);
