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

static bool is_of_another(const struct job *job, const char *scheduler)
{
    const char *own = json_get_text(job->record, "scheduler");
    return *own && !text_equal(own, scheduler);
}

char *job_table_key(const struct job_table *table, const char *id, const char *scheduler)
{
    const struct job *holder = job_table_find(table, id);
    char *renamed = xasprintf("%s.%s", scheduler, id);
    if (*scheduler &&
        (job_table_find(table, renamed) || (holder && is_of_another(holder, scheduler))))
        return renamed;
    free(renamed);
    return xstrdup(id);
}

bool job_is_renamed(const struct job *job)
{
    const char *scheduler = json_get_text(job->record, "scheduler");
    return *scheduler && text_after(text_after(job->id, scheduler) ?: "", ".");
}

/* An override whose class has left the configuration counts for nothing. */
static void classify(const struct job_table *table, struct job *job)
{
    int chosen = qos_class_find(&table->policy->classes, job->override);
    job->class = chosen >= 0
                     ? (size_t)chosen
                     : qos_classify(table->policy, json_get_int(job->record, "gpus"), job->traits);
}

static struct job *job_new(const struct job_table *table, json_t *record)
{
    struct job job = {.record = json_incref(record),
                      .id = json_get_text(record, "id"),
                      .hosts = json_get_text(record, "hosts"),
                      .override = json_get_text(record, "override"),
                      .added = json_get_int(record, "added_ms"),
                      .expires = json_get_int(record, "expires_ms"),
                      .size = json_dumpb(record, NULL, 0, JSON_COMPACT)};
    for (int trait = 0; trait < JOB_TRAITS; trait++)
        job.traits[trait] = json_get_text(record, job_trait_names[trait]);
    classify(table, &job);
    return xmemdup(&job, sizeof job);
}

static void job_free(struct job *job)
{
    if (job)
        json_decref(job->record);
    free(job);
}

static size_t hosts_of(const struct job *job)
{
    return job ? hostlist_count(job->hosts, JOB_HOST_LIMIT) : 0;
}

static size_t size_of(const struct job *job)
{
    return job ? job->size : 0;
}

/* Puts `after`, or NULL for none, in the place of any job with this ID. */
static void exchange(struct job_table *table, const char *id, struct job *after)
{
    struct job *before = job_table_find(table, id);
    size_t at = position(table, id);
    table->changes++;
    if (!before && !after)
        return;
    if (!before) {
        (void)LIST_ADD(table);
        memmove(&table->items[at + 1], &table->items[at], (table->count - 1 - at) * sizeof after);
    }
    if (after)
        table->items[at] = after;
    else
        memmove(&table->items[at], &table->items[at + 1], (--table->count - at) * sizeof after);
    table->text_size += size_of(after) - size_of(before);
    table->host_count += hosts_of(after) - hosts_of(before);
    bool same =
        before && after && before->class == after->class && text_equal(before->hosts, after->hosts);
    if (table->changed && !same)
        table->changed(before, after, table->context);
    job_free(before);
}

/* Above every stamp in the table. */
static json_t *next_stamp(struct job_table *table, int64_t now)
{
    table->latest.counter++;
    table->latest = stamp_join(table->latest, (struct stamp){(int64_t)table->epoch, now});
    return stamp_to_json(table->latest);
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
    return table->text_size + job->size - size_of(old) <= JOB_TABLE_TEXT_LIMIT ||
           FAIL(error, "the table is at its limit of %d bytes", JOB_TABLE_TEXT_LIMIT);
}

bool job_table_put(struct job_table *table, json_t *record, struct error *error)
{
    struct job *old = job_table_find(table, json_get_text(record, "id"));
    int64_t now = json_get_int(record, "added_ms");
    if (!check_class(table, json_get_text(record, "override"), error))
        return false;
    if (old)
        json_object_set_new(record, "added_ms", json_integer(old->added));
    if (old && *old->override && !json_object_get(record, "override"))
        json_object_set_new(record, "override", json_string(old->override));
    json_object_set_new(record, "stamp", next_stamp(table, now));
    struct job *job = job_new(table, record);
    bool fits = check_room(table, job, old, error);
    if (fits)
        exchange(table, job->id, job);
    else
        job_free(job);
    return fits;
}

/* Takes over `stamp`. */
static bool remove_job(struct job_table *table, const char *id, json_t *stamp)
{
    bool present = job_table_find(table, id);
    json_auto_t *removal = json_pack("{ss so}", "id", id, "stamp", stamp);
    table->removals = table->removals ?: json_array();
    job_removals_add(table->removals, removal);
    exchange(table, id, NULL);
    return present;
}

bool job_table_remove(struct job_table *table, const char *id, int64_t now)
{
    return remove_job(table, id, next_stamp(table, now));
}

bool job_table_override(struct job_table *table, const char *id, const char *class, int64_t now,
                        struct error *error)
{
    struct job *job = job_table_find(table, id);
    if (!job)
        return FAIL(error, "there is no job %s", id);
    if (!check_class(table, class, error))
        return false;
    json_auto_t *record = json_copy(job->record);
    if (*class)
        json_object_set_new(record, "override", json_string(class));
    else
        json_object_del(record, "override");
    json_object_set_new(record, "stamp", next_stamp(table, now));
    exchange(table, id, job_new(table, record));
    return true;
}

/* The removal has the job's own stamp, so that it spares a later report to another leader. */
size_t job_table_expire(struct job_table *table, int64_t now)
{
    size_t count = 0;
    for (size_t at = table->count; at-- > 0;) {
        const struct job *job = table->items[at];
        if (job->expires <= now)
            count += remove_job(table, job->id, stamp_to_json(stamp_read(job->record, "stamp")));
    }
    return count;
}

size_t job_table_prune(struct job_table *table, const char *source, const char *scheduler,
                       const json_t *running, int64_t now, int64_t grace_ms)
{
    size_t count = 0;
    for (size_t at = table->count; at-- > 0;) {
        const struct job *job = table->items[at];
        if (text_equal(json_get_text(job->record, "source"), source) &&
            !is_of_another(job, scheduler) && job->added < now - grace_ms &&
            !json_object_get(running, job->id))
            count += job_table_remove(table, job->id, now);
    }
    return count;
}

void job_table_shift(struct job_table *table, int64_t ms)
{
    LIST_EACH(job, table) {
        json_auto_t *record = json_copy((*job)->record);
        json_object_set_new(record, "added_ms", json_integer((*job)->added + ms));
        json_object_set_new(record, "expires_ms", json_integer((*job)->expires + ms));
        exchange(table, (*job)->id, job_new(table, record));
    }
}

json_t *job_table_snapshot(struct job_table *table)
{
    json_t *jobs = json_array();
    LIST_EACH(job, table)
        json_array_append(jobs, (*job)->record);
    json_t *copy = job_copy_pack(jobs, table->removals, table->horizon);
    json_decref(table->removals);
    table->removals = json_copy(json_object_get(copy, "removals"));
    return copy;
}

void job_table_reclassify(struct job_table *table)
{
    LIST_EACH(job, table)
        classify(table, *job);
}

void job_table_load(struct job_table *table, const json_t *copy)
{
    table->latest = table->horizon = stamp_read(copy, "horizon");
    table->removals = json_copy(json_object_get(copy, "removals"));
    JSON_EACH(record, table->removals)
        table->latest = stamp_join(table->latest, stamp_read(record, "stamp"));
    JSON_EACH(record, json_object_get(copy, "jobs")) {
        const char *id = json_get_text(record, "id");
        if (!job_id_check(id, NULL) || job_table_find(table, id))
            continue;
        table->latest = stamp_join(table->latest, stamp_read(record, "stamp"));
        exchange(table, id, job_new(table, record));
    }
}

void job_table_replace(struct job_table *table, struct job_table *other)
{
    job_table_clear(table);
    memcpy(table, other, offsetof(struct job_table, policy));
    memset(other, 0, offsetof(struct job_table, policy));
    job_table_reclassify(table);
}

void job_table_clear(struct job_table *table)
{
    LIST_EACH(job, table)
        job_free(*job);
    free(table->items);
    json_decref(table->removals);
    memset(table, 0, offsetof(struct job_table, policy));
}
