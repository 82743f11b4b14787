#include "state.h"

struct member *member_new(const struct core_config *config, struct ledger *ledger,
                          const struct member_io *io, void *context)
{
    struct member *member = xcalloc(1, sizeof *member);
    member->io = io;
    member->context = context;
    member->self = config->self;
    member->count = config->count;
    member->ledger = ledger;
    member->core = core_new(config, &member->evidence, &ledger->agreement, ledger->term);
    return member;
}

void member_free(struct member *member)
{
    free(member->core);
    free(member);
}

struct core *member_core(const struct member *member)
{
    return member->core;
}

const struct evidence *member_evidence(const struct member *member)
{
    return &member->evidence;
}

void member_save(struct member *member)
{
    const struct report *report = core_report(member->core);
    memcpy(&member->ledger->agreement, &report->agreement, sizeof report->agreement);
    member->ledger->term = report->term;
}

void member_step(struct member *member)
{
    struct readings readings = {0};
    struct actions actions;
    member->io->sense(member->context, &readings);
    if (member->io->now(member->context) - member->evidence.now > STALL_MS)
        executor_drop(member);
    evidence_build(member, &readings);
    core_step(member->core, &actions);
    member_save(member);
    executor_take(member, &actions);
}

bool reports_differ(const struct report *a, const struct report *b)
{
    return a->state != b->state || a->priority != b->priority || a->unready != b->unready ||
           a->hears != b->hears || a->term != b->term || a->leader != b->leader ||
           a->awaits_master != b->awaits_master || a->serving != b->serving ||
           a->claiming != b->claiming || a->offers_to != b->offers_to ||
           a->asks_for != b->asks_for || a->asks_in != b->asks_in ||
           a->stopped_by != b->stopped_by || a->fencing != b->fencing ||
           a->agreement.paused.version != b->agreement.paused.version;
}
