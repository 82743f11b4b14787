#include "discover_details.h"

#include "smwarden/topology/links.h"

#include <endian.h>
#include <infiniband/mad.h>

#define TIMEOUT_MS 200
#define TRIES 2
/* Queries go one at a time, so give up on a kind that keeps timing out. */
#define MOST_FAILURES_IN_A_ROW 4

#define NVIDIA_CLASS 0x0a
#define NVIDIA_GENERAL_INFO 0x17
/* Offsets in that attribute of the firmware's version, as three bytes and as three words. */
#define SHORT_VERSION 41
#define LONG_VERSION 76

/* The address of a port that can answer, or one with LID 0. */
static ib_portid_t address_of(const struct topo_node *node)
{
    if (node->kind == TOPO_SWITCH)
        return (ib_portid_t){.lid = node->ports[0].lid};
    EACH_LINK(port, node)
        if (port->state == TOPO_ACTIVE)
            return (ib_portid_t){.lid = port->lid};
    return (ib_portid_t){0};
}

static void read_counters(struct ibmad_port *local, struct topology *topology)
{
    AUTO_LINKS struct topo_links links = topo_list_links(topology);
    const struct topo_node *silent = NULL;
    int failures = 0;
    LIST_EACH(link, &links) {
        const struct topo_node *node = link->nodes[0];
        struct topo_port *port = &node->ports[link->key.ports[0]];
        ib_portid_t address = address_of(node);
        uint8_t data[IB_MAD_SIZE] = {0};
        if (node == silent || !address.lid || failures == MOST_FAILURES_IN_A_ROW)
            continue;
        port->downs_known = pma_query_via(data, &address, link->key.ports[0], TIMEOUT_MS,
                                          IB_GSI_PORT_COUNTERS, local);
        port->downs = (uint8_t)mad_get_field(data, 0, IB_PC_LINK_DOWNED_F);
        failures = port->downs_known ? 0 : failures + 1;
        silent = port->downs_known ? NULL : node;
    }
}

static char *firmware_version(const uint8_t *info)
{
    uint32_t words[3];
    memcpy(words, info + LONG_VERSION, sizeof(words));
    if (words[0])
        return xasprintf("%u.%u.%u", be32toh(words[0]), be32toh(words[1]), be32toh(words[2]));
    const uint8_t *bytes = info + SHORT_VERSION;
    return bytes[0] ? xasprintf("%d.%d.%d", bytes[0], bytes[1], bytes[2]) : NULL;
}

static void read_firmware(struct ibmad_port *local, struct topology *topology)
{
    AUTO_FREE uint8_t *failures = xcalloc(UINT16_MAX + 1, sizeof(*failures)); /* by model */
    LIST_EACH(entry, &topology->nodes) {
        struct topo_node *node = *entry;
        ib_portid_t address = address_of(node);
        ib_vendor_call_t call = {.method = IB_MAD_METHOD_GET,
                                 .mgmt_class = NVIDIA_CLASS,
                                 .attrid = NVIDIA_GENERAL_INFO,
                                 .timeout = TIMEOUT_MS};
        uint8_t data[IB_MAD_SIZE] = {0}, *failed = &failures[node->device_id & UINT16_MAX];
        if (node->kind == TOPO_AGGREGATOR || !address.lid || *failed == MOST_FAILURES_IN_A_ROW)
            continue;
        if (ib_vendor_call_via(data, &address, &call, local))
            node->firmware = firmware_version(data);
        *failed = node->firmware ? 0 : *failed + 1;
    }
}

void discover_details(char *device, int port, const struct discover_options *options,
                      struct topology *topology)
{
    int classes[] = {IB_PERFORMANCE_CLASS, NVIDIA_CLASS};
    struct ibmad_port *local = mad_rpc_open_port(device, port, classes, ARRAY_LEN(classes));
    if (!local) {
        topo_note(&topology->notes, "cannot open %s port %d to read counters and firmware", device,
                  port);
        return;
    }
    mad_rpc_set_retries(local, TRIES);
    if (options->counters)
        read_counters(local, topology);
    if (options->firmware)
        read_firmware(local, topology);
    mad_rpc_close_port(local);
}
