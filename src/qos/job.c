/* From a scheduler's report to a job's record. */
#include "smwarden/base/hostlist.h"
#include "smwarden/base/text.h"
#include "smwarden/qos/jobs.h"

#define REQUEST_FIELDS                                                                      \
    "id, gpus, hosts, kind, partition, qos, account, namespace, queue, source, scheduler, " \
    "ttl_seconds, held, placed_gpus, undersized, unsized, class"

bool job_id_check(const char *id, struct error *error)
{
    return text_is_name(id, JOB_ID_LONGEST) ||
           FAIL(error,
                "a job's ID is 1 to %d letters, digits, '.', '_' or '-', and starts with a "
                "letter or digit",
                JOB_ID_LONGEST);
}

static bool check_fields(const json_t *request, struct error *error)
{
    const char *key;
    json_t *value;
    if (!json_is_object(request))
        return FAIL(error, "a job must be a JSON object");
    json_object_foreach((json_t *)request, key, value) {
        char word[80];
        snprintf(word, sizeof word, " %.64s,", key);
        if (strchr(key, ' ') || !strstr(" " REQUEST_FIELDS ",", word))
            return FAIL(error, "a job has no field \"%.64s\"; it has " REQUEST_FIELDS, key);
    }
    return true;
}

/* Sets the record's `field`, unless the text is empty. */
static bool read_text(const json_t *request, const char *key, size_t longest, json_t *record,
                      const char *field, struct error *error)
{
    const json_t *value = json_object_get(request, key);
    if (value && !json_is_null(value) &&
        (!json_is_string(value) || json_string_length(value) > longest))
        return FAIL(error, "%s must be text of at most %zu bytes", key, longest);
    if (json_string_length(value))
        json_object_set_new(record, field, json_text(json_string_value(value)));
    return true;
}

static bool read_number(const json_t *request, const char *key, int64_t low, int64_t high,
                        int64_t *number, struct error *error)
{
    const json_t *value = json_object_get(request, key);
    if (!value)
        return true;
    *number = json_integer_value(value);
    return (json_is_integer(value) && *number >= low && *number <= high) ||
           FAIL(error, "%s must be a whole number from %" PRId64 " to %" PRId64, key, low, high);
}

/* `hosts` is a hostlist or an array of them. */
static size_t part_count(const json_t *hosts)
{
    return json_is_array(hosts) ? json_array_size(hosts) : 1;
}

static const char *part_text(const json_t *hosts, size_t index)
{
    return json_string_value(json_is_array(hosts) ? json_array_get(hosts, index) : hosts);
}

size_t job_reports_count_hosts(const json_t *reports)
{
    size_t count = 0;
    JSON_EACH(report, reports) {
        const json_t *hosts = json_object_get(report, "hosts");
        for (size_t i = 0; i < part_count(hosts); i++)
            count += hostlist_count(part_text(hosts, i) ?: "", JOB_HOST_LIMIT);
    }
    return MIN(count, JOB_TABLE_HOST_LIMIT + 1);
}

static bool read_hosts(const json_t *value, struct buf *out, struct error *error)
{
    AUTO_HOSTLIST struct hostlist hosts = {0};
    for (size_t i = 0; i < part_count(value); i++) {
        const char *text = part_text(value, i);
        if (!text)
            return FAIL(error, "hosts must be a hostlist such as \"gpu[001-128]\", or an array");
        if (!hostlist_expand(text, JOB_HOST_LIMIT, &hosts, error))
            return FAIL(error, "hosts: %s", error->text);
    }
    if (!hosts.count)
        return FAIL(error, "hosts names no host");
    hostlist_compress(&hosts, out);
    return out->size <= JOB_HOSTS_TEXT_LIMIT ||
           FAIL(error, "hosts takes more than %d bytes as a hostlist", JOB_HOSTS_TEXT_LIMIT);
}

static bool check_held(const json_t *held, struct error *error)
{
    const char *sl;
    const json_t *count;
    uint64_t number;
    bool is_sound = json_is_object(held);
    json_object_foreach((json_t *)held, sl, count)
        is_sound &= json_integer_value(count) > 0 && json_integer_value(count) <= JOB_GPU_LIMIT &&
                    (text_equal(sl, JOB_NO_SL) ||
                     (strlen(sl) <= 2 && text_to_u64(sl, &number) && number < JOB_SLS));
    return is_sound ||
           FAIL(error, "held must give a count of Pods for each SL, or for \"" JOB_NO_SL "\"");
}

/* What the scheduler has seen of the job, as opposed to what that declares. */
static bool read_findings(const json_t *request, json_t *record, struct error *error)
{
    json_t *held = json_object_get(request, "held");
    int64_t placed = -1;
    if ((held && !check_held(held, error)) ||
        !read_number(request, "placed_gpus", 0, JOB_GPU_LIMIT, &placed, error))
        return false;
    json_object_set_new(record, "held", json_copy(held));
    if (placed >= 0)
        json_object_set_new(record, "placed_gpus", json_integer(placed));
    if (json_get_bool(request, "undersized"))
        json_object_set(record, "undersized", json_true());
    return read_text(request, "unsized", JOB_UNSIZED_LONGEST, record, "unsized", error);
}

int64_t job_count_miscolored(const json_t *record, int sl, int sl_mask)
{
    const char *held;
    const json_t *count;
    uint64_t number;
    int64_t pods = 0;
    json_object_foreach(json_object_get(record, "held"), held, count)
        if (!text_to_u64(held, &number) || ((int)number ^ sl) & sl_mask)
            pods += json_integer_value(count);
    return pods;
}

char *job_report_id(const json_t *report)
{
    const json_t *given = json_object_get(report, "id");
    return json_is_integer(given) ? xasprintf("%lld", json_integer_value(given))
                                  : xstrdup(json_get_text(report, "id"));
}

json_t *job_from_request(const json_t *request, int64_t now, int64_t default_ttl_ms,
                         struct error *error)
{
    AUTO_FREE char *id = job_report_id(request);
    AUTO_BUF struct buf hosts = {0};
    int64_t gpus = 0, ttl = 0;
    if (!check_fields(request, error) || !job_id_check(id, error) ||
        !read_number(request, "gpus", 0, JOB_GPU_LIMIT, &gpus, error) ||
        !read_number(request, "ttl_seconds", 1, JOB_TTL_LIMIT_SECONDS, &ttl, error) ||
        !read_hosts(json_object_get(request, "hosts"), &hosts, error))
        return NULL;
    int64_t ttl_ms = ttl * 1000 ?: MIN(default_ttl_ms, JOB_TTL_LIMIT_SECONDS * INT64_C(1000));
    json_auto_t *record = json_pack("{ss sI so sI sI}", "id", id, "gpus", (json_int_t)gpus, "hosts",
                                    json_text(hosts.data), "added_ms", (json_int_t)now,
                                    "expires_ms", (json_int_t)now + ttl_ms);
    for (const char *const *name = job_trait_names; name < job_trait_names + JOB_TRAITS; name++)
        if (!read_text(request, *name, JOB_TRAIT_LONGEST, record, *name, error))
            return NULL;
    if (!read_text(request, "source", JOB_TRAIT_LONGEST, record, "source", error) ||
        !read_text(request, "scheduler", JOB_SCHEDULER_LONGEST, record, "scheduler", error) ||
        !read_findings(request, record, error) ||
        !read_text(request, "class", QOS_NAME_LONGEST, record, "override", error))
        return NULL;
    return json_incref(record);
}
