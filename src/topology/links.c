#include "smwarden/topology/links.h"

#include "smwarden/topology/names.h"

uint64_t topo_end_guid(const struct topo_node *node, int port)
{
    return node->kind != TOPO_SWITCH && node->ports[port].guid ? node->ports[port].guid
                                                               : node->guid;
}

int topo_link_compare(const void *a, const void *b)
{
    const struct topo_link_key *x = a, *y = b;
    for (int end = 0; end < 2; end++) {
        if (x->guids[end] != y->guids[end])
            return x->guids[end] < y->guids[end] ? -1 : 1;
        if (x->ports[end] != y->ports[end])
            return x->ports[end] - y->ports[end];
    }
    return 0;
}

static bool starts_at_first_end(const struct topo_link *link)
{
    const struct topo_link_key *key = &link->key;
    if ((link->nodes[0]->kind == TOPO_SWITCH) != (link->nodes[1]->kind == TOPO_SWITCH))
        return link->nodes[0]->kind == TOPO_SWITCH;
    return key->guids[0] != key->guids[1] ? key->guids[0] < key->guids[1]
                                          : key->ports[0] < key->ports[1];
}

void topo_link_orient(struct topo_link *link)
{
    const struct topo_link_key key = link->key;
    if (!starts_at_first_end(link))
        *link = (struct topo_link){{{key.guids[1], key.guids[0]}, {key.ports[1], key.ports[0]}},
                                   {link->nodes[1], link->nodes[0]},
                                   link->rate};
}

struct topo_links topo_list_links(const struct topology *topology)
{
    struct topo_links links = {0};
    LIST_EACH(node, &topology->nodes) {
        EACH_LINK(port, *node) {
            int number = topo_port_number(*node, port);
            struct topo_link link = {
                .key.guids = {topo_end_guid(*node, number),
                              topo_end_guid(port->peer, port->peer_port)},
                .key.ports = {(uint8_t)number, port->peer_port},
                .nodes = {*node, port->peer},
                .rate = port->rate,
            };
            if (starts_at_first_end(&link))
                *LIST_ADD(&links) = link;
        }
    }
    LIST_SORT(&links, topo_link_compare);
    return links;
}

void topo_links_free(struct topo_links *links)
{
    free(links->items);
    *links = (struct topo_links){0};
}

/* A host's adapters differ only in their descriptions. */
static const char *end_name(const struct topo_node *node)
{
    return node->host ? topo_label(node) : node->name;
}

char *topo_link_name(const struct topo_link *link)
{
    return xasprintf("%s/%d - %s/%d", end_name(link->nodes[0]), link->key.ports[0],
                     end_name(link->nodes[1]), link->key.ports[1]);
}
