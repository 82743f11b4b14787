#include "smwarden/links/report.h"

enum {
    WORST_LINKS = 20
};

static double verdict_of(const struct link *link)
{
    return link->verdict;
}

static double errors_of(const struct link *link)
{
    return (double)link_recent_errors(link);
}

static double drops_of(const struct link *link)
{
    return link_recent_drops(link);
}

static void write_worst(const struct link_table *table, struct metrics *metrics)
{
    static const struct {
        const char *name, *help;
        double (*value)(const struct link *link);
    } families[] = {
        {"smwarden_link_verdict", "For the 20 worst links: 1 if suspect, 2 if bad.", verdict_of},
        {"smwarden_link_recent_errors", "Their errors within two hours.", errors_of},
        {"smwarden_link_recent_drops", "How often they went down within a day.", drops_of},
    };
    size_t count;
    AUTO_FREE const struct link **ranked = link_table_rank(table, LINK_SUSPECT, &count);
    for (size_t family = 0; family < ARRAY_LEN(families); family++) {
        metrics_family(metrics, families[family].name, "gauge", families[family].help);
        for (size_t i = 0; i < MIN(count, WORST_LINKS); i++)
            metrics_sample(metrics, families[family].value(ranked[i]), "link",
                           link_name(ranked[i]).text, NULL);
    }
}

static bool is_bad_in_use(const struct link *link)
{
    return link->verdict == LINK_BAD && !link_has(link, FAULT_DOWN) &&
           !link_has(link, FAULT_DISABLED);
}

/* A lost switch speaks for its links. */
static bool is_lost_alone(const struct link *link)
{
    return link_is_missed(link) && !link->ends[0].lost_ms && !link->ends[1].lost_ms;
}

static bool is_faulty(const struct link *link)
{
    return link_has(link, FAULT_DEGRADED) || link_has(link, FAULT_STUCK) ||
           link->marks & MARK_FLAPPING;
}

/* For alerts. The first in the table are taken, since a ranking would shift and restart them. */
static void write_named(const struct link_table *table, const struct link_counts *counts,
                        struct metrics *metrics)
{
    static const struct {
        const char *name;
        bool (*holds)(const struct link *link);
    } conditions[] = {{"bad", is_bad_in_use}, {"lost", is_lost_alone}, {"faulty", is_faulty}};
    metrics_family(metrics, "smwarden_link_trouble", "gauge",
                   "1 for each of up to 20 links in each condition.");
    for (size_t i = 0; i < ARRAY_LEN(conditions); i++) {
        size_t written = 0;
        LIST_EACH(link, table)
            if (link->verdict && conditions[i].holds(link) && written++ < WORST_LINKS)
                metrics_sample(metrics, 1, "condition", conditions[i].name, "link",
                               link_name(link).text, "host", link->host, NULL);
    }
    metrics_family(metrics, "smwarden_switch_lost", "gauge",
                   "1 for each of up to 20 lost switches.");
    for (size_t i = 0; i < MIN(counts->lost_switches.count, WORST_LINKS); i++)
        metrics_sample(metrics, 1, "switch", counts->lost_switches.items[i]->name, NULL);
}

void link_write_metrics(const struct link_table *table, struct metrics *metrics)
{
    AUTO_LINK_COUNTS struct link_counts counts = link_count(table);
    const struct link_header *head = &table->head;
    metrics_family(metrics, "smwarden_links", "gauge", "Links, by their condition.");
    const struct {
        const char *name;
        size_t count;
    } conditions[] = {{"ok", counts.verdicts[LINK_OK] - counts.unknown},
                      {"unknown", counts.unknown},
                      {"suspect", counts.ailing[LINK_SUSPECT]},
                      {"bad", counts.ailing[LINK_BAD]},
                      {"lost", counts.lost_uplinks},
                      {"disabled", counts.disabled}};
    for (size_t i = 0; i < ARRAY_LEN(conditions); i++)
        metrics_sample(metrics, (double)conditions[i].count, "condition", conditions[i].name, NULL);
    metrics_gauge(metrics, "smwarden_lost_switches", "Switches that have left the fabric.",
                  (double)counts.lost_switches.count);
    metrics_counter(metrics, "smwarden_link_errors_total", "New errors on all links.",
                    (double)head->errors);
    metrics_counter(metrics, "smwarden_link_drops_total", "Times that any link went down.",
                    (double)head->drops);
    metrics_counter(metrics, "smwarden_link_polls_total", "Polls of all counters.",
                    (double)head->polls);
    metrics_gauge(metrics, "smwarden_link_poll_seconds", "How long the latest poll took.",
                  head->poll_ms / 1000.0);
    metrics_gauge(metrics, "smwarden_link_unanswered_ports",
                  "Active ports that did not answer the latest poll.", head->unanswered);
    metrics_gauge(metrics, "smwarden_link_saturated_ports",
                  "Ports with an error counter that is at its limit.", (double)counts.saturated);
    write_worst(table, metrics);
    write_named(table, &counts, metrics);
}

/* The columns after the counters. */
enum {
    COLUMN_UP = COUNTERS,
    COLUMN_RATE,
    COLUMNS
};

static void write_column(const struct link *link, int index, int column, struct metrics *metrics)
{
    const struct link_end *end = &link->ends[index];
    if (column < COUNTERS && !end->widths)
        return;
    double value = column == COLUMN_UP ? link->state == LINK_IS_UP
                   : column == COLUMN_RATE
                       ? link_is_up(link) * 125e3 * (double)topo_rate_mbps(link->rate)
                   : column >= COUNTER_SENT ? 4 * (double)end->counters[column]
                                            : (double)end->counters[column];
    char port[4];
    snprintf(port, sizeof port, "%d", end->port);
    metrics_sample(metrics, value, "guid", text_guid(end->guid).text, "port", port, "node",
                   end->name, "peer", link_end_name(&link->ends[!index]).text, NULL);
}

void link_write_port_metrics(const struct link_table *table, struct metrics *metrics)
{
    static const char *const names[COLUMNS] = {
        [COUNTER_SYMBOL_ERRORS] = "smwarden_port_symbol_errors_total",
        [COUNTER_RECEIVE_ERRORS] = "smwarden_port_receive_errors_total",
        [COUNTER_RECOVERIES] = "smwarden_port_error_recoveries_total",
        [COUNTER_INTEGRITY_ERRORS] = "smwarden_port_integrity_errors_total",
        [COUNTER_OVERRUNS] = "smwarden_port_buffer_overruns_total",
        [COUNTER_DOWNS] = "smwarden_port_link_downs_total",
        [COUNTER_DISCARDS] = "smwarden_port_transmit_discards_total",
        [COUNTER_WAIT] = "smwarden_port_transmit_wait_total",
        [COUNTER_SENT] = "smwarden_port_transmit_bytes_total",
        [COUNTER_RECEIVED] = "smwarden_port_receive_bytes_total",
        [COLUMN_UP] = "smwarden_port_up",
        [COLUMN_RATE] = "smwarden_port_rate_bytes_per_second",
    };
    for (int column = 0; column < COLUMNS; column++) {
        metrics_family(metrics, names[column], column < COUNTERS ? "counter" : "gauge",
                       column < COUNTERS     ? counter_name(column)
                       : column == COLUMN_UP ? "Whether its link is Active."
                                             : "Its link's rate in one direction.");
        LIST_EACH(link, table)
            for (int end = 0; end < 2; end++)
                write_column(link, end, column, metrics);
    }
}
