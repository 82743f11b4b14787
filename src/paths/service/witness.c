/* Asks, as a host would, whether an armed bridge answers at the hosts' SM LID. Only what is seen so
 * is taken off the gap. */
#include "state.h"

#include "smwarden/fabric/sa.h"

enum {
    PERIOD_MS = 100
};

struct witness {
    struct mad_port *port;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    bool stopping;
    uint16_t lid;
    int sl;
    int64_t lid_at; /* since when hosts hold it, if that is known */
    struct bridged bridged;
};

static void begin_span(struct bridged *bridged, int64_t from)
{
    if (bridged->spans[0].to == INT64_MAX)
        return;
    memmove(bridged->spans + 1, bridged->spans, sizeof bridged->spans - sizeof *bridged->spans);
    bridged->spans[0] = (struct span){MAX(from, bridged->spans[0].to), INT64_MAX};
}

static void end_span(struct bridged *bridged, int64_t to)
{
    bridged->spans[0].to = MIN(bridged->spans[0].to, to);
}

static void *watch(void *context)
{
    struct witness *witness = context;
    int64_t answered_at = 0;
    pthread_mutex_lock(&witness->lock);
    while (!witness->stopping) {
        uint16_t lid = witness->lid;
        int sl = witness->sl;
        int64_t now = clock_ms(), since = witness->lid_at ?: now;
        witness->lid_at = 0;
        pthread_mutex_unlock(&witness->lock);
        bool answered = lid && sa_ping(witness->port, lid, sl, PERIOD_MS) == MAD_ANSWERED;
        pthread_mutex_lock(&witness->lock);
        if (!answered || now - answered_at > STALL_MS)
            end_span(&witness->bridged, answered_at + PERIOD_MS / 2);
        if (answered) {
            begin_span(&witness->bridged, since);
            answered_at = now;
        }
        if (witness->lid == lid && !witness->stopping)
            cond_wait_until(&witness->changed, &witness->lock, now + PERIOD_MS);
    }
    end_span(&witness->bridged, answered_at + PERIOD_MS / 2);
    pthread_mutex_unlock(&witness->lock);
    return NULL;
}

static void join(void *witness)
{
    pthread_join(((struct witness *)witness)->thread, NULL);
}

static void dismiss(struct paths *paths)
{
    struct witness *witness = paths->witness;
    pthread_mutex_lock(&witness->lock);
    witness->stopping = true;
    pthread_cond_signal(&witness->changed);
    pthread_mutex_unlock(&witness->lock);
    end_span(&paths->node->bridged, clock_ms());
    loop_offload(paths->node->loop, join, free, witness);
    paths->witness = NULL;
}

void witness_step(struct paths *paths)
{
    struct node *node = paths->node;
    if (paths->witness && (!paths_enabled(node) || node->stopping))
        dismiss(paths);
    if (!paths_enabled(node) || node->stopping)
        return;
    if (!paths->witness) {
        paths->witness = xcalloc(1, sizeof *paths->witness);
        *paths->witness = (struct witness){node->port, .lock = PTHREAD_MUTEX_INITIALIZER,
                                           .changed = PTHREAD_COND_INITIALIZER};
        paths->witness->thread = thread_start(watch, paths->witness);
    }
    struct witness *witness = paths->witness;
    /* A bridge that is not armed passes the question on to OpenSM. */
    uint16_t lid = paths->trust.held.blob ? paths->pointing.hosts_lid : 0;
    pthread_mutex_lock(&witness->lock);
    if (witness->lid != lid) {
        witness->lid_at = paths->pointing.hosts_lid_at;
        pthread_cond_signal(&witness->changed);
    }
    paths->pointing.hosts_lid_at = 0;
    witness->lid = lid;
    witness->sl = node->own->sm_sl;
    node->bridged = witness->bridged;
    pthread_mutex_unlock(&witness->lock);
}
