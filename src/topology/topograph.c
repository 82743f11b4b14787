#include "smwarden/topology/topograph.h"

#define LONGEST_PARTITION 128
#define TOPOLOGY_PARAMETERS " plugin blockSizes blockName partition nodes clusterDefault "
#define ENGINE_PARAMETERS                                                               \
    " plugin blockSizes blockName topologies topologyConfigPath reconfigure namespace " \
    "topologyConfigmapName fabricLabels acceleratorLabel adapters live podSelector "    \
    "useDynamicNodes configUpdateMode "

/* The member if it has this type, otherwise NULL; `*ok` is cleared if it has another. */
static json_t *typed(const json_t *object, const char *key, json_type type, bool *ok,
                     struct error *error)
{
    static const char *const names[] = {[JSON_OBJECT] = "an object",
                                        [JSON_ARRAY] = "an array",
                                        [JSON_STRING] = "a string",
                                        [JSON_TRUE] = "true or false"};
    json_t *value = json_object_get(object, key);
    if (!value || json_is_null(value))
        return NULL;
    if ((json_is_false(value) ? JSON_TRUE : json_typeof(value)) == type)
        return value;
    *ok = FAIL(error, "'%s' must be %s", key, names[type]);
    return NULL;
}

static char *copy_text(const json_t *object, const char *key, bool *ok, struct error *error)
{
    const char *text = json_string_value(typed(object, key, JSON_STRING, ok, error));
    return text && *text ? xstrdup(text) : NULL;
}

/* What Topograph would act on, and smwarden cannot, must not pass for done. */
static bool refuse_others(const json_t *params, const char *known, struct error *error)
{
    const char *key;
    const json_t *value;
    json_object_foreach((json_t *)params, key, value) {
        AUTO_FREE char *word = xasprintf(" %s ", key);
        bool is_set = json_is_true(value) || json_is_number(value) || json_string_length(value) ||
                      json_array_size(value) || json_object_size(value);
        if (is_set && (strchr(key, ' ') || !strstr(known, word)))
            return FAIL(error, "parameter '%.60s' is not supported; those here are%s", key, known);
    }
    return true;
}

static bool read_block_name(const json_t *params, enum topo_plugin plugin,
                            struct topo_block_name *rule, struct error *error)
{
    bool ok = true;
    const json_t *spec = typed(params, "blockName", JSON_OBJECT, &ok, error);
    if (!spec)
        return ok;
    if (plugin != TOPO_BLOCK)
        return FAIL(error, "'blockName' needs the plugin topology/block");
    return refuse_others(spec, " nodeNameRegexp format ", error) &&
           topo_block_name_set(rule, json_get_text(spec, "nodeNameRegexp"),
                               json_get_text(spec, "format"), error);
}

static bool read_labels(const json_t *params, struct topograph_request *request,
                        struct error *error)
{
    struct topo_export_options *options = &request->options;
    bool ok = true;
    const json_t *keys = typed(params, "fabricLabels", JSON_ARRAY, &ok, error);
    AUTO_FREE char *domain = copy_text(params, "acceleratorLabel", &ok, error);
    if ((domain || json_array_size(keys)) && !text_equal(request->format, "k8s-labels"))
        return FAIL(error, "'fabricLabels' and 'acceleratorLabel' need the engine k8s");
    JSON_EACH(key, keys)
        ok = ok && topo_tier_label_add(options, json_string_value(key) ?: "", error);
    return ok && (!domain || topo_domain_label_set(options, domain, error));
}

static bool read_plugin(const json_t *params, enum topo_plugin *plugin,
                        struct topo_block_sizes *sizes, struct error *error)
{
    bool ok = true;
    AUTO_FREE char *name = copy_text(params, "plugin", &ok, error);
    const json_t *list = typed(params, "blockSizes", JSON_ARRAY, &ok, error);
    JSON_EACH(size, list)
        ok = ok && topo_block_sizes_add(sizes, (uint64_t)json_integer_value(size), error);
    return ok && (!name || topo_plugin_parse(name, plugin, error));
}

static bool read_topology(const char *name, const json_t *spec, struct topograph_request *request,
                          struct error *error)
{
    struct topo_partition *partition = topo_partition_add(&request->options, name, error);
    if (!partition)
        return false;
    if (!*json_get_text(spec, "plugin"))
        return FAIL(error, "topology %s has no 'plugin'", name);
    bool ok = refuse_others(spec, TOPOLOGY_PARAMETERS, error) &&
              read_plugin(spec, &partition->plugin, &partition->block_sizes, error) &&
              read_block_name(spec, partition->plugin, &partition->block_name, error);
    AUTO_FREE char *source = copy_text(spec, "partition", &ok, error);
    const json_t *nodes = typed(spec, "nodes", JSON_ARRAY, &ok, error);
    partition->cluster_default = json_is_true(typed(spec, "clusterDefault", JSON_TRUE, &ok, error));
    JSON_EACH(node, nodes) {
        if (!json_is_string(node))
            return FAIL(error, "the 'nodes' of topology %s must be strings", name);
        if (!hostlist_expand(json_string_value(node), TOPO_MOST_NODES, &partition->hosts, error))
            return false;
    }
    hostlist_sort(&partition->hosts);
    if (source && !text_is_name(source, LONGEST_PARTITION))
        return FAIL(error, "the 'partition' of topology %s is not a partition's name", name);
    bool ask = source && partition->hosts.count == 0 && partition->plugin != TOPO_FLAT;
    hostlist_add(&request->slurm_partitions, ask ? source : "");
    return ok;
}

static bool read_topologies(json_t *topologies, struct topograph_request *request,
                            struct error *error)
{
    AUTO_HOSTLIST struct hostlist names = {0};
    const char *key;
    const json_t *spec;
    size_t hosts = 0;
    json_object_foreach(topologies, key, spec)
        hostlist_add(&names, key);
    hostlist_sort(&names);
    for (size_t i = 0; i < names.count; i++) {
        if (!read_topology(names.items[i], json_object_get(topologies, names.items[i]), request,
                           error))
            return false;
        hosts += request->options.partitions.items[i].hosts.count;
        if (hosts > TOPO_MOST_NODES)
            return FAIL(error, "the topologies list more than %d nodes", TOPO_MOST_NODES);
    }
    return true;
}

/* On InfiniBand an instance's ID is its name on the fabric. */
static bool read_nodes(const json_t *regions, struct topo_export_options *options,
                       struct error *error)
{
    const json_t *name;
    const char *id;
    bool ok = true;
    JSON_EACH(region, regions) {
        json_t *instances = typed(region, "instances", JSON_OBJECT, &ok, error);
        json_object_foreach(instances, id, name) {
            const char *host = json_string_value(name);
            if (!host || !text_is_name(host, HOSTLIST_LONGEST_NAME))
                return FAIL(error, "instance '%.80s' has no valid host name", id);
            *LIST_ADD(&options->aliases) = (struct topo_alias){xstrdup(id), xstrdup(host)};
            hostlist_add(&options->hosts, host);
        }
    }
    hostlist_sort(&options->hosts);
    return ok;
}

static bool choose_format(const char *engine, struct topograph_request *request,
                          struct error *error)
{
    struct topo_export_options *options = &request->options;
    if (!engine || text_equal(engine, "slurm")) {
        bool yaml = options->partitions.count > 0 || options->plugin == TOPO_FLAT;
        request->format = yaml                            ? "slurm-yaml"
                          : options->plugin == TOPO_BLOCK ? "slurm-block"
                                                          : "slurm-tree";
        return true;
    }
    request->format = topo_format_find(text_equal(engine, "k8s") ? "k8s-labels" : engine, NULL);
    /* For slinky the path is a key in the ConfigMap. */
    if (!text_equal(engine, "graph")) {
        options->configmap_key = request->path;
        request->path = NULL;
    }
    request->reconfigure = false;
    return request->format ||
           FAIL(error, "unsupported engine '%.40s'; choose slurm, k8s, or one of %s", engine,
                TOPO_FORMAT_NAMES);
}

bool topograph_writes(const json_t *body)
{
    const json_t *engine = json_object_get(body, "engine");
    const json_t *params = json_object_get(engine, "params");
    const char *name = json_get_text(engine, "name");
    bool is_slurm = !*name || text_equal(name, "slurm");
    return ((is_slurm || text_equal(name, "graph")) &&
            *json_get_text(params, "topologyConfigPath")) ||
           (is_slurm && json_get_bool(params, "reconfigure"));
}

json_t *topograph_identity(const json_t *body)
{
    const json_t *provider = json_object_get(body, "provider"),
                 *engine = json_object_get(body, "engine");
    json_t *of_provider = json_object_get(provider, "params"),
           *of_engine = json_object_get(engine, "params");
    const char *name = json_get_text(engine, "name");
    return json_pack("[O? s O?]", json_object_size(of_provider) ? of_provider : NULL,
                     *name ? name : "slurm", json_object_size(of_engine) ? of_engine : NULL);
}

/* The domains that agents and smwarden-kube report stand for both of Topograph's sources. */
static bool read_accelerator(const json_t *params, struct topo_export_options *options,
                             struct error *error)
{
    bool ok = refuse_others(params, " accelerator ", error);
    const json_t *section = typed(params, "accelerator", JSON_OBJECT, &ok, error);
    AUTO_FREE char *source = text_lower(json_get_text(section, "source"));
    const char *label = json_get_text(json_object_get(section, "kubernetesLabel"), "key");
    options->no_domains = section && (!json_object_size(section) || text_equal(source, "none"));
    if (!ok || !section || options->no_domains || text_equal(source, "nvidia-smi"))
        return ok;
    if (!text_equal(source, "kubernetes-label"))
        return FAIL(error, "the accelerator's 'source' is nvidia-smi, kubernetes-label or none");
    return text_equal(label, "nvidia.com/gpu.clique") ||
           FAIL(error, "the accelerator's kubernetesLabel.key can only be nvidia.com/gpu.clique");
}

/* The members cannot see Pods: `nodes` gives Slurm's names, or else they are the fabric's. */
static bool read_slinky(const json_t *params, struct topograph_request *request,
                        struct error *error)
{
    struct topo_export_options *options = &request->options;
    bool ok = true;
    AUTO_FREE char *mode = copy_text(params, "configUpdateMode", &ok, error);
    const json_t *selector = typed(params, "podSelector", JSON_OBJECT, &ok, error);
    options->dynamic_nodes = json_is_true(typed(params, "useDynamicNodes", JSON_TRUE, &ok, error));
    options->skeleton = text_equal(mode, "skeleton-only");
    options->no_configmap = text_equal(mode, "none");
    if ((mode || options->dynamic_nodes || json_object_size(selector)) &&
        !text_equal(request->format, "slinky"))
        return FAIL(
            error,
            "'podSelector', 'useDynamicNodes' and 'configUpdateMode' need the engine slinky");
    return ok && (!mode || options->skeleton || options->no_configmap ||
                  FAIL(error, "'configUpdateMode' is skeleton-only or none"));
}

bool topograph_read(const json_t *body, struct topograph_request *request, struct error *error)
{
    struct topo_export_options *options = &request->options;
    bool ok = json_is_object(body) || FAIL(error, "the request must be a JSON object");
    const json_t *provider = typed(body, "provider", JSON_OBJECT, &ok, error);
    const json_t *engine = typed(body, "engine", JSON_OBJECT, &ok, error);
    const json_t *params = typed(engine, "params", JSON_OBJECT, &ok, error);
    const json_t *nodes = typed(body, "nodes", JSON_ARRAY, &ok, error);
    json_t *topologies = typed(params, "topologies", JSON_OBJECT, &ok, error);
    AUTO_FREE char *source = copy_text(provider, "name", &ok, error);
    AUTO_FREE char *engine_name = copy_text(engine, "name", &ok, error);
    request->path = copy_text(params, "topologyConfigPath", &ok, error);
    request->reconfigure = json_is_true(typed(params, "reconfigure", JSON_TRUE, &ok, error));
    options->namespace = copy_text(params, "namespace", &ok, error);
    options->configmap = copy_text(params, "topologyConfigmapName", &ok, error);
    request->live = json_is_true(typed(params, "live", JSON_TRUE, &ok, error));
    AUTO_FREE char *adapters = copy_text(params, "adapters", &ok, error);
    if (!ok || (adapters && !hostlist_expand(adapters, TOPO_MOST_NODES, &options->adapters, error)))
        return false;
    hostlist_sort(&options->adapters);
    if (source && !text_after(source, "infiniband"))
        return FAIL(error, "unsupported provider '%.40s'; this is infiniband-bm or infiniband-k8s",
                    source);
    if (!read_accelerator(json_object_get(provider, "params"), options, error) ||
        !refuse_others(params, ENGINE_PARAMETERS, error))
        return false;
    if (json_object_size(topologies) > 0 && *json_get_text(params, "plugin"))
        return FAIL(error, "give either 'plugin' or 'topologies'");
    return read_plugin(params, &options->plugin, &options->block_sizes, error) &&
           read_block_name(params, options->plugin, &options->block_name, error) &&
           read_topologies(topologies, request, error) && read_nodes(nodes, options, error) &&
           choose_format(engine_name, request, error) && read_labels(params, request, error) &&
           read_slinky(params, request, error);
}

void topograph_request_free(struct topograph_request *request)
{
    topo_export_options_free(&request->options);
    hostlist_free(&request->slurm_partitions);
    free(request->path);
    *request = (struct topograph_request){0};
}
