/* Whether the fabric has been read well enough to decide on, and which part of it we are on. */
#include "step.h"

enum {
    FIRST_PROBES_MS = 500,
    FRESH_WALK_MS = 2000
};

static bool may_start_as_master(const struct core *core)
{
    return core->state.vacant && core->report.unready == UNREADY_NOT_RUNNING &&
           !core->report.agreement.paused.value && core->config.mode == MODE_MANAGE;
}

bool is_other_fabric(const struct core *core)
{
    bool forced =
        running_order(core, ORDER_TAKEOVER) || (core->state.reigning && core->state.forced);
    return core->evidence->walk.shares_nothing && !forced;
}

void survey(struct step *step)
{
    struct core *core = step->core;
    struct cluster_state *state = &core->state;
    const struct walk_evidence *walk = &step->evidence->walk;
    if (!state->surveyed)
        core->mapped_at = walk->finished;
    bool probed = true, out_of_reach = false, absent = false;
    EACH_PEER(i, core) {
        const struct sighting *seen = &step->evidence->peers[i].seen;
        probed &= seen->at >= core->mapped_at && seen->presence != SEEN_NOTHING;
        absent |= seen->presence == SEEN_ABSENT;
        out_of_reach |= seen->presence == SEEN_UNREACHABLE;
    }
    bool mapped = step->local->link_up_at && walk->started >= step->local->link_up_at;
    /* Only a walk can show that a member whose place is unknown has not come up since. */
    if (mapped && absent && may_start_as_master(core))
        mapped = step->now - walk->finished < FRESH_WALK_MS;
    state->needs_walk = !mapped;
    state->surveyed = mapped && (probed || step->now - core->mapped_at > FIRST_PROBES_MS);
    state->smaller_side =
        walk->shares_nothing ? is_other_fabric(core) : walk->minority && (out_of_reach || absent);
    bool blind =
        step->local->link != LINK_DOWN && (step->local->link != LINK_UP || !state->surveyed);
    core->blind_since = blind ? later(core->blind_since ?: step->now, core->awake_since) : 0;
}
