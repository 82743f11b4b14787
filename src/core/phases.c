/* The state machine. docs/internals/phases.md shows it, generated from these tables. */
#include "step.h"

#include <assert.h>

#define IN(phase) (1u << PHASE_##phase)
#define NOT_MASTER (IN(PROVISIONAL) - 1)
#define MASTER (IN(PROVISIONAL) | IN(REIGNING) | IN(HANDING_OVER) | IN(CONTESTED))
#define UNSIGHTED (IN(SURVEYING) | IN(UNAIDED) | IN(CUT_OFF) | IN(ELSEWHERE))

/* The first row that fits is taken. */
const struct transition transitions[] = {
    {IN(CUT_OFF), ON_LINK_DOWN, PHASE_UNCHANGED},
    {NOT_MASTER, ON_LINK_DOWN, PHASE_CUT_OFF},
    {IN(SURVEYING) | IN(UNAIDED), ON_UNREADABLE, PHASE_UNCHANGED},
    {NOT_MASTER, ON_UNREADABLE, PHASE_SURVEYING},
    {IN(SURVEYING), ON_HOLD_RAN_OUT, PHASE_UNAIDED},
    {IN(ELSEWHERE), ON_OTHER_FABRIC, PHASE_UNCHANGED},
    {NOT_MASTER, ON_OTHER_FABRIC, PHASE_ELSEWHERE},

    {IN(STANDING_BY) | IN(CLAIMING), ON_MASTER_SEEN, PHASE_UNCHANGED},
    {UNSIGHTED | IN(WAITING) | IN(TAKING_OVER), ON_MASTER_SEEN, PHASE_STANDING_BY},
    {IN(STANDING_BY), ON_CLAIM, PHASE_CLAIMING},
    {IN(CLAIMING), ON_ATTEMPT_OVER, PHASE_STANDING_BY},

    {IN(WAITING) | IN(TAKING_OVER) | IN(CLAIMING), ON_NO_MASTER, PHASE_UNCHANGED},
    {UNSIGHTED | IN(STANDING_BY), ON_NO_MASTER, PHASE_WAITING},
    {IN(WAITING) | IN(TAKING_OVER) | IN(CLAIMING), ON_TAKE_OVER, PHASE_TAKING_OVER},
    {IN(TAKING_OVER), ON_ATTEMPT_OVER, PHASE_WAITING},

    {NOT_MASTER, ON_ELECTED, PHASE_PROVISIONAL},
    {IN(PROVISIONAL), ON_RAISED, PHASE_REIGNING},
    {IN(REIGNING), ON_SPLIT, PHASE_PROVISIONAL},
    {IN(PROVISIONAL) | IN(REIGNING), ON_OFFER, PHASE_HANDING_OVER},
    {IN(HANDING_OVER), ON_OFFER_OVER, PHASE_PROVISIONAL},
    {IN(CONTESTED), ON_RIVAL, PHASE_UNCHANGED},
    {MASTER, ON_RIVAL, PHASE_CONTESTED},
    {IN(CONTESTED), ON_RIVAL_GONE, PHASE_PROVISIONAL},
    {MASTER, ON_DEPOSED, PHASE_WAITING},
};

const size_t transition_count = sizeof transitions / sizeof transitions[0];

const struct phase_words phase_words[PHASES] = {
    [PHASE_SURVEYING] = {"surveying", "The fabric has not been read yet, so nothing is decided."},
    [PHASE_UNAIDED] = {"unaided", "It stayed unreadable, and OpenSM holds its own election."},
    [PHASE_CUT_OFF] = {"cut-off", "Our link is down, and OpenSM is stopped."},
    [PHASE_ELSEWHERE] = {"elsewhere", "We are cabled into another subnet, and OpenSM is stopped."},
    [PHASE_STANDING_BY] = {"standing-by", "Another SM is master. Ours polls it, or is held."},
    [PHASE_CLAIMING] = {"claiming", "Our standby is raised, for the master to hand over to."},
    [PHASE_WAITING] = {"waiting", "There is no master, and the rules do not let us take over."},
    [PHASE_TAKING_OVER] = {"taking-over", "Our OpenSM has been told to elect itself."},
    [PHASE_PROVISIONAL] = {"provisional", "Ours is master, but another cannot be ruled out."},
    [PHASE_REIGNING] = {"reigning", "Ours is the only master, and is raised."},
    [PHASE_HANDING_OVER] = {"handing-over", "Ours is lowered, and a successor is named."},
    [PHASE_CONTESTED] = {"contested", "Another member is master too, and one will be ended."},
};

const char *const trigger_words[TRIGGERS] = {
    [ON_ELECTED] = "our OpenSM is master",
    [ON_DEPOSED] = "it is master no longer",
    [ON_LINK_DOWN] = "link down",
    [ON_UNREADABLE] = "fabric unreadable",
    [ON_OTHER_FABRIC] = "another fabric",
    [ON_MASTER_SEEN] = "a master is seen",
    [ON_NO_MASTER] = "no master",
    [ON_ATTEMPT_OVER] = "the attempt is over",
    [ON_RIVAL] = "a second master",
    [ON_RIVAL_GONE] = "it has gone",
    [ON_SPLIT] = "on the smaller side",
    [ON_HOLD_RAN_OUT] = "hold_timeout",
    [ON_TAKE_OVER] = "the rules allow it",
    [ON_CLAIM] = "the role is offered",
    [ON_RAISED] = "raised",
    [ON_OFFER] = "a successor is wanted",
    [ON_OFFER_OVER] = "the offer is over",
};

const struct transition *transition_find(enum phase from, enum trigger trigger)
{
    for (const struct transition *row = transitions; row < transitions + transition_count; row++)
        if (row->trigger == trigger && row->from & 1u << from)
            return row;
    return NULL;
}

void fire(struct step *step, enum trigger trigger)
{
    struct core *core = step->core;
    const struct transition *row = transition_find(core->state.phase, trigger);
    assert(row);
    if (row->to == PHASE_UNCHANGED)
        return;
    core->state.phase = row->to;
    core->phase = (struct phase_timers){.since = step->now};
    core->state.reigning = MASTER & 1u << row->to;
    core->state.seeks_role = row->to == PHASE_CLAIMING || row->to == PHASE_TAKING_OVER;
    core->report.claiming = row->to == PHASE_CLAIMING;
    core->report.awaits_master = false;
    core->report.offers_to = NOBODY;
}
