/* The format of `ibnetdiscover --ports`: a line for each port, with or without a link.
 *
 *   CA 4 1 0x0002c90300000021 4x EDR - SW 3 1 0x0002c90300000010 ( 'node01 HCA-1' - 'leaf01' )
 *   SW 3 2 0x0002c90300000010 4x ??? 'leaf01'
 *
 * It gives port GUIDs only, so each port of an adapter becomes a node.
 */
#include "reader.h"

struct end {
    enum topo_kind kind;
    int lid, port;
    uint64_t guid;
};

static bool scan_kind_and_lid(const char **at, struct end *end)
{
    if (scan_word(at, "SW "))
        end->kind = TOPO_SWITCH;
    else if (scan_word(at, "CA "))
        end->kind = TOPO_ADAPTER;
    else if (scan_word(at, "RT "))
        end->kind = TOPO_ROUTER;
    else
        return false;
    return scan_number(at, 0, UINT16_MAX, &end->lid);
}

static bool scan_port_and_guid(const char **at, struct end *end)
{
    return scan_number(at, 1, TOPO_LAST_PORT, &end->port) && scan_hex(at, &end->guid) && end->guid;
}

static struct topo_node *add_end(struct reader *reader, const struct end *end, const char *from,
                                 const char *to)
{
    struct topo_node *node = reader_add(reader, end->guid, end->kind);
    if (!node)
        return NULL;
    topo_describe(node, from, (size_t)(to - from));
    reader_add_port(reader, node, end->port);
    topo_address(node, end->port)->lid = (uint16_t)end->lid;
    if (end->kind != TOPO_SWITCH)
        node->ports[end->port].guid = end->guid;
    return node;
}

static bool read_port(struct reader *reader, const char *at, struct end *near)
{
    if (!scan_port_and_guid(&at, near) || !scan_word(&at, ""))
        return false;
    struct topo_rate rate = topo_rate_parse(at);
    const char *first = strchr(at, '\''), *last = strrchr(at, '\''), *dash = strstr(at, " - ");
    if (first == last)
        return false;
    if (!dash || dash > first) {
        struct topo_node *node = add_end(reader, near, first + 1, last);
        return node && (node->described = true);
    }

    struct end far;
    const char *middle = strstr(first + 1, "' - '");
    at = dash + strlen(" - ");
    if (!scan_kind_and_lid(&at, &far) || !scan_port_and_guid(&at, &far) || !middle ||
        last < middle + strlen("' - '") || !strchr(last, ')'))
        return false;
    struct topo_node *node = add_end(reader, near, first + 1, middle);
    struct topo_node *peer = add_end(reader, &far, middle + strlen("' - '"), last);
    if (!node || !peer)
        return false;
    node->described = true;
    reader_connect(reader, node, near->port, peer, far.port, rate);
    return true;
}

enum line_verdict read_ports_line(struct reader *reader, const char *line)
{
    struct end near;
    if (!scan_kind_and_lid(&line, &near))
        return LINE_FOREIGN;
    return read_port(reader, line, &near) ? LINE_READ : LINE_DAMAGED;
}
