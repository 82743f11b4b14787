/* Many SMPs at once. A device's management queue is short and drops what does not fit, so speed
 * comes from asking several devices side by side. */
#include "exchange.h"

#include "smwarden/base/clock.h"

enum {
    WINDOW = 8,
    PER_DEVICE = 2,
    /* Finding that a queue is shorter costs timeouts, and a walk is many batches. */
    NARROW_FOR_MS = 10000,
    /* After so many SMPs in a row were lost for good, a device is taken to be gone. */
    LOSSES_OF_A_DEAD_DEVICE = 2,
};

/* Consecutive SMPs with one route. */
struct run {
    struct smp *next, *end; /* not sent yet */
    atomic_int *load;       /* of its device, from all batches */
    int losses;
};

struct request {
    struct smp *smp;
    struct run *run;
    int tries;
};

struct batch {
    struct mad_port *port;
    struct pace *pace;
    LIST(struct run) runs;
    size_t first_open;               /* the runs before it have been sent */
    struct request requests[WINDOW]; /* on the wire, oldest first */
    int flying;
};

static bool same_route(const struct route *a, const struct route *b)
{
    return a->hops == b->hops && memcmp(a->ports, b->ports, a->hops) == 0;
}

/* A device whose GUID is not known goes by its route. */
static atomic_int *load_of(struct batch *batch, const struct route *route)
{
    static const uint64_t golden_ratio = 0x9e3779b97f4a7c15;
    uint64_t guid = exchange_destination(batch->port, route, NULL), hash = guid * golden_ratio;
    for (int hop = 0; !guid && hop < route->hops; hop++)
        hash = (hash + route->ports[hop]) * golden_ratio;
    return &batch->pace->loads[hash >> (64 - PACE_HASH_BITS)];
}

static void divide_into_runs(struct batch *batch, struct smp *smps, size_t count)
{
    struct run *run = NULL;
    for (size_t i = 0; i < count; i++) {
        smps[i].outcome = MAD_LOST;
        if (!run || !same_route(&smps[i].route, &run->next->route)) {
            run = LIST_ADD(&batch->runs);
            *run = (struct run){.next = &smps[i], .load = load_of(batch, &smps[i].route)};
        }
        run->end = &smps[i + 1];
    }
}

static int timeout_of(const struct request *request)
{
    return SMP_PATIENCE_MS * MIN(request->tries, 2);
}

static void send_request(struct batch *batch, struct request request)
{
    request.tries++;
    smp_start(batch->port, request.smp, timeout_of(&request));
    batch->requests[batch->flying++] = request;
}

static bool take_place(atomic_int *load, int limit)
{
    for (int now = *load; now < limit;)
        if (atomic_compare_exchange_weak(load, &now, now + 1))
            return true;
    return false;
}

static void fill_window(struct batch *batch, bool leave_room)
{
    int limit = leave_room || clock_ms() < batch->pace->narrow_until ? 1 : PER_DEVICE;
    for (size_t i = batch->first_open; i < batch->runs.count && batch->flying < WINDOW; i++) {
        struct run *run = &batch->runs.items[i];
        while (run->next < run->end && batch->flying < WINDOW && take_place(run->load, limit))
            send_request(batch, (struct request){run->next++, run, 0});
        if (i == batch->first_open && run->next == run->end)
            batch->first_open++;
    }
}

/* Where other batches keep our devices busy, they are asked to leave room. */
static void find_work(struct batch *batch)
{
    fill_window(batch, batch->pace->waiting > 0);
    while (!batch->flying && batch->first_open < batch->runs.count) {
        batch->pace->waiting++;
        clock_sleep_ms(1);
        fill_window(batch, false);
        batch->pace->waiting--;
    }
}

static bool await_oldest(struct batch *batch)
{
    struct request oldest = batch->requests[0];
    struct run *run = oldest.run;
    bool answered = smp_wait(batch->port, oldest.smp, timeout_of(&oldest));
    memmove(batch->requests, batch->requests + 1, --batch->flying * sizeof oldest);
    if (is_settled(oldest.smp->outcome)) {
        run->losses = 0;
        /* Only a loss that a later try makes good can have been a full queue. */
        if (oldest.tries > 1)
            batch->pace->narrow_until = clock_ms() + NARROW_FOR_MS;
    } else if (oldest.tries < SMP_TRIES) {
        send_request(batch, oldest);
        return false;
    } else {
        oldest.smp->outcome = MAD_LOST;
        if (++run->losses == LOSSES_OF_A_DEAD_DEVICE)
            run->next = run->end;
    }
    --*run->load;
    return answered;
}

size_t smp_batch(struct mad_port *port, struct smp *smps, size_t count)
{
    struct batch batch = {.port = port, .pace = exchange_pace(port)};
    size_t answered = 0;
    divide_into_runs(&batch, smps, count);
    for (find_work(&batch); batch.flying; find_work(&batch))
        answered += await_oldest(&batch);
    free(batch.runs.items);
    return answered;
}
