#include "smwarden/topology/graph.h"

#include "smwarden/base/hostlist.h"
#include "smwarden/topology/names.h"
#include "smwarden/topology/tiers.h"

struct topology *topo_new(void)
{
    struct topology *topology = xcalloc(1, sizeof(*topology));
    topology->references = 1;
    topology->slot_count = 64;
    topology->slots = xcalloc(topology->slot_count, sizeof(*topology->slots));
    return topology;
}

struct topology *topo_ref(struct topology *topology)
{
    if (topology)
        topology->references++;
    return topology;
}

void topo_free(struct topology *topology)
{
    if (!topology || --topology->references > 0)
        return;
    LIST_EACH(entry, &topology->nodes) {
        struct topo_node *node = *entry;
        free(node->description);
        free(node->mapped_name);
        free(node->name);
        free(node->ports);
        free(node);
    }
    free(topology->nodes.items);
    free(topology->switches.items);
    free(topology->named.items);
    free(topology->hosts.items);
    free(topology->slots);
    topo_notes_free(&topology->notes);
    free(topology);
}

/* Where the node is, or belongs. */
static struct topo_node **slot_of(const struct topology *topology, uint64_t guid)
{
    size_t mask = topology->slot_count - 1;
    size_t at = ((guid ^ guid >> 32) * 0x9e3779b97f4a7c15U) >> 32 & mask;
    while (topology->slots[at] && topology->slots[at]->guid != guid)
        at = (at + 1) & mask;
    return &topology->slots[at];
}

static void grow_slots(struct topology *topology)
{
    free(topology->slots);
    topology->slot_count *= 4;
    topology->slots = xcalloc(topology->slot_count, sizeof(*topology->slots));
    LIST_EACH(node, &topology->nodes)
        *slot_of(topology, (*node)->guid) = *node;
}

struct topo_node *topo_find(const struct topology *topology, uint64_t guid)
{
    return *slot_of(topology, guid);
}

struct topo_node *topo_add(struct topology *topology, uint64_t guid, enum topo_kind kind)
{
    struct topo_node **slot = slot_of(topology, guid);
    if (*slot || topology->nodes.count >= TOPO_MOST_NODES)
        return *slot;
    struct topo_node *node = xcalloc(1, sizeof(*node));
    node->guid = guid;
    node->kind = kind;
    node->description = xstrdup("");
    node->ports = xcalloc(1, sizeof(*node->ports));
    *slot = *LIST_ADD(&topology->nodes) = node;
    if (topology->nodes.count * 2 > topology->slot_count)
        grow_slots(topology);
    return node;
}

void topo_describe(struct topo_node *node, const char *text, size_t length)
{
    char clean[TOPO_LONGEST_DESCRIPTION + 1];
    size_t size = 0;
    for (size_t i = 0; i < length && text[i] && size < TOPO_LONGEST_DESCRIPTION; i++) {
        if (text[i] != ' ' && text[i] != '\t' && text[i] != '\n' && text[i] != '\r')
            clean[size++] = text[i];
        else if (size > 0 && clean[size - 1] != ' ')
            clean[size++] = ' ';
    }
    clean[size] = '\0';
    text_make_printable(clean);
    free(node->description);
    node->description = xstrdup(text_trim(clean));
}

struct topo_port *topo_add_port(struct topo_node *node, int number)
{
    if (number > node->port_count) {
        node->ports = xreallocarray(node->ports, (size_t)number + 1, sizeof(*node->ports));
        while (node->port_count < number)
            node->ports[++node->port_count] = (struct topo_port){0};
    }
    return &node->ports[number];
}

static bool leads_elsewhere(const struct topo_port *port, const struct topo_node *peer, int number)
{
    return port->peer && (port->peer != peer || port->peer_port != number);
}

bool topo_connect(struct topo_node *node, int port, struct topo_node *peer, int peer_port,
                  struct topo_rate rate)
{
    topo_add_port(node, port);
    topo_add_port(peer, peer_port);
    struct topo_port *near = &node->ports[port], *far = &peer->ports[peer_port];
    if (near == far || leads_elsewhere(near, peer, peer_port) || leads_elsewhere(far, node, port))
        return false;
    near->peer = peer;
    near->peer_port = (uint8_t)peer_port;
    near->listed = true;
    far->peer = node;
    far->peer_port = (uint8_t)port;
    near->rate = far->rate = topo_rate_lower(near->rate, rate);
    return true;
}

static int compare_guids(const void *a, const void *b)
{
    uint64_t x = (*(struct topo_node *const *)a)->guid, y = (*(struct topo_node *const *)b)->guid;
    return (x > y) - (x < y);
}

void topo_finish(struct topology *topology, const struct topo_name_map *map)
{
    LIST_SORT(&topology->nodes, compare_guids);
    for (size_t i = 0; i < topology->nodes.count; i++) {
        struct topo_node *node = topology->nodes.items[i];
        node->index = i;
        if (node->kind == TOPO_ADAPTER && strcasestr(node->description, "Aggregation Node"))
            node->kind = TOPO_AGGREGATOR;
    }
    if (map && *map->warning.text)
        topo_note(&topology->notes, "%s", map->warning.text);
    topo_assign_names(topology, map);
    topo_assign_tiers(topology);
}

static int compare_host(const void *name, const void *host)
{
    return hostlist_compare(name, ((const struct topo_host *)host)->name);
}

const struct topo_host *topo_find_host(const struct topology *topology, const char *name)
{
    return LIST_SEARCH(&topology->hosts, name, compare_host);
}

static int compare_switch(const void *name, const void *node)
{
    return hostlist_compare(name, (*(struct topo_node *const *)node)->name);
}

const struct topo_node *topo_find_switch(const struct topology *topology, const char *name)
{
    struct topo_node **found = LIST_SEARCH(&topology->switches, name, compare_switch);
    return found ? *found : NULL;
}

const struct topo_port *topo_find_port(const struct topology *topology, uint64_t guid)
{
    LIST_EACH(node, &topology->nodes)
        for (int number = 0; number <= (*node)->port_count; number++)
            if ((*node)->ports[number].guid == guid)
                return &(*node)->ports[number];
    return NULL;
}

size_t topo_count(const struct topology *topology, enum topo_kind kind)
{
    size_t count = 0;
    LIST_EACH(node, &topology->nodes)
        count += (*node)->kind == kind;
    return count;
}

const char *topo_kind_name(enum topo_kind kind)
{
    static const char *const names[] = {"switch", "adapter", "router", "aggregator"};
    return names[kind];
}
