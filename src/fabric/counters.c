/* Which attributes hold a port's counters, and where. */
#include "pma.h"

#include <infiniband/mad.h>

/* In ClassPortInfo's CapabilityMask and CapabilityMask2. */
enum {
    HAS_WIDE_TRAFFIC = 1 << 9 | 1 << 10,
    HAS_RS_FEC = 1 << 14,
    HAS_WIDE_ERRORS = 1 << 1,
};

/* A counter's bit in each attribute's CounterSelect; those from 16 on are in CounterSelect2. */
static const struct {
    const char *name;
    enum MAD_FIELDS narrow, wide;
    uint8_t bits, narrow_select, wide_select;
} fields[COUNTERS] = {
    [COUNTER_SYMBOL_ERRORS] = {"SymbolErrorCounter", IB_PC_ERR_SYM_F, IB_PC_EXT_ERR_SYM_F, 16, 0,
                               16},
    [COUNTER_RECEIVE_ERRORS] = {"PortRcvErrors", IB_PC_ERR_RCV_F, IB_PC_EXT_ERR_RCV_F, 16, 3, 19},
    [COUNTER_RECOVERIES] = {"LinkErrorRecoveryCounter", IB_PC_LINK_RECOVERS_F,
                            IB_PC_EXT_LINK_RECOVERS_F, 8, 1, 17},
    [COUNTER_INTEGRITY_ERRORS] = {"LocalLinkIntegrityErrors", IB_PC_ERR_LOCALINTEG_F,
                                  IB_PC_EXT_ERR_LOCALINTEG_F, 4, 9, 25},
    [COUNTER_OVERRUNS] = {"ExcessiveBufferOverrunErrors", IB_PC_ERR_EXCESS_OVR_F,
                          IB_PC_EXT_ERR_EXCESS_OVR_F, 4, 10, 26},
    [COUNTER_DOWNS] = {"LinkDownedCounter", IB_PC_LINK_DOWNED_F, IB_PC_EXT_LINK_DOWNED_F, 8, 2, 18},
    [COUNTER_DISCARDS] = {"PortXmitDiscards", IB_PC_XMT_DISCARDS_F, IB_PC_EXT_XMT_DISCARDS_F, 16, 6,
                          22},
    [COUNTER_WAIT] = {"PortXmitWait", IB_PC_XMT_WAIT_F, IB_PC_EXT_XMT_WAIT_F, 32, 16, 28},
    [COUNTER_SENT] = {"PortXmitData", IB_PC_XMT_BYTES_F, IB_PC_EXT_XMT_BYTES_F, 32, 12, 0},
    [COUNTER_RECEIVED] = {"PortRcvData", IB_PC_RCV_BYTES_F, IB_PC_EXT_RCV_BYTES_F, 32, 13, 1},
};

struct reading {
    struct port_counters *ports;
    size_t count;
    uint8_t *missing; /* by port: how many answers it still needs */
};

static bool is_wide(enum counter counter, enum counter_widths widths)
{
    return widths == WIDE_ALL || (widths == WIDE_TRAFFIC && counter >= COUNTER_SENT);
}

const char *counter_name(enum counter counter)
{
    return fields[counter].name;
}

uint64_t counter_limit(enum counter counter, enum counter_widths widths)
{
    return is_wide(counter, widths) ? UINT64_MAX : (UINT64_C(1) << fields[counter].bits) - 1;
}

static void take_widths(const struct pma_request *request, uint8_t *data, void *context)
{
    const struct reading *reading = context;
    enum counter_widths widths =
        !(mad_get_field(data, 0, IB_CPI_CAPMASK_F) & HAS_WIDE_TRAFFIC) ? WIDE_NONE
        : mad_get_field(data, 0, IB_CPI_CAPMASK2_F) & HAS_WIDE_ERRORS  ? WIDE_ALL
                                                                       : WIDE_TRAFFIC;
    for (size_t i = request->owner; i < reading->count && reading->ports[i].lid == request->lid;
         i++) {
        reading->ports[i].widths = widths;
        reading->ports[i].fec =
            mad_get_field(data, 0, IB_CPI_CAPMASK_F) & HAS_RS_FEC ? FEC_COUNTED : FEC_UNCOUNTED;
    }
}

static bool ask_widths(struct pma *pma, struct reading *reading)
{
    struct pma_requests requests = {0};
    uint16_t asked = 0;
    for (size_t i = 0; i < reading->count; i++) {
        const struct port_counters *port = &reading->ports[i];
        if ((port->widths != WIDTHS_UNKNOWN && port->fec != FEC_UNKNOWN) || port->lid == asked)
            continue;
        asked = port->lid;
        *LIST_ADD(&requests) = (struct pma_request){port->lid, CLASS_PORT_INFO, .owner = i};
    }
    return pma_run(pma, &requests, take_widths, reading);
}

static void take_counters(const struct pma_request *request, uint8_t *data, void *context)
{
    const struct reading *reading = context;
    struct port_counters *port = &reading->ports[request->owner];
    bool wide = request->attribute == IB_GSI_PORT_COUNTERS_EXT;
    /* A port that runs without that correction leaves the field zero. */
    if (request->attribute == IB_GSI_PORT_EXT_SPEEDS_COUNTERS) {
        port->blocks = mad_get_field(data, 0, IB_PESC_PORT_FEC_UNCORR_BLOCK_CTR_F);
        port->has_blocks = true;
        return;
    }
    for (enum counter counter = 0; counter < COUNTERS; counter++)
        if (is_wide(counter, port->widths) == wide)
            port->values[counter] = wide ? mad_get_field64(data, 0, fields[counter].wide)
                                         : mad_get_field(data, 0, fields[counter].narrow);
    port->answered = --reading->missing[request->owner] == 0;
}

/* Adds a request for each attribute that holds any of `which`, and returns how many. */
static uint8_t request_counters(struct pma_requests *requests, const struct port_counters *port,
                                size_t owner, unsigned which, bool clear)
{
    uint32_t selects[2] = {0}; /* narrow, wide */
    uint8_t added = 0;
    for (enum counter counter = 0; counter < COUNTERS && port->widths; counter++) {
        bool wide = is_wide(counter, port->widths);
        if (which & 1u << counter)
            selects[wide] |=
                1u << (wide ? fields[counter].wide_select : fields[counter].narrow_select);
    }
    for (int wide = 0; wide < 2; wide++) {
        if (!selects[wide])
            continue;
        *LIST_ADD(requests) =
            (struct pma_request){port->lid, wide ? IB_GSI_PORT_COUNTERS_EXT : IB_GSI_PORT_COUNTERS,
                                 port->port, clear ? selects[wide] : 0, owner};
        added++;
    }
    return added;
}

static bool exchange_counters(struct pma *pma, struct port_counters *ports, size_t count,
                              unsigned which, bool clear)
{
    AUTO_FREE uint8_t *missing = xcalloc(count + 1, sizeof *missing);
    struct reading reading = {ports, count, missing};
    struct pma_requests requests = {0};
    ask_widths(pma, &reading);
    for (size_t i = 0; i < count; i++) {
        ports[i].answered = ports[i].has_blocks = false;
        missing[i] = request_counters(&requests, &ports[i], i, which, clear);
        if (!clear && ports[i].fec == FEC_COUNTED)
            *LIST_ADD(&requests) = (struct pma_request){
                ports[i].lid, IB_GSI_PORT_EXT_SPEEDS_COUNTERS, ports[i].port, .owner = i};
    }
    return pma_run(pma, &requests, take_counters, &reading);
}

bool counters_read(struct pma *pma, struct port_counters *ports, size_t count)
{
    return exchange_counters(pma, ports, count, ~0u, false);
}

bool counters_clear(struct pma *pma, struct port_counters *port, unsigned which)
{
    return exchange_counters(pma, port, 1, which, true);
}

static void take_lanes(const struct pma_request *request, uint8_t *data, void *context)
{
    struct lane_counters *port = (struct lane_counters *)context + request->owner;
    enum MAD_FIELDS first = request->attribute == IB_GSI_PORT_XMIT_DATA_SL
                                ? IB_PC_XMT_DATA_SL0_F
                                : IB_PC_PORT_VL_OP_DATA0_F;
    for (int lane = 0; lane < LANES; lane++)
        port->words[lane] = mad_get_field(data, 0, first + lane);
    port->answered = true;
}

bool counters_read_lanes(struct pma *pma, enum lane_source source, bool clear,
                         struct lane_counters *ports, size_t count)
{
    uint16_t attribute =
        source == LANES_BY_SL ? IB_GSI_PORT_XMIT_DATA_SL : IB_GSI_PORT_PORT_VL_OP_DATA;
    struct pma_requests requests = {0};
    for (size_t i = 0; i < count; i++) {
        ports[i].answered = false;
        *LIST_ADD(&requests) =
            (struct pma_request){ports[i].lid, attribute, ports[i].port, clear ? UINT16_MAX : 0, i};
    }
    return pma_run(pma, &requests, take_lanes, ports);
}
