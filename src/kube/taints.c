/* Taints the Nodes whose own link the members find bad. */
#include "placement.h"

#include "members.h"
#include "smwarden/kube/node.h"

#define PART "link-verdicts"

struct taints {
    struct placement *placement;
    struct pass pass;
    struct timer *timer;
    json_t *bad; /* has hosts as its keys; NULL while there is no fresh verdict */
};

static bool is_bad(const struct taints *taints, const char *node)
{
    return json_object_get(taints->bad,
                           json_get_text(placement_host(taints->placement, node), "host"));
}

static void compare(void *context)
{
    struct taints *taints = context;
    struct kube *kube = taints->placement->kube;
    json_t *nodes = taints->bad ? placement_nodes(taints->placement) : NULL;
    const char *name;
    const json_t *node;
    size_t on_fabric = 0, tainted = 0, spared = 0;
    json_object_foreach(nodes, name, node) {
        on_fabric += placement_host(taints->placement, name) != NULL;
        tainted += is_bad(taints, name) && node_is_tainted(node, &kube->options);
    }
    /* A fault that seems to be everywhere is not the hosts', and must not stop the cluster. */
    size_t limit = (on_fabric * kube->options.taint_percent + 99) / 100;
    json_object_foreach(nodes, name, node) {
        bool wanted = is_bad(taints, name);
        if (wanted && !node_is_tainted(node, &kube->options) && tainted++ >= limit) {
            spared++;
            continue;
        }
        json_auto_t *patch = json_object();
        node_patch_taint(node, wanted, &kube->options, patch);
        placement_patch_node(taints->placement, &taints->pass, name, patch);
    }
    if (spared)
        kube_failing(kube, "taint-limit", "%s with a bad link left untainted, past %d%% of all",
                     text_count(spared, "Node").text, (int)kube->options.taint_percent);
    else
        kube_working(kube, "taint-limit");
}

static json_t *bad_hosts(const json_t *links)
{
    json_t *hosts = json_object();
    JSON_EACH(link, links)
        JSON_EACH(end, json_object_get(link, "ends"))
            if (*json_get_text(end, "host") && text_equal(json_get_text(link, "verdict"), "bad"))
                json_object_set(hosts, json_get_text(end, "host"), json_true());
    return hosts;
}

static void on_links(const struct buf *body, const char *failure, void *context)
{
    struct taints *taints = context;
    struct kube *kube = taints->placement->kube;
    json_auto_t *answer = members_object(kube, PART, body, failure);
    bool fresh =
        json_is_false(json_object_get(answer, "stale")) && *json_get_text(answer, "polled");
    json_decref(taints->bad);
    taints->bad = fresh ? bad_hosts(json_object_get(answer, "links")) : NULL;
    if (fresh)
        kube_working(kube, PART);
    else if (answer)
        kube_failing(kube, PART, "the links have not been polled lately, so no taint is changed");
    pass_request(&taints->pass);
    timer_start(taints->timer, kube->options.interval_ms);
}

static void ask(void *context)
{
    struct taints *taints = context;
    members_call(taints->placement->kube, "GET", "/v1/links?verdict=bad", NULL, on_links, taints);
}

void taints_start(struct placement *placement)
{
    struct taints *taints = xcalloc(1, sizeof *taints);
    taints->placement = placement;
    taints->timer = timer_new(placement->kube->loop, ask, taints);
    placement_add(placement, &taints->pass, "taints", compare, taints);
    if (placement->kube->options.taint_effect)
        timer_start(taints->timer, 0);
    else
        taints->bad = json_object();
}
