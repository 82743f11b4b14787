#include "smwarden/kube/kinds.h"

#include "smwarden/base/embed.h"
#include "smwarden/base/hostlist.h"
#include "smwarden/kube/fabric.h"
#include "smwarden/kube/object.h"

#define SITE_KEYS "group, kind, resource, jobKind, queue, suspended, pods"
#define POD_KEYS "each, template, count, least, most, times, suspended"

EMBED(built_in_kinds, EMBEDDED("etc/helm/smwarden-kube/kinds.yaml"));

static bool check_texts(const json_t *row, const char *known, struct error *error)
{
    AUTO_FREE char *list = xasprintf(" %s,", known);
    const char *key;
    const json_t *value;
    if (!json_is_object(row))
        return FAIL(error, "expected an object with some of %s", known);
    json_object_foreach((json_t *)row, key, value) {
        AUTO_FREE char *word = xasprintf(" %s,", key);
        if (strchr(key, ' ') || !strstr(list, word))
            return FAIL(error, "there is no key \"%.60s\"; the keys are %s", key, known);
        bool is_list = text_equal(key, "pods");
        if (is_list ? !json_is_array(value) : !json_is_string(value))
            return FAIL(error, "%s must be %s", key, is_list ? "a list" : "text");
    }
    return true;
}

static bool check_row(const json_t *row, struct error *error)
{
    const char *resource = json_get_text(row, "resource"), *group = json_get_text(row, "group");
    if (!check_texts(row, SITE_KEYS, error))
        return false;
    if (!text_is_name(json_get_text(row, "kind"), HOSTLIST_LONGEST_NAME) ||
        !text_is_name(group, HOSTLIST_LONGEST_NAME))
        return FAIL(error, "give its kind, and its API group without a version");
    if ((*resource || json_object_get(row, "pods")) && !is_dns_label(resource))
        return FAIL(error, "give its resource: the plural in lower case, as in its CRD");
    JSON_EACH(set, json_object_get(row, "pods"))
        if (!check_texts(set, POD_KEYS, error) ||
            !(*json_get_text(set, "template") || FAIL(error, "each of pods needs a template")))
            return false;
    return true;
}

json_t *kinds_table(const json_t *of_site, struct error *error)
{
    if (of_site && !json_is_array(of_site))
        return FAIL_NULL(error, "expected a list of kinds");
    JSON_EACH(row, of_site)
        if (!check_row(row, error))
            return FAIL_NULL(error, "kind %zu: %s", row_index + 1, error->text);
    json_auto_t *documents = yaml_to_json(built_in_kinds, error);
    json_t *table = json_deep_copy(of_site) ?: json_array();
    json_array_extend(table, json_array_get(documents, 0));
    return table;
}

const json_t *kinds_find(const json_t *table, const json_t *object)
{
    const char *api = json_get_text(object, "apiVersion");
    AUTO_FREE char *group = xmemdup(api, strchr(api, '/') ? strcspn(api, "/") : 0);
    JSON_EACH(row, table)
        if (text_equal(json_get_text(row, "kind"), json_get_text(object, "kind")) &&
            text_equal(json_get_text(row, "group"), group))
            return row;
    return NULL;
}

/* Each of these goes into a URL, and is the user's text. */
static bool is_path_part(const char *text)
{
    return text_is_name(text, HOSTLIST_LONGEST_NAME);
}

static json_t *make_source(const json_t *row, const json_t *versions, const char *namespace,
                           const char *name, const char *uid)
{
    AUTO_BUF struct buf source = {0};
    JSON_EACH(version, versions)
        buf_printf(&source, "%s/apis/%s/%s/namespaces/%s/%s/%s", version_index ? " " : "",
                   json_get_text(row, "group"), json_string_value(version), namespace,
                   json_get_text(row, "resource"), name);
    return json_textf("%s#%.64s", source.data, uid);
}

static json_t *make_link(const json_t *row, const json_t *versions, const json_t *from,
                         const char *name, const char *uid)
{
    const char *namespace = object_text(from, "metadata.namespace");
    const char *version = json_string_value(json_array_get(versions, 0));
    if (!is_path_part(name) || !is_path_part(version) || !is_dns_label(namespace))
        return NULL;
    json_t *link =
        json_pack("{ss so so ss sb sb}", "name", name, "uid", json_text(uid), "api",
                  json_textf("/apis/%s/%s/", json_get_text(row, "group"), version), "job_kind",
                  json_get_text(row, "jobKind"), "is_sized", json_object_get(row, "pods") != NULL,
                  "has_replicas", json_object_get(row, "replicaLabel") != NULL);
    if (*json_get_text(row, "resource"))
        json_object_set_new(link, "source", make_source(row, versions, namespace, name, uid));
    return link;
}

static const json_t *find_controller(const json_t *object)
{
    const json_t *owners = object_at(object, "metadata.ownerReferences");
    JSON_EACH(owner, owners)
        if (json_get_bool(owner, "controller"))
            return owner;
    return json_array_get(owners, 0);
}

/* We may not read Pods. What a Pod owns, as a LeaderWorkerSet's workers, has a label instead. */
static json_t *link_by_label(const json_t *table, const json_t *object)
{
    JSON_EACH(row, table) {
        const char *name = object_label(object, json_get_text(row, "label"));
        if (*name)
            return make_link(row, json_object_get(row, "versions"), object, name, "");
    }
    return NULL;
}

json_t *kinds_owner(const json_t *table, const json_t *object)
{
    const json_t *owner = find_controller(object), *row = kinds_find(table, owner);
    const char *api = json_get_text(owner, "apiVersion"), *name = json_get_text(owner, "name");
    const char *kind = json_get_text(owner, "kind"), *uid = json_get_text(owner, "uid");
    if (!owner)
        return NULL;
    json_auto_t *versions =
        json_pack("[o]", json_text(strchr(api, '/') ? strchr(api, '/') + 1 : api));
    if (row)
        return make_link(row, versions, object, name, uid);
    return (text_equal(api, "v1") && text_equal(kind, "Pod") ? link_by_label(table, object) : NULL)
               ?: json_pack("{so so so so}", "name", json_text(name), "uid", json_text(uid), "api",
                            json_text(api), "unknown_kind", json_text(kind));
}

/* A scheduler's marks mean nothing on a Pod that it does not schedule. */
static bool schedules(const json_t *row, const json_t *pod)
{
    const json_t *names = json_object_get(row, "schedulers");
    JSON_EACH(name, names)
        if (text_after(object_text(pod, "spec.schedulerName"), json_string_value(name)))
            return true;
    return !names;
}

static bool is_gated(const json_t *row, const json_t *pod)
{
    JSON_EACH(gate, object_at(pod, "spec.schedulingGates"))
        if (json_equal(json_object_get(gate, "name"), json_object_get(row, "gate")))
            return true;
    return false;
}

json_t *kinds_group(const json_t *table, const json_t *pod)
{
    JSON_EACH(row, table)
        JSON_EACH(mark, json_object_get(row, "marks")) {
            const char *label = object_label(pod, json_string_value(mark));
            const char *name = *label ? label : object_annotation(pod, json_string_value(mark));
            json_t *link = *name && schedules(row, pod)
                               ? make_link(row, json_object_get(row, "versions"), pod, name, "")
                               : NULL;
            json_object_set_new(link, "is_awaited", json_boolean(is_gated(row, pod)));
            if (link)
                return link;
        }
    return NULL;
}

const char *kinds_replica(const json_t *table, const json_t *pod)
{
    JSON_EACH(row, table)
        if (*object_label(pod, json_get_text(row, "replicaLabel")))
            return object_label(pod, json_get_text(row, "replicaLabel"));
    return "";
}

json_t *kinds_device_claim(const json_t *entry, const char *namespace)
{
    const char *template = json_get_text(entry, "resourceClaimTemplateName");
    const char *name = *template ? template : json_get_text(entry, "resourceClaimName");
    json_auto_t *row = json_pack("{ss ss s[sss]}", "group", "resource.k8s.io", "resource",
                                 *template ? "resourceclaimtemplates" : "resourceclaims",
                                 "versions", "v1", "v1beta2", "v1beta1");
    return is_path_part(name) && is_dns_label(namespace)
               ? make_source(row, json_object_get(row, "versions"), namespace, name, "")
               : NULL;
}
