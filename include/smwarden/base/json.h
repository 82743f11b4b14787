/* Conveniences over jansson. */
#pragma once

#include "smwarden/base/buf.h"
#include "smwarden/base/error.h"

#include <jansson.h>

/* A JSON string from text of any origin; see text_make_printable. NULL gives null. */
json_t *json_text(const char *text);
json_t *json_textf(const char *format, ...) PRINTF_LIKE(1);
json_t *json_guid(uint64_t guid);
json_t *json_seconds(int64_t ms);

/* Members of an object; "", 0 or false where the object or member is missing or mistyped. */
const char *json_get_text(const json_t *object, const char *key) __attribute__((returns_nonnull));
int64_t json_get_int(const json_t *object, const char *key);
double json_get_real(const json_t *object, const char *key);
bool json_get_bool(const json_t *object, const char *key);
uint64_t json_get_guid(const json_t *object, const char *key);

/* As json_array_foreach, but declares `item` and its position, `item_index`. */
#define JSON_EACH(item, array)                                                       \
    for (size_t item##_index = 0; item##_index != SIZE_MAX; item##_index = SIZE_MAX) \
        for (json_t * item; (item = json_array_get(array, item##_index)); item##_index++)

/* `compare` is given the addresses of two items, as by qsort. Equals keep their order. */
void json_sort(json_t *array, int (*compare)(const void *a, const void *b));

/* Appends compact JSON. */
void json_write(struct buf *out, const json_t *value);
/* Parses an object or array. */
json_t *json_read(const void *data, size_t size, struct error *error);
/* The same for text from strangers. A parsed "{}" takes a hundred times its size, so text with more
 * than `limit` objects and arrays is refused unparsed. */
json_t *json_read_bounded(const char *text, size_t size, size_t limit, struct error *error);
