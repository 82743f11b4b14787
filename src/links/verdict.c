#include "smwarden/links/verdict.h"

#include "smwarden/base/hostlist.h"

enum {
    FEWEST_NEIGHBOURS = 3, /* the link itself included */
    LINKS_PER_STUCK_PERIOD = 2000,
    FEWEST_OF_A_WHOLE = 8,
};

/* A link among its like: those that join the same models at the same tiers. */
struct likeness {
    uint64_t place; /* a switch's GUID, or zero for the whole fabric */
    uint64_t kind;
    struct link *link;
};

static uint64_t kind_of(const struct link_end *near, const struct link_end *far)
{
    return (uint64_t)near->model << 40 | (uint64_t)far->model << 24 | near->tier << 16 |
           far->tier << 8 | far->is_switch;
}

static int compare_groups(const struct likeness *x, const struct likeness *y)
{
    if (x->place != y->place)
        return x->place > y->place ? -1 : 1;
    return (x->kind > y->kind) - (x->kind < y->kind);
}

static int compare_likeness(const void *a, const void *b)
{
    const struct likeness *x = a, *y = b;
    return compare_groups(x, y) ?: memcmp(&x->link->rate, &y->link->rate, sizeof x->link->rate);
}

/* In a group that is sorted by rate, one that two thirds have is in the middle. */
static void compare_with_group(struct link_table *table, const struct likeness *group, size_t count,
                               bool *compared)
{
    struct topo_rate usual = group[count / 2].link->rate;
    size_t alike = 0;
    for (size_t i = 0; i < count; i++)
        alike += memcmp(&group[i].link->rate, &usual, sizeof usual) == 0;
    for (const struct likeness *member = group; member < group + count; member++) {
        bool *has_neighbours = &compared[member->link - table->items];
        if ((member->place || !*has_neighbours) && 3 * alike >= 2 * count &&
            topo_rate_mbps(member->link->rate) < topo_rate_mbps(usual))
            member->link->usual = usual;
        *has_neighbours |= member->place != 0;
    }
}

/* A link is compared with its like on its switches or, where those are too few, on the fabric. */
void link_table_compare_rates(struct link_table *table)
{
    LIST(struct likeness) all = {0};
    AUTO_FREE bool *compared = xcalloc(table->count + 1, sizeof *compared);
    LIST_EACH(link, table) {
        const struct link_end *ends = link->ends;
        link->usual = (struct topo_rate){0};
        if (!link_is_up(link) || !topo_rate_mbps(link->rate))
            continue;
        uint64_t kinds[2] = {kind_of(&ends[0], &ends[1]), kind_of(&ends[1], &ends[0])};
        for (int end = 0; end < 2 && ends[end].is_switch; end++)
            *LIST_ADD(&all) = (struct likeness){ends[end].guid, kinds[end], link};
        *LIST_ADD(&all) =
            (struct likeness){0, ends[1].is_switch ? MIN(kinds[0], kinds[1]) : kinds[0], link};
    }
    LIST_SORT(&all, compare_likeness);
    for (size_t first = 0, end = 0; first < all.count; first = end) {
        while (end < all.count && compare_groups(&all.items[first], &all.items[end]) == 0)
            end++;
        if (end - first >= FEWEST_NEIGHBOURS)
            compare_with_group(table, &all.items[first], end - first, compared);
    }
    free(all.items);
}

static uint64_t recent_at(const struct link_end *end, enum counter counter)
{
    return (uint64_t)end->recent[0][counter] + end->recent[1][counter];
}

static uint64_t recent_from(const struct link *link, enum counter first)
{
    uint64_t sum = 0;
    for (enum counter counter = first; counter < ERROR_COUNTERS; counter++)
        sum += recent_at(&link->ends[0], counter) + recent_at(&link->ends[1], counter);
    return sum;
}

static unsigned recent_blocks(const struct link_end *end)
{
    return end->recent_blocks[0] + end->recent_blocks[1];
}

static bool has_countless_blocks(const struct link_end *end)
{
    return end->recent_blocks[0] == UINT8_MAX || end->recent_blocks[1] == UINT8_MAX;
}

uint64_t link_recent_errors(const struct link *link)
{
    return recent_from(link, 0) + recent_blocks(&link->ends[0]) + recent_blocks(&link->ends[1]);
}

unsigned link_recent_drops(const struct link *link)
{
    unsigned sum = 0;
    for (int hour = 0; hour < LINK_HOURS; hour++)
        sum += link->hourly_drops[hour];
    return sum;
}

unsigned link_recent_flaps(const struct link *link)
{
    unsigned sum = 0;
    for (int slot = 0; slot < LINK_FLAP_SLOTS; slot++)
        sum += link->flaps[slot];
    return sum;
}

/* Whether one end has stopped answering while the other still does. */
static bool has_silent_end(const struct link *link)
{
    for (int end = 0; end < 2; end++)
        if (link->ends[end].silence >= LINK_SILENT_POLLS && link->ends[end].widths &&
            link->ends[!end].fresh)
            return true;
    return false;
}

static void find(struct link *link, enum link_fault fault, bool suspect, bool bad)
{
    link->faults |= (suspect || bad) << fault;
    link->verdict = MAX(link->verdict, bad ? LINK_BAD : suspect ? LINK_SUSPECT : LINK_OK);
}

/* What holds of the whole fabric is no fault of one cable. */
struct whole {
    bool is_slower; /* two thirds of it, as after a change of force_link_width */
    bool is_unread; /* nothing answered the latest poll */
    int64_t stuck_periods;
};

static struct whole look_at_whole(const struct link_table *table)
{
    size_t up = 0, slower = 0, read = 0;
    LIST_EACH(link, table) {
        up += link_is_up(link);
        slower += link_is_up(link) && topo_rate_below(link->rate, link->best);
        read += link->ends[0].fresh || link->ends[1].fresh;
    }
    /* A link that comes up during one sweep waits for the next, and sweeps grow with the fabric. */
    return (struct whole){slower >= FEWEST_OF_A_WHOLE && 3 * slower >= 2 * up,
                          table->head.polls && !read,
                          MAX((int64_t)table->count / LINKS_PER_STUCK_PERIOD, 1)};
}

static void set_mark(struct link *link, enum link_mark mark, bool holds)
{
    link->marks = (link->marks & ~mark) | (holds ? mark : 0);
}

static bool is_unread(const struct link *link, struct whole whole)
{
    int silence = MAX(MIN(link->ends[0].silence, link->ends[1].silence), link->missed_polls);
    return link->state == LINK_IS_UP && silence >= (whole.is_unread ? 1 : LINK_SILENT_POLLS);
}

/* Until a poll has read a host that was away, its latest drops may turn out to be a boot's. */
static unsigned drops_in_doubt(const struct link *link)
{
    return link->marks & MARK_RESTARTED                   ? link->drops_away
           : link->was_away && !link_joins_switches(link) ? MIN(link->drops_away, LINK_BOOT_DROPS)
                                                          : 0;
}

static void judge_rate(struct link *link, struct whole whole)
{
    int64_t mbps = topo_rate_mbps(link->rate), usual = topo_rate_mbps(link->usual);
    bool degraded = topo_rate_below(link->rate, link->best) && !whole.is_slower;
    bool slow = usual && !degraded && mbps != topo_rate_mbps(link->accepted);
    find(link, FAULT_DEGRADED, false, degraded);
    /* Half the rate may be a split cable. */
    find(link, FAULT_SLOW, slow, slow && 3 * mbps < usual);
}

static void judge(struct link *link, const struct config *site, struct whole whole,
                  int64_t mapped_ms)
{
    const struct links_config *config = &site->links;
    bool flaps = link_recent_flaps(link) >= (unsigned)site->topology.flap_count,
         overdue = (mapped_ms - link->since_ms) / whole.stuck_periods >= site->topology.stuck_after;
    set_mark(link, MARK_FLAPPING, flaps);
    set_mark(link, MARK_UNREAD, is_unread(link, whole));
    uint64_t errors = link_recent_errors(link);
    int drops = (int)link_recent_drops(link) - (int)drops_in_doubt(link);
    link->faults = link->verdict = 0;
    if (link_is_drained(link) && !link->ordered_down) {
        link->marks &= ~(MARK_FLAPPING | MARK_UNREAD);
        return;
    }
    find(link, FAULT_DISABLED, false,
         link->ordered_down || (link_joins_switches(link) && link->state == LINK_IS_DISABLED));
    find(link, FAULT_DOWN, false, link_is_missed(link));
    /* Each recovery, integrity error or overrun already stands for many errors. */
    find(link, FAULT_ERRORS,
         errors >= (uint64_t)config->suspect_errors || recent_from(link, COUNTER_RECOVERIES),
         errors >= (uint64_t)config->bad_errors || has_countless_blocks(&link->ends[0]) ||
             has_countless_blocks(&link->ends[1]));
    find(link, FAULT_DROPS, drops >= config->suspect_drops || flaps, drops >= config->bad_drops);
    if (!link_is_up(link))
        return;
    judge_rate(link, whole);
    find(link, FAULT_DISCARDS, link->ends[0].discarded || link->ends[1].discarded, false);
    find(link, FAULT_STUCK, link->state == LINK_IS_INIT && overdue, false);
    find(link, FAULT_SILENT, link->state == LINK_IS_UP && has_silent_end(link), false);
    find(link, FAULT_SATURATED, link->ends[0].filled || link->ends[1].filled, false);
}

void link_table_judge(struct link_table *table, const struct config *config,
                      const struct host_tallies *elsewhere)
{
    link_table_compare_rates(table);
    struct whole whole = look_at_whole(table);
    LIST_EACH(link, table)
        judge(link, config, whole, table->head.mapped_ms);
    link_table_judge_hosts(table, elsewhere, config->topology.stuck_after);
}

#define HIGHER_FIRST(x, y) (((x) < (y)) - ((x) > (y)))

/* A bad link that carries traffic harms it, so it comes before one that is down. */
static int compare_badness(const void *a, const void *b)
{
    const struct link *x = *(const struct link *const *)a, *y = *(const struct link *const *)b;
    return HIGHER_FIRST(x->verdict, y->verdict)
               ?: HIGHER_FIRST(x->verdict && link_is_up(x), y->verdict && link_is_up(y))
               ?: HIGHER_FIRST(link_recent_errors(x), link_recent_errors(y))
               ?: HIGHER_FIRST(link_recent_drops(x), link_recent_drops(y))
               ?: hostlist_compare(x->ends[0].name, y->ends[0].name)
               ?: link_compare(x, y);
}

const struct link **link_table_rank(const struct link_table *table, enum link_verdict least,
                                    size_t *count)
{
    const struct link **ranked = xcalloc(table->count + 1, sizeof *ranked);
    *count = 0;
    LIST_EACH(link, table)
        if (link->verdict >= least)
            ranked[(*count)++] = link;
    qsort(ranked, *count, sizeof *ranked, compare_badness);
    return ranked;
}

static void explain_errors(const struct link *link, struct buf *out)
{
    static const char *const nouns[ERROR_COUNTERS] = {
        [COUNTER_SYMBOL_ERRORS] = "symbol error", [COUNTER_RECEIVE_ERRORS] = "receive error",
        [COUNTER_RECOVERIES] = "error recovery",  [COUNTER_INTEGRITY_ERRORS] = "integrity error",
        [COUNTER_OVERRUNS] = "buffer overrun",
    };
    const char *comma = "";
    for (const struct link_end *end = link->ends; end < link->ends + 2; end++) {
        size_t before = out->size;
        for (enum counter counter = 0; counter < ERROR_COUNTERS; counter++) {
            if (!recent_at(end, counter))
                continue;
            buf_printf(out, "%s%s", comma,
                       text_count((int64_t)recent_at(end, counter), nouns[counter]).text);
            comma = ", ";
        }
        if (recent_blocks(end)) {
            buf_printf(out, "%s%s%s", comma, has_countless_blocks(end) ? "at least " : "",
                       text_count(recent_blocks(end), "uncorrectable block").text);
            comma = ", ";
        }
        if (out->size > before)
            buf_printf(out, " at %s", link_end_name(end).text);
    }
    buf_puts(out, " within 2 h");
}

static void explain_down(const struct link *link, struct buf *out)
{
    const struct link_end *lost = &link->ends[!link->ends[0].lost_ms];
    if (lost->lost_ms)
        buf_printf(out, "down: %s is lost", lost->name);
    else
        buf_puts(out, "down");
}

static void explain_saturated(const struct link *link, struct buf *out)
{
    const struct link_end *end = &link->ends[!link->ends[0].filled];
    buf_printf(out, "%s at %s has reached its limit", counter_name(__builtin_ctz(end->filled ?: 1)),
               link_end_name(end).text);
}

static void explain_discards(const struct link *link, struct buf *out)
{
    if (link->ends[0].discarded && link->ends[1].discarded)
        buf_puts(out, "both ends have");
    else
        buf_printf(out, "%s has", link_end_name(&link->ends[!link->ends[0].discarded]).text);
    buf_puts(out, " discarded packets within 2 h");
}

static void explain_fault(const struct link *link, enum link_fault fault, struct buf *out)
{
    struct short_text rate = topo_rate_text(link->rate);
    switch (fault) {
    case FAULT_DISABLED:
        buf_puts(out, link_is_up(link) ? "to be disabled, but up" : "disabled");
        break;
    case FAULT_DOWN:
        explain_down(link, out);
        break;
    case FAULT_ERRORS:
        explain_errors(link, out);
        break;
    case FAULT_DROPS:
        buf_printf(out, "went down %s within a day",
                   text_count(link_recent_drops(link), "time").text);
        break;
    case FAULT_DEGRADED:
        buf_printf(out, "lost %s: %s to %s",
                   link->rate.width < link->best.width ? "width" : "speed",
                   topo_rate_text(link->best).text, rate.text);
        break;
    case FAULT_SLOW:
        buf_printf(out, "runs at %s, and its neighbours at %s", rate.text,
                   topo_rate_text(link->usual).text);
        break;
    case FAULT_STUCK:
        buf_puts(out, "has trained, but does not become Active");
        break;
    case FAULT_SILENT:
        buf_printf(out, "%s has stopped answering", link->ends[link->ends[0].fresh].name);
        break;
    case FAULT_MISSING:
        buf_printf(out, "down, while %s is up on its other links", link->host);
        break;
    case FAULT_DISCARDS:
        explain_discards(link, out);
        break;
    default:
        explain_saturated(link, out);
    }
}

void link_explain(const struct link *link, struct buf *out)
{
    const char *separator = "";
    if (link_is_drained(link) && !link->faults)
        buf_puts(out, "its switch is drained");
    if (link_is_unknown(link))
        buf_puts(out, "neither end gives its counters");
    if (link_is_hidden(link))
        buf_printf(out, "its switch %s is lost", link->ends[0].name);
    for (enum link_fault fault = 0; fault < LINK_FAULTS; fault++) {
        if (!link_has(link, fault))
            continue;
        buf_puts(out, separator);
        explain_fault(link, fault, out);
        separator = "; ";
    }
}

void link_advise(const struct link *link, struct buf *out)
{
    struct link_name id = link_end_name(&link->ends[0]);
    if (link->verdict == LINK_OK)
        return;
    if (link_has(link, FAULT_DISABLED))
        buf_printf(out, "once it is repaired, run: smwarden link enable %s", id.text);
    else if (link_has(link, FAULT_DOWN))
        buf_printf(out,
                   "check the cable and both switches; if it is gone for good, run: "
                   "smwarden link accept %s",
                   id.text);
    else if (link_has(link, FAULT_MISSING))
        buf_printf(out,
                   "drain %s, and check that adapter and its cable; if it is gone for good, run: "
                   "smwarden link accept %s",
                   link->host, id.text);
    else if (link->verdict == LINK_BAD && link_joins_switches(link))
        buf_printf(out, "until the cable is replaced, run: smwarden link disable %s --reason TEXT",
                   id.text);
    else if (link->verdict == LINK_BAD)
        buf_printf(out, "drain %s, then reseat or replace the cable",
                   *link->host ? link->host : "its host");
    else if (link->faults == 1u << FAULT_DISCARDS)
        buf_puts(out,
                 "packets waited too long, or exceed the MTU; to see where, run: smwarden link "
                 "list --by discards --since -2h");
    else if (link_has(link, FAULT_SATURATED))
        buf_printf(out, "to see whether errors still rise, run: smwarden link clear %s", id.text);
    else if (link_has(link, FAULT_SLOW))
        buf_printf(out, "reseat the cable; if the rate is as meant, run: smwarden link accept %s",
                   id.text);
    else if (link_has(link, FAULT_STUCK) || link_has(link, FAULT_SILENT))
        buf_puts(out, "check the devices at both ends, and read OpenSM's log");
    else
        buf_printf(out, "clean and reseat the cable, then run: smwarden link clear %s", id.text);
}

void link_list_faults(const struct link *link, struct buf *out)
{
    for (enum link_fault fault = 0; fault < LINK_FAULTS; fault++)
        if (link_has(link, fault))
            buf_printf(out, "%s%s", link->faults & ((1u << fault) - 1) ? "," : "",
                       link_fault_name(fault));
}

const char *link_verdict_name(enum link_verdict verdict)
{
    static const char *const names[] = {"ok", "suspect", "bad"};
    return names[verdict];
}

const char *link_fault_name(enum link_fault fault)
{
    static const char *const names[] = {"disabled",  "down",    "errors",  "drops",
                                        "degraded",  "slow",    "stuck",   "silent",
                                        "saturated", "missing", "discards"};
    return names[fault];
}

const char *link_state_name(enum link_presence state)
{
    static const char *const names[] = {"up", "init", "down", "unreachable", "disabled"};
    return names[state];
}
