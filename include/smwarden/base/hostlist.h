/* Lists of hosts in Slurm's notation: "login,gpu[001-004,9],r[0-3]n[1-8]". */
#pragma once

#include "smwarden/base/buf.h"
#include "smwarden/base/error.h"

#define HOSTLIST_LONGEST_NAME 253

/* Owns its names. Zeroed, it is empty. Works with LIST_EACH. */
struct hostlist {
    char **items;
    size_t count, capacity;
};

#define AUTO_HOSTLIST CLEANUP(hostlist_free)

/* Appends the names in `text`, in order and with repeats. Commas and white space separate them.
 * Refuses, leaving `list` as it was, a name that fails text_is_name and a list that would grow
 * past `limit` names. Empty text adds nothing. */
bool hostlist_expand(const char *text, size_t limit, struct hostlist *list, struct error *error);
/* How many names hostlist_expand would try, or `cap` if more, without making them. */
size_t hostlist_count(const char *text, uint32_t cap);
/* Appends a copy of `name`. */
void hostlist_add(struct hostlist *list, const char *name);
/* Sorts by hostlist_compare and drops repeats. */
void hostlist_sort(struct hostlist *list);
/* Whether a sorted list holds `name`. */
bool hostlist_contains(const struct hostlist *sorted, const char *name);
/* Sorts `list`, then appends it to `out` in a short form that depends only on the set of names.
 * Only a number that ends a name goes in brackets, which every version of Slurm reads. */
void hostlist_compress(struct hostlist *list, struct buf *out);
void hostlist_free(struct hostlist *list);

/* Schedulers, adapters and DNS differ on a name's case, and on whether it has its domain. So two
 * names are the same host if, ignoring case, they are equal or one is the other with a domain
 * added. */
bool host_is_same(const char *a, const char *b);
/* What all the names of one host have in common, for sorting and searching. The caller frees it. */
char *host_key(const char *name);
/* Replaces each name by its key, and sorts. */
void hostlist_to_keys(struct hostlist *list);

/* Orders names with numbers by length and then value: n2, n10, r2n1, r10n1. */
int hostlist_compare(const char *a, const char *b);
