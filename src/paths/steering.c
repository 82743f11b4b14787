#include "smwarden/paths/steering.h"

enum {
    ASTRAY_AFTER_MS = 1000,
    TRY_AGAIN_MS = 5000
};

static bool is_serving(const struct outlook *is)
{
    return is->reigning && is->subnet_up;
}

static bool another_serves(const struct steering *steering, const struct outlook *is)
{
    return is->hosts_belong_to != NOBODY && is->hosts_belong_to != steering->self && is->subnet_up;
}

bool steering_permits(const struct steering *steering, const struct outlook *is)
{
    return is->hosts_belong_to == steering->member &&
           (steering->job == STEER_REREGISTER ? is->subnet_up : !is_serving(is));
}

/* A first sweep sets every port and route, so it settles whatever came before it. */
static void remember(struct steering *steering, const struct outlook *is,
                     const struct steering_facts *facts)
{
    steering->steered = is->reigning ? steering->steered || is_serving(is) || is->adopted
                                     : steering->steered && is->hosts_belong_to == steering->self;
    steering->unsettled &= !is_serving(is) || steering->job == STEER_TO_US;
    bool astray = facts->astray && another_serves(steering, is);
    steering->astray_since = astray ? steering->astray_since ?: facts->now : 0;
    if (!another_serves(steering, is))
        steering->retry_at = 0;
}

static enum steer choose(const struct steering *steering, const struct outlook *is,
                         const struct steering_facts *facts)
{
    if (is->hosts_belong_to == steering->self && is_serving(is))
        return facts->owed && !is->failing_over ? STEER_REREGISTER : STEER_NOTHING;
    if (is->hosts_belong_to == steering->self)
        return !steering->steered && !is->paused && facts->ready ? STEER_TO_US : STEER_NOTHING;
    bool astray = steering->astray_since && facts->now - steering->astray_since > ASTRAY_AFTER_MS;
    bool due = another_serves(steering, is) && facts->now >= steering->retry_at;
    if (due && (steering->unsettled || astray))
        return STEER_BACK;
    return due && facts->owed ? STEER_REREGISTER : STEER_NOTHING;
}

enum steer steering_step(struct steering *steering, const struct outlook *is,
                         const struct steering_facts *facts)
{
    remember(steering, is, facts);
    if (steering->job)
        return STEER_NOTHING;
    steering->job = choose(steering, is, facts);
    steering->member = is->hosts_belong_to;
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
