/* What the readers of ibnetdiscover's two formats share. They get lines with single spaces. */
#pragma once

#include "smwarden/topology/graph.h"

struct reader {
    struct topology *topology;
    size_t line, ports;
    bool too_many_nodes;
    /* The topology format only. */
    bool saw_records;
    struct topo_node *current;
    uint32_t vendor_id, device_id;
};

enum line_verdict {
    LINE_FOREIGN, /* not of this format */
    LINE_READ,
    LINE_DAMAGED,
};

enum line_verdict read_topology_line(struct reader *reader, const char *line);
enum line_verdict read_ports_line(struct reader *reader, const char *line);

/* NULL if there are too many nodes, or the GUID is already another kind's. */
struct topo_node *reader_add(struct reader *reader, uint64_t guid, enum topo_kind kind);
/* topo_add_port, counted in `ports`. */
void reader_add_port(struct reader *reader, struct topo_node *node, int port);
/* Notes a link that contradicts an earlier line. */
void reader_connect(struct reader *reader, struct topo_node *node, int port, struct topo_node *peer,
                    int peer_port, struct topo_rate rate);

/* Each skips a space, and moves `*at` past what it reads only if it succeeds. */
bool scan_word(const char **at, const char *word);
bool scan_number(const char **at, int lowest, int highest, int *value);
bool scan_hex(const char **at, uint64_t *value);
