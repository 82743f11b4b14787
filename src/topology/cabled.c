#include "smwarden/topology/cabled.h"

#include "smwarden/topology/edit.h"
#include "smwarden/topology/names.h"

struct merge {
    const struct topology *known, *now;
    struct topo_replacements replacements;
    struct topology *result;
};

static bool is_nameless(const struct topo_node *node)
{
    return node->kind == TOPO_SWITCH ? topo_is_guid_name(node->name)
                                     : node->kind == TOPO_ADAPTER && !node->host;
}

/* What stands for a node of `now`. A spare switch with no name of its own passes for the old one.
 */
static const struct topo_node *version_of(const struct merge *m, const struct topo_node *node)
{
    const struct topo_node *old = topo_replacement_of(&m->replacements, node);
    return old && is_nameless(node) ? old : node;
}

/* The same for a node of `known`. */
static const struct topo_node *heir_of(const struct merge *m, const struct topo_node *node)
{
    const struct topo_node *heir = topo_replacement_of(&m->replacements, node);
    return heir ? version_of(m, heir) : node;
}

static const struct topo_node *known_as(const struct merge *m, const struct topo_node *node)
{
    return topo_find(m->known, node->guid) ?: topo_replacement_of(&m->replacements, node);
}

/* The adapter that has gone from the port to which this one is cabled, or NULL. */
static const struct topo_node *predecessor(const struct merge *m, const struct topo_node *adapter)
{
    const struct topo_port *port = topo_next_link(adapter, adapter->ports);
    const struct topo_node *leaf = port ? known_as(m, port->peer) : NULL;
    const struct topo_node *old =
        leaf && port->peer_port <= leaf->port_count ? leaf->ports[port->peer_port].peer : NULL;
    return old && old->host && !topo_find(m->now, old->guid) ? old : NULL;
}

static void copy_present(const struct merge *m, const struct topo_node *node)
{
    struct topo_node *copy = topo_copy_node(m->result, version_of(m, node));
    const struct topo_node *old = topo_find(m->known, node->guid);
    if (!old && node->kind == TOPO_ADAPTER)
        old = predecessor(m, node);
    if (copy && old && is_nameless(node) && !is_nameless(old)) {
        topo_describe(copy, old->description, SIZE_MAX);
        free(copy->mapped_name);
        copy->mapped_name = old->mapped_name ? xstrdup(old->mapped_name) : NULL;
    }
}

static bool is_cabled_to(const struct topo_host *host, const struct topo_node *leaf)
{
    for (size_t i = 0; i < host->adapter_count; i++)
        EACH_LINK(port, host->adapters[i])
            if (port->peer == leaf)
                return true;
    return false;
}

/* Whether the adapter shows that the known host has another name or place. */
static bool shows_change(const struct merge *m, const struct topo_host *host,
                         const struct topo_node *adapter)
{
    EACH_LINK(port, adapter)
        if (!is_cabled_to(host, known_as(m, port->peer)))
            return true;
    return adapter->host && !text_equal(adapter->name, host->name);
}

/* Whether what is up of its host shows that this adapter's old cables mean nothing now. */
static bool is_outdated(const struct merge *m, const struct topo_node *adapter)
{
    const struct topo_host *host = adapter->host, *today = topo_find_host(m->now, host->name);
    for (size_t i = 0; i < host->adapter_count; i++) {
        const struct topo_node *sibling = topo_find(m->now, host->adapters[i]->guid);
        if (sibling && shows_change(m, host, sibling))
            return true;
    }
    for (size_t i = 0; today && i < today->adapter_count; i++) {
        const struct topo_node *other = today->adapters[i];
        if (!topo_find(m->known, other->guid) && text_equal(topo_label(other), topo_label(adapter)))
            return true;
    }
    return false;
}

static void copy_absent(const struct merge *m, const struct topo_node *node)
{
    if (node->host && is_outdated(m, node))
        return;
    EACH_LINK(port, node) {
        bool is_far_ends = node->kind == TOPO_SWITCH && port->peer->kind != TOPO_SWITCH;
        bool left_with_switch =
            node->kind == TOPO_AGGREGATOR && topo_replacement_of(&m->replacements, port->peer);
        if (!is_far_ends && !left_with_switch)
            topo_copy_link(m->result, node, port, heir_of(m, node), heir_of(m, port->peer));
    }
}

struct topology *topo_cabled(const struct topology *known, const struct topology *now)
{
    struct merge m = {known, now, topo_find_replacements(known, now), topo_new()};
    LIST_EACH(node, &now->nodes)
        copy_present(&m, *node);
    LIST_EACH(node, &now->nodes)
        EACH_LINK(port, *node)
            topo_copy_link(m.result, *node, port, version_of(&m, *node),
                           version_of(&m, port->peer));
    LIST_EACH(node, &known->nodes)
        copy_absent(&m, *node);
    LIST_EACH(node, &m.result->nodes)
        EACH_LINK(port, *node)
            port->singled_out = false;
    LIST_EACH(note, &now->notes)
        topo_note(&m.result->notes, "%s", *note);
    topo_replacements_free(&m.replacements);
    topo_finish(m.result, NULL);
    return m.result;
}

static bool is_kept(const struct topo_node *node, const struct hostlist *adapters)
{
    if (!node->host)
        return true;
    const char *rest = strchr(topo_label(node), ' ') ?: strchr(node->description, ' ') ?: " ";
    AUTO_FREE char *device = xmemdup(rest + 1, strcspn(rest + 1, " "));
    return hostlist_contains(adapters, device);
}

struct topology *topo_with_adapters(const struct topology *topology,
                                    const struct hostlist *adapters)
{
    struct topology *result = topo_new();
    LIST_EACH(node, &topology->nodes)
        EACH_LINK(port, *node)
            if (is_kept(*node, adapters) && is_kept(port->peer, adapters))
                topo_copy_link(result, *node, port, *node, port->peer);
    topo_finish(result, NULL);
    return result;
}
