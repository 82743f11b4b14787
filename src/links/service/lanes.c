/* Measures what each SL sends, on a sample of the switches' ports. */
#include "state.h"

enum {
    MOST_PORTS = 256,
    SEARCH_AGAIN_MS = 3600 * 1000,
    /* At 400 Gb/s, a counter of 32 bits is full after 340 ms. */
    BURST_MS = 100,
};

struct sample {
    struct lane_counters *items;
    size_t count, capacity;
};

struct tally {
    double words[LANES], total;
    uint16_t ports, saturated;
};

static int compare_ports(const void *a, const void *b)
{
    const struct lane_counters *x = a, *y = b;
    return x->lid - y->lid ?: x->port - y->port;
}

/* By a hash, so that a link that comes or goes changes no other's place in the sample. */
static struct sample choose_ports(const struct link_table *table)
{
    struct sample sample = {0};
    uint64_t one_in = 2 * table->count / MOST_PORTS + 1;
    LIST_EACH(link, table)
        for (const struct link_end *end = link->ends; end < link->ends + 2; end++) {
            uint64_t hash = (end->guid * 257 + end->port) * UINT64_C(0x9e3779b97f4a7c15) >> 32;
            if (end->is_switch && end->fresh && link->state == LINK_IS_UP && hash % one_in == 0)
                *LIST_ADD(&sample) = (struct lane_counters){end->lid, end->port};
        }
    LIST_SORT(&sample, compare_ports);
    return sample;
}

static bool read_from(struct pma *pma, enum lane_source source, struct sample *sample)
{
    counters_read_lanes(pma, source, false, sample->items, sample->count);
    LIST_EACH(port, sample)
        if (port->answered)
            return true;
    return false;
}

static bool read_sample(struct pma *pma, struct lane_memory *memory, struct sample *sample)
{
    if (memory->last.count)
        return read_from(pma, memory->source, sample);
    if (clock_ms() < memory->search_at || !sample->count)
        return false;
    for (memory->source = 0; memory->source < LANE_SOURCES; memory->source++)
        if (read_from(pma, memory->source, sample))
            return true;
    memory->search_at = *pma->error.text ? 0 : clock_ms() + SEARCH_AGAIN_MS;
    return false;
}

static bool is_saturated(const struct lane_counters *port)
{
    for (int lane = 0; lane < LANES; lane++)
        if (port->words[lane] == UINT32_MAX)
            return port->answered;
    return false;
}

/* Reads the port's SL2VL table into `smp`. */
static bool read_lanes_of_levels(const struct update *update, const struct lane_counters *port,
                                 struct smp *smp)
{
    const struct fabric_map *map = update->run.in.map;
    LIST_EACH(node, &map->switches) {
        if (map->ports.items[node->links[0].to_port].lid != port->lid)
            continue;
        int entry = port->port == 1 ? 2 : 1;
        *smp = smp_get(node->route, IB_ATTR_SLVL_TABLE, entry << 8 | port->port);
        return !update->run.cancelled && smp_call(update->run.in.port, smp);
    }
    return false;
}

static void add_port(const struct update *update, const struct lane_counters *before,
                     const struct lane_counters *now, struct tally *tally)
{
    uint32_t rise[LANES];
    double total = 0;
    tally->saturated += is_saturated(now);
    if (!before || !before->answered || !now->answered || is_saturated(now))
        return;
    for (int lane = 0; lane < LANES; lane++) {
        if (now->words[lane] < before->words[lane])
            return;
        total += rise[lane] = now->words[lane] - before->words[lane];
    }
    struct smp table;
    bool by_lane = update->lanes.source == LANES_BY_VL;
    if (!total || (by_lane && !read_lanes_of_levels(update, now, &table)))
        return;
    for (int sl = 0; sl < LANES; sl++)
        tally->words[sl] += rise[by_lane ? smp_lane(&table, sl) : sl];
    tally->total += total;
    tally->ports++;
}

/* A busy port fills its counters long before the next poll, so it is timed from a clearing. */
static void add_burst(const struct update *update, struct pma *pma, const struct sample *sample,
                      struct tally *tally)
{
    struct sample full = {0};
    LIST_EACH(port, sample)
        if (is_saturated(port))
            *LIST_ADD(&full) = (struct lane_counters){port->lid, port->port};
    counters_read_lanes(pma, update->lanes.source, true, full.items, full.count);
    clock_sleep_ms(BURST_MS);
    read_from(pma, update->lanes.source, &full);
    tally->saturated = 0;
    LIST_EACH(port, &full)
        add_port(update, &(struct lane_counters){.answered = true}, port, tally);
    free(full.items);
}

void update_measure_lanes(struct update *update, struct pma *pma)
{
    struct lane_memory *memory = &update->lanes;
    struct lane_shares *shares = &update->table.head.lanes;
    struct sample sample = choose_ports(&update->table);
    struct tally tally = {0};
    if (!read_sample(pma, memory, &sample))
        sample.count = 0;
    LIST_EACH(port, &sample)
        add_port(update, LIST_SEARCH(&memory->last, port, compare_ports), port, &tally);
    if (tally.saturated && update->run.in.config->links.clear_saturated &&
        update->run.in.config->mode != CONFIG_OBSERVE)
        add_burst(update, pma, &sample, &tally);
    free(memory->last.items);
    memory->last = (__typeof__(memory->last)){sample.items, sample.count, sample.capacity};
    shares->saturated = tally.saturated;
    if (!tally.ports)
        return;
    shares->measured_ms = clock_wall_ms();
    shares->ports = tally.ports;
    for (int sl = 0; sl < LANES; sl++)
        shares->per_mille[sl] = (uint16_t)(1000 * tally.words[sl] / tally.total + 0.5);
}
