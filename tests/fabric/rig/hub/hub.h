/* The hub stands between ibsim and every process on the simulated fabric, and does there what the
 * kernel's MAD layer does on a real host. It is ibsim's only client, with one slot for each host.
 */
#ifndef RIG_HUB_H
#define RIG_HUB_H

#include "../wire.h"

#include <infiniband/umad.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

enum {
    MAX_HOSTS = 10, /* ibsim's limit */
    MAX_CLIENTS = 256,
    MAD_SIZE = 256,
};

/* Offsets in a MAD. */
enum {
    MAD_CLASS = 1,
    MAD_METHOD = 3,
    MAD_STATUS = 4,
    MAD_HOP_COUNT = 7,
    MAD_TID = 8,
    MAD_ATTRIBUTE = 16,
    MAD_MODIFIER = 20,
    MAD_HEADER_SIZE = 24,
    SMP_M_KEY = 24,
    SMP_DATA = 64,
    SMP_PATH = 128,
};

/* A datagram to or from ibsim. LIDs are 16 bits in network order, widened. */
struct packet {
    uint32_t dlid, slid, dqp, sqp, status;
    uint64_t length;
    uint8_t mad[MAD_SIZE];
};

struct host {
    char name[WIRE_NAME_SIZE]; /* empty while unused */
    int fd;
    uint32_t slot;
    int users;
    struct node *node;
    bool is_sm;
};

struct counters {
    char host[WIRE_NAME_SIZE], program[WIRE_NAME_SIZE];
    uint64_t requests; /* sent */
    uint64_t changes;  /* SMP Sets that another node answered */
};

struct client {
    struct host *host; /* NULL until it has said hello */
    int fd;            /* 0 while unused */
    enum wire_device device;
    pid_t pid;
    uint16_t serial;
    struct wire_agent agents[WIRE_MAX_AGENTS];
    struct counters *counters;
};

extern struct host hosts[MAX_HOSTS];
extern struct client clients[MAX_CLIENTS];

/* ibsim.c: the simulator's client protocol. */
void ibsim_connect(const char *socket_name);
/* Returns NULL if there is no such node, or ten other hosts are in use. */
struct host *ibsim_attach(const char *name);
void ibsim_set_is_sm(struct host *host, bool is_sm);
void ibsim_port_info(struct host *host, uint8_t info[WIRE_PORT_INFO_SIZE]);

/* transport.c: transaction ids, retries, timeouts and delivery. */
void transport_read_client(struct client *client);
/* Takes in what ibsim has sent; transport_run() delivers it. */
void transport_read_host(struct host *host);
/* Does what is due. Returns the microseconds until there is more, or -1. */
int64_t transport_run(void);
/* Sends on the request that training_begin() held back. */
void transport_release(uint64_t token);
void transport_forget(const struct client *client);

enum delivery {
    DELIVERY_DONE,      /* or lost */
    DELIVERY_MUST_WAIT, /* the agent's queue is full, which the kernel's never is */
    DELIVERY_REFUSED,   /* no agent takes it, so the kernel answers with status 0xC */
};
/* Gives it to the agent that takes its method. */
enum delivery transport_deliver_request(struct packet *request, const struct host *host);
/* The same for a quick host's query, which goes by the hub's own picture of the fabric. */
enum delivery transport_carry(const struct node *from, struct packet *request);

/* burst.c */
/* The file holds a requester's LID and a MAD, again and again. */
void burst_start(const char *host, const char *path);
/* True while some have yet to be delivered. */
bool burst_run(void);
bool burst_takes_answer(const uint8_t *mad);
uint64_t burst_answers(void);

/* faults.c: what the test has asked to go wrong. */
struct fault {
    char host[WIRE_NAME_SIZE]; /* "*" for all */
    pid_t pid;                 /* 0 for all on the host */
    double loss;
    int64_t delay_us, hop_delay_us;
    bool drop_sa, neglect_ports, drop_counters;
};
void faults_set(const struct fault *fault);
/* Both may edit the MAD, and return false if it is lost. */
bool faults_on_send(const struct client *client, uint8_t *mad, int64_t *delay_us);
bool faults_on_receive(const struct client *client, uint8_t *mad);

/* agents.c: the nodes' management queues, which are endless until limited. */
void agents_limit(int depth, int64_t service_us);
/* Adds the wait at its target to the delay of an SMP, or of a request for counters. False if the
 * queue there is full. */
bool agents_admit(struct host *host, const struct packet *request, int64_t now, int64_t *delay_us);
uint64_t agents_overflows(void);
void agents_vary_mtus(void);
/* Has adapters support ClientReregister and, after that call, lowers some nodes' MTUCap. */
struct port;
void agents_show_port(const struct port *to, const uint8_t *request, uint8_t *answer);

/* keys.c */
/* Every port has this key, or none if it is zero. */
void keys_require(uint64_t key);
/* A node gets a key of its own, `first_key` plus its number, when an SM first sets its PortInfo. */
void keys_per_port(uint64_t first_key);
/* False if the MAD is an SMP with the wrong key, which is dropped. */
bool keys_admit(const struct client *client, struct packet *packet);
void keys_show(const struct port *to, const struct packet *request, uint8_t *answer);
uint64_t keys_violations(void);

/* firmware.c */
void firmware_enable(uint16_t old_lid);
/* Turns a request for the firmware's version into its answer. False for any other MAD. */
bool firmware_answer(struct packet *packet);

/* fec.c: from the first fec_set on, every device counts the blocks of its error correction. */
void fec_set(struct port *port, uint32_t uncorrectable);
void fec_show(uint8_t *answer);
/* Turns a request for those counters into its answer. False for any other MAD. */
bool fec_answer(const struct port *to, struct packet *packet);

/* control.c: commands from the rig on stdin, and events for it. */
void control_open_events(int fd);
void control_read(void);
struct counters *control_counters(const char *host, const char *program);
/* Tells the rig of a request that disables a port. True if it must wait for the rig's release. */
bool training_begin(const struct host *host, const struct packet *request, uint64_t token);
/* Tells the rig of an answered request, if it enabled a port. */
void training_finish(const struct host *host, const struct packet *request);

/* main.c */
void client_close(struct client *client);
/* Zeroed; ends the hub if there is no memory. */
void *allocate(size_t count, size_t size);
int64_t now_us(void);

static inline uint64_t big_endian(const uint8_t *bytes, size_t size)
{
    uint64_t value = 0;
    for (size_t i = 0; i < size; i++)
        value = value << 8 | bytes[i];
    return value;
}

#endif
