#include "smwarden/core/lead.h"

#include <string.h>

enum {
    /* After a start or a stall, silence says nothing until peers have had time to be heard. */
    LISTEN_MS = 2 * PEER_SILENT_MS
};

/* Each member's priority is the one in its own file. */
static bool outranks(const struct core_config *config, int a, const struct report *of_a, int b,
                     const struct report *of_b)
{
    if (of_a->priority != of_b->priority)
        return of_a->priority > of_b->priority;
    return strcmp(config->members[a].name, config->members[b].name) < 0;
}

static void see_epoch(struct agreement *agreement, uint64_t epoch)
{
    agreement->epoch = epoch > agreement->epoch ? epoch : agreement->epoch;
}

/* A member that returns has to fetch the jobs before the one that leads gives way. */
static unsigned judge_self(struct lead *lead, const struct lead_evidence *evidence)
{
    if (!lead->stepped_at || evidence->now - lead->stepped_at > STALL_MS)
        lead->listening_since = evidence->now;
    lead->stepped_at = evidence->now;
    if (lead->report.leader)
        return 0;
    return (evidence->now - lead->listening_since < LISTEN_MS ? UNREADY_STARTING : 0) |
           (evidence->state_behind ? UNREADY_STATE_BEHIND : 0);
}

void lead_step(struct lead *lead, const struct core_config *config,
               const struct lead_evidence *evidence)
{
    struct report *ours = &lead->report;
    ours->priority = config->members[config->self].priority;
    ours->unready = judge_self(lead, evidence);
    ours->hears = 0;
    see_epoch(&ours->agreement, evidence->epoch_seen);
    bool leads = !ours->unready, is_rivalled = false;
    lead->leader = NOBODY;
    for (int i = 0; i < config->count; i++) {
        const struct report *theirs = i == config->self ? NULL : evidence->peers[i];
        if (!theirs)
            continue;
        ours->hears |= 1u << i;
        see_epoch(&ours->agreement, theirs->agreement.epoch);
        leads &= theirs->unready || !outranks(config, i, theirs, config->self, ours);
        is_rivalled |= theirs->leader && theirs->term >= ours->term;
        if (theirs->leader && (lead->leader == NOBODY || outranks(config, i, theirs, lead->leader,
                                                                  evidence->peers[lead->leader])))
            lead->leader = i;
    }
    /* Hosts take only the documents of the highest epoch that they have seen. */
    if (leads && (!ours->leader || is_rivalled || ours->agreement.epoch > ours->term)) {
        ours->term = ++ours->agreement.epoch;
        ours->agreement.epoch_owner = config->self;
    }
    ours->leader = ours->serving = leads;
    ours->term = leads ? ours->term : 0;
    lead->leader = leads ? config->self : lead->leader;
}
