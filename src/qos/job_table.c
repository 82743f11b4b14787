#include "smwarden/base/hostlist.h"
#include "smwarden/base/text.h"
#include "smwarden/qos/jobs.h"

/* Where the job with this ID is, or belongs. */
static size_t position(const struct job_table *table, const char *id)
{
    size_t low = 0, high = table->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (strverscmp(table->items[middle]->id, id) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

struct job *job_table_find(const struct job_table *table, const char *id)
{
    size_t at = position(table, id);
    return at < table->count && text_equal(table->items[at]->id, id) ? table->items[at] : NULL;
}

/* An override whose class has left the configuration counts for nothing. */
static void classify(const struct job_table *table, struct job *job)
{
    int chosen = qos_class_find(&table->policy->classes, job->override);
    job->class = chosen >= 0
                     ? (size_t)chosen
                     : qos_classify(table->policy, job->gpus, (const char *const *)job->traits);
}

static void store(struct job *job)
{
    json_auto_t *object = job_to_json(job);
    struct buf text = {0};
    json_write(&text, object);
    free(job->stored);
    job->stored = buf_take(&text);
}

static void tell(const struct job_table *table, const struct job *before, const struct job *after)
{
    bool same =
        before && after && before->class == after->class && text_equal(before->hosts, after->hosts);
    if (table->changed && !same)
        table->changed(before, after, table->context);
}

static size_t hosts_of(const struct job *job)
{
    return job ? hostlist_count(job->hosts, JOB_HOST_LIMIT) : 0;
}

/* Keeps the sums as `before` gives way to `after`. Either may be NULL. */
static void account(struct job_table *table, const struct job *before, const struct job *after)
{
    table->text_size += (after ? strlen(after->stored) : 0) - (before ? strlen(before->stored) : 0);
    table->host_count += hosts_of(after) - hosts_of(before);
}

static void insert(struct job_table *table, struct job *job)
{
    size_t at = position(table, job->id);
    (void)LIST_ADD(table);
    memmove(&table->items[at + 1], &table->items[at], (table->count - 1 - at) * sizeof job);
    table->items[at] = job;
    account(table, NULL, job);
}

static bool check_class(const struct job_table *table, const char *class, struct error *error)
{
    return !*class || qos_class_find(&table->policy->classes, class) >= 0 ||
           FAIL(error, "there is no class \"%s\"", class);
}

static bool check_room(const struct job_table *table, const struct job *job, const struct job *old,
                       struct error *error)
{
    bool ordinary = job->class == table->policy->classes.fallback;
    const char *why = ordinary ? " for the default class, which this job gets anyway" : "";
    size_t jobs = ordinary ? JOB_DEFAULT_CLASS_LIMIT : JOB_LIMIT;
    size_t hosts = ordinary ? JOB_DEFAULT_CLASS_HOST_LIMIT : JOB_TABLE_HOST_LIMIT;
    if (!old && table->count >= jobs)
        return FAIL(error, "the table is at its limit of %zu jobs%s", jobs, why);
    if (hosts_of(job) > hosts_of(old) && table->host_count + hosts_of(job) - hosts_of(old) > hosts)
        return FAIL(error, "the table is at its limit of %zu hosts%s", hosts, why);
    size_t size = table->text_size + strlen(job->stored) - (old ? strlen(old->stored) : 0);
    return size <= JOB_TABLE_TEXT_LIMIT ||
           FAIL(error, "the table is at its limit of %d bytes", JOB_TABLE_TEXT_LIMIT);
}

bool job_table_put(struct job_table *table, struct job *job, struct error *error)
{
    struct job *old = job_table_find(table, job->id);
    bool known_class = check_class(table, job->override, error);
    if (old)
        job->added = old->added;
    if (old && !*job->override)
        TEXT_COPY(job->override, old->override);
    classify(table, job);
    store(job);
    if (!known_class || !check_room(table, job, old, error)) {
        job_free(job);
        return false;
    }
    if (old) {
        table->items[position(table, job->id)] = job;
        account(table, old, job);
    } else {
        insert(table, job);
    }
    tell(table, old, job);
    job_free(old);
    return true;
}

static void remove_at(struct job_table *table, size_t at)
{
    struct job *job = table->items[at];
    memmove(&table->items[at], &table->items[at + 1], (--table->count - at) * sizeof job);
    account(table, job, NULL);
    tell(table, job, NULL);
    job_free(job);
}

bool job_table_remove(struct job_table *table, const char *id)
{
    if (!job_table_find(table, id))
        return false;
    remove_at(table, position(table, id));
    return true;
}

bool job_table_override(struct job_table *table, const char *id, const char *class,
                        struct error *error)
{
    struct job *job = job_table_find(table, id);
    if (!job)
        return FAIL(error, "there is no job %s", id);
    if (!check_class(table, class, error))
        return false;
    struct job before = *job;
    TEXT_COPY(job->override, class);
    classify(table, job);
    tell(table, &before, job);
    table->text_size -= strlen(job->stored);
    store(job);
    table->text_size += strlen(job->stored);
    return true;
}

size_t job_table_expire(struct job_table *table, int64_t now)
{
    size_t before = table->count;
    for (size_t at = table->count; at-- > 0;)
        if (table->items[at]->expires <= now)
            remove_at(table, at);
    return before - table->count;
}

size_t job_table_prune(struct job_table *table, const char *source, const json_t *running,
                       int64_t before)
{
    size_t count = table->count;
    for (size_t at = table->count; at-- > 0;) {
        const struct job *job = table->items[at];
        if (text_equal(job->source, source) && job->added < before &&
            !json_object_get(running, job->id))
            remove_at(table, at);
    }
    return count - table->count;
}

void job_table_shift(struct job_table *table, int64_t ms)
{
    table->text_size = 0;
    LIST_EACH(job, table) {
        (*job)->added += ms;
        (*job)->expires += ms;
        store(*job);
        table->text_size += strlen((*job)->stored);
    }
}

void job_table_reclassify(struct job_table *table)
{
    LIST_EACH(job, table)
        classify(table, *job);
}

void job_table_write(const struct job_table *table, struct buf *out)
{
    buf_puts(out, "[");
    for (size_t i = 0; i < table->count; i++) {
        buf_puts(out, i ? ",\n" : "\n");
        buf_puts(out, table->items[i]->stored);
    }
    buf_puts(out, "]");
}

void job_table_load(struct job_table *table, const json_t *list)
{
    size_t index;
    json_t *item;
    json_array_foreach(list, index, item) {
        const char *id = json_get_text(item, "id");
        if (!job_id_check(id, NULL) || job_table_find(table, id))
            continue;
        struct job *job = xcalloc(1, sizeof *job);
        *job = (struct job){.id = xstrdup(id),
                            .hosts = xstrdup(json_get_text(item, "hosts")),
                            .source = xstrdup(json_get_text(item, "source")),
                            .gpus = json_get_int(item, "gpus"),
                            .added = json_get_int(item, "added_ms"),
                            .expires = json_get_int(item, "expires_ms")};
        for (int trait = 0; trait < JOB_TRAITS; trait++)
            job->traits[trait] = xstrdup(json_get_text(item, job_trait_names[trait]));
        TEXT_COPY(job->override, json_get_text(item, "override"));
        classify(table, job);
        store(job);
        insert(table, job);
    }
}

void job_table_clear(struct job_table *table)
{
    LIST_EACH(job, table)
        job_free(*job);
    free(table->items);
    table->items = NULL;
    table->count = table->capacity = table->text_size = table->host_count = 0;
}
