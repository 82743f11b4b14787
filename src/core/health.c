/* Tells a hung OpenSM from a busy one: silence counts only while it uses no CPU and, in a first
 * sweep, sends nothing. */
#include "step.h"

enum {
    FIRST_SWEEP_FACTOR = 6,
    LONGEST_DOUBLING = 12,
    SA_SILENT_MS = 2000,
    SWEEP_OVER_MS = 4000, /* without CPU or requests */
};

/* One kind of question that OpenSM may be leaving unanswered. */
struct silence {
    int64_t since, idle_since;
    int64_t deadline; /* after which it counts as hung */
};

static void strike(struct step *step, const char *symptom, int64_t lasted)
{
    struct setting *strikes = &step->core->report.agreement.strikes;
    if (act_kill(step, CAUSE_HUNG, "OpenSM %s for %.1f s", symptom, (double)lasted / 1000) &&
        step->core->state.reigning)
        setting_set(strikes, strikes->value + 1);
}

static struct silence measure(const struct step *step, int64_t answered_at, int64_t patience)
{
    const struct core *core = step->core;
    int64_t since = later(later(answered_at, step->sm->state_since),
                          later(core->awake_since, core->probes_failed_at));
    int64_t idle_since = later(
        since, later(step->local->busy_at, core->report.serving ? 0 : step->local->sweeping_at));
    int64_t left = earlier(patience - (step->now - idle_since),
                           later(core->config.busy_timeout, patience) - (step->now - since));
    return (struct silence){since, idle_since, step->now + left};
}

static struct silence sm_silence(const struct step *step)
{
    const struct core *core = step->core;
    int excess = core->report.agreement.strikes.value - core->config.flap_limit + 1;
    int64_t patience = core->config.hang_timeout;
    if (step->sm->state == SM_STARTING)
        patience *= FIRST_SWEEP_FACTOR;
    else if (core->state.reigning && excess > 0)
        patience <<= 2 * earlier(excess, LONGEST_DOUBLING);
    return measure(step, step->local->answered_at, patience);
}

static struct silence sa_silence(const struct step *step)
{
    const struct core *core = step->core;
    return measure(step, step->local->sa_answered_at,
                   core->config.hang_timeout * (core->report.serving ? 1 : FIRST_SWEEP_FACTOR));
}

void report_silence(struct step *step)
{
    struct core *core = step->core;
    struct report *report = &core->report;
    struct silence sm = sm_silence(step), sa = sa_silence(step);
    bool mute = step->now - sm.idle_since > NOT_ANSWERING_MS;
    bool deaf = report->serving && step->now - sa.idle_since > SA_SILENT_MS;
    report->silent_ms = report->kill_in_ms = 0;
    if (!core->state.reigning || !(mute || deaf))
        return;
    /* It fell silent between the last SA query that it answered and the next, unless SMInfo, which
     * is asked less often, stopped well before. */
    int64_t fell_silent = earlier(sa.since + SA_PROBE_GAP_MS / 2, sm.since + NOT_ANSWERING_MS / 2);
    report->silent_ms = step->now - (report->serving ? fell_silent : sm.since);
    bool spared = !mute && report->agreement.strikes.value >= core->config.flap_limit;
    if (!spared && !step->sm->foreign && !is_withheld(step, ACTION_AUTOPSY))
        report->kill_in_ms = later((mute ? sm.deadline : sa.deadline) - step->now, 1);
}

static bool check_answers(struct step *step)
{
    struct silence silence = sm_silence(step);
    if (step->now > silence.deadline)
        strike(step, "has not answered SMInfo", step->now - silence.since);
    return step->now > silence.deadline;
}

static const char *find_idleness(struct step *step, int64_t *lasted)
{
    struct core *core = step->core;
    const struct local_evidence *local = step->local;
    const struct walk_evidence *walk = &step->evidence->walk;
    struct silence silence = sa_silence(step);
    *lasted = step->now - silence.since;
    if (local->sa_answered_at && step->now > silence.deadline)
        return "says MASTER but has answered no SA query";
    /* A sweep that cannot route ends before it activates ports, and so would a successor's. */
    if (!walk->stuck_since || !core->report.serving || local->unrouted_at >= walk->stuck_since)
        return NULL;
    int64_t since = later(walk->stuck_since, later(core->reign.serving_since, core->awake_since));
    *lasted = walk->started - since;
    if (*lasted > core->config.init_timeout / 2 && core->reign.swept_at < since &&
        act(step, ACTION_SWEEP, "sweep", "ports have been in Init for %.1f s",
            (double)*lasted / 1000))
        core->reign.swept_at = step->now;
    bool overdue = core->reign.swept_at >= since &&
                   walk->started - core->reign.swept_at > core->config.init_timeout / 2;
    /* On a large fabric a sweep outlasts init_timeout, and activates ports at its very end. */
    bool sweeping = walk->started - later(local->busy_at, local->sweeping_at) < SWEEP_OVER_MS &&
                    *lasted <= core->config.busy_timeout;
    return *lasted > core->config.init_timeout && overdue && !sweeping && local->logs_sweeps
               ? "has ignored a request to sweep, and left responsive ports in Init"
               : NULL;
}

static bool check_work(struct step *step)
{
    struct core *core = step->core;
    struct setting *strikes = &core->report.agreement.strikes;
    int64_t lasted;
    const char *symptom = find_idleness(step, &lasted);
    if (!symptom) {
        if (strikes->value && step->now - core->reign.healthy_since > core->config.flap_window &&
            !step->evidence->walk.stuck_since && core->report.serving)
            setting_set(strikes, 0);
        return false;
    }
    core->reign.healthy_since = step->now;
    if (strikes->value < core->config.flap_limit) {
        strike(step, symptom, lasted);
        return true;
    }
    explain(step, "flapping", NOBODY,
            "OpenSM %s, as did %d master%s before it. The fault follows the role, so this one is "
            "left alone; read OpenSM's log",
            symptom, strikes->value, strikes->value == 1 ? "" : "s");
    return false;
}

bool decide_health(struct step *step)
{
    /* With our own port not answering, it is the probes that fail. */
    if (step->sm->state == SM_STOPPED || step->local->link != LINK_UP)
        return false;
    return check_answers(step) ||
           (step->sm->state == SM_MASTER && !step->core->reign.must_reassert && check_work(step));
}
