/* Accepting some of the differences between two fabrics. */
#include "smwarden/base/hostlist.h"
#include "smwarden/topology/edit.h"

enum {
    ACCEPTED,
    NOW,
    SIDES
};

/* What is chosen leaves the accepted fabric, and enters the result as it is now. */
struct choice {
    bool node, all_ports, ports[TOPO_LAST_PORT + 1];
};

struct accepting {
    const struct topology *sides[SIDES];
    struct choice *chosen[SIDES]; /* by node index */
    struct topo_replacements replacements;
};

static struct choice *choice_of(const struct accepting *a, int side, const struct topo_node *node)
{
    return &a->chosen[side][node->index];
}

static const struct topo_node *on_other_side(const struct accepting *a, int side,
                                             const struct topo_node *node)
{
    return topo_find(a->sides[!side], node->guid) ?: topo_replacement_of(&a->replacements, node);
}

/* Port 0 is the node itself. */
static void choose(const struct accepting *a, int side, const struct topo_node *node, int port)
{
    const struct topo_node *other = on_other_side(a, side, node);
    struct choice *choices[] = {choice_of(a, side, node),
                                other ? choice_of(a, !side, other) : NULL};
    for (int i = 0; i < SIDES && choices[i]; i++) {
        choices[i]->ports[port] = true;
        choices[i]->node |= !port;
        choices[i]->all_ports |= !port && (node->kind != TOPO_SWITCH || !other);
    }
}

/* Zero unless the name is one. */
static uint64_t guid_in(const char *name)
{
    uint64_t guid;
    return strlen(name) >= 16 && text_to_guid(name, &guid) ? guid : 0;
}

static bool is_called(const struct topo_node *node, const char *name, uint64_t guid)
{
    bool called =
        (node->host ? host_is_same(node->name, name) : strcasecmp(node->name, name) == 0) ||
        node->guid == guid;
    EACH_LINK(port, node)
        called |= guid && port->guid == guid;
    return called;
}

bool topo_has_item(const struct topology *topology, const char *item)
{
    AUTO_FREE char *name = xmemdup(item, strcspn(item, "/"));
    uint64_t guid = guid_in(name);
    LIST_EACH(node, &topology->nodes)
        if (is_called(*node, name, guid))
            return true;
    return false;
}

static bool choose_item(const struct accepting *a, const char *item, struct error *error)
{
    const char *slash = strchrnul(item, '/');
    AUTO_FREE char *name = xmemdup(item, (size_t)(slash - item));
    uint64_t port = 0, guid = guid_in(name);
    bool found = false, has_port = false;
    if (*slash && (!text_to_u64(slash + 1, &port) || !port || port > TOPO_LAST_PORT))
        return FAIL(error, "in \"%.100s\", a port's number from 1 to %d must follow the slash",
                    item, TOPO_LAST_PORT);
    for (int side = 0; side < SIDES; side++)
        LIST_EACH(node, &a->sides[side]->nodes)
            if (is_called(*node, name, guid)) {
                found = true;
                has_port |= (int)port <= (*node)->port_count;
                choose(a, side, *node, (int)port);
            }
    if (!found)
        return FAIL(error, "neither the fabric nor the accepted topology has \"%.100s\"", name);
    return has_port || FAIL(error, "%s has no port %d", name, (int)port);
}

static bool is_chosen_end(const struct accepting *a, int side, const struct topo_node *node,
                          int number)
{
    const struct choice *choice = choice_of(a, side, node);
    return choice->all_ports || choice->ports[number];
}

/* A switch's aggregation node is a part of it, and is replaced with it. */
static bool is_chosen_link(const struct accepting *a, int side, const struct topo_node *node,
                           const struct topo_port *port)
{
    return is_chosen_end(a, side, node, topo_port_number(node, port)) ||
           is_chosen_end(a, side, port->peer, port->peer_port) ||
           (port->peer->kind == TOPO_AGGREGATOR && choice_of(a, side, node)->node);
}

/* The version of the node that goes into the result. */
static const struct topo_node *version_of(const struct accepting *a, int side,
                                          const struct topo_node *node)
{
    int wanted = choice_of(a, side, node)->node ? NOW : ACCEPTED;
    return side == wanted ? node : on_other_side(a, side, node) ?: node;
}

/* A host that has no cable left is not copied. */
static void copy_side(const struct accepting *a, int side, struct topology *result)
{
    LIST_EACH(entry, &a->sides[side]->nodes) {
        const struct topo_node *node = *entry;
        if (node->kind == TOPO_SWITCH && choice_of(a, side, node)->node == (side == NOW))
            topo_copy_node(result, node);
        EACH_LINK(port, node)
            if (node->kind != TOPO_AGGREGATOR &&
                is_chosen_link(a, side, node, port) == (side == NOW))
                topo_copy_link(result, node, port, version_of(a, side, node),
                               version_of(a, side, port->peer));
    }
}

struct topology *topo_accept_items(const struct topology *accepted, const struct topology *now,
                                   char *const *items, size_t count, struct error *error)
{
    AUTO_FREE struct choice *old = xcalloc(accepted->nodes.count + 1, sizeof(*old));
    AUTO_FREE struct choice *new = xcalloc(now->nodes.count + 1, sizeof(*new));
    AUTO_REPLACEMENTS struct topo_replacements replacements = topo_find_replacements(accepted, now);
    struct accepting a = {{accepted, now}, {old, new}, replacements};
    for (size_t i = 0; i < count; i++)
        if (!choose_item(&a, items[i], error))
            return NULL;
    struct topology *result = topo_new();
    copy_side(&a, NOW, result); /* first, so that a cable that moved leaves its old place */
    LIST_EACH(node, &result->nodes)
        EACH_LINK(port, *node)
            port->singled_out = true;
    copy_side(&a, ACCEPTED, result);
    topo_finish(result, NULL);
    return result;
}
