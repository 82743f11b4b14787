/* A growable run of bytes, always followed by a NUL. Zeroed, it is empty. */
#pragma once

#include "smwarden/base/mem.h"

struct buf {
    char *data; /* NULL until something is added */
    size_t size, capacity;
};

#define AUTO_BUF CLEANUP(buf_free)

void buf_add(struct buf *buf, const void *data, size_t size);
void buf_puts(struct buf *buf, const char *text);
void buf_printf(struct buf *buf, const char *format, ...) PRINTF_LIKE(2);
/* Appends `size` bytes for the caller to fill, and returns their address. */
void *buf_extend(struct buf *buf, size_t size);
void buf_truncate(struct buf *buf, size_t size);
/* The contents; never NULL. */
const char *buf_text(const struct buf *buf);
/* Hands the contents to the caller, who frees them, and leaves `buf` empty. */
char *buf_take(struct buf *buf);
void buf_free(struct buf *buf);
