#include "step.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum {
    WITHHELD_REPEAT_MS = 60000
};

static struct action *add(struct step *step, enum action_kind kind, const char *event)
{
    struct actions *actions = step->actions;
    int room = (int)(sizeof actions->items / sizeof actions->items[0]);
    struct action *action = &actions->items[actions->count < room ? actions->count++ : room - 1];
    *action = (struct action){.kind = kind, .event = event, .member = step->self, .master = NOBODY};
    return action;
}

struct action *note(struct step *step, const char *event, const char *format, ...)
{
    struct action *action = add(step, ACTION_NOTE, event);
    va_list args;
    va_start(args, format);
    vsnprintf(action->reason, sizeof action->reason, format, args);
    va_end(args);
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
    va_list args;
    va_start(args, format);
    vsnprintf(core->situation, sizeof core->situation, format, args);
    va_end(args);
    note(step, "waiting", "%s", core->situation);
}

/* An operator's own order goes through a pause, and so does a release, for the sake of P5. */
static const char *why_withheld(const struct step *step, enum action_kind kind)
{
    const struct core *core = step->core;
    if (core->config.mode == MODE_OBSERVE)
        return "observing only";
    bool ordered = core->leaving || step->now < core->forced_until;
    return core->report.agreement.paused.value && !ordered && kind != ACTION_RELEASE ? "paused"
                                                                                     : NULL;
}

static struct action *act_with(struct step *step, enum action_kind kind, const char *event,
                               const char *format, va_list args)
{
    struct core *core = step->core;
    const char *withheld = why_withheld(step, kind);
    struct action *action = NULL;
    if (!withheld) {
        action = add(step, kind, event);
        vsnprintf(action->reason, sizeof action->reason, format, args);
    } else if (event && core->withheld_at != step->now &&
               (event != core->withheld_event ||
                step->now - core->withheld_at > WITHHELD_REPEAT_MS) &&
               step->now - core->withheld_at > RANK_SLOT_MS) {
        char reason[256];
        vsnprintf(reason, sizeof reason, format, args);
        note(step, "would", "%s: %s (%s)", event, reason, withheld);
        core->withheld_event = event;
        core->withheld_at = step->now;
    }
    return action;
}

struct action *act(struct step *step, enum action_kind kind, const char *event, const char *format,
                   ...)
{
    va_list args;
    va_start(args, format);
    struct action *action = act_with(step, kind, event, format, args);
    va_end(args);
    return action;
}

void act_on(struct step *step, enum action_kind kind, int member, const char *format, ...)
{
    struct core *core = step->core;
    va_list args;
    va_start(args, format);
    struct action *action =
        act_with(step, kind, kind == ACTION_HOLD ? "hold" : "release", format, args);
    va_end(args);
    if (!action)
        return;
    action->member = member;
    action->master = core->vacant ? core->vacancy.last_master : core->master;
    if (member == step->self) {
        core->self_held = kind == ACTION_HOLD;
        core->polling = action->master;
    }
}

void act_priority(struct step *step, int priority, const char *why)
{
    if (step->local->priority == priority || step->core->config.mode == MODE_OBSERVE)
        return;
    struct action *action = act(step, ACTION_PRIORITY, "priority", "%d, from %d: %s", priority,
                                step->local->priority, why);
    if (action)
        action->priority = priority;
}

void act_kill(struct step *step, enum cause cause, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    struct action *action =
        act_with(step, cause == CAUSE_HUNG ? ACTION_AUTOPSY : ACTION_KILL, "kill", format, args);
    va_end(args);
    if (!action)
        return;
    action->warning = cause != CAUSE_HANDOVER;
    step->core->report.stopped_by = cause;
    step->core->proved = cause != CAUSE_HUNG;
}
