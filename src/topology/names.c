#include "smwarden/topology/names.h"

#include "smwarden/base/hostlist.h"

#include <ctype.h>
#include <fnmatch.h>

/* Leaves room for a suffix within the 63 characters of a Kubernetes label. */
#define LONGEST_SWITCH_NAME 56
#define EXAMPLES 3

/* How a description starts when the host has not put its name there. */
static const char *const not_host_names[] = {
    "MT[0-9][0-9][0-9][0-9]*",
    "Mellanox",
    "NVIDIA",
    "ConnectX*",
    "BlueField*",
    "InfiniHost*",
    "QLogic",
    "Voltaire",
    "Topspin",
    "Cisco",
    "SilverStorm",
    "Intel",
    "SUN",
    "Sun",
    "HCA-[0-9]*",
    "mlx[45]_[0-9]*",
    "localhost",
    "localhost.*",
};

/* What a switch's description holds when it is the factory's. */
static const char *const makers[] = {"Mellanox", "NVIDIA", "Voltaire", "QLogic", "SilverStorm"};

const char *topo_label(const struct topo_node *node)
{
    return node->mapped_name ? node->mapped_name : node->description;
}

static char *guid_name(const struct topo_node *node)
{
    return xasprintf("%c-%016" PRIx64, "SHRH"[node->kind], node -> guid);
}

static char *host_name(const struct topo_node *node)
{
    const char *label = topo_label(node);
    char *word = xmemdup(label, strcspn(label, " "));
    bool usable = text_is_name(word, HOSTLIST_LONGEST_NAME);
    for (size_t i = 0; usable && i < ARRAY_LEN(not_host_names); i++)
        usable = word[0] != not_host_names[i][0] || fnmatch(not_host_names[i], word, 0) != 0;
    if (usable)
        return word;
    free(word);
    return NULL;
}

/* "MF0;leaf01:MQM9700/U1" gives "leaf01"; a director's "MF0;core:CS7500/L03/U2" gives
 * "core/L03/U2". */
static char *without_model(const char *label)
{
    const char *name = text_after(label, "MF0;");
    if (!name)
        return xstrdup(label);
    int length = (int)strcspn(name, ":");
    const char *place = strchrnul(name + length, '/');
    return xasprintf("%.*s%s", length, name, text_equal(place, "/U1") ? "" : place);
}

size_t topo_chassis_length(const struct topo_node *node)
{
    bool is_chip = node->kind == TOPO_SWITCH &&
                   fnmatch("MF0;*:*/[LS][0-9]*/U[0-9]*", node->description, FNM_PATHNAME) == 0;
    return is_chip ? strcspn(node->description, "/") + 1 : 0;
}

bool topo_share_chassis(const struct topo_node *a, const struct topo_node *b)
{
    size_t length = strcspn(a->description, "/") + 1;
    return a == b || (strncmp(a->description, b->description, length) == 0 &&
                      topo_chassis_length(a) && topo_chassis_length(b));
}

bool topo_is_directors_spine(const struct topo_node *node)
{
    return topo_chassis_length(node) && node->description[topo_chassis_length(node)] == 'S';
}

/* Puts one '-' for each run of other characters than a name's, in place. */
static void make_name(char *text)
{
    size_t size = 0;
    for (const char *c = text; *c; c++) {
        if (isalnum((unsigned char)*c) || (size > 0 && strchr("._-", *c)))
            text[size++] = *c;
        else if (size > 0 && text[size - 1] != '-')
            text[size++] = '-';
    }
    while (size > 0 && !isalnum((unsigned char)text[size - 1]))
        size--;
    text[size] = '\0';
}

bool topo_is_guid_name(const char *name)
{
    return fnmatch("S-????????????????", name, 0) == 0;
}

static char *switch_name(const struct topo_node *node)
{
    for (size_t i = 0; !node->mapped_name && i < ARRAY_LEN(makers); i++)
        if (strstr(node->description, makers[i]) && strchr(node->description, ' '))
            return guid_name(node);
    char *name = without_model(topo_label(node));
    make_name(name);
    if (text_is_name(name, LONGEST_SWITCH_NAME) && !topo_is_guid_name(name))
        return name;
    free(name);
    return guid_name(node);
}

char *topo_switch_name(uint64_t guid, const char *description)
{
    struct topo_node node = {.guid = guid, .kind = TOPO_SWITCH};
    topo_describe(&node, description, strlen(description));
    char *name = switch_name(&node);
    free(node.description);
    return name;
}

static int compare_names(const void *a, const void *b)
{
    const struct topo_node *x = *(struct topo_node *const *)a, *y = *(struct topo_node *const *)b;
    int order = hostlist_compare(x->name, y->name);
    return order ? order : (x->guid > y->guid) - (x->guid < y->guid);
}

/* How many of the nodes, from the first, have the same name. */
static size_t namesakes(struct topo_node *const *nodes, size_t count)
{
    size_t alike = 1;
    while (alike < count && text_equal(nodes[alike]->name, nodes[0]->name))
        alike++;
    return alike;
}

static void name_by_guid(struct topo_node *const *nodes, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        free(nodes[i]->name);
        nodes[i]->name = guid_name(nodes[i]);
    }
}

static void order_switches(struct topology *topology)
{
    LIST_SORT(&topology->switches, compare_names);
    for (size_t i = 0, alike; i < topology->switches.count; i += alike) {
        alike = namesakes(topology->switches.items + i, topology->switches.count - i);
        if (alike > 1)
            name_by_guid(topology->switches.items + i, alike);
    }
    LIST_SORT(&topology->switches, compare_names);
}

static void gather_hosts(struct topology *topology)
{
    LIST_SORT(&topology->named, compare_names);
    for (size_t i = 0, alike; i < topology->named.count; i += alike) {
        struct topo_node **adapters = topology->named.items + i;
        alike = namesakes(adapters, topology->named.count - i);
        if (alike > TOPO_MOST_ADAPTERS_PER_HOST)
            name_by_guid(adapters, alike);
        else
            *LIST_ADD(&topology->hosts) = (struct topo_host){adapters[0]->name, adapters, alike};
    }
    LIST_EACH(host, &topology->hosts)
        for (size_t i = 0; i < host->adapter_count; i++)
            host->adapters[i]->host = host;
}

static void apply_map(struct topo_node *node, const struct topo_name_map *map)
{
    const char *name = topo_name_map_find(map, node->guid);
    for (int port = 0; !name && port <= node->port_count; port++)
        name = topo_name_map_find(map, node->ports[port].guid);
    if (name) {
        free(node->mapped_name);
        node->mapped_name = xstrdup(name);
    }
}

void topo_assign_names(struct topology *topology, const struct topo_name_map *map)
{
    LIST_EACH(entry, &topology->nodes) {
        struct topo_node *node = *entry;
        apply_map(node, map);
        if (node->kind == TOPO_SWITCH) {
            node->name = switch_name(node);
            *LIST_ADD(&topology->switches) = node;
        } else if (node->kind == TOPO_ADAPTER && (node->name = host_name(node))) {
            *LIST_ADD(&topology->named) = node;
        } else {
            node->name = guid_name(node);
        }
    }
    order_switches(topology);
    gather_hosts(topology);
}

static int compare_labels(const void *a, const void *b)
{
    int order = strcmp(topo_label(*(struct topo_node *const *)a),
                       topo_label(*(struct topo_node *const *)b));
    return order ? order : compare_names(a, b);
}

static void note_unnamed(struct topo_node *const *nodes, size_t count, struct topo_notes *notes)
{
    AUTO_BUF struct buf places = {0};
    for (size_t i = 0; i < MIN(count, EXAMPLES); i++) {
        const struct topo_port *port = topo_next_link(nodes[i], nodes[i]->ports);
        buf_printf(&places, "%s" GUID_FORMAT, i ? ", " : "", nodes[i]->guid);
        if (port)
            buf_printf(&places, " on %s/%d", port->peer->name, port->peer_port);
    }
    topo_note(notes,
              "no usable host name on %s described as \"%s\" (%s%s); run rdma-ndd on "
              "the host, or add the GUID to the node-name map",
              text_count(count, "adapter").text, topo_label(nodes[0]), buf_text(&places),
              count > EXAMPLES ? ", ..." : "");
}

/* The ports format shows each port of an adapter as a node, so port numbers must clash too. */
static bool look_like_clones(const struct topo_node *a, const struct topo_node *b)
{
    if (a->mapped_name || !strchr(a->description, ' ') ||
        !text_equal(a->description, b->description))
        return false;
    EACH_LINK(port, a) {
        int number = topo_port_number(a, port);
        if (number <= b->port_count && b->ports[number].peer)
            return true;
    }
    return false;
}

bool topo_find_clones(const struct topo_host *host, const struct topo_node *clones[2])
{
    for (size_t i = 1; i < host->adapter_count; i++)
        for (size_t j = 0; j < i; j++)
            if (look_like_clones(clones[1] = host->adapters[i], clones[0] = host->adapters[j]))
                return true;
    return false;
}

static void note_clones(const struct topo_host *host, struct topo_notes *notes)
{
    const struct topo_node *clones[2];
    if (topo_find_clones(host, clones))
        topo_note(notes,
                  "adapters " GUID_FORMAT " and " GUID_FORMAT " are both described as "
                  "\"%s\"; they are taken for one host, but may be two",
                  clones[0]->guid, clones[1]->guid, clones[1]->description);
}

void topo_note_doubtful_names(const struct topology *topology, struct topo_notes *notes)
{
    LIST(struct topo_node *) unnamed = {0};
    LIST_EACH(node, &topology->nodes)
        if ((*node)->kind == TOPO_ADAPTER && !(*node)->host)
            *LIST_ADD(&unnamed) = *node;
    LIST_SORT(&unnamed, compare_labels);
    for (size_t i = 0, end = 0; i < unnamed.count; i = end) {
        while (end < unnamed.count &&
               text_equal(topo_label(unnamed.items[i]), topo_label(unnamed.items[end])))
            end++;
        note_unnamed(unnamed.items + i, end - i, notes);
    }
    free(unnamed.items);
    LIST_EACH(host, &topology->hosts)
        note_clones(host, notes);
}

const char *topo_host_called(const struct topology *topology, const char *name)
{
    const struct topo_host *found = topo_find_host(topology, name);
    if (found)
        return found->name;
    LIST_EACH(host, &topology->hosts) {
        if (!host_is_same(host->name, name))
            continue;
        if (found)
            return NULL;
        found = host;
    }
    return found ? found->name : NULL;
}
