#include "smwarden/agent/roce.h"

static void fill(int *values, size_t count, int value)
{
    while (count--)
        values[count] = value;
}

void roce_settings_clear(struct roce_settings *settings)
{
    settings->trust_dscp = false;
    fill(settings->priority_of_dscp, ROCE_DSCPS, QOS_UNSET);
    fill(settings->pfc, ROCE_PRIORITIES, QOS_UNSET);
    fill(settings->queue_of_priority, ROCE_PRIORITIES, QOS_UNSET);
    fill(settings->ets, ROCE_PRIORITIES, QOS_UNSET);
    fill(settings->bandwidth, ROCE_PRIORITIES, QOS_UNSET);
}

static int queue_of_class(const struct qos_classes *classes, size_t index)
{
    return index == classes->fallback ? 0 : (int)index + (index < classes->fallback);
}

static bool has_priority(const struct qos_classes *classes, int priority)
{
    for (size_t i = 0; i < classes->count; i++)
        if (classes->items[i].pfc_priority == priority)
            return true;
    return false;
}

bool roce_classes_check(const struct qos_classes *classes, struct error *error)
{
    for (const struct qos_class *class = classes->items; class < classes->items + classes->count;
         class ++)
        if (class->dscp == ROCE_CNP_DSCP || class->pfc_priority == ROCE_CNP_PRIORITY)
            return FAIL(error,
                        "class %s must leave DSCP %d and priority %d to congestion notifications",
                        class->name, ROCE_CNP_DSCP, ROCE_CNP_PRIORITY);
    return true;
}

/* In a queue with the traffic that they are to slow down, they would come too late. */
static void want_notifications(const struct qos_classes *classes, const struct roce_settings *found,
                               struct roce_settings *wanted)
{
    int priority = found->priority_of_dscp[ROCE_CNP_DSCP];
    if (priority <= 0 || priority >= ROCE_PRIORITIES || has_priority(classes, priority))
        priority = ROCE_CNP_PRIORITY;
    int queue = MAX((int)classes->count, ROCE_CNP_PRIORITY);
    wanted->priority_of_dscp[ROCE_CNP_DSCP] = priority;
    wanted->queue_of_priority[priority] = queue;
    wanted->ets[queue] = 0;
}

void roce_wanted(const struct qos_classes *classes, const struct roce_settings *found,
                 struct roce_settings *wanted)
{
    roce_settings_clear(wanted);
    wanted->trust_dscp = true;
    fill(wanted->queue_of_priority, ROCE_PRIORITIES, 0);
    for (size_t i = 0; i < classes->count; i++) {
        const struct qos_class *class = &classes->items[i];
        int queue = queue_of_class(classes, i);
        wanted->priority_of_dscp[class->dscp] = class->pfc_priority;
        wanted->pfc[class->pfc_priority] = 1;
        wanted->queue_of_priority[class->pfc_priority] = queue;
        wanted->ets[queue] = 1;
        wanted->bandwidth[queue] = class->share;
    }
    want_notifications(classes, found, wanted);
}

/* `format` takes the index and then the wanted value. */
static bool same(const int *wanted, const int *found, int count, const char *format,
                 struct error *why)
{
    for (int i = 0; i < count; i++)
        if (wanted[i] != QOS_UNSET && wanted[i] != found[i])
            return FAIL(why, format, i, wanted[i]);
    return true;
}

static bool same_selection(const struct roce_settings *wanted, const struct roce_settings *found,
                           struct error *why)
{
    for (int queue = 0; queue < ROCE_PRIORITIES; queue++)
        if (wanted->ets[queue] != QOS_UNSET && wanted->ets[queue] != found->ets[queue])
            return FAIL(why, "traffic class %d does not use %s", queue,
                        wanted->ets[queue] ? "ETS" : "strict priority");
    return true;
}

bool roce_matches(const struct roce_settings *wanted, const struct roce_settings *found,
                  enum roce_aspect aspect, struct error *why)
{
    if (aspect == ROCE_DSCP)
        return (found->trust_dscp || FAIL(why, "DSCP is not trusted")) &&
               same(wanted->priority_of_dscp, found->priority_of_dscp, ROCE_DSCPS,
                    "DSCP %d does not map to priority %d", why);
    if (aspect == ROCE_PFC)
        return same(wanted->pfc, found->pfc, ROCE_PRIORITIES, "priority %d is not lossless", why);
    return same(wanted->queue_of_priority, found->queue_of_priority, ROCE_PRIORITIES,
                "priority %d is not in traffic class %d", why) &&
           same_selection(wanted, found, why) &&
           same(wanted->bandwidth, found->bandwidth, ROCE_PRIORITIES,
                "traffic class %d does not have %d%%", why);
}

void roce_write_switch_settings(const struct qos_classes *classes, struct buf *out)
{
    buf_puts(out, "On every switch port that carries RoCE, trust DSCP and set:\n\n"
                  "CLASS         DSCP  PRIORITY  PFC  ECN  TRAFFIC CLASS  ETS WEIGHT\n");
    for (size_t i = 0; i < classes->count; i++) {
        const struct qos_class *class = &classes->items[i];
        buf_printf(out, "%-12s  %-4d  %-8d  on   on   %-13d  %d%%\n", class->name, class->dscp,
                   class->pfc_priority, queue_of_class(classes, i), class->share);
    }
    buf_puts(out,
             "\nKeep congestion notifications (usually DSCP 48) in a strict-priority queue.\n");
}

void roce_commands_free(struct roce_commands *commands)
{
    LIST_EACH(command, commands)
        free(*command);
    free(commands->items);
    *commands = (struct roce_commands){0};
}
