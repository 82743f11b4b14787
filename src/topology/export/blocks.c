/* Slurm's blocks. Given sizes, they are cut and padded as Topograph does it, because Slurm pairs
 * blocks by their position in the file. */
#include "formats.h"

#define MOST_PADDED_BLOCKS 65536

void block_free(struct block *block)
{
    free(block->name);
    free(block->source);
    hostlist_free(&block->hosts);
}

void blocks_free(struct blocks *blocks)
{
    LIST_EACH(block, blocks)
        block_free(block);
    free(blocks->items);
}

/* Takes the unit's hosts from `first`, at most `most` of them. `unit` may be NULL. */
static void add_block(struct blocks *blocks, size_t number, const struct slot *unit, size_t first,
                      size_t most)
{
    struct block *block = LIST_ADD(blocks);
    block->name = xasprintf("block%03zu", number);
    if (!unit || unit->vacant || first >= unit->members.count)
        return;
    block->source = xstrdup(unit->name);
    block->is_rest = unit->is_rest;
    for (size_t i = first; i < unit->members.count && i - first < most; i++)
        hostlist_add(&block->hosts, unit->members.items[i]);
}

static size_t count_hosts(const struct blocks *blocks, bool is_rest, size_t most)
{
    size_t hosts = 0;
    LIST_EACH(block, blocks)
        if (block->is_rest == is_rest && block->hosts.count <= most)
            hosts += block->hosts.count;
    return hosts;
}

/* The size of the middle host's block, among the domains or the rest, whichever has more hosts.
 * Leaves seldom have equal counts, so of them it is the smallest that has over half of that. */
static size_t usual_size(const struct blocks *blocks, bool by_domain)
{
    bool is_rest = count_hosts(blocks, true, SIZE_MAX) > count_hosts(blocks, false, SIZE_MAX);
    size_t all = count_hosts(blocks, is_rest, SIZE_MAX), usual = 1;
    while (2 * count_hosts(blocks, is_rest, usual) <= all)
        usual++;
    size_t least = usual;
    LIST_EACH(block, blocks)
        if ((is_rest || !by_domain) && block->is_rest == is_rest && 2 * block->hosts.count > usual)
            least = MIN(least, block->hosts.count);
    return least;
}

/* The sizes are the usual one, doubled for as long as there are blocks to pair. */
static void make_whole(const struct slots *units, bool by_domain, struct blocks *blocks)
{
    struct topo_block_sizes *sizes = &blocks->sizes;
    size_t full = 0;
    for (size_t i = 0; i < units->count; i++)
        if (!units->items[i].vacant)
            add_block(blocks, i + 1, &units->items[i], 0, SIZE_MAX);
    size_t usual = usual_size(blocks, by_domain);
    LIST_EACH(block, blocks)
        full += 2 * block->hosts.count > usual;
    for (size_t n = 1; n <= full && sizes->count < ARRAY_LEN(sizes->items); n *= 2)
        sizes->items[sizes->count++] = usual * n;
}

static bool cut_and_pad(const struct slots *units, struct blocks *blocks, struct error *error)
{
    size_t base = blocks->sizes.items[0], width = 1;
    size_t in_largest = blocks->sizes.items[blocks->sizes.count - 1] / base;
    LIST_EACH(unit, units)
        while (!unit->vacant && !unit->is_rest && width * base < unit->members.count)
            width *= 2;
    LIST_EACH(unit, units) {
        size_t count =
            in_largest > 1 && !unit->is_rest ? width : (unit->members.count + base - 1) / base;
        for (size_t i = 0; i < count && blocks->count <= MOST_PADDED_BLOCKS; i++)
            add_block(blocks, blocks->count + 1, unit, i * base, base);
    }
    while (blocks->count % in_largest != 0 && blocks->count <= MOST_PADDED_BLOCKS)
        add_block(blocks, blocks->count + 1, NULL, 0, 0);
    return blocks->count <= MOST_PADDED_BLOCKS ||
           FAIL(error, "those block sizes need more than %d blocks", MOST_PADDED_BLOCKS);
}

/* They come last, and take no lasting number, since they are gone once a roll-out has ended. */
static void add_rest(const struct export_job *job, const struct topo_hierarchy *hierarchy,
                     struct slots *units)
{
    AUTO_HOSTLIST struct hostlist all = {0};
    LIST_EACH(leaf, &hierarchy->leaves) {
        struct slot *rest = NULL;
        LIST_EACH(host, &(*leaf)->hosts) {
            if (export_domain(job, *host))
                continue;
            rest = rest ?: slots_add(units, (*leaf)->name);
            rest->is_rest = true;
            hostlist_add(&rest->members, *host);
            hostlist_add(&all, *host);
        }
    }
    export_note_hosts(job, &all, "in no domain, and so in blocks by leaf");
}

static bool has_domains(const struct export_job *job, const struct topo_hierarchy *hierarchy)
{
    LIST_EACH(leaf, &hierarchy->leaves)
        LIST_EACH(host, &(*leaf)->hosts)
            if (export_domain(job, *host))
                return true;
    return false;
}

bool export_blocks(const struct export_job *job, const struct topo_hierarchy *hierarchy,
                   const struct topo_partition *partition, struct blocks *blocks)
{
    const struct topo_block_name *rule =
        partition->block_name.regexp ? &partition->block_name : &job->options->block_name;
    if (json_object_size(job->options->domains) && !json_object_size(job->domains))
        return FAIL(job->error, "no host of the domain map is on the fabric; each of its lines is "
                                "a domain, then its hosts");
    bool by_domain = has_domains(job, hierarchy);
    AUTO_SLOTS struct slots units = export_list_units(job, hierarchy, by_domain);
    export_keep_order(job, &partition->hosts, by_domain, &units);
    if (by_domain)
        add_rest(job, hierarchy, &units);
    LIST_EACH(unit, &units)
        hostlist_sort(&unit->members);
    blocks->sizes = partition->block_sizes;
    if (blocks->sizes.count == 0)
        make_whole(&units, by_domain, blocks);
    else if (!cut_and_pad(&units, blocks, job->error))
        return false;
    return !rule->regexp || export_name_blocks(job, rule, blocks);
}
