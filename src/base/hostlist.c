#include "smwarden/base/hostlist.h"

#include "smwarden/base/text.h"

#include <ctype.h>
#include <stdio.h>

#define DIGITS "0123456789"
#define SEPARATORS ", \t\r\n"
#define MOST_DIGITS 18
#define LONGEST_RANGE 65536 /* Slurm refuses longer ones */

struct expansion {
    struct hostlist *list;
    size_t limit;
    struct error *error;
    char name[HOSTLIST_LONGEST_NAME + MOST_DIGITS + 1];
};

struct range {
    uint64_t first, last;
    int width;
};

static bool read_number(const char **at, uint64_t *value)
{
    size_t digits = strspn(*at, DIGITS);
    *value = strtoull(*at, NULL, 10);
    *at += digits;
    return digits > 0 && digits <= MOST_DIGITS;
}

/* Reads "7" or "007-012", and stops at the comma or bracket that follows. */
static bool read_range(const char **at, struct range *range, struct error *error)
{
    const char *start = *at;
    bool ok = read_number(at, &range->first);
    range->width = (int)(*at - start);
    range->last = range->first;
    if (ok && **at == '-') {
        ++*at;
        ok = read_number(at, &range->last);
    }
    if (!ok || (**at != ',' && **at != ']'))
        return FAIL(error, "expected a number or a range such as 01-16 at \"%.20s\"", start);
    if (range->last < range->first)
        return FAIL(error, "the range %.*s runs backwards", (int)(*at - start), start);
    return true;
}

static bool add_expanded(struct expansion *e)
{
    if (!text_is_name(e->name, HOSTLIST_LONGEST_NAME))
        return FAIL(e->error,
                    "a host name is letters, digits, '.', '_' and '-', and starts with a letter "
                    "or digit");
    if (e->list->count >= e->limit)
        return FAIL(e->error, "more than %zu hosts", e->limit);
    hostlist_add(e->list, e->name);
    return true;
}

/* Expands `rest` after the first `length` characters of the name. Each level of recursion adds a
 * digit, so the longest name bounds the depth. */
static bool expand_rest(struct expansion *e, size_t length, const char *rest)
{
    size_t plain = strcspn(rest, "[");
    if (length + plain > HOSTLIST_LONGEST_NAME)
        return FAIL(e->error, "a host name is longer than %d characters", HOSTLIST_LONGEST_NAME);
    memcpy(e->name + length, rest, plain);
    length += plain;
    e->name[length] = '\0';
    const char *at = rest + plain;
    if (!*at)
        return add_expanded(e);
    const char *close = strchr(at, ']');
    if (!close)
        return FAIL(e->error, "a '[' is not closed");
    while (at < close) {
        struct range range;
        at++;
        if (!read_range(&at, &range, e->error))
            return false;
        for (uint64_t n = range.first; n <= range.last; n++) {
            int digits = snprintf(e->name + length, MOST_DIGITS + 1, "%0*" PRIu64, range.width, n);
            if (!expand_rest(e, length + (size_t)digits, close + 1))
                return false;
        }
    }
    return true;
}

static size_t item_length(const char *text)
{
    bool inside = false;
    size_t length = 0;
    for (; text[length] && (inside || !strchr(SEPARATORS, text[length])); length++)
        inside = text[length] == '[' || (inside && text[length] != ']');
    return length;
}

bool hostlist_expand(const char *text, size_t limit, struct hostlist *list, struct error *error)
{
    struct error cause;
    struct expansion e = {.list = list, .limit = limit, .error = &cause};
    size_t before = list->count;
    while (*(text += strspn(text, SEPARATORS))) {
        size_t length = item_length(text);
        AUTO_FREE char *item = xmemdup(text, length);
        if (!expand_rest(&e, 0, item)) {
            while (list->count > before)
                free(list->items[--list->count]);
            text_make_printable(item);
            text_make_printable(cause.text);
            return FAIL(error, "host list \"%.80s\": %s", item, cause.text);
        }
        text += length;
    }
    return true;
}

/* Reads the ranges after the '[' at `*at`, as far as they are sound. */
static uint64_t count_ranges(const char **at, uint32_t cap)
{
    uint64_t count = 0;
    struct range range;
    do {
        ++*at;
        if (!read_range(at, &range, NULL))
            break;
        count = MIN(count + range.last - range.first + 1, cap);
    } while (**at == ',');
    return count;
}

size_t hostlist_count(const char *text, uint32_t cap)
{
    uint64_t total = 0;
    while (*(text += strspn(text, SEPARATORS))) {
        uint64_t names = 1;
        while (*(text += strcspn(text, SEPARATORS "[")) == '[') {
            uint64_t choices = count_ranges(&text, cap);
            names = MIN(names * choices, cap);
        }
        total = MIN(total + names, cap);
    }
    return total;
}

void hostlist_add(struct hostlist *list, const char *name)
{
    *LIST_ADD(list) = xstrdup(name);
}

int hostlist_compare(const char *a, const char *b)
{
    while (*a && *b) {
        size_t length = 1;
        if (isdigit((unsigned char)*a) && isdigit((unsigned char)*b)) {
            size_t other = strspn(b, DIGITS);
            length = strspn(a, DIGITS);
            if (length != other)
                return length < other ? -1 : 1;
        }
        for (; length > 0; length--, a++, b++)
            if (*a != *b)
                return (unsigned char)*a - (unsigned char)*b;
    }
    return (unsigned char)*a - (unsigned char)*b;
}

static int compare_items(const void *a, const void *b)
{
    return hostlist_compare(*(const char *const *)a, *(const char *const *)b);
}

void hostlist_sort(struct hostlist *list)
{
    LIST_SORT(list, compare_items);
    size_t kept = 0;
    LIST_EACH(name, list) {
        if (kept > 0 && strcmp(list->items[kept - 1], *name) == 0)
            free(*name);
        else
            list->items[kept++] = *name;
    }
    list->count = kept;
}

bool hostlist_contains(const struct hostlist *sorted, const char *name)
{
    return LIST_SEARCH(sorted, &name, compare_items);
}

/* Where the number that ends `name` starts, or 0 if there is none to put in brackets. */
static size_t stem_length(const char *name)
{
    size_t length = strlen(name), stem = length;
    while (stem > 0 && isdigit((unsigned char)name[stem - 1]))
        stem--;
    return stem < length && length - stem <= MOST_DIGITS ? stem : 0;
}

/* How many of the names, from the first, count upwards by one with the first's padding. */
static size_t run_length(char *const *names, size_t count, size_t stem)
{
    uint64_t first = strtoull(names[0] + stem, NULL, 10);
    int width = (int)strlen(names[0] + stem);
    size_t run = 1;
    for (; run < count && run < LONGEST_RANGE; run++) {
        char next[MOST_DIGITS + 3];
        snprintf(next, sizeof(next), "%0*" PRIu64, width, first + run);
        if (!text_equal(next, names[run] + stem))
            break;
    }
    return run;
}

static void write_ranges(char *const *names, size_t count, size_t stem, struct buf *out)
{
    buf_add(out, names[0], stem);
    for (size_t i = 0, run; i < count; i += run) {
        run = run_length(names + i, count - i, stem);
        buf_printf(out, "%c%s", i ? ',' : '[', names[i] + stem);
        if (run > 1)
            buf_printf(out, "-%s", names[i + run - 1] + stem);
    }
    buf_puts(out, "]");
}

void hostlist_compress(struct hostlist *list, struct buf *out)
{
    hostlist_sort(list);
    for (size_t i = 0, alike; i < list->count; i += alike) {
        char *const *names = list->items + i;
        size_t stem = stem_length(names[0]);
        alike = 1;
        while (stem > 0 && i + alike < list->count && stem_length(names[alike]) == stem &&
               memcmp(names[0], names[alike], stem) == 0)
            alike++;
        if (i > 0)
            buf_puts(out, ",");
        if (alike > 1)
            write_ranges(names, alike, stem, out);
        else
            buf_puts(out, names[0]);
    }
}

void hostlist_free(struct hostlist *list)
{
    LIST_EACH(name, list)
        free(*name);
    free(list->items);
    *list = (struct hostlist){0};
}

/* An address has no domain. */
static size_t short_length(const char *name)
{
    return name[strspn(name, "0123456789.")] ? strcspn(name, ".") : strlen(name);
}

bool host_is_same(const char *a, const char *b)
{
    size_t length = MIN(strlen(a), strlen(b));
    return length > 0 && short_length(a) == short_length(b) && strncasecmp(a, b, length) == 0 &&
           (!a[length] || a[length] == '.') && (!b[length] || b[length] == '.');
}

char *host_key(const char *name)
{
    char *key = text_lower(name);
    key[short_length(name)] = '\0';
    return key;
}

void hostlist_to_keys(struct hostlist *list)
{
    LIST_EACH(name, list) {
        AUTO_FREE char *whole = *name;
        *name = host_key(whole);
    }
    hostlist_sort(list);
}
