/* The quick hosts: on every adapter, what Linux 6.1 with an mlx5 driver asks of the SA. They cost
 * so little that every host of the largest fabric can have one. test_linux_host.py holds them to
 * the real kernel.
 *
 * - The kernel asks the SM LID that it read at its port's latest event. A new SM LID alone raises
 *   no event.
 * - An event other than a change of keys makes IPoIB drop its groups and join them again, the
 *   broadcast group first. Until that is answered there is no ARP.
 * - A join is sent 11 times, 300 ms apart, and no event cuts that short. After a failure the next
 *   waits 2, 4, 8 and then 16 s. */
#ifndef RIG_KERNELS_H
#define RIG_KERNELS_H

#include "nodes.h"

enum port_event {
    EVENT_STATE,
    EVENT_LID,
    EVENT_KEYS,
    EVENT_REREGISTER
};

struct kernel *kernel_new(struct node *node);
void kernel_event(struct kernel *kernel, enum port_event event);
/* Brings its IPoIB interface up, in the partition of that key. */
void kernel_start(struct kernel *kernel, uint16_t pkey);
/* Has it try to reach the peer anew every 50 ms, which takes the broadcast group at both ends and
 * a path from the SA. */
void kernel_ask(struct kernel *kernel, const struct kernel *peer);
/* Prints the fields of LinuxHost in hosts.py. */
void kernel_print(const struct kernel *kernel);

/* Does what is due. Returns when there will be more, or INT64_MAX. */
int64_t kernels_run(int64_t now_us);
/* True if it is an answer to a quick host, which gets it if the fabric would deliver it. */
bool kernels_take_answer(const struct node *from, const struct packet *answer);
/* How many of those that are started have yet to join a group. */
int kernels_joining(void);

#endif
