#include "smwarden/kube/node.h"

#include "smwarden/kube/object.h"
#include "smwarden/topology/export.h"

#define TIER_PREFIX "fabric.topograph.run/tier-"
#define TAINT_KEY "smwarden/bad-link"

static struct short_text own_annotation(const struct kube_options *options)
{
    struct short_text key;
    snprintf(key.text, sizeof key.text, "smwarden/labels.%s", options->name);
    return key;
}

static bool may_be_wanted(const char *key, const struct kube_options *options)
{
    LIST_EACH(tier, &options->fabric_labels)
        if (text_equal(key, *tier))
            return true;
    return text_after(key, TIER_PREFIX) || text_equal(key, options->domain_label);
}

static bool is_listed(const char *list, const char *key)
{
    size_t length = strlen(key);
    for (const char *at = list; length && (at = strstr(at, key)); at++)
        if ((at == list || at[-1] == ',') && (!at[length] || at[length] == ','))
            return true;
    return false;
}

json_t *node_reduce(const json_t *node, const struct kube_options *options)
{
    const char *own = object_annotation(node, own_annotation(options).text), *key;
    json_t *labels = json_object(), *value;
    json_object_foreach(object_at(node, "metadata.labels"), key, value) {
        if (may_be_wanted(key, options) || is_listed(own, key))
            json_object_set(labels, key, value);
    }
    return json_pack("{so ss ss sO? ss ss}", "labels", labels, "place",
                     object_annotation(node, SLINKY_PLACE), "own", own, "taints",
                     object_at(node, "spec.taints"), "instance",
                     object_annotation(node, "topograph.run/instance"), "clique",
                     object_label(node, "nvidia.com/gpu.clique"));
}

/* A name that cannot be a label's value becomes its FNV-1a hash, as in Topograph. */
static json_t *as_value(const char *name)
{
    if (!strchr(name, '/') && is_label_key(name))
        return json_text(name);
    return json_textf("x%" PRIx64, text_hash(name));
}

static void want(json_t *labels, struct buf *keys, const char *key, const char *name)
{
    if (!*name)
        return;
    json_object_set_new(labels, key, as_value(name));
    buf_printf(keys, "%s%s", keys->size ? "," : "", key);
}

static json_t *wanted_labels(const json_t *host, const struct kube_options *options,
                             struct buf *keys)
{
    const word_list *given = &options->fabric_labels;
    json_t *labels = json_object();
    JSON_EACH(tier, json_object_get(host, "tiers")) {
        AUTO_FREE char *usual = xasprintf(TIER_PREFIX "%zu", tier_index);
        if (!given->count || tier_index < given->count)
            want(labels, keys, given->count ? given->items[tier_index] : usual,
                 json_string_value(tier) ?: "");
    }
    want(labels, keys, options->domain_label, json_get_text(host, "domain"));
    return labels;
}

static json_t *metadata_part(json_t *patch, const char *key)
{
    return object_ensure(object_ensure(patch, "metadata", json_object()), key, json_object());
}

void node_patch_labels(const json_t *node, const json_t *host, const struct kube_options *options,
                       json_t *patch)
{
    AUTO_BUF struct buf keys = {0};
    json_auto_t *wanted = wanted_labels(host, options, &keys);
    json_t *labels = json_object_get(node, "labels"), *value;
    const char *own = json_get_text(node, "own"), *key;
    json_object_foreach(wanted, key, value) {
        if (!json_equal(value, json_object_get(labels, key)))
            json_object_set(metadata_part(patch, "labels"), key, value);
    }
    json_object_foreach(labels, key, value) {
        if (!json_object_get(wanted, key) && is_listed(own, key))
            json_object_set(metadata_part(patch, "labels"), key, json_null());
    }
    if (!text_equal(own, buf_text(&keys)))
        json_object_set_new(metadata_part(patch, "annotations"), own_annotation(options).text,
                            json_text(keys.data));
}

static bool is_our_taint(const json_t *taint, const struct kube_options *options)
{
    return text_equal(json_get_text(taint, "key"), TAINT_KEY) &&
           text_equal(json_get_text(taint, "value"), options->name);
}

bool node_is_tainted(const json_t *node, const struct kube_options *options)
{
    JSON_EACH(taint, json_object_get(node, "taints"))
        if (is_our_taint(taint, options))
            return true;
    return false;
}

void node_patch_taint(const json_t *node, bool wanted, const struct kube_options *options,
                      json_t *patch)
{
    json_auto_t *taints = json_array();
    bool differs = false;
    JSON_EACH(taint, json_object_get(node, "taints")) {
        /* A key and an effect may come only once, so another subnet's taint stands for ours. */
        bool suits = wanted && text_equal(json_get_text(taint, "key"), TAINT_KEY) &&
                     text_equal(json_get_text(taint, "effect"), options->taint_effect);
        if (suits || !is_our_taint(taint, options))
            json_array_append(taints, taint);
        else
            differs = true;
        wanted &= !suits;
    }
    if (wanted)
        json_array_append_new(taints, json_pack("{ss ss ss}", "key", TAINT_KEY, "value",
                                                options->name, "effect", options->taint_effect));
    if (!wanted && !differs)
        return;
    /* The list is replaced whole, which must fail if somebody has changed it meanwhile. */
    json_object_set_new(patch, "spec", json_pack("{sO}", "taints", taints));
    json_object_set_new(object_ensure(patch, "metadata", json_object()), "resourceVersion",
                        json_textf("%" PRId64, json_get_int(node, "version")));
}
