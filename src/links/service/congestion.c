/* Lasting congestion in the status, the metrics and the journal. */
#include "state.h"

#include <syslog.h>

enum {
    NAMED_IN_TEXT = 3,
    JOBS_IN_TEXT = 8,
    MOST_SERIES = 20,
};

static json_t *lasting_in(const struct traffic_view *view)
{
    json_t *lasting = json_array();
    JSON_EACH(congestion, view && view->measured ? view->measured->congestion : NULL)
        if (json_get_bool(congestion, "lasting"))
            json_array_append(lasting, congestion);
    return lasting;
}

static void describe(const json_t *list, bool names_jobs, struct buf *text)
{
    buf_puts(text, "lasting congestion starts at ");
    for (size_t i = 0; i < MIN(json_array_size(list), NAMED_IN_TEXT); i++) {
        const json_t *each = json_array_get(list, i);
        buf_printf(text, "%s%s (waits of %.0f%% of the time", i ? ", " : "",
                   json_get_text(each, "port"), json_get_real(each, "wait_percent"));
        if (json_get_int(each, "spread"))
            buf_printf(text, "; it spreads to %s",
                       text_count(json_get_int(each, "spread"), "port").text);
        JSON_EACH(id, names_jobs ? json_object_get(each, "jobs") : NULL)
            if (id_index <= JOBS_IN_TEXT)
                buf_printf(text, "%s%s", id_index ? ", " : "; jobs: ",
                           id_index < JOBS_IN_TEXT ? json_string_value(id) : "more");
        buf_puts(text, ")");
    }
    if (json_array_size(list) > NAMED_IN_TEXT)
        buf_printf(text, " and %zu more", json_array_size(list) - NAMED_IN_TEXT);
}

void congestion_status(const struct node *node, json_t *status)
{
    json_auto_t *lasting = lasting_in(links_are_stale(node) ? NULL : traffic_latest(node));
    AUTO_BUF struct buf text = {0}, gist = {0};
    json_object_set_new(json_object_get(status, "links"), "congested",
                        json_integer((json_int_t)json_array_size(lasting)));
    if (!json_array_size(lasting))
        return;
    describe(lasting, true, &text);
    describe(lasting, false, &gist);
    status_problem(status, SEVERITY_NOTICE, "run: smwarden link list --by wait", "%s", text.data);
    status_withhold(status, gist.data);
}

void congestion_metrics(const struct node *node, struct metrics *metrics)
{
    json_auto_t *lasting = lasting_in(links_are_stale(node) ? NULL : traffic_latest(node));
    metrics_gauge(metrics, "smwarden_congestion_origins",
                  "Ports at which lasting congestion starts, up to 100.",
                  (double)json_array_size(lasting));
    metrics_family(metrics, "smwarden_congestion_wait_ratio", "gauge",
                   "For the 20 worst of them: the longest share of time that a port waits by it.");
    JSON_EACH(each, lasting)
        if (each_index < MOST_SERIES)
            metrics_sample(metrics, json_get_real(each, "wait_percent") / 100, "port",
                           json_get_text(each, "port"), "link", json_get_text(each, "link"), NULL);
}

/* One event for each spell, however its origins shift, so that it cannot flood the journal. */
void congestion_journal(const struct node *node, const struct traffic_view *before,
                        const struct traffic_view *now)
{
    json_auto_t *earlier = lasting_in(before), *lasting = lasting_in(now);
    AUTO_BUF struct buf text = {0};
    if (json_array_size(earlier) && !json_array_size(lasting))
        journal_add(node->journal, LOG_INFO, "congestion", NULL,
                    "the lasting congestion has ended");
    if (json_array_size(earlier) || !json_array_size(lasting))
        return;
    describe(lasting, false, &text);
    journal_add(node->journal, LOG_WARNING, "congestion", NULL, "%s", text.data);
}
