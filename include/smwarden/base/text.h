/* Reading and writing the small values that people type. */
#pragma once

#include "smwarden/base/buf.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#define GUID_FORMAT "0x%016" PRIx64
#define DURATION_NEVER INT64_MAX

/* A short text by value, so that it can stand in an argument list: text_duration(ms).text */
struct short_text {
    char text[72];
};

static inline bool text_equal(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) == 0 : a == b;
}

/* What follows `prefix` in `text`, or NULL if it does not start so. */
const char *text_after(const char *text, const char *prefix);
bool text_ends_with(const char *text, const char *suffix);
/* Copies as much as fits, always with a NUL. */
void text_copy(char *to, size_t size, const char *from);
#define TEXT_COPY(array, from) text_copy(array, sizeof(array), from)
/* In a function whose last named parameter is `format`: prints its arguments into `array`, as
 * much as fits. */
#define TEXT_FORMAT(array, format)                           \
    do {                                                     \
        va_list arguments_;                                  \
        va_start(arguments_, format);                        \
        vsnprintf(array, sizeof(array), format, arguments_); \
        va_end(arguments_);                                  \
    } while (0)
/* Cuts white space from both ends, in place. */
char *text_trim(char *text);
/* Cuts the next line off `*rest`, in place, without its LF, CRLF or CR and without a leading
 * byte-order mark. NULL at the end. */
char *text_next_line(char **rest);
/* `text` with each `name` replaced by `value`. The caller frees it. */
char *text_replace(const char *text, const char *name, const char *value);
/* A copy in lower case. The caller frees it. */
char *text_lower(const char *text);
/* Replaces control characters and bytes that are not UTF-8 by '?', in place. */
void text_make_printable(char *text);
/* Whether `text` is 1 to `longest` letters, digits, '.', '_' and '-', and starts with a letter
 * or digit: safe in a path, URL, label or shell word. */
bool text_is_name(const char *text, size_t longest);
/* FNV-1a, of 64 bits. */
uint64_t text_hash(const char *text);
/* What web pages and word processors put in, and a parser would take for part of a word: "curly
 * quotes", "non-breaking spaces" or NULL. */
const char *text_lookalike(const char *line);
/* Edits between two words, ignoring case; for "did you mean". */
size_t text_distance(const char *a, const char *b);

/* Decimal, or hexadecimal after 0x. Nothing may follow. */
bool text_to_u64(const char *text, uint64_t *value);
/* Hexadecimal, with or without 0x, colons or dashes, in any case. Zero is no GUID. */
bool text_to_guid(const char *text, uint64_t *guid);
/* "250ms", "1.5s", "10m", "2h", "7d" or "never" as milliseconds. The unit is required. */
bool text_to_duration(const char *text, int64_t *ms);
/* "250 ms", "1.5 s", "12 min", "3 h", "2 d" or "never". Less than zero is "0 ms". */
struct short_text text_duration(int64_t ms);
struct short_text text_guid(uint64_t guid);
/* "1 switch", "2 switches", "0 forwarding entries". For regular plurals only. */
struct short_text text_count(int64_t count, const char *noun);

void hex_encode(struct buf *out, const void *data, size_t size);
/* Succeeds only if `text` is exactly `size` bytes in hexadecimal. */
bool hex_decode(const char *text, void *data, size_t size);
