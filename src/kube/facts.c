#include "smwarden/kube/facts.h"

#include "smwarden/kube/kinds.h"
#include "smwarden/kube/object.h"
#include "smwarden/qos/jobs.h"

/* A whole number, or a quantity such as "8" or "1k". Bounded, so that products cannot overflow. */
static int64_t count_of(const json_t *value, int64_t otherwise)
{
    if (!json_is_integer(value) && !json_is_string(value))
        return otherwise;
    char *suffix = "";
    int64_t count = json_is_integer(value) ? json_integer_value(value)
                                           : strtoll(json_string_value(value), &suffix, 10);
    count = MIN(MAX(count, 0), JOB_GPU_LIMIT);
    return text_equal(suffix, "k") ? MIN(count * 1000, JOB_GPU_LIMIT) : count;
}

int64_t facts_times(int64_t count, int64_t gpus)
{
    return MIN(count * MIN(gpus, JOB_GPU_LIMIT), JOB_GPU_LIMIT);
}

static int64_t gpus_among(const json_t *resources, const word_list *names)
{
    int64_t gpus = 0;
    LIST_EACH(name, names)
        gpus += count_of(json_object_get(resources, *name), 0);
    return gpus;
}

/* A template has only the limit, from which a Pod's request is filled in. */
static int64_t container_gpus(const json_t *container, const word_list *names)
{
    return gpus_among(object_at(container, "resources.limits"), names)
               ?: gpus_among(object_at(container, "resources.requests"), names);
}

/* Of a Pod or a template. Init containers run one at a time, except sidecars. */
static int64_t pod_gpus(const json_t *pod, const word_list *names)
{
    int64_t together = 0, alone = 0;
    JSON_EACH(container, object_at(pod, "spec.containers"))
        together += container_gpus(container, names);
    JSON_EACH(container, object_at(pod, "spec.initContainers")) {
        if (text_equal(json_get_text(container, "restartPolicy"), "Always"))
            together += container_gpus(container, names);
        else
            alone = MAX(alone, container_gpus(container, names));
    }
    return MIN(MAX(together, alone), JOB_GPU_LIMIT);
}

json_t *facts_shape(const json_t *pod, const char *namespace, const struct kube_options *options)
{
    json_t *shape = json_pack("{sI}", "gpus", (json_int_t)pod_gpus(pod, &options->gpu_resources));
    JSON_EACH(entry, object_at(pod, "spec.resourceClaims"))
        json_array_append_new(object_ensure(shape, "claims", json_array()),
                              kinds_device_claim(entry, namespace));
    return shape;
}

static bool is_gpu_class(const char *name, const word_list *names)
{
    LIST_EACH(known, names)
        if (text_equal(*known, name))
            return true;
    return false;
}

/* Of several choices, the first is the one that the job wants. */
static json_t *claim_facts(const json_t *claim, const word_list *names)
{
    const json_t *spec = object_at(claim, "spec.spec") ?: object_at(claim, "spec");
    int64_t gpus = 0;
    JSON_EACH(request, object_at(spec, "devices.requests")) {
        const json_t *wanted = json_object_get(request, "exactly")
                                   ?: json_array_get(json_object_get(request, "firstAvailable"), 0)
                                          ?: request;
        if (!is_gpu_class(json_get_text(wanted, "deviceClassName"), names))
            continue;
        if (text_equal(json_get_text(wanted, "allocationMode"), "All"))
            return json_pack("{si}", "gpus", -1);
        gpus += count_of(json_object_get(wanted, "count"), 1);
    }
    return json_pack("{sI}", "gpus", (json_int_t)MIN(gpus, JOB_GPU_LIMIT));
}

/* What the object has at the path that the table gives under `key`, or at the first of several. */
static const json_t *field(const json_t *object, const json_t *row, const char *key)
{
    AUTO_FREE char *paths = xstrdup(json_get_text(row, key));
    const json_t *value = NULL;
    for (char *rest = paths; rest && *rest && !value;)
        value = object_at(object, strsep(&rest, "|"));
    return value;
}

static int64_t count_pods(const json_t *item, const json_t *row)
{
    if (json_is_true(field(item, row, "suspended")))
        return 0;
    int64_t count =
        count_of(field(item, row, "count"), 1) - count_of(json_object_get(row, "less"), 0);
    count = MAX(count, count_of(field(item, row, "least"), 0));
    count = MIN(count, count_of(field(item, row, "most"), count));
    return facts_times(count, count_of(field(item, row, "times"), 1));
}

/* `each` leads to a list or a map. */
static json_t *list_items(const json_t *object, const json_t *row)
{
    if (!json_object_get(row, "each"))
        return json_pack("[O]", object);
    json_t *found = (json_t *)field(object, row, "each"), *items = json_array(), *item;
    const char *key;
    json_array_extend(items, found);
    json_object_foreach(found, key, item)
        json_array_append(items, item);
    return items;
}

static json_t *list_sets(const json_t *object, const json_t *kind,
                         const struct kube_options *options)
{
    json_t *sets = json_array();
    JSON_EACH(row, json_object_get(kind, "pods")) {
        json_auto_t *items = list_items(object, row);
        JSON_EACH(item, items)
            json_array_append_new(
                sets, json_pack("{sI so}", "count", (json_int_t)count_pods(item, row), "shape",
                                facts_shape(field(item, row, "template"),
                                            object_text(object, "metadata.namespace"), options)));
    }
    return sets;
}

static bool is_end(const char *word)
{
    static const char *const ends[] = {"Complete", "Completed", "Succeeded", "Failed",
                                       "Finished", "Aborted",   "Terminated"};
    for (size_t i = 0; i < ARRAY_LEN(ends); i++)
        if (text_equal(word, ends[i]))
            return true;
    return false;
}

/* Volcano has a phase in place of such conditions. */
static bool has_ended(const json_t *object)
{
    JSON_EACH(condition, object_at(object, "status.conditions"))
        if (is_end(json_get_text(condition, "type")) &&
            text_equal(json_get_text(condition, "status"), "True"))
            return true;
    return is_end(object_text(object, "status.state.phase"));
}

static bool is_idle(const json_t *object, const json_t *kind)
{
    return json_is_true(field(object, kind, "suspended")) || has_ended(object) ||
           (json_object_get(kind, "admitted") && !field(object, kind, "admitted"));
}

const char *facts_queue(const json_t *object)
{
    static const char *const keys[] = {"kueue.x-k8s.io/queue-name", "kai.scheduler/queue",
                                       "runai/queue"};
    for (size_t i = 0; i < ARRAY_LEN(keys); i++)
        if (*object_label(object, keys[i]))
            return object_label(object, keys[i]);
    return "";
}

static const char *kind_by_priority(const char *priority)
{
    return text_equal(priority, "train")       ? "training"
           : text_equal(priority, "inference") ? "inference"
                                               : "";
}

json_t *facts_of(const char *source, const json_t *object, const struct kube_options *options)
{
    const char *uid = strchr(source, '#') + 1;
    if (*uid && !text_equal(uid, object_text(object, "metadata.uid")))
        return NULL;
    if (text_after(json_get_text(object, "apiVersion"), "resource.k8s.io/"))
        return claim_facts(object, &options->gpu_resources);
    const json_t *kind = kinds_find(options->kinds, object);
    return json_pack(
        "{so sI sI sb so ss so*}", "sets", list_sets(object, kind, options), "total",
        (json_int_t)gpus_among(field(object, kind, "total"), &options->gpu_resources), "members",
        (json_int_t)count_of(field(object, kind, "members"), 0), "is_idle", is_idle(object, kind),
        "queue", json_text(json_string_value(field(object, kind, "queue")) ?: facts_queue(object)),
        "job_kind", kind_by_priority(json_string_value(field(object, kind, "priority"))), "owner",
        kinds_owner(options->kinds, object));
}
