/* Asks, as a host would, whether an armed bridge answers at the hosts' SM LID. Only what is seen so
 * is taken off the gap. */
#include "state.h"

#include "smwarden/fabric/sa.h"

enum {
    PERIOD_MS = 100
};

struct probe {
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
    struct probe *probe = context;
    int64_t answered_at = 0;
    pthread_mutex_lock(&probe->lock);
    while (!probe->stopping) {
        uint16_t lid = probe->lid;
        int sl = probe->sl;
        int64_t now = clock_ms(), since = probe->lid_at ?: now;
        probe->lid_at = 0;
        pthread_mutex_unlock(&probe->lock);
        bool answered = lid && sa_ping(probe->port, lid, sl, PERIOD_MS) == MAD_ANSWERED;
        pthread_mutex_lock(&probe->lock);
        if (!answered || now - answered_at > STALL_MS)
            end_span(&probe->bridged, answered_at + PERIOD_MS / 2);
        if (answered) {
            begin_span(&probe->bridged, since);
            answered_at = now;
        }
        if (probe->lid == lid && !probe->stopping)
            cond_wait_until(&probe->changed, &probe->lock, now + PERIOD_MS);
    }
    end_span(&probe->bridged, answered_at + PERIOD_MS / 2);
    pthread_mutex_unlock(&probe->lock);
    return NULL;
}

static void join(void *probe)
{
    pthread_join(((struct probe *)probe)->thread, NULL);
}

static void dismiss(struct paths *paths)
{
    struct probe *probe = paths->probe;
    pthread_mutex_lock(&probe->lock);
    probe->stopping = true;
    pthread_cond_signal(&probe->changed);
    pthread_mutex_unlock(&probe->lock);
    end_span(&paths->node->news->bridged, clock_ms());
    loop_offload(paths->node->loop, join, free, probe);
    paths->probe = NULL;
}

void probe_step(struct paths *paths)
{
    const struct node *node = paths->node;
    if (paths->probe && (!paths_enabled(node) || node->stopping))
        dismiss(paths);
    if (!paths_enabled(node) || node->stopping)
        return;
    if (!paths->probe) {
        paths->probe = xcalloc(1, sizeof *paths->probe);
        *paths->probe = (struct probe){node->port, .lock = PTHREAD_MUTEX_INITIALIZER,
                                       .changed = PTHREAD_COND_INITIALIZER};
        paths->probe->thread = thread_start(watch, paths->probe);
    }
    struct probe *probe = paths->probe;
    /* A bridge that is not armed passes the question on to OpenSM. */
    uint16_t lid = paths->held ? paths->pointing.hosts_lid : 0;
    pthread_mutex_lock(&probe->lock);
    if (probe->lid != lid) {
        probe->lid_at = paths->pointing.hosts_lid_at;
        pthread_cond_signal(&probe->changed);
    }
    paths->pointing.hosts_lid_at = 0;
    probe->lid = lid;
    probe->sl = node->own->sm_sl;
    node->news->bridged = probe->bridged;
    pthread_mutex_unlock(&probe->lock);
}
