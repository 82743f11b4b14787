/* Disjoint sets of the numbers below `count`, as an array that the caller frees. */
#pragma once

#include "smwarden/base/mem.h"

static inline size_t *sets_new(size_t count)
{
    size_t *sets = xcalloc(count + 1, sizeof(*sets));
    for (size_t i = 0; i < count; i++)
        sets[i] = i;
    return sets;
}

/* The number that stands for `member`'s set. */
static inline size_t sets_find(size_t *sets, size_t member)
{
    while (sets[member] != member)
        member = sets[member] = sets[sets[member]];
    return member;
}

static inline void sets_join(size_t *sets, size_t a, size_t b)
{
    a = sets_find(sets, a);
    b = sets_find(sets, b);
    sets[MAX(a, b)] = MIN(a, b);
}
