#include "kernels.h"
#include "mad.h"

#include <endian.h>
#include <err.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    UNICAST_LIDS = 0xc000,
    MAX_HOPS = 64,
    BLOCK_SIZE = 64,
    STATE_ACTIVE = 4,
};

static struct node *nodes; /* by number */
static int node_count;

static uint64_t next_number(char **rest)
{
    return strtoull(strsep(rest, "\t") ?: "", NULL, 0);
}

static void read_node(struct node *node, char *line)
{
    snprintf(node->name, sizeof node->name, "%s", strsep(&line, "\t"));
    node->number = (int)(node - nodes);
    node->guid = next_number(&line);
    node->is_switch = next_number(&line);
    node->port_count = (int)next_number(&line);
    node->ports = allocate(node->port_count + 1, sizeof *node->ports);
    for (int number = 0; number <= node->port_count; number++)
        node->ports[number] = (struct port){node, .default_key = KEY_FULL | DEFAULT_PARTITION};
    if (node->is_switch)
        node->routes = memset(allocate(UNICAST_LIDS, 1), UINT8_MAX, UNICAST_LIDS);
    else
        node->kernel = kernel_new(node);
    hsearch((ENTRY){node->name, node}, ENTER);
    /* Each cable is laid from its later end. */
    for (int number = 1; line; number++) {
        uint64_t far = next_number(&line), far_port = next_number(&line);
        if (far && far <= (uint64_t)node->number)
            nodes_link(node_port(node, number), node_port(&nodes[far], (int)far_port));
    }
}

void nodes_read(const char *path)
{
    FILE *file = fopen(path, "re");
    if (!file)
        err(1, "cannot read %s", path);
    char line[8192];
    while (fgets(line, sizeof line, file))
        node_count++;
    nodes = allocate(node_count + 1, sizeof *nodes);
    hcreate(2 * (size_t)node_count);
    fseek(file, 0, SEEK_SET);
    for (int number = 1; fgets(line, sizeof line, file); number++)
        read_node(&nodes[number], line);
    fclose(file);
}

int nodes_count(void)
{
    return node_count;
}

struct node *node_named(const char *name)
{
    char key[WIRE_NAME_SIZE];
    snprintf(key, sizeof key, "%s", name);
    ENTRY *found = hsearch((ENTRY){key}, FIND);
    if (!found)
        errx(1, "there is no node %s", name);
    return found->data;
}

struct port *node_port(struct node *node, int number)
{
    if (number < 0 || number > node->port_count)
        errx(1, "%s has no port %d", node->name, number);
    return &node->ports[number];
}

static void tell_kernel(const struct port *port, enum port_event event)
{
    if (port->node->kernel && port == end_port(port->node))
        kernel_event(port->node->kernel, event);
}

static void set_active(struct port *port, bool active)
{
    bool changed = port->active != active;
    port->active = active;
    if (changed)
        tell_kernel(port, EVENT_STATE);
}

void nodes_link(struct port *near, struct port *far)
{
    if (near->far) {
        set_active(near->far, false);
        near->far->far = NULL;
    }
    set_active(near, false);
    near->far = far;
    if (far)
        far->far = near;
}

static struct port *leave_by(const struct node *node, int number)
{
    return number <= node->port_count ? node->ports[number].far : NULL;
}

static bool has_lid(const struct port *port, uint16_t lid)
{
    return port->lid && lid >> port->lmc == port->lid >> port->lmc;
}

struct port *nodes_follow(const struct node *from, uint16_t lid, bool is_smp)
{
    struct port *at = end_port(from);
    for (int hop = 0; hop < MAX_HOPS && lid < UNICAST_LIDS; hop++) {
        const struct node *node = at->node;
        struct port *own = node->is_switch ? node->ports : at;
        if (has_lid(own, lid))
            return own;
        if (hop && !node->is_switch)
            return NULL;
        at = leave_by(node, node->is_switch ? node->routes[lid] : 1);
        if (!at || !(is_smp || (at->active && at->far->active)))
            return NULL;
    }
    return NULL;
}

struct port *nodes_destination(const struct node *from, const struct packet *request)
{
    const uint8_t *mad = request->mad;
    if (!mad_is_directed(mad))
        return nodes_follow(from, be16toh(request->dlid), mad_is_smp(mad));
    struct port *at = end_port(from);
    for (int hop = 1; at && hop <= mad[MAD_HOP_COUNT] % MAX_HOPS; hop++)
        at = leave_by(at->node, mad[SMP_PATH + hop]);
    return at && at->node->is_switch ? at->node->ports : at;
}

static bool keys_match(uint16_t one, uint16_t other)
{
    return one && other && (one | other) & KEY_FULL;
}

/* A switch port filters what it sends to its adapter by a copy of that adapter's table. */
bool nodes_keys_admit(const struct port *from, const struct port *to)
{
    return from == to || (keys_match(from->default_key, to->default_key) &&
                          (!to->far || keys_match(from->default_key, to->far->default_key)));
}

static void note_port_info(struct port *port, const uint8_t *mad)
{
    uint16_t lid = big_endian(mad + PORT_INFO_LID, 2), old_lid = port->lid;
    int state = mad[PORT_INFO_STATE] & 0xf;
    port->lid = lid;
    port->lmc = mad[PORT_INFO_PROTECTION] & 7;
    port->sm_lid = big_endian(mad + PORT_INFO_SM_LID, 2);
    if (state && port->far)
        set_active(port, state == STATE_ACTIVE);
    if (lid != old_lid)
        tell_kernel(port, EVENT_LID);
    if (mad[PORT_INFO_REREGISTER] & REREGISTER_BIT)
        tell_kernel(port, EVENT_REREGISTER);
}

static void note_keys(struct port *port, uint32_t block, const uint8_t *mad)
{
    uint16_t key = 0, old_key = port->default_key;
    for (int i = 0; i < BLOCK_SIZE; i += 2)
        if ((big_endian(mad + SMP_DATA + i, 2) & DEFAULT_PARTITION) == DEFAULT_PARTITION)
            key |= big_endian(mad + SMP_DATA + i, 2);
    if (!key && block != port->default_key_block)
        return;
    port->default_key = key;
    port->default_key_block = block;
    if (key != old_key)
        tell_kernel(port, EVENT_KEYS);
}

void nodes_note(const struct node *from, const struct packet *request)
{
    const uint8_t *mad = request->mad;
    bool is_set = mad_is_smp(mad) && mad[MAD_METHOD] == UMAD_METHOD_SET;
    struct port *to = is_set ? nodes_destination(from, request) : NULL;
    if (!to)
        return;
    struct node *node = to->node;
    uint32_t modifier = big_endian(mad + MAD_MODIFIER, 4), attribute = mad_attribute(mad);
    int number = attribute == UMAD_SM_ATTR_PKEY_TABLE ? modifier >> 16 & 0xff : modifier & 0xff;
    struct port *port = node->is_switch && number <= node->port_count ? &node->ports[number] : to;
    if (attribute == UMAD_SM_ATTR_PORT_INFO)
        note_port_info(port, mad);
    else if (attribute == UMAD_SM_ATTR_PKEY_TABLE)
        note_keys(port, modifier & 0xffff, mad);
    else if (attribute == UMAD_SM_ATTR_LINEAR_FT && node->routes &&
             modifier < UNICAST_LIDS / BLOCK_SIZE)
        memcpy(node->routes + (size_t)modifier * BLOCK_SIZE, mad + SMP_DATA, BLOCK_SIZE);
}
