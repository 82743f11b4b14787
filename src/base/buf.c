#include "smwarden/base/buf.h"

#include <stdarg.h>
#include <stdio.h>

void *buf_extend(struct buf *buf, size_t size)
{
    if (!buf->data || buf->size + size >= buf->capacity) {
        buf->capacity = MAX(buf->size + size + 1, MAX(buf->capacity * 2, 128));
        buf->data = xreallocarray(buf->data, buf->capacity, 1);
    }
    char *room = buf->data + buf->size;
    buf->size += size;
    buf->data[buf->size] = '\0';
    return room;
}

void buf_add(struct buf *buf, const void *data, size_t size)
{
    void *room = buf_extend(buf, size);
    if (size)
        memcpy(room, data, size);
}

void buf_puts(struct buf *buf, const char *text)
{
    buf_add(buf, text, strlen(text));
}

void buf_printf(struct buf *buf, const char *format, ...)
{
    char small[256];
    va_list args, again;
    va_start(args, format);
    va_copy(again, args);
    int length = vsnprintf(small, sizeof small, format, args);
    if (length >= (int)sizeof small)
        vsnprintf(buf_extend(buf, length), length + 1, format, again);
    else if (length >= 0)
        buf_add(buf, small, length);
    va_end(again);
    va_end(args);
}

void buf_truncate(struct buf *buf, size_t size)
{
    if (size < buf->size) {
        buf->size = size;
        buf->data[size] = '\0';
    }
}

const char *buf_text(const struct buf *buf)
{
    return buf->data ? buf->data : "";
}

char *buf_take(struct buf *buf)
{
    char *data = buf->data ? buf->data : xstrdup("");
    *buf = (struct buf){0};
    return data;
}

void buf_free(struct buf *buf)
{
    free(buf->data);
    *buf = (struct buf){0};
}
