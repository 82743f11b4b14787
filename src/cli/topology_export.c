/* topology export, and topology renumber. */
#include "topology.h"

#include "smwarden/base/file.h"
#include "smwarden/topology/read.h"
#include "smwarden/topology/slurm.h"

#include <libgen.h>

struct export
{
    struct cli *cli;
    const char *format;
    struct topo_export_options options;
    struct slurm_consent consent;
    struct buf out;
    struct topo_notes notes;
    struct error error;
};

static void export_free(struct export *export)
{
    topo_export_options_free(&export->options);
    buf_free(&export->out);
    topo_notes_free(&export->notes);
}

static bool read_flags(struct export *export)
{
    const struct cli *cli = export->cli;
    AUTO_FREE const char **partitions = xcalloc(cli->flags.count + 1, sizeof(*partitions));
    struct topo_export_words words = {
        .hosts = cli_flag(cli, "hosts"),
        .adapters = cli_flag(cli, "adapters"),
        .domains_file = cli_flag(cli, "domains"),
        .plugin = cli_flag(cli, "plugin"),
        .block_sizes = cli_flag(cli, "block-sizes"),
        .block_name_regexp = cli_flag(cli, "block-name-regexp"),
        .block_name_format = cli_flag(cli, "block-name-format"),
        .tier_labels = cli_flag(cli, "tier-labels"),
        .domain_label = cli_flag(cli, "domain-label"),
        .namespace = cli_flag(cli, "namespace"),
        .configmap = cli_flag(cli, "configmap"),
        .partitions = partitions,
        .short_names = cli_flag(cli, "short-names"),
    };
    LIST_EACH(flag, &cli->flags)
        if (text_equal(flag->name, "partition"))
            partitions[words.partition_count++] = flag->value;
    export->format = cli_flag(cli, "format") ?: cli->json ? "json" : NULL;
    if (!export->format)
        return FAIL(&export->error, "give --format: one of " TOPO_FORMAT_NAMES);
    if (cli_flag(cli, "reconfigure") && !cli_flag(cli, "output"))
        return FAIL(&export->error, "--reconfigure needs --output");
    if (cli_flag(cli, "provider") && (cli_flag(cli, "from") || cli_flag(cli, "live")))
        return FAIL(&export->error, "--provider goes with neither --from nor --live");
    if (cli_flag(cli, "provider-option") && !cli_flag(cli, "provider"))
        return FAIL(&export->error, "--provider-option needs --provider");
    return topo_format_find(export->format, &export->error) &&
           topo_export_options_read(&words, &export->options, &export->error);
}

static bool export_topology(struct export *export, struct topology *taken)
{
    AUTO_TOPOLOGY struct topology *topology = taken;
    return topology && topo_export(topology, export->format, &export->options, &export->out,
                                   &export->notes, &export->error);
}

static bool export_placement(struct export *export, const char *source, char *text)
{
    AUTO_PLACEMENT struct topo_placement placement = {0};
    if (!topo_placement_parse(text, &placement, &export->error))
        return FAIL(&export->error, "%s: %s", source, export->error.text);
    return topo_export_placement(&placement, export->format, &export->options, &export->out,
                                 &export->notes, &export->error);
}

static bool export_file(struct export *export, const char *path)
{
    AUTO_BUF struct buf file = {0};
    if (!topo_read_file(path, &file, &export->error))
        return false;
    return topo_is_placement(file.data)
               ? export_placement(export, path, file.data)
               : export_topology(export, cli_parse_topology(export->cli, path, file.data, NULL,
                                                            &export->error));
}

static bool export_from_provider(struct export *export, const char *name)
{
    AUTO_FREE char *text = cli_ask_provider(export->cli, name, &export->error);
    AUTO_FREE char *source = xasprintf("the answer of provider %s", name);
    return text && export_placement(export, source, text);
}

/* Gives what the daemon itself would write. */
static bool export_from_daemon(struct export *export)
{
    struct topo_export_options *options = &export->options;
    struct cli *cli = export->cli;
    bool live = cli_flag(cli, "live"), own_map = options->domains;
    json_auto_t *domains = cli_request(cli, "GET", DOMAINS_PATH, NULL, &export->error);
    if (!domains)
        return false;
    if (!own_map && *json_get_text(domains, "map_error"))
        return FAIL(&export->error, "%s", json_get_text(domains, "map_error"));
    options->reported = json_incref(json_object_get(domains, "hosts"));
    options->domains = options->domains ?: json_incref(json_object_get(domains, "map"));
    if (!topo_domains_check(options->reported, &export->error) ||
        !topo_domains_check(options->domains, &export->error))
        return false;
    if (!live && !(options->numbering =
                       cli_request(cli, "GET", "/v1/fabric/numbering", NULL, &export->error)))
        return false;
    if (own_map)
        json_object_del(options->numbering, "domains");
    /* First, so that no acceptance is used up by a topology from before it. */
    json_auto_t *summary = cli_flag(cli, "output") && !live
                               ? cli_request(cli, "GET", "/v1/fabric/summary", NULL, NULL)
                               : NULL;
    struct topology *topology =
        cli_topology(cli, NULL, live ? CURRENT_URL : CABLED_URL, NULL, &export->error);
    if (summary && topology)
        export->consent = (struct slurm_consent){json_get_int(summary, "accepted_ms"),
                                                 json_get_int(summary, "accepted_all_ms"),
                                                 (int64_t)topology->hosts.count};
    return export_topology(export, topology);
}

static int deliver(struct export *export, const char *path)
{
    AUTO_FREE char *copy = xstrdup(path);
    struct cli *cli = export->cli;
    struct slurm_delivery where = {
        path, cli_flag(cli, "reconfigure") ? "scontrol" : NULL, dirname(copy),
        cli_flag(cli, "allow-drop") || cli_flag(cli, "live"), export->consent};
    enum slurm_outcome outcome;
    if (slurm_deliver(&where, &export->out, &outcome, &export->error))
        return cli_succeed(cli, outcome == SLURM_WRITTEN ? "wrote %s" : "%s is current", path);
    if (outcome == SLURM_HELD)
        return cli_fail(cli, "%s. If that is right, %sgive --allow-drop", export->error.text,
                        !export->consent.hosts ? "" : "run `smwarden topology accept` or ");
    return cli_fail(cli, "%s%s", outcome == SLURM_WRITTEN ? "the file is written, but " : "",
                    export->error.text);
}

static int run_export(struct cli *cli)
{
    CLEANUP(export_free) struct export export = {cli};
    const char *from = cli_flag(cli, "from"), *output = cli_flag(cli, "output");
    if (!read_flags(&export)) {
        cli_fail(cli, "%s", export.error.text);
        return EXIT_USAGE;
    }
    const char *provider = cli_flag(cli, "provider");
    bool ok = provider ? export_from_provider(&export, provider)
              : from   ? export_file(&export, from)
                       : export_from_daemon(&export);
    cli_print_notes(NULL, &export.notes);
    if (!ok)
        return cli_fail(cli, "%s", export.error.text);
    if (output && !text_equal(output, "-"))
        return deliver(&export, output);
    fwrite(buf_text(&export.out), 1, export.out.size, stdout);
    return EXIT_SUCCESS;
}

static int run_renumber(struct cli *cli)
{
    struct error error;
    json_auto_t *answer = cli_request(cli, "POST", "/v1/fabric/renumber", NULL, &error);
    if (!answer)
        return cli_fail(cli, "%s", error.text);
    return cli_succeed(cli, "names and block numbers now follow the fabric");
}

COMMAND(export_command) = {
    .name = "topology export",
    .group = GROUP_TOPOLOGY,
    .run = run_export,
    .summary = "Print the topology for Slurm, Kubernetes, MPI or Graphviz.",
    .details = "It tells where things are cabled: what is off stays in it until `topology accept` "
               "says that it is gone. Hosts that are left out, and lines of a file that are passed "
               "over, are reported on standard error. --from also takes lines such as "
               "\"hosts=gpu[01-18] tiers=leaf1,spine1 domain=nvl1\".",
    .flags = (const struct flag[]){
        {"format", "FORMAT", "One of " TOPO_FORMAT_NAMES "."},
        {"live", NULL, "Only what is up now, named and numbered afresh."},
        {"output", "FILE", "Replace this file in one step, if the export succeeds and differs."},
        {"reconfigure", NULL,
         "Run `scontrol reconfigure` if that file changed, or if that failed the last time."},
        {"allow-drop", NULL, "Replace that file even if it loses over a tenth of its hosts."},
        FROM_FLAG,
        {"provider", "NAME",
         "Ask netq, gcp, aws, oci, nebius, lambda, nscale, or a program of your own. Needs no "
         "daemon."},
        {"provider-option", "NAME=VALUE", "An option of that provider; may be repeated."},
        NAME_MAP_FLAG,
        INCOMPLETE_FLAG,
        {"hosts", "LIST", "Only these hosts, such as gpu[001-512]."},
        {"adapters", "LIST", "Place hosts by these adapters only, such as mlx5_[0-3]."},
        {"short-names", NULL, "Cut host names at the first dot."},
        {"domains", "FILE",
         "Lines of an NVLink domain's name and its hosts, which override those reported. With no "
         "domains, blocks follow the leaves. The default is topology.domains_file."},
        {"block-sizes", "N,N",
         "Slurm's BlockSizes, to which blocks are cut and padded. The default is the usual "
         "block's size, doubled."},
        {"block-name-regexp", "REGEXP", "Name each block by what this finds in its hosts' names."},
        {"block-name-format", "TEXT", "That name, in which ${1} stands for the first group."},
        {"partition", "NAME=PLUGIN[:HOSTS]",
         "For slurm-yaml and slinky: a topology of plugin tree, block or flat. May be repeated."},
        {"plugin", "PLUGIN", "For slinky, and slurm-yaml's default topology: tree, block or flat."},
        {"tier-labels", "KEY,KEY", "For k8s-labels: the labels for the leaf and the tiers above."},
        {"domain-label", "KEY", "For k8s-labels: the label for the NVLink domain."},
        {"namespace", "NAME", "For slinky (default slurm) and nfd (node-feature-discovery)."},
        {"configmap", "NAME", "The name of slinky's ConfigMap; the default is slurm-topology."},
        {0}}};

COMMAND(renumber_command) = {
    .name = "topology renumber",
    .group = GROUP_TOPOLOGY,
    .run = run_renumber,
    .summary = "Name the exports' groups and number their blocks afresh.",
    .details = "Otherwise a group keeps its name, a block keeps its number, and new blocks come "
               "last. Afterwards blocks are in the order of the fabric, without gaps."};
