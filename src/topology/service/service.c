/* Tells how the fabric changes: in the journal, the status and the metrics. */
#include "parts.h"
#include "smwarden/links/report.h"
#include "smwarden/topology/names.h"

enum {
    MOST_CHANGES_JOURNALLED = 20
};

struct tracker {
    const struct node *node;
    struct runner runner;
    struct blob *journalled;    /* the latest settled inventory */
    int64_t links_tag;          /* of the table of links from which ... */
    struct topo_changes faults; /* ... these are */
    uint64_t changes[TOPO_CHANGE_KIND_COUNT];
};

struct comparison {
    struct run run;
    struct blob *before, *after;
    struct topo_changes changes;
};

static const struct {
    enum topo_change_kind kind;
    const char *name, *help;
} faults[] = {
    {TOPO_LINK_DEGRADED, "degraded_links", "Links that are below their width or speed."},
    {TOPO_LINK_FLAPPING, "flapping_links", "Links that are flapping."},
    {TOPO_PORT_STUCK, "stuck_links", "Links that are stuck in Init or Armed."},
};

/* Those of one kind, which lie together. */
static struct topo_changes of_kind(const struct topo_changes *changes, enum topo_change_kind kind)
{
    struct topo_changes alike = {0};
    LIST_EACH(change, changes)
        if (change->kind == kind && alike.count++ == 0)
            alike.items = change;
    return alike;
}

static void journal_changes(struct tracker *tracker, const struct topo_changes *changes)
{
    for (enum topo_change_kind kind = 0; kind < TOPO_CHANGE_KIND_COUNT; kind++) {
        struct topo_changes alike = of_kind(changes, kind);
        AUTO_FREE char *text = topo_changes_digest(&alike, kind);
        bool routine = kind == TOPO_SWITCH_ADDED || kind == TOPO_HOST_ADDED ||
                       kind == TOPO_HOST_REMOVED || kind == TOPO_HOST_RENAMED ||
                       kind == TOPO_LINK_ADDED || kind == TOPO_LINK_IMPROVED;
        tracker->changes[kind] += alike.count;
        if (text)
            journal_add(
                tracker->node->journal, routine ? LOG_INFO : LOG_WARNING, topo_change_name(kind),
                json_pack("{so}", "changes", topo_changes_json(&alike, MOST_CHANGES_JOURNALLED)),
                "%s", text);
    }
}

static void compare(void *context)
{
    struct comparison *job = context;
    inventory_compare(job->before, job->after, &job->changes);
    blob_unref(job->before);
    blob_unref(job->after);
}

static void compared(void *context)
{
    struct comparison *job = context;
    journal_changes(job->run.owner, &job->changes);
    topo_changes_free(&job->changes);
}

static void take_inventory(struct tracker *tracker)
{
    struct blob *inventory = tracker->node->inventory;
    if (!inventory || !inventory_of(inventory)->head.settled)
        return;
    if (tracker->journalled)
        RUN(tracker, runner, compare, compared,
            ((struct comparison){.before = tracker->journalled, blob_ref(inventory)}));
    tracker->journalled = blob_ref(inventory);
}

static int compare_faults(const void *a, const void *b)
{
    const struct topo_change *x = a, *y = b;
    return (int)x->kind - (int)y->kind ?: hostlist_compare(x->subject, y->subject);
}

/* A loss of width or speed is journalled as a change of the inventory. */
static void take_links(struct tracker *tracker)
{
    const struct node *node = tracker->node;
    int64_t tag = blob_tag(copies_find(node->copies, LINK_REPLICA));
    if (tag == tracker->links_tag)
        return;
    AUTO_CHANGES struct topo_changes before = tracker->faults;
    struct topo_changes news = {0};
    tracker->links_tag = tag;
    tracker->faults =
        link_list_topology_faults(link_table_in(node->copies), node->config->topology.flap_window);
    LIST_EACH(fault, &tracker->faults)
        if (fault->kind != TOPO_LINK_DEGRADED && !LIST_SEARCH(&before, fault, compare_faults))
            *LIST_ADD(&news) = *fault;
    journal_changes(tracker, &news);
    free(news.items);
}

const struct topo_changes *topology_faults(const struct node *node)
{
    struct tracker *tracker = node_state_of(node, &topology_service);
    take_links(tracker);
    return &tracker->faults;
}

static void on_event(void *tracker, enum node_event event)
{
    if (event == NODE_STARTED || event == NODE_INVENTORY)
        take_inventory(tracker);
    if (event == NODE_STEPPED)
        take_links(tracker);
}

static void add_status(void *state, json_t *status)
{
    const struct node *node = ((const struct tracker *)state)->node;
    if (!node->inventory)
        return;
    const struct inventory_counts *counts = &inventory_of(node->inventory)->counts;
    json_t *figures = json_pack("{sI sI}", "hosts", (json_int_t)counts->hosts, "differences",
                                (json_int_t)counts->differences);
    json_object_set_new(status, "topology", figures);
    for (size_t i = 0; i < ARRAY_LEN(faults); i++)
        json_object_set_new(
            figures, faults[i].name,
            json_integer((json_int_t)of_kind(topology_faults(node), faults[i].kind).count));
    LIST_EACH(note, &inventory_view(node->inventory, VIEW_PRESENT)->notes)
        if (text_after(*note, TOPO_NAME_MAP_NOTE))
            status_problem(status, SEVERITY_WARNING,
                           "correct it, then run `smwarden topology show --refresh`", "%s", *note);
    if (counts->differences > 0)
        status_line(status, "Cabling",
                    "differences from the accepted topology: %zu (topology diff)",
                    counts->differences);
}

static void add_gauge(struct metrics *metrics, const char *suffix, const char *help, size_t value)
{
    AUTO_FREE char *name = xasprintf("smwarden_topology_%s", suffix);
    metrics_gauge(metrics, name, help, (double)value);
}

static void add_metrics(void *state, struct metrics *metrics)
{
    const struct tracker *tracker = state;
    metrics_family(metrics, "smwarden_topology_changes_total", "counter",
                   "Changes between discoveries of the fabric.");
    for (int kind = 0; kind < TOPO_CHANGE_KIND_COUNT; kind++)
        metrics_sample(metrics, (double)tracker->changes[kind], "kind", topo_change_name(kind),
                       NULL);
    if (!tracker->node->inventory)
        return;
    const struct inventory_counts *counts = &inventory_of(tracker->node->inventory)->counts;
    add_gauge(metrics, "hosts", "Named hosts on the fabric.", counts->hosts);
    add_gauge(metrics, "adapters", "Adapters on the fabric.", counts->adapters);
    add_gauge(metrics, "switches", "Switches on the fabric.", counts->switches);
    add_gauge(metrics, "links", "Links that are up.", counts->links);
    add_gauge(metrics, "unnamed_adapters", "Adapters with no usable host name.", counts->unnamed);
    add_gauge(metrics, "differences", "Differences from the accepted topology.",
              counts->differences);
    for (size_t i = 0; i < ARRAY_LEN(faults); i++)
        add_gauge(metrics, faults[i].name, faults[i].help,
                  of_kind(topology_faults(tracker->node), faults[i].kind).count);
}

static void *start(const struct node *node)
{
    node_start(node, &domains_service);
    node_start(node, &numbering_service);
    node_start(node, &exports_service);
    node_start(node, &topograph_service);
    return xmemdup(&(struct tracker){node}, sizeof(struct tracker));
}

const struct service topology_service = {start, on_event, .status = add_status,
                                         .metrics = add_metrics};
