#include "smwarden/qos/arbiter.h"

#include <math.h>

enum {
    UNIT_BYTES = 64,
    HEADER_BYTES = 26, /* LRH, BTH and both CRCs */
    /* The weight that sends one packet of the largest size, and a whole multiple of that in
     * smaller ones. Weights are built from it, so that shares hardly depend on packet size. */
    QUANTUM = 64,
    QUANTA_PER_ENTRY = 4,
    COMMON_CAPACITY = 8,
    /* OpenSM writes no second block to a port that has exactly 64 entries. */
    USABLE_CAPACITY = 32
};

/* In percentage points: a gain too small to be worth a longer table. */
static const double NEGLIGIBLE = 0.25, GOOD_ENOUGH = 1.0;

const int arbiter_payloads[ARBITER_PAYLOADS] = {4096, 2048, 1024, 512, 256};

double arbiter_share(const struct vlarb *table, lane_set lanes, lane_set busy, int payload)
{
    int packet_units = (payload + HEADER_BYTES + UNIT_BYTES - 1) / UNIT_BYTES;
    int ours = 0, all = 0;
    for (size_t i = 0; i < table->count; i++) {
        const struct vlarb_entry *entry = &table->entries[i];
        if (!(busy >> entry->lane & 1))
            continue;
        int packets = (entry->weight + packet_units - 1) / packet_units;
        all += packets;
        ours += lanes >> entry->lane & 1 ? packets : 0;
    }
    return all ? 100.0 * ours / all : 0;
}

double arbiter_error(const struct vlarb *table, const struct lane_demand *demands, size_t count)
{
    lane_set busy = 0;
    double worst = 0;
    for (size_t i = 0; i < count; i++)
        busy |= demands[i].lanes;
    for (size_t i = 0; i < count; i++)
        for (int size = 0; size < ARBITER_PAYLOADS; size++)
            worst = fmax(worst,
                         fabs(arbiter_share(table, demands[i].lanes, busy, arbiter_payloads[size]) -
                              demands[i].share));
    return worst;
}

/* Gives the heaviest lane `top` quanta a round, and the others their proportion. */
static void apportion(const struct lane_demand *demands, size_t count, int top,
                      int quanta[LANE_LIMIT])
{
    double wanted[LANE_LIMIT] = {0}, heaviest = 0;
    for (size_t i = 0; i < count; i++)
        for (int lane = 0; lane < LANE_LIMIT; lane++)
            if (demands[i].lanes >> lane & 1) {
                wanted[lane] = (double)demands[i].share / __builtin_popcount(demands[i].lanes);
                heaviest = fmax(heaviest, wanted[lane]);
            }
    for (int lane = 0; lane < LANE_LIMIT; lane++)
        quanta[lane] = wanted[lane] > 0 ? (int)fmax(1, round(top * wanted[lane] / heaviest)) : 0;
}

/* Deals the quanta out in turns, so that no lane waits for long. */
static bool lay_out(const int quanta[LANE_LIMIT], int per_entry, size_t capacity,
                    struct vlarb *table)
{
    table->count = 0;
    for (int dealt = 0, more = 1; more; dealt += per_entry) {
        more = 0;
        for (int lane = 0; lane < LANE_LIMIT; lane++) {
            int part = MIN(quanta[lane] - dealt, per_entry);
            if (part <= 0)
                continue;
            if (table->count == capacity)
                return false;
            table->entries[table->count++] = (struct vlarb_entry){lane, MIN(part * QUANTUM, 255)};
            more = 1;
        }
    }
    return true;
}

/* Improves on `*best`, whose error is `least`, and returns the error then. */
static double search(const struct lane_demand *demands, size_t count, size_t capacity,
                     struct vlarb *best, double least)
{
    for (int per_entry = 1; per_entry <= QUANTA_PER_ENTRY; per_entry++)
        for (int top = 1; top <= (int)capacity * per_entry; top++) {
            int quanta[LANE_LIMIT];
            struct vlarb table = {0};
            apportion(demands, count, top, quanta);
            if (!lay_out(quanta, per_entry, capacity, &table))
                break;
            double error = arbiter_error(&table, demands, count);
            if (error < least - NEGLIGIBLE) {
                least = error;
                *best = table;
            }
        }
    return least;
}

bool arbiter_compile(const struct lane_demand *demands, size_t count, lane_set spare,
                     size_t capacity, struct vlarb *table)
{
    size_t spares = __builtin_popcount(spare), lanes = spares;
    for (size_t i = 0; i < count; i++)
        lanes += __builtin_popcount(demands[i].lanes);
    capacity = MIN(capacity, USABLE_CAPACITY);
    if (lanes > capacity)
        return false;
    /* A table that every port holds need not change when a smaller port joins. */
    size_t common = MAX(MIN(capacity, COMMON_CAPACITY), lanes);
    *table = (struct vlarb){0};
    double error = search(demands, count, common - spares, table, INFINITY);
    if (error > GOOD_ENOUGH)
        search(demands, count, capacity - spares, table, error);
    for (int lane = 0; lane < LANE_LIMIT; lane++)
        if (spare >> lane & 1)
            table->entries[table->count++] = (struct vlarb_entry){lane, 1};
    return true;
}

void vlarb_write(struct buf *out, const struct vlarb *table)
{
    if (!table->count)
        buf_puts(out, "0:0");
    for (size_t i = 0; i < table->count; i++)
        buf_printf(out, "%s%d:%d", i ? "," : "", table->entries[i].lane, table->entries[i].weight);
}

void lane_set_write(struct buf *out, lane_set lanes)
{
    const char *before = "VL";
    for (int lane = 0; lane <= LANE_LIMIT; lane++)
        if (lanes >> lane & 1) {
            buf_printf(out, "%s%d", before, lane);
            before = ",";
        }
    if (!lanes)
        buf_puts(out, "no lane");
}
