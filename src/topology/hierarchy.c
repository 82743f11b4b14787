#include "smwarden/topology/hierarchy.h"

#include "smwarden/topology/sets.h"

#define ROOT_NAME "fabric"

/* The arrays are by node index. */
struct builder {
    const struct topology *topology;
    const char *const *names;
    size_t *rails;                /* leaves that serve the same hosts */
    size_t *islands;              /* switches that can reach each other */
    struct topo_group **attached; /* the group of the hosts cabled to a switch */
    struct topo_group **holder;   /* the group that a switch is in */
    LIST(struct topo_group *) all;
    struct hostlist switch_names;
};

/* The switches that a host is cabled to, once for each cable. */
typedef LIST(const struct topo_node *) switch_list;

static void find_switches(const struct topo_host *host, switch_list *list)
{
    list->count = 0;
    for (size_t i = 0; i < host->adapter_count; i++)
        EACH_LINK(port, host->adapters[i])
            if (port->peer->kind == TOPO_SWITCH)
                *LIST_ADD(list) = port->peer;
}

static size_t host_port_count(const struct topo_node *node)
{
    size_t count = 0;
    EACH_LINK(port, node)
        count += port->peer->host != NULL;
    return count;
}

/* Joins `leaf` with each leaf with which it has most hosts in common. Less than that, and a few
 * dual-homed servers would chain the whole fabric into one group. `shared` is all zero. */
static void join_rails(struct builder *b, const struct topo_node *leaf, size_t *shared)
{
    switch_list of_host = {0}, met = {0};
    EACH_LINK(port, leaf) {
        if (!port->peer->host)
            continue;
        find_switches(port->peer->host, &of_host);
        LIST_EACH(other, &of_host)
            if (shared[(*other)->index]++ == 0)
                *LIST_ADD(&met) = *other;
    }
    LIST_EACH(entry, &met) {
        const struct topo_node *other = *entry;
        size_t most = MAX(host_port_count(leaf), host_port_count(other));
        if (other->tier == 0 && 2 * shared[other->index] > most) {
            sets_join(b->rails, leaf->index, other->index);
            sets_join(b->islands, leaf->index, other->index);
        }
        shared[other->index] = 0;
    }
    free(of_host.items);
    free(met.items);
}

static void join_switches(struct builder *b)
{
    AUTO_FREE size_t *shared = xcalloc(b->topology->nodes.count + 1, sizeof(*shared));
    LIST_EACH(node, &b->topology->switches) {
        hostlist_add(&b->switch_names, (*node)->name);
        if ((*node)->tier == 0)
            join_rails(b, *node, shared);
        EACH_LINK(port, *node)
            if (port->peer->kind == TOPO_SWITCH)
                sets_join(b->islands, (*node)->index, port->peer->index);
    }
}

static struct topo_group *add_group(struct builder *b, char *name, int tier)
{
    struct topo_group *group = xcalloc(1, sizeof(*group));
    group->name = name;
    group->tier = tier;
    return *LIST_ADD(&b->all) = group;
}

/* `stem` and `suffix`, with a number after them if a switch has that name. */
static char *invent_name(const struct builder *b, const char *stem, const char *suffix)
{
    char *name = xasprintf("%s%s", stem, suffix);
    for (int n = 2; hostlist_contains(&b->switch_names, name); n++) {
        free(name);
        name = xasprintf("%s%s%d", stem, suffix, n);
    }
    return name;
}

static void adopt(struct topo_group *parent, struct topo_group *child)
{
    child->parent = parent;
    *LIST_ADD(&parent->children) = child;
}

/* Where most of the host's cables lead. */
static const struct topo_node *home_of(struct builder *b, const struct topo_host *host)
{
    switch_list cabled = {0};
    const struct topo_node *best = NULL;
    size_t best_votes = 0;
    find_switches(host, &cabled);
    LIST_EACH(node, &cabled) {
        size_t votes = 0;
        LIST_EACH(other, &cabled)
            votes += sets_find(b->rails, (*other)->index) == sets_find(b->rails, (*node)->index);
        if (!best || votes > best_votes ||
            (votes == best_votes && hostlist_compare((*node)->name, best->name) < 0)) {
            best = *node;
            best_votes = votes;
        }
    }
    free(cabled.items);
    return best;
}

static void place_hosts(struct builder *b, struct topo_notes *notes)
{
    for (size_t i = 0; i < b->topology->hosts.count; i++) {
        if (!b->names[i])
            continue;
        const struct topo_node *home = home_of(b, &b->topology->hosts.items[i]);
        if (!home) {
            topo_note(notes, "left out %s, which is cabled to no switch", b->names[i]);
            continue;
        }
        struct topo_group **group = &b->attached[sets_find(b->rails, home->index)];
        if (!*group)
            *group = add_group(b, NULL, 0);
        hostlist_add(&(*group)->hosts, b->names[i]);
    }
}

/* Slurm gives a switch either hosts or switches, so hosts on a spine get a leaf of their own. */
static void name_leaves(struct builder *b)
{
    LIST_EACH(entry, &b->topology->switches) {
        const struct topo_node *node = *entry;
        struct topo_group *group = b->attached[sets_find(b->rails, node->index)];
        b->attached[node->index] = group;
        if (!group)
            continue;
        if (!group->name) {
            group->name = node->tier ? invent_name(b, node->name, "-hosts") : xstrdup(node->name);
            hostlist_sort(&group->hosts);
        }
        hostlist_add(&group->switches, node->name);
        if (node->tier == 0)
            b->holder[node->index] = group;
    }
}

/* The highest group so far that holds the switch or, failing that, its hosts. */
static struct topo_group *top_of(const struct builder *b, const struct topo_node *node)
{
    struct topo_group *group = b->holder[node->index];
    if (!group)
        group = b->attached[node->index];
    while (group && group->parent)
        group = group->parent;
    return group;
}

static bool is_lower_switch(const struct topo_node *peer, const struct topo_node *node)
{
    return peer->kind == TOPO_SWITCH && !peer->idle && peer->tier < node->tier;
}

/* Puts `node` above all that is below it. `sets` joins the switches that are in one group, and
 * `made` has this tier's groups by set. */
static void raise_switch(struct builder *b, const struct topo_node *node, size_t *sets,
                         struct topo_group **made)
{
    struct topo_group **group = &made[sets_find(sets, node->index)];
    for (int number = 0; number <= node->port_count; number++) {
        const struct topo_node *peer = node->ports[number].peer;
        struct topo_group *below = number == 0                           ? b->attached[node->index]
                                   : peer && is_lower_switch(peer, node) ? top_of(b, peer)
                                                                         : NULL;
        if (!below)
            continue;
        if (!*group)
            *group = add_group(b, xstrdup(node->name), node->tier);
        if (below != *group && !below->parent)
            adopt(*group, below);
        b->holder[node->index] = *group;
    }
    if (b->holder[node->index])
        hostlist_add(&(*group)->switches, node->name);
}

static void build_tier(struct builder *b, int tier)
{
    AUTO_FREE struct topo_group **made = xcalloc(b->topology->nodes.count + 1, sizeof(*made));
    LIST_EACH(node, &b->topology->switches)
        if ((*node)->tier == tier && !(*node)->idle)
            EACH_LINK(port, *node)
                if (is_lower_switch(port->peer, *node) && top_of(b, port->peer))
                    sets_join(b->rails, (*node)->index, port->peer->index);
    LIST_EACH(node, &b->topology->switches)
        if ((*node)->tier == tier && !(*node)->idle)
            raise_switch(b, *node, b->rails, made);
}

/* Gives a common root to groups that are linked only sideways, so that jobs may span them. */
static void join_tops(struct builder *b, int tier)
{
    AUTO_FREE struct topo_group **first = xcalloc(b->topology->nodes.count + 1, sizeof(*first));
    int roots = 0;
    LIST_EACH(node, &b->topology->switches) {
        struct topo_group *top = top_of(b, *node);
        struct topo_group **known = &first[sets_find(b->islands, (*node)->index)];
        if (!top || top == *known)
            continue;
        if (!*known) {
            *known = top;
            continue;
        }
        if ((*known)->switches.count > 0) {
            AUTO_FREE char *suffix = roots++ ? xasprintf("-%d", roots) : xstrdup("");
            struct topo_group *root = add_group(b, invent_name(b, ROOT_NAME, suffix), tier);
            adopt(root, *known);
            *known = root;
        }
        adopt(*known, top);
    }
}

static int compare_groups(const void *a, const void *b)
{
    return hostlist_compare((*(struct topo_group *const *)a)->name,
                            (*(struct topo_group *const *)b)->name);
}

static void list_leaves(struct topo_group *group, struct topo_hierarchy *hierarchy)
{
    if (group->tier == 0)
        *LIST_ADD(&hierarchy->leaves) = group;
    LIST_EACH(child, &group->children)
        list_leaves(*child, hierarchy);
}

static void order_groups(struct builder *b, struct topo_hierarchy *hierarchy)
{
    LIST_SORT(&b->all, compare_groups);
    LIST_EACH(group, &b->all) {
        LIST_SORT(&(*group)->children, compare_groups);
        hierarchy->top_tier = MAX(hierarchy->top_tier, (*group)->tier);
        if (!(*group)->parent)
            *LIST_ADD(&hierarchy->groups) = *group;
    }
    LIST_EACH(root, &hierarchy->groups)
        list_leaves(*root, hierarchy);
    for (size_t i = 0; i < hierarchy->groups.count; i++) {
        const struct topo_group *group = hierarchy->groups.items[i];
        LIST_EACH(child, &group->children)
            *LIST_ADD(&hierarchy->groups) = *child;
    }
}

void topo_hierarchy_build(const struct topology *topology, const char *const *names,
                          struct topo_hierarchy *hierarchy, struct topo_notes *notes)
{
    size_t count = topology->nodes.count;
    AUTO_FREE size_t *rails = sets_new(count), *islands = sets_new(count);
    AUTO_FREE struct topo_group **attached = xcalloc(count + 1, sizeof(*attached));
    AUTO_FREE struct topo_group **holder = xcalloc(count + 1, sizeof(*holder));
    struct builder b = {topology, names, rails, islands, attached, holder, {0}, {0}};
    int top_tier = 0;
    LIST_EACH(node, &topology->switches)
        top_tier = MAX(top_tier, (*node)->tier);

    join_switches(&b);
    place_hosts(&b, notes);
    name_leaves(&b);
    for (int tier = 1; tier <= top_tier; tier++)
        build_tier(&b, tier);
    join_tops(&b, top_tier + 1);
    order_groups(&b, hierarchy);
    free(b.all.items);
    hostlist_free(&b.switch_names);
}

void topo_hierarchy_free(struct topo_hierarchy *hierarchy)
{
    LIST_EACH(entry, &hierarchy->groups) {
        struct topo_group *group = *entry;
        free(group->name);
        hostlist_free(&group->switches);
        hostlist_free(&group->hosts);
        free(group->children.items);
        free(group);
    }
    free(hierarchy->groups.items);
    free(hierarchy->leaves.items);
    *hierarchy = (struct topo_hierarchy){0};
}
