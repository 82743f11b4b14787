/* The one place where readings and heartbeats become the core's evidence. */
#include "state.h"

enum {
    KILL_WAIT_MS = 30000
};

bool member_heard(struct member *member, int from, const struct report *report,
                  const struct site_status *site)
{
    struct peer_evidence *peer = &member->evidence.peers[from];
    int64_t now = member->io->now(member->context);
    bool returned = !peer->heard_at || now - peer->heard_at >= PEER_SILENT_MS;
    bool news = returned || reports_differ(&peer->report, report);
    if (returned || report->state != peer->report.state) {
        peer->state_heard_at = now;
        member->io->hurry(member->context);
    }
    peer->heard_at = now;
    peer->report = *report;
    member->sites[from] = *site;
    member->ledger->supervised[from] = !(report->unready & UNREADY_UNSUPERVISED);
    return news;
}

static unsigned differences_from(const struct member *member, int leader,
                                 const struct site_hashes *ours)
{
    const struct site_hashes *theirs = &member->sites[leader].hashes;
    return (theirs->keys == ours->keys ? 0 : UNREADY_KEYS) |
           (theirs->routing == ours->routing ? 0 : UNREADY_ROUTING) |
           (theirs->partitions == ours->partitions ? 0 : UNREADY_PARTITIONS);
}

static unsigned judge_site(struct member *member, const struct site_reading *site)
{
    const struct cluster_state *state = core_cluster_state(member->core);
    struct ledger *ledger = member->ledger;
    if (state->leader == member->self) {
        ledger->partitions_required = site->hashes.partitions;
        return 0;
    }
    unsigned reasons = 0;
    if (state->leader != NOBODY) {
        ledger->partitions_required = member->sites[state->leader].hashes.partitions;
        reasons = differences_from(member, state->leader, &site->hashes);
    }
    /* Applied files without partitions are the operator's wish, whatever the master had. */
    bool lacks_partitions = ledger->partitions_required && !site->hashes.partitions &&
                            !site->applied && !state->reigning;
    return reasons | (!site->usable || lacks_partitions ? UNREADY_ISOLATION : 0);
}

static unsigned judge_readiness(struct member *member, const struct readings *readings)
{
    const struct sm_reading *sm = &readings->sm;
    return judge_site(member, &readings->site) | (sm->needs_restart ? UNREADY_RESTART : 0) |
           (sm->start_waits ? UNREADY_BACKING_OFF : 0) |
           (sm->files_failed && readings->site.hashes.partitions ? UNREADY_ISOLATION : 0) |
           (sm->files_failed || readings->disk_trouble ? UNREADY_DISK : 0) |
           (readings->state_behind ||
                    (readings->site.is_behind && !core_cluster_state(member->core)->reigning)
                ? UNREADY_STATE_BEHIND
                : 0);
}

static void pick_strangers(struct evidence *evidence, const struct readings *readings)
{
    evidence->stranger_master = evidence->stranger_standby = (struct stranger_evidence){0};
    for (int i = 0; i < STRANGER_SLOTS; i++) {
        const struct sighting *seen = &readings->strangers[i].seen;
        bool master = seen->state == SM_MASTER;
        struct stranger_evidence *slot =
            master ? &evidence->stranger_master : &evidence->stranger_standby;
        bool counts = master || (seen->state != SM_NOTACTIVE && seen->same_key);
        if (seen->presence == SEEN_SM && counts &&
            (!slot->guid || seen->priority > slot->seen.priority))
            *slot = readings->strangers[i];
    }
}

void evidence_build(struct member *member, const struct readings *readings)
{
    struct evidence *evidence = &member->evidence;
    const struct own_port *own = &readings->own;
    const struct sm_reading *sm = &readings->sm;
    evidence->now = member->io->now(member->context);
    if (!sm->running)
        member->killed_at = 0;
    evidence->local = (struct local_evidence){
        .running = sm->running,
        .changed_at = sm->changed_at,
        .start_priority = sm->priority,
        .seen = own->seen,
        .priority_costs_sweep = !sm->has_console,
        .dying = member->killed_at && evidence->now - member->killed_at < KILL_WAIT_MS,
        .acting = member->performing || member->killed_at || own->seen.at < member->finished_at,
        .dropped_at = evidence->local.dropped_at,
        .ignored_at = sm->ignored_at,
        .link = own->link,
        .link_up_at = own->link_up_at,
        .active = own->active,
        .answered_at = own->answered_at,
        .sa_answered_at = own->sa_answered_at,
        .busy_at = sm->busy_at,
        .sweeping_at = sm->sweeping_at,
        .unrouted_at = sm->unrouted_at,
        .logs_sweeps = sm->logs_sweeps,
        .files_behind = readings->site.is_behind,
        .unready = judge_readiness(member, readings)};
    evidence->walk = readings->walk;
    for (int i = 0; i < member->count; i++) {
        evidence->peers[i].seen = readings->peers[i];
        evidence->peers[i].ran_at = readings->ran_at[i];
        evidence->peers[i].has_our_files =
            !member->sites[i].writing &&
            site_hashes_equal(&member->sites[i].hashes, &readings->site.hashes);
        evidence->peers[i].supervised = member->ledger->supervised[i];
    }
    pick_strangers(evidence, readings);
}
