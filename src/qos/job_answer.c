/* A job's story in one sentence. It says "no" only of what was looked for. */
#include "smwarden/base/text.h"
#include "smwarden/qos/job_story.h"

static void add_part(struct buf *parts, size_t count, const char *noun)
{
    buf_printf(parts, "%s%s%s", parts->size ? "; " : "", count >= JOB_STORY_MOST ? "at least " : "",
               text_count((int64_t)count, noun).text);
}

/* One that began while the job ran tells more than one from before. */
static void tell_faults(const json_t *faults, struct buf *parts)
{
    const json_t *chosen = json_array_get(faults, 0);
    JSON_EACH(fault, faults)
        chosen = text_equal(json_get_text(chosen, "when"), "before") ? fault : chosen;
    if (!chosen)
        return;
    add_part(parts, json_array_size(faults), "link fault");
    buf_printf(parts, " (%s%.200s)", json_array_size(faults) > 1 ? "such as: " : "",
               json_get_text(chosen, "text"));
}

static void tell_congestion(const json_t *ports, struct buf *parts)
{
    const json_t *worst = json_array_get(ports, 0), *jobs = json_object_get(worst, "jobs");
    if (!worst)
        return;
    add_part(parts, json_array_size(ports), "congested port");
    buf_printf(parts, " (%s waited %.0f%% of the time", json_get_text(worst, "port"),
               json_get_real(worst, "wait_percent"));
    if (json_get_int(worst, "discards"))
        buf_printf(parts, " and discarded %s",
                   text_count(json_get_int(worst, "discards"), "packet").text);
    if (json_array_size(jobs))
        buf_printf(parts, ", shared with job %s%s",
                   json_string_value(json_array_get(jobs, 0)) ?: "",
                   json_array_size(jobs) > 1 ? " and others" : "");
    buf_puts(parts, json_get_bool(worst, "doubtful") ? ", perhaps not in its time there)" : ")");
}

static void tell_of_routes(const json_t *routes, struct buf *caveats)
{
    const char *known = json_get_text(routes, "known");
    if (text_equal(known, "no"))
        buf_puts(caveats,
                 " Its routes are not known, so only faults near its hosts were looked for.");
    else if (text_equal(known, "partly"))
        buf_puts(caveats, " Its routes are known for only a part of its run.");
    double unwatched = json_get_real(routes, "unwatched_seconds");
    if (unwatched > 0)
        buf_printf(
            caveats,
            " No member polled for %s of its run, so its routes and their load then are not known.",
            text_duration((int64_t)(unwatched * 1000)).text);
    if (*json_get_text(routes, "unknown_hosts"))
        buf_printf(caveats, " This subnet lacks %.200s.", json_get_text(routes, "unknown_hosts"));
    if (json_get_bool(routes, "adaptive"))
        buf_puts(caveats, " With adaptive routing, its packets can have taken other links too.");
}

static const char *tell_of_polls(const json_t *story)
{
    const json_t *routes = json_object_get(story, "routes");
    if (!json_get_bool(routes, "measured"))
        return " No poll has measured congestion in its run.";
    if (json_get_int(story, "ended_ms") && !json_get_bool(routes, "polled_to_end"))
        return " No poll has covered its last moments yet.";
    return json_get_int(routes, "unread_ports") ? " Some ports' waits could not be read." : "";
}

json_t *job_story_answer(const json_t *story, const char *missing)
{
    const json_t *routes = json_object_get(story, "routes");
    bool is_known = !text_equal(json_get_text(routes, "known"), "no");
    size_t failovers = json_array_size(json_object_get(story, "failovers"));
    AUTO_BUF struct buf parts = {0};
    tell_faults(json_object_get(story, "faults"), &parts);
    tell_congestion(json_object_get(story, "congestion"), &parts);
    if (failovers)
        add_part(&parts, failovers, "failover");
    if (is_known && !json_get_int(routes, "switches"))
        return json_string("None of its hosts is on this subnet.");
    AUTO_BUF struct buf caveats = {0};
    tell_of_routes(routes, &caveats);
    buf_puts(&caveats, is_known ? tell_of_polls(story) : "");
    if (*missing)
        buf_printf(&caveats, " What %s recorded is missing.", missing);
    if (parts.size)
        return json_textf("It met %s.%s", parts.data, buf_text(&caveats));
    if (caveats.size)
        return json_textf("Nothing was found.%s", caveats.data);
    return json_textf("No fault, congestion or failover lay on its routes%s.",
                      json_get_int(story, "ended_ms") ? "" : ", up to the last poll");
}
