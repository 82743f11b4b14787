#include "smwarden/fabric/witness.h"

#include "smwarden/base/clock.h"
#include "smwarden/fabric/tables.h"

#include <zlib.h>

/* A switch may read back anything but one of its ports as "no route". So each of a block's 64
 * entries is a port from 1 to 4, and holds two bits. */
enum {
    NUMBER_BYTES = 7,
    HASH_BYTES = 3,
    CHECKED_BYTES = NUMBER_BYTES + 2 * HASH_BYTES,
    BYTES = LFT_BLOCK / 4,
    NEAREST = 8,
    NEIGHBOUR_PATIENCE_MS = 20,
};

static void put_number(uint8_t *bytes, size_t size, uint64_t number)
{
    for (size_t i = 0; i < size; i++)
        bytes[i] = number >> 8 * i;
}

static uint64_t get_number(const uint8_t *bytes, size_t size)
{
    uint64_t number = 0;
    for (size_t i = 0; i < size; i++)
        number |= (uint64_t)bytes[i] << 8 * i;
    return number;
}

static uint32_t check_of(const char *cluster, const uint8_t *bytes)
{
    return crc32_z(crc32_z(0, (const Bytef *)cluster, strlen(cluster)), bytes, CHECKED_BYTES) &
           TESTIMONY_HASH_MASK;
}

static void encode(const char *cluster, struct testimony testimony, uint8_t entries[LFT_BLOCK])
{
    uint8_t bytes[BYTES];
    put_number(bytes, NUMBER_BYTES, testimony.number);
    put_number(bytes + NUMBER_BYTES, HASH_BYTES, testimony.hashes[0]);
    put_number(bytes + NUMBER_BYTES + HASH_BYTES, HASH_BYTES, testimony.hashes[1]);
    put_number(bytes + CHECKED_BYTES, HASH_BYTES, check_of(cluster, bytes));
    for (int i = 0; i < LFT_BLOCK; i++)
        entries[i] = 1 + (bytes[i / 4] >> 2 * (i % 4) & 3);
}

static struct testimony decode(const char *cluster, const struct smp *block)
{
    uint8_t bytes[BYTES] = {0};
    bool is_sound = block->outcome == MAD_ANSWERED;
    for (int i = 0; i < LFT_BLOCK; i++) {
        is_sound &= block->data[i] >= 1 && block->data[i] <= 4;
        bytes[i / 4] |= ((block->data[i] - 1) & 3) << 2 * (i % 4);
    }
    if (!is_sound || get_number(bytes + CHECKED_BYTES, HASH_BYTES) != check_of(cluster, bytes))
        return (struct testimony){false};
    return (struct testimony){true,
                              get_number(bytes, NUMBER_BYTES),
                              {get_number(bytes + NUMBER_BYTES, HASH_BYTES),
                               get_number(bytes + NUMBER_BYTES + HASH_BYTES, HASH_BYTES)}};
}

/* Gets for the first switches whose tables have room to spare. Returns how many. */
static size_t prepare_gets(const struct fabric_map *map, enum witness_subject subject,
                           struct smp *gets, size_t most)
{
    size_t count = 0;
    for (size_t i = 0; map && i < map->switches.count && count < most; i++) {
        const struct map_switch *node = &map->switches.items[i];
        int block = MIN(node->lid_capacity, UNICAST_LIDS) / LFT_BLOCK - 1 - (int)subject;
        if (block > node->top_lid / LFT_BLOCK + WITNESS_SUBJECTS)
            gets[count++] = smp_get(node->route, IB_ATTR_LINEARFORWTBL, (uint32_t)block);
    }
    return count;
}

struct testimony testimony_later(struct testimony a, struct testimony b)
{
    return b.is_known && (!a.is_known || b.number > a.number) ? b : a;
}

static struct testimony read_all(const struct witnesses *witnesses, enum witness_subject subject)
{
    struct testimony highest = {false};
    size_t room = witnesses->map->switches.count;
    AUTO_FREE struct smp *gets = xcalloc(room, sizeof *gets);
    size_t count = prepare_gets(witnesses->map, subject, gets, room);
    smp_batch(witnesses->port, gets, count);
    for (size_t i = 0; i < count; i++)
        highest = testimony_later(highest, decode(witnesses->cluster, &gets[i]));
    return highest;
}

struct testimony witness_read(const struct witnesses *witnesses, enum witness_subject subject)
{
    struct smp gets[NEAREST];
    struct testimony highest = {false};
    size_t count = prepare_gets(witnesses->map, subject, gets, NEAREST);
    int64_t deadline = clock_ms() + NEIGHBOUR_PATIENCE_MS;
    for (size_t i = 1; i < count; i++)
        smp_start(witnesses->port, &gets[i], NEAREST * NEIGHBOUR_PATIENCE_MS);
    for (size_t i = 0; i < count; i++) {
        if (i == 0)
            smp_call(witnesses->port, &gets[i]);
        else
            smp_wait(witnesses->port, &gets[i],
                     highest.is_known ? (int)MAX(deadline - clock_ms(), 0) : NEIGHBOUR_PATIENCE_MS);
        highest = testimony_later(highest, decode(witnesses->cluster, &gets[i]));
    }
    bool looks_further = !highest.is_known && witnesses->asks_all && count == NEAREST;
    return looks_further ? read_all(witnesses, subject) : highest;
}

size_t witness_write(const struct witnesses *witnesses, enum witness_subject subject,
                     struct testimony testimony)
{
    size_t room = witnesses->map ? witnesses->map->switches.count : 0, sets = 0, holding = 0;
    AUTO_FREE struct smp *smps = xcalloc(room + 1, sizeof *smps);
    size_t count = prepare_gets(witnesses->map, subject, smps, room);
    uint8_t entries[LFT_BLOCK];
    encode(witnesses->cluster, testimony, entries);
    smp_batch(witnesses->port, smps, count);
    for (size_t i = 0; i < count; i++) {
        bool holds =
            smps[i].outcome == MAD_ANSWERED && memcmp(smps[i].data, entries, LFT_BLOCK) == 0;
        holding += holds;
        if (holds || smps[i].outcome != MAD_ANSWERED ||
            decode(witnesses->cluster, &smps[i]).number > testimony.number)
            continue;
        smps[sets] = smp_get(smps[i].route, IB_ATTR_LINEARFORWTBL, smps[i].modifier);
        smps[sets].set = true;
        memcpy(smps[sets++].data, entries, LFT_BLOCK);
    }
    smp_batch(witnesses->port, smps, sets);
    for (size_t i = 0; i < sets; i++)
        holding += smps[i].outcome == MAD_ANSWERED && memcmp(smps[i].data, entries, LFT_BLOCK) == 0;
    return holding;
}
