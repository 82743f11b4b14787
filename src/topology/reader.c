#include "reader.h"

#include <ctype.h>

struct topo_node *reader_add(struct reader *reader, uint64_t guid, enum topo_kind kind)
{
    struct topo_node *node = topo_add(reader->topology, guid, kind);
    reader->too_many_nodes |= !node;
    return node && node->kind == kind ? node : NULL;
}

void reader_add_port(struct reader *reader, struct topo_node *node, int port)
{
    reader->ports += (size_t)MAX(port - node->port_count, 0);
    topo_add_port(node, port);
}

void reader_connect(struct reader *reader, struct topo_node *node, int port, struct topo_node *peer,
                    int peer_port, struct topo_rate rate)
{
    struct topo_notes *notes = &reader->topology->notes;
    struct topo_rate earlier = topo_add_port(node, port)->rate;
    if (!topo_connect(node, port, peer, peer_port, rate))
        topo_note(notes,
                  "line %zu: ignored the link from " GUID_FORMAT " port %d to " GUID_FORMAT
                  " port %d, as an earlier line cables one of them otherwise; are these two dumps, "
                  "or is a GUID duplicated?",
                  reader->line, node->guid, port, peer->guid, peer_port);
    else if (topo_rate_below(rate, earlier) || topo_rate_below(earlier, rate))
        topo_note(notes, "line %zu: the link is %s here but %s at its other end; took the lower",
                  reader->line, topo_rate_text(rate).text, topo_rate_text(earlier).text);
}

static const char *skip_space(const char *text)
{
    return text + (*text == ' ');
}

bool scan_word(const char **at, const char *word)
{
    const char *c = skip_space(*at);
    for (; *word; word++, c++)
        if (*c != *word)
            return false;
    *at = c;
    return true;
}

bool scan_number(const char **at, int lowest, int highest, int *value)
{
    const char *c = skip_space(*at);
    int number = 0;
    if (!isdigit((unsigned char)*c))
        return false;
    for (; isdigit((unsigned char)*c) && number <= highest; c++)
        number = number * 10 + (*c - '0');
    if (number < lowest || number > highest)
        return false;
    *value = number;
    *at = c;
    return true;
}

bool scan_hex(const char **at, uint64_t *value)
{
    const char *c = skip_space(*at);
    uint64_t number = 0;
    int digits = 0;
    if (c[0] == '0' && (c[1] == 'x' || c[1] == 'X'))
        c += 2;
    for (; isxdigit((unsigned char)*c); c++, digits++)
        number = number << 4 | (uint64_t)(*c <= '9' ? *c - '0' : (*c | 0x20) - 'a' + 10);
    if (digits == 0 || digits > 16)
        return false;
    *value = number;
    *at = c;
    return true;
}
