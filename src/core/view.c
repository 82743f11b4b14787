#include "step.h"

const struct cluster_state *core_cluster_state(const struct core *core)
{
    return &core->state;
}

const struct report *core_report(const struct core *core)
{
    return &core->report;
}

static enum role role_in(enum sm_state state)
{
    static const enum role roles[SM_STATES] = {[SM_STOPPED] = ROLE_DOWN,
                                               [SM_NOTACTIVE] = ROLE_HELD,
                                               [SM_STANDBY] = ROLE_STANDBY,
                                               [SM_MASTER] = ROLE_MASTER};
    return roles[state];
}

static struct member_view view_peer(const struct core *core, int member)
{
    const struct evidence *evidence = core->evidence;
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

struct member_view core_view(const struct core *core, int member)
{
    const struct agreement *agreement = &core->report.agreement;
    const struct own_sm *sm = &core->state.sm;
    struct member_view view = {.role = role_in(sm->state),
                               .state = sm->state,
                               .priority =
                                   sm->state == SM_STOPPED ? own_priority(core) : sm->priority,
                               .heard = true,
                               .ready = !core->state.reigning || core->report.serving,
                               .unready = core->report.unready};
    if (member != core->config.self)
        view = view_peer(core, member);
    view.unready |= (agreement->drained[member].value ? UNREADY_DRAINED : 0) |
                    (agreement->fences[member].active ? UNREADY_FENCED : 0);
    if (agreement->fences[member].active &&
        (member == core->config.self || core->members[member].fence_holds))
        view.role = ROLE_FENCED;
    const struct report *report = report_of(core, member);
    /* Such a hold comes and goes with each silence, and is no obstacle to a takeover. */
    if (view.role == ROLE_HELD && report && report->awaits_master && !(view.unready & BARRING))
        view.role = ROLE_STANDBY;
    view.eligible = view.heard && !(view.unready & DISQUALIFYING);
    view.ready &= !view.unready && (view.role == ROLE_MASTER || view.role == ROLE_STANDBY);
    return view;
}

bool core_is_cut_off(const struct core *core)
{
    return core->evidence->local.link != LINK_UP || core->state.smaller_side;
}

bool core_cannot_see(const struct core *core, int member)
{
    if (member == core->config.self || !core_is_cut_off(core))
        return false;
    enum presence presence = presence_of(core->evidence, member);
    return core->evidence->local.link != LINK_UP || presence == SEEN_NOTHING ||
           presence == SEEN_UNREACHABLE || presence == SEEN_ABSENT;
}

struct member_view core_shown_view(const struct core *core, int member)
{
    struct member_view view = core_view(core, member);
    const struct report *report = report_of(core, member);
    if (report && core_cannot_see(core, member))
        view.ready = !view.unready && (report->serving || view.role == ROLE_STANDBY);
    return view;
}

int core_successor(const struct core *core, bool any)
{
    int best = NOBODY;
    unsigned best_unready = 0;
    EACH_MEMBER(i, core) {
        struct member_view view = core_view(core, i);
        if (could_take_over(&view) && (any || view.ready) &&
            (best == NOBODY || is_better_candidate(core, i, view.unready, best, best_unready))) {
            best = i;
            best_unready = view.unready;
        }
    }
    return best;
}

bool core_is_master(const struct core *core, int member)
{
    return member == core->config.self ? core->state.reigning
                                       : core->members[member].standing == STANDING_MASTER;
}

int core_masters_seen(const struct core *core)
{
    int masters = 0;
    EACH_MEMBER(i, core) {
        masters += core_is_master(core, i);
    }
    return masters;
}

const struct report *core_masters_report(const struct core *core)
{
    return report_of(core, core->state.master);
}

/* A standby that is held only while the master does not answer is released to take over. */
bool core_failover_ready(const struct core *core)
{
    int master = core->state.master;
    if (master == NOBODY || core->report.agreement.paused.value)
        return false;
    bool mute = core->state.reigning ? core->evidence->local.seen.presence == SEEN_SILENT
                                     : presence_of(core->evidence, master) == SEEN_SILENT;
    int successor = core_successor(core, mute);
    return successor != NOBODY && !core_view(core, successor).unready;
}

bool core_should_release_on_exit(const struct core *core)
{
    return core->report.state == SM_NOTACTIVE &&
           !(core->report.unready & (BARRING | UNREADY_UNSUPERVISED));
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

const char *unready_text(unsigned bits)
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
        "no valid partitions file or other file of OpenSM, so isolation could open",
        "replicated state is not current",
        "its keys differ from the master's",
        "its partitions differ from the master's",
        "its routing options differ from the master's",
        "its state directory is short of space or not writable",
        "OpenSM needs a restart for new options",
        "it is cabled into another subnet",
    };
    unsigned bit = bits & -bits;
    return bit && bit <= UNREADY_LAST ? texts[__builtin_ctz(bit)]
                                      : "a reason that this version does not know";
}
