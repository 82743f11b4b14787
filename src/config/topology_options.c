#include "smwarden/config/config.h"

#define HOUR_MS 3600000
#define EXPORT(field) offsetof(struct topology_export_config, field)
#define TOPOLOGY(field) offsetof(struct config, topology.field)

static const struct option_spec export_options[] = {
    {"path", OPTION_PATH, EXPORT(path), .required = true,
     .help = "The file. It is replaced in one step, and only when its contents change."},
    {"format", OPTION_TEXT, EXPORT(format), "slurm-tree", .help = "One of " TOPO_FORMAT_NAMES "."},
    {"reconfigure", OPTION_BOOL, EXPORT(reconfigure), "false",
     .help = "Run `scontrol reconfigure` after the file changed, until that succeeds."},
    {"member", OPTION_TEXT, EXPORT(member),
     .help = "The one member that writes the file. By default each does."},
    {"hosts", OPTION_TEXT, EXPORT(hosts), .help = "Only these hosts, as a Slurm host list."},
    {"adapters", OPTION_TEXT, EXPORT(adapters),
     .help = "Place hosts by these adapters only, such as \"mlx5_[0-3]\"."},
    {"live", OPTION_BOOL, EXPORT(live), "false",
     .help = "Only what is up. By default what is off stays until it is accepted as gone."},
    {"short_names", OPTION_BOOL, EXPORT(short_names), "false",
     .help = "Cut host names at the first dot."},
    {"plugin", OPTION_TEXT, EXPORT(plugin),
     .help = "For slinky and slurm-yaml: tree (the default), block or flat."},
    {"block_sizes", OPTION_TEXT, EXPORT(block_sizes),
     .help = "Slurm's BlockSizes, such as \"18,36\". By default the usual block's size, doubled."},
    {"block_name_regexp", OPTION_TEXT, EXPORT(block_name_regexp),
     .help = "Name each block by what this finds in its hosts' names."},
    {"block_name_format", OPTION_TEXT, EXPORT(block_name_format),
     .help = "That name, in which ${1} stands for the first group."},
    {"partitions", OPTION_TEXTS, EXPORT(partitions),
     .help = "For slurm-yaml and slinky: a topology for each, as NAME=PLUGIN[:HOSTS]."},
    {"namespace", OPTION_TEXT, EXPORT(namespace),
     .help = "For slinky and nfd. By default slurm, and node-feature-discovery."},
    {"configmap", OPTION_TEXT, EXPORT(configmap),
     .help = "The name of slinky's ConfigMap. By default slurm-topology."},
    {0},
};

const struct option_spec topology_options[] = {
    {"topology.track", OPTION_BOOL, TOPOLOGY(track), "true",
     .help = "Discover the fabric after sweeps. If false, only when a command needs it."},
    {"topology.settle", OPTION_DURATION, TOPOLOGY(settle), "15s", .max = HOUR_MS,
     .help = "Sweeps within this time of each other lead to one discovery, which waits at most "
             "four times as long."},
    {"topology.refresh", OPTION_DURATION, TOPOLOGY(refresh), "10m", .min = 1000,
     .max = DURATION_NEVER, .help = "Discover this often even without a sweep."},
    {"topology.flap_count", OPTION_INT, TOPOLOGY(flap_count), "4", .min = 2, .max = 16,
     .help = "A link flaps once it has gone down this often within flap_window."},
    {"topology.flap_window", OPTION_DURATION, TOPOLOGY(flap_window), "10m", .min = 1000,
     .max = 24 * HOUR_MS, .help = "The time within which flap_count applies."},
    {"topology.stuck_after", OPTION_DURATION, TOPOLOGY(stuck_after), "45s", .min = 100,
     .max = HOUR_MS,
     .help = "A port is stuck once it has been in Init or Armed for this long. Keep it well above "
             "half of health.init_timeout, when a master that overlooked it is told to sweep."},
    {"topology.node_name_map", OPTION_PATH, TOPOLOGY(node_name_map),
     .help = "Lines of GUID and \"name\", as infiniband-diags reads them. By default OpenSM's "
             "node_name_map_name."},
    {"topology.domains_file", OPTION_PATH, TOPOLOGY(domains_file),
     .help = "Lines of an NVLink domain's name and its hosts, which override those reported."},
    {"topology.domains_from_hosts", OPTION_BOOL, TOPOLOGY(domains_from_hosts), "true",
     .help = "Take a host's own word for its NVLink domain, if it comes from the host's address."},
    {"topology.scontrol", OPTION_TEXT, TOPOLOGY(scontrol), "scontrol",
     .help = "Slurm's scontrol program."},
    {"topology.topograph_paths", OPTION_TEXTS, TOPOLOGY(topograph_paths),
     .help = "The files that a request to /v1/generate may name as its topologyConfigPath."},
    {"topology.exports", OPTION_LIST, TOPOLOGY(exports), .max = 16, .items = export_options,
     .item_size = sizeof(struct topology_export_config), .help = "Files to keep current."},
    {0},
};

struct topo_export_words topology_export_words(const struct topology_export_config *export)
{
    return (struct topo_export_words){
        .hosts = export->hosts,
        .plugin = export->plugin,
        .block_sizes = export->block_sizes,
        .adapters = export->adapters,
        .block_name_regexp = export->block_name_regexp,
        .block_name_format = export->block_name_format,
        .namespace = export->namespace,
        .configmap = export->configmap,
        .partitions = export->partitions.items,
        .partition_count = export->partitions.count,
        .short_names = export->short_names,
    };
}

static bool check_export(const struct config *config, const struct topology_export_config *export,
                         struct error *error)
{
    AUTO_EXPORT_OPTIONS struct topo_export_options options = {0};
    struct topo_export_words words = topology_export_words(export);
    for (const struct topology_export_config *other = config->topology.exports.items;
         other < export; other++)
        if (text_equal(other->path, export->path) &&
            (!other->member || !export->member || text_equal(other->member, export->member)))
            return FAIL(error, "two exports write %s", export->path);
    return topo_format_find(export->format, error) &&
           (!export->member || config_member(config, export->member, error) >= 0) &&
           topo_export_options_read(&words, &options, error);
}

bool topology_config_check(const struct config *config, struct error *error)
{
    LIST_EACH(export, &config->topology.exports) {
        struct error cause;
        if (!check_export(config, export, &cause))
            return FAIL(error, "%s:%d: %s", config->path, export->line, cause.text);
    }
    return true;
}
