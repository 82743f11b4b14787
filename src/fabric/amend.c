#include "smwarden/fabric/amend.h"

#include "smwarden/base/clock.h"

enum {
    /* SMPs have no flow control, and a switch buffers few of them. */
    WINDOW = 8,
    /* A dead port holds up the window, so the first pass is impatient. */
    FIRST_PATIENCE_MS = 25,
    LAST_PATIENCE_MS = 100,
    /* Shorter than the silence after which another member may take over. */
    PERMIT_MS = 400,
    PERMIT_POLL_MS = 10,
};

typedef LIST(size_t) indexes;

struct flight {
    size_t index;
    int64_t sent_at;
    struct smp smp;
};

struct pass {
    const struct amending *amending;
    int patience;
    struct flight flights[WINDOW]; /* oldest first */
    size_t flying;
    indexes missed;
    struct amended *result;
};

void permit_renew(struct permit *permit)
{
    permit->until = clock_ms() + PERMIT_MS;
}

static bool holds(const struct permit *permit)
{
    return !permit->revoked && clock_ms() < permit->until;
}

static bool await_permit(const struct permit *permit)
{
    while (!permit->revoked && !holds(permit))
        clock_sleep_ms(PERMIT_POLL_MS);
    return !permit->revoked;
}

static void send_smp(struct pass *pass, size_t index, struct smp smp)
{
    smp_start(pass->amending->port, &smp, pass->patience);
    pass->flights[pass->flying++] = (struct flight){index, clock_ms(), smp};
}

/* A Set writes the whole attribute, so it must not rest on an old reading. */
static void await_oldest(struct pass *pass)
{
    const struct amending *amending = pass->amending;
    struct flight oldest = pass->flights[0];
    struct smp set;
    memmove(pass->flights, pass->flights + 1, --pass->flying * sizeof oldest);
    bool answered = smp_wait(amending->port, &oldest.smp, pass->patience);
    if (answered &&
        (oldest.smp.set || !amending->edit(amending->context, oldest.index, &oldest.smp, &set))) {
        pass->result->changed += oldest.smp.set;
        pass->result->last_at = clock_ms();
    } else if (answered && holds(amending->permit) && clock_ms() - oldest.sent_at < PERMIT_MS) {
        set.set = true;
        send_smp(pass, oldest.index, set);
    } else {
        *LIST_ADD(&pass->missed) = oldest.index;
    }
}

static void run_pass(struct pass *pass, const struct smp *gets, const indexes *wanted)
{
    const struct amending *amending = pass->amending;
    LIST_EACH(index, wanted) {
        while (pass->flying == WINDOW || (pass->flying && !holds(amending->permit)))
            await_oldest(pass);
        if (await_permit(amending->permit))
            send_smp(pass, *index, gets[*index]);
        else
            *LIST_ADD(&pass->missed) = *index;
        if (amending->pause_ms && !amending->permit->revoked)
            clock_sleep_ms(amending->pause_ms);
    }
    while (pass->flying)
        await_oldest(pass);
}

/* It ends when a patient pass, with leave to write throughout, reaches none. */
void smp_amend(const struct amending *amending, const struct smp *gets, size_t count,
               struct amended *result)
{
    struct pass pass = {amending, FIRST_PATIENCE_MS, .result = result};
    indexes wanted = {0};
    for (size_t i = 0; i < count; i++)
        *LIST_ADD(&wanted) = i;
    for (bool hopeless = false; wanted.count && !hopeless && !amending->permit->revoked;
         pass.patience = LAST_PATIENCE_MS) {
        pass.missed = (indexes){0};
        run_pass(&pass, gets, &wanted);
        hopeless = pass.patience == LAST_PATIENCE_MS && pass.missed.count == wanted.count &&
                   holds(amending->permit);
        free(wanted.items);
        wanted = pass.missed;
    }
    result->silent += wanted.count;
    free(wanted.items);
}
