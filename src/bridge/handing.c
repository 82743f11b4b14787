/* A host that has had an answer does not ask again, so each join that the bridge answers is kept,
 * and given to OpenSM once that serves. They go in batches, so that its queue stays short. */
#include "inside.h"

#include <endian.h>
#include <stdatomic.h>
#include <stdlib.h>

/* The upper half of their transaction ids. Linux numbers its agents from zero there. */
#define HANDED 0x736d776a

enum {
    BATCH = 64,
    QUEUE_LIMIT = 1 << 19,
    IDLE_POLL_MS = 20,
    BATCH_RETRY_MS = 2000,
    /* By then the takeover has come to nothing, and the hosts have joined elsewhere. */
    FORGOTTEN_AFTER_MS = 600000,
};

struct kept_join {
    struct query query;
    uint16_t mlid; /* that the host was given; zero once it has left */
    uint64_t answers;
    int64_t at;
};

static struct {
    struct kept_join *items;
    size_t first, end, capacity;
} queue;

/* The first `size` of the queue. */
static struct {
    size_t size;
    uint64_t unsent, answers; /* a bit for each; how many OpenSM had answered when they went */
    int64_t sent_at;
    _Atomic uint64_t unanswered;
    _Atomic uint32_t number;
    _Atomic uint16_t mlids[BATCH];
} batch;

bool handing_add(const struct query *join, const membership *answer, uint64_t answers, int64_t now)
{
    if (queue.end == queue.capacity) {
        size_t capacity = queue.capacity ? 2 * queue.capacity : BATCH;
        void *items =
            capacity <= QUEUE_LIMIT ? realloc(queue.items, capacity * sizeof *queue.items) : NULL;
        if (!items)
            return false;
        queue.items = items;
        queue.capacity = capacity;
    }
    queue.items[queue.end++] = (struct kept_join){*join, answer->mlid, answers, now};
    return true;
}

void handing_cancel(const membership *left)
{
    for (size_t i = queue.first; i < queue.end; i++)
        if (membership_compare(&queue.items[i].query.mad.member, left) == 0)
            queue.items[i].mlid = 0;
}

static void end_batch(void)
{
    queue.first += batch.size;
    batch.size = 0;
    if (queue.first < queue.end)
        return;
    free(queue.items);
    queue = (__typeof__(queue)){0};
}

static void begin_batch(uint64_t answers)
{
    const struct kept_join *next = queue.items + queue.first;
    batch.number++;
    for (; batch.size < BATCH && queue.first + batch.size < queue.end && next->answers != answers;
         next++) {
        batch.mlids[batch.size] = next->mlid;
        batch.unsent |= UINT64_C(1) << batch.size++;
    }
    batch.unanswered = batch.unsent;
}

bool handing_next(int fd, uint64_t answers, int64_t now, struct query *join)
{
    if (batch.size && !batch.unsent && !batch.unanswered)
        end_batch();
    if (queue.first == queue.end || queue.items[queue.first].query.fd != fd)
        return false;
    if (!batch.size)
        begin_batch(answers);
    else if (!batch.unsent && now - batch.sent_at > BATCH_RETRY_MS && answers != batch.answers)
        batch.unsent = batch.unanswered;
    while (batch.unsent) {
        int index = __builtin_ctzll(batch.unsent);
        const struct kept_join *kept = &queue.items[queue.first + index];
        batch.unsent &= batch.unsent - 1;
        batch.sent_at = now;
        batch.answers = answers;
        if (kept->mlid && now - kept->at < FORGOTTEN_AFTER_MS) {
            *join = kept->query;
            join->mad.transaction =
                htobe64((uint64_t)HANDED << 32 | (uint32_t)(batch.number * BATCH + index));
            return true;
        }
        batch.unanswered &= ~(UINT64_C(1) << index);
    }
    return false;
}

int64_t handing_due(uint64_t answers, int64_t now)
{
    if (queue.first == queue.end)
        return 0;
    bool flowing = batch.size ? now - batch.sent_at < IDLE_POLL_MS
                              : queue.items[queue.first].answers != answers;
    return now + (flowing ? 1 : IDLE_POLL_MS);
}

bool handing_takes_answer(const struct path_mad *answer)
{
    uint64_t transaction = be64toh(answer->transaction);
    uint32_t index = (uint32_t)transaction % BATCH;
    if (transaction >> 32 != HANDED)
        return false;
    if ((uint32_t)transaction - index != batch.number * BATCH)
        return true;
    if (answer->status || answer->member.mlid != batch.mlids[index])
        owe_reregistration(); /* the host holds an answer that is no longer true */
    batch.unanswered &= ~(UINT64_C(1) << index);
    return true;
}
