/* The leader makes a table each time that it has read the fabric back, and keeps comparing it with
 * OpenSM's answers. */
#include "state.h"

enum {
    ROUND_MS = 1000,
    RETRY_AFTER_DIFFERENCE_MS = 10000,
    QUESTIONS_PER_ROUND = 8,
    /* OpenSM forgets a host that has left before its log shows that it is routing. */
    REFUSALS_BELIEVED = 3,
    /* A question to an SA that is busy would only block another of OpenSM's threads. */
    SA_FRESH_MS = 2 * SA_PROBE_GAP_MS,
};

struct round {
    struct paths *paths;
    atomic_bool abort;
    struct path_sources sources;
    struct fabric_map *map;
    struct site_files *site;
    struct blob *tables; /* to make a table from; NULL to check `subject` */
    struct held_table subject;
    bool in_full;
    uint16_t lid;
    int sl;
    struct path_question refused;
    int64_t routed_at;
    struct path_check check;
};

static bool build(struct round *round, struct error *error)
{
    CLEANUP(tables_free) struct fabric_tables tables;
    AUTO_BUF struct buf table = {0};
    if (!tables_decode(round->tables->data, round->tables->size, &tables, error))
        return false;
    struct path_sources sources = round->sources;
    sources.tables = &tables;
    if (!path_table_build(&sources, &table, error))
        return false;
    struct blob *blob = blob_new(&table);
    bool opens = held_table_set(&round->subject, blob);
    blob_unref(blob);
    return opens || FAIL(error, "the table that was made is not sound");
}

static void run_round(void *context)
{
    struct round *round = context;
    const struct path_table *table = &round->subject.table;
    path_questions questions = {0};
    if (round->tables && !build(round, &round->check.difference))
        return;
    if (round->refused.mask)
        *LIST_ADD(&questions) = round->refused;
    if (round->in_full)
        path_questions_of_each_kind(table, &questions);
    path_questions_at_random(table, QUESTIONS_PER_ROUND, &questions);
    round->check =
        path_check(round->sources.port, round->lid, round->sl, table, &questions, &round->abort);
    free(questions.items);
}

static void disagree(struct paths *paths, const struct round *round)
{
    held_table_set(&paths->leader.unproven, round->subject.blob);
    paths->leader.differed++;
    paths->leader.next_round_at = clock_ms() + RETRY_AFTER_DIFFERENCE_MS;
    trust_doubt(paths, round->check.difference.text, true);
}

static void judge(struct paths *paths, const struct round *round)
{
    const struct node *node = paths->node;
    enum path_verdict verdict = round->check.verdict;
    paths->leader.agreed += round->check.compared - (verdict == PATHS_DIFFER);
    if (round->tables)
        held_table_set(&paths->leader.unproven, round->subject.blob);
    if (verdict == PATHS_UNCHECKED)
        return;
    bool refused = verdict == PATHS_REFUSED;
    paths->leader.refused = refused ? round->check.question : (struct path_question){0};
    paths->leader.refusals =
        refused && round->routed_at == node->routed_at ? paths->leader.refusals + 1 : 0;
    if (verdict == PATHS_DIFFER || paths->leader.refusals >= REFUSALS_BELIEVED) {
        disagree(paths, round);
    } else if (verdict == PATHS_AGREE && round->check.compared) {
        held_table_set(&paths->leader.unproven, NULL);
        trust_agree(paths, round->subject.blob);
        replica_publish(paths->replica, node->is->epoch, blob_ref(round->subject.blob));
    } else if (verdict == PATHS_AGREE && round->in_full) {
        trust_doubt(paths, "no two adapters have a path that the table is sure of", true);
    }
}

static void round_done(void *context)
{
    AUTO_FREE struct round *round = context;
    struct paths *paths = round->paths;
    paths->leader.round = NULL;
    paths->leader.next_round_at = clock_ms() + ROUND_MS;
    if (!round->abort && round->subject.blob)
        judge(paths, round);
    else if (!round->abort)
        trust_doubt(paths, round->check.difference.text, true);
    held_table_set(&round->subject, NULL);
    blob_unref(round->tables);
    map_unref(round->map);
    site_files_unref(round->site);
    node_nudge(paths->node);
}

static void prepare_build(struct paths *paths, struct round *round)
{
    struct node *node = paths->node;
    round->tables = blob_ref(replica_blob(replicas_find(node->replicas, "tables")));
    round->sources.map = round->map = map_ref(node->map);
    round->sources.site = round->site = site_files_ref(node->site);
    round->sources.settings = paths->settings;
    for (size_t i = 0; i < node->config->members.count; i++)
        round->sources.members[i] = node->config->members.items[i].port_guid;
    held_table_set(&paths->leader.unproven, NULL);
    paths->leader.must_build = false;
}

bool sa_keeps_waiting(const struct node *node)
{
    return clock_ms() - node->own->sa_answered_at > SA_FRESH_MS;
}

bool leader_is_kept_waiting(const struct paths *paths)
{
    const struct node *node = paths->node;
    return node_is_leader(node) && (paths->leader.round || sa_keeps_waiting(node));
}

static void start_round_if_due(struct paths *paths)
{
    struct node *node = paths->node;
    struct blob *subject = paths->leader.unproven.blob ?: paths->trust.held.blob;
    /* A table lapses in a stall, and is dropped when the option is turned off. */
    paths->leader.must_build |=
        paths->leader.read_back && !subject && !paths->leader.round && !paths->trust.disproved;
    bool due = paths->leader.must_build || (subject && clock_ms() >= paths->leader.next_round_at);
    if (!due || leader_is_kept_waiting(paths) || node->is->failing_over)
        return;
    struct round *round = paths->leader.round = xcalloc(1, sizeof *round);
    *round = (struct round){.paths = paths,
                            .sources.port = node->port,
                            .in_full = paths->leader.must_build || paths->leader.unproven.blob,
                            .lid = node->own->lid,
                            .sl = node->own->sm_sl,
                            .refused = paths->leader.refused,
                            .routed_at = node->routed_at};
    if (paths->leader.must_build) {
        prepare_build(paths, round);
    } else {
        round->subject = paths->leader.unproven.blob ? paths->leader.unproven : paths->trust.held;
        blob_ref(subject);
    }
    loop_offload(node->loop, run_round, round_done, round);
}

static void stand_down(struct paths *paths)
{
    if (paths->leader.round)
        paths->leader.round->abort = true;
    paths->leader.refusals = 0;
    held_table_set(&paths->leader.unproven, NULL);
}

static bool is_for_other_settings(const struct paths *paths)
{
    const struct round *round = paths->leader.round;
    const struct path_header *unproven = paths->leader.unproven.table.header;
    return (round && round->tables && round->sources.settings.hash != paths->settings.hash) ||
           (unproven && unproven->settings != paths->settings.hash);
}

void leader_event(struct paths *paths, enum node_event event)
{
    const struct node *node = paths->node;
    bool leading = node_is_leader(node) && paths_enabled(node) && !node->stopping;
    if (event == NODE_READ_BACK)
        paths->leader.read_back = paths->leader.must_build =
            node->swept_at >= paths->settings_changed_at;
    if (event == NODE_ROUTED || event == NODE_FOLLOWS)
        paths->leader.read_back = paths->leader.must_build = false;
    if (!leading || is_for_other_settings(paths))
        stand_down(paths);
    if (event == NODE_STEPPED && leading && !*paths->settings.obstacle.text)
        start_round_if_due(paths);
}
