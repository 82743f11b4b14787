/* What the master's OpenSM says of its files: it rejects one, falls back, or cannot route. */
#include "state.h"

enum {
    SILENCE_MS = 10000
};

/* Worst first, by the bits of enum complaint. */
static const struct {
    const char *label, *text, *advice;
    enum severity severity;
} kinds[] = {
    {"partitions",
     "OpenSM rejects the partitions file, so every port is a full member of the default partition",
     "find PARSE ERROR in the master's OpenSM log, mend that line, and run: smwarden config apply",
     SEVERITY_CRITICAL},
    {"unrouted", "no routing engine can route the fabric as it is cabled",
     "mend the links, or take no_fallback out of routing_engine", SEVERITY_CRITICAL},
    {"qos_policy", "OpenSM rejects the QoS policy, and goes on without one",
     "find ERR AC in the master's OpenSM log, mend the policy, and run: smwarden config apply",
     SEVERITY_WARNING},
    {"fallback",
     "the first engine of routing_engine cannot route the fabric, and OpenSM has fallen back to "
     "another",
     "the master's OpenSM log says why", SEVERITY_WARNING},
    {"silent_log",
     "OpenSM's log tells of no sweep, so routes are not saved and QoS is not verified",
     "check opensm.log and its disk on the master, then hand over", SEVERITY_WARNING},
};

static bool is_fallback(const struct sm *sm, const char *engine)
{
    AUTO_FREE char *wanted =
        xstrdup(opensm_options_get(&sm->node->site->written, "routing_engine") ?: "");
    char *rest = wanted, *first = opensm_next_engine(&rest);
    /* Until its restart, OpenSM has the engines that it started with. */
    return !sm_restart_reason(sm) && first && strcasecmp(first, engine) != 0;
}

void complaints_learn(struct sm *sm, const struct opensm_event *event)
{
    sm->complaints |= event->complaint;
    sm->sweep_complaints |= event->complaint;
    if (event->kind == OPENSM_ROUTED)
        sm->complaints &= ~(unsigned)(COMPLAINT_FALLBACK | COMPLAINT_UNROUTED);
    if (event->kind == OPENSM_ROUTED && !sweeps_is_replay(sm, event) &&
        is_fallback(sm, event->text))
        sm->complaints |= COMPLAINT_FALLBACK;
    if (event->kind == OPENSM_SUBNET_UP)
        sm->complaints = (sm->complaints & COMPLAINT_FALLBACK) |
                         (sm->sweep_complaints & ~(unsigned)COMPLAINT_UNROUTED);
    if (event->kind == OPENSM_SUBNET_UP || event->kind == OPENSM_SWEEP_FAILED)
        sm->sweep_complaints = 0;
    if (event->kind == OPENSM_STATE)
        sm->complaints = sm->sweep_complaints = 0;
}

/* A start and a SIGHUP each make a master log something. */
static bool is_log_silent(const struct sm *sm)
{
    int64_t asked_at = MAX(sm->changed_at, sm->reread_at);
    return core_report(member_core(sm->member))->serving && sm->logged.logged_at < asked_at &&
           clock_ms() - MAX(asked_at, MAX(sm->busy_at, sm->sweeping_at)) > SILENCE_MS;
}

static unsigned own_complaints(const struct sm *sm)
{
    return sm->node->state->reigning
               ? sm->complaints | (is_log_silent(sm) ? COMPLAINT_SILENT_LOG : 0)
               : 0;
}

static unsigned masters_complaints(const struct sm *sm)
{
    const struct heartbeat *master = node_heartbeat(sm->node, sm->node->state->master);
    return master ? master->site.complaints : 0;
}

static const char *worst_text(unsigned complaints)
{
    for (size_t i = 0; i < ARRAY_LEN(kinds); i++)
        if (complaints >> i & 1)
            return kinds[i].text;
    return "OpenSM objects to its files";
}

void complaints_review(struct sm *sm)
{
    unsigned now = own_complaints(sm);
    for (size_t i = 0; i < ARRAY_LEN(kinds); i++)
        if ((now & ~sm->told_complaints) >> i & 1)
            journal_add(sm->node->journal, LOG_ERR, "config", NULL, "%s", kinds[i].text);
    sm->told_complaints = now;
}

void complaints_heartbeat(const struct sm *sm, struct site_status *status)
{
    status->complaints = own_complaints(sm);
    if (status->complaints)
        TEXT_COPY(status->complaint, worst_text(status->complaints));
}

void complaints_status(const struct sm *sm, json_t *status)
{
    for (size_t i = 0; i < ARRAY_LEN(kinds); i++)
        if (masters_complaints(sm) >> i & 1)
            status_problem(status, kinds[i].severity, kinds[i].advice, "%s", kinds[i].text);
}

void complaints_metrics(const struct sm *sm, struct metrics *metrics)
{
    metrics_family(
        metrics, "smwarden_opensm_complaint", "gauge",
        "1 while the master's OpenSM rejects a file, falls back, cannot route or logs nothing.");
    for (size_t i = 0; i < ARRAY_LEN(kinds); i++)
        metrics_sample(metrics, masters_complaints(sm) >> i & 1, "kind", kinds[i].label, NULL);
}
