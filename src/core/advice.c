#include "step.h"

FORMAT(1) static struct advice advise(const char *format, ...)
{
    struct advice advice;
    PRINT_INTO(advice.text, format);
    return advice;
}

struct advice core_advise_on_member(const struct core *core, int member)
{
    const struct fence_record *fence = &core->report.agreement.fences[member];
    struct member_view view = core_view(core, member);
    const char *name = name_of(core, member);
    if (view.role == ROLE_FENCED || fence->active)
        return fence->active && !fence->manual
                   ? advise("restart %s; its fence lifts when it reports in", name)
                   : advise("when it is safe, run: smwarden unfence %s", name);
    if (view.unready & UNREADY_DRAINED)
        return advise("when its maintenance is over, run: smwarden resume %s", name);
    if (!view.heard)
        return advise("check smwardend and the management network on %s", name);
    if (view.unready & (UNREADY_KEYS | UNREADY_PARTITIONS | UNREADY_ROUTING | UNREADY_ISOLATION))
        return advise("on the member whose OpenSM files are right, run: smwarden config apply");
    if (view.unready & (UNREADY_LINK | UNREADY_OTHER_FABRIC))
        return advise("check its cable and switch port");
    if (view.unready & UNREADY_SMALLER_SIDE)
        return advise("repair the links between %s and the rest of the fabric", name);
    if (view.unready & UNREADY_DISK)
        return advise("free or repair the disk that holds state_dir on %s", name);
    if (view.unready & UNREADY_UNSUPERVISED)
        return advise("convert %s as moving-in.md describes: standbys first, the master last",
                      name);
    return (struct advice){""};
}

bool core_a_member_would_serve(const struct core *core)
{
    EACH_MEMBER(i, core) {
        struct member_view view = core_view(core, i);
        bool elects_itself = view.role == ROLE_STANDBY && !(view.unready & BARRING);
        bool is_started = view.eligible && core->config.mode == MODE_MANAGE &&
                          !core->report.agreement.paused.value;
        if (view.role == ROLE_MASTER || elects_itself || is_started)
            return true;
    }
    return false;
}

struct advice core_advise_on_stranger(const struct core *core, uint64_t guid, bool in_switch)
{
    if (!core_a_member_would_serve(core))
        return advise("leave it running, because no member could take its place yet");
    if (in_switch)
        return advise("turn that SM off in the switch's own settings");
    if (core->config.mode == MODE_OBSERVE)
        return advise("stop that SM, or add its host to the members");
    return advise("stop that SM, or run: smwarden fence 0x%016llx", (unsigned long long)guid);
}

struct advice core_disagreement(const struct core *core, int member)
{
    const struct report *report = report_of(core, member);
    if (!report || !report->ranking.master_priority)
        return (struct advice){""};
    const struct ranking *ours = &core->report.ranking, *theirs = &report->ranking;
    bool one_observes = (core->report.unready | report->unready) & UNREADY_UNSUPERVISED;
    if (theirs->by_pacemaker != ours->by_pacemaker && !one_observes)
        return advise("mode is %s; only a member in manage mode takes over by itself",
                      theirs->by_pacemaker ? "pacemaker there and manage here"
                                           : "manage there and pacemaker here");
    if (theirs->master_priority != ours->master_priority)
        return advise("master_priority is %d there and %d here; the highest, %d, counts",
                      theirs->master_priority, ours->master_priority, core->config.master_priority);
    EACH_MEMBER(i, core) {
        if (theirs->priorities[i] < 0)
            return advise("%s is not among the members there, and so is a stranger to it",
                          name_of(core, i));
        if (theirs->priorities[i] != ours->priorities[i])
            return advise("the priority of %s is %d there and %d here; its own, %d, counts",
                          name_of(core, i), theirs->priorities[i], ours->priorities[i],
                          core->config.members[i].priority);
    }
    return (struct advice){""};
}
