#include "kernels.h"

#include "mad.h"

#include <endian.h>
#include <infiniband/umad_sa.h>
#include <infiniband/umad_sa_mcm.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LINK_LOCAL 0xfe80000000000000
#define IPOIB_GROUPS 0xff12401b00000000 /* with the P_Key in its third word */
/* In the upper half of a transaction id, where no client of the hub has it. */
#define QUICK_HOST 0xfffffffe

enum {
    TICK_US = 5000,
    JOIN_SENDS = 11,
    JOIN_RESEND_US = 300000,
    LONGEST_BACKOFF_S = 16,
    ASK_EVERY_US = 50000,
    /* Two attempts in a row have failed. */
    SHORTEST_GAP_US = 3 * ASK_EVERY_US - TICK_US,
    MAX_GAPS = 256,
    GROUPS = 2, /* the broadcast group, and 224.0.0.1 */
    PATH_SIZE = 64,
};

struct join {
    int sends; /* zero unless a query is open */
    uint16_t to;
    uint32_t tid;
    bool flushed; /* its result no longer counts */
    int backoff_s;
    int64_t due_us;
};

struct asking {
    const struct kernel *peer;
    int64_t due_us, reached_us, longest_us;
    uint64_t reached;
    uint8_t path[PATH_SIZE];
    bool paths_differ;
    int gap_count;
    int64_t gaps[MAX_GAPS][2];
};

struct kernel {
    struct node *node;
    struct kernel *next; /* of those that are started */
    uint16_t pkey;       /* zero until it is started */
    uint16_t sm_lid;
    int groups; /* joined so far */
    struct umad_sa_mcmember_record broadcast;
    struct join join;
    uint64_t reregistrations;
    int64_t reregistered_us, joined_us;
    struct asking *asking;
};

static struct kernel *started;

struct kernel *kernel_new(struct node *node)
{
    struct kernel *kernel = allocate(1, sizeof *kernel);
    kernel->node = node;
    return kernel;
}

static void flush(struct kernel *kernel)
{
    kernel->groups = 0;
    kernel->join.flushed = kernel->join.sends;
    kernel->join.backoff_s = 1;
    if (!kernel->join.sends)
        kernel->join.due_us = 0;
}

void kernel_event(struct kernel *kernel, enum port_event event)
{
    kernel->sm_lid = end_port(kernel->node)->sm_lid;
    if (event == EVENT_REREGISTER) {
        kernel->reregistrations++;
        kernel->reregistered_us = now_us();
    }
    if (event != EVENT_KEYS)
        flush(kernel);
}

void kernel_start(struct kernel *kernel, uint16_t pkey)
{
    if (kernel->pkey)
        return;
    kernel->pkey = pkey | KEY_FULL;
    kernel->next = started;
    started = kernel;
    flush(kernel);
}

void kernel_ask(struct kernel *kernel, const struct kernel *peer)
{
    free(kernel->asking);
    kernel->asking = allocate(1, sizeof *kernel->asking);
    kernel->asking->peer = peer;
}

static void write_gid(uint8_t gid[16], uint64_t prefix, uint64_t id)
{
    memcpy(gid, (uint64_t[]){htobe64(prefix), htobe64(id)}, 16);
}

static struct umad_sa_packet query(uint8_t method, uint16_t attribute, uint32_t tid, uint64_t mask)
{
    return (struct umad_sa_packet){{.base_version = UMAD_BASE_VERSION,
                                    .mgmt_class = UMAD_CLASS_SUBN_ADM,
                                    .class_version = UMAD_SA_CLASS_VERSION,
                                    .method = method,
                                    .tid = htobe64((uint64_t)QUICK_HOST << 32 | tid),
                                    .attr_id = htobe16(attribute)},
                                   .comp_mask = htobe64(mask)};
}

static enum delivery send_query(const struct kernel *kernel, uint16_t to,
                                const struct umad_sa_packet *query)
{
    struct packet packet = {.dlid = htobe16(to),
                            .slid = htobe16(end_port(kernel->node)->lid),
                            .sqp = htobe32(1),
                            .length = htobe64(MAD_SIZE)};
    memcpy(packet.mad, query, MAD_SIZE);
    return transport_carry(kernel->node, &packet);
}

/* Any group but the first is asked for with the first one's settings. */
static enum delivery send_join(const struct kernel *kernel)
{
    uint64_t mask = UMAD_SA_MCM_COMP_MASK_MGID | UMAD_SA_MCM_COMP_MASK_PORT_GID |
                    UMAD_SA_MCM_COMP_MASK_PKEY | UMAD_SA_MCM_COMP_MASK_JOIN_STATE;
    struct umad_sa_mcmember_record record = {0};
    if (kernel->groups) {
        mask |= UMAD_SA_MCM_COMP_MASK_QKEY | UMAD_SA_MCM_COMP_MASK_MTU_SEL |
                UMAD_SA_MCM_COMP_MASK_MTU | UMAD_SA_MCM_COMP_MASK_TCLASS |
                UMAD_SA_MCM_COMP_MASK_RATE_SEL | UMAD_SA_MCM_COMP_MASK_RATE |
                UMAD_SA_MCM_COMP_MASK_SL | UMAD_SA_MCM_COMP_MASK_FLOW_LABEL |
                UMAD_SA_MCM_COMP_MASK_HOP_LIMIT;
        record = kernel->broadcast;
        record.mlid = record.pkt_life = 0;
    }
    write_gid(record.mgid, IPOIB_GROUPS | (uint32_t)kernel->pkey << 16,
              kernel->groups ? 1 : UINT32_MAX);
    write_gid(record.portgid, LINK_LOCAL, kernel->node->guid);
    record.pkey = htobe16(kernel->pkey);
    record.scope_state = UMAD_SA_MCM_JOIN_STATE_FULL_MEMBER;
    struct umad_sa_packet join =
        query(UMAD_METHOD_SET, UMAD_SA_ATTR_MCMEMBER_REC, kernel->join.tid, mask);
    memcpy(join.data, &record, sizeof record);
    return send_query(kernel, kernel->join.to, &join);
}

static void end_join(struct kernel *kernel, const struct umad_sa_mcmember_record *record)
{
    struct join *join = &kernel->join;
    join->sends = 0;
    join->due_us = 0;
    if (join->flushed) {
        join->flushed = false;
    } else if (!record) {
        join->backoff_s =
            join->backoff_s < LONGEST_BACKOFF_S ? 2 * join->backoff_s : join->backoff_s;
        join->due_us = now_us() + join->backoff_s * INT64_C(1000000);
    } else {
        join->backoff_s = 1;
        if (kernel->groups++ == 0) {
            kernel->broadcast = *record;
            kernel->joined_us = now_us();
        }
    }
}

static void tend_join(struct kernel *kernel, int64_t now)
{
    struct join *join = &kernel->join;
    if (now < join->due_us ||
        (!join->sends && (kernel->groups == GROUPS || !end_port(kernel->node)->active)))
        return;
    if (join->sends == JOIN_SENDS) {
        end_join(kernel, NULL);
        return;
    }
    if (!join->sends) {
        join->to = kernel->sm_lid;
        join->tid++;
    }
    enum delivery delivery = send_join(kernel);
    if (delivery == DELIVERY_REFUSED) {
        end_join(kernel, NULL);
    } else if (delivery != DELIVERY_MUST_WAIT) {
        join->sends++;
        join->due_us = now + JOIN_RESEND_US;
    }
}

static void tend_asking(struct kernel *kernel, int64_t now)
{
    enum {
        /* DGID, SGID, traffic class, number of paths and P_Key */
        IPOIB_PATH_MASK = 0x340c,
        DGID = 8,
        SGID = 24,
        COUNT = 49,
        P_KEY = 50
    };
    struct asking *asking = kernel->asking;
    if (!asking || now < asking->due_us || !kernel->groups || !asking->peer->groups)
        return;
    struct umad_sa_packet path = query(UMAD_METHOD_GET, UMAD_SA_ATTR_PATH_REC, 0, IPOIB_PATH_MASK);
    static uint32_t tids;
    path.mad_hdr.tid |= htobe64(++tids);
    write_gid(path.data + DGID, LINK_LOCAL, asking->peer->node->guid);
    write_gid(path.data + SGID, LINK_LOCAL, kernel->node->guid);
    path.data[COUNT] = 1;
    memcpy(path.data + P_KEY, &(uint16_t){htobe16(kernel->pkey)}, sizeof kernel->pkey);
    if (send_query(kernel, kernel->sm_lid, &path) != DELIVERY_MUST_WAIT)
        asking->due_us = now + ASK_EVERY_US - TICK_US;
}

int64_t kernels_run(int64_t now)
{
    static int64_t due_us;
    if (!started)
        return INT64_MAX;
    if (now < due_us)
        return due_us;
    for (struct kernel *kernel = started; kernel; kernel = kernel->next) {
        tend_join(kernel, now);
        tend_asking(kernel, now);
    }
    return due_us = now + TICK_US;
}

static void take_path(struct asking *asking, const uint8_t *path)
{
    int64_t now = now_us();
    if (asking->reached++ == 0)
        memcpy(asking->path, path, PATH_SIZE);
    else if (now - asking->reached_us > SHORTEST_GAP_US && asking->gap_count < MAX_GAPS)
        memcpy(asking->gaps[asking->gap_count++], (int64_t[]){asking->reached_us, now},
               sizeof *asking->gaps);
    if (asking->reached > 1 && now - asking->reached_us > asking->longest_us)
        asking->longest_us = now - asking->reached_us;
    asking->paths_differ |= memcmp(asking->path, path, PATH_SIZE) != 0;
    asking->reached_us = now;
}

bool kernels_take_answer(const struct node *from, const struct packet *answer)
{
    struct umad_sa_packet sa;
    struct umad_sa_mcmember_record record;
    if (!mad_is_answer(answer->mad) || big_endian(answer->mad + MAD_TID, 4) != QUICK_HOST)
        return false;
    memcpy(&sa, answer->mad, sizeof sa);
    memcpy(&record, sa.data, sizeof record);
    const struct port *to = nodes_destination(from, answer);
    struct kernel *kernel = to && nodes_keys_admit(end_port(from), to) ? to->node->kernel : NULL;
    if (!kernel)
        return true;
    if (mad_attribute(answer->mad) == UMAD_SA_ATTR_PATH_REC) {
        if (kernel->asking && !sa.mad_hdr.status)
            take_path(kernel->asking, sa.data);
    } else if (kernel->join.sends && (uint32_t)be64toh(sa.mad_hdr.tid) == kernel->join.tid) {
        end_join(kernel, sa.mad_hdr.status ? NULL : &record);
    }
    return true;
}

int kernels_joining(void)
{
    int count = 0;
    for (const struct kernel *kernel = started; kernel; kernel = kernel->next)
        count += kernel->groups < GROUPS && end_port(kernel->node)->active;
    return count;
}

void kernel_print(const struct kernel *kernel)
{
    static const struct asking idle;
    const struct asking *asking = kernel->asking ?: &idle;
    printf("%u\t%u\t%" PRId64 "\t%" PRIu64 "\t%" PRId64 "\t%" PRIu64 "\t%d\t%" PRId64 "\t",
           kernel->sm_lid, kernel->groups ? be16toh(kernel->broadcast.mlid) : 0, kernel->joined_us,
           kernel->reregistrations, kernel->reregistered_us, asking->reached, asking->paths_differ,
           asking->longest_us);
    for (int i = 0; i < asking->gap_count; i++)
        printf("%" PRId64 "\t%" PRId64 "\t", asking->gaps[i][0], asking->gaps[i][1]);
}
