/* Stands between OpenSM and libibumad. Each path query or join goes to OpenSM first, and is
 * answered from the tables only if OpenSM has let it wait. Once OpenSM has answered nothing for
 * that long, queries no longer wait for it, until it next answers one.
 *
 * There is no thread and no lock here: the work is done on OpenSM's receiving thread, which goes on
 * running while the others route or hang. */
#include "inside.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define EXPORTED __attribute__((visibility("default")))
#define SA_QKEY 0x80010000

enum {
    PATIENCE_MS = 40,
    REPORT_DELAY_MS = 200,
    WAITING_LIMIT = 1024,
    MAD_SIZE = 256,
    MEMBERSHIP_MAD_SIZE = offsetof(struct path_mad, member) + sizeof(membership),
};

/* Queries that OpenSM has been given, oldest first. */
static struct {
    _Atomic uint64_t keys[WAITING_LIMIT]; /* any thread zeroes one when OpenSM answers it */
    _Atomic size_t first, end;            /* each modulo WAITING_LIMIT */
    struct waiting {
        struct query query;
        int64_t due;
        uint64_t opensm_answers; /* when it came */
    } items[WAITING_LIMIT];
} waiting;

static _Atomic uint64_t opensm_answers;
/* Equal to that while OpenSM is stalled, as one that has never served is. */
static uint64_t stalled_at_answers;
static struct bridge_report report = {.knows_joins = 1};
static int64_t report_due;
static _Thread_local bool is_receiver;

static void *next_symbol(void *_Atomic *cache, const char *name)
{
    if (!*cache)
        *cache = dlsym(RTLD_NEXT, name);
    return *cache;
}

#define NEXT(function)                                           \
    ({                                                           \
        static void *_Atomic cache;                              \
        (__typeof__(&(function)))next_symbol(&cache, #function); \
    })

/* libibumad's header was shorter before Linux 2.6.24. */
static bool knows_layout(void)
{
    return NEXT(umad_size) && NEXT(umad_size)() == sizeof(struct ib_user_mad);
}

static uint64_t key_of(const struct ib_user_mad *header)
{
    uint64_t transaction;
    memcpy(&transaction, header->data + offsetof(struct path_mad, transaction), sizeof transaction);
    return (transaction * 0x9e3779b97f4a7c15 + ((uint64_t)header->addr.lid << 1)) | 1;
}

static void count(uint64_t *counter, int64_t now)
{
    ++*counter;
    report_due = report_due ?: now + REPORT_DELAY_MS;
}

static bool answer_join(const struct path_table *table, const struct query *join, int64_t now,
                        struct path_mad *answer)
{
    const membership *known = leased_membership(&join->mad.member, now, &report.misreads);
    bool answered = known &&
                    join_answer(table, known, &join->mad, be16toh(join->from.lid), answer) &&
                    handing_add(join, known, opensm_answers, now);
    report.joins += answered;
    return answered;
}

/* From now on its group may be gone, whenever OpenSM gets to it. */
static void note_leave(const membership *left, int64_t now)
{
    membership *known = leased_membership(left, now, &report.misreads);
    if (known)
        known->scope_state &= ~JOIN_STATES;
    handing_cancel(left);
}

static bool send_answer(const struct query *query, int64_t now)
{
    const struct path_table *table = leased_table(now, &report.misreads);
    union {
        struct ib_user_mad header;
        uint8_t bytes[sizeof(struct ib_user_mad) + sizeof(struct path_mad)];
    } packet = {.bytes = {0}};
    struct path_mad answer;
    bool is_join = path_classify(&query->mad) == PATH_JOIN;
    if (!table || !(is_join ? answer_join(table, query, now, &answer)
                            : path_answer(table, &query->mad, be16toh(query->from.lid), &answer)))
        return false;
    packet.header.addr = (ib_mad_addr_t){.qpn = query->from.qpn,
                                         .qkey = htobe32(SA_QKEY),
                                         .lid = query->from.lid,
                                         .sl = query->from.sl,
                                         .pkey_index = query->from.pkey_index};
    memcpy(packet.bytes + sizeof packet.header, &answer, sizeof answer);
    return NEXT(umad_send)(query->fd, query->agent, &packet,
                           is_join ? MEMBERSHIP_MAD_SIZE : sizeof answer, 0, 0) == 0;
}

static bool bridge(const struct query *query, int64_t now)
{
    bool answered = send_answer(query, now);
    count(answered ? &report.answered : &report.unanswered, now);
    return answered;
}

/* Of two times, either of which may be zero for never. */
static int64_t sooner(int64_t a, int64_t b)
{
    return a && (!b || a < b) ? a : b;
}

/* Answers what has waited too long. Returns when there will be more to do, or zero. */
static int64_t tend(int64_t now)
{
    int64_t next = 0;
    for (; waiting.first != waiting.end; waiting.first++) {
        size_t slot = waiting.first % WAITING_LIMIT;
        const struct waiting *item = &waiting.items[slot];
        if (!waiting.keys[slot])
            continue;
        if (item->due > now && stalled_at_answers != opensm_answers) {
            next = item->due;
            break;
        }
        if (item->opensm_answers == opensm_answers)
            stalled_at_answers = item->opensm_answers;
        bridge(&item->query, now);
    }
    if (report_due && report_due <= now) {
        report_write(&report);
        report_due = 0;
    }
    return sooner(sooner(next, report_due), handing_due(opensm_answers, now));
}

static bool claim_receiver(void)
{
    static atomic_bool claimed;
    if (!is_receiver && !atomic_exchange(&claimed, true)) {
        is_receiver = true;
        report.pid = getpid();
        report.thread = (int32_t)syscall(SYS_gettid);
        report_write(&report);
    }
    return is_receiver;
}

/* True if OpenSM is not to see the MAD. */
static bool intercept(int fd, int agent, const struct ib_user_mad *header, int length)
{
    struct query query = {fd, agent, header->addr};
    if (length >= MAD_SIZE && !header->status) {
        sparing_note_received(header->data);
        if (traps_is_needless(header->data))
            return true;
    }
    if (length < (int)sizeof query.mad || header->status || header->addr.grh_present)
        return false;
    memcpy(&query.mad, header->data, sizeof query.mad);
    enum path_request request = path_classify(&query.mad);
    if (request == PATH_NOT_OURS || !claim_receiver())
        return false;
    int64_t now = bridge_clock_ms();
    if (request == PATH_PING) {
        send_answer(&query, now);
        return true;
    }
    if (request == PATH_LEAVE) {
        note_leave(&query.mad.member, now);
        return false;
    }
    if (stalled_at_answers == opensm_answers || waiting.end - waiting.first == WAITING_LIMIT)
        return bridge(&query, now);
    size_t slot = waiting.end % WAITING_LIMIT;
    waiting.items[slot] = (struct waiting){query, now + PATIENCE_MS, opensm_answers};
    waiting.keys[slot] = key_of(header);
    waiting.end++;
    return false;
}

static void announce(void)
{
    static atomic_bool announced;
    if (!announced && !atomic_exchange(&announced, true))
        report_write(&(struct bridge_report){.pid = getpid(), .knows_joins = 1});
}

/* Gives OpenSM a join that the bridge has answered, as if it had just come. Returns its agent, or
 * -1. */
static int hand_over(int fd, struct ib_user_mad *header, int *length, int64_t now)
{
    struct query join;
    if (!is_receiver || *length < MAD_SIZE || !handing_next(fd, opensm_answers, now, &join))
        return -1;
    *length = MAD_SIZE;
    *header = (struct ib_user_mad){
        .agent_id = join.agent, .length = sizeof *header + MAD_SIZE, .addr = join.from};
    memset(header->data, 0, MAD_SIZE);
    memcpy(header->data, &join.mad, sizeof join.mad);
    return join.agent;
}

EXPORTED int umad_recv(int portid, void *umad, int *length, int timeout_ms)
{
    if (!umad || !length || !knows_layout())
        return NEXT(umad_recv)(portid, umad, length, timeout_ms);
    announce();
    int64_t deadline = bridge_clock_ms() + timeout_ms;
    for (int room = *length;; *length = room) {
        int64_t now = bridge_clock_ms();
        int handed = hand_over(portid, umad, length, now);
        if (handed >= 0)
            return handed;
        int64_t chore = is_receiver ? tend(now) : 0;
        int64_t wait = timeout_ms <= 0 ? timeout_ms : deadline > now ? deadline - now : 1;
        bool cut_short = chore && (wait < 0 || chore - now < wait);
        int agent = NEXT(umad_recv)(portid, umad, length, (int)(cut_short ? chore - now : wait));
        if (agent < 0 ? !cut_short || agent != -ETIMEDOUT
                      : !intercept(portid, agent, umad, *length))
            return agent;
    }
}

static void note_answer(const struct ib_user_mad *header)
{
    uint64_t key = key_of(header);
    opensm_answers++;
    for (size_t i = waiting.first, end = waiting.end; i != end; i++) {
        uint64_t expected = key;
        if (waiting.keys[i % WAITING_LIMIT] == key &&
            atomic_compare_exchange_strong(&waiting.keys[i % WAITING_LIMIT], &expected, 0))
            return;
    }
}

EXPORTED int umad_send(int portid, int agentid, void *umad, int length, int timeout_ms, int retries)
{
    struct ib_user_mad *header = umad;
    if (!header || length < (int)offsetof(struct path_mad, attribute) || !knows_layout())
        return NEXT(umad_send)(portid, agentid, umad, length, timeout_ms, retries);
    struct path_mad mad = {0};
    membership member;
    memcpy(&mad, header->data, length < (int)sizeof mad ? (size_t)length : sizeof mad);
    if (path_is_sa_answer(&mad)) {
        note_answer(header);
        if (path_is_membership(&mad, &member))
            tell_of_join(&member);
        if (handing_takes_answer(&mad))
            return 0;
    } else if (length >= MAD_SIZE) {
        sparing_edit_sent(header->data);
        traps_note_sent(header->data);
    }
    return NEXT(umad_send)(portid, agentid, umad, length, timeout_ms, retries);
}
