#include "smwarden/kube/color_pod.h"

#include "smwarden/base/hostlist.h"
#include "smwarden/kube/object.h"
#include "smwarden/preload/color.h"
#include "smwarden/qos/jobs.h"

#define PRELOAD_ANNOTATION "smwarden/preload"
/* Of the init container that brings the library, and of the volume in which it leaves it. */
#define PRELOAD_NAME "smwarden-preload"
#define PRELOAD_DIR "/run/smwarden-preload"
#define LIBRARY_IN_IMAGE "/usr/lib/smwarden/" COLOR_LIBRARY
#define OTHER_PRELOADS "SMWARDEN_OTHER_PRELOADS"

enum {
    NOBODY_IN_PARTICULAR = 65532
};

bool coloring_read(struct coloring *coloring, const json_t *qos, struct error *error)
{
    AUTO_FREE struct qos_policy *policy = xcalloc(1, sizeof *policy);
    if (!json_object_get(qos, "rules"))
        return FAIL(error, "the leader does not tell its rules; upgrade it");
    if (!qos_classes_from_json(json_object_get(qos, "classes"), &policy->classes, error) ||
        !qos_rules_from_json(json_object_get(qos, "rules"), policy, error))
        return false;
    coloring->informed = true;
    coloring->recolor = json_get_bool(qos, "recoloring");
    coloring->sl_mask = (int)json_get_int(qos, "sl_mask");
    coloring->policy = *policy;
    json_decref(coloring->overrides);
    coloring->overrides = json_incref(json_object_get(qos, "overrides"));
    return true;
}

/* NULL if that depends on a size that is not known. */
static const struct qos_class *choose_class(const struct coloring *coloring,
                                            const struct workload *workload)
{
    const struct qos_policy *policy = &coloring->policy;
    int chosen =
        qos_class_find(&policy->classes, json_get_text(coloring->overrides, workload->id.text));
    if (chosen >= 0)
        return &policy->classes.items[chosen];
    if (*workload->unsized.text && qos_find_rule(policy, workload->gpus, workload->traits) !=
                                       qos_find_rule(policy, JOB_GPU_LIMIT, workload->traits))
        return NULL;
    return &policy->classes.items[qos_classify(policy, workload->gpus, workload->traits)];
}

static void set_variable(const char *name, const char *value, void *env)
{
    object_put_named(env, name,
                     value ? json_pack("{ss so}", "name", name, "value", json_text(value)) : NULL);
}

static void set_color(json_t *env, const struct color *color)
{
    AUTO_HOSTLIST struct hostlist before = {0};
    json_auto_t *last = json_object();
    const char *name;
    const json_t *entry;
    JSON_EACH(item, env)
        json_object_set(last, json_get_text(item, "name"), item);
    json_object_foreach(last, name, entry)
        *LIST_ADD(&before) = xasprintf("%s=%s", name, json_get_text(entry, "value"));
    *LIST_ADD(&before) = NULL;
    color_variables_in(&before.items, color, set_variable, env);
}

static void load_library(json_t *container)
{
    json_t *env = json_object_get(container, "env"), *own = object_find_named(env, "LD_PRELOAD");
    /* A value from a ConfigMap is known only to the kubelet, which can refer to it. */
    bool indirect = json_object_get(own, "valueFrom");
    if (indirect) {
        json_object_set_new(own, "name", json_string(OTHER_PRELOADS));
        set_variable("LD_PRELOAD", NULL, env);
    }
    AUTO_FREE char *list =
        color_preload_list_from(indirect ? "$(" OTHER_PRELOADS ")" : json_get_text(own, "value"),
                                PRELOAD_DIR "/" COLOR_LIBRARY, true);
    set_variable("LD_PRELOAD", list, env);
    object_put_named(
        object_ensure(container, "volumeMounts", json_array()), PRELOAD_NAME,
        json_pack("{ss ss sb}", "name", PRELOAD_NAME, "mountPath", PRELOAD_DIR, "readOnly", true));
}

/* It passes the `restricted` level of pod security. With the amounts of the Pod's first container
 * it passes any LimitRange that the Pod does, adds nothing to a quota, and keeps a Pod Guaranteed.
 */
static json_t *make_copier(const char *name, const char *image, const json_t *first)
{
    static const char *const bounds[] = {"requests", "limits"};
    static const char *const amounts[] = {"cpu", "memory", "ephemeral-storage"};
    json_t *resources = json_object();
    for (size_t b = 0; b < ARRAY_LEN(bounds); b++)
        for (size_t a = 0; a < ARRAY_LEN(amounts); a++)
            json_object_set(
                object_ensure(resources, bounds[b], json_object()), amounts[a],
                json_object_get(json_object_get(object_at(first, "resources"), bounds[b]),
                                amounts[a]));
    json_t *security =
        json_pack("{sb si sb sb s{s[s]} s{ss}}", "runAsNonRoot", true, "runAsUser",
                  NOBODY_IN_PARTICULAR, "allowPrivilegeEscalation", false, "readOnlyRootFilesystem",
                  true, "capabilities", "drop", "ALL", "seccompProfile", "type", "RuntimeDefault");
    return json_pack("{ss ss s[sss] s[{ss ss}] so so}", "name", name, "image", image, "command",
                     "cp", LIBRARY_IN_IMAGE, PRELOAD_DIR, "volumeMounts", "name", PRELOAD_NAME,
                     "mountPath", PRELOAD_DIR, "resources", resources, "securityContext", security);
}

/* Not by its name, which anybody can take. */
static bool is_copier(const json_t *container, const char *image)
{
    json_auto_t *command = json_pack("[sss]", "cp", LIBRARY_IN_IMAGE, PRELOAD_DIR);
    return text_equal(json_get_text(container, "image"), image) &&
           json_equal(json_object_get(container, "command"), command);
}

/* We are called again after other webhooks, and must then change nothing. */
static void bring_library(json_t *spec, const char *image)
{
    json_t *first = object_ensure(spec, "initContainers", json_array());
    const json_t *containers = json_object_get(spec, "containers");
    object_put_named(object_ensure(spec, "volumes", json_array()), PRELOAD_NAME,
                     json_pack("{ss s{}}", "name", PRELOAD_NAME, "emptyDir"));
    JSON_EACH(container, first)
        if (is_copier(container, image))
            return;
    struct short_text name = {PRELOAD_NAME};
    for (int n = 2; object_find_named(first, name.text) || object_find_named(containers, name.text);
         n++)
        snprintf(name.text, sizeof name.text, PRELOAD_NAME "-%d", n);
    json_array_insert_new(first, 0, make_copier(name.text, image, json_array_get(containers, 0)));
}

static void color_containers(json_t *containers, const char *class, const struct color *color,
                             const char *image, bool preload)
{
    JSON_EACH(container, containers) {
        if (!json_is_object(container) || is_copier(container, image))
            continue;
        json_t *env = object_ensure(container, "env", json_array());
        set_variable("SMWARDEN_CLASS", class, env);
        set_color(env, color);
        if (preload)
            load_library(container);
    }
}

static bool wants_library(const struct kube_options *options, const json_t *pod)
{
    const char *asked = object_annotation(pod, PRELOAD_ANNOTATION);
    return options->preload_image && (options->preload_all || text_equal(asked, "true"));
}

static json_t *compare(const json_t *before, const json_t *after)
{
    static const char *const changeable[][2] = {{"spec", "containers"},
                                                {"spec", "initContainers"},
                                                {"spec", "volumes"},
                                                {"metadata", "annotations"}};
    json_t *patch = json_array();
    for (size_t i = 0; i < ARRAY_LEN(changeable); i++) {
        const char *part = changeable[i][0], *key = changeable[i][1];
        json_t *value = json_object_get(json_object_get(after, part), key);
        if (value && !json_equal(value, json_object_get(json_object_get(before, part), key)))
            json_array_append_new(patch,
                                  json_pack("{ss so sO}", "op", "add", "path",
                                            json_textf("/%s/%s", part, key), "value", value));
    }
    return patch;
}

json_t *color_pod(const struct coloring *coloring, const struct kube_options *options,
                  const json_t *pod, const struct workload *workload, struct error *error)
{
    if (!coloring->informed)
        return FAIL_NULL(error, "no member has told the rules yet");
    if (!coloring->recolor)
        return json_array();
    const struct qos_class *class = choose_class(coloring, workload);
    if (!class)
        return FAIL_NULL(error, "the size of its job is not known: %s", workload->unsized.text);
    const struct color color = {class->sl, coloring->sl_mask, qos_class_tos(class),
                                class->pfc_priority};
    const char *image = options->preload_image;
    bool preload = wants_library(options, pod);
    json_auto_t *after = json_deep_copy(pod);
    color_containers(object_at(after, "spec.containers"), class->name, &color, image, preload);
    color_containers(object_at(after, "spec.initContainers"), class->name, &color, image, preload);
    if (preload)
        bring_library(json_object_get(after, "spec"), image);
    if (workload->has_peers)
        pod_pass_through_ssh(after, preload);
    return compare(pod, after);
}

/* A sidecar that a later webhook has added has no variable, and no say. */
const char *pod_held_sl(const json_t *pod)
{
    const char *held = "";
    JSON_EACH(container, object_at(pod, "spec.containers")) {
        const char *sl = json_get_text(
            object_find_named(json_object_get(container, "env"), "NCCL_IB_SL"), "value");
        uint64_t number;
        if (*sl && (!text_to_u64(sl, &number) || number >= JOB_SLS || strlen(sl) > 2 ||
                    (*held && !text_equal(held, sl))))
            return JOB_NO_SL;
        held = *sl ? sl : held;
    }
    return *held ? held : JOB_NO_SL;
}
