/* Reads the counters at both ends of every link. */
#include "state.h"

#define OLD_AFTER_MS (2 * LINK_HOUR_MS)
#define LOOK_INTO_MS 3000

struct asked {
    struct link_end *end;
    size_t place; /* twice the link's index, plus the end's */
};

struct reading {
    struct pma pma;
    struct asked *asked;
    struct port_counters *ports; /* beside `asked` */
    size_t count;
};

/* A switch has the most to answer, so switches begin first. */
static int compare_asked(const void *a, const void *b)
{
    const struct link_end *x = ((const struct asked *)a)->end, *y = ((const struct asked *)b)->end;
    return y->is_switch - x->is_switch ?: x->lid - y->lid ?: x->port - y->port;
}

static void clear_saturated(struct pma *pma, struct port_counters *port, struct link_end *end)
{
    unsigned full = link_saturated(end);
    if (full && end->fresh && counters_clear(pma, port, full) && port->answered)
        link_note_cleared(end, full);
}

static bool is_timely(const struct update *update, int64_t now_ms)
{
    int64_t gap = now_ms - update->table.head.polled_ms;
    return !update->table.head.polled_ms || gap < OLD_AFTER_MS ||
           gap / 3 < update->run.in.config->links.poll_interval;
}

/* A drop or a silence that no walk has explained may have changed the link, and one that is not
 * Active is only stuck once a later walk finds it so. */
static bool needs_walk(const struct link_table *table, uint32_t unanswered_before)
{
    LIST_EACH(link, table)
        if (link->counted_ms == table->head.polled_ms ||
            (link->state == LINK_IS_INIT && !link_has(link, FAULT_STUCK)))
            return true;
    return table->head.unanswered > unanswered_before;
}

static bool has_lid(const struct link_end *end)
{
    return end->lid;
}

static bool is_new(const struct link_end *end)
{
    return end->lid && !end->widths && !end->silence;
}

static void reading_free(struct reading *reading)
{
    free(reading->asked);
    free(reading->ports);
}

static bool read_ends(struct update *update, bool (*wanted)(const struct link_end *end),
                      struct reading *reading)
{
    const struct link_table *table = &update->table;
    struct asked *asked = xcalloc(2 * table->count + 1, sizeof *asked);
    size_t count = 0;
    for (size_t place = 0; place < 2 * table->count; place++) {
        struct link_end *end = &table->items[place / 2].ends[place % 2];
        if (wanted(end))
            asked[count++] = (struct asked){end, place};
    }
    qsort(asked, count, sizeof *asked, compare_asked);
    *reading = (struct reading){{mad_port_guid(update->run.in.port), &update->run.cancelled},
                                asked,
                                xcalloc(count + 1, sizeof *reading->ports),
                                count};
    for (size_t i = 0; i < count; i++)
        reading->ports[i] = (struct port_counters){asked[i].end->lid, asked[i].end->port,
                                                   asked[i].end->widths, asked[i].end->fec};
    return counters_read(&reading->pma, reading->ports, count);
}

void update_read_new_ports(struct update *update)
{
    CLEANUP(reading_free) struct reading reading;
    if (!read_ends(update, is_new, &reading))
        return;
    for (size_t i = 0; i < reading.count; i++)
        link_take_baseline(reading.asked[i].end, &reading.ports[i]);
}

static int compare_block_counts(const void *a, const void *b)
{
    const struct block_count *x = a, *y = b;
    return x->guid != y->guid ? (x->guid > y->guid) - (x->guid < y->guid) : x->port - y->port;
}

/* What another leader's polls have counted meanwhile must not count again. */
static void find_new_blocks(struct update *update, const struct reading *reading, int64_t now_ms)
{
    struct block_memory *last = &update->blocks, now = {.polled_ms = now_ms};
    last->count = last->polled_ms == update->table.head.polled_ms ? last->count : 0;
    for (size_t i = 0; i < reading->count; i++) {
        struct port_counters *port = &reading->ports[i];
        struct block_count count = {reading->asked[i].end->guid, port->blocks, port->port};
        const struct block_count *before = LIST_SEARCH(last, &count, compare_block_counts);
        bool is_read = port->has_blocks && port->answered;
        if (is_read && before)
            port->new_blocks = port->blocks - (port->blocks < before->blocks ? 0 : before->blocks);
        if (is_read || before)
            *LIST_ADD(&now) = is_read ? count : *before;
    }
    LIST_SORT(&now, compare_block_counts);
    free(last->items);
    *last = now;
}

static void account(struct update *update, const struct reading *reading)
{
    struct link_table *table = &update->table;
    AUTO_FREE const struct port_counters **by_place =
        xcalloc(2 * table->count + 1, sizeof *by_place);
    for (size_t i = 0; i < reading->count; i++)
        by_place[reading->asked[i].place] = reading->ports[i].answered ? &reading->ports[i] : NULL;
    int64_t now_ms = clock_wall_ms();
    uint32_t unanswered = table->head.unanswered;
    find_new_blocks(update, reading, now_ms);
    link_table_account(table, by_place, is_timely(update, now_ms), now_ms);
    update->wants_walk |= needs_walk(table, unanswered);
}

static bool is_at_fault(const struct update *update, struct reading *reading, size_t index)
{
    const struct fabric_map *map = update->run.in.map;
    const struct asked *asked = &reading->asked[index];
    const struct link_end *near = update->table.items[asked->place / 2].ends;
    int its_switch = map_find_switch(map, asked->end->is_switch ? asked->end->guid : near->guid);
    struct port_counters again = reading->ports[index];
    return its_switch >= 0 && tables_lead_to(update->run.in.port, map, 0, again.lid) &&
           tables_lead_to(update->run.in.port, map, its_switch, map->ports.items[0].lid) &&
           counters_read(&reading->pma, &again, 1) && !again.answered;
}

/* Until OpenSM has routed around a lost link, sound devices behind it are silent too. Those that
 * there is no time to look into are left for the next poll. */
static void excuse_unrouted(const struct update *update, struct reading *reading)
{
    int64_t deadline = clock_ms() + LOOK_INTO_MS;
    uint16_t lid = 0;
    bool at_fault = false;
    for (size_t i = 0; i < reading->count; i++) {
        struct link_end *end = reading->asked[i].end;
        if (end->silence != LINK_SILENT_POLLS || !end->widths)
            continue;
        if (end->lid != lid)
            at_fault =
                clock_ms() < deadline && !update->run.cancelled && is_at_fault(update, reading, i);
        lid = end->lid;
        end->silence -= !at_fault;
    }
}

void update_poll(struct update *update)
{
    int64_t started = clock_ms();
    CLEANUP(reading_free) struct reading reading;
    if (!read_ends(update, has_lid, &reading)) {
        update->poll_failure = reading.pma.error;
        return;
    }
    account(update, &reading);
    update->table.head.poll_ms = (uint32_t)(clock_ms() - started);
    excuse_unrouted(update, &reading);
    bool clears = update->run.in.config->links.clear_saturated &&
                  update->run.in.config->mode != CONFIG_OBSERVE;
    for (size_t i = 0; i < reading.count && clears; i++)
        clear_saturated(&reading.pma, &reading.ports[i], reading.asked[i].end);
    if (qos_config_present(&update->run.in.config->qos))
        update_measure_lanes(update, &reading.pma);
}
