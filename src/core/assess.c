#include "step.h"

enum {
    CATCH_UP_MS = 2000 /* in which a supervisor that starts learns of the fences set before */
};

bool report_is_newer(const struct evidence *evidence, int member)
{
    const struct peer_evidence *peer = &evidence->peers[member];
    return is_heard(evidence, member) && peer->state_heard_at >= peer->seen.at;
}

static enum standing standing_in(enum sm_state state)
{
    if (is_electing(state))
        return STANDING_CONTENDING;
    return state == SM_MASTER ? STANDING_MASTER : STANDING_NOT_MASTER;
}

static enum standing standing_by_report(const struct report *report)
{
    enum standing standing = standing_in(report->state);
    if (standing != STANDING_NOT_MASTER && report->unready & UNREADY_LINK)
        return STANDING_UNKNOWN;
    return standing == STANDING_NOT_MASTER && report->claiming ? STANDING_CONTENDING : standing;
}

static enum standing judge(const struct step *step, int member)
{
    const struct evidence *evidence = step->evidence;
    const struct peer_evidence *peer = &evidence->peers[member];
    const struct member_memory *memory = &step->core->members[member];
    enum presence presence = presence_of(evidence, member);
    bool heard = is_heard(evidence, member);
    enum standing report = standing_by_report(&peer->report);

    if (presence == SEEN_LINK_DOWN || presence == SEEN_DISABLED)
        return STANDING_NOT_MASTER;
    if (presence == SEEN_UNREACHABLE || presence == SEEN_ABSENT)
        return STANDING_OUT_OF_REACH;
    if (presence == SEEN_SM || presence == SEEN_NO_SM) {
        enum standing shown = standing_in(presence == SEEN_SM ? peer->seen.state : SM_STOPPED);
        /* Only its supervisor knows of a takeover that has not reached the fabric yet. */
        bool announced = heard && report == STANDING_CONTENDING && shown == STANDING_NOT_MASTER;
        return announced || (report_is_newer(evidence, member) && report != STANDING_UNKNOWN)
                   ? report
                   : shown;
    }
    /* A fence from before our start or a stall may have lapsed, so we look first. */
    bool has_looked = peer->seen.at >= step->core->awake_since ||
                      step->now - step->core->awake_since >= SIGHTING_STALE_MS;
    if (memory->fence_holds && has_looked)
        return STANDING_NOT_MASTER;
    /* A supervisor that only observes knows nothing of an SM that does not answer it. */
    if (heard && !(peer->report.unready & UNREADY_UNSUPERVISED && presence == SEEN_SILENT))
        return report;
    if (presence == SEEN_SILENT)
        return memory->cleared ? STANDING_NOT_MASTER : STANDING_SUSPECT;
    return STANDING_UNKNOWN;
}

/* A fence on record counts until the fabric shows the member alive behind it. */
static void track_fence(struct step *step, int member)
{
    struct member_memory *memory = &step->core->members[member];
    const struct fence_record *fence = &step->core->report.agreement.fences[member];
    const struct sighting *seen = &step->evidence->peers[member].seen;
    if (fence->version != memory->fence_version) {
        memory->fence_version = fence->version;
        memory->fence_holds = fence->active;
        memory->fence_learned_at = step->now;
        /* Every member must know of a cancelled fence, or the next in rank would set it. */
        if (!fence->active && memory->standing == STANDING_SUSPECT)
            memory->spared_at = step->now;
    }
    bool link_up = seen->presence == SEEN_SILENT || seen->presence == SEEN_NO_SM;
    /* A host that an agent powered off may have been powered on while we were not looking. */
    bool predates_us =
        !fence->manual && memory->fence_learned_at - step->core->awake_since < CATCH_UP_MS;
    /* It may be long since such a fence was set, so an earlier sighting counts against it too. */
    if ((seen->at > memory->fence_learned_at || predates_us) &&
        (seen->presence == SEEN_SM || ((fence->switch_guid || predates_us) && link_up)))
        memory->fence_holds = false;
    else if (seen->presence == SEEN_DISABLED)
        memory->fence_holds = fence->active;
}

static void remember(struct step *step, int member)
{
    struct core *core = step->core;
    struct member_memory *memory = &core->members[member];
    const struct sighting *seen = &step->evidence->peers[member].seen;
    if (seen->presence != SEEN_SILENT || is_heard(step->evidence, member))
        memory->cleared = false;
    if (memory->standing != STANDING_SUSPECT && memory->standing != STANDING_UNKNOWN) {
        memory->spared_at = 0;
        memory->was_master = memory->standing == STANDING_MASTER;
        memory->was_passive = memory->standing == STANDING_NOT_MASTER &&
                              (seen->presence == SEEN_SM || seen->presence == SEEN_NO_SM);
    } else if (memory->standing == STANDING_SUSPECT && memory->was_passive && !core->state.vacant) {
        int64_t master_seen_at = core->state.master == step->self ? step->local->answered_at
                                 : core->state.master == NOBODY
                                     ? 0
                                     : step->evidence->peers[core->state.master].seen.at;
        memory->cleared = core->master_seen_since < seen->since - RANK_SLOT_MS &&
                          master_seen_at > seen->since + RANK_SLOT_MS;
    }
}

static int find_master(const struct step *step)
{
    const struct core *core = step->core;
    if (step->sm->state == SM_MASTER)
        return step->self;
    if (core->state.master != NOBODY &&
        core->members[core->state.master].standing == STANDING_MASTER)
        return core->state.master;
    EACH_PEER(i, core) {
        if (core->members[i].standing == STANDING_MASTER)
            return i;
    }
    return NOBODY;
}

static const char *diagnose(const struct step *step, int member, enum cause *cause)
{
    const struct peer_evidence *peer = &step->evidence->peers[member];
    const struct report *report = member == step->self ? &step->core->report : &peer->report;
    enum sm_state state = member == step->self ? step->sm->state : report->state;
    enum presence presence =
        member == step->self ? SEEN_NOTHING : presence_of(step->evidence, member);
    *cause = CAUSE_LINK_LOST;
    if (presence == SEEN_LINK_DOWN || presence == SEEN_DISABLED)
        return presence == SEEN_DISABLED ? "its switch port is disabled"
                                         : "its switch port is down: the host or its link failed";
    if (member == step->self || (is_heard(step->evidence, member) && state != SM_MASTER)) {
        *cause = state == SM_STOPPED ? report->stopped_by : CAUSE_HANDOVER;
        return state != SM_STOPPED      ? "it stepped down"
               : *cause == CAUSE_EXITED ? "its OpenSM exited"
                                        : "its supervisor ended its OpenSM";
    }
    static const struct {
        enum cause cause;
        const char *text;
    } shown[PRESENCES] = {
        [SEEN_NOTHING] = {CAUSE_SPLIT, "the way to it does not answer"},
        [SEEN_SM] = {CAUSE_HANDOVER, "its SMInfo no longer says MASTER"},
        [SEEN_NO_SM] = {CAUSE_EXITED, "its port's IsSM bit is clear"},
        [SEEN_SILENT] = {CAUSE_FROZEN, "SMInfo and heartbeats have stopped, with its link up"},
        [SEEN_UNREACHABLE] = {CAUSE_SPLIT, "every link towards its switch is down"},
        [SEEN_ABSENT] = {CAUSE_LINK_LOST, "its port is gone from the fabric"},
    };
    *cause = shown[presence].cause;
    return shown[presence].text;
}

/* Our own OpenSM's end, and any exit, is known to the moment. */
static void note_vacancy(struct step *step, int master)
{
    struct core *core = step->core;
    struct vacancy *vacancy = &core->state.vacancy;
    int last = core->state.master;
    *vacancy = (struct vacancy){.last_master = last,
                                .began_at = step->now,
                                .detected_at = step->now,
                                .cause = master == NOBODY ? CAUSE_EXITED : CAUSE_HANDOVER,
                                .evidence = "it is master no longer"};
    if (last == NOBODY)
        return;
    snprintf(vacancy->evidence, sizeof vacancy->evidence, "%s",
             diagnose(step, last, &vacancy->cause));
    if (last != step->self && vacancy->cause != CAUSE_EXITED && vacancy->cause != CAUSE_HANDOVER)
        vacancy->began_at = later(core->master_seen_at, core->master_seen_since);
}

static void track_vacancy(struct step *step, int master)
{
    struct core *core = step->core;
    struct cluster_state *state = &core->state;
    bool vacant = master == NOBODY && !step->evidence->stranger_master.guid;
    if (master != state->master || vacant != state->vacant) {
        if (!state->vacant)
            note_vacancy(step, master);
        core->master_seen_since = step->now;
    }
    if (vacant && !state->vacant)
        core->race = (struct race){.vacant_since = step->now};
    /* What a supervisor says of its own OpenSM is more exact than what the fabric showed. */
    int last = state->vacancy.last_master;
    const struct report *report = last == step->self ? NULL : report_of(core, last);
    if (vacant && state->vacancy.cause == CAUSE_EXITED && report && report->state == SM_STOPPED)
        state->vacancy.cause = report->stopped_by;
    if (master != NOBODY && master != step->self && is_seen_in(step->evidence, master, SM_MASTER))
        core->master_seen_at = step->evidence->peers[master].seen.at;
    state->master = master;
    state->vacant = vacant;
}

static unsigned own_unready(const struct step *step)
{
    const struct core *core = step->core;
    const struct local_evidence *local = step->local;
    enum sm_state state = step->sm->state;
    bool stopped = state == SM_STOPPED, starting = state == SM_STARTING;
    bool mute = !stopped && !starting &&
                step->now - later(local->answered_at, core->awake_since) > NOT_ANSWERING_MS;
    return local->unready | (stopped ? UNREADY_NOT_RUNNING : 0) |
           (is_electing(state) ? UNREADY_STARTING : 0) | (mute ? UNREADY_NOT_ANSWERING : 0) |
           (stopped && step->now < core->start_after ? UNREADY_BACKING_OFF : 0) |
           (local->link != LINK_UP ? UNREADY_LINK : 0) |
           (is_other_fabric(core)      ? UNREADY_OTHER_FABRIC
            : core->state.smaller_side ? UNREADY_SMALLER_SIDE
                                       : 0) |
           (core->report.agreement.drained[step->self].value ? UNREADY_DRAINED : 0) |
           (core->report.agreement.fences[step->self].active ? UNREADY_FENCED : 0) |
           (is_leaving(core) ? UNREADY_LEAVING : 0) |
           (step->sm->foreign || core->config.mode == MODE_OBSERVE ? UNREADY_UNSUPERVISED : 0);
}

static void track_touch(struct step *step)
{
    struct core *core = step->core;
    const struct report *report = report_of(core, core->state.leader);
    EACH_MEMBER(i, core)
        if (report && (i == core->state.leader || report->hears & 1u << i))
            core->members[i].in_touch_at = step->now;
}

void assess(struct step *step)
{
    struct core *core = step->core;
    core->report.hears = 0;
    EACH_PEER(i, core) {
        core->report.hears |= is_heard(step->evidence, i) ? 1u << i : 0;
        track_fence(step, i);
        enum standing standing = judge(step, i);
        if (standing != core->members[i].standing || core->awake_since == step->now)
            core->members[i].standing_since = step->now;
        core->members[i].standing = standing;
    }
    track_touch(step);
    track_vacancy(step, find_master(step));
    EACH_PEER(i, core) {
        remember(step, i);
    }
    core->report.unready = own_unready(step);
}
