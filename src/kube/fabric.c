/* NFD's objects hold each host's tiers and domain, so that one export serves the labels too. */
#include "smwarden/kube/fabric.h"

#include "members.h"
#include "smwarden/kube/object.h"

#define PART "fabric"

static json_t *describe_host(json_t *feature)
{
    const json_t *attributes = object_at(feature, "spec.features.attributes");
    const json_t *place = object_at(json_object_get(attributes, "topograph.network"), "elements");
    json_t *tiers = json_array();
    for (json_t *tier;; json_array_append(tiers, tier)) {
        AUTO_FREE char *key = xasprintf("fabric-tier-%zu", json_array_size(tiers));
        if (!(tier = json_object_get(place, key)))
            break;
    }
    return json_pack("{ss so ss sO}", "host", object_label(feature, NFD_NODE_LABEL), "tiers", tiers,
                     "domain", json_get_text(place, "accelerator-domain"), "feature", feature);
}

/* A host with a domain in its name is also kept as "FIRST.", unless another begins so too. */
static void add_host(json_t *hosts, json_t *feature)
{
    const char *name = object_label(feature, NFD_NODE_LABEL), *dot = strchr(name, '.');
    json_auto_t *host = describe_host(feature);
    if (!*name || !json_array_size(json_object_get(host, "tiers")))
        return;
    json_object_set(hosts, name, host);
    AUTO_FREE char *first = dot ? xmemdup(name, dot + 1 - name) : NULL;
    if (first)
        json_object_set(hosts, first, json_object_get(hosts, first) ? json_null() : host);
}

/* Kubernetes has the names in lower case, and the members want them as the fabric has them. */
static void restore_case(json_t *hosts, const char *hostfile)
{
    AUTO_FREE char *copy = xstrdup(hostfile);
    for (char *rest = copy, *line; (line = text_next_line(&rest));) {
        AUTO_FREE char *lower = text_lower(line);
        json_object_set_new(json_object_get(hosts, lower), "host", json_text(line));
    }
}

bool fabric_view_read(struct fabric_view *view, const char *hostfile, const char *nfd,
                      struct error *error)
{
    json_auto_t *objects = yaml_to_json(nfd, error), *hosts = json_object(), *groups = json_array();
    if (!objects)
        return false;
    JSON_EACH(object, objects) {
        if (text_equal(json_get_text(object, "kind"), "NodeFeature"))
            add_host(hosts, object);
        else if (text_equal(json_get_text(object, "kind"), "NodeFeatureGroup"))
            json_array_append(groups, object);
    }
    if (!json_object_size(hosts))
        return FAIL(error, "the export has no host");
    restore_case(hosts, hostfile);
    json_decref(view->hosts);
    json_decref(view->groups);
    *view = (struct fabric_view){json_incref(hosts), json_incref(groups)};
    return true;
}

json_t *fabric_view_find(const struct fabric_view *view, const char *node, const char *instance)
{
    AUTO_FREE char *name = text_lower(*instance ? instance : node);
    AUTO_FREE char *other =
        strchr(name, '.') ? xmemdup(name, strcspn(name, ".")) : xasprintf("%s.", name);
    json_t *host = json_object_get(view->hosts, name) ?: json_object_get(view->hosts, other);
    return json_is_object(host) ? host : NULL;
}

struct follower {
    struct kube *kube;
    struct fabric_view *view;
    callback_fn *changed;
    void *context;
    struct timer *timer;
    char *taken; /* the last answer */
};

static bool take(struct follower *follower, const struct buf *body, struct error *error)
{
    if (text_equal(buf_text(body), follower->taken))
        return true;
    json_auto_t *texts = json_read(body->data, body->size, error);
    if (!texts || !fabric_view_read(follower->view, json_get_text(texts, "hostfile"),
                                    json_get_text(texts, "nfd"), error))
        return false;
    follower->view->accepted_all_ms = json_get_int(texts, "accepted_all_ms");
    free(follower->taken);
    follower->taken = xstrdup(buf_text(body));
    follower->changed(follower->context);
    return true;
}

static void on_exports(const struct buf *body, const char *failure, void *context)
{
    struct follower *follower = context;
    int64_t interval = follower->kube->options.interval_ms;
    struct error error;
    bool ok = body && take(follower, body, &error);
    if (ok)
        kube_working(follower->kube, PART);
    else
        kube_failing(follower->kube, PART, "nothing is changed, for want of an export: %s",
                     failure ?: error.text);
    timer_start(follower->timer, ok ? interval : MIN(interval, 5 * KUBE_RETRY_MS));
}

static void ask(void *context)
{
    struct follower *follower = context;
    AUTO_BUF struct buf path = {0};
    buf_puts(&path, EXPORTS_PATH "?formats=hostfile,nfd");
    if (follower->kube->options.adapters)
        query_add(&path, "adapters", follower->kube->options.adapters);
    members_call(follower->kube, "GET", path.data, NULL, on_exports, follower);
}

void fabric_follow(struct kube *kube, struct fabric_view *view, callback_fn *changed, void *context)
{
    struct follower *follower = xcalloc(1, sizeof *follower);
    *follower =
        (struct follower){kube, view, changed, context, timer_new(kube->loop, ask, follower)};
    timer_start(follower->timer, 0);
}
