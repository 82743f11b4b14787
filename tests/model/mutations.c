/* Puts a known fault back into the real core, through the linker's --wrap, to show that the model
 * finds it. */
#include "../../src/cluster/replica_state.h"
#include "../../src/core/step.h"
#include "../../src/supervisor/site/rollout.h"
#include "smwarden/cluster/saved_routes.h"
#include "smwarden/cluster/standing.h"
#include "smwarden/links/orders.h"
#include "smwarden/paths/trust.h"

#include "smwarden/qos/jobs.h"

#include <string.h>

bool mutate(const char *name);

enum mutation {
    NONE,
    NO_RULE_1,
    NO_RULE_2,
    NO_RULE_3,
    POINTS_ON_A_GUESS,
    ROUTES_STAY_CROSSED,
    FENCES_GO_ON,
    RIVALRY_OUTLIVES_REIGN,
    ISLANDS_CLAIM,
    ANY_FABRIC_IS_OURS,
    FORCE_OUTLIVES_ORDER,
    OWN_RANKING,
    OUTAGE_FROM_VACANCY,
    FENCES_NEVER_LAPSE,
    NEWER_TABLE_WINS,
    ONLY_KNOWN_JOBS_GO,
    ANY_NEWER_COPY_CONFIRMS,
    OLD_ROUTES_STAY_GOOD,
    TRUST_NEVER_LAPSES,
    ANY_FAULT_ROLLS_BACK,
    STALE_GOES_FIRST,
    STALE_GRANTS,
    TRUSTS_BLANK_SWITCHES,
    ACKNOWLEDGED_ROLLS_BACK,
    ENABLES_ARE_LOST,
    MUTATIONS
};

static enum mutation active;

bool mutate(const char *name)
{
    static const char *const names[MUTATIONS] = {
        "none",           "rule-1",        "rule-2",         "rule-3",       "proven-gone",
        "uncross",        "fence-review",  "phase-timers",   "island-holds", "other-fabric",
        "order-ends",     "one-ranking",   "whole-outage",   "fence-again",  "job-merge",
        "unseen-removal", "true-commit",   "fresh-routing",  "trust-lapses", "lasting-faults",
        "current-first",  "withhold-keys", "blank-switches", "acknowledged", "merge-enables"};
    for (active = NONE; active < MUTATIONS; active++)
        if (strcmp(name, names[active]) == 0)
            return true;
    return false;
}

#define WRAP(type, name, ...)        \
    type __real_##name(__VA_ARGS__); \
    type __wrap_##name(__VA_ARGS__); \
    type __wrap_##name(__VA_ARGS__)

WRAP(bool, rule_no_working_master, struct step *step)
{
    return active == NO_RULE_1 || __real_rule_no_working_master(step);
}

WRAP(bool, rule_all_accounted_for, struct step *step)
{
    return active == NO_RULE_2 || __real_rule_all_accounted_for(step);
}

WRAP(bool, rule_best_ranked, struct step *step)
{
    if (active == STALE_GOES_FIRST)
        EACH_MEMBER(i, step->core)
            step->core->members[i].in_touch_at = step->now;
    return active == NO_RULE_3 || __real_rule_best_ranked(step);
}

WRAP(int, rule_hosts_belong_to, const struct step *step)
{
    bool guesses = active == POINTS_ON_A_GUESS && step->core->state.phase == PHASE_TAKING_OVER;
    return guesses ? step->self : __real_rule_hosts_belong_to(step);
}

WRAP(void, decide_as_master, struct step *step)
{
    if (active == ROUTES_STAY_CROSSED)
        step->core->reign.uncrossed_at = step->now;
    __real_decide_as_master(step);
}

WRAP(const char *, fence_objection, const struct step *step, int member)
{
    return active == FENCES_GO_ON ? NULL : __real_fence_objection(step, member);
}

WRAP(void, fire, struct step *step, enum trigger trigger)
{
    struct phase_timers before = step->core->phase;
    __real_fire(step, trigger);
    if (active == RIVALRY_OUTLIVES_REIGN && trigger != ON_RIVAL_GONE)
        memcpy(step->core->phase.rival_since, before.rival_since, sizeof before.rival_since);
}

static void decide_as_if_whole(struct step *step, void (*decide)(struct step *step))
{
    struct cluster_state *state = &step->core->state;
    bool smaller_side = state->smaller_side;
    state->smaller_side &= active != ISLANDS_CLAIM || state->master != NOBODY;
    decide(step);
    state->smaller_side = smaller_side;
}

WRAP(void, decide_standing_by, struct step *step)
{
    decide_as_if_whole(step, __real_decide_standing_by);
}

WRAP(void, decide_claiming, struct step *step)
{
    decide_as_if_whole(step, __real_decide_claiming);
}

WRAP(int, election_priority, const struct step *step)
{
    return active == ISLANDS_CLAIM ? own_priority(step->core) : __real_election_priority(step);
}

WRAP(bool, is_other_fabric, const struct core *core)
{
    return active != ANY_FABRIC_IS_OURS && __real_is_other_fabric(core);
}

WRAP(const struct order *, running_order, const struct core *core, enum order_kind kind)
{
    static struct {
        int64_t awake_since, armed_until;
    } forces[MAX_MEMBERS];
    static const struct order force = {.kind = ORDER_TAKEOVER};
    const struct order *order = __real_running_order(core, kind);
    if (active != FORCE_OUTLIVES_ORDER || kind != ORDER_TAKEOVER)
        return order;
    __typeof__(forces[0]) *ours = &forces[core->config.self];
    if (order)
        *ours = (__typeof__(*ours)){core->awake_since, order->given_at + 120000};
    if (!core->state.vacant || core->awake_since == core->evidence->now)
        ours->armed_until = 0;
    return order ?: core->evidence->now < ours->armed_until ? &force : NULL;
}

WRAP(void, settle_ranking, struct step *step)
{
    if (active != OWN_RANKING)
        __real_settle_ranking(step);
}

WRAP(void, track_outage, struct step *step)
{
    __real_track_outage(step);
    if (active == OUTAGE_FROM_VACANCY)
        step->core->state.outage_since = step->core->state.vacancy.began_at;
}

WRAP(void, fence_begin, struct step *step, int member, enum fence_reason reason, const char *why)
{
    if (active != FENCES_NEVER_LAPSE || reason != FENCE_LAPSED)
        __real_fence_begin(step, member, reason, why);
}

WRAP(json_t *, job_copies_merge, const json_t *ours, const json_t *newer)
{
    return active == NEWER_TABLE_WINS ? NULL : __real_job_copies_merge(ours, newer);
}

WRAP(bool, job_table_remove, struct job_table *table, const char *id, int64_t now)
{
    return (active != ONLY_KNOWN_JOBS_GO || job_table_find(table, id)) &&
           __real_job_table_remove(table, id, now);
}

WRAP(void, replica_note_holder, struct replica *replica, int member,
     const struct manifest_entry *theirs)
{
    __real_replica_note_holder(replica, member, theirs);
    LIST_EACH(waiter, &replica->waiters)
        if (active == ANY_NEWER_COPY_CONFIRMS && !replica->spec.merge &&
            compare_versions(theirs->version, waiter->version) >= 0)
            waiter->holders |= 1u << member;
}

WRAP(void, saved_routes_outdate, struct saved_routes *saved, bool afresh)
{
    __real_saved_routes_outdate(saved, afresh && active != OLD_ROUTES_STAY_GOOD);
}

WRAP(void, trust_step, struct trust *trust, const struct trust_facts *facts)
{
    if (active == TRUST_NEVER_LAPSES)
        trust->current_at = facts->now;
    __real_trust_step(trust, facts);
}

WRAP(enum rollout_action, rollout_step, struct rollout *rollout, const struct rollout_facts *facts)
{
    struct rollout_facts seen = *facts;
    if (active == ANY_FAULT_ROLLS_BACK && seen.progress == FAILING)
        seen.progress = FAILED;
    return __real_rollout_step(rollout, &seen);
}

WRAP(bool, standing_withholds, struct testimony fabric, struct testimony ours, bool may_have_missed)
{
    return active != STALE_GRANTS &&
           __real_standing_withholds(fabric, ours,
                                     may_have_missed && active != TRUSTS_BLANK_SWITCHES);
}

WRAP(bool, standing_allows_rollback, struct testimony fabric, struct testimony ours, bool hears_all)
{
    return active == ACKNOWLEDGED_ROLLS_BACK ||
           __real_standing_allows_rollback(fabric, ours, hears_all);
}

WRAP(bool, link_orders_merge, struct link_orders *orders, const struct link_orders *other)
{
    struct link_orders seen = *other;
    seen.lifted.count = active == ENABLES_ARE_LOST ? 0 : seen.lifted.count;
    return __real_link_orders_merge(orders, &seen);
}
