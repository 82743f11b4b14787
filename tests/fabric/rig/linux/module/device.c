/* The adapters and their ports. */
#include "simhca.h"

#include <linux/module.h>

enum {
    MAX_DEVICES = 8,
};

static unsigned long long guids[MAX_DEVICES];
static int device_count;
module_param_array(guids, ullong, &device_count, 0444);
MODULE_PARM_DESC(guids, "each adapter's port GUID");

DEFINE_SPINLOCK(sim_lock);
static struct sim_device *devices[MAX_DEVICES];

struct sim_device *device_numbered(int number)
{
    return number < MAX_DEVICES ? devices[number] : NULL;
}

union ib_gid device_gid(const struct sim_device *device)
{
    return (union ib_gid){.global = {device->info.gid_prefix ?: cpu_to_be64(0xfe80ULL << 48),
                                     cpu_to_be64(guids[device->number])}};
}

void device_update_port(struct sim_device *device, unsigned long events, const u8 *payload)
{
    struct ib_event event = {.device = &device->ib, .element.port_num = 1};
    int type;

    memcpy(&device->info, payload, sizeof(device->info));
    memcpy(device->pkeys, payload + IB_SMP_DATA_SIZE, sizeof(device->pkeys));
    for_each_set_bit(type, &events, 32) {
        event.event = type;
        ib_dispatch_event(&event);
    }
}

static int query_device(struct ib_device *ib, struct ib_device_attr *attr, struct ib_udata *udata)
{
    *attr = (struct ib_device_attr){
        .sys_image_guid = ib->node_guid,
        .kernel_cap_flags = IBK_LOCAL_DMA_LKEY,
        .max_qp = 1024,
        .max_qp_wr = 16384,
        .max_cq = 1024,
        .max_cqe = 1 << 20,
        .max_send_sge = MAX_SGE,
        .max_recv_sge = MAX_SGE,
        .max_pd = 1024,
        .max_ah = 1 << 20,
        .max_mcast_grp = MAX_GROUPS,
        .max_pkeys = FRAME_PKEYS,
    };
    return 0;
}

static int query_port(struct ib_device *ib, u32 port, struct ib_port_attr *attr)
{
    const struct ib_port_info *info = &DEVICE(ib)->info;

    attr->lid = be16_to_cpu(info->lid);
    attr->lmc = info->mkeyprot_resv_lmc & 7;
    attr->sm_lid = be16_to_cpu(info->sm_lid);
    attr->sm_sl = info->neighbormtu_mastersmsl & 15;
    attr->state = info->linkspeed_portstate & 15;
    attr->phys_state = info->portphysstate_linkdown >> 4;
    attr->port_cap_flags = (be32_to_cpu(info->cap_mask) & ~IB_PORT_SM) | DEVICE(ib)->host_caps;
    attr->subnet_timeout = info->clientrereg_resv_subnetto & 31;
    attr->max_mtu = attr->active_mtu = IB_MTU_2048;
    attr->active_width = IB_WIDTH_4X;
    attr->active_speed = IB_SPEED_EDR;
    attr->max_vl_num = info->vlcap_inittype >> 4;
    attr->max_msg_sz = FRAME_MAX_PAYLOAD;
    attr->gid_tbl_len = 1;
    attr->pkey_tbl_len = FRAME_PKEYS;
    return 0;
}

static int get_port_immutable(struct ib_device *ib, u32 port, struct ib_port_immutable *facts)
{
    *facts = (struct ib_port_immutable){
        .pkey_tbl_len = FRAME_PKEYS,
        .gid_tbl_len = 1,
        .core_cap_flags = RDMA_CORE_PORT_IBA_IB,
        .max_mad_size = IB_MGMT_MAD_SIZE,
    };
    return 0;
}

static int query_gid(struct ib_device *ib, u32 port, int index, union ib_gid *gid)
{
    *gid = device_gid(DEVICE(ib));
    return 0;
}

static int query_pkey(struct ib_device *ib, u32 port, u16 index, u16 *pkey)
{
    *pkey = be16_to_cpu(DEVICE(ib)->pkeys[index % FRAME_PKEYS]);
    return 0;
}

static int modify_port(struct ib_device *ib, u32 port, int mask, struct ib_port_modify *change)
{
    struct sim_device *device = DEVICE(ib);
    struct outbound *out = wire_new_frame(device, FRAME_CAPS, 0);

    if (!out)
        return -ENOMEM;
    device->host_caps =
        (device->host_caps | change->set_port_cap_mask) & ~change->clr_port_cap_mask;
    out->frame.detail = device->host_caps;
    wire_send(out);
    return 0;
}

/* The simulator is the port's agent. As with firmware, SMInfo and traps are left to software. */
static int process_mad(struct ib_device *ib, int flags, u32 port, const struct ib_wc *wc,
                       const struct ib_grh *grh, const struct ib_mad *in, struct ib_mad *answer,
                       size_t *size, u16 *pkey_index)
{
    const struct ib_mad_hdr *header = &in->mad_hdr;

    if ((header->mgmt_class != IB_MGMT_CLASS_SUBN_LID_ROUTED &&
         header->mgmt_class != IB_MGMT_CLASS_SUBN_DIRECTED_ROUTE) ||
        (header->method != IB_MGMT_METHOD_GET && header->method != IB_MGMT_METHOD_SET) ||
        header->attr_id == IB_SMP_ATTR_SM_INFO)
        return IB_MAD_RESULT_SUCCESS;
    return wire_ask_agent(DEVICE(ib), in, answer) ? IB_MAD_RESULT_SUCCESS | IB_MAD_RESULT_REPLY
                                                  : IB_MAD_RESULT_FAILURE;
}

/* Objects with nothing in them. The core refuses kernel clients a device without the MR verbs. */

struct sim_pd {
    struct ib_pd ib;
};

static int any_pd(struct ib_pd *pd, struct ib_udata *udata)
{
    return 0;
}

static int dereg_mr(struct ib_mr *mr, struct ib_udata *udata)
{
    return 0;
}

static struct ib_mr *get_dma_mr(struct ib_pd *pd, int access)
{
    return ERR_PTR(-EOPNOTSUPP);
}

static struct ib_mr *reg_user_mr(struct ib_pd *pd, u64 start, u64 length, u64 address, int access,
                                 struct ib_udata *udata)
{
    return ERR_PTR(-EOPNOTSUPP);
}

static const struct ib_device_ops device_operations = {
    .owner = THIS_MODULE,
    .driver_id = RDMA_DRIVER_UNKNOWN,
    .query_device = query_device,
    .query_port = query_port,
    .query_gid = query_gid,
    .query_pkey = query_pkey,
    .get_port_immutable = get_port_immutable,
    .modify_port = modify_port,
    .process_mad = process_mad,
    .alloc_pd = any_pd,
    .dealloc_pd = any_pd,
    .get_dma_mr = get_dma_mr,
    .reg_user_mr = reg_user_mr,
    .dereg_mr = dereg_mr,
    INIT_RDMA_OBJ_SIZE(ib_pd, sim_pd, ib),
};

static int add_device(int number)
{
    struct sim_device *device;
    struct device *slot; /* in place of a PCI function, which an interface's `device` leads to */
    char name[16];

    snprintf(name, sizeof(name), "simhca%d", number);
    slot = root_device_register(name);
    device = IS_ERR(slot) ? NULL : ib_alloc_device(sim_device, ib);
    if (!device)
        return -ENOMEM;
    device->ib.dev.parent = slot;
    devices[number] = device;
    device->number = number;
    device->info.linkspeed_portstate = IB_PORT_DOWN;
    device->pkeys[0] = cpu_to_be16(IB_DEFAULT_PKEY_FULL);
    INIT_LIST_HEAD(&device->qps);
    device->ib.node_type = RDMA_NODE_IB_CA;
    device->ib.node_guid = cpu_to_be64(guids[number] - 1);
    device->ib.phys_port_cnt = device->ib.num_comp_vectors = 1;
    ib_set_device_ops(&device->ib, &device_operations);
    ib_set_device_ops(&device->ib, &queue_operations);
    return ib_register_device(&device->ib, "sim%d", NULL); /* no DMA device: virtual addresses */
}

static int __init start(void)
{
    int number, error = device_count ? wire_register() : -EINVAL;

    /* Those that are registered stay, so the module must stay too. */
    for (number = 0; number < device_count && !error; number++)
        if (add_device(number))
            pr_err("simhca: cannot add adapter %d\n", number);
    return error;
}

module_init(start);
MODULE_DESCRIPTION("Adapters on smwarden's simulated fabric");
MODULE_LICENSE("Dual BSD/GPL");
