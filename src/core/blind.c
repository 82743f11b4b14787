/* A member that cannot read the fabric, as with a wrong M_Key, can decide nothing. OpenSM may still
 * be able to, so after hold_timeout it runs as it would with no supervisor. A member that
 * finds itself on another subnet's fabric stays out of it. */
#include "step.h"

/* Behind a switch that is silent, or with other keys, our OpenSM would not yield to this master. */
static bool would_ignore_a_master(const struct step *step)
{
    EACH_PEER(i, step->core) {
        if (is_heard(step->evidence, i) && step->evidence->peers[i].report.state == SM_MASTER)
            return step->local->link == LINK_MUTE || step->core->report.unready & UNREADY_KEYS;
    }
    return false;
}

static bool may_run_unaided(const struct step *step)
{
    return !(step->core->report.unready & (BARRING | UNREADY_FENCED | UNREADY_OTHER_FABRIC)) &&
           !would_ignore_a_master(step);
}

void explain_blindness(struct step *step)
{
    const struct core *core = step->core;
    if (!core->blind_since || step->now - core->blind_since < BLIND_AFTER_MS)
        return;
    bool unaided =
        core->state.reigning || (core->state.phase == PHASE_UNAIDED && may_run_unaided(step));
    explain(step, unaided ? "plain" : "blind", NOBODY,
            "this member cannot read the fabric: %s. Check its cable, and m_key and guid2mkey. %s",
            step->local->link == LINK_UNKNOWN ? "its own port does not answer"
            : step->local->link == LINK_MUTE  ? "its switch does not answer"
                                              : "no walk has finished",
            unaided ? "OpenSM runs as it would with no supervisor"
                    : "Unless another member is master, OpenSM runs alone after hold_timeout");
}

void decide_surveying(struct step *step)
{
    const struct core *core = step->core;
    int64_t lasted = step->now - core->blind_since;
    if (lasted >= BLIND_AFTER_MS)
        enforce_bar(step);
    if (lasted >= later(core->config.hold_timeout, BLIND_AFTER_MS) && may_run_unaided(step))
        fire(step, ON_HOLD_RAN_OUT);
}

void decide_unaided(struct step *step)
{
    const struct core *core = step->core;
    enum sm_state state = step->sm->state;
    if (!may_run_unaided(step))
        enforce_bar(step);
    else if (state == SM_STOPPED && !(core->report.unready & UNREADY_BACKING_OFF))
        act_start(step, own_priority(core),
                  "OpenSM at priority %d, to hold its own election: the fabric cannot be read",
                  own_priority(core));
    else if (state == SM_NOTACTIVE && step->local->link == LINK_UNKNOWN)
        act_kill(step, CAUSE_HANDOVER, "OpenSM is held, and no order to release it can reach it");
    else if (state == SM_NOTACTIVE)
        act_on(step, ACTION_RELEASE, step->self, "%s: the fabric cannot be read",
               name_of(core, step->self));
}

void decide_elsewhere(struct step *step)
{
    explain(step, "elsewhere", NOBODY,
            "this member is cabled into another subnet: no switch or host here belongs to the "
            "agreed fabric, so it is left alone. Check the cable. If the whole fabric has been "
            "replaced, run: smwarden takeover --force");
    if (step->sm->state != SM_STOPPED)
        act_kill(step, CAUSE_LINK_LOST, "this is another subnet's fabric");
}
