/* Holds the table that trust.h trusts. */
#include "smwarden/fabric/lid_trade.h"
#include "state.h"

bool table_decode(struct blob *blob, struct error *error)
{
    blob->free_value = free;
    blob->value = xcalloc(1, sizeof(struct path_table));
    return path_table_open(blob->data, blob->size, blob->value) ||
           FAIL(error, "it is no path table");
}

struct blob *table_new(struct buf *bytes)
{
    AUTO_BLOB struct blob *blob = blob_new(bytes);
    return table_decode(blob, NULL) ? blob_ref(blob) : NULL;
}

static struct table_id id_of(const struct blob *table)
{
    return (struct table_id){blob_tag(table), table ? table_of(table)->header->settings : 0};
}

void table_agree(struct paths *paths, struct blob *table)
{
    trust_agree(&paths->trust, id_of(table), clock_ms());
    blob_replace(&paths->held, blob_ref(table));
}

void table_doubt(struct paths *paths, const char *why, bool disproved)
{
    trust_doubt(&paths->trust, why, disproved);
    blob_release(&paths->held);
}

void table_recall(struct paths *paths)
{
    AUTO_BUF struct buf bytes = {0};
    AUTO_BLOB struct blob *table =
        bridge_read_leased_table(paths->node->config->run_dir, TRUST_LAPSES_MS, &bytes)
            ? table_new(&bytes)
            : NULL;
    table_agree(paths, table);
}

void table_trade(struct paths *paths, const struct lid_trade *trade)
{
    struct buf traded = {0};
    path_table_trade(table_of(paths->held), trade, lid_trade_lids(trade, paths->node->self),
                     &traded);
    blob_replace(&paths->held, table_new(&traded));
    paths->trust.table = id_of(paths->held);
}

void table_step(struct paths *paths)
{
    const struct node *node = paths->node;
    if (!paths_enabled(node) || *paths->settings.obstacle.text) {
        table_doubt(paths, paths->settings.obstacle.text, false);
        return;
    }
    const struct heartbeat *leader = node_heartbeat(node, node->state->leader);
    bool follows = leader && !node_is_leader(node) && node->state->hosts_belong_to != node->self;
    struct trust_facts facts = {.now = clock_ms(),
                                .freeze_timeout = node->config->health.freeze_timeout,
                                .settings = paths->settings.hash,
                                .leader = follows ? &leader->paths : NULL,
                                .replicated = id_of(replica_blob(paths->replica)),
                                .is_cut_off = node->state->smaller_side ||
                                              node->state->phase == PHASE_ELSEWHERE,
                                .cannot_check = node->state->vacant || node->state->failing_over ||
                                                leader_is_kept_waiting(paths)};
    trust_step(&paths->trust, &facts);
    if (paths->trust.table.tag != blob_tag(paths->held))
        blob_replace(&paths->held,
                     paths->trust.table.tag ? blob_ref(replica_blob(paths->replica)) : NULL);
}
