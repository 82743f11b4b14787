/* The story of each re-initialization, told by the new master and replicated to all. */
#include "gaps.h"

#include "smwarden/supervisor/report.h"

enum {
    KEPT = 10,
    SHOWN = 5,
    LOG_GRACE_MS = 1000,
    /* How long gaps are counted for a member that does not come back, and how many are listed. */
    AFTERMATH_MS = 600000,
    GAPS_LISTED = 20,
};

struct timelines {
    struct node *node;
    const struct core *core;
    const struct report *report;
    const struct log_summary *logged;
    const struct carryover *carryover;
    struct replica *replica;
    json_t *all; /* newest first */
    int64_t told_reign, began_at, routed_at, ended_at, serving_at;
    uint64_t errors_before;
    bool replayed;
    uint64_t failovers[CAUSES];
    struct histogram outages;
    struct aftermath {
        int failed; /* the member, or NOBODY */
        int64_t gap_ms, seen_until;
        int64_t verified_at, recovered_at;
    } aftermath;
};

static void load(void *context)
{
    struct timelines *timelines = context;
    json_auto_t *json = blob_json(replica_blob(timelines->replica));
    json_t *list = json_object_get(json, "timelines");
    json_decref(timelines->all);
    timelines->all = json_is_array(list) ? json_incref(list) : json_array();
}

static void publish(struct timelines *timelines)
{
    while (json_array_size(timelines->all) > KEPT)
        json_array_remove(timelines->all, KEPT);
    if (node_is_leader(timelines->node))
        replica_publish(timelines->replica, timelines->node->state->epoch,
                        blob_from_json(json_pack("{sO}", "timelines", timelines->all)));
}

PRINTF_LIKE(4)
static void add_step(json_t *timeline, int64_t after_ms, const char *name, const char *format, ...)
{
    char text[512];
    TEXT_FORMAT(text, format);
    json_array_append_new(json_object_get(timeline, "steps"),
                          json_pack("{so ss so}", "after", json_seconds(MAX(after_ms, 0)), "name",
                                    name, "text", json_text(text)));
}

static void add_phase(json_t *timeline, struct buf *text, const char *name, int64_t from,
                      int64_t to)
{
    if (!from || to < from)
        return;
    json_object_set_new(json_object_get(timeline, "phases"), name, json_seconds(to - from));
    if (text)
        buf_printf(text, "%s%s %s", text->size ? ", " : "", name, text_duration(to - from).text);
}

/* In a handover, the old master serves until ours says that it is master. */
static int64_t outage_start(const struct timelines *timelines)
{
    const struct cluster_state *state = timelines->node->state;
    int64_t master_at = timelines->logged->master_at;
    return state->vacancy.cause == CAUSE_HANDOVER && master_at ? MIN(master_at, state->outage_since)
                                                               : state->outage_since;
}

static void add_steps(struct timelines *timelines, json_t *timeline, int64_t start)
{
    struct node *node = timelines->node;
    const struct vacancy *vacancy = &node->state->vacancy;
    const struct log_summary *logged = timelines->logged;
    if (vacancy->cause != CAUSE_START && vacancy->cause != CAUSE_HANDOVER) {
        add_phase(timeline, NULL, "detection", start, vacancy->detected_at);
        add_step(timeline, vacancy->detected_at - start, "detected", "%s",
                 *vacancy->evidence ? vacancy->evidence : "the subnet has no master");
    }
    if (vacancy->fenced_at)
        add_step(timeline, vacancy->fenced_at - start, "fenced", "confirmed");
    AUTO_BUF struct buf phases = {0};
    add_phase(timeline, &phases, "discovery", logged->discovering_at, logged->master_at);
    add_phase(timeline, &phases, "routing", logged->master_at, timelines->routed_at);
    add_phase(timeline, &phases, "programming", timelines->routed_at, timelines->ended_at);
    add_step(timeline, node->state->master_since - start, "master", "%s, epoch %" PRIu64 "; %s",
             node_name(node, node->self), node->state->epoch,
             *carryover_outcome(timelines->carryover)
                 ? carryover_outcome(timelines->carryover)
                 : "routing afresh, because OpenSM took the role by itself");
    if (timelines->ended_at)
        add_step(timeline, timelines->ended_at - start, "swept", "%s%s", buf_text(&phases),
                 logged->failed ? ", with errors" : "");
    add_step(timeline, MAX(timelines->serving_at, timelines->ended_at) - start, "serving",
             "SA answers");
}

static void add_gaps(struct timelines *timelines, json_t *timeline, struct span silence)
{
    json_t *listed = json_object_get(timeline, "gaps");
    spans_t gaps = {0};
    timelines->aftermath.gap_ms += gaps_within(timelines->node, silence, &gaps);
    json_object_set_new(timeline, "gap", json_seconds(timelines->aftermath.gap_ms));
    LIST_EACH(gap, &gaps)
        if (json_array_size(listed) < GAPS_LISTED)
            json_array_append_new(listed, json_pack("{so so}", "after",
                                                    json_seconds(gap->from - timelines->began_at),
                                                    "seconds", json_seconds(gap->to - gap->from)));
    free(gaps.items);
}

static void tell(struct timelines *timelines)
{
    struct node *node = timelines->node;
    const struct vacancy *vacancy = &node->state->vacancy;
    int64_t start = outage_start(timelines), outage = timelines->serving_at - start;
    const char *from =
        vacancy->last_master == NOBODY ? NULL : node_name(node, vacancy->last_master);
    uint64_t errors = timelines->logged->errors - timelines->errors_before;
    json_t *timeline = json_pack(
        "{sI ss ss? ss ss sI so so sb sI so* s{} s[] s[]}", "epoch", (json_int_t)node->state->epoch,
        "master", node_name(node, node->self), "from", from, "cause", cause_name(vacancy->cause),
        "began", clock_format(clock_to_wall(start)).text, "began_ms",
        (json_int_t)clock_to_wall(start), "outage", json_seconds(outage), "engine",
        json_text(timelines->replayed ? "file" : timelines->logged->engine), "replayed",
        timelines->replayed, "errors", (json_int_t)errors, "last_error",
        errors ? json_text(timelines->logged->last_error) : NULL, "phases", "steps", "gaps");
    /* Otherwise a host may have been backing off from its joins for up to 16 s more. */
    json_object_set_new(timeline, "gap_is_whole", json_boolean(node->news->spared_hosts));
    add_steps(timelines, timeline, start);
    timelines->began_at = start;
    timelines->aftermath =
        (struct aftermath){vacancy->last_master, .seen_until = timelines->serving_at};
    add_gaps(timelines, timeline, (struct span){start, timelines->serving_at});
    timelines->failovers[vacancy->cause]++;
    if (vacancy->cause != CAUSE_START)
        histogram_observe(&timelines->outages, (double)outage / 1000);
    journal_add(node->journal, LOG_INFO, "serving", json_deep_copy(timeline),
                "%s's SA answers, after %s without one (%s%s%s)", node_name(node, node->self),
                text_duration(outage).text, cause_name(vacancy->cause), from ? ", from " : "",
                from ? from : "");
    json_array_insert_new(timelines->all, 0, timeline);
    publish(timelines);
}

static void tell_if_due(struct timelines *timelines, bool now)
{
    const struct node *node = timelines->node;
    if (!timelines->report->serving || node->state->adopted ||
        timelines->told_reign == node->state->master_since)
        return;
    if (!timelines->serving_at)
        timelines->serving_at = clock_ms();
    if (!now && !timelines->ended_at && clock_ms() - timelines->serving_at < LOG_GRACE_MS)
        return;
    timelines->told_reign = node->state->master_since;
    tell(timelines);
}

static json_t *own_timeline(const struct timelines *timelines)
{
    const struct node *node = timelines->node;
    json_t *timeline = json_array_get(timelines->all, 0);
    bool ours = timelines->began_at && timelines->told_reign == node->state->master_since &&
                text_equal(json_get_text(timeline, "master"), node_name(node, node->self));
    return ours ? timeline : NULL;
}

/* A master takes a new epoch after any rival's, and its story is still the same. */
static void follow_epoch(struct timelines *timelines)
{
    const struct cluster_state *state = timelines->node->state;
    json_t *timeline = own_timeline(timelines);
    if (!timeline || !state->reigning || (uint64_t)json_get_int(timeline, "epoch") == state->epoch)
        return;
    json_object_set_new(timeline, "epoch", json_integer((json_int_t)state->epoch));
    publish(timelines);
}

/* The repair of broken routes, and the failed member's return, each stall the SA again. */
static void follow_aftermath(struct timelines *timelines)
{
    const struct node *node = timelines->node;
    struct aftermath *aftermath = &timelines->aftermath;
    json_t *timeline = own_timeline(timelines);
    if (!timeline)
        return;
    if (!aftermath->recovered_at && aftermath->verified_at &&
        (aftermath->failed == NOBODY || core_view(timelines->core, aftermath->failed).ready))
        aftermath->recovered_at = clock_ms();
    struct span silence = gaps_next_silence(node, &aftermath->seen_until);
    if (silence.from > (aftermath->recovered_at ?: timelines->began_at + AFTERMATH_MS) ||
        !gaps_within(node, silence, NULL))
        return;
    add_gaps(timelines, timeline, silence);
    publish(timelines);
}

static void add_verification(struct timelines *timelines)
{
    const struct node *node = timelines->node;
    json_t *moved = carryover_moved(timelines->carryover);
    tell_if_due(timelines, true);
    json_t *timeline = own_timeline(timelines);
    timelines->aftermath.verified_at = clock_ms();
    AUTO_FREE char *text =
        !moved
            ? xstrdup("there was no snapshot to compare with")
            : xasprintf(
                  "moved: %s, %s, %s, %s; %s repaired",
                  text_count(json_get_int(moved, "lids"), "LID").text,
                  text_count(json_get_int(moved, "routes"), "route").text,
                  text_count(json_get_int(moved, "partitions"), "partition").text,
                  json_get_int(moved, "multicast_groups_compared")
                      ? text_count(json_get_int(moved, "multicast_groups"), "multicast group").text
                      : "multicast groups not checked",
                  text_count(json_get_int(moved, "routes_repaired"), "broken route").text);
    journal_add(node->journal, LOG_INFO, "verified", json_deep_copy(moved), "%s", text);
    if (timeline) {
        add_step(timeline, clock_ms() - timelines->began_at, "verified", "%s", text);
        if (moved)
            json_object_set(timeline, "moved", moved);
        publish(timelines);
    }
}

static void on_event(void *state, enum node_event event)
{
    struct timelines *timelines = state;
    const struct node *node = timelines->node;
    enum sm_state sm = node->state->sm.state;
    if (event == NODE_VERIFIED) {
        add_verification(timelines);
    } else if (event == NODE_ROUTED && !timelines->routed_at) {
        timelines->routed_at = timelines->logged->routed_at;
        timelines->replayed = timelines->logged->replayed;
    } else if (event == NODE_SWEPT && !timelines->ended_at) {
        timelines->ended_at = timelines->logged->ended_at;
    } else if (event == NODE_STEPPED && sm != SM_MASTER &&
               (timelines->serving_at || sm == SM_STOPPED || !node->state->seeks_role)) {
        timelines->routed_at = timelines->ended_at = timelines->serving_at = 0;
        timelines->replayed = false;
        timelines->errors_before = timelines->logged->errors;
    } else if (event == NODE_STEPPED) {
        tell_if_due(timelines, false);
        follow_epoch(timelines);
        follow_aftermath(timelines);
    }
}

static void add_status(void *state, json_t *status)
{
    const struct timelines *timelines = state;
    json_t *shown = json_array();
    for (size_t i = 0; i < MIN(json_array_size(timelines->all), SHOWN); i++)
        json_array_append(shown, json_array_get(timelines->all, i));
    json_object_set_new(status, "timelines", shown);
}

static void add_by_name(struct metrics *metrics, const json_t *values, const char *label,
                        const char *const *names)
{
    for (; *names; names++)
        if (json_object_get(values, *names))
            metrics_sample(metrics, json_get_real(values, *names), label, *names, NULL);
}

static void add_metrics(void *state, struct metrics *metrics)
{
    const struct timelines *timelines = state;
    const json_t *last = json_array_get(timelines->all, 0);
    metrics_family(metrics, "smwarden_failovers_total", "counter",
                   "Times that this member became master, by cause.");
    for (int cause = 0; cause < CAUSES; cause++)
        metrics_sample(metrics, (double)timelines->failovers[cause], "cause", cause_name(cause),
                       NULL);
    metrics_histogram(metrics, "smwarden_outage_seconds",
                      "Time without an SA, in the failovers that this member completed.",
                      &timelines->outages);
    if (!last)
        return;
    metrics_gauge(metrics, "smwarden_last_failover_timestamp_seconds",
                  "When the latest change of master began.",
                  (double)json_get_int(last, "began_ms") / 1000);
    metrics_gauge(metrics, "smwarden_last_outage_seconds",
                  "Time without an SA in the latest change of master.",
                  json_get_real(last, "outage"));
    if (json_object_get(last, "gap"))
        metrics_gauge(
            metrics, "smwarden_last_gap_seconds",
            "Time in which a Linux host could not reach a new peer, from the latest fault "
            "until its member was back.",
            json_get_real(last, "gap"));
    metrics_family(metrics, "smwarden_last_phase_seconds", "gauge",
                   "The phases of the latest change of master.");
    add_by_name(metrics, json_object_get(last, "phases"), "phase",
                (const char *[]){"detection", "discovery", "routing", "programming", NULL});
    metrics_family(metrics, "smwarden_last_moved", "gauge",
                   "What the latest change of master moved.");
    add_by_name(metrics, json_object_get(last, "moved"), "what",
                (const char *[]){"lids", "routes", "partitions", "multicast_groups", NULL});
}

void report_keep_timelines(const struct report_sources *sources)
{
    static const struct service hooks = {
        .event = on_event, .status = add_status, .metrics = add_metrics};
    struct node *node = sources->node;
    struct timelines *timelines = xcalloc(1, sizeof *timelines);
    *timelines = (struct timelines){node,
                                    member_core(sources->member),
                                    core_report(member_core(sources->member)),
                                    sm_log_summary(sources->sm),
                                    sources->carryover,
                                    .outages = {.first = 0.125, .factor = 2}};
    timelines->replica = replicas_add(
        node->replicas,
        &(struct replica_spec){.name = "timelines", .arrived = load, .context = timelines});
    load(timelines);
    node_attach(node, &hooks, timelines);
    gaps_keep_count(node);
}
