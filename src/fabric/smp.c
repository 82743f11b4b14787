/* Directed-route SMPs: one at a time, repeated, and in batches. */
#include "exchange.h"

#include "smwarden/base/clock.h"

enum {
    PERMISSIVE_LID = 0xffff,
    PATIENCE_MS = 100,
    TRIES = 4,
    MAX_TRIES = 8,
    WIDEST_WINDOW = 8,
    /* Two steps lead to one SMP at a time, which leaves a last try that cannot overflow. */
    WINDOW_DIVISOR = 4,
    /* Finding the window costs timeouts, and a walk is thousands of batches. */
    NARROW_FOR_MS = 10000,
};

struct route route_extend(const struct route *route, int port)
{
    struct route longer = *route;
    if (longer.hops < ROUTE_MAX_HOPS)
        longer.ports[longer.hops++] = port;
    return longer;
}

void smp_start(struct mad_port *port, struct smp *smp, int timeout_ms)
{
    struct packet packet;
    uint8_t *mad = exchange_begin(port, &packet, IB_SMI_DIRECT_CLASS,
                                  smp->set ? IB_MAD_METHOD_SET : IB_MAD_METHOD_GET, smp->attribute);
    uint8_t path[ROUTE_MAX_HOPS + 1] = {0};
    memcpy(path + 1, smp->route.ports, smp->route.hops);
    mad_set_field(mad, 0, IB_MAD_ATTRMOD_F, smp->modifier);
    mad_set_field(mad, 0, IB_DRSMP_HOPCNT_F, smp->route.hops);
    mad_set_field(mad, 0, IB_DRSMP_DRSLID_F, PERMISSIVE_LID);
    mad_set_field(mad, 0, IB_DRSMP_DRDLID_F, PERMISSIVE_LID);
    mad_set_array(mad, 0, IB_DRSMP_PATH_F, path);
    if (smp->set)
        memcpy(mad + IB_SMP_DATA_OFFS, smp->data, SMP_DATA_SIZE);
    umad_set_addr(&packet, PERMISSIVE_LID, 0, 0, 0);
    smp->ticket = exchange_send(port, &packet, timeout_ms);
    smp->outcome = MAD_PENDING;
}

bool smp_wait(struct mad_port *port, struct smp *smp, int wait_ms)
{
    if (smp->outcome == MAD_PENDING)
        smp->outcome = exchange_await(port, &smp->ticket, 1, wait_ms, smp->data);
    return smp->outcome == MAD_ANSWERED;
}

bool smp_try(struct mad_port *port, struct smp *smp, int tries, int patience_ms)
{
    uint32_t tickets[MAX_TRIES];
    tries = MIN(tries, MAX_TRIES);
    for (int sent = 0; sent < tries; sent++) {
        smp_start(port, smp, (tries - sent) * patience_ms);
        tickets[sent] = smp->ticket;
        smp->outcome = exchange_await(port, tickets, sent + 1, patience_ms, smp->data);
        if (is_settled(smp->outcome))
            return smp->outcome == MAD_ANSWERED;
    }
    smp->outcome = MAD_LOST;
    return false;
}

bool smp_call(struct mad_port *port, struct smp *smp)
{
    return smp_try(port, smp, TRIES, PATIENCE_MS);
}

/* The SMPs of a batch that are under way, oldest first. The first `flying` are on the wire, and
 * the others wait for room in the window. */
struct batch {
    struct mad_port *port;
    struct smp *smps;
    struct errand {
        size_t index;
        int tries;
    } errands[WIDEST_WINDOW];
    int count, flying, window;
};

static int timeout_of(const struct errand *errand)
{
    return PATIENCE_MS * MIN(errand->tries, 2);
}

static void fill_window(struct batch *batch)
{
    for (; batch->flying < MIN(batch->count, batch->window); batch->flying++) {
        struct errand *errand = &batch->errands[batch->flying];
        errand->tries++;
        smp_start(batch->port, &batch->smps[errand->index], timeout_of(errand));
    }
}

static void narrow(struct batch *batch)
{
    struct pace *pace = exchange_pace(batch->port);
    pace->window = batch->window = MAX(batch->window / WINDOW_DIVISOR, 1);
    pace->until = clock_ms() + NARROW_FOR_MS;
}

/* Only a loss that a later try makes good was a full queue. Dead targets are best waited for side
 * by side. */
static bool await_oldest(struct batch *batch)
{
    struct errand oldest = batch->errands[0];
    struct smp *smp = &batch->smps[oldest.index];
    bool answered = smp_wait(batch->port, smp, timeout_of(&oldest));
    batch->flying--;
    memmove(batch->errands, batch->errands + 1, --batch->count * sizeof oldest);
    if (is_settled(smp->outcome)) {
        if (oldest.tries > 1)
            narrow(batch);
    } else if (oldest.tries < TRIES) {
        batch->errands[batch->count++] = oldest;
    } else {
        smp->outcome = MAD_LOST;
        batch->window = WIDEST_WINDOW;
    }
    return answered;
}

size_t smp_batch(struct mad_port *port, struct smp *smps, size_t count)
{
    const struct pace *pace = exchange_pace(port);
    struct batch batch = {.port = port,
                          .smps = smps,
                          .window = clock_ms() < pace->until ? pace->window : WIDEST_WINDOW};
    size_t answered = 0;
    for (size_t next = 0; next < count || batch.count;) {
        while (next < count && batch.count < batch.window)
            batch.errands[batch.count++] = (struct errand){.index = next++};
        fill_window(&batch);
        answered += await_oldest(&batch);
    }
    return answered;
}
