#include "step.h"

#include <string.h>

enum {
    WITHHELD_REPEAT_MS = 60000
};

struct action *add_action(struct step *step, enum action_kind kind, const char *event)
{
    struct actions *actions = step->actions;
    int room = (int)(sizeof actions->items / sizeof actions->items[0]);
    struct action *action = &actions->items[actions->count < room ? actions->count++ : room - 1];
    *action = (struct action){.kind = kind, .event = event, .member = step->self, .master = NOBODY};
    return action;
}

struct action *note(struct step *step, const char *event, const char *format, ...)
{
    struct action *action = add_action(step, ACTION_NOTE, event);
    PRINT_INTO(action->reason, format);
    return action;
}

void explain(struct step *step, const char *key, int member, const char *format, ...)
{
    struct core *core = step->core;
    bool first = !step->explained;
    step->explained = true;
    if (!first || (core->situation_key && !strcmp(core->situation_key, key) &&
                   core->situation_member == member))
        return;
    core->situation_key = key;
    core->situation_member = member;
    PRINT_INTO(core->state.situation, format);
    note(step, "waiting", "%s", core->state.situation);
}

/* What a pause lets through: an operator's own order; a release, since no hold may last for ever;
 * and the change of priority that ends a handover which the pause has interrupted. */
static bool passes_pause(const struct core *core, enum action_kind kind)
{
    if (kind == ACTION_FENCE || kind == ACTION_UNFENCE)
        return false;
    bool tidies = kind == ACTION_PRIORITY &&
                  (core->state.reigning ? core->reign.offer_ended_at == core->phase.since
                                        : core->state.sm.priority >= core->config.master_priority);
    return kind == ACTION_RELEASE || tidies || is_leaving(core) ||
           running_order(core, ORDER_TAKEOVER);
}

bool is_withheld(const struct step *step, enum action_kind kind)
{
    const struct core *core = step->core;
    return core->config.mode == MODE_OBSERVE ||
           (core->report.agreement.paused.value && !passes_pause(core, kind));
}

struct action *act(struct step *step, enum action_kind kind, const char *event, const char *format,
                   ...)
{
    struct core *core = step->core;
    if (!is_withheld(step, kind)) {
        struct action *action = add_action(step, kind, event);
        PRINT_INTO(action->reason, format);
        return action;
    }
    int64_t quiet_for = step->now - core->withheld_at;
    if (event && quiet_for > (event == core->withheld_event ? WITHHELD_REPEAT_MS : RANK_SLOT_MS)) {
        char reason[REASON_SIZE];
        PRINT_INTO(reason, format);
        note(step, "would", "%s: %s (%s)", event, reason,
             core->config.mode == MODE_OBSERVE ? "observing only" : "paused");
        core->withheld_event = event;
        core->withheld_at = step->now;
    }
    return NULL;
}

static void hold_or_release(struct step *step, enum action_kind kind, int member, const char *event,
                            const char *reason)
{
    struct core *core = step->core;
    struct action *action = act(step, kind, event, "%s", reason);
    if (!action)
        return;
    action->member = member;
    action->master = core->state.vacant ? core->state.vacancy.last_master : core->state.master;
    if (member == step->self) {
        core->process.self_held = kind == ACTION_HOLD;
        core->polling = action->master;
    }
}

void act_on(struct step *step, enum action_kind kind, int member, const char *format, ...)
{
    char reason[REASON_SIZE];
    PRINT_INTO(reason, format);
    hold_or_release(step, kind, member, kind == ACTION_HOLD ? "hold" : "release", reason);
}

void act_on_self_quietly(struct step *step, enum action_kind kind)
{
    hold_or_release(step, kind, step->self, NULL, "to follow the master's silences");
}

void act_start(struct step *step, int priority, const char *format, ...)
{
    char reason[REASON_SIZE];
    PRINT_INTO(reason, format);
    struct action *action = act(step, ACTION_START, "start", "%s", reason);
    if (!action)
        return;
    action->priority = priority;
    step->core->process.starting = true;
}

void act_priority(struct step *step, int priority, const char *why)
{
    if (step->sm->priority == priority || step->core->config.mode == MODE_OBSERVE)
        return;
    struct action *action = act(step, ACTION_PRIORITY, "priority", "%d, from %d: %s", priority,
                                step->sm->priority, why);
    if (action)
        action->priority = priority;
}

bool act_kill(struct step *step, enum cause cause, const char *format, ...)
{
    char reason[REASON_SIZE];
    PRINT_INTO(reason, format);
    struct action *action =
        act(step, cause == CAUSE_HUNG ? ACTION_AUTOPSY : ACTION_KILL, "kill", "%s", reason);
    if (!action)
        return false;
    action->warning = cause != CAUSE_HANDOVER;
    step->core->report.stopped_by = cause;
    step->core->process.proved = cause != CAUSE_HUNG;
    return true;
}
