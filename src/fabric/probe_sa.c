/* The SA, as our own port finds it. */
#include "probing.h"

#include "smwarden/fabric/sa.h"

enum {
    PATIENT_MS = 1000,
    EAGER_MS = 20,
    LONGEST_WAIT_MS = 20000,
    /* One is sent each second then, and newer kernels keep only 16 of an agent's requests open. */
    STEADY_WAIT_MS = 8000,
    /* An answer that takes longer ends a silence. */
    PROMPT_MS = 100,
};

struct sa_watch {
    struct prober *prober;
    unsigned queries;
    int64_t answer_came_at, unanswered_since;
};

static bool keeps_waiting(struct prober *prober)
{
    pthread_mutex_lock(&prober->lock);
    bool waiting = prober->sa_pace == SA_WAIT && !prober->stopping;
    pthread_mutex_unlock(&prober->lock);
    return waiting;
}

/* Short waits keep up with a change of pace; a long one now and then suits a slow SA. */
static bool ask(struct sa_watch *watch, const struct own_port *own, enum sa_pace pace)
{
    struct mad_port *port = watch->prober->port;
    bool patient = pace == SA_STEADY || pace == SA_WAIT;
    int wait = patient ? PATIENT_MS : pace == SA_EAGER ? EAGER_MS : ROUND_MS;
    if (++watch->queries % 25 == 0)
        wait = MAX(wait, 2 * ROUND_MS);
    /* As master we ask ourselves, whatever another SM may have written into our port. */
    uint32_t ticket =
        sa_probe_start(port, pace == SA_ONCE ? own->sm_lid : own->lid, own->sm_sl, own->lid,
                       pace == SA_WAIT ? LONGEST_WAIT_MS
                       : patient       ? STEADY_WAIT_MS
                                       : wait);
    enum mad_outcome outcome = sa_probe_wait(port, ticket, wait);
    while (outcome == MAD_PENDING && patient && keeps_waiting(watch->prober))
        outcome = sa_probe_wait(port, ticket, ROUND_MS);
    return outcome == MAD_ANSWERED;
}

static void record_answer(struct sa_watch *watch, int64_t asked_at)
{
    struct prober *prober = watch->prober;
    int64_t now = clock_ms(), since = watch->unanswered_since;
    pthread_mutex_lock(&prober->lock);
    prober->results.own.sa_answered_at = asked_at;
    /* It began somewhere between the last answer and the next query. */
    if (since && now - since > PROMPT_MS)
        prober->results.own.sa_silence =
            (struct span){(MAX(watch->answer_came_at, since - SA_PROBE_GAP_MS) + since) / 2, now};
    pthread_mutex_unlock(&prober->lock);
    watch->answer_came_at = now;
    watch->unanswered_since = 0;
}

void *watch_sa(void *context)
{
    struct prober *prober = context;
    struct sa_watch watch = {prober};
    unsigned hurries = 0;
    for (int64_t next = 0, asked_at = 0; prober_pause(prober, next, &hurries);) {
        pthread_mutex_lock(&prober->lock);
        struct own_port own = prober->results.own;
        enum sa_pace pace = prober->sa_pace;
        pthread_mutex_unlock(&prober->lock);
        int64_t now = clock_ms();
        int period = pace == SA_EAGER ? EAGER_MS : pace == SA_ONCE ? PATIENT_MS : SA_PROBE_GAP_MS;
        next = now + period;
        if (!own.lid || !own.sm_lid || own.link != LINK_UP ||
            (pace == SA_ONCE && own.sa_answered_at) ||
            (pace != SA_EAGER && now - asked_at < period / 2))
            continue;
        asked_at = now;
        bool serving = pace == SA_STEADY || pace == SA_WAIT;
        watch.unanswered_since = serving ? watch.unanswered_since ?: now : 0;
        if (!ask(&watch, &own, pace))
            continue;
        record_answer(&watch, now);
        if (pace == SA_EAGER)
            wakeup_signal(prober->changed);
    }
    return NULL;
}
