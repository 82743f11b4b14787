/* The whole fabric's links in a few figures and sentences. */
#include "smwarden/base/clock.h"
#include "smwarden/links/report.h"

enum {
    MOST_UPLINKS_LISTED = 200,
    MOST_DETAILS = 50,
    NAMED_IN_TEXT = 3,
};

static int compare_switches(const void *a, const void *b)
{
    uint64_t x = (*(const struct link_end *const *)a)->guid,
             y = (*(const struct link_end *const *)b)->guid;
    return (x > y) - (x < y);
}

static bool is_ailing(const struct link *link)
{
    return link->verdict && !link_has(link, FAULT_DOWN) && !link_has(link, FAULT_DISABLED);
}

/* A switch that has been replaced keeps only the links of hosts that have yet to return, and one
 * whose links are all disabled is not missed. */
static void find_lost_switches(const struct link_table *table,
                               bool (*counts_as)(const struct link *), struct link_counts *counts)
{
    LIST_EACH(link, table)
        for (int end = 0; end < 2 && counts_as(link); end++)
            if (link->ends[end].lost_ms)
                *LIST_ADD(&counts->lost_switches) = &link->ends[end];
    LIST_SORT(&counts->lost_switches, compare_switches);
    size_t kept = 0;
    LIST_EACH(end, &counts->lost_switches)
        if (!kept || counts->lost_switches.items[kept - 1]->guid != (*end)->guid)
            counts->lost_switches.items[kept++] = *end;
    counts->lost_switches.count = kept;
}

struct link_counts link_count(const struct link_table *table)
{
    const unsigned error_counters = (1u << (COUNTER_DOWNS + 1)) - 1;
    struct link_counts counts = {0};
    LIST_EACH(link, table) {
        counts.verdicts[link->verdict]++;
        counts.ailing[link->verdict] += is_ailing(link);
        counts.down +=
            !link_is_up(link) && !link_has(link, FAULT_DISABLED) && !link_is_drained(link);
        counts.disabled += !link_is_up(link) && link_has(link, FAULT_DISABLED);
        counts.unknown += link_is_unknown(link);
        counts.lost_uplinks += link_is_missed(link);
        for (int end = 0; end < 2 && link_is_up(link); end++)
            counts.saturated += (link_saturated(&link->ends[end]) & error_counters) != 0;
    }
    if (counts.lost_uplinks)
        find_lost_switches(table, link_is_missed, &counts);
    return counts;
}

void link_counts_free(struct link_counts *counts)
{
    free(counts->lost_switches.items);
}

static json_t *summarize(const struct link_counts *counts)
{
    const struct {
        size_t count;
        const char *noun, *after;
    } parts[] = {{counts->lost_switches.count, "switch", " lost"},
                 {counts->lost_uplinks, "uplink", " lost"},
                 {counts->ailing[LINK_BAD], "bad link", ""},
                 {counts->ailing[LINK_SUSPECT], "suspect link", ""},
                 {counts->unknown, "link", " unread"},
                 {counts->disabled, "link", " disabled"}};
    AUTO_BUF struct buf text = {0};
    for (size_t i = 0; i < ARRAY_LEN(parts); i++)
        if (parts[i].count)
            buf_printf(&text, "%s%s%s", text.size ? ", " : "",
                       text_count((int64_t)parts[i].count, parts[i].noun).text, parts[i].after);
    return json_string(buf_text(&text));
}

json_t *link_summary_json(const struct link_table *table)
{
    AUTO_LINK_COUNTS struct link_counts counts = link_count(table);
    json_t *switches = json_array(), *uplinks = json_array();
    LIST_EACH(end, &counts.lost_switches)
        json_array_append_new(switches, json_pack("{so so ss}", "name", json_text((*end)->name),
                                                  "guid", json_guid((*end)->guid), "since",
                                                  clock_format((*end)->lost_ms).text));
    LIST_EACH(link, table)
        if (link_is_missed(link) && json_array_size(uplinks) < MOST_UPLINKS_LISTED)
            json_array_append_new(uplinks, json_text(link_name(link).text));
    json_t *figures = json_pack(
        "{si si si si si si si si si}", "links", (int)table->count, "unknown", (int)counts.unknown,
        "suspect", (int)counts.verdicts[LINK_SUSPECT], "bad", (int)counts.verdicts[LINK_BAD],
        "down", (int)counts.down, "disabled", (int)counts.disabled, "lost_switches",
        (int)counts.lost_switches.count, "lost_uplinks", (int)counts.lost_uplinks,
        "saturated_ports", (int)counts.saturated);
    int64_t polled_ms = table->head.polled_ms;
    return json_pack("{ss? sI so so so so}", "polled",
                     polled_ms ? clock_format(polled_ms).text : NULL, "polls",
                     (json_int_t)table->head.polls, "counts", figures, "summary",
                     summarize(&counts), "lost_switches", switches, "lost_uplinks", uplinks);
}

/* Takes over `details`, which are the first of `count` things. */
static json_t *add_problem(json_t *problems, const char *check, size_t count, const char *noun,
                           const char *state, json_t *details, const char *advice)
{
    AUTO_BUF struct buf text = {0};
    buf_printf(&text, "%s %s %s", text_count((int64_t)count, noun).text, count == 1 ? "is" : "are",
               state);
    JSON_EACH(detail, details)
        if (detail_index < NAMED_IN_TEXT)
            buf_printf(&text, "%s%.250s", detail_index ? ", " : ": ", json_string_value(detail));
    if (count > NAMED_IN_TEXT)
        buf_printf(&text, " and %zu more", count - NAMED_IN_TEXT);
    json_t *problem = json_pack("{ss so so so}", "check", check, "text", json_text(text.data),
                                "advice", json_text(advice), "details", details);
    if (count <= NAMED_IN_TEXT)
        json_array_clear(details);
    json_array_append_new(problems, problem);
    return problem;
}

static json_t *names_of_lost(const struct link_counts *counts)
{
    json_t *names = json_array();
    LIST_EACH(end, &counts->lost_switches)
        if (json_array_size(names) < MOST_DETAILS)
            json_array_append_new(names, json_text((*end)->name));
    return names;
}

static char *advise_on_lost(const json_t *names)
{
    struct buf advice = {0};
    buf_puts(&advice,
             "check the power and the cables; if that is meant, run: smwarden topology accept");
    JSON_EACH(name, names)
        buf_printf(&advice, " %s", json_string_value(name));
    return advice.data;
}

static void add_lost_switches(const struct link_table *table, json_t *problems)
{
    struct link_counts counts = {0};
    find_lost_switches(table, link_is_missed, &counts);
    json_auto_t *names = names_of_lost(&counts);
    AUTO_FREE char *advice = advise_on_lost(names);
    if (counts.lost_switches.count)
        add_problem(problems, "lost_switches", counts.lost_switches.count, "switch", "lost",
                    json_incref(names), advice);
    link_counts_free(&counts);
}

/* They may be off, but nothing shows that, and they were up when they were last seen. */
static void add_cut_off_hosts(const struct link_table *table, json_t *problems)
{
    AUTO_LINK_COUNTS struct link_counts unreplaced = {0}, counts = {0};
    AUTO_HOSTLIST struct hostlist hosts = {0};
    find_lost_switches(table, link_joins_switches, &unreplaced);
    for (size_t i = 0; unreplaced.lost_switches.count && i < table->count; i++) {
        const struct link *link = &table->items[i];
        const struct link_end *leaf = link->ends;
        if (link->state != LINK_IS_UNREACHABLE || !(link->marks & MARK_WAS_UP) ||
            link_joins_switches(link) ||
            !LIST_SEARCH(&unreplaced.lost_switches, &leaf, compare_switches))
            continue;
        hostlist_add(&hosts, *link->host ? link->host : link->ends[1].name);
        if (!LIST_SEARCH(&counts.lost_switches, &leaf, compare_switches))
            *LIST_ADD(&counts.lost_switches) = leaf;
    }
    if (!hosts.count)
        return;
    json_auto_t *names = names_of_lost(&counts), *list = link_hosts_json(&hosts);
    AUTO_FREE char *advice = advise_on_lost(names);
    json_array_append_new(
        problems,
        json_pack("{ss so so s[] sb}", "check", "hosts_cut_off", "text",
                  json_textf("hosts that were up cannot be reached, since their switch is lost: "
                             "%.400s",
                             json_string_value(list)),
                  "advice", json_text(advice), "details", "critical", true));
}

enum trouble {
    UPLINK_LOST,
    BAD,
    SUSPECT,
    DISABLED,
    UP_AGAINST_ORDER,
    TROUBLES
};

/* A lost switch speaks for its links. */
static enum trouble trouble_of(const struct link *link)
{
    if (link_has(link, FAULT_DISABLED))
        return link_is_up(link) ? UP_AGAINST_ORDER : DISABLED;
    if (link_has(link, FAULT_DOWN))
        return link->ends[0].lost_ms || link->ends[1].lost_ms ? TROUBLES : UPLINK_LOST;
    return link->verdict == LINK_BAD ? BAD : link->verdict == LINK_SUSPECT ? SUSPECT : TROUBLES;
}

static json_t *detail_of(const struct link *link)
{
    AUTO_BUF struct buf reason = {0};
    if (!is_ailing(link))
        return json_text(link_name(link).text);
    link_explain(link, &reason);
    return json_textf("%s (%s)", link_name(link).text, buf_text(&reason));
}

static void add_trouble(const struct link *const *ranked, size_t ranked_count, enum trouble trouble,
                        json_t *problems)
{
    static const struct {
        const char *check, *noun, *state;
    } words[TROUBLES] = {
        [UPLINK_LOST] = {"lost_uplinks", "uplink", "lost"},
        [BAD] = {"bad_links", "link", "bad"},
        [SUSPECT] = {"suspect_links", "link", "suspect"},
        [DISABLED] = {"disabled_links", "link", "disabled"},
        [UP_AGAINST_ORDER] = {"disabled_links", "link", "to be disabled, but up"},
    };
    json_auto_t *details = json_array();
    AUTO_BUF struct buf advice = {0};
    size_t count = 0;
    for (size_t i = 0; i < ranked_count; i++) {
        if (trouble_of(ranked[i]) != trouble || count++ >= MOST_DETAILS)
            continue;
        json_array_append_new(details, detail_of(ranked[i]));
        if (count == 1)
            link_advise(ranked[i], &advice);
    }
    if (!count)
        return;
    json_t *problem = add_problem(problems, words[trouble].check, count, words[trouble].noun,
                                  words[trouble].state, json_incref(details),
                                  count == 1 ? buf_text(&advice) : "run: smwarden link list");
    json_object_set_new(problem, "minor", json_boolean(trouble >= SUSPECT));
}

static void add_unknown(const struct link_table *table, json_t *problems)
{
    json_auto_t *names = json_array();
    size_t count = 0;
    LIST_EACH(link, table)
        if (link_is_unknown(link) && count++ < MOST_DETAILS)
            json_array_append_new(names, json_text(link_name(link).text));
    if (count)
        add_problem(problems, "unread_links", count, "link",
                    "not judged, since the counters cannot be read", json_incref(names),
                    "try perfquery on this member. If OpenSM gives the ports PM keys, those are "
                    "the cause: smwarden sends none. With links out of use, updn and ftree have no "
                    "route to "
                    "some switches");
}

json_t *link_problems(const struct link_table *table)
{
    json_t *problems = json_array();
    size_t count;
    AUTO_FREE const struct link **ranked = link_table_rank(table, LINK_SUSPECT, &count);
    add_cut_off_hosts(table, problems);
    if (count)
        add_lost_switches(table, problems);
    for (enum trouble trouble = 0; trouble < TROUBLES; trouble++)
        add_trouble(ranked, count, trouble, problems);
    add_unknown(table, problems);
    return problems;
}

struct topo_changes link_list_topology_faults(const struct link_table *table,
                                              int64_t flap_window_ms)
{
    struct topo_changes faults = {0};
    LIST_EACH(link, table) {
        if (link_has(link, FAULT_DEGRADED))
            topo_change_add(&faults, TOPO_LINK_DEGRADED, xstrdup(link_name(link).text),
                            xasprintf("%s to %s", topo_rate_text(link->best).text,
                                      topo_rate_text(link->rate).text));
        if (link->marks & MARK_FLAPPING)
            topo_change_add(&faults, TOPO_LINK_FLAPPING, xstrdup(link_name(link).text),
                            xasprintf("down %s in %s",
                                      text_count(link_recent_flaps(link), "time").text,
                                      text_duration(flap_window_ms).text));
        if (link_has(link, FAULT_STUCK))
            topo_change_add(&faults, TOPO_PORT_STUCK,
                            link->marks & MARK_MUTE
                                ? xasprintf("%s - " LINK_NO_ANSWER, link_end_name(link->ends).text)
                                : xstrdup(link_name(link).text),
                            xasprintf("stuck in %s", link->marks & MARK_ARMED ? "Armed" : "Init"));
    }
    topo_changes_sort(&faults);
    return faults;
}
