/* The fabric holds a disabled port whatever has become of the record. */
#include "state.h"

#include "smwarden/inventory/inventory.h"

struct fenced_ports fenced_ports_of(const struct node *node)
{
    struct fenced_ports ports = {0};
    EACH_NODE(i, node) {
        const struct fence_record *fence =
            &node->heartbeats[node->self]->report.agreement.fences[i];
        if (fence->active)
            ports.of[i] = (struct location){fence->switch_guid, fence->switch_port};
    }
    return ports;
}

static bool is_on_record(struct location at, const struct link_table *table,
                         const struct link_orders *orders, const struct fenced_ports *fences)
{
    const struct link *link = link_table_at(table, at);
    if (link_orders_at(orders, at) || (link && link_is_drained(link)))
        return true;
    for (int i = 0; i < MAX_MEMBERS; i++)
        if (fences->of[i].switch_guid == at.switch_guid && fences->of[i].port == at.port)
            return true;
    return false;
}

found_ports find_disabled_ports(const struct inputs *in, const struct link_orders *orders,
                                const struct fenced_ports *fences)
{
    found_ports found = {0};
    for (size_t i = 0; in->map && i < in->map->switches.count; i++) {
        const struct map_switch *node = &in->map->switches.items[i];
        const struct topo_node *known = inventory_find(in->inventory, node->guid);
        for (struct location at = {node->guid, 1}; at.port <= node->port_count; at.port++) {
            if (!node->links[at.port].is_disabled ||
                is_on_record(at, link_table_in(&in->copies), orders, fences))
                continue;
            struct found_port *port = LIST_ADD(&found);
            port->at = at;
            snprintf(port->name.text, sizeof port->name.text, "%s/%d",
                     known ? known->name : text_guid(node->guid).text, at.port);
        }
    }
    return found;
}
