#include "smwarden/topology/panel.h"

#include "smwarden/topology/names.h"

enum {
    QUANTUM = 0xd2f0,
    QUANTUM_2 = 0xd2f2
};

struct panel {
    int cages, ports_in_cage, halves;
};

/* A switch that is set up for split cables numbers both halves of every port, split or not. Any
 * has one more port, for SHARP. */
static struct panel panel_of(const struct topo_node *node)
{
    if (node->kind != TOPO_SWITCH)
        return (struct panel){0};
    if (node->device_id == QUANTUM_2 || strstr(node->description, ":MQM97"))
        return (struct panel){32, 2, node->port_count > 65 ? 2 : 1};
    if ((node->device_id == QUANTUM && !topo_chassis_length(node)) ||
        strstr(node->description, ":MQM87"))
        return (struct panel){node->port_count > 41 ? 40 : 0, 1, 2};
    return (struct panel){0};
}

struct short_text panel_label(const struct topo_node *node, int number)
{
    struct panel panel = panel_of(node);
    struct short_text label = {""};
    int index = number - 1, per_cage = panel.ports_in_cage * panel.halves;
    if (index < 0 || index >= panel.cages * per_cage)
        return label;
    if (per_cage == 4)
        snprintf(label.text, sizeof label.text, "%d/%d/%d", index / 4 + 1, index / 2 % 2 + 1,
                 index % 2 + 1);
    else
        snprintf(label.text, sizeof label.text, "%d/%d", index / 2 + 1, index % 2 + 1);
    return label;
}

static int find_label(const struct topo_node *node, const char *label)
{
    for (int number = 1; label && *label && number <= TOPO_LAST_PORT; number++)
        if (text_equal(panel_label(node, number).text, label))
            return number;
    return 0;
}

int panel_port(const struct topo_node *node, const char *label)
{
    AUTO_FREE char *first_half = xasprintf("%s/1", label);
    return find_label(node, label) ?: find_label(node, text_after(label, "1/"))
        ?: panel_of(node).halves == 2 ? find_label(node, first_half) : 0;
}
