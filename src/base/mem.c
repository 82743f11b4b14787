#include "smwarden/base/mem.h"

#include <stdarg.h>
#include <stdio.h>

static void *checked(void *memory)
{
    if (!memory) {
        fputs("out of memory\n", stderr);
        abort();
    }
    return memory;
}

void *xcalloc(size_t count, size_t size)
{
    return checked(calloc(MAX(count, 1), MAX(size, 1)));
}

void *xreallocarray(void *old, size_t count, size_t size)
{
    return checked(reallocarray(old, MAX(count, 1), MAX(size, 1)));
}

void *xmemdup(const void *data, size_t size)
{
    char *copy = xcalloc(size + 1, 1);
    return size ? memcpy(copy, data, size) : copy;
}

char *xstrdup(const char *text)
{
    return checked(strdup(text));
}

char *xasprintf(const char *format, ...)
{
    char *text = NULL;
    va_list args;
    va_start(args, format);
    int length = vasprintf(&text, format, args);
    va_end(args);
    return checked(length < 0 ? NULL : text);
}

void *list_grow(void *items, size_t count, size_t *capacity, size_t size)
{
    if (count >= *capacity) {
        *capacity = MAX(count * 2, 4);
        items = xreallocarray(items, *capacity, size);
    }
    memset((char *)items + count * size, 0, size);
    return items;
}
