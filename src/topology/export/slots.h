/* What makes names and block numbers last. A slot remembers the name and members of one group or
 * block, and is found again by either. In JSON it is {name, members, vacant}. */
#pragma once

#include "smwarden/base/hostlist.h"
#include "smwarden/base/json.h"

#define NO_SLOT SIZE_MAX

struct slot {
    char *name;
    struct hostlist members;
    bool vacant;  /* nothing had it at the last update */
    bool is_rest; /* the hosts of a leaf group that have no domain, while others have */
};

struct slots {
    struct slot *items;
    size_t count, capacity;
};

#define AUTO_SLOTS CLEANUP(slots_free)

struct slot *slots_add(struct slots *slots, const char *name);
/* `list` may be NULL. What is damaged in it is read as empty. */
struct slots slots_read(const json_t *list);
void slots_free(struct slots *slots);
/* For each of `today`, the index of a slot in `past` that no other gets, or NO_SLOT: the one with
 * its name, or else with most of its members. The caller frees the array. */
size_t *slots_match(const struct slots *past, const struct slots *today);
/* `past` with each of `today` in its slot, or else appended. Sorts their members. */
json_t *slots_update(struct slots *past, struct slots *today);
