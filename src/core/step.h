/* Inside the core: one step's context, and the parts of the decision. */
#pragma once

#include "state.h"

#include <stdarg.h>
#include <stdio.h>

#define EACH_MEMBER(i, core) for (int i = 0; i < (core)->config.count; i++)
#define EACH_PEER(i, core) \
    EACH_MEMBER(i, core)   \
        if (i != (core)->config.self)
#define FORMAT(index) __attribute__((format(printf, index, (index) + 1)))
/* In a function whose last named parameter is `format`: prints its arguments into `array`. */
#define PRINT_INTO(array, format)                            \
    do {                                                     \
        va_list arguments_;                                  \
        va_start(arguments_, format);                        \
        vsnprintf(array, sizeof(array), format, arguments_); \
        va_end(arguments_);                                  \
    } while (0)

enum {
    /* Long enough for a probe to show what a silent member has begun. */
    RANK_SLOT_MS = 600,
    HANDOVER_LIMIT_MS = 120000,
    /* Every start, and every return of the link, is followed by a moment of blindness. */
    BLIND_AFTER_MS = 3000,
    NOT_ANSWERING_MS = 1000,
    /* With any of these a member does not take over by itself. */
    DISQUALIFYING = UNREADY_NOT_ANSWERING | UNREADY_BACKING_OFF | UNREADY_LINK | UNREADY_DRAINED |
                    UNREADY_FENCED | UNREADY_LEAVING | UNREADY_UNSUPERVISED | UNREADY_ISOLATION |
                    UNREADY_OTHER_FABRIC,
    /* With any of these its OpenSM must not either. */
    BARRING = UNREADY_DRAINED | UNREADY_LEAVING | UNREADY_ISOLATION,
};

struct step {
    struct core *core;
    const struct evidence *evidence;
    const struct local_evidence *local;
    const struct own_sm *sm;
    struct actions *actions;
    int64_t now;
    int self;
    bool explained;
};

static inline int64_t later(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static inline int64_t earlier(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline const char *name_of(const struct core *core, int member)
{
    return member == NOBODY ? "a stranger" : core->config.members[member].name;
}

static inline int own_priority(const struct core *core)
{
    return core->config.members[core->config.self].priority;
}

static inline bool is_heard(const struct evidence *evidence, int member)
{
    int64_t at = evidence->peers[member].heard_at;
    return at && evidence->now - at < PEER_SILENT_MS;
}

/* Each hears the other. */
static inline bool in_contact(const struct core *core, int member)
{
    return is_heard(core->evidence, member) &&
           core->evidence->peers[member].report.hears & 1u << core->config.self;
}

/* Ours, or what that member last said if it is still heard; otherwise NULL. */
static inline const struct report *report_of(const struct core *core, int member)
{
    if (member == core->config.self)
        return &core->report;
    return member != NOBODY && is_heard(core->evidence, member)
               ? &core->evidence->peers[member].report
               : NULL;
}

static inline enum presence presence_of(const struct evidence *evidence, int member)
{
    const struct sighting *seen = &evidence->peers[member].seen;
    return evidence->now - seen->at < SIGHTING_STALE_MS ? seen->presence : SEEN_NOTHING;
}

static inline bool is_seen_in(const struct evidence *evidence, int member, enum sm_state state)
{
    return presence_of(evidence, member) == SEEN_SM && evidence->peers[member].seen.state == state;
}

/* OpenSM hands over only between sweeps, and a sweep with routing takes as long as many walks. */
static inline int64_t handover_limit_ms(const struct evidence *evidence)
{
    return HANDOVER_LIMIT_MS + 20 * later(evidence->walk.finished - evidence->walk.started, 0);
}

static inline bool is_electing(enum sm_state state)
{
    return state == SM_STARTING || state == SM_DISCOVERING;
}

/* OpenSM's own order: the higher priority, then the lower GUID. */
static inline bool sm_outranks(int priority, uint64_t guid, int other_priority, uint64_t other_guid)
{
    return priority != other_priority ? priority > other_priority : guid < other_guid;
}

static inline bool ranks_above(const struct core *core, int a, int b)
{
    const struct core_member *members = core->config.members;
    return sm_outranks(members[a].priority, members[a].guid, members[b].priority, members[b].guid);
}

static inline bool could_take_over(const struct member_view *view)
{
    return view->eligible && (view->role == ROLE_STANDBY || view->role == ROLE_HELD);
}

/* For a master: whether this supervisor has only just resumed from a stall. */
static inline bool has_just_woken(const struct step *step)
{
    return step->core->woke_at > step->core->state.master_since &&
           step->now - step->core->woke_at < SIGHTING_STALE_MS;
}

static inline void setting_set(struct setting *setting, int value)
{
    *setting = (struct setting){setting->version + 1, value};
}

/* phases.c: follows the table's row for the trigger, which must exist. */
void fire(struct step *step, enum trigger trigger);

/* actions.c. In observe mode and while paused, an action becomes a note of what would have been
 * done, and these return NULL or false. */
struct action *act(struct step *step, enum action_kind kind, const char *event, const char *format,
                   ...) FORMAT(4);
void act_on(struct step *step, enum action_kind kind, int member, const char *format, ...)
    FORMAT(4);
/* Holds or releases our own OpenSM, with no entry in the journal. */
void act_on_self_quietly(struct step *step, enum action_kind kind);
void act_start(struct step *step, int priority, const char *format, ...) FORMAT(3);
void act_priority(struct step *step, int priority, const char *why);
bool act_kill(struct step *step, enum cause cause, const char *format, ...) FORMAT(3);
bool is_withheld(const struct step *step, enum action_kind kind);
/* These two are never withheld. */
struct action *add_action(struct step *step, enum action_kind kind, const char *event);
struct action *note(struct step *step, const char *event, const char *format, ...) FORMAT(3);
/* Sets the situation, and notes it when `key` or `member` is new. Only a step's first counts. */
void explain(struct step *step, const char *key, int member, const char *format, ...) FORMAT(4);

/* Making sense of the evidence, in this order. */
void merge_agreements(struct step *step);
void settle_ranking(struct step *step);
void track_own_sm(struct step *step);
void survey(struct step *step);
/* Each member's standing, the master, the vacancy and our own readiness. */
void assess(struct step *step);
void track_outage(struct step *step);
/* Whether our port has shown, since this supervisor started, what runs on it. */
bool is_own_sm_known(const struct step *step);
/* Whether the peer's heartbeat is newer than the fabric's sighting of it. */
bool report_is_newer(const struct evidence *evidence, int member);
/* Whether this is not the fabric that the members agreed on, and no operator has forced a takeover
 * on it. */
bool is_other_fabric(const struct core *core);

/* One for each phase. */
void decide_surveying(struct step *step);
void decide_unaided(struct step *step);
void decide_elsewhere(struct step *step);
void decide_standing_by(struct step *step);
void decide_claiming(struct step *step);
void decide_in_vacancy(struct step *step);
void decide_as_master(struct step *step);
void decide_handing_over(struct step *step);
void decide_contested(struct step *step);

/* rules.c: the three conditions for a takeover. The last two explain their refusal. */
bool rule_no_working_master(struct step *step);
bool rule_all_accounted_for(struct step *step);
bool rule_best_ranked(struct step *step);
int rule_hosts_belong_to(const struct step *step);
/* Whether member `a` with those reasons is the better candidate. */
bool is_better_candidate(const struct core *core, int a, unsigned a_unready, int b,
                         unsigned b_unready);

/* takeover.c */
/* Holds each standby that would outrank us at `priority`. */
void hold_higher_standbys(struct step *step, int priority);
/* Ours, or as much more as it takes to beat a stranger that stands by. */
int election_priority(const struct step *step);
/* Keeps a barred member's OpenSM from electing itself. */
void enforce_bar(struct step *step);

/* blind.c */
void explain_blindness(struct step *step);

/* standby.c */
void hold_self(struct step *step, const char *why);
void release_abandoned_holds(struct step *step);

/* Of a master. Those that return bool say whether they took over the rest of the step. */
void begin_reign(struct step *step);
void track_reign(struct step *step);
bool consider_handover(struct step *step);
bool has_rival(const struct step *step);
bool check_for_other_masters(struct step *step);
bool decide_health(struct step *step);
/* Tells peers and operators how long our master has been silent, and when it will be ended. */
void report_silence(struct step *step);

/* fencing.c: whom to fence. */
void fence_suspects(struct step *step);
void review_fences(struct step *step);
/* How long a suspect has been silent beyond what a live member could be; negative before. */
int64_t overdue_for(const struct step *step, int member);
/* Why the fence that is being set must not go on, or NULL. */
const char *fence_objection(const struct step *step, int member);

/* fence_run.c: one fence, a method at a time. */
void fence_begin(struct step *step, int member, enum fence_reason reason, const char *why);
void fence_advance(struct step *step);
/* Starts the order's run once the member has no other, and ends the order with it. */
void fence_follow_order(struct step *step, struct order *order);
void fence_record(struct core *core, int member, const struct fence_record *record);

/* order.c and order_end.c */
/* The first running order of that kind, or NULL. */
const struct order *running_order(const struct core *core, enum order_kind kind);
bool is_leaving(const struct core *core);
void follow_orders(struct step *step);
const char *why_not_ready(const struct member_view *view);
/* Sets the order's text, and returns false. */
bool say(struct order *order, const char *format, ...) FORMAT(2);
