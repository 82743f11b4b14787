/* What the preload library (and mad.py) say to the hub, over one SOCK_SEQPACKET connection for
 * each open device. After the greeting, a umad connection carries what /dev/infiniband/umadN
 * would, plus agent registrations, which are told apart by their size. */
#ifndef RIG_WIRE_H
#define RIG_WIRE_H

#include <stdint.h>

enum {
    WIRE_NAME_SIZE = 32,
    WIRE_MAX_AGENTS = 32,
    WIRE_PORT_INFO_SIZE = 64,
};

enum wire_device {
    WIRE_UMAD,
    WIRE_ISSM,      /* IsSM is set for as long as the connection lasts */
    WIRE_PORT_INFO, /* only wants the welcome */
    WIRE_OBSERVER,  /* a umad device that no injected fault applies to */
    WIRE_TAP,       /* gets each SMP Set that the port has answered, as its firmware would */
};

struct wire_hello {
    uint32_t device;
    char host[WIRE_NAME_SIZE];
    char program[WIRE_NAME_SIZE];
};

struct wire_welcome {
    int32_t error;
    uint8_t port_info[WIRE_PORT_INFO_SIZE];
};

/* With no methods, the agent receives only answers to its own requests. */
struct wire_agent {
    uint8_t id;
    uint8_t qp;
    uint8_t mad_class;
    uint8_t methods[16];
};

#endif
