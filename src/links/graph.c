#include "smwarden/links/graph.h"

#include <strings.h>

static int compare_ports(const void *a, const void *b)
{
    return link_compare(((const struct link_port *)a)->near, ((const struct link_port *)b)->near);
}

static int compare_guids(const void *a, const void *b)
{
    uint64_t x = *(const uint64_t *)a, y = *(const uint64_t *)b;
    return (x > y) - (x < y);
}

int link_graph_find(const struct link_graph *graph, uint64_t guid)
{
    const struct link_switch *found = LIST_SEARCH(&graph->switches, &guid, compare_guids);
    return found ? (int)(found - graph->switches.items) : -1;
}

const struct link_switch *link_graph_named(const struct link_graph *graph, const char *text,
                                           struct error *error)
{
    const struct link_switch *found = NULL;
    uint64_t guid;
    bool is_guid = text_to_guid(text, &guid);
    LIST_EACH(node, &graph->switches) {
        if (!(is_guid && node->guid == guid) && strcasecmp(node->any_end->name, text) != 0)
            continue;
        if (found)
            return FAIL_NULL(error, "several switches are called %.80s; give a GUID, such as %s",
                             text, text_guid(node->guid).text);
        found = node;
    }
    return found
               ?: FAIL_NULL(error, "no switch is called \"%.80s\"; see: smwarden topology show",
                            text);
}

static const struct link_end *far_end(const struct link_port *port)
{
    return &port->link->ends[port->near == port->link->ends];
}

struct link_graph link_graph_of(const struct link_table *table)
{
    struct link_graph graph = {.table = table};
    LIST_EACH(link, table)
        for (int end = 0; end < 2 && link->ends[end].is_switch; end++)
            *LIST_ADD(&graph.ports) = (struct link_port){link, &link->ends[end], -1};
    LIST_SORT(&graph.ports, compare_ports);
    struct link_switch *node = NULL;
    LIST_EACH(port, &graph.ports) {
        if (!node || node->guid != port->near->guid) {
            node = LIST_ADD(&graph.switches);
            *node = (struct link_switch){port->near->guid, port->near, port, 0};
        }
        node->count++;
    }
    LIST_EACH(port, &graph.ports)
        if (link_joins_switches(port->link))
            port->far_switch = link_graph_find(&graph, far_end(port)->guid);
    return graph;
}

void link_graph_free(struct link_graph *graph)
{
    free(graph->switches.items);
    free(graph->ports.items);
}

static void mark_below(const struct link_graph *graph, int index, bool *below)
{
    below[index] = true;
    LIST_EACH(port, &graph->switches.items[index])
        if (port->far_switch >= 0 && !below[port->far_switch] &&
            far_end(port)->tier < port->near->tier)
            mark_below(graph, port->far_switch, below);
}

/* The caller frees it. */
static bool *switches_behind(const struct link_graph *graph, const struct link *link)
{
    bool *below = xcalloc(graph->switches.count, sizeof *below);
    for (int end = 0; end < 2; end++)
        if (link->ends[end].tier <= link->ends[!end].tier)
            mark_below(graph, link_graph_find(graph, link->ends[end].guid), below);
    return below;
}

bool link_is_above(const struct link_graph *graph, const struct link *link, uint64_t guid)
{
    AUTO_FREE bool *below = switches_behind(graph, link);
    int index = link_graph_find(graph, guid);
    return index >= 0 && below[index];
}

static void add_hosts(const struct link_graph *graph, const bool *marked, struct hostlist *hosts)
{
    for (size_t i = 0; i < graph->switches.count; i++)
        if (marked[i])
            LIST_EACH(port, &graph->switches.items[i])
                if (*port->link->host)
                    hostlist_add(hosts, port->link->host);
}

void link_hosts_below(const struct link_graph *graph, int index, struct hostlist *hosts)
{
    AUTO_FREE bool *below = xcalloc(graph->switches.count, sizeof *below);
    mark_below(graph, index, below);
    add_hosts(graph, below, hosts);
}

void link_hosts_behind(const struct link_graph *graph, const struct link *link,
                       struct hostlist *hosts)
{
    if (*link->host)
        hostlist_add(hosts, link->host);
    if (!link_joins_switches(link))
        return;
    AUTO_FREE bool *below = switches_behind(graph, link);
    add_hosts(graph, below, hosts);
}

static bool carries(const struct link *link)
{
    return link->state == LINK_IS_UP && !link->ordered_down && !link_is_drained(link);
}

/* Of the links from the switch at that end to the tier at the other. */
struct alike {
    size_t all, others; /* the second are in use */
};

static struct alike count_alike(const struct link_graph *graph, const struct link *link, int end)
{
    struct alike count = {0};
    LIST_EACH(port, &graph->switches.items[link_graph_find(graph, link->ends[end].guid)]) {
        bool is_alike = port->far_switch >= 0 && !port->link->excused &&
                        far_end(port)->tier == link->ends[!end].tier;
        count.all += is_alike;
        count.others += is_alike && port->link != link && carries(port->link);
    }
    return count;
}

bool link_has_two_others(const struct link_graph *graph, const struct link *link, int end)
{
    return count_alike(graph, link, end).others >= 2;
}

bool link_leaves_half(const struct link_graph *graph, const struct link *link)
{
    struct alike near = count_alike(graph, link, 0), far = count_alike(graph, link, 1);
    return 2 * near.others >= near.all && 2 * far.others >= far.all;
}

json_t *link_hosts_json(struct hostlist *hosts)
{
    AUTO_BUF struct buf text = {0};
    hostlist_compress(hosts, &text);
    return json_text(buf_text(&text));
}
