#include "smwarden/cluster/standing.h"

enum {
    GENERATION_BITS = 24
};

static uint64_t number_of(struct version version)
{
    return version.epoch << GENERATION_BITS | version.generation;
}

struct testimony testimony_of(struct version version, const struct site_hashes *hashes)
{
    return (struct testimony){true,
                              number_of(version),
                              {hashes->partitions & TESTIMONY_HASH_MASK,
                               (hashes->all + hashes->named) & TESTIMONY_HASH_MASK}};
}

bool standing_is_behind(struct testimony fabric, struct testimony ours)
{
    return fabric.is_known && fabric.number > ours.number && fabric.hashes[1] != ours.hashes[1];
}

/* Before the first apply every number is zero, and the last leader's partitions stand. */
bool standing_withholds(struct testimony fabric, struct testimony ours, bool may_have_missed)
{
    return fabric.is_known ? fabric.number >= ours.number && fabric.hashes[0] != ours.hashes[0]
                           : may_have_missed;
}

bool standing_allows_rollback(struct testimony fabric, struct testimony ours, bool hears_all)
{
    return fabric.is_known ? fabric.number < ours.number : hears_all;
}

struct version standing_next_version(struct testimony acknowledged, struct testimony begun,
                                     struct version ours, uint64_t epoch)
{
    uint64_t highest = MAX(acknowledged.number, begun.number);
    if (highest > number_of(ours))
        epoch = MAX(epoch, (highest >> GENERATION_BITS) + 1);
    return (struct version){MAX(epoch, ours.epoch), ours.generation + 1};
}
