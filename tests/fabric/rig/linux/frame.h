/* What the module and the relay say to each other, little-endian. frames.py is the other end. */
#ifndef RIG_FRAME_H
#define RIG_FRAME_H

#include <linux/types.h>

enum frame_type {
    FRAME_PACKET, /* either way: the payload of a datagram on QP0, QP1 or a UD QP */
    FRAME_PORT,   /* in: PortInfo, then the P_Keys; `detail` has a bit for each event to raise */
    FRAME_LOCAL,  /* out: an SMP for the port's own agent; in: its answer. `detail` pairs them */
    FRAME_CAPS,   /* out: `detail` has the capability bits that the host has set, such as IsSM */
};

enum {
    FRAME_MAX_PAYLOAD = 4096,
    FRAME_PKEYS = 64,
};

struct frame {
    __u16 length; /* of what follows this header */
    __u8 type, device;
    __u32 detail;
    __u16 slid, dlid;
    __u32 sqpn, dqpn, qkey;
    __u16 pkey;
    __u8 sl, has_grh;
    __u8 sgid[16], dgid[16];
};

#endif
