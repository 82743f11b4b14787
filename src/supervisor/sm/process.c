/* Starting our OpenSM, and watching what it does. */
#include "state.h"

#include "smwarden/opensm/bridge.h"
#include "smwarden/opensm/plugin.h"

enum {
    CPU_SAMPLE_MS = 250,
    /* Answering probes takes a hundredth of this. */
    BUSY_PERCENT = 3,
    /* By then a successor has the hosts, or none is coming soon. */
    HUSH_MS = 2000,
};

static void on_exit_of_opensm(const char *how, void *context)
{
    struct sm *sm = context;
    bool wanted = core_report(member_core(sm->member))->stopped_by != CAUSE_EXITED;
    if (sm->node->state->reigning)
        mad_port_hush(sm->node->port, true);
    sm->changed_at = clock_ms();
    if (!wanted)
        error_set(&sm->failure, "OpenSM %s", how);
    journal_add(sm->node->journal, wanted ? LOG_INFO : LOG_WARNING, "exit", NULL, "OpenSM %s", how);
    node_nudge(sm->node);
}

bool sm_start(struct sm *sm, int priority)
{
    const struct node *node = sm->node;
    struct log_summary *logged = &sm->logged;
    if (sm_pid(sm))
        return true;
    mad_port_hush(node->port, false);
    sm->changed_at = clock_ms();
    sm->requests_sent = 0;
    sm->keeps_routes = sm->lacks_plugin = false;
    plugin_forget(node->config->run_dir);
    logged->discovering_at = logged->master_at = logged->routed_at = logged->ended_at = 0;
    /* Without its partitions file, OpenSM would make every port a full member. */
    if (*sm->copy_failure.text && node->site->hashes.partitions)
        sm->failure = sm->copy_failure;
    else if (files_write_conf(sm, priority, &sm->failure) &&
             opensm_process_start(sm->process, node->config->opensm.binary,
                                  mad_port_guid(node->port), node->config->state_dir,
                                  node->config->opensm.path_bridge, &sm->failure))
        return true;
    journal_add(node->journal, LOG_ERR, "start", NULL, "%s", sm->failure.text);
    return false;
}

static void sample_cpu(struct sm *sm)
{
    int64_t now = clock_ms(), elapsed = now - sm->sampled_at;
    if (elapsed < CPU_SAMPLE_MS)
        return;
    int64_t used = opensm_process_cpu_us(sm->process);
    if ((used - sm->cpu_us) / 10 > elapsed * BUSY_PERCENT)
        sm->busy_at = now;
    sm->sampled_at = now;
    sm->cpu_us = used;
}

/* A sweep that waits out lost SMPs uses no CPU, but it does go on sending. Only OpenSM's own
 * counters tell its requests from its answers to probes. Light sweeps send too, so they are read
 * only while a heavy sweep is awaited. */
static void count_requests(struct sm *sm)
{
    const struct evidence *evidence = member_evidence(sm->member);
    bool first_sweep = !core_report(member_core(sm->member))->serving &&
                       sm->logged.ended_at <= sm->logged.master_at;
    if (sm->counting) {
        uint32_t sent = opensm_process_requests_sent(sm->process);
        if ((int32_t)(sent - sm->requests_sent) > 0 || !sm->requests_sent) {
            sm->sweeping_at = sent ? evidence->now : sm->sweeping_at;
            sm->requests_sent = sent;
        }
    }
    bool is_awaited =
        first_sweep || evidence->walk.stuck_since || sm->node->state->phase == PHASE_HANDING_OVER;
    sm->counting = sm->node->state->reigning && is_awaited && !evidence->local.acting &&
                   evidence->now - sm->busy_at > 2 * CPU_SAMPLE_MS &&
                   effective_has_console(sm->node) && opensm_process_console(sm->process, "status");
}

void sm_sense(struct sm *sm, struct sm_reading *reading)
{
    sample_cpu(sm);
    *reading = (struct sm_reading){.running = sm_pid(sm),
                                   .has_console = effective_has_console(sm->node),
                                   .logs_sweeps = sm->logged.logs_sweeps,
                                   .priority = sm->priority,
                                   .changed_at = sm->changed_at,
                                   .busy_at = sm->busy_at,
                                   .sweeping_at = sm->sweeping_at,
                                   .unrouted_at = sm->logged.unrouted_at,
                                   .ignored_at = sm->ignored_at,
                                   .needs_restart = sm_restart_reason(sm),
                                   .files_failed = files_failure(sm)};
}

/* Only turning the bridge on restarts OpenSM. One that is found without it is left alone, and one
 * that has it needs no restart to do without. */
static void review_bridge(struct sm *sm)
{
    const struct config *config = sm->node->config;
    struct bridge_report report;
    AUTO_FREE char *library =
        config->opensm.path_bridge && !sm->wanted_bridge ? bridge_library(NULL) : NULL;
    sm->wanted_bridge = config->opensm.path_bridge;
    if (library && sm_pid(sm) && !bridge_read_report(config->run_dir, &report))
        sm_need_restart(sm, "opensm.path_bridge");
}

static void on_event(void *state, enum node_event event)
{
    struct sm *sm = state;
    enum sm_state ours = sm->node->state->sm.state;
    files_event(sm, event);
    plugin_event(sm, event);
    if (event == NODE_RELOADED)
        review_bridge(sm);
    if (event == NODE_SECOND && clock_ms() - sm->changed_at > HUSH_MS)
        mad_port_hush(sm->node->port, false);
    if (event == NODE_STEPPED)
        complaints_review(sm);
    if (ours == SM_STANDBY || core_report(member_core(sm->member))->serving)
        sm->failure.text[0] = '\0';
    if (event != NODE_SECOND || !sm->log)
        return;
    sweeps_poll(sm, sm_pid(sm) && ours != SM_STARTING && ours != SM_STOPPED);
    count_requests(sm);
    opensm_process_tidy(sm->process);
}

static void add_heartbeat(void *state, struct heartbeat *heartbeat)
{
    const struct sm *sm = state;
    const struct log_summary *logged = &sm->logged;
    if (logged->ended_at >= logged->routed_at &&
        logged->routed_at >= MAX(sm->reread_at, sm->changed_at))
        heartbeat->site.sweep = logged->failed ? SWEEP_FAILED : SWEEP_OK;
    complaints_heartbeat(sm, &heartbeat->site);
    heartbeat->site.writing |= runner_is_busy(&sm->copier) || sm->unread;
    if (files_failure(sm))
        TEXT_COPY(heartbeat->site.unwritten, files_failure(sm));
    TEXT_COPY(heartbeat->engine, sm->node->state->reigning ? logged->engine : "");
    heartbeat->keeps_routes = sm->keeps_routes;
    heartbeat->lacks_plugin = sm->lacks_plugin;
    TEXT_COPY(heartbeat->failure, sm->failure.text);
}

static void add_status(void *state, json_t *status)
{
    const struct sm *sm = state;
    const struct cluster_state *current = sm->node->state;
    complaints_status(sm, status);
    plugin_status(sm, status);
    if (current->reigning && sm->logged.failed) {
        status_problem(status, SEVERITY_WARNING, "read OpenSM's log",
                       "the latest sweep ended with errors: %s", sm->logged.last_error);
        status_withhold(status, "the latest sweep ended with errors");
    }
    if (files_failure(sm))
        status_problem(status, SEVERITY_WARNING, "free or repair that disk",
                       "OpenSM's files are not up to date: %s", files_failure(sm));
    if (*sm->dumps.moved.text)
        status_problem(status, SEVERITY_WARNING, "mend that, then restart this member's OpenSM",
                       "OpenSM dumps into %s/dumps instead: %s", sm->node->config->state_dir,
                       sm->dumps.moved.text);
    if (sm_restart_reason(sm))
        status_problem(status, SEVERITY_NOTICE, NULL, "this member's OpenSM needs a restart for %s",
                       sm_restart_reason(sm));
    if (sm->unread && current->paused && current->reigning)
        status_problem(status, SEVERITY_NOTICE, NULL, "a sweep is due when the pause ends");
}

static void add_metrics(void *state, struct metrics *metrics)
{
    const struct log_summary *logged = sm_log_summary(state);
    complaints_metrics(state, metrics);
    metrics_family(metrics, "smwarden_sweeps_total", "counter",
                   "Heavy sweeps by this member's OpenSM.");
    metrics_sample(metrics, (double)(logged->sweeps - logged->failed_sweeps), "result", "ok", NULL);
    metrics_sample(metrics, (double)logged->failed_sweeps, "result", "failed", NULL);
    metrics_counter(metrics, "smwarden_opensm_errors_total",
                    "Errors in the log of this member's OpenSM.", (double)logged->errors);
}

struct sm *sm_open(struct node *node, const struct member *member)
{
    static const struct service hooks = {.event = on_event,
                                         .heartbeat = add_heartbeat,
                                         .status = add_status,
                                         .metrics = add_metrics};
    const struct config *config = node->config;
    struct sm *sm = xcalloc(1, sizeof *sm);
    *sm = (struct sm){.node = node,
                      .member = member,
                      .process =
                          opensm_process_new(node->loop, config->run_dir, on_exit_of_opensm, sm),
                      .restart_path = xasprintf("%s/opensm.restart", config->run_dir),
                      .unread_path = xasprintf("%s/opensm.unread", config->run_dir),
                      .wanted_bridge = config->opensm.path_bridge,
                      .wanted_plugin = config->opensm.keep_routes,
                      .priority = config->members.items[node->self].priority};
    node_attach(node, &hooks, sm);
    files_guard(sm);
    AUTO_OPTIONS struct opensm_options running = {0};
    if (config->mode == CONFIG_OBSERVE) {
        sweeps_catch_up(sm,
                        opensm_options_get(&node->site->written, "log_file") ?: config->opensm.log,
                        opensm_options_get(&node->site->written, "log_prefix"));
    } else if (opensm_process_adopt(sm->process)) {
        files_adopt(sm, &running);
        sweeps_catch_up(sm, opensm_options_get(&running, "log_file") ?: config->opensm.log,
                        opensm_options_get(&running, "log_prefix"));
        journal_add(node->journal, LOG_INFO, "adopt", NULL, "OpenSM, pid %d, is running already",
                    sm_pid(sm));
    }
    return sm;
}

void sm_signal(struct sm *sm, int signal)
{
    opensm_process_signal(sm->process, signal);
}

pid_t sm_pid(const struct sm *sm)
{
    return opensm_process_pid(sm->process);
}

const struct log_summary *sm_log_summary(const struct sm *sm)
{
    return &sm->logged;
}
