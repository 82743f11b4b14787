/* Turns readings of counters, which stop, wrap and are cleared by others, into what is new. */
#include "smwarden/links/verdict.h"

#define FORGET_AFTER_MS (8 * 24 * LINK_HOUR_MS)

struct rise {
    uint64_t by[COUNTERS];
    uint32_t blocks;
    bool known;     /* it has been read before */
    bool unbroken;  /* at the poll before, and its LinkDownedCounter could still rise */
    bool restarted; /* its traffic counters have begun again */
};

static void add_up(uint32_t *sum, uint64_t amount)
{
    *sum = amount > UINT32_MAX - *sum ? UINT32_MAX : *sum + amount;
}

static void shift(void *items, size_t count, size_t size, size_t by)
{
    by = MIN(by, count);
    memmove(items, (char *)items + by * size, (count - by) * size);
    memset((char *)items + (count - by) * size, 0, by * size);
}

#define SHIFT(array, by) shift(array, ARRAY_LEN(array), sizeof *(array), by)

void link_table_age(struct link_table *table, int64_t flap_window_ms, int64_t now_ms)
{
    int64_t slot = now_ms / (flap_window_ms / LINK_FLAP_SLOTS);
    LIST_EACH(link, table) {
        SHIFT(link->flaps, llabs(slot - table->head.flap_slot));
        /* The clock may have been set back. */
        link->since_ms = MIN(link->since_ms, now_ms);
        link->counted_ms = MIN(link->counted_ms, now_ms);
        link->spared_ms = MIN(link->spared_ms, now_ms + LINK_SPARE_MS);
    }
    table->head.flap_slot = slot;

    int64_t hour = now_ms / LINK_HOUR_MS, passed = hour - table->head.hour;
    table->head.hour = hour;
    if (passed <= 0)
        return;
    size_t kept = 0;
    LIST_EACH(link, table) {
        SHIFT(link->hourly_errors, passed);
        SHIFT(link->hourly_drops, passed);
        for (struct link_end *end = link->ends; end < link->ends + 2; end++) {
            SHIFT(end->recent, passed);
            SHIFT(end->recent_blocks, passed);
            end->discarded = passed == 1 && end->discarded & 1 ? 2 : 0;
        }
        if (link_is_up(link) && now_ms - link->since_ms > LINK_HOURS * LINK_HOUR_MS)
            link->strikes = 0;
        if (link_is_up(link) || link_joins_switches(link) || link->ordered_down ||
            link_has(link, FAULT_MISSING) || now_ms - link->since_ms < FORGET_AFTER_MS)
            table->items[kept++] = *link;
    }
    table->count = kept;
}

void link_count_drops(struct link_table *table, struct link *link, unsigned count)
{
    uint8_t *hour = &link->hourly_drops[LINK_HOURS - 1];
    *hour = MIN(*hour + count, UINT8_MAX);
    link->flaps[LINK_FLAP_SLOTS - 1] = MIN(link->flaps[LINK_FLAP_SLOTS - 1] + count, UINT8_MAX);
    link->drops_away = MIN(link->drops_away + count, UINT8_MAX);
    link->drops += count;
    table->head.drops += count;
}

/* The latest first. */
static void take_back(uint8_t *drops, int slots, unsigned count)
{
    while (slots-- > 0) {
        unsigned taken = MIN(count, drops[slots]);
        drops[slots] -= taken;
        count -= taken;
    }
}

void link_reset(struct link *link)
{
    memset(link->hourly_drops, 0, sizeof link->hourly_drops);
    memset(link->flaps, 0, sizeof link->flaps);
    for (struct link_end *end = link->ends; end < link->ends + 2; end++) {
        memset(end->recent, 0, sizeof end->recent);
        memset(end->recent_blocks, 0, sizeof end->recent_blocks);
        end->filled = end->discarded = 0;
    }
}

void link_note_cleared(struct link_end *end, unsigned which)
{
    for (enum counter counter = 0; counter < COUNTERS; counter++)
        if (which & 1u << counter)
            end->counters[counter] = 0;
    end->filled &= ~which;
}

unsigned link_saturated(const struct link_end *end)
{
    unsigned bits = 0;
    for (enum counter counter = 0; counter < COUNTERS; counter++)
        bits |= (end->counters[counter] == counter_limit(counter, end->widths)) << counter;
    return bits;
}

/* The standard has counters stop at their limit, but some devices' traffic and wait counters
 * wrap. One that was at the limit, or in the lower half, has been cleared instead. */
static bool has_wrapped(enum counter counter, uint64_t before, uint64_t now, uint64_t limit)
{
    return counter >= COUNTER_WAIT && now < before && before < limit && before > limit / 2;
}

static struct rise take_reading(struct link_end *end, const struct port_counters *reading)
{
    struct rise rise = {.known = reading && end->widths == reading->widths};
    rise.unbroken = rise.known && end->fresh && !(link_saturated(end) & 1u << COUNTER_DOWNS);
    end->fresh = reading;
    if (!reading)
        return rise;
    for (enum counter counter = 0; counter < COUNTERS && rise.known; counter++) {
        uint64_t before = end->counters[counter], now = reading->values[counter];
        uint64_t limit = counter_limit(counter, end->widths);
        bool cleared = now < before && !has_wrapped(counter, before, now, limit);
        rise.by[counter] = cleared ? now : (now - before) & limit;
        rise.restarted |= cleared && counter == COUNTER_SENT;
    }
    memcpy(end->counters, reading->values, sizeof end->counters);
    end->widths = reading->widths;
    end->fec = reading->fec;
    end->errors += rise.blocks = reading->new_blocks;
    end->filled = link_saturated(end) & ((1u << ERROR_COUNTERS) - 1);
    end->sent += rise.by[COUNTER_SENT];
    end->wait += rise.by[COUNTER_WAIT];
    end->discards += rise.by[COUNTER_DISCARDS];
    for (enum counter counter = 0; counter < ERROR_COUNTERS; counter++)
        end->errors += rise.by[counter];
    return rise;
}

void link_take_baseline(struct link_end *end, const struct port_counters *reading)
{
    take_reading(end, reading->answered ? reading : NULL);
    end->silence = !reading->answered;
}

static void count_errors(struct link_table *table, struct link *link, struct link_end *end,
                         const struct rise *rise)
{
    bool went_down = rise->by[COUNTER_DOWNS];
    end->discarded |= rise->by[COUNTER_DISCARDS] && link->state == LINK_IS_UP && !went_down;
    end->recent_blocks[1] = MIN((uint64_t)end->recent_blocks[1] + rise->blocks, UINT8_MAX);
    add_up(&link->hourly_errors[LINK_HOURS - 1], rise->blocks);
    table->head.errors += rise->blocks;
    for (enum counter counter = 0; counter < ERROR_COUNTERS; counter++) {
        if (!rise->by[counter])
            continue;
        add_up(&end->recent[1][counter], rise->by[counter]);
        add_up(&link->hourly_errors[LINK_HOURS - 1], rise->by[counter]);
        table->head.errors += rise->by[counter];
    }
}

/* Both ends count the same drops. An end that has missed polls would repeat those that the other
 * has shown meanwhile. */
static void count_downs(struct link_table *table, struct link *link, const struct rise rises[2],
                        int64_t now_ms)
{
    bool any_unbroken = rises[0].unbroken || rises[1].unbroken;
    uint64_t downs = 0;
    for (const struct rise *rise = rises; rise < rises + 2; rise++)
        if (rise->unbroken || !any_unbroken)
            downs = MAX(downs, MIN(rise->by[COUNTER_DOWNS], UINT8_MAX));
    if (downs > link->drops_ahead) {
        link_count_drops(table, link, downs - link->drops_ahead);
        link->counted_ms = now_ms;
    }
    if (rises[0].known || rises[1].known)
        link->drops_ahead = 0;
}

/* Another tool may clear a switch's counters at any time, so of a host's link only the adapter's
 * tell of a restart. */
static bool shows_restart(const struct link *link, const struct rise rises[2])
{
    return link_joins_switches(link) ? rises[0].restarted != rises[1].restarted
                                     : rises[1].restarted;
}

/* A boot is no fault of the cable. One that uses the network brings the link up more than once. */
static void excuse_boot(struct link *link, int64_t now_ms)
{
    unsigned allowed = link->ends[1].boot_drops, excused = MIN(link->drops_away, allowed);
    allowed -= excused;
    if (link->marks & MARK_RESTARTED) {
        allowed = link_joins_switches(link)
                      ? 0
                      : LINK_BOOT_DROPS - MIN(link->drops_away, LINK_BOOT_DROPS);
        excused = link->drops_away;
    }
    link->ends[1].boot_drops = now_ms - link->since_ms > LINK_BOOT_MS ? 0 : allowed;
    take_back(link->hourly_drops, LINK_HOURS, excused);
    take_back(link->flaps, LINK_FLAP_SLOTS, excused);
    link->marks &= ~MARK_RESTARTED;
}

static void account(struct link_table *table, struct link *link,
                    const struct port_counters *const readings[2], bool timely, int64_t now_ms)
{
    struct rise rises[2];
    for (int i = 0; i < 2; i++) {
        struct link_end *end = &link->ends[i];
        rises[i] = take_reading(end, readings[i]);
        bool missed = !readings[i] && link->state == LINK_IS_UP;
        end->silence = missed ? MIN(end->silence + 1, UINT8_MAX) : 0;
        table->head.unanswered += missed;
        /* A link that is pulled, or whose host is switched off, makes errors on its way down. */
        if (timely && !link->was_away)
            count_errors(table, link, end, &rises[i]);
    }
    bool is_missed = link->state == LINK_IS_UP && !readings[0] && !readings[1];
    link->missed_polls = is_missed ? MIN(link->missed_polls + 1, UINT8_MAX) : 0;
    if (timely)
        count_downs(table, link, rises, now_ms);
    if (link->was_away && shows_restart(link, rises))
        link->marks |= MARK_RESTARTED;
    /* An end that never answers must not hide the other's errors for good. */
    bool settled = link->state == LINK_IS_UP && (readings[0] || link->ends[0].silence > 1) &&
                   (readings[1] || link->ends[1].silence > 1);
    if (!settled)
        return;
    excuse_boot(link, now_ms);
    link->was_away = false;
    link->drops_away = 0;
}

void link_table_account(struct link_table *table, const struct port_counters *const *readings,
                        bool timely, int64_t now_ms)
{
    table->head.unanswered = 0;
    for (size_t i = 0; i < table->count; i++)
        account(table, &table->items[i], readings + 2 * i, timely, now_ms);
    table->head.polled_ms = now_ms;
    table->head.polls++;
}
