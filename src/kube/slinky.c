/* Keeps the topology in Slinky's ConfigMap, and on Nodes. Slurm knows its nodes by their Pods'
 * names, so the members are asked for an export in which each host has the name of the Pod that it
 * runs. */
#include "placement.h"

#include "members.h"
#include "parts.h"
#include "smwarden/base/hostlist.h"
#include "smwarden/kube/object.h"
#include "smwarden/topology/export.h"
#include "smwarden/topology/slurm.h"

#define PART "slinky-export"

struct slinky {
    struct placement *placement;
    struct mirror *pods, *configmap;
    struct pass asking, writing;
    struct timer *timer;
    bool exporting;
    json_t *asked;   /* the last request */
    json_t *data;    /* what the ConfigMap should hold */
    json_t *places;  /* by host in lower case, what its Node should be annotated with */
    int64_t held_at; /* the fabric's accepted_all_ms when a rewrite was first held, or negative */
};

/* Parameters */

static bool check_selector(const json_t *selector, struct error *error)
{
    json_t *labels = json_object_get(selector, "matchLabels"), *value;
    const char *key;
    if (json_object_size(selector) != 1 || !json_object_size(labels))
        return FAIL(error, "a podSelector needs matchLabels, and takes nothing else");
    json_object_foreach(labels, key, value) {
        if (!is_label_key(key) || !text_is_name(json_string_value(value) ?: "", 63))
            return FAIL(error, "podSelector: %.80s is not a label with a text as its value", key);
    }
    return true;
}

bool slinky_check(const json_t *parameters, struct error *error)
{
    const char *name;
    const json_t *topology;
    if (!is_dns_label(json_get_text(parameters, "namespace")))
        return FAIL(error, "give Slurm's namespace");
    if (!text_is_name(json_get_text(parameters, "topologyConfigmapName"), HOSTLIST_LONGEST_NAME))
        return FAIL(error, "give the ConfigMap's name as topologyConfigmapName");
    if (json_object_get(parameters, "nodeSelector"))
        return FAIL(error, "in place of nodeSelector, give the chart's managedNodes");
    json_object_foreach(json_object_get(parameters, "topologies"), name, topology) {
        const json_t *selector = json_object_get(topology, "podSelector");
        if (selector && !check_selector(selector, error))
            return false;
        if (json_object_get(topology, "partition"))
            return FAIL(error, "topology %.80s: give podSelector or nodes, not partition", name);
    }
    return check_selector(json_object_get(parameters, "podSelector"), error);
}

/* The export */

/* As Slinky's operator has it: on the host's network, slurmd registers under the Node's name. */
static const char *slurm_name(const json_t *pod)
{
    const char *label = object_label(pod, "slurm.node.name"),
               *hostname = object_text(pod, "spec.hostname");
    bool is_daemon =
        strcasecmp(object_label(pod, "nodeset.slinky.slurm.net/scaling-mode"), "DaemonSet") == 0;
    if (*label)
        return label;
    if (json_is_true(object_at(pod, "spec.hostNetwork")) && !is_daemon)
        return object_text(pod, "spec.nodeName");
    return *hostname ? hostname : object_text(pod, "metadata.name");
}

static json_t *reduce_pod(const json_t *pod, void *unused)
{
    bool is_ready = false;
    JSON_EACH(condition, object_at(pod, "status.conditions"))
        is_ready |= text_equal(json_get_text(condition, "type"), "Ready") &&
                    text_equal(json_get_text(condition, "status"), "True");
    return json_pack("{ss ss sb sO?}", "name", slurm_name(pod), "node",
                     object_text(pod, "spec.nodeName"), "ready", is_ready, "labels",
                     object_at(pod, "metadata.labels"));
}

static bool is_dynamic(const struct slinky *slinky)
{
    return json_get_bool(slinky->placement->kube->options.slinky, "useDynamicNodes");
}

static json_t *present_data(const struct slinky *slinky)
{
    return object_at(json_object_iter_value(json_object_iter(mirror_items(slinky->configmap))),
                     "data");
}

static void list_hosts(json_t *data, struct hostlist *hosts)
{
    const char *key;
    const json_t *file;
    json_object_foreach(data, key, file)
        slurm_list_hosts(json_string_value(file) ?: "", hosts);
}

/* Slurm's name for each host. Of two Pods on one, the same is always chosen. Slurm knows a node
 * once its Pod has been ready, and it keeps its place if that lapses. */
static json_t *name_hosts(const struct slinky *slinky)
{
    AUTO_HOSTLIST struct hostlist listed = {0};
    json_t *names = json_object(), *pod;
    const char *key;
    list_hosts(present_data(slinky), &listed);
    hostlist_sort(&listed);
    json_object_foreach(mirror_items(slinky->pods), key, pod) {
        const json_t *place = placement_host(slinky->placement, json_get_text(pod, "node"));
        const char *host = json_get_text(place, "host"), *rival = json_get_text(names, host);
        const char *name = json_get_text(pod, "name");
        bool is_known =
            is_dynamic(slinky) || json_get_bool(pod, "ready") || hostlist_contains(&listed, name);
        if (place && is_known && text_is_name(name, HOSTLIST_LONGEST_NAME) &&
            (!*rival || hostlist_compare(name, rival) < 0))
            json_object_set_new(names, host, json_text(name));
    }
    return names;
}

/* Slinky reads a Node's annotation when it binds a Pod, so each must have it beforehand. */
static void name_other_nodes(const struct slinky *slinky, json_t *names)
{
    const char *name;
    const json_t *node;
    json_object_foreach(placement_nodes(slinky->placement), name, node) {
        json_t *host = json_object_get(placement_host(slinky->placement, name), "host");
        if (host && !json_object_get(names, json_string_value(host)))
            json_object_set(names, json_string_value(host), host);
    }
}

static bool selects(const json_t *selector, const json_t *pod)
{
    const char *key;
    const json_t *value;
    json_object_foreach(json_object_get(selector, "matchLabels"), key, value) {
        if (!json_equal(value, json_object_get(json_object_get(pod, "labels"), key)))
            return false;
    }
    return true;
}

/* The members cannot see Pods. A topology that has none is flat, as in Topograph. */
static void list_selected(const struct slinky *slinky, json_t *topology)
{
    const json_t *selector = json_object_get(topology, "podSelector"), *pod;
    const char *key;
    if (!selector)
        return;
    json_t *nodes = object_ensure(topology, "nodes", json_array());
    json_object_foreach(mirror_items(slinky->pods), key, pod) {
        if (selects(selector, pod) &&
            text_is_name(json_get_text(pod, "name"), HOSTLIST_LONGEST_NAME))
            json_array_append(nodes, json_object_get(pod, "name"));
    }
    if (!json_array_size(nodes))
        json_object_set_new(topology, "plugin", json_string("topology/flat"));
    json_object_del(topology, "podSelector");
}

/* NULL if no Pod is on the fabric: that must not empty the file. */
static json_t *make_request(const struct slinky *slinky)
{
    json_auto_t *names = name_hosts(slinky);
    if (is_dynamic(slinky))
        name_other_nodes(slinky, names);
    if (!json_object_size(names))
        return NULL;
    json_t *parameters = json_deep_copy(slinky->placement->kube->options.slinky), *topology;
    const char *key;
    const char *adapters = slinky->placement->kube->options.adapters;
    if (adapters && !json_object_get(parameters, "adapters"))
        json_object_set_new(parameters, "adapters", json_text(adapters));
    if (is_dynamic(slinky) && !*json_get_text(parameters, "configUpdateMode"))
        json_object_set_new(parameters, "configUpdateMode", json_string("skeleton-only"));
    json_object_del(parameters, "podSelector");
    json_object_foreach(json_object_get(parameters, "topologies"), key, topology)
        list_selected(slinky, topology);
    return json_pack("{s{ss so} s[{ss sO}]}", "engine", "name", "slinky", "params", parameters,
                     "nodes", "region", "local", "instances", names);
}

static void take_objects(struct slinky *slinky, const json_t *objects)
{
    json_decref(slinky->data);
    json_decref(slinky->places);
    slinky->data = json_incref(json_object_get(json_array_get(objects, 0), "data"));
    slinky->places = json_object();
    JSON_EACH(object, objects)
        json_object_set(slinky->places, object_text(object, "metadata.name"),
                        json_object_get(object_at(object, "metadata.annotations"), SLINKY_PLACE));
}

static void on_export(const struct buf *body, const char *failure, void *context)
{
    struct slinky *slinky = context;
    struct kube *kube = slinky->placement->kube;
    struct error error = {"the export is empty"};
    json_auto_t *objects = body ? yaml_to_json(buf_text(body), &error) : NULL;
    slinky->exporting = false;
    timer_start(slinky->timer, kube->options.interval_ms);
    pass_request(&slinky->asking); /* Pods may have changed meanwhile */
    if (!json_array_size(objects)) {
        kube_failing(kube, PART, "the ConfigMap stays as it is: %s", failure ?: error.text);
        return;
    }
    kube_working(kube, PART);
    take_objects(slinky, objects);
    pass_request(&slinky->writing);
}

static void ask_if_changed(void *context)
{
    struct slinky *slinky = context;
    if (slinky->exporting || !mirror_items(slinky->pods) || !mirror_items(slinky->configmap) ||
        !placement_nodes(slinky->placement))
        return;
    json_auto_t *request = make_request(slinky);
    if (!request)
        kube_failing(
            slinky->placement->kube, PART,
            "the ConfigMap stays as it is: no Pod of podSelector is ready and on the fabric");
    if (json_equal(request, slinky->asked))
        return;
    json_decref(slinky->asked);
    slinky->asked = json_incref(request);
    slinky->exporting = request;
    if (request)
        members_export(slinky->placement->kube, request, on_export, slinky);
}

static void on_pods(void *context)
{
    struct slinky *slinky = context;
    pass_request(&slinky->asking);
}

static void ask_again(void *context)
{
    struct slinky *slinky = context;
    json_object_clear(slinky->asked);
    on_pods(slinky);
}

/* The ConfigMap */

static json_t *reduce_configmap(const json_t *configmap, void *unused)
{
    return json_pack("{sO?}", "data", json_object_get(configmap, "data"));
}

static void on_configmap(void *context)
{
    struct slinky *slinky = context;
    pass_request(&slinky->asking);
    pass_request(&slinky->writing);
}

/* Pods that have gone may leave the file in any number. */
static bool may_replace(struct slinky *slinky)
{
    AUTO_HOSTLIST struct hostlist listed = {0}, before = {0}, after = {0};
    struct placement *placement = slinky->placement;
    const char *key;
    const json_t *pod;
    struct error loss;
    list_hosts(present_data(slinky), &listed);
    list_hosts(slinky->data, &after);
    hostlist_sort(&listed);
    json_object_foreach(mirror_items(slinky->pods), key, pod)
        if (after.count && hostlist_contains(&listed, json_get_text(pod, "name")))
            hostlist_add(&before, json_get_text(pod, "name"));
    if (slurm_keeps_hosts(&before, &after, 0, &loss))
        slinky->held_at = -1;
    else if (slinky->held_at < 0)
        slinky->held_at = placement->view.accepted_all_ms;
    bool may = slinky->held_at != placement->view.accepted_all_ms;
    if (may)
        kube_working(placement->kube, "slinky-hosts");
    else
        kube_failing(
            placement->kube, "slinky-hosts",
            "the ConfigMap stays as it is: %s. If that is right, run: smwarden topology accept",
            loss.text);
    return may;
}

/* A Node that has left the topology keeps its annotation. */
static void annotate_nodes(struct slinky *slinky)
{
    const char *name;
    const json_t *node;
    json_object_foreach(placement_nodes(slinky->placement), name, node) {
        AUTO_FREE char *host =
            text_lower(json_get_text(placement_host(slinky->placement, name), "host"));
        json_t *place = json_object_get(slinky->places, host);
        if (!place || json_equal(place, json_object_get(node, "place")))
            continue;
        json_auto_t *patch =
            json_pack("{s{s{sO}}}", "metadata", "annotations", SLINKY_PLACE, place);
        placement_patch_node(slinky->placement, &slinky->writing, name, patch);
    }
}

/* Applying touches only our key, and makes the object if need be. Nodes wait for the file that has
 * their places. */
static void compare(void *context)
{
    struct slinky *slinky = context;
    const json_t *parameters = slinky->placement->kube->options.slinky, *file;
    const char *namespace = json_get_text(parameters, "namespace");
    const char *name = json_get_text(parameters, "topologyConfigmapName"), *key;
    if (!slinky->places || !may_replace(slinky))
        return;
    bool same = true;
    json_object_foreach(slinky->data, key, file)
        same &= json_equal(file, json_object_get(present_data(slinky), key));
    if (same) {
        annotate_nodes(slinky);
        return;
    }
    AUTO_FREE char *path =
        xasprintf("/api/v1/namespaces/%s/configmaps/%s" APPLY_QUERY, namespace, name);
    json_auto_t *object = json_pack("{ss ss s{ss} sO}", "apiVersion", "v1", "kind", "ConfigMap",
                                    "metadata", "name", name, "data", slinky->data);
    pass_write(&slinky->writing, &(struct api_request){"PATCH", path, APPLY_PATCH, object}, NULL);
}

static void follow(struct slinky *slinky, struct kube *kube)
{
    const json_t *parameters = kube->options.slinky, *value;
    const char *namespace = json_get_text(parameters, "namespace"), *key;
    AUTO_FREE char *pods = xasprintf("/api/v1/namespaces/%s/pods", namespace);
    AUTO_FREE char *maps = xasprintf("/api/v1/namespaces/%s/configmaps", namespace);
    AUTO_FREE char *named =
        xasprintf("metadata.name=%s", json_get_text(parameters, "topologyConfigmapName"));
    AUTO_BUF struct buf selector = {0};
    json_object_foreach(object_at(parameters, "podSelector.matchLabels"), key, value)
        buf_printf(&selector, "%s%s=%s", selector.size ? "," : "", key, json_string_value(value));
    slinky->pods =
        mirror_start(kube, &(struct mirror_options){"slinky-pod-watch", pods, selector.data,
                                                    PODS_ON_NODES, reduce_pod, on_pods, slinky});
    slinky->configmap =
        mirror_start(kube, &(struct mirror_options){"slinky-configmap-watch", maps, NULL, named,
                                                    reduce_configmap, on_configmap, slinky});
}

void slinky_start(struct placement *placement)
{
    struct slinky *slinky = xcalloc(1, sizeof *slinky);
    slinky->placement = placement;
    slinky->held_at = -1;
    slinky->timer = timer_new(placement->kube->loop, ask_again, slinky);
    placement_add(placement, &slinky->asking, "slinky-pods", ask_if_changed, slinky);
    placement_add(placement, &slinky->writing, "slinky", compare, slinky);
    follow(slinky, placement->kube);
}
