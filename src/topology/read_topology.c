/* ibnetdiscover's default format: a record for each node, with a line for each of its links.
 *
 *   Switch 36 "S-0002c90300000010" # "leaf01" base port 0 lid 3 lmc 0
 *   [1] "H-0002c90300000020"[1](2c90300000021) # "node01 HCA-1" lid 4 4xEDR
 *
 *   Ca 1 "H-0002c90300000020" # "node01 HCA-1"
 *   [1](2c90300000021) "S-0002c90300000010"[1] # lid 4 lmc 0 "leaf01" lid 3 4xEDR
 */
#include "reader.h"

/* The part of a line after '#'. A description may itself hold quotes. */
struct comment {
    const char *before, *description, *after;
    size_t length;
};

static bool scan_comment(const char *at, struct comment *comment)
{
    *comment = (struct comment){"", "", "", 0};
    if (!scan_word(&at, "#"))
        return !*at;
    const char *open = strchr(at, '"'), *close = strrchr(at, '"');
    if (!open || open == close)
        return false;
    *comment = (struct comment){at, open + 1, close + 1, (size_t)(close - open - 1)};
    return true;
}

static bool scan_id(const char **at, enum topo_kind *kind, uint64_t *guid)
{
    if (scan_word(at, "\"S-"))
        *kind = TOPO_SWITCH;
    else if (scan_word(at, "\"H-"))
        *kind = TOPO_ADAPTER;
    else if (scan_word(at, "\"R-"))
        *kind = TOPO_ROUTER;
    else
        return false;
    return scan_hex(at, guid) && *guid && scan_word(at, "\"");
}

/* "[3]", then with grouping "[ext 7]", then on an adapter "(guid)". */
static bool scan_port(const char **at, int *port, uint64_t *guid)
{
    int external;
    *guid = 0;
    if (!scan_word(at, "[") || !scan_number(at, 1, TOPO_LAST_PORT, port) || !scan_word(at, "]"))
        return false;
    if (scan_word(at, "[ext") && !(scan_number(at, 0, 65535, &external) && scan_word(at, "]")))
        return false;
    return !scan_word(at, "(") || (scan_hex(at, guid) && scan_word(at, ")"));
}

/* "lid 4", then perhaps "lmc 0". */
static void scan_address(const char **at, struct topo_port *port)
{
    int value;
    if (scan_word(at, "lid") && scan_number(at, 0, UINT16_MAX, &value))
        port->lid = (uint16_t)value;
    if (scan_word(at, "lmc") && scan_number(at, 0, 7, &value))
        port->lmc = (uint8_t)value;
}

static bool read_node(struct reader *reader, const char *at, int port_count)
{
    enum topo_kind kind;
    uint64_t guid;
    struct comment comment;
    if (port_count > TOPO_LAST_PORT || !scan_id(&at, &kind, &guid) || !scan_comment(at, &comment))
        return false;
    struct topo_node *node = reader_add(reader, guid, kind);
    if (!node)
        return false;
    /* ibnetdiscover applies its name map to an adapter only in the switch's lines. */
    if (!*node->description)
        topo_describe(node, comment.description, comment.length);
    reader_add_port(reader, node, port_count);
    node->described = true;
    node->vendor_id = reader->vendor_id;
    node->device_id = reader->device_id;
    reader->vendor_id = reader->device_id = 0;
    if (kind == TOPO_SWITCH && (at = strstr(comment.after, "lid ")))
        scan_address(&at, &node->ports[0]);
    reader->current = node;
    reader->saw_records = true;
    return true;
}

static bool read_link(struct reader *reader, const char *at)
{
    struct topo_node *node = reader->current, *peer;
    int port, peer_port;
    uint64_t port_guid, peer_guid, peer_port_guid;
    enum topo_kind kind;
    struct comment comment;
    if (!node || !scan_port(&at, &port, &port_guid) || !scan_id(&at, &kind, &peer_guid) ||
        !scan_port(&at, &peer_port, &peer_port_guid) || !scan_comment(at, &comment) ||
        !(peer = reader_add(reader, peer_guid, kind)))
        return false;
    if (!*peer->description || (peer->kind != TOPO_SWITCH && comment.length > 0))
        topo_describe(peer, comment.description, comment.length);
    reader_add_port(reader, node, port);
    reader_add_port(reader, peer, peer_port);
    if (port_guid)
        topo_address(node, port)->guid = port_guid;
    if (peer_port_guid)
        topo_address(peer, peer_port)->guid = peer_port_guid;
    scan_address(&comment.before, topo_address(node, port));
    scan_address(&comment.after, topo_address(peer, peer_port));
    scan_word(&comment.after, "");
    reader_connect(reader, node, port, peer, peer_port, topo_rate_parse(comment.after));
    return true;
}

static bool read_preamble(struct reader *reader, const char *at)
{
    static const char *const unused[] = {
        "sysimgguid=", "switchguid=", "caguid=",          "rtguid=",
        "Chassis ",    "Hostname: ",  "Non-Chassis Nodes"};
    uint64_t value = 0;
    uint32_t *id = scan_word(&at, "vendid=")  ? &reader->vendor_id
                   : scan_word(&at, "devid=") ? &reader->device_id
                                              : NULL;
    if (id) {
        scan_hex(&at, &value);
        *id = (uint32_t)value;
        return true;
    }
    for (size_t i = 0; i < ARRAY_LEN(unused); i++)
        if (text_after(at, unused[i]))
            return true;
    return false;
}

enum line_verdict read_topology_line(struct reader *reader, const char *line)
{
    const char *at = line;
    int number;
    /* A shell's report on a job starts with "[1]" too, but names no node. */
    if (scan_word(&at, "[") && scan_number(&at, 0, UINT16_MAX, &number) && *at == ']' &&
        strpbrk(at, "\"("))
        return read_link(reader, line) ? LINE_READ : LINE_DAMAGED;
    at = line;
    if ((scan_word(&at, "Switch") || scan_word(&at, "Ca") || scan_word(&at, "Hca") ||
         scan_word(&at, "Rt")) &&
        scan_number(&at, 0, UINT16_MAX, &number)) {
        reader->current = NULL;
        return read_node(reader, at, number) ? LINE_READ : LINE_DAMAGED;
    }
    if (!read_preamble(reader, line))
        return LINE_FOREIGN;
    reader->current = NULL;
    return LINE_READ;
}
