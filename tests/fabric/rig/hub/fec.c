/* Plays PortExtendedSpeedsCounters in its form for Reed-Solomon error correction, which ibsim's
 * devices lack. The offsets are those of libibmad's fields. */
#include "mad.h"
#include "nodes.h"

#include <endian.h>
#include <string.h>

enum {
    PERFORMANCE_DATA = 64,
    EXTENDED_SPEEDS_COUNTERS = 0x1f,
    PORT_SELECT = PERFORMANCE_DATA + 1,
    CORRECTED_BLOCKS = PERFORMANCE_DATA + 140,
    UNCORRECTABLE_BLOCKS = PERFORMANCE_DATA + 144,
    CAPABILITIES = PERFORMANCE_DATA + 2,
    HAS_RS_FEC_BIT = 0x40, /* bit 14 */
};

static bool is_played;

void fec_set(struct port *port, uint32_t uncorrectable)
{
    is_played = true;
    port->uncorrectable_blocks = uncorrectable;
}

void fec_show(uint8_t *answer)
{
    if (is_played && answer[MAD_CLASS] == UMAD_CLASS_PERF_MGMT &&
        mad_attribute(answer) == UMAD_ATTR_CLASS_PORT_INFO)
        answer[CAPABILITIES] |= HAS_RS_FEC_BIT;
}

bool fec_answer(const struct port *to, struct packet *packet)
{
    uint8_t *mad = packet->mad;
    if (!is_played || mad[MAD_CLASS] != UMAD_CLASS_PERF_MGMT ||
        mad_attribute(mad) != EXTENDED_SPEEDS_COUNTERS || mad[PORT_SELECT] > to->node->port_count)
        return false;
    /* A sound link corrects blocks all the time. */
    static uint32_t corrected;
    const uint32_t blocks[] = {htobe32(corrected += 1000),
                               htobe32(to->node->ports[mad[PORT_SELECT]].uncorrectable_blocks)};
    mad[MAD_METHOD] = UMAD_METHOD_GET_RESP;
    memcpy(mad + CORRECTED_BLOCKS, &blocks[0], sizeof *blocks);
    memcpy(mad + UNCORRECTABLE_BLOCKS, &blocks[1], sizeof *blocks);
    return true;
}
