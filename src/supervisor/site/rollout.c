#include "rollout.h"

enum {
    LIMIT_MS = 600000,
    FAILURE_COUNTS_MS = 5000,
    READ_GAP_MS = 1000,
    SETTLE_MS = 300
};

/* A fault in the middle can make the fabric differ for a moment, so only what lasts counts. */
static bool has_lasted(int64_t *since, bool holds, int64_t now)
{
    *since = holds ? *since ?: now : 0;
    return holds && now - *since > FAILURE_COUNTS_MS;
}

static enum rollout_action fail(const struct rollout *rollout)
{
    return rollout->can_roll_back ? ROLLOUT_ROLL_BACK : ROLLOUT_GIVE_UP;
}

static enum rollout_action judge_read_back(struct rollout *rollout,
                                           const struct rollout_facts *facts)
{
    bool counts = !facts->is_taking && !facts->is_superseded && facts->progress == SETTLED;
    rollout->read_at = facts->now;
    if (has_lasted(&rollout->mismatch_since, counts && facts->read_back == READ_MISMATCH,
                   facts->now))
        return fail(rollout);
    return counts && facts->read_back == READ_MATCH ? ROLLOUT_CONFIRM : ROLLOUT_WAIT;
}

enum rollout_action rollout_step(struct rollout *rollout, const struct rollout_facts *facts)
{
    int64_t age = facts->now - rollout->started_at;
    if (facts->read_back)
        return judge_read_back(rollout, facts);
    /* Files that are being taken may be another member's rollback, which ours would undo. */
    if (facts->is_taking || age < SETTLE_MS)
        return ROLLOUT_WAIT;
    bool failed = has_lasted(&rollout->failing_since, facts->progress == FAILING, facts->now) ||
                  facts->progress == FAILED;
    if (facts->is_superseded)
        return ROLLOUT_YIELD;
    if (facts->progress != SETTLED) {
        rollout->mismatch_since = 0;
        return failed || age > LIMIT_MS ? fail(rollout) : ROLLOUT_WAIT;
    }
    if (!facts->can_read_back)
        return ROLLOUT_CONFIRM;
    return facts->now - rollout->read_at > READ_GAP_MS ? ROLLOUT_READ_BACK : ROLLOUT_WAIT;
}
