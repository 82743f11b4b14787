/* NVIDIA's mlnx_qos. */
#include "smwarden/agent/roce.h"
#include "smwarden/base/text.h"

static void show(const char *netdev, struct roce_commands *commands)
{
    *LIST_ADD(commands) = xasprintf("mlnx_qos -i %s", netdev);
}

/* The next number in the line if it is below `limit`, or else -1. */
static int next_number(const char **text, int limit)
{
    char *end;
    *text += strcspn(*text, "0123456789");
    long number = **text ? strtol(*text, &end, 10) : -1;
    if (number >= 0)
        *text = end;
    return number < limit ? (int)number : -1;
}

/* "tc: 1 ratelimit: unlimited, tsa: ets, bw: 80%" */
static int parse_queue(const char *line, struct roce_settings *found)
{
    const char *bandwidth = strstr(line, "bw:");
    int queue = next_number(&line, ROCE_PRIORITIES);
    if (queue >= 0) {
        found->ets[queue] = strstr(line, "tsa: ets") != NULL;
        found->bandwidth[queue] = bandwidth ? next_number(&bandwidth, 101) : 0;
    }
    return queue;
}

static void parse(char *output, struct roce_settings *found)
{
    int queue = -1;
    for (char *whole; (whole = text_next_line(&output));) {
        const char *line = text_trim(whole);
        if (text_after(line, "Priority trust state:")) {
            found->trust_dscp = strstr(line, "dscp");
        } else if (text_after(line, "prio:")) { /* "prio:3 dscp:31,30,29" */
            int priority = next_number(&line, ROCE_PRIORITIES);
            for (int dscp; (dscp = next_number(&line, ROCE_DSCPS)) >= 0;)
                found->priority_of_dscp[dscp] = priority;
        } else if (text_after(line, "enabled")) {
            for (int priority = 0; priority < ROCE_PRIORITIES; priority++)
                found->pfc[priority] = next_number(&line, 2);
        } else if (text_after(line, "tc:")) {
            queue = parse_queue(line, found);
        } else if (text_after(line, "priority:")) {
            for (int priority; (priority = next_number(&line, ROCE_PRIORITIES)) >= 0;)
                found->queue_of_priority[priority] = queue;
        }
    }
}

static void add_list(struct buf *out, const char *option, const int values[ROCE_PRIORITIES])
{
    for (int i = 0; i < ROCE_PRIORITIES; i++)
        buf_printf(out, "%s%d", i ? "," : option, MAX(values[i], 0));
}

static void set(const char *netdev, enum roce_aspect aspect, const struct roce_settings *wanted,
                const struct roce_settings *found, struct roce_commands *commands)
{
    struct buf line = {0};
    buf_printf(&line, "mlnx_qos -i %s", netdev);
    if (aspect == ROCE_DSCP) {
        buf_puts(&line, " --trust dscp");
    } else if (aspect == ROCE_PFC) {
        int lossless[ROCE_PRIORITIES];
        for (int i = 0; i < ROCE_PRIORITIES; i++)
            lossless[i] = MAX(wanted->pfc[i], found->pfc[i]);
        add_list(&line, " --pfc ", lossless);
    } else {
        add_list(&line, " --prio_tc ", wanted->queue_of_priority);
        for (int i = 0; i < ROCE_PRIORITIES; i++)
            buf_printf(&line, "%s%s", i ? "," : " --tsa ", wanted->ets[i] == 1 ? "ets" : "strict");
        add_list(&line, " --tcbw ", wanted->bandwidth);
    }
    *LIST_ADD(commands) = buf_take(&line);
    for (int dscp = 0; aspect == ROCE_DSCP && dscp < ROCE_DSCPS; dscp++)
        if (wanted->priority_of_dscp[dscp] != QOS_UNSET)
            *LIST_ADD(commands) = xasprintf("mlnx_qos -i %s --dscp2prio set,%d,%d", netdev, dscp,
                                            wanted->priority_of_dscp[dscp]);
}

const struct roce_tool roce_mlnx_qos = {"mlnx_qos", show, parse, set};
