/* What the journal is told. */
#include "smwarden/links/report.h"

#include <syslog.h>

enum {
    MOST_SINGLE_EVENTS = 20, /* of one kind at one time; more links than this share events */
    LINKS_PER_EVENT = 64,
    NAMED_IN_TEXT = 6,
    AWAY = 1 << FAULT_DOWN | 1 << FAULT_DISABLED,
};

enum change {
    WENT_DOWN,
    CAME_UP,
    TURNED_OK, /* these three in the order of the verdicts */
    TURNED_SUSPECT,
    TURNED_BAD,
    CHANGES
};

static const struct {
    const char *kind, *words;
    int level;
} changes[CHANGES] = {
    [WENT_DOWN] = {"link_down", "went down", LOG_WARNING},
    [CAME_UP] = {"link_up", "came up", LOG_INFO},
    [TURNED_OK] = {"link_ok", "turned ok", LOG_INFO},
    [TURNED_SUSPECT] = {"link_suspect", "turned suspect", LOG_WARNING},
    [TURNED_BAD] = {"link_bad", "turned bad", LOG_WARNING},
};

struct links {
    const struct link **items;
    size_t count, capacity;
};

/* Takes over `text`. Returns the event's data. */
static json_t *add_event(json_t *events, int level, const char *kind, json_t *text,
                         struct hostlist *hosts)
{
    json_t *data = json_pack("{s[] so}", "links", "hosts", link_hosts_json(hosts));
    json_array_append_new(events, json_pack("{si ss so so}", "level", level, "kind", kind, "text",
                                            text, "data", data));
    return data;
}

static json_t *add_link_event(const struct link_graph *graph, struct links links, int level,
                              const char *kind, json_t *text, json_t *events)
{
    AUTO_HOSTLIST struct hostlist hosts = {0};
    LIST_EACH(link, &links)
        link_hosts_behind(graph, *link, &hosts);
    json_t *data = add_event(events, level, kind, text, &hosts);
    LIST_EACH(link, &links)
        json_array_append_new(json_object_get(data, "links"), json_text(link_name(*link).text));
    return data;
}

static json_t *tell(struct links links, enum change change)
{
    AUTO_BUF struct buf text = {0};
    const struct link *first = links.items[0];
    if (links.count > 1) {
        buf_printf(&text, "%zu links %s", links.count, changes[change].words);
        for (size_t i = 0; i < MIN(links.count, NAMED_IN_TEXT); i++)
            buf_printf(&text, "%s%s", i ? ", " : ": ", link_name(links.items[i]).text);
        if (links.count > NAMED_IN_TEXT)
            buf_printf(&text, " and %zu more", links.count - NAMED_IN_TEXT);
        return json_text(text.data);
    }
    buf_printf(&text, "link %s %s", link_name(first).text, changes[change].words);
    if (change == WENT_DOWN && link_is_up(first))
        buf_puts(&text, ", and is up again");
    if (change >= TURNED_SUSPECT) {
        buf_puts(&text, ": ");
        link_explain(first, &text);
    }
    return json_text(text.data);
}

static bool went_down(const struct link *old, const struct link *link)
{
    return link->drops != old->drops ||
           (link_is_up(old) && !link_is_up(link) && !link->ordered_down);
}

static bool has_new_verdict(const struct link *old, const struct link *link)
{
    if (link->faults & AWAY)
        return false;
    if (old->faults & AWAY)
        return link->verdict != LINK_OK;
    /* The rate of a link that is down is not judged, which mends nothing. */
    bool hidden = link->verdict < old->verdict && link_is_up(old) && !link_is_up(link);
    return link->verdict != old->verdict && !hidden;
}

static void sort_change(const struct link *old, const struct link *link, struct links by[CHANGES])
{
    static const struct link healthy;
    old = old ?: &healthy;
    if (link_is_drained(link))
        return;
    if (went_down(old, link))
        *LIST_ADD(&by[WENT_DOWN]) = link;
    if (link_joins_switches(link) && !link_is_up(old) && link_is_up(link))
        *LIST_ADD(&by[CAME_UP]) = link;
    if (has_new_verdict(old, link))
        *LIST_ADD(&by[TURNED_OK + link->verdict]) = link;
}

static void add_switch_event(const struct link_graph *graph, int index, bool lost, json_t *events)
{
    AUTO_HOSTLIST struct hostlist hosts = {0};
    const char *name = graph->switches.items[index].any_end->name;
    link_hosts_below(graph, index, &hosts);
    json_t *data =
        add_event(events, lost ? LOG_WARNING : LOG_INFO, lost ? "switch_lost" : "switch_back",
                  json_textf("switch %s is %s", name, lost ? "lost" : "back"), &hosts);
    json_object_set_new(data, "switch", json_text(name));
}

static void add_switch_farewell(const char *name, json_t *events)
{
    json_t *text =
        json_textf("switch %s is no longer missed: it is replaced, or meant to be gone", name);
    json_t *data = add_event(events, LOG_INFO, "link_accepted", text, &(struct hostlist){0});
    json_object_set_new(data, "switch", json_text(name));
}

static bool lists_switch(const struct link_counts *counts, uint64_t guid)
{
    LIST_EACH(end, &counts->lost_switches)
        if ((*end)->guid == guid)
            return true;
    return false;
}

static void add_switch_changes(const struct link_table *before, const struct link_graph *graph,
                               json_t *events)
{
    AUTO_LINK_COUNTS struct link_counts old = link_count(before), new = link_count(graph->table);
    LIST_EACH(end, &new.lost_switches)
        if (!lists_switch(&old, (*end)->guid))
            add_switch_event(graph, link_graph_find(graph, (*end)->guid), true, events);
    LIST_EACH(end, &old.lost_switches) {
        int index = link_graph_find(graph, (*end)->guid);
        if (index >= 0 && !graph->switches.items[index].any_end->lost_ms)
            add_switch_event(graph, index, false, events);
        else if (!lists_switch(&new, (*end)->guid))
            add_switch_farewell((*end)->name, events);
    }
}

void link_add_changes(const struct link_table *before, const struct link_graph *after,
                      json_t *events)
{
    struct links by[CHANGES] = {0};
    LIST_EACH(link, after->table)
        sort_change(link_table_match(before, link), link, by);
    add_switch_changes(before, after, events);
    for (enum change change = 0; change < CHANGES; change++) {
        size_t step = by[change].count > MOST_SINGLE_EVENTS ? LINKS_PER_EVENT : 1;
        for (size_t i = 0; i < by[change].count; i += step) {
            struct links some = {by[change].items + i, MIN(step, by[change].count - i)};
            add_link_event(after, some, changes[change].level, changes[change].kind,
                           tell(some, change), events);
        }
        free(by[change].items);
    }
}

void link_add_unwatched(int64_t since_ms, int64_t now_ms, json_t *events)
{
    json_t *text =
        json_textf("no member polled the links for %s", text_duration(now_ms - since_ms).text);
    json_t *data = add_event(events, LOG_WARNING, "link_unwatched", text, &(struct hostlist){0});
    json_object_set_new(data, "since_ms", json_integer(since_ms));
}

/* Returns the event's data. */
static json_t *add_act(const struct link_graph *graph, struct links links, const char *noun,
                       const char *name, struct link_act act, json_t *events)
{
    AUTO_FREE char *kind = xasprintf("%s_%s", text_equal(noun, "port") ? "link" : noun, act.verb),
                   *words = text_replace(act.verb, "_", " ");
    json_t *text = json_textf("%s %s %s by %s%s%s", noun, name, words, act.by,
                              *act.reason ? ": " : "", act.reason);
    int level = links.count && links.items[0]->ordered_down ? LOG_WARNING : LOG_INFO;
    json_t *data = add_link_event(graph, links, level, kind, text, events);
    json_object_update_new(
        data, json_pack("{so so}", "by", json_text(act.by), "reason", json_text(act.reason)));
    return data;
}

void link_add_action(const struct link_graph *graph, const struct link *link, struct link_act act,
                     json_t *events)
{
    add_act(graph, (struct links){&link, 1}, "link", link_name(link).text, act, events);
}

void link_add_order_event(const struct link_graph *graph, const struct link_order *order,
                          struct link_act act, json_t *events)
{
    const struct link *link = link_order_link(order, graph->table);
    const char *noun = link_order_is_drain(order) ? "switch" : "port";
    if (link && !link_order_is_drain(order))
        link_add_action(graph, link, act, events);
    else
        json_object_set_new(add_act(graph, (struct links){0}, noun, order->port.text, act, events),
                            noun, json_text(order->port.text));
}
