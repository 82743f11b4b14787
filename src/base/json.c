#include "smwarden/base/json.h"

#include "smwarden/base/text.h"

json_t *json_text(const char *text)
{
    if (!text)
        return json_null();
    AUTO_FREE char *copy = xstrdup(text);
    text_make_printable(copy);
    return json_string_nocheck(copy);
}

json_t *json_textf(const char *format, ...)
{
    char text[1024];
    TEXT_FORMAT(text, format);
    return json_text(text);
}

json_t *json_guid(uint64_t guid)
{
    return json_string_nocheck(text_guid(guid).text);
}

json_t *json_seconds(int64_t ms)
{
    return json_real((double)ms / 1000);
}

const char *json_get_text(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

int64_t json_get_int(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

double json_get_real(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}

bool json_get_bool(const json_t *object, const char *key)
{
    return json_is_true(json_object_get(object, key));
}

uint64_t json_get_guid(const json_t *object, const char *key)
{
    uint64_t guid;
    return text_to_guid(json_get_text(object, key), &guid) ? guid : 0;
}

static int append(const char *data, size_t size, void *out)
{
    buf_add(out, data, size);
    return 0;
}

void json_write(struct buf *out, const json_t *value)
{
    json_dump_callback(value, append, out,
                       JSON_COMPACT | JSON_ENCODE_ANY | JSON_REAL_PRECISION(14));
}

json_t *json_read(const void *data, size_t size, struct error *error)
{
    json_error_t cause;
    json_t *value = json_loadb(data ? data : "", size, JSON_REJECT_DUPLICATES, &cause);
    return value ? value : FAIL_NULL(error, "not valid JSON: line %d: %s", cause.line, cause.text);
}

json_t *json_read_bounded(const char *text, size_t size, size_t limit, struct error *error)
{
    size_t count = 0;
    bool quoted = false;
    for (size_t i = 0; i < size; i += 1 + (text[i] == '\\')) {
        quoted ^= text[i] == '"';
        count += !quoted && (text[i] == '{' || text[i] == '[');
    }
    if (count > limit)
        return FAIL_NULL(error, "the JSON has more than the limit of %zu objects and arrays",
                         limit);
    return json_read(text, size, error);
}

struct sorted_item {
    json_t *value; /* first, for `compare` */
    size_t position;
};

static int compare_items(const void *a, const void *b, void *compare)
{
    const struct sorted_item *x = a, *y = b;
    return (*(comparison_fn_t *)compare)(a, b)
               ?: (x->position > y->position) - (x->position < y->position);
}

void json_sort(json_t *array, int (*compare)(const void *a, const void *b))
{
    size_t count = json_array_size(array);
    AUTO_FREE struct sorted_item *items = xcalloc(count + 1, sizeof *items);
    JSON_EACH(item, array)
        items[item_index] = (struct sorted_item){json_incref(item), item_index};
    qsort_r(items, count, sizeof *items, compare_items, (void *)&compare);
    for (size_t i = 0; i < count; i++)
        json_array_set_new(array, i, items[i].value);
}
