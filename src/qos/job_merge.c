#include "smwarden/qos/job_merge.h"

json_t *stamp_to_json(struct stamp stamp)
{
    return json_pack("[II]", (json_int_t)stamp.epoch, (json_int_t)stamp.counter);
}

struct stamp stamp_read(const json_t *object, const char *key)
{
    const json_t *pair = json_object_get(object, key);
    return (struct stamp){json_integer_value(json_array_get(pair, 0)),
                          json_integer_value(json_array_get(pair, 1))};
}

struct stamp stamp_join(struct stamp a, struct stamp b)
{
    return (struct stamp){MAX(a.epoch, b.epoch), MAX(a.counter, b.counter)};
}

static int compare_stamps(const json_t *first, const json_t *second)
{
    struct stamp a = stamp_read(first, "stamp"), b = stamp_read(second, "stamp");
    return (a.epoch > b.epoch) - (a.epoch < b.epoch)
               ?: (a.counter > b.counter) - (a.counter < b.counter);
}

/* Both parts count: a member that has lost its disk writes in an old epoch, but at a new time. */
static bool is_within(const json_t *record, struct stamp horizon)
{
    struct stamp stamp = stamp_read(record, "stamp");
    return stamp.epoch <= horizon.epoch && stamp.counter <= horizon.counter;
}

static const char *id_of(const json_t *record)
{
    return json_get_text(record, "id");
}

void job_removals_add(json_t *removals, json_t *removal)
{
    size_t low = 0, high = json_array_size(removals);
    while (low < high) {
        size_t middle = (low + high) / 2;
        const json_t *other = json_array_get(removals, middle);
        int order = compare_stamps(other, removal) ?: strcmp(id_of(other), id_of(removal));
        if (order == 0)
            return;
        if (order < 0)
            low = middle + 1;
        else
            high = middle;
    }
    json_array_insert(removals, low, removal);
}

json_t *job_copy_pack(json_t *jobs, const json_t *removals, struct stamp horizon)
{
    json_t *kept = json_array();
    JSON_EACH(removal, removals)
        if (removal_index + JOB_REMOVAL_LIMIT >= json_array_size(removals) &&
            !is_within(removal, horizon))
            json_array_append(kept, removal);
    return json_pack("{si so so so}", "format", 1, "jobs", jobs, "removals", kept, "horizon",
                     stamp_to_json(horizon));
}

/* Of several with one ID, the last. */
static json_t *by_id(const json_t *records)
{
    json_t *object = json_object();
    JSON_EACH(record, records)
        json_object_set(object, id_of(record), record);
    return object;
}

struct side {
    json_t *jobs; /* by ID */
    struct stamp horizon;
};

static struct side side_of(const json_t *copy)
{
    return (struct side){by_id(json_object_get(copy, "jobs")), stamp_read(copy, "horizon")};
}

/* Appends the jobs of `side` that nothing beats. One that `other` has seen, and lacks, was removed
 * there. */
static void add_winners(json_t *winners, struct side side, struct side other, const json_t *removed,
                        bool wins_ties)
{
    const char *id;
    json_t *job;
    json_object_foreach(side.jobs, id, job) {
        const json_t *rival = json_object_get(other.jobs, id);
        const json_t *removal = json_object_get(removed, id);
        if (removal && compare_stamps(removal, job) >= 0)
            continue;
        if (rival ? compare_stamps(job, rival) + wins_ties > 0 : !is_within(job, other.horizon))
            json_array_append(winners, job);
    }
}

json_t *job_copies_merge(const json_t *our_copy, const json_t *newer_copy)
{
    struct side ours = side_of(our_copy), newer = side_of(newer_copy);
    json_auto_t *removals = json_copy(json_object_get(newer_copy, "removals"));
    json_t *jobs = json_array();
    JSON_EACH(removal, json_object_get(our_copy, "removals"))
        job_removals_add(removals, removal);
    json_auto_t *removed = by_id(removals);
    add_winners(jobs, newer, ours, removed, true);
    add_winners(jobs, ours, newer, removed, false);
    json_decref(ours.jobs);
    json_decref(newer.jobs);
    return job_copy_pack(jobs, removals, stamp_join(ours.horizon, newer.horizon));
}
