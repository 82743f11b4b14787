/* Which table may be answered from. The leader goes by its checks, and the others by its word. */
#include "state.h"

enum {
    /* With the freeze timeout: how long a table outlasts the evidence for it, under a master. */
    LAPSES_AFTER_MS = 5000,
    /* The same while there is no SA to compare with. */
    LONGEST_UNCHECKED_MS = 600000,
};

void trust_agree(struct paths *paths, struct blob *table)
{
    struct trust *trust = &paths->trust;
    if (!held_table_set(&trust->held, table))
        return;
    trust->doubt = (struct error){""};
    trust->disproved = false;
    trust->agreed_at = trust->current_at = clock_ms();
}

void trust_recall(struct paths *paths)
{
    AUTO_BUF struct buf table = {0};
    if (!bridge_read_leased_table(paths->node->config->run_dir, LAPSES_AFTER_MS, &table))
        return;
    struct blob *blob = blob_new(&table);
    trust_agree(paths, blob);
    blob_unref(blob);
}

void trust_doubt(struct paths *paths, const char *why, bool disproved)
{
    struct trust *trust = &paths->trust;
    held_table_set(&trust->held, NULL);
    error_set(&trust->doubt, "%s", why);
    trust->disproved = disproved;
}

void trust_trade(struct paths *paths, const struct lid_trade *trade)
{
    struct buf traded = {0};
    path_table_trade(&paths->trust.held.table, trade, lid_trade_lids(trade, paths->node->self),
                     &traded);
    struct blob *blob = blob_new(&traded);
    held_table_set(&paths->trust.held, blob);
    blob_unref(blob);
}

static void follow_leader(struct paths *paths)
{
    const struct node *node = paths->node;
    const struct heartbeat *leader = node_heartbeat(node, node->is->leader);
    struct blob *held = paths->trust.held.blob, *replicated = replica_blob(paths->replica);
    if (!leader || node_is_leader(node) || node->is->hosts_belong_to == node->self)
        return;
    const struct paths_word *word = &leader->paths;
    if (word->table && word->table == blob_tag(held))
        trust_agree(paths, held);
    else if (word->table && word->table == blob_tag(replicated))
        trust_agree(paths, replicated);
    else if (*word->objection)
        trust_doubt(paths, word->objection, word->disproved);
    else if (!word->told && !held)
        trust_doubt(paths, "the leader does not run with opensm.path_bridge", false);
}

static const char *find_doubt(const struct paths *paths)
{
    const struct node *node = paths->node;
    const struct trust *trust = &paths->trust;
    if (trust->held.table.header->settings != paths->settings.hash)
        return "the table is for other partitions or options, and has yet to catch up";
    if (node->is->smaller_side || node->is->phase == PHASE_ELSEWHERE)
        return "this member is cut off from most of the fabric";
    if (clock_ms() - trust->agreed_at > LONGEST_UNCHECKED_MS)
        return "there has been no SA to compare the table with for ten minutes";
    if (clock_ms() - trust->current_at > LAPSES_AFTER_MS + node->config->health.freeze_timeout)
        return "no leader has confirmed the table lately";
    return NULL;
}

void trust_step(struct paths *paths)
{
    const struct node *node = paths->node;
    if (!paths_enabled(node) || *paths->settings.obstacle.text) {
        trust_doubt(paths, paths->settings.obstacle.text, false);
        return;
    }
    follow_leader(paths);
    const char *doubt = paths->trust.held.blob ? find_doubt(paths) : NULL;
    if (doubt)
        trust_doubt(paths, doubt, false);
    else if (node->is->vacant || node->is->failing_over || leader_is_kept_waiting(paths))
        paths->trust.current_at = clock_ms();
}

void trust_heartbeat(const struct paths *paths, struct heartbeat *heartbeat)
{
    if (!node_is_leader(paths->node) || !paths_enabled(paths->node))
        return;
    heartbeat->paths.told = true;
    heartbeat->paths.table = blob_tag(paths->trust.held.blob);
    heartbeat->paths.disproved = paths->trust.disproved;
    TEXT_COPY(heartbeat->paths.objection, paths->trust.doubt.text);
}
