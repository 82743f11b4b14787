/* iproute2's dcb. */
#include "smwarden/agent/roce.h"
#include "smwarden/base/text.h"

static void show(const char *netdev, struct roce_commands *commands)
{
    *LIST_ADD(commands) = xasprintf("dcb -N app show dev %s dscp-prio", netdev);
    *LIST_ADD(commands) = xasprintf("dcb pfc show dev %s prio-pfc", netdev);
    *LIST_ADD(commands) = xasprintf("dcb ets show dev %s prio-tc tc-tsa tc-bw", netdev);
}

static void take_pair(struct roce_settings *found, const char *table, uint64_t key,
                      const char *text)
{
    int value = text_equal(text, "on") || text_equal(text, "ets") ? 1 : (int)strtol(text, NULL, 10);
    if (text_equal(table, "dscp-prio") && key < ROCE_DSCPS) {
        found->priority_of_dscp[key] = value;
        found->trust_dscp = true; /* drivers trust DSCP once it has an entry */
    }
    int *values = text_equal(table, "prio-pfc")  ? found->pfc
                  : text_equal(table, "prio-tc") ? found->queue_of_priority
                  : text_equal(table, "tc-tsa")  ? found->ets
                  : text_equal(table, "tc-bw")   ? found->bandwidth
                                                 : NULL;
    if (values && key < ROCE_PRIORITIES)
        values[key] = value;
}

/* A table's name, and then its KEY:VALUE pairs. */
static void parse(char *output, struct roce_settings *found)
{
    const char *table = "";
    for (char *word; (word = strsep(&output, " \t\r\n"));) {
        const char *first = strsep(&word, ":");
        uint64_t key;
        if (!word && *first)
            table = first;
        else if (word && text_to_u64(first, &key))
            take_pair(found, table, key, word);
    }
}

/* `word`, if given, stands for every value above zero. */
static void add_pairs(struct buf *out, const char *before, const int *values, int count,
                      const char *word)
{
    buf_puts(out, before);
    for (int i = 0; i < count; i++) {
        if (values[i] > 0 && word)
            buf_printf(out, " %d:%s", i, word);
        else if (values[i] != QOS_UNSET && !word)
            buf_printf(out, " %d:%d", i, values[i]);
    }
}

static void set(const char *netdev, enum roce_aspect aspect, const struct roce_settings *wanted,
                const struct roce_settings *found, struct roce_commands *commands)
{
    static const char *const verbs[] = {"app replace", "pfc set", "ets set"};
    struct buf line = {0};
    buf_printf(&line, "dcb %s dev %s", verbs[aspect], netdev);
    if (aspect == ROCE_DSCP) {
        add_pairs(&line, " dscp-prio", wanted->priority_of_dscp, ROCE_DSCPS, NULL);
    } else if (aspect == ROCE_PFC) {
        add_pairs(&line, " prio-pfc", wanted->pfc, ROCE_PRIORITIES, "on");
    } else {
        add_pairs(&line, " prio-tc", wanted->queue_of_priority, ROCE_PRIORITIES, NULL);
        add_pairs(&line, " tc-tsa all:strict", wanted->ets, ROCE_PRIORITIES, "ets");
        add_pairs(&line, " tc-bw all:0", wanted->bandwidth, ROCE_PRIORITIES, NULL);
    }
    *LIST_ADD(commands) = buf_take(&line);
}

const struct roce_tool roce_dcb = {"dcb", show, parse, set};
