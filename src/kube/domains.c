/* Tells the members each Node's NVLink domain. A Node that loses its label, as it does while its
 * driver is replaced, is still in its rack: so a report is replaced, but never withdrawn. */
#include "placement.h"

#include "members.h"

#define PART "domains"
#define ROUTE "/v1/domains"

struct domains {
    struct placement *placement;
    struct timer *timer;
};

static json_t *differences(const struct placement *placement, const json_t *reported)
{
    json_t *hosts = json_object();
    const char *name;
    const json_t *node;
    json_object_foreach(placement_nodes(placement), name, node) {
        AUTO_FREE char *host = text_lower(json_get_text(placement_host(placement, name), "host"));
        const char *clique = json_get_text(node, "clique");
        if (*host && *clique && !text_equal(json_get_text(reported, host), clique))
            json_object_set_new(hosts, host, json_text(clique));
    }
    return hosts;
}

static void on_written(const struct buf *body, const char *failure, void *context)
{
    struct domains *domains = context;
    struct kube *kube = domains->placement->kube;
    if (failure)
        kube_failing(kube, PART, "%s", failure);
    else
        kube_working(kube, PART);
    timer_start(domains->timer, kube->options.interval_ms);
}

static void on_read(const struct buf *body, const char *failure, void *context)
{
    struct domains *domains = context;
    struct error error;
    json_auto_t *answer = body ? json_read(body->data, body->size, &error) : NULL;
    json_auto_t *report = json_pack(
        "{so}", "hosts", differences(domains->placement, json_object_get(answer, "hosts")));
    if (answer && json_object_size(json_object_get(report, "hosts")))
        members_call(domains->placement->kube, "PUT", ROUTE, report, on_written, domains);
    else
        on_written(NULL, answer ? NULL : failure ?: error.text, domains);
}

static void ask(void *context)
{
    struct domains *domains = context;
    if (placement_nodes(domains->placement))
        members_call(domains->placement->kube, "GET", ROUTE, NULL, on_read, domains);
    else
        timer_start(domains->timer, KUBE_GATHER_MS);
}

void domains_start(struct placement *placement)
{
    struct domains *domains = xcalloc(1, sizeof *domains);
    *domains = (struct domains){placement, timer_new(placement->kube->loop, ask, domains)};
    timer_start(domains->timer, 0);
}
