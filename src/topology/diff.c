#include "smwarden/topology/diff.h"

#include "smwarden/topology/edit.h"
#include "smwarden/topology/names.h"

/* A port that has an address: port 0 of a switch, or a linked port of anything else. */
struct address {
    uint64_t guid;
    int port;
    const struct topo_node *node;
};

/* One of the two fabrics. */
struct side {
    const struct topology *topology;
    LIST(struct address) addresses; /* by GUID, port and node */
    struct topo_links links;
    bool *alone; /* by node index: its host or switch is not on the other side */
};

static int compare_addresses(const void *a, const void *b)
{
    const struct address *x = a, *y = b;
    return x->guid != y->guid ? (x->guid < y->guid ? -1 : 1) : x->port - y->port;
}

/* Cloned firmware, or two dumps in one file, can give two nodes one address. */
static int compare_with_nodes(const void *a, const void *b)
{
    const struct address *x = a, *y = b;
    return compare_addresses(a, b)
               ?: (x->node->guid > y->node->guid) - (x->node->guid < y->node->guid);
}

static struct side side_of(const struct topology *topology)
{
    struct side side = {.topology = topology, .links = topo_list_links(topology)};
    side.alone = xcalloc(topology->nodes.count + 1, sizeof(*side.alone));
    LIST_EACH(node, &topology->nodes) {
        if ((*node)->kind == TOPO_SWITCH) {
            *LIST_ADD(&side.addresses) = (struct address){(*node)->guid, 0, *node};
            continue;
        }
        EACH_LINK(port, *node) {
            int number = topo_port_number(*node, port);
            *LIST_ADD(&side.addresses) =
                (struct address){topo_end_guid(*node, number), number, *node};
        }
    }
    LIST_SORT(&side.addresses, compare_with_nodes);
    return side;
}

static void side_free(struct side *side)
{
    free(side->addresses.items);
    free(side->alone);
    topo_links_free(&side->links);
}

/* On the same node, if possible. */
static const struct address *find_address(const struct side *side, const struct address *like)
{
    const struct address *items = side->addresses.items;
    size_t count = side->addresses.count;
    if (count == 0)
        return NULL;
    return bsearch(like, items, count, sizeof(*like), compare_with_nodes)
               ?: bsearch(like, items, count, sizeof(*like), compare_addresses);
}

/* The same node on the other side. The ports format knows an adapter by its port GUID only. */
static const struct topo_node *counterpart(const struct topo_node *node, const struct side *other)
{
    const struct topo_node *same = topo_find(other->topology, node->guid);
    if (same || node->kind == TOPO_SWITCH)
        return same;
    EACH_LINK(port, node) {
        int number = topo_port_number(node, port);
        const struct address *found =
            find_address(other, &(struct address){topo_end_guid(node, number), number, node});
        if (found)
            return found->node;
    }
    return NULL;
}

static const struct topo_node *host_counterpart(const struct topo_host *host,
                                                const struct side *other)
{
    const struct topo_host *namesake = topo_find_host(other->topology, host->name);
    const struct topo_node *found = namesake ? namesake->adapters[0] : NULL;
    for (size_t i = 0; !found && i < host->adapter_count; i++)
        found = counterpart(host->adapters[i], other);
    return found;
}

static char *place_of(const struct topo_node *node)
{
    const struct topo_port *port = topo_next_link(node, node->ports);
    if (node->kind == TOPO_SWITCH)
        return xasprintf(GUID_FORMAT, node->guid);
    if (!port)
        return NULL;
    if (node->host)
        return xasprintf("on %s/%d", port->peer->name, port->peer_port);
    return xasprintf("\"%s\" on %s/%d", topo_label(node), port->peer->name, port->peer_port);
}

/* Reports the hosts and switches that only `side` has. */
static void find_alone(struct side *side, const struct side *other,
                       const struct topo_replacements *replacements, bool added,
                       struct topo_changes *changes)
{
    LIST_EACH(entry, &side->topology->nodes) {
        const struct topo_node *node = *entry;
        if (node->host ? host_counterpart(node->host, other) : counterpart(node, other))
            continue;
        if (topo_replacement_of(replacements, node))
            continue;
        side->alone[node->index] = true;
        if (node->kind == TOPO_AGGREGATOR || (node->host && node != node->host->adapters[0]))
            continue;
        enum topo_change_kind kind = node->kind == TOPO_SWITCH
                                         ? (added ? TOPO_SWITCH_ADDED : TOPO_SWITCH_REMOVED)
                                         : (added ? TOPO_HOST_ADDED : TOPO_HOST_REMOVED);
        topo_change_add(changes, kind, xstrdup(node->name), place_of(node));
    }
}

static void find_renamed(const struct side *before, const struct side *after,
                         struct topo_changes *changes)
{
    LIST_EACH(host, &after->topology->hosts) {
        const struct topo_node *old = host_counterpart(host, before);
        if (old && !text_equal(old->name, host->name))
            topo_change_add(changes, TOPO_HOST_RENAMED, xstrdup(host->name),
                            xasprintf("was %s", old->name));
    }
    LIST_EACH(host, &before->topology->hosts) {
        const struct topo_node *now = host_counterpart(host, after);
        /* A host that lost its name, or took another's; the loop above has the rest. */
        if (now && !text_equal(now->name, host->name) &&
            (!now->host || topo_find_host(before->topology, now->name)))
            topo_change_add(changes, TOPO_HOST_RENAMED, xstrdup(now->name),
                            xasprintf("was %s", host->name));
    }
}

/* The same host, on the same switch port, with another GUID. */
static void find_replaced_adapters(const struct side *before, const struct side *after,
                                   struct topo_changes *changes)
{
    LIST_EACH(now, &after->addresses) {
        const struct topo_port *port = &now->node->ports[now->port];
        const struct topo_node *leaf = now->node->host && !find_address(before, now)
                                           ? topo_find(before->topology, port->peer->guid)
                                           : NULL;
        const struct topo_port *old =
            leaf && port->peer_port <= leaf->port_count ? &leaf->ports[port->peer_port] : NULL;
        if (old && old->peer && old->peer->host && text_equal(old->peer->name, now->node->name) &&
            !counterpart(old->peer, after))
            topo_change_add(changes, TOPO_ADAPTER_REPLACED, xstrdup(now->node->name),
                            xasprintf("its GUID on %s/%d was " GUID_FORMAT ", and is " GUID_FORMAT,
                                      port->peer->name, port->peer_port,
                                      topo_end_guid(old->peer, old->peer_port), now->guid));
    }
}

static void find_new_lids(const struct side *before, const struct side *after,
                          struct topo_changes *changes)
{
    LIST_EACH(now, &after->addresses) {
        const struct address *old = find_address(before, now);
        int lid = now->node->ports[now->port].lid, was = old ? old->node->ports[old->port].lid : 0;
        if (lid && was && lid != was && !now->node->ports[now->port].is_member &&
            !old->node->ports[old->port].is_member)
            topo_change_add(changes, TOPO_LID_CHANGED,
                            xasprintf("%s/%d",
                                      now->node->host ? topo_label(now->node) : now->node->name,
                                      now->port),
                            xasprintf("%d to %d", was, lid));
    }
}

static void add_link(const struct side *side, const struct topo_link *link,
                     enum topo_change_kind kind, struct topo_changes *changes)
{
    topo_change_add(changes, kind, topo_link_name(link), xstrdup(topo_rate_text(link->rate).text))
        ->implied = side->alone[link->nodes[0]->index] || side->alone[link->nodes[1]->index];
}

static void compare_rates(const struct topo_link *old, const struct topo_link *now,
                          struct topo_changes *changes)
{
    bool worse = topo_rate_below(now->rate, old->rate);
    if (worse || topo_rate_below(old->rate, now->rate))
        topo_change_add(
            changes, worse ? TOPO_LINK_DEGRADED : TOPO_LINK_IMPROVED, topo_link_name(now),
            xasprintf("%s to %s", topo_rate_text(old->rate).text, topo_rate_text(now->rate).text));
}

static void compare_links(const struct side *before, const struct side *after,
                          struct topo_changes *changes)
{
    const struct topo_links *old = &before->links, *now = &after->links;
    for (size_t i = 0, j = 0; i < old->count || j < now->count;) {
        int order = i == old->count   ? 1
                    : j == now->count ? -1
                                      : topo_link_compare(&old->items[i], &now->items[j]);
        if (order < 0)
            add_link(before, &old->items[i++], TOPO_LINK_REMOVED, changes);
        else if (order > 0)
            add_link(after, &now->items[j++], TOPO_LINK_ADDED, changes);
        else
            compare_rates(&old->items[i++], &now->items[j++], changes);
    }
}

/* Reports the replacements, and gives the old switches' links the keys that they would have now. */
static void follow_replacements(struct side *before, const struct topo_replacements *replacements,
                                struct topo_changes *changes)
{
    LIST_EACH(pair, replacements) {
        bool renamed = !text_equal(pair->old->name, pair->new->name);
        topo_change_add(changes, TOPO_SWITCH_REPLACED, xstrdup(pair->old->name),
                        xasprintf(GUID_FORMAT " by " GUID_FORMAT "%s%s", pair->old->guid,
                                  pair->new->guid, renamed ? ", named " : "",
                                  renamed ? pair->new->name : ""));
    }
    LIST_EACH(link, &before->links) {
        for (int end = 0; end < 2; end++) {
            const struct topo_node *heir = topo_replacement_of(replacements, link->nodes[end]);
            link->key.guids[end] = heir ? heir->guid : link->key.guids[end];
        }
        topo_link_orient(link);
    }
    LIST_SORT(&before->links, topo_link_compare);
}

void topo_diff(const struct topology *before, const struct topology *after,
               struct topo_changes *changes)
{
    CLEANUP(side_free) struct side old = side_of(before), now = side_of(after);
    AUTO_REPLACEMENTS struct topo_replacements replacements = topo_find_replacements(before, after);
    if (replacements.count)
        follow_replacements(&old, &replacements, changes);
    find_alone(&old, &now, &replacements, false, changes);
    find_alone(&now, &old, &replacements, true, changes);
    find_renamed(&old, &now, changes);
    find_replaced_adapters(&old, &now, changes);
    find_new_lids(&old, &now, changes);
    compare_links(&old, &now, changes);
    topo_changes_sort(changes);
}
