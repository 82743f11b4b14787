#include "discover_details.h"

#include "smwarden/fabric/map.h"

#include <infiniband/ibnetdisc.h>
#include <infiniband/umad.h>

/* As few as ibnetdiscover sends, so that probes and sweeps find the management lane free. */
#define SMPS_IN_FLIGHT 2
#define TIMEOUT_MS 300
#define RETRIES 3

#define MASK_2_HAS_XDR (1 << 11)
/* LinkSpeedExtActive2, which older libibmad has no name for. */
#define XDR_BYTE 56
#define XDR_BITS 0x60

static uint8_t decode_width(uint32_t code)
{
    static const uint8_t lanes[] = {[1] = 1, [2] = 4, [4] = 8, [8] = 12, [16] = 2};
    return code < ARRAY_LEN(lanes) ? lanes[code] : 0;
}

static uint8_t decode_speed(ibnd_port_t *port)
{
    static const uint8_t basic[16] = {[1] = TOPO_SDR, [2] = TOPO_DDR, [4] = TOPO_QDR};
    static const uint8_t extended[16] = {
        [1] = TOPO_FDR, [2] = TOPO_EDR, [4] = TOPO_HDR, [8] = TOPO_NDR};
    ibnd_port_t *able = port->node->type == IB_NODE_SWITCH ? port->node->ports[0] : port;
    if (!able)
        return TOPO_SPEED_UNKNOWN;
    uint32_t mask = mad_get_field(able->info, 0, IB_PORT_CAPMASK_F);
    uint32_t mask_2 =
        mask & CAPABILITY_MASK_2 ? mad_get_field(able->info, 0, IB_PORT_CAPMASK2_F) : 0;
    uint32_t code = mad_get_field(port->info, 0, IB_PORT_LINK_SPEED_EXT_ACTIVE_F);
    if ((mask_2 & MASK_2_HAS_XDR) && (port->info[XDR_BYTE] & XDR_BITS))
        return TOPO_XDR;
    if ((mask & CAPABILITY_EXTENDED_SPEEDS) && code)
        return extended[code & 0xf];
    if (mad_get_field(port->ext_info, 0, IB_MLNX_EXT_PORT_LINK_SPEED_ACTIVE_F) & 1)
        return TOPO_FDR10;
    return basic[mad_get_field(port->info, 0, IB_PORT_LINK_SPEED_ACTIVE_F) & 0xf];
}

static uint8_t decode_state(ibnd_port_t *port)
{
    static const uint8_t states[16] = {
        [PORT_INIT] = TOPO_INIT, [PORT_ARMED] = TOPO_ARMED, [PORT_ACTIVE] = TOPO_ACTIVE};
    if (mad_get_field(port->info, 0, IB_PORT_PHYS_STATE_F) != PHYS_LINK_UP)
        return TOPO_STATE_UNKNOWN;
    return states[mad_get_field(port->info, 0, IB_PORT_STATE_F) & 0xf];
}

static bool add_node(ibnd_node_t *found, struct topology *topology)
{
    enum topo_kind kind = found->type == IB_NODE_SWITCH   ? TOPO_SWITCH
                          : found->type == IB_NODE_ROUTER ? TOPO_ROUTER
                                                          : TOPO_ADAPTER;
    struct topo_node *node = found->guid ? topo_add(topology, found->guid, kind) : NULL;
    if (!node)
        return !found->guid;
    topo_describe(node, found->nodedesc, IB_SMP_DATA_SIZE);
    topo_add_port(node, MIN(found->numports, TOPO_LAST_PORT));
    node->described = true;
    node->vendor_id = mad_get_field(found->info, 0, IB_NODE_VENDORID_F);
    node->device_id = mad_get_field(found->info, 0, IB_NODE_DEVID_F);
    if (kind == TOPO_SWITCH) {
        node->ports[0].lid = found->smalid;
        node->ports[0].lmc = found->smalmc;
    }
    return true;
}

/* Returns how many of the node's queries went unanswered, as far as that shows. */
static size_t add_links(ibnd_node_t *found, struct topology *topology)
{
    struct topo_node *node = topo_find(topology, found->guid);
    size_t gaps = !*found->nodedesc;
    for (int number = 1; node && number <= MIN(found->numports, node->port_count); number++) {
        ibnd_port_t *near = found->ports[number], *far = near ? near->remoteport : NULL;
        struct topo_node *peer = far ? topo_find(topology, far->node->guid) : NULL;
        struct topo_port *port = &node->ports[number];
        if (!near) {
            gaps += node->kind == TOPO_SWITCH;
            continue;
        }
        port->state = decode_state(near);
        if (node->kind != TOPO_SWITCH) {
            port->guid = near->guid;
            port->lid = near->base_lid;
            port->lmc = near->lmc;
        }
        struct topo_rate rate = {
            decode_width(mad_get_field(near->info, 0, IB_PORT_LINK_WIDTH_ACTIVE_F)),
            decode_speed(near)};
        if (!peer || far->portnum < 1 || far->portnum > peer->port_count)
            gaps += port->state != TOPO_STATE_UNKNOWN;
        else if (!topo_connect(node, number, peer, far->portnum, rate))
            topo_note(&topology->notes,
                      "two cables claim to lead to " GUID_FORMAT " port %d; is "
                      "that GUID duplicated?",
                      peer->guid, far->portnum);
    }
    return gaps;
}

static struct topology *discover_once(char *device, int port, uint64_t m_key, size_t *gaps,
                                      struct error *error)
{
    struct ibnd_config config = {.max_smps = SMPS_IN_FLIGHT,
                                 .timeout_ms = TIMEOUT_MS,
                                 .retries = RETRIES,
                                 .flags = IBND_CONFIG_MLX_EPI,
                                 .mkey = m_key};
    ibnd_fabric_t *fabric = ibnd_discover_fabric(device, port, NULL, &config);
    if (!fabric)
        return FAIL_NULL(error, "cannot discover the fabric from %s port %d", device, port);
    struct topology *topology = topo_new();
    bool fits = true;
    *gaps = 0;
    for (ibnd_node_t *node = fabric->nodes; fits && node; node = node->next)
        fits = add_node(node, topology);
    for (ibnd_node_t *node = fabric->nodes; fits && node; node = node->next)
        *gaps += add_links(node, topology);
    ibnd_destroy_fabric(fabric);
    if (fits && topology->nodes.count > 1)
        return topology;
    topo_free(topology);
    if (!fits)
        return FAIL_NULL(error, "the fabric has more than %d nodes", TOPO_MOST_NODES);
    return FAIL_NULL(error, "nothing answers beyond %s port %d; check its link and the M_Key",
                     device, port);
}

static void note_mute_ports(struct topology *topology)
{
    LIST_EACH(node, &topology->switches)
        for (int number = 1; number <= (*node)->port_count; number++)
            if (!(*node)->ports[number].peer && (*node)->ports[number].state)
                topo_note(&topology->notes, "%s/%d has a link, but nothing answers beyond it",
                          (*node)->name, number);
}

struct topology *discover_fabric(const struct discover_options *options, struct error *error)
{
    char device[UMAD_CA_NAME_LEN];
    struct mad_port *local = mad_port_open(options->port_guid, error);
    if (!local)
        return NULL;
    TEXT_COPY(device, mad_port_device(local));
    int port = mad_port_number(local);
    mad_port_close(local);

    size_t gaps, later_gaps;
    struct topology *topology = discover_once(device, port, options->m_key, &gaps, error);
    if (!topology)
        return NULL;
    /* A lost MAD must not pass for a lost host. */
    if (gaps > 0) {
        struct topology *again = discover_once(device, port, options->m_key, &later_gaps, NULL);
        bool better = again && later_gaps <= gaps;
        topo_free(better ? topology : again);
        topology = better ? again : topology;
    }
    topo_finish(topology, options->names);
    note_mute_ports(topology);
    discover_details(device, port, options, topology);
    return topology;
}
