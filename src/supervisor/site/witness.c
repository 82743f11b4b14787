/* Asks the switches whether this member's files are the latest, and has the leader tell them. While
 * they are not, OpenSM gets the partitions that the ports hold in place of theirs. */
#include "state.h"

enum {
    POLL_MS = 1000,
    /* Longer than any wait between two attempts to take over. */
    GOOD_IN_VACANCY_MS = 60000,
};

struct witnesses witnesses_in(const struct inputs *in)
{
    return (struct witnesses){in->port, in->map, in->config->cluster};
}

/* A takeover from a leader that we followed must not wait for far switches. */
struct inquiry witness_inquiry(const struct site_manager *manager)
{
    return (struct inquiry){manager->ledger->missed, !manager->witness.has_had_leader,
                            manager->witness.was_away};
}

struct testimony witness_ours(const struct site_manager *manager)
{
    return testimony_of(replica_version(manager->applied), &manager->files->hashes);
}

bool witness_says_behind(const struct site_manager *manager)
{
    return manager->witness.withheld_from ||
           (!manager->taking && standing_is_behind(manager->witness.said, witness_ours(manager)));
}

/* Settles the verdict by the ports' keys. The member's own map may be minutes old. */
static void find_stand_in(const struct inputs *in, const struct site_files *files,
                          struct verdict *verdict)
{
    static const struct fabric_map nothing;
    struct fabric_map *map = map_walk(in->port, NULL);
    struct live_fabric fabric = {in->port, map_is_of_fabric(map) ? map : in->map ?: &nothing};
    bool is_open;
    verdict->stand_in =
        isolation_as_found(in->config, files, &fabric, verdict->is_unsure, &is_open);
    verdict->found_open =
        is_open && (verdict->is_unsure ? map_is_of_fabric(map) : !verdict->withholds);
    verdict->withholds = !verdict->found_open;
    verdict->is_unsure &= verdict->withholds;
    if (verdict->found_open) {
        site_files_unref(verdict->stand_in);
        verdict->stand_in = NULL;
    }
    map_unref(map);
}

static bool is_same(struct testimony a, struct testimony b)
{
    return a.is_known == b.is_known && a.number == b.number && a.hashes[0] == b.hashes[0];
}

/* An apply that the switches saw begin was made since they forgot, by a member that was sure of its
 * files or was told to be. */
static bool may_have_missed(const struct witnesses *witnesses, struct testimony ours)
{
    return !is_same(witness_read(witnesses, WITNESS_ATTEMPTS), ours);
}

static struct verdict ask(const struct inputs *in, const struct site_files *files,
                          struct version version, struct inquiry inquiry)
{
    struct witnesses witnesses = witnesses_in(in);
    witnesses.asks_all = inquiry.asks_all;
    struct verdict verdict = {
        testimony_later(witness_read(&witnesses, WITNESS_FILES), inquiry.missed)};
    struct testimony ours = testimony_of(version, &files->hashes);
    bool doubts = inquiry.was_away && !verdict.said.is_known && may_have_missed(&witnesses, ours);
    verdict.withholds = !files->unusable && in->config->mode != CONFIG_OBSERVE &&
                        standing_withholds(verdict.said, ours, doubts);
    verdict.is_unsure = verdict.withholds && !verdict.said.is_known;
    return verdict;
}

struct verdict witness_judge(const struct inputs *in, const struct site_files *files,
                             struct version version, struct inquiry inquiry)
{
    struct verdict verdict = ask(in, files, version, inquiry);
    if (verdict.withholds)
        find_stand_in(in, files, &verdict);
    return verdict;
}

void witness_note(struct site_manager *manager, const struct verdict *verdict)
{
    manager->witness.said = verdict->said;
    manager->witness.was_away &= !verdict->said.is_known && !verdict->found_open;
    manager->witness.found_open |= verdict->found_open;
    manager->ledger->missed = verdict->withholds ? verdict->said : (struct testimony){false};
    manager->ledger->unsure = verdict->is_unsure;
}

void witness_take(struct site_manager *manager, struct site_files *files,
                  struct site_files *stand_in)
{
    struct consulting *witness = &manager->witness;
    if (stand_in && !witness->withheld_from)
        journal_add(
            manager->node->journal, LOG_WARNING, "config", NULL,
            "%s; each port keeps the P_Keys that it holds",
            manager->ledger->unsure
                ? "the switches have forgotten the last order, and a silent member may have it"
                : "the fabric has other partitions than this member's files");
    else if (!stand_in && witness->withheld_from)
        journal_add(manager->node->journal, LOG_INFO, "config", NULL,
                    "this member's partitions are current again");
    site_files_unref(witness->withheld_from);
    site_files_unref(manager->files);
    witness->withheld_from = stand_in ? site_files_ref(files) : NULL;
    witness->must_write = true;
    manager->files = files;
    site_put_in_force(manager, stand_in ?: site_files_ref(files));
}

struct reading {
    struct run run;
    struct site_files *files;
    struct version version;
    struct inquiry inquiry;
    int64_t began_at;
    bool is_for_takeover;
    bool doubts_open;          /* no partitions were ever given, though the fabric may have some */
    bool was_unsure;           /* as in the ledger */
    bool has_stand_in;         /* for these files, ... */
    struct testimony stood_in; /* ... made when the switches said this */
    struct verdict verdict;
};

static void consult(void *context)
{
    struct reading *job = context;
    struct verdict *verdict = &job->verdict;
    *verdict = ask(&job->run.in, job->files, job->version, job->inquiry);
    /* Silent switches are no reason to give out what was withheld. */
    verdict->withholds |= !verdict->said.is_known && job->has_stand_in && !job->was_unsure;
    bool looks_for_keys = !verdict->said.is_known && job->doubts_open && job->run.in.map;
    bool stand_in_holds =
        job->has_stand_in && !job->is_for_takeover && is_same(verdict->said, job->stood_in);
    if (!stand_in_holds && (verdict->withholds || looks_for_keys))
        find_stand_in(&job->run.in, job->files, verdict);
}

static void consulted(void *context)
{
    const struct reading *job = context;
    const struct verdict *verdict = &job->verdict;
    struct site_manager *manager = job->run.owner;
    struct consulting *witness = &manager->witness;
    AUTO_SITE_FILES struct site_files *files = job->files, *stand_in = verdict->stand_in;
    node_nudge(manager->node);
    if (files != manager->files || manager->taking) {
        witness->is_due = true;
        witness->is_for_takeover |= job->is_for_takeover;
        return;
    }
    bool is_first = !manager->node->site_is_judged;
    manager->node->site_is_judged = true;
    witness_note(manager, verdict);
    witness->read_for_takeover_at =
        job->is_for_takeover ? job->began_at : witness->read_for_takeover_at;
    if (verdict->withholds ? stand_in != NULL : witness->withheld_from != NULL)
        witness_take(manager, site_files_ref(files),
                     verdict->withholds ? site_files_ref(stand_in) : NULL);
    else if (is_first)
        node_announce(manager->node, NODE_SITE_JUDGED);
}

static void read_if_due(struct site_manager *manager)
{
    struct consulting *witness = &manager->witness;
    struct site_files *files = manager->files;
    if (!witness->is_due || runner_is_busy(&witness->reader) || manager->taking)
        return;
    struct reading job = {.files = site_files_ref(files),
                          .version = replica_version(manager->applied),
                          .inquiry = witness_inquiry(manager),
                          .began_at = witness->read_at = clock_ms(),
                          .is_for_takeover = witness->is_for_takeover,
                          .doubts_open = !files->applied && !files->unusable &&
                                         !files->hashes.partitions && !witness->found_open,
                          .was_unsure = manager->ledger->unsure,
                          .has_stand_in = witness->withheld_from == files,
                          .stood_in = witness->said};
    witness->is_due = witness->is_for_takeover = false;
    RUN(manager, witness.reader, consult, consulted, job);
}

void site_consult(struct site_manager *manager)
{
    const struct cluster_state *state = manager->node->state;
    struct consulting *witness = &manager->witness;
    const struct reading *running = runner_job(&witness->reader);
    int64_t began_at =
        running && running->is_for_takeover ? running->began_at : witness->read_for_takeover_at;
    /* Without a master the keys do not change, so a second attempt finds the work done. */
    if (state->vacant && began_at >= state->vacancy.detected_at &&
        clock_ms() - began_at < GOOD_IN_VACANCY_MS)
        return;
    witness->is_due = witness->is_for_takeover = true;
    read_if_due(manager);
}

bool site_is_consulting(const struct site_manager *manager)
{
    const struct reading *running = runner_job(&manager->witness.reader);
    return manager->witness.is_for_takeover || (running && running->is_for_takeover);
}

bool site_withholds(const struct site_manager *manager)
{
    return manager->witness.withheld_from;
}

struct writing {
    struct run run;
    struct testimony latest;
};

static void tell(void *context)
{
    const struct writing *job = context;
    struct witnesses witnesses = witnesses_in(&job->run.in);
    witness_write(&witnesses, WITNESS_FILES, job->latest);
}

/* An apply tells them itself, just before it is acknowledged. Until then it may be rolled back. */
static bool files_are_settled(const struct site_manager *manager)
{
    return applying_peer(manager->node) == NOBODY && manager->applying.stage == APPLY_IDLE &&
           !trial_is_open(manager) && !manager->taking &&
           !replica_is_behind(manager->trial.replica) && !replica_is_behind(manager->applied);
}

static void write_if_due(struct site_manager *manager)
{
    struct consulting *witness = &manager->witness;
    if (!witness->must_write || !node_is_leader(manager->node) || !manager->node->site_is_judged ||
        witness->is_due || runner_is_busy(&witness->reader) || runner_is_busy(&witness->writer) ||
        manager->files->unusable || !files_are_settled(manager))
        return;
    struct writing job = {.latest =
                              witness_says_behind(manager) ? witness->said : witness_ours(manager)};
    witness->must_write = false;
    if (job.latest.is_known)
        RUN(manager, witness.writer, tell, NULL, job);
}

/* Either every member has offered what it has, or a leader that is sure runs our files. */
static bool peers_confirm(const struct site_manager *manager)
{
    const struct node *node = manager->node;
    const struct heartbeat *leader = node_heartbeat(node, node->state->leader);
    return (node_hears_all(node) && !replica_is_behind(manager->applied) && !manager->taking) ||
           (leader && !node_is_leader(node) &&
            site_hashes_equal(&leader->site.hashes, &manager->files->hashes));
}

/* A member can miss both an order and the switches' word of it while it is off, or while it is cut
 * off from the fabric and from a leader. */
static void track_absence(struct site_manager *manager)
{
    const struct node *node = manager->node;
    const struct cluster_state *state = node->state;
    struct consulting *witness = &manager->witness;
    bool adopts = !witness->has_stepped && state->sm.state != SM_STOPPED;
    witness->has_stepped = true;
    if (adopts)
        witness->was_away = manager->ledger->unsure; /* its host has run all along */
    else if (node->own->link == LINK_DOWN && state->leader == NOBODY && witness->has_had_leader)
        witness->was_away |=
            state->master != node->self && state->vacancy.last_master != node->self;
    if (witness->was_away && peers_confirm(manager)) {
        witness->was_away = false;
        witness->is_due |= manager->ledger->unsure;
    }
}

void witness_event(struct site_manager *manager, enum node_event event)
{
    const struct node *node = manager->node;
    struct consulting *witness = &manager->witness;
    if (node->config->mode == CONFIG_OBSERVE || node->stopping)
        return;
    bool polls = (node->state->leader == NOBODY || witness_says_behind(manager)) &&
                 clock_ms() - witness->read_at >= POLL_MS;
    witness->has_had_leader |= node->state->leader != NOBODY && node->site_is_judged;
    witness->is_due |= node->map && (event == NODE_LEADS || !witness->read_at || polls);
    witness->must_write |=
        event == NODE_MAPPED || event == NODE_LEADS; /* a switch may have rebooted */
    if (event != NODE_STEPPED && event != NODE_MAPPED)
        return;
    if (event == NODE_STEPPED)
        track_absence(manager);
    read_if_due(manager);
    write_if_due(manager);
}

struct site_files *site_ordered(const struct site_manager *manager)
{
    return manager->ledger->unsure ? manager->files : manager->node->site;
}

static void describe_doubt(const struct site_manager *manager, json_t *status)
{
    const struct node *node = manager->node;
    const json_t *last = json_array_get(manager->history, 0);
    AUTO_BUF struct buf silent = {0}, advice = {0};
    EACH_PEER(i, node)
        if (!node_heartbeat(node, i))
            buf_printf(&silent, "%s%s", silent.size ? " and " : "", node_name(node, i));
    buf_printf(&advice, "start or reconnect %s. ", silent.size ? silent.data : "the other members");
    if (last)
        buf_printf(&advice,
                   "If nothing was changed after %s: smwarden config rollback %" PRId64 " --force",
                   *json_get_text(last, "time") ? json_get_text(last, "time") : "its last apply",
                   json_get_int(last, "generation"));
    else
        buf_puts(&advice, "If this member's files are right: smwarden config apply --force");
    status_problem(status, node->state->reigning ? SEVERITY_CRITICAL : SEVERITY_WARNING,
                   advice.data,
                   "this member cannot know that its partitions are the latest: the switches have "
                   "forgotten the last order, and a member is silent. As master it gives no port a "
                   "P_Key that it does not hold, but for that of an open default partition");
}

void witness_status(const struct site_manager *manager, json_t *status)
{
    static const char advice[] =
        "start or reconnect a member that has them. If none has: smwarden config pull, "
        "mend the files, and smwarden config apply --force";
    const struct node *node = manager->node;
    json_object_set_new(status, "keys_withheld", json_boolean(site_withholds(manager)));
    if (manager->ledger->unsure)
        describe_doubt(manager, status);
    else if (site_withholds(manager))
        status_problem(status, node->state->reigning ? SEVERITY_CRITICAL : SEVERITY_WARNING, advice,
                       "this member lacks the partitions that are in force on the fabric. As "
                       "master it leaves each port "
                       "the P_Keys that it holds, and gives none to a port that was down");
    else if (witness_says_behind(manager))
        status_problem(status, SEVERITY_WARNING, advice,
                       "this member lacks the OpenSM files that were last applied");
}
