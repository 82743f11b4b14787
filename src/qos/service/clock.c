/* Jobs carry wall times, because the table moves between members. Their ages must survive a step
 * of the clock, and a new leader whose clock differs, so then the times are moved along. */
#include "state.h"

enum {
    STEP_MS = 1000,
    /* The leader tells its time only so finely, since a heartbeat that changes costs CPU. */
    MINUTE_MS = 60000
};

static int64_t own_offset(void)
{
    return clock_wall_ms() - clock_ms();
}

void qos_clock_start(struct qos_service *service)
{
    service->clock_offset = own_offset();
}

int64_t qos_clock_now(struct qos_service *service)
{
    int64_t step = own_offset() - service->clock_offset;
    if (llabs(step) < STEP_MS)
        return clock_wall_ms();
    service->clock_offset += step;
    if (service->jobs.table.count) {
        journal_add(
            service->node->journal, LOG_INFO, "clock", NULL,
            "this member's clock is %s %s the one that timed the jobs; they keep their ages",
            text_duration(llabs(step)).text, step > 0 ? "ahead of" : "behind");
        job_table_shift(&service->jobs.table, step);
    }
    return clock_wall_ms();
}

int64_t qos_clock_minute(const struct qos_service *service)
{
    return (clock_ms() + service->clock_offset) / MINUTE_MS;
}

void qos_clock_follow(struct qos_service *service)
{
    const struct node *node = service->node;
    const struct heartbeat *leader = node_heartbeat(node, node->state->leader);
    int64_t minute = leader ? leader->qos.minute : 0;
    if (minute <= 0 || minute > UINT32_MAX)
        return;
    int64_t theirs = minute * MINUTE_MS + MINUTE_MS / 2 - clock_ms();
    service->clock_offset = llabs(theirs - own_offset()) < MINUTE_MS ? own_offset() : theirs;
}
