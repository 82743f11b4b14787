/* A node's management agent serves one SMP at a time. VL15 has no flow control, so whatever finds
 * its queue full is dropped. Its performance agent has a queue of the same kind. */
#include "mad.h"
#include "nodes.h"

#include <endian.h>

static int queue_depth;
static int64_t service_time_us;
static uint64_t overflows;
static bool mtus_vary;

void agents_limit(int depth, int64_t service_us)
{
    queue_depth = depth;
    service_time_us = service_us;
}

/* Until when the agent that the request is for is busy, or NULL. */
static int64_t *queue_of(struct host *host, const struct packet *request)
{
    static int64_t performance_agents[UINT16_MAX + 1]; /* by LID */
    if (request->mad[MAD_CLASS] == UMAD_CLASS_PERF_MGMT)
        return &performance_agents[be16toh(request->dlid)];
    struct port *to = mad_is_smp(request->mad) ? nodes_destination(host->node, request) : NULL;
    return to ? &to->node->busy_until_us : NULL;
}

bool agents_admit(struct host *host, const struct packet *request, int64_t now, int64_t *delay_us)
{
    int64_t *busy_until_us =
        queue_depth && !mad_is_answer(request->mad) ? queue_of(host, request) : NULL;
    if (!busy_until_us)
        return true;
    int64_t arrival_us = now + *delay_us / 2;
    int64_t wait_us = *busy_until_us > arrival_us ? *busy_until_us - arrival_us : 0;
    if (wait_us > (queue_depth - 1) * service_time_us) {
        overflows++;
        return false;
    }
    *busy_until_us = arrival_us + wait_us + service_time_us;
    *delay_us += wait_us + service_time_us;
    return true;
}

uint64_t agents_overflows(void)
{
    return overflows;
}

void agents_vary_mtus(void)
{
    mtus_vary = true;
}

static int mtu_code(const struct node *node)
{
    return 4 - (node->number % 5 == 0) - 2 * (node->number % 7 == 0);
}

/* ibsim forgets the NeighborMTU that it is given, for which OpenSM would reset the link. */
static void show_mtu(const struct port *port, uint8_t *answer)
{
    int near = mtu_code(port->node), far = port->far ? mtu_code(port->far->node) : near;
    answer[PORT_INFO_MTU_CAP] = (answer[PORT_INFO_MTU_CAP] & 0xf0) | near;
    answer[PORT_INFO_NEIGHBOR_MTU] =
        (near < far ? near : far) << 4 | (answer[PORT_INFO_NEIGHBOR_MTU] & 0xf);
}

void agents_show_port(const struct port *to, const uint8_t *request, uint8_t *answer)
{
    if (!smp_is(answer, UMAD_METHOD_GET_RESP, UMAD_SM_ATTR_PORT_INFO))
        return;
    const struct node *node = to->node;
    int number = request[MAD_MODIFIER + 3];
    if (!node->is_switch)
        answer[PORT_INFO_CAPABILITIES] |= CAN_REREGISTER_BIT;
    if (mtus_vary)
        show_mtu(node->is_switch && number <= node->port_count ? &node->ports[number] : to, answer);
}
