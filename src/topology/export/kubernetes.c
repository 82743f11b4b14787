/* Node labels, Node Feature Discovery's objects, and Slinky's ConfigMap. */
#include "formats.h"

#include <ctype.h>
#include <stdio.h>

#define LONGEST_LABEL 63
#define LARGEST_CONFIGMAP ((size_t)1 << 20)
#define NFD_VERSION "apiVersion: nfd.k8s-sigs.io/v1alpha1\n"
#define MANAGED_BY "  labels:\n    app.kubernetes.io/managed-by: smwarden\n"

/* A name as a label's value; one that cannot be becomes its hash, as in Topograph. */
static struct short_text label_value(const char *name)
{
    struct short_text value;
    size_t length = strlen(name);
    if (length <= LONGEST_LABEL && isalnum((unsigned char)name[length - 1]))
        TEXT_COPY(value.text, name);
    else
        snprintf(value.text, sizeof(value.text), "x%" PRIx64, text_hash(name));
    return value;
}

static bool is_object_name(const char *name, size_t longest)
{
    return text_is_name(name, longest) && !strpbrk(name, "_ABCDEFGHIJKLMNOPQRSTUVWXYZ") &&
           isalnum((unsigned char)name[strlen(name) - 1]);
}

/* The kubelet registers a host under its name in lower case. NULL if that is no node name. */
static char *node_name(const char *host, size_t longest, struct hostlist *refused)
{
    char *name = text_lower(host);
    if (is_object_name(name, longest))
        return name;
    hostlist_add(refused, host);
    free(name);
    return NULL;
}

/* Kueue needs every level on every node, so a missing tier repeats the one below it. */
static const char *group_at(const struct topo_group *group, int tier)
{
    while (group->parent && group->parent->tier <= tier)
        group = group->parent;
    return group->name;
}

/* A label that the host is not to have is removed. */
static void write_labels(const struct export_job *job, const struct topo_group *leaf, int top_tier,
                         const char *domain)
{
    const struct hostlist *keys = &job->options->tier_labels;
    int count = keys->count ? (int)keys->count : MAX(top_tier + 1, TOPO_MOST_TIERS);
    for (int tier = 0; tier < count; tier++) {
        if (keys->count)
            buf_printf(job->out, " %s", keys->items[tier]);
        else
            buf_printf(job->out, " fabric.topograph.run/tier-%d", tier);
        buf_printf(job->out, "%s%s", tier <= top_tier ? "=" : "-",
                   tier <= top_tier ? label_value(group_at(leaf, tier)).text : "");
    }
    buf_printf(job->out, " %s%s%s", job->options->domain_label ?: EXPORT_DOMAIN_LABEL,
               domain ? "=" : "-", domain ? label_value(domain).text : "");
}

/* Labels the leaf's hosts from `first` that share its domain, and returns the next. */
static size_t write_label_command(const struct export_job *job, const struct topo_group *leaf,
                                  size_t first, int top_tier, struct hostlist *refused)
{
    const char *domain = export_domain(job, leaf->hosts.items[first]);
    AUTO_BUF struct buf nodes = {0};
    size_t i = first;
    for (; i < leaf->hosts.count && text_equal(export_domain(job, leaf->hosts.items[i]), domain);
         i++) {
        AUTO_FREE char *name = node_name(leaf->hosts.items[i], HOSTLIST_LONGEST_NAME, refused);
        if (name)
            buf_printf(&nodes, " %s", name);
    }
    if (nodes.size == 0)
        return i;
    buf_printf(job->out, "kubectl label --overwrite nodes%s", buf_text(&nodes));
    write_labels(job, leaf, top_tier, domain);
    /* A Node that is missing fails the script, but only once the others have their labels. */
    buf_puts(job->out, " || trap 'exit 1' EXIT\n");
    return i;
}

bool export_k8s_labels(const struct export_job *job)
{
    AUTO_HIERARCHY struct topo_hierarchy hierarchy = {0};
    AUTO_HOSTLIST struct hostlist refused = {0};
    if (!export_hierarchy(job, NULL, &hierarchy))
        return false;
    buf_puts(job->out, EXPORT_BANNER);
    LIST_EACH(leaf, &hierarchy.leaves)
        for (size_t i = 0; i < (*leaf)->hosts.count;)
            i = write_label_command(job, *leaf, i, hierarchy.top_tier, &refused);
    export_note_hosts(job, &refused, "left out, as Kubernetes allows no such node name");
    return true;
}

static bool write_namespace(const struct export_job *job, const char *fallback, struct buf *out)
{
    const char *name = job->options->namespace ? job->options->namespace : fallback;
    if (!is_object_name(name, LONGEST_LABEL) || strchr(name, '.'))
        return FAIL(job->error, "\"%.80s\" is not a Kubernetes namespace", name);
    buf_printf(out, "  namespace: \"%s\"\n", name);
    return true;
}

struct nfd {
    const struct export_job *job;
    struct buf namespace;
    struct hostlist refused, domains;
};

/* `tiers` is the same for all hosts of a leaf. */
static void write_node_feature(struct nfd *nfd, const char *tiers, const char *host)
{
    const char *domain = export_domain(nfd->job, host);
    AUTO_FREE char *name = node_name(host, LONGEST_LABEL, &nfd->refused);
    if (!name)
        return;
    const char *const pieces[] = {
        ("---\n" NFD_VERSION "kind: NodeFeature\nmetadata:\n  name: \"smwarden-"),
        name,
        "\"\n",
        buf_text(&nfd->namespace),
        (MANAGED_BY "    nfd.node.kubernetes.io/node-name: \""),
        name,
        ("\"\nspec:\n  features:\n    attributes:\n"
         "      system.name:\n        elements:\n          nodename: \""),
        name,
        "\"\n      topograph.network:\n        elements:\n",
        tiers,
    };
    for (size_t i = 0; i < ARRAY_LEN(pieces); i++)
        buf_puts(nfd->job->out, pieces[i]);
    if (domain) {
        buf_printf(nfd->job->out, "          accelerator-domain: \"%s\"\n", domain);
        hostlist_add(&nfd->domains, domain);
    }
}

static void write_feature_groups(const struct nfd *nfd, const char *key, struct hostlist *values)
{
    hostlist_sort(values);
    LIST_EACH(value, values)
        buf_printf(nfd->job->out,
                   "---\n" NFD_VERSION "kind: NodeFeatureGroup\nmetadata:\n"
                   "  name: \"smwarden-%s-%016" PRIx64 "\"\n%s" MANAGED_BY
                   "spec:\n  featureGroupRules:\n    - name: \"%s is %s\"\n      matchFeatures:\n"
                   "        - feature: topograph.network\n          matchExpressions:\n"
                   "            %s: {op: In, value: [\"%s\"]}\n",
                   key, text_hash(*value), buf_text(&nfd->namespace), key, *value, key, *value);
}

bool export_nfd(const struct export_job *job)
{
    AUTO_HIERARCHY struct topo_hierarchy hierarchy = {0};
    struct nfd nfd = {.job = job};
    if (!export_hierarchy(job, NULL, &hierarchy) ||
        !write_namespace(job, "node-feature-discovery", &nfd.namespace))
        return false;
    buf_puts(job->out, EXPORT_BANNER);
    LIST_EACH(leaf, &hierarchy.leaves) {
        AUTO_BUF struct buf tiers = {0};
        for (int tier = 0; tier <= hierarchy.top_tier; tier++)
            buf_printf(&tiers, "          fabric-tier-%d: \"%s\"\n", tier, group_at(*leaf, tier));
        LIST_EACH(host, &(*leaf)->hosts)
            write_node_feature(&nfd, buf_text(&tiers), *host);
    }
    for (int tier = 0; tier <= hierarchy.top_tier; tier++) {
        AUTO_HOSTLIST struct hostlist values = {0};
        AUTO_FREE char *key = xasprintf("fabric-tier-%d", tier);
        LIST_EACH(leaf, &hierarchy.leaves)
            hostlist_add(&values, group_at(*leaf, tier));
        write_feature_groups(&nfd, key, &values);
    }
    write_feature_groups(&nfd, "accelerator-domain", &nfd.domains);
    export_note_hosts(job, &nfd.refused, "left out, as NFD allows no such node name");
    buf_free(&nfd.namespace);
    hostlist_free(&nfd.refused);
    hostlist_free(&nfd.domains);
    return true;
}

static void write_nodes(const struct export_job *job, json_t *places)
{
    AUTO_HOSTLIST struct hostlist refused = {0};
    const char *host;
    const json_t *place;
    json_object_foreach(places, host, place) {
        AUTO_FREE char *name =
            node_name(json_string_value(json_object_get(job->originals, host)) ?: host,
                      HOSTLIST_LONGEST_NAME, &refused);
        if (name)
            buf_printf(
                job->out,
                "---\napiVersion: v1\nkind: Node\nmetadata:\n  name: \"%s\"\n  annotations:\n"
                "    " SLINKY_PLACE ": \"%s\"\n",
                name, json_string_value(place));
    }
    export_note_hosts(job, &refused, "left out, as Kubernetes allows no such node name");
}

static bool write_configmap(const struct export_job *job, const char *name, const char *key,
                            char *file)
{
    if (strlen(file) > LARGEST_CONFIGMAP)
        topo_note(job->notes, "the ConfigMap passes Kubernetes' limit of 1 MiB");
    buf_printf(job->out, "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: \"%s\"\n", name);
    if (!write_namespace(job, "slurm", job->out))
        return false;
    buf_printf(job->out, MANAGED_BY "data:\n  \"%s\": |\n", key);
    for (char *rest = file, *line; (line = text_next_line(&rest));)
        buf_printf(job->out, "    %s\n", line);
    return true;
}

bool export_slinky(const struct export_job *job)
{
    const struct topo_export_options *options = job->options;
    bool yaml = options->partitions.count > 0 || options->plugin == TOPO_FLAT;
    const char *name = options->configmap ? options->configmap : "slurm-topology";
    const char *key = options->configmap_key ? options->configmap_key
                      : yaml                 ? "topology.yaml"
                                             : "topology.conf";
    if (!is_object_name(name, HOSTLIST_LONGEST_NAME))
        return FAIL(job->error, "\"%.80s\" is not a ConfigMap's name", name);
    if (!text_is_name(key, HOSTLIST_LONGEST_NAME))
        return FAIL(job->error, "\"%.80s\" is not a key of a ConfigMap", key);

    AUTO_BUF struct buf file = {0};
    struct export_job inner = *job;
    json_auto_t *places = options->dynamic_nodes ? json_object() : NULL;
    inner.out = &file;
    inner.places = places;
    if (!(yaml                            ? export_slurm_yaml(&inner)
          : options->plugin == TOPO_BLOCK ? export_slurm_block(&inner)
                                          : export_slurm_tree(&inner)))
        return false;
    if (!options->no_configmap && !write_configmap(job, name, key, file.data))
        return false;
    write_nodes(job, places);
    return true;
}
