/* Slurm's topology.conf and topology.yaml. */
#include "formats.h"

#define LARGEST_YAML ((size_t)64 << 20)

/* How the two files spell the same tree and blocks. */
struct syntax {
    const char *comment, *switch_name, *children, *block_name, *nodes, *end, *bare_end;
};

static const struct syntax conf_syntax = {
    "# ", "SwitchName=%s", " Switches=", "BlockName=%s", " Nodes=", "\n", "\n",
};
static const struct syntax yaml_syntax = {
    "      # ",
    "      - switch: \"%s\"",
    "\n        children: \"",
    "      - block: \"%s\"",
    "\n        nodes: \"",
    "\"\n",
    "\n",
};

static void add_places(const struct export_job *job, const struct hostlist *hosts,
                       const char *topology, const char *place)
{
    for (size_t i = 0; job->places && i < hosts->count; i++) {
        const char *others = json_get_text(job->places, hosts->items[i]);
        json_object_set_new(job->places, hosts->items[i],
                            json_pack("s++++", others, *others ? "," : "", topology, ":", place));
    }
}

static void write_descent(const struct topo_group *group, struct buf *out)
{
    if (group->parent)
        write_descent(group->parent, out);
    buf_printf(out, "%s%s", group->parent ? ":" : "", group->name);
}

static void write_members(const struct syntax *syntax, const char *key, struct hostlist *members,
                          struct buf *out)
{
    if (members && members->count) {
        buf_puts(out, key);
        hostlist_compress(members, out);
    }
    buf_puts(out, members && members->count ? syntax->end : syntax->bare_end);
}

static void write_tree(const struct export_job *job, const char *topology,
                       const struct topo_hierarchy *hierarchy, const struct syntax *syntax)
{
    struct buf *out = job->out;
    LIST_EACH(entry, &hierarchy->groups) {
        struct topo_group *group = *entry;
        AUTO_HOSTLIST struct hostlist children = {0};
        AUTO_BUF struct buf descent = {0};
        LIST_EACH(child, &group->children)
            hostlist_add(&children, (*child)->name);
        if (group->switches.count > 1) {
            buf_printf(out, "%s%s=", syntax->comment, group->name);
            hostlist_compress(&group->switches, out);
            buf_puts(out, "\n");
        }
        buf_printf(out, syntax->switch_name, group->name);
        if (children.count)
            write_members(syntax, syntax->children, &children, out);
        else
            write_members(syntax, syntax->nodes, job->options->skeleton ? NULL : &group->hosts,
                          out);
        write_descent(group, &descent);
        add_places(job, &group->hosts, topology, descent.data);
    }
}

static void write_blocks(const struct export_job *job, const char *topology,
                         const struct blocks *blocks, const struct syntax *syntax)
{
    LIST_EACH(block, blocks) {
        if (block->source)
            buf_printf(job->out, "%s%s=%s\n", syntax->comment, block->name, block->source);
        buf_printf(job->out, syntax->block_name, block->name);
        write_members(syntax, syntax->nodes, job->options->skeleton ? NULL : &block->hosts,
                      job->out);
        add_places(job, &block->hosts, topology, block->name);
    }
}

bool export_slurm_tree(const struct export_job *job)
{
    AUTO_HIERARCHY struct topo_hierarchy hierarchy = {0};
    if (!export_hierarchy(job, NULL, &hierarchy))
        return false;
    buf_puts(job->out, EXPORT_BANNER);
    write_tree(job, "default", &hierarchy, &conf_syntax);
    return true;
}

bool export_slurm_block(const struct export_job *job)
{
    struct topo_partition whole = {.block_sizes = job->options->block_sizes};
    AUTO_HIERARCHY struct topo_hierarchy hierarchy = {0};
    AUTO_BLOCKS struct blocks blocks = {0};
    if (!export_hierarchy(job, NULL, &hierarchy) ||
        !export_blocks(job, &hierarchy, &whole, &blocks))
        return false;
    buf_puts(job->out, EXPORT_BANNER);
    write_blocks(job, "default", &blocks, &conf_syntax);
    for (size_t i = 0; i < blocks.sizes.count; i++)
        buf_printf(job->out, "%s%zu", i ? "," : "BlockSizes=", blocks.sizes.items[i]);
    buf_puts(job->out, "\n");
    return true;
}

/* Slurm refuses a partition whose topology is missing, so one that has no host yet is flat. */
static bool write_flat_instead(const struct export_job *job, const struct topo_partition *partition)
{
    topo_note(job->notes, "topology %s is flat, as none of its hosts is on the fabric",
              partition->name);
    buf_puts(job->out, "  flat: true\n");
    return true;
}

static bool write_partition(const struct export_job *job, const struct topo_partition *partition)
{
    AUTO_HIERARCHY struct topo_hierarchy hierarchy = {0};
    AUTO_BLOCKS struct blocks blocks = {0};
    bool may_be_flat = partition->hosts.count > 0 && job->names.count > 0;
    buf_printf(job->out, "- topology: \"%s\"\n  cluster_default: %s\n", partition->name,
               partition->cluster_default ? "true" : "false");
    if (partition->plugin == TOPO_FLAT) {
        buf_puts(job->out, "  flat: true\n");
        return true;
    }
    if (!export_hierarchy(job, &partition->hosts, &hierarchy))
        return may_be_flat && write_flat_instead(job, partition);
    if (partition->plugin == TOPO_TREE) {
        buf_puts(job->out, "  tree:\n    switches:\n");
        write_tree(job, partition->name, &hierarchy, &yaml_syntax);
        return true;
    }
    if (!export_blocks(job, &hierarchy, partition, &blocks))
        return false;
    buf_puts(job->out, "  block:\n    block_sizes:\n");
    for (size_t i = 0; i < blocks.sizes.count; i++)
        buf_printf(job->out, "      - %zu\n", blocks.sizes.items[i]);
    buf_puts(job->out, "    blocks:\n");
    write_blocks(job, partition->name, &blocks, &yaml_syntax);
    return job->out->size <= LARGEST_YAML || FAIL(job->error, "the file would be over 64 MiB");
}

bool export_slurm_yaml(const struct export_job *job)
{
    const struct topo_export_options *options = job->options;
    struct topo_partition whole = {"default", options->plugin, {0}, options->block_sizes, true};
    buf_puts(job->out, EXPORT_BANNER);
    if (options->partitions.count == 0)
        return write_partition(job, &whole);
    LIST_EACH(partition, &options->partitions)
        if (!write_partition(job, partition))
            return FAIL(job->error, "partition %s: %s", partition->name,
                        job->error ? job->error->text : "");
    return true;
}
