/* Our OpenSM: starting it, configuring it, and turning what it does into evidence. */
#include "parts.h"

#include "smwarden/base/file.h"
#include "smwarden/opensm/log.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

enum {
    CPU_SAMPLE_MS = 250,
    /* Answering probes takes a hundredth of this. */
    BUSY_PERCENT = 3,
    CONF_LIMIT = 8 << 20,
    SWEEP_NOTE_GAP_MS = 10000,
};

struct sm {
    struct opensm_process *process;
    struct opensm_log *log;
    char *log_path, *restart_path;
    struct buf conf;           /* the effective opensm.conf, as last written */
    struct buf restart_reason; /* also in a file, for the next supervisor */
    int priority;              /* in that file */
    bool settled, files_stale;
    int64_t changed_at; /* when the process last started or ended */
    int64_t sampled_at, cpu_us, sweep_noted_at;
};

static void note_sweep(struct node *node, bool failed)
{
    struct sweep_marks *marks = &node->marks;
    struct sm *sm = node->parts->sm;
    int64_t now = clock_ms();
    /* The first sweep has a timeline, and a storm of later ones must not flush the journal. */
    bool worth_noting = failed != marks->failed || (marks->ended_at > marks->master_at &&
                                                    now - sm->sweep_noted_at > SWEEP_NOTE_GAP_MS);
    marks->ended_at = now;
    marks->failed = failed;
    marks->sweeps++;
    marks->failed_sweeps += failed;
    if (!worth_noting)
        return;
    sm->sweep_noted_at = now;
    if (failed)
        journal_add(node->journal, LOG_WARNING, "sweep", NULL,
                    "ended with errors, and OpenSM will try again; the last was: %s",
                    marks->last_error);
    else
        journal_add(node->journal, LOG_INFO, "sweep", NULL, "a heavy sweep ended, routed by %s",
                    marks->engine);
}

static void on_log_event(const struct opensm_event *event, void *context)
{
    struct node *node = context;
    struct sweep_marks *marks = &node->marks;
    bool replayed = event->kind == OPENSM_ROUTED && text_equal(event->text, "file") &&
                    !effective_replay_obstacle(node);
    if (event->kind == OPENSM_ROUTED && !replayed)
        TEXT_COPY(marks->engine, event->text);
    if (event->old || node->parts->stopping)
        return;
    if (event->kind == OPENSM_ERROR) {
        marks->errors++;
        TEXT_COPY(marks->last_error, event->text);
        return;
    }
    prober_hurry(node->prober);
    if (event->kind == OPENSM_ROUTED) {
        marks->routed_at = clock_ms();
        marks->replayed = replayed;
        node_announce(node, NODE_ROUTED);
    } else if (event->kind != OPENSM_STATE) {
        note_sweep(node, event->kind == OPENSM_SWEEP_FAILED);
        node_announce(node, NODE_SWEPT);
    } else if (event->state == SM_MASTER) {
        marks->master_at = clock_ms();
    } else {
        marks->discovering_at = event->state == SM_DISCOVERING ? clock_ms() : 0;
    }
    node_nudge(node);
}

static void on_exit_of_opensm(const char *how, void *context)
{
    struct node *node = context;
    struct sm *sm = node->parts->sm;
    bool wanted = node->core.report.stopped_by != CAUSE_EXITED;
    sm->changed_at = clock_ms();
    opensm_log_poll(sm->log);
    if (!wanted)
        snprintf(node->opensm_failure, sizeof node->opensm_failure, "OpenSM %s", how);
    journal_add(node->journal, wanted ? LOG_INFO : LOG_WARNING, "exit", NULL, "OpenSM %s", how);
    node_nudge(node);
}

static void follow_log(struct node *node, const char *path, bool catch_up)
{
    struct sm *sm = node->parts->sm;
    char *copy = xstrdup(path);
    opensm_log_free(sm->log);
    free(sm->log_path);
    sm->log_path = copy;
    sm->log = opensm_log_follow(node->loop, copy, catch_up, on_log_event, node);
}

void sm_open(struct node *node)
{
    const struct config *config = node->config;
    struct sm *sm = node->parts->sm = xcalloc(1, sizeof *sm);
    sm->process = opensm_process_new(node->loop, config->run_dir, on_exit_of_opensm, node);
    sm->restart_path = xasprintf("%s/opensm.restart", config->run_dir);
    sm->priority = config->members.items[node->self].priority;
    node->opensm_version = opensm_version(config->opensm.binary);
    if (config->mode == CONFIG_OBSERVE) {
        const char *theirs = opensm_options_get(&node->site_options, "log_file");
        follow_log(node, theirs ? theirs : config->opensm.log, true);
        return;
    }
    if (!opensm_process_adopt(sm->process))
        return;
    AUTO_OPTIONS struct opensm_options running = {0};
    file_read(opensm_process_conf_path(sm->process), CONF_LIMIT, &sm->conf, NULL);
    file_read(sm->restart_path, 256, &sm->restart_reason, NULL);
    opensm_options_parse(&running, buf_text(&sm->conf));
    sm->priority = (int)opensm_options_number(&running, "sm_priority", sm->priority);
    const char *log = opensm_options_get(&running, "log_file");
    follow_log(node, log ? log : config->opensm.log, true);
    journal_add(node->journal, LOG_INFO, "adopt", NULL, "OpenSM, pid %d, is running already",
                sm_pid(node));
}

static void check_restart(struct node *node, const struct buf *conf)
{
    struct sm *sm = node->parts->sm;
    AUTO_OPTIONS struct opensm_options before = {0}, after = {0};
    opensm_options_parse(&before, buf_text(&sm->conf));
    opensm_options_parse(&after, buf_text(conf));
    const char *option = opensm_needs_restart(&before, &after);
    if (!option || sm->restart_reason.size)
        return;
    buf_printf(&sm->restart_reason, "%.64s", option);
    file_write_volatile(sm->restart_path, sm->restart_reason.data, sm->restart_reason.size, 0600,
                        NULL);
    journal_add(node->journal, LOG_INFO, "config", NULL, "OpenSM needs a restart for %s", option);
}

/* Sets `*changed` if OpenSM would now read something else. */
static bool write_conf(struct node *node, bool *changed, struct error *error)
{
    struct sm *sm = node->parts->sm;
    AUTO_BUF struct buf conf = {0};
    effective_render(node, &(struct effective){sm->priority, sm->log_path}, &conf);
    const char *path = opensm_process_conf_path(sm->process);
    if (text_equal(conf.data, sm->conf.data) && file_exists(path))
        return true;
    if (!file_write_volatile(path, conf.data, conf.size, 0600, error))
        return false;
    *changed |= !text_equal(conf.data, sm->conf.data);
    if (sm_pid(node) && sm->conf.size)
        check_restart(node, &conf);
    buf_truncate(&sm->conf, 0);
    buf_add(&sm->conf, conf.data, conf.size);
    return true;
}

void node_refresh_opensm(struct node *node)
{
    struct sm *sm = node->parts->sm;
    if (!sm || !sm->settled || !node->parts->site_usable || node->config->mode == CONFIG_OBSERVE)
        return;
    struct error error;
    bool changed = false, was_stale = sm->files_stale;
    sm->files_stale = !effective_write_files(node, &changed, &error) ||
                      (sm_pid(node) && !write_conf(node, &changed, &error));
    if (sm->files_stale && !was_stale)
        journal_add(node->journal, LOG_ERR, "config", NULL, "OpenSM's files are not up to date: %s",
                    error.text);
    if (changed && !sm->files_stale)
        sm_signal(node, SIGHUP);
}

void sm_settle(struct node *node)
{
    node->parts->sm->settled = true;
    node_refresh_opensm(node);
}

/* OpenSM does not start without its log. */
static void choose_log(struct node *node)
{
    const char *wanted = node->config->opensm.log;
    dir_create_for(wanted, 0755, NULL);
    AUTO_CLOSE int fd = open(wanted, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NONBLOCK, 0600);
    if (fd < 0)
        journal_add(node->journal, LOG_WARNING, "disk", NULL,
                    "cannot open %s: %m; OpenSM logs to run_dir instead", wanted);
    AUTO_FREE char *fallback = xasprintf("%s/opensm.log", node->config->run_dir);
    follow_log(node, fd >= 0 ? wanted : fallback, false);
}

bool sm_start(struct node *node, int priority)
{
    struct sm *sm = node->parts->sm;
    const struct config *config = node->config;
    struct error error;
    bool changed = false;
    if (sm_pid(node))
        return false;
    sm->priority = priority;
    choose_log(node);
    cache_prepare(node);
    node_refresh_opensm(node);
    buf_free(&sm->restart_reason);
    unlink(sm->restart_path);
    sm->changed_at = clock_ms();
    node->marks.discovering_at = node->marks.master_at = node->marks.routed_at =
        node->marks.ended_at = 0;
    if (write_conf(node, &changed, &error) &&
        opensm_process_start(sm->process, config->opensm.binary, mad_port_guid(node->port),
                             config->state_dir, &error))
        return true;
    TEXT_COPY(node->opensm_failure, error.text);
    journal_add(node->journal, LOG_ERR, "start", NULL, "%s", error.text);
    return false;
}

bool sm_set_priority(struct node *node, int priority)
{
    struct sm *sm = node->parts->sm;
    bool changed = false;
    sm->priority = priority;
    /* The file must agree, or a later sweep could undo the console. */
    write_conf(node, &changed, NULL);
    AUTO_FREE char *command = xasprintf("priority %d", priority);
    return effective_has_console(node) && opensm_process_console(sm->process, command);
}

static void sample_cpu(struct node *node)
{
    struct sm *sm = node->parts->sm;
    int64_t now = node->evidence.now, elapsed = now - sm->sampled_at;
    if (elapsed < CPU_SAMPLE_MS)
        return;
    int64_t used = opensm_process_cpu_us(sm->process);
    if ((used - sm->cpu_us) / 10 > elapsed * BUSY_PERCENT)
        node->evidence.local.busy_at = now;
    sm->sampled_at = now;
    sm->cpu_us = used;
}

static void pace_sa_probe(struct node *node)
{
    const struct local_evidence *local = &node->evidence.local;
    bool busy = node->evidence.now - local->busy_at < 2 * CPU_SAMPLE_MS;
    enum sa_pace pace = local->state != SM_MASTER    ? SA_ONCE
                        : !node->core.report.serving ? SA_EAGER
                        : busy                       ? SA_WAIT
                                                     : SA_STEADY;
    prober_set_sa_pace(node->prober, pace);
}

void sm_observe(struct node *node)
{
    struct sm *sm = node->parts->sm;
    struct local_evidence *local = &node->evidence.local;
    const struct sighting *seen = &node->probes.own.seen;
    bool fresh = seen->at > sm->changed_at, answers = fresh && seen->presence == SEEN_SM;
    enum sm_state state = local->state;
    if (sm_pid(node) || (fresh && seen->presence == SEEN_NO_SM))
        local->foreign = false;
    else if (answers)
        local->foreign = true;
    if (answers) {
        state = seen->state;
        local->priority = seen->priority;
    } else if (!sm_pid(node) && !local->foreign) {
        state = SM_STOPPED;
    } else if (state == SM_STOPPED) {
        state = SM_STARTING;
        local->priority = sm->priority;
    }
    if (state != local->state || !local->state_since)
        local->state_since = node->evidence.now;
    if (state == SM_STANDBY || node->core.report.serving)
        node->opensm_failure[0] = '\0';
    local->state = state;
    local->answered_at = node->probes.own.answered_at;
    local->unready |= sm_restart_reason(node) ? UNREADY_RESTART : 0;
    local->unready |=
        !sm->files_stale
            ? 0
            : UNREADY_DISK | (node->site.texts[SITE_PARTITIONS] ? UNREADY_ISOLATION : 0);
    sample_cpu(node);
    pace_sa_probe(node);
}

void sm_tend(struct node *node)
{
    struct sm *sm = node->parts->sm;
    enum sm_state state = node->evidence.local.state;
    if (sm->files_stale)
        node_refresh_opensm(node);
    if (!sm->log)
        return;
    opensm_log_poll(sm->log);
    opensm_process_tidy(sm->process);
    if (sm_pid(node) && state != SM_STARTING &&
        opensm_log_rotate(sm->log, (size_t)node->config->opensm.log_limit_mb << 20))
        sm_signal(node, SIGUSR1);
}

void sm_signal(struct node *node, int signal)
{
    opensm_process_signal(node->parts->sm->process, signal);
}

pid_t sm_pid(const struct node *node)
{
    return opensm_process_pid(node->parts->sm->process);
}

uint64_t sm_key(const struct node *node)
{
    return opensm_options_number(&node->site_options, "sm_key", 1);
}

const char *sm_log_path(const struct node *node)
{
    return node->parts->sm->log_path;
}

const char *sm_restart_reason(const struct node *node)
{
    const struct sm *sm = node->parts->sm;
    return sm_pid(node) && sm->restart_reason.size ? sm->restart_reason.data : NULL;
}
