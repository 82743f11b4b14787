/* Since when hosts have had no SA. Every member keeps count, since any may be the one to end it. */
#include "step.h"

void track_outage(struct step *step)
{
    struct core *core = step->core;
    const struct report *master = core_masters_report(core);
    if (master && master->silent_ms) {
        int64_t said_at =
            core->state.reigning ? step->now : step->evidence->peers[core->state.master].heard_at;
        core->outage_since = core->outage_since ?: said_at - master->silent_ms;
    } else if (core->state.vacant) {
        core->outage_since = core->outage_since ?: core->state.vacancy.began_at;
    } else if (master && !master->serving) {
        core->outage_since = core->outage_since ?: core->master_seen_since;
    } else {
        core->outage_since = 0;
    }
    if (core->state.reigning && core->state.master_since == step->now)
        core->state.outage_since = core->outage_since ?: step->now;
}
