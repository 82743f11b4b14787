/* Allocation that aborts when memory runs out, scoped cleanup, and growable arrays. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define ARRAY_LEN(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))
#define CLEANUP(function) __attribute__((cleanup(function)))
#ifndef MIN
#define MIN(a, b) (((a) < (b)) ? (a) : (b))
#define MAX(a, b) (((a) > (b)) ? (a) : (b))
#endif

/* Zeroed memory. */
void *xcalloc(size_t count, size_t size) __attribute__((returns_nonnull));
void *xreallocarray(void *old, size_t count, size_t size) __attribute__((returns_nonnull));
/* A copy of `size` bytes with a NUL after them. */
void *xmemdup(const void *data, size_t size) __attribute__((returns_nonnull));
char *xstrdup(const char *text) __attribute__((returns_nonnull));
char *xasprintf(const char *format, ...) PRINTF_LIKE(1) __attribute__((returns_nonnull));

/* `AUTO_FREE char *text = ...` is freed when it leaves scope. */
#define AUTO_FREE CLEANUP(free_indirect)
static inline void free_indirect(void *pointer)
{
    free(*(void **)pointer);
}

/* A growable array. Zeroed, it is empty; free `items` when done. */
#define LIST(type)              \
    struct {                    \
        type *items;            \
        size_t count, capacity; \
    }

/* Appends a zeroed item and yields its address, which is good until the next append. */
#define LIST_ADD(list)                                                                       \
    ((list)->items =                                                                         \
         list_grow((list)->items, (list)->count, &(list)->capacity, sizeof(*(list)->items)), \
     &(list)->items[(list)->count++])

#define LIST_EACH(item, list)                              \
    for (__typeof__(*(list)->items) *item = (list)->items; \
         item && item < (list)->items + (list)->count; item++)

/* Removes the item at `index`, keeps the others in order, and yields it. */
#define LIST_TAKE(list, index)                                                        \
    ({                                                                                \
        __typeof__((list)->items) at_ = (list)->items + (index);                      \
        __typeof__(*at_) taken_ = *at_;                                               \
        memmove(at_, at_ + 1, ((list)->items + --(list)->count - at_) * sizeof *at_); \
        taken_;                                                                       \
    })

/* Sorts with qsort, which must not be given the null array of an empty list. */
#define LIST_SORT(list, compare) \
    ((list)->items ? qsort((list)->items, (list)->count, sizeof(*(list)->items), compare) : (void)0)

/* Searches a sorted list with bsearch, of which the same holds. NULL if nothing matches `key`. */
#define LIST_SEARCH(list, key, compare)                                                          \
    ((list)->items ? bsearch(key, (list)->items, (list)->count, sizeof(*(list)->items), compare) \
                   : NULL)

void *list_grow(void *items, size_t count, size_t *capacity, size_t size)
    __attribute__((returns_nonnull));
