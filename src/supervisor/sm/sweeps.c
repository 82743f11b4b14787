/* Turns what our OpenSM logs into a summary and the node's events. A thread reads the file. */
#include "state.h"

#include <signal.h>

enum {
    NOTE_GAP_MS = 10000
};

struct reading {
    struct sm *sm;
    struct opensm_log *log;
    size_t size_limit; /* zero unless it may be rotated */
    opensm_events_t events;
    bool more, rotated;
};

static void note_sweep(struct sm *sm, bool failed)
{
    const struct node *node = sm->node;
    struct log_summary *logged = &sm->logged;
    int64_t now = clock_ms();
    /* The first sweep has a timeline, and a storm of later ones must not flush the journal. */
    bool worth_noting = failed != logged->failed ||
                        (logged->ended_at > logged->master_at && now - sm->noted_at > NOTE_GAP_MS);
    logged->ended_at = now;
    logged->failed = failed;
    logged->sweeps++;
    logged->failed_sweeps += failed;
    if (!worth_noting)
        return;
    sm->noted_at = now;
    if (failed)
        journal_add(node->journal, LOG_WARNING, "sweep", NULL,
                    "ended with errors, and OpenSM will try again; the last was: %s",
                    logged->last_error);
    else
        journal_add(node->journal, LOG_INFO, "sweep", NULL, "a heavy sweep ended, routed by %s",
                    logged->engine);
}

bool sweeps_is_replay(const struct sm *sm, const struct opensm_event *event)
{
    return text_equal(event->text, "file") && !sm_replay_obstacle(sm);
}

/* What still holds, however long ago it was logged. */
static void learn(struct sm *sm, const struct opensm_event *event)
{
    if (event->kind == OPENSM_ROUTED && !sweeps_is_replay(sm, event))
        TEXT_COPY(sm->logged.engine, event->text);
    complaints_learn(sm, event);
    sm->logged.logs_sweeps |= event->kind == OPENSM_SUBNET_UP || event->kind == OPENSM_SWEEP_FAILED;
}

static void take(struct sm *sm, const struct opensm_event *event)
{
    struct log_summary *logged = &sm->logged;
    learn(sm, event);
    logged->logged_at = clock_ms();
    if (event->kind == OPENSM_ERROR) {
        logged->errors++;
        TEXT_COPY(logged->last_error, event->text);
        if (event->complaint == COMPLAINT_UNROUTED) {
            logged->unrouted_at = logged->logged_at;
            node_announce(sm->node, NODE_WANTS_WALK); /* as the end of any other sweep does */
        }
        /* With no console to count requests by, each SMP that it gives up on shows progress. */
        if (!effective_has_console(sm->node) && strstr(event->text, "ERR 3113"))
            sm->sweeping_at = logged->logged_at;
        return;
    }
    bool keeping = sm->keeping;
    sm->keeping = event->kind == OPENSM_KEEPING;
    if (sm->keeping)
        return;
    if (event->kind == OPENSM_ROUTED || event->kind == OPENSM_CACHED) {
        logged->kept = keeping || event->kind == OPENSM_CACHED;
        sm->node->routed_at = logged->routed_at = clock_ms();
        logged->replayed = sweeps_is_replay(sm, event);
        node_announce(sm->node, NODE_ROUTED);
    } else if (event->kind != OPENSM_STATE) {
        note_sweep(sm, event->kind == OPENSM_SWEEP_FAILED);
        sm->node->swept_at = clock_ms();
        node_announce(sm->node, NODE_SWEPT);
    } else {
        if (event->state == SM_MASTER)
            logged->master_at = clock_ms();
        else
            logged->discovering_at = event->state == SM_DISCOVERING ? clock_ms() : 0;
        node_announce(sm->node, NODE_SM_STATE);
    }
    node_nudge(sm->node);
}

static void read_log(void *context)
{
    struct reading *reading = context;
    reading->more = opensm_log_read(reading->log, &reading->events);
    reading->rotated = reading->size_limit && opensm_log_rotate(reading->log, reading->size_limit);
}

static void log_read(void *context)
{
    AUTO_FREE struct reading *reading = context;
    AUTO_FREE struct opensm_event *events = reading->events.items;
    struct sm *sm = reading->sm;
    if (reading->log != sm->log) {
        opensm_log_free(reading->log);
        return;
    }
    sm->lent_log = NULL;
    if (sm->node->stopping)
        return;
    for (size_t i = 0; i < reading->events.count; i++)
        take(sm, &events[i]);
    if (reading->rotated && sm->node->state->sm.state != SM_STOPPED)
        sm_signal(sm, SIGUSR1);
    if (reading->more)
        sweeps_poll(sm, false);
    else
        sd_event_source_set_enabled(sm->log_source, SD_EVENT_ONESHOT);
}

void sweeps_poll(struct sm *sm, bool may_rotate)
{
    sm->rotation_due |= may_rotate;
    if (sm->lent_log)
        return;
    size_t limit = (size_t)sm->node->config->opensm.log_limit_mb << 20;
    struct reading reading = {sm, sm->log, .size_limit = sm->rotation_due ? limit : 0};
    sm->lent_log = sm->log;
    sm->rotation_due = false;
    loop_offload(sm->node->loop, read_log, log_read, xmemdup(&reading, sizeof reading));
}

static int on_written(sd_event_source *source, int fd, uint32_t events, void *sm)
{
    sweeps_poll(sm, false);
    return 0;
}

void sweeps_follow(struct sm *sm, struct opensm_log *log)
{
    sm->log_source = sd_event_source_disable_unref(sm->log_source);
    if (!sm->lent_log)
        opensm_log_free(sm->log);
    sm->log = log;
    sm->lent_log = NULL;
    sm->logged.logs_sweeps = sm->rotation_due = false;
    if (opensm_log_fd(log) < 0)
        return;
    sm->log_source = loop_watch(sm->node->loop, opensm_log_fd(log), on_written, sm);
    sd_event_source_set_enabled(sm->log_source, SD_EVENT_ONESHOT);
}

void sweeps_catch_up(struct sm *sm, const char *path, const char *prefix)
{
    opensm_events_t events = {0};
    sweeps_follow(sm, opensm_log_open(path, prefix, true));
    while (opensm_log_read(sm->log, &events))
        continue;
    LIST_EACH(event, &events)
        learn(sm, event);
    free(events.items);
}
