/* The leader makes a table each time that it has read the fabric back, and keeps comparing it with
 * OpenSM's answers. */
#include "state.h"

enum {
    CHECK_GAP_MS = 1000,
    RETRY_AFTER_DIFFERENCE_MS = 10000,
    QUESTIONS_PER_CHECK = 8,
    /* OpenSM forgets a host that has left before its log shows that it is routing. */
    REFUSALS_BELIEVED = 3,
    /* A question to an SA that is busy would only block another of OpenSM's threads. */
    SA_FRESH_MS = 2 * SA_PROBE_GAP_MS,
};

struct checking {
    struct run run;
    struct path_settings settings;
    bool builds; /* `subject`, before it is checked */
    struct blob *subject;
    bool in_full;
    uint16_t lid;
    int sl;
    struct path_question refused;
    int64_t routed_at;
    struct path_check check;
};

static bool build(struct checking *job, struct error *error)
{
    const struct inputs *in = &job->run.in;
    struct path_sources sources = {.port = in->port,
                                   .map = in->map,
                                   .site = in->site,
                                   .tables = tables_in(&in->copies),
                                   .settings = job->settings};
    AUTO_BUF struct buf table = {0};
    for (size_t i = 0; i < in->config->members.count; i++)
        sources.members[i] = in->config->members.items[i].port_guid;
    return path_table_build(&sources, &table, error) &&
           ((job->subject = table_new(&table)) ||
            FAIL(error, "the table that was made is not sound"));
}

static void build_and_check(void *context)
{
    struct checking *job = context;
    path_questions questions = {0};
    if (job->builds && !build(job, &job->check.difference))
        return;
    const struct path_table *table = table_of(job->subject);
    if (job->refused.mask)
        *LIST_ADD(&questions) = job->refused;
    if (job->in_full)
        path_questions_of_each_kind(table, &questions);
    path_questions_at_random(table, QUESTIONS_PER_CHECK, &questions);
    job->check =
        path_check(job->run.in.port, job->lid, job->sl, table, &questions, &job->run.cancelled);
    free(questions.items);
}

static void disagree(struct paths *paths, const struct checking *job)
{
    blob_replace(&paths->leader.unproven, blob_ref(job->subject));
    paths->leader.differed++;
    paths->leader.next_check_at = clock_ms() + RETRY_AFTER_DIFFERENCE_MS;
    table_doubt(paths, job->check.difference.text, true);
}

static void judge(struct paths *paths, const struct checking *job)
{
    const struct node *node = paths->node;
    enum path_verdict verdict = job->check.verdict;
    paths->leader.agreed += job->check.compared - (verdict == PATHS_DIFFER);
    if (job->builds)
        blob_replace(&paths->leader.unproven, blob_ref(job->subject));
    if (verdict == PATHS_UNCHECKED)
        return;
    bool refused = verdict == PATHS_REFUSED;
    paths->leader.refused = refused ? job->check.question : (struct path_question){0};
    paths->leader.refusals =
        refused && job->routed_at == node->routed_at ? paths->leader.refusals + 1 : 0;
    if (verdict == PATHS_DIFFER || paths->leader.refusals >= REFUSALS_BELIEVED) {
        disagree(paths, job);
    } else if (verdict == PATHS_AGREE && job->check.compared) {
        blob_release(&paths->leader.unproven);
        table_agree(paths, job->subject);
        replica_publish(paths->replica, node->state->epoch, blob_ref(job->subject));
    } else if (verdict == PATHS_AGREE && job->in_full) {
        table_doubt(paths, "no two adapters have a path that the table is sure of", true);
    }
}

static void checked(void *context)
{
    struct checking *job = context;
    struct paths *paths = job->run.owner;
    paths->leader.next_check_at = clock_ms() + CHECK_GAP_MS;
    if (!job->run.cancelled && job->subject)
        judge(paths, job);
    else if (!job->run.cancelled)
        table_doubt(paths, job->check.difference.text, true);
    blob_unref(job->subject);
    node_nudge(paths->node);
}

bool sa_keeps_waiting(const struct node *node)
{
    return clock_ms() - node->own->sa_answered_at > SA_FRESH_MS;
}

bool leader_is_kept_waiting(const struct paths *paths)
{
    const struct node *node = paths->node;
    return node_is_leader(node) &&
           (runner_is_busy(&paths->leader.runner) || sa_keeps_waiting(node));
}

static void check_if_due(struct paths *paths)
{
    const struct node *node = paths->node;
    struct blob *subject = paths->leader.unproven ?: paths->held;
    /* A table lapses in a stall, and is dropped when the option is turned off. */
    paths->leader.must_build |= paths->leader.read_back && !subject &&
                                !runner_is_busy(&paths->leader.runner) && !paths->trust.disproved;
    bool due = paths->leader.must_build || (subject && clock_ms() >= paths->leader.next_check_at);
    if (!due || leader_is_kept_waiting(paths) || node->state->failing_over)
        return;
    bool builds = paths->leader.must_build;
    struct checking job = {.settings = paths->settings,
                           .builds = builds,
                           .subject = builds ? NULL : blob_ref(subject),
                           .in_full = builds || paths->leader.unproven,
                           .lid = node->own->lid,
                           .sl = node->own->sm_sl,
                           .refused = paths->leader.refused,
                           .routed_at = node->routed_at};
    if (builds)
        blob_release(&paths->leader.unproven);
    paths->leader.must_build = false;
    RUN(paths, leader.runner, build_and_check, checked, job);
}

static void stand_down(struct paths *paths)
{
    runner_cancel(&paths->leader.runner);
    paths->leader.refusals = 0;
    blob_release(&paths->leader.unproven);
}

static bool is_for_other_settings(const struct paths *paths)
{
    const struct checking *job = runner_job(&paths->leader.runner);
    const struct path_table *unproven = table_of(paths->leader.unproven);
    return (job && job->builds && job->settings.hash != paths->settings.hash) ||
           (unproven && unproven->header->settings != paths->settings.hash);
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
        check_if_due(paths);
}
