/* Datagram QPs, with their address handles and completion queues. */
#include "simhca.h"

#include <linux/interrupt.h>

struct sim_ah {
    struct ib_ah ib;
    struct rdma_ah_attr attr;
};

struct sim_cq {
    struct ib_cq ib;
    struct list_head done;
    struct tasklet_struct notify;
    bool armed;
};

struct sim_qp {
    struct ib_qp ib;
    struct list_head link, receives;
    enum ib_qp_state state;
    u32 qkey;
    u16 pkey_index;
    bool signal_all;
    union ib_gid groups[MAX_GROUPS]; /* zero while unused */
};

/* A posted receive, and later its completion; or a send's completion. */
struct work {
    struct list_head link;
    struct ib_wc wc;
    int sge_count;
    struct ib_sge sges[MAX_SGE];
};

#define QP(pointer) container_of(pointer, struct sim_qp, ib)
#define CQ(pointer) container_of(pointer, struct sim_cq, ib)
#define AH(pointer) container_of(pointer, struct sim_ah, ib)

/* Address handles */

static int create_ah(struct ib_ah *ah, struct rdma_ah_init_attr *init, struct ib_udata *udata)
{
    AH(ah)->attr = *init->ah_attr;
    return 0;
}

static int query_ah(struct ib_ah *ah, struct rdma_ah_attr *attr)
{
    *attr = AH(ah)->attr;
    attr->grh.sgid_attr = NULL;
    return 0;
}

static int destroy_ah(struct ib_ah *ah, u32 flags)
{
    return 0;
}

/* Completion queues */

static void free_works(struct list_head *works)
{
    struct work *work, *next;

    list_for_each_entry_safe(work, next, works, link)
        kfree(work);
    INIT_LIST_HEAD(works);
}

static void notify_cq(struct tasklet_struct *tasklet)
{
    struct sim_cq *cq = from_tasklet(cq, tasklet, notify);

    if (cq->ib.comp_handler)
        cq->ib.comp_handler(&cq->ib, cq->ib.cq_context);
}

static int create_cq(struct ib_cq *ib, const struct ib_cq_init_attr *attr, struct ib_udata *udata)
{
    ib->cqe = attr->cqe;
    INIT_LIST_HEAD(&CQ(ib)->done);
    tasklet_setup(&CQ(ib)->notify, notify_cq);
    return 0;
}

static int destroy_cq(struct ib_cq *ib, struct ib_udata *udata)
{
    tasklet_kill(&CQ(ib)->notify);
    free_works(&CQ(ib)->done);
    return 0;
}

/* With the lock held. */
static void finish(struct ib_cq *ib, struct work *work)
{
    list_move_tail(&work->link, &CQ(ib)->done);
    if (CQ(ib)->armed)
        tasklet_schedule(&CQ(ib)->notify);
    CQ(ib)->armed = false;
}

static int poll_cq(struct ib_cq *ib, int room, struct ib_wc *wcs)
{
    unsigned long flags;
    int count;

    spin_lock_irqsave(&sim_lock, flags);
    for (count = 0; count < room && !list_empty(&CQ(ib)->done); count++) {
        struct work *work = list_first_entry(&CQ(ib)->done, struct work, link);

        wcs[count] = work->wc;
        list_del(&work->link);
        kfree(work);
    }
    spin_unlock_irqrestore(&sim_lock, flags);
    return count;
}

static int req_notify_cq(struct ib_cq *ib, enum ib_cq_notify_flags wanted)
{
    unsigned long flags;
    bool missed;

    spin_lock_irqsave(&sim_lock, flags);
    CQ(ib)->armed = true;
    missed = wanted & IB_CQ_REPORT_MISSED_EVENTS && !list_empty(&CQ(ib)->done);
    spin_unlock_irqrestore(&sim_lock, flags);
    return missed;
}

/* Queue pairs */

static int create_qp(struct ib_qp *ib, struct ib_qp_init_attr *init, struct ib_udata *udata)
{
    static atomic_t numbers = ATOMIC_INIT(0x100);

    if (init->qp_type != IB_QPT_SMI && init->qp_type != IB_QPT_GSI && init->qp_type != IB_QPT_UD)
        return -EOPNOTSUPP;
    ib->qp_num =
        init->qp_type == IB_QPT_UD ? atomic_inc_return(&numbers) : init->qp_type == IB_QPT_GSI;
    QP(ib)->signal_all = init->sq_sig_type == IB_SIGNAL_ALL_WR;
    INIT_LIST_HEAD(&QP(ib)->receives);
    spin_lock_irq(&sim_lock);
    list_add(&QP(ib)->link, &DEVICE(ib->device)->qps);
    spin_unlock_irq(&sim_lock);
    return 0;
}

static int destroy_qp(struct ib_qp *ib, struct ib_udata *udata)
{
    spin_lock_irq(&sim_lock);
    list_del(&QP(ib)->link);
    free_works(&QP(ib)->receives);
    spin_unlock_irq(&sim_lock);
    return 0;
}

static int modify_qp(struct ib_qp *ib, struct ib_qp_attr *attr, int mask, struct ib_udata *udata)
{
    struct sim_qp *qp = QP(ib);
    struct work *work, *next;

    spin_lock_irq(&sim_lock);
    if (mask & IB_QP_QKEY)
        qp->qkey = attr->qkey;
    if (mask & IB_QP_PKEY_INDEX)
        qp->pkey_index = attr->pkey_index;
    if (mask & IB_QP_STATE)
        qp->state = attr->qp_state;
    if (qp->state == IB_QPS_RESET)
        free_works(&qp->receives);
    if (qp->state == IB_QPS_ERR)
        list_for_each_entry_safe(work, next, &qp->receives, link) {
            work->wc.status = IB_WC_WR_FLUSH_ERR;
            finish(ib->recv_cq, work);
        }
    spin_unlock_irq(&sim_lock);
    return 0;
}

/* `rdma resource show qp` fails without it. */
static int query_qp(struct ib_qp *ib, struct ib_qp_attr *attr, int mask,
                    struct ib_qp_init_attr *init)
{
    const struct sim_qp *qp = QP(ib);

    *attr = (struct ib_qp_attr){.qp_state = qp->state,
                                .cur_qp_state = qp->state,
                                .qkey = qp->qkey,
                                .pkey_index = qp->pkey_index,
                                .port_num = 1};
    *init = (struct ib_qp_init_attr){
        .qp_type = ib->qp_type, .send_cq = ib->send_cq, .recv_cq = ib->recv_cq};
    return 0;
}

static union ib_gid *find_group(struct sim_qp *qp, const void *gid)
{
    int i;

    for (i = 0; i < MAX_GROUPS; i++)
        if (!memcmp(&qp->groups[i], gid, sizeof(union ib_gid)))
            return &qp->groups[i];
    return NULL;
}

static int attach_mcast(struct ib_qp *ib, union ib_gid *gid, u16 lid)
{
    union ib_gid *slot = find_group(QP(ib), gid) ?: find_group(QP(ib), &zgid);

    if (!slot)
        return -ENOMEM;
    *slot = *gid;
    return 0;
}

struct marker {
    struct work_struct work;
    struct completion reached;
};

static void reach_marker(struct work_struct *work)
{
    complete(&container_of(work, struct marker, work)->reached);
}

/* After an event, ib_sa renews its handle for the SM while IPoIB leaves its groups. A join that
 * comes first fails, and the next waits for 2 s. On hardware leaving takes commands to firmware;
 * here it waits for the core's work, so that the guest's scheduler does not decide the race. */
static void await_core_work(void)
{
    struct marker marker;

    INIT_WORK_ONSTACK(&marker.work, reach_marker);
    init_completion(&marker.reached);
    queue_work(ib_wq, &marker.work);
    wait_for_completion(&marker.reached);
    destroy_work_on_stack(&marker.work);
}

static int detach_mcast(struct ib_qp *ib, union ib_gid *gid, u16 lid)
{
    union ib_gid *slot = find_group(QP(ib), gid);

    if (!slot)
        return -EINVAL;
    *slot = zgid;
    await_core_work();
    return 0;
}

static struct work *new_work(struct ib_qp *qp, u64 id, enum ib_wc_opcode opcode)
{
    struct work *work = kzalloc(sizeof(*work), GFP_ATOMIC);

    if (work) {
        INIT_LIST_HEAD(&work->link);
        work->wc = (struct ib_wc){.wr_id = id, .opcode = opcode, .qp = qp, .port_num = 1};
    }
    return work;
}

static int post_recv(struct ib_qp *ib, const struct ib_recv_wr *wr, const struct ib_recv_wr **bad)
{
    for (; wr; wr = wr->next) {
        struct work *work = wr->num_sge > MAX_SGE ? NULL : new_work(ib, wr->wr_id, IB_WC_RECV);
        unsigned long flags;

        if (!work) {
            *bad = wr;
            return -ENOMEM;
        }
        work->sge_count = wr->num_sge;
        memcpy(work->sges, wr->sg_list, wr->num_sge * sizeof(*wr->sg_list));
        spin_lock_irqsave(&sim_lock, flags);
        list_add_tail(&work->link, &QP(ib)->receives);
        spin_unlock_irqrestore(&sim_lock, flags);
    }
    return 0;
}

static struct outbound *pack(struct sim_qp *qp, const struct ib_ud_wr *ud)
{
    struct sim_device *device = DEVICE(qp->ib.device);
    const struct rdma_ah_attr *to = &AH(ud->ah)->attr;
    u16 index = qp->ib.qp_type == IB_QPT_GSI ? ud->pkey_index : qp->pkey_index;
    union ib_gid gid = device_gid(device);
    struct outbound *out;
    size_t length = 0;
    int i;

    for (i = 0; i < ud->wr.num_sge; i++)
        length += ud->wr.sg_list[i].length;
    out = length > FRAME_MAX_PAYLOAD ? NULL : wire_new_frame(device, FRAME_PACKET, length);
    if (!out)
        return NULL;
    for (i = 0, length = 0; i < ud->wr.num_sge; length += ud->wr.sg_list[i++].length)
        memcpy(out->payload + length, (void *)ud->wr.sg_list[i].addr, ud->wr.sg_list[i].length);
    out->frame.slid = be16_to_cpu(device->info.lid) | rdma_ah_get_path_bits(to);
    out->frame.dlid = rdma_ah_get_dlid(to);
    out->frame.sl = rdma_ah_get_sl(to);
    out->frame.sqpn = qp->ib.qp_num;
    out->frame.dqpn = ud->remote_qpn;
    out->frame.qkey = ud->remote_qkey & BIT(31) ? qp->qkey : ud->remote_qkey;
    out->frame.pkey = be16_to_cpu(device->pkeys[index % FRAME_PKEYS]);
    out->frame.has_grh = to->ah_flags & IB_AH_GRH;
    memcpy(out->frame.dgid, &to->grh.dgid, sizeof(union ib_gid));
    memcpy(out->frame.sgid, &gid, sizeof(gid));
    return out;
}

static int post_send(struct ib_qp *ib, const struct ib_send_wr *wr, const struct ib_send_wr **bad)
{
    for (; wr; wr = wr->next) {
        struct work *work = new_work(ib, wr->wr_id, IB_WC_SEND);
        struct outbound *out = work && wr->opcode == IB_WR_SEND ? pack(QP(ib), ud_wr(wr)) : NULL;
        unsigned long flags;

        if (!out) {
            kfree(work);
            *bad = wr;
            return -EINVAL;
        }
        wire_send(out);
        spin_lock_irqsave(&sim_lock, flags);
        if (QP(ib)->signal_all || wr->send_flags & IB_SEND_SIGNALED)
            finish(ib->send_cq, work);
        else
            kfree(work);
        spin_unlock_irqrestore(&sim_lock, flags);
    }
    return 0;
}

/* What comes from the wire */

static bool keys_match(u16 ours, u16 theirs)
{
    return ours & 0x7fff && !((ours ^ theirs) & 0x7fff) && (ours | theirs) & 0x8000;
}

/* The index of the P_Key by which the QP takes the packet, or -1. */
static int admit(struct sim_qp *qp, const struct frame *frame)
{
    const __be16 *pkeys = DEVICE(qp->ib.device)->pkeys;
    int i;

    if (qp->state != IB_QPS_RTR && qp->state != IB_QPS_RTS)
        return -1;
    if (frame->dqpn == IB_MULTICAST_QPN ? !find_group(qp, frame->dgid)
                                        : frame->dqpn != qp->ib.qp_num)
        return -1;
    if (qp->ib.qp_type == IB_QPT_SMI)
        return 0;
    for (i = 0; i < FRAME_PKEYS && frame->qkey == qp->qkey; i++)
        if ((qp->ib.qp_type == IB_QPT_GSI || i == qp->pkey_index) &&
            keys_match(be16_to_cpu(pkeys[i]), frame->pkey))
            return i;
    return -1;
}

void queues_receive(struct sim_device *device, const struct frame *frame, u8 *bytes)
{
    struct ib_grh *grh = (struct ib_grh *)bytes;
    struct sim_qp *qp;

    *grh = (struct ib_grh){.version_tclass_flow = cpu_to_be32(6 << 28), .next_hdr = 0x1b};
    memcpy(&grh->sgid, frame->sgid, sizeof(grh->sgid));
    memcpy(&grh->dgid, frame->dgid, sizeof(grh->dgid));
    spin_lock_irq(&sim_lock);
    list_for_each_entry(qp, &device->qps, link) {
        struct work *work = list_first_entry_or_null(&qp->receives, struct work, link);
        size_t total = sizeof(*grh) + frame->length, done = 0;
        int index = admit(qp, frame), i;

        if (index < 0 || !work)
            continue;
        for (i = 0; i < work->sge_count && done < total; i++) {
            size_t part = min_t(size_t, work->sges[i].length, total - done);

            memcpy((void *)work->sges[i].addr, bytes + done, part);
            done += part;
        }
        work->wc.status = done < total ? IB_WC_LOC_LEN_ERR : IB_WC_SUCCESS;
        work->wc.byte_len = total;
        work->wc.src_qp = frame->sqpn;
        work->wc.slid = frame->slid;
        work->wc.sl = frame->sl;
        work->wc.pkey_index = index;
        work->wc.wc_flags = frame->has_grh ? IB_WC_GRH : 0;
        finish(qp->ib.recv_cq, work);
    }
    spin_unlock_irq(&sim_lock);
}

const struct ib_device_ops queue_operations = {
    .create_ah = create_ah,
    .query_ah = query_ah,
    .destroy_ah = destroy_ah,
    .create_cq = create_cq,
    .destroy_cq = destroy_cq,
    .poll_cq = poll_cq,
    .req_notify_cq = req_notify_cq,
    .create_qp = create_qp,
    .modify_qp = modify_qp,
    .query_qp = query_qp,
    .destroy_qp = destroy_qp,
    .post_send = post_send,
    .post_recv = post_recv,
    .attach_mcast = attach_mcast,
    .detach_mcast = detach_mcast,
    INIT_RDMA_OBJ_SIZE(ib_ah, sim_ah, ib),
    INIT_RDMA_OBJ_SIZE(ib_cq, sim_cq, ib),
    INIT_RDMA_OBJ_SIZE(ib_qp, sim_qp, ib),
};
