#include "exchange.h"

#include "smwarden/fabric/discover.h"
#include "smwarden/topology/links.h"

#include <endian.h>

#define TIMEOUT_MS 200
#define TRIES 2
/* Queries go one at a time, so give up on a kind that keeps timing out. */
#define MOST_FAILURES_IN_A_ROW 4

#define NVIDIA_CLASS 0x0a
#define NVIDIA_GENERAL_INFO 0x17
/* Where an answer's data has the firmware's version, as three bytes and as three words. */
#define SHORT_VERSION (IB_VENDOR_RANGE1_DATA_OFFS + 41 - IB_SMP_DATA_OFFS)
#define LONG_VERSION (IB_VENDOR_RANGE1_DATA_OFFS + 76 - IB_SMP_DATA_OFFS)

/* The LID of a port that can answer, or zero. */
static uint16_t lid_of(const struct topo_node *node)
{
    if (node->kind == TOPO_SWITCH)
        return node->ports[0].lid;
    EACH_LINK(port, node)
        if (port->state == TOPO_ACTIVE)
            return port->lid;
    return 0;
}

static bool query(struct discovery *discovery, struct packet *packet, uint16_t lid, uint8_t *data)
{
    enum mad_outcome outcome = MAD_LOST;
    for (int tries = 0; tries < TRIES && !is_settled(outcome) && !*discovery->abort; tries++)
        outcome = exchange_ask(discovery->port, packet, lid, 0, TIMEOUT_MS, data);
    return outcome == MAD_ANSWERED;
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

json_t *discover_firmware(struct discovery *discovery, const struct topology *topology)
{
    json_t *versions = json_array();
    AUTO_FREE uint8_t *failures = xcalloc(UINT16_MAX + 1, sizeof(*failures)); /* by model */
    LIST_EACH(entry, &topology->nodes) {
        const struct topo_node *node = *entry;
        json_array_append_new(versions, json_null());
        uint8_t data[SMP_DATA_SIZE], *failed = &failures[node->device_id & UINT16_MAX];
        if (node->kind == TOPO_AGGREGATOR || !lid_of(node) || *failed == MOST_FAILURES_IN_A_ROW)
            continue;
        struct packet packet;
        exchange_begin(&packet, NVIDIA_CLASS, IB_MAD_METHOD_GET, NVIDIA_GENERAL_INFO);
        AUTO_FREE char *version =
            query(discovery, &packet, lid_of(node), data) ? firmware_version(data) : NULL;
        json_array_set_new(versions, node->index, json_text(version));
        *failed = version ? 0 : *failed + 1;
    }
    return versions;
}
