#include "smwarden/paths/steering.h"

enum {
    ASTRAY_AFTER_MS = 1000,
    TRY_AGAIN_MS = 5000
};

static bool is_serving(const struct cluster_state *state)
{
    return state->reigning && state->subnet_up;
}

static bool another_serves(const struct steering *steering, const struct cluster_state *state)
{
    return state->hosts_belong_to != NOBODY && state->hosts_belong_to != steering->self &&
           state->subnet_up;
}

bool steering_permits(const struct steering *steering, const struct cluster_state *state)
{
    return state->hosts_belong_to == steering->member &&
           (steering->job == STEER_REREGISTER ? state->subnet_up : !is_serving(state));
}

/* A first sweep sets every port and route, so it settles whatever came before it. */
static void remember(struct steering *steering, const struct cluster_state *state,
                     const struct steering_facts *facts)
{
    steering->steered = state->reigning
                            ? steering->steered || is_serving(state) || state->adopted
                            : steering->steered && state->hosts_belong_to == steering->self;
    steering->unsettled &= !is_serving(state) || steering->job == STEER_TO_US;
    bool astray = facts->astray && another_serves(steering, state);
    steering->astray_since = astray ? steering->astray_since ?: facts->now : 0;
    if (!another_serves(steering, state))
        steering->retry_at = 0;
}

static enum steer choose(const struct steering *steering, const struct cluster_state *state,
                         const struct steering_facts *facts)
{
    if (state->hosts_belong_to == steering->self && is_serving(state))
        return facts->owed && !state->failing_over ? STEER_REREGISTER : STEER_NOTHING;
    if (state->hosts_belong_to == steering->self)
        return !steering->steered && !state->paused && facts->ready ? STEER_TO_US : STEER_NOTHING;
    bool astray = steering->astray_since && facts->now - steering->astray_since > ASTRAY_AFTER_MS;
    bool due = another_serves(steering, state) && facts->now >= steering->retry_at;
    if (due && (steering->unsettled || astray))
        return STEER_BACK;
    return due && facts->owed ? STEER_REREGISTER : STEER_NOTHING;
}

enum steer steering_step(struct steering *steering, const struct cluster_state *state,
                         const struct steering_facts *facts)
{
    remember(steering, state, facts);
    if (steering->job)
        return STEER_NOTHING;
    steering->job = choose(steering, state, facts);
    steering->member = state->hosts_belong_to;
    steering->unsettled |= steering->job == STEER_TO_US;
    if (steering->job && steering->member != steering->self)
        steering->retry_at = facts->now + TRY_AGAIN_MS;
    return steering->job;
}

void steering_ended(struct steering *steering, bool whole)
{
    steering->steered |= whole && steering->job == STEER_TO_US;
    steering->unsettled &= !(whole && steering->job == STEER_BACK);
    steering->job = STEER_NOTHING;
}
