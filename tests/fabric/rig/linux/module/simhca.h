/* Adapters with an InfiniBand link layer and datagram QPs only, whose wire is /dev/simhca.
 * For a qemu guest: the module cannot be unloaded, and one lock guards everything. */
#ifndef RIG_SIMHCA_H
#define RIG_SIMHCA_H

#include "frame.h"

#include <rdma/ib_mad.h>
#include <rdma/ib_smi.h>
#include <rdma/ib_verbs.h>

enum {
    MAX_SGE = 4,
    MAX_GROUPS = 64,
};

struct sim_device {
    struct ib_device ib;
    int number;
    struct ib_port_info info;
    __be16 pkeys[FRAME_PKEYS];
    u32 host_caps;
    struct list_head qps;
};

#define DEVICE(pointer) container_of(pointer, struct sim_device, ib)

struct outbound {
    struct list_head link;
    struct frame frame;
    u8 payload[];
};

extern spinlock_t sim_lock;

/* device.c */
/* NULL if there is no such adapter. */
struct sim_device *device_numbered(int number);
union ib_gid device_gid(const struct sim_device *device);
/* Takes the contents of a FRAME_PORT. */
void device_update_port(struct sim_device *device, unsigned long events, const u8 *payload);

/* queues.c */
extern const struct ib_device_ops queue_operations;
/* `bytes` begin with room for a GRH. */
void queues_receive(struct sim_device *device, const struct frame *frame, u8 *bytes);

/* wire.c */
int wire_register(void);
/* NULL without memory. */
struct outbound *wire_new_frame(struct sim_device *device, enum frame_type type, size_t length);
/* Takes the frame over. */
void wire_send(struct outbound *out);
/* Has the port's own agent answer an SMP, and sleeps until it has. */
bool wire_ask_agent(struct sim_device *device, const struct ib_mad *request, struct ib_mad *answer);

#endif
