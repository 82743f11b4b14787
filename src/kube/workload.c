#include "smwarden/kube/workload.h"

#include "smwarden/base/hostlist.h"
#include "smwarden/kube/facts.h"
#include "smwarden/kube/kinds.h"
#include "smwarden/kube/object.h"
#include "smwarden/net/key.h"
#include "smwarden/qos/jobs.h"

#define KIND_LABEL "smwarden/kind"

enum {
    HASH_BYTES = 5,
    MOST_OWNERS = 8
};

/* Claims */

/* GPUs and RDMA adapters go by any name that a device plugin chooses. */
static bool asks_for_device(const json_t *containers)
{
    const char *name;
    const json_t *amount;
    JSON_EACH(container, containers)
        json_object_foreach(object_at(container, "resources.limits"), name, amount) {
            if (strchr(name, '/') && !text_equal(json_string_value(amount), "0"))
                return true;
        }
    return false;
}

static bool has_device(const json_t *pod, const json_t *shape)
{
    return json_get_int(shape, "gpus") || json_object_get(shape, "claims") ||
           asks_for_device(object_at(pod, "spec.containers")) ||
           asks_for_device(object_at(pod, "spec.initContainers")) ||
           *object_annotation(pod, "gpu-fraction") || *object_annotation(pod, "gpu-memory");
}

static void set_text(json_t *claim, const char *key, const char *text)
{
    if (*text && strlen(text) <= HOSTLIST_LONGEST_NAME)
        json_object_set_new(claim, key, json_text(text));
}

json_t *workload_claim(const json_t *pod, const struct kube_options *options)
{
    const char *namespace = object_text(pod, "metadata.namespace");
    if (!is_dns_label(namespace))
        return NULL;
    json_auto_t *shape = facts_shape(pod, namespace, options);
    json_auto_t *owner = kinds_owner(options->kinds, pod),
                *group = kinds_group(options->kinds, pod);
    if (!has_device(pod, shape) && !json_object_get(owner, "source") && !group)
        return NULL;
    json_t *claim = json_pack("{ss sO sO* sO* sb}", "namespace", namespace, "shape", shape, "owner",
                              owner, "group", group, "has_device", has_device(pod, shape));
    bool serves = text_equal(object_annotation(pod, "kueue.x-k8s.io/pod-group-serving"), "true");
    const char *kind = object_label(pod, KIND_LABEL);
    set_text(claim, "name", object_text(pod, "metadata.name"));
    set_text(claim, "node", object_text(pod, "spec.nodeName"));
    set_text(claim, "kind", *kind || !serves ? kind : "inference");
    set_text(claim, "replica", kinds_replica(options->kinds, pod));
    /* Kueue heeds the label on the owner, where there is one, and not that on its Pods. */
    if (!json_get_bool(owner, "is_sized") || !*object_label(pod, "kueue.x-k8s.io/queue-name"))
        set_text(claim, "queue", facts_queue(pod));
    return claim;
}

/* Sizes */

struct sizing {
    const json_t *claim;
    facts_fn *facts;
    void *context;
    struct workload workload;
    const json_t *named_by; /* a link */
    int64_t declared, pods;
    bool is_idle;
};

/* A claim that is named, and not made from a template, is one for all the Pods. */
static int64_t set_gpus(struct sizing *sizing, const json_t *shape, int64_t count)
{
    int64_t gpus = facts_times(count, json_get_int(shape, "gpus"));
    JSON_EACH(claim, json_object_get(shape, "claims")) {
        const char *source = json_string_value(claim);
        const json_t *facts = sizing->facts(source, sizing->context);
        sizing->workload.is_doubted |= json_is_false(facts);
        if (!json_is_object(facts) || json_get_int(facts, "gpus") < 0)
            error_set(&sizing->workload.unsized, "the GPUs of a claim cannot be counted");
        else
            gpus += facts_times(strstr(source, "/resourceclaims/") ? count > 0 : count,
                                json_get_int(facts, "gpus"));
    }
    return MIN(gpus, JOB_GPU_LIMIT);
}

/* Another webhook may have given the Pod further claims. */
static bool is_made_from(const json_t *template, const json_t *shape)
{
    const json_t *claims = json_object_get(shape, "claims");
    JSON_EACH(wanted, json_object_get(template, "claims")) {
        bool is_there = false;
        JSON_EACH(claim, claims)
            is_there |= json_equal(claim, wanted);
        if (!is_there)
            return false;
    }
    return json_get_int(template, "gpus") == json_get_int(shape, "gpus");
}

/* -1 if none of the object's templates is like the Pod. */
static int64_t count_alike(const json_t *facts, const json_t *shape)
{
    int64_t count = -1;
    JSON_EACH(set, json_object_get(facts, "sets"))
        if (is_made_from(json_object_get(set, "shape"), shape))
            count = MAX(count, 0) + json_get_int(set, "count");
    return count;
}

static int64_t sum_sets(struct sizing *sizing, const json_t *facts)
{
    int64_t gpus = 0, pods = 0;
    JSON_EACH(set, json_object_get(facts, "sets")) {
        gpus += set_gpus(sizing, json_object_get(set, "shape"), json_get_int(set, "count"));
        pods += json_get_int(set, "count");
    }
    sizing->pods = MAX(sizing->pods, pods);
    return MIN(gpus, JOB_GPU_LIMIT);
}

static void take_trait(struct sizing *sizing, enum job_trait trait, const char *text)
{
    if (*text && strlen(text) <= JOB_TRAIT_LONGEST)
        sizing->workload.traits[trait] = text;
}

/* Returns the link to the owner above, if that is to be followed. */
static const json_t *take_owner(struct sizing *sizing, const json_t *link)
{
    const char *source = json_get_text(link, "source"),
               *unknown = json_get_text(link, "unknown_kind");
    const json_t *facts = *source ? sizing->facts(source, sizing->context) : NULL;
    bool is_sized = json_get_bool(link, "is_sized");
    int64_t alike = count_alike(facts, json_object_get(sizing->claim, "shape"));
    if (json_is_false(facts) || (facts && is_sized && alike < 0)) {
        sizing->workload.is_doubted = true;
        if (is_sized)
            sizing->workload.unbacked = json_is_false(facts)
                                            ? "its owner is not found"
                                            : "its owner has no template like its Pod";
        return NULL;
    }
    if (*unknown)
        error_set(&sizing->workload.unsized, "its kind, %.60s, is not in jobs.kinds", unknown);
    else if (is_sized && !facts)
        error_set(&sizing->workload.unsized, "its owner cannot be read");
    if (is_sized || (*unknown && !sizing->named_by))
        sizing->named_by = link;
    if (is_sized && facts)
        sizing->declared = sum_sets(sizing, facts);
    sizing->is_idle |= json_get_bool(facts, "is_idle") || alike == 0;
    take_trait(sizing, JOB_KIND, json_get_text(link, "job_kind"));
    take_trait(sizing, JOB_QUEUE, json_get_text(facts, "queue"));
    return json_object_get(facts, "owner");
}

/* A gang's least count of Pods is the last resort, as the others may not be like this one. */
static void take_group(struct sizing *sizing, const json_t *link)
{
    const json_t *facts = sizing->facts(json_get_text(link, "source"), sizing->context);
    bool is_sized = json_get_bool(link, "is_sized"), has_size = sizing->declared > 0;
    bool backs = json_is_object(facts) && !json_get_bool(facts, "is_idle") &&
                 (!is_sized || count_alike(facts, json_object_get(sizing->claim, "shape")) > 0);
    sizing->named_by = json_get_bool(sizing->named_by, "is_sized") ? sizing->named_by : link;
    if (!backs) {
        sizing->workload.is_doubted |= facts && !has_size;
        if (!has_size && (!facts || json_get_bool(link, "is_awaited")))
            error_set(&sizing->workload.unsized, "its scheduler's record of it %s",
                      facts ? "comes after its Pods" : "cannot be read");
        return;
    }
    int64_t members = has_size ? 0 : json_get_int(facts, "members");
    *sizing->workload.unsized.text = '\0';
    sizing->workload.unbacked = NULL;
    int64_t gpus = sum_sets(sizing, facts) ?: json_get_int(facts, "total")
                       ?: set_gpus(sizing, json_object_get(sizing->claim, "shape"), members);
    sizing->declared = MAX(sizing->declared, gpus);
    sizing->pods = MAX(sizing->pods, members);
    take_trait(sizing, JOB_KIND, json_get_text(facts, "job_kind"));
    take_trait(sizing, JOB_QUEUE, json_get_text(facts, "queue"));
}

/* "NAMESPACE.NAME-HASH", cut to fit. The hash tells apart what the words do not. */
static struct short_text make_id(const json_t *claim, const json_t *link)
{
    const char *namespace = json_get_text(claim, "namespace");
    bool is_replica = json_get_bool(link, "has_replicas");
    AUTO_FREE char *name =
        xasprintf("%s%s%s", json_get_text(link ?: claim, "name"), is_replica ? "-" : "",
                  is_replica ? json_get_text(claim, "replica") : "");
    AUTO_FREE char *whole =
        xasprintf("%s/%s/%s/%s", namespace, name, link ? json_get_text(link, "api") : "pod",
                  is_replica ? "" : json_get_text(link, "uid"));
    AUTO_BUF struct buf text = {0};
    struct short_text id;
    buf_printf(&text, "%s.%s", namespace, text_is_name(name, HOSTLIST_LONGEST_NAME) ? name : "pod");
    buf_truncate(&text, MIN(text.size, JOB_ID_LONGEST - 1 - 2 * HASH_BYTES));
    buf_puts(&text, "-");
    hex_encode(&text, digest_of(whole, strlen(whole)).bytes, HASH_BYTES);
    TEXT_COPY(id.text, text.data);
    return id;
}

struct workload workload_of(const json_t *claim, facts_fn *facts, void *context)
{
    struct sizing sizing = {claim, facts, context};
    struct workload *workload = &sizing.workload;
    for (int trait = 0; trait < JOB_TRAITS; trait++)
        workload->traits[trait] = trait == JOB_KIND ? "batch" : "";
    take_trait(&sizing, JOB_NAMESPACE, json_get_text(claim, "namespace"));
    take_trait(&sizing, JOB_QUEUE, json_get_text(claim, "queue"));
    const json_t *link = json_object_get(claim, "owner");
    for (int depth = 0; link && depth < MOST_OWNERS; depth++)
        link = take_owner(&sizing, link);
    if (json_object_get(claim, "group"))
        take_group(&sizing, json_object_get(claim, "group"));
    take_trait(&sizing, JOB_KIND, json_get_text(claim, "kind"));
    workload->id = make_id(claim, sizing.named_by);
    workload->own_gpus = set_gpus(&sizing, json_object_get(claim, "shape"), 1);
    workload->gpus = MAX(sizing.is_idle ? 0 : sizing.declared, workload->own_gpus);
    workload->uses_fabric = json_get_bool(claim, "has_device") || sizing.declared > 0;
    workload->has_peers = sizing.pods > 1;
    workload->is_doubted |= sizing.is_idle;
    return *workload;
}
