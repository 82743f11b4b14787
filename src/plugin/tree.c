/* ftree computes every route anew, and one missing link shifts them all. So that an order moves
 * only its own, the old entries are put back wherever they are still a shortest way up and then
 * down. Any mix of such entries is free of credit loops. */
#include "plugin.h"

#include <complib/cl_nodenamemap.h>

#include <stdlib.h>
#include <string.h>

enum {
    UNREACHED = UINT8_MAX
};

static struct {
    size_t count, ranked;
    uint16_t index_by_lid[UINT16_MAX + 1];
    osm_switch_t **order; /* those that are ranked, from the top down */
    uint8_t *ranks;       /* higher further down */
    uint8_t *hops;        /* a row for each leaf; NULL between routings */
    uint8_t **choices;    /* ftree's own tables */
} tree;

static size_t index_of(const osm_switch_t *sw)
{
    return tree.index_by_lid[switch_lid(sw)];
}

static int rank_of(const osm_switch_t *sw)
{
    return tree.ranks[index_of(sw)];
}

static void set_rank(const osm_switch_t *sw, int rank)
{
    if (!sw || rank_of(sw) != UNREACHED)
        return;
    tree.ranks[index_of(sw)] = rank;
    tree.order[tree.ranked++] = (osm_switch_t *)sw;
}

static int add_root(void *subnet, uint64_t guid, char *rest)
{
    set_rank(osm_get_switch_by_guid(subnet, cl_hton64(guid)), 0);
    return 0;
}

/* Like ftree: from the roots or, with none, from the hosts. */
static void rank_switches(osm_subn_t *subnet)
{
    tree.ranked = 0;
    if (subnet->opt.root_guid_file)
        parse_node_map(subnet->opt.root_guid_file, add_root, subnet);
    bool from_below = !tree.ranked;
    EACH_IN(osm_switch_t, sw, &subnet->sw_guid_tbl) {
        if (from_below && switch_has_hosts(sw))
            set_rank(sw, UNREACHED - 1);
    }
    for (size_t i = 0; i < tree.ranked; i++)
        for (uint8_t number = 1; number < tree.order[i]->num_ports; number++)
            set_rank(switch_beyond(tree.order[i], number),
                     rank_of(tree.order[i]) + (from_below ? -1 : 1));
    for (size_t low = 0, high = tree.ranked; from_below && low + 1 < high; low++, high--) {
        osm_switch_t *swapped = tree.order[low];
        tree.order[low] = tree.order[high - 1];
        tree.order[high - 1] = swapped;
    }
}

/* Gives `sw` the shortest way by a switch that is one rank below (1) or above (-1). */
static void relax(uint8_t *hops, const osm_switch_t *sw, int step)
{
    uint8_t *own = &hops[index_of(sw)];
    for (uint8_t number = 1; number < sw->num_ports; number++) {
        const osm_switch_t *far = switch_beyond(sw, number);
        if (far && rank_of(far) == rank_of(sw) + step && hops[index_of(far)] + 1 < *own)
            *own = hops[index_of(far)] + 1;
    }
}

static void count_hops_to(const osm_switch_t *leaf)
{
    uint8_t *hops = memset(tree.hops + index_of(leaf) * tree.count, UNREACHED, tree.count);
    hops[index_of(leaf)] = 0;
    for (size_t i = tree.ranked; i-- > 0;)
        relax(hops, tree.order[i], 1);
    for (size_t i = 0; i < tree.ranked; i++)
        relax(hops, tree.order[i], -1);
}

bool tree_is_open(void)
{
    return tree.hops;
}

bool tree_allows(const osm_switch_t *sw, const osm_switch_t *next, const osm_switch_t *leaf)
{
    const uint8_t *hops = tree.hops + index_of(leaf) * tree.count;
    int own = hops[index_of(sw)];
    bool is_above_leaf = own == rank_of(leaf) - rank_of(sw);
    return own != UNREACHED && hops[index_of(next)] + 1 == own &&
           (is_above_leaf || rank_of(next) < rank_of(sw));
}

uint8_t tree_choice(const osm_switch_t *sw, size_t lid)
{
    return tree.choices[index_of(sw)][lid];
}

static void restore_entries(osm_switch_t *sw, const osm_switch_t *leaf)
{
    for (uint8_t number = 1; number < leaf->num_ports; number++) {
        struct lid_range lids = lids_of_host_at(leaf, number, sw);
        for (size_t lid = lids.first; lid < lids.end; lid++)
            if (exit_leads_to(sw, sw->lft[lid], leaf))
                sw->new_lft[lid] = sw->lft[lid];
    }
}

static bool allocate(osm_subn_t *subnet)
{
    size_t count = cl_qmap_count(&subnet->sw_guid_tbl);
    tree.order = calloc(count, sizeof *tree.order);
    tree.choices = calloc(count, sizeof *tree.choices);
    tree.ranks = malloc(count);
    tree.hops = calloc(count, count);
    if (!tree.order || !tree.choices || !tree.ranks || !tree.hops)
        return false;
    memset(tree.ranks, UNREACHED, count);
    EACH_IN(osm_switch_t, sw, &subnet->sw_guid_tbl) {
        uint8_t *copy = malloc(sw->lft_size);
        if (!copy)
            return false;
        tree.index_by_lid[switch_lid(sw)] = tree.count;
        tree.choices[tree.count++] = memcpy(copy, sw->new_lft, sw->lft_size);
    }
    return true;
}

bool tree_open(osm_subn_t *subnet)
{
    if (!allocate(subnet))
        return false;
    rank_switches(subnet);
    EACH_IN(osm_switch_t, leaf, &subnet->sw_guid_tbl) {
        if (!switch_has_hosts(leaf))
            continue;
        count_hops_to(leaf);
        EACH_IN(osm_switch_t, sw, &subnet->sw_guid_tbl) {
            restore_entries(sw, leaf);
        }
    }
    return true;
}

void tree_close(void)
{
    for (size_t i = 0; i < tree.count; i++)
        free(tree.choices[i]);
    free((void *)tree.choices);
    free((void *)tree.order);
    free(tree.ranks);
    free(tree.hops);
    memset(&tree, 0, sizeof tree);
}
