/* The hub's own picture of the fabric: the cables, as the rig tells them, and what the Sets that it
 * has carried left in ports and switches. ibsim keeps P_Keys without heeding them, forgets
 * ClientReregister, and attaches only ten hosts, so all that is decided here. */
#ifndef RIG_NODES_H
#define RIG_NODES_H

#include "hub.h"

enum {
    KEY_FULL = 0x8000,
    DEFAULT_PARTITION = 0x7fff
};

struct port {
    struct node *node;
    struct port *far; /* NULL while the link is down */
    bool active;
    uint8_t lmc;
    uint16_t lid, sm_lid;
    uint16_t default_key; /* with which it is in the default partition; zero if it is not */
    uint32_t default_key_block;
    uint32_t uncorrectable_blocks;
};

struct node {
    char name[WIRE_NAME_SIZE];
    uint64_t guid; /* of a switch, or of an adapter's first port */
    int number;    /* from 1 */
    bool is_switch;
    int port_count;
    struct port *ports; /* by number, from 0 */
    uint8_t *routes;    /* a switch's, by LID */
    struct host *host;  /* while one is attached */
    int64_t busy_until_us;
    struct kernel *kernel; /* an adapter's */
};

/* Each line of the file is a node: its name, GUID, 1 for a switch, its number of ports, and then
 * for each port the far node's line and port, or two zeros. */
void nodes_read(const char *path);
int nodes_count(void);
/* Each ends the hub if there is no such thing. */
struct node *node_named(const char *name);
struct port *node_port(struct node *node, int number);
/* With NULL, takes the link down. */
void nodes_link(struct port *near, struct port *far);

/* The port that has the node's LID, and to which ibsim attaches. */
static inline struct port *end_port(const struct node *node)
{
    return &node->ports[!node->is_switch];
}

/* Where the switches' tables take a packet, or NULL. Only SMPs cross links that are not Active. */
struct port *nodes_follow(const struct node *from, uint16_t lid, bool is_smp);
/* The port that a request is for, or NULL. */
struct port *nodes_destination(const struct node *from, const struct packet *request);
/* Management datagrams travel in the default partition. False if its keys forbid that. */
bool nodes_keys_admit(const struct port *from, const struct port *to);
/* Takes note of an SMP that is being given to ibsim. */
void nodes_note(const struct node *from, const struct packet *request);

#endif
