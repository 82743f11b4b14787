#include "store.h"

enum {
    STANDBY_WAIT_MS = 1500
};

struct job_write {
    struct job_store *store;
    uint64_t loads, changes;
    write_done_fn *done;
    void *context;
};

/* The slow part of publishing or loading, or of both. One runs at a time, so writes that come
 * meanwhile share the next. */
struct conversion {
    struct job_store *store;
    uint64_t loads, changes;
    struct stamp latest;
    json_t *snapshot;     /* NULL unless the table has changes to publish */
    struct blob *arrived; /* NULL unless that is to be loaded */
    struct qos_policy policy;

    struct blob *result;
    struct job_table table;
};

static void end_write(struct write_outcome outcome, void *context)
{
    AUTO_FREE struct job_write *write = context;
    if (write->loads != write->store->loads)
        outcome = (struct write_outcome){.end = WRITE_SUPERSEDED};
    write->done(outcome, write->context);
}

struct blob *job_store_merge(const struct blob *ours, const struct blob *newer)
{
    json_auto_t *our_copy = blob_json(ours), *newer_copy = blob_json(newer);
    return blob_from_json(job_copies_merge(our_copy, newer_copy));
}

static void convert(void *context)
{
    struct conversion *c = context;
    c->result = c->snapshot ? blob_from_json(json_incref(c->snapshot)) : NULL;
    if (!c->arrived)
        return;
    /* Our records win ties, because their times follow our clock. */
    struct blob *ours = c->result;
    c->result = ours ? job_store_merge(c->arrived, ours) : NULL;
    blob_unref(ours);
    json_auto_t *copy = blob_json(c->result ?: c->arrived);
    job_table_load(&c->table, copy);
}

static void await_published_writes(struct job_store *store)
{
    size_t kept = 0;
    LIST_EACH(write, &store->writes) {
        if ((*write)->changes <= store->published)
            replica_await(store->replica, STANDBY_WAIT_MS, end_write, *write);
        else
            store->writes.items[kept++] = *write;
    }
    store->writes.count = kept;
}

static void take_result(struct job_store *store, struct conversion *c)
{
    if (c->result)
        replica_publish(store->replica, store->table.epoch, blob_ref(c->result));
    store->published = c->changes;
    store->published_stamp = c->arrived ? c->table.latest : c->latest;
    await_published_writes(store);
    if (c->arrived)
        job_table_replace(&store->table, &c->table);
    if (store->loading) {
        store->loading = false;
        store->loaded(store->context);
    }
}

static void converted(void *context)
{
    AUTO_FREE struct conversion *c = context;
    struct job_store *store = c->store;
    if (c->loads == store->loads)
        take_result(store, c);
    json_decref(c->snapshot);
    blob_unref(c->arrived);
    blob_unref(c->result);
    job_table_clear(&c->table);
    store->busy = false;
    if (store->loading || store->writes.count)
        job_store_tick(store);
}

void job_store_tick(struct job_store *store)
{
    struct job_table *table = &store->table;
    bool changed = table->changes != store->published;
    if (!store->loading && replica_is_everywhere(store->replica))
        table->horizon = store->published_stamp;
    if (store->busy || (!changed && !store->loading))
        return;
    struct conversion *c = xcalloc(1, sizeof *c);
    *c = (struct conversion){store,
                             store->loads,
                             table->changes,
                             table->latest,
                             changed ? job_table_snapshot(table) : NULL,
                             store->loading ? blob_ref(replica_blob(store->replica)) : NULL,
                             *table->policy,
                             .table.policy = &c->policy};
    store->busy = true;
    store->offload(store->context, convert, converted, c);
}

void job_store_await(struct job_store *store, write_done_fn *done, void *context)
{
    struct job_write write = {store, store->loads, ++store->table.changes, done, context};
    *LIST_ADD(&store->writes) = xmemdup(&write, sizeof write);
    job_store_tick(store);
}

static void supersede_writes(struct job_store *store)
{
    store->loads++;
    LIST_EACH(write, &store->writes)
        end_write((struct write_outcome){0}, *write);
    free(store->writes.items);
    memset(&store->writes, 0, sizeof store->writes);
}

void job_store_load(struct job_store *store)
{
    supersede_writes(store);
    store->loading = true;
    job_store_tick(store);
}

void job_store_drop(struct job_store *store)
{
    supersede_writes(store);
    job_table_clear(&store->table);
    store->loading = false;
    store->published = store->table.changes;
    store->published_stamp = (struct stamp){0};
}
