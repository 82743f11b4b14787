/* The fabric in the formats of schedulers and other tools. The same fabric and options always
 * give the same bytes. */
#pragma once

#include "smwarden/base/hostlist.h"
#include "smwarden/topology/domains.h"
#include "smwarden/topology/placement.h"

#define TOPO_FORMAT_NAMES                                                                        \
    "slurm-tree, slurm-block, slurm-yaml, slinky, k8s-labels, nfd, graph, placement, hostfile, " \
    "json, dot"
#define TOPO_MOST_PARTITIONS 256
#define SLINKY_PLACE "topology.slinky.slurm.net/spec"

enum topo_plugin {
    TOPO_TREE,
    TOPO_BLOCK,
    TOPO_FLAT
};

struct topo_block_sizes {
    size_t items[16];
    size_t count; /* zero lets the export choose */
};

/* Names each block by `format`, in which ${1} is what the first group of `regexp` matches in the
 * names of its hosts. Zeroed, blocks are numbered. */
struct topo_block_name {
    char *regexp, *format;
};

/* One topology of Slurm's topology.yaml. */
struct topo_partition {
    char *name;
    enum topo_plugin plugin;
    struct hostlist hosts; /* sorted; empty for all */
    struct topo_block_sizes block_sizes;
    bool cluster_default;
    struct topo_block_name block_name; /* overrides that of the options */
};

struct topo_alias {
    char *host, *name;
};

/* Zeroed, it asks for the defaults. It owns its members. */
struct topo_export_options {
    struct hostlist hosts;           /* sorted; only these, unless empty */
    bool short_names;                /* cut host names at the first dot */
    LIST(struct topo_alias) aliases; /* renames before `hosts` applies */
    struct hostlist adapters;        /* sorted; only these place a host, unless empty */
    json_t *domains;                 /* the hand-written map, or NULL */
    json_t *reported;                /* the domains that it overrides, or NULL */
    json_t *numbering;               /* from topo_numbering_update, or NULL */
    struct topo_block_name block_name;
    struct hostlist tier_labels; /* the leaf's first; Topograph's if empty */
    char *domain_label;          /* Topograph's if NULL */
    enum topo_plugin plugin;     /* for slinky, and slurm-yaml's default topology */
    struct topo_block_sizes block_sizes;
    LIST(struct topo_partition) partitions;
    char *namespace, *configmap, *configmap_key;
    bool no_domains; /* neither reported nor from the map */
    /* For slinky: the file has no hosts; there is no file; each Node is annotated with its place.
     */
    bool skeleton, no_configmap, dynamic_nodes;
};

#define AUTO_EXPORT_OPTIONS CLEANUP(topo_export_options_free)

/* The options as people type them; any may be NULL. */
struct topo_export_words {
    const char *hosts, *domains_file, *plugin, *block_sizes, *namespace, *configmap;
    const char *adapters, *block_name_regexp, *block_name_format, *tier_labels, *domain_label;
    const char *const *partitions; /* each NAME=PLUGIN[:HOSTLIST] */
    size_t partition_count;
    bool short_names;
};

bool topo_export_options_read(const struct topo_export_words *words,
                              struct topo_export_options *options, struct error *error);
void topo_export_options_free(struct topo_export_options *options);
/* "tree" or "topology/tree", and so on. */
bool topo_plugin_parse(const char *text, enum topo_plugin *plugin, struct error *error);
/* Refuses a size that Slurm would: each must be the one before it times a power of two. */
bool topo_block_sizes_add(struct topo_block_sizes *sizes, uint64_t size, struct error *error);
/* Fills a zeroed rule, if both are given and sound. */
bool topo_block_name_set(struct topo_block_name *rule, const char *regexp, const char *format,
                         struct error *error);
/* Each refuses what is no key of a Kubernetes label, or is in use. Call the second last. */
bool topo_tier_label_add(struct topo_export_options *options, const char *key, struct error *error);
bool topo_domain_label_set(struct topo_export_options *options, const char *key,
                           struct error *error);
/* NULL if the name is bad or taken, or there are too many. */
struct topo_partition *topo_partition_add(struct topo_export_options *options, const char *name,
                                          struct error *error);

/* The same name in static memory, or NULL if there is no such format. */
const char *topo_format_find(const char *format, struct error *error);
/* Appends the export to `out`, and to `notes` each host that it leaves out. Fails rather than
 * give a scheduler a topology without hosts. */
bool topo_export(const struct topology *topology, const char *format,
                 const struct topo_export_options *options, struct buf *out,
                 struct topo_notes *notes, struct error *error);
/* The same for hosts that another source has placed. */
bool topo_export_placement(const struct topo_placement *placement, const char *format,
                           const struct topo_export_options *options, struct buf *out,
                           struct topo_notes *notes, struct error *error);

/* options->numbering, brought up to date with the groups' names and the order of the blocks, so
 * that later exports keep them. The options must choose and rename no hosts. */
json_t *topo_numbering_update(const struct topology *topology,
                              const struct topo_export_options *options, bool with_domains);
