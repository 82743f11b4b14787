#include "step.h"

static enum role role_in(enum sm_state state)
{
    static const enum role roles[SM_STATES] = {[SM_STOPPED] = ROLE_DOWN,
                                               [SM_NOTACTIVE] = ROLE_HELD,
                                               [SM_STANDBY] = ROLE_STANDBY,
                                               [SM_MASTER] = ROLE_MASTER};
    return roles[state];
}

static struct member_view view_peer(const struct core *core, const struct evidence *evidence,
                                    int member)
{
    const struct peer_evidence *peer = &evidence->peers[member];
    enum presence presence = presence_of(evidence, member);
    struct member_view view = {.heard = is_heard(evidence, member),
                               .state = SM_STOPPED,
                               .priority = core->config.members[member].priority};
    if (view.heard) {
        view.state = peer->report.state;
        view.priority = view.state == SM_STOPPED ? view.priority : peer->report.priority;
        view.unready = peer->report.unready;
    } else if (presence == SEEN_SM) {
        view.state = peer->seen.state;
        view.priority = peer->seen.priority;
    }
    view.role = role_in(view.state);
    if (presence == SEEN_DISABLED || presence == SEEN_LINK_DOWN) {
        view.role = presence == SEEN_DISABLED ? ROLE_FENCED : ROLE_DOWN;
        view.unready |= UNREADY_LINK;
    } else if (!view.heard && presence != SEEN_SM) {
        view.role = presence == SEEN_NO_SM || presence == SEEN_ABSENT ? ROLE_DOWN : ROLE_UNKNOWN;
    }
    view.ready =
        view.heard && presence == SEEN_SM && (view.role != ROLE_MASTER || peer->report.serving);
    return view;
}

struct member_view core_view(const struct core *core, const struct evidence *evidence, int member)
{
    const struct agreement *agreement = &core->report.agreement;
    const struct local_evidence *local = &evidence->local;
    struct member_view view = {role_in(local->state),
                               local->state,
                               local->priority,
                               true,
                               !core->reigning || core->report.serving,
                               core->report.unready,
                               false};
    if (member != core->config.self)
        view = view_peer(core, evidence, member);
    else if (local->state == SM_STOPPED)
        view.priority = core->config.members[member].priority;
    view.unready |= (agreement->drained[member].value ? UNREADY_DRAINED : 0) |
                    (agreement->fences[member].active ? UNREADY_FENCED : 0);
    if (agreement->fences[member].active)
        view.role = ROLE_FENCED;
    view.eligible = view.heard && !(view.unready & DISQUALIFYING);
    view.ready &= !view.unready && (view.role == ROLE_MASTER || view.role == ROLE_STANDBY);
    return view;
}

int core_successor(const struct core *core, const struct evidence *evidence, bool any)
{
    int best = NOBODY;
    unsigned best_unready = 0;
    EACH_MEMBER(i, core) {
        struct member_view view = core_view(core, evidence, i);
        bool standby = view.eligible && (view.role == ROLE_STANDBY || view.role == ROLE_HELD);
        if (standby && (any || view.ready) &&
            (best == NOBODY || compare_candidates(core, i, view.unready, best, best_unready) > 0)) {
            best = i;
            best_unready = view.unready;
        }
    }
    return best;
}

int core_leader(const struct core *core, const struct evidence *evidence)
{
    int leader = core->report.leader ? core->config.self : NOBODY;
    uint64_t term = core->report.leader ? core->report.term : 0;
    EACH_PEER(i, core) {
        const struct report *report = &evidence->peers[i].report;
        if (is_heard(evidence, i) && report->leader && report->term > term) {
            leader = i;
            term = report->term;
        }
    }
    return leader;
}

const char *role_name(enum role role)
{
    static const char *const names[ROLES] = {"unknown", "master", "standby",
                                             "held",    "down",   "fenced"};
    return names[role];
}

const char *sm_state_name(enum sm_state state)
{
    static const char *const names[SM_STATES] = {"stopped",     "starting", "notactive",
                                                 "discovering", "standby",  "master"};
    return names[state];
}

const char *cause_name(enum cause cause)
{
    static const char *const names[CAUSES] = {"start", "exited",   "hung",   "link-lost", "frozen",
                                              "split", "handover", "forced", "election"};
    return names[cause];
}

const char *presence_name(enum presence presence)
{
    static const char *const names[PRESENCES] = {"unknown",   "answers",  "no-sm",       "silent",
                                                 "link-down", "disabled", "unreachable", "absent"};
    return names[presence];
}

const char *unready_text(unsigned bit)
{
    static const char *const texts[] = {
        "OpenSM is not running",
        "OpenSM is starting or discovering",
        "OpenSM does not answer SMInfo",
        "waiting to restart OpenSM",
        "its link is down or its switch does not answer",
        "on the smaller side of a split fabric",
        "drained",
        "fenced",
        "stopping",
        "its SM is not supervised",
        "no valid partitions file, so every port would become a full member",
        "replicated state is not current",
        "its keys differ from the master's",
        "its partitions differ from the master's",
        "its routing options differ from the master's",
        "its state directory is short of space or not writable",
        "OpenSM needs a restart for new options",
    };
    return bit && bit <= UNREADY_LAST ? texts[__builtin_ctz(bit)]
                                      : "a reason that this version does not know";
}
