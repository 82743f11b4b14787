#include "formats.h"

#include "smwarden/topology/cabled.h"
#include "smwarden/topology/json.h"
#include "smwarden/topology/links.h"
#include "smwarden/topology/names.h"

static bool export_hostfile(const struct export_job *job)
{
    AUTO_HIERARCHY struct topo_hierarchy hierarchy = {0};
    if (!export_hierarchy(job, NULL, &hierarchy))
        return false;
    LIST_EACH(leaf, &hierarchy.leaves)
        LIST_EACH(host, &(*leaf)->hosts)
            buf_printf(job->out, "%s\n", *host);
    return true;
}

/* As Topograph's engine of that name. */
static bool export_graph(const struct export_job *job)
{
    AUTO_HIERARCHY struct topo_hierarchy hierarchy = {0};
    const char *separator = "{\"instances\":[\n";
    if (!export_hierarchy(job, NULL, &hierarchy))
        return false;
    LIST_EACH(leaf, &hierarchy.leaves) {
        json_auto_t *layers = json_pack("[s]", (*leaf)->name);
        for (const struct topo_group *group = (*leaf)->parent; group; group = group->parent)
            json_array_append_new(layers, json_string(group->name));
        LIST_EACH(host, &(*leaf)->hosts) {
            json_auto_t *instance =
                json_pack("{ss sO s{ss*}}", "id", *host, "network_layers", layers, "labels",
                          EXPORT_DOMAIN_LABEL, export_domain(job, *host));
            buf_puts(job->out, separator);
            json_write(job->out, instance);
            separator = ",\n";
        }
    }
    buf_puts(job->out, "\n]}\n");
    return true;
}

static bool export_placement(const struct export_job *job)
{
    AUTO_HIERARCHY struct topo_hierarchy hierarchy = {0};
    if (!export_hierarchy(job, NULL, &hierarchy))
        return false;
    LIST_EACH(leaf, &hierarchy.leaves)
        LIST_EACH(host, &(*leaf)->hosts) {
            buf_printf(job->out, "hosts=%s", *host);
            for (const struct topo_group *group = *leaf; group;) {
                const struct topo_group *above = group->parent;
                buf_printf(job->out, group == *leaf ? " tiers=%s" : ",%s", group->name);
                /* A tier is told by its position, so one that is skipped needs a filler. */
                for (int tier = group->tier + 1; above && tier < above->tier; tier++)
                    buf_printf(job->out, ",%s-tier%d", group->name, tier);
                group = above;
            }
            if (export_domain(job, *host))
                buf_printf(job->out, " domain=%s", export_domain(job, *host));
            buf_puts(job->out, "\n");
        }
    return true;
}

static bool export_json(const struct export_job *job)
{
    topo_json_write(job->topology, false, job->out);
    return true;
}

/* The adapters of a host are drawn as one node. */
static uint64_t dot_id(const struct topo_node *node)
{
    return node->host ? node->host->adapters[0]->guid : node->guid;
}

static bool export_dot(const struct export_job *job)
{
    static const char *const shapes[TOPO_KIND_COUNT] = {"box", "ellipse", "diamond", "point"};
    AUTO_LINKS struct topo_links links = topo_list_links(job->topology);
    buf_puts(job->out, "graph fabric {\n");
    LIST_EACH(entry, &job->topology->nodes) {
        const struct topo_node *node = *entry;
        if (dot_id(node) != node->guid)
            continue;
        buf_printf(job->out, "  n%016" PRIx64 " [label=\"%s\", shape=%s];\n", node->guid,
                   node->name, shapes[node->kind]);
    }
    LIST_EACH(link, &links) {
        /* dot ranks an edge's first node above its second. */
        int top =
            link->nodes[1]->kind == TOPO_SWITCH && link->nodes[1]->tier > link->nodes[0]->tier;
        buf_printf(job->out, "  n%016" PRIx64 " -- n%016" PRIx64 " [tooltip=\"%d - %d, %s\"];\n",
                   dot_id(link->nodes[top]), dot_id(link->nodes[!top]), link->key.ports[top],
                   link->key.ports[!top], topo_rate_text(link->rate).text);
    }
    buf_puts(job->out, "}\n");
    return true;
}

static const struct format {
    const char *name;
    bool (*write)(const struct export_job *job);
    bool of_cables; /* rather than of hosts in a hierarchy */
} formats[] = {
    {"slurm-tree", export_slurm_tree}, {"slurm-block", export_slurm_block},
    {"slurm-yaml", export_slurm_yaml}, {"slinky", export_slinky},
    {"k8s-labels", export_k8s_labels}, {"nfd", export_nfd},
    {"graph", export_graph},           {"placement", export_placement},
    {"hostfile", export_hostfile},     {"json", export_json, true},
    {"dot", export_dot, true},
};

static const struct format *find_format(const char *name, struct error *error)
{
    for (size_t i = 0; i < ARRAY_LEN(formats); i++)
        if (text_equal(formats[i].name, name))
            return &formats[i];
    return FAIL_NULL(error, "unknown format \"%.40s\"; choose one of " TOPO_FORMAT_NAMES, name);
}

const char *topo_format_find(const char *format, struct error *error)
{
    const struct format *found = find_format(format, error);
    return found ? found->name : NULL;
}

static bool run(const struct format *format, struct export_job job)
{
    size_t before = job.out->size;
    export_name_hosts(&job);
    bool ok = format->write(&job);
    if (!ok)
        buf_truncate(job.out, before);
    export_job_free(&job);
    return ok;
}

bool topo_export(const struct topology *topology, const char *format,
                 const struct topo_export_options *options, struct buf *out,
                 struct topo_notes *notes, struct error *error)
{
    const struct format *found = find_format(format, error);
    if (!found)
        return false;
    AUTO_TOPOLOGY struct topology *chosen = options->adapters.count > 0 && !found->of_cables
                                                ? topo_with_adapters(topology, &options->adapters)
                                                : NULL;
    topo_note_doubtful_names(topology, notes);
    if (chosen && chosen->hosts.count == 0 && topology->hosts.count > 0)
        return FAIL(error, "no host has any of those adapters; one is described as \"%s\"",
                    topo_label(topology->hosts.items[0].adapters[0]));
    return run(found, (struct export_job){chosen ?: topology, NULL, options, out, notes, error});
}

static void note_placeless(const struct export_job *job, const struct topo_placement *placement)
{
    AUTO_HOSTLIST struct hostlist hosts = {0};
    for (size_t i = 0; i < placement->hosts.count; i++)
        if (text_equal(placement->places.items[placement->leaves.items[i]].name, TOPO_NO_PLACE))
            hostlist_add(&hosts, placement->hosts.items[i]);
    export_note_hosts(job, &hosts, "without tiers, and so under " TOPO_NO_PLACE);
}

bool topo_export_placement(const struct topo_placement *placement, const char *format,
                           const struct topo_export_options *options, struct buf *out,
                           struct topo_notes *notes, struct error *error)
{
    const struct format *found = find_format(format, error);
    if (!found)
        return false;
    if (options->adapters.count > 0)
        return FAIL(error, "a placement has no adapters to choose from");
    struct export_job job = {NULL, placement, options, out, notes, error};
    note_placeless(&job, placement);
    if (!found->of_cables)
        return run(found, job);
    AUTO_TOPOLOGY struct topology *graph = topo_placement_graph(placement, error);
    return graph && topo_export(graph, format, options, out, notes, error);
}
