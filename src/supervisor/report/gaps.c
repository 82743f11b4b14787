#include "gaps.h"

enum {
    JOURNALLED_FROM_MS = 1000
};

struct gap_count {
    struct node *node;
    int64_t seen_until, silent_ms, gap_ms;
};

static int64_t add_gap(spans_t *gaps, int64_t from, int64_t to)
{
    if (to <= from)
        return 0;
    if (gaps)
        *LIST_ADD(gaps) = (struct span){from, to};
    return to - from;
}

int64_t gaps_within(const struct node *node, struct span silence, spans_t *gaps)
{
    int64_t length = 0, at = silence.from;
    for (size_t i = ARRAY_LEN(node->news->bridged.spans); i-- > 0;) {
        struct span bridged = node->news->bridged.spans[i];
        length += add_gap(gaps, at, MIN(bridged.from, silence.to));
        at = MAX(at, bridged.to);
    }
    return length + add_gap(gaps, at, silence.to);
}

struct span gaps_next_silence(const struct node *node, int64_t *seen_until)
{
    struct span silence = node->own->sa_silence;
    if (silence.to <= *seen_until)
        return (struct span){0};
    *seen_until = silence.to;
    return silence;
}

static void on_event(void *state, enum node_event event)
{
    struct gap_count *count = state;
    if (event != NODE_STEPPED)
        return;
    struct span silence = gaps_next_silence(count->node, &count->seen_until);
    int64_t length = silence.to - silence.from, gap = gaps_within(count->node, silence, NULL);
    count->silent_ms += length;
    count->gap_ms += gap;
    if (length >= JOURNALLED_FROM_MS)
        journal_add(count->node->journal, LOG_INFO, "gap",
                    json_pack("{so so}", "silence", json_seconds(length), "gap", json_seconds(gap)),
                    "OpenSM's SA kept queries waiting for %s; hosts could reach %s%s",
                    text_duration(length).text, gap ? "no new peer for " : "new peers throughout",
                    gap ? text_duration(gap).text : "");
}

static void add_metrics(void *state, struct metrics *metrics)
{
    const struct gap_count *count = state;
    metrics_counter(metrics, "smwarden_sa_silence_seconds_total",
                    "Time in which this member's serving master kept SA queries waiting.",
                    (double)count->silent_ms / 1000);
    metrics_counter(metrics, "smwarden_path_gap_seconds_total",
                    "The part of that in which no bridge answered.", (double)count->gap_ms / 1000);
}

void gaps_keep_count(struct node *node)
{
    static const struct service hooks = {.event = on_event, .metrics = add_metrics};
    struct gap_count count = {node};
    node_attach(node, &hooks, xmemdup(&count, sizeof count));
}
