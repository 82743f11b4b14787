#include "smwarden/config/config.h"

#define LINKS(field) offsetof(struct config, links.field)

static const char *const quarantine_names[] = {"advise", "auto", NULL};

const struct option_spec link_options[] = {
    {"links.poll_interval", OPTION_DURATION, LINKS(poll_interval), "60s", .min = 100,
     .max = DURATION_NEVER,
     .help = "How often the leader reads the counters at both ends of every link; or "
             "topology.refresh, if that is shorter. With never, "
             "only lost and slow links are noticed."},
    {"links.suspect_errors", OPTION_INT, LINKS(suspect_errors), "10", .min = 1, .max = INT32_MAX,
     .help = "A link with this many new errors within two hours is suspect."},
    {"links.bad_errors", OPTION_INT, LINKS(bad_errors), "240", .min = 1, .max = INT32_MAX,
     .help = "With this many it is bad."},
    {"links.suspect_drops", OPTION_INT, LINKS(suspect_drops), "2", .min = 1, .max = 255,
     .help = "A link that has gone down this often within a day is suspect."},
    {"links.bad_drops", OPTION_INT, LINKS(bad_drops), "5", .min = 1, .max = 255,
     .help = "This often, and it is bad."},
    {"links.congested_percent", OPTION_INT, LINKS(congested_percent), "5", .min = 1, .max = 100,
     .help = "A port that waits to send for this share of the time is congested."},
    {"links.congested_after", OPTION_DURATION, LINKS(congested_after), "5m", .max = DURATION_NEVER,
     .help = "Congestion that lasts so long is named in the status, the journal and the metrics."},
    {"links.clear_saturated", OPTION_BOOL, LINKS(clear_saturated), "false",
     .help = "Whether to clear a counter that has reached its limit. Other readers see that too."},
    {"links.quarantine", OPTION_CHOICE, LINKS(quarantine), "advise", .choices = quarantine_names,
     .help = "auto disables bad links between switches; advise only says so."},
    {"links.quarantine_limit", OPTION_INT, LINKS(quarantine_limit), "10", .min = 1, .max = 1000,
     .help = "The most links that the quarantine holds at a time."},
    {"links.probation", OPTION_DURATION, LINKS(probation), "1h", .min = 1000, .max = DURATION_NEVER,
     .help = "How long the quarantine holds a link before it tries it again. The second time it "
             "is twice as long, and the third time the link stays disabled."},
    {0},
};
